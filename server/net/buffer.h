/* Bytes that grow at the end. Beyond a small size they count against the memory budget. A zeroed
 * buffer is empty. */
#pragma once

#include <stddef.h>

#include "base/error.h"

struct buffer {
    char *data;
    size_t size, capacity;
};

bool buffer_append(struct buffer *buffer, const void *data, size_t size, struct error *err);

/* Leaves the buffer empty. */
void buffer_free(struct buffer *buffer);

/* Bytes that grow at the end. Beyond a small size they count against the memory budget. A zeroed
 * spool is empty. */
#pragma once

#include <stddef.h>

#include "base/error.h"

struct spool {
    char *data;
    size_t size, capacity;
};

bool spool_append(struct spool *spool, const void *data, size_t size, struct error *err);

/* Leaves the spool empty. */
void spool_free(struct spool *spool);

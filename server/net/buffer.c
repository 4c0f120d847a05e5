#include "net/buffer.h"

#include <stdlib.h>
#include <string.h>

#include "base/budget.h"
#include "base/checked.h"

enum {
    FIRST_BYTES = 512,
    /* Enough for the headers of a health check, which must pass when the budget is spent. */
    UNCOUNTED_BYTES = 2048,
};

static size_t counted(size_t capacity)
{
    return capacity > UNCOUNTED_BYTES ? capacity : 0;
}

static bool grow(struct buffer *buffer, size_t needed, struct error *err)
{
    size_t capacity = MAX(buffer->capacity, FIRST_BYTES);
    while (capacity < needed)
        capacity *= 2;
    size_t more = counted(capacity) - counted(buffer->capacity);
    if (more > 0 && !budget_admit(more, err))
        return false;
    char *data = realloc(buffer->data, capacity);
    if (!data) {
        budget_release(more);
        return fail_memory(err);
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

bool buffer_append(struct buffer *buffer, const void *data, size_t size, struct error *err)
{
    if (size == 0)
        return true;
    if (size > buffer->capacity - buffer->size && !grow(buffer, buffer->size + size, err))
        return false;
    memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
    return true;
}

void buffer_free(struct buffer *buffer)
{
    if (counted(buffer->capacity) > 0)
        budget_release(buffer->capacity);
    free(buffer->data);
    *buffer = (struct buffer){0};
}

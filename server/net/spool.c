#include "net/spool.h"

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

static bool grow(struct spool *spool, size_t needed, struct error *err)
{
    size_t capacity = MAX(spool->capacity, FIRST_BYTES);
    while (capacity < needed)
        capacity *= 2;
    size_t more = counted(capacity) - counted(spool->capacity);
    if (more > 0 && !budget_admit(more, err))
        return false;
    char *data = realloc(spool->data, capacity);
    if (!data) {
        budget_release(more);
        return fail_memory(err);
    }
    spool->data = data;
    spool->capacity = capacity;
    return true;
}

bool spool_append(struct spool *spool, const void *data, size_t size, struct error *err)
{
    if (size == 0)
        return true;
    if (size > spool->capacity - spool->size && !grow(spool, spool->size + size, err))
        return false;
    memcpy(spool->data + spool->size, data, size);
    spool->size += size;
    return true;
}

void spool_free(struct spool *spool)
{
    if (counted(spool->capacity) > 0)
        budget_release(spool->capacity);
    free(spool->data);
    *spool = (struct spool){0};
}

#include "support/allocations.h"

#include <stdbool.h>
#include <stddef.h>

atomic_long allocations;
atomic_long failing_allocation = -1;

static bool may_allocate(void)
{
    return atomic_fetch_add(&allocations, 1) != atomic_load(&failing_allocation);
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names
#define WRAP(result, name, refusal, parameters, arguments)                                         \
    result __real_##name parameters;                                                               \
    result __wrap_##name parameters;                                                               \
    result __wrap_##name parameters                                                                \
    {                                                                                              \
        return may_allocate() ? __real_##name arguments : (refusal);                               \
    }
WRAP(void *, malloc, NULL, (size_t size), (size))
WRAP(void *, calloc, NULL, (size_t count, size_t size), (count, size))
WRAP(void *, aligned_alloc, NULL, (size_t alignment, size_t size), (alignment, size))
WRAP(int, posix_memalign, 1, (void **out, size_t alignment, size_t size), (out, alignment, size))
WRAP(void *, reallocarray, NULL, (void *old, size_t count, size_t size), (old, count, size))
WRAP(char *, strdup, NULL, (const char *text), (text))
// NOLINTEND(bugprone-reserved-identifier)

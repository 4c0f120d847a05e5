#include "support/allocations.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct allocations *allocations = &(struct allocations){.failing = -1};

__attribute__((constructor)) static void share_counters(void)
{
    const char *path = getenv("INFERD_TEST_ALLOCATIONS");
    if (!path)
        return;
    int file = open(path, O_RDWR | O_CLOEXEC);
    allocations = mmap(NULL, sizeof *allocations, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (allocations == MAP_FAILED)
        err(EXIT_FAILURE, "%s", path);
    close(file);
}

static bool may_allocate(void)
{
    if (atomic_fetch_add(&allocations->made, 1) != atomic_load(&allocations->failing))
        return true;
    errno = ENOMEM;
    return false;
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
WRAP(void *, realloc, NULL, (void *old, size_t size), (old, size))
WRAP(void *, reallocarray, NULL, (void *old, size_t count, size_t size), (old, count, size))
WRAP(void *, aligned_alloc, NULL, (size_t alignment, size_t size), (alignment, size))
WRAP(int, posix_memalign, ENOMEM, (void **out, size_t align, size_t size), (out, align, size))
WRAP(char *, strdup, NULL, (const char *text), (text))
WRAP(char *, strndup, NULL, (const char *text, size_t size), (text, size))
// NOLINTEND(bugprone-reserved-identifier)

/* For the parsers that take a path. */
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "fuzz/fuzz.h"

/* The path of a file that holds these bytes until the next call. */
static inline char *memory_file(const uint8_t *data, size_t size)
{
    static int file = -1;
    static char path[32];
    if (file < 0)
        file = memfd_create("input", MFD_CLOEXEC);
    REQUIRE(ftruncate(file, (off_t)size) == 0 && pwrite(file, data, size, 0) == (ssize_t)size,
            "cannot write a file\n");
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    return path;
}

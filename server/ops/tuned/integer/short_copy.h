/* Copies a few bytes without calling memcpy, which takes several times as long. */
#pragma once

#include <string.h>

/* As two pieces that may overlap. `piece` is a constant, from half of `size` up to all of it. */
static inline void short_copy(void *to, const void *from, size_t size, size_t piece)
{
    memcpy(to, from, piece);
    if (size != piece)
        memcpy((char *)to + size - piece, (const char *)from + size - piece, piece);
}

/* For any size up to 32. */
static inline __attribute__((always_inline)) void any_short_copy(void *to, const void *from,
                                                                 size_t size)
{
    if (size >= 16)
        short_copy(to, from, size, 16);
    else if (size >= 8)
        short_copy(to, from, size, 8);
    else if (size >= 4)
        short_copy(to, from, size, 4);
    else if (size >= 2)
        short_copy(to, from, size, 2);
    else if (size == 1)
        short_copy(to, from, size, 1);
}

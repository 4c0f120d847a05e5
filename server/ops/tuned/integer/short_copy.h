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

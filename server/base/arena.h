/* Many small allocations that are freed together. A zeroed arena is ready for use. */
#pragma once

#include <stddef.h>

#include "base/error.h"

struct arena {
    struct arena_chunk *chunks;
};

/* All of these return NULL when memory runs out or a size overflows. Memory comes zeroed and
 * aligned for any scalar; a size of zero is fine. */
void *arena_alloc(struct arena *arena, size_t size);
void *arena_array(struct arena *arena, size_t count, size_t element_size);
void *arena_copy(struct arena *arena, const void *source, size_t size);
char *arena_string(struct arena *arena, const char *source);
const char **arena_strings(struct arena *arena, const char *const *sources, size_t count);
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);

/* Returns `array` with room for one more element after `count`, moved if need be. It must have
 * been built from NULL by this function alone. */
void *arena_grow(struct arena *arena, void *array, size_t count, size_t element_size);

/* What it has taken from the heap, in bytes. */
size_t arena_size(const struct arena *arena);

/* Frees everything and leaves the arena ready for use. */
void arena_free(struct arena *arena);

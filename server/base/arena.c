#include "base/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"

#ifdef __SANITIZE_ADDRESS__
/* A chunk for each allocation lets the sanitizer see its ends. */
enum { FIRST_CHUNK_BYTES = 1, LARGEST_CHUNK_BYTES = 1 };
#else
enum { FIRST_CHUNK_BYTES = 960, LARGEST_CHUNK_BYTES = 64 << 10 };
#endif

struct arena_chunk {
    struct arena_chunk *next;
    size_t size, used;
    alignas(max_align_t) char bytes[];
};

static struct arena_chunk *add_chunk(struct arena *arena, size_t needed)
{
    struct arena_chunk *current = arena->chunks;
    size_t usual = current ? MIN(2 * current->size, LARGEST_CHUNK_BYTES) : FIRST_CHUNK_BYTES;
    size_t size = MAX(usual, needed);
    struct arena_chunk *chunk = malloc(sizeof *chunk + size);
    if (!chunk)
        return NULL;
    chunk->size = size;
    chunk->used = 0;
    /* An outsized chunk is full at once, so the current one stays in front. */
    struct arena_chunk **link = current && needed > usual ? &current->next : &arena->chunks;
    chunk->next = *link;
    *link = chunk;
    return chunk;
}

/* The memory is not zeroed. */
static void *take(struct arena *arena, size_t size)
{
    if (size > PTRDIFF_MAX / 2)
        return NULL;
    size_t padded = round_up(size, alignof(max_align_t));
    struct arena_chunk *chunk = arena->chunks;
    if (!chunk || chunk->size - chunk->used < padded)
        chunk = add_chunk(arena, padded);
    if (!chunk)
        return NULL;
    void *memory = chunk->bytes + chunk->used;
    chunk->used += padded;
    return memory;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    void *memory = take(arena, size);
    return memory ? memset(memory, 0, size) : NULL;
}

void *arena_array(struct arena *arena, size_t count, size_t element_size)
{
    size_t size;
    return checked_mul(count, element_size, &size) ? arena_alloc(arena, size) : NULL;
}

void *arena_copy(struct arena *arena, const void *source, size_t size)
{
    void *copy = take(arena, size);
    return copy && size ? memcpy(copy, source, size) : copy;
}

char *arena_string(struct arena *arena, const char *source)
{
    return arena_copy(arena, source, strlen(source) + 1);
}

const char **arena_strings(struct arena *arena, const char *const *sources, size_t count)
{
    const char **strings = arena_array(arena, count, sizeof *strings);
    for (size_t i = 0; strings && i < count; i++) {
        strings[i] = arena_string(arena, sources[i]);
        if (!strings[i])
            return NULL;
    }
    return strings;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *string = length < 0 ? NULL : arena_alloc(arena, (size_t)length + 1);
    if (!string)
        return NULL;
    va_start(arguments, format);
    (void)vsnprintf(string, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return string;
}

void *arena_grow(struct arena *arena, void *array, size_t count, size_t element_size)
{
    /* The capacity is not stored: it is the count rounded up to a power of two. */
    if (count & (count - 1))
        return array;
    void *larger = arena_array(arena, count ? 2 * count : 1, element_size);
    return larger && count ? memcpy(larger, array, count * element_size) : larger;
}

size_t arena_size(const struct arena *arena)
{
    size_t size = 0;
    for (const struct arena_chunk *chunk = arena->chunks; chunk; chunk = chunk->next)
        size += sizeof *chunk + chunk->size;
    return size;
}

void arena_free(struct arena *arena)
{
    /* The arena itself may live in one of its chunks. */
    struct arena_chunk *chunk = arena->chunks;
    arena->chunks = NULL;
    while (chunk) {
        struct arena_chunk *next = chunk->next;
        free(chunk);
        chunk = next;
    }
}

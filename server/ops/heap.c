#include "ops/heap.h"

#include <stdalign.h>
#include <stdint.h>

#include "base/checked.h"

enum { FIRST_CHUNK = 2 << 10, LARGEST_CHUNK = 1 << 20 };

static char *allocate(struct heap *heap, size_t size, size_t alignment, struct error *err)
{
    size_t padding = -(uintptr_t)heap->next % alignment;
    if (!heap->next || padding > heap->room || size > heap->room - padding) {
        const size_t chunk = MAX(size, MIN(MAX(heap->bytes, FIRST_CHUNK), LARGEST_CHUNK));
        if (!heap->admit(heap, chunk, err))
            return NULL;
        heap->bytes += chunk;
        char *memory = arena_alloc(&heap->arena, chunk);
        if (!memory)
            return fail_null_memory(err);
        heap->next = memory;
        heap->room = chunk;
        padding = 0;
    }
    char *block = heap->next + padding;
    heap->next = block + size;
    heap->room -= padding + size;
    return block;
}

void *heap_alloc(struct heap *heap, size_t size, struct error *err)
{
    return allocate(heap, size, alignof(max_align_t), err);
}

char *heap_alloc_bytes(struct heap *heap, size_t size, struct error *err)
{
    return allocate(heap, size, 1, err);
}

size_t heap_clear(struct heap *heap)
{
    const size_t bytes = heap->bytes;
    arena_free(&heap->arena);
    *heap = (struct heap){.admit = heap->admit};
    return bytes;
}

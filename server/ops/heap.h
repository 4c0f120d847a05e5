/* Memory for what a workload makes in sizes that only its data tells, such as the bytes of strings.
 * The heap belongs to the run, so a workload that a checkpoint ends leaks nothing. */
#pragma once

#include "base/arena.h"

struct heap {
    /* Asked before the heap grows by `bytes`. It enforces the owner's limits. */
    bool (*admit)(struct heap *heap, size_t bytes, struct error *err);
    size_t bytes; /* admitted so far */

    struct arena arena;
    char *next;
    size_t room;
};

/* Zeroed, and aligned for any scalar. NULL with `err` set. Not to be called from a tile. */
void *heap_alloc(struct heap *heap, size_t size, struct error *err);

/* The same with no alignment, so that short strings lie end to end. */
char *heap_alloc_bytes(struct heap *heap, size_t size, struct error *err);

/* Frees all that was allocated, and returns the bytes that had been admitted. */
size_t heap_clear(struct heap *heap);

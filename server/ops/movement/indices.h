/* Where the indices of a gather or a scatter point in its data. Both have the data as input 0 and
 * the indices as input 1; one reads the offsets and the other writes them. */
#pragma once

#include "ops/op.h"

enum { OFFSET_BLOCK = 512 };

/* The gathered tensor, which is a gather's output or a scatter's updates, is a series of runs of
 * one length. Each is also adjacent in the data. */
struct addressing {
    /* Checks the indices' shape, and gives that of the gathered tensor. */
    bool (*shape)(const struct node *n, struct shape *gathered, struct error *err);
    int64_t (*run_length)(const struct node *n);
    /* Finds where some runs start in the data: from 1 to OFFSET_BLOCK of them. Fails at an index
     * that is out of range. */
    bool (*locate)(const struct node *n, int64_t first, int64_t count, int64_t *offsets,
                   struct error *err);
};

/* An index names a slice across "axis", an element along "axis", or is a tuple of coordinates. */
extern const struct addressing by_slices, by_elements, by_tuples;

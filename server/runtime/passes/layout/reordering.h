/* A chain of Transposes and views, composed into one reordering of its first input. */
#pragma once

#include "runtime/passes/pass.h"

/* The result's elements in order, as nested loops over the source with the outermost first. No loop
 * has a size of 1, and no two could be one. */
struct reordering {
    struct slot *source;
    int rank;
    int64_t sizes[MAX_RANK], steps[MAX_RANK];
};

/* Leaves every element in its place. */
struct reordering reordering_of(struct slot *source);

/* Adds a transposition of the result, which has `shape` so far. False if an axis of that shape cuts
 * across a loop unevenly, or there would be too many loops. */
bool reordering_permute(struct reordering *reordering, const struct shape *shape,
                        const int64_t *order);

/* Whether it is a Transpose, or one under another name: DepthToSpace or SpaceToDepth. */
bool permutes(const struct node *n);

/* reordering_permute for such a node. */
bool reordering_add(struct reordering *reordering, const struct node *n);

/* Whether a layer is a view or permutes, and hands on its input's bits, of which there are some.
 */
bool only_reorders(const struct layer *layer);

/* Inserts views and at most one Transpose before `before`, and returns the result in `shape`. */
struct slot *reordering_place(struct pass_context *context, const struct reordering *reordering,
                              struct layer *before, const struct shape *shape);

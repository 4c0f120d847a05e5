/* Sharing out the lanes of a tensor seen as [outer, size, inner]. A lane runs along the middle
 * axis, and a slab is one index of the first. */
#pragma once

#include "ops/elementwise/number.h"
#include "ops/movement/operands.h"

/* Slabs with fewer lanes than this are narrow: their lanes are best taken one by one. */
enum { WIDE_SLAB = 8 };

/* Up to NUMBER_BLOCK adjacent lanes of one wide slab. Or else all the lanes of one narrow slab, or
 * of several that together have at most NUMBER_BLOCK elements. */
struct lane_group {
    struct around in;
    int64_t first_slab, slabs;
    int64_t first_lane, lanes; /* in each slab */
};

typedef void lane_group_fn(const void *context, const struct lane_group *group);

/* Runs one of the functions on each group of a shape that is not empty. */
void lanes_run(struct team *team, struct around in, lane_group_fn *narrow, lane_group_fn *wide,
               const void *context);

/* The flat index at which the group's part of a row begins. */
static inline int64_t lane_group_row(const struct lane_group *group, int64_t row)
{
    return (group->first_slab * group->in.size + row) * group->in.inner + group->first_lane;
}

/* Cutting work into tiles, and running them. */
#pragma once

#include "base/checked.h"
#include "ops/team.h"

struct range {
    size_t first, end;
};

/* One of `parts` ranges of nearly equal length that make up [0, count). */
static inline struct range range_part(size_t count, size_t parts, size_t part)
{
    size_t length = count / parts;
    size_t longer = count % parts;
    size_t first = part * length + MIN(part, longer);
    return (struct range){first, first + length + (part < longer)};
}

/* The same, cut only at multiples of `unit`. */
static inline struct range range_part_in_units(size_t count, size_t unit, size_t parts, size_t part)
{
    struct range units = range_part(divide_up(count, unit), parts, part);
    return (struct range){units.first * unit, MIN(count, units.end * unit)};
}

/* Work is measured in the multiply-adds of a matrix product. Streaming one element through a
 * simple kernel takes about as long as this many. */
enum { ELEMENT_WORK = 8 };

/* A constant may be paged out, and should be read roughly in order (base/pages.h). So where each
 * panel takes a little of every row, it is packed in bands of this many rows, a multiple of 16. */
static inline size_t packing_band(size_t row_bytes)
{
    return round_up(1 + ((size_t)1 << 20) / MAX(row_bytes, 1), 16);
}

/* How many tiles some work is worth, from 1 to `most`. They are short enough to need no polls of
 * their own, unless `most` is the limit. */
size_t tiles_for(double work, int threads, size_t most);

/* The same, but only enough to keep the threads busy: for work where each split adds overhead. Such
 * tiles can be long, so they must poll. */
size_t long_tiles_for(double work, int threads, size_t most);

/* team_run for tiles that make sums of products. If `may_flush`, they flush subnormals to zero. */
void tiles_run_products(struct team *team, size_t tiles, tile_fn *run, const void *context,
                        bool may_flush);

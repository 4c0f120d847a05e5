/* Totals over some axes of a tensor, for the operators that reduce it or normalise it. */
#pragma once

#include "base/checked.h"
#include "ops/elementwise/broadcast.h"
#include "ops/elementwise/combine.h"
#include "ops/team.h"

/* Adjacent elements that have adjacent totals to themselves. */
struct totals_part {
    struct broadcast walk; /* from an element to its total */
    int64_t start, end;
    int64_t first_total, total_count;
};

/* Runs the parts of a tensor on the team. `kept` is its shape with a 1 for each reduced axis, and
 * must not be empty. */
typedef void totals_fn(const void *context, const struct totals_part *part);
void totals_run(struct team *team, const struct shape *shape, const struct shape *kept,
                totals_fn *run, const void *context);

/* At most NUMBER_BLOCK elements of a part. */
struct totals_block {
    const struct totals_part *part;
    int64_t start, count;
};

static inline struct totals_block first_block(const struct totals_part *part)
{
    return (struct totals_block){part, part->start, MIN(NUMBER_BLOCK, part->end - part->start)};
}

/* The block after the last has no elements. */
static inline void next_block(struct totals_block *block)
{
    block->start += block->count;
    block->count = MIN(NUMBER_BLOCK, block->part->end - block->start);
}

/* Combines a value for each element into that element's total. */
void totals_fold(const struct totals_block *block, combine_fn *combine, const union number *values,
                 union number *totals);

/* Gives each element a copy of its total. */
void totals_spread(const struct totals_block *block, const union number *totals,
                   union number *values);

/* Divides a real value for each element by that element's total. */
void totals_divide(const struct totals_block *block, const union number *totals,
                   union number *values);

/* What is added up: the elements, their magnitudes or their squares. */
enum total_term { TERM_OF_VALUE, TERM_OF_MAGNITUDE, TERM_OF_SQUARE };
void take_terms(enum total_term term, enum domain domain, union number *values, int64_t count);

/* What the operators of classical machine learning share. */
#pragma once

#include <math.h>
#include <string.h>

#include "ops/op.h"

/* Integers that are in the order of the numbers. Both zeros have one key. */
#define KEY_OF_NAN UINT64_MAX
static inline uint64_t ordered_key(double value)
{
    const double canonical = value + 0.0;
    uint64_t bits;
    memcpy(&bits, &canonical, sizeof bits);
    const uint64_t key = bits ^ ((0 - (bits >> 63)) | UINT64_C(1) << 63);
    return key | (0 - (uint64_t)(isnan(value) != 0));
}

/* For `infer`: input 0 must be a table. */
static inline bool require_table(const struct node *n, struct error *err)
{
    const struct shape *shape = &n->in[0]->shape;
    return shape->rank == 2 || fail(err, ERR_INVALID, "expected a table [rows, columns], got %s",
                                    shape_text(shape).chars);
}

/* Whether the least change in its input can give an unrelated output, as at a tree's threshold or
 * in a table of categories. No precision narrows such a layer, or any that feeds it. */
static inline bool op_needs_exact_input(const struct op *op)
{
    return op == &op_tree_ensemble || op == &op_label_encoder || op == &op_one_hot_encoder;
}

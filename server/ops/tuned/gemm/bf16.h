/* What the workloads of products share to run a node whose operands are rounded to bf16. */
#pragma once

#include "ops/tuned/family.h"

static inline bool runs_in_bf16(const struct node *n)
{
    return n->rounded_inputs != 0;
}

/* unless_fp32 for such a node. The inputs in `in_bf16` may be stored in bf16, as may the output if
 * `out_bf16` and the length of its rows is even. */
const char *unless_bf16(const struct node *n, uint32_t exempt, uint32_t in_bf16, bool out_bf16);

/* Makes a prepared workload read a copy of its fp32 input 0 that is rounded to bf16: as floats, or
 * if `paired`, with each row in pairs. Does nothing if the input is stored in bf16. */
bool round_input_first(const struct kernels *kernels, bool paired, struct preparation *preparation,
                       const struct node *n, struct workload *workload, struct error *err);

/* Whether rows of `length` elements that start `step` apart can be read in place, as pairs. */
static inline bool rows_are_pairs(const void *data, enum dtype type, size_t length, size_t step)
{
    return type == DT_BF16 && (length | step) % 2 == 0 && (uintptr_t)data % sizeof(float) == 0;
}

/* Elements of type DT_F32 or DT_BF16. */
struct matrix {
    const void *data;
    enum dtype type;
    size_t depth, columns, depth_step, column_step;
};

/* Packs a matrix of at most panel_width columns as [depth / 2][panel_width] pairs, with zeros past
 * its last row and column. */
void pack_pairs(const struct kernels *kernels, const struct matrix *matrix, float *panel);

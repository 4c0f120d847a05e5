/* What the files of tuned workloads share. */
#pragma once

#include <math.h>

#include "base/checked.h"
#include "ops/tuned/backend.h"
#include "ops/tuned/kernels/kernels.h"

/* The tuned workloads of some related operators. The functions are those of backend.h. */
struct family {
    const char *(*declines)(const struct node *n);
    bool (*prepare)(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err);
    const struct op *const *ops;         /* the operators that it is for, from OPS */
    bool (*covers)(const struct op *op); /* in place of `ops`, where a table or a flag decides */
};

#define OPS(...) ((const struct op *const[]){__VA_ARGS__, NULL})

bool family_covers(const struct family *family, const struct op *op);

extern const struct family family_block_matmul;
extern const struct family family_arg, family_attention, family_binary, family_cached_attention,
    family_conv, family_conv_chain, family_conv_transpose, family_convert, family_cumulative,
    family_depthwise_transpose, family_group_norm, family_map_channels, family_matmul,
    family_plane_norm, family_plane_pool, family_pool, family_quantize_rows, family_recurrent,
    family_reduce, family_resize, family_rows, family_squares, family_transpose, family_typed,
    family_unary;

/* For tables that pick a kernel before the instruction set is known: its name and its offset. */
#define NAMED_KERNEL(name) #name, offsetof(struct kernels, name)
/* NOLINTNEXTLINE(*-macro-parentheses) */
#define KERNEL_AT(type, kernels, place) (*(type *const *)((const char *)(kernels) + (place)))

/* tuned_prepare with a given instruction set's kernels, which must outlive the workload. */
bool tuned_prepare_with(const struct kernels *kernels, struct preparation *preparation,
                        const struct node *n, struct workload *workload, struct error *err);

/* For `declines`: the reason unless all tensors are plain fp32 and not empty. Inputs in `exempt`
 * may have any type and size. */
const char *unless_fp32(const struct node *n, uint32_t exempt);

/* Gives the workload its function, and a copy of `state` that lives as long as the plan. */
bool set_run(struct preparation *preparation, struct workload *workload, workload_fn *run,
             const void *state, size_t size, struct error *err);

/* Adds to the workload's descriptor scratch, and returns where the new part starts. */
size_t reserve_scratch(struct workload *workload, size_t bytes);

/* An input's fp32 data, or NULL if it is absent. */
const float *input_floats(const struct node *n, int index);

/* Whether a kernel with this epilogue may flush subnormals to zero: not if a bias or a bound is
 * subnormal, as it would be flushed too. Kernels detect subnormal residuals themselves. */
bool epilogue_may_flush(const struct kernel_epilogue *epilogue, size_t columns);

#define EPILOGUE_NONE ((struct kernel_epilogue){.low = -INFINITY, .high = INFINITY})

/* The epilogue of a descriptor's node. */
struct kernel_epilogue epilogue_of(const struct node *n);

/* A convolution's weights and epilogue, for the kernels that take only floats or pairs. */
#pragma once

#include "ops/nn/conv.h"
#include "ops/tuned/elementwise/activation.h"
#include "ops/tuned/gemm/packed_weights.h"

/* Where a convolution is found: it is a workload's whole node, or a stage of a chain. */
struct stage_source {
    const struct node *owner, *node;
    const struct conv *conv;
    int weights; /* index among the owner's inputs; the bias is the next */
    bool paired; /* it multiplies pairs */
};

struct stage {
    struct weights weights;
    size_t wide_at; /* in descriptor scratch */
    int bias;       /* the owner's input, or 0 */
    struct kernel_epilogue bounds;
    struct activation activation;
};

bool stage_prepare(struct stage *stage, const struct kernels *kernels, struct stage_source source,
                   struct preparation *preparation, struct workload *workload, struct error *err);

/* A stage in one request. */
struct stage_call {
    const float *weights;
    struct kernel_epilogue epilogue; /* without a residual */
    bool may_flush;
};

struct stage_call stage_bind(const struct stage *stage, const struct descriptor *d);

/* The ways to run a convolution. */
#pragma once

#include "ops/nn/conv.h"
#include "ops/tuned/conv/stage.h"
#include "ops/tuned/gemm/product.h"
#include "ops/tuned/image/image.h"

/* As a matrix product, with a row for each output pixel and a matrix for each group. */
struct direct_conv {
    struct product product;
    struct image image;
    struct window_axis z;  /* a volume is a stack of images */
    struct range interior; /* output columns whose windows touch no padding */
    const float *zeros;    /* `product.depth` zeros, read in place of padding */
};

/* epilogue_of, with the convolution's own bias. */
static inline struct kernel_epilogue conv_epilogue(const struct node *n)
{
    struct kernel_epilogue epilogue = epilogue_of(n);
    if (node_input(n, CONV_BIAS))
        epilogue.bias = input_floats(n, CONV_BIAS);
    return epilogue;
}

static inline struct product_call direct_conv_call(const struct direct_conv *direct,
                                                   const struct descriptor *d)
{
    return (struct product_call){&direct->product, input_floats(&d->node, CONV_INPUT),
                                 weights_get(&direct->product.weights, d), d->node.out[0]->data,
                                 conv_epilogue(&d->node)};
}

/* Whether a convolution in bf16 is best run over pairs. Otherwise its input is rounded, and it runs
 * as one of floats. */
bool pairs_suit(const struct conv *conv);

/* The same convolution, with its input channels counted in pairs. */
struct conv conv_in_pairs(const struct conv *conv);

/* Winograd's method takes the same packed weights, and is chosen where it saves time over the
 * direct product of floats or of pairs, and their summary allows it. The direct product must be
 * planned, as it is the fallback. */
bool winograd_suits(const struct kernels *kernels, const struct conv *conv, bool over_pairs);
bool winograd_prepare(const struct direct_conv *direct, struct preparation *preparation,
                      struct workload *workload, struct error *err);

/* For small groups. It uses `direct` only to find the inputs, so that needs no weights. */
bool grouped_suits(const struct kernels *kernels, const struct conv *conv, const struct node *n,
                   bool paired);
bool grouped_prepare(const struct kernels *kernels, struct stage_source source,
                     const struct direct_conv *direct, struct preparation *preparation,
                     struct workload *workload, struct error *err);

bool depthwise_prepare(const struct kernels *kernels, const struct conv *conv,
                       struct preparation *preparation, const struct node *n,
                       struct workload *workload, struct error *err);

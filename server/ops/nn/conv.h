/* The resolved geometry of Conv and ConvTranspose. */
#pragma once

#include "ops/nn/window.h"

enum { CONV_INPUT, CONV_WEIGHTS, CONV_BIAS };

/* In both layouts, Conv's weights are [output_channels, group_inputs, kernel...] and
 * ConvTranspose's are [window.channels, group_outputs, kernel...]. */
struct conv {
    struct window window;
    int64_t groups;
    int64_t group_inputs, group_outputs; /* channels in each group */
    int64_t output_channels;
    int64_t taps; /* the product of the kernel's sizes */
};

/* Reads shapes and attributes only. Cannot fail once `infer` has passed. */
bool conv_resolve(const struct node *n, struct conv *conv, struct error *err);
bool conv_transpose_resolve(const struct node *n, struct conv *conv, struct error *err);

/* Whether the layer is computed in integers; see weighted_is_exact. */
bool conv_is_exact(const struct node *n, const struct conv *conv);

/* Whether each output channel reads just one input channel. */
static inline bool conv_is_depthwise(const struct conv *conv)
{
    return conv->groups > 1 && conv->group_inputs == 1;
}

/* Whether it is one matrix product on each pixel by itself. */
bool conv_is_pointwise(const struct conv *conv);

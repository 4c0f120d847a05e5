/* Which layers can be computed in 8 bits, and which tensors need a range for that. */
#pragma once

#include "runtime/passes/pass.h"

/* Whether it is a convolution, or a matrix product, of an fp32 tensor by constant fp32 weights. */
bool is_float_convolution(const struct layer *layer);
bool is_float_product(const struct layer *layer);

/* A product by weights in blocks, which could round its input to bytes and does not. */
bool is_block_product_in_floats(const struct layer *layer);

/* Whether a layer is one that runs on bytes when it stands between integer convolutions: Add, a
 * clamp, pooling, resizing, or a move of data. */
bool is_connector(const struct layer *layer);

/* Whether an input of a connector or a convolution holds the data that it works on. */
bool is_connected_input(const struct layer *connector, int input);

/* Whether a connector's input can take the range of its output, since nothing else reads it and
 * saturating it first changes nothing. */
bool takes_output_range(const struct layer *connector, int input);

/* For a Relu or Clip that is the only reader of a convolution or an Add: that layer, which will
 * round only once, after the clamp. For any other layer, the layer itself. */
struct layer *before_clamp(struct layer *layer);

/* The name under which a tensor's range is kept, or NULL if the model has none for it. */
const char *range_name(const struct slot *slot);

/* The one layer that reads a tensor, taps apart, or NULL. */
struct layer *only_reader(const struct slot *slot);

/* Whether a layer would join the epilogue of a convolution or matrix product before it. */
bool is_epilogue_step(const struct layer *layer);

/* Whether the options give int8 to a layer that has not yet been fused. They do not if they
 * keep a step of what will be its epilogue in fp32. */
bool gets_int8(const struct pass_context *context, const struct layer *layer);

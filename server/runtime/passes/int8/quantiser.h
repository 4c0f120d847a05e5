/* Gives an optimised graph the int8 that was asked for. Its convolutions become what a file of
 * Quantize and Dequantize layers would hold, so the passes of passes/quant take it from there. */
#pragma once

#include "runtime/passes/int8/weights.h"
#include "runtime/passes/pass.h"

/* Runs the stage of passes. `weights` is zeroed, and `earlier` is as for int8_weights_get. */
bool graph_quantise(struct pass_context *context, struct int8_weights *weights,
                    const struct int8_weights *earlier);

/* What follows is for those passes. */

struct quantiser {
    struct map ranges; /* from a tensor's name to its tensor_range */
    struct int8_weights *weights;
    const struct int8_weights *earlier;
    size_t quantised_layers;
    size_t lacking_ranges; /* convolutions that stay in fp32 for want of one */
};

/* NULL if the tensor has none. */
const struct tensor_range *range_of(const struct pass_context *context, const struct slot *slot);

/* Puts the layer's weights in INT8 before it, as a constant that nothing reads yet. No match if
 * one of them is not finite. */
enum rewrite place_int8_weights(struct pass_context *context, struct layer *layer,
                                struct slot **weights);

/* Adds a Quantize or a Dequantize. Its output has the name of its input, and starts as fp32. */
struct layer *place_conversion(struct pass_context *context, struct layer *before,
                               const struct op *op, struct slot *source);

/* The Dequantize(Quantize(slot)) that round_tensor has made, or NULL. */
struct slot *rounded_copy(const struct slot *slot);

/* Finds that, or makes it with the quantisation of `like`, or else with the tensor's own range. */
struct slot *round_tensor(struct pass_context *context, struct slot *slot,
                          const struct quant *like);

#include "ops/nn/conv.h"
#include "runtime/passes/int8/layers.h"
#include "runtime/passes/int8/quantiser.h"

/* Conv(x, w) becomes Conv(Dequantize(Quantize(x)), Dequantize(w in INT8)), if x has a range.
 * Results change. */
static enum rewrite quantise_convolution(struct pass_context *context, struct layer *layer)
{
    if (!is_float_convolution(layer) || !gets_int8(context, layer))
        return REWRITE_NO_MATCH;
    if (!range_of(context, layer_source(layer, CONV_INPUT))) {
        context->quantiser->lacking_ranges++;
        return REWRITE_NO_MATCH;
    }
    struct slot *stored;
    const enum rewrite placed = place_int8_weights(context, layer, &stored);
    if (placed != REWRITE_DONE)
        return placed;
    const struct layer *weights = place_conversion(context, layer, &op_dequantize, stored);
    struct slot *input = round_tensor(context, layer_source(layer, CONV_INPUT), NULL);
    if (!weights || !input)
        return REWRITE_FAILED;
    layer_connect(layer, CONV_INPUT, input);
    layer_connect(layer, CONV_WEIGHTS, weights->outputs);
    return REWRITE_DONE;
}

const struct pass pass_quantise_convolutions = {
    .name = "quantise-convolutions", .rewrite = quantise_convolution, .required = true};

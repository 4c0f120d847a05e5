#include "ops/nn/conv.h"
#include "ops/tensor/codec.h"
#include "runtime/passes/fold/fold.h"
#include "runtime/passes/int8/layers.h"
#include "runtime/passes/int8/quantiser.h"
#include "runtime/passes/quant/qdq.h"

/* Rounds the bias to INT32 in the units of the sum, where it fits. */
static bool quantise_bias(struct pass_context *context, struct layer *layer)
{
    const struct slot *bias = layer_source(layer, CONV_BIAS);
    const struct quant *input = dequantised_from(layer_source(layer, CONV_INPUT))->tensor.quant;
    const struct quant *weights = dequantised_from(layer_source(layer, CONV_WEIGHTS))->tensor.quant;
    const struct shape shape = {1, {(int64_t)weights->count}};
    if (!bias || !shape_equal(&bias->tensor.shape, &shape))
        return true;
    struct arena *arena = &context->graph->arena;
    float *units = arena_array(arena, weights->count, sizeof *units);
    if (!units)
        return fail_memory(context->err);
    for (size_t i = 0; i < weights->count; i++) {
        units[i] = input->scales[0] * weights->scales[i];
        if (!isnormal(units[i]) ||
            !(fabs(tensor_get(&bias->tensor, (int64_t)i)) < units[i] * 0x1p30))
            return true;
    }
    struct slot *stored = new_constant(context, layer, bias->name, DT_I32, &shape);
    if (!stored)
        return false;
    stored->tensor.quant = quant_copy(arena, &(struct quant){weights->count, 0, units});
    if (!stored->tensor.quant)
        return fail_memory(context->err);
    for (int64_t i = 0; i < shape.dims[0]; i++)
        tensor_set(&stored->tensor, i, tensor_get(&bias->tensor, i));
    const struct layer *real = place_conversion(context, layer, &op_dequantize, stored);
    if (real)
        layer_connect(layer, CONV_BIAS, real->outputs);
    return real != NULL;
}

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
    return done_if(quantise_bias(context, layer));
}

const struct pass pass_quantise_convolutions = {
    .name = "quantise-convolutions", .rewrite = quantise_convolution, .required = true};

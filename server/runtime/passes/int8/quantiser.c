#include "runtime/passes/int8/quantiser.h"

#include <math.h>

#include "ops/quant/integer.h"
#include "runtime/passes/int8/layers.h"
#include "runtime/passes/quant/qdq.h"

const struct tensor_range *range_of(const struct pass_context *context, const struct slot *slot)
{
    const char *name = range_name(slot);
    return name ? map_get(&context->quantiser->ranges, name) : NULL;
}

enum rewrite place_int8_weights(struct pass_context *context, struct layer *layer,
                                struct slot **weights)
{
    struct quantiser *quantiser = context->quantiser;
    const struct tensor *found =
        int8_weights_get(quantiser->weights, quantiser->earlier, &layer->node, context->err);
    if (!found)
        return REWRITE_FAILED;
    if (found->type == DT_NONE) {
        graph_warn(context->graph, "layer \"%.200s\" stays in fp32, as a weight is not finite",
                   layer->node.name);
        return REWRITE_NO_MATCH;
    }
    struct tensor value = *found;
    value.quant = quant_copy(&context->graph->arena, found->quant);
    if (!value.quant)
        return done_if(fail_memory(context->err));
    blob_ref(value.blob);
    *weights = graph_place_constant(context->graph, layer, layer_source(layer, CONV_WEIGHTS)->name,
                                    &value, context->err);
    quantiser->quantised_layers++;
    return done_if(*weights);
}

struct layer *place_conversion(struct pass_context *context, struct layer *before,
                               const struct op *op, struct slot *source)
{
    struct layer *layer = place_quantiser(context, before, op, source);
    if (!layer)
        return NULL;
    layer->outputs->name = source->name;
    store_like(layer->outputs, &(struct tensor){DT_F32});
    return layer;
}

static struct layer *inserted_reader(const struct slot *slot, const struct op *op)
{
    FOR_EACH_USE (use, slot)
        if (use->layer->inserted && use->layer->node.op == op)
            return use->layer;
    return NULL;
}

struct slot *rounded_copy(const struct slot *slot)
{
    const struct layer *quantize = inserted_reader(slot, &op_quantize);
    const struct layer *dequantize =
        quantize ? inserted_reader(quantize->outputs, &op_dequantize) : NULL;
    return dequantize ? dequantize->outputs : NULL;
}

static const struct quant *quant_for(struct arena *arena, const struct tensor_range *range)
{
    float scale;
    int32_t zero_point;
    dynamic_quantisation(range->low, range->high, &scale, &zero_point);
    return quant_copy(arena, &(struct quant){1, 0, &scale, &zero_point});
}

struct slot *round_tensor(struct pass_context *context, struct slot *slot, const struct quant *like)
{
    struct slot *rounded = rounded_copy(slot);
    if (rounded)
        return rounded;
    const struct quant *quant =
        like ? like : quant_for(&context->graph->arena, range_of(context, slot));
    if (!quant)
        return fail_null_memory(context->err);
    struct layer *quantize = place_conversion(context, slot->layer->next, &op_quantize, slot);
    if (!quantize)
        return NULL;
    quantize->outputs->tensor.type = DT_U8;
    quantize->outputs->tensor.quant = quant;
    struct layer *dequantize =
        place_conversion(context, quantize->next, &op_dequantize, quantize->outputs);
    return dequantize ? dequantize->outputs : NULL;
}

static bool index_ranges(struct map *ranges, const struct program_options *options)
{
    for (size_t i = 0; i < options->range_count; i++) {
        const struct tensor_range *range = &options->ranges[i];
        /* The scale must be an ordinary number. */
        const bool is_usable =
            range->low <= 0 && range->high >= 0 && isnormal((range->high - range->low) / UINT8_MAX);
        if (is_usable && !map_put(ranges, range->tensor, (void *)range))
            return false;
    }
    return true;
}

static void warn_of_float_layers(const struct pass_context *context)
{
    const struct quantiser *quantiser = context->quantiser;
    const struct program_options *options = context->options;
    const size_t count = quantiser->lacking_ranges;
    if (count > 0)
        graph_warn(context->graph,
                   "%zu convolution%s in fp32: int8 needs samples on which the input is finite, "
                   "and not all 0",
                   count, count == 1 ? " stays" : "s stay");
    else if (!quantiser->quantised_layers && !options->keep_fp32_count && !options->keep_bf16_count)
        graph_warn(context->graph,
                   "no layer is in int8: it is for convolutions and matrix products that have "
                   "constant fp32 weights, outside the branches of an If");
}

bool graph_quantise(struct pass_context *context, struct int8_weights *weights,
                    const struct int8_weights *earlier)
{
    struct quantiser quantiser = {.weights = weights, .earlier = earlier};
    context->quantiser = &quantiser;
    const bool ok =
        (index_ranges(&quantiser.ranges, context->options) || fail_memory(context->err)) &&
        passes_quantise(context);
    if (ok)
        warn_of_float_layers(context);
    context->quantiser = NULL;
    map_free(&quantiser.ranges);
    return ok;
}

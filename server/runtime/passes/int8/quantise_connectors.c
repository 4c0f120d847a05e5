/* Keeps tensors in bytes on their way from one integer convolution to the next. The pass goes
 * backwards: if a layer's result is rounded for some reader, the other readers get that too, and a
 * connector has its own inputs rounded. So nothing is rounded that does not lead to an integer
 * convolution. Results change. */
#include "ops/nn/conv.h"
#include "runtime/passes/int8/layers.h"
#include "runtime/passes/int8/quantiser.h"
#include "runtime/passes/precision/layer_precision.h"
#include "runtime/passes/quant/qdq.h"

enum { MOST_TRACED_TENSORS = 256 };

static bool is_integer_convolution(const struct layer *layer)
{
    const struct op *op = layer->node.op;
    return (op == &op_conv || op == &op_conv_transpose) &&
           dequantised_from(layer_source(layer, CONV_WEIGHTS));
}

/* Whether a tensor is in bytes already, or comes from such tensors through connectors alone. */
static bool can_be_bytes(const struct pass_context *context, const struct slot *slot, int *budget)
{
    const struct layer *layer = slot->layer;
    if (--*budget < 0)
        return false;
    if (rounded_copy(slot) || is_integer_convolution(layer))
        return true;
    if (!is_connector(layer) || !gets_int8(context, layer))
        return false;
    for (int i = 0; i < layer->node.input_count && is_connected_input(layer, i); i++)
        if (!can_be_bytes(context, layer_source(layer, i), budget))
            return false;
    return true;
}

static bool can_round_inputs(const struct pass_context *context, const struct layer *connector)
{
    if (!is_connector(connector) || !gets_int8(context, connector))
        return false;
    for (int i = 0; i < connector->node.input_count && is_connected_input(connector, i); i++) {
        const struct slot *source = layer_source(connector, i);
        if (!(takes_output_range(connector, i) || range_of(context, source)) ||
            !can_be_bytes(context, source, &(int){MOST_TRACED_TENSORS}))
            return false;
    }
    return true;
}

static bool round_inputs(struct pass_context *context, struct layer *connector)
{
    for (int i = 0; i < connector->node.input_count && is_connected_input(connector, i); i++) {
        const struct quant *like = NULL;
        if (takes_output_range(connector, i))
            like = dequantised_from(rounded_copy(connector->outputs))->tensor.quant;
        struct slot *rounded = round_tensor(context, layer_source(connector, i), like);
        if (!rounded)
            return false;
        layer_connect(connector, i, rounded);
    }
    return true;
}

/* Callers, and layers that stay in float, get a tensor as it was computed. */
static bool has_exact_reader(const struct pass_context *context, const struct slot *slot)
{
    FOR_EACH_USE (use, slot) {
        const struct op *op = use->layer->node.op;
        if (op == &op_output || op == &op_if || op == &op_loop || op == &op_quantize_rows ||
            (op->flags & OP_WEIGHTED) || (op != &op_tap && layer_is_kept(context, use->layer)))
            return true;
    }
    return slot->feeds_shape;
}

static bool is_wanted_in_bytes(const struct pass_context *context, const struct layer *layer)
{
    bool is_rounded = false;
    for (int i = 0; i < layer->node.output_count; i++) {
        if (has_exact_reader(context, &layer->outputs[i]))
            return false;
        is_rounded |= rounded_copy(&layer->outputs[i]) != NULL;
    }
    return is_rounded;
}

/* Leaves a tensor no reader but its Quantize, so that its producer can write bytes. */
static void share_rounded_copy(struct slot *slot)
{
    struct slot *rounded = rounded_copy(slot);
    struct input_slot *next;
    for (struct input_slot *use = rounded ? slot->uses : NULL; use; use = next) {
        const struct op *op = use->layer->node.op;
        next = use->next_use;
        if (op != &op_quantize)
            layer_connect(use->layer, use_index(use),
                          op == &op_tap ? dequantised_from(rounded) : rounded);
    }
}

static enum rewrite quantise_connector(struct pass_context *context, struct layer *layer)
{
    if (layer_is_edge(layer) || !is_wanted_in_bytes(context, layer))
        return REWRITE_NO_MATCH;
    struct layer *maker = before_clamp(layer);
    if (!is_integer_convolution(maker)) {
        if (!can_round_inputs(context, maker))
            return REWRITE_NO_MATCH;
        if (!round_inputs(context, maker))
            return REWRITE_FAILED;
    }
    for (int i = 0; i < layer->node.output_count; i++)
        share_rounded_copy(&layer->outputs[i]);
    return REWRITE_DONE;
}

const struct pass pass_quantise_connectors = {.name = "quantise-connectors",
                                              .rewrite = quantise_connector,
                                              .backward = true,
                                              .required = true};

#include "runtime/passes/quant/qdq.h"

#include <string.h>

static bool is_activation(const struct tensor *tensor)
{
    return !quant_is_per_axis(tensor->quant) && dtype_size(tensor->type) <= 2;
}

struct slot *dequantised_from(const struct slot *slot)
{
    const struct layer *layer = producer_of(slot, &op_dequantize);
    return layer && slot->tensor.type == DT_F32 && layer->node.in[0]->quant ? layer_source(layer, 0)
                                                                            : NULL;
}

struct slot *dequantised_activation(const struct slot *slot)
{
    struct slot *source = dequantised_from(slot);
    return source && is_activation(&source->tensor) ? source : NULL;
}

const struct tensor *quantised_as(const struct slot *slot)
{
    const struct tensor *result = NULL;
    FOR_EACH_USE (use, slot) {
        const struct node *n = &use->layer->node;
        if (n->op != &op_quantize || (result && !stored_alike(result, n->out[0])))
            return NULL;
        result = n->out[0];
    }
    return result && slot->tensor.type == DT_F32 && is_activation(result) ? result : NULL;
}

/* Lists `absorbed` as replaced, unless it is a helper layer that users would not recognise: one
 * that a pass inserted, has no tensor of the model, or shares the survivor's name. */
static bool remember_if_own(struct pass_context *context, struct layer *survivor,
                            const struct layer *absorbed)
{
    if (absorbed->inserted || !absorbed->outputs->origin ||
        strcmp(survivor->node.name, absorbed->node.name) == 0)
        return true;
    return layer_remember(context->graph, survivor, absorbed, context->err);
}

bool skip_dequantize(struct pass_context *context, struct layer *layer, int input)
{
    struct layer *dequantize = layer_source(layer, input)->layer;
    layer_connect(layer, input, layer_source(dequantize, 0));
    if (layer_is_used(dequantize))
        return true;
    graph_remove_layer(context->graph, dequantize);
    return remember_if_own(context, layer, dequantize);
}

bool absorb_quantize(struct pass_context *context, struct slot *slot)
{
    store_like(slot, quantised_as(slot));
    /* The readers that move here go to the front of the list, which is behind the walk. */
    struct input_slot *next;
    for (struct input_slot *use = slot->uses; use; use = next) {
        struct layer *quantize = use->layer;
        next = use->next_use;
        /* The real tensor's name is the one that the model had before it was quantised. */
        if (slot->origin)
            slot_redirect(quantize->outputs, slot);
        else
            slot_take_over(slot, quantize->outputs);
        graph_remove_layer(context->graph, quantize);
        if (!remember_if_own(context, slot->layer, quantize))
            return false;
    }
    return true;
}

struct layer *place_quantiser(struct pass_context *context, struct layer *before,
                              const struct op *op, struct slot *source)
{
    const char *name = arena_printf(&context->graph->arena, "%s-%s",
                                    op == &op_quantize ? "quantize" : "dequantize", source->name);
    return graph_place_unary(context->graph, before, op, name, source, context->err);
}

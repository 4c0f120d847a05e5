#include "runtime/passes/match.h"

#include "ops/tensor/codec.h"

static bool match_has(const struct match *match, const struct layer *layer)
{
    for (int i = 0; i < match->count; i++)
        if (match->layers[i] == layer)
            return true;
    return false;
}

bool match_add(struct match *match, struct layer *layer)
{
    if (match_has(match, layer))
        return true;
    if (match->count == MOST_MATCHED)
        return false;
    match->layers[match->count++] = layer;
    return true;
}

static bool computes_plainly(const struct node *n)
{
    for (int i = 0; i < n->input_count; i++)
        if (n->in[i] && n->in[i]->quant)
            return false;
    return fits_fp32(n->out[0]) && tensor_count(n->out[0]) > 0;
}

struct layer *match_producer(struct match *match, const struct slot *slot, const struct op *op)
{
    struct layer *layer = producer_of(slot, op);
    return layer && computes_plainly(&layer->node) && match_add(match, layer) ? layer : NULL;
}

bool match_is_closed(const struct match *match, const struct layer *last)
{
    for (int i = 0; i < match->count; i++) {
        if (match->layers[i] == last)
            continue;
        FOR_EACH_USE (use, match->layers[i]->outputs)
            if (!match_has(match, use->layer))
                return false;
    }
    return true;
}

static bool remove_unused(struct pass_context *context, const struct match *match,
                          struct layer *survivor)
{
    for (bool progress = true; progress;) {
        progress = false;
        for (int i = 0; i < match->count; i++) {
            struct layer *layer = match->layers[i];
            if (layer->removed || layer_is_used(layer))
                continue;
            if (!layer_remember(context->graph, survivor, layer, context->err))
                return false;
            graph_remove_layer(context->graph, layer);
            progress = true;
        }
    }
    return true;
}

struct layer *match_replace(struct pass_context *context, const struct match *match,
                            struct layer *last, const struct op *op, struct slot *const *inputs,
                            int input_count)
{
    struct layer *fused =
        graph_place_layer(context->graph, last, op, last->node.name, input_count, 1, context->err);
    if (!fused)
        return NULL;
    for (int i = 0; i < input_count; i++)
        layer_connect(fused, i, inputs[i]);
    fused->replaced = last->replaced;
    fused->outputs->tensor = last->outputs->tensor;
    fused->outputs->shaped = true;
    slot_take_over(fused->outputs, last->outputs);
    graph_remove_layer(context->graph, last);
    return remove_unused(context, match, fused) ? fused : NULL;
}

bool slot_scalar(const struct slot *slot, double *value)
{
    if (!slot_is_constant(slot) || tensor_count(&slot->tensor) != 1 ||
        slot->tensor.type == DT_STRING)
        return false;
    *value = tensor_get(&slot->tensor, 0);
    return true;
}

struct slot *scaled_source(const struct slot *slot, double *factor)
{
    const struct layer *layer = slot->layer;
    const bool divides = layer->node.op == &op_div;
    if ((!divides && layer->node.op != &op_mul) || !computes_plainly(&layer->node))
        return NULL;
    for (int side = divides; side < 2; side++) {
        struct slot *source = layer_source(layer, !side);
        double value;
        if (!slot_scalar(layer_source(layer, side), &value) || !isnormal(value))
            continue;
        *factor = divides ? 1 / value : value;
        return source;
    }
    return NULL;
}

struct layer *sole_reader(const struct slot *slot, const struct op *op)
{
    struct layer *reader = slot_has_one_use(slot) ? slot->uses->layer : NULL;
    return reader && reader->node.op == op && computes_plainly(&reader->node) &&
                   shape_equal(&reader->outputs->tensor.shape, &slot->tensor.shape)
               ? reader
               : NULL;
}

bool set_float(struct pass_context *context, struct layer *layer, const char *name, double value)
{
    const struct attr attr = {name, ATTR_FLOAT, .f = (float)value};
    return layer_set_attr(context->graph, layer, &attr, context->err);
}

struct slot *insert_step(struct pass_context *context, struct layer *before, const struct op *op,
                         struct slot *const *inputs, int count)
{
    for (int i = 0; i < count; i++)
        if (!inputs[i])
            return NULL;
    struct layer *layer =
        graph_place_unary(context->graph, before, op, before->node.name, inputs[0], context->err);
    for (int i = 1; layer && i < count; i++)
        if (!layer_connect_more(context->graph, layer, i, inputs[i], context->err))
            return NULL;
    if (!layer)
        return NULL;
    layer->outputs->origin = NULL;
    return layer->outputs;
}

void swap_layers(struct graph *graph, struct layer *first, struct layer *second,
                 const struct shape *between)
{
    struct slot *input = layer_source(first, 0);
    layer_connect(second, 0, input);
    slot_take_over(first->outputs, second->outputs);
    layer_connect(first, 0, second->outputs);
    first->outputs->tensor = second->outputs->tensor;
    second->outputs->tensor.type = input->tensor.type;
    second->outputs->tensor.shape = *between;
    second->outputs->name = second->node.name;
    second->outputs->origin = NULL;
    second->outputs->declared = NULL;
    graph_move_layer(graph, first, second->next);
}

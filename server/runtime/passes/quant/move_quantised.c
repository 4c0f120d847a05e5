/* Keeps tensors quantised while they are only moved. Results are unchanged. */
#include "runtime/passes/quant/qdq.h"

/* Quantize(Dequantize(x)) is x, or x requantised. */
static bool shorten(struct pass_context *context, struct layer *quantize)
{
    if (!dequantised_activation(layer_source(quantize, 0)))
        return true;
    if (!skip_dequantize(context, quantize, 0))
        return false;
    if (stored_alike(quantize->node.in[0], quantize->node.out[0])) {
        slot_redirect(quantize->outputs, layer_source(quantize, 0));
        graph_remove_layer(context->graph, quantize);
    }
    return true;
}

/* Dropout may scale what it keeps. */
static bool only_moves(const struct op *op)
{
    return (op->flags & OP_MOVES_DATA) && !(op->flags & OP_SHAPED_BY_DATA) && op != &op_dropout;
}

static bool is_moved(const struct node *n, int input)
{
    return n->in[input] && (input == 0 || (n->op->like_first & INPUT_BIT(input)));
}

/* The quantised source of input 0, if all moved inputs come from that type and quantisation. */
static const struct tensor *common_source(const struct layer *layer)
{
    const struct tensor *first = NULL;
    for (int i = 0; i < layer->node.input_count; i++) {
        if (!is_moved(&layer->node, i))
            continue;
        const struct slot *source = dequantised_activation(layer_source(layer, i));
        if (!source || (first && !stored_alike(first, &source->tensor)))
            return NULL;
        first = &source->tensor;
    }
    return first;
}

/* move(Dequantize(x)) becomes Dequantize(move(x)). */
static bool dequantize_later(struct pass_context *context, struct layer *layer,
                             const struct tensor *like)
{
    for (int i = 0; i < layer->node.input_count; i++)
        if (is_moved(&layer->node, i) && !skip_dequantize(context, layer, i))
            return false;
    for (int i = 0; i < layer->node.output_count; i++) {
        struct layer *after = place_quantiser(context, layer->next, &op_dequantize, &layer->outputs[i]);
        if (!after)
            return false;
        layer_interpose(after);
        store_like(&layer->outputs[i], like);
    }
    return true;
}

/* Quantize(move(x, y)) becomes move(Quantize(x), Quantize(y)). */
static bool quantize_sooner(struct pass_context *context, struct layer *layer,
                            const struct tensor *like)
{
    for (int i = 0; i < layer->node.input_count; i++) {
        if (!is_moved(&layer->node, i))
            continue;
        struct layer *before = place_quantiser(context, layer, &op_quantize, layer_source(layer, i));
        if (!before)
            return false;
        store_like(before->outputs, like);
        layer_connect(layer, i, before->outputs);
        if (!shorten(context, before))
            return false;
    }
    return absorb_quantize(context, layer->outputs);
}

static bool moves_any_dequantised(const struct layer *layer)
{
    for (int i = 0; i < layer->node.input_count; i++)
        if (is_moved(&layer->node, i) && dequantised_activation(layer_source(layer, i)))
            return true;
    return false;
}

static enum rewrite move_quantised(struct pass_context *context, struct layer *layer)
{
    const struct node *n = &layer->node;
    if (n->op == &op_quantize && dequantised_activation(layer_source(layer, 0)))
        return done_if(shorten(context, layer));
    if (!only_moves(n->op) || !moves_any_dequantised(layer))
        return REWRITE_NO_MATCH;
    const struct tensor *like = common_source(layer);
    if (like)
        return done_if(dequantize_later(context, layer, like));
    like = n->output_count == 1 ? quantised_as(layer->outputs) : NULL;
    return like ? done_if(quantize_sooner(context, layer, like)) : REWRITE_NO_MATCH;
}

const struct pass pass_move_quantised = {.name = "move-quantised", .rewrite = move_quantised};

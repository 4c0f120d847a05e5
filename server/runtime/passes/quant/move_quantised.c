/* Keeps tensors quantised while they are only moved. Results are unchanged. */
#include "ops/polled.h"
#include "runtime/passes/fold/fold.h"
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
        struct layer *after =
            place_quantiser(context, layer->next, &op_dequantize, &layer->outputs[i]);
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
        struct layer *before =
            place_quantiser(context, layer, &op_quantize, layer_source(layer, i));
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

/* Frameworks that train in int8 write Transpose(Dequantize(w)) for a dense layer's weights. The
 * bytes are transposed instead, and their scales follow. */
static enum rewrite transpose_weights(struct pass_context *context, struct layer *transpose)
{
    const struct slot *source = dequantised_from(layer_source(transpose, 0));
    const struct attr *order = attr_find(&transpose->node, "perm");
    if (!slot_is_constant(source) || source->tensor.shape.rank != 2 ||
        dtype_size(source->tensor.type) != 1 ||
        (order && (order->count != 2 || order->ints[0] != 1 || order->ints[1] != 0)) ||
        !allow_growth(context, tensor_bytes(&source->tensor)))
        return REWRITE_NO_MATCH;
    const int64_t rows = source->tensor.shape.dims[0];
    const int64_t columns = source->tensor.shape.dims[1];
    struct quant quant = *source->tensor.quant;
    quant.axis = quant_is_per_axis(&quant) ? 1 - quant.axis : 0;
    struct slot *turned = new_constant(context, transpose, source->name, source->tensor.type,
                                       &(struct shape){2, {columns, rows}});
    if (!turned)
        return REWRITE_FAILED;
    turned->tensor.quant = quant_copy(&context->graph->arena, &quant);
    if (!turned->tensor.quant)
        return done_if(fail_memory(context->err));
    const uint8_t *from = source->tensor.data;
    uint8_t *to = turned->tensor.data;
    FOR_EACH_POLLED (row, rows)
        FOR_EACH_POLLED (column, columns)
            to[column * rows + row] = from[row * columns + column];
    layer_connect(transpose, 0, turned);
    transpose->node.op = &op_dequantize;
    transpose->node.attr_count = 0;
    return REWRITE_DONE;
}

static enum rewrite move_quantised(struct pass_context *context, struct layer *layer)
{
    const struct node *n = &layer->node;
    if (n->op == &op_quantize && dequantised_activation(layer_source(layer, 0)))
        return done_if(shorten(context, layer));
    const enum rewrite weights =
        n->op == &op_transpose ? transpose_weights(context, layer) : REWRITE_NO_MATCH;
    if (weights != REWRITE_NO_MATCH)
        return weights;
    if (!only_moves(n->op) || !moves_any_dequantised(layer))
        return REWRITE_NO_MATCH;
    const struct tensor *like = common_source(layer);
    if (like)
        return done_if(dequantize_later(context, layer, like));
    like = n->output_count == 1 ? quantised_as(layer->outputs) : NULL;
    return like ? done_if(quantize_sooner(context, layer, like)) : REWRITE_NO_MATCH;
}

const struct pass pass_move_quantised = {.name = "move-quantised", .rewrite = move_quantised};

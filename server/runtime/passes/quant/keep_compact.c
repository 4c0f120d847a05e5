/* A MatMul, Gemm or Gather that reads dequantised weights reads their codes instead, so that they
 * are never folded into floats. Results change by rounding. */
#include "runtime/passes/quant/keep_compact.h"

#include "ops/nn/matmul.h"
#include "ops/quant/block_weights.h"
#include "ops/quant/linear.h"
#include "ops/tensor/codec.h"
#include "runtime/passes/fold/fold.h"
#include "runtime/passes/match.h"

/* The layer that makes a slot from a constant of codes and constant parameters, or NULL. */
static struct layer *decoder_of(const struct slot *slot)
{
    const struct node *n = &slot->layer->node;
    if (n->op != &op_dequantize_linear && !(n->op == &op_dequantize && n->in[0]->quant))
        return NULL;
    const struct tensor *codes = n->in[LINEAR_INPUT];
    const bool is_scaled_twice = n->op == &op_dequantize_linear && codes->quant;
    if (!block_format_of(codes->type) || codes->shape.rank == 0 || tensor_count(codes) == 0 ||
        is_scaled_twice || slot->tensor.quant)
        return NULL;
    for (int i = 0; i < n->input_count; i++)
        if (layer_source(slot->layer, i) && !slot_is_constant(layer_source(slot->layer, i)))
            return NULL;
    return slot->layer;
}

bool awaits_keep_compact(const struct layer *layer)
{
    if (layer->node.output_count != 1)
        return false;
    const struct slot *weights = layer->outputs;
    if (layer->node.op == &op_transpose)
        weights = layer->inputs[0].source;
    if (!decoder_of(weights))
        return false;
    FOR_EACH_USE (use, layer->outputs) {
        const struct op *op = use->layer->node.op;
        if (op == &op_matmul || op == &op_gemm || op == &op_gather ||
            (op == &op_transpose && weights == layer->outputs && awaits_keep_compact(use->layer)))
            return true;
    }
    return false;
}

/* Makes constants of a quantised constant's codes, scales and zero points. */
static bool split_quant(struct pass_context *context, struct layer *before,
                        const struct quant *quant, struct slot *parts[3])
{
    const struct slot *source = parts[LINEAR_INPUT];
    const struct shape shape = {1, {(int64_t)quant->count}};
    struct tensor codes = source->tensor;
    codes.quant = NULL;
    codes.blob = blob_ref(codes.blob);
    parts[LINEAR_INPUT] =
        graph_place_constant(context->graph, before, source->name, &codes, context->err);
    parts[LINEAR_SCALE] = new_constant(context, before, source->name, DT_F32, &shape);
    parts[LINEAR_ZERO_POINT] = new_constant(context, before, source->name, codes.type, &shape);
    if (!parts[LINEAR_INPUT] || !parts[LINEAR_SCALE] || !parts[LINEAR_ZERO_POINT])
        return false;
    for (size_t i = 0; i < quant->count; i++) {
        tensor_set(&parts[LINEAR_SCALE]->tensor, (int64_t)i, quant->scales[i]);
        tensor_set_int(&parts[LINEAR_ZERO_POINT]->tensor, (int64_t)i, quant->zero_points[i]);
    }
    return true;
}

/* Gives a layer another operator, and the decoder's inputs in place of its input `codes`. */
static bool absorb_decoder(struct pass_context *context, struct layer *layer, const struct op *op,
                           int codes, struct layer *decoder)
{
    const struct node *n = &decoder->node;
    struct slot *parts[] = {slot_of(n->in[LINEAR_INPUT]), layer_source(decoder, LINEAR_SCALE),
                            layer_source(decoder, LINEAR_ZERO_POINT)};
    const struct quant *quant = n->in[LINEAR_INPUT]->quant;
    int axis = quant_is_per_axis(quant) ? quant->axis : 0;
    if (!layer_infer(decoder, context->err) ||
        (quant && !split_quant(context, layer, quant, parts)))
        return false;
    if (!quant && tensor_count(n->in[LINEAR_SCALE]) > 1 &&
        !axis_resolve(attr_int(n, "axis", 1), n->out[0]->shape.rank, &axis, context->err))
        return false;
    struct graph *graph = context->graph;
    struct error *err = context->err;
    layer->node.op = op;
    layer->node.attr_count = 0;
    layer_connect(layer, codes, parts[LINEAR_INPUT]);
    return layer_connect_more(graph, layer, BLOCK_ZERO_POINTS, parts[LINEAR_ZERO_POINT], err) &&
           layer_connect_more(graph, layer, BLOCK_SCALES, parts[LINEAR_SCALE], err) &&
           layer_set_int(graph, layer, "quantize_axis", axis, err) &&
           layer_set_int(graph, layer, "block_size", attr_int(n, "block_size", 0), err);
}

static enum rewrite rewrite_gather(struct pass_context *context, struct layer *gather)
{
    struct layer *decoder = decoder_of(layer_source(gather, 0));
    if (!decoder)
        return REWRITE_NO_MATCH;
    const int64_t axis = attr_int(&gather->node, "axis", 0);
    return done_if(absorb_decoder(context, gather, &op_dequantize_gather, 0, decoder) &&
                   layer_set_int(context->graph, gather, "gather_axis", axis, context->err));
}

/* Inserts op(the layer's output, operand) after the layer, for all of its readers. */
static struct layer *append(struct pass_context *context, struct layer *layer, const struct op *op,
                            struct slot *operand)
{
    struct layer *next = operand ? graph_place_unary(context->graph, layer->next, op,
                                                     layer->node.name, layer->outputs, context->err)
                                 : NULL;
    if (!next)
        return NULL;
    next->inserted = false;
    next->deferred = layer->deferred;
    layer_interpose(next);
    layer->outputs->origin = NULL;
    layer->outputs->declared = NULL;
    return layer_connect_more(context->graph, next, 1, operand, context->err) ? next : NULL;
}

static struct slot *number(struct pass_context *context, struct layer *before, float value)
{
    struct slot *slot =
        new_constant(context, before, before->node.name, DT_F32, &(struct shape){0});
    if (slot)
        tensor_set(&slot->tensor, 0, value);
    return slot;
}

/* Gemm's alpha and C become layers of their own. The fusion passes take the Add back in. */
static bool spell_out_gemm(struct pass_context *context, struct layer *gemm)
{
    const float alpha = attr_float(&gemm->node, "alpha", 1);
    const float beta = attr_float(&gemm->node, "beta", 1);
    struct slot *addend = beta == 0 ? NULL : layer_source(gemm, GEMM_C);
    struct layer *last =
        alpha == 1 ? gemm : append(context, gemm, &op_mul, number(context, gemm, alpha));
    if (!last || !addend)
        return last != NULL;
    if (beta != 1)
        addend = insert_step(context, gemm, &op_mul,
                             (struct slot *[]){addend, number(context, gemm, beta)}, 2);
    if (addend && beta != 1)
        addend->layer->deferred = gemm->deferred;
    return append(context, last, &op_add, addend) != NULL;
}

static bool is_plain_product(const struct node *n)
{
    const struct tensor *addend = node_input(n, GEMM_C);
    return fits_fp32(n->in[MATMUL_A]) && fits_fp32(n->out[0]) && !attr_int(n, "transA", 0) &&
           (!addend || addend->type == n->out[0]->type);
}

static bool swaps_two_axes(const struct node *n)
{
    const struct attr *order = attr_find(n, "perm");
    return n->op == &op_transpose &&
           (!order || (order->count == 2 && order->ints[0] == 1 && order->ints[1] == 0));
}

static enum rewrite rewrite_product(struct pass_context *context, struct layer *product)
{
    const struct slot *weights = layer_source(product, MATMUL_B);
    const bool is_turned = swaps_two_axes(&weights->layer->node);
    struct layer *decoder = decoder_of(is_turned ? layer_source(weights->layer, 0) : weights);
    if (!decoder || !is_plain_product(&product->node) ||
        decoder->node.in[LINEAR_INPUT]->shape.rank != 2)
        return REWRITE_NO_MATCH;
    const bool transposed = is_turned != (attr_int(&product->node, "transB", 0) != 0);
    return done_if(spell_out_gemm(context, product) &&
                   absorb_decoder(context, product, &op_dequantize_matmul, BLOCK_CODES, decoder) &&
                   layer_set_int(context->graph, product, "transB", transposed, context->err));
}

static enum rewrite keep_compact(struct pass_context *context, struct layer *layer)
{
    const struct op *op = layer->node.op;
    if (op == &op_gather)
        return rewrite_gather(context, layer);
    return op == &op_matmul || op == &op_gemm ? rewrite_product(context, layer) : REWRITE_NO_MATCH;
}

const struct pass pass_keep_compact = {.name = "keep-compact", .rewrite = keep_compact};

/* Dequantize -> layer (-> Relu or Clip) -> Quantize becomes a layer on quantised tensors. Results
 * change by rounding, and so by at most one step. A product of bytes needs no Quantize after it:
 * its integer sums are then scaled to fp32. */
#include "ops/nn/weighted.h"
#include "ops/tensor/codec.h"
#include "runtime/passes/fold/fold.h"
#include "runtime/passes/precision/converters.h"
#include "runtime/passes/quant/qdq.h"

enum { WEIGHTS = 1, BIAS };

/* The most, in steps of the output, by which a bias may move when it is put in a sum's units. */
#define BIAS_ERROR_LIMIT (1.0 / 64)

/* Discontinuous operators are not folded. A folded layer does not round its input to fp32, which
 * can put it across a jump: 10 steps of 0.1 are 1 in fp32, but slightly more exactly. */
static bool jumps(const struct op *op)
{
    return op == &op_ceil || op == &op_floor || op == &op_round || op == &op_mod ||
           op == &op_shrink || op == &op_thresholded_relu;
}

/* Normalisations and the like are faster in fp32, between the conversions that they came with. */
static bool is_worth_folding(const struct op *op)
{
    if (op == &op_quantize || op == &op_dequantize || op_is_cast(op))
        return false;
    return (op->flags & (OP_ELEMENTWISE | OP_CHANNELS_LAST | OP_WEIGHTED)) || op == &op_resize ||
           op == &op_softmax || op == &op_reduce_mean;
}

/* The inputs that must come from a Dequantize. Weights and biases have rules of their own. */
static bool is_activation(const struct node *n, int input)
{
    if (n->op->flags & OP_WEIGHTED)
        return input == 0;
    return n->in[input] && tensor_is_real(n->in[input]) &&
           !((n->op->value_inputs | n->op->setting_inputs) & INPUT_BIT(input));
}

static bool reads_dequantised(const struct layer *layer)
{
    bool any = false;
    for (int i = 0; i < layer->node.input_count; i++) {
        if (!is_activation(&layer->node, i))
            continue;
        if (!dequantised_activation(layer_source(layer, i)))
            return false;
        any = true;
    }
    return any;
}

static struct layer *clamp_after(const struct slot *slot)
{
    if (slot->tensor.type != DT_F32 || !slot_has_one_use(slot) || use_index(slot->uses) != 0)
        return NULL;
    struct layer *reader = slot->uses->layer;
    return reader->node.op == &op_relu || reader->node.op == &op_clip ? reader : NULL;
}

/* Whether saturating to the output's type makes the clamp redundant. */
static bool saturation_clamps(const struct node *clamp)
{
    float bounds[] = {clamp->op == &op_relu ? 0 : -INFINITY, INFINITY};
    for (int i = 0; i < 2; i++) {
        const struct tensor *bound = node_input(clamp, i + 1);
        if (bound && (!tensor_is_constant(bound) || tensor_count(bound) != 1))
            return false;
        bounds[i] = bound ? (float)tensor_get(bound, 0) : bounds[i];
    }
    struct node trial = {.out = clamp->out,
                         .epilogue = {.clamps = true, .low = bounds[0], .high = bounds[1]}};
    int32_t low;
    int32_t high;
    epilogue_quantised_range(&trial, &low, &high);
    return low == dtype_min(clamp->out[0]->type) && high == dtype_max(clamp->out[0]->type);
}

/* Rounding and clamping can come in either order, so the layer before a clamp rounds as it does. */
static bool absorb_clamp(struct pass_context *context, struct layer *layer, struct layer *clamp)
{
    if (!absorb_quantize(context, clamp->outputs))
        return false;
    store_like(layer->outputs, clamp->node.out[0]);
    layer->outputs->origin = NULL; /* saturated, it is no longer the model's tensor */
    return !saturation_clamps(&clamp->node) ||
           graph_absorb(context->graph, layer, clamp, context->err);
}

/* A convolution or a matrix product, as it would be once folded. */
struct qdq_product {
    struct tensor *in[2];
    struct tensor out;
    int weight_axis; /* that of the output's channels */
};

static int weight_axis(const struct node *n, const struct tensor *weights)
{
    if (n->op == &op_conv || n->op == &op_conv_transpose)
        return n->op == &op_conv_transpose;
    return weights->shape.rank < 2 ? -1 : weights->shape.rank - (attr_int(n, "transB", 0) ? 2 : 1);
}

static bool is_exact(struct qdq_product *product, const struct tensor *bias)
{
    struct node trial = {.in = product->in, .out = (struct tensor *[]){&product->out}};
    return weighted_is_exact(&trial, bias, product->weight_axis, 1);
}

static float sum_unit(const struct qdq_product *product, int64_t channel)
{
    const struct quant *weights = product->in[WEIGHTS]->quant;
    return product->in[0]->quant->scales[0] * weights->scales[(size_t)channel % weights->count];
}

static double in_sum_units(const struct qdq_product *product, const struct tensor *bias,
                           int64_t index)
{
    return nearbyint(tensor_get(bias, index) / sum_unit(product, index));
}

/* Whether a bias can be requantised to the accumulator's scale with little enough error. */
static bool can_restate(const struct qdq_product *product, const struct tensor *bias)
{
    if (!tensor_is_constant(bias) || bias->shape.rank != 1 || tensor_count(bias) == 0 ||
        (size_t)tensor_count(bias) % product->in[WEIGHTS]->quant->count != 0)
        return false;
    for (int64_t i = 0; i < tensor_count(bias); i++) {
        double units = in_sum_units(product, bias, i);
        double error = fabs(units * sum_unit(product, i) - tensor_get(bias, i));
        if (!(fabs(units) <= INT32_MAX &&
              error <= BIAS_ERROR_LIMIT * product->out.quant->scales[0]))
            return false;
    }
    return true;
}

static bool restate_bias(struct pass_context *context, struct layer *layer,
                         const struct qdq_product *product, const struct slot *old)
{
    struct arena *arena = &context->graph->arena;
    size_t count = (size_t)tensor_count(&old->tensor);
    struct slot *bias = new_constant(context, layer, old->name, DT_I32, &old->tensor.shape);
    float *scales = arena_array(arena, count, sizeof *scales);
    if (!bias || !scales)
        return fail_memory(context->err);
    for (int64_t i = 0; i < (int64_t)count; i++) {
        scales[i] = sum_unit(product, i);
        tensor_set_int(&bias->tensor, i, (int64_t)in_sum_units(product, &old->tensor, i));
    }
    bias->tensor.quant = quant_copy(arena, &(struct quant){.count = count, .scales = scales});
    layer_connect(layer, BIAS, bias);
    return bias->tensor.quant || fail_memory(context->err);
}

/* Connects the weights and the bias, if the layer will then be computed in integers. */
static enum rewrite fold_weights(struct pass_context *context, struct layer *layer,
                                 const struct tensor *result)
{
    const struct node *n = &layer->node;
    struct slot *weights = dequantised_from(layer_source(layer, WEIGHTS));
    if (!weights || attr_float(n, "alpha", 1) != 1 || attr_float(n, "beta", 1) != 1)
        return REWRITE_NO_MATCH;
    struct qdq_product product = {
        .in = {&dequantised_from(layer_source(layer, 0))->tensor, &weights->tensor},
        .out = *result,
        .weight_axis = weight_axis(n, &weights->tensor),
    };
    struct slot *bias = layer_source(layer, BIAS);
    bias = dequantised_from(bias) ? dequantised_from(bias) : bias;
    if (is_exact(&product, bias ? &bias->tensor : NULL))
        return done_if(
            skip_dequantize(context, layer, WEIGHTS) &&
            (bias == layer_source(layer, BIAS) || skip_dequantize(context, layer, BIAS)));
    if (!bias || !is_exact(&product, NULL) || !can_restate(&product, &bias->tensor))
        return REWRITE_NO_MATCH;
    return done_if(restate_bias(context, layer, &product, bias) &&
                   skip_dequantize(context, layer, WEIGHTS));
}

/* Weights that are not constant stay in floats, where the layer may be a part of attention. */
static enum rewrite fold_operands(struct pass_context *context, struct layer *layer)
{
    const struct node *n = &layer->node;
    if (n->op != &op_conv && n->op != &op_conv_transpose && n->op != &op_gemm &&
        n->op != &op_matmul)
        return REWRITE_NO_MATCH;
    const struct slot *input = dequantised_from(layer_source(layer, 0));
    const struct slot *weights = dequantised_from(layer_source(layer, WEIGHTS));
    if (!slot_is_constant(weights) || attr_float(n, "alpha", 1) != 1 ||
        attr_float(n, "beta", 1) != 1 || attr_int(n, "transA", 0))
        return REWRITE_NO_MATCH;
    const struct quant *quant = weights->tensor.quant;
    if (dtype_size(input->tensor.type) != 1 || dtype_size(weights->tensor.type) != 1 ||
        (quant_is_per_axis(quant) && quant->axis != weight_axis(n, &weights->tensor)))
        return REWRITE_NO_MATCH;
    return done_if(skip_dequantize(context, layer, 0) && skip_dequantize(context, layer, WEIGHTS));
}

static enum rewrite fold_qdq(struct pass_context *context, struct layer *layer)
{
    const struct node *n = &layer->node;
    if (!is_worth_folding(n->op) || jumps(n->op) || n->output_count != 1 ||
        !reads_dequantised(layer))
        return REWRITE_NO_MATCH;
    struct layer *clamp = clamp_after(layer->outputs);
    const struct tensor *result = quantised_as(clamp ? clamp->outputs : layer->outputs);
    if (!result)
        return fold_operands(context, layer);
    enum rewrite weights =
        n->op->flags & OP_WEIGHTED ? fold_weights(context, layer, result) : REWRITE_DONE;
    if (weights != REWRITE_DONE)
        return weights == REWRITE_FAILED ? weights : fold_operands(context, layer);
    for (int i = 0; i < n->input_count; i++)
        if (is_activation(n, i) && !skip_dequantize(context, layer, i))
            return REWRITE_FAILED;
    return done_if(clamp ? absorb_clamp(context, layer, clamp)
                         : absorb_quantize(context, layer->outputs));
}

const struct pass pass_fold_qdq = {.name = "fold-qdq", .rewrite = fold_qdq};

#include "base/pages.h"
#include "ops/nn/conv.h"
#include "ops/tensor/codec.h"
#include "runtime/passes/fold/affine.h"
#include "runtime/passes/fold/fold.h"
#include "runtime/passes/magnitudes.h"

static bool has_constant_floats(const struct node *conv)
{
    const struct tensor *weights = conv->in[CONV_WEIGHTS];
    const struct tensor *bias = node_input(conv, CONV_BIAS);
    if (!is_plain_float(conv->out[0]) || !tensor_is_constant(weights) || !is_plain_float(weights) ||
        weights->shape.rank < 3 || tensor_count(weights) == 0)
        return false;
    return !bias || (tensor_is_constant(bias) && is_plain_float(bias) && bias->shape.rank == 1 &&
                     bias->shape.dims[0] == weights->shape.dims[0]);
}

/* Whether a constant, broadcast to the convolution's output, varies only with the channel. */
static bool is_per_channel(const struct tensor *operand, const struct node *conv)
{
    const struct shape *weights = &conv->in[CONV_WEIGHTS]->shape;
    int from_end = attr_int(conv, "channels_last", 0) ? 1 : weights->rank - 1;
    int axis = operand->shape.rank - from_end;
    if (!tensor_is_constant(operand) || operand->shape.rank > weights->rank)
        return false;
    return tensor_count(operand) == 1 || (axis >= 0 && tensor_count(operand) == weights->dims[0] &&
                                          operand->shape.dims[axis] == weights->dims[0]);
}

/* The convolution whose output channels the layer scales and shifts, or NULL. */
static struct layer *match(const struct layer *layer)
{
    const struct node *n = &layer->node;
    bool is_norm = n->op == &op_batch_normalization;
    if (!is_norm && n->op != &op_mul && n->op != &op_add)
        return NULL;
    int side = !is_norm && tensor_is_constant(n->in[0]);
    struct layer *conv = producer_of(layer_source(layer, side), &op_conv);
    if (!conv || !slot_has_one_use(conv->outputs) || !has_constant_floats(&conv->node) ||
        n->out[0]->type != conv->node.out[0]->type)
        return NULL;
    if (!is_norm)
        return is_per_channel(n->in[!side], &conv->node) ? conv : NULL;
    int64_t channels = conv->node.in[CONV_WEIGHTS]->shape.dims[0];
    return !attr_int(&conv->node, "channels_last", 0) && batch_norm_is_affine(n, channels) ? conv
                                                                                           : NULL;
}

/* What the layer does to one channel of the convolution's sums, its bias included. */
static struct affine affine_of_sums(const struct node *n, const struct node *conv, int64_t channel)
{
    struct affine affine = {.scale = 1, .deviation = 1};
    if (n->op == &op_batch_normalization) {
        affine = batch_norm_affine(n, channel);
    } else {
        const struct tensor *operand = n->in[!tensor_is_constant(n->in[0])];
        const double value = tensor_get(operand, channel % tensor_count(operand));
        affine.scale = n->op == &op_mul ? value : 1;
        affine.shift = n->op == &op_mul ? 0 : value;
    }
    const struct tensor *bias = node_input(conv, CONV_BIAS);
    affine.mean -= bias ? tensor_get(bias, channel) : 0;
    return affine;
}

/* Whether an Add can go into the bias. Where the bias cancels the sum, the result is the addend
 * alone, so that must not be rounded away; and where sums are exact, it must not be rounded. */
static bool can_fold_addend(const struct node *add, const struct node *conv)
{
    const bool exact = magnitudes_of(conv->in[CONV_WEIGHTS]).whole;
    for (int64_t channel = 0; channel < conv->in[CONV_WEIGHTS]->shape.dims[0]; channel++) {
        const struct affine affine = affine_of_sums(add, conv, channel);
        const double bias = affine.shift - affine.mean;
        const double error = fabs(((float)bias + affine.mean) - affine.shift);
        if (!(error <= (exact ? 0 : 0x1p-8 * fabs(affine.shift))))
            return false;
    }
    return !is_subnormal_constant(add->in[!tensor_is_constant(add->in[0])]);
}

/* Whether a Mul or a batch norm can go into the weights. Round weights (is_round_weight) are not
 * scaled, since their sums are exact. A huge scale could overflow a product, and a tiny one flush
 * it, although the result is an ordinary number. Filters that training has left subnormal are
 * flushed either way. */
static bool can_fold_scale(const struct node *n, const struct node *conv)
{
    const struct tensor *weights = conv->in[CONV_WEIGHTS];
    const int64_t size = shape_span(&weights->shape, 1, weights->shape.rank);
    for (int64_t channel = 0; channel < weights->shape.dims[0]; channel++) {
        const struct affine affine = affine_of_sums(n, conv, channel);
        const struct magnitudes filter = magnitudes_in(weights, channel * size, size);
        const double scale = fabs(affine.scale);
        const double largest = filter.most * scale;
        const bool underflows = scale > 0 && scale < 0x1p-24 && filter.most >= FLT_MIN &&
                                largest < FLT_MIN / FLT_EPSILON;
        /* Unlike a batch norm, a Mul has no shift that would hide a subnormal result. */
        const bool shrinks = n->op == &op_mul && scale > 0 && scale < 0x1p-24;
        const bool is_exact = filter.round && filter.most >= 0x1p-24;
        if (!can_fold_mean(affine) || scale > 0x1p30 || !(largest <= FLT_MAX) || underflows ||
            shrinks || is_exact)
            return false;
    }
    return true;
}

static void scale_filter(const struct tensor *from, const struct tensor *to, int64_t channel,
                         double scale)
{
    double block[256];
    int64_t size = shape_span(&from->shape, 1, from->shape.rank);
    for (int64_t done = 0; done < size; done += (int64_t)COUNT_OF(block)) {
        int64_t count = MIN(size - done, (int64_t)COUNT_OF(block));
        tensor_read(from, channel * size + done, count, block);
        for (int64_t i = 0; i < count; i++)
            block[i] *= scale;
        tensor_write(to, channel * size + done, count, block);
        pages_note_bytes(dtype_bytes(from->type, count));
    }
}

static bool fold_into(struct pass_context *context, struct layer *conv, const struct node *n)
{
    struct slot *old_weights = layer_source(conv, CONV_WEIGHTS);
    struct slot *old_bias = layer_source(conv, CONV_BIAS);
    const struct shape *shape = &old_weights->tensor.shape;
    enum dtype type = computed_type(&old_weights->tensor);
    struct slot *weights = n->op == &op_add
                               ? old_weights
                               : new_constant(context, conv, old_weights->name, type, shape);
    struct slot *bias = new_constant(context, conv, old_bias ? old_bias->name : n->name, type,
                                     &(struct shape){1, {shape->dims[0]}});
    if (!weights || !bias)
        return false;
    if (weights != old_weights)
        blob_make_room(old_weights->tensor.blob);
    for (int64_t channel = 0; channel < shape->dims[0]; channel++) {
        const struct affine affine = affine_of_sums(n, &conv->node, channel);
        tensor_set(&bias->tensor, channel, affine.shift - affine.mean * affine.scale);
        if (weights != old_weights)
            scale_filter(&old_weights->tensor, &weights->tensor, channel, affine.scale);
    }
    layer_connect(conv, CONV_WEIGHTS, weights);
    release_constant(context->graph, old_weights);
    return layer_connect_more(context->graph, conv, CONV_BIAS, bias, context->err);
}

/* A batch norm after a convolution, or a Mul or Add with one constant for each channel, goes into
 * the weights and the bias, where results then change by rounding alone. */
static enum rewrite fold_channel_affine(struct pass_context *context, struct layer *layer)
{
    struct layer *conv = match(layer);
    if (!conv)
        return REWRITE_NO_MATCH;
    const struct node *n = &layer->node;
    if (n->op == &op_add ? !can_fold_addend(n, &conv->node) : !can_fold_scale(n, &conv->node))
        return REWRITE_NO_MATCH;
    /* Weights that several convolutions share are copied for each. */
    const struct slot *weights = layer_source(conv, CONV_WEIGHTS);
    if (!slot_has_one_use(weights) && !allow_growth(context, tensor_bytes(&weights->tensor)))
        return REWRITE_NO_MATCH;
    return done_if(fold_into(context, conv, n) &&
                   graph_absorb(context->graph, conv, layer, context->err));
}

const struct pass pass_fold_channel_affine = {.name = "fold-batch-norm",
                                              .rewrite = fold_channel_affine};

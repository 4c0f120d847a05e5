#include <float.h>

#include "ops/tensor/codec.h"
#include "ops/tuned/backend.h"
#include "runtime/passes/fold/affine.h"
#include "runtime/passes/fold/fold.h"
#include "runtime/passes/match.h"

enum { SCALE = 1, BIAS, MEAN, VARIANCE };

bool batch_norm_is_affine(const struct node *n, int64_t channels)
{
    if (n->op != &op_batch_normalization || n->output_count != 1 || !is_plain_float(n->in[0]) ||
        !is_plain_float(n->out[0]))
        return false;
    for (int i = SCALE; i <= VARIANCE; i++)
        if (!tensor_is_constant(n->in[i]) || n->in[i]->shape.rank != 1 ||
            n->in[i]->shape.dims[0] != channels)
            return false;
    return true;
}

struct affine batch_norm_affine(const struct node *n, int64_t channel)
{
    double deviation = sqrt(tensor_get(n->in[VARIANCE], channel) + attr_float(n, "epsilon", 1e-5F));
    return (struct affine){.mean = tensor_get(n->in[MEAN], channel),
                           .scale = tensor_get(n->in[SCALE], channel) / deviation,
                           .shift = tensor_get(n->in[BIAS], channel),
                           .deviation = deviation};
}

/* False if dividing by the deviation takes a scale out of the range of fp32. */
static bool scale_fits(struct affine affine)
{
    const double size = fabs(affine.scale);
    return size <= FLT_MAX && (size >= FLT_MIN || size * affine.deviation < FLT_MIN);
}

/* Adds `op` of `x` and a constant, not yet filled, that has a value for each channel and is named
 * after the norm's input `parameter`. */
static struct layer *place_step(struct pass_context *context, struct layer *norm,
                                const struct op *op, struct slot *x, int parameter)
{
    struct shape shape = x->tensor.shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis == 1 ? shape.dims[axis] : 1;
    struct slot *values =
        new_constant(context, norm, layer_source(norm, parameter)->name, DT_F32, &shape);
    struct slot *result = insert_step(context, norm, op, (struct slot *[]){x, values}, 2);
    if (!result)
        return NULL;
    result->layer->inserted = false; /* it does the work of one of the model's layers */
    return result->layer;
}

/* Whether the tuned kernel for channels-first will take it. The input is expected in that layout
 * unless a layer shortly before it works with the channels last. */
static bool keeps_planes(const struct layer *norm)
{
    enum { MOST_SEARCHED = 256 };
    /* A clamp joins the Add, so then splitting costs no extra pass. */
    if (tuned_declines(&norm->node) || sole_reader(norm->outputs, &op_relu) ||
        sole_reader(norm->outputs, &op_clip))
        return false;
    const struct layer *layer = norm->previous;
    for (int seen = 0; layer && seen < MOST_SEARCHED; seen++, layer = layer->previous)
        if (layer->node.op->flags & OP_CHANNELS_LAST)
            return false;
    return true;
}

/* A batch norm left unfolded becomes Mul and Add, which have vector kernels in either layout. A
 * mean too large to go into the bias gets a Sub. Results change by rounding. */
static enum rewrite split_batch_norm(struct pass_context *context, struct layer *norm)
{
    const struct node *n = &norm->node;
    if (n->op != &op_batch_normalization || n->in[0]->type != DT_F32 || n->in[0]->shape.rank < 2 ||
        !batch_norm_is_affine(n, n->in[0]->shape.dims[1]) || keeps_planes(norm))
        return REWRITE_NO_MATCH;
    const int64_t channels = n->in[0]->shape.dims[1];
    bool folds_mean = true;
    for (int64_t channel = 0; channel < channels; channel++) {
        const struct affine affine = batch_norm_affine(n, channel);
        if (!scale_fits(affine))
            return REWRITE_NO_MATCH;
        folds_mean &= can_fold_mean(affine);
    }

    struct slot *x = layer_source(norm, 0);
    struct layer *sub = folds_mean ? NULL : place_step(context, norm, &op_sub, x, MEAN);
    if (!folds_mean && !sub)
        return REWRITE_FAILED;
    struct layer *mul = place_step(context, norm, &op_mul, sub ? sub->outputs : x, SCALE);
    struct layer *add = mul ? place_step(context, norm, &op_add, mul->outputs, BIAS) : NULL;
    if (!add)
        return REWRITE_FAILED;
    for (int64_t channel = 0; channel < channels; channel++) {
        const struct affine affine = batch_norm_affine(n, channel);
        /* Rounded as the Mul will round, so that the two cancel exactly at the mean. */
        const float scaled_mean = sub ? 0 : (float)affine.mean * (float)affine.scale;
        if (sub)
            tensor_set(sub->node.in[1], channel, affine.mean);
        tensor_set(mul->node.in[1], channel, affine.scale);
        tensor_set(add->node.in[1], channel, affine.shift - scaled_mean);
    }
    slot_take_over(add->outputs, norm->outputs);
    graph_remove_layer(context->graph, norm);
    return REWRITE_DONE;
}

const struct pass pass_split_batch_norm = {.name = "split-batch-norm", .rewrite = split_batch_norm};

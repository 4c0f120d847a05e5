/* A Mul with a constant for each column of a MatMul goes into its weights and the bias between the
 * two, across a Transpose. ConvNeXt and many vision transformers end their blocks so. Results
 * change by rounding. */
#include "base/pages.h"
#include "ops/tensor/codec.h"
#include "runtime/passes/fold/fold.h"
#include "runtime/passes/magnitudes.h"
#include "runtime/passes/match.h"

/* The side of a layer whose other input is a constant, or -1. */
static int side_with_constant(const struct node *n)
{
    return tensor_is_constant(n->in[0]) == tensor_is_constant(n->in[1])
               ? -1
               : tensor_is_constant(n->in[0]);
}

/* Whether a constant has `count` elements, all along the axis that is `back` from the end. */
static bool is_along(const struct tensor *constant, int back, int64_t count)
{
    const struct shape *shape = &constant->shape;
    return is_plain_fp32(constant) && shape->rank >= back && shape_count(shape) == count &&
           shape->dims[shape->rank - back] == count;
}

/* Where a Transpose puts its input's last axis, counted from the end; 0 if that is not known. */
static int place_of_columns(const struct node *transpose)
{
    const struct attr *perm = attr_find(transpose, "perm");
    for (size_t axis = 0; perm && axis < perm->count; axis++)
        if (perm->ints[axis] == (int64_t)perm->count - 1)
            return (int)(perm->count - axis);
    return 0;
}

/* Every scaled value must stay an ordinary number, and sums that are exact must stay so. */
static bool can_scale(const struct tensor *values, struct magnitudes scale, bool are_weights)
{
    const struct magnitudes own = magnitudes_of(values);
    return own.most * scale.most <= FLT_MAX && own.least * scale.least >= FLT_MIN &&
           !(are_weights && own.round);
}

static bool scale_input(struct pass_context *context, struct layer *layer, int input,
                        const struct tensor *scale)
{
    struct slot *old = layer_source(layer, input);
    struct slot *scaled = new_constant(context, layer, old->name, DT_F32, &old->tensor.shape);
    if (!scaled)
        return false;
    const int64_t columns = tensor_count(scale);
    const float *from = old->tensor.data;
    const float *factors = scale->data;
    float *to = scaled->tensor.data;
    blob_make_room(old->tensor.blob);
    for (int64_t start = 0; start < tensor_count(&old->tensor); start += columns) {
        for (int64_t i = 0; i < columns; i++)
            to[start + i] = from[start + i] * factors[i];
        pages_note_bytes((size_t)columns * sizeof *from);
    }
    layer_connect(layer, input, scaled);
    release_constant(context->graph, old);
    return true;
}

/* The layer that makes a slot, if it has this operator, no other reader and a plain fp32 result. */
static struct layer *sole_producer(const struct slot *slot, const struct op *op)
{
    return slot_has_one_use(slot) && is_plain_fp32(&slot->tensor) ? producer_of(slot, op) : NULL;
}

static enum rewrite fold_layer_scale(struct pass_context *context, struct layer *mul)
{
    const int side = mul->node.op == &op_mul ? side_with_constant(&mul->node) : -1;
    if (side < 0 || !is_plain_fp32(mul->node.out[0]))
        return REWRITE_NO_MATCH;
    const struct tensor *scale = mul->node.in[!side];
    struct slot *scaled = layer_source(mul, side);
    const struct layer *transpose = sole_producer(scaled, &op_transpose);
    struct slot *x = transpose ? layer_source(transpose, 0) : scaled;
    struct layer *add = sole_producer(x, &op_add);
    const int add_side = add ? side_with_constant(&add->node) : -1;
    struct layer *product =
        sole_producer(add_side >= 0 ? layer_source(add, add_side) : x, &op_matmul);
    if (!product)
        return REWRITE_NO_MATCH;
    const struct slot *weights = layer_source(product, 1);
    /* The scale must add no axis, and only a Transpose tells how many there are. */
    const int back = transpose ? place_of_columns(&transpose->node) : 1;
    const int rank = back && transpose ? (int)attr_find(&transpose->node, "perm")->count : 1;
    if (!slot_is_constant(weights) || !slot_has_one_use(weights) ||
        !is_plain_fp32(&weights->tensor) || weights->tensor.shape.rank != 2 || back == 0 ||
        tensor_count(&weights->tensor) == 0 || scale->shape.rank > rank)
        return REWRITE_NO_MATCH;
    const int64_t columns = weights->tensor.shape.dims[1];
    const struct tensor *bias = add ? add->node.in[!add_side] : NULL;
    if (!is_along(scale, back, columns) || (bias && !is_along(bias, 1, columns)))
        return REWRITE_NO_MATCH;
    const struct magnitudes factors = magnitudes_of(scale);
    if (factors.least < 0x1p-24 || factors.most > 0x1p30 ||
        !can_scale(&weights->tensor, factors, true) || (bias && !can_scale(bias, factors, false)))
        return REWRITE_NO_MATCH;
    if (!scale_input(context, product, 1, scale) ||
        (bias && !scale_input(context, add, !add_side, scale)))
        return REWRITE_FAILED;
    product->outputs->origin = NULL;
    x->origin = NULL;
    return done_if(graph_absorb(context->graph, scaled->layer, mul, context->err));
}

const struct pass pass_fold_layer_scale = {.name = "fold-layer-scale", .rewrite = fold_layer_scale};

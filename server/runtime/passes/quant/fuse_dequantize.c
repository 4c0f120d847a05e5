/* Where a model leaves the layers after a quantised product in floats, they join the Dequantize
 * before them: a bias, a residual, and by the usual passes a clamp and an activation. A second
 * visit takes in a Quantize after those. Results change by rounding. */
#include "runtime/passes/fuse/epilogue.h"
#include "runtime/passes/match.h"
#include "runtime/passes/quant/qdq.h"

static bool is_row_of(const struct shape *row, const struct shape *whole)
{
    return row->rank > 0 && whole->rank > 0 && shape_count(row) == row->dims[row->rank - 1] &&
           shape_count(row) == whole->dims[whole->rank - 1];
}

/* Takes in the Add that alone reads the layer, if that adds a bias or a residual as asked. */
static enum rewrite take_addend(struct pass_context *context, struct layer *layer, bool is_bias)
{
    struct layer *add = sole_reader(layer->outputs, &op_add);
    if (!add)
        return REWRITE_NO_MATCH;
    const int side = use_index(layer->outputs->uses);
    const struct shape *addend = &add->node.in[!side]->shape;
    const struct shape *own = &layer->outputs->tensor.shape;
    if (!is_plain_fp32(add->node.in[!side]) ||
        !(is_bias ? is_row_of(addend, own) : shape_equal(addend, own)))
        return REWRITE_NO_MATCH;
    struct node *n = &layer->node;
    n->op = &op_fused_dequantize;
    n->attr_count = 0;
    return done_if(fuse_addend(context, layer, add, side,
                               is_bias ? &n->epilogue.bias : &n->epilogue.residual));
}

static enum rewrite fuse_dequantize(struct pass_context *context, struct layer *add)
{
    if (add->node.op == &op_fused_dequantize && quantised_as(add->outputs))
        return done_if(absorb_quantize(context, add->outputs));
    for (int side = 0; add->node.op == &op_add && side < 2; side++) {
        const struct slot *bytes = dequantised_activation(layer_source(add, side));
        if (!bytes || dtype_size(bytes->tensor.type) != 1)
            continue;
        struct layer *layer = layer_source(add, side)->layer;
        const enum rewrite bias = take_addend(context, layer, true);
        const enum rewrite residual =
            bias == REWRITE_FAILED ? bias : take_addend(context, layer, false);
        if (bias != REWRITE_NO_MATCH || residual != REWRITE_NO_MATCH)
            return done_if(residual != REWRITE_FAILED);
    }
    return REWRITE_NO_MATCH;
}

const struct pass pass_fuse_dequantize = {.name = "fuse-dequantize", .rewrite = fuse_dequantize};

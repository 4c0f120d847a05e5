#include "ops/nn/resize.h"
#include "ops/tensor/codec.h"
#include "runtime/passes/pads.h"

enum { SLICE_STEPS = 4 };

static bool runs_forwards(const struct node *slice)
{
    const struct tensor *steps = node_input(slice, SLICE_STEPS);
    for (int64_t i = 0; steps && i < tensor_count(steps); i++)
        if (tensor_get_int(steps, i) < 0)
            return false;
    return true;
}

/* A Pad may also crop, and so shift a tensor without changing its shape. */
static bool pads_nothing(const struct node *pad)
{
    for (int64_t i = 0; i < tensor_count(pad->in[PAD_AMOUNTS]); i++)
        if (tensor_get_int(pad->in[PAD_AMOUNTS], i) != 0)
            return false;
    return true;
}

static bool resizes_nothing(const struct node *n)
{
    struct resize resize;
    if (!resize_resolve(n, false, &resize, IGNORE_ERROR) || resize.transform == TRANSFORM_CROP)
        return false;
    for (int axis = 0; axis < resize.rank; axis++)
        if (!resize_axis_is_unchanged(&resize.axes[axis]))
            return false;
    return true;
}

/* Removes a Slice, Expand, Tile, Pad or Resize whose output equals its input. Results are
 * unchanged. */
static enum rewrite drop_idle_move(struct pass_context *context, struct layer *layer)
{
    const struct node *n = &layer->node;
    const bool keeps_order =
        n->op == &op_expand || n->op == &op_tile || (n->op == &op_slice && runs_forwards(n)) ||
        (n->op == &op_pad && pads_nothing(n)) || (n->op == &op_resize && resizes_nothing(n));
    if (!keeps_order || !shape_equal(&n->in[0]->shape, &n->out[0]->shape) ||
        n->in[0]->type != n->out[0]->type || !quant_equal(n->in[0]->quant, n->out[0]->quant))
        return REWRITE_NO_MATCH;
    slot_redirect(layer->outputs, layer_source(layer, 0));
    graph_remove_layer(context->graph, layer);
    return REWRITE_DONE;
}

const struct pass pass_drop_idle_move = {.name = "drop-idle-move", .rewrite = drop_idle_move};

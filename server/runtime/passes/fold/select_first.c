/* Where all readers of a layer take the same index along an axis that the layer does not mix, it
 * computes only that index. A classifier that reads one token thus skips most of its last block.
 * Layers are visited last to first, so a selection moves back as far as it can. Results change by
 * rounding. */
#include "ops/movement/operands.h"
#include "ops/quant/block_weights.h"
#include "runtime/passes/fold/fold.h"
#include "runtime/passes/match.h"

/* A smaller tensor is not worth the selections that are added. */
enum { LEAST_ELEMENTS = 1024, MOST_INPUTS = 5 };

struct selection {
    int axis;
    int64_t index;
};

static bool read_selection(const struct input_slot *use, struct selection *selection)
{
    const struct node *n = &use->layer->node;
    if (use_index(use) != 0 || n->op != &op_gather || !tensor_is_constant(n->in[1]) ||
        tensor_count(n->in[1]) != 1 || n->out[0]->quant)
        return false;
    selection->axis = axis_of(n, 0);
    return index_read(n->in[1], 0, n->in[0]->shape.dims[selection->axis], &selection->index,
                      IGNORE_ERROR);
}

static bool all_readers_select(const struct slot *slot, struct selection *selection)
{
    if (!slot->uses || !read_selection(slot->uses, selection))
        return false;
    FOR_EACH_USE (use, slot) {
        struct selection other;
        if (!read_selection(use, &other) || other.axis != selection->axis ||
            other.index != selection->index)
            return false;
    }
    return slot->tensor.shape.dims[selection->axis] > 1;
}

/* Whether the layer can compute one index of an axis from just that index of its inputs. */
static bool can_shrink(const struct node *n, int axis)
{
    const struct op *op = n->op;
    const bool known = (op->flags & OP_ELEMENTWISE) || op == &op_matmul ||
                       op_multiplies_blocks(op) || op == &op_layer_normalization ||
                       op == &op_rms_normalization;
    if (!known || !op->row_axis || (op->flags & OP_RANDOM) || n->input_count > MOST_INPUTS ||
        !fits_fp32(n->out[0]))
        return false;
    for (int i = 0; i < n->input_count; i++) {
        if (!n->in[i])
            continue;
        const int from = op->row_axis(n, axis, i);
        const bool selects = from >= 0 && n->in[i]->shape.dims[from] > 1;
        if (from == ROWS_MIXED || n->in[i]->quant ||
            (selects && op == &op_matmul && tensor_is_constant(n->in[i])))
            return false;
    }
    return true;
}

static bool select_input(struct pass_context *context, struct layer *layer, int input,
                         struct selection selection)
{
    struct slot *inputs[] = {layer_source(layer, input),
                             ints_constant(context, layer, &selection.index, 1)};
    struct slot *part = insert_step(context, layer, &op_gather, inputs, 2);
    if (!part)
        return false;
    part->tensor.shape.dims[selection.axis] = 1;
    layer_connect(layer, input, part);
    return layer_set_int(context->graph, part->layer, "axis", selection.axis, context->err);
}

static enum rewrite select_first(struct pass_context *context, struct layer *layer)
{
    const struct node *n = &layer->node;
    struct slot *out = layer->outputs;
    struct selection selection;
    if (n->output_count != 1 || layer_is_edge(layer) || !out->shaped ||
        tensor_count(&out->tensor) < LEAST_ELEMENTS || !all_readers_select(out, &selection) ||
        !can_shrink(n, selection.axis))
        return REWRITE_NO_MATCH;
    int axes[MOST_INPUTS] = {0};
    for (int i = 0; i < n->input_count; i++)
        axes[i] = n->in[i] ? n->op->row_axis(n, selection.axis, i) : ROWS_SHARED;
    for (int i = 0; i < n->input_count; i++)
        if (axes[i] >= 0 && n->in[i]->shape.dims[axes[i]] > 1 &&
            !select_input(context, layer, i, (struct selection){axes[i], selection.index}))
            return REWRITE_FAILED;
    /* The origin stays: a comparison taps this tensor, and a tapped one is not shrunk. */
    out->tensor.shape.dims[selection.axis] = 1;
    out->declared = NULL;
    FOR_EACH_USE (use, out) {
        struct layer *reader = use->layer;
        layer_connect(reader, 1, NULL);
        reader->node.op = &op_view;
        reader->node.input_count = 1;
        reader->node.attr_count = 0;
    }
    return REWRITE_DONE;
}

const struct pass pass_select_first = {
    .name = "select-first", .rewrite = select_first, .backward = true};

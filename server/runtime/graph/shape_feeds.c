#include "runtime/graph/shape_feeds.h"

#include "ops/flow/container.h"
#include "ops/ml/ml.h"

/* Tracing stops at a boolean, so that branching on a network's result does not force the whole
 * network to stay in fp32. */
static bool outputs_feed_shape(const struct layer *layer)
{
    /* Nor does a loop's counter come from all that the loop reads. */
    const uint32_t stops = TYPE_BIT(DT_BOOL) | (layer->node.op == &op_loop ? TYPES_INTEGER : 0);
    for (int i = 0; i < layer->node.output_count; i++)
        if (layer->outputs[i].feeds_shape && !dtype_in(layer->outputs[i].tensor.type, stops))
            return true;
    return false;
}

static bool feeds_shape_in_branch(const struct node *n, int input)
{
    const int inner = n->op == &op_if ? input - 1 : input;
    for (int i = 0; inner >= 0 && i < n->attr_count; i++)
        if (n->attrs[i].kind == ATTR_GRAPH &&
            n->attrs[i].graph->inputs[inner]->outputs->feeds_shape)
            return true;
    return false;
}

void layer_mark_shape_feeds(const struct layer *layer)
{
    const struct node *n = &layer->node;
    const bool passes_values_on = n->op == &op_loop || tensor_is_container(node_input(n, 0));
    if ((n->op->flags & (OP_READS_SHAPE | OP_SHAPED_BY_DATA)) && !passes_values_on)
        return;
    uint32_t feeds =
        outputs_feed_shape(layer) || op_needs_exact_input(n->op) ? INPUTS_ALL : n->op->value_inputs;
    for (int i = 0; i < n->input_count; i++)
        if (n->in[i] && ((feeds & INPUT_BIT(i)) || feeds_shape_in_branch(n, i)))
            layer->inputs[i].source->feeds_shape = true;
}

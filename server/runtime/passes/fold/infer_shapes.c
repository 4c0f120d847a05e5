#include "runtime/graph/branch.h"
#include "runtime/graph/loop.h"
#include "runtime/passes/fold/fold.h"
#include "runtime/passes/quant/keep_compact.h"

static bool check_declared_shapes(struct graph *graph, const struct layer *layer, struct error *err)
{
    for (int i = 0; i < layer->node.output_count; i++) {
        const struct slot *slot = &layer->outputs[i];
        const struct declaration *declared = slot->declared;
        if (!slot->shaped || !declared || declaration_allows(declared, &slot->tensor.shape))
            continue;
        error_set(err, ERR_INVALID, "tensor \"%s\" is declared with shape %s, but has %s",
                  slot->name, shape_text(&declared->shape).chars,
                  shape_text(&slot->tensor.shape).chars);
        if (graph->strict)
            return false;
        graph_warn(graph, "%s", err->message);
    }
    return true;
}

static bool must_wait(const struct layer *layer)
{
    const struct op *op = layer->node.op;
    uint32_t value_inputs = op->flags & OP_SHAPED_BY_DATA ? 0 : op->value_inputs;
    for (int i = 0; i < layer->node.input_count; i++) {
        const struct slot *source = layer->inputs[i].source;
        if (!source)
            continue;
        if (!source->shaped || source->layer->deferred ||
            ((value_inputs & INPUT_BIT(i)) && !slot_is_constant(source)))
            return true;
    }
    return false;
}

/* In a body, such bounds most often follow the iteration, and would need a plan for each. */
static bool has_computed_bounds(const struct layer *slice)
{
    enum { STARTS = 1, ENDS };
    for (int i = STARTS; i <= ENDS; i++)
        if (!slot_is_constant(layer_source(slice, i)) && !layer_source(slice, i)->layer->deferred)
            return true;
    return false;
}

/* Gives a layer its shapes. Layers that then depend on no request's data are folded, which is how
 * an exporter's Shape, Gather and Concat chains become plain numbers, and an If whose condition is
 * known becomes its branch. A layer that needs a value from the run is deferred. */
static enum rewrite infer_shapes(struct pass_context *context, struct layer *layer)
{
    const enum rewrite resolved = layer_resolve_sequence(context, layer);
    if (resolved != REWRITE_NO_MATCH)
        return resolved;
    const struct op *by_data = context->graph->is_body ? slice_by_data_for(layer->node.op) : NULL;
    if (by_data && has_computed_bounds(layer))
        layer->node.op = by_data;
    const struct op *op = layer->node.op;
    if (op == &op_if && slot_is_constant(layer_source(layer, 0)))
        return done_if(branch_inline(context->graph, layer, context->err));
    layer->deferred = op != &op_output && must_wait(layer);
    if (layer->deferred)
        return REWRITE_NO_MATCH;
    if (op->infer && !(op->flags & OP_SHAPED_BY_DATA) && !layer_infer(layer, context->err))
        return REWRITE_FAILED;
    if (!check_declared_shapes(context->graph, layer, context->err))
        return REWRITE_FAILED;
    return awaits_keep_compact(layer) ? REWRITE_NO_MATCH : layer_fold(context, layer);
}

const struct pass pass_infer_shapes = {
    .name = "fold-shapes", .rewrite = infer_shapes, .required = true};

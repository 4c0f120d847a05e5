#include "runtime/passes/match.h"
#include "runtime/passes/quant/qdq.h"

/* PyTorch writes Where(IsNaN(p), 0, p) after the softmax of attention. If only Quantize reads that,
 * it can go, since NaN is quantised as 0 is. Results are unchanged. */
static enum rewrite drop_nan_guard(struct pass_context *context, struct layer *where)
{
    if (where->node.op != &op_where)
        return REWRITE_NO_MATCH;
    struct slot *guarded = layer_source(where, 2);
    const struct layer *test = producer_of(layer_source(where, 0), &op_is_nan);
    double zero;
    if (!test || layer_source(test, 0) != guarded || !slot_scalar(layer_source(where, 1), &zero) ||
        zero != 0 || !quantised_as(where->outputs) ||
        !shape_equal(&guarded->tensor.shape, &where->outputs->tensor.shape))
        return REWRITE_NO_MATCH;
    slot_redirect(where->outputs, guarded);
    graph_remove_layer(context->graph, where);
    return REWRITE_DONE;
}

const struct pass pass_drop_nan_guard = {.name = "drop-nan-guard", .rewrite = drop_nan_guard};

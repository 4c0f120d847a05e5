/* Where the tuned backend has no workload for a layer's quantised tensors, but has one for floats,
 * the layer runs in fp32 between a Dequantize and a Quantize. Results change by rounding, and so by
 * at most one step. */
#include "ops/tuned/backend.h"
#include "runtime/passes/fold/fold.h"
#include "runtime/passes/quant/qdq.h"

enum { MOST_SLOTS = 8 };

static bool tuned_takes_floats(const struct node *n)
{
    if (n->input_count > MOST_SLOTS || n->output_count != 1)
        return false;
    struct tensor tensors[MOST_SLOTS + 1];
    struct tensor *slots[MOST_SLOTS + 1] = {0};
    bool any = false;
    for (int i = 0; i <= n->input_count; i++) {
        const struct tensor *actual = i < n->input_count ? n->in[i] : n->out[0];
        if (!actual)
            continue;
        any |= actual->quant != NULL;
        tensors[i] = *actual;
        tensors[i].type = meant_type(actual);
        tensors[i].quant = NULL;
        slots[i] = &tensors[i];
    }
    struct node trial = *n;
    trial.in = slots;
    trial.out = slots + n->input_count;
    return any && !tuned_declines(&trial);
}

static bool dequantize_before(struct pass_context *context, struct layer *layer, int input)
{
    struct layer *dequantize =
        place_quantiser(context, layer, &op_dequantize, layer_source(layer, input));
    if (!dequantize)
        return false;
    store_like(dequantize->outputs, &(struct tensor){.type = DT_F32});
    layer_connect(layer, input, dequantize->outputs);
    return layer_fold(context, dequantize) != REWRITE_FAILED;
}

static enum rewrite wrap_in_quantisers(struct pass_context *context, struct layer *layer)
{
    const struct node *n = &layer->node;
    if (context->options->backend != BACKEND_TUNED || !n->op->reference ||
        (n->op->flags & (OP_MOVES_DATA | OP_VIEW | OP_SHAPED_BY_DATA)) || !tuned_declines(n) ||
        !tuned_takes_floats(n))
        return REWRITE_NO_MATCH;
    /* A product that is quantised on all sides keeps its exact sums. */
    if ((n->op->flags & OP_WEIGHTED) && n->in[0]->quant && n->in[1]->quant && n->out[0]->quant)
        return REWRITE_NO_MATCH;
    for (int i = 0; i < n->input_count; i++)
        if (n->in[i] && n->in[i]->quant && !dequantize_before(context, layer, i))
            return REWRITE_FAILED;
    if (!n->out[0]->quant)
        return REWRITE_DONE;
    struct layer *quantize = place_quantiser(context, layer->next, &op_quantize, layer->outputs);
    if (!quantize)
        return REWRITE_FAILED;
    layer_interpose(quantize);
    store_like(layer->outputs, &(struct tensor){.type = DT_F32});
    return REWRITE_DONE;
}

const struct pass pass_wrap_in_quantisers = {.name = "wrap-in-quantisers",
                                             .rewrite = wrap_in_quantisers};

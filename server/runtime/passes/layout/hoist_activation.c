#include "runtime/passes/layout/reordering.h"
#include "runtime/passes/match.h"

enum { MOST_CROSSED = 8 };

static bool is_sole_reordering(const struct slot *slot)
{
    return slot_has_one_use(slot) && only_reorders(slot->layer);
}

/* A function of one element goes before the Transposes that feed it. There it can join an epilogue,
 * and they can merge with any that follow. Results are unchanged. */
static enum rewrite hoist_activation(struct pass_context *context, struct layer *layer)
{
    const struct node *n = &layer->node;
    if ((!n->op->value && n->op != &op_relu) || n->input_count != 1 || !fits_fp32(n->in[0]) ||
        n->in[0]->type != n->out[0]->type)
        return REWRITE_NO_MATCH;
    int crossings = 0;
    const struct slot *slot = layer_source(layer, 0);
    for (int seen = 1; seen <= MOST_CROSSED && is_sole_reordering(slot); seen++) {
        crossings = permutes(&slot->layer->node) ? seen : crossings;
        slot = layer_source(slot->layer, 0);
    }
    for (int i = 0; i < crossings; i++) {
        struct layer *move = layer_source(layer, 0)->layer;
        const struct shape shape = move->node.in[0]->shape;
        swap_layers(context->graph, move, layer, &shape);
    }
    return crossings ? REWRITE_DONE : REWRITE_NO_MATCH;
}

const struct pass pass_hoist_activation = {.name = "hoist-activation", .rewrite = hoist_activation};

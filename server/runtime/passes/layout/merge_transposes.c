#include "runtime/passes/layout/reordering.h"

enum { MOST_VIEWS = 8 };

/* Two Transposes with only views between them become one, or a view if they cancel. If something
 * else reads the first, they merge only when they cancel. Results are unchanged. */
static enum rewrite merge_transposes(struct pass_context *context, struct layer *second)
{
    if (!permutes(&second->node) || !only_reorders(second))
        return REWRITE_NO_MATCH;
    struct layer *first = second;
    bool is_shared = false;
    for (int views = 0; first == second || !permutes(&first->node); views++) {
        is_shared |= !slot_has_one_use(layer_source(first, 0));
        first = layer_source(first, 0)->layer;
        if (views > MOST_VIEWS || !only_reorders(first))
            return REWRITE_NO_MATCH;
    }
    struct reordering both = reordering_of(layer_source(first, 0));
    if (!reordering_add(&both, &first->node) || !reordering_add(&both, &second->node) ||
        (is_shared && both.rank > 1))
        return REWRITE_NO_MATCH;
    struct slot *result = reordering_place(context, &both, second, &second->outputs->tensor.shape);
    if (!result)
        return REWRITE_FAILED;
    if (result == both.source)
        slot_redirect(second->outputs, result);
    else
        slot_take_over(result, second->outputs);
    /* Removed at once, so that the next merge sees which tensors are still shared. */
    for (struct layer *layer = second; layer != both.source->layer && !layer_is_used(layer);) {
        struct layer *earlier = layer_source(layer, 0)->layer;
        graph_remove_layer(context->graph, layer);
        layer = earlier;
    }
    return REWRITE_DONE;
}

const struct pass pass_merge_transposes = {.name = "merge-transposes", .rewrite = merge_transposes};

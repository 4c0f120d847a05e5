/* The If operator, which the planner replaces with the branch that is taken. */
#include "runtime/graph/branch.h"

#include <inttypes.h>

#include "base/hash.h"
#include "ops/flow/container.h"
#include "ops/tensor/codec.h"
#include "runtime/graph/edit.h"
#include "runtime/graph/shape_feeds.h"

static bool check_branch(const struct node *n, const char *name, struct error *err)
{
    const struct graph *branch = attr_find(n, name)->graph;
    if (branch->input_count != (size_t)n->input_count - 1)
        return fail(err, ERR_INVALID, "%s takes %zu tensors, but is given %d", name,
                    branch->input_count, n->input_count - 1);
    if (branch->output_count != (size_t)n->output_count)
        return fail(err, ERR_INVALID, "%s has %zu outputs, but the layer has %d", name,
                    branch->output_count, n->output_count);
    for (size_t i = 0; i < branch->input_count; i++)
        if (!type_equal(&branch->inputs[i]->outputs->tensor, n->in[i + 1]))
            return fail(err, ERR_INVALID, "%s has the wrong type for \"%s\"", name,
                        branch->inputs[i]->node.name);
    return true;
}

/* What a branch captures may be computed in an earlier segment, before the branch is part of any
 * plan. So it is marked at load, while nothing shares it yet. */
static void mark_shape_feeds(const struct graph *branch)
{
    for (const struct layer *layer = branch->last; layer; layer = layer->previous)
        layer_mark_shape_feeds(layer);
}

static bool if_check(struct node *n, struct error *err)
{
    if (!check_branch(n, "then_branch", err) || !check_branch(n, "else_branch", err))
        return false;
    for (int i = 0; i < n->output_count; i++) {
        const struct tensor *a = attr_find(n, "then_branch")->graph->outputs[i]->node.in[0];
        const struct tensor *b = attr_find(n, "else_branch")->graph->outputs[i]->node.in[0];
        if (!type_equal(a, b))
            return fail(err, ERR_INVALID, "output %d is %s in one branch and %s in the other", i,
                        type_text(a).chars, type_text(b).chars);
        if (a->quant || b->quant)
            return fail(err, ERR_UNSUPPORTED, "output %d is quantised", i);
        type_copy(n->out[i], a);
    }
    for (int i = 0; i < n->attr_count; i++)
        mark_shape_feeds(n->attrs[i].graph);
    return true;
}

const struct op op_if = {
    .name = "If",
    .min_inputs = 1,
    .max_inputs = ANY_COUNT,
    .max_outputs = ANY_COUNT,
    .types = TYPE_BIT(DT_BOOL),
    .value_inputs = INPUT_BIT(0),
    .attrs = ATTRS({"then_branch", ATTR_GRAPH, true}, {"else_branch", ATTR_GRAPH, true}),
    .check = if_check,
};

static bool splice(struct graph_copier *copier, const struct graph *branch, struct layer *layer,
                   struct error *err)
{
    for (size_t i = 0; i < branch->input_count; i++)
        if (!graph_copier_bind(copier, branch->inputs[i]->outputs, layer->inputs[i + 1].source,
                               err))
            return false;
    FOR_EACH_LAYER (inner, branch)
        if (inner->node.op != &op_input && inner->node.op != &op_output &&
            !graph_copier_copy(copier, inner, err))
            return false;
    for (size_t i = 0; i < branch->output_count; i++)
        slot_redirect(&layer->outputs[i],
                      graph_copier_find(copier, branch->outputs[i]->inputs->source));
    return true;
}

bool branch_inline(struct graph *graph, struct layer *layer, struct error *err)
{
    const struct tensor *condition = layer->node.in[0];
    if (tensor_count(condition) != 1)
        return fail(err, ERR_INVALID, "the condition has %" PRId64 " elements; expected one",
                    tensor_count(condition));
    const char *taken = tensor_get_int(condition, 0) ? "then_branch" : "else_branch";
    const struct graph *branch = attr_find(&layer->node, taken)->graph;

    graph->choices = hash_mix(graph->choices, (uintptr_t)branch);

    struct graph_copier copier;
    bool ok = graph_copier_init(&copier, branch, graph, err);
    /* After the layer, so that a walk that has reached it goes on into the branch. */
    copier.before = layer->next;
    ok = ok && splice(&copier, branch, layer, err);
    graph_copier_free(&copier);
    if (ok)
        graph_remove_layer(graph, layer);
    return ok;
}

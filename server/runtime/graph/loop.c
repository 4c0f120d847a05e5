/* The Loop operator's record. exec/loop.c runs it. */
#include "runtime/graph/loop.h"

#include <inttypes.h>

#include "ops/flow/container.h"
#include "runtime/graph/shape_feeds.h"

static const struct tensor *input_of(const struct graph *body, int index)
{
    return &body->inputs[index]->outputs->tensor;
}

static struct slot *result_of(const struct graph *body, int index)
{
    return layer_source(body->outputs[BODY_FIRST_RESULT + index], 0);
}

static bool check_counts(const struct node *n, const struct graph *body, struct error *err)
{
    const int input_count = MAX(n->input_count, LOOP_FIRST_CARRIED);
    const int64_t carried = attr_int(n, "carried", 0);
    if (carried < 0 || carried > input_count - LOOP_FIRST_CARRIED || carried > n->output_count)
        return fail(err, ERR_INVALID,
                    "it carries %" PRId64 " values, but has %d inputs and %d outputs", carried,
                    n->input_count, n->output_count);
    if (body->input_count != (size_t)input_count)
        return fail(err, ERR_INVALID, "the body takes %zu values, but is given %d",
                    body->input_count, input_count);
    if (body->output_count != (size_t)n->output_count + BODY_FIRST_RESULT)
        return fail(err, ERR_INVALID, "the body has %zu outputs; expected a condition and %d more",
                    body->output_count, n->output_count);
    return true;
}

static bool check_inputs(const struct node *n, const struct graph *body, struct error *err)
{
    if (!require_type(n, LOOP_TRIP_COUNT, TYPE_BIT(DT_I64), err) ||
        !require_type(n, LOOP_CONDITION, TYPE_BIT(DT_BOOL), err))
        return false;
    if (input_of(body, LOOP_ITERATION)->type != DT_I64 ||
        input_of(body, LOOP_CONDITION)->type != DT_BOOL)
        return fail(err, ERR_INVALID, "the body's first two inputs must be INT64 and BOOL");
    for (int i = LOOP_FIRST_CARRIED; i < n->input_count; i++) {
        if (!n->in[i])
            return fail(err, ERR_INVALID, "input %d is required", i);
        const struct tensor *taken = input_of(body, i);
        if (!type_equal(taken, n->in[i]) || !quant_equal(taken->quant, n->in[i]->quant))
            return fail(err, ERR_INVALID, "the body takes \"%.200s\" as %s, but is given %s",
                        body->inputs[i]->node.name, type_text(taken).chars,
                        type_text(n->in[i]).chars);
    }
    return true;
}

static bool check_output(struct node *n, const struct graph *body, int index, struct error *err)
{
    const struct tensor *result = &result_of(body, index)->tensor;
    const struct tensor *first =
        index < loop_carried_count(n) ? n->in[LOOP_FIRST_CARRIED + index] : NULL;
    if (result->quant || (first && first->quant))
        return fail(err, ERR_UNSUPPORTED, "output %d is quantised", index);
    if (first && !type_equal(first, result))
        return fail(err, ERR_INVALID, "carried value %d starts as %s, but the body makes it %s",
                    index, type_text(first).chars, type_text(result).chars);
    if (!first && !dtype_in(result->type, TYPES_MOVABLE))
        return fail(err, ERR_UNSUPPORTED, "output %d is %s, which cannot be stacked", index,
                    type_text(result).chars);
    type_copy(n->out[index], result);
    return true;
}

void loop_mark_shape_feeds(const struct graph *body, int carried_count)
{
    /* A value that takes more iterations than this to reach a shape is not traced. */
    enum { MOST_ROUNDS = 16 };
    bool changed = true;
    for (int round = 0; changed && round < MOST_ROUNDS; round++) {
        for (const struct layer *layer = body->last; layer; layer = layer->previous)
            layer_mark_shape_feeds(layer);
        changed = false;
        for (int i = 0; i < carried_count; i++) {
            const bool feeds = body->inputs[LOOP_FIRST_CARRIED + i]->outputs->feeds_shape;
            changed |= feeds && !result_of(body, i)->feeds_shape;
            result_of(body, i)->feeds_shape |= feeds;
        }
    }
}

const struct op *slice_by_data_for(const struct op *op)
{
    if (op == &op_slice)
        return &op_slice_by_data;
    return op == &op_strided_slice ? &op_strided_slice_by_data : NULL;
}

/* A slice between carried bounds must not make their values part of the key of the body's plans. */
static void free_carried_bounds(const struct graph *body, int carried_count)
{
    for (int i = 0; i < carried_count; i++)
        FOR_EACH_USE (use, body->inputs[LOOP_FIRST_CARRIED + i]->outputs)
            if (slice_by_data_for(use->layer->node.op) && use != use->layer->inputs)
                use->layer->node.op = slice_by_data_for(use->layer->node.op);
}

static bool loop_check(struct node *n, struct error *err)
{
    struct graph *body = loop_body(n);
    if (!check_counts(n, body, err) || !check_inputs(n, body, err))
        return false;
    const struct tensor *condition = body->outputs[BODY_CONDITION]->node.in[0];
    if (condition->type != DT_BOOL)
        return fail(err, ERR_INVALID, "the body's condition is %s; expected BOOL",
                    type_text(condition).chars);
    for (int i = 0; i < n->output_count; i++)
        if (!check_output(n, body, i, err))
            return false;
    body->is_body = true;
    loop_mark_shape_feeds(body, loop_carried_count(n));
    free_carried_bounds(body, loop_carried_count(n));
    return true;
}

const struct op op_loop = {
    .name = "Loop",
    .max_inputs = ANY_COUNT - 1, /* with ANY_COUNT, none could be absent */
    .max_outputs = ANY_COUNT,
    .flags = OP_SHAPED_BY_DATA,
    .types = TYPE_BIT(DT_I64),
    .attrs = ATTRS({"body", ATTR_GRAPH, true}, {"carried", ATTR_INT, true}),
    .check = loop_check,
};

/* The importers bound the depth of these recursions. */

static bool visit_bodies(const struct graph *graph,
                         bool (*visit)(const struct graph *graph, void *context), void *context)
{
    FOR_EACH_LAYER (layer, graph) {
        const struct node *n = &layer->node;
        if (n->op == &op_loop && !graph_visit_with_bodies(loop_body(n), visit, context))
            return false;
        for (int i = 0; n->op == &op_if && i < n->attr_count; i++)
            if (!visit_bodies(n->attrs[i].graph, visit, context))
                return false;
    }
    return true;
}

bool graph_visit_with_bodies(const struct graph *graph,
                             bool (*visit)(const struct graph *graph, void *context), void *context)
{
    return visit(graph, context) && visit_bodies(graph, visit, context);
}

static bool stop(const struct graph *graph, void *context)
{
    (void)graph, (void)context;
    return false;
}

bool graph_has_loop(const struct graph *graph)
{
    return !visit_bodies(graph, stop, NULL);
}

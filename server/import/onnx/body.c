#include "import/onnx/body.h"

#include "runtime/graph/loop.h"

static struct slot *add_input(struct body *body, const char *name, const struct tensor *like)
{
    struct error err;
    struct slot *slot = graph_add_input_like(body->emitter.graph, name, like, &err);
    return emit_check(&body->emitter, slot != NULL, &err) ? slot : UNKNOWN_SLOT;
}

static void append(struct emitter *e, struct passed_values *values, struct slot *outside,
                   struct slot *inside)
{
    struct slot **outer =
        arena_grow(e->scratch, values->outside, values->count, sizeof(struct slot *));
    struct slot **inner =
        arena_grow(e->scratch, values->inside, values->count, sizeof(struct slot *));
    if (!outer || !inner) {
        problem_out_of_memory(e->problems);
        return;
    }
    outer[values->count] = outside;
    inner[values->count] = inside;
    *values = (struct passed_values){outer, inner, values->count + 1};
}

struct slot *body_carry(struct body *body, const char *name, struct slot *first)
{
    struct slot *inside = first == UNKNOWN_SLOT ? first : add_input(body, name, &first->tensor);
    append(&body->emitter, &body->carried, first, inside);
    return inside;
}

struct slot *body_capture(struct body *body, const char *name, struct slot *source)
{
    struct slot *inside = onnx_capture(&body->emitter, name, source);
    if (onnx_needs_input(source))
        append(&body->emitter, &body->captured, source, inside);
    return inside;
}

bool body_begin(struct body *body, struct scope *scope, struct emitter *around,
                struct name_set captured)
{
    *body = (struct body){.around = around, .emitter = *around};
    if (!onnx_subgraph_begin(&body->subgraph, scope))
        return false;
    struct scope *inner = &body->subgraph.scope;
    body->emitter.graph = inner->emitter.graph;
    body->iteration = add_input(body, "iteration", &(struct tensor){DT_I64});
    body->condition = add_input(body, "condition", &(struct tensor){DT_BOOL});
    for (size_t i = 0; i < captured.count; i++) {
        const char *name = captured.names[i];
        struct slot *source = name_find(around, &scope->names, name);
        onnx_put(scope->importer, &inner->names, name,
                 body_capture(body, onnx_scope_label(scope, name), source));
    }
    return true;
}

const char *body_input_name(struct body *body, const Onnx__Graph *message, size_t index)
{
    return onnx_scope_label(&body->subgraph.scope, or_empty(message->inputs[index]->name));
}

struct slot **body_import(struct body *body, const Onnx__Graph *message, struct slot *const *inputs,
                          size_t count)
{
    struct scope *scope = &body->subgraph.scope;
    struct emitter *e = &body->emitter;
    for (size_t i = 0; i < count; i++) {
        if (inputs[i] != UNKNOWN_SLOT)
            emit_port(e, inputs[i], &(struct draft_port){body_input_name(body, message, i)});
        name_define(e, &scope->names, or_empty(message->inputs[i]->name), inputs[i]);
    }
    onnx_import_contents(scope, message);
    e->problems->place = body->subgraph.place;
    struct slot **results = emit_alloc(e, message->n_outputs, sizeof(struct slot *));
    if (problems_are_fatal(e->problems))
        return NULL;
    for (size_t i = 0; i < message->n_outputs; i++)
        results[i] = onnx_find_result(scope, or_empty(message->outputs[i]->name));
    return results;
}

/* Puts the body's inputs in the layer's order, whenever they were added. */
static struct slot **connect_inputs(struct body *body, struct graph *graph,
                                    const struct loop_edges *edges)
{
    const size_t count = LOOP_FIRST_CARRIED + body->carried.count + body->captured.count;
    if (graph->input_count != count) {
        problem_add(body->around->problems, PROBLEM_MALFORMED, "the body has too many inputs");
        return NULL;
    }
    struct slot **inputs = emit_alloc(body->around, count, sizeof(struct slot *));
    if (!inputs)
        return NULL;
    inputs[LOOP_TRIP_COUNT] = edges->trip_count;
    inputs[LOOP_CONDITION] = edges->condition;
    size_t at = LOOP_FIRST_CARRIED;
    const struct passed_values *groups[] = {&body->carried, &body->captured};
    for (size_t group = 0; group < COUNT_OF(groups); group++) {
        for (size_t i = 0; i < groups[group]->count; i++, at++) {
            inputs[at] = groups[group]->outside[i];
            graph->inputs[at] = groups[group]->inside[i]->layer;
        }
    }
    return inputs;
}

void body_end(struct body *body, struct loop_edges edges)
{
    struct emitter *e = body->around;
    /* After any problem, here or before, the body may lack inputs or outputs. */
    if (e->problems->total == 0) {
        emit_output(&body->emitter, edges.goes_on->name, edges.goes_on);
        for (size_t i = 0; i < edges.result_count; i++)
            emit_output(&body->emitter, edges.results[i]->name, edges.results[i]);
    }
    e->helper_count = MAX(e->helper_count, body->emitter.helper_count);
    struct graph *graph = onnx_subgraph_end(&body->subgraph, body->captured.count);
    struct attr attrs[] = {{"body", ATTR_GRAPH, .graph = graph},
                           int_attr("carried", (int64_t)body->carried.count)};
    struct layer_draft draft = {
        .inputs = e->problems->total == 0 ? connect_inputs(body, graph, &edges) : NULL,
        .attrs = attrs,
        .outputs = edges.results,
        .input_count = (int)graph->input_count,
        .attr_count = COUNT_OF(attrs),
        .output_count = edges.results ? (int)edges.result_count : 0,
    };
    emit_draft_as(e, &draft, draft.inputs ? &op_loop : NULL);
    graph_unref(graph);
}

const Onnx__Graph *body_find(struct scope *scope, const Onnx__Node *node, struct layer_draft *draft,
                             size_t input_count, size_t least_outputs)
{
    struct emitter *e = &scope->emitter;
    const Onnx__Graph *graph = onnx_find_graph(e, node, "body");
    Onnx__Node rest = *node;
    rest.attributes = emit_alloc(e, node->n_attributes, sizeof(Onnx__Attribute *));
    rest.n_attributes = 0;
    for (size_t i = 0; graph && rest.attributes && i < node->n_attributes; i++)
        if (node->attributes[i]->graph != graph)
            rest.attributes[rest.n_attributes++] = node->attributes[i];
    if (!graph || !rest.attributes || !onnx_read_attributes(scope, &rest, draft))
        return NULL;
    /* Old files list the initializers after the inputs. */
    if (graph->n_inputs >= input_count && graph->n_inputs - input_count <= graph->n_initializers &&
        graph->n_outputs >= least_outputs && graph->n_outputs <= ANY_COUNT)
        return graph;
    problem_add(e->problems, PROBLEM_MALFORMED,
                "its body must have %zu inputs and %zu outputs, but has %zu and %zu", input_count,
                least_outputs, graph->n_inputs, graph->n_outputs);
    return NULL;
}

bool require_inputs(struct emitter *e, const struct layer_draft *draft, int first)
{
    for (int i = first; i < draft->input_count; i++)
        if (!draft->inputs[i])
            return fail_problem(e->problems, PROBLEM_MALFORMED, "input %d is required", i);
    return true;
}

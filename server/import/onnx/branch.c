/* Graphs inside nodes, and If. Such a graph may read any tensor around it, and gets each as an
 * input, or as its own constant. */
#include <string.h>

#include "import/onnx/importer.h"

struct collector {
    struct importer *importer;
    struct name_set set;
    struct map seen;
};

/* The names that a graph defines, and those of the graphs around it up to the node. */
struct locals {
    struct map names;
    const struct locals *outer;
};

static void note_use(struct collector *collector, const struct locals *locals, const char *name)
{
    for (; locals; locals = locals->outer)
        if (map_get(&locals->names, name))
            return;
    if (!*name || map_get(&collector->seen, name))
        return;
    struct name_set *set = &collector->set;
    const char **names =
        arena_grow(&collector->importer->scratch, set->names, set->count, sizeof(char *));
    if (!names) {
        problem_out_of_memory(&collector->importer->problems);
        return;
    }
    names[set->count++] = name;
    set->names = names;
    onnx_put(collector->importer, &collector->seen, name, name);
}

static void list_locals(struct importer *importer, struct map *names, const Onnx__Graph *graph)
{
    for (size_t i = 0; i < graph->n_inputs; i++)
        onnx_put(importer, names, or_empty(graph->inputs[i]->name), graph);
    for (size_t i = 0; i < graph->n_initializers; i++)
        onnx_put(importer, names, or_empty(graph->initializers[i]->name), graph);
    for (size_t i = 0; i < graph->n_sparse_initializers; i++)
        onnx_put(importer, names, sparse_name(graph->sparse_initializers[i]), graph);
    for (size_t i = 0; i < graph->n_nodes; i++)
        for (size_t j = 0; j < graph->nodes[i]->n_outputs; j++)
            onnx_put(importer, names, graph->nodes[i]->outputs[j], graph);
}

/* The decoder's depth limit bounds the recursion. */
static void collect(struct collector *collector, const struct locals *outer, const Onnx__Node *node)
{
    for (size_t a = 0; a < node->n_attributes; a++) {
        const Onnx__Graph *graph = node->attributes[a]->graph;
        if (!graph)
            continue;
        struct locals locals = {.outer = outer};
        list_locals(collector->importer, &locals.names, graph);
        for (size_t i = 0; i < graph->n_nodes; i++) {
            for (size_t j = 0; j < graph->nodes[i]->n_inputs; j++)
                note_use(collector, &locals, graph->nodes[i]->inputs[j]);
            collect(collector, &locals, graph->nodes[i]);
        }
        for (size_t i = 0; i < graph->n_outputs; i++)
            note_use(collector, &locals, or_empty(graph->outputs[i]->name));
        map_free(&locals.names);
    }
}

struct name_set onnx_captured_names(struct scope *scope, const Onnx__Node *node)
{
    struct collector collector = {.importer = scope->importer};
    collect(&collector, NULL, node);
    map_free(&collector.seen);
    return collector.set;
}

bool onnx_needs_input(const struct slot *source)
{
    return source != ABSENT_SLOT && !tensor_is_constant(&source->tensor);
}

struct slot *onnx_capture(struct emitter *inner, const char *name, struct slot *source)
{
    if (source == UNKNOWN_SLOT || source == ABSENT_SLOT)
        return source;
    if (!onnx_needs_input(source))
        return emit_constant(inner, name, &source->tensor);
    struct error err;
    struct slot *input = graph_add_input_like(inner->graph, name, &source->tensor, &err);
    return emit_check(inner, input != NULL, &err) ? input : UNKNOWN_SLOT;
}

bool onnx_subgraph_begin(struct subgraph *subgraph, struct scope *outer)
{
    struct error err;
    struct graph *graph = graph_new(&err);
    if (!emit_check(&outer->emitter, graph != NULL, &err))
        return false;
    subgraph->place = outer->emitter.problems->place;
    if (onnx_scope_enter(&subgraph->scope, outer, graph))
        return true;
    graph_unref(graph);
    return false;
}

struct graph *onnx_subgraph_end(struct subgraph *subgraph, size_t captured_count)
{
    struct scope *scope = &subgraph->scope;
    struct graph *graph = scope->emitter.graph;
    onnx_scope_free(scope);
    scope->emitter.problems->place = subgraph->place;
    /* The limit on layers is for each graph, so it does not bound those of all branches. */
    onnx_spend(scope->importer, MAX(graph->layer_count, captured_count) * LAYER_COST);
    return graph;
}

/* Returns a reference, or NULL after noting a problem. */
static struct graph *import_subgraph(struct scope *scope, const Onnx__Graph *message,
                                     struct name_set captured)
{
    struct subgraph subgraph;
    if (!onnx_subgraph_begin(&subgraph, scope))
        return NULL;
    struct scope *inner = &subgraph.scope;
    struct map locals = {0};
    list_locals(scope->importer, &locals, message);
    for (size_t i = 0; i < captured.count; i++) {
        const char *name = captured.names[i];
        struct slot *slot = onnx_capture(&inner->emitter, onnx_scope_label(scope, name),
                                         name_find(&scope->emitter, &scope->names, name));
        /* One branch may define a name that the other takes from outside. */
        if (!map_get(&locals, name))
            onnx_put(scope->importer, &inner->names, name, slot);
    }
    map_free(&locals);
    onnx_import_graph(inner, message);
    return onnx_subgraph_end(&subgraph, captured.count);
}

void onnx_check_subgraphs(struct scope *scope, const Onnx__Node *node, struct name_set captured)
{
    for (size_t i = 0; i < node->n_attributes && !problems_are_fatal(scope->emitter.problems);
         i++) {
        const Onnx__Graph *message = node->attributes[i]->graph;
        struct graph *graph = message ? import_subgraph(scope, message, captured) : NULL;
        if (graph)
            graph_unref(graph);
    }
}

const Onnx__Graph *onnx_find_graph(struct emitter *e, const Onnx__Node *node, const char *name)
{
    for (size_t i = 0; i < node->n_attributes; i++) {
        const Onnx__Attribute *attribute = node->attributes[i];
        if (strcmp(or_empty(attribute->name), name) != 0)
            continue;
        if (attribute->reference && *attribute->reference) {
            problem_add(e->problems, PROBLEM_FEATURE, "a graph as the argument of a function");
            return NULL;
        }
        if (attribute->graph)
            return attribute->graph;
    }
    problem_add(e->problems, PROBLEM_MALFORMED, "it needs a graph as %s", name);
    return NULL;
}

static const Onnx__Graph *find_branch(struct emitter *e, const Onnx__Node *node, const char *name)
{
    const Onnx__Graph *graph = onnx_find_graph(e, node, name);
    if (!graph || (graph->n_inputs <= graph->n_initializers && graph->n_outputs == node->n_outputs))
        return graph;
    problem_add(e->problems, PROBLEM_MALFORMED,
                "%s must have no inputs and %zu outputs, but has %zu and %zu", name,
                node->n_outputs, graph->n_inputs, graph->n_outputs);
    return NULL;
}

static void connect_captured(struct scope *scope, struct name_set captured,
                             struct layer_draft *draft)
{
    struct slot **inputs = emit_alloc(&scope->emitter, captured.count + 1, sizeof(struct slot *));
    if (!inputs)
        return;
    inputs[0] = draft->inputs[0];
    draft->inputs = inputs;
    for (size_t i = 0; i < captured.count; i++) {
        struct slot *source = name_find(&scope->emitter, &scope->names, captured.names[i]);
        if (onnx_needs_input(source))
            inputs[draft->input_count++] = source;
    }
}

void onnx_import_if(struct scope *scope, const Onnx__Node *node, struct name_set captured,
                    struct layer_draft *draft)
{
    struct emitter *e = &scope->emitter;
    struct attr branches[] = {
        {.name = "then_branch", .kind = ATTR_GRAPH},
        {.name = "else_branch", .kind = ATTR_GRAPH},
    };
    if (draft->input_count != 1 || !draft->inputs[0] || node->n_attributes > COUNT_OF(branches))
        problem_add(e->problems, PROBLEM_MALFORMED,
                    "expected a condition and two branches, got %d inputs and %zu attributes",
                    draft->input_count, node->n_attributes);
    for (size_t i = 0; i < COUNT_OF(branches); i++) {
        const Onnx__Graph *message = find_branch(e, node, branches[i].name);
        branches[i].graph = message ? import_subgraph(scope, message, captured) : NULL;
    }
    /* After any problem, here or before, a branch may lack inputs or outputs. */
    if (e->problems->total == 0) {
        connect_captured(scope, captured, draft);
        draft->attrs = branches;
        draft->attr_count = COUNT_OF(branches);
        emit_draft_as(e, draft, &op_if);
        draft->attrs = NULL;
    }
    for (size_t i = 0; i < COUNT_OF(branches); i++)
        if (branches[i].graph)
            graph_unref(branches[i].graph);
}

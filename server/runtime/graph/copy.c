/* Copying layers from one graph into another. */
#include "runtime/graph/edit.h"

bool graph_copier_init(struct graph_copier *copier, const struct graph *source,
                       struct graph *target, struct error *err)
{
    *copier = (struct graph_copier){.target = target};
    copier->slots = arena_array(&copier->arena, source->next_id, sizeof *copier->slots);
    return copier->slots || fail_memory(err);
}

void graph_copier_free(struct graph_copier *copier)
{
    arena_free(&copier->arena);
}

struct slot *graph_copier_find(const struct graph_copier *copier, const struct slot *source)
{
    struct slot **outputs = source ? copier->slots[source->layer->id] : NULL;
    return outputs ? outputs[source - source->layer->outputs] : NULL;
}

bool graph_copier_bind(struct graph_copier *copier, const struct slot *source, struct slot *target,
                       struct error *err)
{
    const struct layer *layer = source->layer;
    struct slot ***outputs = &copier->slots[layer->id];
    if (!*outputs)
        *outputs =
            arena_array(&copier->arena, (size_t)layer->node.output_count, sizeof(struct slot *));
    if (!*outputs)
        return fail_memory(err);
    (*outputs)[source - layer->outputs] = target;
    return true;
}

struct layer *graph_copier_copy(struct graph_copier *copier, const struct layer *layer,
                                struct error *err)
{
    const struct node *n = &layer->node;
    struct layer *copy = graph_place_layer(copier->target, copier->before, n->op, n->name,
                                           n->input_count, n->output_count, err);
    if (!copy)
        return NULL;
    copy->node.attrs = n->attrs;
    copy->node.attr_count = n->attr_count;
    copy->node.epilogue = n->epilogue;
    copy->node.stages = n->stages;
    copy->node.compiled = n->compiled;
    copy->replaced = layer->replaced;
    copy->inserted = layer->inserted;
    copy->tap = layer->tap;
    for (int i = 0; i < n->input_count; i++)
        layer_connect(copy, i, graph_copier_find(copier, layer->inputs[i].source));
    for (int i = 0; i < n->output_count; i++) {
        struct slot *slot = &copy->outputs[i];
        *slot = layer->outputs[i];
        slot->layer = copy;
        slot->uses = NULL;
        blob_ref(slot->tensor.blob);
        if (!graph_copier_bind(copier, &layer->outputs[i], slot, err))
            return NULL;
    }
    return copy;
}

struct graph *graph_new_child(struct graph *parent, struct error *err)
{
    struct graph *graph = graph_new(err);
    if (graph) {
        graph->parent = graph_ref(parent);
        graph->inherited_layers = parent->inherited_layers + parent->next_id;
        graph->cuts = parent->cuts;
        graph->strict = parent->strict;
        graph->is_body = parent->is_body;
    }
    return graph;
}

static bool copy_edges(struct graph_copier *copier, const struct graph *source, struct error *err)
{
    for (size_t i = 0; i < source->input_count; i++)
        if (!graph_list_edge(copier->target,
                             graph_copier_find(copier, source->inputs[i]->outputs)->layer, err))
            return false;
    for (size_t i = 0; i < source->output_count; i++) {
        struct layer *output = graph_copier_copy(copier, source->outputs[i], err);
        if (!output || !graph_list_edge(copier->target, output, err))
            return false;
    }
    return true;
}

struct graph *graph_copy(struct graph *source, struct error *err)
{
    struct graph *copy = graph_new_child(source, err);
    if (!copy)
        return NULL;
    struct graph_copier copier;
    bool ok = graph_copier_init(&copier, source, copy, err);
    for (const struct layer *layer = source->first; ok && layer; layer = layer->next)
        ok = layer->node.op == &op_output || graph_copier_copy(&copier, layer, err);
    ok = ok && copy_edges(&copier, source, err);
    graph_copier_free(&copier);
    if (ok)
        return copy;
    graph_unref(copy);
    return NULL;
}

#include "runtime/graph/edit.h"

#include <assert.h>

static void link_before(struct graph *graph, struct layer *layer, struct layer *before)
{
    layer->next = before;
    layer->previous = before ? before->previous : graph->last;
    *(layer->previous ? &layer->previous->next : &graph->first) = layer;
    *(before ? &before->previous : &graph->last) = layer;
    graph->layer_count++;
}

static void unlink_layer(struct graph *graph, const struct layer *layer)
{
    *(layer->previous ? &layer->previous->next : &graph->first) = layer->next;
    *(layer->next ? &layer->next->previous : &graph->last) = layer->previous;
    graph->layer_count--;
}

/* Gives a layer new, unconnected input slots. */
static bool make_inputs(struct graph *graph, struct layer *layer, int count)
{
    struct input_slot *inputs = arena_array(&graph->arena, (size_t)count, sizeof *inputs);
    struct tensor **tensors = arena_array(&graph->arena, (size_t)count, sizeof(struct tensor *));
    if (!inputs || !tensors)
        return false;
    for (int i = 0; i < count; i++)
        inputs[i].layer = layer;
    layer->inputs = inputs;
    layer->node.in = tensors;
    layer->node.input_count = count;
    return true;
}

static bool make_outputs(struct graph *graph, struct layer *layer, int count)
{
    if (count == 0)
        return true;
    layer->outputs = arena_array(&graph->arena, (size_t)count, sizeof *layer->outputs);
    layer->node.out = arena_array(&graph->arena, (size_t)count, sizeof(struct tensor *));
    if (!layer->outputs || !layer->node.out)
        return false;
    for (int i = 0; i < count; i++) {
        layer->outputs[i].layer = layer;
        layer->outputs[i].name = layer->node.name;
        layer->node.out[i] = &layer->outputs[i].tensor;
    }
    layer->node.output_count = count;
    return true;
}

struct layer *graph_place_layer(struct graph *graph, struct layer *before, const struct op *op,
                                const char *name, int input_count, int output_count,
                                struct error *err)
{
    /* A NULL name is a failed arena_printf, checked here for all callers. */
    struct layer *layer = name ? arena_alloc(&graph->arena, sizeof *layer) : NULL;
    if (layer)
        layer->node = (struct node){.op = op, .name = name};
    if (!layer || !make_inputs(graph, layer, input_count) ||
        !make_outputs(graph, layer, output_count))
        return fail_null_memory(err);
    layer->id = graph->next_id++;
    link_before(graph, layer, before);
    return layer;
}

struct slot *graph_place_constant(struct graph *graph, struct layer *before, const char *name,
                                  const struct tensor *value, struct error *err)
{
    struct layer *layer = graph_place_layer(graph, before, &op_constant, name, 0, 1, err);
    if (!layer) {
        blob_unref(value->blob);
        return NULL;
    }
    layer->outputs->tensor = *value;
    layer->outputs->tensor.is_constant = true;
    layer->outputs->shaped = true;
    return layer->outputs;
}

struct layer *graph_place_unary(struct graph *graph, struct layer *before, const struct op *op,
                                const char *name, struct slot *source, struct error *err)
{
    struct layer *layer = graph_place_layer(graph, before, op, name, 1, 1, err);
    if (!layer)
        return NULL;
    layer->inserted = true;
    layer_connect(layer, 0, source);
    struct slot *out = layer->outputs;
    out->tensor.type = source->tensor.type;
    out->tensor.quant = source->tensor.quant;
    out->tensor.shape = source->tensor.shape;
    out->shaped = source->shaped;
    out->origin = source->origin;
    return layer;
}

void layer_connect(struct layer *layer, int input, struct slot *source)
{
    struct input_slot *use = &layer->inputs[input];
    if (use->source) {
        *(use->previous_use ? &use->previous_use->next_use : &use->source->uses) = use->next_use;
        if (use->next_use)
            use->next_use->previous_use = use->previous_use;
    }
    *use = (struct input_slot){.layer = layer, .source = source};
    layer->node.in[input] = source ? &source->tensor : NULL;
    if (!source)
        return;
    use->next_use = source->uses;
    if (source->uses)
        source->uses->previous_use = use;
    source->uses = use;
}

bool layer_connect_more(struct graph *graph, struct layer *layer, int input, struct slot *source,
                        struct error *err)
{
    int old_count = layer->node.input_count;
    if (input >= old_count) {
        struct slot **sources =
            arena_array(&graph->arena, (size_t)old_count, sizeof(struct slot *));
        if (!sources)
            return fail_memory(err);
        for (int i = 0; i < old_count; i++) {
            sources[i] = layer->inputs[i].source;
            layer_connect(layer, i, NULL);
        }
        if (!make_inputs(graph, layer, input + 1))
            return fail_memory(err);
        for (int i = 0; i < old_count; i++)
            layer_connect(layer, i, sources[i]);
    }
    layer_connect(layer, input, source);
    return true;
}

bool layer_is_used(const struct layer *layer)
{
    for (int i = 0; i < layer->node.output_count; i++)
        if (layer->outputs[i].uses)
            return true;
    return false;
}

void graph_remove_layer(struct graph *graph, struct layer *layer)
{
    assert(!layer->removed && !layer_is_used(layer));
    for (int i = 0; i < layer->node.input_count; i++)
        layer_connect(layer, i, NULL);
    if (layer->node.op == &op_constant)
        blob_unref(layer->outputs->tensor.blob);
    unlink_layer(graph, layer);
    layer->removed = true;
}

void graph_move_layer(struct graph *graph, struct layer *layer, struct layer *before)
{
    unlink_layer(graph, layer);
    link_before(graph, layer, before);
}

void slot_redirect(struct slot *from, struct slot *to)
{
    assert(from != to);
    while (from->uses)
        layer_connect(from->uses->layer, use_index(from->uses), to);
}

void slot_take_over(struct slot *to, struct slot *from)
{
    to->name = from->name;
    to->origin = from->origin;
    to->declared = from->declared;
    to->feeds_shape = from->feeds_shape;
    slot_redirect(from, to);
}

void layer_interpose(struct layer *layer)
{
    struct slot *source = layer_source(layer, 0);
    layer_connect(layer, 0, NULL);
    slot_take_over(layer->outputs, source);
    layer_connect(layer, 0, source);
}

static bool remember(struct graph *graph, struct layer *survivor, const char *name)
{
    struct name_list *entry = arena_alloc(&graph->arena, sizeof *entry);
    if (!entry)
        return false;
    *entry = (struct name_list){name, survivor->replaced};
    survivor->replaced = entry;
    return true;
}

static bool is_longer(const struct name_list *a, const struct name_list *b)
{
    for (; a && b; b = b->next)
        a = a->next;
    return a != NULL;
}

bool layer_remember(struct graph *graph, struct layer *survivor, const struct layer *absorbed,
                    struct error *err)
{
    /* Lists never change, so the longer is shared. Copying it would make a chain quadratic. */
    const struct name_list *copied = absorbed->replaced;
    if (is_longer(copied, survivor->replaced)) {
        copied = survivor->replaced;
        survivor->replaced = absorbed->replaced;
    }
    bool ok = remember(graph, survivor, absorbed->node.name);
    for (const struct name_list *entry = copied; ok && entry; entry = entry->next)
        ok = remember(graph, survivor, entry->name);
    return ok || fail_memory(err);
}

bool graph_absorb(struct graph *graph, struct layer *survivor, struct layer *absorbed,
                  struct error *err)
{
    if (!layer_remember(graph, survivor, absorbed, err))
        return false;
    slot_take_over(survivor->outputs, absorbed->outputs);
    graph_remove_layer(graph, absorbed);
    return true;
}

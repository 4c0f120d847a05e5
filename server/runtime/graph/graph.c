/* Building a graph. */
#include "runtime/graph/graph.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/limit.h"
#include "base/pages.h"
#include "base/text.h"
#include "ops/flow/container.h"
#include "ops/quant/convert.h"
#include "runtime/graph/edit.h"

enum { MAX_WARNINGS = 20 };

bool declaration_allows(const struct declaration *declared, const struct shape *shape)
{
    if (!declared->has_shape)
        return true;
    if (declared->shape.rank != shape->rank)
        return false;
    for (int i = 0; i < shape->rank; i++)
        if (declared->shape.dims[i] != FREE_DIM && declared->shape.dims[i] != shape->dims[i])
            return false;
    return true;
}

enum dtype layer_stored_type(const struct layer *layer)
{
    const struct slot *out = layer->outputs;
    if (!slot_has_one_use(out) || out->tensor.type != DT_F32 || !layer->wrapped)
        return out->tensor.type;
    const struct layer *reader = out->uses->layer;
    return op_is_converter(reader->node.op) ? reader->outputs->tensor.type : DT_F32;
}

struct graph *graph_new(struct error *err)
{
    struct arena arena = {0};
    struct graph *graph = arena_alloc(&arena, sizeof *graph);
    if (!graph)
        return fail_null_memory(err);
    graph->arena = arena;
    atomic_init(&graph->references, 1);
    return graph;
}

struct graph *graph_ref(struct graph *graph)
{
    atomic_fetch_add_explicit(&graph->references, 1, memory_order_relaxed);
    return graph;
}

/* Recurses only into branches, whose depth the importers bound. */
void graph_unref(struct graph *graph)
{
    while (graph && atomic_fetch_sub_explicit(&graph->references, 1, memory_order_acq_rel) == 1) {
        FOR_EACH_LAYER (layer, graph)
            if (layer->node.op == &op_constant)
                blob_unref(layer->outputs[0].tensor.blob);
        for (size_t i = 0; i < graph->branch_count; i++)
            graph_unref(graph->branches[i]);
        struct graph *parent = graph->parent;
        arena_free(&graph->arena);
        graph = parent;
    }
}

static const char *own_string(struct graph *graph, const char *string, struct error *err)
{
    const char *copy = arena_string(&graph->arena, string);
    if (!copy)
        (void)fail_memory(err);
    return copy;
}

struct layer *graph_add_layer(struct graph *graph, const struct op *op, const char *name,
                              int input_count, int output_count, struct error *err)
{
    if (graph->layer_count >= limits.layers)
        return fail_null(err, ERR_EXHAUSTED, "the graph has more than %zu layers (--max-layers)",
                         limits.layers);
    if (input_count < 0 || input_count > ANY_COUNT || output_count < 0 || output_count > ANY_COUNT)
        return fail_null(err, ERR_INVALID, "layer \"%s\" has more than %d inputs or outputs", name,
                         ANY_COUNT);
    const char *owned = own_string(graph, name, err);
    return owned ? graph_place_layer(graph, NULL, op, owned, input_count, output_count, err) : NULL;
}

static bool add_to_list(struct graph *graph, struct layer ***list, size_t *count,
                        struct layer *layer, struct error *err)
{
    struct layer **grown = arena_grow(&graph->arena, *list, *count, sizeof(struct layer *));
    if (!grown)
        return fail_memory(err);
    grown[(*count)++] = layer;
    *list = grown;
    return true;
}

bool graph_list_edge(struct graph *graph, struct layer *layer, struct error *err)
{
    if (layer->node.op == &op_input)
        return add_to_list(graph, &graph->inputs, &graph->input_count, layer, err);
    return add_to_list(graph, &graph->outputs, &graph->output_count, layer, err);
}

struct slot *graph_add_input_like(struct graph *graph, const char *name, const struct tensor *like,
                                  struct error *err)
{
    struct layer *layer = graph_add_layer(graph, &op_input, name, 0, 1, err);
    if (!layer || !graph_list_edge(graph, layer, err))
        return NULL;
    struct slot *slot = layer->outputs;
    type_copy(&slot->tensor, like);
    slot->origin = layer->node.name;
    return !like->quant || slot_set_quant(graph, slot, like->type, like->quant, err) ? slot : NULL;
}

struct slot *graph_add_input(struct graph *graph, const char *name,
                             const struct declaration *declared, struct error *err)
{
    if (!dtype_is_valid(declared->type))
        return fail_null(err, ERR_INVALID, "input \"%s\" has no type", name);
    struct slot *slot = graph_add_input_like(graph, name, &(struct tensor){declared->type}, err);
    return slot && slot_declare(graph, slot, declared, err) ? slot : NULL;
}

bool graph_add_output(struct graph *graph, const char *name, struct slot *source, struct error *err)
{
    struct layer *layer = graph_add_layer(graph, &op_output, name, 1, 0, err);
    if (!layer)
        return false;
    layer_connect(layer, 0, source);
    return graph_list_edge(graph, layer, err);
}

struct slot *graph_add_constant(struct graph *graph, const char *name, const struct tensor *value,
                                struct error *err)
{
    struct layer *layer = graph_add_layer(graph, &op_constant, name, 0, 1, err);
    if (!layer)
        return NULL;
    struct slot *slot = layer->outputs;
    struct tensor clone = {0};
    if (value->type == DT_STRING && !value->blob && !tensor_clone(&clone, value, err))
        return NULL;
    struct blob *blob = clone.blob;
    if (!blob)
        blob =
            value->blob ? blob_ref(value->blob) : blob_copy_bulk(value->data, tensor_bytes(value));
    if (!blob)
        return fail_null_memory(err);
    slot->tensor = (struct tensor){
        .type = value->type,
        .shape = value->shape,
        .data = value->blob && value->data ? value->data : blob->data,
        .blob = blob,
        .is_constant = true,
    };
    slot->shaped = true;
    slot->origin = slot->name;
    return !value->quant || slot_set_quant(graph, slot, value->type, value->quant, err) ? slot
                                                                                        : NULL;
}

bool slot_set_name(struct graph *graph, struct slot *slot, const char *name, struct error *err)
{
    const char *owned = own_string(graph, name, err);
    if (owned)
        slot->name = slot->origin = owned;
    return owned != NULL;
}

bool slot_declare(struct graph *graph, struct slot *slot, const struct declaration *declared,
                  struct error *err)
{
    struct declaration *copy = arena_copy(&graph->arena, declared, sizeof *declared);
    if (!copy)
        return fail_memory(err);
    for (int i = 0; i < MAX_RANK; i++)
        if (copy->dim_names[i] &&
            !(copy->dim_names[i] = own_string(graph, copy->dim_names[i], err)))
            return false;
    slot->declared = copy;
    return true;
}

bool slot_set_quant(struct graph *graph, struct slot *slot, enum dtype type,
                    const struct quant *quant, struct error *err)
{
    const struct quant *copy = quant_copy(&graph->arena, quant);
    if (!copy)
        return fail_memory(err);
    slot->tensor.type = type;
    slot->tensor.quant = copy;
    return tensor_check_quant(&slot->tensor, slot->shaped, err) ||
           wrap(err, "tensor \"%s\"", slot->name);
}

bool layer_blame(const struct layer *layer, struct error *err)
{
    return wrap(err, "layer \"%.200s\" (%s)", layer->node.name, layer->node.op->name);
}

static bool check_declared_type(struct graph *graph, const struct slot *slot, struct error *err)
{
    enum dtype declared = slot->declared ? slot->declared->type : DT_NONE;
    if (declared == DT_NONE || declared == slot->tensor.type)
        return true;
    error_set(err, ERR_INVALID, "tensor \"%s\" is declared as %s, but is %s", slot->name,
              dtype_name(declared), dtype_name(slot->tensor.type));
    if (!graph->strict)
        graph_warn(graph, "%s", err->message);
    return !graph->strict;
}

bool layer_check(struct graph *graph, struct layer *layer, struct error *err)
{
    struct node *n = &layer->node;
    if (!node_check(n, err))
        return layer_blame(layer, err);
    if (n->op->compile && !n->compiled) {
        n->compiled = n->op->compile(n, &graph->arena, err);
        if (!n->compiled)
            return layer_blame(layer, err);
    }
    for (int i = 0; i < layer->node.output_count; i++)
        if (!check_declared_type(graph, &layer->outputs[i], err))
            return layer_blame(layer, err);
    return true;
}

void graph_warn(struct graph *graph, const char *format, ...)
{
    if (graph->warning_count >= MAX_WARNINGS)
        return;
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    utf8_repair(message);
    for (size_t i = 0; i < graph->warning_count; i++)
        if (strcmp(graph->warnings[i], message) == 0)
            return;

    const char **grown =
        arena_grow(&graph->arena, graph->warnings, graph->warning_count, sizeof *grown);
    if (!grown)
        return;
    graph->warnings = grown;
    grown[graph->warning_count] = arena_string(&graph->arena, message);
    graph->warning_count += grown[graph->warning_count] != NULL;
}

#include "runtime/plan/specialise.h"

#include "ops/flow/container.h"

static bool use_decides_shape(const struct input_slot *use)
{
    const struct op *op = use->layer->node.op;
    return !(op->flags & OP_SHAPED_BY_DATA) && (op->value_inputs & INPUT_BIT(use_index(use)));
}

bool input_decides_shape(const struct layer *input)
{
    FOR_EACH_USE (use, input->outputs)
        if (use_decides_shape(use))
            return true;
    return false;
}

static bool bind_value(struct graph *graph, struct layer *input, const struct tensor *given,
                       struct error *err)
{
    struct slot *slot = input->outputs;
    struct tensor value = slot->tensor;
    if (tensor_bytes(&value) > MAX_DECIDING_BYTES)
        return fail(err, ERR_INVALID, "a tensor of shape %s is too large to decide a shape",
                    shape_text(&value.shape).chars);
    value.blob = blob_copy(given->data, tensor_bytes(&value));
    if (!value.blob)
        return fail_memory(err);
    value.data = value.blob->data;
    struct slot *constant = graph_place_constant(graph, input->next, slot->name, &value, err);
    if (!constant)
        return false;
    constant->from_shape = true;
    slot_take_over(constant, slot);
    return true;
}

static bool bind_input(struct graph *graph, struct layer *input, const struct tensor *given,
                       struct error *err)
{
    struct slot *slot = input->outputs;
    slot->tensor.shape = given->shape;
    slot->shaped = true;
    if (!tensor_check_quant(&slot->tensor, true, err))
        return false;
    bool has_value = given->data || tensor_count(given) == 0;
    return !has_value || !input_decides_shape(input) || bind_value(graph, input, given, err);
}

bool graph_specialise(struct pass_context *context, const struct tensor *inputs)
{
    struct graph *graph = context->graph;
    for (size_t i = 0; i < graph->input_count; i++)
        if (!bind_input(graph, graph->inputs[i], &inputs[i], context->err))
            return wrap(context->err, "tensor \"%s\"", graph->inputs[i]->node.name);
    return passes_specialise(context);
}

/* Makes a tensor of the graph known to the rest: a constant as a copy, others as an input. */
static bool carry_over(struct graph_copier *copier, struct graph *graph, struct slot *source,
                       struct error *err)
{
    if (!source || graph_copier_find(copier, source))
        return true;
    if (slot_is_constant(source))
        return graph_copier_copy(copier, source->layer, err);

    struct graph *rest = copier->target;
    struct layer *input = graph_place_layer(rest, NULL, &op_input, source->name, 0, 1, err);
    struct layer *output = graph_place_layer(graph, NULL, &op_output, source->name, 1, 0, err);
    if (!input || !output)
        return false;
    layer_connect(output, 0, source);
    type_copy(&input->outputs->tensor, &source->tensor);
    input->outputs->tensor.quant = source->tensor.quant;
    input->outputs->origin = source->origin;
    return graph_list_edge(rest, input, err) && graph_list_edge(graph, output, err) &&
           graph_copier_bind(copier, source, input->outputs, err);
}

static struct layer *move_to_rest(struct graph_copier *copier, struct graph *graph,
                                  struct layer *layer, struct error *err)
{
    for (int i = 0; i < layer->node.input_count; i++)
        if (!carry_over(copier, graph, layer_source(layer, i), err))
            return NULL;
    return graph_copier_copy(copier, layer, err);
}

static bool fill_rest(struct graph_copier *copier, struct graph *graph, struct error *err)
{
    struct layer **outputs = graph->outputs;
    size_t output_count = graph->output_count;
    graph->outputs = NULL;
    graph->output_count = 0;

    FOR_EACH_LAYER (layer, graph)
        if (layer->deferred && !move_to_rest(copier, graph, layer, err))
            return false;
    for (size_t i = 0; i < output_count; i++) {
        struct layer *output = move_to_rest(copier, graph, outputs[i], err);
        if (!output || !graph_list_edge(copier->target, output, err))
            return false;
        graph_remove_layer(graph, outputs[i]);
    }
    for (struct layer *layer = graph->last; layer; layer = layer->previous)
        if (layer->deferred)
            graph_remove_layer(graph, layer);
    return true;
}

static bool has_deferred(const struct graph *graph)
{
    FOR_EACH_LAYER (layer, graph)
        if (layer->deferred)
            return true;
    return false;
}

bool graph_cut(struct graph *graph, struct graph **rest, struct error *err)
{
    *rest = NULL;
    if (!has_deferred(graph))
        return true;
    *rest = graph_new_child(graph, err);
    if (!*rest)
        return false;
    (*rest)->cuts++;
    struct graph_copier copier;
    bool ok = graph_copier_init(&copier, graph, *rest, err) && fill_rest(&copier, graph, err);
    graph_copier_free(&copier);
    return ok;
}

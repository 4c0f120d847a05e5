#include "runtime/passes/int8/survey.h"

#include "ops/nn/conv.h"
#include "runtime/passes/int8/layers.h"

bool graph_is_quantised(const struct graph *graph)
{
    FOR_EACH_LAYER (layer, graph) {
        const struct node *n = &layer->node;
        if (n->op == &op_constant || n->output_count == 0)
            continue;
        if (n->out[0]->quant || n->op == &op_dynamic_quantize_linear ||
            (n->op == &op_quantize_linear && !tensor_is_constant(n->in[0])))
            return true;
    }
    return false;
}

static bool list_layers(const struct graph *graph, struct arena *arena, struct int8_survey *survey)
{
    survey->layers = arena_array(arena, graph->layer_count, sizeof(struct layer *));
    if (!survey->layers)
        return false;
    double all_weights = 0, convolution_weights = 0;
    FOR_EACH_LAYER (layer, graph) {
        const bool convolves = is_float_convolution(layer);
        if (!convolves && !is_float_product(layer))
            continue;
        const double weights = (double)tensor_count(layer->node.in[CONV_WEIGHTS]);
        survey->layers[survey->layer_count++] = layer;
        survey->convolution_count += convolves;
        convolution_weights += convolves ? weights : 0;
        all_weights += weights;
    }
    survey->convolution_share = all_weights > 0 ? convolution_weights / all_weights : 0;
    return true;
}

static bool list_tensor(const struct slot *slot, struct arena *arena, struct int8_survey *survey)
{
    const char *name = range_name(slot);
    if (!name || slot_is_constant(slot))
        return true;
    survey->tensors = arena_grow(arena, survey->tensors, survey->tensor_count, sizeof(char *));
    if (survey->tensors)
        survey->tensors[survey->tensor_count++] = name;
    return survey->tensors != NULL;
}

/* The inputs of convolutions, and of the connectors that lead to them. */
static bool list_tensors(const struct graph *graph, struct arena *arena, struct int8_survey *survey)
{
    bool *leads_on = arena_array(arena, graph->next_id, sizeof *leads_on);
    if (!leads_on)
        return false;
    for (struct layer *layer = graph->last; layer; layer = layer->previous) {
        const bool convolves = is_float_convolution(layer);
        if (!convolves && !(leads_on[layer->id] && is_connector(layer)))
            continue;
        for (int i = 0; i < layer->node.input_count && is_connected_input(layer, i); i++) {
            const struct slot *source = layer_source(layer, i);
            leads_on[source->layer->id] = true;
            const bool needs_range = before_clamp(layer) == layer && !takes_output_range(layer, i);
            if (needs_range && !list_tensor(source, arena, survey))
                return false;
        }
    }
    return true;
}

bool survey_for_int8(const struct graph *graph, struct arena *arena, struct int8_survey *survey,
                     struct error *err)
{
    *survey = (struct int8_survey){0};
    return (list_layers(graph, arena, survey) && list_tensors(graph, arena, survey)) ||
           fail_memory(err);
}

#include "runtime/passes/int8/survey.h"

#include "ops/nn/conv.h"
#include "runtime/graph/loop.h"
#include "runtime/passes/int8/layers.h"

struct surveyor {
    struct int8_survey *survey;
    struct arena *arena;
    double all_weights, convolution_weights;
};

static bool is_in_floats(const struct graph *graph, void *context)
{
    (void)context;
    FOR_EACH_LAYER (layer, graph) {
        const struct node *n = &layer->node;
        if (n->op == &op_constant || n->output_count == 0)
            continue;
        if (n->out[0]->quant || n->op == &op_dynamic_quantize_linear ||
            (n->op == &op_quantize_linear && !tensor_is_constant(n->in[0])))
            return false;
    }
    return true;
}

bool graph_is_quantised(const struct graph *graph)
{
    return !graph_visit_with_bodies(graph, is_in_floats, NULL);
}

static bool list_layers(const struct graph *graph, struct surveyor *surveyor)
{
    struct int8_survey *survey = surveyor->survey;
    FOR_EACH_LAYER (layer, graph) {
        const bool convolves = is_float_convolution(layer);
        if (!convolves && !is_float_product(layer) && !is_block_product_in_floats(layer))
            continue;
        const double weights = (double)tensor_count(layer->node.in[CONV_WEIGHTS]);
        survey->layers = arena_grow(surveyor->arena, survey->layers, survey->layer_count,
                                    sizeof(struct layer *));
        if (!survey->layers)
            return false;
        survey->layers[survey->layer_count++] = layer;
        survey->convolution_count += convolves;
        surveyor->convolution_weights += convolves ? weights : 0;
        surveyor->all_weights += weights;
    }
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

static bool survey_graph(const struct graph *graph, void *context)
{
    struct surveyor *surveyor = context;
    return list_layers(graph, surveyor) && list_tensors(graph, surveyor->arena, surveyor->survey);
}

bool survey_for_int8(const struct graph *graph, struct arena *arena, struct int8_survey *survey,
                     struct error *err)
{
    *survey = (struct int8_survey){0};
    struct surveyor surveyor = {survey, arena};
    if (!graph_visit_with_bodies(graph, survey_graph, &surveyor))
        return fail_memory(err);
    if (surveyor.all_weights > 0)
        survey->convolution_share = surveyor.convolution_weights / surveyor.all_weights;
    return true;
}

#include "runtime/report.h"

#include <string.h>

bool report_plan(struct program_info *info, struct arena *arena, const struct sample_plan *plan,
                 const struct tensor *samples, enum backend backend, struct error *err)
{
    struct shape *shapes = arena_array(arena, info->input_count, sizeof *shapes);
    struct layer_report *layers = arena_array(arena, plan->layer_count, sizeof *layers);
    if (!shapes || !layers)
        return fail_memory(err);
    for (size_t i = 0; i < info->input_count; i++)
        shapes[i] = samples[i].shape;
    for (size_t i = 0; i < plan->layer_count; i++) {
        const struct layer *layer = plan->layers[i];
        layers[i] = (struct layer_report){
            .name = layer->node.name,
            .op = layer->node.op->name,
            .type = layer_stored_type(layer),
            .backend = layer->fallback ? BACKEND_REFERENCE : backend,
            .kernel = layer->kernel,
            .fallback = layer->fallback,
            .replaced = layer->replaced,
        };
    }
    info->planned_shapes = shapes;
    info->planned = plan->segments[0]->graph;
    info->layers = layers;
    info->layer_count = plan->layer_count;
    for (size_t i = 0; i < plan->segment_count; i++) {
        info->weight_bytes += plan->segments[i]->weight_bytes;
        info->arena_bytes += plan->segments[i]->arena_bytes;
        if (!report_warnings(info, arena, plan->segments[i]->graph, err))
            return false;
    }
    return true;
}

bool report_passes(struct program_info *info, struct arena *arena, const struct variant *variant,
                   const struct sample_plan *plan, struct error *err)
{
    struct pass_report *passes = arena_array(arena, PASS_COUNT, sizeof *passes);
    if (!passes)
        return fail_memory(err);
    for (size_t id = 0; id < PASS_COUNT; id++) {
        size_t rewrites = variant->rewrites[id] + variant->int8_rewrites[id];
        for (size_t i = 0; i < plan->segment_count; i++)
            rewrites += plan->segments[i]->rewrites[id];
        if (rewrites)
            passes[info->pass_count++] = (struct pass_report){pass_list[id]->name, rewrites};
    }
    info->passes = passes;
    return true;
}

bool report_warning(struct program_info *info, struct arena *arena, const char *warning,
                    struct error *err)
{
    for (size_t i = 0; i < info->warning_count; i++)
        if (strcmp(info->warnings[i], warning) == 0)
            return true;
    const char **grown = arena_grow(arena, info->warnings, info->warning_count, sizeof *grown);
    if (!grown)
        return fail_memory(err);
    grown[info->warning_count++] = warning;
    info->warnings = grown;
    return true;
}

bool report_warnings(struct program_info *info, struct arena *arena, const struct graph *graph,
                     struct error *err)
{
    for (size_t i = 0; i < graph->warning_count; i++)
        if (!report_warning(info, arena, graph->warnings[i], err))
            return false;
    return true;
}

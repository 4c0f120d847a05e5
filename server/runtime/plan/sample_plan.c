#include "runtime/plan/sample_plan.h"

#include "runtime/graph/loop.h"
#include "runtime/plan/specialise.h"

/* A plan that was made without the values that decide a shape is of no use to a request. */
static struct segment *plan_for_shapes(struct variant *variant, const struct planner *planner,
                                       struct graph *graph, const struct tensor *inputs,
                                       struct error *err)
{
    for (size_t i = 0; i < graph->input_count; i++)
        if (input_decides_shape(graph->inputs[i]))
            return segment_new(planner, graph, inputs, err);
    bool planned;
    return variant_segment(variant, planner, graph, inputs, &planned, err);
}

/* The body's inputs in the first iteration, with no data. */
static struct tensor *first_inputs(const struct node *loop, struct arena *arena)
{
    const struct graph *body = loop_body(loop);
    struct tensor *inputs = arena_array(arena, body->input_count, sizeof *inputs);
    for (size_t i = 0; inputs && i < body->input_count; i++) {
        inputs[i].type = body->inputs[i]->outputs->tensor.type;
        if (i >= LOOP_FIRST_CARRIED)
            inputs[i].shape = loop->in[i]->shape;
    }
    return inputs;
}

static bool add_graph(struct sample_plan *plan, struct variant *variant,
                      const struct planner *planner, struct graph *graph,
                      const struct tensor *inputs, struct error *err)
{
    struct segment *segment = plan_for_shapes(variant, planner, graph, inputs, err);
    /* A body that does not fit its inputs fails only the requests in which it runs. */
    if (!segment)
        return graph->is_body && err->code == ERR_INVALID;
    struct segment **segments =
        arena_grow(&plan->arena, plan->segments, plan->segment_count, sizeof(struct segment *));
    if (!segments) {
        segment_unref(segment);
        return fail_memory(err);
    }
    segments[plan->segment_count++] = segment;
    plan->segments = segments;

    for (size_t i = 0; i < segment->step_count; i++) {
        const struct layer *layer = segment->steps[i].layer;
        plan->layers =
            arena_grow(&plan->arena, plan->layers, plan->layer_count, sizeof(struct layer *));
        if (!plan->layers)
            return fail_memory(err);
        plan->layers[plan->layer_count++] = layer;
        if (layer->node.op != &op_loop)
            continue;
        const struct tensor *first = first_inputs(&layer->node, &plan->arena);
        if (!first)
            return fail_memory(err);
        if (!add_graph(plan, variant, planner, loop_body(&layer->node), first, err))
            return layer_blame(layer, err);
    }
    return true;
}

bool sample_plan_make(struct sample_plan *plan, struct variant *variant,
                      const struct planner *planner, const struct tensor *samples,
                      struct error *err)
{
    if (add_graph(plan, variant, planner, variant->graph, samples, err))
        return true;
    sample_plan_free(plan);
    return false;
}

void sample_plan_free(struct sample_plan *plan)
{
    for (size_t i = 0; i < plan->segment_count; i++)
        segment_unref(plan->segments[i]);
    arena_free(&plan->arena);
    *plan = (struct sample_plan){0};
}

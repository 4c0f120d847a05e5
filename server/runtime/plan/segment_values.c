/* Deciding where each tensor of a segment lives. */
#include "base/limit.h"
#include "ops/flow/container.h"
#include "runtime/plan/memory_plan.h"
#include "runtime/plan/segment.h"

/* The last_step of a value whose arena space has been released. */
#define NEVER SIZE_MAX

static enum storage storage_for(const struct layer *layer)
{
    const struct op *op = layer->node.op;
    if (op == &op_constant)
        return STORAGE_CONSTANT;
    if (op == &op_input)
        return STORAGE_INPUT;
    const bool sized_by_data =
        (op->flags & OP_SHAPED_BY_DATA) || node_makes_containers(&layer->node);
    return sized_by_data ? STORAGE_HEAP : STORAGE_ARENA;
}

static struct value *root_of(const struct segment *segment, const struct slot *slot)
{
    return &segment->values[segment->values[slot->value].root];
}

/* A layer that is shaped by data has a shape if its inputs are constants, but even then only the
 * general path of a run allocates its outputs. */
static bool has_fixed_size(const struct slot *slot)
{
    return slot->shaped && storage_for(slot->layer) != STORAGE_HEAP &&
           !dtype_in(slot->tensor.type, TYPES_CONTAINER | TYPE_BIT(DT_STRING));
}

static bool number_values(struct segment *segment, struct error *err)
{
    size_t count = 0;
    FOR_EACH_LAYER (layer, segment->graph)
        count += (size_t)layer->node.output_count;
    segment->values = arena_array(&segment->graph->arena, count, sizeof *segment->values);
    if (!segment->values)
        return fail_memory(err);

    segment->has_fixed_sizes = !segment->rest;
    FOR_EACH_LAYER (layer, segment->graph) {
        for (int i = 0; i < layer->node.output_count; i++) {
            struct slot *slot = &layer->outputs[i];
            segment->has_fixed_sizes &= has_fixed_size(slot);
            slot->value = segment->value_count++;
            bool is_view = layer->node.op->flags & OP_VIEW;
            segment->values[slot->value] = (struct value){
                .tensor = slot->tensor,
                .root = is_view ? segment->values[layer_source(layer, 0)->value].root : slot->value,
                .storage = storage_for(layer),
            };
        }
    }
    return true;
}

static bool number_ports(struct segment *segment, struct error *err)
{
    struct graph *graph = segment->graph;
    segment->input_values =
        arena_array(&graph->arena, graph->input_count + graph->output_count, sizeof(size_t));
    if (!segment->input_values)
        return fail_memory(err);
    segment->output_values = segment->input_values + graph->input_count;
    for (size_t i = 0; i < graph->input_count; i++)
        segment->input_values[i] = graph->inputs[i]->outputs->value;
    for (size_t i = 0; i < graph->output_count; i++)
        segment->output_values[i] = layer_source(graph->outputs[i], 0)->value;
    return true;
}

/* Results outlive the working memory, so they are computed straight into blobs of their own. */
static void move_results_to_heap(struct segment *segment)
{
    for (size_t i = 0; i < segment->graph->output_count; i++) {
        struct value *root = root_of(segment, layer_source(segment->graph->outputs[i], 0));
        if (root->storage == STORAGE_ARENA)
            root->storage = STORAGE_HEAP;
    }
}

/* The inputs of a layer, and then its outputs. NULL for an absent input. */
static const struct slot *slot_at(const struct layer *layer, int index)
{
    int inputs = layer->node.input_count;
    return index < inputs ? layer_source(layer, index) : &layer->outputs[index - inputs];
}

static void find_lifetimes(struct segment *segment)
{
    for (size_t at = 0; at < segment->step_count; at++) {
        const struct layer *layer = segment->steps[at].layer;
        for (int i = 0; i < layer->node.input_count + layer->node.output_count; i++)
            if (slot_at(layer, i))
                root_of(segment, slot_at(layer, i))->last_step = at;
    }
}

static bool is_result(const struct slot *slot)
{
    FOR_EACH_USE (use, slot)
        if (use->layer->node.op == &op_output)
            return true;
    return false;
}

/* Lets each layer that makes a container from another take that over, if nothing else needs it. */
static bool mark_last_readers(struct segment *segment, struct error *err)
{
    for (size_t at = 0; at < segment->step_count; at++) {
        const struct node *n = &segment->steps[at].layer->node;
        if (!tensor_is_container(node_input(n, 0)) || !node_makes_containers(n))
            continue;
        struct layer *layer = slot_of(n->out[0])->layer;
        const struct slot *source = layer_source(layer, 0);
        if (root_of(segment, source)->last_step == at && !is_result(source) &&
            !layer_set_int(segment->graph, layer, LAST_READER, 1, err))
            return false;
    }
    return true;
}

static void place_step(struct segment *segment, struct memory_plan *plan, size_t at)
{
    struct segment_step *step = &segment->steps[at];
    const struct layer *layer = step->layer;
    for (int i = 0; step->workload.run && i < layer->node.output_count; i++) {
        struct value *value = &segment->values[layer->outputs[i].value];
        if (value->storage == STORAGE_ARENA)
            value->offset = memory_plan_take(plan, tensor_bytes(&value->tensor));
        step->has_results |= value->storage == STORAGE_HEAP;
    }
    if (step->workload.scratch) {
        step->scratch_offset = memory_plan_take(plan, step->workload.scratch);
        memory_plan_give_back(plan, step->scratch_offset, step->workload.scratch);
    }
    for (int i = 0; i < layer->node.input_count + layer->node.output_count; i++) {
        struct value *root = slot_at(layer, i) ? root_of(segment, slot_at(layer, i)) : NULL;
        if (root && root->storage == STORAGE_ARENA && root->last_step == at) {
            memory_plan_give_back(plan, root->offset, tensor_bytes(&root->tensor));
            root->last_step = NEVER;
        }
    }
}

static size_t result_bytes(const struct segment *segment, const struct layer *layer)
{
    size_t bytes = 0;
    for (int i = 0; i < layer->node.output_count; i++) {
        const struct slot *slot = &layer->outputs[i];
        if (slot->shaped && segment->values[slot->value].storage == STORAGE_HEAP)
            bytes += tensor_bytes(&slot->tensor);
    }
    return bytes;
}

bool segment_place_values(struct segment *segment, struct error *err)
{
    if (!number_values(segment, err) || !number_ports(segment, err))
        return false;
    move_results_to_heap(segment);
    find_lifetimes(segment);
    if (!mark_last_readers(segment, err))
        return false;

    struct memory_plan plan = {0};
    size_t results = 0;
    for (size_t at = 0; at < segment->step_count; at++) {
        const struct layer *layer = segment->steps[at].layer;
        place_step(segment, &plan, at);
        results += result_bytes(segment, layer);
        if (plan.size <= limits.request_bytes && results <= limits.request_bytes - plan.size)
            continue;
        error_set(err, ERR_EXHAUSTED,
                  "with an output of shape %s, a request would need more than the limit of %zu MiB "
                  "of working memory (--max-request-memory)",
                  shape_text(&layer->outputs->tensor.shape).chars, limits.request_bytes >> 20);
        return layer_blame(layer, err);
    }
    segment->arena_bytes = plan.size;
    segment->result_bytes = results;
    return true;
}

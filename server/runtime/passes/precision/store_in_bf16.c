/* A product in bf16 writes its output in bf16 if every reader would round it anyway, which halves
 * the traffic. Layers that only pick elements commute with rounding, so the tensors on both sides
 * of them change together. Results are unchanged. */
#include "ops/movement/map_channels.h"
#include "ops/tuned/backend.h"
#include "runtime/passes/pass.h"

enum { MOST_TENSORS = 64 };

/* Tensors that must all have one type. */
struct region {
    struct slot *slots[MOST_TENSORS];
    size_t count;
};

/* How many of the layer's first inputs it only picks elements from; 0 if it computes. */
static int picked_inputs(const struct layer *layer)
{
    const struct node *n = &layer->node;
    if (n->output_count != 1)
        return 0;
    if (n->op == &op_map_channels)
        return channel_map_read(n).scale ? 0 : n->input_count;
    return (n->op->flags & OP_VIEW) || n->op == &op_max_pool;
}

static bool include(struct region *region, struct slot *slot)
{
    for (size_t i = 0; i < region->count; i++)
        if (region->slots[i] == slot)
            return true;
    if (region->count == MOST_TENSORS || !slot || slot->tensor.type != DT_F32)
        return false;
    region->slots[region->count++] = slot;
    return true;
}

/* Adds the slot's neighbours. False if it has a writer or a reader that needs fp32. */
static bool include_neighbours(struct region *region, const struct slot *slot)
{
    const struct layer *writer = slot->layer;
    if (!picked_inputs(writer) && !writer->node.rounded_inputs)
        return false;
    for (int i = 0; i < picked_inputs(writer); i++)
        if (!include(region, layer_source(writer, i)))
            return false;
    FOR_EACH_USE (use, slot) {
        const bool picks = use_index(use) < picked_inputs(use->layer);
        if (picks ? !include(region, use->layer->outputs)
                  : !(use->layer->node.rounded_inputs & INPUT_BIT(use_index(use))))
            return false;
    }
    return true;
}

static void set_type(const struct region *region, enum dtype type)
{
    for (size_t i = 0; i < region->count; i++) {
        struct node *writer = &region->slots[i]->layer->node;
        region->slots[i]->tensor.type = type;
        if (writer->op == &op_max_pool)
            writer->rounded_inputs = type == DT_BF16 ? INPUT_BIT(0) : 0;
    }
}

static bool is_tuned(const struct layer *layer)
{
    return (layer->node.op->flags & OP_VIEW) || !tuned_declines(&layer->node);
}

static bool all_are_tuned(const struct region *region)
{
    for (size_t i = 0; i < region->count; i++) {
        if (!is_tuned(region->slots[i]->layer))
            return false;
        FOR_EACH_USE (use, region->slots[i])
            if (!is_tuned(use->layer))
                return false;
    }
    return true;
}

static enum rewrite store_in_bf16(struct pass_context *context, struct layer *layer)
{
    (void)context;
    struct region region;
    region.count = 0;
    if (!layer->node.rounded_inputs || !include(&region, layer->outputs))
        return REWRITE_NO_MATCH;
    for (size_t i = 0; i < region.count; i++)
        if (!include_neighbours(&region, region.slots[i]))
            return REWRITE_NO_MATCH;
    set_type(&region, DT_BF16);
    if (all_are_tuned(&region))
        return REWRITE_DONE;
    set_type(&region, DT_F32);
    return REWRITE_NO_MATCH;
}

const struct pass pass_store_in_bf16 = {.name = "store-in-bf16", .rewrite = store_in_bf16};

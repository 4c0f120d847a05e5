#include "runtime/rows.h"

#include <string.h>

#include "base/hash.h"
#include "ops/nn/resize.h"
#include "runtime/edit.h"

static bool layer_keeps_rows(const struct layer *layer)
{
    const struct node *n = &layer->node;
    if (layer->deferred || (n->op->flags & OP_SHAPED_BY_DATA))
        return false;
    if (n->op == &op_output)
        return !slot_is_constant(layer_source(layer, 0));
    if (n->op == &op_input)
        return n->out[0]->shape.rank > 0;
    return n->op == &op_tap || (n->op->keeps_rows && n->op->keeps_rows(n));
}

static uint64_t mix_bytes(uint64_t hash, const void *data, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const char *)data + at, MIN(sizeof word, size - at));
        hash = hash_mix(hash, word);
    }
    return hash_mix(hash, size);
}

/* Such an input holds the number of rows, and says nothing that the output's shape does not. */
static bool is_target_shape(const struct op *op, int input)
{
    if (op == &op_resize)
        return input == RESIZE_SIZES;
    bool reshapes = (op->flags & OP_VIEW) || op == &op_expand;
    return reshapes && (op->value_inputs & INPUT_BIT(input));
}

static uint64_t mix_dims(uint64_t hash, const struct shape *shape, int first)
{
    for (int axis = first; axis < shape->rank; axis++)
        hash = hash_mix(hash, (uint64_t)shape->dims[axis]);
    return hash_mix(hash, (uint64_t)shape->rank);
}

/* Views of one constant share its data, so the shape counts too. */
static uint64_t mix_constant(uint64_t hash, const struct slot *source)
{
    const struct tensor *value = &source->tensor;
    hash = mix_dims(hash, &value->shape, 0);
    return source->from_shape ? mix_bytes(hash, value->data, tensor_bytes(value))
                              : hash_mix(hash, (uintptr_t)value->data);
}

static uint64_t mix_layer(uint64_t hash, const struct layer *layer)
{
    const struct node *n = &layer->node;
    hash = mix_bytes(hash, n->name, strlen(n->name));
    for (int i = 0; i < n->input_count; i++) {
        const struct slot *source = layer->inputs[i].source;
        if (source && (source->from_shape || slot_is_constant(source)) &&
            !is_target_shape(n->op, i))
            hash = mix_constant(hash, source);
    }
    for (int i = 0; i < n->output_count; i++)
        hash = mix_dims(hash, &n->out[i]->shape, 1);
    return hash;
}

uint64_t graph_row_signature(const struct graph *graph)
{
    uint64_t hash = graph->choices;
    FOR_EACH_LAYER (layer, graph) {
        if (layer->node.op == &op_constant)
            continue;
        if (!layer_keeps_rows(layer))
            return 0;
        hash = mix_layer(hash, layer);
    }
    return graph->input_count > 0 ? hash | 1 : 0;
}

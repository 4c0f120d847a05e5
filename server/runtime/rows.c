#include "runtime/rows.h"

#include <string.h>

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

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    return hash ^ hash >> 32;
}

static uint64_t mix_bytes(uint64_t hash, const void *data, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const char *)data + at, MIN(sizeof word, size - at));
        hash = mix(hash, word);
    }
    return mix(hash, size);
}

/* Such an input holds the number of rows, and says nothing that the output's shape does not. */
static bool is_target_shape(const struct op *op, int input)
{
    bool reshapes = (op->flags & OP_VIEW) || op == &op_expand || op == &op_resize;
    return reshapes && (op->value_inputs & INPUT_BIT(input));
}

static uint64_t mix_layer(uint64_t hash, const struct layer *layer)
{
    const struct node *n = &layer->node;
    hash = mix_bytes(hash, n->name, strlen(n->name));
    for (int i = 0; i < n->input_count; i++) {
        const struct slot *source = layer->inputs[i].source;
        if (!source || is_target_shape(n->op, i))
            continue;
        if (source->from_shape)
            hash = mix_bytes(hash, source->tensor.data, tensor_bytes(&source->tensor));
        else if (slot_is_constant(source))
            hash = mix(hash, (uintptr_t)source->tensor.data);
    }
    for (int i = 0; i < n->output_count; i++)
        for (int axis = 1; axis < n->out[i]->shape.rank; axis++)
            hash = mix(hash, (uint64_t)n->out[i]->shape.dims[axis]);
    return hash;
}

uint64_t graph_row_signature(const struct graph *graph)
{
    uint64_t hash = 0;
    FOR_EACH_LAYER (layer, graph) {
        if (layer->node.op == &op_constant)
            continue;
        if (!layer_keeps_rows(layer))
            return 0;
        hash = mix_layer(hash, layer);
    }
    return graph->input_count > 0 ? hash | 1 : 0;
}

/* Exporters write split, unbind and stack with sequences whose tensors the graph shows. Reading
 * those tensors directly leaves a plan in one segment, which can be fused and batched. Results are
 * unchanged. Whatever would be an error is left for the run to report. */
#include "ops/flow/sequence.h"
#include "runtime/passes/fold/fold.h"

/* Bounds the work for each reader. */
enum { MOST_ELEMENTS = 512 };

struct elements {
    struct slot *at[MOST_ELEMENTS];
    int count;
};

/* False unless the sequence was constructed, or empty, and then only appended to. */
static bool list_elements(const struct slot *sequence, struct elements *elements)
{
    const struct layer *first = sequence->layer;
    int appended = 0;
    for (; first->node.op == &op_sequence_insert && !layer_source(first, 2); appended++) {
        if (appended == MOST_ELEMENTS)
            return false;
        first = layer_source(first, 0)->layer;
    }
    elements->count = first->node.input_count + appended;
    if ((first->node.op != &op_sequence_construct && first->node.op != &op_sequence_empty) ||
        elements->count > MOST_ELEMENTS)
        return false;
    int at = elements->count;
    for (const struct layer *each = sequence->layer; each != first;
         each = layer_source(each, 0)->layer)
        elements->at[--at] = layer_source(each, 1);
    while (at-- > 0)
        elements->at[at] = layer_source(first, at);
    return true;
}

static bool read_known_split(const struct layer *layer, struct sequence_split *split)
{
    const struct slot *sizes = layer_source(layer, 1);
    return layer->node.op == &op_split_to_sequence && !layer->deferred &&
           (!sizes || (slot_is_constant(sizes) && tensor_count(&sizes->tensor) <= MOST_ELEMENTS)) &&
           split_read(&layer->node, split, IGNORE_ERROR);
}

/* A scalar, or a list of one. It may follow from the shapes of a request. */
static struct slot *number(struct pass_context *context, struct layer *before, int64_t value,
                           int rank)
{
    struct slot *slot = ints_constant(context, before, &value, 1);
    if (slot) {
        slot->tensor.shape.rank = rank;
        slot->from_shape = true;
    }
    return slot;
}

/* Adds a layer before `before`, with the name and the type of `model`. A NULL input has failed. */
static struct layer *place(struct pass_context *context, const struct layer *model,
                           struct layer *before, const struct op *op, struct slot *const *inputs,
                           int count)
{
    for (int i = 0; i < count; i++)
        if (!inputs[i])
            return NULL;
    struct layer *layer =
        graph_place_layer(context->graph, before, op, model->node.name, count, 1, context->err);
    for (int i = 0; layer && i < count; i++)
        layer_connect(layer, i, inputs[i]);
    if (layer)
        layer->outputs->tensor.type = model->outputs->tensor.type;
    return layer;
}

static enum rewrite replace(struct pass_context *context, struct layer *layer, struct layer *by)
{
    if (!by)
        return REWRITE_FAILED;
    slot_take_over(by->outputs, layer->outputs);
    graph_remove_layer(context->graph, layer);
    return REWRITE_DONE;
}

static struct layer *with_axis(struct pass_context *context, struct layer *layer, int64_t axis)
{
    return layer && layer_set_int(context->graph, layer, "axis", axis, context->err) ? layer : NULL;
}

static struct layer *place_part(struct pass_context *context, struct layer *at,
                                const struct sequence_split *split, int64_t part)
{
    struct slot *whole = layer_source(layer_source(at, 0)->layer, 0);
    if (split->drops_axis) {
        struct slot *inputs[] = {whole, number(context, at, part, 0)};
        return with_axis(context, place(context, at, at->next, &op_gather, inputs, 2), split->axis);
    }
    int64_t start = part * split->even_size;
    for (int64_t i = 0; split->sizes && i < part; i++)
        start += split_size(split, i);
    const int64_t bounds[] = {start, start + split_size(split, part), split->axis};
    struct slot *inputs[] = {whole, NULL, NULL, NULL};
    for (size_t i = 0; i < COUNT_OF(bounds); i++)
        inputs[i + 1] = number(context, at, bounds[i], 1);
    return place(context, at, at->next, &op_slice, inputs, COUNT_OF(inputs));
}

static enum rewrite resolve_at(struct pass_context *context, struct layer *layer)
{
    const struct slot *sequence = layer_source(layer, 0), *given = layer_source(layer, 1);
    struct sequence_split split;
    struct elements elements;
    int64_t position;
    if (!slot_is_constant(given))
        return REWRITE_NO_MATCH;
    if (read_known_split(sequence->layer, &split) &&
        position_read(&layer->node, 1, split.count, split.count, &position, IGNORE_ERROR))
        return replace(context, layer, place_part(context, layer, &split, position));
    /* A choice by the number of rows must not vanish from the proof that they can be batched. */
    if (given->from_shape || !list_elements(sequence, &elements) ||
        !position_read(&layer->node, 1, elements.count, elements.count, &position, IGNORE_ERROR))
        return REWRITE_NO_MATCH;
    return replace(context, layer,
                   place(context, layer, layer->next, &op_identity, &elements.at[position], 1));
}

static enum rewrite resolve_length(struct pass_context *context, struct layer *layer)
{
    const struct slot *sequence = layer_source(layer, 0);
    struct sequence_split split;
    struct elements elements;
    const bool is_split = read_known_split(sequence->layer, &split);
    if (!is_split && !list_elements(sequence, &elements))
        return REWRITE_NO_MATCH;
    struct slot *length = number(context, layer, is_split ? split.count : elements.count, 0);
    return replace(context, layer, length ? length->layer : NULL);
}

static enum rewrite resolve_concat(struct pass_context *context, struct layer *layer)
{
    struct elements elements;
    if (!list_elements(layer_source(layer, 0), &elements) || elements.count == 0)
        return REWRITE_NO_MATCH;
    struct layer *after = layer->next;
    const int64_t axis = attr_int(&layer->node, "axis", 0);
    for (int i = 0; attr_int(&layer->node, "new_axis", 0) && i < elements.count; i++) {
        struct slot *inputs[] = {elements.at[i], number(context, layer, axis, 1)};
        const struct layer *widened = place(context, layer, after, &op_unsqueeze, inputs, 2);
        elements.at[i] = widened ? widened->outputs : NULL;
    }
    struct layer *concat = place(context, layer, after, &op_concat, elements.at, elements.count);
    return replace(context, layer, with_axis(context, concat, axis));
}

enum rewrite layer_resolve_sequence(struct pass_context *context, struct layer *layer)
{
    const struct op *op = layer->node.op;
    if (op == &op_sequence_at)
        return resolve_at(context, layer);
    if (op == &op_sequence_length)
        return resolve_length(context, layer);
    return op == &op_concat_from_sequence ? resolve_concat(context, layer) : REWRITE_NO_MATCH;
}

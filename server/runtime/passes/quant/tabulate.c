/* Elementwise layers that lead from one tensor of bytes to another, as a quantised SiLU or GELU
 * does, become one LookUp. The reference fills its table, so results are those of the reference. */
#include <string.h>

#include "ops/strings/elements.h"
#include "runtime/passes/fold/fold.h"
#include "runtime/passes/match.h"

enum { ENTRIES = 256, MOST_INPUTS = 3, MOST_STEPS = 32 };

static bool holds_bytes(const struct tensor *tensor)
{
    return (tensor->type == DT_U8 || tensor->type == DT_I8) && !quant_is_per_axis(tensor->quant);
}

static bool is_number(const struct slot *slot)
{
    return slot_is_constant(slot) && tensor_count(&slot->tensor) == 1 && slot->tensor.data;
}

static bool maps_elements(const struct node *n)
{
    const struct op *op = n->op;
    return (op->flags & OP_ELEMENTWISE) && !(op->flags & OP_RANDOM) && op->reference &&
           !op->scratch && n->input_count <= MOST_INPUTS && n->output_count == 1 &&
           !n->epilogue.bias && !n->epilogue.residual && !quant_is_per_axis(n->out[0]->quant) &&
           !node_has_strings(n);
}

/* The earliest tensor of bytes whose elements alone decide those of a slot, or NULL. */
static struct slot *source_of(struct slot *slot, int *steps_left)
{
    const struct layer *layer = slot->layer;
    struct slot *common = NULL;
    bool agrees = maps_elements(&layer->node) && --*steps_left >= 0;
    for (int i = 0; agrees && i < layer->node.input_count; i++) {
        struct slot *input = layer_source(layer, i);
        if (!input || is_number(input))
            continue;
        struct slot *source = source_of(input, steps_left);
        agrees = source && (!common || source == common) &&
                 shape_equal(&source->tensor.shape, &slot->tensor.shape);
        common = source;
    }
    if (agrees && common)
        return common;
    return holds_bytes(&slot->tensor) ? slot : NULL;
}

/* Fills `values` with what a slot holds for each byte of its source, and lists the layers between.
 * False if a layer refuses some byte, as a division by zero does. */
static bool evaluate(const struct slot *slot, const struct slot *source, struct match *match,
                     void *values)
{
    if (slot == source) {
        for (size_t i = 0; i < ENTRIES; i++)
            ((uint8_t *)values)[i] = (uint8_t)i;
        return true;
    }
    struct layer *layer = slot->layer;
    double room[MOST_INPUTS][ENTRIES];
    struct tensor inputs[MOST_INPUTS];
    struct tensor *in[MOST_INPUTS] = {0};
    for (int i = 0; i < layer->node.input_count; i++) {
        const struct slot *input = layer_source(layer, i);
        if (!input)
            continue;
        const bool varies = !is_number(input);
        inputs[i] = (struct tensor){input->tensor.type,
                                    {1, {varies ? ENTRIES : 1}},
                                    input->tensor.quant,
                                    varies ? room[i] : input->tensor.data};
        in[i] = &inputs[i];
        if (varies && !evaluate(input, source, match, room[i]))
            return false;
    }
    struct tensor output = {slot->tensor.type, {1, {ENTRIES}}, slot->tensor.quant, values};
    struct descriptor d = {.node = layer->node, .team = &(struct team){0}};
    d.node.in = in;
    d.node.out = (struct tensor *[]){&output};
    return match_add(match, layer) && d.node.op->reference(&d, IGNORE_ERROR);
}

static enum rewrite tabulate(struct pass_context *context, struct layer *last)
{
    if (!maps_elements(&last->node) || !holds_bytes(last->node.out[0]) ||
        (last->node.op->flags & OP_VIEW))
        return REWRITE_NO_MATCH;
    struct slot *source = source_of(last->outputs, &(int){MOST_STEPS});
    struct match match = {0};
    uint8_t entries[ENTRIES];
    /* The tuned backend makes a table of a lone layer by itself. */
    if (!evaluate(last->outputs, source, &match, entries) || match.count < 2)
        return REWRITE_NO_MATCH;
    struct slot *table = new_constant(context, last, last->node.name, last->node.out[0]->type,
                                      &(struct shape){1, {ENTRIES}});
    if (!table)
        return REWRITE_FAILED;
    memcpy(table->tensor.data, entries, sizeof entries);
    table->tensor.quant = last->node.out[0]->quant;
    return done_if(
        match_replace(context, &match, last, &op_look_up, (struct slot *[]){source, table}, 2));
}

const struct pass pass_tabulate = {.name = "tabulate", .rewrite = tabulate, .backward = true};

#include "runtime/passes/precision/converters.h"

#include "ops/quant/block_weights.h"
#include "ops/quant/convert.h"

static const char *spelling(enum dtype type)
{
    return type == DT_F32 ? "fp32" : type == DT_F16 ? "fp16" : "bf16";
}

static struct layer *place_converter(struct pass_context *context, struct layer *before,
                                     struct slot *source, enum dtype to,
                                     const struct layer *wrapped, int slot)
{
    enum dtype from = source->tensor.type;
    const char *name = arena_printf(&context->graph->arena, "convert_%s_to_%s-%d-%s",
                                    spelling(from), spelling(to), slot, wrapped->node.name);
    struct layer *converter = graph_place_unary(context->graph, before, converter_between(from, to),
                                                name, source, context->err);
    if (converter) {
        converter->outputs->tensor.type = to;
        converter->outputs->name = source->name;
    }
    return converter;
}

bool convert_before(struct pass_context *context, struct layer *layer, int input, enum dtype type)
{
    struct layer *converter =
        place_converter(context, layer, layer_source(layer, input), type, layer, input);
    if (converter)
        layer_connect(layer, input, converter->outputs);
    return converter != NULL;
}

bool convert_after(struct pass_context *context, struct layer *layer, int output, enum dtype type)
{
    struct slot *slot = &layer->outputs[output];
    enum dtype seen = slot->tensor.type;
    slot->tensor.type = type;
    struct layer *converter = place_converter(context, layer->next, slot, seen, layer, output);
    if (converter)
        layer_interpose(converter);
    return converter != NULL;
}

void move_taps_before_converter(struct slot *slot)
{
    struct input_slot *use = slot->uses->layer->outputs->uses;
    for (struct input_slot *next; use; use = next) {
        next = use->next_use;
        if (use->layer->node.op == &op_tap)
            layer_connect(use->layer, 0, slot);
    }
}

int operand_count(const struct node *n)
{
    if (n->op->flags & OP_WEIGHTED)
        return op_multiplies_blocks(n->op) ? 0 : 2;
    /* Attention's further outputs are its cache, which must hold the keys and values as they came.
     */
    const bool attends = n->op == &op_fused_attention ||
                         (n->op == &op_attention && n->output_count == 1 && n->input_count <= 4);
    return attends ? 3 : 0;
}

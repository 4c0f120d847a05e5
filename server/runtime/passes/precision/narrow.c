/* Gives the graph the precision that was asked for. Each layer is narrowed by itself, between
 * converters; the pairs that meet between two narrowed layers cancel later. Results change. */
#include "ops/quant/convert.h"
#include "ops/tensor/codec.h"
#include "runtime/passes/precision/converters.h"
#include "runtime/passes/precision/layer_precision.h"

static bool is_fp32(const struct tensor *tensor)
{
    return tensor && tensor->type == DT_F32;
}

static enum rewrite narrow_weighted(struct pass_context *context, struct layer *layer,
                                    enum dtype type, bool inputs_too)
{
    const struct node *n = &layer->node;
    if (!inputs_too && !(n->op->flags & OP_WEIGHTED))
        return REWRITE_NO_MATCH;
    for (int i = 0; i < operand_count(n); i++) {
        if (!is_fp32(n->in[i]) || !(inputs_too || tensor_is_constant(n->in[i])))
            continue;
        if (!convert_before(context, layer, i, type))
            return REWRITE_FAILED;
        layer->narrowed = true;
    }
    return layer->narrowed ? REWRITE_DONE : REWRITE_NO_MATCH;
}

/* An epsilon or a factor. A mask value is data: left as it is, it would overflow the result. */
static bool is_scalar_parameter(const struct node *n, int input)
{
    const struct tensor *tensor = n->in[input];
    bool is_weights = (n->op->flags & OP_WEIGHTED) && input == 1;
    if ((n->op->flags & OP_MOVES_DATA) || is_weights || !tensor_is_constant(tensor) ||
        tensor_count(tensor) != 1)
        return false;
    return n->op == &op_div || !(tensor_get(tensor, 0) <= MASK_VALUE);
}

static bool is_data(const struct node *n, int input)
{
    uint32_t bit = INPUT_BIT(input);
    if (!is_fp32(n->in[input]))
        return false;
    if (n->op->flags & OP_MOVES_DATA)
        return input == 0 || (n->op->like_first & bit);
    return !((n->op->value_inputs | n->op->setting_inputs) & bit) && !is_scalar_parameter(n, input);
}

/* What the layer reads as fp32 is in fact stored in fp16. */
static bool was_widened(const struct slot *slot)
{
    return producer_of(slot, &op_convert_fp16_to_fp32);
}

static bool takes_fp16(const struct layer *layer)
{
    const struct op *op = layer->node.op;
    /* The types of a Cast are its author's choice, and a converter's are ours. */
    if (op_is_cast(op) || op_is_converter(op) || (op->flags & OP_SHAPED_BY_DATA))
        return false;
    return layer_sets_precision(layer) || was_widened(layer_source(layer, 0));
}

static enum rewrite narrow_whole(struct pass_context *context, struct layer *layer)
{
    const struct node *n = &layer->node;
    if (!takes_fp16(layer))
        return REWRITE_NO_MATCH;
    for (int i = 0; i < n->input_count; i++) {
        if (!is_data(n, i))
            continue;
        if (!convert_before(context, layer, i, DT_F16))
            return REWRITE_FAILED;
        layer->narrowed = true;
    }
    for (int i = 0; i < n->output_count; i++) {
        if (!is_fp32(n->out[i]))
            continue;
        if (!convert_after(context, layer, i, DT_F16))
            return REWRITE_FAILED;
        move_taps_before_converter(&layer->outputs[i]);
        layer->narrowed = true;
    }
    return layer->narrowed ? REWRITE_DONE : REWRITE_NO_MATCH;
}

static enum rewrite narrow(struct pass_context *context, struct layer *layer)
{
    enum precision precision = layer_precision(context, layer);
    if (precision == PRECISION_DEFAULT || precision == PRECISION_INT8)
        return REWRITE_NO_MATCH;
    if (precision == PRECISION_FP16)
        return narrow_whole(context, layer);
    enum dtype type = precision == PRECISION_FP16_WEIGHTS ? DT_F16 : DT_BF16;
    return narrow_weighted(context, layer, type, precision == PRECISION_BF16);
}

const struct pass pass_narrow = {.name = "narrow", .rewrite = narrow, .required = true};

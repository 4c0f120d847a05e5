/* The standard's QLinear operators. */
#include "import/onnx/quantised.h"

/* Where each operand starts. */
enum { INPUT = 0, WEIGHTS = 3, RESULT = 6, BIAS = 8 };

struct slot *hidden(struct slot *slot)
{
    if (slot != UNKNOWN_SLOT)
        slot->origin = NULL;
    return slot;
}

struct slot *required_input(struct emitter *e, const struct layer_draft *draft, int index)
{
    struct slot *slot = draft_input(draft, index);
    if (!slot)
        problem_add(e->problems, PROBLEM_MALFORMED, "input %d is required", index);
    return slot ? slot : UNKNOWN_SLOT;
}

static struct slot *take_scale(struct emitter *e, const struct layer_draft *draft, int index)
{
    struct slot *scale = required_input(e, draft, index);
    return dtype_in(scale->tensor.type, TYPES_HALF) ? hidden(emit_cast(e, scale, DT_F32)) : scale;
}

struct quantised_operand take_operand(struct emitter *e, const struct layer_draft *draft, int first)
{
    struct slot *values = required_input(e, draft, first);
    return (struct quantised_operand){values, take_scale(e, draft, first + 1),
                                      draft_input(draft, first + 2)};
}

struct slot *emit_dequantised(struct emitter *e, struct quantised_operand operand, int64_t axis)
{
    return hidden(emit_with(e, "DequantizeLinear",
                            OPERANDS(operand.values, operand.scale, operand.zero_point),
                            SETTINGS(int_attr("axis", axis))));
}

struct slot *emit_dequantised_broadcast(struct emitter *e, struct quantised_operand operand)
{
    struct slot *steps = emit_cast(e, operand.values, DT_F32);
    if (operand.zero_point)
        steps = emit(e, "Sub", OPERANDS(steps, emit_cast(e, operand.zero_point, DT_F32)));
    return emit(e, "Mul", OPERANDS(steps, operand.scale));
}

struct slot *emit_scaled_product(struct emitter *e, struct quantised_operand a,
                                 struct quantised_operand b, struct slot *bias)
{
    enum dtype type = a.scale->tensor.type;
    struct slot *sums =
        emit(e, "MatMulInteger", OPERANDS(a.values, b.values, a.zero_point, b.zero_point));
    struct slot *a_scale = emit_cast(e, a.scale, DT_F32), *b_scale = emit_cast(e, b.scale, DT_F32);
    struct slot *unit = emit(e, "Mul", OPERANDS(a_scale, b_scale));
    struct slot *y = emit_dequantised_broadcast(e, (struct quantised_operand){sums, unit});
    if (bias)
        y = emit(e, "Add", OPERANDS(y, emit_cast(e, bias, DT_F32)));
    return emit_cast(e, y, type);
}

struct slot *emit_real(struct emitter *e, struct layer_draft *draft, const char *op,
                       struct operands inputs)
{
    struct layer_draft real = *draft;
    real.op = op;
    real.inputs = inputs.slots;
    real.input_count = inputs.count;
    emit_draft(e, &real);
    draft->attr_count = 0;
    return draft->outputs[0];
}

void emit_result(struct emitter *e, struct layer_draft *draft, struct slot *real, int first,
                 const struct slot *like)
{
    struct slot *scale = take_scale(e, draft, first);
    struct slot *zero_point = draft_input(draft, first + 1);
    enum dtype type = (zero_point ? zero_point : like)->tensor.type;
    /* Only a matrix product's result can have many scales: one for each row. */
    draft->outputs[0] = emit_with(e, "QuantizeLinear", OPERANDS(hidden(real), scale, zero_point),
                                  SETTINGS(int_attr("axis", -2), int_attr("output_dtype", type)));
}

void lower_qlinear_conv(struct emitter *e, struct layer_draft *draft)
{
    struct quantised_operand x = take_operand(e, draft, INPUT), w = take_operand(e, draft, WEIGHTS);
    struct slot *bias = draft_input(draft, BIAS);
    if (bias) {
        struct slot *unit = hidden(emit(e, "Mul", OPERANDS(x.scale, w.scale)));
        bias = emit_dequantised(e, (struct quantised_operand){bias, unit}, 0);
    }
    struct slot *input = emit_dequantised(e, x, 1), *weights = emit_dequantised(e, w, 0);
    emit_result(e, draft, emit_real(e, draft, "Conv", OPERANDS(input, weights, bias)), RESULT,
                x.values);
}

/* A stack of matrices may have scales for each one, in a shape that is broadcast to it. */
static struct slot *dequantised_matrix(struct emitter *e, struct quantised_operand operand,
                                       int64_t axis)
{
    const struct declaration *declared = operand.scale->declared;
    int rank = operand.scale->shaped             ? operand.scale->tensor.shape.rank
               : declared && declared->has_shape ? declared->shape.rank
                                                 : 0;
    return rank > 1 ? emit_dequantised_broadcast(e, operand) : emit_dequantised(e, operand, axis);
}

static void lower_qlinear_matmul(struct emitter *e, struct layer_draft *draft)
{
    struct slot *a = dequantised_matrix(e, take_operand(e, draft, INPUT), -2);
    struct slot *b = dequantised_matrix(e, take_operand(e, draft, WEIGHTS), -1);
    emit_result(e, draft, emit_real(e, draft, "MatMul", OPERANDS(a, b)), RESULT,
                draft->inputs[INPUT]);
}

const struct mapping onnx_quantised[] = {
    {"QLinearConv", lower_qlinear_conv, 8, 9},
    {"QLinearMatMul", lower_qlinear_matmul, 8, 8},
    {0},
};

/* The com.microsoft operators on quantised tensors that ONNX Runtime's tools write. */
#include <string.h>

#include "import/onnx/quantised.h"

/* The float operator that a QLinear one is named after. */
static const char *real_op(const struct layer_draft *draft)
{
    return draft->op + strlen("QLinear");
}

static struct slot *dequantised_input(struct emitter *e, const struct layer_draft *draft, int first)
{
    return emit_dequantised(e, take_operand(e, draft, first), 1);
}

static void lower_unary(struct emitter *e, struct layer_draft *draft)
{
    struct slot *x = dequantised_input(e, draft, 0);
    emit_result(e, draft, emit_real(e, draft, real_op(draft), OPERANDS(x)), 3, draft->inputs[0]);
}

static void lower_binary(struct emitter *e, struct layer_draft *draft)
{
    struct slot *a = dequantised_input(e, draft, 0), *b = dequantised_input(e, draft, 3);
    emit_result(e, draft, emit_real(e, draft, real_op(draft), OPERANDS(a, b)), 6, draft->inputs[0]);
}

static void lower_where(struct emitter *e, struct layer_draft *draft)
{
    struct slot *x = dequantised_input(e, draft, 1), *y = dequantised_input(e, draft, 4);
    emit_result(e, draft, emit_real(e, draft, "Where", OPERANDS(draft->inputs[0], x, y)), 7,
                draft->inputs[1]);
}

static void lower_concat(struct emitter *e, struct layer_draft *draft)
{
    int count = draft->input_count / 3; /* after the result's scale and zero point */
    struct slot **parts = emit_alloc(e, (size_t)count, sizeof(struct slot *));
    if (!parts)
        return;
    if (draft->input_count % 3 != 2)
        problem_add(e->problems, PROBLEM_MALFORMED,
                    "expected 2 inputs and then 3 for each part, got %d", draft->input_count);
    for (int i = 0; i < count; i++)
        parts[i] = dequantised_input(e, draft, 2 + 3 * i);
    emit_result(e, draft, emit_real(e, draft, "Concat", (struct operands){parts, count}), 0,
                draft->inputs[2]);
}

static void lower_reduce_mean(struct emitter *e, struct layer_draft *draft)
{
    struct attr attr;
    struct slot *x = dequantised_input(e, draft, 0);
    struct slot *axes =
        draft_take(draft, "axes", ATTR_INTS, &attr) ? emit_ints(e, attr.ints, attr.count) : NULL;
    emit_result(e, draft, emit_real(e, draft, "ReduceMean", OPERANDS(x, axes)), 3,
                draft->inputs[0]);
}

/* QLinearSoftmax behaves as Softmax does in the opset given by its "opset" attribute. */
static void lower_softmax(struct emitter *e, struct layer_draft *draft)
{
    const bool is_old = draft_take_int(draft, "opset", 13) < 13;
    struct attr axis = int_attr("axis", draft_take_int(draft, "axis", -1));
    struct slot *x = dequantised_input(e, draft, 0), *y = UNKNOWN_SLOT;
    struct layer_draft real = {"Softmax",        &x, &axis, &y, .input_count = 1, .attr_count = 1,
                               .output_count = 1};
    (is_old ? onnx_map_old_softmax : emit_draft)(e, &real);
    emit_result(e, draft, y, 3, draft->inputs[0]);
}

/* Y = alpha * a_scale * b_scale * (A B + C), and is left in floats if it has no scale. */
static void lower_gemm(struct emitter *e, struct layer_draft *draft)
{
    struct quantised_operand a = take_operand(e, draft, 0), b = take_operand(e, draft, 3);
    float alpha = draft_take_float(draft, "alpha", 1);
    const struct attr *transposed = draft_attr(draft, "transB", ATTR_INT);
    if (alpha != 1)
        b.scale = hidden(emit(e, "Mul", OPERANDS(b.scale, emit_scalar(e, DT_F32, alpha))));
    struct slot *c = draft_input(draft, 6);
    if (c) {
        struct quantised_operand bias = {c, hidden(emit(e, "Mul", OPERANDS(a.scale, b.scale)))};
        const struct shape *shape = &c->tensor.shape;
        bool has_columns = c->shaped && shape->rank > 0 && shape->dims[shape->rank - 1] > 1;
        c = has_columns ? emit_dequantised(e, bias, -1) : emit_dequantised_broadcast(e, bias);
    }
    struct slot *left = emit_dequantised(e, a, 0);
    struct slot *right = emit_dequantised(e, b, transposed && transposed->i ? 0 : 1);
    struct slot *y = emit_real(e, draft, "Gemm", OPERANDS(left, right, c));
    if (draft_input(draft, 7))
        emit_result(e, draft, y, 7, a.values);
}

static void lower_matmul_to_float(struct emitter *e, struct layer_draft *draft)
{
    struct quantised_operand a = {draft->inputs[0], draft->inputs[2], draft_input(draft, 4)};
    struct quantised_operand b = {draft->inputs[1], draft->inputs[3], draft_input(draft, 5)};
    draft->outputs[0] = emit_scaled_product(e, a, b, draft_input(draft, 6));
}

static void lower_dynamic_matmul(struct emitter *e, struct layer_draft *draft)
{
    struct slot *parts[3];
    struct layer_draft range = {
        .inputs = draft->inputs, .input_count = 1, .outputs = parts, .output_count = 3};
    emit_draft_as(e, &range, &op_dynamic_quantize_linear);
    struct quantised_operand a = {hidden(parts[0]), hidden(parts[1]), hidden(parts[2])};
    draft->outputs[0] = emit_scaled_product(e, a, take_operand(e, draft, 1), draft_input(draft, 4));
}

static void lower_matmul_16(struct emitter *e, struct layer_draft *draft)
{
    struct slot *a = draft->inputs[0], *b = draft->inputs[1];
    enum dtype type = a->tensor.type == DT_U16 && b->tensor.type == DT_U16 ? DT_U32 : DT_I32;
    a = emit_cast(e, a, type);
    draft->outputs[0] = emit_real(e, draft, "MatMul", OPERANDS(a, emit_cast(e, b, type)));
}

/* From [directions, inputs, gates] to LSTM's layout. Parameters are [directions] or
 * [directions, gates]. */
static struct slot *lstm_weights(struct emitter *e, struct slot *values, struct slot *scale,
                                 struct slot *zero_point)
{
    struct slot *shape = emit_ints(e, (const int64_t[]){0, 1, -1}, 3);
    struct quantised_operand weights = {values, emit(e, "Reshape", OPERANDS(scale, shape))};
    weights.zero_point = emit(e, "Reshape", OPERANDS(zero_point, shape));
    return emit_with(e, "Transpose", OPERANDS(emit_dequantised_broadcast(e, weights)),
                     SETTINGS(ints_attr("perm", (const int64_t[]){0, 2, 1}, 3)));
}

/* Only the weights are quantised: the input and the state stay in floats. */
static void lower_dynamic_lstm(struct emitter *e, struct layer_draft *draft)
{
    enum { W = 1, R, W_SCALE = 8, W_ZERO_POINT, R_SCALE, R_ZERO_POINT };
    struct slot *w_scale = required_input(e, draft, W_SCALE);
    struct slot *r_scale = required_input(e, draft, R_SCALE);
    struct slot **in = draft->inputs;
    in[W] = lstm_weights(e, in[W], w_scale, required_input(e, draft, W_ZERO_POINT));
    in[R] = lstm_weights(e, in[R], r_scale, required_input(e, draft, R_ZERO_POINT));
    emit_real(e, draft, "LSTM", (struct operands){in, MIN(draft->input_count, W_SCALE)});
}

const struct mapping onnx_microsoft[] = {
    MICROSOFT("DequantizeLinear", emit_draft, 2, 3),
    MICROSOFT("DynamicQuantizeLSTM", lower_dynamic_lstm, 3, 12, 3),
    MICROSOFT("DynamicQuantizeMatMul", lower_dynamic_matmul, 3, 5),
    MICROSOFT("MatMulInteger16", lower_matmul_16, 2, 2),
    MICROSOFT("MatMulIntegerToFloat", lower_matmul_to_float, 4, 7),
    MICROSOFT("MurmurHash3", emit_draft, 1, 1),
    MICROSOFT("QGemm", lower_gemm, 6, 9),
    MICROSOFT("QLinearAdd", lower_binary, 2, 8),
    MICROSOFT("QLinearAveragePool", lower_unary, 2, 5),
    MICROSOFT("QLinearConcat", lower_concat, 5, ANY_COUNT),
    MICROSOFT("QLinearConv", lower_qlinear_conv, 8, 9),
    MICROSOFT("QLinearGlobalAveragePool", lower_unary, 5, 5),
    MICROSOFT("QLinearLeakyRelu", lower_unary, 2, 5),
    MICROSOFT("QLinearMul", lower_binary, 2, 8),
    MICROSOFT("QLinearReduceMean", lower_reduce_mean, 2, 5),
    MICROSOFT("QLinearSigmoid", lower_unary, 2, 5),
    MICROSOFT("QLinearSoftmax", lower_softmax, 2, 5),
    MICROSOFT("QLinearWhere", lower_where, 9, 9),
    MICROSOFT("QuantizeLinear", emit_draft, 2, 3),
    MICROSOFT("Tokenizer", emit_draft, 1, 1),
    {0},
};

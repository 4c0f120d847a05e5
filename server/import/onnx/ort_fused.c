/* Products and activations that ONNX Runtime's optimisers have fused. They are taken apart, and our
 * own passes fuse them again. */
#include <stdio.h>
#include <string.h>

#include "import/onnx/ort.h"

static struct slot *gelu_by_tanh(struct emitter *e, struct slot *x)
{
    return emit_with(e, "Gelu", OPERANDS(x), SETTINGS(string_attr("approximate", "tanh")));
}

static void lower_gelu(struct emitter *e, struct layer_draft *draft)
{
    struct slot *x = emit_plus(e, draft->inputs[0], draft_input(draft, 1));
    draft->outputs[0] = emit(e, "Gelu", OPERANDS(x));
}

static void lower_fast_gelu(struct emitter *e, struct layer_draft *draft)
{
    draft->outputs[0] = gelu_by_tanh(e, emit_plus(e, draft->inputs[0], draft_input(draft, 1)));
}

static void lower_gemm_fast_gelu(struct emitter *e, struct layer_draft *draft)
{
    struct slot *product = emit(e, "MatMul", OPERANDS(draft->inputs[0], draft->inputs[1]));
    draft->outputs[0] = gelu_by_tanh(e, emit_plus(e, product, draft_input(draft, 2)));
}

static void lower_quick_gelu(struct emitter *e, struct layer_draft *draft)
{
    const float alpha = draft_take_float(draft, "alpha", 1.702F);
    draft->outputs[0] =
        emit_with(e, "Swish", OPERANDS(draft->inputs[0]), SETTINGS(float_attr("alpha", alpha)));
}

static void lower_bias_split_gelu(struct emitter *e, struct layer_draft *draft)
{
    struct slot *halves[2];
    emit_split(e, emit_plus(e, draft->inputs[0], draft->inputs[1]), NULL, halves, 2);
    draft->outputs[0] = emit(e, "Mul", OPERANDS(halves[0], emit(e, "Gelu", OPERANDS(halves[1]))));
}

static void lower_bias_add(struct emitter *e, struct layer_draft *draft)
{
    struct slot **in = draft->inputs;
    draft->outputs[0] = emit_plus(e, emit_plus(e, in[0], in[1]), in[2]);
}

/* With `batch`, the first axis moves behind the stack's other axes. Einsum needs no rank, and
 * becomes a Transpose when there is one. */
static struct slot *product_operand(struct emitter *e, struct slot *x, bool transposed, bool batch)
{
    if (!batch && (!transposed || known_rank(x) == 1))
        return x;
    if (!batch && x->shaped && x->tensor.shape.rank == 2)
        return emit_transposed(e, x, ORDER(1, 0));
    const char *equation = !batch ? "...ij->...ji" : transposed ? "i...j->...ji" : "i...j->...ij";
    return emit_with(e, "Einsum", OPERANDS(x), SETTINGS(string_attr("equation", equation)));
}

static void lower_fused_matmul(struct emitter *e, struct layer_draft *draft)
{
    static const char *const flags[][2] = {{"transA", "transBatchA"}, {"transB", "transBatchB"}};
    struct slot *operands[2];
    for (int i = 0; i < 2; i++) {
        const bool transposed = draft_take_int(draft, flags[i][0], 0) != 0;
        const bool batch = draft_take_int(draft, flags[i][1], 0) != 0;
        operands[i] = product_operand(e, draft->inputs[i], transposed, batch);
    }
    struct slot *y = emit(e, "MatMul", (struct operands){operands, 2});
    const float alpha = draft_take_float(draft, "alpha", 1);
    if (alpha != 1)
        y = emit(e, "Mul", OPERANDS(y, emit_scalar(e, y->tensor.type, alpha)));
    draft->outputs[0] = y;
}

enum { MOST_PARAMETERS = 2 };

/* The activations that can be fused, with their parameters in the order of activation_params. */
static const struct fusible {
    const char *op, *parameters[MOST_PARAMETERS];
} fusibles[] = {
    {"Clip", {"min", "max"}},
    {"Elu", {"alpha"}},
    {"HardSigmoid", {"alpha", "beta"}},
    {"HardSwish"},
    {"LeakyRelu", {"alpha"}},
    {"Relu"},
    {"Selu", {"alpha", "gamma"}},
    {"Sigmoid"},
    {"Softplus"},
    {"Softsign"},
    {"Tanh"},
    {"ThresholdedRelu", {"alpha"}},
};

struct activation {
    const char *op; /* NULL for none */
    struct attr parameters[MOST_PARAMETERS];
    int count;
};

/* FusedConv lists the parameters, and FusedGemm has an attribute for each. */
static struct activation take_activation(struct emitter *e, struct layer_draft *draft)
{
    struct attr list = {0}, one;
    draft_take(draft, "activation_params", ATTR_FLOATS, &list);
    const char *name = draft_take_string(draft, "activation", "");
    const struct fusible *fusible = NULL;
    for (size_t i = 0; i < COUNT_OF(fusibles); i++)
        fusible = strcmp(fusibles[i].op, name) == 0 ? &fusibles[i] : fusible;
    if (!fusible) {
        if (*name)
            problem_add(e->problems, PROBLEM_ATTRIBUTE, "%s.activation=\"%.60s\"", draft->op, name);
        return (struct activation){0};
    }
    struct activation activation = {fusible->op};
    for (size_t i = 0; i < MOST_PARAMETERS && fusible->parameters[i]; i++) {
        const char *parameter = fusible->parameters[i];
        char own_name[32];
        snprintf(own_name, sizeof own_name, "activation_%s", parameter);
        if (i < list.count)
            activation.parameters[activation.count++] = float_attr(parameter, list.floats[i]);
        else if (draft_take(draft, own_name, ATTR_FLOAT, &one))
            activation.parameters[activation.count++] = float_attr(parameter, one.f);
    }
    if (list.count > (size_t)activation.count || (fusible == fusibles && activation.count != 2))
        problem_add(e->problems, PROBLEM_MALFORMED, "%s cannot have %zu activation_params", name,
                    list.count);
    return activation;
}

static struct slot *activated(struct emitter *e, struct slot *x, struct activation *activation)
{
    if (!activation->op)
        return x;
    if (strcmp(activation->op, "Clip") != 0)
        return emit_with(e, activation->op, OPERANDS(x),
                         (struct layer_settings){activation->parameters, activation->count});
    struct slot *low = emit_scalar(e, x->tensor.type, activation->parameters[0].f);
    struct slot *high = emit_scalar(e, x->tensor.type, activation->parameters[1].f);
    return emit(e, "Clip", OPERANDS(x, low, high));
}

/* A helper layer that has the rest of the draft's attributes. */
static struct slot *emit_product(struct emitter *e, struct layer_draft *draft, const char *op,
                                 struct slot *a, struct slot *b)
{
    const struct layer_settings settings = {draft->attrs, draft->attr_count};
    draft->attr_count = 0;
    return emit_with(e, op, OPERANDS(a, b, draft_input(draft, 2)), settings);
}

static void lower_fused_conv(struct emitter *e, struct layer_draft *draft)
{
    struct activation activation = take_activation(e, draft);
    struct slot *y = emit_product(e, draft, "Conv", draft->inputs[0], draft->inputs[1]);
    draft->outputs[0] = activated(e, emit_plus(e, y, draft_input(draft, 3)), &activation);
}

static void lower_fused_gemm(struct emitter *e, struct layer_draft *draft)
{
    struct activation activation = take_activation(e, draft);
    struct slot *y = emit_product(e, draft, "Gemm", draft->inputs[0], draft->inputs[1]);
    draft->outputs[0] = activated(e, y, &activation);
}

/* The weights have their channels last too. */
static void lower_nhwc_conv(struct emitter *e, struct layer_draft *draft)
{
    struct slot *weights = emit_transposed(e, draft->inputs[1], ORDER(0, 3, 1, 2));
    draft_add_attr(e, draft, int_attr("channels_last", 1));
    draft->outputs[0] = emit_product(e, draft, "Conv", draft->inputs[0], weights);
}

const struct mapping onnx_ort_fused[] = {
    MICROSOFT("BiasAdd", lower_bias_add, 3, 3),
    MICROSOFT("BiasGelu", lower_gelu, 2, 2),
    MICROSOFT("BiasSplitGelu", lower_bias_split_gelu, 2, 2),
    MICROSOFT("FastGelu", lower_fast_gelu, 1, 2),
    MICROSOFT("FusedConv", lower_fused_conv, 2, 4),
    MICROSOFT("FusedGemm", lower_fused_gemm, 2, 3),
    MICROSOFT("FusedMatMul", lower_fused_matmul, 2, 2),
    MICROSOFT("Gelu", lower_gelu, 1, 1),
    MICROSOFT("GemmFastGelu", lower_gemm_fast_gelu, 2, 3),
    MICROSOFT("NhwcConv", lower_nhwc_conv, 2, 3),
    MICROSOFT("QuickGelu", lower_quick_gelu, 1, 1),
    MICROSOFT("TransposeMatMul", lower_fused_matmul, 2, 2),
    {0},
};

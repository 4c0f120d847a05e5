/* Operators of the standard that become constants, or a few layers of other operators. */
#include <math.h>
#include <string.h>

#include "import/onnx/mapping.h"

static struct slot *constant_from(struct emitter *e, struct layer_draft *draft)
{
    struct attr attr;
    if (draft_take(draft, "value", ATTR_TENSOR, &attr) ||
        draft_take(draft, "sparse_value", ATTR_TENSOR, &attr))
        return emit_constant(e, e->name, attr.tensor);
    if (draft_take(draft, "value_int", ATTR_INT, &attr))
        return emit_constant(e, e->name, &(struct tensor){.type = DT_I64, .data = &attr.i});
    if (draft_take(draft, "value_float", ATTR_FLOAT, &attr))
        return emit_constant(e, e->name, &(struct tensor){.type = DT_F32, .data = &attr.f});
    if (draft_take(draft, "value_ints", ATTR_INTS, &attr))
        return emit_ints(e, attr.ints, attr.count);
    if (draft_take(draft, "value_floats", ATTR_FLOATS, &attr))
        return emit_floats(e, attr.floats, attr.count);
    if (draft_take(draft, "value_string", ATTR_STRING, &attr))
        return emit_strings(e, &attr.s, (struct shape){0});
    if (draft_take(draft, "value_strings", ATTR_STRINGS, &attr))
        return emit_strings(e, attr.strings, (struct shape){1, {(int64_t)attr.count}});
    problem_add(e->problems, PROBLEM_MALFORMED, "it has no value");
    return UNKNOWN_SLOT;
}

static void lower_constant(struct emitter *e, struct layer_draft *draft)
{
    /* It has an input only where its value could not be read. */
    if (draft->input_count == 0)
        draft->outputs[0] = constant_from(e, draft);
}

/* Only the type of the second input matters. Left as an input, it would keep a constant from being
 * folded, and so from being known as an epsilon or a bound. */
static void lower_cast_like(struct emitter *e, struct layer_draft *draft)
{
    const struct slot *like = draft->inputs[1];
    if (like == UNKNOWN_SLOT)
        draft->inputs[0] = UNKNOWN_SLOT;
    draft_add_attr(e, draft,
                   int_attr("to", like == UNKNOWN_SLOT ? DT_F32 : meant_type(&like->tensor)));
    draft->input_count = 1;
    emit_draft_as(e, draft, &op_cast);
}

static struct slot *reduce_all(struct emitter *e, const char *op, struct slot *x)
{
    return emit_with(e, op, OPERANDS(x), SETTINGS(int_attr("keepdims", 0)));
}

/* `weights` has one for each loss, or is NULL for all ones. */
static struct slot *reduce_losses(struct emitter *e, struct layer_draft *draft, struct slot *losses,
                                  struct slot *weights)
{
    const char *reduction = draft_take_string(draft, "reduction", "mean");
    if (strcmp(reduction, "none") == 0)
        return losses;
    if (strcmp(reduction, "sum") == 0)
        return reduce_all(e, "ReduceSum", losses);
    if (strcmp(reduction, "mean") != 0) {
        problem_add(e->problems, PROBLEM_ATTRIBUTE, "%s.reduction=\"%.60s\"", draft->op, reduction);
        return UNKNOWN_SLOT;
    }
    if (!weights)
        return reduce_all(e, "ReduceMean", losses);
    struct slot *total = reduce_all(e, "ReduceSum", losses);
    return emit(e, "Div", OPERANDS(total, reduce_all(e, "ReduceSum", weights)));
}

/* loss = -x[target] * weight[target], and 0 where the target is the one to ignore. */
static void lower_likelihood_loss(struct emitter *e, struct layer_draft *draft)
{
    struct slot *x = draft->inputs[0], *targets = emit_cast(e, draft->inputs[1], DT_I64);
    struct slot *ignored = NULL, *weights = draft_input(draft, 2);
    struct attr ignore;
    if (draft_take(draft, "ignore_index", ATTR_INT, &ignore)) {
        struct slot *index = emit_constant(e, NULL, &(struct tensor){DT_I64, .data = &ignore.i});
        ignored = emit(e, "Equal", OPERANDS(targets, index));
        targets = emit(e, "Where", OPERANDS(ignored, emit_scalar(e, DT_I64, 0), targets));
    }
    struct slot *class_axis = emit_one_int(e, 1);
    struct slot *column = emit(e, "Unsqueeze", OPERANDS(targets, class_axis));
    struct slot *picked =
        emit_with(e, "GatherElements", OPERANDS(x, column), SETTINGS(int_attr("axis", 1)));
    struct slot *losses =
        emit(e, "Squeeze", OPERANDS(emit(e, "Neg", OPERANDS(picked)), class_axis));
    if (weights) {
        weights = emit(e, "Gather", OPERANDS(weights, targets));
        losses = emit(e, "Mul", OPERANDS(losses, weights));
    }
    if (ignored) {
        struct slot *zero = emit_scalar(e, x->tensor.type, 0);
        losses = emit(e, "Where", OPERANDS(ignored, zero, losses));
        weights = weights ? weights : emit_scalar(e, x->tensor.type, 1);
        weights = emit(e, "Where", OPERANDS(ignored, zero, weights));
    }
    draft->outputs[0] = reduce_losses(e, draft, losses, weights);
}

static void lower_cross_entropy_loss(struct emitter *e, struct layer_draft *draft)
{
    draft->inputs[0] =
        emit_with(e, "LogSoftmax", OPERANDS(draft->inputs[0]), SETTINGS(int_attr("axis", 1)));
    if (draft->output_count > 1)
        draft->outputs[1] = draft->inputs[0];
    lower_likelihood_loss(e, draft);
}

/* window[n] = the sum of terms[k] * cos(2 pi k n / period) */
static void lower_window(struct emitter *e, struct layer_draft *draft, const double *terms,
                         int count)
{
    int64_t type = draft_take_int(draft, "output_datatype", DT_F32);
    struct slot *size = emit_cast(e, draft->inputs[0], DT_F64), *one = emit_scalar(e, DT_F64, 1);
    struct slot *period =
        draft_take_int(draft, "periodic", 1) ? size : emit(e, "Sub", OPERANDS(size, one));
    struct slot *steps = emit(e, "Range", OPERANDS(emit_scalar(e, DT_F64, 0), size, one));
    struct slot *turns = emit(e, "Div", OPERANDS(steps, period));
    struct slot *sum = emit_scalar(e, DT_F64, terms[0]);
    for (int k = 1; k < count; k++) {
        struct slot *angle = emit(e, "Mul", OPERANDS(turns, emit_scalar(e, DT_F64, 2 * M_PI * k)));
        struct slot *wave = emit(e, "Cos", OPERANDS(angle));
        struct slot *term = emit(e, "Mul", OPERANDS(wave, emit_scalar(e, DT_F64, terms[k])));
        sum = emit(e, "Add", OPERANDS(sum, term));
    }
    if (onnx_check_type(e, type))
        draft->outputs[0] = emit_cast(e, sum, (enum dtype)type);
}

static void lower_blackman(struct emitter *e, struct layer_draft *draft)
{
    lower_window(e, draft, (const double[]){0.42, -0.5, 0.08}, 3);
}

static void lower_hann(struct emitter *e, struct layer_draft *draft)
{
    lower_window(e, draft, (const double[]){0.5, -0.5}, 2);
}

static void lower_hamming_17(struct emitter *e, struct layer_draft *draft)
{
    lower_window(e, draft, (const double[]){25.0 / 46, -21.0 / 46}, 2);
}

static void lower_hamming(struct emitter *e, struct layer_draft *draft)
{
    double alpha = draft_take_float(draft, "alpha", 0.54F);
    double beta = draft_take_float(draft, "beta", 0.46F);
    lower_window(e, draft, (const double[]){alpha, -beta}, 2);
}

/* What each tap sees is laid out as channels, for a convolution of one tap. */
static void lower_deform_conv(struct emitter *e, struct layer_draft *draft)
{
    struct slot *x = draft->inputs[0], *weights = draft->inputs[1], *offsets = draft->inputs[2];
    const struct attr *group = draft_attr(draft, "group", ATTR_INT);
    struct slot *columns =
        emit_with(e, "DeformConvColumns",
                  OPERANDS(x, offsets, emit(e, "Shape", OPERANDS(weights)), draft_input(draft, 4)),
                  (struct layer_settings){draft->attrs, draft->attr_count});
    draft->attr_count = 0;
    weights = emit(e, "Reshape", OPERANDS(weights, emit_ints(e, (const int64_t[]){0, -1, 1}, 3)));
    struct slot *y = emit_with(e, "Conv", OPERANDS(columns, weights, draft_input(draft, 3)),
                               SETTINGS(int_attr("group", group ? group->i : 1)));
    struct slot *sizes = emit_with(e, "Shape", OPERANDS(offsets), SETTINGS(int_attr("start", 2)));
    struct slot *shape =
        emit_with(e, "Concat", OPERANDS(emit_ints(e, (const int64_t[]){0, 0}, 2), sizes),
                  SETTINGS(int_attr("axis", 0)));
    draft->outputs[0] = emit(e, "Reshape", OPERANDS(y, shape));
}

const struct mapping onnx_lowerings[] = {
    {"BlackmanWindow", lower_blackman, 1, 1},
    {"CastLike", lower_cast_like, 2, 2},
    {"Constant", lower_constant},
    {"DeformConv", lower_deform_conv, 3, 5},
    {"HammingWindow", lower_hamming_17, 1, 1, .before = 29},
    {"HammingWindow", lower_hamming, 1, 1},
    {"HannWindow", lower_hann, 1, 1},
    {"NegativeLogLikelihoodLoss", lower_likelihood_loss, 2, 3},
    {"SoftmaxCrossEntropyLoss", lower_cross_entropy_loss, 2, 3, 2},
    {0},
};

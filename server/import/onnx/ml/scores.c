#include "import/onnx/ml/scores.h"

#include <math.h>

enum post_transform take_transform(struct emitter *e, struct layer_draft *draft)
{
    return take_choice(e, draft, "post_transform",
                       CHOICES("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"));
}

struct slot *emit_rows(struct emitter *e, struct slot *x)
{
    return emit(e, "Expand", OPERANDS(x, emit_ints(e, (const int64_t[]){1, 1}, 2)));
}

struct slot *emit_features(struct emitter *e, const struct layer_draft *draft, enum dtype type)
{
    struct slot *x = draft->inputs[0];
    if (x->tensor.type != DT_STRING)
        return emit_rows(e, emit_cast(e, x, type));
    problem_add(e->problems, PROBLEM_MALFORMED, "expected numbers, got BYTES");
    return UNKNOWN_SLOT;
}

enum dtype widest_float(const struct layer_draft *draft)
{
    return draft->inputs[0]->tensor.type == DT_F64 ? DT_F64 : DT_F32;
}

static struct slot *with_number(struct emitter *e, const char *op, struct slot *x, double number)
{
    return emit(e, op, OPERANDS(x, emit_scalar(e, x->tensor.type, number)));
}

/* sqrt(2) erfinv(2p - 1), by Winitzki's approximation, which the standard's evaluator and ONNX
 * Runtime both use. It cancels near p = 0.5, and so is computed in doubles. */
static struct slot *emit_probit(struct emitter *e, struct slot *p)
{
    const double a = 0.147;
    struct slot *x = with_number(e, "Sub", with_number(e, "Mul", emit_cast(e, p, DT_F64), 2), 1);
    struct slot *square = emit(e, "Mul", OPERANDS(x, x));
    struct slot *logarithm = emit(e, "Log1p", OPERANDS(emit(e, "Neg", OPERANDS(square))));
    struct slot *v = with_number(e, "Add", with_number(e, "Div", logarithm, 2), 2 / (M_PI * a));
    struct slot *scaled = with_number(e, "Div", logarithm, a);
    struct slot *radicand = emit(e, "Sub", OPERANDS(emit(e, "Mul", OPERANDS(v, v)), scaled));
    struct slot *excess = emit(e, "Sub", OPERANDS(emit(e, "Sqrt", OPERANDS(radicand)), v));
    struct slot *size = emit(e, "Sqrt", OPERANDS(with_number(e, "Mul", excess, 2)));
    return emit_cast(e, emit(e, "Mul", OPERANDS(size, emit(e, "Sign", OPERANDS(x)))),
                     p->tensor.type);
}

/* A softmax over the scores that are not zero. */
static struct slot *emit_softmax_zero(struct emitter *e, struct slot *scores)
{
    struct slot *is_zero = with_number(e, "LessOrEqual", emit(e, "Abs", OPERANDS(scores)), 1e-7);
    struct slot *lowest = emit_scalar(e, scores->tensor.type, -INFINITY);
    return emit(e, "Softmax", OPERANDS(emit(e, "Where", OPERANDS(is_zero, lowest, scores))));
}

struct slot *emit_any_transform(struct emitter *e, struct slot *scores,
                                enum post_transform transform)
{
    if (transform == TRANSFORM_PROBIT)
        return emit_probit(e, scores);
    if (transform == TRANSFORM_NONE)
        return scores;
    if (transform == TRANSFORM_SOFTMAX_ZERO)
        return emit_softmax_zero(e, scores);
    return emit(e, transform == TRANSFORM_SOFTMAX ? "Softmax" : "Sigmoid", OPERANDS(scores));
}

struct slot *emit_transform(struct emitter *e, struct slot *scores, int64_t width,
                            enum post_transform transform)
{
    const bool applies = width > 1 || transform == TRANSFORM_PROBIT;
    return applies ? emit_any_transform(e, scores, transform) : scores;
}

struct slot *emit_pair(struct emitter *e, struct slot *score, bool is_margin,
                       enum post_transform transform)
{
    const bool negates =
        transform == TRANSFORM_LOGISTIC || (is_margin && transform != TRANSFORM_PROBIT);
    struct slot *whole = emit_scalar(e, score->tensor.type, negates ? -0.0 : 1);
    struct slot *other = emit(e, "Sub", OPERANDS(whole, score));
    struct slot *pair =
        emit_with(e, "Concat", OPERANDS(other, score), SETTINGS(int_attr("axis", 1)));
    const bool is_softmax = transform == TRANSFORM_SOFTMAX || transform == TRANSFORM_SOFTMAX_ZERO;
    return is_softmax ? pair : emit_any_transform(e, pair, transform);
}

struct slot *emit_highest(struct emitter *e, struct slot *scores)
{
    return emit_with(e, "ArgMax", OPERANDS(scores),
                     SETTINGS(int_attr("axis", 1), int_attr("keepdims", 0)));
}

struct slot *emit_is_above(struct emitter *e, struct slot *score, double threshold)
{
    struct slot *column = emit_cast(e, with_number(e, "Greater", score, threshold), DT_I64);
    return emit(e, "Squeeze", OPERANDS(column, emit_one_int(e, 1)));
}

void finish_classifier(struct emitter *e, struct layer_draft *draft, const struct tensor *labels,
                       struct slot *winners, struct slot *scores)
{
    draft->outputs[0] = emit(e, "Gather", OPERANDS(emit_list(e, labels, labels->type), winners));
    if (draft->output_count > 1)
        draft->outputs[1] = scores;
}

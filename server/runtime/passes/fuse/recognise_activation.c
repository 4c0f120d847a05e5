/* Exporters spell GELU, Swish and HardSwish out in arithmetic, each in its own order. All of these
 * are polynomials in x and in one function f of a polynomial in x, so the layers are multiplied out
 * and the coefficients compared. Results change by rounding. */
#include "runtime/passes/match.h"

enum { X_POWERS = 4, F_POWERS = 2, MOST_STEPS = 24 };

struct polynomial {
    double of[F_POWERS][X_POWERS];
};

struct expansion {
    struct match match;
    struct slot *x;
    const struct layer *function;
    struct polynomial argument; /* of the function */
    int steps;
};

static bool multiply(const struct polynomial *a, const struct polynomial *b,
                     struct polynomial *product)
{
    struct polynomial result = {0};
    for (int i = 0; i < F_POWERS * X_POWERS; i++) {
        for (int j = 0; j < F_POWERS * X_POWERS; j++) {
            const int f = i / X_POWERS + j / X_POWERS;
            const int x = i % X_POWERS + j % X_POWERS;
            const double term =
                a->of[i / X_POWERS][i % X_POWERS] * b->of[j / X_POWERS][j % X_POWERS];
            if (term == 0)
                continue;
            if (f >= F_POWERS || x >= X_POWERS)
                return false;
            result.of[f][x] += term;
        }
    }
    *product = result;
    return true;
}

static bool expand(struct expansion *e, struct slot *slot, struct polynomial *result);

static bool is_function(const struct op *op)
{
    return op == &op_erf || op == &op_tanh || op == &op_sigmoid || op == &op_hard_sigmoid ||
           op == &op_clip;
}

static bool is_arithmetic(const struct op *op)
{
    return op == &op_add || op == &op_mul || op == &op_div || op == &op_pow;
}

static bool expand_layer(struct expansion *e, const struct layer *layer, struct polynomial *result)
{
    const struct op *op = layer->node.op;
    if (!match_producer(&e->match, layer->outputs, op))
        return false;
    if (is_function(op)) {
        if (e->function)
            return false;
        e->function = layer;
        *result = (struct polynomial){.of[1][0] = 1};
        return expand(e, layer_source(layer, 0), &e->argument);
    }
    struct polynomial a;
    struct polynomial b;
    if (!expand(e, layer_source(layer, 0), &a) || !expand(e, layer_source(layer, 1), &b))
        return false;
    if (op == &op_mul)
        return multiply(&a, &b, result);
    if (op == &op_add) {
        for (int f = 0; f < F_POWERS; f++)
            for (int x = 0; x < X_POWERS; x++)
                result->of[f][x] = a.of[f][x] + b.of[f][x];
        return true;
    }
    double number;
    if (!slot_scalar(layer_source(layer, 1), &number) || number == 0)
        return false;
    if (op == &op_div)
        return multiply(&a, &(struct polynomial){.of[0][0] = 1 / number}, result);
    return (number == 2 || number == 3) && multiply(&a, &a, result) &&
           (number == 2 || multiply(result, &a, result));
}

/* Expands a slot into a polynomial. x is recognised as the only tensor with several readers. */
static bool expand(struct expansion *e, struct slot *slot, struct polynomial *result)
{
    *result = (struct polynomial){0};
    if (++e->steps > MOST_STEPS)
        return false;
    if (slot_scalar(slot, &result->of[0][0]))
        return isfinite(result->of[0][0]);
    const struct op *op = slot->layer->node.op;
    if (slot_has_one_use(slot))
        return (is_arithmetic(op) || is_function(op)) && expand_layer(e, slot->layer, result);
    e->x = e->x ? e->x : slot;
    result->of[0][1] = 1;
    return e->x == slot;
}

/* Within a few roundings to the model's type. A constant further off makes another function. */
static bool near(const struct expansion *e, double value, double wanted)
{
    const enum dtype type = e->x->tensor.type;
    const double tolerance = type == DT_F16 ? 0x1p-10 : type == DT_BF16 ? 0x1p-7 : 1e-6;
    return fabs(value - wanted) <= tolerance * fabs(wanted);
}

static bool is_near(const struct expansion *e, const struct polynomial *actual,
                    struct polynomial wanted)
{
    for (int f = 0; f < F_POWERS; f++)
        for (int x = 0; x < X_POWERS; x++)
            if (!near(e, actual->of[f][x], wanted.of[f][x]))
                return false;
    return true;
}

static bool is_gelu(const struct expansion *e, const struct polynomial *whole)
{
    const double root = M_SQRT1_2 * M_2_SQRTPI; /* sqrt(2 / pi) */
    if (!is_near(e, whole, (struct polynomial){{{0, 0.5}, {0, 0.5}}}))
        return false;
    if (e->function->node.op == &op_erf)
        return is_near(e, &e->argument, (struct polynomial){{{0, M_SQRT1_2}}});
    return e->function->node.op == &op_tanh &&
           is_near(e, &e->argument, (struct polynomial){{{0, root, 0, root * 0.044715}}});
}

/* The formula is `gain` x f(`offset` + `slope` x). */
static bool is_gated(const struct expansion *e, const struct polynomial *whole, double gain,
                     double offset, double slope)
{
    return is_near(e, whole, (struct polynomial){.of[1][1] = gain}) &&
           is_near(e, &e->argument, (struct polynomial){{{offset, slope}}});
}

static bool is_swish(const struct expansion *e, const struct polynomial *whole)
{
    const double slope = e->argument.of[0][1];
    return e->function->node.op == &op_sigmoid && slope > 0x1p-10 && slope < 0x1p10 &&
           is_gated(e, whole, 1, 0, slope);
}

static bool is_hard_swish(const struct expansion *e, const struct polynomial *whole)
{
    const struct node *n = &e->function->node;
    if (n->op == &op_hard_sigmoid)
        return near(e, attr_float(n, "alpha", 0.2F), 1 / 6.0) &&
               attr_float(n, "beta", 0.5F) == 0.5F && is_gated(e, whole, 1, 0, 1);
    double low;
    double high;
    return n->op == &op_clip && slot_scalar(layer_source(e->function, 1), &low) &&
           slot_scalar(layer_source(e->function, 2), &high) && low == 0 && high > 0 &&
           is_gated(e, whole, 1 / high, high / 2, high / 6);
}

static const struct op *operator_for(const struct expansion *e, const struct polynomial *whole)
{
    if (is_gelu(e, whole))
        return &op_gelu;
    if (is_swish(e, whole))
        return &op_swish;
    return is_hard_swish(e, whole) ? &op_hard_swish : NULL;
}

static enum rewrite recognise_activation(struct pass_context *context, struct layer *last)
{
    if (last->node.op != &op_mul && last->node.op != &op_div)
        return REWRITE_NO_MATCH;
    struct expansion e = {0};
    struct polynomial whole;
    if (!expand_layer(&e, last, &whole) || !e.function || !e.x ||
        !shape_equal(&e.x->tensor.shape, &last->outputs->tensor.shape))
        return REWRITE_NO_MATCH;
    const struct op *op = operator_for(&e, &whole);
    if (!op)
        return REWRITE_NO_MATCH;
    struct layer *fused = match_replace(context, &e.match, last, op, &e.x, 1);
    if (fused && op == &op_swish)
        return done_if(set_float(context, fused, "alpha", e.argument.of[0][1]));
    const struct attr by_tanh = {"approximate", ATTR_STRING, .s = "tanh"};
    return done_if(fused && (e.function->node.op != &op_tanh ||
                             layer_set_attr(context->graph, fused, &by_tanh, context->err)));
}

const struct pass pass_recognise_activation = {.name = "recognise-activation",
                                               .rewrite = recognise_activation};

/* Activation functions, and the gated units that multiply one by a second input. */
#include "ops/elementwise/map.h"

enum { MAX_SETTINGS = 2 };

struct reference_activation {
    block_fn *run;
    /* `settings` has the operator's attributes in the record's order; a string as its choice. */
    double (*apply)(double x, const double *settings);
    float defaults[MAX_SETTINGS];
};

static void read_settings(const struct node *n, double *settings)
{
    const struct reference_activation *activation = n->op->detail;
    const struct attr_spec *specs = n->op->attrs;
    for (int i = 0; specs && i < MAX_SETTINGS && specs[i].name; i++)
        settings[i] = specs[i].kind == ATTR_STRING
                          ? (double)attr_choice(n, specs[i].name)
                          : attr_float(n, specs[i].name, activation->defaults[i]);
}

static double activation_value(const struct node *n, double x)
{
    const struct reference_activation *activation = n->op->detail;
    double settings[MAX_SETTINGS] = {0};
    read_settings(n, settings);
    return activation->apply(x, settings);
}

static bool activation_block(const struct block *block)
{
    const struct reference_activation *activation = block->node->op->detail;
    double settings[MAX_SETTINGS] = {0};
    read_settings(block->node, settings);
    union number x[NUMBER_BLOCK];
    block_read(block, 0, DOMAIN_REAL, x);
    for (int64_t i = 0; i < block->count; i++)
        x[i].real = activation->apply(x[i].real, settings);
    if (block->node->input_count == 2) {
        union number linear[NUMBER_BLOCK];
        block_read(block, 1, DOMAIN_REAL, linear);
        for (int64_t i = 0; i < block->count; i++)
            x[i].real *= linear[i].real;
    }
    block_write(block, DOMAIN_REAL, x);
    return true;
}

static bool gated_infer(struct node *n, struct error *err)
{
    if (!shape_equal(&n->in[0]->shape, &n->in[1]->shape))
        return fail(err, ERR_INVALID, "expected input 1 to have the gate's shape %s, got %s",
                    shape_text(&n->in[0]->shape).chars, shape_text(&n->in[1]->shape).chars);
    return infer_like_input(n, err);
}

/* Unlike fmin and fmax, this keeps NaN. */
static double clamp_to_unit(double x)
{
    if (x < 0)
        return 0;
    return x > 1 ? 1 : x;
}

static double sigmoid(double x, const double *settings)
{
    (void)settings;
    return 1 / (1 + exp(-x));
}

static double hyperbolic_tangent(double x, const double *settings)
{
    (void)settings;
    /* Away from 0 nothing cancels, and exp is much quicker than tanh. */
    return fabs(x) > 0.5 ? copysign(1 - 2 / (exp(2 * fabs(x)) + 1), x) : tanh(x);
}

static double softplus(double x, const double *settings)
{
    (void)settings;
    return fmax(x, 0) + log1p(exp(-fabs(x)));
}

static double softsign(double x, const double *settings)
{
    (void)settings;
    return x / (1 + fabs(x));
}

/* x * tanh(softplus(x)), with one exponential. Past 20 the tanh rounds to 1. */
static double mish(double x, const double *settings)
{
    (void)settings;
    if (x > 20)
        return x;
    double power = exp(x);
    double term = power * (power + 2);
    return x * (term / (term + 2));
}

static double swish(double x, const double *alpha)
{
    return x * sigmoid(*alpha * x, NULL);
}

static double hard_sigmoid(double x, const double *alpha_beta)
{
    return clamp_to_unit(alpha_beta[0] * x + alpha_beta[1]);
}

static double hard_swish(double x, const double *settings)
{
    (void)settings;
    return x * clamp_to_unit(x / 6 + 0.5);
}

static double leaky_relu(double x, const double *alpha)
{
    return x < 0 ? *alpha * x : x;
}

static double thresholded_relu(double x, const double *alpha)
{
    return x > *alpha ? x : 0;
}

static double elu(double x, const double *alpha)
{
    return x < 0 ? *alpha * expm1(x) : x;
}

static double selu(double x, const double *alpha_gamma)
{
    return alpha_gamma[1] * elu(x, alpha_gamma);
}

static double celu(double x, const double *alpha)
{
    return x < 0 ? *alpha * expm1(x / *alpha) : x;
}

/* Written with erfc and the logistic function, since 1 + erf and 1 + tanh cancel below zero. */
static double gelu(double x, const double *approximate)
{
    if (*approximate == 0)
        return 0.5 * x * erfc(-x * M_SQRT1_2);
    return x * sigmoid(M_SQRT2 * M_2_SQRTPI * (x + 0.044715 * x * x * x), NULL);
}

static double shrink(double x, const double *bias_lambda)
{
    if (x < -bias_lambda[1])
        return x + bias_lambda[0];
    return x > bias_lambda[1] ? x - bias_lambda[0] : 0;
}

/* The standard's definition casts both attributes to the input's type. */
static bool shrink_block(const struct block *block)
{
    enum domain domain = domain_of(block->node->in[0]);
    if (domain == DOMAIN_REAL)
        return activation_block(block);
    int64_t settings[MAX_SETTINGS];
    double reals[MAX_SETTINGS] = {0};
    read_settings(block->node, reals);
    tensor_write(&(struct tensor){.type = DT_I64, .data = settings}, 0, MAX_SETTINGS, reals);
    uint64_t bias = (uint64_t)settings[0];
    union number x[NUMBER_BLOCK];
    block_read(block, 0, domain, x);
    for (int64_t i = 0; i < block->count; i++) {
        double value = domain == DOMAIN_SIGNED ? (double)x[i].whole : (double)x[i].bits;
        if (value < -reals[1])
            x[i].bits += bias;
        else
            x[i].bits = value > reals[1] ? x[i].bits - bias : 0;
    }
    block_write(block, domain, x);
    return true;
}

#define RULE(...) (&(const struct reference_activation){__VA_ARGS__})
#define ACTIVATION(name, ...)                                                                      \
    ELEMENTWISE(name, TYPES_FLOAT, RULE(activation_block, __VA_ARGS__)), ONE_OPERAND,              \
        .value = activation_value
#define GATED(name, ...)                                                                           \
    ELEMENTWISE(name, TYPES_FLOAT, RULE(activation_block, __VA_ARGS__)), TWO_OPERANDS,             \
        .flags = OP_ELEMENTWISE, .infer = gated_infer
#define ALPHA .attrs = ATTRS({"alpha", ATTR_FLOAT})
#define APPROXIMATE .attrs = ATTRS({"approximate", ATTR_STRING, false, CHOICES("none", "tanh")})

const struct op op_sigmoid = {ACTIVATION("Sigmoid", sigmoid)};
const struct op op_tanh = {ACTIVATION("Tanh", hyperbolic_tangent)};
const struct op op_softplus = {ACTIVATION("Softplus", softplus)};
const struct op op_softsign = {ACTIVATION("Softsign", softsign)};
const struct op op_mish = {ACTIVATION("Mish", mish)};
const struct op op_hard_swish = {ACTIVATION("HardSwish", hard_swish)};
const struct op op_swish = {ACTIVATION("Swish", swish, {1}), ALPHA};
const struct op op_leaky_relu = {ACTIVATION("LeakyRelu", leaky_relu, {0.01F}), ALPHA};
const struct op op_thresholded_relu = {ACTIVATION("ThresholdedRelu", thresholded_relu, {1}), ALPHA};
const struct op op_elu = {ACTIVATION("Elu", elu, {1}), ALPHA};
const struct op op_celu = {ACTIVATION("Celu", celu, {1}), ALPHA};
const struct op op_gelu = {ACTIVATION("Gelu", gelu), APPROXIMATE};
const struct op op_geglu = {GATED("GeGLU", gelu), APPROXIMATE};
const struct op op_swiglu = {GATED("SwiGLU", swish, {1}), ALPHA};
const struct op op_hard_sigmoid = {
    ACTIVATION("HardSigmoid", hard_sigmoid, {0.2F, 0.5F}),
    .attrs = ATTRS({"alpha", ATTR_FLOAT}, {"beta", ATTR_FLOAT}),
};
const struct op op_selu = {
    ACTIVATION("Selu", selu, {1.67326319F, 1.05070102F}),
    .attrs = ATTRS({"alpha", ATTR_FLOAT}, {"gamma", ATTR_FLOAT}),
};
const struct op op_shrink = {
    ELEMENTWISE("Shrink", TYPES_NUMBER, RULE(shrink_block, shrink, {0, 0.5F})),
    ONE_OPERAND,
    .attrs = ATTRS({"bias", ATTR_FLOAT}, {"lambd", ATTR_FLOAT}),
};

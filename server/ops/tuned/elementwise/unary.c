/* Activations and other functions of one element. */
#include <math.h>

#include "ops/tensor/codec.h"
#include "ops/tuned/elementwise/activation.h"

struct tuned_unary {
    const struct op *op;
    const char *name;
    size_t kernel;     /* offset in struct kernels */
    int cost;          /* relative to a copy */
    float alpha, beta; /* unless attributes of those names say otherwise */
};

static const struct tuned_unary unaries[] = {
    {&op_abs, NAMED_KERNEL(absolute), 1},
    {&op_acos, NAMED_KERNEL(arc_cosine), 4},
    {&op_asin, NAMED_KERNEL(arc_sine), 4},
    {&op_atan, NAMED_KERNEL(arc_tangent), 4},
    {&op_celu, NAMED_KERNEL(celu), 3, 1},
    {&op_clip, NAMED_KERNEL(clamp), 1, -INFINITY, INFINITY},
    {&op_cos, NAMED_KERNEL(cosine), 4},
    {&op_elu, NAMED_KERNEL(elu), 3, 1},
    {&op_erf, NAMED_KERNEL(error_function), 4},
    {&op_exp, NAMED_KERNEL(exponential), 2},
    {&op_gelu, NAMED_KERNEL(gelu), 4},
    {&op_hard_sigmoid, NAMED_KERNEL(hard_sigmoid), 1, 0.2F, 0.5F},
    {&op_hard_swish, NAMED_KERNEL(hard_swish), 1},
    {&op_leaky_relu, NAMED_KERNEL(leaky_relu), 1, 0.01F},
    {&op_log, NAMED_KERNEL(logarithm), 4},
    {&op_mish, NAMED_KERNEL(mish), 4},
    {&op_neg, NAMED_KERNEL(negate), 1},
    {&op_pow, NAMED_KERNEL(square), 1},
    {&op_reciprocal, NAMED_KERNEL(reciprocal), 1},
    {&op_relu, NAMED_KERNEL(clamp), 1, 0, INFINITY},
    {&op_selu, NAMED_KERNEL(selu), 3, 1.67326319F, 1.05070102F},
    {&op_sigmoid, NAMED_KERNEL(sigmoid), 3},
    {&op_sin, NAMED_KERNEL(sine), 4},
    {&op_softplus, NAMED_KERNEL(softplus), 4},
    {&op_softsign, NAMED_KERNEL(softsign), 2},
    {&op_sqrt, NAMED_KERNEL(square_root), 2},
    {&op_swish, NAMED_KERNEL(swish), 3, 1},
    {&op_tanh, NAMED_KERNEL(hyperbolic_tangent), 3},
    {&op_thresholded_relu, NAMED_KERNEL(thresholded_relu), 1, 1},
};

static const struct tuned_unary gelu_by_tanh = {&op_gelu, NAMED_KERNEL(gelu_tanh), 4};

static const struct tuned_unary *unary_of(const struct op *op)
{
    for (size_t i = 0; i < COUNT_OF(unaries); i++)
        if (unaries[i].op == op)
            return &unaries[i];
    return NULL;
}

static const struct tuned_unary *unary_for(const struct node *n)
{
    return n->op == &op_gelu && attr_choice(n, "approximate") != 0 ? &gelu_by_tanh
                                                                   : unary_of(n->op);
}

static struct activation function_of(const struct kernels *kernels, const struct node *n)
{
    const struct tuned_unary *unary = unary_for(n);
    return (struct activation){KERNEL_AT(unary_kernel, kernels, unary->kernel),
                               attr_float(n, "alpha", unary->alpha),
                               attr_float(n, n->op == &op_selu ? "gamma" : "beta", unary->beta)};
}

struct activation activation_of(const struct kernels *kernels, const struct node *n)
{
    const struct node *activation = n->epilogue.activation;
    return activation ? function_of(kernels, activation) : (struct activation){0};
}

struct unary_call {
    const struct kernels *kernels;
    unary_kernel *kernel;
    struct unary_job job; /* for the whole tensor */
    size_t tiles;
};

static void any_power(const struct unary_job *job)
{
    for (size_t i = 0; i < job->count; i++)
        job->output[i] = powf(job->input[i], job->alpha);
}

static void fill_with_nan(const struct unary_job *job)
{
    for (size_t i = 0; i < job->count; i++)
        job->output[i] = NAN;
}

static float scalar_input(const struct node *n, int index, float fallback)
{
    const struct tensor *input = node_input(n, index);
    return input ? (float)tensor_get(input, 0) : fallback;
}

/* Clip and Pow have their parameters as inputs, which may change with the request. */
static void read_parameters(const struct node *n, struct unary_call *call)
{
    struct unary_job *job = &call->job;
    job->alpha = scalar_input(n, 1, job->alpha);
    job->beta = scalar_input(n, 2, job->beta);
    if (n->op == &op_pow && job->alpha != 2)
        call->kernel = job->alpha == 3 ? call->kernels->cube : any_power;
    if (n->op == &op_clip && (isnan(job->alpha) || isnan(job->beta)))
        call->kernel = fill_with_nan;
}

static void run_tile(const void *context, size_t tile, void *scratch)
{
    (void)scratch;
    const struct unary_call *call = context;
    struct unary_job job = call->job;
    const struct range part = range_part_in_units(job.count, CACHE_LINE, call->tiles, tile);
    job.input += part.first;
    job.output += part.first;
    job.count = part.end - part.first;
    call->kernel(&job);
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    (void)err;
    struct unary_call call = *(const struct unary_call *)state;
    call.job.input = d->node.in[0]->data;
    call.job.output = d->node.out[0]->data;
    read_parameters(&d->node, &call);
    team_run(d->team, call.tiles, run_tile, &call);
    return true;
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    const struct tuned_unary *unary = unary_for(n);
    const struct activation function = function_of(kernels, n);
    const size_t count = tensor_count(n->out[0]);
    struct unary_call call = {
        .kernels = kernels,
        .kernel = function.kernel,
        .job = {.count = count, .alpha = function.alpha, .beta = function.beta},
        .tiles = tiles_for((double)count * unary->cost * ELEMENT_WORK, preparation->threads,
                           divide_up(count, CACHE_LINE)),
    };
    workload->kernel = n->op == &op_pow ? "power" : unary->name;
    return set_run(preparation, workload, run, &call, sizeof call, err);
}

static bool covers(const struct op *op)
{
    return unary_of(op) != NULL;
}

static const char *declines(const struct node *n)
{
    if (n->op == &op_celu && !(attr_float(n, "alpha", 1) > 0 && attr_float(n, "alpha", 1) < 1e6F))
        return "the tuned kernel takes only a modest positive alpha";
    if (n->op != &op_pow)
        return unless_fp32(n, 0);
    const struct tensor *exponent = n->in[1];
    if (tensor_count(exponent) != 1)
        return "the tuned kernel takes only one exponent";
    if (!dtype_in(exponent->type, TYPES_INDEX))
        return unless_fp32(n, 0);
    /* Rounding a large integer could change its parity, and so the sign of a power. */
    if (!tensor_is_constant(exponent) || fabs(tensor_get(exponent, 0)) > 0x1p24)
        return "the tuned kernel takes an integer exponent only if it is a small constant";
    return unless_fp32(n, INPUT_BIT(1));
}

const struct family family_unary = {declines, prepare, .covers = covers};

#include "bounds.h"

#include <float.h>

#include "ops/nn/conv_chain.h"
#include "ops/nn/fused_attention.h"
#include "ops/quant/block_weights.h"
#include "ops/tensor/codec.h"

enum { CHAIN_TERMS = 144 + 49 + 70, BILINEAR_TERMS = 4 };

static bool is_attention(const struct op *op)
{
    return op == &op_attention || op == &op_fused_attention;
}

bool makes_products(const struct node *n)
{
    return n->op == &op_conv || n->op == &op_conv_transpose || n->op == &op_conv_chain ||
           n->op == &op_gemm || n->op == &op_matmul || is_attention(n->op) ||
           op_multiplies_blocks(n->op);
}

static bool stages_activate(const struct node *n)
{
    bool found = false;
    for (int i = 0; n->stages && i < CHAIN_STAGES; i++)
        found |= n->stages[i] && n->stages[i]->epilogue.activation;
    return found;
}

bool is_exact_on_whole_numbers(const struct trial *t)
{
    const struct node *n = &t->node;
    if (n->epilogue.activation || stages_activate(n) || n->op == &op_scaled_matmul_integer ||
        (n->op == &op_gemm && attr_float(n, "alpha", 1) != 1))
        return false;
    struct block_product_shape blocks;
    if (op_multiplies_blocks(n->op) && block_product_resolve(n, &blocks, IGNORE_ERROR))
        return !blocks.input_block && format_is_integer(block_format_of(blocks.weights.format));
    return t->tolerance.terms > 0 || n->op == &op_conv_chain;
}

/* What an approximated function of x may add. Its absolute error shrinks with x, unless the result
 * does not. */
static double function_error(const struct tolerance *tolerance, double x, double result)
{
    if (!tolerance->relative && !tolerance->absolute)
        return 0;
    return tolerance->relative * fabs(result) +
           tolerance->absolute * fmin(1, fmax(fabs(x), fabs(result))) + FLT_TRUE_MIN;
}

static void bound_sums(struct trial *t, struct team *team, const struct tensor *expected,
                       int64_t terms, double *bounds)
{
    const struct tensor *magnitudes = run_on_magnitudes(t, team, UINT32_MAX);
    for (int64_t i = tensor_count(expected) - 1; i >= 0; i--) {
        const double magnitude = tensor_get(magnitudes, i);
        bounds[i] = function_error(&t->tolerance, magnitude, tensor_get(expected, i));
        /* After one huge term, every rounding is as large as it can be. An infinite sum has none,
         * and the epilogue may make it finite. */
        if (isfinite(magnitude) && magnitude > 0)
            bounds[i] += (2 * rounding_share(terms) + t->tolerance.inner_rounding) * magnitude +
                         FLT_TRUE_MIN;
        /* A sigmoid between stages makes something of nothing. */
        if (stages_activate(&t->node))
            bounds[i] += t->tolerance.absolute + t->tolerance.inner_rounding;
    }
}

/* A weighted mean of the values. Rounding a score changes its weight by as much, relatively. */
static void bound_attention(struct trial *t, struct team *team, double *bounds)
{
    const struct tensor *magnitudes = run_on_magnitudes(t, team, INPUT_BIT(FUSED_V));
    for (int64_t i = tensor_count(magnitudes) - 1; i >= 0; i--)
        bounds[i] = (32 * FLT_EPSILON + t->tolerance.inner_rounding) * tensor_get(magnitudes, i);
}

/* The index of the elements that are normalised together with one. */
static int64_t norm_unit(const struct node *n, int64_t index)
{
    const int64_t length = tensor_count(n->in[1]);
    if (n->op == &op_layer_normalization || n->op == &op_rms_normalization)
        return index / length;
    const int64_t groups = attr_int(n, "num_groups", length);
    const int64_t image = index / (tensor_count(n->in[0]) / n->in[0]->shape.dims[0]);
    return image * groups + index % length / (length / groups);
}

/* The mean and the deviation are off by a few roundings of the unit's largest deviation. */
static void bound_norm(struct trial *t, const struct tensor *expected, double *bounds)
{
    const struct node *n = &t->node;
    const int64_t count = tensor_count(expected);
    struct unit {
        double count, sum, squares, largest;
    } *units = arena_array(&t->arena, count, sizeof *units);
    REQUIRE(units);
    for (int64_t i = 0; i < count; i++) {
        units[norm_unit(n, i)].count++;
        units[norm_unit(n, i)].sum += n->op == &op_rms_normalization ? 0 : tensor_get(n->in[0], i);
    }
    for (int64_t i = 0; i < count; i++) {
        struct unit *unit = &units[norm_unit(n, i)];
        const double deviation = fabs(tensor_get(n->in[0], i) - unit->sum / unit->count);
        unit->squares += deviation * deviation;
        unit->largest = fmax(unit->largest, deviation);
    }
    const double epsilon = attr_float(n, "epsilon", 1e-5F);
    const int64_t length = tensor_count(n->in[1]);
    for (int64_t i = 0; i < count; i++) {
        const struct unit *unit = &units[norm_unit(n, i)];
        const double factor =
            fabs(tensor_get(n->in[1], i % length)) / sqrt(unit->squares / unit->count + epsilon);
        const double bias = node_input(n, 2) ? fabs(tensor_get(n->in[2], i % length)) : 0;
        bounds[i] = 16 * FLT_EPSILON * (unit->largest * factor + bias) +
                    2 * FLT_TRUE_MIN * (1 + factor + unit->largest);
    }
}

static double bound_element(const struct trial *t, const struct tensor *expected, int64_t index)
{
    const struct node *n = &t->node;
    const double result = tensor_get(expected, index);
    /* Taking off the maximum rounds the exponent, which becomes a relative error. */
    if (n->op == &op_softmax && !expected->quant)
        return result > 0 ? (8 - log(result)) * FLT_EPSILON * result + FLT_TRUE_MIN : FLT_TRUE_MIN;
    if ((n->op->flags & OP_ELEMENTWISE) && tensor_count(n->in[0]) == tensor_count(expected))
        return function_error(&t->tolerance, tensor_get(n->in[0], index), result);
    /* LogSoftmax's sum and a recurrent cell's gates have a term of 1, whatever their inputs. */
    return t->tolerance.relative * fabs(result) + t->tolerance.absolute;
}

const double *error_bounds(struct trial *t, struct team *team, const struct tensor *expected)
{
    const struct op *op = t->node.op;
    double *bounds = arena_array(&t->arena, tensor_count(expected), sizeof *bounds);
    REQUIRE(bounds);
    if (t->tolerance.terms > 0)
        bound_sums(t, team, expected, t->tolerance.terms, bounds);
    else if (op == &op_conv_chain || op == &op_resize)
        bound_sums(t, team, expected, op == &op_resize ? BILINEAR_TERMS : CHAIN_TERMS, bounds);
    else if (is_attention(op))
        bound_attention(t, team, bounds);
    else if (op == &op_layer_normalization || op == &op_rms_normalization ||
             op == &op_group_normalization || op == &op_instance_normalization)
        bound_norm(t, expected, bounds);
    else
        for (int64_t i = tensor_count(expected) - 1; i >= 0; i--)
            bounds[i] = bound_element(t, expected, i);
    return bounds;
}

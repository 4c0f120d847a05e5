/* Functions of one element. */
#include "ops/tuned/kernels/functions.h"

typedef vec formula(vec x, float alpha, float beta);

INLINE void map(const struct unary_job *job, formula *apply)
{
    const struct unary_job j = *job;
    size_t at = 0;
    for (; at + LANES <= j.count; at += LANES)
        vec_store(j.output + at, apply(vec_load(j.input + at), j.alpha, j.beta));
    if (at < j.count) {
        vec x = vec_load_part(j.input + at, j.count - at);
        vec_store_part(j.output + at, apply(x, j.alpha, j.beta), j.count - at);
    }
}

/* Defines a kernel by its formula in x, alpha and beta. */
#define UNARY(name, expression)                                                                    \
    INLINE vec name##_formula(vec x, float alpha, float beta)                                      \
    {                                                                                              \
        (void)alpha;                                                                               \
        (void)beta;                                                                                \
        return (expression);                                                                       \
    }                                                                                              \
    void KERNEL(name)(const struct unary_job *job)                                                 \
    {                                                                                              \
        map(job, name##_formula);                                                                  \
    }

INLINE vec ramp(vec x, float slope, float offset)
{
    return vec_clamp(vec_fma(x, vec_splat(slope), vec_splat(offset)), 0, 1);
}

/* tanh(softplus(x)), with one exponential. Past 20 it rounds to 1. */
INLINE vec mish_share(vec x)
{
    vec power = vec_exp(vec_at_most(x, vec_splat(20)));
    vec term = power * (power + 2.0F);
    return term / (term + 2.0F);
}

INLINE vec elu_of(vec x, float alpha)
{
    return vec_select(x < 0.0F, (vec_expm1_of_negative(-vec_abs(x)) * alpha), x);
}

UNARY(absolute, vec_abs(x))
UNARY(arc_cosine, vec_acos(x))
UNARY(arc_sine, vec_asin(x))
UNARY(arc_tangent, vec_atan(x))
UNARY(celu, vec_select(x < 0.0F, elu_of(x / alpha, alpha), x))
UNARY(clamp, vec_clamp(x, alpha, beta))
UNARY(cosine, vec_sine(x, 0.5F))
UNARY(cube, (x * x) * x)
UNARY(elu, elu_of(x, alpha))
UNARY(error_function, vec_erf(x))
UNARY(exponential, vec_exp(x))
UNARY(hard_sigmoid, ramp(x, alpha, beta))
UNARY(hard_swish, ramp(x, 1 / 6.0F, 0.5F) * x)
UNARY(hyperbolic_tangent, vec_tanh(x))
UNARY(leaky_relu, vec_select(x < 0.0F, (x * alpha), x))
UNARY(logarithm, vec_log(x))
UNARY(mish, mish_share(x) * x)
UNARY(negate, -x)
UNARY(reciprocal, 1.0F / x)
UNARY(selu, elu_of(x, alpha) * beta)
UNARY(sigmoid, vec_sigmoid(x))
UNARY(sine, vec_sine(x, 0))
UNARY(softplus, vec_at_least(x, vec_zero()) + vec_log1p_of_share(vec_exp_of_negative(-vec_abs(x))))
UNARY(softsign, x / (vec_abs(x) + 1.0F))
UNARY(square, (x * x))
UNARY(square_root, vec_sqrt(x))
UNARY(thresholded_relu, vec_select(x > alpha, x, vec_zero()))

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

/* The share of a standard normal distribution that is below x. */
INLINE vec normal_below(vec x)
{
    vec tail = vec_exp_of_negative(log_erfc(vec_abs(x) * 0.70710678F)) * 0.5F;
    return vec_select(x < 0.0F, tail, 1.0F - tail);
}

/* Its usual approximation by tanh, as (1 + tanh(u)) / 2 = sigmoid(2u). */
INLINE vec normal_below_by_tanh(vec x)
{
    const float twice_root = 1.59576912F; /* 2 sqrt(2 / pi) */
    return vec_sigmoid(x *
                       vec_fma(x * x, vec_splat(twice_root * 0.044715F), vec_splat(twice_root)));
}

/* tanh(softplus(x)), with one exponential. Past 20 it rounds to 1. */
INLINE vec mish_share(vec x)
{
    vec power = vec_exp(vec_at_most(x, vec_splat(20)));
    vec term = power * (power + 2.0F);
    return term / (term + 2.0F);
}

UNARY(absolute, vec_abs(x))
UNARY(clamp, vec_clamp(x, alpha, beta))
UNARY(cosine, vec_sine(x, 0.5F))
UNARY(cube, (x * x) * x)
UNARY(elu, vec_select(x < 0.0F, (vec_expm1_of_negative(-vec_abs(x)) * alpha), x))
UNARY(error_function, vec_erf(x))
UNARY(exponential, vec_exp(x))
UNARY(gelu, normal_below(x) * x)
UNARY(gelu_tanh, normal_below_by_tanh(x) * x)
UNARY(hard_sigmoid, ramp(x, alpha, beta))
UNARY(hard_swish, ramp(x, 1 / 6.0F, 0.5F) * x)
UNARY(hyperbolic_tangent, vec_tanh(x))
UNARY(leaky_relu, vec_select(x < 0.0F, (x * alpha), x))
UNARY(mish, mish_share(x) * x)
UNARY(negate, -x)
UNARY(reciprocal, 1.0F / x)
UNARY(sigmoid, vec_sigmoid(x))
UNARY(sine, vec_sine(x, 0))
UNARY(softplus, vec_at_least(x, vec_zero()) + vec_log1p_of_share(vec_exp_of_negative(-vec_abs(x))))
UNARY(square, (x * x))
UNARY(square_root, vec_sqrt(x))
UNARY(swish, vec_sigmoid((x * alpha)) * x)

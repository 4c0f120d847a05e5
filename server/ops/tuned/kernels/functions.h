/* Elementary functions of vectors. Each is within 4e-7 of the true value, relatively, unless that
 * is subnormal. NaN gives NaN. The polynomials are minimax fits. */
#pragma once

#include "ops/tuned/kernels/vector.h"

/* The highest power comes first. */
INLINE vec polynomial(vec x, const float *coefficients, size_t count)
{
    vec value = vec_splat(coefficients[0]);
    UNROLL
    for (size_t i = 1; i < count; i++)
        value = vec_fma(value, x, vec_splat(coefficients[i]));
    return value;
}

/* exp(x) * 2^shift = power * (1 + fraction) */
struct exponential {
    vec power, fraction;
};

/* `power` is 0 if it is too small for a normal float. If it is too large, its exponent overflows
 * into the sign bit. */
INLINE struct exponential exp_split(vec x, float shift)
{
    static const float tail[] = {0.00138823956F, 0.00836718082F, 0.041667223F, 0.16666539F,
                                 0.49999997F};
    /* Adding this rounds to an integer, and leaves its biased exponent in the low bits. */
    const float rounder = 0x1.8p23F + 127 + shift;
    x = vec_at_least(x, vec_splat(-(127 + shift) * (float)M_LN2));
    vec rounded = vec_fma(x, vec_splat(1.44269504F), vec_splat(rounder));
    vec n = rounded - rounder;
    /* ln 2 is in two parts, so that n times the first is exact. */
    vec r = vec_fma(n, vec_splat(-0x1.62e4p-1F), x);
    r = vec_fma(n, vec_splat(-0x1.7f7d1cp-20F), r);
    return (struct exponential){(vec)((uvec)rounded << 23),
                                vec_fma(r * r, polynomial(r, tail, COUNT_OF(tail)), r)};
}

/* A subnormal result is formed this many powers of two higher, and rounded once on the way down. */
enum { EXP_SHIFT = 32 };

INLINE vec vec_exp_of_negative(vec x)
{
    struct exponential e = exp_split(x, EXP_SHIFT);
    return vec_fma(e.power, e.fraction, e.power) * 0x1p-32F;
}

/* exp(x) - 1, without the cancellation near 0. */
INLINE vec vec_expm1_of_negative(vec x)
{
    struct exponential e = exp_split(x, 0);
    return vec_fma(e.power, e.fraction, e.power - 1.0F);
}

INLINE vec vec_exp(vec x)
{
    /* The largest results need the power 2^128, so positive ones are formed at half their size. */
    ivec positive = x > 0.0F;
    struct exponential e = exp_split(vec_at_most(x, vec_splat(89.0F)), EXP_SHIFT);
    vec power = (vec)((uvec)e.power - (uvec)(positive & (EXP_SHIFT + 1) << 23));
    return vec_fma(power, e.fraction, power) *
           vec_select(positive, vec_splat(2), vec_splat(0x1p-32F));
}

INLINE vec vec_sigmoid(vec x)
{
    vec e = vec_exp_of_negative(-vec_abs(x));
    return vec_select(x < 0.0F, e, vec_splat(1)) / (e + 1.0F);
}

INLINE vec vec_tanh(vec x)
{
    vec e = vec_expm1_of_negative(vec_abs(x) * -2.0F);
    return vec_copy_sign(e / (e + 2.0F), x);
}

/* ln(1 - erf(x)) for x >= 0, as closely as erf needs it. Past 4, erf rounds to 1. */
INLINE vec log_erfc(vec x)
{
    static const float slope[] = {5.83247311e-06F, -8.7063323e-05F,  0.000526408956F,
                                  -0.0014820596F,  -1.01939559e-05F, 0.0192347523F,
                                  -0.102796145F,   -0.636617899F,    -1.12837923F};
    return x * polynomial(vec_at_most(x, vec_splat(4)), slope, COUNT_OF(slope));
}

INLINE vec vec_erf(vec x)
{
    return vec_copy_sign(vec_expm1_of_negative(log_erfc(vec_abs(x))), x);
}

/* ln(1 + x) for x from 0 to 1, as 2 atanh(x / (2 + x)). */
INLINE vec vec_log1p_of_share(vec x)
{
    static const float series[] = {2 / 13.0F, 2 / 11.0F, 2 / 9.0F, 2 / 7.0F, 2 / 5.0F, 2 / 3.0F};
    vec twice = x / vec_fma(x, vec_splat(0.5F), vec_splat(1)); /* halving could lose a subnormal */
    vec s = twice * 0.5F;
    return vec_fma(s * s * s, polynomial(s * s, series, COUNT_OF(series)), twice);
}

INLINE vec vec_log(vec x)
{
    static const float series[] = {2 / 9.0F, 2 / 7.0F, 2 / 5.0F, 2 / 3.0F};
    const int32_t root_half = 0x3F3504F3; /* the bits of sqrt(1/2) */
    /* x = 2^k (1 + f), where 1 + f is within a factor of sqrt(2) of 1. */
    const ivec tiny = x < 0x1p-126F;
    const ivec bits = ((ivec)vec_select(tiny, x * 0x1p23F, x) & INT32_MAX) - root_half;
    const vec k = vec_from_ints((bits >> 23) - (tiny & 23));
    const vec f = (vec)((bits & 0x7FFFFF) + root_half) - 1.0F;
    /* ln(1 + f) = 2 atanh(s), arranged so that its first term, f, is exact. */
    const vec s = f / (f + 2.0F);
    const vec tail = s * s * polynomial(s * s, series, COUNT_OF(series));
    const vec small = vec_fma(s, tail - f, k * 0x1.7f7d1cp-20F) + f;
    const vec value = vec_fma(k, vec_splat(0x1.62e4p-1F), small);
    const vec special =
        vec_select(x == 0.0F, vec_splat(-INFINITY), vec_select(x < 0.0F, vec_splat(NAN), x));
    return vec_select((x > 0.0F) & (x < INFINITY), value, special);
}

INLINE vec vec_atan(vec x)
{
    static const float series[] = {1 / 17.0F, -1 / 15.0F, 1 / 13.0F, -1 / 11.0F,
                                   1 / 9.0F,  -1 / 7.0F,  1 / 5.0F,  -1 / 3.0F};
    /* The angle is measured from the nearest of 0, pi / 4 and pi / 2. */
    const vec a = vec_abs(x);
    const ivec past_first = a > 0.41421356F;
    const ivec past_second = a > 2.4142135F;
    const vec one = vec_splat(1);
    const vec t = vec_select(past_second, -one, vec_select(past_first, a - one, a)) /
                  vec_select(past_second, a, vec_select(past_first, a + one, one));
    const vec base = vec_from_ints(past_first + past_second) * (float)-M_PI_4;
    return vec_copy_sign(base + vec_fma(t * t * t, polynomial(t * t, series, COUNT_OF(series)), t),
                         x);
}

/* Up to a magnitude of 1/2 it is asin(|x|), and past that acos(|x|) / 2. */
INLINE vec reduced_arc_sine(vec x)
{
    static const float series[] = {0.00976160953F, 0.0115518009F, 0.0139648438F,
                                   0.0173527644F,  0.0223721591F, 0.0303819444F,
                                   0.0446428571F,  0.075F,        1 / 6.0F};
    const vec a = vec_abs(x);
    const vec square = vec_select(a > 0.5F, (1.0F - a) * 0.5F, a * a);
    const vec sine = vec_select(a > 0.5F, vec_sqrt(square), a);
    return vec_fma(sine * square, polynomial(square, series, COUNT_OF(series)), sine);
}

INLINE vec vec_asin(vec x)
{
    const vec angle = reduced_arc_sine(x);
    return vec_copy_sign(vec_select(vec_abs(x) > 0.5F, (float)M_PI_2 - 2.0F * angle, angle), x);
}

INLINE vec vec_acos(vec x)
{
    const vec angle = reduced_arc_sine(x);
    return vec_select(vec_abs(x) > 0.5F,
                      vec_select(x < 0.0F, (float)M_PI - 2.0F * angle, 2.0F * angle),
                      (float)M_PI_2 - vec_copy_sign(angle, x));
}

/* sin(x + shift * pi) for a shift of 0 or 0.5, within 3e-7 absolutely. */
INLINE vec vec_sine(vec x, float shift)
{
    static const float series[] = {1 / 6227020800.0F, -1 / 39916800.0F, 1 / 362880.0F,
                                   -1 / 5040.0F,      1 / 120.0F,       -1 / 6.0F};
    const float rounder = 0x1.8p23F;
    const float reach = 4096;
    vec rounded = vec_fma(x, vec_splat((float)M_1_PI), vec_splat(shift)) + rounder;
    vec n = rounded - rounder - shift;
    /* pi is in three parts, so that n times each of the first two is exact. */
    vec r = vec_fma(n, vec_splat(-0x1.92p1F), x);
    r = vec_fma(n, vec_splat(-0x1.fb4p-11F), r);
    r = vec_fma(n, vec_splat(-0x1.4442d2p-23F), r);
    vec value =
        vec_copy_sign(vec_fma(r * r * r, polynomial(r * r, series, COUNT_OF(series)), r), r);
    value = (vec)((uvec)value ^ (uvec)rounded << 31);
    if (__builtin_expect(vec_total(vec_from_ints(vec_abs(x) > reach)) != 0, 0))
        for (int lane = 0; lane < LANES; lane++)
            if (fabsf(x[lane]) > reach)
                value[lane] = shift == 0 ? sinf(x[lane]) : cosf(x[lane]);
    return value;
}

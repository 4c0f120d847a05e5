/* GELU and Swish, which are x times a gate from 0 to 1. Their results are within 5e-7 relatively
 * plus 2e-7 absolutely. They follow most products of some networks, so they take several vectors in
 * step: one vector's chain of dependent operations would leave the multipliers idle. */
#include "ops/tuned/kernels/vector.h"

enum { WAYS = REGISTERS >= 32 ? 6 : 4 };

#define FOR_EACH_WAY(i) UNROLL for (size_t i = 0; i < ways; i++) /* NOLINT(*-macro-parentheses) */

/* Keeps GCC from putting a way's operations back together. */
INLINE vec in_step(vec x)
{
#if defined(__x86_64__) && !defined(PLAIN_LOOPS) && (defined(ISA_AVX2) || defined(__AVX512F__))
    __asm__ volatile("" : "+v"(x));
#endif
    return x;
}

/* The highest power comes first. */
INLINE void polynomials(vec *values, const vec *x, size_t ways, const float *coefficients,
                        size_t count)
{
    FOR_EACH_WAY (i)
        values[i] = vec_splat(coefficients[0]);
    UNROLL
    for (size_t k = 1; k < count; k++)
        FOR_EACH_WAY (i)
            values[i] = in_step(vec_fma(values[i], x[i], vec_splat(coefficients[k])));
}

/* Replaces t, from -127 to 128, with 2^t + addend. At those ends 2^t is 0 and infinity. */
INLINE void powers_of_two(vec *t, size_t ways, float addend)
{
    static const float fit[] = {0.00132647424F, 0.00967151765F, 0.0555073358F,
                                0.240222424F,   0.693147004F,   1};
    /* Adding this rounds to an integer, and leaves its biased exponent in the low bits. */
    const float rounder = 0x1.8p23F + 127;
    vec fractions[WAYS], rest[WAYS];
    FOR_EACH_WAY (i) {
        const vec rounded = t[i] + rounder;
        fractions[i] = in_step(t[i] - (rounded - rounder));
        t[i] = (vec)((uvec)rounded << 23);
    }
    polynomials(rest, fractions, ways, fit, COUNT_OF(fit));
    FOR_EACH_WAY (i)
        t[i] = vec_fma(t[i], rest[i], vec_splat(addend));
}

enum gate { GATE_NORMAL, GATE_TANH, GATE_SIGMOID };

/* The gate is the share of a standard normal distribution that is below x. */
INLINE void gate_by_normal(vec *results, const float *input, size_t ways, size_t lanes)
{
    /* log2 of the share above a positive number. It keeps falling past the range that was fitted.
     */
    static const float log_tail[] = {-1.15187015e-06F, 1.95739922e-05F, -9.42956685e-05F,
                                     -0.00035172436F,  0.00733116549F,  -0.0526689813F,
                                     -0.459157139F,    -1.15111017F,    -1};
    vec sizes[WAYS];
    FOR_EACH_WAY (i)
        sizes[i] = vec_abs(vec_load_up_to(input + i * LANES, lanes));
    polynomials(results, sizes, ways, log_tail, COUNT_OF(log_tail));
    FOR_EACH_WAY (i)
        results[i] = vec_at_least(results[i], vec_splat(-127));
    powers_of_two(results, ways, 0);
    FOR_EACH_WAY (i) {
        const vec x = vec_load_up_to(input + i * LANES, lanes);
        const vec one_if_positive = (vec)(~((ivec)x >> 31) & (ivec)vec_splat(1));
        results[i] = x * vec_abs(one_if_positive - results[i]);
    }
}

/* The gate is 1 / (1 + 2^t). GELU's approximation has one, as (1 + tanh(u)) / 2 = sigmoid(2u). */
INLINE void gate_by_sigmoid(vec *results, const float *input, size_t ways, size_t lanes,
                            enum gate gate, float alpha)
{
    const float slope = (gate == GATE_TANH ? 1.59576912F : alpha) * -(float)M_LOG2E;
    FOR_EACH_WAY (i) {
        const vec x = vec_load_up_to(input + i * LANES, lanes);
        const vec factor = gate == GATE_TANH
                               ? vec_fma(x * x, vec_splat(slope * 0.044715F), vec_splat(slope))
                               : vec_splat(slope);
        results[i] = vec_clamp(x * factor, -64, 128);
    }
    powers_of_two(results, ways, 1);
    FOR_EACH_WAY (i)
        results[i] = vec_load_up_to(input + i * LANES, lanes) / results[i];
}

INLINE void gate_vectors(const struct unary_job *job, enum gate gate, size_t at, size_t ways,
                         size_t lanes)
{
    vec results[WAYS];
    if (gate == GATE_NORMAL)
        gate_by_normal(results, job->input + at, ways, lanes);
    else
        gate_by_sigmoid(results, job->input + at, ways, lanes, gate, job->alpha);
    FOR_EACH_WAY (i)
        vec_store_up_to(job->output + at + i * LANES, results[i], lanes);
}

INLINE void gate_all(const struct unary_job *job, enum gate gate)
{
    const struct unary_job j = *job; /* a copy, so stores cannot alias it */
    size_t at = 0;
    for (; at + (size_t)WAYS * LANES <= j.count; at += (size_t)WAYS * LANES)
        gate_vectors(&j, gate, at, WAYS, LANES);
    if (WAYS > 4 && at + (size_t)4 * LANES <= j.count) {
        gate_vectors(&j, gate, at, 4, LANES);
        at += (size_t)4 * LANES;
    }
    if (at + (size_t)2 * LANES <= j.count) {
        gate_vectors(&j, gate, at, 2, LANES);
        at += (size_t)2 * LANES;
    }
    for (; at < j.count; at += LANES)
        gate_vectors(&j, gate, at, 1, j.count - at);
}

void KERNEL(gelu)(const struct unary_job *job)
{
    gate_all(job, GATE_NORMAL);
}

void KERNEL(gelu_tanh)(const struct unary_job *job)
{
    gate_all(job, GATE_TANH);
}

void KERNEL(swish)(const struct unary_job *job)
{
    gate_all(job, GATE_SIGMOID);
}

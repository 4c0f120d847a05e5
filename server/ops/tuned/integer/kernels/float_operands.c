/* Kernels that compute on dequantised integers. They round doubles where the reference does. */
#include "ops/tuned/integer/kernels/pairs.h"

enum operation { ADD, MULTIPLY, PRELU };

INLINE vec combine(enum operation operation, ivec a, double a_scale, ivec b, double b_scale)
{
    const dvec real_a = __builtin_convertvector(a, dvec) * a_scale;
    const dvec real_b = __builtin_convertvector(b, dvec) * b_scale;
    const vec result =
        __builtin_convertvector(operation == ADD ? real_a + real_b : real_a * real_b, vec);
    return operation == PRELU ? vec_select(a < 0, result, __builtin_convertvector(real_a, vec))
                              : result;
}

INLINE void arithmetic(const struct arithmetic_job *whole, enum operation operation)
{
    const struct arithmetic_job job = *whole; /* a copy, so stores cannot alias it */
    for (size_t at = 0; at < job.count; at += LANES) {
        const vec result = combine(operation, ivec_load_i16(job.a + at), job.a_scale,
                                   ivec_load_i16(job.b + at), job.b_scale);
        vec_store(job.output + at, vec_clamp(result, job.low, job.high));
    }
}

/* How far some steps are from the nearest integer, for magnitudes below 2^22. */
INLINE vec distance_from_whole(vec steps)
{
    return vec_abs(steps - round_small(steps));
}

INLINE ivec load_bytes(const uint8_t *from, bool is_signed)
{
    return is_signed ? ivec_load_i8((const int8_t *)from) : ivec_load_u8(from);
}

OUT_OF_LINE quads exact_bytes(const struct byte_arithmetic_job *job, enum operation operation,
                              const uint8_t *a, const uint8_t *b)
{
    vec steps[4];
    for (size_t v = 0; v < 4; v++)
        steps[v] =
            combine(operation, load_bytes(a + v * LANES, job->are_signed) - job->a_zero_point,
                    job->a_scale, load_bytes(b + v * LANES, job->are_signed) - job->b_zero_point,
                    job->b_scale) /
            job->output_scale;
    return steps_to_bytes(
        steps, byte_range_of(job->is_unsigned, job->zero_point, job->low, job->high), false);
}

/* A sum is estimated as a * a_factor + b * b_factor + offset, and a product as
 * (a - its zero point) * (b - its zero point) * a_factor. */
struct estimator {
    vec a_factor, b_factor, offset;
    vec a_zero_point, b_zero_point;
    struct byte_range range;
    float safe; /* the distance from a whole step below which an estimate rounds rightly */
};

INLINE quads combine_bytes(const struct byte_arithmetic_job *job, const struct estimator *e,
                           const uint8_t *a_bytes, const uint8_t *b_bytes, enum operation operation,
                           bool are_signed, bool checks)
{
    vec steps[4];
    vec farthest = vec_zero();
    UNROLL
    for (size_t v = 0; v < 4; v++) {
        const vec a = vec_from_ints(load_bytes(a_bytes + v * LANES, are_signed));
        const vec b = vec_from_ints(load_bytes(b_bytes + v * LANES, are_signed));
        steps[v] = operation == ADD ? vec_fma(a, e->a_factor, vec_fma(b, e->b_factor, e->offset))
                                    : (a - e->a_zero_point) * (b - e->b_zero_point) * e->a_factor;
        const vec distance = distance_from_whole(steps[v]);
        farthest = v == 0 ? distance : vec_at_least(farthest, distance);
    }
    if (checks && __builtin_expect(!all_lanes(farthest < e->safe), 0))
        return exact_bytes(job, operation, a_bytes, b_bytes);
    return steps_to_bytes(steps, e->range, true);
}

INLINE void byte_arithmetic(const struct byte_arithmetic_job *whole, enum operation operation,
                            bool are_signed)
{
    const struct byte_arithmetic_job job = *whole;
    const double a_steps = job.a_scale / job.output_scale;
    const double b_steps = job.b_scale / job.output_scale;
    const struct estimator estimator = {
        .a_factor = vec_splat((float)(operation == ADD ? a_steps : a_steps * job.b_scale)),
        .b_factor = vec_splat((float)b_steps),
        .offset = vec_splat((float)-(job.a_zero_point * a_steps + job.b_zero_point * b_steps)),
        .a_zero_point = vec_splat((float)job.a_zero_point),
        .b_zero_point = vec_splat((float)job.b_zero_point),
        .range = byte_range_of(job.is_unsigned, job.zero_point, job.low, job.high),
        .safe = job.doubt > 0 ? 0.5F - job.doubt : INFINITY,
    };
    size_t at = 0;
    for (; job.doubt == 0 && at + VECTOR_BYTES <= job.count; at += VECTOR_BYTES)
        quads_store(job.output + at, combine_bytes(whole, &estimator, job.a + at, job.b + at,
                                                   operation, are_signed, false));
    for (; at < job.count; at += VECTOR_BYTES) {
        const size_t rest = job.count - at;
        const uint8_t *a = job.a + at;
        const uint8_t *b = job.b + at;
        quads last[2];
        if (rest < VECTOR_BYTES) {
            last[0] = quads_load_up_to(a, rest);
            last[1] = quads_load_up_to(b, rest);
            a = (const uint8_t *)&last[0];
            b = (const uint8_t *)&last[1];
        }
        quads_store_up_to(job.output + at,
                          combine_bytes(whole, &estimator, a, b, operation, are_signed, true),
                          rest);
    }
}

void KERNEL(byte_sum)(const struct byte_arithmetic_job *job)
{
    if (job->are_signed)
        byte_arithmetic(job, ADD, true);
    else
        byte_arithmetic(job, ADD, false);
}

void KERNEL(byte_product)(const struct byte_arithmetic_job *job)
{
    if (job->are_signed)
        byte_arithmetic(job, MULTIPLY, true);
    else
        byte_arithmetic(job, MULTIPLY, false);
}

void KERNEL(round_estimates)(const struct estimates_job *whole)
{
    enum { SATURATED = 512 }; /* steps, from any zero point */
    const struct estimates_job job = *whole;
    const int32_t low = job.is_unsigned ? 0 : INT8_MIN;
    const struct byte_range range =
        byte_range_of(job.is_unsigned, job.zero_point, low, low + UINT8_MAX);
    const bool is_exact = job.doubt == 0 && job.relative_doubt == 0;
    const float ratio = job.factor / job.divisor;
    const float safe = 0.5F - job.doubt;
    size_t doubtful = 0;
    for (size_t at = 0; at < job.count; at += VECTOR_BYTES) {
        vec steps[4];
        vec distances[4];
        vec farthest = vec_zero();
        UNROLL
        for (size_t v = 0; v < 4; v++) {
            const size_t from = MIN(at + v * LANES, job.count - 1);
            vec input = vec_load_up_to(job.input + from, job.count - from);
            if (job.other)
                input = vec_fma(vec_load_up_to(job.other + from, job.count - from),
                                vec_splat(job.shares[1]), input * job.shares[0]);
            if (is_exact) {
                steps[v] = vec_at_most(input * job.factor / job.divisor, vec_splat(SATURATED));
                distances[v] = vec_zero();
                continue;
            }
            steps[v] = vec_clamp(input * ratio, -SATURATED, SATURATED);
            distances[v] = vec_fma(vec_abs(steps[v]), vec_splat(job.relative_doubt),
                                   distance_from_whole(steps[v]));
            farthest = vec_at_least(farthest, distances[v]);
        }
        quads_store_up_to(job.output + at, steps_to_bytes(steps, range, true), job.count - at);
        if (__builtin_expect(all_lanes(farthest < safe), 1))
            continue;
        float each[VECTOR_BYTES];
        UNROLL
        for (size_t v = 0; v < 4; v++)
            vec_store(each + v * LANES, distances[v]);
        for (size_t i = 0; i < MIN(VECTOR_BYTES, job.count - at); i++)
            if (each[i] >= safe)
                job.doubtful[doubtful++] = (uint32_t)(at + i);
    }
    *job.doubtful_count = doubtful;
}

void KERNEL(blend_pixels)(const struct blend_pixels_job *whole)
{
    const struct blend_pixels_job job = *whole;
    for (size_t pixel = 0; pixel < job.pixels; pixel++) {
        const struct pixel_blend *blend = &job.blends[pixel];
        const int16_t *left = job.input + blend->pixels[0] * job.channels;
        const int16_t *right = job.input + blend->pixels[1] * job.channels;
        const vec left_share = vec_splat((float)blend->shares[0]);
        const vec right_share = vec_splat((float)blend->shares[1]);
        for (size_t at = 0; at < job.channels; at += LANES)
            vec_store(job.output + pixel * job.channels + at,
                      vec_fma(vec_from_ints(ivec_load_i16(left + at)), left_share,
                              vec_from_ints(ivec_load_i16(right + at)) * right_share));
    }
}

void KERNEL(integer_add)(const struct arithmetic_job *job)
{
    arithmetic(job, ADD);
}

void KERNEL(integer_multiply)(const struct arithmetic_job *job)
{
    arithmetic(job, MULTIPLY);
}

void KERNEL(integer_prelu)(const struct arithmetic_job *job)
{
    arithmetic(job, PRELU);
}

void KERNEL(extremes)(const struct extremes_job *job)
{
    vec low = vec_splat(*job->low);
    vec high = vec_splat(*job->high);
    size_t at = 0;
    for (; at + LANES <= job->count; at += LANES) {
        low = vec_at_most(low, vec_load(job->input + at));
        high = vec_at_least(high, vec_load(job->input + at));
    }
    for (; at < job->count; at++) {
        low = vec_at_most(low, vec_splat(job->input[at]));
        high = vec_at_least(high, vec_splat(job->input[at]));
    }
    for (size_t lane = 0; lane < LANES; lane++) {
        *job->low = MIN(low[lane], *job->low);
        *job->high = MAX(high[lane], *job->high);
    }
}

void KERNEL(cast_i32)(const struct convert_job *job)
{
    const int32_t *input = job->input;
    float *output = job->output;
    const size_t count = job->count;
    size_t at = 0;
    for (; at + LANES <= count; at += LANES)
        vec_store(output + at, vec_from_ints((ivec)vec_load(input + at)));
    for (; at < count; at++)
        output[at] = (float)input[at];
}

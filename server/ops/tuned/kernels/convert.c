/* Changes of type, which match the scalar definitions bit for bit. */
#include "ops/tuned/integer/kernels/pairs.h"

/* Converts the LANES elements at an index. */
typedef void step_fn(const struct convert_job *job, size_t at);

INLINE void convert(const struct convert_job *whole, size_t input_size, size_t output_size,
                    step_fn *step)
{
    struct convert_job job = *whole;
    size_t at = 0;
    for (; at + LANES <= job.count; at += LANES)
        step(&job, at);
    const size_t rest = job.count - at;
    if (rest == 0)
        return;

    /* The last few go through padded copies. */
    vec input = vec_zero();
    vec output;
    float scales[LANES] = {0};
    int32_t zero_points[LANES] = {0};
    memcpy(&input, (const char *)job.input + at * input_size, rest * input_size);
    if (job.per_element) {
        job.scales = memcpy(scales, job.scales + at, rest * sizeof *scales);
        job.zero_points = memcpy(zero_points, job.zero_points + at, rest * sizeof *zero_points);
    }
    job.input = &input;
    job.output = &output;
    step(&job, 0);
    memcpy((char *)whole->output + at * output_size, &output, rest * output_size);
}

INLINE ivec bf16_bits(vec x)
{
    uvec bits = (uvec)x;
    uvec rounded = bits + 0x7FFF + (bits >> 16 & 1);
    return (ivec)((uvec)vec_select(vec_is_nan(x), (vec)(bits | 0x400000), (vec)rounded) >> 16);
}

INLINE vec scales_at(const struct convert_job *job, size_t at)
{
    return job->per_element ? vec_load(job->scales + at) : vec_splat(*job->scales);
}

INLINE ivec zero_points_at(const struct convert_job *job, size_t at)
{
    return job->per_element ? (ivec)vec_load(job->zero_points + at) : (ivec){0} + *job->zero_points;
}

/* a * b truncated, with the last bit set if anything was lost. */
INLINE vec product_to_odd(vec a, vec b)
{
    vec nearest = a * b;
    dvec exact = __builtin_convertvector(a, dvec) * __builtin_convertvector(b, dvec);
    vec lost = __builtin_convertvector(exact - __builtin_convertvector(nearest, dvec), vec);
    ivec inexact = lost != 0.0F;
    ivec too_large = inexact & (((ivec)lost ^ (ivec)nearest) < 0);
    return (vec)(((ivec)nearest + too_large) | (inexact & 1));
}

INLINE vec dequantize(const struct convert_job *job, size_t at, ivec stored)
{
    vec steps = vec_from_ints(stored - zero_points_at(job, at));
    return job->for_narrowing ? product_to_odd(steps, scales_at(job, at))
                              : steps * scales_at(job, at);
}

INLINE ivec quantize(const struct convert_job *job, size_t at, const float *input, float low,
                     float high)
{
    const float rounder = 0x1.8p23F; /* floats of this size are integers */
    vec steps = vec_load(input) / scales_at(job, at);
    steps = vec_select(vec_is_nan(steps), vec_zero(), vec_clamp(steps, -0x1p20F, 0x1p20F));
    vec stored = steps + rounder - rounder + vec_from_ints(zero_points_at(job, at));
    return __builtin_convertvector(vec_clamp(stored, low, high), ivec);
}

/* Defines a kernel by what it does with the vectors at `in` and `out`. */
#define CONVERT(name, from, to, action)                                                            \
    INLINE void name##_step(const struct convert_job *job, size_t at)                              \
    {                                                                                              \
        const void *in = (const char *)job->input + at * sizeof(from);                             \
        void *out = (char *)job->output + at * sizeof(to);                                         \
        (action);                                                                                  \
    }                                                                                              \
    void KERNEL(name)(const struct convert_job *job)                                               \
    {                                                                                              \
        convert(job, sizeof(from), sizeof(to), name##_step);                                       \
    }

CONVERT(widen_f16, uint16_t, float, vec_store(out, vec_load_f16(in)))
CONVERT(widen_bf16, uint16_t, float, vec_store(out, vec_load_bf16(in)))
CONVERT(narrow_f16, float, uint16_t, vec_store_f16(out, vec_load(in)))
CONVERT(narrow_bf16, float, uint16_t, ivec_store_16(out, bf16_bits(vec_load(in))))
CONVERT(dequantize_u8, uint8_t, float, vec_store(out, dequantize(job, at, ivec_load_u8(in))))
CONVERT(dequantize_i8, int8_t, float, vec_store(out, dequantize(job, at, ivec_load_i8(in))))
CONVERT(dequantize_i16, int16_t, float, vec_store(out, dequantize(job, at, ivec_load_i16(in))))
CONVERT(quantize_i16, float, int16_t,
        ivec_store_16(out, quantize(job, at, in, INT16_MIN, INT16_MAX)))

INLINE void quantize_u8_step(const struct convert_job *job, size_t at)
{
    ivec_store_8((uint8_t *)job->output + at,
                 quantize(job, at, (const float *)job->input + at, 0, UINT8_MAX));
}

INLINE void quantize_i8_step(const struct convert_job *job, size_t at)
{
    ivec_store_8((int8_t *)job->output + at,
                 quantize(job, at, (const float *)job->input + at, INT8_MIN, INT8_MAX));
}

/* With one scale, four vectors at a time are packed with saturation. Returns what is left. */
INLINE struct convert_job quantize_whole_vectors(struct convert_job job, int32_t low)
{
    if (job.per_element)
        return job;
    const struct byte_range range = byte_range_of(low == 0, *job.zero_points, low, low + UINT8_MAX);
    const vec scale = vec_splat(*job.scales);
    for (; job.count >= VECTOR_BYTES; job.count -= VECTOR_BYTES) {
        vec steps[4];
        UNROLL
        for (size_t v = 0; v < 4; v++) {
            steps[v] = vec_load((const float *)job.input + v * LANES) / scale;
            steps[v] = (vec)((ivec)steps[v] & ~vec_is_nan(steps[v]));
        }
        quads_store(job.output, steps_to_bytes(steps, range, false));
        job.input = (const float *)job.input + VECTOR_BYTES;
        job.output = (uint8_t *)job.output + VECTOR_BYTES;
    }
    return job;
}

void KERNEL(quantize_u8)(const struct convert_job *job)
{
    const struct convert_job rest = quantize_whole_vectors(*job, 0);
    convert(&rest, sizeof(float), 1, quantize_u8_step);
}

void KERNEL(quantize_i8)(const struct convert_job *job)
{
    const struct convert_job rest = quantize_whole_vectors(*job, INT8_MIN);
    convert(&rest, sizeof(float), 1, quantize_i8_step);
}

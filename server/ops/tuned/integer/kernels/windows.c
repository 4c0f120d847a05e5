/* Sums and maxima over windows of integers. */
#include "ops/tuned/integer/kernels/pairs.h"

/* A vector of elements, or just one in the first lane. */
INLINE ivec load_from(enum source source, const void *input, size_t at, bool single)
{
    const uint8_t *u8 = input;
    const int8_t *i8 = input;
    const int16_t *i16 = input;
    if (source == FROM_U8)
        return single ? (ivec){u8[at]} : ivec_load_u8(u8 + at);
    if (source == FROM_I8)
        return single ? (ivec){i8[at]} : ivec_load_i8(i8 + at);
    return single ? (ivec){i16[at]} : ivec_load_i16(i16 + at);
}

INLINE vec real_values(const struct window_job *job, ivec totals, bool maximum, float factor)
{
    const int32_t terms = maximum ? 1 : (int32_t)(job->height * job->width);
    const ivec centred = totals - job->zero_point * terms;
    if (factor != 0)
        return vec_from_ints(centred) * factor;
    return __builtin_convertvector(
        __builtin_convertvector(centred, dvec) * job->scale / job->divisor, vec);
}

/* Takes `vectors` of channels from `channel` on, or a single channel if that is 0. `factor` stands
 * for the scale and the divisor, unless it is 0. */
INLINE void reduce_channels(const struct window_job *job, enum source source, size_t channel,
                            size_t vectors, bool maximum, float factor)
{
    const size_t count = MAX(vectors, 1);
    ivec totals[4];
    UNROLL
    for (size_t v = 0; v < count; v++)
        totals[v] = (ivec){0} + (maximum ? INT32_MIN : 0);
    for (size_t y = 0; y < job->height; y++)
        for (size_t x = 0; x < job->width; x++) {
            const size_t at = y * job->row_step + x * job->column_step + channel;
            UNROLL
            for (size_t v = 0; v < count; v++) {
                const ivec term = load_from(source, job->input, at + v * LANES, vectors == 0);
                totals[v] = maximum ? (ivec)vec_select(term > totals[v], (vec)term, (vec)totals[v])
                                    : totals[v] + term;
            }
        }
    float *output = (float *)job->output + channel;
    UNROLL
    for (size_t v = 0; v < count; v++) {
        const vec result = real_values(job, totals[v], maximum, factor);
        if (vectors == 0)
            *output = result[0];
        else
            vec_store(output + v * LANES, result);
    }
    checkpoint_poll((int64_t)(job->height * job->width));
}

/* Sums a window of one channel, whose elements adjoin. */
INLINE void sum_run(const struct window_job *job, enum source source, float factor)
{
    ivec lanes = {0};
    size_t at = 0;
    for (; at + LANES <= job->width; at += LANES)
        lanes += load_from(source, job->input, at, false);
    for (; at < job->width; at++)
        lanes += load_from(source, job->input, at, true);
    int32_t total = 0;
    for (size_t lane = 0; lane < LANES; lane++)
        total += lanes[lane];
    *(float *)job->output = real_values(job, (ivec){0} + total, false, factor)[0];
    poll_products(job->width * LANES);
}

INLINE void reduce_window(const struct window_job *job, enum source source, bool maximum,
                          float factor)
{
    size_t next = 0;
    for (; job->channels < LANES && next < job->channels; next++)
        reduce_channels(job, source, next, 0, maximum, factor);
    for (; !maximum && next + VECTOR_BYTES <= job->channels; next += VECTOR_BYTES)
        reduce_channels(job, source, next, 4, maximum, factor);
    for (; next < job->channels; next += LANES)
        reduce_channels(job, source, MIN(next, job->channels - LANES), 1, maximum, factor);
}

INLINE void window(const struct window_job *whole, enum source source)
{
    struct window_job job = *whole;
    /* If the totals and this factor are exact in fp32, their product rounds as doubles would. */
    float factor = (float)(job.scale / job.divisor);
    if ((double)factor * job.divisor != job.scale || job.height * job.width > 256)
        factor = 0;
    for (size_t pixel = 0; pixel < job.pixels; pixel++) {
        job.input =
            (const char *)whole->input + pixel * job.pixel_step * (source == FROM_16 ? 2 : 1);
        job.output = (float *)whole->output + pixel * job.channels;
        if (job.maximum)
            reduce_window(&job, source, true, factor);
        else if (job.height == 1 && job.column_step == 1)
            sum_run(&job, source, factor);
        else
            reduce_window(&job, source, false, factor);
    }
}

void KERNEL(window_u8)(const struct window_job *job)
{
    window(job, FROM_U8);
}

void KERNEL(window_i8)(const struct window_job *job)
{
    window(job, FROM_I8);
}

void KERNEL(window_i16)(const struct window_job *job)
{
    window(job, FROM_16);
}

/* `count` is at most a vector, and a constant if it is a whole one. */
INLINE void maximum_of_pixels(const struct window_job *job, size_t channel, size_t count)
{
    const uint8_t flip = job->is_signed ? 0x80 : 0;
    const uint8_t *input = (const uint8_t *)job->input + channel;
    uint8_t *output = (uint8_t *)job->output + channel;
    /* A short vector reads on into the next channels or pixels, as far as the job's own go. */
    const uint8_t *end = (const uint8_t *)job->input + (job->pixels - 1) * job->pixel_step +
                         (job->height - 1) * job->row_step + (job->width - 1) * job->column_step +
                         job->channels;
    for (size_t pixel = 0; pixel < job->pixels; pixel++) {
        quads largest = {0};
        for (size_t y = 0; y < job->height; y++) {
            const uint8_t *row = input + pixel * job->pixel_step + y * job->row_step;
            for (size_t x = 0; x < job->width; x++) {
                const uint8_t *from = row + x * job->column_step;
                const size_t readable = count == VECTOR_BYTES ? count : (size_t)(end - from);
                largest = quads_max(largest, quads_load_up_to(from, readable) ^ flip);
            }
        }
        quads_store_up_to(output + pixel * job->channels, largest ^ flip, count);
    }
    poll_products(job->pixels * job->height * job->width * VECTOR_BYTES);
}

void KERNEL(byte_maximum)(const struct window_job *whole)
{
    const struct window_job job = *whole;
    if (job.channels < VECTOR_BYTES) {
        maximum_of_pixels(&job, 0, job.channels);
        return;
    }
    for (size_t next = 0; next < job.channels; next += VECTOR_BYTES)
        maximum_of_pixels(&job, MIN(next, job.channels - VECTOR_BYTES), VECTOR_BYTES);
}

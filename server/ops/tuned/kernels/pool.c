/* Pooling with the channels last. */
#include "ops/tuned/kernels/vector.h"

enum { WIDE = 4 }; /* vectors of channels that go together where there are enough */

INLINE vec combine(vec a, vec b, bool maximum)
{
    return maximum ? vec_max(a, b) : a + b;
}

INLINE void pool_channels(const struct pool_job *job, const float *input, float *output,
                          size_t vectors, size_t lanes, bool maximum)
{
    vec totals[WIDE];
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        totals[v] = vec_splat(maximum ? -INFINITY : 0);
    /* Summing each row apart keeps rounding errors small over a large image. */
    for (size_t y = 0, slice = 0; slice <= job->more_slices;) {
        const float *row = input + slice * job->slice_step + y * job->row_step;
        y = y + 1 < job->height ? y + 1 : 0;
        slice += y == 0;
        vec parts[WIDE];
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            parts[v] = vec_load_up_to(row + v * LANES, lanes);
        for (size_t x = 1; x < job->width; x++) {
            const float *pixel = row + x * job->column_step;
            UNROLL
            for (size_t v = 0; v < vectors; v++)
                parts[v] = combine(parts[v], vec_load_up_to(pixel + v * LANES, lanes), maximum);
        }
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            totals[v] = combine(totals[v], parts[v], maximum);
    }
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        vec_store_up_to(output + v * LANES, maximum ? totals[v] : totals[v] / job->divisor, lanes);
}

INLINE void pool(const struct pool_job *job, bool maximum)
{
    const size_t wide = (size_t)WIDE * LANES;
    for (size_t pixel = 0; pixel < job->pixels; pixel++) {
        const float *input = job->input + pixel * job->pixel_step;
        float *output = job->output + pixel * job->channels;
        size_t at = 0;
        for (; at + wide <= job->channels; at += wide)
            pool_channels(job, input + at, output + at, WIDE, LANES, maximum);
        for (; at < job->channels; at += LANES)
            pool_channels(job, input + at, output + at, 1, job->channels - at, maximum);
    }
}

void KERNEL(pool_max)(const struct pool_job *job)
{
    pool(job, true);
}

void KERNEL(pool_sum)(const struct pool_job *job)
{
    pool(job, false);
}

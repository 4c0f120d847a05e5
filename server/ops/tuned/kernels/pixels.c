/* Work on each channel of a run of pixels, for group normalisation, resizing and ConvTranspose. */
#include "ops/tuned/kernels/vector.h"

enum { STREAMS = 4 }; /* independent sums, so that one need not wait for another */

INLINE void sum_moments(const struct moments_job *job, size_t channel, size_t lanes)
{
    const float *input = job->input + channel;
    const vec first = vec_load_up_to(input, lanes);
    vec sums[STREAMS] = {0};
    vec squares[STREAMS] = {0};
    for (size_t pixel = 0; pixel < job->pixels; pixel += STREAMS) {
        UNROLL
        for (size_t i = 0; i < STREAMS; i++) {
            /* Past the end, the first pixel stands in, and adds nothing. */
            const size_t at = pixel + i < job->pixels ? (pixel + i) * job->channels : 0;
            const vec difference = vec_load_up_to(input + at, lanes) - first;
            sums[i] += difference;
            squares[i] = vec_fma(difference, difference, squares[i]);
        }
    }
    UNROLL
    for (size_t i = 1; i < STREAMS; i++) {
        sums[0] += sums[i];
        squares[0] += squares[i];
    }
    vec_store_up_to(job->sums + channel, sums[0], lanes);
    vec_store_up_to(job->squares + channel, squares[0], lanes);
}

void KERNEL(moments)(const struct moments_job *job)
{
    size_t channel = 0;
    for (; channel + LANES <= job->channels; channel += LANES)
        sum_moments(job, channel, LANES);
    if (channel < job->channels)
        sum_moments(job, channel, job->channels - channel);
}

void KERNEL(rescale)(const struct rescale_job *job)
{
    const struct rescale_job j = *job; /* a copy, so stores cannot alias it */
    for (size_t start = 0; start < j.pixels * j.channels; start += j.channels) {
        for (size_t at = 0; at < j.channels; at += LANES) {
            const size_t lanes = j.channels - at;
            const vec centred =
                vec_load_up_to(j.input + start + at, lanes) - vec_load_up_to(j.centre + at, lanes);
            const vec value = vec_fma(centred, vec_load_up_to(j.scale + at, lanes),
                                      vec_load_up_to(j.shift + at, lanes));
            vec_store_up_to(j.output + start + at, vec_clamp(value, j.low, j.high), lanes);
        }
    }
}

void KERNEL(scatter_pixels)(const struct scatter_job *job)
{
    const struct scatter_job j = *job;
    for (size_t pixel = 0; pixel < j.pixels; pixel++) {
        const float *input = j.input + pixel * j.input_step;
        float *output = j.output + pixel * j.output_step;
        for (size_t at = 0; at < j.channels; at += LANES) {
            const size_t lanes = j.channels - at;
            const vec value = vec_load_up_to(input + at, lanes);
            vec_store_up_to(output + at,
                            j.adds ? value + vec_load_up_to(output + at, lanes) : value, lanes);
        }
    }
}

/* Interpolates. Equal values are returned exactly, which the rounded products would not do. */
INLINE vec mix(vec first, vec second, const float shares[2])
{
    return vec_select(first == second, first,
                      vec_fma(first, vec_splat(shares[0]), second * shares[1]));
}

void KERNEL(bilinear)(const struct bilinear_job *job)
{
    const struct bilinear_job j = *job;
    for (size_t pixel = 0; pixel < j.pixels; pixel++) {
        const struct blend column = j.columns[pixel];
        for (size_t at = 0; at < j.channels; at += LANES) {
            const size_t lanes = j.channels - at;
            vec rows[2];
            UNROLL
            for (size_t y = 0; y < 2; y++) {
                const float *row = j.input + j.rows.at[y] + at;
                rows[y] = mix(vec_load_up_to(row + column.at[0], lanes),
                              vec_load_up_to(row + column.at[1], lanes), column.shares);
            }
            vec_store_up_to(j.output + pixel * j.channels + at,
                            mix(rows[0], rows[1], j.rows.shares), lanes);
        }
    }
}

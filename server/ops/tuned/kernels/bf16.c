/* Rounding floats to bf16, putting them in pairs, and pooling those. */
#include "ops/tuned/kernels/bf16.h"

enum { STEP = 2 * LANES };

/* Two vectors of a row, of which `count` elements exist. The rest load as zero. */
INLINE vec pack_up_to(const float *from, size_t count)
{
    if (__builtin_expect(count >= STEP, 1))
        return bf16_pack(vec_load(from), vec_load(from + LANES));
    return bf16_pack(vec_load_up_to(from, count),
                     count > LANES ? vec_load_part(from + LANES, count - LANES) : vec_zero());
}

void KERNEL(round_rows)(const struct rounding_job *job)
{
    const struct rounding_job j = *job;
    for (size_t row = 0; row < j.rows; row++) {
        const float *input = (const float *)j.input + row * j.input_step;
        float *output = j.output + row * j.output_step;
        for (size_t at = 0; at < j.count; at += STEP) {
            const size_t rest = j.count - at;
            const vec packed = pack_up_to(input + at, rest);
            vec_store_up_to(output + at, bf16_unpack(packed, 0), rest);
            if (rest > LANES)
                vec_store_up_to(output + at + LANES, bf16_unpack(packed, 1), rest - LANES);
        }
    }
}

/* As many adjoining rows of three as fill a vector once each has a zero after it. */
INLINE vec spread_threes(const float *from)
{
    const vec packed = vec_load(from);
    vec spread;
    UNROLL
    for (int lane = 0; lane < LANES; lane++)
        spread[lane] = packed[lane / 4 * 3 + lane % 4];
    ivec kept;
    UNROLL
    for (int lane = 0; lane < LANES; lane++)
        kept[lane] = lane % 4 < 3 ? -1 : 0;
    return (vec)((ivec)spread & kept);
}

/* The pixels of a colour picture. Returns how many it did; loads reach past the last of those. */
static size_t pair_threes(const struct rounding_job *job)
{
    const size_t half = LANES / 4;
    const float *input = job->input;
    size_t row = 0;
    for (; row + 2 * half + divide_up(half, 3) <= job->rows; row += 2 * half)
        vec_store(job->output + 2 * row, bf16_pack(spread_threes(input + 3 * row),
                                                   spread_threes(input + 3 * (row + half))));
    return row;
}

void KERNEL(pair_rows)(const struct rounding_job *job)
{
    const struct rounding_job j = *job;
    const bool is_picture = j.count == 3 && j.input_step == 3 && j.output_step == 2;
    for (size_t row = is_picture ? pair_threes(&j) : 0; row < j.rows; row++) {
        const float *input = (const float *)j.input + row * j.input_step;
        float *output = j.output + row * j.output_step;
        for (size_t at = 0; at < j.count; at += STEP)
            vec_store_up_to(output + at / 2, pack_up_to(input + at, j.count - at),
                            (j.count - at + 1) / 2);
    }
}

INLINE vec load_up_to(const void *rows, size_t index, size_t count, bool in_bf16)
{
    if (!in_bf16)
        return vec_load_up_to((const float *)rows + index, count);
    const uint16_t *from = (const uint16_t *)rows + index;
    if (count >= LANES)
        return vec_load_bf16(from);
    uint16_t padded[LANES] = {0};
    return vec_load_bf16(memcpy(padded, from, count * sizeof *from));
}

INLINE void zip(const struct rounding_job *job, bool in_bf16)
{
    const struct rounding_job j = *job;
    for (size_t row = 0; row < j.rows; row += 2) {
        float *output = j.output + row / 2 * j.output_step;
        for (size_t at = 0, index = row * j.input_step; at < j.count; at += LANES, index += LANES) {
            const size_t rest = j.count - at;
            const vec first = load_up_to(j.input, index, rest, in_bf16);
            const vec second = row + 1 < j.rows
                                   ? load_up_to(j.input, index + j.input_step, rest, in_bf16)
                                   : vec_zero();
            vec_store_up_to(output + at, bf16_zip(bf16_pack(first, second)), rest);
        }
    }
}

void KERNEL(zip_rows)(const struct rounding_job *job)
{
    zip(job, false);
}

void KERNEL(zip_bf16_rows)(const struct rounding_job *job)
{
    zip(job, true);
}

/* Maps bf16 values to integers in the same order, with NaN of either sign above the rest. */
enum { NEGATIVE_NANS = 127 };

INLINE shorts flip_negatives(shorts x)
{
    return x ^ ((x >> 15) & INT16_MAX);
}

INLINE shorts shifted(shorts x, int by)
{
    typedef uint16_t wrapping __attribute__((vector_size(sizeof(vec))));
    return (shorts)((wrapping)x + (uint16_t)by);
}

INLINE vec window_maximum(const struct pool_job *job, const float *input, size_t lanes)
{
    shorts best = (shorts){0} + INT16_MIN;
    for (size_t slice = 0; slice <= job->more_slices; slice++) {
        for (size_t y = 0; y < job->height; y++) {
            const float *row = input + slice * job->slice_step + y * job->row_step;
            for (size_t x = 0; x < job->width; x++) {
                const shorts bits = (shorts)vec_load_up_to(row + x * job->column_step, lanes);
                best = shorts_max(best, shifted(flip_negatives(bits), -NEGATIVE_NANS));
            }
        }
    }
    return (vec)flip_negatives(shifted(best, NEGATIVE_NANS));
}

void KERNEL(pool_max_pairs)(const struct pool_job *job)
{
    const struct pool_job j = *job;
    const size_t terms = (j.more_slices + 1) * j.height * j.width;
    for (size_t pixel = 0; pixel < j.pixels; pixel++) {
        const float *input = j.input + pixel * j.pixel_step;
        for (size_t at = 0; at < j.channels; at += LANES) {
            vec_store_up_to(j.output + pixel * j.channels + at,
                            window_maximum(&j, input + at, j.channels - at), j.channels - at);
            checkpoint_poll((int64_t)terms);
        }
    }
}

void BF16_INSTALL(struct kernels *kernels);

void BF16_INSTALL(struct kernels *kernels)
{
#define INSTALL(name, job) kernels->name = KERNEL(name);
    FOR_EACH_BF16_KERNEL(INSTALL)
}

/* Rounding floats to bf16, and putting them in pairs. */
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

void KERNEL(pair_rows)(const struct rounding_job *job)
{
    const struct rounding_job j = *job;
    for (size_t row = 0; row < j.rows; row++) {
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

void BF16_INSTALL(struct kernels *kernels);

void BF16_INSTALL(struct kernels *kernels)
{
#define INSTALL(name, job) kernels->name = KERNEL(name);
    FOR_EACH_BF16_KERNEL(INSTALL)
}

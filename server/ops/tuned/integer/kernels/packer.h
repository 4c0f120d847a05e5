/* Requantises sums that are in registers to bytes. */
#pragma once

#include "ops/tuned/integer/kernels/pairs.h"

struct packer {
    vec scales[COLUMN_VECTORS];
    struct byte_range range;
    uint8_t *output;
    size_t output_step;
};

/* The part of a panel that is in use. All but `count` are constants; `piece` is for short_copy. */
struct packed_columns {
    size_t vectors, count, piece;
    bool is_small; /* as in requantize_job */
};

/* Whole vectors of small sums, which a kernel can pack as it makes them. */
INLINE struct packed_columns whole_vectors(size_t vectors)
{
    return (struct packed_columns){vectors, vectors * LANES, vectors * LANES, true};
}

/* The vectors that a kernel computes for some columns: a panel or half of one. */
INLINE size_t vectors_for(size_t columns)
{
    return columns > PANEL_COLUMNS / 2 ? COLUMN_VECTORS : COLUMN_VECTORS / 2;
}

INLINE bool can_pack_in_registers(const struct requantize_job *job)
{
    return job->is_small && job->columns == vectors_for(job->columns) * LANES;
}

INLINE struct packer packer_of(const struct requantize_job *job)
{
    struct packer packer = {
        .range = byte_range_of(job->is_unsigned, job->zero_point, job->low, job->high),
        .output = job->output,
        .output_step = job->output_step,
    };
    UNROLL
    for (size_t v = 0; v < COLUMN_VECTORS; v++)
        packer.scales[v] = vec_load(job->scales + v * LANES);
    return packer;
}

/* Four vectors of sums make one of bytes. */
INLINE size_t packed_pixels(struct packed_columns columns)
{
    return 4 / columns.vectors;
}

/* Takes up to packed_pixels, whose sums are [pixels][PANEL_COLUMNS]. Stores `wanted` of them. */
INLINE void pack_some_pixels(const struct packer *packer, struct packed_columns columns,
                             const void *sums, size_t first, size_t pixels, ptrdiff_t wanted)
{
    const size_t vectors = columns.vectors;
    vec steps[4];
    uint8_t bytes[VECTOR_BYTES];
    UNROLL
    for (size_t v = 0; v < 4; v++) {
        const size_t at = MIN(v / vectors, pixels - 1) * COLUMN_VECTORS + v % vectors;
        steps[v] = vec_from_ints((ivec)vec_load((const char *)sums + at * sizeof(vec))) *
                   packer->scales[v % vectors];
    }
    quads_spill(bytes, steps_to_bytes(steps, packer->range, columns.is_small));
    uint8_t *output = packer->output + first * packer->output_step;
    UNROLL
    for (size_t p = 0; p < pixels; p++)
        if (__builtin_expect((ptrdiff_t)p < wanted, 1))
            short_copy(output + p * packer->output_step, bytes + p * vectors * LANES, columns.count,
                       columns.piece);
}

INLINE void pack_pixels(const struct packer *packer, struct packed_columns columns,
                        const void *sums, size_t first, size_t pixels)
{
    pack_some_pixels(packer, columns, sums, first, pixels, (ptrdiff_t)pixels);
}

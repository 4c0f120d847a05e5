/* Requantises sums that are in registers to bytes. */
#pragma once

#include "ops/tuned/integer/kernels/pairs.h"
#include "ops/tuned/integer/short_copy.h"

struct packer {
    vec scales[COLUMN_VECTORS];
    struct byte_range range;
    uint8_t *output;
    size_t output_step;
};

/* The part of a panel that is in use. `vectors` and `piece`, for short_copy, are constants. */
struct packed_columns {
    size_t vectors, count, piece;
};

#define WHOLE_PANEL ((struct packed_columns){COLUMN_VECTORS, PANEL_COLUMNS, PANEL_COLUMNS})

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

/* Takes up to packed_pixels, whose sums are [pixels][PANEL_COLUMNS]. */
INLINE void pack_pixels(const struct packer *packer, struct packed_columns columns,
                        const void *sums, size_t first, size_t pixels)
{
    const size_t vectors = columns.vectors;
    vec steps[4];
    uint8_t bytes[4 * LANES];
    UNROLL
    for (size_t v = 0; v < 4; v++) {
        const size_t at = MIN(v / vectors, pixels - 1) * COLUMN_VECTORS + v % vectors;
        steps[v] = vec_from_ints((ivec)vec_load((const char *)sums + at * sizeof(vec))) *
                   packer->scales[v % vectors];
    }
    steps_to_bytes(steps, packer->range, bytes);
    UNROLL
    for (size_t p = 0; p < pixels; p++)
        short_copy(packer->output + (first + p) * packer->output_step, bytes + p * vectors * LANES,
                   columns.count, columns.piece);
}

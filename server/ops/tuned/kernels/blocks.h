/* What the kernels for weights in blocks of codes share. */
#pragma once

#include "ops/tuned/kernels/tile.h"

enum { WORD_BITS = 32, CODES_AHEAD = 2048 /* bytes to prefetch */ };

INLINE void load_parameters(const struct block_parameters *from, size_t panel, size_t block,
                            vec values[PANEL_VECTORS])
{
    const size_t at = panel * from->panel_step + block * from->block_step;
    const float *floats = from->data;
    if (from->kind == PARAMETER_FLOATS) {
        UNROLL
        for (size_t v = 0; v < PANEL_VECTORS; v++)
            values[v] = vec_load(floats + at + v * LANES);
    } else if (from->kind == PARAMETER_SHARED) {
        UNROLL
        for (size_t v = 0; v < PANEL_VECTORS; v++)
            values[v] = vec_splat(floats[at + v]);
    } else {
        UNROLL
        for (size_t v = 0; v < PANEL_VECTORS; v++)
            values[v] = vec_from_ints(ivec_load_u8((const uint8_t *)from->data + at + v * LANES));
    }
}

INLINE void prefetch_codes(const uint32_t *words)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): it may be past what is allocated */
    __builtin_prefetch((const void *)((uintptr_t)words + CODES_AHEAD));
}

/* The sums of a row start from its bias. `column` counts from the job's first. */
INLINE void start_row(const struct block_job *job, size_t column, vec sums[PANEL_VECTORS])
{
    UNROLL
    for (size_t v = 0; v < PANEL_VECTORS; v++, column += LANES)
        sums[v] = job->epilogue.bias && column < job->columns
                      ? vec_load_up_to(job->epilogue.bias + column, job->columns - column)
                      : vec_zero();
}

/* Returns true if it must be done again after keep_subnormals; see tile_store. */
INLINE bool store_row(const struct block_job *job, size_t row, size_t column,
                      const vec sums[PANEL_VECTORS])
{
    bool lost = false;
    UNROLL
    for (size_t v = 0; v < PANEL_VECTORS; v++, column += LANES) {
        vec sum = sums[v];
        if (column < job->columns)
            lost |= tile_store(&sum, (struct tile_shape){1, 1, job->columns - column},
                               &job->epilogue, job->c, row * job->c_step + column, 0);
    }
    return lost;
}

INLINE void finish_row(const struct block_job *job, size_t row, size_t column,
                       const vec sums[PANEL_VECTORS])
{
    if (__builtin_expect(!store_row(job, row, column, sums), 1))
        return;
    const uint64_t mode = keep_subnormals();
    vec again[PANEL_VECTORS];
    memcpy(again, sums, sizeof again);
    __asm__ volatile("" : "+m"(again)); /* or the compiler would reuse what was flushed */
    store_row(job, row, column, again);
    set_float_mode(mode);
}

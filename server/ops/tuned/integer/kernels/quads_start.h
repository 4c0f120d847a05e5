/* Where the sums of a panel of quads start, by the formula in quads.c. */
#pragma once

#include "ops/tuned/integer/kernels/pairs.h"

/* A row's sums start from `start`, and its total times `per_total`. */
INLINE void start_columns(const struct quad_job *job, uvec start[COLUMN_VECTORS],
                          uvec per_total[COLUMN_VECTORS])
{
    const enum dot_product dot = DOT_PRODUCT;
    const struct columns *parameters = job->parameters;
    const int8_t *column_totals = job->weights + job->rows->depth * PANEL_COLUMNS;
    UNROLL
    for (size_t v = 0; v < COLUMN_VECTORS; v++) {
        const uvec zero_points =
            (uvec)((ivec)pairs_load(parameters->zero_points + v * HALF_LANES) >> 16);
        const uvec centred_totals =
            (uvec)vec_load(column_totals + v * sizeof(uvec)) - zero_points * (uint32_t)job->terms;
        start[v] = (uvec)vec_load(parameters->bias + v * LANES) -
                   centred_totals * (uint32_t)job->zero_point;
        per_total[v] = dot != DOT_NARROW && job->rows->zero_points ? -centred_totals : -zero_points;
    }
}

/* Two panels at once need fewer loads for each product, which helps when the core is shared, and
 * give each pixel a whole vector of bytes. */
#pragma once

#include "ops/tuned/integer/kernels/quads_start.h"

struct double_product {
    uvec start[2 * COLUMN_VECTORS];
    vec scales[2 * COLUMN_VECTORS];
    struct byte_range range;
    struct quad_rows rows;
    const int8_t *weights;
    uint8_t *output;
    size_t panel_size, output_step;
    uintptr_t ahead;
    size_t ahead_step;
};

INLINE void multiply_double_tile(size_t pixels, struct double_product *product, size_t first)
{
    enum { VECTORS = 2 * COLUMN_VECTORS };
    FORGET(first);
    const struct quad_rows *all = &product->rows;
    const uint8_t *rows[DOUBLE_TILE_ROWS];
    uvec sums[DOUBLE_TILE_ROWS][VECTORS];
    UNROLL
    for (size_t p = 0; p < pixels; p++) {
        rows[p] = all->bytes + (all->origins ? all->origins[first + p] : (first + p) * all->depth);
        FORGET(rows[p]);
        UNROLL
        for (size_t v = 0; v < VECTORS; v++)
            sums[p][v] = product->start[v];
    }
    const int8_t *panel = product->weights;
    const int8_t *end = panel + all->depth * PANEL_COLUMNS;
    const uint32_t *offsets = all->offsets;
    const size_t panel_size = product->panel_size;
    const size_t ahead_step = product->ahead_step;
    uintptr_t ahead = product->ahead;
    do {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): it may be past what is allocated */
        __builtin_prefetch((const void *)ahead, 0, 2);
        const size_t at = *offsets++;
        quads weights[VECTORS];
        UNROLL
        for (size_t v = 0; v < VECTORS; v++)
            weights[v] = quads_load(panel + v / COLUMN_VECTORS * panel_size +
                                    v % COLUMN_VECTORS * VECTOR_BYTES);
        UNROLL
        for (size_t p = 0; p < pixels; p++)
            quads_dot(sums[p], (quads)lanes_broadcast(rows[p] + at), weights, VECTORS, false);
        panel += QUAD_STEP;
        ahead += ahead_step;
    } while (panel < end);
    product->ahead = ahead;

    FORGET(product); /* so that the constants below take no registers during the loop */
    UNROLL
    for (size_t p = 0; p < pixels; p++) {
        vec steps[VECTORS];
        UNROLL
        for (size_t v = 0; v < VECTORS; v++)
            steps[v] = vec_from_ints((ivec)sums[p][v]) * product->scales[v];
        quads_store(product->output + (first + p) * product->output_step,
                    steps_to_bytes(steps, product->range, true));
    }
}

/* Both panels are whole, and their sums are small, need no totals and go to bytes. The pixels must
 * make up tiles of DOUBLE_TILE_ROWS or one fewer. */
OUT_OF_LINE void multiply_two_panels(struct quad_job job)
{
    const struct requantize_job *to = job.to_bytes;
    const size_t pixels = job.rows->pixels;
    const size_t tiles = divide_up(pixels, DOUBLE_TILE_ROWS);
    struct double_product product;
    product.range = byte_range_of(to->is_unsigned, to->zero_point, to->low, to->high);
    product.rows = *job.rows;
    product.weights = job.weights;
    product.output = to->output;
    product.panel_size = (job.rows->depth + sizeof(int32_t)) * PANEL_COLUMNS;
    product.output_step = to->output_step;
    product.ahead = (uintptr_t)job.weights + 2 * product.panel_size;
    product.ahead_step = MIN(divide_up((size_t)2 * QUAD_STEP, tiles), CACHE_LINE);
    for (size_t panel = 0; panel < 2; panel++) {
        uvec per_total[COLUMN_VECTORS];
        start_columns(&job, product.start + panel * COLUMN_VECTORS, per_total);
        memcpy(product.scales + panel * COLUMN_VECTORS, job.parameters->scales,
               PANEL_COLUMNS * sizeof(float));
        job.weights += product.panel_size;
        job.parameters++;
    }
    const size_t in_shorter = (tiles * DOUBLE_TILE_ROWS - pixels) * (DOUBLE_TILE_ROWS - 1);
    size_t done = 0;
    for (; done < in_shorter; done += DOUBLE_TILE_ROWS - 1)
        multiply_double_tile(DOUBLE_TILE_ROWS - 1, &product, done);
    for (; done < pixels; done += DOUBLE_TILE_ROWS)
        multiply_double_tile(DOUBLE_TILE_ROWS, &product, done);
}

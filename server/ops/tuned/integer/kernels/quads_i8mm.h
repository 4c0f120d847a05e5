/* Products of bytes by Arm's smmla, which multiplies two rows by two columns over eight terms. That
 * is twice the work of sdot. */
#pragma once

#include "ops/tuned/integer/kernels/pairs.h"

/* The registers hold 24 sums, three pairs of rows, and some weights. */
enum { OCTET = 2 * QUAD, OCTET_PIXELS = 6, COLUMN_PAIRS = PANEL_COLUMNS / 2 };

/* Whether each row's quads adjoin two by two, and enough work repays zip_panel. */
INLINE bool suits_octets(const struct quad_rows *rows)
{
    if (rows->pixels < (size_t)2 * OCTET_PIXELS || rows->depth < (size_t)4 * OCTET ||
        rows->depth % OCTET != 0)
        return false;
    for (size_t quad = 0; quad < rows->depth / QUAD; quad += 2)
        if (rows->offsets[quad + 1] != rows->offsets[quad] + QUAD)
            return false;
    return true;
}

/* From [quad][PANEL_COLUMNS][4] to [octet][PANEL_COLUMNS][8]. */
INLINE void zip_panel(const int8_t *panel, size_t depth, int8_t *zipped)
{
    for (size_t at = 0; at < depth * PANEL_COLUMNS; at += (size_t)2 * QUAD_STEP) {
        UNROLL
        for (size_t v = 0; v < COLUMN_VECTORS; v++) {
            const int8_t *from = panel + at + v * VECTOR_BYTES;
            const uint32x4x2_t both =
                vzipq_u32((uint32x4_t)quads_load(from), (uint32x4_t)quads_load(from + QUAD_STEP));
            quads_store(zipped + at + 2 * v * VECTOR_BYTES, (quads)both.val[0]);
            quads_store(zipped + at + (2 * v + 1) * VECTOR_BYTES, (quads)both.val[1]);
        }
    }
}

/* Sets the sums of products of OCTET_PIXELS rows and a zipped panel. */
INLINE void multiply_octets(const uint8_t *const rows[OCTET_PIXELS], const uint32_t *offsets,
                            size_t depth, const int8_t *zipped,
                            uvec sums[OCTET_PIXELS][COLUMN_VECTORS])
{
    int32x4_t squares[OCTET_PIXELS / 2][COLUMN_PAIRS]; /* each is [2 rows][2 columns] */
    UNROLL
    for (size_t p = 0; p < OCTET_PIXELS / 2; p++) {
        UNROLL
        for (size_t c = 0; c < COLUMN_PAIRS; c++)
            squares[p][c] = vdupq_n_s32(0);
    }
    size_t term = 0;
    do {
        const size_t at = offsets[term / QUAD];
        int8x16_t inputs[OCTET_PIXELS / 2];
        UNROLL
        for (size_t p = 0; p < OCTET_PIXELS / 2; p++)
            inputs[p] =
                (int8x16_t)vcombine_u8(vld1_u8(rows[2 * p] + at), vld1_u8(rows[2 * p + 1] + at));
        UNROLL
        for (size_t c = 0; c < COLUMN_PAIRS; c++) {
            const int8x16_t weights = vld1q_s8(zipped + term * PANEL_COLUMNS + c * VECTOR_BYTES);
            UNROLL
            for (size_t p = 0; p < OCTET_PIXELS / 2; p++)
                squares[p][c] = vmmlaq_s32(squares[p][c], inputs[p], weights);
        }
        term += OCTET;
    } while (term < depth);
    UNROLL
    for (size_t p = 0; p < OCTET_PIXELS / 2; p++) {
        UNROLL
        for (size_t v = 0; v < COLUMN_VECTORS; v++) {
            const uint64x2_t left = (uint64x2_t)squares[p][2 * v];
            const uint64x2_t right = (uint64x2_t)squares[p][2 * v + 1];
            sums[2 * p][v] = (uvec)vzip1q_u64(left, right);
            sums[2 * p + 1][v] = (uvec)vzip2q_u64(left, right);
        }
    }
}

/* A tile of sums held in registers, for the kernels that multiply by packed weights. Compiled with
 * ISA_BF16, the same kernels multiply pairs. */
#pragma once

#include "ops/tuned/kernels/vector.h"

#ifdef ISA_BF16
#include "ops/tuned/kernels/bf16.h"
#define tile_accumulate bf16_dot
enum { LANE_TERMS = 2 };
#else
#define tile_accumulate vec_accumulate
enum { LANE_TERMS = 1 };
#endif

enum { TILE_SUMS = TILE_ROWS * PANEL_VECTORS };

enum weight_type { WEIGHTS_F32, WEIGHTS_F16, WEIGHTS_BF16 };

INLINE size_t weight_size(enum weight_type type)
{
    return type == WEIGHTS_F32 ? sizeof(float) : sizeof(uint16_t);
}

INLINE vec load_weights(const void *weights, size_t index, enum weight_type type)
{
    if (type == WEIGHTS_F32)
        return vec_load((const float *)weights + index);
    const uint16_t *halves = (const uint16_t *)weights + index;
    return type == WEIGHTS_F16 ? vec_load_f16(halves) : vec_load_bf16(halves);
}

/* Prefetches into the second-level cache, as the first is busy with the current job. */
INLINE void look_ahead(struct lookahead *lookahead)
{
    /* NOLINTBEGIN(performance-no-int-to-ptr) */
    __builtin_prefetch((const void *)lookahead->next, 0, 2);
    __builtin_prefetch((const void *)(lookahead->next + lookahead->apart), 0, 2);
    /* NOLINTEND(performance-no-int-to-ptr) */
    lookahead->next += lookahead->step;
}

/* Sum v of row r is at r * vectors + v. `rows` and `vectors` must be compile-time constants. */
struct tile_shape {
    size_t rows, vectors;
    size_t last_lanes; /* that the last vector of a row uses */
};

INLINE size_t tile_lanes(struct tile_shape shape, size_t vector)
{
    return vector + 1 == shape.vectors ? shape.last_lanes : LANES;
}

/* A product of pairs takes longer than one of floats, so more must be under way at once. A tile
 * with fewer sums than this keeps two sets of them, which take alternate terms. */
enum { LEAST_PAIR_SUMS = 12 };

/* The sums that take term `index` of a group. */
INLINE vec *tile_set(vec *sums, struct tile_shape shape, size_t index)
{
    const size_t count = shape.rows * shape.vectors;
    return sums + (count < LEAST_PAIR_SUMS ? index % LANE_TERMS * count : 0);
}

/* Runs `call(rows, ...)` with `rows` as a constant. */
#ifdef PLAIN_LOOPS
#define WITH_CONSTANT_ROWS(rows, call, ...) call((rows), __VA_ARGS__)
#else
#define ROWS_CASE(rows, call, ...)                                                                 \
    case (rows):                                                                                   \
        call((rows), __VA_ARGS__);                                                                 \
        break;
#define WITH_CONSTANT_ROWS(rows, ...)                                                              \
    switch (rows) {                                                                                \
        TILE_HEIGHTS(ROWS_CASE, __VA_ARGS__)                                                       \
    default:                                                                                       \
        __builtin_trap();                                                                          \
    }
#endif

INLINE vec tile_bias(struct tile_shape shape, const float *bias, size_t column, size_t vector)
{
    return vec_load_up_to(bias + column + vector * LANES, tile_lanes(shape, vector));
}

/* Sums of floats start from the bias. A product of pairs would flush a subnormal one in any mode,
 * so there tile_end adds it. */
INLINE void tile_start(vec *sums, struct tile_shape shape, const float *bias, size_t column)
{
    UNROLL
    for (size_t v = 0; v < shape.vectors; v++) {
        vec start = bias && LANE_TERMS == 1 ? tile_bias(shape, bias, column, v) : vec_zero();
        UNROLL
        for (size_t r = 0; r < shape.rows; r++) {
            sums[r * shape.vectors + v] = start;
            tile_set(sums, shape, 1)[r * shape.vectors + v] = start;
        }
    }
}

INLINE void tile_end(vec *sums, struct tile_shape shape, const float *bias, size_t column)
{
    const vec *second = tile_set(sums, shape, 1);
    const size_t second_count = second == sums ? 0 : shape.rows * shape.vectors;
    UNROLL
    for (size_t i = 0; i < second_count; i++)
        sums[i] += second[i];
    if (!bias || LANE_TERMS == 1)
        return;
    UNROLL
    for (size_t v = 0; v < shape.vectors; v++) {
        const vec addend = tile_bias(shape, bias, column, v);
        UNROLL
        for (size_t r = 0; r < shape.rows; r++)
            sums[r * shape.vectors + v] += addend;
    }
}

#ifdef ISA_BF16
/* Rounds the sums to bf16 if the form asks for it. Returns true if it has stored them too. */
INLINE bool tile_round(vec *sums, struct tile_shape shape, enum result_form form, float *output,
                       size_t row_step)
{
    const size_t count = shape.rows * shape.vectors;
    if (form == RESULT_ROUNDED) {
        UNROLL
        for (size_t i = 0; i < count; i += 2) {
            const vec packed = bf16_pack(sums[i], sums[MIN(i + 1, count - 1)]);
            sums[i] = bf16_unpack(packed, 0);
            if (i + 1 < count)
                sums[i + 1] = bf16_unpack(packed, 1);
        }
    } else if (form == RESULT_BF16) {
        const size_t columns = (shape.vectors - 1) * LANES + MIN(shape.last_lanes, (size_t)LANES);
        UNROLL
        for (size_t r = 0; r < shape.rows; r++, sums += shape.vectors, output += row_step / 2) {
            UNROLL
            for (size_t v = 0; v < shape.vectors; v += 2)
                bf16_store_up_to(output + v * LANES / 2, sums[v],
                                 sums[MIN(v + 1, shape.vectors - 1)], columns - v * LANES);
        }
        return true;
    }
    return false;
}
#endif

/* Adds the residual, clamps and stores. The tile is at `offset` in the output and the residual.
 * Returns true if a subnormal in the residual was flushed to zero; the tile must then be recomputed
 * after keep_subnormals. */
INLINE bool tile_store(vec *sums, struct tile_shape shape, const struct kernel_epilogue *epilogue,
                       float *output, size_t offset, size_t row_step)
{
    const size_t count = shape.rows * shape.vectors;
    bool lost = false;
    if (epilogue->residual) {
        const float *row = epilogue->residual + offset;
        ivec flushed = {0};
        UNROLL
        for (size_t r = 0; r < shape.rows; r++, row += row_step) {
            FORGET(row);
            UNROLL
            for (size_t v = 0; v < shape.vectors; v++)
                add_watched(&sums[r * shape.vectors + v],
                            vec_load_up_to(row + v * LANES, tile_lanes(shape, v)), &flushed);
        }
        lost = any_flushed(flushed);
    }
    if (epilogue->low > -INFINITY) {
        UNROLL
        for (size_t i = 0; i < count; i++)
            sums[i] = vec_at_least(sums[i], vec_splat(epilogue->low));
    }
    if (epilogue->high < INFINITY) {
        UNROLL
        for (size_t i = 0; i < count; i++)
            sums[i] = vec_at_most(sums[i], vec_splat(epilogue->high));
    }
#ifdef ISA_BF16
    if (tile_round(sums, shape, epilogue->form, output + offset / 2, row_step))
        return lost;
#endif
    UNROLL
    for (size_t i = 0; i < count; i++) {
        size_t v = i % shape.vectors;
        float *row = output + offset + i / shape.vectors * row_step;
        vec_store_up_to(row + v * LANES, sums[i], tile_lanes(shape, v));
    }
    return lost;
}

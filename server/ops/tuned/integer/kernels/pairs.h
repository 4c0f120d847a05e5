/* Vectors of 16-bit integers, seen as a pair in each 32-bit lane. An instruction set's header
 * supplies what pairs_portable.h does, with the same meanings. */
#pragma once

#include "ops/tuned/integer/short_copy.h"
#include "ops/tuned/kernels/vector.h"

enum {
    HALF_LANES = 2 * LANES,
    COLUMN_VECTORS = LANES == 4 ? 4 : 2,
    PANEL_COLUMNS = COLUMN_VECTORS * LANES,
    PANEL_STEP = 2 * PANEL_COLUMNS,
    QUAD = 4,
    QUAD_STEP = QUAD * PANEL_COLUMNS,
    VECTOR_BYTES = QUAD * LANES,
};
_Static_assert((int)PANEL_COLUMNS <= (int)MOST_PANEL_COLUMNS, "a panel's columns must have room");

typedef uint16_t pairs __attribute__((vector_size(sizeof(vec)))); /* signed, but they may wrap */
typedef int16_t signed_pairs __attribute__((vector_size(sizeof(vec))));
typedef uint8_t quads __attribute__((vector_size(sizeof(vec))));

/* Turns quantisation steps into stored bytes. All but `flip` are as if the output were signed. */
struct byte_range {
    int32_t zero_point, low, high;
    uint8_t flip; /* the top bit, for an unsigned output */
};

INLINE struct byte_range byte_range_of(bool is_unsigned, int32_t zero_point, int32_t low,
                                       int32_t high)
{
    const int32_t shift = is_unsigned ? 128 : 0;
    return (struct byte_range){zero_point - shift, low - shift, high - shift, (uint8_t)shift};
}

INLINE pairs pairs_load(const void *from)
{
    return (pairs)vec_load(from);
}

INLINE void pairs_store(void *to, pairs value)
{
    vec_store(to, (vec)value);
}

INLINE quads quads_load(const void *from)
{
    return (quads)vec_load(from);
}

INLINE void quads_store(void *to, quads value)
{
    vec_store(to, (vec)value);
}

/* One pair, or one quad, in every lane. */
INLINE uvec lanes_broadcast(const void *from)
{
    float lane; /* as a float, it is loaded straight into a vector */
    memcpy(&lane, from, sizeof lane);
    return (uvec)vec_splat(lane);
}

/* Rounds to nearest even, for magnitudes below 2^22. */
INLINE vec round_small(vec x)
{
    const float rounder = 0x1.8p23F; /* floats of this size are integers */
    return x + rounder - rounder;
}

INLINE ivec round_within(vec steps, int32_t low, int32_t high)
{
    return __builtin_convertvector(round_small(vec_clamp(steps, (float)low, (float)high)), ivec);
}

#if defined(ISA_AVX2)
#include "ops/tuned/integer/kernels/pairs_avx2.h"
#elif defined(ISA_AVX512)
#include "ops/tuned/integer/kernels/pairs_avx512.h"
#elif defined(ISA_NEON)
#include "ops/tuned/integer/kernels/pairs_neon.h"
#else
#include "ops/tuned/integer/kernels/pairs_portable.h"
#endif

#ifndef ISA_DOT /* so that this level's table leaves them out */
#undef FOR_EACH_FAST_DOT_KERNEL
#define FOR_EACH_FAST_DOT_KERNEL(X)
#endif

#define DOT_PROTOTYPE(name, job) void DOT_KERNEL(name)(const struct job *);
FOR_EACH_DOT_KERNEL(DOT_PROTOTYPE)
#undef DOT_PROTOTYPE

/* These stop after `count` bytes if that is less than a vector. Missing bytes load as zero. */
INLINE quads quads_load_up_to(const uint8_t *from, size_t count)
{
    if (__builtin_expect(count >= VECTOR_BYTES, 1))
        return quads_load(from);
#ifdef ISA_AVX512
    return (quads)_mm512_maskz_loadu_epi8((UINT64_C(1) << count) - 1, from);
#else
    quads part = {0};
    any_short_copy(&part, from, count);
    return part;
#endif
}

INLINE void quads_store_up_to(uint8_t *to, quads value, size_t count)
{
    if (__builtin_expect(count >= VECTOR_BYTES, 1)) {
        quads_store(to, value);
        return;
    }
#ifdef ISA_AVX512
    _mm512_mask_storeu_epi8(to, (UINT64_C(1) << count) - 1, (__m512i)value);
#else
    const quads part = value; /* a copy, so that `value` can stay in a register */
    any_short_copy(to, &part, count);
#endif
}

/* The bit that turns stored bytes into the kind of input that quads_dot takes. Not for DOT_NARROW.
 */
INLINE uint8_t input_flip(bool is_signed)
{
    const enum dot_product dot = DOT_PRODUCT;
    return is_signed == (dot == DOT_SIGNED) ? 0 : 0x80;
}

/* A bias, less the share of a stored zero point in sums with weights that have these totals. */
INLINE uvec less_zero_point(const int32_t *bias, const void *totals, uint8_t zero_point,
                            bool is_signed)
{
    const enum dot_product dot = DOT_PRODUCT;
    const uint8_t flipped = zero_point ^ input_flip(is_signed);
    const int32_t value = dot == DOT_SIGNED ? (int8_t)flipped : flipped;
    return (uvec)vec_load(bias) - (uvec)vec_load(totals) * (uint32_t)value;
}

/* A compile-time constant, except with DOT_NARROW. */
INLINE bool has_signed_rows(const struct quad_rows *rows)
{
    const enum dot_product dot = DOT_PRODUCT;
    return dot == DOT_NARROW ? rows->is_signed : dot == DOT_SIGNED;
}

enum source { FROM_U8, FROM_I8, FROM_16 };

INLINE pairs pairs_load_from(enum source source, const void *from)
{
    if (source == FROM_16)
        return pairs_load(from);
    return source == FROM_U8 ? pairs_load_u8(from) : pairs_load_i8(from);
}

/* One vector of a pair of a panel's weights. */
INLINE pairs centred_weights(const int8_t *pair, const int16_t *zero_points, size_t vector)
{
    return pairs_load_i8(pair + vector * HALF_LANES) -
           pairs_load(zero_points + vector * HALF_LANES);
}

INLINE pairs firsts_only(pairs both)
{
    return (pairs)((uvec)both & UINT16_MAX);
}

/* Stores sums that zipped_dot made. */
INLINE void store_zipped_sums(int32_t *to, const uvec sums[2])
{
    uvec lanes[2] = {sums[0], sums[1]};
    lanes_from_zipped(lanes);
    vec_store(to, (vec)lanes[0]);
    vec_store(to + LANES, (vec)lanes[1]);
}

INLINE void load_zipped_sums(const int32_t *from, uvec sums[2])
{
    sums[0] = (uvec)vec_load(from);
    sums[1] = (uvec)vec_load(from + LANES);
    lanes_to_zipped(sums);
}

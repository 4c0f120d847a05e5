/* The instructions for bf16, which a file has if it is compiled with ISA_BF16. A vec of pairs has
 * the earlier term in the low half of each lane. All of them may flush subnormals.
 *
 * bf16_dot       sum + the two products of each lane's pairs
 * bf16_pack      two vectors, rounded to nearest even, as pairs of neighbours
 * bf16_unpack    the first or second half of such pairs, as floats
 * bf16_zip       pairs of neighbours, as pairs of one element from each half
 * shorts_max     the larger of each two signed 16-bit integers */
#pragma once

#include "ops/tuned/kernels/vector.h"

typedef int16_t shorts __attribute__((vector_size(sizeof(vec))));

#if defined(ISA_AVX512)
#define BF16_INSTALL avx512bf16_install

INLINE vec bf16_dot(vec sum, vec a, vec b)
{
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}

INLINE vec bf16_pack(vec first, vec second)
{
    return (vec)_mm512_cvtne2ps_pbh(second, first);
}

#define LANE_NUMBERS ((uvec){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15})

INLINE vec bf16_unpack(vec packed, size_t half)
{
    const uvec places = (LANE_NUMBERS + (uint32_t)half * LANES) << 16;
    return (vec)_mm512_maskz_permutexvar_epi16(0xAAAAAAAA, (__m512i)places, (__m512i)packed);
}

INLINE vec bf16_zip(vec packed)
{
    const uvec places = LANE_NUMBERS | (LANE_NUMBERS + LANES) << 16;
    return (vec)_mm512_permutexvar_epi16((__m512i)places, (__m512i)packed);
}

INLINE shorts shorts_max(shorts a, shorts b)
{
    return (shorts)_mm512_max_epi16((__m512i)a, (__m512i)b);
}
#else
#define BF16_INSTALL neonbf16_install

INLINE vec bf16_dot(vec sum, vec a, vec b)
{
    return (vec)vbfdotq_f32((float32x4_t)sum, vreinterpretq_bf16_f32((float32x4_t)a),
                            vreinterpretq_bf16_f32((float32x4_t)b));
}

INLINE vec bf16_pack(vec first, vec second)
{
    return (vec)vreinterpretq_f32_bf16(
        vcvtq_high_bf16_f32(vcvtq_low_bf16_f32((float32x4_t)first), (float32x4_t)second));
}

INLINE vec bf16_unpack(vec packed, size_t half)
{
    const uint16x8_t bits = (uint16x8_t)packed;
    return (vec)(half ? vshll_high_n_u16(bits, 16) : vshll_n_u16(vget_low_u16(bits), 16));
}

INLINE vec bf16_zip(vec packed)
{
    const uint16x8_t bits = (uint16x8_t)packed;
    return (vec)vzip1q_u16(bits, vextq_u16(bits, bits, LANES));
}

INLINE shorts shorts_max(shorts a, shorts b)
{
    return (shorts)vmaxq_s16((int16x8_t)a, (int16x8_t)b);
}
#endif

/* Stores the first `count` elements of two vectors as pairs. An odd count takes one more. */
INLINE void bf16_store_up_to(float *to, vec first, vec second, size_t count)
{
    vec_store_up_to(to, bf16_pack(first, second), (count + 1) / 2);
}

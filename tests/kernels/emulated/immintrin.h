/* Takes the place of the compiler's header, so that the AVX-512 kernels run on any processor. SIMDe
 * supplies the instructions. Those that its version 0.7.4 lacks are written out here, from Intel's
 * descriptions. */
#pragma once

// NOLINTBEGIN(bugprone-reserved-identifier): it stands in for the compiler's header

#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#include <math.h>
#include <simde/x86/avx512.h>
#include <string.h>

#include "ops/tensor/half.h"

#define __mmask16 simde__mmask16
#define __mmask64 simde__mmask64
/* Its own alias has the wrong arguments. */
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

#define EACH_LANE(name, from_vector, from, to_vector, to, formula)                                 \
    static inline to_vector emulated_##name(from_vector vector)                                    \
    {                                                                                              \
        from lanes[sizeof(from_vector) / sizeof(from)];                                            \
        to results[sizeof lanes / sizeof(from)];                                                   \
        memcpy(lanes, &vector, sizeof lanes);                                                      \
        for (size_t i = 0; i < sizeof lanes / sizeof(from); i++) {                                 \
            const from x = lanes[i];                                                               \
            results[i] = (to)(formula);                                                            \
        }                                                                                          \
        to_vector result;                                                                          \
        memcpy(&result, results, sizeof result);                                                   \
        return result;                                                                             \
    }

EACH_LANE(cvtepu8_epi16, simde__m256i, uint8_t, simde__m512i, int16_t, x)
EACH_LANE(cvtepu8_epi32, simde__m128i, uint8_t, simde__m512i, int32_t, x)
EACH_LANE(cvtepi8_epi32, simde__m128i, int8_t, simde__m512i, int32_t, x)
EACH_LANE(cvtepu16_epi32, simde__m256i, uint16_t, simde__m512i, int32_t, x)
EACH_LANE(cvtepi16_epi32, simde__m256i, int16_t, simde__m512i, int32_t, x)
EACH_LANE(cvtepi32_epi8, simde__m512i, int32_t, simde__m128i, uint8_t, x)
EACH_LANE(cvtepi32_epi16, simde__m512i, int32_t, simde__m256i, uint16_t, x)
EACH_LANE(cvtph_ps, simde__m256i, uint16_t, simde__m512, float, f16_to_float(x))
EACH_LANE(cvtps_ph, simde__m512, float, simde__m256i, uint16_t, f16_from_float(x))
EACH_LANE(cvtps_epi32, simde__m512, float, simde__m512i, int32_t,
          fabsf(x) < 0x1p31F ? rintf(x) : -0x1p31F)

/* Lanes outside the mask touch no memory. */
static inline simde__m512 emulated_maskz_loadu_ps(simde__mmask16 mask, const float *from)
{
    float lanes[16] = {0};
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            memcpy(&lanes[i], &from[i], sizeof(float));
    return simde_mm512_loadu_ps(lanes);
}

static inline void emulated_mask_storeu_ps(float *to, simde__mmask16 mask, simde__m512 value)
{
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            memcpy(&to[i], (const char *)&value + i * sizeof(float), sizeof(float));
}

static inline simde__m512i emulated_maskz_loadu_epi8(simde__mmask64 mask, const uint8_t *from)
{
    uint8_t bytes[64] = {0};
    for (int i = 0; i < 64; i++)
        if (mask >> i & 1)
            bytes[i] = from[i];
    return simde_mm512_loadu_si512(bytes);
}

static inline void emulated_mask_storeu_epi8(uint8_t *to, simde__mmask64 mask, simde__m512i value)
{
    for (int i = 0; i < 64; i++)
        if (mask >> i & 1)
            to[i] = ((const uint8_t *)&value)[i];
}

#undef _mm512_maskz_loadu_epi8
#define _mm512_maskz_loadu_epi8 emulated_maskz_loadu_epi8
#undef _mm512_mask_storeu_epi8
#define _mm512_mask_storeu_epi8 emulated_mask_storeu_epi8

static inline float flushed(float x)
{
    return fabsf(x) < 0x1p-126F ? copysignf(0, x) : x;
}

/* The later term of a pair is added first. */
static inline simde__m512 emulated_dpbf16_ps(simde__m512 sum, simde__m512 a, simde__m512 b)
{
    float sums[16];
    uint16_t as[32], bs[32];
    memcpy(sums, &sum, sizeof sums);
    memcpy(as, &a, sizeof as);
    memcpy(bs, &b, sizeof bs);
    for (int i = 31; i >= 0; i--)
        sums[i / 2] = flushed(fmaf(flushed(bf16_to_float(as[i])), flushed(bf16_to_float(bs[i])),
                                   flushed(sums[i / 2])));
    return simde_mm512_loadu_ps(sums);
}

static inline simde__m512 emulated_cvtne2ps_pbh(simde__m512 high, simde__m512 low)
{
    const simde__m512 both[] = {low, high};
    float floats[32];
    uint16_t halves[32];
    memcpy(floats, both, sizeof floats);
    for (int i = 0; i < 32; i++)
        halves[i] = bf16_from_float(flushed(floats[i]));
    memcpy(&low, halves, sizeof halves);
    return low;
}

#define __m512bh simde__m512
#undef _mm512_dpbf16_ps
#define _mm512_dpbf16_ps emulated_dpbf16_ps
#define _mm512_cvtne2ps_pbh emulated_cvtne2ps_pbh
#undef _mm512_cvtepu8_epi16
#define _mm512_cvtepu8_epi16 emulated_cvtepu8_epi16
#undef _mm512_cvtepu8_epi32
#define _mm512_cvtepu8_epi32 emulated_cvtepu8_epi32
#undef _mm512_cvtepi8_epi32
#define _mm512_cvtepi8_epi32 emulated_cvtepi8_epi32
#undef _mm512_cvtepu16_epi32
#define _mm512_cvtepu16_epi32 emulated_cvtepu16_epi32
#undef _mm512_cvtepi16_epi32
#define _mm512_cvtepi16_epi32 emulated_cvtepi16_epi32
#undef _mm512_cvtepi32_epi8
#define _mm512_cvtepi32_epi8 emulated_cvtepi32_epi8
#undef _mm512_cvtepi32_epi16
#define _mm512_cvtepi32_epi16 emulated_cvtepi32_epi16
#undef _mm512_cvtph_ps
#define _mm512_cvtph_ps emulated_cvtph_ps
#undef _mm512_cvtps_epi32
#define _mm512_cvtps_epi32 emulated_cvtps_epi32
#undef _mm512_maskz_loadu_ps
#define _mm512_maskz_loadu_ps emulated_maskz_loadu_ps
#undef _mm512_mask_storeu_ps
#define _mm512_mask_storeu_ps emulated_mask_storeu_ps
#undef _mm512_cvtps_ph
#define _mm512_cvtps_ph(value, to_nearest) emulated_cvtps_ph(value)
// NOLINTEND(bugprone-reserved-identifier)

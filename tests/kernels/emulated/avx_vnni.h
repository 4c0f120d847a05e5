/* Comes before each source of the AVX-VNNI kernels, so that they run with AVX2 alone. The two
 * instructions are written out from Intel's descriptions. */
#pragma once

#include <immintrin.h>
#include <stdint.h>

#define ADD_PRODUCTS(name, left_type, right_type)                                                  \
    static inline __m256i emulated_##name(__m256i sums, __m256i a, __m256i b)                      \
    {                                                                                              \
        uint32_t lanes[8];                                                                         \
        left_type left[32 / sizeof(left_type)];                                                    \
        right_type right[32 / sizeof(right_type)];                                                 \
        _mm256_storeu_si256((void *)lanes, sums);                                                  \
        _mm256_storeu_si256((void *)left, a);                                                      \
        _mm256_storeu_si256((void *)right, b);                                                     \
        for (size_t i = 0; i < 32 / sizeof *left; i++)                                             \
            lanes[i * sizeof *left / 4] += (uint32_t)(left[i] * right[i]);                         \
        return _mm256_loadu_si256((const void *)lanes);                                            \
    }

ADD_PRODUCTS(dpbusd, uint8_t, int8_t)
ADD_PRODUCTS(dpwssd, int16_t, int16_t)

#define _mm256_dpbusd_avx_epi32 emulated_dpbusd
#define _mm256_dpwssd_avx_epi32 emulated_dpwssd

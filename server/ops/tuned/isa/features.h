/* What a processor can do, as bits. */
#pragma once

enum feature {
    FEATURE_AVX2 = 1 << 0, /* with FMA and F16C */
    FEATURE_AVX_VNNI = 1 << 1,
    FEATURE_AVX512 = 1 << 2, /* F, BW, DQ and VL */
    FEATURE_AVX512_VNNI = 1 << 3,
    FEATURE_AVX512_BF16 = 1 << 4,
    FEATURE_NEON = 1 << 5,
    FEATURE_NEON_DOT = 1 << 6,
    FEATURE_NEON_I8MM = 1 << 7,
    FEATURE_NEON_BF16 = 1 << 8,
};

unsigned processor_features(void);

#include "ops/tuned/isa/features.h"

#include <stdbool.h>

#if defined(__x86_64__)
#include <cpuid.h>

/* The compiler's checks include that the system saves the wide registers. Not every compiler knows
 * F16C and AVX-VNNI, which use the registers of AVX2. */
unsigned processor_features(void)
{
    unsigned a, b, c, d;
    const bool has_f16c = __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
    if (!has_f16c || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return 0;
    unsigned features = FEATURE_AVX2;
    if (__get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & bit_AVXVNNI))
        features |= FEATURE_AVX_VNNI;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        features |= FEATURE_AVX512;
    if (__builtin_cpu_supports("avx512vnni"))
        features |= FEATURE_AVX512_VNNI;
    if (__builtin_cpu_supports("avx512bf16"))
        features |= FEATURE_AVX512_BF16;
    return features;
}
#elif defined(__aarch64__)
#include <sys/auxv.h>

unsigned processor_features(void)
{
    return FEATURE_NEON | (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? FEATURE_NEON_DOT : 0) |
           (getauxval(AT_HWCAP2) & HWCAP2_I8MM ? FEATURE_NEON_I8MM : 0) |
           (getauxval(AT_HWCAP2) & HWCAP2_BF16 ? FEATURE_NEON_BF16 : 0);
}
#else
unsigned processor_features(void)
{
    return 0;
}
#endif

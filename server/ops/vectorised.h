/* Plain loops that the compiler turns into vector code. */
#pragma once

/* Marks a function whose loops gain from wide vectors. On x86 it is also compiled for AVX2, and the
 * dynamic linker picks a version, as it does for memcpy. Both give the very same bits. Sanitizers
 * are not yet running when the linker picks, so their builds have one version. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) &&                            \
    !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define VECTORISED __attribute__((target_clones("avx2", "default")))
/* With AVX-512 too, for the few loops on doubles that gain from it. */
#define VECTORISED_WIDELY __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORISED
#define VECTORISED_WIDELY
#endif

/* For a part of such a function, or a loop that is specialised by constant arguments. */
#define ALWAYS_INLINE static inline __attribute__((always_inline))

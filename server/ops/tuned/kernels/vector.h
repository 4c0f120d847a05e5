/* The vector type that kernels are written over. The compiler supplies its operators; a
 * comparison gives an ivec of all ones or zeros. Each instruction set's header supplies the rest,
 * with the meanings that vector_four.h and vector_portable.h give them. */
#pragma once

#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "ops/tuned/kernels/float_mode.h"
#include "ops/tuned/kernels/kernels.h"

/* Kernels are specialised by inlining with constant arguments and unrolling over them. Under a
 * sanitizer the copies would take minutes to compile, so the same code stays as plain loops. */
#ifdef PLAIN_LOOPS
#define INLINE static inline
#define UNROLL
#define UNROLL_FOUR
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")
#define UNROLL_FOUR _Pragma("GCC unroll 4")
#endif

#define OUT_OF_LINE static __attribute__((noinline))

#define HEIGHTS_TO_4(X, ...) X(1, __VA_ARGS__) X(2, __VA_ARGS__) X(3, __VA_ARGS__) X(4, __VA_ARGS__)
#define HEIGHTS_TO_6(X, ...) HEIGHTS_TO_4(X, __VA_ARGS__) X(5, __VA_ARGS__) X(6, __VA_ARGS__)
#define HEIGHTS_TO_8(X, ...) HEIGHTS_TO_6(X, __VA_ARGS__) X(7, __VA_ARGS__) X(8, __VA_ARGS__)

#if defined(ISA_AVX2)
#include "ops/tuned/kernels/vector_avx2.h"
#elif defined(ISA_AVX512)
#include "ops/tuned/kernels/vector_avx512.h"
#elif defined(ISA_NEON)
#include "ops/tuned/kernels/vector_neon.h"
#else
#include "ops/tuned/kernels/vector_portable.h"
#endif

#ifndef DOUBLE_TILE_ROWS
#define DOUBLE_TILE_ROWS 0
#endif

enum { PANEL_VECTORS = 2, PANEL_WIDTH = PANEL_VECTORS * LANES };

/* As many doubles as a vec has floats. Functions take it by address, as it spans two registers. */
typedef double dvec __attribute__((vector_size(2 * sizeof(vec))));

#define KERNEL_PROTOTYPE(name, job) void KERNEL(name)(const struct job *);
FOR_EACH_SHARED_KERNEL(KERNEL_PROTOTYPE)
FOR_EACH_BF16_KERNEL(KERNEL_PROTOTYPE)
#undef KERNEL_PROTOTYPE

INLINE vec vec_load(const void *from)
{
    vec value;
    memcpy(&value, from, sizeof value);
    return value;
}

INLINE void vec_store(void *to, vec value)
{
    memcpy(to, &value, sizeof value);
}

/* These stop after `count` elements if that is less than a vector. Missing lanes load as zero. */
INLINE vec vec_load_up_to(const float *from, size_t count)
{
    return __builtin_expect(count >= LANES, 1) ? vec_load(from) : vec_load_part(from, count);
}

INLINE void vec_store_up_to(float *to, vec value, size_t count)
{
    if (__builtin_expect(count >= LANES, 1))
        vec_store(to, value);
    else
        vec_store_part(to, value, count);
}

/* sum + a * b, for a sum that stays in a register through a long loop. With 15 of AVX2's 16 in use,
 * GCC's own choice of instruction moves sums between registers and through the stack. */
INLINE vec vec_accumulate(vec sum, vec a, vec b)
{
#ifdef ISA_AVX2
    __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
#else
    return vec_fma(a, b, sum);
#endif
}

/* Makes the compiler forget a pointer's value. It would otherwise work out every address that
 * follows from it ahead of a loop, and keep them all on the stack. */
#define FORGET(pointer) __asm__("" : "+r"(pointer))

/* vec_splat(four[index]) for a constant index, where all four floats may be read. NEON multiplies
 * by a lane of a register, so there one load serves all four. */
INLINE vec vec_splat_one_of_four(const float *four, size_t index)
{
#ifdef ISA_NEON
    return vec_splat(vec_load(four)[index]);
#else
    return vec_splat(four[index]);
#endif
}

INLINE vec vec_zero(void)
{
    return (vec){0};
}

INLINE vec vec_abs(vec x)
{
    return (vec)((ivec)x & INT32_MAX);
}

INLINE vec vec_copy_sign(vec magnitude, vec sign)
{
    return (vec)((ivec)vec_abs(magnitude) | ((ivec)sign & INT32_MIN));
}

INLINE ivec vec_is_nan(vec x)
{
    return x != x; /* NOLINT(misc-redundant-expression) */
}

/* Adds x to a sum, and records any bits of x lost to subnormal flushing, for any_flushed. */
INLINE void add_watched(vec *sum, vec x, ivec *flushed)
{
    *sum += x;
    *flushed |= (ivec)x ^ (ivec)(x + 0.0F);
#if defined(__x86_64__) && !defined(PLAIN_LOOPS)
    /* GCC would otherwise defer the check, and keep every x on the stack until then. */
    __asm__("" : "+v"(*flushed), "+v"(*sum));
#endif
}

INLINE bool any_flushed(ivec bits)
{
    return ivec_any(bits & INT32_MAX); /* -0 loses its sign in any mode */
}

/* NaN stays NaN. */
INLINE vec vec_clamp(vec x, float low, float high)
{
    return vec_at_most(vec_at_least(x, vec_splat(low)), vec_splat(high));
}

/* NaN if either is. */
INLINE vec vec_max(vec a, vec b)
{
    return (vec)((ivec)vec_at_least(a, b) | vec_is_nan(b));
}

INLINE vec vec_min(vec a, vec b)
{
    return (vec)((ivec)vec_at_most(a, b) | vec_is_nan(b));
}

INLINE vec vec_from_ints(ivec x)
{
    return __builtin_convertvector(x, vec);
}

INLINE vec vec_load_bf16(const uint16_t *from)
{
    return (vec)((uvec)ivec_load_u16(from) << 16);
}

INLINE float vec_total(vec x)
{
    typedef float quarter __attribute__((vector_size(16)));
    quarter parts[LANES / 4];
    memcpy(parts, &x, sizeof x);
    UNROLL
    for (int i = LANES / 4 - 1; i > 0; i--)
        parts[i / 2] += parts[i];
    return (parts[0][0] + parts[0][2]) + (parts[0][1] + parts[0][3]);
}

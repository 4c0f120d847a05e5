/* NEON, as every 64-bit Arm core has it. */
#pragma once

#include <arm_neon.h>

#include "ops/tuned/kernels/vector_four.h"

#define KERNEL(name) neon_##name

/* Sixteen sums keep four multipliers busy, and leave room for four inputs of each row. */
#define TILE_HEIGHTS HEIGHTS_TO_8
enum { TILE_ROWS = 8, REGISTERS = 32 };

INLINE vec vec_fma(vec a, vec b, vec c)
{
    return (vec)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}

INLINE vec vec_sqrt(vec x)
{
    return (vec)vsqrtq_f32((float32x4_t)x);
}

INLINE uint32x2_t load_four_bytes(const void *from)
{
    uint32_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    return vdup_n_u32(bytes);
}

INLINE ivec ivec_load_u8(const uint8_t *from)
{
    return (ivec)vmovl_u16(vget_low_u16(vmovl_u8(vreinterpret_u8_u32(load_four_bytes(from)))));
}

INLINE ivec ivec_load_i8(const int8_t *from)
{
    return (ivec)vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_u32(load_four_bytes(from)))));
}

INLINE ivec ivec_load_u16(const uint16_t *from)
{
    return (ivec)vmovl_u16(vld1_u16(from));
}

INLINE ivec ivec_load_i16(const int16_t *from)
{
    return (ivec)vmovl_s16(vld1_s16(from));
}

INLINE void ivec_store_8(void *to, ivec value)
{
    const int16x4_t halves = vmovn_s32((int32x4_t)value);
    const int8x8_t bytes = vmovn_s16(vcombine_s16(halves, halves));
    memcpy(to, &bytes, LANES);
}

INLINE void ivec_store_16(void *to, ivec value)
{
    vst1_s16(to, vmovn_s32((int32x4_t)value));
}

INLINE vec vec_load_f16(const uint16_t *from)
{
    return (vec)vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}

INLINE void vec_store_f16(uint16_t *to, vec value)
{
    vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32((float32x4_t)value)));
}

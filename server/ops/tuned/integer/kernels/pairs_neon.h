#pragma once

#if defined(ISA_I8MM)
#define DOT_KERNEL(name) neoni8mm_##name
#elif defined(ISA_DOT)
#define DOT_KERNEL(name) neondot_##name
#else
#define DOT_KERNEL(name) KERNEL(name)
#endif
#define DOT_PRODUCT DOT_SIGNED

/* The registers hold twenty sums, four weights, an input and two products. */
enum { PANEL_PIXELS = 4, QUAD_PIXELS = 5 };

INLINE pairs pairs_load_u8(const uint8_t *from)
{
    return (pairs)vmovl_u8(vld1_u8(from));
}

INLINE pairs pairs_load_i8(const int8_t *from)
{
    return (pairs)vmovl_s8(vld1_s8(from));
}

INLINE uvec lane_products(pairs a, pairs b)
{
    const int16x8_t x = (int16x8_t)a;
    const int16x8_t y = (int16x8_t)b;
    return (uvec)vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}

INLINE void pairs_dot(uvec *sums, pairs a, pairs b, uvec *other_sums, pairs c, pairs d)
{
    *sums += lane_products(a, b);
    *other_sums += lane_products(c, d);
}

/* Multiplications widen here, so the two taps stay apart and sums keep their order. */
INLINE void pairs_zip(pairs a, pairs b, pairs zipped[2])
{
    zipped[0] = a;
    zipped[1] = b;
}

INLINE void pairs_to_zipped(pairs both[2])
{
    const uint16x8x2_t taps = vuzpq_u16((uint16x8_t)both[0], (uint16x8_t)both[1]);
    both[0] = (pairs)taps.val[0];
    both[1] = (pairs)taps.val[1];
}

INLINE void zipped_dot(uvec sums[2], const pairs a[2], const pairs b[2])
{
    UNROLL
    for (size_t tap = 0; tap < 2; tap++) {
        const int16x8_t x = (int16x8_t)a[tap];
        const int16x8_t y = (int16x8_t)b[tap];
        sums[0] = (uvec)vmlal_s16((int32x4_t)sums[0], vget_low_s16(x), vget_low_s16(y));
        sums[1] = (uvec)vmlal_high_s16((int32x4_t)sums[1], x, y);
    }
}

INLINE void lanes_to_zipped(uvec lanes[2]) /* NOLINT(*-non-const-parameter) */
{
    (void)lanes;
}

INLINE void lanes_from_zipped(uvec lanes[2]) /* NOLINT(*-non-const-parameter) */
{
    (void)lanes;
}

INLINE uvec add_quad_products(uvec sums, int8x16_t a, int8x16_t b)
{
#ifdef ISA_DOT
    return (uvec)vdotq_s32((int32x4_t)sums, a, b);
#else
    const int32x4_t low = vpaddlq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)));
    return sums + (uvec)vpaddq_s32(low, vpaddlq_s16(vmull_high_s8(a, b)));
#endif
}

INLINE void quads_dot(uvec *sums, quads input, const quads *weights, size_t vectors,
                      bool signed_input)
{
    (void)signed_input;
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        sums[v] = add_quad_products(sums[v], (int8x16_t)input, (int8x16_t)weights[v]);
}

INLINE bool all_lanes(ivec mask)
{
    return vminvq_u32((uint32x4_t)mask) != 0;
}

INLINE void quads_interleave(quads rows[QUAD])
{
    const uint8x16x2_t upper = vzipq_u8((uint8x16_t)rows[0], (uint8x16_t)rows[1]);
    const uint8x16x2_t lower = vzipq_u8((uint8x16_t)rows[2], (uint8x16_t)rows[3]);
    UNROLL
    for (size_t i = 0; i < 2; i++) {
        rows[2 * i] = (quads)vzip1q_u16((uint16x8_t)upper.val[i], (uint16x8_t)lower.val[i]);
        rows[2 * i + 1] = (quads)vzip2q_u16((uint16x8_t)upper.val[i], (uint16x8_t)lower.val[i]);
    }
}

INLINE quads quads_max(quads a, quads b)
{
    return (quads)vmaxq_u8((uint8x16_t)a, (uint8x16_t)b);
}

struct byte_table {
    uint8x16x4_t quarters[4];
};

INLINE struct byte_table byte_table_of(const uint8_t *entries)
{
    struct byte_table table;
    memcpy(&table, entries, sizeof table);
    return table;
}

INLINE quads quads_look_up(const struct byte_table *table, quads bytes)
{
    uint8x16_t found = vqtbl4q_u8(table->quarters[0], (uint8x16_t)bytes);
    UNROLL
    for (size_t i = 1; i < 4; i++)
        found = vqtbx4q_u8(found, table->quarters[i], (uint8x16_t)(bytes - (uint8_t)(64 * i)));
    return (quads)found;
}

/* Every step here saturates. */
INLINE quads steps_to_bytes(const vec steps[4], struct byte_range range, bool is_small)
{
    (void)is_small;
    int16x8_t words[2];
    UNROLL
    for (size_t i = 0; i < 2; i++)
        words[i] = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32((float32x4_t)steps[2 * i])),
                                              vcvtnq_s32_f32((float32x4_t)steps[2 * i + 1])),
                              vdupq_n_s16((int16_t)range.zero_point));
    const int8x16_t packed = vqmovn_high_s16(vqmovn_s16(words[0]), words[1]);
    const int8x16_t clamped =
        vminq_s8(vmaxq_s8(packed, vdupq_n_s8((int8_t)range.low)), vdupq_n_s8((int8_t)range.high));
    return (quads)clamped ^ range.flip;
}

INLINE void quads_spill(uint8_t bytes[VECTOR_BYTES], quads value)
{
    quads_store(bytes, value);
}

#pragma once

#ifdef ISA_DOT
#define LEVEL_NAME "avx512vnni"
#define DOT_KERNEL(name) avx512vnni_##name
#define DOT_PRODUCT DOT_UNSIGNED_INPUT
#else
#define LEVEL_NAME "avx512"
#define DOT_KERNEL(name) KERNEL(name)
#define DOT_PRODUCT DOT_NARROW
#define HAS_OUTLIERS
#endif

enum { PANEL_PIXELS = 8, QUAD_PIXELS = 8 };

INLINE pairs pairs_load_u8(const uint8_t *from)
{
    return (pairs)_mm512_cvtepu8_epi16(_mm256_loadu_si256((const void *)from));
}

INLINE pairs pairs_load_i8(const int8_t *from)
{
    return (pairs)_mm512_cvtepi8_epi16(_mm256_loadu_si256((const void *)from));
}

INLINE uvec lane_products(pairs a, pairs b)
{
    return (uvec)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}

INLINE uvec add_lane_products(uvec sums, pairs a, pairs b)
{
#ifdef ISA_DOT
    return (uvec)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
#else
    return sums + lane_products(a, b);
#endif
}

INLINE void pairs_dot(uvec *sums, pairs a, pairs b, uvec *other_sums, pairs c, pairs d)
{
    *sums = add_lane_products(*sums, a, b);
    *other_sums = add_lane_products(*other_sums, c, d);
}

INLINE void pairs_zip(pairs a, pairs b, pairs zipped[2])
{
    zipped[0] = (pairs)_mm512_unpacklo_epi16((__m512i)a, (__m512i)b);
    zipped[1] = (pairs)_mm512_unpackhi_epi16((__m512i)a, (__m512i)b);
}

/* Permutes two vectors. `places` holds lane indices, from 0 to 31 across both. */
INLINE void pick_lanes(uvec lanes[2], ivec places, int32_t second_is_further)
{
    const vec first = (vec)lanes[0];
    const vec second = (vec)lanes[1];
    lanes[0] = (uvec)_mm512_permutex2var_ps(first, (__m512i)places, second);
    lanes[1] = (uvec)_mm512_permutex2var_ps(first, (__m512i)(places + second_is_further), second);
}

INLINE void lanes_to_zipped(uvec lanes[2])
{
    pick_lanes(lanes, (ivec){0, 1, 2, 3, 8, 9, 10, 11, 16, 17, 18, 19, 24, 25, 26, 27}, 4);
}

INLINE void lanes_from_zipped(uvec lanes[2])
{
    pick_lanes(lanes, (ivec){0, 1, 2, 3, 16, 17, 18, 19, 4, 5, 6, 7, 20, 21, 22, 23}, 8);
}

INLINE void pairs_to_zipped(pairs both[2])
{
    uvec lanes[2] = {(uvec)both[0], (uvec)both[1]};
    lanes_to_zipped(lanes);
    both[0] = (pairs)lanes[0];
    both[1] = (pairs)lanes[1];
}

INLINE void zipped_dot(uvec sums[2], const pairs a[2], const pairs b[2])
{
    pairs_dot(&sums[0], a[0], b[0], &sums[1], a[1], b[1]);
}

INLINE pairs half_sums(quads unsigned_bytes, quads signed_bytes)
{
    return (pairs)_mm512_maddubs_epi16((__m512i)unsigned_bytes, (__m512i)signed_bytes);
}

INLINE uvec add_quad_products(uvec sums, quads unsigned_bytes, quads signed_bytes)
{
#ifdef ISA_DOT
    return (uvec)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)unsigned_bytes, (__m512i)signed_bytes);
#else
    return sums + lane_products(half_sums(unsigned_bytes, signed_bytes), (pairs){0} + 1);
#endif
}

INLINE void quads_dot(uvec *sums, quads input, const quads *weights, size_t vectors,
                      bool signed_input)
{
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        sums[v] = signed_input ? add_quad_products(sums[v], weights[v], input)
                               : add_quad_products(sums[v], input, weights[v]);
}

INLINE pairs quads_spread(quads bytes)
{
    const uvec starts = {0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12};
    return (pairs)_mm512_shuffle_epi8((__m512i)bytes, (__m512i)(starts * 0x01000100 + 0x01800080));
}

INLINE uint64_t mask_bits(signed_pairs low, signed_pairs high)
{
    return _mm512_movepi16_mask((__m512i)low) | (uint64_t)_mm512_movepi16_mask((__m512i)high) << 32;
}

INLINE bool all_lanes(ivec mask)
{
    return _mm512_movepi32_mask((__m512i)mask) == 0xFFFF;
}

/* Transposes a vector's 16 lanes as a square, to do or undo the order of packs and unpacks. */
INLINE __m512i transpose_lanes(__m512i lanes)
{
    const ivec order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return _mm512_permutexvar_epi32((__m512i)order, lanes);
}

INLINE void quads_interleave(quads rows[QUAD])
{
    __m512i words[QUAD];
    UNROLL
    for (size_t i = 0; i < QUAD; i += 2) {
        const __m512i upper = transpose_lanes((__m512i)rows[i]);
        const __m512i lower = transpose_lanes((__m512i)rows[i + 1]);
        words[i] = _mm512_unpacklo_epi8(upper, lower);
        words[i + 1] = _mm512_unpackhi_epi8(upper, lower);
    }
    UNROLL
    for (size_t i = 0; i < 2; i++) {
        rows[2 * i] = (quads)_mm512_unpacklo_epi16(words[i], words[i + 2]);
        rows[2 * i + 1] = (quads)_mm512_unpackhi_epi16(words[i], words[i + 2]);
    }
}

INLINE quads quads_max(quads a, quads b)
{
    return (quads)_mm512_max_epu8((__m512i)a, (__m512i)b);
}

struct byte_table {
    __m512i words[4];
};

INLINE struct byte_table byte_table_of(const uint8_t *entries)
{
    struct byte_table table;
    memcpy(&table, entries, sizeof table);
    return table;
}

/* The two entries that the top seven bits of each word select. */
INLINE __m512i entry_pairs(const struct byte_table *table, pairs words)
{
    const __m512i places = (__m512i)(words >> 9);
    return _mm512_mask_blend_epi16(
        _mm512_movepi16_mask((__m512i)words),
        _mm512_permutex2var_epi16(table->words[0], places, table->words[1]),
        _mm512_permutex2var_epi16(table->words[2], places, table->words[3]));
}

INLINE quads quads_look_up(const struct byte_table *table, quads bytes)
{
    const __m512i of_evens = entry_pairs(table, (pairs)bytes << 8);
    const __m512i of_odds = entry_pairs(table, (pairs)bytes);
    const __mmask64 odd_places = UINT64_C(0xAAAAAAAAAAAAAAAA);
    const __m512i firsts =
        _mm512_mask_blend_epi8(odd_places, of_evens, (__m512i)((pairs)of_odds << 8));
    const __m512i seconds =
        _mm512_mask_blend_epi8(odd_places, (__m512i)((pairs)of_evens >> 8), of_odds);
    return (quads)_mm512_mask_blend_epi8(_mm512_test_epi8_mask((__m512i)bytes, _mm512_set1_epi8(1)),
                                         firsts, seconds);
}

/* Values too low for 32 bits convert to INT32_MIN, which clamps to the same byte. */
INLINE quads steps_to_bytes(const vec steps[4], struct byte_range range, bool is_small)
{
    const vec highest = vec_splat((float)(range.high - range.zero_point));
    __m512i whole[4];
    UNROLL
    for (size_t i = 0; i < 4; i++)
        whole[i] = _mm512_cvtps_epi32(is_small ? steps[i] : vec_at_most(steps[i], highest));
    const __m512i zero_point = _mm512_set1_epi16((int16_t)range.zero_point);
    __m512i packed =
        _mm512_packs_epi16(_mm512_adds_epi16(_mm512_packs_epi32(whole[0], whole[1]), zero_point),
                           _mm512_adds_epi16(_mm512_packs_epi32(whole[2], whole[3]), zero_point));
    packed = _mm512_max_epi8(packed, _mm512_set1_epi8((char)range.low));
    if (is_small)
        packed = _mm512_min_epi8(packed, _mm512_set1_epi8((char)range.high));
    return (quads)transpose_lanes(packed) ^ range.flip;
}

/* In halves, so that a copy of one need not go through the stack. */
INLINE void quads_spill(uint8_t bytes[VECTOR_BYTES], quads value)
{
    _mm256_storeu_si256((void *)bytes, _mm512_castsi512_si256((__m512i)value));
    _mm256_storeu_si256((void *)(bytes + 32), _mm512_extracti64x4_epi64((__m512i)value, 1));
}

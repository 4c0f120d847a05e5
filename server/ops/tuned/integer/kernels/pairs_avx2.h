#pragma once

#ifdef ISA_DOT
#define DOT_KERNEL(name) avxvnni_##name
#define DOT_PRODUCT DOT_UNSIGNED_INPUT
#else
#define DOT_KERNEL(name) KERNEL(name)
#define DOT_PRODUCT DOT_NARROW
#define HAS_OUTLIERS
#endif

/* Twelve sums, two weights, one input and one product take all 16 registers. Quads need one more
 * for a constant. */
enum { PANEL_PIXELS = 6, QUAD_PIXELS = 5 };

INLINE pairs pairs_load_u8(const uint8_t *from)
{
    return (pairs)_mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)from));
}

INLINE pairs pairs_load_i8(const int8_t *from)
{
    return (pairs)_mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)from));
}

INLINE void pairs_zip(pairs a, pairs b, pairs zipped[2])
{
    zipped[0] = (pairs)_mm256_unpacklo_epi16((__m256i)a, (__m256i)b);
    zipped[1] = (pairs)_mm256_unpackhi_epi16((__m256i)a, (__m256i)b);
}

INLINE void lanes_to_zipped(uvec lanes[2])
{
    const __m256i first = (__m256i)lanes[0];
    const __m256i second = (__m256i)lanes[1];
    lanes[0] = (uvec)_mm256_permute2x128_si256(first, second, 0x20);
    lanes[1] = (uvec)_mm256_permute2x128_si256(first, second, 0x31);
}

INLINE void lanes_from_zipped(uvec lanes[2])
{
    lanes_to_zipped(lanes);
}

INLINE void pairs_to_zipped(pairs both[2])
{
    uvec lanes[2] = {(uvec)both[0], (uvec)both[1]};
    lanes_to_zipped(lanes);
    both[0] = (pairs)lanes[0];
    both[1] = (pairs)lanes[1];
}

INLINE uvec lane_products(pairs a, pairs b)
{
    return (uvec)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

#ifdef ISA_DOT
INLINE void pairs_dot(uvec *sums, pairs a, pairs b, uvec *other_sums, pairs c, pairs d)
{
    *sums = (uvec)_mm256_dpwssd_avx_epi32((__m256i)*sums, (__m256i)a, (__m256i)b);
    *other_sums = (uvec)_mm256_dpwssd_avx_epi32((__m256i)*other_sums, (__m256i)c, (__m256i)d);
}

INLINE void zipped_dot(uvec sums[2], const pairs a[2], const pairs b[2])
{
    pairs_dot(&sums[0], a[0], b[0], &sums[1], a[1], b[1]);
}

INLINE void quads_dot(uvec *sums, quads input, const quads *weights, size_t vectors,
                      bool signed_input)
{
    (void)signed_input;
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        sums[v] =
            (uvec)_mm256_dpbusd_avx_epi32((__m256i)sums[v], (__m256i)input, (__m256i)weights[v]);
}
#else
/* The order is pinned. Left to itself the compiler runs out of registers, and Zen 3 loses a quarter
 * of its speed if multiplications and additions take turns one by one. */
INLINE void pairs_dot(uvec *sums, pairs a, pairs b, uvec *other_sums, pairs c, pairs d)
{
    uvec first, second;
    __asm__ volatile("vpmaddwd %2, %1, %0" : "=x"(first) : "x"(a), "x"(b));
    __asm__ volatile("vpmaddwd %2, %1, %0" : "=x"(second) : "x"(c), "x"(d));
    __asm__ volatile("vpaddd %1, %0, %0" : "+x"(*sums) : "x"(first));
    __asm__ volatile("vpaddd %1, %0, %0" : "+x"(*other_sums) : "x"(second));
}

INLINE void zipped_dot(uvec sums[2], const pairs a[2], const pairs b[2])
{
    sums[0] += lane_products(a[0], b[0]);
    sums[1] += lane_products(a[1], b[1]);
}

INLINE pairs half_sums(quads unsigned_bytes, quads signed_bytes)
{
    pairs halves;
    __asm__ volatile("vpmaddubsw %2, %1, %0"
                     : "=x"(halves)
                     : "x"(unsigned_bytes), "x"(signed_bytes));
    return halves;
}

INLINE void quads_dot(uvec *sums, quads input, const quads *weights, size_t vectors,
                      bool signed_input)
{
    const pairs ones = (pairs){0} + 1;
    pairs halves[2];
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        halves[v] = signed_input ? half_sums(weights[v], input) : half_sums(input, weights[v]);
    if (vectors == 2)
        pairs_dot(&sums[0], halves[0], ones, &sums[1], halves[1], ones);
    else
        sums[0] += lane_products(halves[0], ones);
}
#endif

/* The first two bytes of each lane, each in the high half of 16 bits. */
INLINE pairs quads_spread(quads bytes)
{
    const uvec places = (uvec){0, 4, 8, 12, 0, 4, 8, 12} * 0x01000100 + 0x01800080;
    return (pairs)_mm256_shuffle_epi8((__m256i)bytes, (__m256i)places);
}

/* One bit for each element of two masks. */
INLINE uint64_t mask_bits(signed_pairs low, signed_pairs high)
{
    const __m256i packed = _mm256_packs_epi16((__m256i)low, (__m256i)high);
    return (uint32_t)_mm256_movemask_epi8(_mm256_permute4x64_epi64(packed, 0xD8));
}

INLINE bool all_lanes(ivec mask)
{
    return _mm256_movemask_ps((vec)mask) == 0xFF;
}

INLINE void quads_interleave(quads rows[QUAD])
{
    const __m256i order = _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7);
    __m256i words[QUAD];
    UNROLL
    for (size_t i = 0; i < QUAD; i += 2) {
        const __m256i upper = _mm256_permutevar8x32_epi32((__m256i)rows[i], order);
        const __m256i lower = _mm256_permutevar8x32_epi32((__m256i)rows[i + 1], order);
        words[i] = _mm256_unpacklo_epi8(upper, lower);
        words[i + 1] = _mm256_unpackhi_epi8(upper, lower);
    }
    UNROLL
    for (size_t i = 0; i < 2; i++) {
        rows[2 * i] = (quads)_mm256_unpacklo_epi16(words[i], words[i + 2]);
        rows[2 * i + 1] = (quads)_mm256_unpackhi_epi16(words[i], words[i + 2]);
    }
}

INLINE quads quads_max(quads a, quads b)
{
    return (quads)_mm256_max_epu8((__m256i)a, (__m256i)b);
}

/* Each half of the table in eight rows of 16. A row is stored XORed with the one before it. */
struct byte_table {
    __m256i rows[2][8];
};

INLINE struct byte_table byte_table_of(const uint8_t *entries)
{
    struct byte_table table;
    for (size_t half = 0; half < 2; half++) {
        __m256i before = _mm256_setzero_si256();
        for (size_t i = 0; i < 8; i++, entries += 16) {
            const __m256i row = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)entries));
            table.rows[half][i] = row ^ before;
            before = row;
        }
    }
    return table;
}

/* A shuffle gives 0 for a negative index, so each byte collects the rows up to its own. */
INLINE quads quads_look_up(const struct byte_table *table, quads bytes)
{
    quads places = bytes & 0x7F;
    __m256i halves[2] = {0};
    UNROLL
    for (size_t i = 0; i < 8; i++, places -= 16) {
        halves[0] ^= _mm256_shuffle_epi8(table->rows[0][i], (__m256i)places);
        halves[1] ^= _mm256_shuffle_epi8(table->rows[1][i], (__m256i)places);
    }
    return (quads)_mm256_blendv_epi8(halves[0], halves[1], (__m256i)bytes);
}

/* Values too low for 32 bits convert to INT32_MIN, which clamps to the same byte. */
INLINE quads steps_to_bytes(const vec steps[4], struct byte_range range, bool is_small)
{
    const vec highest = vec_splat((float)(range.high - range.zero_point));
    __m256i whole[4];
    UNROLL
    for (size_t i = 0; i < 4; i++)
        whole[i] = _mm256_cvtps_epi32(is_small ? steps[i] : vec_at_most(steps[i], highest));
    const __m256i zero_point = _mm256_set1_epi16((int16_t)range.zero_point);
    __m256i packed =
        _mm256_packs_epi16(_mm256_adds_epi16(_mm256_packs_epi32(whole[0], whole[1]), zero_point),
                           _mm256_adds_epi16(_mm256_packs_epi32(whole[2], whole[3]), zero_point));
    packed = _mm256_max_epi8(packed, _mm256_set1_epi8((char)range.low));
    if (is_small)
        packed = _mm256_min_epi8(packed, _mm256_set1_epi8((char)range.high));
    return (quads)_mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)) ^
           range.flip;
}

/* In halves, so that a copy of one need not go through the stack. */
INLINE void quads_spill(uint8_t bytes[VECTOR_BYTES], quads value)
{
    _mm_storeu_si128((void *)bytes, _mm256_castsi256_si128((__m256i)value));
    _mm_storeu_si128((void *)(bytes + 16), _mm256_extracti128_si256((__m256i)value, 1));
}

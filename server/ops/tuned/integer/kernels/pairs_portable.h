#pragma once

#define LEVEL_NAME "portable"
#define DOT_KERNEL(name) KERNEL(name)
#define DOT_PRODUCT DOT_SIGNED

/* The pixels whose sums for a panel fit in registers, with pairs and with quads. */
enum { PANEL_PIXELS = 3, QUAD_PIXELS = 2 };

INLINE pairs pairs_load_u8(const uint8_t *from)
{
    uint8_t bytes __attribute__((vector_size(HALF_LANES)));
    memcpy(&bytes, from, sizeof bytes);
    return __builtin_convertvector(bytes, pairs);
}

INLINE pairs pairs_load_i8(const int8_t *from)
{
    return (pairs_load_u8((const uint8_t *)from) ^ 0x80) - 0x80;
}

INLINE uvec lane_products(pairs a, pairs b)
{
    const ivec low = ((ivec)((uvec)a << 16) >> 16) * ((ivec)((uvec)b << 16) >> 16);
    return (uvec)low + (uvec)(((ivec)a >> 16) * ((ivec)b >> 16));
}

/* Adds both products in each lane of a and b to its sum, and likewise for c and d. */
INLINE void pairs_dot(uvec *sums, pairs a, pairs b, uvec *other_sums, pairs c, pairs d)
{
    *sums += lane_products(a, b);
    *other_sums += lane_products(c, d);
}

/* Two taps of HALF_LANES channels, in whatever order suits zipped_dot. */
INLINE void pairs_zip(pairs a, pairs b, pairs zipped[2])
{
    zipped[0] = a;
    zipped[1] = b;
}

/* The same from two taps that come as a pair for each channel. */
INLINE void pairs_to_zipped(pairs both[2])
{
    const pairs a = both[0];
    const pairs b = both[1];
    both[0] = (pairs){a[0], a[2], a[4], a[6], b[0], b[2], b[4], b[6]};
    both[1] = (pairs){a[1], a[3], a[5], a[7], b[1], b[3], b[5], b[7]};
}

/* Adds both products of each channel to its sum. */
INLINE void zipped_dot(uvec sums[2], const pairs a[2], const pairs b[2])
{
    UNROLL
    for (size_t tap = 0; tap < 2; tap++) {
        sums[0] += lane_products((pairs)((uvec)a[tap] & UINT16_MAX), b[tap]);
        sums[1] += (uvec)(((ivec)a[tap] >> 16) * ((ivec)b[tap] >> 16));
    }
}

/* From the natural order of the channels' sums to that of zipped_dot, and back. */
INLINE void lanes_to_zipped(uvec lanes[2])
{
    const uvec a = lanes[0];
    const uvec b = lanes[1];
    lanes[0] = (uvec){a[0], a[2], b[0], b[2]};
    lanes[1] = (uvec){a[1], a[3], b[1], b[3]};
}

INLINE void lanes_from_zipped(uvec lanes[2])
{
    const uvec a = lanes[0];
    const uvec b = lanes[1];
    lanes[0] = (uvec){a[0], b[0], a[1], b[1]};
    lanes[1] = (uvec){a[2], b[2], a[3], b[3]};
}

/* Of signed bytes. Each product fits 16 bits. */
INLINE uvec quad_products(quads a, quads b)
{
    const pairs evens =
        (pairs)(((signed_pairs)((pairs)a << 8) >> 8) * ((signed_pairs)((pairs)b << 8) >> 8));
    const pairs odds = (pairs)(((signed_pairs)a >> 8) * ((signed_pairs)b >> 8));
    return (uvec)(((ivec)((uvec)evens << 16) >> 16) + ((ivec)evens >> 16) +
                  ((ivec)((uvec)odds << 16) >> 16) + ((ivec)odds >> 16));
}

/* Adds the four products in each lane of the input and of each vector of weights to its sum.
 * Only DOT_NARROW has a choice of sign. */
INLINE void quads_dot(uvec *sums, quads input, const quads *weights, size_t vectors,
                      bool signed_input)
{
    (void)signed_input;
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        sums[v] += quad_products(input, weights[v]);
}

INLINE bool all_lanes(ivec mask)
{
    return (mask[0] & mask[1] & mask[2] & mask[3]) != 0;
}

/* Four rows of bytes become a quad for each column, in the columns' order. */
INLINE void quads_interleave(quads rows[QUAD])
{
    uint8_t bytes[VECTOR_BYTES][QUAD];
    for (size_t column = 0; column < VECTOR_BYTES; column++)
        for (size_t row = 0; row < QUAD; row++)
            bytes[column][row] = rows[row][column];
    memcpy(rows, bytes, sizeof bytes);
}

INLINE quads quads_max(quads a, quads b)
{
    const quads larger = (quads)(a > b);
    return (a & larger) | (b & ~larger);
}

/* 256 entries, in whatever form suits quads_look_up. */
struct byte_table {
    const uint8_t *entries;
};

INLINE struct byte_table byte_table_of(const uint8_t *entries)
{
    return (struct byte_table){entries};
}

INLINE quads quads_look_up(const struct byte_table *table, quads bytes)
{
    uint8_t found[VECTOR_BYTES];
    for (size_t i = 0; i < VECTOR_BYTES; i++)
        found[i] = table->entries[bytes[i]];
    return quads_load(found);
}

/* Rounds to even, adds the zero point and clamps. `is_small` is a constant, which promises that the
 * steps fit 32 bits. */
INLINE quads steps_to_bytes(const vec steps[4], struct byte_range range, bool is_small)
{
    (void)is_small;
    uint8_t bytes[VECTOR_BYTES];
    UNROLL
    for (size_t i = 0; i < 4; i++) {
        const ivec whole =
            round_within(steps[i], range.low - range.zero_point, range.high - range.zero_point);
        ivec_store_8(bytes + i * LANES, (whole + range.zero_point) ^ range.flip);
    }
    return quads_load(bytes);
}

/* quads_store, to an array from which pieces are then copied. */
INLINE void quads_spill(uint8_t bytes[VECTOR_BYTES], quads value)
{
    quads_store(bytes, value);
}

/* Rounded inputs times integer weights in blocks. A block's sum is exact, and is scaled into a sum
 * of floats. Every row takes its blocks in order, so its result does not depend on the others. */
#include "ops/tuned/integer/kernels/pairs.h"
#include "ops/tuned/kernels/blocks.h"

enum { MOST_ROWS = 4 };

#ifdef HAS_OUTLIERS
/* Without a dot product, terms are added in 16 bits. So many codes of 4 bits cannot overflow that,
 * and a byte is multiplied as two of them. */
enum { FIELD_BITS = 4, SPAN = 32 };

INLINE uvec add_products(uvec sums, quads codes, quads inputs)
{
#ifdef ISA_AVX2 /* as in vec_accumulate */
    __asm__ volatile("vpaddw %1, %0, %0" : "+x"(sums) : "x"(half_sums(codes, inputs)));
    return sums;
#else
    return (uvec)((pairs)sums + half_sums(codes, inputs));
#endif
}

INLINE uvec widen_sums(uvec sums, uint16_t factor)
{
    return lane_products((pairs)sums, (pairs){0} + factor);
}
#else
enum { FIELD_BITS = 8, SPAN = 256 };

/* The codes go where quads_dot takes unsigned bytes, if it does. */
INLINE uvec add_products(uvec sums, quads codes, quads inputs)
{
    quads_dot(&sums, codes, &inputs, 1, false);
    return sums;
}

INLINE uvec widen_sums(uvec sums, uint16_t factor)
{
    (void)factor;
    return sums;
}
#endif

/* What is taken off each code, so that it fits a signed byte. */
INLINE uint8_t code_shift(unsigned bits)
{
    const enum dot_product dot = DOT_PRODUCT;
    return dot == DOT_SIGNED && bits == 8 ? 0x80 : 0;
}

/* The rows of a tile, and the bits of a code. Both are constants. */
struct block_tile {
    size_t rows;
    unsigned bits;
};

/* The sums of at most SPAN terms, from a multiple of a word. */
INLINE void multiply_span(struct block_tile tile, const char *a, size_t a_step,
                          const uint32_t *codes, size_t terms, uvec dots[][PANEL_VECTORS])
{
    const unsigned field_bits = MIN(tile.bits, (unsigned)FIELD_BITS);
    const bool is_split = field_bits < tile.bits;
    uvec sums[2][MOST_ROWS][PANEL_VECTORS] = {0};
    const char *end = a + terms;
    do {
        prefetch_codes(codes);
        UNROLL
        for (size_t field = 0; field < 8 / field_bits; field++) {
            quads fields[PANEL_VECTORS];
            FORGET(codes); /* loading them again frees two registers */
            UNROLL
            for (size_t v = 0; v < PANEL_VECTORS; v++) {
                const quads shifted =
                    (quads)((uvec)vec_load(codes + v * LANES) >> field * field_bits);
                fields[v] = (shifted & (uint8_t)((1U << field_bits) - 1)) ^ code_shift(tile.bits);
            }
            UNROLL
            for (size_t r = 0; r < tile.rows; r++) {
                const quads inputs =
                    (quads)lanes_broadcast(a + r * a_step + (is_split ? 0 : field * QUAD));
                uvec *own = sums[is_split ? field : 0][r];
                UNROLL
                for (size_t v = 0; v < PANEL_VECTORS; v++)
                    own[v] = add_products(own[v], fields[v], inputs);
            }
        }
        codes += PANEL_WIDTH;
        a += WORD_BITS / tile.bits;
    } while (a < end);
    UNROLL
    for (size_t r = 0; r < tile.rows; r++) {
        UNROLL
        for (size_t v = 0; v < PANEL_VECTORS; v++) {
            dots[r][v] = widen_sums(sums[0][r][v], 1);
            if (is_split)
                dots[r][v] += widen_sums(sums[1][r][v], 1 << 4);
        }
    }
}

/* The sums of a block. `is_short` is a constant, which promises that it has one span. */
INLINE void multiply_block(struct block_tile tile, bool is_short, const char *a, size_t a_step,
                           const uint32_t *codes, size_t terms, uvec dots[][PANEL_VECTORS])
{
    if (is_short) {
        multiply_span(tile, a, a_step, codes, terms, dots);
        return;
    }
    memset(dots, 0, tile.rows * sizeof *dots);
    for (size_t k = 0; k < terms; k += SPAN) {
        uvec more[MOST_ROWS][PANEL_VECTORS];
        multiply_span(tile, a + k, a_step, codes + k * tile.bits / WORD_BITS * PANEL_WIDTH,
                      MIN(terms - k, (size_t)SPAN), more);
        UNROLL
        for (size_t i = 0; i < tile.rows * PANEL_VECTORS; i++)
            dots[i / PANEL_VECTORS][i % PANEL_VECTORS] +=
                more[i / PANEL_VECTORS][i % PANEL_VECTORS];
    }
}

INLINE void add_blocks(struct block_tile tile, bool is_short, const struct block_panels *b,
                       const char *a, size_t a_step, size_t panel,
                       vec (*restrict sums)[PANEL_VECTORS])
{
    const size_t terms = b->input_block;
    const uint32_t *codes = b->codes + panel * b->words * PANEL_WIDTH;
    const char *end = a + a_step;
    for (size_t block = 0; a < end; block++, a += terms + sizeof(struct rounded_block)) {
        uvec dots[MOST_ROWS][PANEL_VECTORS];
        multiply_block(tile, is_short, a, a_step, codes, terms, dots);
        codes += terms * tile.bits / WORD_BITS * PANEL_WIDTH;
        vec scales[PANEL_VECTORS], zero_points[PANEL_VECTORS];
        load_parameters(&b->scales, panel, block, scales);
        load_parameters(&b->zero_points, panel, block, zero_points);
        FORGET(sums); /* they stay in memory, as the registers are taken */
        UNROLL
        for (size_t r = 0; r < tile.rows; r++) {
            const char *after = a + r * a_step + terms;
            const vec step = (vec)lanes_broadcast(after + offsetof(struct rounded_block, step));
            const vec total = (vec)lanes_broadcast(after + offsetof(struct rounded_block, total));
            UNROLL
            for (size_t v = 0; v < PANEL_VECTORS; v++) {
                /* These are whole numbers below 2^24, so nothing is rounded. */
                const vec zero_point = zero_points[v] - (float)code_shift(tile.bits);
                const vec centred = vec_fma(-zero_point, total, vec_from_ints((ivec)dots[r][v]));
                sums[r][v] = vec_fma(centred, step * scales[v], sums[r][v]);
            }
        }
    }
}

INLINE size_t most_rows(unsigned bits)
{
    return bits > FIELD_BITS && REGISTERS < 32 ? MOST_ROWS / 2 : MOST_ROWS;
}

INLINE void add_blocks_of(struct block_tile tile, const struct block_panels *b, const char *a,
                          size_t a_step, size_t panel, vec sums[][PANEL_VECTORS])
{
    if (tile.rows > most_rows(tile.bits))
        __builtin_trap();
    if (b->input_block <= SPAN || SPAN == 256)
        add_blocks(tile, true, b, a, a_step, panel, sums);
    else
        add_blocks(tile, false, b, a, a_step, panel, sums);
}

#define TILE_CASE(rows, bits)                                                                      \
    case (rows)*16 + (bits):                                                                       \
        add_blocks_of((struct block_tile){(rows), (bits)}, b, a, a_step, panel, sums);             \
        break;

OUT_OF_LINE void add_tile(size_t rows, const struct block_panels *b, const char *a, size_t a_step,
                          size_t panel, vec sums[][PANEL_VECTORS])
{
    switch (rows * 16 + form_bits(b->form)) {
        HEIGHTS_TO_4(TILE_CASE, 2)
        HEIGHTS_TO_4(TILE_CASE, 4)
        HEIGHTS_TO_4(TILE_CASE, 8)
    default:
        __builtin_trap();
    }
}

void DOT_KERNEL(block_gemm)(const struct block_job *job)
{
    const struct block_panels *b = job->b;
    const size_t a_step =
        divide_up(b->depth, b->input_block) * (b->input_block + sizeof(struct rounded_block));
    const size_t most = most_rows(form_bits(b->form));
    for (size_t top = 0; top < job->rows; top += most) {
        const size_t rows = MIN(job->rows - top, most);
        for (size_t column = 0; column < job->columns; column += PANEL_WIDTH) {
            vec sums[MOST_ROWS][PANEL_VECTORS];
            start_row(job, column, sums[0]);
            UNROLL
            for (size_t r = 1; r < MOST_ROWS; r++)
                memcpy(sums[r], sums[0], sizeof sums[0]);
            add_tile(rows, b, (const char *)job->a + top * a_step, a_step,
                     (job->first_column + column) / PANEL_WIDTH, sums);
            for (size_t r = 0; r < rows; r++)
                finish_row(job, top + r, column, sums[r]);
            poll_products(rows * b->depth * PANEL_WIDTH);
        }
    }
}

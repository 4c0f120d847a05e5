/* Lays out the operands of products of quads. */
#include "ops/tuned/integer/kernels/pairs.h"

#ifdef HAS_OUTLIERS
/* A block has 64 pairs, so that their outlier flags fill one 64-bit word. */
enum { BLOCK = 2 * 64, BLOCK_VECTORS = BLOCK / sizeof(quads) };

/* The bytes and the offset are as if the input were unsigned. */
INLINE signed_pairs find_outliers(quads bytes, int16_t offset, bool is_signed)
{
    const signed_pairs first = (signed_pairs)((pairs)bytes & UINT8_MAX);
    const signed_pairs second = (signed_pairs)((pairs)bytes >> 8);
    if (!is_signed)
        return first + second > (int16_t)(256 + 2 * offset);
    /* Offset by 128, each value must fit a byte and their sum must lie in [128, 384]. */
    const signed_pairs x = first + (int16_t)(128 - offset);
    const signed_pairs y = second + (int16_t)(128 - offset);
    return ((signed_pairs)((pairs)(x | y) >> 8) > 0) | (x + y < 128) | (x + y > 384);
}

/* Stages BLOCK bytes at offset `at` in the output, and lists their outliers. */
INLINE void stage_block(const struct stage_quads_job *job, struct quad_rows *rows,
                        const uint8_t *input, size_t at, bool is_signed)
{
    const uint8_t flip = job->input_is_signed ? 0x80 : 0;
    const int16_t offset = (int16_t)(job->offset + flip);
    uint64_t found = 0;
    UNROLL
    for (size_t i = 0; i < BLOCK_VECTORS; i += 2) {
        signed_pairs masks[2];
        UNROLL
        for (size_t v = 0; v < 2; v++) {
            const size_t place = (i + v) * sizeof(quads);
            const quads bytes = quads_load(input + place) ^ flip;
            masks[v] = find_outliers(bytes, offset, is_signed);
            vec_store(job->output + at + place,
                      (vec)((bytes - (uint8_t)offset) & ~(quads)masks[v]));
        }
        found |= mask_bits(masks[0], masks[1]) << i * HALF_LANES;
    }
    for (; found; found &= found - 1) {
        const uint32_t place = 2 * (uint32_t)__builtin_ctzll(found);
        const uint32_t pixel = (uint32_t)(at + place) / (uint32_t)rows->depth;
        const uint32_t term = (uint32_t)(at + place) % (uint32_t)rows->depth;
        rows->outliers[rows->outlier_count++] =
            (struct outlier){pixel * PANEL_COLUMNS,
                             term / QUAD * QUAD_STEP + term % QUAD,
                             {(int16_t)((input[place] ^ flip) - offset),
                              (int16_t)((input[place + 1] ^ flip) - offset)}};
    }
}

#else
enum { BLOCK = CACHE_LINE };

INLINE void stage_block(const struct stage_quads_job *job, struct quad_rows *rows,
                        const uint8_t *input, size_t at, bool is_signed)
{
    (void)rows;
    (void)is_signed;
    UNROLL
    for (size_t i = 0; i < BLOCK; i += sizeof(quads))
        vec_store(job->output + at + i, (vec)(quads_load(input + i) - (uint8_t)job->offset));
}

#endif

INLINE int32_t lanes_total(uvec lanes)
{
    typedef uint32_t quarter __attribute__((vector_size(16)));
    quarter parts[LANES / 4];
    memcpy(parts, &lanes, sizeof lanes);
    UNROLL
    for (size_t i = 1; i < LANES / 4; i++)
        parts[0] += parts[i];
    parts[0] += (quarter){parts[0][2], parts[0][3], parts[0][0], parts[0][1]};
    return (int32_t)(parts[0][0] + parts[0][1]);
}

INLINE void total_rows(const struct quad_rows *rows, bool is_signed)
{
    const quads ones = (quads){0} + 1;
    const size_t whole = rows->depth - rows->depth % sizeof(quads);
    const quads last_ones = ones & (quads)lanes_below((rows->depth - whole) / QUAD);
    for (size_t pixel = 0; pixel < rows->pixels; pixel++) {
        const uint8_t *row = rows->bytes + pixel * rows->depth;
        uvec total = {0};
        for (size_t at = 0; at < whole; at += sizeof(quads))
            quads_dot(&total, quads_load(row + at), &ones, 1, is_signed);
        if (whole < rows->depth)
            quads_dot(&total, quads_load(row + whole), &last_ones, 1, is_signed);
        rows->totals[pixel] = lanes_total(total);
    }
    for (size_t i = 0; i < rows->outlier_count; i++) {
        const struct outlier *outlier = &rows->outliers[i];
        rows->totals[outlier->sums_at / PANEL_COLUMNS] += outlier->inputs[0] + outlier->inputs[1];
    }
}

/* Stages the bytes from `at` to `end`, and zeros up to the end of a block. */
INLINE void stage_run(const struct stage_quads_job *job, struct quad_rows *rows, size_t at,
                      size_t end, bool is_signed)
{
    for (; at + BLOCK <= end; at += BLOCK)
        stage_block(job, rows, job->input + at, at, is_signed);
    if (at < end) {
        uint8_t last[BLOCK];
        memset(last, job->offset, sizeof last);
        stage_block(job, rows, memcpy(last, job->input + at, end - at), at, is_signed);
    }
}

INLINE void stage(const struct stage_quads_job *whole, bool is_signed)
{
    struct stage_quads_job job = *whole; /* a copy, so stores cannot alias it */
    struct quad_rows rows = *job.rows;
    const enum dot_product dot = DOT_PRODUCT;
    const bool by_rows = dot == DOT_NARROW && rows.zero_points;
    rows.outlier_count = 0;
    for (size_t run = 0; run < (by_rows ? rows.pixels : 1); run++) {
        const size_t at = run * rows.depth;
        job.offset = by_rows ? rows.zero_points[run] : job.offset;
        stage_run(&job, &rows, at, by_rows ? at + job.terms : rows.pixels * rows.depth, is_signed);
    }
    if (rows.totals)
        total_rows(&rows, is_signed);
    job.rows->outlier_count = rows.outlier_count;
}

void DOT_KERNEL(stage_quads)(const struct stage_quads_job *job)
{
    if (has_signed_rows(job->rows))
        stage(job, true);
    else
        stage(job, false);
}

/* The sum of each quad's bytes, which no instruction set saturates. */
INLINE uvec add_quad_totals(uvec totals, quads bytes, bool is_signed)
{
    const quads biased = bytes ^ (uint8_t)(is_signed ? 0x80 : 0);
    const pairs halves = ((pairs)biased & UINT8_MAX) + ((pairs)biased >> 8);
    return totals + lane_products(halves, (pairs){0} + 1) - (is_signed ? QUAD * 128U : 0);
}

void DOT_KERNEL(pack_quads)(const struct pack_quads_job *whole)
{
    const struct pack_quads_job job = *whole;
    const size_t depth = round_up(job.terms, QUAD);
    const size_t panel_size = (depth + sizeof(int32_t)) * PANEL_COLUMNS;
    for (size_t first = 0; first < job.columns; first += VECTOR_BYTES) {
        const size_t count = job.columns - first;
        const size_t vectors = round_up(MIN(count, VECTOR_BYTES), PANEL_COLUMNS) / LANES;
        uint8_t *to[QUAD];
        uvec totals[QUAD] = {0};
        UNROLL
        for (size_t v = 0; v < QUAD; v++)
            to[v] = job.output +
                    (first + MIN(v, vectors - 1) * LANES) / PANEL_COLUMNS * panel_size +
                    v % COLUMN_VECTORS * VECTOR_BYTES;
        for (size_t term = 0; term < depth; term += QUAD) {
            quads rows[QUAD] = {0};
            UNROLL
            for (size_t r = 0; r < QUAD; r++)
                if (term + r < job.terms)
                    rows[r] = job.flip ^
                              quads_load_up_to(job.input + (term + r) * job.columns + first, count);
            quads_interleave(rows);
            UNROLL
            for (size_t v = 0; v < QUAD; v++) {
                if (v < vectors)
                    quads_store(to[v] + term * PANEL_COLUMNS, rows[v]);
                totals[v] = add_quad_totals(totals[v], rows[v], job.is_signed);
            }
        }
        for (size_t v = 0; v < vectors; v++)
            vec_store(to[v] + depth * PANEL_COLUMNS, (vec)totals[v]);
        poll_products(depth * VECTOR_BYTES * QUAD);
    }
}

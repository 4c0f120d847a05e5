/* Products of bytes, four at a time. With x and w as they are staged and packed, and X and W their
 * zero points, a sum of K terms is
 *
 *     sum(x w) - W sum(x) - X (sum(w) - K W)
 *
 * in which everything may wrap. */
#include "ops/tuned/integer/kernels/packer.h"
#include "ops/tuned/integer/kernels/quads_start.h"

#if defined(ISA_DOT) && DOUBLE_TILE_ROWS
#include "ops/tuned/integer/kernels/quads_double.h"
#endif
#ifdef ISA_I8MM
#include "ops/tuned/integer/kernels/quads_i8mm.h"
#endif

#ifdef HAS_OUTLIERS
enum { HAS_LATE_TERMS = true }; /* sums are complete only once they have been stored */

/* Adds the outliers' products. Each one's weights are two bytes per lane, from `weights_at`. */
INLINE void add_outliers(const struct quad_job *job, bool signed_input)
{
    const struct outlier *outlier = job->rows->outliers;
    const struct outlier *end = outlier + job->rows->outlier_count;
    const int8_t *panel = job->weights;
    int32_t *all_sums = job->sums;
    for (; outlier < end; outlier++) {
        const pairs inputs = (pairs)lanes_broadcast(outlier->inputs);
        const int8_t *from = panel + outlier->weights_at;
        int32_t *sums = all_sums + outlier->sums_at;
        UNROLL
        for (size_t v = 0; v < COLUMN_VECTORS; v++) {
            const pairs high = quads_spread(quads_load(from + v * sizeof(quads)));
            const pairs weights = signed_input ? high >> 8 : (pairs)((signed_pairs)high >> 8);
            vec_store(sums + v * LANES,
                      (vec)((uvec)vec_load(sums + v * LANES) + lane_products(inputs, weights)));
        }
    }
}
#else
enum { HAS_LATE_TERMS = false };

INLINE void add_outliers(const struct quad_job *job, bool signed_input)
{
    (void)job;
    (void)signed_input;
}
#endif

/* A row's sums start from `start` and its total times `per_total`. */
struct integer_quads_product {
    uvec start[COLUMN_VECTORS], per_total[COLUMN_VECTORS];
    struct quad_rows rows;
    const int8_t *weights;
    int32_t *sums;
    const struct scale_sums_job *to_floats; /* if each tile goes through it */
    struct packer packer;                   /* without an output if the sums are to be stored */
    /* The next panel, perhaps the next layer's, is prefetched evenly over all of the tiles. */
    uintptr_t ahead;
    size_t ahead_step;
};

INLINE struct integer_quads_product product_of(const struct quad_job *job)
{
    const int8_t *column_totals = job->weights + job->rows->depth * PANEL_COLUMNS;
    const uint32_t tiles = (uint32_t)MAX(job->rows->pixels / QUAD_PIXELS, 1);
    struct integer_quads_product product;
    product.rows = *job->rows;
    if (!HAS_LATE_TERMS && product.rows.zero_points) /* they enter the sums just as totals do */
        product.rows.totals = product.rows.zero_points;
    product.weights = job->weights;
    product.sums = job->sums;
    product.to_floats = HAS_LATE_TERMS ? NULL : job->to_floats;
    product.ahead = (uintptr_t)column_totals + QUAD_STEP;
    product.ahead_step = MIN((QUAD_STEP + tiles - 1) / tiles, CACHE_LINE);
    start_columns(job, product.start, product.per_total);
    const bool packs = !HAS_LATE_TERMS && job->to_bytes && can_pack_in_registers(job->to_bytes);
    product.packer = packs ? packer_of(job->to_bytes) : (struct packer){0};
    return product;
}

OUT_OF_LINE void scale_rows(const struct scale_sums_job *whole, int32_t *sums, size_t first,
                            size_t pixels)
{
    struct scale_sums_job job = *whole;
    job.sums = sums;
    job.pixels = pixels;
    job.output += first * job.output_step;
    if (job.residual)
        job.residual += first * job.output_step;
    if (job.row_scales)
        job.row_scales += first;
    KERNEL(scale_sums)(&job);
}

INLINE void store_tile(const struct integer_quads_product *product, uvec sums[][COLUMN_VECTORS],
                       size_t first, size_t pixels, size_t vectors)
{
    if (!HAS_LATE_TERMS && product->packer.output) {
        const struct packed_columns columns = whole_vectors(vectors);
        const size_t most = packed_pixels(columns);
        FORGET(first);
        UNROLL
        for (size_t p = 0; p < pixels; p += most)
            pack_pixels(&product->packer, columns, sums + p, first + p, MIN(most, pixels - p));
        return;
    }
    int32_t *output = product->sums + (product->to_floats ? 0 : first * PANEL_COLUMNS);
    UNROLL
    for (size_t p = 0; p < pixels; p++) {
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            vec_store(output + p * PANEL_COLUMNS + v * LANES, (vec)sums[p][v]);
    }
    /* Tile by tile, the output's cache misses overlap with the next tile's products. */
    if (product->to_floats)
        scale_rows(product->to_floats, output, first, pixels);
}

INLINE void multiply_tile(size_t pixels, struct integer_quads_product *product, size_t first,
                          size_t vectors, bool signed_input)
{
    FORGET(first);
    const size_t depth = product->rows.depth;
    const uint32_t *origins = HAS_LATE_TERMS ? NULL : product->rows.origins;
    const uint8_t *rows[QUAD_PIXELS];
    uvec sums[QUAD_PIXELS][COLUMN_VECTORS];
    UNROLL
    for (size_t p = 0; p < pixels; p++) {
        rows[p] = product->rows.bytes + (origins ? origins[first + p] : (first + p) * depth);
        FORGET(rows[p]);
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            sums[p][v] = product->start[v];
    }
    if (product->rows.totals) {
        UNROLL
        for (size_t p = 0; p < pixels; p++) {
            UNROLL
            for (size_t v = 0; v < vectors; v++)
                sums[p][v] +=
                    product->per_total[v] * lanes_broadcast(product->rows.totals + first + p);
        }
    }
    const int8_t *panel = product->weights;
    const uint32_t *offsets = HAS_LATE_TERMS ? NULL : product->rows.offsets;
    const size_t ahead_step = product->ahead_step;
    uintptr_t ahead = product->ahead;
    const int8_t *end = panel + depth * PANEL_COLUMNS;
    size_t term = 0;
    do {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): it may be past what is allocated */
        __builtin_prefetch((const void *)ahead, 0, 2);
        const size_t at = HAS_LATE_TERMS ? term : *offsets++;
        quads weights[COLUMN_VECTORS];
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            weights[v] = quads_load(panel + v * sizeof(quads));
        UNROLL
        for (size_t p = 0; p < pixels; p++)
            quads_dot(sums[p], (quads)lanes_broadcast(rows[p] + at), weights, vectors,
                      signed_input);
        panel += QUAD_STEP;
        ahead += ahead_step;
        term += QUAD;
    } while (panel < end);
    product->ahead = ahead;
    store_tile(product, sums, first, pixels, vectors);
}

#ifdef ISA_I8MM
/* Multiplies whole tiles of pixels from `done` on, if they suit smmla. Returns where it stopped. */
INLINE size_t multiply_by_octets(const struct integer_quads_product *product, size_t done,
                                 int8_t *zipped)
{
    const struct quad_rows *all = &product->rows;
    if (done + OCTET_PIXELS > all->pixels || !suits_octets(all))
        return done;
    zip_panel(product->weights, all->depth, zipped);
    for (; done + OCTET_PIXELS <= all->pixels; done += OCTET_PIXELS) {
        const uint8_t *rows[OCTET_PIXELS];
        UNROLL
        for (size_t p = 0; p < OCTET_PIXELS; p++)
            rows[p] =
                all->bytes + (all->origins ? all->origins[done + p] : (done + p) * all->depth);
        uvec sums[OCTET_PIXELS][COLUMN_VECTORS];
        multiply_octets(rows, all->offsets, all->depth, zipped, sums);
        UNROLL
        for (size_t p = 0; p < OCTET_PIXELS; p++) {
            const uint32_t total = all->totals ? (uint32_t)all->totals[done + p] : 0;
            UNROLL
            for (size_t v = 0; v < COLUMN_VECTORS; v++)
                sums[p][v] += product->start[v] + product->per_total[v] * total;
        }
        store_tile(product, sums, done, OCTET_PIXELS, COLUMN_VECTORS);
    }
    return done;
}
#endif

/* Multiplies the pixels from `done` on by the whole panel. */
INLINE void multiply_wide(struct integer_quads_product *product, size_t done, bool signed_input)
{
    const size_t pixels = product->rows.pixels;
    /* A few shorter tiles are faster than a very short last one, whose sums wait on each other. */
    const size_t left_over = (pixels - done) % QUAD_PIXELS;
    const size_t in_shorter = (QUAD_PIXELS - left_over) * (QUAD_PIXELS - 1);
    if (done + in_shorter <= pixels && left_over % 4 != 0 && QUAD_PIXELS == 8)
        for (const size_t end = done + in_shorter; done < end; done += QUAD_PIXELS - 1)
            multiply_tile(QUAD_PIXELS - 1, product, done, COLUMN_VECTORS, signed_input);
    for (; done + QUAD_PIXELS <= pixels; done += QUAD_PIXELS)
        multiply_tile(QUAD_PIXELS, product, done, COLUMN_VECTORS, signed_input);
    _Static_assert(QUAD_PIXELS <= 8, "a taller tile leaves more");
    if (QUAD_PIXELS > 4 && done + 4 <= pixels) {
        multiply_tile(4, product, done, COLUMN_VECTORS, signed_input);
        done += 4;
    }
    if (QUAD_PIXELS > 2 && done + 2 <= pixels) {
        multiply_tile(2, product, done, COLUMN_VECTORS, signed_input);
        done += 2;
    }
    if (done < pixels)
        multiply_tile(1, product, done, COLUMN_VECTORS, signed_input);
}

INLINE void multiply(const struct quad_job *job, bool signed_input)
{
    struct integer_quads_product product = product_of(job);
    const size_t pixels = product.rows.pixels;
    size_t done = 0;
    size_t packed = product.packer.output ? pixels : 0;
    if (vectors_for(job->columns) < COLUMN_VECTORS) {
        for (; done + QUAD_PIXELS <= pixels; done += QUAD_PIXELS)
            multiply_tile(QUAD_PIXELS, &product, done, COLUMN_VECTORS / 2, signed_input);
        packed = MIN(packed, done);
        product.packer.output = NULL;
    }
#ifdef ISA_I8MM
    done = multiply_by_octets(&product, done, job->spare);
#endif
    multiply_wide(&product, done, signed_input);
    add_outliers(job, signed_input);

    if (job->to_floats && !product.to_floats)
        scale_rows(job->to_floats, job->sums, 0, pixels);
    if (job->to_bytes && packed < pixels) {
        struct requantize_job rest = *job->to_bytes;
        rest.sums = job->sums + packed * PANEL_COLUMNS;
        rest.pixels = pixels - packed;
        rest.output = (uint8_t *)rest.output + packed * rest.output_step;
        KERNEL(requantize_8)(&rest);
    }
}

void DOT_KERNEL(quad_gemm)(const struct quad_job *job)
{
#if defined(ISA_DOT) && DOUBLE_TILE_ROWS
    if (job->columns > PANEL_COLUMNS) {
        multiply_two_panels(*job);
        return;
    }
#endif
    if (has_signed_rows(job->rows))
        multiply(job, true);
    else
        multiply(job, false);
}

#ifdef ISA_I8MM
void neoni8mm_install(struct kernels *kernels);

void neoni8mm_install(struct kernels *kernels)
{
    kernels->quad_gemm = neoni8mm_quad_gemm;
}
#else
/* A single row's products would each wait for the one before, so its quads go to several sums in
 * turn. */
enum { ROW_CHAINS = 8 / COLUMN_VECTORS };

INLINE void add_row_quad(uvec *sums, const struct quad_job *job, size_t term, size_t vectors,
                         bool signed_input)
{
    quads weights[COLUMN_VECTORS];
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        weights[v] = quads_load(job->weights + term * PANEL_COLUMNS + v * VECTOR_BYTES);
    quads_dot(sums, (quads)lanes_broadcast(job->rows->bytes + term), weights, vectors,
              signed_input);
}

/* Adds one row's products with a panel, or with the first half of one. */
INLINE void add_row_products(uvec sums[COLUMN_VECTORS], const struct quad_job *job, size_t vectors,
                             bool signed_input)
{
    const size_t depth = job->rows->depth;
    uvec chains[ROW_CHAINS][COLUMN_VECTORS] = {0};
    size_t term = 0;
    for (; term + (size_t)ROW_CHAINS * QUAD <= depth; term += (size_t)ROW_CHAINS * QUAD) {
        UNROLL
        for (size_t c = 0; c < ROW_CHAINS; c++)
            add_row_quad(chains[c], job, term + c * QUAD, vectors, signed_input);
    }
    for (; term < depth; term += QUAD)
        add_row_quad(sums, job, term, vectors, signed_input);
    UNROLL
    for (size_t c = 0; c < ROW_CHAINS; c++) {
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            sums[v] += chains[c][v];
    }
}

INLINE void multiply_row(struct quad_job job, bool signed_input)
{
    const struct quad_rows row = *job.rows; /* copies, so that stores cannot alias them */
    const struct requantize_job ending = *job.to_bytes;
    const struct byte_range range =
        byte_range_of(ending.is_unsigned, ending.zero_point, ending.low, ending.high);
    const size_t panel_size = (row.depth + sizeof(int32_t)) * PANEL_COLUMNS;
    const uint32_t total = row.totals ? (uint32_t)*row.totals : 0;
    job.rows = &row;
    for (size_t first = 0; first < job.columns; first += PANEL_COLUMNS) {
        const size_t count = job.columns - first;
        uvec sums[COLUMN_VECTORS], per_total[COLUMN_VECTORS];
        start_columns(&job, sums, per_total);
        if (vectors_for(count) == COLUMN_VECTORS)
            add_row_products(sums, &job, COLUMN_VECTORS, signed_input);
        else
            add_row_products(sums, &job, COLUMN_VECTORS / 2, signed_input);
        if (HAS_LATE_TERMS && row.outlier_count > 0) {
            memcpy(job.sums, sums, sizeof sums);
            add_outliers(&job, signed_input);
            memcpy(sums, job.sums, sizeof sums);
        }

        vec steps[4];
        UNROLL
        for (size_t i = 0; i < 4; i++) {
            const size_t v = i % COLUMN_VECTORS;
            steps[i] = vec_from_ints((ivec)(sums[v] + per_total[v] * total)) *
                       vec_load(job.parameters->scales + v * LANES);
        }
        uint8_t bytes[VECTOR_BYTES];
        quads_spill(bytes, steps_to_bytes(steps, range, false));
        if (count >= PANEL_COLUMNS)
            memcpy((uint8_t *)ending.output + first, bytes, PANEL_COLUMNS);
        else
            any_short_copy((uint8_t *)ending.output + first, bytes, count);
        job.weights += panel_size;
        job.parameters++;
        poll_products(panel_size);
    }
}

void DOT_KERNEL(quad_row)(const struct quad_job *job)
{
    if (has_signed_rows(job->rows))
        multiply_row(*job, true);
    else
        multiply_row(*job, false);
}
#endif

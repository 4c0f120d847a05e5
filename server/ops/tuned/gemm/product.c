#include "ops/tuned/gemm/product.h"

#include "ops/tuned/gemm/bf16.h"

enum {
    /* The cache block of weights that is applied to a whole band of rows. The second-level cache
     * holds the rows and two such blocks, as the next is prefetched meanwhile. */
    BLOCK_BYTES = 64 << 10,
    /* A block grows to two panels, for a kernel that takes two at once, if they are no larger. */
    DOUBLE_BLOCK_BYTES = 512 << 10,
    /* The rows that share one reading of the weights. */
    BAND_ROWS = 256,
    /* With more rows than this, 16-bit weights are widened once and not for each row tile. */
    WIDENING_ROWS = 64,
    /* With fewer rows than this, the time goes into reading the weights. */
    STREAMING_ROWS = 4,
};

void product_gather_adjoining(const struct product *product, const float *a, struct range rows,
                              const float **pointers,
                              float *staging) /* NOLINT(*-non-const-parameter) */
{
    (void)staging;
    for (size_t row = rows.first; row < rows.end; row++)
        *pointers++ = a + row * product->depth;
}

void product_plan(struct product *product, int threads)
{
    const struct weights *weights = &product->weights;
    const size_t row_units = divide_up(product->rows, weights->kernels->tile_rows);
    const double work = (double)product->matrices * (double)MAX(product->rows, STREAMING_ROWS) *
                        (double)weights->panels * (double)weights->panel_size;
    const size_t most = product->matrices * MAX(row_units, weights->panels);
    const size_t tiles = long_tiles_for(work, threads, most);

    product->matrix_tiles = MIN(tiles, product->matrices);
    const size_t pieces = divide_up(tiles, product->matrix_tiles);
    /* Every tile reads all of the side that is not cut, so cut the larger one. */
    bool by_rows = product->rows >= weights->layout.columns || weights->panels < pieces;
    product->row_tiles = by_rows ? MIN(pieces, row_units) : 1;
    product->column_tiles = MIN(pieces / product->row_tiles, weights->panels);
}

/* The `gather` that rounds adjoining rows of floats to pairs. */
static void gather_rounding(const struct product *product, const float *a, struct range rows,
                            const float **pointers, float *staging)
{
    const size_t length = product->weights.layout.depth;
    const size_t count = rows.end - rows.first;
    product->weights.kernels->pair_rows(&(struct rounding_job){
        a + rows.first * length, staging, count, length, length, product->staging});
    for (size_t row = 0; row < count; row++)
        pointers[row] = staging + row * product->staging;
}

bool product_set_run_in_pairs(struct product *product, struct preparation *preparation,
                              const struct node *n, struct workload *workload, workload_fn *run,
                              const void *state, size_t size, struct error *err)
{
    /* A band rounds its own rows, which then stay in the cache, unless tiles would repeat that. */
    const bool in_bands = n->in[0]->type == DT_F32 && product->rows_adjoin &&
                          product->matrices == 1 && product->column_tiles == 1 &&
                          product->depth <= LONGEST_SUM;
    if (in_bands) {
        product->gather = gather_rounding;
        product->staging = round_up(product->depth, CACHE_LINE / sizeof(float));
        product->rows_adjoin = false;
    }
    if (!set_run(preparation, workload, run, state, size, err))
        return false;
    return in_bands ||
           round_input_first(product->weights.kernels, true, preparation, n, workload, err);
}

/* Rows whose pointers have been gathered. `b`, `c` and the epilogue point at column 0. */
struct band {
    const struct product *product;
    size_t rows;
    const float *const *pointers;
    const char *b;
    float *c;
    struct kernel_epilogue epilogue;
    float *wide; /* room for widened weights, or for results that are still to be rounded */
};

/* Whether results pass through `wide`, as an activation takes floats. */
static bool buffers_results(const struct band *band)
{
    return band->epilogue.form == RESULT_BF16 && band->product->activation.kernel;
}

static void run_row_tile(const struct band *band, gemm_kernel *kernel, const struct gemm_job *job)
{
    const struct product *product = band->product;
    if (!buffers_results(band)) {
        kernel(job);
        activation_run(&product->activation, job->c, job->rows, job->columns, job->c_step);
        return;
    }
    struct gemm_job buffered = *job;
    buffered.c = band->wide;
    buffered.c_step = job->columns;
    buffered.epilogue.form = RESULT_FP32;
    kernel(&buffered);
    activation_run(&product->activation, band->wide, job->rows, job->columns, job->columns);
    product->weights.kernels->pair_rows(&(struct rounding_job){
        band->wide, job->c, job->rows, job->columns, job->columns, job->c_step / 2});
}

/* Spreads the prefetching of `bytes` over `periods` of PREFETCH_PERIOD terms each. */
static struct lookahead lookahead_over(const void *next, size_t bytes, size_t periods)
{
    return (struct lookahead){
        (uintptr_t)next, periods ? MIN(divide_up(bytes / 2, periods), CACHE_LINE) : 0, bytes / 2};
}

static size_t tile_height(const struct band *band, size_t columns)
{
    const struct kernels *kernels = band->product->weights.kernels;
    const bool doubles = kernels->double_tile_rows && band->rows > kernels->tile_rows &&
                         columns >= 2 * kernels->panel_width;
    return doubles ? kernels->double_tile_rows : kernels->tile_rows;
}

/* Runs `job`, whose weights are already set, over the band a row tile at a time. */
static void run_row_tiles(const struct band *band, gemm_kernel *kernel, struct gemm_job job,
                          size_t column, const char *next_weights, size_t next_bytes)
{
    const struct product *product = band->product;
    const struct kernels *kernels = product->weights.kernels;
    const size_t periods =
        divide_up(job.columns, kernels->panel_width) * job.runs * (job.depth / PREFETCH_PERIOD);
    /* Tiles of even height all keep the multipliers busy, where a short last one would not. */
    const size_t tiles = divide_up(band->rows, tile_height(band, job.columns));
    const size_t short_rows = band->rows / tiles;
    const size_t tall_tiles = band->rows % tiles;
    /* With no weights left to prefetch, the first pass over A prefetches A's next rows. */
    const bool fetches_rows = next_bytes == 0 && column == 0 && product->rows_adjoin;
    job.lookahead = fetches_rows
                        ? lookahead_over(NULL, short_rows * job.depth * sizeof(float), periods)
                        : lookahead_over(next_weights, next_bytes, tiles * periods);
    for (size_t tile = 0, row = 0; tile < tiles; tile++, row += job.rows) {
        const size_t offset = row * job.c_step + column;
        job.rows = short_rows + (tile < tall_tiles);
        job.a = band->pointers + row * job.runs;
        job.c = result_at(band->c, offset, band->epilogue.form);
        job.epilogue = epilogue_at(band->epilogue, column, offset);
        if (fetches_rows)
            job.lookahead.next = (uintptr_t)job.a[tile + 1 < tiles ? job.rows : 0];
        run_row_tile(band, kernel, &job);
        job.lookahead.next += periods * job.lookahead.step;
    }
}

static gemm_kernel *kernel_for(const struct weights *weights)
{
    const struct kernels *kernels = weights->kernels;
    if (weights->layout.paired)
        return kernels->gemm_pairs;
    if (weights->type == DT_F32)
        return kernels->gemm_f32;
    return weights->type == DT_F16 ? kernels->gemm_f16 : kernels->gemm_bf16;
}

/* Codes are multiplied as they are, unless several rows of floats can share their decoding. */
static void run_coded_block(const struct band *band, struct range columns)
{
    const struct product *product = band->product;
    const struct kernels *kernels = product->weights.kernels;
    struct block_job job = {
        .b = (const void *)band->b,
        .first_column = columns.first,
        .columns = columns.end - columns.first,
        .rows = band->rows,
        .a = band->pointers[0],
        .c = band->c + columns.first,
        .c_step = product->c_step,
        .epilogue = epilogue_at(band->epilogue, columns.first, columns.first),
    };
    const bool is_rounded = product->weights.coding == CODED_FOR_BYTES;
    if (is_rounded || band->rows == 1) {
        (is_rounded ? kernels->block_gemm : kernels->block_row)(&job);
        activation_run(&product->activation, job.c, job.rows, job.columns, job.c_step);
        return;
    }
    job.c = band->wide;
    kernels->decode_blocks(&job);
    const struct gemm_job decoded = {.columns = job.columns,
                                     .runs = 1,
                                     .depth = product->depth,
                                     .b = band->wide,
                                     .c_step = job.c_step};
    run_row_tiles(band, kernels->gemm_f32, decoded, columns.first, NULL, 0);
}

/* `next_panels` follow this block, and are fetched while it is computed. */
static void run_block(const struct band *band, struct range columns, size_t next_panels)
{
    const struct product *product = band->product;
    const struct weights *weights = &product->weights;
    if (weights->coding) {
        run_coded_block(band, columns);
        return;
    }
    const struct kernels *kernels = weights->kernels;
    const size_t panel_bytes = weights_panel_bytes(weights);
    const size_t panels = divide_up(columns.end - columns.first, kernels->panel_width);
    const char *b = band->b + columns.first / kernels->panel_width * panel_bytes;
    struct gemm_job job = {
        .columns = columns.end - columns.first,
        .runs = product->runs,
        .depth = product->depth,
        .b = b,
        .c_step = product->c_step,
    };
    gemm_kernel *kernel = kernel_for(weights);
    if (weights_are_narrow(weights) && band->rows > WIDENING_ROWS &&
        panels * weights->panel_size * sizeof(float) <= TILE_SCRATCH_BYTES - PRODUCT_ROW_BYTES) {
        weights_widen(weights, b, panels, band->wide);
        job.b = band->wide;
        kernel = kernels->gemm_f32;
    }
    run_row_tiles(band, kernel, job, columns.first, next_panels ? b + panels * panel_bytes : b,
                  next_panels * panel_bytes);
}

static size_t panels_in_block(const struct weights *weights)
{
    const size_t panel_bytes =
        weights->panel_size * (weights->coding == CODED_FOR_BYTES ? 1 : sizeof(float));
    const size_t panels = MAX(BLOCK_BYTES / panel_bytes, 1);
    const bool doubles =
        weights->kernels->double_tile_rows && 2 * panel_bytes <= DOUBLE_BLOCK_BYTES;
    return doubles ? round_up(panels, 2) : panels;
}

static void run_band(const struct band *band, struct range columns)
{
    const struct weights *weights = &band->product->weights;
    const size_t width = weights->kernels->panel_width;
    /* With so few rows, no weight is used twice. */
    if (band->rows <= (weights->coding ? 1 : weights->kernels->tile_rows) &&
        !buffers_results(band)) {
        run_block(band, columns, 0);
        return;
    }
    const size_t block_panels = panels_in_block(weights);
    for (size_t first = columns.first; first < columns.end; first += block_panels * width) {
        size_t end = MIN(columns.end, first + block_panels * width);
        size_t panels_after = weights->panels - divide_up(end, width);
        /* The next layer's weights were packed next, and so most often lie right after these. */
        if (!panels_after && first > 0 && weights->packed)
            panels_after = block_panels;
        run_block(band, (struct range){first, end}, MIN(block_panels, panels_after));
    }
}

void product_run_part(const struct product_call *call, size_t matrix, struct range rows,
                      struct range columns, void *scratch)
{
    const struct product *product = call->product;
    const struct weights *weights = &product->weights;
    const struct product_place place = product->locate(product, matrix);
    const size_t row_bytes = product->runs * sizeof(float *) + product->staging * sizeof(float);
    const size_t count = rows.end - rows.first;
    const size_t bands =
        divide_up(count, MIN(BAND_ROWS, (PRODUCT_ROW_BYTES - CACHE_LINE) / row_bytes));
    /* Coded weights have one pointer a row, and need the rest for their deepest panels. */
    const size_t wide_at = weights->coding ? BAND_ROWS * sizeof(float *) : PRODUCT_ROW_BYTES;

    for (size_t index = 0; index < bands; index++) {
        struct range part = range_part(count, bands, index);
        part = (struct range){rows.first + part.first, rows.first + part.end};
        const size_t offset = place.c + part.first * product->c_step;
        const float **pointers = scratch;
        const struct band band = {
            .product = product,
            .rows = part.end - part.first,
            .pointers = pointers,
            .b = (const char *)call->b + place.b * weights->panels * weights_panel_bytes(weights),
            .c = result_at(call->c, offset, call->epilogue.form),
            .epilogue = epilogue_at(call->epilogue, place.column, offset),
            .wide = (float *)scratch + wide_at / sizeof(float),
        };
        void *staging =
            pointers + round_up(band.rows * product->runs, CACHE_LINE / sizeof *pointers);
        product->gather(product, call->a + place.a, part, pointers, staging);
        run_band(&band, columns);
    }
}

static void run_tile(const void *context, size_t tile, void *scratch)
{
    const struct product_call *call = context;
    const struct product *product = call->product;
    const struct kernels *kernels = product->weights.kernels;
    struct range columns =
        range_part_in_units(product->weights.layout.columns, kernels->panel_width,
                            product->column_tiles, tile % product->column_tiles);
    tile /= product->column_tiles;
    struct range rows = range_part(product->rows, product->row_tiles, tile % product->row_tiles);
    tile /= product->row_tiles;
    struct range matrices = range_part(product->matrices, product->matrix_tiles, tile);
    for (size_t matrix = matrices.first; matrix < matrices.end; matrix++)
        product_run_part(call, matrix, rows, columns, scratch);
}

void product_run(const struct product_call *call, struct team *team)
{
    const struct product *product = call->product;
    size_t tiles = product->matrix_tiles * product->row_tiles * product->column_tiles;
    tiles_run_products(team, tiles, run_tile, call,
                       epilogue_may_flush(&call->epilogue, product->c_step));
}

/* Convolution over a strip of evenly spaced pixels. With short sums, a tile's set-up and epilogue
 * matter, so they are kept cheap: no row pointers are read, one call computes many tiles, and a
 * leftover vector of columns joins the last panel. */
#include "ops/tuned/kernels/tile.h"

enum { WIDEST = PANEL_VECTORS + 1 };

/* The columns that one kind of tile makes, and the pixels that are still to do. */
struct sweep {
    const struct strip_job *job;
    size_t column, columns;
    size_t pixel, tiles;
    size_t cold, cold_end, cold_step; /* the next weights to fetch, and a tile's share of them */
    bool lost;                        /* a subnormal residual was flushed; see tile_store */
};

INLINE bool add_residual(vec *sums, struct tile_shape shape, const struct strip_job *job,
                         size_t pixel, size_t column)
{
    const size_t step = job->residual_columns;
    ivec flushed = {0};
    UNROLL
    for (size_t v = 0; v < shape.vectors; v++, column += LANES) {
        if (column >= step)
            break;
        const float *residual = job->epilogue.residual + pixel * step + column;
        UNROLL
        for (size_t r = 0; r < shape.rows; r++)
            add_watched(&sums[r * shape.vectors + v],
                        vec_load_up_to(residual + r * step, step - column), &flushed);
    }
    return any_flushed(flushed);
}

/* Adds one element of each window times a row of weights. `group` is how many elements from `at` on
 * are being added, 4 or 1, and `index` says which of them this is. */
INLINE void accumulate(vec *sums, struct tile_shape shape, const float *const *windows, size_t at,
                       size_t group, size_t index, const float *weights, size_t panel_size)
{
    vec row[WIDEST];
    UNROLL
    for (size_t v = 0; v < shape.vectors; v++)
        row[v] =
            vec_load(weights + index * PANEL_WIDTH + (v < PANEL_VECTORS ? v * LANES : panel_size));
    UNROLL
    for (size_t r = 0; r < shape.rows; r++) {
        const vec input =
            group == 4 ? vec_splat_one_of_four(windows[r] + at, index) : vec_splat(windows[r][at]);
        UNROLL
        for (size_t v = 0; v < shape.vectors; v++)
            sums[r * shape.vectors + v] =
                tile_accumulate(sums[r * shape.vectors + v], input, row[v]);
    }
}

INLINE void sum_tile(vec *sums, struct tile_shape shape, const struct strip_job *job,
                     const float *const *windows, const float *weights, size_t panel_size)
{
    const uint32_t *offset = job->offsets;
    do {
        size_t at = *offset;
        for (size_t fours = job->depth / 4; fours > 0;
             fours--, at += 4, weights += (size_t)4 * PANEL_WIDTH) {
            UNROLL
            for (size_t i = 0; i < 4; i++)
                accumulate(tile_set(sums, shape, i), shape, windows, at, 4, i, weights, panel_size);
        }
        for (size_t rest = job->depth % 4; rest > 0; rest--, at++, weights += PANEL_WIDTH)
            accumulate(sums, shape, windows, at, 1, 0, weights, panel_size);
    } while (++offset < job->offsets + job->runs);
}

INLINE void fetch_weights(struct sweep *sweep)
{
    const size_t end = MIN(sweep->cold + sweep->cold_step, sweep->cold_end);
    for (; sweep->cold < end; sweep->cold += CACHE_LINE / sizeof(float))
        __builtin_prefetch(sweep->job->weights + sweep->cold, 0, 2);
}

INLINE void sweep_tiles(size_t rows, struct sweep *sweep, size_t vectors)
{
    if (rows * vectors > TILE_SUMS)
        __builtin_trap();
    const struct strip_job *job = sweep->job;
    const size_t column = sweep->column;
    const struct tile_shape shape = {rows, vectors, sweep->columns - (vectors - 1) * LANES};
    const size_t panel_size = job->runs * job->depth * PANEL_WIDTH;
    const float *weights = job->weights + column * job->runs * job->depth;
    size_t pixel = sweep->pixel;
    for (size_t tiles = sweep->tiles; tiles > 0; tiles--, pixel += rows) {
        if (sweep->cold < sweep->cold_end)
            fetch_weights(sweep);
        vec sums[MAX(TILE_SUMS, 2 * LEAST_PAIR_SUMS)];
        tile_start(sums, shape, job->epilogue.bias, column);
        const float *windows[TILE_ROWS];
        UNROLL
        for (size_t r = 0; r < rows; r++)
            windows[r] =
                r ? windows[r - 1] + job->input_step : job->input + pixel * job->input_step;
        sum_tile(sums, shape, job, windows, weights, panel_size);
        FORGET(job);
        tile_end(sums, shape, job->epilogue.bias, column);
        if (job->epilogue.residual)
            sweep->lost |= add_residual(sums, shape, job, pixel, column);
        /* Read only now, so that the bounds take no registers from the sums. */
        const struct kernel_epilogue bounds = {
            .low = job->epilogue.low, .high = job->epilogue.high, .form = job->epilogue.form};
        tile_store(sums, shape, &bounds, job->output, pixel * job->output_step + column,
                   job->output_step);
    }
    sweep->pixel = pixel;
}

/* Tiles of even height all keep the multipliers busy, where a short last one would not. */
INLINE bool sweep_pixels(const struct strip_job *job, size_t column, size_t columns, size_t vectors)
{
    const size_t tiles = divide_up(job->pixels, MIN(TILE_SUMS / vectors, (size_t)TILE_ROWS));
    struct sweep sweep = {job, column, columns, .tiles = job->pixels % tiles};
    if (job->cold_weights) { /* the panel after this sweep's first */
        const size_t panel = PANEL_WIDTH * job->runs * job->depth;
        sweep.cold = column * job->runs * job->depth + panel;
        sweep.cold_end = MIN(sweep.cold + panel, job->cold_weights);
        sweep.cold_step = divide_up(panel, tiles);
    }
    for (size_t rows = job->pixels / tiles + 1; sweep.pixel < job->pixels; rows--) {
        if (sweep.tiles > 0)
            WITH_CONSTANT_ROWS(rows, sweep_tiles, &sweep, vectors);
        sweep.tiles = tiles - sweep.tiles;
    }
    return sweep.lost;
}

/* Not inlined, as a call near the tiles' loops would cost them registers. */
OUT_OF_LINE bool sweep_columns(const struct strip_job *job, size_t column, size_t columns)
{
    if (columns <= LANES)
        return sweep_pixels(job, column, columns, 1);
    if (columns <= PANEL_WIDTH)
        return sweep_pixels(job, column, columns, PANEL_VECTORS);
    return sweep_pixels(job, column, columns, WIDEST);
}

#ifdef ISA_BF16
void KERNEL(strip_pairs)(const struct strip_job *job)
#else
void KERNEL(strip)(const struct strip_job *job)
#endif
{
    _Static_assert(PANEL_VECTORS == 2, "a wider panel has more kinds of remainder");
    for (size_t column = 0, columns = 0; column < job->columns; column += columns) {
        const size_t rest = job->columns - column;
        columns = rest > (size_t)WIDEST * LANES ? PANEL_WIDTH : rest;
        if (sweep_columns(job, column, columns)) {
            const uint64_t mode = keep_subnormals();
            sweep_columns(job, column, columns);
            set_float_mode(mode);
        }
        poll_products(job->pixels * job->runs * job->depth * PANEL_WIDTH);
    }
}

/* Matrix products over packed panels, for Gemm, MatMul and convolution. */
#include "ops/tuned/kernels/tile.h"

/* Independent sums that it takes to keep the multipliers busy. */
enum {
    BUSY_SUMS = 8,
    STREAMING_ROWS = 2,
    MOST_SUMS = TILE_SUMS + DOUBLE_TILE_ROWS * PANEL_VECTORS
};
_Static_assert((int)BUSY_SUMS <= (int)TILE_SUMS && DOUBLE_TILE_ROWS <= TILE_ROWS,
               "a wide tile must fit");

struct gemm_panels {
    const char *row; /* of the first panel */
    size_t step;     /* elements to the same row of the next panel */
    enum weight_type type;
};

/* Adds one column of A times one row of B, and moves to B's next row. The column is k + i, and
 * is `of_four` if the four from k all exist. */
INLINE void accumulate(vec *sums, struct tile_shape shape, const float *const *a, size_t k,
                       size_t i, bool of_four, struct gemm_panels *b)
{
    vec weights[BUSY_SUMS];
    UNROLL
    for (size_t v = 0; v < shape.vectors; v++)
        weights[v] =
            load_weights(b->row, v / PANEL_VECTORS * b->step + v % PANEL_VECTORS * LANES, b->type);
    b->row += PANEL_WIDTH * weight_size(b->type);
    UNROLL
    for (size_t r = 0; r < shape.rows; r++) {
        vec input = of_four ? vec_splat_one_of_four(a[r] + k, i) : vec_splat(a[r][k + i]);
        UNROLL
        for (size_t v = 0; v < shape.vectors; v++)
            sums[r * shape.vectors + v] =
                tile_accumulate(sums[r * shape.vectors + v], input, weights[v]);
    }
}

INLINE void prefetch_rows(const float *first, size_t rows, size_t columns, size_t step)
{
    UNROLL
    for (size_t r = 0; r < rows; r++, first += step) {
        FORGET(first);
        UNROLL
        for (size_t at = 0; at < columns; at += CACHE_LINE / sizeof(float))
            __builtin_prefetch(first + at);
    }
}

/* Prefetches the output and the residual, so that they arrive before the sums are ready. */
INLINE void prefetch_outputs(const struct gemm_job *job, struct tile_shape shape, size_t column)
{
    if (LANE_TERMS == 1 || job->epilogue.form != RESULT_BF16)
        prefetch_rows(job->c + column, shape.rows, 1, job->c_step);
    if (job->epilogue.residual)
        prefetch_rows(job->epilogue.residual + column, shape.rows, shape.vectors * LANES,
                      job->c_step);
}

INLINE bool multiply_tile(const struct gemm_job *job, struct tile_shape shape, size_t column,
                          enum weight_type type, struct lookahead *lookahead)
{
    const size_t runs = job->runs;
    const size_t depth = job->depth;
    const size_t panel_rows = job->panel_rows ? job->panel_rows : runs * depth;
    const size_t panel = column - column % PANEL_WIDTH;
    struct gemm_panels b = {(const char *)job->b +
                                (panel * panel_rows + column - panel) * weight_size(type),
                            panel_rows * PANEL_WIDTH, type};
    vec sums[MAX(MOST_SUMS, 2 * LEAST_PAIR_SUMS)];
    tile_start(sums, shape, job->epilogue.bias, column);
    const bool is_double = shape.rows > STREAMING_ROWS && shape.vectors > PANEL_VECTORS;
    prefetch_outputs(job, shape, column);
    size_t run = 0;
    do {
        const float *const *pointers = job->a + run;
        const float *a[TILE_ROWS];
        UNROLL
        for (size_t r = 0; r < shape.rows; r++) {
            FORGET(pointers);
            a[r] = pointers[r * runs];
        }
        size_t k = 0;
        for (; k + PREFETCH_PERIOD <= depth; k += PREFETCH_PERIOD) {
            look_ahead(lookahead);
            if (is_double)
                look_ahead(lookahead);
            UNROLL
            for (size_t i = 0; i < PREFETCH_PERIOD; i++)
                accumulate(tile_set(sums, shape, i), shape, a, k, i, true, &b);
        }
        for (; k < depth; k++)
            accumulate(sums, shape, a, k, 0, false, &b);
    } while (++run < runs);
    FORGET(job);
    tile_end(sums, shape, job->epilogue.bias, column);
    return tile_store(sums, shape, &job->epilogue, job->c, column, job->c_step);
}

INLINE void multiply_rows(size_t rows, const struct gemm_job *job, enum weight_type type,
                          bool *lost)
{
    struct lookahead lookahead = job->lookahead;
    /* Each prefetch of an unmapped address would walk the page tables. */
    if (!lookahead.step)
        lookahead = (struct lookahead){(uintptr_t)job->b};
    size_t column = 0;
    /* One or two rows are bound by memory. They take several panels at once, as several streams. */
    if (rows <= STREAMING_ROWS) {
        const struct tile_shape wide = {rows, BUSY_SUMS / rows, LANES};
        for (; column + wide.vectors * LANES <= job->columns; column += wide.vectors * LANES)
            *lost |= multiply_tile(job, wide, column, type, &lookahead);
    } else if (rows <= DOUBLE_TILE_ROWS) {
        const struct tile_shape wide = {rows, (size_t)2 * PANEL_VECTORS, LANES};
        for (; column + wide.vectors * LANES <= job->columns; column += wide.vectors * LANES)
            *lost |= multiply_tile(job, wide, column, type, &lookahead);
    }
    for (; column + PANEL_WIDTH <= job->columns; column += PANEL_WIDTH)
        *lost |= multiply_tile(job, (struct tile_shape){rows, PANEL_VECTORS, LANES}, column, type,
                               &lookahead);
    for (; column < job->columns; column += LANES)
        *lost |= multiply_tile(job, (struct tile_shape){rows, 1, job->columns - column}, column,
                               type, &lookahead);
}

enum {
    PART_COLUMNS = BUSY_SUMS * LANES, /* the widest tile */
    MOST_WEIGHTS = 1 << 20,           /* that are read between two polls */
};

/* Adds some whole runs, or a piece of one, to the totals. `part` has its sizes and its weights. */
static void add_part(const struct gemm_job *job, struct gemm_job part, size_t run, size_t k,
                     gemm_kernel *kernel, dvec totals[][BUSY_SUMS])
{
    const float *pointers[TILE_ROWS * SUM_PART];
    for (size_t r = 0; r < job->rows; r++)
        for (size_t i = 0; i < part.runs; i++)
            pointers[r * part.runs + i] = job->a[r * job->runs + run + i] + k;
    float sums[TILE_ROWS][PART_COLUMNS];
    part.a = pointers;
    part.c = sums[0];
    part.c_step = PART_COLUMNS;
    part.epilogue = (struct kernel_epilogue){.low = -INFINITY, .high = INFINITY};
    kernel(&part);
    for (size_t r = 0; r < job->rows; r++)
        for (size_t at = 0; at < job->columns; at += LANES)
            totals[r][at / LANES] +=
                __builtin_convertvector(vec_load_up_to(sums[r] + at, job->columns - at), dvec);
}

/* A job of at most PART_COLUMNS columns, whose sums are too long to make in one go. */
static void multiply_in_parts(const struct gemm_job *job, gemm_kernel *kernel,
                              enum weight_type type)
{
    dvec totals[TILE_ROWS][BUSY_SUMS] = {0};
    struct gemm_job part = *job;
    for (size_t run = 0; run < job->runs; run += part.runs) {
        part.runs = MIN(job->runs - run, MAX(SUM_PART / job->depth, 1));
        for (size_t k = 0; k < job->depth; k += part.depth) {
            part.depth = MIN(job->depth - k, (size_t)SUM_PART);
            add_part(job, part, run, k, kernel, totals);
            const size_t terms = part.runs * part.depth;
            part.b = (const char *)part.b + terms * PANEL_WIDTH * weight_size(type);
            part.lookahead.next += divide_up(job->columns, PANEL_WIDTH) * terms / PREFETCH_PERIOD *
                                   part.lookahead.step;
        }
    }
    const uint64_t mode = keep_subnormals();
    for (size_t r = 0; r < job->rows; r++) {
        for (size_t at = 0; at < job->columns; at += LANES) {
            const struct tile_shape shape = {1, 1, job->columns - at};
            vec sum = job->epilogue.bias ? tile_bias(shape, job->epilogue.bias, at, 0) : vec_zero();
            sum = __builtin_convertvector(
                totals[r][at / LANES] + __builtin_convertvector(sum, dvec), vec);
            tile_store(&sum, shape, &job->epilogue, job->c, r * job->c_step + at, 0);
        }
    }
    set_float_mode(mode);
}

/* Splits a job with long sums or many weights into smaller ones for the kernel. */
OUT_OF_LINE void multiply_large(const struct gemm_job *whole, gemm_kernel *kernel,
                                enum weight_type type)
{
    const size_t terms = whole->runs * whole->depth;
    const bool is_long = terms * LANE_TERMS > LONGEST_SUM;
    const size_t most = PART_COLUMNS * (is_long ? 1 : MOST_WEIGHTS / PART_COLUMNS / terms);
    struct gemm_job job = *whole;
    job.panel_rows = whole->panel_rows ? whole->panel_rows : terms;
    for (size_t column = 0; column < whole->columns; column += most) {
        job.columns = MIN(whole->columns - column, most);
        job.b = (const char *)whole->b + column * job.panel_rows * weight_size(type);
        job.c = result_at(whole->c, column, whole->epilogue.form);
        job.epilogue = epilogue_at(whole->epilogue, column, column);
        if (is_long)
            multiply_in_parts(&job, kernel, type);
        else
            kernel(&job);
    }
}
_Static_assert(MOST_WEIGHTS / PART_COLUMNS >= LONGEST_SUM, "the widest tile must not be large");

/* `tiles` returns true if a subnormal residual was flushed; see tile_store. */
INLINE void multiply(const struct gemm_job *job, bool (*tiles)(const struct gemm_job *job),
                     gemm_kernel *kernel, enum weight_type type)
{
    const size_t terms = job->runs * job->depth;
    if (terms * LANE_TERMS > LONGEST_SUM || terms * job->columns > MOST_WEIGHTS) {
        multiply_large(job, kernel, type);
        return;
    }
    if (tiles(job)) {
        const uint64_t mode = keep_subnormals();
        tiles(job);
        set_float_mode(mode);
    }
    poll_products(TILE_ROWS * terms * job->columns);
}

/* The tiles have their own function, as a call near their loops would cost them registers. */
#define GEMM(name, type)                                                                           \
    OUT_OF_LINE bool name##_tiles(const struct gemm_job *job)                                      \
    {                                                                                              \
        bool lost = false;                                                                         \
        WITH_CONSTANT_ROWS(job->rows, multiply_rows, job, type, &lost);                            \
        return lost;                                                                               \
    }                                                                                              \
    void KERNEL(name)(const struct gemm_job *job)                                                  \
    {                                                                                              \
        multiply(job, name##_tiles, KERNEL(name), type);                                           \
    }

#ifdef ISA_BF16
GEMM(gemm_pairs, WEIGHTS_F32)
#else
GEMM(gemm_f32, WEIGHTS_F32)
GEMM(gemm_f16, WEIGHTS_F16)
GEMM(gemm_bf16, WEIGHTS_BF16)
#endif

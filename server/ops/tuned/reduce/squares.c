/* ReduceL2 and ReduceSumSquare of FP32 over adjacent axes. The squares are summed in double, where
 * they neither overflow nor vanish. */
#include "ops/polled.h"
#include "ops/tuned/family.h"
#include "ops/tuned/reduce/reduce.h"
#include "ops/tuned/tiling.h"
#include "ops/vectorised.h"

enum {
    PARTIALS = 32, /* sums side by side, so that no step waits for the last */
    STRIP = 1024,  /* totals that are kept at once */
};

struct squares {
    struct around shape;
    bool takes_root;
    size_t strips, tiles; /* strips of columns in each slab */
};

struct squares_call {
    const struct squares *squares;
    const float *input;
    float *output;
};

ALWAYS_INLINE void add_squares(double *restrict totals, const float *restrict values, size_t count)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        totals[i] += (double)values[i] * values[i];
}

ALWAYS_INLINE double sum_row(const float *row, size_t length)
{
    const size_t groups = length / PARTIALS;
    double total = 0;
    if (groups > 0) {
        double partials[PARTIALS] = {0};
        FOR_EACH_POLLED (group, (int64_t)groups)
            add_squares(partials, row + group * PARTIALS, PARTIALS);
        for (size_t i = 0; i < PARTIALS / 2; i++)
            total += partials[i] + partials[i + PARTIALS / 2];
    }
    for (size_t i = groups * PARTIALS; i < length; i++)
        total += (double)row[i] * row[i];
    return total;
}

ALWAYS_INLINE void store_totals(const struct squares_call *call, const double *totals, size_t first,
                                size_t count)
{
    const bool takes_root = call->squares->takes_root;
    for (size_t i = 0; i < count; i++)
        call->output[first + i] = (float)(takes_root ? sqrt(totals[i]) : totals[i]);
    checkpoint_poll((int64_t)count);
}

VECTORISED static void sum_rows(const void *context, size_t tile, void *scratch)
{
    const struct squares_call *call = context;
    const size_t length = call->squares->shape.size;
    const struct range rows = range_part(call->squares->shape.outer, call->squares->tiles, tile);
    double *totals = scratch;
    for (size_t first = rows.first; first < rows.end; first += STRIP) {
        const size_t count = MIN(STRIP, rows.end - first);
        for (size_t i = 0; i < count; i++)
            totals[i] = sum_row(call->input + (first + i) * length, length);
        store_totals(call, totals, first, count);
    }
}

VECTORISED static void sum_columns(const void *context, size_t tile, void *scratch)
{
    enum { JOINED = 128 };
    const struct squares_call *call = context;
    const struct squares *squares = call->squares;
    const size_t size = squares->shape.size;
    const size_t inner = squares->shape.inner;
    /* Short rows are joined into longer ones, whose parts are added at the end. */
    const size_t joined = MAX(MIN(JOINED / inner, size / 8), 1);
    const struct range items =
        range_part(squares->shape.outer * squares->strips, squares->tiles, tile);
    double *totals = scratch;
    for (size_t item = items.first; item < items.end; item++) {
        const size_t slab = item / squares->strips;
        const size_t first = item % squares->strips * STRIP;
        const size_t width = MIN(STRIP, inner - first);
        memset(totals, 0, joined * width * sizeof *totals);
        for (size_t row = 0; row < size; row += joined) {
            add_squares(totals, call->input + (slab * size + row) * inner + first,
                        MIN(joined, size - row) * width);
            checkpoint_poll((int64_t)(joined * width));
        }
        for (size_t i = joined * width; i-- > width;)
            totals[i - width] += totals[i];
        store_totals(call, totals, slab * inner + first, width);
    }
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct squares_call call = {state, d->node.in[0]->data, d->node.out[0]->data};
    team_run(d->team, call.squares->tiles, call.squares->shape.inner == 1 ? sum_rows : sum_columns,
             &call);
    return true;
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    (void)kernels;
    struct squares squares = {.takes_root = n->op == &op_reduce_l2};
    if (!reduction_shape(n, &squares.shape, err))
        return false;
    squares.strips = divide_up(squares.shape.inner, STRIP);
    squares.tiles = tiles_for((double)tensor_count(n->in[0]) * ELEMENT_WORK, preparation->threads,
                              squares.shape.outer * squares.strips);
    workload->kernel = "reduce_squares";
    return set_run(preparation, workload, run, &squares, sizeof squares, err);
}

static const char *declines(const struct node *n)
{
    return unless_fp32(n, INPUT_BIT(1));
}

const struct family family_squares = {declines, prepare, OPS(&op_reduce_l2, &op_reduce_sum_square)};

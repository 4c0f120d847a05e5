/* Softmax, LogSoftmax, and layer and RMS normalisation, which rescale each row by its own
 * statistics. */
#include "ops/movement/copy.h"
#include "ops/movement/operands.h"
#include "ops/tuned/family.h"
#include "ops/tuned/reduce/planes.h"
#include "ops/tuned/tiling.h"

enum {
    SCALE = 1,
    BIAS = 2,
    /* Along an inner axis, up to this many lanes at a time are transposed into rows and back. */
    LANES_AT_ONCE = 64,
    LONGEST_LANE = TILE_SCRATCH_BYTES / sizeof(float),
    /* A softmax along an axis this short takes many lanes side by side, and a vector spans lanes.
     */
    SHORT_LANE = 32,
    COLUMNS_AT_ONCE = 256,
};

enum { OUT_MEAN = 1, OUT_INVERSE_DEVIATION };

struct tuned_rows {
    const struct kernels *kernels;
    rows_kernel *kernel;
    struct around shape;
    float epsilon;
    bool by_columns;
    size_t lanes;        /* in an item */
    size_t items, tiles; /* an item is a row, or a group of lanes */
};

struct rows_call {
    const struct tuned_rows *state;
    struct rows_job job; /* for the whole tensor */
    const struct node *node;
};

/* One row that is made from each column of some rows, by their maximum or their sum. */
static void reduce_columns(pool_kernel *kernel, const float *input, size_t step, size_t rows,
                           size_t columns, float *result)
{
    kernel(&(struct pool_job){.input = input,
                              .height = 1,
                              .width = rows,
                              .column_step = step,
                              .channels = columns,
                              .pixels = 1,
                              .divisor = 1,
                              .output = result});
}

/* The softmax of each column, where rows are `step` apart in the input and in the output. */
static void softmax_columns(const struct tuned_rows *state, const float *input, float *output,
                            size_t step, size_t columns, float *work)
{
    const struct kernels *kernels = state->kernels;
    const size_t rows = state->shape.size;
    const bool takes_log = state->kernel == kernels->log_softmax;
    float *totals = work;
    float *shifted = totals + COLUMNS_AT_ONCE;
    float *powers = takes_log ? shifted + rows * columns : shifted;
    reduce_columns(kernels->pool_max, input, step, rows, columns, totals);
    kernels->subtract(&(struct binary_job){
        {input, true, step}, {totals, true}, rows, columns, shifted, EPILOGUE_NONE});
    kernels->exponential(&(struct unary_job){shifted, powers, rows * columns});
    reduce_columns(kernels->pool_sum, powers, columns, rows, columns, totals);
    if (takes_log)
        kernels->logarithm(&(struct unary_job){totals, totals, columns});
    for (size_t row = 0; row < rows; row++)
        (takes_log ? kernels->subtract
                   : kernels->divide)(&(struct binary_job){{shifted + row * columns, true},
                                                           {totals, true},
                                                           1,
                                                           columns,
                                                           output + row * step,
                                                           EPILOGUE_NONE});
}

/* Short rows along the last axis are transposed into columns and back. */
static void run_short_rows(const struct rows_call *call, size_t item, float *scratch)
{
    const struct tuned_rows *state = call->state;
    const size_t size = state->shape.size;
    const size_t first = item * state->lanes;
    const size_t rows = MIN(state->shape.outer - first, state->lanes);
    state->kernels->transpose(
        &(struct transpose_job){call->job.input + first * size, scratch, rows, size, size, rows});
    softmax_columns(state, scratch, scratch, rows, rows, scratch + size * state->lanes);
    state->kernels->transpose(
        &(struct transpose_job){scratch, call->job.output + first * size, size, rows, rows, size});
}

/* The copiers are quicker where a matrix is thin. */
static void transpose_lanes(const struct kernels *kernels, const struct transpose_job *job)
{
    enum { THIN = 4 };
    if (MIN(job->rows, job->columns) > THIN) {
        kernels->transpose(job);
        return;
    }
    view_copy(
        (struct view){
            &(struct tensor){DT_F32, .data = job->output}, 0, {(int64_t)job->output_step, 1}},
        (struct view){
            &(struct tensor){DT_F32, .data = (void *)job->input}, 0, {1, (int64_t)job->input_step}},
        &(struct shape){2, {(int64_t)job->columns, (int64_t)job->rows}});
}

static void run_lanes(const struct rows_call *call, size_t item, float *rows)
{
    const struct tuned_rows *state = call->state;
    const size_t size = state->shape.size;
    const size_t inner = state->shape.inner;
    const size_t groups = divide_up(inner, state->lanes);
    const size_t first = item % groups * state->lanes;
    const size_t lanes = MIN(inner - first, state->lanes);
    const size_t at = item / groups * size * inner + first;
    if (state->by_columns) {
        softmax_columns(state, call->job.input + at, call->job.output + at, inner, lanes, rows);
        return;
    }
    transpose_lanes(state->kernels,
                    &(struct transpose_job){call->job.input + at, rows, size, lanes, inner, size});
    state->kernel(&(struct rows_job){rows, rows, lanes, size});
    transpose_lanes(state->kernels,
                    &(struct transpose_job){rows, call->job.output + at, lanes, size, size, inner});
}

static void report_statistics(const struct rows_call *call, struct range rows)
{
    const struct node *n = call->node;
    for (size_t row = rows.first; row < rows.end; row++) {
        const struct plane_moments moments =
            plane_moments_of(call->job.input + row * call->job.length, call->job.length);
        ((float *)n->out[OUT_MEAN]->data)[row] = (float)moments.mean;
        if (n->output_count > OUT_INVERSE_DEVIATION)
            ((float *)n->out[OUT_INVERSE_DEVIATION]->data)[row] =
                (float)(1 / sqrt(moments.variance + call->job.epsilon));
    }
}

static void run_tile(const void *context, size_t tile, void *scratch)
{
    const struct rows_call *call = context;
    const struct tuned_rows *state = call->state;
    const struct range items = range_part(state->items, state->tiles, tile);
    if (state->shape.inner > 1 || state->by_columns) {
        for (size_t item = items.first; item < items.end; item++)
            (state->shape.inner > 1 ? run_lanes : run_short_rows)(call, item, scratch);
        return;
    }
    if (call->node->output_count > OUT_MEAN)
        report_statistics(call, items);
    struct rows_job job = call->job;
    job.input += items.first * job.length;
    job.output += items.first * job.length;
    job.rows = items.end - items.first;
    state->kernel(&job);
}

static bool run(const void *opaque, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct tuned_rows *state = opaque;
    const struct node *n = &d->node;
    const struct rows_job job = {.input = n->in[0]->data,
                                 .output = n->out[0]->data,
                                 .length = state->shape.size,
                                 .scale = input_floats(n, SCALE),
                                 .bias = input_floats(n, BIAS),
                                 .epsilon = state->epsilon};
    team_run(d->team, state->tiles, run_tile, &(struct rows_call){state, job, n});
    return true;
}

static bool is_norm(const struct op *op)
{
    return op == &op_layer_normalization || op == &op_rms_normalization;
}

static struct around shape_of(const struct node *n)
{
    struct around shape = around_axis(&n->in[0]->shape, axis_of(n, -1));
    if (is_norm(n->op))
        return (struct around){shape.outer, shape.size * shape.inner, 1};
    return shape;
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    struct tuned_rows state = {kernels, kernels->softmax, shape_of(n)};
    workload->kernel = "softmax";
    if (n->op == &op_log_softmax) {
        state.kernel = kernels->log_softmax;
        workload->kernel = "log_softmax";
    } else if (is_norm(n->op)) {
        const bool centres = n->op == &op_layer_normalization;
        state.kernel = centres ? kernels->layer_norm : kernels->rms_norm;
        state.epsilon = attr_float(n, "epsilon", 1e-5F);
        workload->kernel = centres ? "layer_norm" : "rms_norm";
    }
    const struct around shape = state.shape;
    state.by_columns = !is_norm(n->op) &&
                       (shape.inner > 1 ? shape.size <= SHORT_LANE && shape.inner >= shape.size
                                        : shape.size < SHORT_LANE / 2 && shape.outer >= SHORT_LANE);
    state.lanes =
        state.by_columns ? COLUMNS_AT_ONCE : MAX(MIN(LANES_AT_ONCE, LONGEST_LANE / shape.size), 1);
    state.items = shape.inner == 1 && state.by_columns
                      ? divide_up(shape.outer, state.lanes)
                      : shape.outer * divide_up(shape.inner, state.lanes);
    state.tiles = tiles_for((double)tensor_count(n->in[0]) * 3 * ELEMENT_WORK, preparation->threads,
                            state.items);
    return set_run(preparation, workload, run, &state, sizeof state, err);
}

/* Whether an input, if present, has one element for each of a row's. */
static bool spans_row(const struct node *n, int input, int64_t length)
{
    const struct tensor *tensor = node_input(n, input);
    if (!tensor)
        return true;
    const int rank = tensor->shape.rank;
    const int row_rank = n->in[0]->shape.rank - axis_of(n, -1);
    return tensor_count(tensor) == length &&
           shape_span(&tensor->shape, MAX(rank - row_rank, 0), rank) == length;
}

static const char *declines(const struct node *n)
{
    const struct around shape = shape_of(n);
    if (!spans_row(n, SCALE, shape.size) || !spans_row(n, BIAS, shape.size))
        return "the scale or the bias is not shaped like a row";
    if (shape.inner > 1 && shape.size > LONGEST_LANE)
        return "the axis is long and not the last";
    return unless_fp32(n, 0);
}

const struct family family_rows = {
    declines, prepare,
    OPS(&op_softmax, &op_log_softmax, &op_layer_normalization, &op_rms_normalization)};

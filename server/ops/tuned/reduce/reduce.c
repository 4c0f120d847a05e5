/* Sums, means, maxima and minima: the Reduce operators and global pooling. Each group of adjacent
 * axes is reduced by a pass of its own, from the last. */
#include "ops/tuned/reduce/reduce.h"

#include "ops/reduce/reduce.h"
#include "ops/tuned/family.h"
#include "ops/tuned/reduce/folds.h"
#include "ops/tuned/tiling.h"

enum { COLUMN_UNIT = 64, MOST_PASSES = MAX_RANK / 2 };

/* Rows of FP32 that are shorter than this are left to the folds. The kernels keep long sums
 * accurate. */
enum { SHORT_ROW = 16 };

struct reduce_pass {
    struct around shape;
    double divisor;
    size_t outer_tiles, inner_tiles;
    size_t result_at; /* in descriptor scratch, unless the pass is the last */
};

struct tuned_reduction {
    const struct kernels *kernels;
    struct fold fold;
    bool sums_fp32;
    rows_kernel *rows; /* for FP32 */
    struct reduce_pass passes[MOST_PASSES];
    int pass_count;
};

struct reduce_call {
    const struct tuned_reduction *reduction;
    const struct reduce_pass *pass;
    const char *input;
    char *output;
};

static void divide(const struct reduce_call *call, void *sums, size_t count)
{
    const double divisor = call->pass->divisor;
    if (divisor != 1 && call->reduction->sums_fp32)
        FOR_EACH_POLLED (i, (int64_t)count)
            ((float *)sums)[i] = (float)(((float *)sums)[i] / divisor);
    else if (divisor != 1)
        FOR_EACH_POLLED (i, (int64_t)count)
            ((double *)sums)[i] /= divisor;
}

static void reduce_rows(const struct reduce_call *call, struct range rows)
{
    const struct tuned_reduction *reduction = call->reduction;
    const size_t length = call->pass->shape.size;
    const size_t count = rows.end - rows.first;
    const void *input = call->input + rows.first * length * reduction->fold.element_size;
    void *output = call->output + rows.first * reduction->fold.element_size;
    if (reduction->rows && length >= SHORT_ROW) {
        reduction->rows(
            &(struct rows_job){input, output, count, length, .divisor = call->pass->divisor});
        return;
    }
    reduction->fold.rows(input, output, count, length);
    divide(call, output, count);
}

static void run_tile(const void *context, size_t tile, void *scratch)
{
    (void)scratch;
    const struct reduce_call *call = context;
    const struct tuned_reduction *reduction = call->reduction;
    const struct reduce_pass *pass = call->pass;
    const size_t size = pass->shape.size;
    const size_t inner = pass->shape.inner;
    const struct range rows =
        range_part(pass->shape.outer, pass->outer_tiles, tile / pass->inner_tiles);
    if (inner == 1) {
        reduce_rows(call, rows);
        return;
    }
    const struct range columns =
        range_part_in_units(inner, COLUMN_UNIT, pass->inner_tiles, tile % pass->inner_tiles);
    const size_t width = columns.end - columns.first;
    for (size_t row = rows.first; row < rows.end; row++) {
        const void *input =
            call->input + (row * size * inner + columns.first) * reduction->fold.element_size;
        void *output = call->output + (row * inner + columns.first) * reduction->fold.element_size;
        if (reduction->sums_fp32) {
            reduction->kernels->pool_sum(&(struct pool_job){
                .input = input,
                .height = 1,
                .width = size,
                .column_step = inner,
                .channels = width,
                .pixels = 1,
                .divisor = pass->divisor,
                .output = output,
            });
        } else {
            fold_columns(&reduction->fold, input, output, size, width, inner);
            divide(call, output, width);
        }
    }
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    (void)err;
    struct reduce_call call = {state, .output = d->node.in[0]->data};
    for (int i = 0; i < call.reduction->pass_count; i++) {
        call.pass = &call.reduction->passes[i];
        call.input = call.output;
        call.output = i + 1 < call.reduction->pass_count ? (char *)d->scratch + call.pass->result_at
                                                         : d->node.out[0]->data;
        team_run(d->team, call.pass->outer_tiles * call.pass->inner_tiles, run_tile, &call);
    }
    return true;
}

static bool is_global_pool(const struct op *op)
{
    return op == &op_global_average_pool || op == &op_global_max_pool;
}

/* A bit for each axis. */
static bool read_axes(const struct node *n, unsigned *axes, struct error *err)
{
    if (!is_global_pool(n->op))
        return reduced_axes(n, axes, err);
    int channel_axis = attr_int(n, "channels_last", 0) ? n->in[0]->shape.rank - 1 : 1;
    *axes = ~(1U | 1U << channel_axis);
    return true;
}

/* The shape around the last group of adjacent reduced axes, whose sizes then become 1. */
static struct around take_last_group(struct shape *shape, unsigned axes)
{
    struct around around = {1, 1, 1};
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        const int64_t size = shape->dims[axis];
        if ((axes >> axis & 1) && around.outer == 1) {
            around.size *= size;
            shape->dims[axis] = 1;
        } else {
            *(around.size > 1 ? &around.outer : &around.inner) *= size;
        }
    }
    return around;
}

bool reduction_shape(const struct node *n, struct around *shape, struct error *err)
{
    unsigned axes;
    if (!read_axes(n, &axes, err))
        return false;
    struct shape rest = n->in[0]->shape;
    *shape = take_last_group(&rest, axes);
    return shape_count(&rest) == tensor_count(n->out[0]) ||
           fail(err, ERR_UNSUPPORTED, "the tuned kernel reduces only adjacent axes");
}

static enum typed_function function_of(const struct op *op)
{
    if (op == &op_global_max_pool || op == &op_reduce_max)
        return TYPED_MAXIMUM;
    return op == &op_reduce_min ? TYPED_MINIMUM : TYPED_ADD;
}

static bool is_mean(const struct op *op)
{
    return op == &op_global_average_pool || op == &op_reduce_mean;
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    const enum typed_function function = function_of(n->op);
    struct tuned_reduction reduction = {kernels, .sums_fp32 = function == TYPED_ADD &&
                                                              n->in[0]->type == DT_F32};
    (void)fold_find(function, n->in[0]->type, &reduction.fold);
    if (n->in[0]->type == DT_F32)
        reduction.rows = function == TYPED_ADD       ? kernels->row_sum
                         : function == TYPED_MAXIMUM ? kernels->row_maximum
                                                     : kernels->row_minimum;
    unsigned axes;
    if (!read_axes(n, &axes, err))
        return false;
    struct shape rest = n->in[0]->shape;
    for (bool is_last = false; !is_last;) {
        struct reduce_pass *pass = &reduction.passes[reduction.pass_count++];
        const double work = (double)shape_count(&rest) * ELEMENT_WORK / 2;
        pass->shape = take_last_group(&rest, axes);
        is_last = shape_count(&rest) == tensor_count(n->out[0]);
        const int64_t terms = tensor_count(n->in[0]) / tensor_count(n->out[0]);
        pass->divisor = is_last && is_mean(n->op) ? (double)terms : 1;
        const size_t tiles =
            tiles_for(work, preparation->threads,
                      pass->shape.outer * divide_up(pass->shape.inner, COLUMN_UNIT));
        pass->outer_tiles = MIN(tiles, (size_t)pass->shape.outer);
        pass->inner_tiles = tiles / pass->outer_tiles;
        if (!is_last)
            pass->result_at =
                reserve_scratch(workload, shape_count(&rest) * reduction.fold.element_size);
    }
    workload->kernel = function == TYPED_ADD       ? "reduce_sum"
                       : function == TYPED_MAXIMUM ? "reduce_max"
                                                   : "reduce_min";
    return set_run(preparation, workload, run, &reduction, sizeof reduction, err);
}

static bool covers(const struct op *op)
{
    return is_global_pool(op) || op == &op_reduce_mean || op == &op_reduce_sum ||
           op == &op_reduce_max || op == &op_reduce_min;
}

static const char *declines(const struct node *n)
{
    const struct tensor *x = n->in[0];
    struct fold fold;
    if (x->quant || n->out[0]->quant || x->type != n->out[0]->type ||
        !fold_find(function_of(n->op), x->type, &fold) || (is_mean(n->op) && !tensor_is_real(x)))
        return "there is no tuned kernel for this type";
    return tensor_count(x) == 0 ? "a tensor is empty" : NULL;
}

const struct family family_reduce = {declines, prepare, .covers = covers};

/* SquaredDistances: from each row of A [rows, depth] to each column of B [depth, points].
 *
 * It sums the squares of the differences. A matrix product would be quicker, but |a|² - 2ab + |b|²
 * cancels for near points, and those are the ones that matter to a kernel or a neighbour search. */
#include "ops/ml/ml.h"
#include "ops/nn/float_operands.h"
#include "ops/vectorised.h"

enum { POINT_BLOCK = 256, TERMS_AT_ONCE = 4 };

static bool distances_infer(struct node *n, struct error *err)
{
    const struct shape *a = &n->in[0]->shape, *b = &n->in[1]->shape;
    if (!require_table(n, err))
        return false;
    if (b->rank != 2 || b->dims[0] != a->dims[1])
        return fail(err, ERR_INVALID, "rows %s do not have the features of the points %s",
                    shape_text(a).chars, shape_text(b).chars);
    n->out[0]->shape = (struct shape){2, {a->dims[0], b->dims[1]}};
    return true;
}

static bool is_read_in_place(const struct tensor *tensor)
{
    return tensor->type == DT_F32 || tensor->type == DT_F64;
}

static size_t distances_scratch(const struct node *n)
{
    return is_read_in_place(n->in[1]) ? 0 : operands_size(tensor_count(n->in[1]));
}

struct distances_job {
    const struct node *node;
    struct float_operand points;
    int64_t depth, point_count, blocks;
};

/* Adds some features' terms to the sums of a block of points, which starts at `at`. */
ALWAYS_INLINE void add_squares(const struct distances_job *job, bool is_fp32, const double *a,
                               int terms, int64_t at, int64_t count, double *restrict sums)
{
    const struct float_operand points = {job->points.data, is_fp32};
    const int64_t step = job->point_count;
    for (int64_t i = 0; i < count; i++) {
        double sum = sums[i];
#pragma GCC unroll 4
        for (int term = 0; term < terms; term++) {
            const double difference = a[term] - operand_get(points, at + term * step + i);
            sum += difference * difference;
        }
        sums[i] = sum;
    }
}

VECTORISED_WIDELY static void measure_block(const void *context, int64_t item, void *scratch)
{
    (void)scratch;
    const struct distances_job *job = context;
    /* All rows take a block in turn, while it is in the cache. */
    const int64_t rows = job->node->in[0]->shape.dims[0];
    const int64_t row = item % rows, first = item / rows * POINT_BLOCK;
    const int64_t count = MIN(POINT_BLOCK, job->point_count - first);
    double sums[POINT_BLOCK] = {0}, a[TERMS_AT_ONCE];
    for (int64_t k = 0, terms; k < job->depth; k += terms) {
        terms = job->depth - k >= TERMS_AT_ONCE ? TERMS_AT_ONCE : 1;
        tensor_read(job->node->in[0], row * job->depth + k, terms, a);
        const int64_t at = k * job->point_count + first;
        if (terms == 1)
            add_squares(job, job->points.is_fp32, a, 1, at, count, sums);
        else if (job->points.is_fp32)
            add_squares(job, true, a, TERMS_AT_ONCE, at, count, sums);
        else
            add_squares(job, false, a, TERMS_AT_ONCE, at, count, sums);
        checkpoint_poll(count);
    }
    tensor_write(job->node->out[0], row * job->point_count + first, count, sums);
}

static bool distances_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct node *n = &d->node;
    const struct tensor *b = n->in[1];
    double *scratch = d->scratch;
    const struct distances_job job = {
        .node = n,
        .points = {is_read_in_place(b) ? b->data : operands_decode(&scratch, b), b->type == DT_F32},
        .depth = b->shape.dims[0],
        .point_count = b->shape.dims[1],
        .blocks = (int64_t)divide_up((size_t)b->shape.dims[1], POINT_BLOCK),
    };
    spread_items(d->team, n->in[0]->shape.dims[0] * job.blocks,
                 (double)job.depth * (double)MIN(job.point_count, POINT_BLOCK), measure_block,
                 &job);
    return true;
}

static double distances_flops(const struct node *n)
{
    return 3 * (double)tensor_count(n->out[0]) * (double)n->in[1]->shape.dims[0];
}

const struct op op_squared_distances = {
    .name = "SquaredDistances",
    .min_inputs = 2,
    .max_inputs = 2,
    .types = TYPES_FLOAT,
    .check = check_floats,
    .infer = distances_infer,
    .reference = distances_reference,
    .scratch = distances_scratch,
    .row_axis = rows_of_first_input,
    .flops = distances_flops,
};

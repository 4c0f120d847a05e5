/* The Reduce operators. The input is read once, in order, into a 64-bit total for each output. */
#include "ops/reduce/reduce.h"

#include "ops/movement/operands.h"
#include "ops/polled.h"
#include "ops/reduce/totals.h"

struct reference_reduction {
    const struct combiner *combiner;
    enum total_term term;
    double (*finish)(double total); /* optional; with one, integers are reduced as doubles */
    bool averages;
};

struct reduce_job {
    const struct node *node;
    const struct reference_reduction *reduction;
    enum domain domain;
    int64_t terms; /* how many elements go into each total */
    void *memory;
};

bool reduced_axes(const struct node *n, unsigned *axes, struct error *err)
{
    if (!axis_set_read(n, 1, n->in[0]->shape.rank, axes, err))
        return false;
    if (*axes == 0 && !attr_int(n, "noop_with_empty_axes", 0))
        *axes = ~0U;
    return true;
}

static bool reduced_shape(const struct node *n, bool keeps_dims, struct shape *shape,
                          struct error *err)
{
    const struct shape *in = &n->in[0]->shape;
    unsigned axes;
    if (!reduced_axes(n, &axes, err))
        return false;
    *shape = (struct shape){0};
    for (int axis = 0; axis < in->rank; axis++) {
        if (!((axes >> axis) & 1))
            shape->dims[shape->rank++] = in->dims[axis];
        else if (keeps_dims)
            shape->dims[shape->rank++] = 1;
    }
    return true;
}

static bool reduce_infer(struct node *n, struct error *err)
{
    return reduced_shape(n, attr_int(n, "keepdims", 1) != 0, &n->out[0]->shape, err);
}

static size_t reduce_scratch(const struct node *n)
{
    const bool needs_two = !tensor_is_real(n->in[0]) || n->op == &op_reduce_log_sum_exp;
    return scratch_for(tensor_count(n->out[0]), (1 + needs_two) * sizeof(union number));
}

/* Returns the part's first total. */
static union number *fold_part(const struct reduce_job *job, const struct totals_part *part,
                               const struct combiner *combiner)
{
    const struct tensor *x = job->node->in[0];
    union number *totals = job->memory;
    union number values[NUMBER_BLOCK];
    numbers_fill(totals + part->first_total, part->total_count,
                 combiner_identity(combiner, job->domain, x->type));
    for (struct totals_block block = first_block(part); block.count > 0; next_block(&block)) {
        numbers_read(x, job->domain, block.start, block.count, values);
        take_terms(job->reduction->term, job->domain, values, block.count);
        totals_fold(&block, combiner->in[job->domain], values, totals);
    }
    return totals + part->first_total;
}

static void reduce_part(const void *context, const struct totals_part *part)
{
    const struct reduce_job *job = context;
    const struct reference_reduction *reduction = job->reduction;
    union number *results = fold_part(job, part, reduction->combiner);
    if (reduction->finish)
        FOR_EACH_POLLED (i, part->total_count)
            results[i].real = reduction->finish(results[i].real);
    if (reduction->averages && job->domain == DOMAIN_REAL)
        FOR_EACH_POLLED (i, part->total_count)
            results[i].real /= (double)job->terms;
    else if (reduction->averages && job->terms > 0)
        FOR_EACH_POLLED (i, part->total_count)
            results[i].whole /= job->terms;
    numbers_write(job->node->out[0], job->domain, part->first_total, part->total_count, results);
}

/* The largest element is taken off first, which keeps the exponentials from overflowing. */
static void log_sum_exp_part(const void *context, const struct totals_part *part)
{
    const struct reduce_job *job = context;
    union number *shifts = fold_part(job, part, &combine_max);
    union number *all_sums = (union number *)job->memory + tensor_count(job->node->out[0]);
    union number *sums = all_sums + part->first_total;
    FOR_EACH_POLLED (i, part->total_count) {
        shifts[i].real = isfinite(shifts[i].real) ? shifts[i].real : 0;
        sums[i].real = 0;
    }
    union number values[NUMBER_BLOCK];
    union number each[NUMBER_BLOCK];
    for (struct totals_block block = first_block(part); block.count > 0; next_block(&block)) {
        numbers_read(job->node->in[0], DOMAIN_REAL, block.start, block.count, values);
        totals_spread(&block, job->memory, each);
        for (int64_t i = 0; i < block.count; i++)
            values[i].real = exp(values[i].real - each[i].real);
        totals_fold(&block, combine_add.in[DOMAIN_REAL], values, all_sums);
    }
    FOR_EACH_POLLED (i, part->total_count)
        sums[i].real = log(sums[i].real) + shifts[i].real;
    numbers_write(job->node->out[0], DOMAIN_REAL, part->first_total, part->total_count, sums);
}

/* For integers whose sum may not fit 64 bits. The mean is rounded towards zero, as a quotient is.
 */
static void average_wide_part(const void *context, const struct totals_part *part)
{
    const struct reduce_job *job = context;
    struct whole_mean *means = job->memory;
    polled_fill(means + part->first_total, 0, (size_t)part->total_count * sizeof *means);
    union number values[NUMBER_BLOCK];
    struct broadcast_cursor at = broadcast_seek(&part->walk, part->start);
    for (struct totals_block block = first_block(part); block.count > 0; next_block(&block)) {
        numbers_read(job->node->in[0], job->domain, block.start, block.count, values);
        for (int64_t i = 0; i < block.count; i++, broadcast_advance(&part->walk, &at, 1))
            whole_mean_add(means + at.offsets[0], job->domain, values[i], job->terms);
    }
    for (int64_t i = part->first_total; i < part->first_total + part->total_count; i++) {
        bool negative = job->domain == DOMAIN_SIGNED && means[i].floor.whole < 0;
        tensor_set_int(job->node->out[0], i,
                       means[i].floor.whole + (negative && means[i].remainder != 0));
    }
}

static bool reduce_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    const struct reference_reduction *reduction = n->op->detail;
    struct shape kept;
    if (!reduced_shape(n, true, &kept, err))
        return false;
    const struct reduce_job job = {
        .node = n,
        .reduction = reduction,
        .domain = reduction->finish ? DOMAIN_REAL : domain_of(n->in[0]),
        .terms = tensor_count(n->in[0]) / tensor_count(n->out[0]),
        .memory = d->scratch,
    };
    const bool may_overflow =
        dtype_size(n->in[0]->type) == sizeof(int64_t) || job.terms > INT32_MAX;
    totals_fn *run = n->op == &op_reduce_log_sum_exp ? log_sum_exp_part : reduce_part;
    if (reduction->averages && job.domain != DOMAIN_REAL && may_overflow)
        run = average_wide_part;
    totals_run(d->team, &n->in[0]->shape, &kept, run, &job);
    return true;
}

static int reduce_row_axis(const struct node *n, int axis, int input)
{
    unsigned reduced;
    if (!reduced_axes(n, &reduced, IGNORE_ERROR))
        return ROWS_MIXED;
    const bool keeps_dims = attr_int(n, "keepdims", 1) != 0;
    for (int own = 0, kept = 0; own < n->in[0]->shape.rank; own++) {
        const bool is_reduced = (reduced >> own) & 1;
        if (is_reduced && !keeps_dims)
            continue;
        if (kept++ == axis)
            return axis_of_first_input(!is_reduced, own, input);
    }
    return ROWS_MIXED;
}

static double reduce_flops(const struct node *n)
{
    return (double)tensor_count(n->in[0]);
}

#define REDUCE(op_name, allowed, ...)                                                              \
    .name = (op_name), .min_inputs = 1, .max_inputs = 2, .types = (allowed),                       \
    .value_inputs = INPUT_BIT(1),                                                                  \
    .attrs = ATTRS({"keepdims", ATTR_INT}, {"noop_with_empty_axes", ATTR_INT}),                    \
    .check = check_index_inputs, .infer = reduce_infer, .reference = reduce_reference,             \
    .scratch = reduce_scratch, .row_axis = reduce_row_axis, .flops = reduce_flops,                 \
    .detail = (&(const struct reference_reduction){__VA_ARGS__})

const struct op op_reduce_sum = {REDUCE("ReduceSum", TYPES_NUMBER, &combine_add)};
const struct op op_reduce_prod = {REDUCE("ReduceProd", TYPES_NUMBER, &combine_multiply)};
const struct op op_reduce_max = {REDUCE("ReduceMax", TYPES_ALL, &combine_max)};
const struct op op_reduce_min = {REDUCE("ReduceMin", TYPES_ALL, &combine_min)};
const struct op op_reduce_l1 = {REDUCE("ReduceL1", TYPES_NUMBER, &combine_add, TERM_OF_MAGNITUDE)};
const struct op op_reduce_l2 = {
    REDUCE("ReduceL2", TYPES_NUMBER, &combine_add, TERM_OF_SQUARE, sqrt)};
const struct op op_reduce_mean = {
    REDUCE("ReduceMean", TYPES_NUMBER, &combine_add, .averages = true),
};
const struct op op_reduce_sum_square = {
    REDUCE("ReduceSumSquare", TYPES_NUMBER, &combine_add, TERM_OF_SQUARE),
};
/* These two took integers until opset 28. */
const struct op op_reduce_log_sum = {
    REDUCE("ReduceLogSum", TYPES_NUMBER, &combine_add, .finish = log),
};
const struct op op_reduce_log_sum_exp = {
    REDUCE("ReduceLogSumExp", TYPES_NUMBER, &combine_add, .finish = log),
};

#include "ops/nn/mean_variance_norm.h"

#include "ops/nn/float_operands.h"
#include "ops/reduce/totals.h"
#include "ops/vectorised.h"

bool statistics_shape(const struct node *n, struct shape *shape, struct error *err)
{
    static const int64_t default_axes[] = {0, 2, 3};
    const struct attr *list = attr_find(n, "axes");
    const int64_t *axes = list ? list->ints : default_axes;
    size_t count = list ? list->count : 3;
    *shape = n->in[0]->shape;
    for (size_t i = 0; i < count; i++) {
        int axis;
        if (!axis_resolve(axes[i], shape->rank, &axis, err))
            return false;
        shape->dims[axis] = 1;
    }
    for (int axis = 0; count == 0 && axis < shape->rank; axis++)
        shape->dims[axis] = 1;
    return true;
}

static bool mean_variance_infer(struct node *n, struct error *err)
{
    struct shape statistics;
    return statistics_shape(n, &statistics, err) && infer_like_input(n, err);
}

struct mean_variance_job {
    const struct node *node;
    union number *means, *deviations;
    double members, epsilon;
};

VECTORISED static void read_centred(const struct mean_variance_job *job,
                                    const struct totals_block *block, union number *values)
{
    union number means[NUMBER_BLOCK];
    numbers_read(job->node->in[0], DOMAIN_REAL, block->start, block->count, values);
    totals_spread(block, job->means, means);
    for (int64_t i = 0; i < block->count; i++)
        ((double *)values)[i] -= ((double *)means)[i];
}

static void normalise_part(const void *context, const struct totals_part *part)
{
    const struct mean_variance_job *job = context;
    union number *means = job->means + part->first_total;
    union number *deviations = job->deviations + part->first_total;
    union number values[NUMBER_BLOCK];
    numbers_fill(means, part->total_count, (union number){0});
    numbers_fill(deviations, part->total_count, (union number){0});
    for (struct totals_block block = first_block(part); block.count > 0; next_block(&block)) {
        numbers_read(job->node->in[0], DOMAIN_REAL, block.start, block.count, values);
        totals_fold(&block, combine_add.in[DOMAIN_REAL], values, job->means);
    }
    FOR_EACH_POLLED (i, part->total_count)
        means[i].real /= job->members;
    for (struct totals_block block = first_block(part); block.count > 0; next_block(&block)) {
        read_centred(job, &block, values);
        take_terms(TERM_OF_SQUARE, DOMAIN_REAL, values, block.count);
        totals_fold(&block, combine_add.in[DOMAIN_REAL], values, job->deviations);
    }
    FOR_EACH_POLLED (i, part->total_count)
        deviations[i].real = sqrt(deviations[i].real / job->members) + job->epsilon;
    for (struct totals_block block = first_block(part); block.count > 0; next_block(&block)) {
        read_centred(job, &block, values);
        totals_divide(&block, job->deviations, values);
        numbers_write(job->node->out[0], DOMAIN_REAL, block.start, block.count, values);
    }
}

static bool mean_variance_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    struct shape statistics;
    if (!statistics_shape(n, &statistics, err))
        return false;
    const int64_t groups = shape_count(&statistics);
    union number *totals = d->scratch;
    const struct mean_variance_job job = {n, totals, totals + groups,
                                          (double)input_count(n, 0) / (double)groups,
                                          attr_float(n, "epsilon", 1e-9F)};
    totals_run(d->team, &n->in[0]->shape, &statistics, normalise_part, &job);
    return true;
}

static size_t mean_variance_scratch(const struct node *n)
{
    struct shape statistics;
    return statistics_shape(n, &statistics, IGNORE_ERROR)
               ? operands_size(2 * shape_count(&statistics))
               : 0;
}

static int mean_variance_row_axis(const struct node *n, int axis, int input)
{
    struct shape statistics;
    const bool separate = statistics_shape(n, &statistics, IGNORE_ERROR) &&
                          axis < statistics.rank && statistics.dims[axis] > 1;
    return axis_of_first_input(separate, axis, input);
}

const struct op op_mean_variance_normalization = {
    .name = "MeanVarianceNormalization",
    .min_inputs = 1,
    .max_inputs = 1,
    .types = TYPES_FLOAT,
    .attrs = ATTRS({"axes", ATTR_INTS}, {"epsilon", ATTR_FLOAT}),
    .infer = mean_variance_infer,
    .reference = mean_variance_reference,
    .scratch = mean_variance_scratch,
    .row_axis = mean_variance_row_axis,
};

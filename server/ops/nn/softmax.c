/* Operators that rescale each lane along one axis: Softmax, LogSoftmax and LpNormalization. */
#include "ops/nn/softmax.h"

#include <inttypes.h>

#include "ops/nn/float_operands.h"
#include "ops/reduce/totals.h"

typedef void lane_fn(double *values, int64_t count, int64_t step);

/* Keeps exp() from overflowing. */
static void subtract_maximum(double *values, int64_t count, int64_t step)
{
    double maximum = -INFINITY;
    FOR_EACH_POLLED (i, count)
        if (values[i * step] > maximum)
            maximum = values[i * step];
    FOR_EACH_POLLED (i, count)
        values[i * step] -= maximum;
}

void softmax_lane(double *values, int64_t count, int64_t step)
{
    subtract_maximum(values, count, step);
    double sum = 0;
    FOR_EACH_POLLED (i, count) {
        values[i * step] = exp(values[i * step]);
        sum += values[i * step];
    }
    FOR_EACH_POLLED (i, count)
        values[i * step] /= sum;
}

static void log_softmax_lane(double *values, int64_t count, int64_t step)
{
    subtract_maximum(values, count, step);
    double sum = 0;
    FOR_EACH_POLLED (i, count)
        sum += exp(values[i * step]);
    double shift = log(sum);
    FOR_EACH_POLLED (i, count)
        values[i * step] -= shift;
}

static bool resolve_axis(const struct node *n, int *axis, struct error *err)
{
    return axis_resolve(attr_int(n, "axis", -1), n->in[0]->shape.rank, axis, err);
}

static bool lanes_infer(struct node *n, struct error *err)
{
    int axis;
    return resolve_axis(n, &axis, err) && infer_like_input(n, err);
}

struct softmax_job {
    lane_fn *run;
    double *values;
    int64_t count, step;
};

static void run_lane(const void *context, int64_t lane, void *scratch)
{
    (void)scratch;
    const struct softmax_job *job = context;
    int64_t start = lane / job->step * job->count * job->step + lane % job->step;
    job->run(job->values + start, job->count, job->step);
}

static bool run_lanes(const struct descriptor *d, lane_fn *run, struct error *err)
{
    const struct tensor *x = d->node.in[0];
    int axis;
    if (!resolve_axis(&d->node, &axis, err))
        return false;
    double *scratch = d->scratch;
    struct softmax_job job = {run, operands_decode(&scratch, x), x->shape.dims[axis],
                              shape_span(&x->shape, axis + 1, x->shape.rank)};
    spread_items(d->team, tensor_count(x) / job.count, 20.0 * (double)job.count, run_lane, &job);
    operands_encode(d->node.out[0], job.values);
    return true;
}

static bool softmax_reference(const struct descriptor *d, struct error *err)
{
    return run_lanes(d, softmax_lane, err);
}

static bool log_softmax_reference(const struct descriptor *d, struct error *err)
{
    return run_lanes(d, log_softmax_lane, err);
}

static bool lp_normalization_check(struct node *n, struct error *err)
{
    int64_t p = attr_int(n, "p", 2);
    return p == 1 || p == 2 || fail(err, ERR_INVALID, "expected p of 1 or 2, got %" PRId64, p);
}

/* A lane of zeros stays as it is. */
static void lp_normalise_part(const void *context, const struct totals_part *part)
{
    const struct descriptor *d = context;
    const bool squares = attr_int(&d->node, "p", 2) == 2;
    union number *norms = (union number *)d->scratch + part->first_total;
    union number values[NUMBER_BLOCK];
    numbers_fill(norms, part->total_count, (union number){0});
    for (struct totals_block block = first_block(part); block.count > 0; next_block(&block)) {
        numbers_read(d->node.in[0], DOMAIN_REAL, block.start, block.count, values);
        take_terms(squares ? TERM_OF_SQUARE : TERM_OF_MAGNITUDE, DOMAIN_REAL, values, block.count);
        totals_fold(&block, combine_add.in[DOMAIN_REAL], values, d->scratch);
    }
    FOR_EACH_POLLED (i, part->total_count) {
        const double norm = squares ? sqrt(norms[i].real) : norms[i].real;
        norms[i].real = norm == 0 ? 1 : norm;
    }
    for (struct totals_block block = first_block(part); block.count > 0; next_block(&block)) {
        numbers_read(d->node.in[0], DOMAIN_REAL, block.start, block.count, values);
        totals_divide(&block, d->scratch, values);
        numbers_write(d->node.out[0], DOMAIN_REAL, block.start, block.count, values);
    }
}

static bool lp_normalization_reference(const struct descriptor *d, struct error *err)
{
    struct shape norms = d->node.in[0]->shape;
    int axis;
    if (!resolve_axis(&d->node, &axis, err))
        return false;
    norms.dims[axis] = 1;
    totals_run(d->team, &d->node.in[0]->shape, &norms, lp_normalise_part, d);
    return true;
}

static int lanes_row_axis(const struct node *n, int axis, int input)
{
    int along;
    const bool separate = resolve_axis(n, &along, IGNORE_ERROR) && axis != along;
    return axis_of_first_input(separate, axis, input);
}

static double lanes_flops(const struct node *n)
{
    return 4.0 * (double)tensor_count(n->in[0]);
}

#define LANES_RECORD                                                                               \
    .min_inputs = 1, .max_inputs = 1, .types = TYPES_FLOAT, .infer = lanes_infer,                  \
    .scratch = scratch_for_first, .row_axis = lanes_row_axis, .flops = lanes_flops

const struct op op_softmax = {
    .name = "Softmax",
    .attrs = ATTRS({"axis", ATTR_INT}),
    .reference = softmax_reference,
    LANES_RECORD,
};

const struct op op_log_softmax = {
    .name = "LogSoftmax",
    .attrs = ATTRS({"axis", ATTR_INT}),
    .reference = log_softmax_reference,
    LANES_RECORD,
};

const struct op op_lp_normalization = {
    .name = "LpNormalization",
    .attrs = ATTRS({"axis", ATTR_INT}, {"p", ATTR_INT}),
    .check = lp_normalization_check,
    .reference = lp_normalization_reference,
    LANES_RECORD,
};

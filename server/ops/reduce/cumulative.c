/* Running totals along an axis. They are kept in 64 bits, whatever is stored. */
#include "base/checked.h"
#include "ops/elementwise/combine.h"
#include "ops/reduce/lanes.h"

/* CumSum and CumProd have the axis as an input, and LogCumSumExp as an attribute. */
static bool running_axis(const struct node *n, int *axis, struct error *err)
{
    if (!node_input(n, 1))
        return axis_read(n, 0, axis, err);
    return require_single(n, 1, "axis", err) &&
           axis_resolve(tensor_get_int(n->in[1], 0), n->in[0]->shape.rank, axis, err);
}

static bool cumulative_infer(struct node *n, struct error *err)
{
    int axis;
    return running_axis(n, &axis, err) && infer_like_input(n, err);
}

struct cumulative_job {
    const struct node *node;
    const struct combiner *combiner;
    enum domain domain;
    union number identity;
    bool exclusive, reverse;
};

/* Replaces some rows with their running totals. */
static void scan_rows(const struct cumulative_job *job, union number *values, int64_t rows,
                      int64_t lanes, union number *totals)
{
    union number *first = values + (job->reverse ? (rows - 1) * lanes : 0);
    const int64_t step = job->reverse ? -lanes : lanes;
    for (int64_t lane = 0; lane < lanes; lane++) {
        const union number before = totals[lane];
        job->combiner->scan[job->domain](&totals[lane], first + lane, step, rows);
        if (!job->exclusive)
            continue;
        for (int64_t row = rows - 1; row > 0; row--)
            first[lane + row * step] = first[lane + (row - 1) * step];
        first[lane] = before;
    }
}

static void run_narrow(const void *context, const struct lane_group *group)
{
    const struct cumulative_job *job = context;
    const struct around in = group->in;
    const int64_t slabs = group->slabs;
    const int64_t most_rows = NUMBER_BLOCK / in.inner;
    union number values[NUMBER_BLOCK];
    union number totals[WIDE_SLAB];
    for (int64_t done = 0; done < in.size; done += most_rows) {
        const int64_t rows = MIN(most_rows, in.size - done);
        const int64_t at = lane_group_row(group, job->reverse ? in.size - done - rows : done);
        numbers_read(job->node->in[0], job->domain, at, slabs * rows * in.inner, values);
        for (int64_t slab = 0; slab < slabs; slab++) {
            for (int64_t lane = 0; done == 0 && lane < WIDE_SLAB; lane++)
                totals[lane] = job->identity;
            scan_rows(job, values + slab * rows * in.inner, rows, in.inner, totals);
        }
        numbers_write(job->node->out[0], job->domain, at, slabs * rows * in.inner, values);
    }
}

static void run_wide(const void *context, const struct lane_group *group)
{
    const struct cumulative_job *job = context;
    const struct around in = group->in;
    const int64_t lanes = group->lanes;
    union number totals[NUMBER_BLOCK];
    union number row[NUMBER_BLOCK];
    numbers_fill(totals, lanes, job->identity);
    for (int64_t i = 0; i < in.size; i++) {
        const int64_t at = lane_group_row(group, job->reverse ? in.size - 1 - i : i);
        numbers_read(job->node->in[0], job->domain, at, lanes, row);
        if (job->exclusive)
            numbers_write(job->node->out[0], job->domain, at, lanes, totals);
        job->combiner->in[job->domain](totals, 1, row, lanes);
        if (!job->exclusive)
            numbers_write(job->node->out[0], job->domain, at, lanes, totals);
    }
}

static bool cumulative_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    int axis;
    if (!running_axis(n, &axis, err))
        return false;
    const struct around in = around_axis(&n->in[0]->shape, axis);
    const struct cumulative_job job = {
        .node = n,
        .combiner = n->op->detail,
        .domain = domain_of(n->in[0]),
        .identity = combiner_identity(n->op->detail, domain_of(n->in[0]), n->in[0]->type),
        .exclusive = attr_int(n, "exclusive", 0) != 0,
        .reverse = attr_int(n, "reverse", 0) != 0,
    };
    lanes_run(d->team, in, run_narrow, run_wide, &job);
    return true;
}

static int cumulative_row_axis(const struct node *n, int axis, int input)
{
    int running;
    const bool separate = running_axis(n, &running, IGNORE_ERROR) && axis != running;
    return axis_of_first_input(separate, axis, input);
}

#define CUMULATIVE(op_name, allowed, combiner)                                                     \
    .name = (op_name), .types = (allowed), .check = check_index_inputs, .infer = cumulative_infer, \
    .reference = cumulative_reference, .row_axis = cumulative_row_axis, .detail = &(combiner)
#define AXIS_AS_INPUT                                                                              \
    .min_inputs = 2, .max_inputs = 2, .value_inputs = INPUT_BIT(1),                                \
    .attrs = ATTRS({"exclusive", ATTR_INT}, {"reverse", ATTR_INT})

const struct op op_cum_sum = {CUMULATIVE("CumSum", TYPES_NUMBER, combine_add), AXIS_AS_INPUT};
const struct op op_cum_prod = {
    CUMULATIVE("CumProd", TYPES_NUMBER, combine_multiply),
    AXIS_AS_INPUT,
};
const struct op op_log_cum_sum_exp = {
    CUMULATIVE("LogCumSumExp", TYPES_FLOAT, combine_log_add_exp),
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs = ATTRS({"axis", ATTR_INT}),
};

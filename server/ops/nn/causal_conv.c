/* CausalConvWithState: a depthwise convolution over time that carries its last inputs from one call
 * to the next. */
#include "ops/movement/operands.h"
#include "ops/nn/window.h"
#include "ops/op.h"
#include "ops/vectorised.h"

enum { INPUT, WEIGHTS, BIAS, PAST };
enum { OUTPUT, PRESENT };

static int64_t history_of(const struct node *n)
{
    return (n->in[WEIGHTS]->shape.dims[2] - 1) * attr_int(n, "dilation", 1);
}

static bool causal_check(struct node *n, struct error *err)
{
    return check_floats(n, err) &&
           require_within(attr_int(n, "dilation", 1), "dilation", 1, WINDOW_LIMIT, err);
}

static bool causal_infer(struct node *n, struct error *err)
{
    const int64_t *x = n->in[INPUT]->shape.dims, taps = n->in[WEIGHTS]->shape.dims[2];
    if (!require_rank(n, INPUT, "an input", 3, 3, err) ||
        !require_shape(n, WEIGHTS, "weights", (struct shape){3, {x[1], 1, taps}}, err) ||
        !require_within(taps, "a kernel size", 1, WINDOW_LIMIT, err) ||
        !require_within(history_of(n), "a history", 0, MAX_ELEMENTS, err))
        return false;
    const struct shape state = {3, {x[0], x[1], history_of(n)}};
    n->out[OUTPUT]->shape = n->in[INPUT]->shape;
    if (n->output_count > PRESENT)
        n->out[PRESENT]->shape = state;
    return require_shape(n, BIAS, "a bias", (struct shape){1, {x[1]}}, err) &&
           require_shape(n, PAST, "a past state", state, err);
}

struct causal_job {
    const struct node *node;
    const double *input, *weights, *bias, *past;
    int64_t length, history, dilation;
    bool has_swish;
};

/* One channel of one sequence, at a time that counts from the start of its history. */
static double value_at(const struct causal_job *job, int64_t lane, int64_t time)
{
    if (time >= job->history)
        return job->input[lane * job->length + time - job->history];
    return job->past ? job->past[lane * job->history + time] : 0;
}

/* Adds one tap's terms for `count` outputs. The first of them reads the value at `time`. */
VECTORISED static void add_tap(const struct causal_job *job, int64_t lane, int64_t time,
                               double weight, int64_t count, double *restrict sums)
{
    const int64_t early = MIN(MAX(job->history - time, 0), count);
    for (int64_t i = 0; i < early; i++)
        sums[i] += weight * value_at(job, lane, time + i);
    const double *input = job->input;
    const int64_t first = lane * job->length + time - job->history;
    for (int64_t i = early; i < count; i++)
        sums[i] += weight * input[first + i];
}

static void convolve_lane(const void *context, int64_t lane, void *scratch)
{
    const struct causal_job *job = context;
    const struct node *n = job->node;
    const int64_t *weights = n->in[WEIGHTS]->shape.dims, channel = lane % weights[0];
    const double bias = job->bias ? job->bias[channel] : 0;
    double *sums = scratch;
    for (int64_t time = 0; time < job->length; time += NUMBER_BLOCK) {
        const int64_t count = MIN(NUMBER_BLOCK, job->length - time);
        for (int64_t i = 0; i < count; i++)
            sums[i] = bias;
        for (int64_t tap = 0; tap < weights[2]; tap++) {
            add_tap(job, lane, time + tap * job->dilation, job->weights[channel * weights[2] + tap],
                    count, sums);
            checkpoint_poll(count);
        }
        for (int64_t i = 0; job->has_swish && i < count; i++)
            sums[i] /= 1 + exp(-sums[i]);
        tensor_write(n->out[OUTPUT], lane * job->length + time, count, sums);
    }
    for (int64_t i = 0; n->output_count > PRESENT && i < job->history; i++)
        tensor_set(n->out[PRESENT], lane * job->history + i, value_at(job, lane, job->length + i));
}

static double causal_flops(const struct node *n)
{
    const int64_t *x = n->in[INPUT]->shape.dims;
    return (double)(x[0] * x[1]) *
           (2.0 * (double)x[2] * (double)n->in[WEIGHTS]->shape.dims[2] + (double)history_of(n));
}

static bool causal_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct node *n = &d->node;
    const int64_t *x = n->in[INPUT]->shape.dims;
    struct causal_job job = {n, .length = x[2], .history = history_of(n),
                             .dilation = attr_int(n, "dilation", 1),
                             .has_swish = attr_choice(n, "activation") != 0};
    double *scratch = d->scratch;
    job.input = operands_decode(&scratch, n->in[INPUT]);
    job.weights = operands_decode(&scratch, n->in[WEIGHTS]);
    job.bias = operands_decode(&scratch, node_input(n, BIAS));
    job.past = operands_decode(&scratch, node_input(n, PAST));
    const int64_t lanes = x[0] * x[1];
    spread_items(d->team, lanes, causal_flops(n) / (double)lanes, convolve_lane, &job);
    return true;
}

static int causal_row_axis(const struct node *n, int axis, int input)
{
    return input == PAST ? rows_of_all_inputs(n, axis, input) : rows_of_first_input(n, axis, input);
}

const struct op op_causal_conv_with_state = {
    .name = "CausalConvWithState",
    .min_inputs = 2,
    .max_inputs = 4,
    .max_outputs = 2,
    .types = TYPES_FLOAT,
    .attrs = ATTRS({"activation", ATTR_STRING, false, CHOICES("none", "silu", "swish")},
                   {"dilation", ATTR_INT}),
    .check = causal_check,
    .infer = causal_infer,
    .reference = causal_reference,
    .scratch = scratch_for_inputs,
    .row_axis = causal_row_axis,
    .flops = causal_flops,
};

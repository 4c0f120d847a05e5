/* Max, average and Lp pooling, over a sliding window or over the whole image. */
#include <inttypes.h>

#include "ops/nn/float_operands.h"
#include "ops/nn/window.h"

struct reference_pool {
    enum { POOL_MAX, POOL_AVERAGE, POOL_LP } kind;
    bool global;
};

enum { POOL_INDICES = 1 };

static bool pool_check(struct node *n, struct error *err)
{
    int64_t p = attr_int(n, "p", 2);
    if (p < 1)
        return fail(err, ERR_INVALID, "expected p of 1 or more, got %" PRId64, p);
    if (n->output_count > POOL_INDICES) {
        if (attr_int(n, "channels_last", 0) != 0)
            return fail(err, ERR_UNSUPPORTED, "Indices cannot be combined with channels_last");
        n->out[POOL_INDICES]->type = DT_I64;
    }
    return window_check(n, err);
}

static bool resolve(const struct node *n, struct window *w, struct error *err)
{
    const struct reference_pool *pool = n->op->detail;
    return pool->global ? window_resolve_global(n, w, err) : window_resolve(n, NULL, w, err);
}

static bool pool_infer(struct node *n, struct error *err)
{
    struct window w;
    if (!resolve(n, &w, err) || !window_output_shape(&w, w.channels, &n->out[0]->shape, err))
        return false;
    if (n->output_count > POOL_INDICES)
        n->out[POOL_INDICES]->shape = n->out[0]->shape;
    return true;
}

struct pool_job {
    const struct node *node;
    const struct reference_pool *pool;
    struct window window;
    const double *input;
    double p;
    bool counts_padding, column_major;
};

struct total {
    double value;
    int64_t position; /* of the first maximum; -1 in a window with no input */
};

/* A NaN wins a maximum, so that pooling does not hide a fault from before it. */
static void accumulate(const struct pool_job *job, struct total *total, double value,
                       int64_t position)
{
    if (job->pool->kind == POOL_AVERAGE) {
        total->value += value;
    } else if (job->pool->kind == POOL_LP) {
        total->value += job->p == 2 ? value * value : pow(fabs(value), job->p);
    } else if (total->position < 0 || isnan(value) || isnan(total->value)) {
        *total = isnan(total->value) ? *total : (struct total){value, position};
    } else { /* by a mask, as a branch would often be mispredicted */
        total->position += (position - total->position) & -(int64_t)(value > total->value);
        total->value = MAX(value, total->value);
    }
}

static struct total reduce_window(const struct pool_job *job, const struct taps *taps,
                                  int64_t image, int64_t channel)
{
    const struct window *w = &job->window;
    const struct window_axis *axes = w->axes;
    int64_t positions = window_input_size(w);
    struct total total = {job->pool->kind == POOL_MAX ? -INFINITY : 0, -1};
    for (int i = 0; i < WINDOW_AXES; i++)
        if (taps[i].first == taps[i].end)
            return total;
    const double *plane = job->input + window_index(w, w->channels, positions, image, channel, 0);
    const int64_t step = w->channels_last ? w->channels : 1;
    for (int64_t kz = taps[0].first; kz < taps[0].end; kz++) {
        const int64_t z = taps[0].origin + kz * axes[0].dilation;
        for (int64_t ky = taps[1].first; ky < taps[1].end; ky++) {
            const int64_t y = taps[1].origin + ky * axes[1].dilation;
            const int64_t row = (z * axes[1].input + y) * axes[2].input + taps[2].origin;
            FOR_EACH_POLLED (i, taps[2].end - taps[2].first) {
                const int64_t position = row + (taps[2].first + i) * axes[2].dilation;
                accumulate(job, &total, plane[position * step], position);
            }
        }
    }
    return total;
}

static double window_size(const struct pool_job *job, const struct taps *taps)
{
    double size = 1;
    for (int i = 0; i < WINDOW_AXES; i++)
        size *= (double)window_axis_divisor(&job->window.axes[i], taps[i], job->counts_padding);
    return size;
}

static int64_t reported_index(const struct pool_job *job, int64_t plane, int64_t position)
{
    const struct window_axis *axes = job->window.axes;
    if (position < 0)
        return -1;
    if (job->column_major) {
        int64_t x = position % axes[2].input;
        int64_t y = position / axes[2].input % axes[1].input;
        int64_t z = position / axes[2].input / axes[1].input;
        position = (x * axes[1].input + y) * axes[0].input + z;
    }
    return plane * window_input_size(&job->window) + position;
}

static void pool_position(const void *context, int64_t item, void *scratch)
{
    (void)scratch;
    const struct pool_job *job = context;
    const struct window *w = &job->window;
    int64_t positions = window_output_size(w);
    int64_t image = item / positions;
    int64_t position = item % positions;
    struct taps taps[WINDOW_AXES];
    window_taps(w, position, taps);
    double size = window_size(job, taps);
    for (int64_t channel = 0; channel < w->channels; channel++) {
        struct total total = reduce_window(job, taps, image, channel);
        if (job->pool->kind == POOL_AVERAGE && size > 0)
            total.value /= size;
        else if (job->pool->kind == POOL_LP)
            total.value = pow(total.value, 1 / job->p);
        int64_t index = window_index(w, w->channels, positions, image, channel, position);
        tensor_set(job->node->out[0], index, total.value);
        if (job->node->output_count > POOL_INDICES)
            tensor_set_int(job->node->out[POOL_INDICES], index,
                           reported_index(job, image * w->channels + channel, total.position));
    }
}

static bool pool_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    double *scratch = d->scratch;
    struct pool_job job = {
        .node = n,
        .pool = n->op->detail,
        .input = operands_decode(&scratch, n->in[0]),
        .p = (double)attr_int(n, "p", 2),
        .counts_padding = attr_int(n, "count_include_pad", 0) != 0,
        .column_major = attr_int(n, "storage_order", 0) != 0,
    };
    if (!resolve(n, &job.window, err))
        return false;
    int64_t items = job.window.batch * window_output_size(&job.window);
    spread_items(d->team, items, node_flops(n) / (double)items, pool_position, &job);
    return true;
}

/* The output of indices counts from the start of the batch, so it prevents batching. */
static int pool_row_axis(const struct node *n, int axis, int input)
{
    return axis_of_first_input(axis == 0 && n->output_count == 1, axis, input);
}

static double pool_flops(const struct node *n)
{
    const struct reference_pool *pool = n->op->detail;
    double flops = (double)tensor_count(pool->global ? n->in[0] : n->out[0]);
    for (size_t i = 0; i < WINDOW_AXES; i++)
        flops *= (double)attr_int_at(n, "kernel_shape", i, 1);
    return flops;
}

#define POOL(kind, global)                                                                         \
    .min_inputs = 1, .max_inputs = 1, .flags = OP_CHANNELS_LAST, .check = pool_check,              \
    .infer = pool_infer, .reference = pool_reference, .scratch = scratch_for_first,                \
    .row_axis = pool_row_axis, .flops = pool_flops, .detail = &(const struct reference_pool)       \
    {                                                                                              \
        kind, global                                                                               \
    }

#define SLIDING_ATTRS(own)                                                                         \
    ATTRS(WINDOW_ATTRS, {"kernel_shape", ATTR_INTS, true}, {"ceil_mode", ATTR_INT}, {own, ATTR_INT})

const struct op op_max_pool = {
    .name = "MaxPool",
    .max_outputs = 2,
    .types = TYPES_FLOAT | TYPE_BIT(DT_I8) | TYPE_BIT(DT_U8),
    .attrs = SLIDING_ATTRS("storage_order"),
    POOL(POOL_MAX, false),
};

const struct op op_average_pool = {
    .name = "AveragePool",
    .types = TYPES_FLOAT,
    .attrs = SLIDING_ATTRS("count_include_pad"),
    POOL(POOL_AVERAGE, false),
};

const struct op op_lp_pool = {
    .name = "LpPool",
    .types = TYPES_FLOAT,
    .attrs = SLIDING_ATTRS("p"),
    POOL(POOL_LP, false),
};

const struct op op_global_max_pool = {
    .name = "GlobalMaxPool",
    .types = TYPES_FLOAT,
    .attrs = ATTRS({"channels_last", ATTR_INT}),
    POOL(POOL_MAX, true),
};

const struct op op_global_average_pool = {
    .name = "GlobalAveragePool",
    .types = TYPES_FLOAT,
    .attrs = ATTRS({"channels_last", ATTR_INT}),
    POOL(POOL_AVERAGE, true),
};

const struct op op_global_lp_pool = {
    .name = "GlobalLpPool",
    .types = TYPES_FLOAT,
    .attrs = ATTRS({"channels_last", ATTR_INT}, {"p", ATTR_INT}),
    POOL(POOL_LP, true),
};

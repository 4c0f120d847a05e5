/* Random draws. An element is a hash of a key and its index, so requests share no state. The
 * key is the "seed" attribute, or else is drawn anew for each run. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/random.h>

#include "ops/elementwise/map.h"
#include "ops/ledger.h"
#include "ops/movement/operands.h"
#include "ops/op.h"

struct random_distribution {
    const char *first, *second; /* its parameters, which default to 0 and 1 */
    double (*draw)(uint64_t key, uint64_t index, double first, double second);
};

/* The output at `index` of the SplitMix64 generator. */
static uint64_t split_mix(uint64_t key, uint64_t index)
{
    uint64_t bits = key + (index + 1) * UINT64_C(0x9E3779B97F4A7C15);
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94D049BB133111EB);
    return bits ^ (bits >> 31);
}

/* In [0, 1), with no more bits than fp32 holds: more could round up to 1. */
static double unit(uint64_t key, uint64_t index)
{
    return (double)(split_mix(key, index) >> 40) * 0x1p-24;
}

static double draw_uniform(uint64_t key, uint64_t index, double low, double high)
{
    return low + (high - low) * unit(key, index);
}

/* cos(2 pi turn) for a turn from 0 to 1, to FP32's precision, by the series for the sine. libm's
 * branches would be mispredicted, and take most of the time. */
static double cosine_of_turn(double turn)
{
    const double x = 2 * M_PI * (fabs(turn - 0.5) - 0.25);
    const double s = x * x;
    const double tail = -1 / 5040.0 + s * (1 / 362880.0 - s * (1 / 39916800.0));
    return x + x * s * (-1 / 6.0 + s * (1 / 120.0 + s * tail));
}

/* The Box-Muller transform, in fp32, as its arguments have no more bits. */
static double draw_normal(uint64_t key, uint64_t index, double mean, double scale)
{
    const float radius = sqrtf(-2 * logf((float)(1 - unit(key, 2 * index))));
    return mean + scale * radius * cosine_of_turn(unit(key, 2 * index + 1));
}

static bool random_check(struct node *n, struct error *err)
{
    if (!output_type_from_attr(n, "dtype", err))
        return false;
    return dtype_in(n->out[0]->type, TYPES_FLOAT) ||
           fail(err, ERR_UNSUPPORTED, "attribute \"dtype\": expected a float type, got %s",
                dtype_name(n->out[0]->type));
}

static bool infer_from_attr(struct node *n, struct error *err)
{
    const struct attr *dims = attr_find(n, "shape");
    struct shape *shape = &n->out[0]->shape;
    if (!require_within((int64_t)dims->count, "a rank", 0, MAX_RANK, err))
        return false;
    shape->rank = (int)dims->count;
    for (int i = 0; i < shape->rank; i++)
        shape->dims[i] = dims->ints[i];
    return true;
}

/* With a seed, each iteration of a loop still draws other numbers. */
static bool choose_key(const struct descriptor *d, uint64_t *key, struct error *err)
{
    const struct attr *seed = attr_find(&d->node, "seed");
    if (!seed)
        return getentropy(key, sizeof *key) == 0 ||
               fail(err, ERR_INTERNAL, "the system gave no random seed (errno %d)", errno);
    uint32_t bits;
    memcpy(&bits, &seed->f, sizeof bits);
    *key = split_mix(bits, ledger_of(d->heap)->iterations);
    return true;
}

struct random_job {
    const struct node *node;
    uint64_t key;
};

static void draw_block(const void *context, int64_t block, void *scratch)
{
    const struct random_job *job = context;
    const struct node *n = job->node;
    const struct random_distribution *distribution = n->op->detail;
    const double first = attr_float(n, distribution->first, 0);
    const double second = attr_float(n, distribution->second, 1);
    const int64_t start = block * NUMBER_BLOCK;
    const int64_t count = MIN(NUMBER_BLOCK, tensor_count(n->out[0]) - start);
    double *values = scratch;
    for (int64_t i = 0; i < count; i++)
        values[i] = distribution->draw(job->key, (uint64_t)(start + i), first, second);
    tensor_write(n->out[0], start, count, values);
}

static bool draw_blocks(const struct descriptor *d, item_fn *draw, struct error *err)
{
    struct random_job job = {&d->node};
    if (!choose_key(d, &job.key, err))
        return false;
    spread_items(d->team, (int64_t)divide_up(tensor_count(d->node.out[0]), NUMBER_BLOCK),
                 20 * NUMBER_BLOCK, draw, &job);
    return true;
}

static bool random_reference(const struct descriptor *d, struct error *err)
{
    return draw_blocks(d, draw_block, err);
}

static const struct random_distribution normal = {"mean", "scale", draw_normal};
static const struct random_distribution uniform = {"low", "high", draw_uniform};

#define NORMAL_ATTRS                                                                               \
    {"mean", ATTR_FLOAT},                                                                          \
    {                                                                                              \
        "scale", ATTR_FLOAT                                                                        \
    }
#define UNIFORM_ATTRS                                                                              \
    {"low", ATTR_FLOAT},                                                                           \
    {                                                                                              \
        "high", ATTR_FLOAT                                                                         \
    }
#define RANDOM_RECORD(...)                                                                         \
    .flags = OP_RANDOM, .attrs = ATTRS({"dtype", ATTR_INT}, {"seed", ATTR_FLOAT}, __VA_ARGS__),    \
    .check = random_check, .reference = random_reference
#define LIKE_INPUT                                                                                 \
    .min_inputs = 1, .max_inputs = 1, .types = TYPES_MOVABLE, .infer = infer_like_input

const struct op op_random_normal = {
    .name = "RandomNormal",
    .detail = &normal,
    .infer = infer_from_attr,
    RANDOM_RECORD(NORMAL_ATTRS, {"shape", ATTR_INTS, true}),
};

const struct op op_random_uniform = {
    .name = "RandomUniform",
    .detail = &uniform,
    .infer = infer_from_attr,
    RANDOM_RECORD(UNIFORM_ATTRS, {"shape", ATTR_INTS, true}),
};

const struct op op_random_normal_like = {
    .name = "RandomNormalLike",
    .detail = &normal,
    LIKE_INPUT,
    RANDOM_RECORD(NORMAL_ATTRS),
};

const struct op op_random_uniform_like = {
    .name = "RandomUniformLike",
    .detail = &uniform,
    LIKE_INPUT,
    RANDOM_RECORD(UNIFORM_ATTRS),
};

/* In [0, 1), and fine enough for the rarest events. */
static double fine_unit(uint64_t key, int64_t index)
{
    return (double)(split_mix(key, (uint64_t)index) >> 11) * 0x1p-53;
}

static bool bernoulli_check(struct node *n, struct error *err)
{
    return output_type_from_attr(n, "dtype", err) &&
           (dtype_in(n->out[0]->type, TYPES_ALL) ||
            fail(err, ERR_UNSUPPORTED, "attribute \"dtype\": expected numbers or bools, got %s",
                 dtype_name(n->out[0]->type)));
}

static void toss_block(const void *context, int64_t block, void *scratch)
{
    const struct random_job *job = context;
    const int64_t start = block * NUMBER_BLOCK;
    const int64_t count = MIN(NUMBER_BLOCK, tensor_count(job->node->out[0]) - start);
    double *values = scratch;
    tensor_read(job->node->in[0], start, count, values);
    for (int64_t i = 0; i < count; i++)
        values[i] = fine_unit(job->key, start + i) < values[i];
    tensor_write(job->node->out[0], start, count, values);
}

static bool bernoulli_reference(const struct descriptor *d, struct error *err)
{
    return draw_blocks(d, toss_block, err);
}

const struct op op_bernoulli = {
    .name = "Bernoulli",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = OP_RANDOM,
    .types = TYPES_FLOAT,
    .attrs = ATTRS({"dtype", ATTR_INT}, {"seed", ATTR_FLOAT}),
    .check = bernoulli_check,
    .infer = infer_like_input,
    .reference = bernoulli_reference,
};

static bool multinomial_check(struct node *n, struct error *err)
{
    n->out[0]->type = DT_I32;
    return require_within(attr_int(n, "sample_size", 1), "sample_size", 0, MAX_ELEMENTS, err) &&
           output_type_from_attr(n, "dtype", err) &&
           (dtype_in(n->out[0]->type, TYPES_INDEX) ||
            fail(err, ERR_INVALID, "attribute \"dtype\": expected INT32 or INT64, got %s",
                 dtype_name(n->out[0]->type)));
}

static bool multinomial_infer(struct node *n, struct error *err)
{
    const struct shape *logits = &n->in[0]->shape;
    n->out[0]->shape = (struct shape){2, {logits->dims[0], attr_int(n, "sample_size", 1)}};
    return require_rank(n, 0, "an input", 2, 2, err) &&
           require_within(logits->dims[1], "a number of classes", 1, INT32_MAX, err);
}

static size_t multinomial_scratch(const struct node *n)
{
    return operands_size(n->in[0]->shape.dims[1]);
}

/* Turns logits into running totals of their weights. The last is NaN if they are no distribution.
 */
static void accumulate_weights(double *values, int64_t count)
{
    double most = -INFINITY, total = 0;
    FOR_EACH_POLLED (i, count)
        most = MAX(most, values[i]);
    FOR_EACH_POLLED (i, count) {
        total += exp(values[i] - most);
        values[i] = total;
    }
}

static int64_t first_above(const double *totals, int64_t count, double level)
{
    int64_t low = 0;
    for (int64_t high = count - 1; low < high;) {
        const int64_t middle = low + (high - low) / 2;
        if (totals[middle] > level)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool multinomial_reference(const struct descriptor *d, struct error *err)
{
    const struct tensor *x = d->node.in[0], *y = d->node.out[0];
    const int64_t classes = x->shape.dims[1], samples = y->shape.dims[1];
    double *totals = d->scratch;
    uint64_t key;
    if (!choose_key(d, &key, err))
        return false;
    for (int64_t row = 0; row < y->shape.dims[0]; row++) {
        tensor_read(x, row * classes, classes, totals);
        accumulate_weights(totals, classes);
        const double total = totals[classes - 1];
        if (isnan(total))
            return fail(err, ERR_INVALID,
                        "row %" PRId64 " has a logit that is NaN or +inf, or only -inf", row);
        for (int64_t i = row * samples; i < (row + 1) * samples; i++)
            tensor_set_int(y, i, first_above(totals, classes, fine_unit(key, i) * total));
    }
    return true;
}

static double multinomial_flops(const struct node *n)
{
    return 20 * ((double)tensor_count(n->in[0]) + (double)tensor_count(n->out[0]));
}

const struct op op_multinomial = {
    .name = "Multinomial",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = OP_RANDOM,
    .types = TYPES_FLOAT,
    .attrs = ATTRS({"dtype", ATTR_INT}, {"sample_size", ATTR_INT}, {"seed", ATTR_FLOAT}),
    .check = multinomial_check,
    .infer = multinomial_infer,
    .reference = multinomial_reference,
    .scratch = multinomial_scratch,
    .flops = multinomial_flops,
};

/* A fast path may round differently, and nothing more. Every case is run again with zeros, whole
 * numbers, subnormals, and single huge, infinite and NaN values, and each output must stay within
 * a bound that comes from its own inputs. Each kind of data must reach every kernel for floats. */
#include <float.h>

#include "bounds.h"
#include "ops/tensor/codec.h"

enum { LEAST_SEEDS = 4, MOST_SEEDS = 32 }; /* of a case, for each kind of data */

/* What a kind of data means for the bounds. */
struct promise {
    bool exact;
    double flushed; /* the most that flushing may take from a sum */
};

static bool holds_floats(const struct tensor *tensor)
{
    return tensor && !tensor->quant && dtype_in(tensor->type, TYPES_FLOAT) &&
           tensor_count(tensor) > 0;
}

static void scale(const struct tensor *tensor, double factor)
{
    for (int64_t i = tensor_count(tensor) - 1; i >= 0; i--)
        tensor_set(tensor, i, factor == 0 ? 0 : tensor_get(tensor, i) * factor);
}

/* Cases plant faults of their own, which would hide what the data here is meant to show. */
static void remove_faults(const struct trial *t)
{
    for (int input = 0; input < t->node.input_count; input++)
        for (int64_t i = 0; holds_floats(t->in[input]) && i < tensor_count(t->in[input]); i++)
            if (!isfinite(tensor_get(t->in[input], i)))
                tensor_set(t->in[input], i, 1);
}

/* Zeroes a box: a range along each axis, which is often all of it. */
static void zero_a_box(struct trial *t, const struct tensor *tensor)
{
    const struct shape *shape = &tensor->shape;
    int64_t first[MAX_RANK] = {0};
    int64_t end[MAX_RANK] = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        const int64_t size = shape->dims[axis];
        const bool whole = axis == shape->rank - 1 ? !one_in(t, 4) : one_in(t, 3);
        first[axis] = whole ? 0 : pick(t, 0, size / 2);
        end[axis] = whole ? size : pick(t, size / 2 + 1, size);
    }
    for (int64_t i = tensor_count(tensor) - 1; i >= 0; i--) {
        bool inside = true;
        for (int64_t axis = shape->rank - 1, rest = i; axis >= 0; rest /= shape->dims[axis--])
            inside &=
                rest % shape->dims[axis] >= first[axis] && rest % shape->dims[axis] < end[axis];
        if (inside)
            tensor_set(tensor, i, 0);
    }
}

/* A layer's addends follow its weights. Without them, a window of zeros must give exactly zero. */
static struct promise add_zeros(struct trial *t)
{
    for (int i = 0; i < t->node.input_count; i++) {
        if (i > 1 && holds_floats(t->in[i]) && t->tolerance.terms > 0)
            scale(t->in[i], 0);
        else if ((holds_floats(t->in[i]) && one_in(t, 4)) || i == 0)
            zero_a_box(t, t->in[i]);
    }
    return (struct promise){0};
}

/* Weights are sometimes left as they are, since whole ones rule out Winograd's method. */
static struct promise add_whole_numbers(struct trial *t)
{
    const bool everywhere = is_exact_on_whole_numbers(t) && !one_in(t, 2);
    for (int input = 0; input < (everywhere ? t->node.input_count : 1); input++) {
        const double unit = input == 1 && one_in(t, 3) ? 0.125 : 1;
        for (int64_t i = 0; holds_floats(t->in[input]) && i < tensor_count(t->in[input]); i++)
            tensor_set(t->in[input], i, unit * (double)pick(t, -2, 2));
    }
    return (struct promise){.exact = everywhere};
}

static struct promise add_subnormals(struct trial *t)
{
    const double tiny = 0x1p-133;
    const struct node *n = &t->node;
    if (!makes_products(n)) {
        for (int i = 0; i < n->input_count; i++)
            if (holds_floats(t->in[i]) && (i == 0 || one_in(t, 2)))
                scale(t->in[i], tiny);
        return (struct promise){0};
    }
    /* Products of zero leave nothing to flush, so the epilogue must keep all that it adds. */
    if (holds_floats(t->in[0]) && t->tolerance.terms > 0 && one_in(t, 2)) {
        scale(t->in[0], 0);
        for (int i = 2; i < n->input_count; i++)
            if (holds_floats(t->in[i]))
                scale(t->in[i], i == n->epilogue.residual || one_in(t, 2) ? tiny : 0);
        return (struct promise){0};
    }
    for (int i = 0; i < n->input_count; i++) {
        const int64_t count = holds_floats(t->in[i]) ? tensor_count(t->in[i]) : 0;
        for (int64_t at = pick(t, 0, 6); at < count; at += i == 1 ? count : pick(t, 1, 6))
            tensor_set(t->in[i], at, tensor_get(t->in[i], at) * tiny);
    }
    return (struct promise){.flushed = 2 * FLT_MIN * (double)MAX(t->tolerance.terms, 300)};
}

static struct promise add_one(struct trial *t, double value)
{
    int input = one_in(t, 2) ? 0 : (int)pick(t, 0, t->node.input_count - 1);
    input = holds_floats(t->in[input]) ? input : 0;
    if (holds_floats(t->in[input]))
        tensor_set(t->in[input], pick(t, 0, tensor_count(t->in[input]) - 1),
                   one_in(t, 2) ? value : -value);
    t->may_decline = input > 0 && makes_products(&t->node);
    return (struct promise){0};
}

/* Past 88, a softmax's other results are subnormal. Past 2e19, squares overflow. */
static struct promise add_huge(struct trial *t)
{
    static const double sizes[] = {95, 1e6, 1e20, 1e30};
    const bool exponentiates_sums =
        t->node.op == &op_attention || t->node.op == &op_fused_attention;
    return add_one(t, sizes[pick(t, exponentiates_sums ? 2 : 0, COUNT_OF(sizes) - 1)]);
}

static struct promise add_infinity(struct trial *t)
{
    return add_one(t, INFINITY);
}

static struct promise add_nan(struct trial *t)
{
    return add_one(t, NAN);
}

static const struct kind {
    const char *name;
    struct promise (*add)(struct trial *t);
} kinds[] = {
    {"zeros", add_zeros},           {"whole numbers", add_whole_numbers},
    {"subnormals", add_subnormals}, {"a huge value", add_huge},
    {"an infinity", add_infinity},  {"a NaN", add_nan},
};

static void check_trial(struct trial *t, const struct kind *kind, struct promise promise,
                        struct team *team)
{
    const struct tensor *expected = run_reference(t, team)[0];
    const double *bounds = promise.exact ? NULL : error_bounds(t, team, expected);
    for (size_t level = first_level; isa_level(level); level++) {
        if (!level_takes(level, t))
            continue;
        const struct kernels spy = spy_on(level);
        const struct workload workload = trial_prepare(t, &spy, 1);
        const struct descriptor d = trial_descriptor(t, &workload, team);
        trial_run(t, &workload, &d);
        const double growth = rounding_growth(&workload);
        for (int64_t i = tensor_count(expected) - 1; i >= 0; i--) {
            const double got = tensor_get(d.node.out[0], i);
            const double want = tensor_get(expected, i);
            const double allowed = bounds && isfinite(want) ? growth * bounds[i] + promise.flushed +
                                                                  output_rounding(t, want)
                                                            : 0;
            if (is_same(got, want) || (isfinite(got) && fabs(got - want) <= allowed))
                continue;
            fprintf(stderr, "with %s, ", kind->name);
            fail_element(t, &workload, d.node.out[0], i, want, allowed);
        }
    }
}

static void check_case(const struct kernel_case *c, const struct kind *kind, uint64_t seed,
                       struct team *team)
{
    struct trial t;
    trial_begin(&t, seed);
    t.tolerance = c->tolerance;
    c->build(&t, c);
    remove_faults(&t);
    const struct promise promise = kind->add(&t);
    check_trial(&t, kind, promise, team);
    if (round_operands(&t))
        check_trial(&t, kind, promise, team);
    trial_end(&t);
}

static void check_cases(const struct kernel_case *cases, const struct kind *kind, int share,
                        struct team *team)
{
    for (const struct kernel_case *c = cases; c->name; c++)
        for (int seed = 0; seed < MIN(MAX(c->seeds / share, LEAST_SEEDS), MOST_SEEDS); seed++)
            check_case(c, kind,
                       (uint64_t)((c - cases) * 100000 + (kind - kinds + 1) * 10000 + seed), team);
}

void special_values_stay_within_their_bounds(void)
{
    struct trial owner;
    trial_begin(&owner, 1);
    struct team team = {.scratch = trial_buffer(&owner, TILE_SCRATCH_BYTES)};
    for (const struct kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        check_cases(checked_cases, kind, 2, &team);
        check_cases(block_cases, kind, 6, &team);
        check_cases(chain_cases, kind, 4, &team);
        check_cases(composite_cases, kind, 4, &team);
        check_cases(integer_cases, kind, 12, &team);
        check_cases(tree_cases, kind, 6, &team);
        require_float_kernels_called(kind->name);
        require_bf16_kernels_called(kind->name);
    }
    require_integer_kernels_called("special values");
    trial_end(&owner);
}

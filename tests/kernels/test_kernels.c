/* Checks every kernel against the reference workloads, at every level that this processor has.
 *
 *     test_kernels [--half] [LEVEL...]
 *     test_kernels --levels
 *
 * Named levels must be the highest, and only they are checked. --half is for a slow emulator, and
 * takes half of each case's seeds. --levels only lists them. */
#include <string.h>

#include "bounds.h"
#include "ops/tensor/codec.h"
#include "ops/tensor/half.h"

static bool takes_half;

struct expectation {
    const struct tensor *values, *magnitudes;
};

static void compare(const struct trial *t, const struct workload *workload,
                    const struct tensor *actual, struct expectation expected)
{
    const struct tolerance tolerance = t->tolerance;
    const bool exact = !tolerance.relative && !tolerance.absolute && !tolerance.terms;
    if (memcmp(actual->data, expected.values->data, tensor_bytes(actual)) == 0)
        return;
    const int64_t count = tensor_count(actual);
    for (int64_t i = 0; i < count; i++) {
        const double got = tensor_get(actual, i);
        const double want = tensor_get(expected.values, i);
        if (is_same(got, want) && (!exact || is_same(1 / got, 1 / want)))
            continue;
        double allowed = tolerance.relative * fabs(want) + tolerance.absolute;
        /* Cases with inner roundings have terms whose sizes add up to 2 at most. */
        allowed += 2 * tolerance.inner_rounding + output_rounding(t, want);
        /* An infinite sum has no rounding error, and the epilogue may make it finite. */
        if (expected.magnitudes && isfinite(tensor_get(expected.magnitudes, i)))
            allowed += rounding_growth(workload) * rounding_share(tolerance.terms) *
                       tensor_get(expected.magnitudes, i);
        if (exact || !isfinite(allowed) || !(fabs(got - want) <= allowed))
            fail_element(t, workload, actual, i, want, allowed);
    }
}

static void check_trial(struct trial *t, struct pair *pair)
{
    struct team alone = {.scratch = pair->team.scratch};
    struct tensor **expected = COMPARES ? run_reference(t, &alone) : NULL;
    const struct tensor *magnitudes =
        COMPARES && t->tolerance.terms ? run_on_magnitudes(t, &alone, UINT32_MAX) : NULL;
    for (size_t level = first_level; isa_level(level); level++) {
        if (!level_takes(level, t))
            continue;
        const struct kernels spy = spy_on(level);
        const struct workload workload = trial_prepare(t, &spy, (int)pick(t, 1, 6));
        const struct descriptor d = trial_descriptor(t, &workload, &pair->team);
        trial_run(t, &workload, &d);
        trial_check_guards(t);
        for (int i = 0; i < d.node.output_count; i++)
            if (COMPARES)
                compare(t, &workload, d.node.out[i], (struct expectation){expected[i], magnitudes});
    }
}

static void check_case(const struct kernel_case *c, uint64_t seed, struct pair *pair)
{
    struct trial t;
    trial_begin(&t, seed);
    t.large = seed % 8 == 0;
    t.tolerance = c->tolerance;
    c->build(&t, c);
    check_trial(&t, pair);
    if (round_operands(&t))
        check_trial(&t, pair);
    trial_end(&t);
}

static void check_cases(const struct kernel_case *cases, struct pair *pair)
{
    for (const struct kernel_case *c = cases; c->name; c++)
        for (int seed = 0; seed < (takes_half ? (c->seeds + 1) / 2 : c->seeds); seed++)
            check_case(c, (uint64_t)(c - cases) * 100000 + seed, pair);
}

static void every_kernel_matches_the_reference(void)
{
    struct trial owner;
    struct pair pair = pair_new(&owner);
    check_cases(checked_cases, &pair);
    check_cases(block_cases, &pair);
    check_cases(chain_cases, &pair);
    check_cases(composite_cases, &pair);
    check_cases(integer_cases, &pair);
    check_cases(long_sum_cases, &pair);
    check_cases(tree_cases, &pair);
    check_cases(typed_cases, &pair);
    trial_check_guards(&owner);
    trial_end(&owner);

    REQUIRE(pair.spreads > 0);
    require_float_kernels_called("any case");
    require_bf16_kernels_called("any case");
    require_integer_kernels_called("any case");
}

struct doomed_run {
    const struct workload *workload;
    const struct descriptor *descriptor;
};

static bool refuse(struct checkpoint *checkpoint, struct error *err)
{
    (void)checkpoint;
    return fail(err, ERR_CANCELLED, "the request was cancelled");
}

/* Lets a pass fall due, so that the workload's first look at the clock ends it. */
static bool run_when_due(void *context, struct error *err)
{
    const struct doomed_run *run = context;
    checkpoint_look_at_clock();
    nanosleep(&(struct timespec){.tv_nsec = 1100000}, NULL);
    return run->workload->run(run->workload->state, run->descriptor, err);
}

static void long_layers_stop_early_on_one_thread(void)
{
    for (const struct kernel_case *c = long_run_cases; c->name; c++) {
        struct trial t;
        trial_begin(&t, 1);
        c->build(&t, c);
        struct team team = {.scratch = trial_buffer(&t, TILE_SCRATCH_BYTES)};
        const struct workload workload = trial_prepare(&t, isa_best(), 1);
        const struct descriptor d = trial_descriptor(&t, &workload, &team);
        struct error err;
        const bool finished = checkpoint_run(&(struct checkpoint){refuse}, run_when_due,
                                             &(struct doomed_run){&workload, &d}, &err);
        const uint8_t *output = d.node.out[0]->data;
        if (finished || output[tensor_bytes(d.node.out[0]) - 1] != TRIAL_FILLER)
            trial_fail(&t, "%s wrote its last output before it polled", workload.kernel);
        volatile float subnormal = 0x1p-130F;
        REQUIRE(subnormal * 0x1p100F == 0x1p-30F);
        trial_end(&t);
    }
}

static uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

enum { HALVES = 1 << 16 };

static void check_widening(convert_kernel *widen, float (*scalar)(uint16_t))
{
    static uint16_t halves[HALVES];
    static float wide[HALVES];
    for (uint32_t i = 0; i < HALVES; i++)
        halves[i] = (uint16_t)i;
    widen(&(struct convert_job){halves, wide, HALVES});
    for (uint32_t i = 0; i < HALVES; i++)
        if (bits_of(wide[i]) != bits_of(scalar(halves[i])))
            STOP("%#x widens to %#x on %s", i, bits_of(wide[i]), under_test->isa);
}

static void check_narrowing(convert_kernel *narrow, uint16_t (*scalar)(float), uint32_t low_bits)
{
    static float wide[HALVES];
    static uint16_t halves[HALVES];
    for (uint32_t i = 0; i < HALVES; i++)
        memcpy(&wide[i], &(uint32_t){i << 16 | low_bits}, sizeof(float));
    narrow(&(struct convert_job){wide, halves, HALVES});
    for (uint32_t i = 0; i < HALVES; i++)
        if (halves[i] != scalar(wide[i]))
            STOP("%#x narrows to %#x on %s", bits_of(wide[i]), halves[i], under_test->isa);
}

/* The reference workloads go through double, which hides the bits of a NaN. */
static void converters_match_the_scalar_functions_bit_for_bit(void)
{
    for (size_t level = first_level; (under_test = isa_level(level)); level++) {
        check_widening(under_test->widen_f16, f16_to_float);
        check_widening(under_test->widen_bf16, bf16_to_float);
        /* Every tie is a multiple of 0x1000. */
        for (uint32_t tie = 0; tie < HALVES; tie += 0x1000) {
            for (uint32_t near = tie + HALVES - 1; near <= tie + HALVES + 1; near++) {
                check_narrowing(under_test->narrow_f16, f16_from_float, near % HALVES);
                check_narrowing(under_test->narrow_bf16, bf16_from_float, near % HALVES);
            }
        }
    }
}

static void choose_levels(char **names, size_t count)
{
    size_t levels = 0;
    while (isa_level(levels))
        levels++;
    REQUIRE(levels <= MOST_LEVELS && count <= levels);
    first_level = count ? levels - count : 0;
    for (size_t i = 0; i < count; i++)
        if (strcmp(names[i], isa_level(first_level + i)->isa) != 0)
            STOP("expected the level %s, but found %s", names[i], isa_level(first_level + i)->isa);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--levels") == 0) {
        for (size_t level = 0; isa_level(level); level++)
            printf("%s%s", isa_level(level)->isa, isa_level(level + 1) ? " " : "\n");
        return 0;
    }
    takes_half = argc > 1 && strcmp(argv[1], "--half") == 0;
    choose_levels(argv + 1 + takes_half, (size_t)argc - 1 - takes_half);
    converters_match_the_scalar_functions_bit_for_bit();
    long_layers_stop_early_on_one_thread();
    every_kernel_matches_the_reference();
    block_rows_do_not_depend_on_the_batch();
    if (COMPARES)
        special_values_stay_within_their_bounds();
    for (size_t level = first_level; isa_level(level); level++)
        printf("%s: every kernel matches the reference\n", isa_level(level)->isa);
    return 0;
}

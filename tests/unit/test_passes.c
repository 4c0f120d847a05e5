/* Seeded random graphs must give the same answers whichever passes run, on both backends, with and
 * without taps. The reference backend with no optional pass defines the answers. */
#include "ops/tuned/isa/isa.h"
#include "unit/random_graph.h"

#include "ops/tensor/codec.h"
#include "runtime/diagnosis/calibrate.h"
#include "runtime/diagnosis/difference.h"
#include "runtime/diagnosis/tap_log.h"
#include "runtime/passes/pass.h"

enum { SEEDS = 150, BATCH = 3 };

/* As a share of a tensor's largest value, or of 1: fp32 rounding through some thirty layers. */
#define FLOAT_TOLERANCE 2e-5

struct subject {
    int seed;
    struct graph *graph;
    struct tensor input;
    struct tensor expected[MAX_RANDOM_OUTPUTS];
};

static void run(struct program *program, const struct tensor *input, struct tensor *outputs,
                struct tap_log *log)
{
    struct error err;
    struct execution execution = {input, outputs, .taps = log ? &all_taps : NULL,
                                  .sink = log ? &log->sink : NULL};
    ASSERT_OK(program_run(program, &execution, lone_team(), &err), &err);
}

static void run_once(const struct subject *subject, struct program_options options,
                     struct tensor *outputs, struct tap_log *log)
{
    struct program *program = new_program(subject->graph, options);
    run(program, &subject->input, outputs, log);
    program_free(program);
}

static struct subject subject_new(int seed, enum precision precision)
{
    struct random random = {(uint64_t)seed};
    struct shape shape;
    struct subject subject = {.seed = seed, .graph = random_graph(&random, &shape)};
    shape.dims[0] = BATCH;
    subject.input = random_tensor(&random, shape, -2, 2);
    /* Where rounding happens depends on what is fused, so a precision keeps its passes. */
    struct program_options plain = {BACKEND_REFERENCE, precision,
                                    .skipped_passes = precision ? 0 : optional_passes()};
    run_once(&subject, plain, subject.expected, NULL);
    return subject;
}

static void subject_free(struct subject *subject)
{
    release_tensors(subject->expected, subject->graph->output_count);
    blob_unref(subject->input.blob);
    graph_unref(subject->graph);
}

static void assert_close(const struct tensor *got, const struct tensor *expected, double tolerance,
                         int seed, const char *variant)
{
    ck_assert_msg(got->type == expected->type && shape_equal(&got->shape, &expected->shape),
                  "seed %d, %s: got %s %s", seed, variant, dtype_name(got->type),
                  shape_text(&got->shape).chars);
    double peak = 1;
    double worst = 0;
    for (int64_t i = 0; i < tensor_count(got); i++) {
        double error = fabs(tensor_get(got, i) - tensor_get(expected, i));
        peak = fmax(peak, fabs(tensor_get(expected, i)));
        worst = isnan(error) ? INFINITY : fmax(worst, error);
    }
    ck_assert_msg(worst <= tolerance * peak, "seed %d, %s: off by %g of %g", seed, variant, worst,
                  peak);
}

static void assert_variant(const struct subject *subject, struct program_options options,
                           struct tap_log *log, double tolerance, const char *variant)
{
    struct tensor outputs[MAX_RANDOM_OUTPUTS];
    run_once(subject, options, outputs, log);
    for (size_t i = 0; i < subject->graph->output_count; i++)
        assert_close(&outputs[i], &subject->expected[i], tolerance, subject->seed, variant);
    release_tensors(outputs, subject->graph->output_count);
}

START_TEST(answers_are_the_same_with_and_without_each_pass)
{
    enum backend backend = (enum backend)_i;
    for (int seed = 0; seed < SEEDS; seed++) {
        struct subject subject = subject_new(seed, PRECISION_DEFAULT);
        struct program *program = new_program(subject.graph, (struct program_options){backend});
        assert_variant(&subject, (struct program_options){backend}, NULL, FLOAT_TOLERANCE,
                       "all passes");
        const struct program_info *info = program_info(program);
        for (size_t i = 0; i < info->pass_count; i++) {
            uint64_t bit = pass_bit(info->passes[i].name);
            assert_variant(&subject, (struct program_options){backend, .skipped_passes = bit}, NULL,
                           FLOAT_TOLERANCE, info->passes[i].name);
            assert_variant(&subject, (struct program_options){backend, .skipped_passes = ~bit},
                           NULL, FLOAT_TOLERANCE, "one pass alone");
        }
        program_free(program);
        subject_free(&subject);
    }
}
END_TEST

START_TEST(taps_change_no_output_and_see_what_the_plain_graph_computes)
{
    enum backend backend = (enum backend)_i;
    for (int seed = 0; seed < SEEDS; seed++) {
        struct subject subject = subject_new(seed, PRECISION_DEFAULT);
        struct tap_log plain;
        struct tap_log optimised;
        tap_log_init(&plain, SIZE_MAX);
        tap_log_init(&optimised, SIZE_MAX);
        assert_variant(&subject,
                       (struct program_options){BACKEND_REFERENCE, .skipped_passes = UINT64_MAX},
                       &plain, 0, "plain taps");
        assert_variant(&subject, (struct program_options){backend}, &optimised, FLOAT_TOLERANCE,
                       "taps");
        tap_log_sort_by_id(&plain);
        tap_log_sort_by_id(&optimised);
        ck_assert_uint_gt(plain.count, 2);
        ck_assert_uint_eq(optimised.count, plain.count);
        for (size_t i = 0; i < plain.count; i++)
            assert_close(&optimised.records[i].tensor, &plain.records[i].tensor, FLOAT_TOLERANCE,
                         seed, plain.records[i].tap.tensor);
        tap_log_free(&plain);
        tap_log_free(&optimised);
        subject_free(&subject);
    }
}
END_TEST

START_TEST(a_precision_means_the_same_on_both_backends_whatever_cancels)
{
    enum precision precision = (enum precision)_i;
    /* Where tensors are rounded, a last-bit difference in a sum can tip one to the next value. */
    double step = precision == PRECISION_FP16 ? 0x1p-10 : precision == PRECISION_BF16 ? 0x1p-7 : 0;
    for (int seed = 0; seed < SEEDS; seed++) {
        struct subject subject = subject_new(seed, precision);
        const char *const skipped[] = {"cancel-converters", "merge-converters"};
        for (size_t i = 0; i < COUNT_OF(skipped); i++) {
            struct program_options options = {BACKEND_REFERENCE, precision,
                                              .skipped_passes = pass_bit(skipped[i])};
            assert_variant(&subject, options, NULL, 0, skipped[i]);
            options.backend = BACKEND_TUNED;
            assert_variant(&subject, options, NULL, FLOAT_TOLERANCE + 4 * step, skipped[i]);
        }
        assert_variant(&subject, (struct program_options){BACKEND_TUNED, precision}, NULL,
                       FLOAT_TOLERANCE + 4 * step, "tuned");
        subject_free(&subject);
    }
}
END_TEST

/* int8, with the ranges of the subject's own input. */
static struct program_options in_int8(const struct subject *subject, struct arena *arena)
{
    struct error err;
    struct int8_survey survey;
    struct program_options options = {.precision = PRECISION_INT8};
    struct program *exact = new_program(subject->graph, (struct program_options){0});
    const struct tensor *input = &subject->input;
    const struct calibration calibration = {&survey, {&input, 1}, .arena = arena};
    ASSERT_OK(survey_for_int8(program_optimised_graph(exact), arena, &survey, &err), &err);
    ASSERT_OK(calibrate(&(struct trial_context){lone_team()}, exact, &calibration, &options, &err),
              &err);
    program_free(exact);
    return options;
}

/* Takes every layer out of any quantisation that the graph came with. */
static struct program_options all_kept(const struct subject *subject, struct arena *arena)
{
    const char **names = arena_array(arena, subject->graph->layer_count, sizeof *names);
    ck_assert_ptr_nonnull(names);
    struct program_options options = {.keep_fp32 = names};
    FOR_EACH_LAYER (layer, subject->graph)
        names[options.keep_fp32_count++] = layer->node.name;
    return options;
}

/* Both change the rounding, which a few graphs magnify without bound. */
START_TEST(most_answers_stay_near_as_layers_enter_and_leave_integers)
{
    int near = 0;
    for (int seed = 0; seed < SEEDS; seed++) {
        struct subject subject = subject_new(seed, PRECISION_DEFAULT);
        struct arena arena = {0};
        struct tensor outputs[MAX_RANDOM_OUTPUTS];
        run_once(&subject, (_i ? all_kept : in_int8)(&subject, &arena), outputs, NULL);
        double error = 0;
        for (size_t i = 0; i < subject.graph->output_count; i++)
            error = fmax(error, distance_between(&outputs[i], &subject.expected[i]).relative_error);
        ck_assert_msg(isfinite(error), "seed %d", seed);
        near += error < 0.1;
        release_tensors(outputs, subject.graph->output_count);
        arena_free(&arena);
        subject_free(&subject);
    }
    ck_assert_int_gt(near, SEEDS * 9 / 10);
}
END_TEST

static struct tensor row_of(struct tensor tensor, int row)
{
    tensor.shape.dims[0] = 1;
    tensor.data = (char *)tensor.data + (size_t)row * tensor_bytes(&tensor);
    return tensor;
}

START_TEST(rows_that_are_proven_independent_are)
{
    int proven = 0;
    for (int seed = 0; seed < SEEDS; seed++) {
        struct subject subject = subject_new(seed, PRECISION_DEFAULT);
        struct program *program = new_program(subject.graph, (struct program_options){0});
        bool independent = program_info(program)->rows_independent;
        proven += independent;
        for (int row = 0; independent && row < BATCH; row++) {
            struct tensor input = row_of(subject.input, row);
            struct tensor outputs[MAX_RANDOM_OUTPUTS];
            run(program, &input, outputs, NULL);
            for (size_t i = 0; i < subject.graph->output_count; i++) {
                struct tensor expected = row_of(subject.expected[i], row);
                assert_close(&outputs[i], &expected, FLOAT_TOLERANCE, seed, "one row");
            }
            release_tensors(outputs, subject.graph->output_count);
        }
        program_free(program);
        subject_free(&subject);
    }
    ck_assert_int_gt(proven, SEEDS / 2);
    ck_assert_int_lt(proven, SEEDS);
}
END_TEST

START_TEST(a_range_taken_over_the_batch_ties_its_rows)
{
    struct error err;
    struct graph *graph = new_graph();
    struct slot *x = add_input(graph, "x", SHAPE(FREE_DIM, 4));
    struct layer *range = graph_add_layer(graph, &op_dynamic_quantize_linear, "range", 1, 3, &err);
    ASSERT_OK(range, &err);
    layer_connect(range, 0, x);
    ASSERT_OK(layer_check(graph, range, &err), &err);
    add_output(graph, range->outputs);
    struct program *program = new_program(graph, (struct program_options){0});
    ck_assert(!program_info(program)->rows_independent);
    program_free(program);
    graph_unref(graph);
}
END_TEST

static uint64_t passes_used(struct graph *graph, struct program_options options)
{
    struct program *program = new_program(graph, options);
    uint64_t used = 0;
    for (size_t i = 0; i < program_info(program)->pass_count; i++)
        used |= pass_bit(program_info(program)->passes[i].name);
    program_free(program);
    return used;
}

/* Without this, the tests above could pass by never meeting a pattern. */
START_TEST(the_graphs_exercise_every_pass)
{
    uint64_t seen = pass_bit("find-shape-feeds"); /* it only marks, so it counts nothing */
    if (!isa_best()->gemm_pairs)
        seen |= pass_bit("absorb-converters") | pass_bit("store-in-bf16");
    for (int seed = 0; seed < SEEDS; seed++) {
        struct subject subject = subject_new(seed, PRECISION_DEFAULT);
        seen |= passes_used(subject.graph, (struct program_options){.debug = seed == 0});
        seen |= passes_used(subject.graph, (struct program_options){.precision = PRECISION_FP16});
        struct arena arena = {0};
        seen |= passes_used(subject.graph, in_int8(&subject, &arena));
        seen |= passes_used(subject.graph, all_kept(&subject, &arena));
        arena_free(&arena);
        seen |= passes_used(subject.graph, (struct program_options){.precision = PRECISION_BF16});
        subject_free(&subject);
    }
    for (int id = 0; id < PASS_COUNT; id++)
        ck_assert_msg(seen & (UINT64_C(1) << id), "no graph exercises %s", pass_list[id]->name);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, answers_are_the_same_with_and_without_each_pass, BACKEND_TUNED,
                        BACKEND_REFERENCE + 1);
    tcase_add_loop_test(tests, taps_change_no_output_and_see_what_the_plain_graph_computes,
                        BACKEND_TUNED, BACKEND_REFERENCE + 1);
    tcase_add_loop_test(tests, a_precision_means_the_same_on_both_backends_whatever_cancels,
                        PRECISION_FP16_WEIGHTS, PRECISION_FP16 + 1);
    tcase_add_loop_test(tests, most_answers_stay_near_as_layers_enter_and_leave_integers, 0, 2);
    tcase_add_test(tests, rows_that_are_proven_independent_are);
    tcase_add_test(tests, a_range_taken_over_the_batch_ties_its_rows);
    tcase_add_test(tests, the_graphs_exercise_every_pass);
}

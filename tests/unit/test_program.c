/* Memory and concurrency of programs. */
#include "unit/builder.h"

#include <string.h>

#include "base/budget.h"
#include "runtime/diagnosis/calibrate.h"
#include "runtime/diagnosis/ranking.h"
#include "runtime/exec/pool.h"
#include "support/allocations.h"

enum { CHANNELS = 16 };

/* `depth` times: a convolution, a batch norm, a residual sum and a Relu. */
static struct graph *residual_network(int depth, int64_t side)
{
    struct random random = {1};
    struct graph *graph = new_graph();
    struct slot *x = add_input(graph, "x", SHAPE(FREE_DIM, CHANNELS, side, side));
    for (int i = 0; i < depth; i++) {
        struct slot *weights = add_constant(
            graph, random_tensor(&random, SHAPE(CHANNELS, CHANNELS, 3, 3), -0.1F, 0.1F));
        struct slot *v = add_constant(graph, random_tensor(&random, SHAPE(CHANNELS), 0.5F, 1));
        struct slot *y = add_layer(graph, &op_conv, IN(x, weights), WITH(INTS("pads", 1, 1, 1, 1)));
        y = add_layer(graph, &op_batch_normalization, IN(y, v, v, v, v), NULL);
        x = add_layer(graph, &op_relu, IN(add_layer(graph, &op_add, IN(y, x), NULL)), NULL);
    }
    add_output(graph, x);
    return graph;
}

static struct tensor images(int seed, int64_t batch, int64_t side)
{
    return random_tensor(&(struct random){(uint64_t)seed}, SHAPE(batch, CHANNELS, side, side), -1,
                         1);
}

static struct tensor run(struct program *program, const struct tensor *input)
{
    struct error err;
    struct tensor output;
    ASSERT_OK(program_run(program, &(struct execution){input, &output}, lone_team(), &err), &err);
    return output;
}

static long allocations_of_run(struct program *program, const struct tensor *input)
{
    struct error err;
    struct tensor output;
    long before = allocations->made;
    bool ok = program_run(program, &(struct execution){input, &output}, lone_team(), &err);
    long made = allocations->made - before;
    ASSERT_OK(ok, &err);
    blob_unref(output.blob);
    return made;
}

START_TEST(a_warm_plan_allocates_only_its_output)
{
    struct graph *graph = residual_network(3, 8);
    struct program *program = new_program(graph, (struct program_options){(enum backend)_i});
    struct tensor inputs[] = {images(1, 2, 8), images(2, 1, 8)};
    ck_assert_int_gt(allocations_of_run(program, &inputs[0]), 1);
    for (int i = 0; i < 4; i++)
        ck_assert_int_eq(allocations_of_run(program, &inputs[i % 2]), 1);

    /* The working memory survives one trim after its use, and not two. */
    program_trim(program);
    ck_assert_int_eq(allocations_of_run(program, &inputs[0]), 1);
    program_trim(program);
    program_trim(program);
    ck_assert_int_gt(allocations_of_run(program, &inputs[0]), 1);
    release_tensors(inputs, COUNT_OF(inputs));
    program_free(program);
    graph_unref(graph);
}
END_TEST

/* A loop of products, with weights that it captures. */
static struct slot *add_recurrence(struct graph *graph, struct slot *x, int64_t side, int64_t trips)
{
    struct slot *weights =
        add_constant(graph, random_tensor(&(struct random){1}, SHAPE(side, side), -0.5F, 0.5F));
    struct graph *body = new_body();
    struct slot *carried = add_input_like(body, x), *captured = add_input_like(body, weights);
    add_output(body, add_layer(body, &op_matmul, IN(carried, captured), NULL));
    return add_loop(graph, trips, body, IN(x, weights));
}

static long allocations_of_loop(int64_t trips)
{
    struct graph *graph = new_graph();
    add_output(graph,
               add_recurrence(graph, add_input(graph, "x", SHAPE(1, CHANNELS, 2, 2)), 2, trips));
    struct program *program = new_program(graph, (struct program_options){0});
    struct tensor input = images(1, 1, 2);
    allocations_of_run(program, &input);
    const long made = allocations_of_run(program, &input);
    blob_unref(input.blob);
    program_free(program);
    graph_unref(graph);
    return made;
}

START_TEST(iterations_of_fixed_shapes_allocate_nothing)
{
    ck_assert_int_eq(allocations_of_loop(100), allocations_of_loop(1));
}
END_TEST

static size_t arena_bytes_at_depth(int depth)
{
    struct graph *graph = residual_network(depth, 8);
    struct program *program = new_program(graph, (struct program_options){0});
    size_t bytes = program_info(program)->arena_bytes;
    program_free(program);
    graph_unref(graph);
    return bytes;
}

START_TEST(a_deeper_network_needs_no_larger_arena)
{
    ck_assert_uint_gt(arena_bytes_at_depth(4), 0);
    ck_assert_uint_eq(arena_bytes_at_depth(40), arena_bytes_at_depth(4));
}
END_TEST

START_TEST(a_run_stops_when_it_is_cancelled_or_late)
{
    struct error err;
    struct graph *graph = residual_network(1, 4);
    struct program *program = new_program(graph, (struct program_options){0});
    struct tensor input = images(1, 1, 4);
    atomic_bool cancelled = true;
    const struct trial_context contexts[] = {{lone_team(), &cancelled},
                                             {lone_team(), .deadline = 1}};
    for (size_t i = 0; i < COUNT_OF(contexts); i++) {
        struct outcome outcome;
        ck_assert(!trial_run(&contexts[i], program, (struct execution){&input}, &outcome, &err));
        ck_assert_int_eq(err.code, contexts[i].cancelled ? ERR_CANCELLED : ERR_DEADLINE);
        outcome_free(&outcome);
    }
    blob_unref(input.blob);
    program_free(program);
    graph_unref(graph);
}
END_TEST

/* Optimises, plans, taps, profiles and runs. */
static bool diagnose(struct graph *graph, const struct tensor *input, struct error *err)
{
    struct program *program =
        program_new(graph, &(struct program_options){.precision = PRECISION_FP16}, err);
    struct comparison comparison = {0};
    struct compare_request request = {.model = {program, {&input, 1}}};
    bool ok = program &&
              compare_programs(&(struct trial_context){lone_team()}, &request, &comparison, err);
    comparison_free(&comparison);
    program_free(program);
    return ok;
}

/* Calibrates, quantises and ranks. */
static bool quantise(struct graph *graph, const struct tensor *input, struct error *err)
{
    const struct trial_context context = {lone_team()};
    struct program_options options = {.precision = PRECISION_INT8};
    struct ranking ranking = {0};
    struct int8_survey survey;
    const struct calibration calibration = {&survey, {&input, 1}, .arena = &ranking.arena};
    struct program *exact = program_new(graph, &(struct program_options){0}, err);
    const bool calibrated =
        exact && survey_for_int8(program_optimised_graph(exact), &ranking.arena, &survey, err) &&
        calibrate(&context, exact, &calibration, &options, err);
    struct program *program = calibrated ? program_derive(exact, &options, err) : NULL;
    const struct compare_request request = {.model = {program, {&input, 1}}};
    const bool ok = program && rank_layers(&context, &request, &ranking, err);
    arena_free(&ranking.arena);
    program_free(program);
    program_free(exact);
    return ok;
}

static struct graph *network_with_a_cut(void)
{
    struct graph *graph = residual_network(1, 2);
    struct slot *found =
        add_layer(graph, &op_non_zero, IN(graph->outputs[0]->inputs->source), NULL);
    add_output(graph, add_layer(graph, &op_neg, IN(found), NULL));
    return graph;
}

/* A loop of fixed shapes, inside one that edits a sequence. */
static struct graph *network_with_loops(void)
{
    struct graph *graph = new_graph(), *body = new_body();
    struct slot *x = add_input(graph, "x", SHAPE(2, CHANNELS, 2, 2));
    struct slot *rows = add_layer(graph, &op_split_to_sequence, IN(x), NULL);
    struct slot *items = add_input_like(body, rows);
    struct slot *first = add_ints(body, (int64_t[]){0}, 1);
    struct slot *row = add_layer(body, &op_sequence_at, IN(items, first), NULL);
    row = add_layer(body, &op_optional, IN(add_recurrence(body, row, 2, 2)), NULL);
    row = add_layer(body, &op_optional_get_element, IN(row), NULL);
    items = add_layer(body, &op_sequence_erase, IN(items, first), NULL);
    add_output(body, add_layer(body, &op_sequence_insert, IN(items, row), NULL));
    rows = add_loop(graph, 2, body, IN(rows));
    add_output(graph, add_layer(graph, &op_concat_from_sequence, IN(rows), WITH(INT("axis", 0))));
    return graph;
}

/* Leaks and double frees on these paths are for the sanitizer build to find. */
START_TEST(any_allocation_may_fail)
{
    bool (*work)(struct graph *, const struct tensor *, struct error *) =
        _i == 1 ? quantise : diagnose;
    struct graph *graph = _i == 2 ? network_with_loops() : network_with_a_cut();
    struct tensor input = images(1, 2, 2);
    struct error err;
    /* Quantising is mostly planning, and a failure to plan for free dimensions only warns. */
    const struct declaration fixed = {DT_F32, true, input.shape};
    if (work == quantise)
        ASSERT_OK(slot_declare(graph, graph->inputs[0]->outputs, &fixed, &err), &err);
    allocations->made = 0;
    ASSERT_OK(work(graph, &input, &err), &err);
    long total = allocations->made;
    /* Under AddressSanitizer each arena allocation is a real one, and there are far more. */
    long stride = total / 1500 + 1;
    long refused = 0;
    for (long failing = 0; failing < total; failing += stride) {
        allocations->made = 0;
        allocations->failing = failing;
        bool ok = work(graph, &input, &err);
        allocations->failing = -1;
        ck_assert_msg(ok || err.code == ERR_EXHAUSTED, "allocation %ld: %s", failing, err.message);
        ck_assert_uint_eq(budget_used(), 0);
        refused += !ok;
    }
    ck_assert_int_gt(refused, total / stride / 2);
    blob_unref(input.blob);
    graph_unref(graph);
}
END_TEST

struct request {
    struct task task;
    struct program *program;
    struct tensor input, output;
    bool ok;
};

static void serve(struct task *task, struct team *team)
{
    struct request *request = CONTAINER_OF(task, struct request, task);
    struct error err;
    request->ok = program_run(request->program,
                              &(struct execution){&request->input, &request->output}, team, &err);
    program_trim(request->program);
}

START_TEST(concurrent_runs_of_many_shapes_get_their_own_answers)
{
    enum { REQUESTS = 96 };
    struct error err;
    struct graph *graph = residual_network(2, FREE_DIM);
    struct program *program = new_program(graph, (struct program_options){.threads = 4});
    struct pool *pool = pool_new(&(struct pool_options){.threads = 4, .name = "test"}, &err);
    ASSERT_OK(pool, &err);
    static struct request requests[REQUESTS];
    for (int i = 0; i < REQUESTS; i++) {
        /* More shapes than the cache holds, so plans are evicted while they run. */
        requests[i] = (struct request){{serve}, program, images(i, 1 + i % 2, 1 + i / 2 % 20)};
        pool_submit(pool, &requests[i].task);
    }
    pool_free(pool);
    for (struct request *request = requests; request < requests + REQUESTS; request++) {
        ck_assert(request->ok);
        struct tensor alone = run(program, &request->input);
        ck_assert(memcmp(alone.data, request->output.data, tensor_bytes(&alone)) == 0);
        release_tensors((struct tensor[]){alone, request->input, request->output}, 3);
    }
    program_free(program);
    graph_unref(graph);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_warm_plan_allocates_only_its_output, BACKEND_TUNED,
                        BACKEND_REFERENCE + 1);
    tcase_add_test(tests, iterations_of_fixed_shapes_allocate_nothing);
    tcase_add_test(tests, a_deeper_network_needs_no_larger_arena);
    tcase_add_test(tests, a_run_stops_when_it_is_cancelled_or_late);
    tcase_add_loop_test(tests, any_allocation_may_fail, 0, 3);
    tcase_add_test(tests, concurrent_runs_of_many_shapes_get_their_own_answers);
}

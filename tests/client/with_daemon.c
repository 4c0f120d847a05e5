/* The shared library against the daemon at INFERD_SERVER. INFERD_TEST_MODEL is an ONNX file whose
 * output is its input plus the floats in "weights.bin", of which there are COUNT. */
#include <inferd/debug.h>
#include <inferd/graph.h>
#include <inferd/optimize.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "expect.h"

enum { COUNT = 700000 }; /* several chunks, and far above nanopb's 16-bit sizes */

static struct inferd_client *client;
static float ramp[COUNT];
static const int64_t shape[] = {1, COUNT};
static const struct inferd_tensor input = {"x", INFERD_FP32, 2, shape, ramp, sizeof ramp};

#define expect_status(call, expected)                                                              \
    ck_assert_msg((call) == (expected), "%s", inferd_error_message(client))

static void set_up(void)
{
    for (int i = 0; i < COUNT; i++)
        ramp[i] = (float)(i - 1000);
    expect_status(inferd_connect(getenv("INFERD_SERVER"), NULL, &client), INFERD_OK);
}

static void tear_down(void)
{
    inferd_close(client);
}

static void add_layer(struct inferd_graph *graph, const char *op, const char *const *inputs,
                      size_t count, const char *output, const struct inferd_attribute *attribute)
{
    struct inferd_layer layer = {
        .struct_size = sizeof layer,
        .op = op,
        .inputs = inputs,
        .input_count = count,
        .outputs = &(struct inferd_tensor){.name = output},
        .output_count = 1,
        .attributes = attribute,
        .attribute_count = attribute != NULL,
    };
    inferd_graph_add_layer(graph, &layer);
    inferd_graph_add_output(graph, output);
}

/* sum = x + ramp; y = LeakyRelu(sum) */
static void load_graph(const char *name)
{
    struct inferd_tensor description = {"x", INFERD_FP32, 2, (int64_t[]){INFERD_DIM_FREE, COUNT}};
    struct inferd_tensor constant = input;
    constant.name = "ramp";
    struct inferd_graph *graph = inferd_graph_new();
    inferd_graph_add_input(graph, &description);
    inferd_graph_add_constant(graph, &constant);
    add_layer(graph, "Add", (const char *[]){"x", "ramp"}, 2, "sum", NULL);
    add_layer(graph, "LeakyRelu", (const char *[]){"sum"}, 1, "y",
              &(struct inferd_attribute){"alpha", INFERD_ATTRIBUTE_FLOAT, {.real = 0.25F}});
    expect_status(inferd_load_graph(client, name, graph, NULL, NULL), INFERD_OK);
    inferd_graph_free(graph);
}

/* Twice the ramp, with what is negative scaled by `slope`. */
static void expect_doubled(const struct inferd_tensor *output, float slope)
{
    ck_assert_uint_eq(output->size, sizeof ramp);
    int wrong = 0;
    for (int i = 0; i < COUNT; i++)
        wrong += ((const float *)output->data)[i] != 2 * ramp[i] * (ramp[i] < 0 ? slope : 1);
    ck_assert_int_eq(wrong, 0);
}

START_TEST(a_native_graph_lives_its_whole_life)
{
    load_graph("native");
    struct inferd_optimize_options options = {sizeof options, .backend = INFERD_BACKEND_REFERENCE,
                                              .publish_as = "plain"};
    struct inferd_report *report = NULL;
    expect_status(inferd_optimize(client, "native", &options, &report), INFERD_OK);
    ck_assert_str_eq(report->model->name, "plain");
    ck_assert_int_eq(report->model->inputs[0].shape[0], INFERD_DIM_FREE);
    ck_assert_str_eq(report->layers[0]->op, "Add");
    ck_assert_int_eq(report->layers[0]->backend, INFERD_BACKEND_REFERENCE);
    inferd_free(report);

    struct inferd_result *result = NULL;
    expect_status(inferd_execute(client, "plain", &input, 1, NULL, &result), INFERD_OK);
    ck_assert_uint_eq(result->output_count, 2);
    expect_doubled(&result->outputs[0], 1);
    expect_doubled(&result->outputs[1], 0.25F);
    inferd_free(result);

    expect_status(inferd_unload(client, "plain", NULL), INFERD_OK);
    expect_status(inferd_execute(client, "plain", &input, 1, NULL, &result), INFERD_NOT_FOUND);
    ck_assert_ptr_null(result);

    struct inferd_execute_options only_y = {sizeof only_y, .outputs = (const char *[]){"y"}, 1};
    expect_status(inferd_execute(client, "native", &input, 1, &only_y, &result), INFERD_OK);
    ck_assert_str_eq(inferd_error_message(client), "");
    ck_assert_uint_eq(result->output_count, 1);
    expect_doubled(&result->outputs[0], 0.25F);
    inferd_free(result);
}

START_TEST(expired_calls_leave_the_client_usable)
{
    load_graph("hurried");
    struct inferd_execute_options options = {sizeof options, .timeout_ms = 1};
    for (int i = 0; i < 20; i++) {
        enum inferd_status status = inferd_execute(client, "hurried", &input, 1, &options, NULL);
        expect_status(status, status == INFERD_OK ? INFERD_OK : INFERD_DEADLINE_EXCEEDED);
    }
    struct inferd_result *result = NULL;
    expect_status(inferd_execute(client, "hurried", &input, 1, NULL, &result), INFERD_OK);
    expect_doubled(&result->outputs[0], 1);
    inferd_free(result);
}

struct job {
    float sum[COUNT];
    struct inferd_result *result;
};

static void keep_result(void *context, enum inferd_status status, const char *message,
                        struct inferd_result *result)
{
    ck_assert_msg(status == INFERD_OK, "%s", message);
    ((struct job *)context)->result = result;
}

START_TEST(blocking_and_asynchronous_calls_share_a_connection)
{
    static struct job jobs[4];
    load_graph("shared");
    struct inferd_buffer buffer = {0};
    struct inferd_execute_options options = {sizeof options, .buffers = &buffer, 1, .priority = 3};
    for (int i = 0; i < COUNT_OF(jobs); i++) {
        buffer = (struct inferd_buffer){jobs[i].sum, sizeof jobs[i].sum};
        expect_status(inferd_execute_async(client, "shared", &input, 1, &options, keep_result,
                                           &jobs[i], NULL),
                      INFERD_OK);
    }
    buffer.capacity--;
    expect_status(inferd_execute(client, "shared", &input, 1, &options, NULL), INFERD_OUT_OF_RANGE);
    ck_assert_ptr_null(jobs[0].result);
    while (inferd_process(client, -1) > 0)
        continue;
    for (int i = 0; i < COUNT_OF(jobs); i++) {
        ck_assert(jobs[i].result && jobs[i].result->outputs[0].data == jobs[i].sum);
        expect_doubled(&jobs[i].result->outputs[0], 1);
        expect_doubled(&jobs[i].result->outputs[1], 0.25F);
        inferd_free(jobs[i].result);
    }
}

struct progress {
    uint64_t sent, total, stop_at;
    int calls;
};

static bool record_progress(void *context, uint64_t sent, uint64_t total)
{
    struct progress *progress = context;
    ck_assert_uint_gt(sent, progress->sent);
    *progress = (struct progress){sent, total, progress->stop_at, progress->calls + 1};
    return sent < progress->stop_at;
}

static enum inferd_status upload(const char *name, struct progress *progress)
{
    static char model[4096];
    FILE *file = fopen(getenv("INFERD_TEST_MODEL"), "rb");
    ck_assert_ptr_nonnull(file);
    size_t size = fread(model, 1, sizeof model, file);
    fclose(file);
    struct inferd_external_file weights = {"weights.bin", .data = ramp, .size = sizeof ramp};
    struct inferd_load_options options = {sizeof options,  0,       &weights, 1,
                                          record_progress, progress};
    return inferd_load_memory(client, name, model, size, &options, NULL);
}

START_TEST(an_upload_from_memory_reports_progress)
{
    struct progress progress = {.stop_at = UINT64_MAX};
    expect_status(upload("uploaded", &progress), INFERD_OK);
    ck_assert(progress.calls == 4 && progress.sent == progress.total);

    struct inferd_result *result = NULL;
    expect_status(inferd_execute(client, "uploaded", &input, 1, NULL, &result), INFERD_OK);
    expect_doubled(&result->outputs[0], 1);
    inferd_free(result);
}

START_TEST(a_cancelled_or_refused_upload_loads_nothing)
{
    expect_status(upload("cancelled", &(struct progress){.stop_at = sizeof ramp}),
                  INFERD_CANCELLED);
    expect_status(upload("bad name", &(struct progress){.stop_at = UINT64_MAX}),
                  INFERD_INVALID_ARGUMENT);
    expect_status(inferd_load_file(client, "absent", "no/such/file", NULL, NULL), INFERD_NOT_FOUND);
    expect_status(inferd_describe(client, "cancelled", NULL, NULL), INFERD_NOT_FOUND);
}

static bool count_calls(void *context, const struct inferd_search_progress *progress)
{
    int *calls_allowed = context;
    ck_assert_uint_le(progress->settled_layers, progress->total_layers);
    return (*calls_allowed)-- > 0;
}

/* The ramp goes past 65504, so it cannot be narrowed. */
START_TEST(a_search_reports_progress_and_can_be_cancelled)
{
    expect_status(upload("guarded", &(struct progress){.stop_at = UINT64_MAX}), INFERD_OK);
    int calls_allowed = 0;
    struct inferd_optimize_options options = {
        .struct_size = sizeof options,
        .precision = INFERD_PRECISION_FP16,
        .samples = &(struct inferd_sample){&input, 1},
        .sample_count = 1,
        .tolerance = 0.01,
        .progress = count_calls,
        .progress_context = &calls_allowed,
    };
    expect_status(inferd_optimize(client, "guarded", &options, NULL), INFERD_CANCELLED);
    ck_assert_int_eq(calls_allowed, -1);

    calls_allowed = 100;
    struct inferd_report *report = NULL;
    expect_status(inferd_optimize(client, "guarded", &options, &report), INFERD_OK);
    ck_assert_int_lt(calls_allowed, 100);
    ck_assert(report->guard->unguarded_error > 1 && report->guard->error == 0);
    ck_assert_uint_eq(report->model->keep_fp32_count, 1);
    inferd_free(report);
}

START_TEST(large_taps_arrive_whole_or_as_summaries)
{
    expect_status(upload("tapped", &(struct progress){.stop_at = UINT64_MAX}), INFERD_OK);
    struct inferd_execute_options options = {sizeof options, .tap_data = true};
    struct inferd_result *result = NULL;
    expect_status(inferd_execute(client, "tapped", &input, 1, &options, &result), INFERD_OK);
    ck_assert(result->tap_count == 2 && !result->profile);
    expect_doubled(&result->taps[1]->tensor, 1);
    inferd_free(result);

    options = (struct inferd_execute_options){sizeof options, .taps = (const char *[]){"x"},
                                              .tap_count = 1};
    expect_status(inferd_execute(client, "tapped", &input, 1, &options, &result), INFERD_OK);
    ck_assert(result->tap_count == 1 && !result->taps[0]->tensor.data);
    ck_assert_double_eq(result->taps[0]->summary.max, ramp[COUNT - 1]);
    inferd_free(result);
}

START_TEST(strings_travel_as_constants_inputs_and_outputs)
{
    static const struct inferd_string words[] = {{"a\0b", 3}, {NULL, 0}, {"\xFF", 1}};
    static const char wire[] = "\3\0\0\0a\0b\0\0\0\0\1\0\0\0\xFF";
    char data[sizeof wire - 1] = {0};
    ck_assert_uint_eq(inferd_strings_pack(words, 3, data, sizeof data - 1), sizeof data);
    ck_assert_int_eq(data[0], 0);
    ck_assert_uint_eq(inferd_strings_pack(words, 3, data, sizeof data), sizeof data);
    ck_assert_mem_eq(data, wire, sizeof data);

    struct inferd_tensor x = {"tail", INFERD_BYTES, 1, (int64_t[]){3}, data, sizeof data};
    struct inferd_graph *graph = inferd_graph_new();
    inferd_graph_add_constant(graph, &x);
    x.name = "x";
    inferd_graph_add_input(graph, &x);
    add_layer(graph, "Concat", (const char *[]){"x", "tail"}, 2, "y",
              &(struct inferd_attribute){"axis", INFERD_ATTRIBUTE_INT});
    expect_status(inferd_load_graph(client, "words", graph, NULL, NULL), INFERD_OK);
    inferd_graph_free(graph);

    char room[2 * sizeof data];
    struct inferd_execute_options options = {sizeof options,
                                             .buffers = &(struct inferd_buffer){room, sizeof room}};
    for (; options.buffer_count < 2; options.buffer_count++) {
        struct inferd_result *result = NULL;
        expect_status(inferd_execute(client, "words", &x, 1, &options, &result), INFERD_OK);
        size_t count = 0;
        struct inferd_string y;
        for (size_t offset = 0; inferd_strings_next(result->outputs, &offset, &y); count++) {
            ck_assert_uint_eq(y.size, words[count % 3].size);
            ck_assert(y.size == 0 || memcmp(y.data, words[count % 3].data, y.size) == 0);
        }
        ck_assert_uint_eq(count, 6);
        ck_assert((result->outputs->data == room) == (options.buffer_count > 0));
        inferd_free(result);
    }
    x.size--;
    expect_status(inferd_execute(client, "words", &x, 1, NULL, NULL), INFERD_INVALID_ARGUMENT);
    expect_contains(inferd_error_message(client), "inferd_strings_pack");
}

START_TEST(missing_arrays_and_stages_are_refused)
{
    struct inferd_optimize_options optimize = {sizeof optimize, .sample_count = 1};
    struct inferd_execute_options execute = {sizeof execute, .tap_count = 1};
    struct inferd_compare_options compare = {sizeof compare, .tap_count = 1};
    expect_status(inferd_optimize(client, "m", &optimize, NULL), INFERD_INVALID_ARGUMENT);
    expect_status(inferd_execute(client, "m", NULL, 0, &execute, NULL), INFERD_INVALID_ARGUMENT);
    expect_status(inferd_compare(client, "m", NULL, 0, &compare, NULL), INFERD_INVALID_ARGUMENT);
    expect_status(inferd_describe_graph(client, "m", 0, NULL, NULL), INFERD_INVALID_ARGUMENT);
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_native_graph_lives_its_whole_life);
    tcase_add_test(tests, expired_calls_leave_the_client_usable);
    tcase_add_test(tests, blocking_and_asynchronous_calls_share_a_connection);
    tcase_add_test(tests, an_upload_from_memory_reports_progress);
    tcase_add_test(tests, a_cancelled_or_refused_upload_loads_nothing);
    tcase_add_test(tests, a_search_reports_progress_and_can_be_cancelled);
    tcase_add_test(tests, large_taps_arrive_whole_or_as_summaries);
    tcase_add_test(tests, strings_travel_as_constants_inputs_and_outputs);
    tcase_add_test(tests, missing_arrays_and_stages_are_refused);
}

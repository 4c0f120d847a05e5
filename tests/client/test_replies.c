#include <inferd/v1/runtime.pb-c.h>

#include "expect.h"
#include "lib/call.h"
#include "lib/decode.h"
#include "lib/tensor.h"

#define BODY(text) (text), sizeof(text) - 1

static struct failure failure;

static void *decode_bytes(decoder *decode, const void *data, size_t size)
{
    struct message message;
    if (!message_allocate(&message, size))
        ck_abort();
    memcpy(message.data, data, size);
    failure_clear(&failure);
    void *reply = decode(&message, &failure);
    message_free(&message);
    return reply;
}

static uint8_t packed[1 << 20];

/* Two outputs: `count` doubles, and two quantised bytes. */
static size_t pack_result(size_t count)
{
    static double values[10000] = {1.5};
    Inferd__V1__Tensor first = INFERD__V1__TENSOR__INIT;
    first.name = "first";
    first.type = INFERD__V1__DATA_TYPE__DATA_TYPE_FP64;
    first.n_shape = 1;
    first.shape = (int64_t[]){(int64_t)count};
    first.data = (ProtobufCBinaryData){count * sizeof *values, (uint8_t *)values};

    Inferd__V1__Quantization quantization = INFERD__V1__QUANTIZATION__INIT;
    quantization.n_scales = 2;
    quantization.scales = (float[]){0.5F, 4};
    Inferd__V1__Tensor second = first;
    second.type = INFERD__V1__DATA_TYPE__DATA_TYPE_UINT8;
    second.shape = (int64_t[]){2};
    second.data.len = 2;
    second.quantization = &quantization;

    Inferd__V1__ExecuteResponse response = INFERD__V1__EXECUTE_RESPONSE__INIT;
    response.run_ns = 1ULL << 40;
    response.n_outputs = 2;
    response.outputs = (Inferd__V1__Tensor *[]){&first, &second};
    return inferd__v1__execute_response__pack(&response, packed);
}

static struct inferd_result *receive_into(struct buffers buffers, size_t size, size_t step)
{
    struct message message;
    if (!message_allocate(&message, size))
        ck_abort();
    memset(message.data, 0xFF, size);
    message.buffers = buffers;
    bool ok = true;
    for (size_t done = 0; ok && done < size; done += step)
        ok = message_append(&message, packed + done, step < size - done ? step : size - done,
                            &failure);
    struct inferd_result *result = ok ? decode_execute_response(&message, &failure) : NULL;
    message_free(&message);
    return result;
}

static const size_t steps[] = {1, 7, 4096, sizeof packed};

START_TEST(outputs_go_to_the_callers_buffers)
{
    static double first[10000];
    uint8_t second[3] = {9, 9, 9};
    first[9999] = 1;
    struct inferd_buffer buffers[] = {{first, sizeof first}, {second, sizeof second}};
    size_t size = pack_result(10000);
    struct inferd_result *result = receive_into((struct buffers){buffers, 2}, size, steps[_i]);
    ck_assert_msg(result, "%s", failure.message);
    ck_assert(result->outputs[0].data == first && first[0] == 1.5 && first[9999] == 0);
    ck_assert(result->outputs[1].data == second && result->outputs[1].size == 2);
    ck_assert_mem_eq(second, "\0\0\11", 3);
    inferd_free(result);

    buffers[0].data = NULL;
    result = receive_into((struct buffers){buffers, 2}, size, steps[_i]);
    ck_assert(result->outputs[0].data != first && *(const double *)result->outputs[0].data == 1.5);
    inferd_free(result);

    buffers[1].capacity = 1;
    ck_assert_ptr_null(receive_into((struct buffers){buffers, 2}, size, steps[_i]));
    ck_assert_int_eq(failure.status, INFERD_OUT_OF_RANGE);
    expect_contains(failure.message, "output 1 has 2 bytes, and its buffer 1");
}

START_TEST(large_outputs_arrive_whole_and_aligned)
{
    struct inferd_result *result =
        decode_bytes(decode_execute_response, packed, pack_result(10000));
    ck_assert_msg(result, "%s", failure.message);
    ck_assert_str_eq(result->version, "");
    ck_assert(result->run_ns == 1ULL << 40 && result->output_count == 2);
    const struct inferd_tensor *first = &result->outputs[0];
    ck_assert(first->size == 80000 && (uintptr_t)first->data % sizeof(double) == 0);
    ck_assert_double_eq(*(const double *)first->data, 1.5);
    const struct inferd_quantization *quantization = result->outputs[1].quantization;
    ck_assert(quantization->scales[1] == 4 && quantization->zero_points[1] == 0);
    inferd_free(result);
}

/* Only a length of 2 fits the bytes that follow it, wherever they are put. */
START_TEST(a_string_must_match_its_length)
{
    const char scalar[] = {0x7A, 10, 0x10, INFERD_BYTES, 0x7A, 6, (char)_i, 0, 0, 0, 'o', 'k'};
    memcpy(packed, scalar, sizeof scalar);
    struct inferd_buffer buffer = {(char[6]){0}, 6};
    for (size_t count = 0; count < 2; count++) {
        struct inferd_result *result =
            receive_into((struct buffers){&buffer, count}, sizeof scalar, 1);
        ck_assert((result != NULL) == (_i == 2));
        inferd_free(result);
    }
}

START_TEST(a_damaged_reply_is_refused_or_sound)
{
    size_t size = pack_result(2);
    size_t unsound = 0;
    size_t refused = 0;
    for (size_t change = 0; change < size * 256; change++) {
        packed[change / 256]++; /* back where it was after 256 */
        struct inferd_result *result = decode_bytes(decode_execute_response, packed, size);
        refused += !result;
        unsound += !result && failure.status != INFERD_INTERNAL;
        for (size_t i = 0; result && i < result->output_count; i++)
            unsound += !check_tensor(&result->outputs[i], "output", &failure);
        inferd_free(result);
    }
    ck_assert_uint_eq(unsound, 0);
    ck_assert_uint_gt(refused, 0);
}

START_TEST(a_reply_without_its_model_is_refused)
{
    decoder *decoders[] = {decode_load_response, decode_describe_response,
                           decode_optimize_response};
    ck_assert_ptr_null(decode_bytes(decoders[_i], "", 0));
    ck_assert_str_eq(failure.message, "the reply is malformed: it describes no model");
}

START_TEST(a_diagnosis_with_a_part_missing_is_refused)
{
    static const struct {
        decoder *decode;
        const char *bytes;
        size_t size;
        const char *complaint;
    } cases[] = {
        {decode_execute_response, BODY("\x7A\4\x10\2\x78\1"), "malformed"},
        {decode_execute_response, BODY("\x22\0"), "a tap has no tensor"},
        /* A scalar of fp32, with one byte of data. */
        {decode_execute_response, BODY("\x22\7\x7A\5\x10\1\x7A\1x"), "does not match its shape"},
        {decode_execute_response, BODY("\x2A\2\x0A\0"), "a workload has no layer"},
        {decode_execute_response, BODY("\x2A\6\x0A\4\x0A\0\x10\1"), "ends before it starts"},
        {decode_graph_response, BODY("\x12\2\x2A\0"), "a layer's input has no tensor"},
        {decode_graph_response, BODY(""), "describes no model"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        ck_assert_ptr_null(decode_bytes(cases[i].decode, cases[i].bytes, cases[i].size));
        expect_contains(failure.message, cases[i].complaint);
    }
}

START_TEST(a_comparison_may_have_more_rows_than_16_bits_count)
{
    enum { ROWS = 70000 };
    static Inferd__V1__Difference *rows[ROWS];
    Inferd__V1__Difference row = INFERD__V1__DIFFERENCE__INIT;
    row.layer = "conv";
    for (size_t i = 0; i < ROWS; i++)
        rows[i] = &row;
    Inferd__V1__CompareResponse response = INFERD__V1__COMPARE_RESPONSE__INIT;
    response.n_layers = ROWS;
    response.layers = rows;
    struct inferd_comparison *comparison = decode_bytes(
        decode_compare_response, packed, inferd__v1__compare_response__pack(&response, packed));
    ck_assert_msg(comparison, "%s", failure.message);
    ck_assert_uint_eq(comparison->layer_count, ROWS);
    ck_assert_str_eq(comparison->layers[ROWS - 1]->layer, "conv");
    inferd_free(comparison);
}

START_TEST(tiny_fields_cannot_take_unbounded_memory)
{
    for (size_t i = 0; i < sizeof packed; i += 2)
        packed[i] = 0x0A, packed[i + 1] = 0; /* an empty model */
    ck_assert_ptr_null(decode_bytes(decode_list_response, packed, sizeof packed));
    ck_assert_int_eq(failure.status, INFERD_RESOURCE_EXHAUSTED);
}

static const struct {
    const char *http_status, *grpc_status, *body;
    size_t size;
    enum inferd_status status;
    const char *message;
} answers[] = {
    {"200", "0", BODY("\0\0\0\0\2ok"), INFERD_OK},
    {"200", "0", BODY("\0\0\0\0\0"), INFERD_OK},
    {"200", "5", BODY(""), INFERD_NOT_FOUND, "100% é %zz %00 %"},
    {"200", "99", BODY(""), INFERD_UNKNOWN, "100%"},
    {"200", "0", BODY(""), INFERD_INTERNAL, "missing"},
    {"200", "0", BODY("\0\0\0\0\3ok"), INFERD_INTERNAL, "cut short"},
    {"200", "0", BODY("\0\0\0\0\0\0"), INFERD_INTERNAL, "cut short"},
    {"200", "0", BODY("\0\0\0\0\0\0\0\0\0\0"), INFERD_INTERNAL, "more than one"},
    {"200", "0", BODY("\1\0\0\0\0"), INFERD_INTERNAL, "compressed"},
    {"200", "0", BODY("\0\xFF\xFF\xFF\xFF"), INFERD_RESOURCE_EXHAUSTED, "4294967295 bytes"},
    {"200", NULL, BODY("\0\0\0\0\0"), INFERD_INTERNAL, "without a status"},
    {"503", NULL, BODY("<html>"), INFERD_UNAVAILABLE, "HTTP status 503"},
    {"404", NULL, BODY(""), INFERD_UNIMPLEMENTED, "HTTP status 404"},
};

START_TEST(answers_are_judged_a_byte_at_a_time)
{
    struct call call = {.path = "/call"};
    call_receive_header(&call, ":status", answers[_i].http_status);
    call_receive_header(&call, "content-type", "application/grpc");
    bool going = true;
    for (size_t i = 0; going && i < answers[_i].size; i++)
        going = call_receive_data(&call, (const uint8_t *)answers[_i].body + i, 1);
    if (going && answers[_i].grpc_status) {
        call_receive_header(&call, "grpc-message", "100%25 %C3%a9 %zz %00 %");
        call_receive_header(&call, "grpc-status", answers[_i].grpc_status);
    }
    if (going)
        call_receive_end(&call);

    ck_assert_int_eq(call.failure.status, answers[_i].status);
    if (answers[_i].message)
        expect_contains(call.failure.message, answers[_i].message);
    else
        ck_assert_uint_eq(call.reply.size, answers[_i].size - MESSAGE_PREFIX_SIZE);
    call_free(&call);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, outputs_go_to_the_callers_buffers, 0, COUNT_OF(steps));
    tcase_add_test(tests, large_outputs_arrive_whole_and_aligned);
    tcase_add_loop_test(tests, a_string_must_match_its_length, 0, 4);
    tcase_add_test(tests, a_damaged_reply_is_refused_or_sound);
    tcase_add_loop_test(tests, a_reply_without_its_model_is_refused, 0, 3);
    tcase_add_test(tests, a_diagnosis_with_a_part_missing_is_refused);
    tcase_add_test(tests, a_comparison_may_have_more_rows_than_16_bits_count);
    tcase_add_test(tests, tiny_fields_cannot_take_unbounded_memory);
    tcase_add_loop_test(tests, answers_are_judged_a_byte_at_a_time, 0, COUNT_OF(answers));
}

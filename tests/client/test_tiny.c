/* The tiny client on bytes. protobuf-c is the judge of its messages. */
#include <inferd/tiny.h>
#include <inferd/v1/runtime.pb-c.h>
#include <stdio.h>

#include "expect.h"

enum { ROOM = 1 << 18, COUNT = 20000 }; /* past nanopb's 16-bit sizes */

struct wire {
    char bytes[ROOM];
    size_t size;
};

static struct wire sent, body, reply;
static size_t received, step, send_limit;
static int32_t ramp[COUNT], copy[COUNT];
static int32_t buffer[5];
static struct inferd_tiny_client client;
static struct inferd_tiny_output output;
static struct inferd_tiny_request request;

static void append(struct wire *wire, const void *data, size_t size)
{
    ck_assert_uint_le(size, ROOM - wire->size);
    memcpy(wire->bytes + wire->size, data, size);
    wire->size += size;
}

static void append_text(struct wire *wire, const char *text)
{
    append(wire, text, strlen(text));
}

static bool send_bytes(void *context, const void *data, size_t size)
{
    (void)context;
    if (data != buffer || size > sizeof buffer || sent.size + size > send_limit)
        return false;
    memcpy(sent.bytes + sent.size, data, size);
    sent.size += size;
    return true;
}

static size_t receive_bytes(void *context, void *data, size_t capacity)
{
    (void)context;
    size_t size = reply.size - received < step ? reply.size - received : step;
    size = size < capacity ? size : capacity;
    memcpy(data, reply.bytes + received, size);
    received += size;
    return size;
}

static void set_up(void)
{
    for (int i = 0; i < COUNT; i++)
        ramp[i] = i - 7;
    sent.size = body.size = reply.size = 0;
    step = send_limit = ROOM;
    client = (struct inferd_tiny_client){send_bytes, receive_bytes, NULL, buffer, sizeof buffer};
    output = (struct inferd_tiny_output){.data = copy, .capacity = sizeof copy};
    request = (struct inferd_tiny_request){.model = "m", .outputs = &output, .output_count = 1};
}

static enum inferd_status execute(void)
{
    received = sent.size = 0;
    return inferd_tiny_execute(&client, &request);
}

static void add_prefix(uint8_t flag, size_t size)
{
    append(&body, (uint8_t[]){flag, 0, (uint8_t)(size >> 16), (uint8_t)(size >> 8), (uint8_t)size},
           5);
}

static void add_trailers(const char *text)
{
    add_prefix(0x80, strlen(text));
    append_text(&body, text);
}

/* Two outputs, each the start of the ramp. */
static void add_result(size_t count, int64_t rows)
{
    Inferd__V1__Quantization quantization = INFERD__V1__QUANTIZATION__INIT;
    quantization.n_scales = quantization.n_zero_points = 1;
    quantization.scales = (float[]){0.25F};
    quantization.zero_points = (int32_t[]){-3};
    Inferd__V1__Tensor tensor = INFERD__V1__TENSOR__INIT;
    tensor.name = "y";
    tensor.type = INFERD__V1__DATA_TYPE__DATA_TYPE_INT32;
    tensor.n_shape = 2;
    tensor.shape = (int64_t[]){rows, (int64_t)count};
    tensor.quantization = &quantization;
    tensor.data = (ProtobufCBinaryData){count * sizeof *ramp, (uint8_t *)ramp};
    Inferd__V1__ExecuteResponse response = INFERD__V1__EXECUTE_RESPONSE__INIT;
    response.version = "1";
    response.run_ns = 1ULL << 40;
    response.n_outputs = 2;
    response.outputs = (Inferd__V1__Tensor *[]){&tensor, &tensor};
    add_prefix(0, inferd__v1__execute_response__get_packed_size(&response));
    body.size += inferd__v1__execute_response__pack(&response, (uint8_t *)body.bytes + body.size);
    add_trailers("grpc-status: 0\r\n");
}

enum framing { BY_LENGTH, BY_CHUNKS, BY_CLOSING, FRAMINGS };

static void frame_body(enum framing framing)
{
    char line[64];
    append_text(&reply,
                "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\n"
                "A-Header-With-A-Name-Longer-Than-Any-Buffer: and a value that is as long\r\n"
                "CONTENT-TYPE:application/grpc-web+proto\r\n");
    if (framing != BY_CHUNKS) {
        snprintf(line, sizeof line, "Content-Length: %zu \r\n\r\n", body.size);
        append_text(&reply, framing == BY_LENGTH ? line : "\r\n");
        append(&reply, body.bytes, body.size);
        return;
    }
    append_text(&reply, "Transfer-Encoding: chunked\r\n\r\n");
    for (size_t done = 0, size = 1; done < body.size; done += size, size += 5) {
        size = size < body.size - done ? size : body.size - done;
        snprintf(line, sizeof line, "%zX%s\r\n", size, size % 2 ? ";x=y" : "");
        append_text(&reply, line);
        append(&reply, body.bytes + done, size);
        append_text(&reply, "\r\n");
    }
    append_text(&reply, "0\r\n\r\n");
}

static bool read_ramp(void *context, size_t offset, void *part, size_t size)
{
    memcpy(part, (char *)ramp + offset, size);
    return !context && offset % 8 == 0 && size % 4 == 0;
}

static bool write_copy(void *context, size_t offset, const void *part, size_t size)
{
    memcpy((char *)copy + offset, part, size);
    return !context && (uintptr_t)part % 8 == 0 && size % 4 == 0;
}

START_TEST(the_request_is_what_the_schema_says)
{
    const int64_t shape[] = {1, COUNT};
    struct inferd_tiny_input inputs[] = {
        {"a", INFERD_INT32, 2, shape, sizeof ramp, .read = read_ramp},
        {"b", INFERD_INT32, 2, shape, sizeof ramp, ramp},
    };
    request = (struct inferd_tiny_request){"m", "3", 250, 1, inputs, 2, &output, 1};
    output.name = "y";
    client.token = "secret";
    ck_assert_int_eq(execute(), INFERD_UNAVAILABLE);

    const char *start = strstr(sent.bytes, "\r\n\r\n") + 4;
    size_t size = sent.size - (size_t)(start - sent.bytes);
    char length[64];
    snprintf(length, sizeof length, "\r\nContent-Length: %zu\r\n", size);
    expect_contains(sent.bytes, length);
    expect_contains(sent.bytes, "\r\nAuthorization: Bearer secret\r\ngrpc-timeout: 250m\r\n");
    Inferd__V1__ExecuteRequest *seen =
        inferd__v1__execute_request__unpack(NULL, size - 5, (const uint8_t *)start + 5);
    ck_assert(seen && seen->priority == 1 && seen->n_inputs == 2 && seen->n_outputs == 1);
    ck_assert_str_eq(seen->model, "m");
    ck_assert_str_eq(seen->version, "3");
    ck_assert_str_eq(seen->outputs[0], "y");
    for (int i = 0; i < 2; i++) {
        const Inferd__V1__Tensor *input = seen->inputs[i];
        ck_assert_str_eq(input->name, inputs[i].name);
        ck_assert(input->type == INFERD__V1__DATA_TYPE__DATA_TYPE_INT32 && input->n_shape == 2);
        ck_assert(input->shape[1] == COUNT && input->data.len == sizeof ramp);
        ck_assert(memcmp(input->data.data, ramp, sizeof ramp) == 0);
    }
    inferd__v1__execute_request__free_unpacked(seen, NULL);

    inputs[0].context = &client;
    ck_assert_int_eq(execute(), INFERD_CANCELLED);
    client.token = "a\r\nb: c";
    ck_assert(execute() == INFERD_INVALID_ARGUMENT && sent.size == 0);
}

START_TEST(a_reply_reads_the_same_however_it_is_cut_up)
{
    add_result(COUNT, 1);
    frame_body(_i);
    for (step = 1; step < 30; step += 7) {
        memset(copy, 0, sizeof copy);
        output.write = write_copy;
        output.data = step % 2 ? copy : NULL;
        ck_assert_msg(execute() == INFERD_OK, "%s", client.message);
        ck_assert(client.reusable == (_i != BY_CLOSING) && received == reply.size);
        ck_assert(output.type == INFERD_INT32 && output.rank == 2 && output.shape[1] == COUNT);
        ck_assert(output.scale == 0.25F && output.zero_point == -3 && output.size == sizeof ramp);
        ck_assert(memcmp(copy, ramp, sizeof ramp) == 0);
    }
}

START_TEST(a_reply_that_is_cut_short_is_no_success)
{
    add_result(3, 1);
    frame_body(_i);
    while (reply.size-- > 0) {
        enum inferd_status status = execute();
        ck_assert_msg(status == INFERD_UNAVAILABLE || status == INFERD_INTERNAL, "%zu", reply.size);
        ck_assert(!client.reusable && client.message[0]);
    }
}

START_TEST(outputs_that_cannot_be_taken)
{
    add_result(3, 1);
    frame_body(BY_LENGTH);
    output.capacity = 11;
    ck_assert(execute() == INFERD_OUT_OF_RANGE && output.size == 12 && !client.reusable);
    output = (struct inferd_tiny_output){.write = write_copy, .context = &client};
    ck_assert_int_eq(execute(), INFERD_CANCELLED);
    request.outputs = (struct inferd_tiny_output[3]){0};
    request.output_count = 3;
    ck_assert_int_eq(execute(), INFERD_INVALID_ARGUMENT);
}

START_TEST(a_shape_must_match_its_data)
{
    add_result(3, _i ? 2 : (1LL << 62) + 1);
    frame_body(BY_LENGTH);
    ck_assert_int_eq(execute(), INFERD_INTERNAL);
}

/* Only a length of 2 fits the bytes that follow it. */
START_TEST(a_string_must_match_its_length)
{
    static const char bytes_scalar[] = "\x7A\x0A\x10\x08\x7A\x06";
    add_prefix(0, strlen(bytes_scalar) + 6);
    append_text(&body, bytes_scalar);
    append(&body, (char[]){(char)_i, 0, 0, 0, 'o', 'k'}, 6);
    add_trailers("grpc-status: 0\r\n");
    frame_body(BY_LENGTH);
    output.data = copy;
    ck_assert_int_eq(execute(), _i == 2 ? INFERD_OK : INFERD_INTERNAL);
    ck_assert(output.type == INFERD_BYTES && output.size == 6);
}

START_TEST(data_that_comes_twice_is_refused)
{
    static const char output_field[] = "\x7A\x0E";
    static const char int32_scalar[] = "\x10\x06";
    static const char data_field[] = "\x7A\x04wxyz";
    add_prefix(0, strlen(output_field) + strlen(int32_scalar) + 2 * strlen(data_field));
    append_text(&body, output_field);
    append_text(&body, int32_scalar);
    append_text(&body, data_field);
    append_text(&body, data_field);
    add_trailers("grpc-status: 0\r\n");
    frame_body(BY_LENGTH);
    output = (struct inferd_tiny_output){.write = write_copy};
    ck_assert_int_eq(execute(), INFERD_INTERNAL);
}

START_TEST(a_refusal_is_read_though_sending_failed)
{
    add_trailers("grpc-message: no %22m%22 %zz 100%\r\ngrpc-status: 5");
    frame_body(BY_LENGTH);
    ck_assert(execute() == INFERD_NOT_FOUND && client.reusable);
    ck_assert_str_eq(client.message, "no \"m\" %zz 100%");
    send_limit = 30;
    ck_assert(execute() == INFERD_NOT_FOUND && !client.reusable);
}

#define WEB "HTTP/1.1 200 OK\r\ncontent-type: application/grpc-web\r\n"

static const struct {
    const char *reply;
    enum inferd_status status;
    const char *message;
} odd_replies[] = {
    {WEB "grpc-status: 16\r\ngrpc-message: who\r\ncontent-length: 0\r\n\r\n",
     INFERD_UNAUTHENTICATED, "who"},
    {WEB "grpc-status: 0\r\ncontent-length: 0\r\n\r\n", INFERD_INTERNAL, "malformed"},
    {WEB "grpc-status: 99\r\n\r\n", INFERD_UNKNOWN, "gave no reason"},
    {WEB "content-length: 4294967296\r\n\r\n", INFERD_INTERNAL, "not valid HTTP"},
    {WEB "transfer-encoding: chunked\r\n\r\nzz\r\n", INFERD_INTERNAL, "not valid HTTP"},
    {"HTTP/1.1 503 Busy\r\n\r\n", INFERD_UNAVAILABLE, "HTTP status 503"},
    {"HTTP/1.1 200 OK\r\ncontent-type: text/html\r\n\r\n", INFERD_UNKNOWN, "not gRPC-Web"},
    {"SSH-2.0-OpenSSH\r\n", INFERD_INTERNAL, "not valid HTTP"},
};

START_TEST(odd_replies_are_explained)
{
    append_text(&reply, odd_replies[_i].reply);
    ck_assert_int_eq(execute(), odd_replies[_i].status);
    expect_contains(client.message, odd_replies[_i].message);
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, the_request_is_what_the_schema_says);
    tcase_add_loop_test(tests, a_reply_reads_the_same_however_it_is_cut_up, 0, FRAMINGS);
    tcase_add_loop_test(tests, a_reply_that_is_cut_short_is_no_success, 0, FRAMINGS);
    tcase_add_test(tests, outputs_that_cannot_be_taken);
    tcase_add_loop_test(tests, a_shape_must_match_its_data, 0, 2);
    tcase_add_loop_test(tests, a_string_must_match_its_length, 0, 4);
    tcase_add_test(tests, data_that_comes_twice_is_refused);
    tcase_add_test(tests, a_refusal_is_read_though_sending_failed);
    tcase_add_loop_test(tests, odd_replies_are_explained, 0, COUNT_OF(odd_replies));
}

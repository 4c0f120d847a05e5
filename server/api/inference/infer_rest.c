/* Inference over REST. A body is JSON, and with Triton's binary extension raw tensors follow it. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "api/inference/calls.h"
#include "api/inference/infer.h"
#include "api/inference/json_tensor.h"
#include "api/inference/parameters.h"
#include "base/checked.h"
#include "formats/json/decode.h"
#include "formats/json/encode.h"
#include "ops/tensor/strings.h"

enum { PEEKED_BYTES = 16 << 10 };

static const char json_size_header[] = "inference-header-content-length";

/* Reading */

static bool read_json_size(const struct call *call, size_t body_size, size_t *size,
                           struct error *err)
{
    const char *text = call_header(call, json_size_header);
    *size = body_size;
    if (!text)
        return true;
    struct number number;
    int64_t value;
    if (!number_scan(text, text + strlen(text), &number) || text[number.length] != '\0' ||
        !number_to_integer(&number, 0, body_size, &value))
        return fail(
            err, ERR_INVALID,
            "Inference-Header-Content-Length is \"%.40s\"; expected at most the body's %zu bytes",
            text, body_size);
    *size = (size_t)value;
    return true;
}

static bool takes_one_string(const struct model *model)
{
    return model->ports.input_count == 1 && model->ports.inputs->declared.type == DT_STRING;
}

static bool is_decoded_inline(const struct call *call)
{
    size_t size;
    if (call->request.size <= INLINE_DECODING_BYTES ||
        !read_json_size(call, call->request.size, &size, IGNORE_ERROR))
        return true;
    if (size > 0)
        return size <= INLINE_DECODING_BYTES;
    /* A body with no JSON is copied if it is a string. */
    const struct api *api = call->context;
    struct model *model = registry_peek(api->registry, call->captures[0], call->captures[1]);
    const bool is_copied = model && takes_one_string(model);
    model_unref(model);
    return !is_copied;
}

/* The number after the last "priority": in some JSON, or else `otherwise`. */
static uint64_t find_priority(const uint8_t *text, size_t size, uint64_t otherwise)
{
    static const char key[] = "\"priority\"";
    const uint8_t *end = text + size;
    while ((text = memmem(text, (size_t)(end - text), key, strlen(key)))) {
        text += strlen(key);
        struct json json = json_begin((struct span){text, (size_t)(end - text)}, IGNORE_ERROR);
        int64_t number;
        if (json_take(&json, ":") && json_integer(&json, 0, INT64_MAX, &number))
            otherwise = (uint64_t)number;
    }
    return otherwise;
}

/* Only tensor data is long, so a request's parameters are near its start or its end. A false match
 * affects only the priority at which the request is decoded. */
static struct destination peek(struct model_call *inference, struct span body)
{
    (void)read_json_size(inference->rpc.call, body.size, &body.size, IGNORE_ERROR);
    const size_t part = MIN(body.size, PEEKED_BYTES);
    uint64_t priority = find_priority(body.data, part, 0);
    priority = find_priority(body.data + body.size - part, part, priority);
    return (struct destination){inference->rpc.call->captures[0], inference->rpc.call->captures[1],
                                priority};
}

struct body_source {
    struct input_source source;
    struct span binary; /* what no input has taken yet */
};

static bool read_values(struct model_call *inference, struct span text, struct offered_input *input,
                        struct error *err)
{
    struct tensor tensor = {.type = input->type};
    if (!shape_make(&tensor.shape, input->dims, input->rank, err))
        return false;
    input->data = tensor.data =
        model_call_allocate(inference, json_tensor_room(text, &tensor), err);
    return tensor.data && json_tensor_read(text, &tensor, &input->size, err);
}

static bool read_data(struct input_source *source, struct model_call *inference,
                      const input_message *message, struct offered_input *input, struct error *err)
{
    struct span *binary = &CONTAINER_OF(source, struct body_source, source)->binary;
    struct span text = json_deferred(&message->base);
    bool is_binary = parameter_find(&message->base, "binary_data_size");
    if (is_binary == (text.size > 0))
        return fail(err, ERR_INVALID,
                    "expected either \"data\" or the parameter \"binary_data_size\"");
    if (!is_binary)
        return read_values(inference, text, input, err);
    uint64_t size = 0;
    if (!parameter_count(&message->base, "binary_data_size", &size, err))
        return false;
    if (size > binary->size)
        return fail(err, ERR_INVALID,
                    "binary_data_size is %" PRIu64 ", but only %zu bytes are left after the JSON",
                    size, binary->size);
    input->data = binary->data;
    input->size = (size_t)size;
    *binary = (struct span){binary->data + size, binary->size - input->size};
    return true;
}

/* Whether an output is to be sent raw. */
static bool read_wants_binary(const Inference__ModelInferRequest *request, size_t output,
                              bool *binary, struct error *err)
{
    *binary = false;
    return parameter_flag(&request->base, "binary_data_output", binary, err) &&
           (output >= request->n_outputs ||
            parameter_flag(&request->outputs[output]->base, "binary_data", binary, err));
}

static const Inference__ModelInferRequest *decode(struct model_call *inference, struct span text,
                                                  struct error *err)
{
    inference->message =
        json_decode(&inference->rpc.decoder.arena, &inference__model_infer_request__descriptor,
                    text, (struct json_rules){.deferred = "data"}, err);
    return inference->message;
}

/* Infers the shape of the model's input from its size in bytes. If the first dimension and one
 * other are both free, the first is taken as a batch of one. */
static bool deduce_shape(const struct model *model, enum dtype type, size_t size,
                         struct shape *shape, struct error *err)
{
    static const struct shape vector = {.rank = 1, .dims = {FREE_DIM}};
    *shape = model->input_views->has_shape ? model->input_views->shape : vector;
    int64_t *free_dim = NULL;
    for (int i = shape->rank - 1; i >= 0; i--) {
        if (shape->dims[i] != FREE_DIM)
            continue;
        if (free_dim && i > 0)
            return fail(err, ERR_INVALID,
                        "a body with no JSON needs an input with one free dimension at most");
        shape->dims[i] = 1;
        free_dim = free_dim ? free_dim : &shape->dims[i];
    }
    if (free_dim && shape_count(shape) > 0)
        *free_dim = (int64_t)(size * CHAR_BIT / dtype_bytes(type, CHAR_BIT)) / shape_count(shape);
    return true;
}

/* The whole body is one string, with no length before it. */
static bool read_bare_string(struct model_call *inference, struct span body, struct error *err)
{
    const struct port_view *view = inference->request.model->input_views;
    const size_t rank = view->has_shape ? (size_t)view->shape.rank : 1;
    int64_t ones[MAX_RANK];
    for (size_t i = 0; i < MAX_RANK; i++)
        ones[i] = 1;
    const uint32_t length = (uint32_t)body.size;
    struct offered_input input = {"", DT_STRING, ones, rank, .size = sizeof length + length};
    char *wire = model_call_allocate(inference, input.size, err);
    if (!wire)
        return false;
    memcpy(wire, &length, sizeof length);
    if (length > 0)
        memcpy(wire + STRING_PREFIX_BYTES, body.data, length);
    input.data = wire;
    return request_add_input(&inference->request, &input, err) ||
           wrap(err, "a body with no JSON is one string");
}

/* A body that is nothing but the bytes of the one input. The outputs are then raw too. */
static bool read_bare_input(struct model_call *inference, struct span body, struct error *err)
{
    static const char implied[] = "{\"parameters\":{\"binary_data_output\":true}}";
    const struct ports *ports = &inference->request.model->ports;
    if (ports->input_count != 1)
        return fail(err, ERR_INVALID, "a body with no JSON is one input, but the model has %zu",
                    ports->input_count);
    if (!decode(inference, (struct span){(const uint8_t *)implied, strlen(implied)}, err))
        return false;
    if (takes_one_string(inference->request.model))
        return read_bare_string(inference, body, err);
    enum dtype type = ports->inputs->declared.type;
    struct shape shape;
    if (!deduce_shape(inference->request.model, type, body.size, &shape, err))
        return false;
    struct offered_input input = {"", type, shape.dims, (size_t)shape.rank, body.data, body.size};
    return request_add_input(&inference->request, &input, err);
}

static bool read_request(struct model_call *inference, struct span body, struct error *err)
{
    size_t json_size;
    if (!model_call_begin(inference, inference->rpc.call->captures[0],
                          inference->rpc.call->captures[1], err) ||
        !read_json_size(inference->rpc.call, body.size, &json_size, err))
        return false;
    if (json_size == 0 && call_header(inference->rpc.call, json_size_header))
        return request_choose_signature(&inference->request, NULL, err) &&
               read_bare_input(inference, body, err);
    const Inference__ModelInferRequest *request =
        decode(inference, (struct span){body.data, json_size}, err);
    if (!request)
        return false;
    struct body_source from = {{read_data}, {body.data + json_size, body.size - json_size}};
    if (!infer_read(inference, &from.source, err))
        return false;
    bool binary;
    for (size_t i = 0; i <= request->n_outputs; i++)
        if (!read_wants_binary(request, i, &binary, err))
            return false;
    return from.binary.size == 0 ||
           fail(err, ERR_INVALID, "%zu bytes at the end of the body belong to no input",
                from.binary.size);
}

/* Writing */

static bool is_binary(const struct model_call *inference, size_t output)
{
    bool binary;
    return read_wants_binary(inference->message, output, &binary, IGNORE_ERROR) && binary;
}

static void write_output(struct buffer *out, const struct result *result, bool binary)
{
    buffer_add_text(out, "{\"name\":");
    json_write_string(out, result->name);
    buffer_printf(out, ",\"datatype\":\"%s\",\"shape\":%s,", dtype_name(result->tensor->type),
                  shape_text(&result->tensor->shape).chars);
    if (binary) {
        buffer_printf(out, "\"parameters\":{\"binary_data_size\":%zu}}",
                      tensor_wire(result->tensor).size);
        return;
    }
    buffer_add_text(out, "\"data\":");
    json_tensor_write(out, result->tensor);
    buffer_add_text(out, "}");
}

static void write_json(struct buffer *out, const struct model_call *inference,
                       const struct result *results)
{
    const Inference__ModelInferRequest *request = inference->message;
    buffer_add_text(out, "{\"model_name\":");
    json_write_string(out, inference->rpc.call->captures[0]);
    buffer_printf(out, ",\"model_version\":\"%" PRId64 "\"", inference->request.model->version);
    if (*request->id) {
        buffer_add_text(out, ",\"id\":");
        json_write_string(out, request->id);
    }
    buffer_add_text(out, ",\"outputs\":[");
    for (size_t i = 0; i < inference->request.output_count; i++) {
        buffer_add_text(out, i > 0 ? "," : "");
        write_output(out, &results[i], is_binary(inference, i));
    }
    buffer_add_text(out, "]}");
}

static struct reply *write_results(const struct model_call *inference, const struct result *results,
                                   struct builder *builder, struct error *err)
{
    (void)builder;
    for (size_t i = 0; i < inference->request.output_count; i++) {
        if (!is_binary(inference, i) && !json_tensor_check(results[i].tensor, err)) {
            error_prefix(err, "output \"%s\"", results[i].name);
            return NULL;
        }
    }
    struct buffer json = {0};
    write_json(&json, inference, results);
    struct reply *reply = buffer_reply(&json, inference->request.output_count, err);
    bool has_binary = false;
    for (size_t i = 0; reply && i < inference->request.output_count; i++) {
        const struct tensor *tensor = results[i].tensor;
        if (is_binary(inference, i)) {
            const struct span wire = tensor_wire(tensor);
            reply_share(reply, wire.data, wire.size, tensor->blob);
            has_binary = true;
        }
    }
    if (has_binary) {
        struct http_response *http = &inference->rpc.call->http;
        http->content_type = "application/octet-stream";
        http->headers[0].name = json_size_header;
        snprintf(http->headers[0].value, sizeof http->headers[0].value, "%zu", json.size);
    }
    return reply;
}

static struct reply *write_response(const struct model_call *inference, struct builder *builder,
                                    struct error *err)
{
    return infer_write(inference, write_results, builder, err);
}

const struct model_codec infer_rest_codec = {is_decoded_inline, peek, read_request, write_response};

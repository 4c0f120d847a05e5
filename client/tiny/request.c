/* Writes an ExecuteRequest as a gRPC-Web call. */
#include <pb_encode.h>
#include <string.h>

#include "exchange.h"

enum { LARGEST_ELEMENT = 8, MAX_TIMEOUT_VALUE = 99999999 };

static bool flush(struct exchange *exchange)
{
    struct inferd_tiny_client *client = exchange->client;
    size_t size = exchange->end;
    exchange->end = 0;
    return size == 0 || client->send(client->context, client->buffer, size);
}

static bool put(struct exchange *exchange, const void *data, size_t size)
{
    const struct inferd_tiny_client *client = exchange->client;
    for (size_t done = 0, part = 0; done < size; done += part) {
        if (exchange->end == client->buffer_size && !flush(exchange))
            return false;
        part = smaller(size - done, client->buffer_size - exchange->end);
        memcpy((uint8_t *)client->buffer + exchange->end, (const uint8_t *)data + done, part);
        exchange->end += part;
    }
    return true;
}

static bool put_text(struct exchange *exchange, const char *text)
{
    return put(exchange, text, strlen(text));
}

static bool put_number(struct exchange *exchange, uint32_t number)
{
    char digits[10];
    size_t first = sizeof digits;
    do
        digits[--first] = (char)('0' + number % 10);
    while ((number /= 10) > 0);
    return put(exchange, digits + first, sizeof digits - first);
}

static bool put_encoded(pb_ostream_t *stream, const pb_byte_t *data, size_t size)
{
    return put(stream->state, data, size);
}

static bool pull_data(struct exchange *exchange, const struct inferd_tiny_input *input)
{
    const struct inferd_tiny_client *client = exchange->client;
    size_t room = client->buffer_size - client->buffer_size % LARGEST_ELEMENT;
    for (size_t done = 0; done < input->size; done += exchange->end) {
        if (!flush(exchange))
            return false;
        exchange->end = smaller(input->size - done, room);
        if (!input->read(input->context, done, client->buffer, exchange->end))
            return inferd_tiny_fail(exchange, INFERD_CANCELLED, "an input cancelled the call");
    }
    return true;
}

static bool write_string(pb_ostream_t *stream, uint32_t field, const char *text)
{
    return !text || (pb_encode_tag(stream, PB_WT_STRING, field) &&
                     pb_encode_string(stream, (const pb_byte_t *)text, strlen(text)));
}

/* For PB_WT_STRING, the number is the length of what follows. */
static bool write_number(pb_ostream_t *stream, pb_wire_type_t type, uint32_t field, uint64_t number)
{
    return pb_encode_tag(stream, type, field) && pb_encode_varint(stream, number);
}

/* A stream with no callback only counts. */
static bool write_tensor(pb_ostream_t *stream, const struct inferd_tiny_input *input)
{
    bool ok = write_string(stream, TENSOR_NAME, input->name) &&
              write_number(stream, PB_WT_VARINT, TENSOR_TYPE, input->type);
    for (int32_t i = 0; ok && i < input->rank; i++)
        ok = write_number(stream, PB_WT_VARINT, TENSOR_SHAPE, (uint64_t)input->shape[i]);
    if (!ok || !write_number(stream, PB_WT_STRING, TENSOR_DATA, input->size))
        return false;
    if (stream->callback && !input->data)
        return pull_data(stream->state, input);
    return pb_write(stream, input->data, input->size);
}

static bool write_request(pb_ostream_t *stream, const struct inferd_tiny_request *request)
{
    bool ok = write_string(stream, REQUEST_MODEL, request->model) &&
              write_string(stream, REQUEST_VERSION, request->version) &&
              write_number(stream, PB_WT_VARINT, REQUEST_PRIORITY, request->priority);
    for (size_t i = 0; ok && i < request->output_count; i++)
        ok = write_string(stream, REQUEST_OUTPUTS, request->outputs[i].name);
    for (size_t i = 0; ok && i < request->input_count; i++) {
        pb_ostream_t counter = PB_OSTREAM_SIZING;
        ok = request->inputs[i].size <= INT32_MAX && stream->bytes_written <= INT32_MAX &&
             write_tensor(&counter, &request->inputs[i]) &&
             write_number(stream, PB_WT_STRING, REQUEST_INPUTS, counter.bytes_written) &&
             write_tensor(stream, &request->inputs[i]);
    }
    return ok;
}

static bool put_head(struct exchange *exchange, uint32_t body_size)
{
    const struct inferd_tiny_client *client = exchange->client;
    uint32_t timeout_ms = exchange->request->timeout_ms;
    bool ok =
        put_text(exchange, "POST /inferd.v1.Runtime/Execute HTTP/1.1\r\nHost: ") &&
        put_text(exchange, client->host ? client->host : "localhost") &&
        put_text(exchange, "\r\nContent-Type: application/grpc-web+proto\r\nContent-Length: ") &&
        put_number(exchange, body_size);
    if (ok && client->token)
        ok = put_text(exchange, "\r\nAuthorization: Bearer ") && put_text(exchange, client->token);
    if (ok && timeout_ms > 0)
        ok = put_text(exchange, "\r\ngrpc-timeout: ") &&
             put_number(exchange,
                        timeout_ms <= MAX_TIMEOUT_VALUE ? timeout_ms : timeout_ms / 1000) &&
             put_text(exchange, timeout_ms <= MAX_TIMEOUT_VALUE ? "m" : "S");
    return ok && put_text(exchange, "\r\n\r\n");
}

bool inferd_tiny_send_request(struct exchange *exchange)
{
    pb_ostream_t counter = PB_OSTREAM_SIZING;
    if (!write_request(&counter, exchange->request) || counter.bytes_written > INT32_MAX)
        return inferd_tiny_fail(exchange, INFERD_RESOURCE_EXHAUSTED, "the request is over 2 GiB");
    uint32_t size = (uint32_t)counter.bytes_written;
    const uint8_t prefix[PREFIX_SIZE] = {0, (uint8_t)(size >> 24), (uint8_t)(size >> 16),
                                         (uint8_t)(size >> 8), (uint8_t)size};
    pb_ostream_t stream = {.callback = put_encoded, .state = exchange, .max_size = size};
    return put_head(exchange, PREFIX_SIZE + size) && put(exchange, prefix, sizeof prefix) &&
           write_request(&stream, exchange->request) && flush(exchange);
}

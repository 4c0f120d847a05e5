/* One call of the tiny client. These files are compiled into firmware, so they include each other
 * by bare names, and what they share has the library's prefix. */
#pragma once

#include <inferd/tiny.h>

enum { PREFIX_SIZE = 5 };

/* Field numbers of inferd/v1/runtime.proto and graph.proto. With these, a firmware's build needs no
 * generated code. */
enum {
    REQUEST_MODEL = 1,
    REQUEST_VERSION = 2,
    REQUEST_OUTPUTS = 3,
    REQUEST_PRIORITY = 6,
    REQUEST_INPUTS = 15
};
enum { RESPONSE_OUTPUTS = 15 };
enum {
    TENSOR_NAME = 1,
    TENSOR_TYPE = 2,
    TENSOR_SHAPE = 3,
    TENSOR_QUANTIZATION = 4,
    TENSOR_DATA = 15
};
enum { QUANTIZATION_SCALES = 1, QUANTIZATION_ZERO_POINTS = 2 };

enum framing { FRAMING_UNTIL_CLOSE, FRAMING_LENGTH, FRAMING_CHUNKS };

struct exchange {
    struct inferd_tiny_client *client;
    const struct inferd_tiny_request *request;
    enum inferd_status failure; /* the first that was met on this side */
    size_t start, end;          /* of what the buffer holds */

    /* Of the reply. */
    uint32_t http_status;
    enum framing framing;
    uint32_t body_left; /* of the whole body, or of its current chunk */
    bool in_chunk, body_ended, closes, is_grpc_web;
    bool has_status;
    enum inferd_status status;
    uint32_t trailers_left;
};

/* Keeps the first failure, and returns false. */
bool inferd_tiny_fail(struct exchange *exchange, enum inferd_status status, const char *message);

bool inferd_tiny_send_request(struct exchange *exchange);

/* True if the reply came whole, whatever its status. */
bool inferd_tiny_read_reply(struct exchange *exchange);

/* The HTTP beneath that. Reading the body gives fewer bytes only at its end or on a failure. */
bool inferd_tiny_read_head(struct exchange *exchange);
size_t inferd_tiny_read_body(struct exchange *exchange, uint8_t *data, size_t size);
bool inferd_tiny_read_trailers(struct exchange *exchange, uint32_t size);

static inline size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* The tiny client: runs a model on an inferd daemon from a small device, over gRPC-Web.
 *
 * It needs nanopb and a few functions of string.h, and no heap, operating system or global state.
 * You make the connection, with TLS if you want it, and all memory is yours. Zero each struct
 * before you set its members, as later releases may add some. A client is for one thread at a time.
 */
#ifndef INFERD_TINY_H
#define INFERD_TINY_H

#include <inferd/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { INFERD_TINY_MIN_BUFFER = 16, INFERD_TINY_MAX_RANK = 8, INFERD_TINY_MESSAGE_SIZE = 128 };

struct inferd_tiny_client {
    /* Sends all of `data`, or returns false. */
    bool (*send)(void *context, const void *data, size_t size);
    /* Waits for at least one byte, and returns how many came: 0 for an error, a timeout or the end.
     */
    size_t (*receive)(void *context, void *data, size_t capacity);
    void *context;
    void *buffer; /* all that is sent and received passes through it; used only during a call */
    size_t buffer_size;
    const char *host;  /* for the Host header; NULL means "localhost" */
    const char *token; /* a bearer token, or NULL */

    /* Each call sets these. */
    bool reusable;                          /* if false, connect again before the next call */
    char message[INFERD_TINY_MESSAGE_SIZE]; /* why it failed, cut to fit; or "" */
};

struct inferd_tiny_input {
    const char *name; /* may be NULL if the model has one input */
    enum inferd_type type;
    int32_t rank;
    const int64_t *shape;
    size_t size;      /* in bytes, little-endian and row-major */
    const void *data; /* or NULL, to have `read` supply it */
    /* Fills `part`, which is the client's buffer, with the whole elements that come next. Return
     * false to cancel. */
    bool (*read)(void *context, size_t offset, void *part, size_t size);
    void *context;
};

struct inferd_tiny_output {
    const char *name; /* name all outputs, or none to take the model's first ones */
    void *data;       /* or NULL, to have `write` take it; with neither it is dropped */
    size_t capacity;
    /* Takes the whole elements that come next, aligned. Return false to cancel. A call can still
     * fail after the last of them. Here and in `read`, a part may end inside a string or an element
     * of 6 bits. The lengths of strings that come this way are not checked. */
    bool (*write)(void *context, size_t offset, const void *part, size_t size);
    void *context;

    /* A call that succeeds has set these. */
    enum inferd_type type;
    int32_t rank;
    int64_t shape[INFERD_TINY_MAX_RANK];
    size_t size;
    float scale; /* real = scale * (stored - zero_point); 0 unless the tensor has one scale */
    int32_t zero_point;
};

struct inferd_tiny_request {
    const char *model;
    const char *version; /* NULL means the highest */
    uint32_t timeout_ms; /* for the daemon, or 0; only your callbacks can limit their own waits */
    uint32_t priority;   /* 1 is the most urgent, and 0 the model's default */
    const struct inferd_tiny_input *inputs;
    size_t input_count;
    struct inferd_tiny_output *outputs;
    size_t output_count;
};

/* Besides the daemon's statuses: UNAVAILABLE if sending or receiving failed, OUT_OF_RANGE if an
 * output exceeds its capacity, CANCELLED, and INTERNAL for a malformed reply. */
enum inferd_status inferd_tiny_execute(struct inferd_tiny_client *client,
                                       const struct inferd_tiny_request *request);

#ifdef __cplusplus
}
#endif

#endif

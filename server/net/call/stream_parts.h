/* What the files behind server_stream.h share. */
#pragma once

#include "net/call/server_stream.h"

enum {
    HTTP_OK = 200,
    HTTP_NO_CONTENT = 204,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_NOT_FOUND = 404,
    HTTP_WRONG_VERB = 405,
    HTTP_TIMEOUT = 408,
    HTTP_TOO_LARGE = 413,
    HTTP_WRONG_TYPE = 415,
    HTTP_UNAVAILABLE = 503,
    HTTP_WRONG_VERSION = 505,
};

/* How far a client may be behind before its call is no longer writable. */
enum { WRITABLE_BYTES = 64 << 10 };

/* A received message, queued for the service. Each is charged ARRIVAL_BYTES beside its size. */
enum { ARRIVAL_BYTES = 256 };
struct arrival {
    struct message message;
    bool is_compressed;
    struct arrival *next;
};

/* Calls a method's `store`, and in the end its `release`, off the loop. */
struct storer {
    struct background_job job;
    struct server_stream *stream;
};

static inline bool input_is_awaited(const struct server_stream *stream)
{
    if (stream->input != INPUT_OPEN || stream->first_arrival)
        return false;
    /* A bidirectional stream may rest between its messages. */
    return !stream->method || !stream->method->call_per_message ||
           deframer_is_midway(&stream->deframer);
}

/* Each of the files below calls only those before it. Then come stream_head.c and call.c. */

/* pending_call.c. Opening gives the call its state, and starting hands it to the service. */
bool pending_call_open(struct pending_call *pending, struct server_stream *stream,
                       struct error *err);
void pending_call_start(struct pending_call *pending);
bool pending_call_start_for_message(struct server_stream *stream, struct message *message,
                                    struct error *err);
void pending_call_cancel(struct pending_call *pending);
void pending_call_close(struct pending_call *pending);

/* The memory budget's charge for a call that is one message of a stream. */
static inline size_t pending_call_charge(const struct server_stream *stream)
{
    return sizeof(struct pending_call) + stream->method->state_size;
}

/* stream_response.c. Concluding adds what the dialect sends for the status. */
void response_queue(struct server_stream *stream, struct reply *reply);
void response_conclude(struct server_stream *stream, int http_status, enum error_code code,
                       const char *text);
void response_discard(struct server_stream *stream);

/* Brings the call's parts of its peer's holdings up to date. */
void stream_count_held(struct server_stream *stream);

/* server_stream.c. These three decide the status, unless that has been done, and cancel the
 * service's work. An `http_status` of 0 is the one that suits the code. The last two are false,
 * like fail(). */
void stream_decide(struct server_stream *stream, int http_status, enum error_code code,
                   const char *text);
bool stream_fail(struct server_stream *stream, int http_status, enum error_code code,
                 const char *format, ...) PRINTF_LIKE(4, 5);
bool stream_refuse(struct server_stream *stream, enum refusal refusal, const struct error *err);

void stream_set_deadline(struct server_stream *stream, int64_t timeout);
struct arrival input_take_held(struct server_stream *stream);
void input_free_inflater(struct server_stream *stream, struct inflater *inflater);

/* `stream` must have a storer. */
void storer_start(struct server_stream *stream, void (*run)(struct background_job *job),
                  void (*done)(struct background_job *job));

/* This may free `stream`. */
void stream_destroy_if_unused(struct server_stream *stream);

/* stream_input.c */
bool input_begin_body(struct server_stream *stream, const struct known_headers *headers);

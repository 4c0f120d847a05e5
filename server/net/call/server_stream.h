/* The other side of call.h: how a transport takes a call from its first header to its status.
 * Everything here runs on the loop. */
#pragma once

#include "net/call/router.h"
#include "net/grpc/grpc_web.h"
#include "net/io/compression.h"

struct server_stream;

struct transport {
    bool is_http2;
    /* Something has changed: there may be bytes to send, a status, or room for more input. */
    void (*update)(struct server_stream *stream);
    /* Time ran out while the response was under way, so no status can follow. */
    void (*abort)(struct server_stream *stream);
    /* Follows stream_detach, once the service too is done with the call. */
    void (*destroy)(struct server_stream *stream);
};

enum dialect { DIALECT_HTTP, DIALECT_GRPC, DIALECT_WEB, DIALECT_WEB_TEXT };

struct status {
    enum error_code code;
    int http;
    char *text; /* percent-encoded, and only for gRPC; may be NULL */
};

/* One `struct call` in a service's hands. A stream has one for each of its messages. */
struct pending_call {
    struct call call;
    struct server_stream *stream;
    struct pending_call *next;
    size_t request_bytes;
    bool ended;

    /* Written by the service's thread. */
    bool has_written;
    struct loop_task task;
    struct reply *reply;
    bool is_compressed;
    enum error_code code;
    char *text;
};

struct server_stream {
    struct head head; /* for the transport to fill */

    /* For the transport to read. */
    enum dialect dialect;
    struct deframer deframer; /* its message is also where a plain HTTP body gathers */
    size_t request_bytes;     /* of complete messages that have not been answered */
    size_t unsent_bytes;
    size_t pending_count;
    bool expects_continue;
    bool decided; /* `status` follows the unsent bytes, and further input is ignored */
    struct status status;
    bool is_streaming; /* its length is not known when its headers are sent */
    bool is_head;      /* the request's verb, so the response has no body */
    bool is_aborted;   /* the rest of its replies is gone, so the response must not end well */

    /* For shedding.c to read. */
    LIST_ENTRY(server_stream) link; /* among its peer's */
    size_t held[DIRECTION_COUNT];   /* its parts of the peer's holdings */
    bool has_sent;                  /* the first queued reply is partly sent */

    /* Private. Other threads read the first group, which is fixed once the head is read. */
    struct router *router;
    const struct method *method;
    struct rights rights;
    enum compression reply_compression;
    bool replies_in_text;

    struct peer *peer; /* NULL once detached */
    const struct transport *transport;
    const char *origin, *allowed_verb;
    char *captures;
    size_t charge, open_charge; /* to the budget, and to the router's open_bytes */
    int64_t progress_at;
    bool is_preflight, has_timer, is_answered, is_described;

    struct web_decoder web_decoder;
    bool body_is_compressed, has_request;
    struct inflater *inflater; /* of the message that is being inflated, or NULL */
    size_t compressed_bytes;   /* of that message */
    struct storer *storer;     /* once the method's `store` has been needed */
    bool is_storing;           /* its job has the call's state */
    enum { INPUT_OPEN, INPUT_ENDED, INPUT_CUT_BY_DRAIN } input;
    bool input_handed_over;
    bool has_priority;
    enum priority priority; /* of the message that is arriving, once that has been looked up */
    struct arrival *first_arrival, *last_arrival; /* messages queued for the service */
    size_t waiting_bytes;                         /* in those */

    struct pending_call own, *first_pending, *last_pending;
    struct reply *first_reply, *last_reply;
    atomic_size_t written_bytes; /* by call_write, and not yet sent */
    size_t reply_bytes;          /* their charges */
    size_t early_reply_bytes;    /* charges of replies that wait for an earlier one */
    uv_timer_t timer;
};

/* `stream` must be zeroed. */
void stream_init(struct server_stream *stream, struct peer *peer,
                 const struct transport *transport);

/* Feed the request through these, in order. Once the head is filled, call stream_begin with the
 * result of head_find_known. If it could not be filled, call stream_reject instead. */
void stream_begin(struct server_stream *stream, const struct known_headers *headers);
void stream_reject(struct server_stream *stream, int http_status, const struct error *err);
void stream_receive(struct server_stream *stream, const uint8_t *data, size_t size);
void stream_end_input(struct server_stream *stream);

/* Messages have arrived that the service cannot take yet, so the client should be held back. Call
 * stream_resume after sending, which may be what they wait for. */
static inline bool stream_is_holding(const struct server_stream *stream)
{
    return stream->first_arrival;
}
void stream_resume(struct server_stream *stream);

/* They wait for a disk, and not for the client to read, so it is safe to stop reading from it. */
static inline bool stream_awaits_disk(const struct server_stream *stream)
{
    return stream->first_arrival && stream->is_storing;
}

/* Ends the call for want of memory, and frees at once what it holds in that direction. */
void stream_evict(struct server_stream *stream, enum direction direction);

/* Ends a stream that would not end by itself. */
void stream_drain(struct server_stream *stream);

/* Call it now and then, to end a call whose client has stalled. `is_excused` says that the wait is
 * not this call's fault. */
void stream_check_progress(struct server_stream *stream, bool is_excused);

/* The response. */
static inline bool stream_can_respond(const struct server_stream *stream)
{
    return stream->decided || stream->is_streaming || stream->unsent_bytes > 0;
}

static inline bool stream_awaits_reader(const struct server_stream *stream)
{
    return stream->decided || stream->unsent_bytes > 0;
}

enum { MAX_RESPONSE_FIELDS = 12 };

/* Names are static. Values last as long as both this and the stream. */
struct fields {
    size_t count;
    struct field {
        const char *name, *value;
    } list[MAX_RESPONSE_FIELDS];
    char length[24], code[12];
};

/* Adds the response's headers, and returns its HTTP status. Unless it is streaming, the unsent
 * bytes are then all of its body. */
int stream_describe(struct server_stream *stream, struct fields *fields);

/* Adds gRPC's trailers. */
void stream_describe_status(const struct server_stream *stream, struct fields *fields);

/* Moves `size` of the unsent bytes into room reserved in `vector`. */
void stream_send(struct server_stream *stream, struct write_vector *vector, size_t size);

/* The transport is done with the call, whether or not it was answered. */
void stream_detach(struct server_stream *stream);

/* An HTTP/1.1 connection. It serves one request at a time, and buffers pipelined ones unparsed. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/limit.h"
#include "net/call/protocol.h"
#include "net/http1/parser.h"
#include "net/io/recycler.h"

enum {
    SEND_STEP_BYTES = 16 << 10,
    MAX_PIPELINED_BYTES = 16 << 10,
    STATUS_LINE_BYTES = 80,
    CHUNK_ROOM_BYTES = 2 << 10,
};

struct http1 {
    struct peer *peer;
    struct exchange *exchange; /* or NULL between requests */
    struct byte_buffer pipelined;
    size_t pipelined_at;
    enum session_ending ending;
    enum session_state outcome; /* SESSION_OPEN until the last response is produced */
    bool is_broken;
};

/* A request and its response. It outlives the connection for as long as a service has the call. */
struct exchange {
    struct http1_request request;
    struct http1 *http1;
    int64_t began_at;
    bool has_continued, is_responding, is_chunked, is_last;
};

static struct exchange *exchange_of(struct server_stream *server_stream)
{
    return CONTAINER_OF(server_stream, struct exchange, request.server_stream);
}

static void update(struct server_stream *server_stream)
{
    struct peer *peer = exchange_of(server_stream)->http1->peer;
    peer->wake(peer);
}

static void abort_response(struct server_stream *server_stream)
{
    exchange_of(server_stream)->http1->is_broken = true;
    update(server_stream);
}

static void destroy(struct server_stream *server_stream)
{
    struct exchange *exchange = exchange_of(server_stream);
    http1_request_release(&exchange->request);
    recycler_give(exchange);
}

static const struct transport transport = {false, update, abort_response, destroy};

static bool begin_round(struct http1 *http1)
{
    struct exchange *exchange = http1->exchange = recycler_take(sizeof *exchange);
    if (!exchange)
        return false;
    *exchange = (struct exchange){.http1 = http1, .began_at = router_now(http1->peer->router)};
    stream_init(&exchange->request.server_stream, http1->peer, &transport);
    http1_request_init(&exchange->request);
    return true;
}

static void end_round(struct http1 *http1)
{
    struct exchange *exchange = http1->exchange;
    http1->exchange = NULL;
    if (exchange)
        stream_detach(&exchange->request.server_stream);
}

/* Requests */

/* Takes bytes up to the end of the current request, and advances `*at` past them. */
static bool read_request(struct http1 *http1, const uint8_t *data, size_t size, size_t *at)
{
    /* Some clients send an empty line after a body. */
    while (!http1->exchange && *at < size && (data[*at] == '\r' || data[*at] == '\n'))
        (*at)++;
    if (*at == size)
        return true;
    if (!http1->exchange && !begin_round(http1))
        return false;
    struct http1_request *request = &http1->exchange->request;
    *at += http1_request_read(request, data + *at, size - *at);
    http1->peer->greeted |= request->reading != READING_HEAD;
    if (request->reading == READING_FAILED)
        *at = size;
    return true;
}

static bool receive(void *self, const uint8_t *data, size_t size)
{
    struct http1 *http1 = self;
    if (http1->outcome != SESSION_OPEN)
        return true;
    size_t at = 0;
    return (http1->pipelined.size > 0 || read_request(http1, data, size, &at)) &&
           byte_buffer_append(&http1->pipelined, data + at, size - at, IGNORE_ERROR);
}

static bool read_pipelined(struct http1 *http1)
{
    struct byte_buffer *pipelined = &http1->pipelined;
    if (!read_request(http1, (uint8_t *)pipelined->data, pipelined->size, &http1->pipelined_at))
        return false;
    if (http1->pipelined_at == pipelined->size) {
        byte_buffer_free(pipelined);
        http1->pipelined_at = 0;
    }
    return true;
}

/* Responses */

static void add_string(struct write_vector *vector, const char *text)
{
    write_vector_add(vector, text, strlen(text), NULL);
}

static void write_head(struct exchange *exchange, struct write_vector *vector)
{
    const struct http1_request *request = &exchange->request;
    exchange->is_responding = true;
    /* HTTP/1.0 has no chunks, so there a body of unknown length ends with the connection. */
    const bool is_streaming =
        request->server_stream.is_streaming && !request->server_stream.is_head;
    exchange->is_chunked = is_streaming && !request->is_http10;
    exchange->is_last = (is_streaming && request->is_http10) || request->reading != READING_DONE ||
                        !request->keeps_alive || exchange->http1->ending != ENDING_NONE ||
                        exchange->http1->peer->surplus;

    struct fields fields = {0};
    int status = stream_describe(&exchange->request.server_stream, &fields);
    const char *reason = http_status_str((enum http_status)status);
    char line[STATUS_LINE_BYTES];
    snprintf(line, sizeof line, "HTTP/1.1 %d %s\r\n", status, reason[0] == '<' ? "" : reason);
    add_string(vector, line);
    for (size_t i = 0; i < fields.count; i++) {
        add_string(vector, fields.list[i].name);
        add_string(vector, ": ");
        add_string(vector, fields.list[i].value);
        add_string(vector, "\r\n");
    }
    if (exchange->is_chunked)
        add_string(vector, "transfer-encoding: chunked\r\n");
    if (exchange->is_last)
        add_string(vector, "connection: close\r\n");
    else if (request->is_http10)
        add_string(vector, "connection: keep-alive\r\n");
    add_string(vector, "\r\n");
}

/* Returns whether the whole response is in the write vector. */
static bool respond(struct exchange *exchange, struct write_vector *vector)
{
    struct server_stream *server_stream = &exchange->request.server_stream;
    bool owes_continue = server_stream->expects_continue && !exchange->has_continued &&
                         exchange->request.reading == READING_BODY && !exchange->request.is_http10;
    if (!stream_can_respond(server_stream)) {
        if (owes_continue && write_vector_reserve(vector, STATUS_LINE_BYTES)) {
            add_string(vector, "HTTP/1.1 100 Continue\r\n\r\n");
            exchange->has_continued = true;
        }
        return false;
    }
    /* Values that echo the request are the only long ones. */
    if (!exchange->is_responding &&
        !write_vector_reserve(vector, server_stream->head.text.size + 1024))
        return false;
    if (!exchange->is_responding)
        write_head(exchange, vector);
    while (server_stream->unsent_bytes > 0) {
        size_t size = MIN(server_stream->unsent_bytes, SEND_STEP_BYTES);
        /* The framing of a chunk can add a part at each end. */
        if (!write_vector_reserve(vector, size + (exchange->is_chunked ? CHUNK_ROOM_BYTES : 0)))
            return false;
        if (exchange->is_chunked) {
            char length[STATUS_LINE_BYTES];
            snprintf(length, sizeof length, "%zx\r\n", size);
            add_string(vector, length);
        }
        stream_send(server_stream, vector, size);
        if (exchange->is_chunked)
            add_string(vector, "\r\n");
    }
    if (!server_stream->decided || !exchange->is_chunked)
        return server_stream->decided;
    if (!write_vector_reserve(vector, STATUS_LINE_BYTES))
        return false;
    add_string(vector, "0\r\n\r\n");
    return true;
}

static bool produce(void *self, struct write_vector *vector)
{
    struct http1 *http1 = self;
    while (!http1->is_broken && http1->exchange && respond(http1->exchange, vector)) {
        bool has_more_input = http1->exchange->request.reading != READING_DONE;
        if (http1->exchange->is_last)
            http1->outcome = has_more_input ? SESSION_CUT_SHORT : SESSION_FINISHED;
        end_round(http1);
        if (http1->outcome == SESSION_OPEN && !read_pipelined(http1))
            return false;
    }
    return !http1->is_broken;
}

/* The connection */

static void *open_session(struct peer *peer)
{
    struct http1 *http1 = calloc(1, sizeof *http1);
    if (http1)
        http1->peer = peer;
    return http1;
}

static void close_session(void *self)
{
    struct http1 *http1 = self;
    end_round(http1);
    byte_buffer_free(&http1->pipelined);
    free(http1);
}

static enum session_state state(void *self)
{
    const struct http1 *http1 = self;
    if (http1->outcome != SESSION_OPEN)
        return http1->outcome;
    if (!http1->exchange && http1->ending == ENDING_ENFORCED)
        return SESSION_FINISHED;
    if (http1->exchange && stream_awaits_disk(&http1->exchange->request.server_stream))
        return SESSION_BACKLOGGED;
    return http1->pipelined.size > MAX_PIPELINED_BYTES ? SESSION_BACKLOGGED : SESSION_OPEN;
}

/* The only way to announce an end is in the next response. */
static void end(void *self, enum session_ending ending)
{
    struct http1 *http1 = self;
    http1->ending = MAX(http1->ending, ending);
}

static bool check_time(void *self, bool is_writing)
{
    struct http1 *http1 = self;
    struct exchange *exchange = http1->exchange;
    if (!exchange)
        return true;
    struct router *router = http1->peer->router;
    if (exchange->request.reading == READING_HEAD &&
        has_waited(router, exchange->began_at, limits.handshake_ns)) {
        struct error err;
        error_set(&err, ERR_DEADLINE, "the headers took over %g s (--handshake-timeout)",
                  (double)limits.handshake_ns / 1e9);
        router_count(router, REFUSAL_TIMEOUT);
        http1_request_fail(&exchange->request, HTTP_STATUS_REQUEST_TIMEOUT, &err);
    }
    stream_check_progress(&exchange->request.server_stream, is_writing);
    return true;
}

const struct protocol http1_protocol = {
    open_session, close_session, receive, produce, state, end, check_time,
};

/* A call on an HTTP/2 stream. */
#include "net/http2/stream.h"

#include <stdlib.h>
#include <string.h>

#include "base/limit.h"
#include "net/io/recycler.h"

enum {
    FRAME_HEADER_BYTES = 9,
    /* What HTTP/2 adds for each field when it measures a header list. */
    FIELD_OVERHEAD_BYTES = 32,
    /* A reset frees its stream at once, while the service may still hold the call. */
    ABANDONED_CALLS_PER_STREAM = 4,
    HTTP_TOO_MANY_HEADERS = 431,
};

static struct http2_stream *stream_of(struct server_stream *server_stream)
{
    return CONTAINER_OF(server_stream, struct http2_stream, server_stream);
}

static struct http2_stream *find_stream(nghttp2_session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session, id);
}

/* The response */

/* `name` must be static. nghttp2 copies the value. */
static nghttp2_nv pair_of(const char *name, const char *value)
{
    return (nghttp2_nv){
        (uint8_t *)name,
        (uint8_t *)value,
        strlen(name),
        strlen(value),
        NGHTTP2_NV_FLAG_NO_COPY_NAME,
    };
}

static void pair_all(const struct fields *fields, nghttp2_nv *pairs)
{
    for (size_t i = 0; i < fields->count; i++)
        pairs[i] = pair_of(fields->list[i].name, fields->list[i].value);
}

static bool submit_trailers(nghttp2_session *session, int32_t id,
                            const struct server_stream *server_stream)
{
    struct fields fields = {0};
    nghttp2_nv pairs[MAX_RESPONSE_FIELDS];
    stream_describe_status(server_stream, &fields);
    pair_all(&fields, pairs);
    return nghttp2_submit_trailer(session, id, pairs, fields.count) == 0;
}

static void reset(struct http2_stream *stream, uint32_t code)
{
    struct http2 *http2 = stream->http2;
    if (nghttp2_submit_rst_stream(http2->session, NGHTTP2_FLAG_NONE, stream->id, code) != 0)
        nghttp2_session_terminate_session(http2->session, NGHTTP2_INTERNAL_ERROR);
    http2->peer->wake(http2->peer);
}

/* Only sizes the next DATA frame: on_send_data adds its bytes. */
static ssize_t on_read_data(nghttp2_session *session, int32_t id,
                            uint8_t *buffer, // NOLINT(readability-non-const-parameter)
                            size_t limit, uint32_t *flags, nghttp2_data_source *source, void *user)
{
    (void)buffer, (void)user;
    const struct server_stream *server_stream = source->ptr;
    if (server_stream->is_aborted)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    size_t size = MIN(limit, server_stream->unsent_bytes);
    if (server_stream->decided && size == server_stream->unsent_bytes) {
        *flags |= NGHTTP2_DATA_FLAG_EOF;
        if (server_stream->dialect == DIALECT_GRPC) {
            *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
            if (!submit_trailers(session, id, server_stream))
                return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
        }
    } else if (size == 0) {
        return NGHTTP2_ERR_DEFERRED;
    }
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    return (ssize_t)size;
}

static int on_send_data(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header,
                        size_t size, nghttp2_data_source *source, void *user)
{
    (void)session, (void)frame;
    struct http2 *http2 = user;
    /* The frame may have been sized before its reply was evicted. */
    if (((const struct server_stream *)source->ptr)->is_aborted)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    if (!write_vector_reserve(http2->vector, FRAME_HEADER_BYTES + size))
        return NGHTTP2_ERR_WOULDBLOCK;
    write_vector_add(http2->vector, header, FRAME_HEADER_BYTES, NULL);
    stream_send(source->ptr, http2->vector, size);
    return 0;
}

static int begin_response(struct http2_stream *stream)
{
    struct server_stream *server_stream = &stream->server_stream;
    struct fields fields = {0};
    int status = stream_describe(server_stream, &fields);
    bool has_body =
        server_stream->unsent_bytes > 0 || (!server_stream->decided && !server_stream->is_head);
    if (!has_body && server_stream->dialect == DIALECT_GRPC)
        stream_describe_status(server_stream, &fields);

    char digits[] = {(char)('0' + status / 100), (char)('0' + status / 10 % 10),
                     (char)('0' + status % 10), '\0'};
    nghttp2_nv pairs[1 + MAX_RESPONSE_FIELDS];
    pairs[0] = pair_of(":status", digits);
    pair_all(&fields, pairs + 1);
    nghttp2_data_provider body = {.source.ptr = server_stream, .read_callback = on_read_data};
    stream->responding = true;
    return nghttp2_submit_response(stream->http2->session, stream->id, pairs, 1 + fields.count,
                                   has_body ? &body : NULL);
}

static void update(struct server_stream *server_stream)
{
    struct http2_stream *stream = stream_of(server_stream);
    struct http2 *http2 = stream->http2;
    int status = 0;
    if (stream->responding)
        status = nghttp2_session_resume_data(http2->session, stream->id);
    else if (stream->has_headers && stream_can_respond(server_stream))
        status = begin_response(stream);
    if (nghttp2_is_fatal(status))
        reset(stream, NGHTTP2_INTERNAL_ERROR);
    http2->peer->wake(http2->peer);
}

static void abort_response(struct server_stream *server_stream)
{
    /* gRPC clients map ENHANCE_YOUR_CALM to RESOURCE_EXHAUSTED. */
    reset(stream_of(server_stream),
          server_stream->status.code == ERR_EXHAUSTED ? NGHTTP2_ENHANCE_YOUR_CALM : NGHTTP2_CANCEL);
}

void http2_stream_on_response_sent(struct http2 *http2, int32_t id)
{
    struct http2_stream *stream = find_stream(http2->session, id);
    /* The rest of the request is of no use, so ask the client to stop sending it. curl would drop
     * the response for that, so other requests are discarded until they end or count as stalled. */
    if (stream && !stream->input_ended && stream->server_stream.dialect == DIALECT_GRPC)
        reset(stream, NGHTTP2_NO_ERROR);
}

/* A stream's life */

void http2_free_if_unused(struct http2 *http2)
{
    if (!http2->session && TAILQ_EMPTY(&http2->streams))
        free(http2);
}

static void destroy(struct server_stream *server_stream)
{
    struct http2_stream *stream = stream_of(server_stream);
    struct http2 *http2 = stream->http2;
    TAILQ_REMOVE(&http2->streams, stream, link);
    http2->abandoned_count -= stream->abandoned;
    /* Its memory may be what others were waiting for. */
    if (http2->owes_window)
        http2->peer->wake(http2->peer);
    http2_free_if_unused(http2);
    recycler_give(stream);
}

static const struct transport transport = {true, update, abort_response, destroy};

static bool is_request(const nghttp2_frame *frame)
{
    return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *user)
{
    struct http2 *http2 = user;
    if (!is_request(frame))
        return 0;
    struct http2_stream *stream = recycler_take(sizeof *stream);
    if (!stream)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    *stream = (struct http2_stream){.http2 = http2, .id = frame->hd.stream_id};
    stream_init(&stream->server_stream, http2->peer, &transport);
    TAILQ_INSERT_TAIL(&http2->streams, stream, link);
    nghttp2_session_set_stream_user_data(session, stream->id, stream);
    http2->header_bytes = 0;
    http2->lost_header = false;
    return 0;
}

void http2_stream_close(struct http2_stream *stream)
{
    stream->closed = true;
    stream->abandoned = stream->server_stream.pending_count > 0;
    stream->http2->abandoned_count += stream->abandoned;
    stream_detach(&stream->server_stream);
}

static int on_stream_close(nghttp2_session *session, int32_t id, uint32_t code, void *user)
{
    (void)code, (void)user;
    struct http2_stream *stream = find_stream(session, id);
    if (stream)
        http2_stream_close(stream);
    return 0;
}

/* The request */

/* nghttp2 has checked the field's characters and that no pseudo-header repeats. It does not enforce
 * the size that it advertises. */
static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *user)
{
    (void)flags;
    struct http2 *http2 = user;
    struct http2_stream *stream = find_stream(session, frame->hd.stream_id);
    if (!stream || !is_request(frame))
        return 0;
    http2->header_bytes += name_size + value_size + FIELD_OVERHEAD_BYTES;
    /* A few bytes of HPACK can repeat a large field without end. */
    if (http2->header_bytes > (size_t)16 * HEAD_MAX_BYTES)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    /* What fits is kept even so, since the content type decides the form of the refusal. */
    struct head *head = &stream->server_stream.head;
    struct error ignored; /* IGNORE_ERROR would clear 2 KiB for each field */
    if (head->text.size + name_size + value_size < HEAD_MAX_BYTES)
        http2->lost_header |= !head_add(head, (const char *)name, name_size, (const char *)value,
                                        value_size, &ignored);
    return 0;
}

static bool check_stream(const struct http2 *http2, struct error *err)
{
    if (http2->header_bytes > HEAD_MAX_BYTES)
        return fail(err, ERR_EXHAUSTED, "the headers are over the limit of %d bytes",
                    HEAD_MAX_BYTES);
    if (http2->lost_header)
        return fail(err, ERR_EXHAUSTED, "no room for the headers (--max-memory)");
    if (http2->abandoned_count / ABANDONED_CALLS_PER_STREAM >= limits.streams)
        return fail(err, ERR_EXHAUSTED,
                    "this connection has %zu cancelled calls that are still queued or running "
                    "(--max-streams)",
                    http2->abandoned_count);
    return true;
}

static void end_headers(struct http2_stream *stream, bool has_body)
{
    struct http2 *http2 = stream->http2;
    struct server_stream *server_stream = &stream->server_stream;
    struct error err;
    if (check_stream(http2, &err)) {
        struct known_headers headers;
        head_find_known(&server_stream->head, &headers);
        stream_begin(server_stream, &headers);
    } else {
        stream_reject(server_stream,
                      http2->header_bytes > HEAD_MAX_BYTES ? HTTP_TOO_MANY_HEADERS : 0, &err);
    }
    stream->has_headers = true;
    if (server_stream->decided) {
        update(server_stream);
    } else if (server_stream->expects_continue && has_body) {
        nghttp2_nv status = pair_of(":status", "100");
        nghttp2_submit_headers(http2->session, NGHTTP2_FLAG_NONE, stream->id, NULL, &status, 1,
                               NULL);
    }
}

void http2_stream_on_frame(struct http2 *http2, const nghttp2_frame *frame)
{
    struct http2_stream *stream = find_stream(http2->session, frame->hd.stream_id);
    if (!stream)
        return;
    stream->input_ended = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (is_request(frame))
        end_headers(stream, !stream->input_ended);
    if (stream->input_ended)
        stream_end_input(&stream->server_stream);
    /* A request that came in one frame, as most do, needs no window update. */
    http2->owes_window |=
        stream->input_ended ? stream_is_holding(&stream->server_stream) : stream->owed_window > 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *user)
{
    (void)flags, (void)user;
    if (nghttp2_session_consume_connection(session, size) != 0)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    struct http2_stream *stream = find_stream(session, id);
    if (stream) {
        stream->owed_window += size;
        stream_receive(&stream->server_stream, data, size);
    }
    return 0;
}

void http2_stream_set_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, on_send_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
}

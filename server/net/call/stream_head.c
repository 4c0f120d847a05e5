/* Routes a request by its headers, or refuses it. None of the body is kept until then. */
#include <stdlib.h>
#include <string.h>

#include "base/budget.h"
#include "base/limit.h"
#include "net/access/browser.h"
#include "net/call/stream_parts.h"

enum {
    /* About what a call takes besides its state and its messages. */
    CALL_BYTES = 2048,
    /* A probe may exceed the memory budget if its connection has at most this many open calls. */
    MAX_SPARED_CALLS = 8,
    /* Other calls that need no token may together take 1/OPEN_SHARE of the budget. */
    OPEN_SHARE = 16,
};

static enum dialect dialect_of(const char *content_type)
{
    static const struct {
        const char *type;
        enum dialect dialect;
    } types[] = {
        {"application/grpc", DIALECT_GRPC},
        {"application/grpc+proto", DIALECT_GRPC},
        {"application/grpc-web", DIALECT_WEB},
        {"application/grpc-web+proto", DIALECT_WEB},
        {"application/grpc-web-text", DIALECT_WEB_TEXT},
        {"application/grpc-web-text+proto", DIALECT_WEB_TEXT},
    };
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (header_has_type(content_type, types[i].type))
            return types[i].dialect;
    return DIALECT_HTTP;
}

/* A request that is not a POST, or is gRPC without HTTP/2, is answered in plain HTTP. */
static void choose_dialect(struct server_stream *stream, const struct known_headers *headers)
{
    enum dialect dialect = dialect_of(headers->content_type);
    const char *verb = headers->verb ? headers->verb : "";
    if (strcmp(verb, "POST") != 0 || (dialect == DIALECT_GRPC && !stream->transport->is_http2))
        dialect = DIALECT_HTTP;
    stream->dialect = dialect;
    stream->is_head = strcmp(verb, "HEAD") == 0;
    stream->replies_in_text =
        dialect == DIALECT_WEB_TEXT ||
        (dialect == DIALECT_WEB && header_lists(headers->accept, "application/grpc-web-text"));
}

void stream_reject(struct server_stream *stream, int http_status, const struct error *err)
{
    if (stream->decided)
        return;
    struct known_headers headers;
    head_find_known(&stream->head, &headers);
    if (!stream->method)
        choose_dialect(stream, &headers);
    stream_decide(stream, http_status, err->code, err->message);
}

static bool check_headers(struct server_stream *stream, const struct known_headers *headers)
{
    if (!headers->verb || !headers->path)
        return stream_fail(stream, 0, ERR_INVALID, "the request has no path");
    if (headers->repeated)
        return stream_fail(stream, 0, ERR_INVALID, "the header %s came more than once",
                           headers->repeated);
    struct error err;
    if (!policy_check_origin(&stream->router->policy, headers, &err))
        return stream_refuse(stream, REFUSAL_BROWSER, &err);
    stream->origin = headers->origin;
    return true;
}

/* Routing */

static bool find_method(struct server_stream *stream, const char *path)
{
    const struct method *method = router_find_method(stream->router, path);
    if (!method)
        return stream_fail(stream, 0, ERR_UNSUPPORTED, "there is no method %s", path);
    if (stream->dialect != DIALECT_GRPC && (method->call_per_message || method->endless))
        return stream_fail(stream, 0, ERR_UNSUPPORTED,
                           "%s is a stream, which needs gRPC and not gRPC-Web", method->name);
    stream->method = method;
    return true;
}

static bool fail_wrong_verb(struct server_stream *stream, const struct known_headers *headers,
                            const char *expected)
{
    stream->allowed_verb = strcmp(expected, "GET") == 0 ? "GET, HEAD" : expected;
    return stream_fail(stream, HTTP_WRONG_VERB, ERR_UNSUPPORTED, "%s takes %s, not %s",
                       headers->path, expected, headers->verb);
}

static bool fail_without_route(struct server_stream *stream, const struct known_headers *headers)
{
    if (!router_find_method(stream->router, headers->path))
        return stream_fail(stream, HTTP_NOT_FOUND, ERR_NOT_FOUND, "there is nothing at %s",
                           headers->path);
    if (strcmp(headers->verb, "POST") != 0)
        return fail_wrong_verb(stream, headers, "POST");
    if (dialect_of(headers->content_type) == DIALECT_GRPC)
        return stream_fail(stream, HTTP_WRONG_VERSION, ERR_UNSUPPORTED,
                           "gRPC needs HTTP/2; over HTTP/1.1 use gRPC-Web");
    return stream_fail(stream, HTTP_WRONG_TYPE, ERR_UNSUPPORTED,
                       "expected the content-type application/grpc or application/grpc-web");
}

static bool keep_captures(struct server_stream *stream, const struct route_match *match,
                          struct error *err)
{
    size_t size = 0;
    for (size_t i = 0; i < MAX_CAPTURES; i++)
        size += match->captures[i].size + 1;
    char *text = stream->captures = malloc(size);
    if (!text)
        return fail_memory(err);
    for (size_t i = 0; i < MAX_CAPTURES; i++) {
        if (!capture_decode(match->captures[i], text, err))
            return false;
        stream->own.call.captures[i] = text;
        text += match->captures[i].size + 1;
    }
    return true;
}

static bool find_route(struct server_stream *stream, const struct known_headers *headers)
{
    struct route_match match = router_find_route(stream->router, headers->verb, headers->path);
    if (!match.route)
        return match.other_verb ? fail_wrong_verb(stream, headers, match.other_verb)
                                : fail_without_route(stream, headers);
    struct error err;
    if (!keep_captures(stream, &match, &err))
        return stream_fail(stream, 0, err.code, "%s", err.message);
    stream->method = &match.route->method;
    return true;
}

/* Admission */

static bool check_access(struct server_stream *stream, const struct known_headers *headers)
{
    struct policy *policy = &stream->router->policy;
    struct channel channel = stream->peer->channel;
    stream->rights = policy_rights(policy, channel, headers);
    if (stream->method->access == ACCESS_OPEN)
        return true;
    struct error err;
    if (!rights_check(stream->rights, stream->method->access, &err))
        return stream_refuse(stream,
                             stream->rights.lack == LACKS_TLS ? REFUSAL_TLS : REFUSAL_ACCESS, &err);
    return stream->transport->is_http2 || policy_check_host(policy, channel, headers, &err) ||
           stream_refuse(stream, REFUSAL_BROWSER, &err);
}

static bool take_open_share(struct server_stream *stream, size_t charge, struct error *err)
{
    if (stream->method->access != ACCESS_OPEN)
        return true;
    size_t most = charge + stream->head.text.capacity + stream->method->max_message_size;
    if (stream->router->open_bytes + most > limits.memory_bytes / OPEN_SHARE)
        return fail(err, ERR_EXHAUSTED,
                    "too many health calls are open: they may take 1/%d of %zu MiB (--max-memory)",
                    OPEN_SHARE, limits.memory_bytes >> 20);
    stream->open_charge = most;
    stream->router->open_bytes += most;
    return true;
}

static bool check_room(struct server_stream *stream)
{
    const struct method *method = stream->method;
    bool is_probe = method->is_probe || (method->access == ACCESS_OPEN && !method->endless);
    struct error err;
    if (stream->peer->surplus && !is_probe) {
        error_set(&err, ERR_UNAVAILABLE,
                  "the server has as many connections as it takes (--max-connections, or its "
                  "limit of open files)");
        return stream_refuse(stream, REFUSAL_CONNECTIONS, &err);
    }
    size_t charge = CALL_BYTES + method->state_size;
    if (is_probe && stream->peer->open_calls <= MAX_SPARED_CALLS) {
        /* Try budget_take first, as that evicts clients that leave their replies unread. */
        if (!budget_take(charge, &err))
            budget_add(charge);
    } else if (!take_open_share(stream, charge, &err) || !budget_take(charge, &err)) {
        return stream_refuse(stream, REFUSAL_MEMORY, &err);
    }
    stream->charge = charge;
    stream->own.call.method = method;
    stream->own.call.context = stream->router->context;
    return method->call_per_message || pending_call_open(&stream->own, stream, &err) ||
           stream_refuse(stream, REFUSAL_MEMORY, &err);
}

/* Size limit, compression and deadline */

static size_t max_message_size(const struct method *method)
{
    size_t size = MIN(limits.message_bytes, (size_t)MESSAGE_MAX_BYTES);
    return method->max_message_size > 0 ? MIN(method->max_message_size, size) : size;
}

static bool begin_grpc(struct server_stream *stream, const struct known_headers *headers)
{
    /* Every client says that it accepts compression, but it costs more than it saves on a fast
     * network. So only those that use it get it. */
    enum compression used;
    struct error ignored;
    stream->deframer.encoding = headers->grpc_encoding;
    if (compression_parse(headers->grpc_encoding, &used, &ignored) && used != COMPRESSION_NONE &&
        header_lists(headers->grpc_accept_encoding, compression_name(used)))
        stream->reply_compression = used;

    if (!headers->grpc_timeout)
        return true;
    int64_t timeout;
    if (!grpc_parse_timeout(headers->grpc_timeout, &timeout))
        return stream_fail(stream, 0, ERR_INTERNAL,
                           "grpc-timeout is \"%s\"; expected 1 to 8 digits and one of H M S m u n",
                           headers->grpc_timeout);
    stream_set_deadline(stream, timeout);
    return true;
}

static bool begin_http(struct server_stream *stream, const struct known_headers *headers)
{
    if (header_lists(headers->accept_encoding, "gzip"))
        stream->reply_compression = COMPRESSION_GZIP;
    else if (header_lists(headers->accept_encoding, "deflate"))
        stream->reply_compression = COMPRESSION_DEFLATE;
    return input_begin_body(stream, headers);
}

void stream_begin(struct server_stream *stream, const struct known_headers *headers)
{
    if (stream->decided)
        return;
    choose_dialect(stream, headers);
    if (!check_headers(stream, headers))
        return;
    if (headers->origin && strcmp(headers->verb, "OPTIONS") == 0) {
        stream->is_preflight = true;
        stream_decide(stream, HTTP_NO_CONTENT, ERR_NONE, NULL);
        return;
    }
    bool is_http = stream->dialect == DIALECT_HTTP;
    if (!(is_http ? find_route(stream, headers) : find_method(stream, headers->path)) ||
        !check_access(stream, headers) || !check_room(stream))
        return;
    stream->deframer.max_size = max_message_size(stream->method);
    if (is_http ? begin_http(stream, headers) : begin_grpc(stream, headers))
        stream->expects_continue = header_lists(headers->expect, "100-continue");
    stream_count_held(stream);
}

/* From a request's bytes to the service: framing, inflating, storing, and waiting for room. */
#include <stdlib.h>

#include "base/budget.h"
#include "base/limit.h"
#include "net/call/stream_parts.h"

enum {
    /* A stream's next message waits while this much is outstanding. */
    MAX_PENDING_CALLS = 128,
    MAX_UNSENT_BYTES = 1 << 20,
    /* The loop itself inflates a message only if both forms are this small. */
    QUICK_INFLATE_BYTES = 8 << 10,
    TEXT_STEP_BYTES = 16 << 10,
    /* Messages up to this size are exempt from the limit on unfinished requests. */
    PASSING_BYTES = 64 << 10,
};

static bool fail_input(struct server_stream *stream, bool is_oversized, const struct error *err)
{
    if (err->code == ERR_EXHAUSTED)
        return stream_refuse(stream, is_oversized ? REFUSAL_SIZE : REFUSAL_MEMORY, err);
    /* What cannot be decoded is INTERNAL in gRPC's terms. */
    bool is_grpc = stream->dialect != DIALECT_HTTP;
    stream_decide(stream, 0, is_grpc && err->code == ERR_INVALID ? ERR_INTERNAL : err->code,
                  err->message);
    return false;
}

/* Takes up the input again after a background job. This may free `stream`. */
static void go_on(struct server_stream *stream)
{
    stream_resume(stream);
    if (!stream->decided)
        stream->transport->update(stream);
    stream_destroy_if_unused(stream);
}

/* Storing */

static void store(struct background_job *job)
{
    struct call *call = &CONTAINER_OF(job, struct storer, job)->stream->own.call;
    call->method->store(call);
}

static void on_stored(struct background_job *job)
{
    struct server_stream *stream = CONTAINER_OF(job, struct storer, job)->stream;
    stream->is_storing = false;
    go_on(stream);
}

static void start_storing(struct server_stream *stream)
{
    stream->own.call.needs_store = false;
    if (!stream->storer)
        stream->storer = malloc(sizeof *stream->storer);
    if (stream->storer)
        storer_start(stream, store, on_stored);
    else
        stream_decide(stream, HTTP_UNAVAILABLE, ERR_EXHAUSTED, "out of memory");
}

/* Handing over */

/* Ends the call and returns false if a reload has revoked its rights since it began. */
static bool stream_keeps_rights(struct server_stream *stream)
{
    struct policy *policy = &stream->router->policy;
    if (!policy_has_changed(policy, stream->rights) || stream->method->access == ACCESS_OPEN)
        return true;
    struct known_headers headers;
    head_find_known(&stream->head, &headers);
    struct rights rights = policy_rights(policy, stream->peer->channel, &headers);
    struct error err;
    return rights_check(rights, stream->rights.access, &err) ||
           stream_refuse(stream, REFUSAL_ACCESS, &err);
}

static void hand_over(struct server_stream *stream, struct message *message)
{
    const struct method *method = stream->method;
    struct error err;
    if (method->call_per_message) {
        if (stream_keeps_rights(stream) && !pending_call_start_for_message(stream, message, &err))
            stream_refuse(stream, REFUSAL_MEMORY, &err);
    } else if (!method->receive) {
        stream->own.call.request = message_move(message);
    } else if (!method->receive(&stream->own.call, message, &err)) {
        stream_decide(stream, 0, err.code, err.message);
    } else if (stream->own.call.needs_store) {
        start_storing(stream);
    }
    message_free(message);
}

static void hand_over_end(struct server_stream *stream)
{
    if (!stream->method->call_per_message) {
        stream->input_handed_over = true;
        if (stream_keeps_rights(stream))
            pending_call_start(&stream->own);
    } else if (stream->pending_count == 0 && stream->input == INPUT_CUT_BY_DRAIN) {
        stream_decide(stream, 0, ERR_UNAVAILABLE, "the server is stopping");
    } else if (stream->pending_count == 0) {
        stream_decide(stream, 0, ERR_NONE, NULL);
    }
}

static bool has_room(const struct server_stream *stream)
{
    return !stream->inflater && !stream->is_storing &&
           (!stream->method->call_per_message ||
            (stream->pending_count < MAX_PENDING_CALLS &&
             stream->unsent_bytes + stream->early_reply_bytes < MAX_UNSENT_BYTES));
}

/* Inflating */

static void on_inflated(struct inflater *inflater)
{
    struct server_stream *stream = inflater->context;
    if (!stream->decided && inflater->outcome == INFLATION_DONE)
        hand_over(stream, &inflater->message);
    else if (!stream->decided)
        fail_input(stream, inflater->outcome == INFLATION_TOO_LARGE, &inflater->err);
    input_free_inflater(stream, inflater);
    go_on(stream);
}

static enum priority peek_priority(struct server_stream *stream, const struct message *message,
                                   bool is_compressed)
{
    const struct method *method = stream->method;
    if (!method->peek_priority)
        return PRIORITY_NORMAL;
    if (!is_compressed)
        return method->peek_priority(&stream->own.call, message->data, message->size);
    uint8_t start[QUICK_INFLATE_BYTES];
    const size_t size = inflate_start(message, start, sizeof start);
    return method->peek_priority(&stream->own.call, start, size);
}

static void inflate_and_hand_over(struct server_stream *stream, struct message *message)
{
    size_t limit = stream->deframer.max_size;
    if (message->size <= QUICK_INFLATE_BYTES &&
        inflate_message(message, MIN(limit, QUICK_INFLATE_BYTES), IGNORE_ERROR) == INFLATION_DONE) {
        hand_over(stream, message);
        return;
    }
    struct inflater *inflater = malloc(sizeof *inflater);
    if (!inflater) {
        message_free(message);
        stream_decide(stream, HTTP_UNAVAILABLE, ERR_EXHAUSTED, "out of memory");
        return;
    }
    const enum priority priority = peek_priority(stream, message, true);
    stream->compressed_bytes = message->size;
    *inflater = (struct inflater){message_move(message), limit, priority, on_inflated, stream};
    stream->inflater = inflater;
    inflater_start(&stream->router->background, router_loop(stream->router), inflater);
}

/* Waiting */

static void pass_on(struct server_stream *stream, struct arrival *arrival)
{
    if (arrival->is_compressed)
        inflate_and_hand_over(stream, &arrival->message);
    else
        hand_over(stream, &arrival->message);
}

static bool hold(struct server_stream *stream, const struct arrival *arrival, struct error *err)
{
    if (!budget_take(ARRIVAL_BYTES, err))
        return false;
    struct arrival *held = malloc(sizeof *held);
    if (!held) {
        budget_release(ARRIVAL_BYTES);
        return fail_memory(err);
    }
    *held = *arrival;
    *(stream->first_arrival ? &stream->last_arrival->next : &stream->first_arrival) = held;
    stream->last_arrival = held;
    stream->request_bytes += held->message.size;
    stream->waiting_bytes += held->message.size;
    return true;
}

static void arrive(struct server_stream *stream, struct message message, bool is_compressed)
{
    struct arrival arrival = {.message = message, .is_compressed = is_compressed};
    struct error err;
    stream->has_request = true;
    stream->has_priority = false;
    if (!stream->first_arrival && has_room(stream)) {
        pass_on(stream, &arrival);
    } else if (!hold(stream, &arrival, &err)) {
        message_free(&arrival.message);
        stream_refuse(stream, REFUSAL_MEMORY, &err);
    }
}

void stream_resume(struct server_stream *stream)
{
    while (stream->first_arrival && has_room(stream)) {
        struct arrival arrival = input_take_held(stream);
        pass_on(stream, &arrival);
    }
    if (!stream->decided && stream->input != INPUT_OPEN && !stream->input_handed_over &&
        !stream->first_arrival && !stream->inflater && !stream->is_storing)
        hand_over_end(stream);
    stream_count_held(stream);
}

/* Framing */

static bool takes_one_message(const struct method *method)
{
    return !method->receive && !method->call_per_message;
}

static bool read_messages(struct server_stream *stream, const uint8_t *data, size_t size,
                          struct error *err)
{
    struct deframer *deframer = &stream->deframer;
    while (size > 0 && !stream->decided) {
        if (stream->has_request && takes_one_message(stream->method))
            return fail(err, ERR_UNSUPPORTED, "%s takes one message, but more came",
                        stream->method->name);
        if (!deframer_feed(deframer, &data, &size, err))
            return false;
        struct message message;
        if (deframer_take(deframer, &message))
            arrive(stream, message, deframer_is_compressed(deframer));
    }
    return true;
}

static bool read_text(struct server_stream *stream, const uint8_t *text, size_t size,
                      struct error *err)
{
    for (size_t at = 0; at < size; at += TEXT_STEP_BYTES) {
        uint8_t bytes[TEXT_STEP_BYTES + 2];
        size_t count = MIN(size - at, TEXT_STEP_BYTES);
        if (!web_decode_text(&stream->web_decoder, text + at, &count, bytes, err) ||
            !read_messages(stream, bytes, count, err))
            return false;
    }
    return true;
}

bool input_begin_body(struct server_stream *stream, const struct known_headers *headers)
{
    struct error err;
    enum compression compression;
    if (!compression_parse(headers->content_encoding, &compression, &err))
        return stream_fail(stream, HTTP_WRONG_TYPE, err.code, "%s", err.message);
    stream->body_is_compressed = compression != COMPRESSION_NONE;

    /* The transport has checked the number, and lets no more bytes through than it says. */
    size_t size = MESSAGE_SIZE_UNKNOWN;
    if (headers->content_length) {
        size = strtoull(headers->content_length, NULL, 10);
        if (!message_check_size(size, stream->deframer.max_size, &err))
            return fail_input(stream, true, &err);
    }
    return message_begin(&stream->deframer.message, size, &err) || fail_input(stream, false, &err);
}

static bool read_body(struct deframer *deframer, const uint8_t *data, size_t size,
                      struct error *err)
{
    struct message *body = &deframer->message;
    if (size > message_missing(body))
        return fail(err, ERR_INVALID, "the body is longer than its content-length");
    deframer->oversized = !message_check_size(body->size + size, deframer->max_size, err);
    return !deframer->oversized && message_append(body, data, size, err);
}

static enum priority priority_of_input(const struct server_stream *stream)
{
    return stream->has_priority ? stream->priority : PRIORITY_NORMAL;
}

/* When memory is tight, reads a large message's priority from its first bytes. One that will not
 * fit is then refused before it evicts anybody. */
static bool check_rest_fits(struct server_stream *stream, struct error *err)
{
    const struct message *message = &stream->deframer.message;
    if (stream->has_priority || message->size < QUICK_INFLATE_BYTES)
        return true;
    const size_t rest = message->full_size == MESSAGE_SIZE_UNKNOWN ? 0 : message_missing(message);
    if (budget_used() + rest <= limits.memory_bytes / 2)
        return true;
    const bool is_compressed = stream->dialect == DIALECT_HTTP
                                   ? stream->body_is_compressed
                                   : deframer_is_compressed(&stream->deframer);
    stream->priority = peek_priority(stream, message, is_compressed);
    stream->has_priority = true;
    return budget_check(rest, stream->priority, err);
}

/* A client can keep an unfinished request for long, so together they may take half of the memory.
 * `added` bytes of this one have just come. */
static bool check_unfinished(const struct server_stream *stream, size_t added, struct error *err)
{
    struct holdings *all = &stream->router->held[INBOUND];
    const size_t share = limits.memory_bytes / 2;
    if (all->bytes <= share || stream->deframer.message.size <= PASSING_BYTES ||
        message_missing(&stream->deframer.message) == 0)
        return true;
    const struct stake claim = {priority_of_input(stream), stream->peer->held[INBOUND].bytes};
    if (eviction_request(&(struct shortage){claim, MIN(added, all->bytes - share), &all->holders}))
        return true;
    return fail(err, ERR_EXHAUSTED,
                "no room for %zu more bytes: requests that are still arriving hold %zu MiB, and "
                "may take half of %zu MiB (--max-memory)",
                added, all->bytes >> 20, limits.memory_bytes >> 20);
}

void stream_receive(struct server_stream *stream, const uint8_t *data, size_t size)
{
    if (stream->decided || stream->input != INPUT_OPEN)
        return;
    stream->progress_at = router_now(stream->router);
    stream->peer->held[INBOUND].moved_at = stream->progress_at;
    struct error err;
    bool is_sound;
    const enum priority outer_priority = budget_set_priority(priority_of_input(stream));
    if (stream->dialect == DIALECT_HTTP)
        is_sound = read_body(&stream->deframer, data, size, &err);
    else if (stream->dialect == DIALECT_WEB_TEXT)
        is_sound = read_text(stream, data, size, &err);
    else
        is_sound = read_messages(stream, data, size, &err);
    budget_set_priority(outer_priority);
    stream_count_held(stream);
    if (!is_sound || !check_rest_fits(stream, &err) || !check_unfinished(stream, size, &err))
        fail_input(stream, stream->deframer.oversized, &err);
}

void stream_end_input(struct server_stream *stream)
{
    if (stream->decided || stream->input != INPUT_OPEN)
        return;
    stream->input = INPUT_ENDED;
    if (stream->dialect == DIALECT_HTTP) {
        struct message body = message_move(&stream->deframer.message);
        message_finish(&body);
        arrive(stream, body, stream->body_is_compressed && body.size > 0);
    } else if (deframer_is_midway(&stream->deframer) || stream->web_decoder.count > 0) {
        stream_decide(stream, 0, ERR_INTERNAL, "the request ended in the middle of a message");
    } else if (takes_one_message(stream->method) && !stream->has_request) {
        stream_fail(stream, 0, ERR_UNSUPPORTED, "%s takes one message, but none came",
                    stream->method->name);
    }
    stream_resume(stream);
}

void stream_drain(struct server_stream *stream)
{
    if (stream->decided || !stream->method)
        return;
    if (stream->method->endless) {
        stream_decide(stream, 0, ERR_UNAVAILABLE, "the server is stopping");
    } else if (stream->method->call_per_message && stream->input == INPUT_OPEN) {
        stream->input = INPUT_CUT_BY_DRAIN;
        deframer_reset(&stream->deframer);
        stream_resume(stream);
    }
}

/* A call's life and its timers. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/budget.h"
#include "base/clock.h"
#include "base/limit.h"
#include "net/call/stream_parts.h"

void stream_init(struct server_stream *stream, struct peer *peer, const struct transport *transport)
{
    stream->peer = peer;
    stream->router = peer->router;
    stream->transport = transport;
    stream->progress_at = router_now(peer->router);
    peer->open_calls++;
    LIST_INSERT_HEAD(&peer->calls, stream, link);
}

/* Ending */

struct arrival input_take_held(struct server_stream *stream)
{
    struct arrival arrival = *stream->first_arrival;
    free(stream->first_arrival);
    stream->first_arrival = arrival.next;
    stream->request_bytes -= arrival.message.size;
    stream->waiting_bytes -= arrival.message.size;
    budget_release(ARRIVAL_BYTES);
    return arrival;
}

void input_free_inflater(struct server_stream *stream, struct inflater *inflater)
{
    stream->inflater = NULL;
    message_free(&inflater->message);
    free(inflater);
}

static void input_discard(struct server_stream *stream)
{
    deframer_reset(&stream->deframer);
    if (stream->inflater && inflater_cancel(stream->inflater))
        input_free_inflater(stream, stream->inflater);
    while (stream->first_arrival) {
        struct arrival arrival = input_take_held(stream);
        message_free(&arrival.message);
    }
}

static void stop_work(struct server_stream *stream)
{
    stream->decided = true;
    input_discard(stream);
    for (struct pending_call *pending = stream->first_pending; pending; pending = pending->next)
        pending_call_cancel(pending);
}

/* For a response that has begun and cannot be completed. */
static void cut_off(struct server_stream *stream)
{
    stop_work(stream);
    response_discard(stream);
    stream->is_aborted = true;
    stream_count_held(stream);
    stream->transport->abort(stream);
}

void stream_decide(struct server_stream *stream, int http_status, enum error_code code,
                   const char *text)
{
    if (stream->decided)
        return;
    /* Plain HTTP has its status at the start, and nowhere else. */
    if (stream->is_streaming && stream->dialect == DIALECT_HTTP && code != ERR_NONE) {
        if (stream->is_described) {
            cut_off(stream);
            return;
        }
        response_discard(stream);
        stream->is_streaming = false;
    }
    stop_work(stream);
    stream->progress_at = router_now(stream->router);
    response_conclude(stream, http_status, code, text);
    stream_count_held(stream);
    stream->transport->update(stream);
}

bool stream_fail(struct server_stream *stream, int http_status, enum error_code code,
                 const char *format, ...)
{
    char text[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    stream_decide(stream, http_status, code, text);
    return false;
}

bool stream_refuse(struct server_stream *stream, enum refusal refusal, const struct error *err)
{
    static const int http_statuses[REFUSAL_COUNT] = {
        [REFUSAL_CONNECTIONS] = HTTP_UNAVAILABLE, [REFUSAL_MEMORY] = HTTP_UNAVAILABLE,
        [REFUSAL_SIZE] = HTTP_TOO_LARGE,          [REFUSAL_TIMEOUT] = HTTP_TIMEOUT,
        [REFUSAL_TLS] = HTTP_BAD_REQUEST,
    };
    router_count(stream->router, refusal);
    stream_decide(stream, http_statuses[refusal], err->code, err->message);
    return false;
}

void stream_evict(struct server_stream *stream, enum direction direction)
{
    struct error err;
    error_set(&err, ERR_EXHAUSTED, "memory is short, and this connection held most in %s",
              direction == INBOUND ? "requests that it had not finished (--max-memory)"
                                   : "replies that it had not read (--max-memory)");
    if (direction == OUTBOUND && stream->is_described) {
        router_count(stream->router, REFUSAL_MEMORY);
        stream->status.code = ERR_EXHAUSTED;
        cut_off(stream);
        return;
    }
    /* The client has not been promised an answer yet, so it can still be told why none comes. */
    if (direction == OUTBOUND) {
        stop_work(stream);
        response_discard(stream);
        free(stream->status.text);
        stream->status.text = NULL;
        stream->decided = stream->is_answered = false;
    }
    stream_refuse(stream, REFUSAL_MEMORY, &err);
}

static void on_timer_closed(uv_handle_t *timer)
{
    struct server_stream *stream = timer->data;
    stream->transport->destroy(stream);
}

void storer_start(struct server_stream *stream, void (*run)(struct background_job *job),
                  void (*done)(struct background_job *job))
{
    *stream->storer = (struct storer){{PRIORITY_LOW, run, done}, stream};
    stream->is_storing = true;
    background_start(&stream->router->background, router_loop(stream->router),
                     &stream->storer->job);
}

static void release_stored(struct background_job *job)
{
    struct call *call = &CONTAINER_OF(job, struct storer, job)->stream->own.call;
    call->method->release(call);
}

static void on_released(struct background_job *job)
{
    struct server_stream *stream = CONTAINER_OF(job, struct storer, job)->stream;
    free(stream->storer);
    stream->storer = NULL;
    stream->is_storing = false;
    stream_destroy_if_unused(stream);
}

void stream_destroy_if_unused(struct server_stream *stream)
{
    if (stream->peer || stream->pending_count > 0 || stream->inflater || stream->is_storing)
        return;
    /* Deleting a large file takes about as long as writing it. */
    if (stream->storer) {
        storer_start(stream, release_stored, on_released);
        return;
    }
    pending_call_close(&stream->own);
    head_free(&stream->head);
    free(stream->captures);
    free(stream->status.text);
    budget_release(stream->charge);
    stream->router->open_bytes -= stream->open_charge;
    if (stream->has_timer)
        uv_close((uv_handle_t *)&stream->timer, on_timer_closed);
    else
        stream->transport->destroy(stream);
}

void stream_detach(struct server_stream *stream)
{
    struct peer *peer = stream->peer;
    peer->open_calls--;
    peer->last_call_at = router_now(stream->router);
    LIST_REMOVE(stream, link);
    for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++)
        peer_hold(peer, direction, &stream->held[direction], 0);
    stream->peer = NULL;
    stop_work(stream);
    response_discard(stream);
    if (stream->has_timer)
        uv_timer_stop(&stream->timer);
    stream_destroy_if_unused(stream);
}

/* Timers */

static void on_deadline(uv_timer_t *timer)
{
    struct server_stream *stream = timer->data;
    if (stream->unsent_bytes > 0)
        stream->transport->abort(stream);
    else
        stream_decide(stream, 0, ERR_DEADLINE, "the deadline passed");
}

void stream_set_deadline(struct server_stream *stream, int64_t timeout)
{
    int64_t now = clock_now();
    int64_t deadline;
    if (!checked_add(now, timeout, &deadline))
        return;
    stream->own.call.deadline = deadline;
    stream->has_timer = true;
    uv_timer_init(router_loop(stream->router), &stream->timer);
    stream->timer.data = stream;
    /* Timers count from the loop's clock, which lags, and they round down. */
    int64_t wait = deadline - MIN(now, router_now(stream->router));
    uv_timer_start(&stream->timer, on_deadline, (uint64_t)wait / NANOSECONDS_PER_MS + 2, 0);
}

void stream_check_progress(struct server_stream *stream, bool is_excused)
{
    bool awaits_reader = stream_awaits_reader(stream);
    if (is_excused || (!awaits_reader && !input_is_awaited(stream)))
        stream->progress_at = router_now(stream->router);
    if (!has_waited(stream->router, stream->progress_at, limits.stall_ns))
        return;
    if (awaits_reader) {
        router_count(stream->router, REFUSAL_TIMEOUT);
        stream->transport->abort(stream);
        return;
    }
    struct error err;
    error_set(&err, ERR_DEADLINE, "no more of the request came for %g s (--stall-timeout)",
              (double)limits.stall_ns / 1e9);
    stream_refuse(stream, REFUSAL_TIMEOUT, &err);
}

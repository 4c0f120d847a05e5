/* A call's life and its timers. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/budget.h"
#include "base/clock.h"
#include "base/limit.h"
#include "net/dispatch_parts.h"

void dispatch_init(struct dispatch *dispatch, struct peer *peer, const struct transport *transport)
{
    dispatch->peer = peer;
    dispatch->router = peer->router;
    dispatch->transport = transport;
    dispatch->progress_at = router_now(peer->router);
    peer->open_calls++;
}

/* Ending */

static void stop_work(struct dispatch *dispatch)
{
    dispatch->decided = true;
    input_discard(dispatch);
    for (struct errand *errand = dispatch->first_errand; errand; errand = errand->next)
        errand_cancel(errand);
}

void dispatch_decide(struct dispatch *dispatch, int http_status, enum error_code code,
                     const char *text)
{
    if (dispatch->decided)
        return;
    stop_work(dispatch);
    dispatch->progress_at = router_now(dispatch->router);
    response_conclude(dispatch, http_status, code, text);
    dispatch->transport->update(dispatch);
}

bool dispatch_fail(struct dispatch *dispatch, int http_status, enum error_code code,
                   const char *format, ...)
{
    char text[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    dispatch_decide(dispatch, http_status, code, text);
    return false;
}

bool dispatch_refuse(struct dispatch *dispatch, enum refusal refusal, const struct error *err)
{
    static const int http_statuses[REFUSAL_COUNT] = {
        [REFUSAL_CONNECTIONS] = HTTP_UNAVAILABLE, [REFUSAL_MEMORY] = HTTP_UNAVAILABLE,
        [REFUSAL_SIZE] = HTTP_TOO_LARGE,          [REFUSAL_TIMEOUT] = HTTP_TIMEOUT,
        [REFUSAL_TLS] = HTTP_BAD_REQUEST,
    };
    router_count(dispatch->router, refusal);
    dispatch_decide(dispatch, http_statuses[refusal], err->code, err->message);
    return false;
}

static void on_timer_closed(uv_handle_t *timer)
{
    struct dispatch *dispatch = timer->data;
    dispatch->transport->destroy(dispatch);
}

void dispatch_destroy_if_unused(struct dispatch *dispatch)
{
    if (dispatch->peer || dispatch->errand_count > 0 || dispatch->is_inflating)
        return;
    errand_close(&dispatch->own);
    head_free(&dispatch->head);
    free(dispatch->captures);
    free(dispatch->status.text);
    budget_release(dispatch->charge);
    dispatch->router->open_bytes -= dispatch->open_charge;
    if (dispatch->has_timer)
        uv_close((uv_handle_t *)&dispatch->timer, on_timer_closed);
    else
        dispatch->transport->destroy(dispatch);
}

void dispatch_detach(struct dispatch *dispatch)
{
    dispatch->peer->open_calls--;
    dispatch->peer->last_call_at = router_now(dispatch->router);
    dispatch->peer = NULL;
    stop_work(dispatch);
    response_discard(dispatch);
    if (dispatch->has_timer)
        uv_timer_stop(&dispatch->timer);
    dispatch_destroy_if_unused(dispatch);
}

/* Timers */

static void on_deadline(uv_timer_t *timer)
{
    struct dispatch *dispatch = timer->data;
    if (dispatch->unsent_bytes > 0 && dispatch_can_respond(dispatch))
        dispatch->transport->abort(dispatch);
    else
        dispatch_decide(dispatch, 0, ERR_DEADLINE, "the deadline passed");
}

void dispatch_set_deadline(struct dispatch *dispatch, int64_t timeout)
{
    int64_t now = clock_now();
    int64_t deadline;
    if (!checked_add(now, timeout, &deadline))
        return;
    dispatch->own.call.deadline = deadline;
    dispatch->has_timer = true;
    uv_timer_init(router_loop(dispatch->router), &dispatch->timer);
    dispatch->timer.data = dispatch;
    /* Timers count from the loop's clock, which lags, and they round down. */
    int64_t wait = deadline - MIN(now, router_now(dispatch->router));
    uv_timer_start(&dispatch->timer, on_deadline, (uint64_t)wait / NANOSECONDS_PER_MS + 2, 0);
}

void dispatch_check_progress(struct dispatch *dispatch, bool is_excused)
{
    bool awaits_reader = dispatch_can_respond(dispatch);
    if (is_excused || (!awaits_reader && !input_is_awaited(dispatch)))
        dispatch->progress_at = router_now(dispatch->router);
    if (!has_waited(dispatch->router, dispatch->progress_at, limits.stall_ns))
        return;
    if (awaits_reader) {
        router_count(dispatch->router, REFUSAL_TIMEOUT);
        dispatch->transport->abort(dispatch);
        return;
    }
    struct error err;
    error_set(&err, ERR_DEADLINE, "no more of the request came for %g s (--stall-timeout)",
              (double)limits.stall_ns / 1e9);
    dispatch_refuse(dispatch, REFUSAL_TIMEOUT, &err);
}

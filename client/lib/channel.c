#include "lib/channel.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>

#include "lib/clock.h"

enum {
    FIRST_BACKOFF_MS = 20,
    MAX_BACKOFF_MS = 2000,
    /* A call that closely follows another is sent without first looking for news. */
    FRESH_MS = 1,
    MAX_CATCH_UP_READS = 4,
};

bool channel_init(struct channel *channel, const char *address,
                  const struct inferd_connect_options *options, struct failure *failure)
{
    *channel = (struct channel){
        .wait_for_ready = options->wait_for_ready, .epoll_fd = -1, .next_deadline_ms = NEVER};
    call_list_init(&channel->waiting);
    call_list_init(&channel->ended);
    call_list_init(&channel->done);
    return endpoint_init(&channel->endpoint, address, options, failure);
}

void channel_free(struct channel *channel)
{
    for (size_t i = 0; i < channel->connection_count; i++)
        connection_free(channel->connections[i]);
    endpoint_free(&channel->endpoint);
}

static void finish(struct channel *channel, struct call *call)
{
    call->finished = true;
    call_move(call, call->id ? &channel->done : NULL);
}

void channel_stop(struct channel *channel, struct call *call)
{
    if (call->session)
        session_finish(call->session, call);
    call->refused = false;
    finish(channel, call);
}

/* Unfinished calls are in list 0 to `connection_count`; after that this is NULL. */
static struct call_list *list_at(struct channel *channel, size_t index)
{
    if (index < channel->connection_count)
        return &connection_session(channel->connections[index])->calls;
    return index == channel->connection_count ? &channel->waiting : NULL;
}

void channel_stop_all(struct channel *channel, enum inferd_status status, const char *message)
{
    struct call_list *list = NULL;
    for (size_t i = 0; (list = list_at(channel, i)); i++) {
        for (struct call *call = NULL; (call = first_call(list));) {
            failure_set(&call->failure, status, "%s", message);
            channel_stop(channel, call);
        }
    }
}

struct call *channel_find(struct channel *channel, uint64_t id)
{
    struct call_list *list = NULL;
    for (size_t i = 0; (list = list_at(channel, i)); i++)
        for (struct call *call = first_call(list); call; call = next_call(call))
            if (call->id == id)
                return call;
    return NULL;
}

static void expire_call(struct channel *channel, struct call *call)
{
    const char *cause = call->session ? "" : channel->attempt_failure.message;
    failure_set(&call->failure, INFERD_DEADLINE_EXCEEDED,
                "no answer from %s within %" PRId64 " ms%s%s", channel->endpoint.address,
                call->timeout_ms, cause[0] ? ": " : "", cause);
    channel_stop(channel, call);
}

/* Calls are looked through only when the earliest deadline ever seen has come. */
static void expire(struct channel *channel)
{
    int64_t now = channel->next_deadline_ms == NEVER ? 0 : now_ms();
    if (now < channel->next_deadline_ms)
        return;
    channel->next_deadline_ms = NEVER;
    struct call_list *list = NULL;
    for (size_t i = 0; (list = list_at(channel, i)); i++) {
        for (struct call *call = first_call(list), *next = NULL; call; call = next) {
            next = next_call(call);
            if (now >= call->deadline_ms)
                expire_call(channel, call);
            else
                channel->next_deadline_ms = earlier(channel->next_deadline_ms, call->deadline_ms);
        }
    }
}

static void settle_ended(struct channel *channel)
{
    for (struct call *call = NULL; (call = first_call(&channel->ended));) {
        /* Only an answer shows that connecting is worth it: a server may greet and hang up. */
        if (call->has_status)
            channel->next_attempt_ms = channel->backoff_ms = 0;
        if (call->refused && call->request.keeps && call->refusals++ < MAX_REFUSALS) {
            call_rewind(call);
            call_move(call, &channel->waiting);
        } else {
            finish(channel, call);
        }
    }
}

/* A server that greets and at once says to go away has refused the calls that were waiting. */
static void fail_attempt(struct channel *channel, const struct failure *failure, bool refused)
{
    channel->attempt_failure = *failure;
    if (channel->wait_for_ready && failure->status == INFERD_UNAVAILABLE)
        return;
    for (struct call *call = first_call(&channel->waiting), *next = NULL; call; call = next) {
        next = next_call(call);
        if (refused && call->refusals++ < MAX_REFUSALS)
            continue;
        call->failure = *failure;
        finish(channel, call);
    }
}

/* Returns whether there were any. */
static bool drop_broken(struct channel *channel)
{
    size_t count = channel->connection_count;
    channel->connection_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct connection *connection = channel->connections[i];
        if (connection_state(connection) != CONNECTION_BROKEN) {
            channel->connections[channel->connection_count++] = connection;
            continue;
        }
        const struct session *session = connection_session(connection);
        if (!session->was_used)
            fail_attempt(channel, connection_failure(connection), session->greeted);
        connection_free(connection);
    }
    return channel->connection_count < count;
}

/* The connection that takes new calls, or will once it is made. NULL if there is none. */
static struct connection *current(const struct channel *channel)
{
    size_t count = channel->connection_count;
    struct connection *newest = count > 0 ? channel->connections[count - 1] : NULL;
    return newest && connection_state(newest) <= CONNECTION_READY ? newest : NULL;
}

static bool needs_connection(const struct channel *channel)
{
    return channel->waiting.count > 0 && !current(channel) &&
           channel->connection_count < MAX_CONNECTIONS;
}

static void dial(struct channel *channel)
{
    channel->backoff_ms =
        channel->backoff_ms ? earlier(channel->backoff_ms * 2, MAX_BACKOFF_MS) : FIRST_BACKOFF_MS;
    /* The clock's last digits keep clients that lost a server together from returning together. */
    struct timespec noise;
    clock_gettime(CLOCK_MONOTONIC, &noise);
    channel->next_attempt_ms =
        now_ms() + channel->backoff_ms - noise.tv_nsec % (channel->backoff_ms / 2 + 1);

    struct connection *connection = connection_new(&channel->endpoint, &channel->ended);
    if (connection)
        channel->connections[channel->connection_count++] = connection;
    else
        fail_attempt(channel, &(struct failure){INFERD_RESOURCE_EXHAUSTED, "out of memory"}, false);
}

static void dispatch(struct channel *channel)
{
    if (needs_connection(channel) && now_ms() >= channel->next_attempt_ms)
        dial(channel);
    struct connection *connection = current(channel);
    if (!connection || connection_state(connection) != CONNECTION_READY)
        return;
    failure_clear(&channel->attempt_failure);
    struct session *session = connection_session(connection);
    while (channel->waiting.count > 0 && session_has_room(session))
        session_start(session, first_call(&channel->waiting));
}

void channel_advance(struct channel *channel)
{
    do {
        settle_ended(channel);
        expire(channel);
        dispatch(channel);
        for (size_t i = 0; i < channel->connection_count; i++)
            connection_flush(channel->connections[i], channel->epoll_fd);
    } while (drop_broken(channel) || channel->ended.count > 0);
}

int64_t channel_deadline(const struct channel *channel)
{
    int64_t deadline = channel->next_deadline_ms;
    if (needs_connection(channel))
        deadline = earlier(deadline, channel->next_attempt_ms);
    for (size_t i = 0; i < channel->connection_count; i++)
        deadline = earlier(deadline, connection_deadline(channel->connections[i]));
    return deadline;
}

/* Returns what poll() does. */
static int receive(struct channel *channel, int timeout_ms)
{
    struct pollfd watches[MAX_CONNECTIONS];
    size_t count = channel->connection_count;
    for (size_t i = 0; i < count; i++)
        watches[i] = connection_pollfd(channel->connections[i]);
    int ready = poll(watches, count, timeout_ms);
    for (size_t i = 0; ready > 0 && i < count; i++)
        connection_receive(channel->connections[i], watches[i].revents);
    channel->polled_ms = now_ms();
    return ready;
}

static int time_until(int64_t deadline_ms)
{
    if (deadline_ms == NEVER)
        return -1;
    int64_t left = earlier(deadline_ms - now_ms(), INT_MAX);
    return left > 0 ? (int)left : 0;
}

bool channel_wait(struct channel *channel, int64_t until_ms)
{
    int ready = receive(channel, time_until(earlier(until_ms, channel_deadline(channel))));
    if (ready < 0 && errno != EINTR)
        channel_stop_all(channel, INFERD_RESOURCE_EXHAUSTED, errno_text(errno));
    channel_advance(channel);
    return ready >= 0;
}

bool channel_connect(struct channel *channel, struct failure *failure)
{
    dial(channel);
    channel_advance(channel);
    while (current(channel) && connection_state(current(channel)) != CONNECTION_READY)
        channel_wait(channel, NEVER);
    *failure = channel->attempt_failure;
    return failure->status == INFERD_OK;
}

/* Nobody need read while there are no calls, so news that the server has gone may be waiting behind
 * whatever it sent before, or an attempt to connect may have been left to go stale. */
static void catch_up(struct channel *channel)
{
    struct connection *connection = current(channel);
    if (!connection || channel->waiting.count > 0 ||
        connection_session(connection)->calls.count > 0 ||
        now_ms() - channel->polled_ms <= FRESH_MS)
        return;
    for (int reads = 0; reads < MAX_CATCH_UP_READS && receive(channel, 0) > 0;)
        reads++;
    channel_advance(channel);
}

void channel_start(struct channel *channel, struct call *call)
{
    catch_up(channel);
    call->started = true;
    call->request.keeps = call->request_complete;
    if (call->deadline_ms == 0)
        call->deadline_ms = deadline_after(call->timeout_ms);
    channel->next_deadline_ms = earlier(channel->next_deadline_ms, call->deadline_ms);
    call_move(call, &channel->waiting);
}

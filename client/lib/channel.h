/* Gets calls to an endpoint and back: connects with backoff, moves on from a connection that
 * drains, repeats calls that were refused, and keeps deadlines. */
#pragma once

#include "lib/connection.h"

/* One takes new calls, and the others finish what they have. */
enum { MAX_CONNECTIONS = 8 };

struct channel {
    struct endpoint endpoint;
    bool wait_for_ready;
    int epoll_fd; /* where the sockets are kept, or -1; not owned */

    struct connection *connections[MAX_CONNECTIONS]; /* the newest is last */
    size_t connection_count;
    int64_t next_attempt_ms, backoff_ms;
    int64_t polled_ms;
    struct failure attempt_failure; /* of the last attempt to connect */

    struct call_list waiting; /* for a connection with room */
    struct call_list ended;   /* by their connections, and not yet looked at */
    struct call_list done;    /* finished calls that have an id, for the owner to take */
    int64_t next_deadline_ms; /* no call's is earlier */
};

/* It must stay in place. Free it even after a failure. */
bool channel_init(struct channel *channel, const char *address,
                  const struct inferd_connect_options *options, struct failure *failure);

/* It must have no calls. */
void channel_free(struct channel *channel);

/* Makes one attempt, and waits for it. */
bool channel_connect(struct channel *channel, struct failure *failure);

/* These two take effect at the next channel_advance(). A call must stay in place until it has
 * finished; from then on nothing that it borrowed is touched. One that is stopped finishes with the
 * failure that it holds. */
void channel_start(struct channel *channel, struct call *call);
void channel_stop(struct channel *channel, struct call *call);

/* Stops every call, with this status and message. */
void channel_stop_all(struct channel *channel, enum inferd_status status, const char *message);

/* The unfinished call with this id, or NULL. */
struct call *channel_find(struct channel *channel, uint64_t id);

/* Does all that can be done without reading or waiting. */
void channel_advance(struct channel *channel);

/* Waits for a socket, until `until_ms` at most; then reads and advances. False after a signal. */
bool channel_wait(struct channel *channel, int64_t until_ms);

/* When it must advance though no socket is ready. */
int64_t channel_deadline(const struct channel *channel);

/* An HTTP/2 connection that carries any number of calls and never blocks. Its owner polls what
 * connection_pollfd() asks for, passes the events to connection_receive(), and then calls
 * connection_flush(). */
#pragma once

#include <poll.h>

#include "lib/endpoint.h"

enum connection_state {
    CONNECTION_DIALING,
    CONNECTION_GREETING, /* until the server's settings show that it speaks HTTP/2 */
    CONNECTION_READY,
    CONNECTION_DRAINING, /* the server takes no new calls */
    CONNECTION_BROKEN,
};

struct connection;

/* NULL if memory ran out. Other failures leave it broken. Calls that end are put in `ended`. */
struct connection *connection_new(const struct endpoint *endpoint, struct call_list *ended);

/* It must have no calls. */
void connection_free(struct connection *connection);

enum connection_state connection_state(const struct connection *connection);
struct session *connection_session(struct connection *connection);

/* Why it is broken. Each of its calls ended with the same failure. */
const struct failure *connection_failure(const struct connection *connection);

struct pollfd connection_pollfd(const struct connection *connection);

/* When it must be flushed though nothing has happened. */
int64_t connection_deadline(const struct connection *connection);

void connection_receive(struct connection *connection, short revents);

/* Writes what it can. Unless `epoll_fd` is -1, keeps there what connection_pollfd() asks for. */
void connection_flush(struct connection *connection, int epoll_fd);

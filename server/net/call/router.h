/* What is served, and to whom: all that the calls of one server share. */
#pragma once

#include "net/access/rights.h"
#include "net/call/call.h"
#include "net/call/holding.h"
#include "net/io/inflater.h"

/* A zeroed one with services and a loop queue will do for a test. */
struct router {
    const struct service *const *services; /* ends with NULL */
    void *context;
    struct loop_queue *loop_queue;
    struct policy policy;
    struct traffic traffic;
    size_t open_bytes; /* reserved for calls that need no token */
    struct holdings held[DIRECTION_COUNT];
    struct background background;
    bool draining;
};

/* One client's connection, as its calls see it. */
struct peer {
    struct router *router;
    struct channel channel;
    bool surplus; /* past the limit of connections, and kept only for health checks */
    /* Asks for a call of session_produce, some time after the current callback. */
    void (*wake)(struct peer *peer);

    /* Kept by the session and its calls. */
    bool greeted; /* a first whole header, or HTTP/2's settings, came */
    LIST_HEAD(, server_stream) calls;
    size_t open_calls;
    struct holding held[DIRECTION_COUNT];
    int64_t last_call_at; /* when one ended, by router_now(); 0 if none has */
};

static inline uv_loop_t *router_loop(const struct router *router)
{
    return router->loop_queue->wakeup.loop;
}

enum { NANOSECONDS_PER_MS = 1000000 };

/* The loop's cached time, in nanoseconds. It advances once an iteration, and is free to read. */
static inline int64_t router_now(const struct router *router)
{
    return (int64_t)uv_now(router_loop(router)) * NANOSECONDS_PER_MS;
}

/* As holding_update. */
static inline void peer_hold(struct peer *peer, enum direction direction, size_t *part,
                             size_t bytes)
{
    holding_update(&peer->router->held[direction], &peer->held[direction], part, bytes,
                   router_now(peer->router));
}

/* A limit of 0 is none. */
static inline bool has_waited(const struct router *router, int64_t since, int64_t limit)
{
    return limit > 0 && router_now(router) - since >= limit;
}

static inline void router_count(struct router *router, enum refusal refusal)
{
    atomic_fetch_add(&router->traffic.refusals[refusal], 1);
}

const struct method *router_find_method(const struct router *router, const char *path);

struct route_match {
    const struct route *route; /* or NULL */
    const char *other_verb;    /* without a route: one that the path does take, or NULL */
    struct capture {
        const char *text; /* in the path, still encoded */
        size_t size;
    } captures[MAX_CAPTURES];
};

struct route_match router_find_route(const struct router *router, const char *verb,
                                     const char *path);

/* `text` needs room for the capture's size and a NUL. */
bool capture_decode(struct capture capture, char *text, struct error *err);

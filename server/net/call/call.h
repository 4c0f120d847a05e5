/* One remote call, as a service sees it: a gRPC method, or an HTTP route.
 *
 * Until its request is complete a call belongs to net/, which may drop it at any time. `handle`
 * then passes it to the service, which must end it with call_end, exactly once and from any thread,
 * even if the client has gone.
 *
 * A service never meets compression. Requests arrive inflated, large ones by a background thread,
 * and a reply is compressed by the thread that hands it over. Both count against base/budget.h for
 * as long as net/ or a `struct message` holds them. */
#pragma once

#include "base/priority.h"
#include "net/access/options.h"
#include "net/call/traffic.h"
#include "net/grpc/grpc.h"
#include "net/io/reply.h"

enum { MAX_CAPTURES = 3, MAX_RESPONSE_HEADERS = 2 };

struct call;

/* The callbacks run on the loop, except for `store`, so they must not compute or wait. */
struct method {
    const char *name;
    enum access access;
    size_t max_message_size; /* lowers --max-message-size; 0 leaves it as it is */
    size_t state_size;       /* of call->state, which starts zeroed */
    const void *detail;      /* for callbacks that several methods share */

    /* A bidirectional stream. Each of its messages is a call of its own, with its own state and
     * request, and several may be with the service at once. Their replies are sent in the order of
     * the requests. One that ends in an error ends the stream with it, after the earlier replies,
     * and cancels the later calls. The client is held back while it has many calls outstanding or
     * does not read. At a drain the stream ends as UNAVAILABLE once what has arrived is answered.
     */
    bool call_per_message;
    /* The service sends for as long as the client listens. A drain cancels the call, after what
     * was sent before it. */
    bool endless;
    /* A short monitoring call. Calls that need no token count as probes too, unless `endless`. A
     * probe is answered even past the limits on memory and connections. */
    bool is_probe;

    /* Set only for a client-streaming method, which has one reply. Gets each message, and may keep
     * it by message_move. Failing ends the call, and `handle` is not called. */
    bool (*receive)(struct call *call, struct message *message, struct error *err);
    /* Optional. The part of receiving that waits for a disk. It runs on a background thread each
     * time that `receive` sets `needs_store`, and the client is held back meanwhile. If it has ever
     * run, `release` is called there too, and then once more on the loop. */
    void (*store)(struct call *call);
    /* Optional. How urgent a request is, from the start of it. The call has no state. */
    enum priority (*peek_priority)(struct call *call, const uint8_t *start, size_t size);
    void (*handle)(struct call *call);
    /* Optional. Nobody waits for the answer any more. It may overlap with call_end. */
    void (*cancel)(struct call *call);
    /* Optional. The call has become writable again. It may overlap with call_end. */
    void (*writable)(struct call *call);
    /* Optional. Frees what the state holds, however far the call got. */
    void (*release)(struct call *call);
};

/* Served over HTTP/1.1 and HTTP/2 alike. The whole body is the request. */
struct route {
    const char *verb; /* "GET", which serves HEAD too, or "POST" */
    /* Each {} captures one segment, and a part in brackets is optional, as in
     * "/v2/models/{}[/versions/{}]/infer". The first route that matches wins. A query is ignored.
     */
    const char *pattern;
    struct method method;
};

struct service {
    const char *name; /* with its package; NULL if there are only routes */
    const struct method *methods;
    size_t method_count;
    const struct route *routes;
    size_t route_count;
};

/* For a route to fill before its response begins. An error that call_end gets is sent as
 * {"error":"..."}, and takes only the status from here. A route that words its own errors sets the
 * status, and ends with a body. */
struct http_response {
    int status;               /* 0 for 200, or for the one that suits the error's code */
    const char *content_type; /* static; NULL for application/json */
    struct {
        const char *name; /* static and in lower case; NULL if unused */
        char value[24];
    } headers[MAX_RESPONSE_HEADERS];
};

struct call {
    const struct method *method;
    void *context; /* the server's */
    void *state;
    struct message request; /* unless the method has `receive`; lasts until call_end */
    int64_t deadline;       /* by clock_now(); 0 for none */
    atomic_bool cancelled;  /* set just before `cancel` is called */
    bool needs_store;       /* for `receive` to set */

    /* Only for a route. Captures are percent-decoded UTF-8, or "" in a part that was left out. */
    const char *captures[MAX_CAPTURES];
    struct http_response http;
};

/* All of these are safe on any thread before call_end. */

/* A request header, by its name in lower case, or NULL. */
const char *call_header(const struct call *call, const char *name);

/* Whether the caller could make an ACCESS_ADMIN call. If not, `err` says what it lacks. */
bool call_check_admin(const struct call *call, struct error *err);

/* What the call and its request take of the memory budget. */
size_t call_held_bytes(const struct call *call);

/* Of the whole server. */
const struct traffic *call_traffic(const struct call *call);

/* A response can be streamed, over every protocol: begin, write, wait to be writable again, end. A
 * route must have filled in `http` by then. None of this is for `call_per_message`. */

/* Sends the response's headers. Without this they go with the first write, or with the end. */
bool call_begin(struct call *call, struct error *err);

/* Takes over a gRPC message, or a part of an HTTP body. It never waits, so write only while the
 * call is writable. */
bool call_write(struct call *call, struct reply *reply, struct error *err);

/* False while the client is behind with its reading. The method's `writable` says when that ends.
 */
bool call_is_writable(const struct call *call);

/* Ends the call with a last message or a body, which it takes over, or if that is NULL with `err`.
 * With neither, it ends in success. A route that has begun can tell of an error only by cutting its
 * response off, so it should write the error in its own words first. The call and its state must
 * not be touched afterwards. */
void call_end(struct call *call, struct reply *reply, const struct error *err);

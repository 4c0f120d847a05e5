/* Who is let in: TLS, tokens, remote administration, and the rule for browsers. */
#pragma once

#include <limits.h>

#include "net/head.h"
#include "net/server.h"

/* How a client is connected. */
struct channel {
    enum { REACH_NETWORK, REACH_LOOPBACK, REACH_UNIX } reach; /* of the listener */
    bool encrypted;
};

/* A zeroed one asks for no token and allows no origin. */
struct policy {
    struct server_options options;
    struct keyring *tokens;
    struct tls_context *tls;
    char host_name[HOST_NAME_MAX + 1];

    /* From a reload, until the loop next needs them. */
    _Atomic(struct keyring *) new_tokens;
    _Atomic(struct tls_context *) new_tls;
};

/* Checks the options and reads their files. Free the policy whether or not that fails. */
bool policy_init(struct policy *policy, const struct server_options *options, struct error *err);
void policy_free(struct policy *policy);

/* Safe on any thread. The rest is for the loop. */
bool policy_reload(struct policy *policy, struct error *err);

/* NULL without TLS. */
struct tls_context *policy_tls(struct policy *policy);

/* What a caller may do, and why not more. */
struct rights {
    enum access access;
    enum { LACKS_TLS, LACKS_TOKEN, LACKS_KNOWN_TOKEN, LACKS_ADMIN_TOKEN, LACKS_LOCALITY } lack;
};

struct rights policy_rights(struct policy *policy, struct channel channel,
                            const struct known_headers *headers);
bool rights_check(struct rights rights, enum access needed, struct error *err);

/* Fails if a web page sent the request, unless its origin is allowed. */
bool policy_check_origin(const struct policy *policy, const struct known_headers *headers,
                         struct error *err);

/* Fails if the request may come from a page whose own name was made to resolve to this machine.
 * Only for HTTP/1.1: browsers speak HTTP/2 only over TLS, where the certificate stops that. */
bool policy_check_host(const struct policy *policy, struct channel channel,
                       const struct known_headers *headers, struct error *err);

/* Where a client connects to, and as whom. */
#pragma once

#include "lib/dialer.h"
#include "lib/session.h"

struct endpoint {
    char *address;
    struct address parsed;
    int64_t timeout_ms;     /* for one attempt */
    struct ssl_ctx_st *tls; /* or NULL */
    char *server_name;      /* that the certificate must have */
    char *authorization;    /* or NULL */
};

/* Checks and copies what it is given, and opens no socket. Free it even after a failure. */
bool endpoint_init(struct endpoint *endpoint, const char *address,
                   const struct inferd_connect_options *options, struct failure *failure);
void endpoint_free(struct endpoint *endpoint);

struct origin endpoint_origin(const struct endpoint *endpoint);

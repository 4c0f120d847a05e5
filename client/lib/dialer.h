/* From the text of an address to a non-blocking socket, trying each address that a name has. */
#pragma once

#include <netdb.h>

#include "lib/failure.h"

struct address {
    const char *text;
    const char *path;      /* of a Unix socket, or NULL */
    char host[NI_MAXHOST]; /* "localhost" for a Unix socket */
    const char *port;
};

/* `text` is borrowed. */
bool address_parse(struct address *address, const char *text, struct failure *failure);

struct dialer {
    const struct address *address;
    struct addrinfo *candidates;
    const struct addrinfo *untried;
};

/* These return a socket that becomes writable when its attempt has ended, or -1. Only looking up a
 * host name blocks. `address` is borrowed. */
int dialer_start(struct dialer *dialer, const struct address *address, struct failure *failure);
int dialer_try_next(struct dialer *dialer, int last_errno, struct failure *failure);

void dialer_free(struct dialer *dialer);

#include "lib/dialer.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static const char unix_prefix[] = "unix:";

/* A peer that vanishes without a word is noticed after a minute. */
enum { KEEPALIVE_IDLE_SECONDS = 30, KEEPALIVE_INTERVAL_SECONDS = 10, KEEPALIVE_PROBES = 3 };

static void tune_tcp(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_IDLE_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEPALIVE_INTERVAL_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){KEEPALIVE_PROBES}, sizeof(int));
}

/* Returns the socket, or -1 with errno set. */
static int start_connecting(const struct sockaddr *peer, socklen_t size, bool has_alternative)
{
    int fd = socket(peer->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (peer->sa_family != AF_UNIX)
        tune_tcp(fd);
    /* A silent address then fails in some seconds, and leaves time for the next. */
    if (has_alternative)
        setsockopt(fd, IPPROTO_TCP, TCP_SYNCNT, &(int){1}, sizeof(int));
    if (connect(fd, peer, size) == 0 || errno == EINPROGRESS)
        return fd;
    int reason = errno;
    close(fd);
    errno = reason;
    return -1;
}

int dialer_try_next(struct dialer *dialer, int last_errno, struct failure *failure)
{
    while (dialer->untried) {
        const struct addrinfo *candidate = dialer->untried;
        dialer->untried = candidate->ai_next;
        int fd = start_connecting(candidate->ai_addr, candidate->ai_addrlen, dialer->untried);
        if (fd >= 0)
            return fd;
        last_errno = errno;
    }
    failure_set(failure, INFERD_UNAVAILABLE, "cannot connect to %s: %s", dialer->address->text,
                errno_text(last_errno));
    return -1;
}

static int dial_unix(struct dialer *dialer, struct failure *failure)
{
    const char *path = dialer->address->path;
    struct sockaddr_un peer = {.sun_family = AF_UNIX};
    memcpy(peer.sun_path, path, strlen(path) + 1);
    int fd = start_connecting((const struct sockaddr *)&peer, sizeof peer, false);
    return fd >= 0 ? fd : dialer_try_next(dialer, errno, failure);
}

static bool is_port(const char *text)
{
    long port = strtol(text, NULL, 10);
    return text[strspn(text, "0123456789")] == '\0' && port >= 1 && port <= UINT16_MAX;
}

/* Returns the port, or NULL if the address is malformed. */
static const char *split_address(const char *address, char host[NI_MAXHOST])
{
    const char *colon = strrchr(address, ':');
    if (!colon || !is_port(colon + 1))
        return NULL;
    size_t length = (size_t)(colon - address);
    if (length >= 2 && address[0] == '[' && colon[-1] == ']') {
        address++;
        length -= 2;
    } else if (memchr(address, ':', length)) {
        return NULL;
    }
    if (length == 0 || length >= NI_MAXHOST)
        return NULL;
    memcpy(host, address, length);
    host[length] = '\0';
    return colon + 1;
}

bool address_parse(struct address *address, const char *text, struct failure *failure)
{
    *address = (struct address){.text = text, .host = "localhost"};
    if (strncmp(text, unix_prefix, strlen(unix_prefix)) == 0) {
        address->path = text + strlen(unix_prefix);
        size_t length = strlen(address->path);
        size_t longest = sizeof(struct sockaddr_un){0}.sun_path - 1;
        return (length > 0 && length <= longest) ||
               fail_argument(failure,
                             "the path in address \"%s\" has %zu bytes; a socket's has 1 to %zu",
                             text, length, longest);
    }
    address->port = split_address(text, address->host);
    return address->port ||
           fail_argument(failure, "address \"%s\" is not HOST:PORT, [IPV6]:PORT or unix:PATH%s",
                         text, strstr(text, "://") ? "; leave out the scheme" : "");
}

static bool resolve(struct dialer *dialer, struct failure *failure)
{
    const char *host = dialer->address->host;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int code = getaddrinfo(host, dialer->address->port, &hints, &dialer->candidates);
    if (code != 0)
        return fail(failure, INFERD_UNAVAILABLE, "cannot find host \"%s\": %s", host,
                    gai_strerror(code));
    dialer->untried = dialer->candidates;
    return true;
}

int dialer_start(struct dialer *dialer, const struct address *address, struct failure *failure)
{
    *dialer = (struct dialer){.address = address};
    if (address->path)
        return dial_unix(dialer, failure);
    return resolve(dialer, failure) ? dialer_try_next(dialer, EHOSTUNREACH, failure) : -1;
}

void dialer_free(struct dialer *dialer)
{
    if (dialer->candidates)
        freeaddrinfo(dialer->candidates);
    *dialer = (struct dialer){0};
}

#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "expect.h"
#include "lib/dialer.h"

/* Left to its defaults, Linux tries a silent address for over two minutes. */
enum { PATIENCE_MS = 30000 };

struct listener {
    int fd;
    struct sockaddr_in address;
    struct addrinfo candidate;
};

/* It has room for one connection, and drops the SYN of any more. */
static void listen_on_loopback(struct listener *listener, struct listener *next)
{
    struct sockaddr *address = (struct sockaddr *)&listener->address;
    socklen_t size = sizeof listener->address;
    *listener = (struct listener){
        socket(AF_INET, SOCK_STREAM, 0),
        {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)},
        {.ai_addr = address, .ai_addrlen = size, .ai_next = next ? &next->candidate : NULL},
    };
    ck_assert_int_eq(bind(listener->fd, address, size), 0);
    ck_assert_int_eq(getsockname(listener->fd, address, &size), 0);
    ck_assert_int_eq(listen(listener->fd, 0), 0);
}

/* Closes the socket, and returns its errno. */
static int outcome_of(int fd)
{
    int outcome;
    ck_assert_int_eq(poll(&(struct pollfd){fd, POLLOUT, 0}, 1, PATIENCE_MS), 1);
    ck_assert_int_eq(getsockopt(fd, SOL_SOCKET, SO_ERROR, &outcome, &(socklen_t){sizeof(int)}), 0);
    close(fd);
    return outcome;
}

START_TEST(a_silent_address_leaves_time_for_the_next)
{
    struct listener silent;
    struct listener working;
    listen_on_loopback(&working, NULL);
    listen_on_loopback(&silent, &working);
    struct failure failure;
    struct address address = {.text = "two addresses"};
    struct dialer filler = {&address, .untried = &silent.candidate};
    ck_assert_int_eq(outcome_of(dialer_try_next(&filler, 0, &failure)), 0);

    struct dialer dialer = {&address, .untried = &silent.candidate};
    ck_assert_int_eq(outcome_of(dialer_try_next(&dialer, 0, &failure)), ETIMEDOUT);
    ck_assert_int_eq(outcome_of(dialer_try_next(&dialer, ETIMEDOUT, &failure)), 0);
    close(silent.fd);
    close(working.fd);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_silent_address_leaves_time_for_the_next);
}

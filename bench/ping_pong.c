/* Prints the median seconds that a small message takes to go to another process and back, over TCP
 * on loopback. No server can answer sooner. */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

enum { TRIPS = 20000, MESSAGE_BYTES = 128 };

static char message[MESSAGE_BYTES];

static int receive(int fd)
{
    return recv(fd, message, sizeof message, MSG_WAITALL) == sizeof message;
}

static int transmit(int fd)
{
    return send(fd, message, sizeof message, 0) == sizeof message;
}

static void connect_pair(int fds[2])
{
    struct sockaddr_in place = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *address = (struct sockaddr *)&place;
    socklen_t size = sizeof place;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    fds[0] = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, address, size) || listen(listener, 1) ||
        getsockname(listener, address, &size) || connect(fds[0], address, size))
        err(EXIT_FAILURE, "cannot connect on loopback");
    fds[1] = accept(listener, NULL, NULL);
    for (int i = 0; i < 2; i++)
        if (setsockopt(fds[i], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)))
            err(EXIT_FAILURE, "cannot turn off delays");
    close(listener);
}

static int by_value(const void *a, const void *b)
{
    int64_t x = *(const int64_t *)a;
    int64_t y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

int main(void)
{
    int fds[2];
    connect_pair(fds);
    pid_t echo = fork();
    if (echo < 0)
        err(EXIT_FAILURE, "cannot fork");
    close(fds[echo == 0 ? 0 : 1]);
    if (echo == 0) {
        while (receive(fds[1]) && transmit(fds[1])) {
        }
        return 0;
    }
    static int64_t times[TRIPS];
    for (int i = 0; i < TRIPS; i++) {
        int64_t start = clock_now();
        if (!transmit(fds[0]) || !receive(fds[0]))
            err(EXIT_FAILURE, "the echo has gone");
        times[i] = clock_now() - start;
    }
    close(fds[0]);
    waitpid(echo, NULL, 0);
    qsort(times, TRIPS, sizeof *times, by_value);
    const int64_t median = times[TRIPS / 2];
    printf("%.9f\n", (double)median * 1e-9);
    return 0;
}

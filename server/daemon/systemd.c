#include "daemon/systemd.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/checked.h"
#include "base/log.h"

/* Kept open, so that a daemon that has run out of descriptors still feeds its watchdog. */
static int notify_socket = -1;

static bool send_to(const char *path, const char *message)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(path);
    if (length >= sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return false;
    }
    memcpy(address.sun_path, path, length);
    if (*path == '@') /* the abstract namespace */
        address.sun_path[0] = '\0';
    if (notify_socket < 0)
        notify_socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return notify_socket >= 0 &&
           sendto(notify_socket, message, strlen(message), MSG_NOSIGNAL,
                  (const struct sockaddr *)&address,
                  (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)) >= 0;
}

void systemd_notify(const char *format, ...)
{
    const char *path = getenv("NOTIFY_SOCKET");
    if (!path || !*path)
        return;
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (!send_to(path, message))
        log_throttled(LOG_LEVEL_WARNING, "cannot notify systemd at %s: %s", path, strerror(errno));
}

/* 0 for a variable that is unset or is no number. */
static uint64_t number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text && !text[strspn(text, "0123456789")] ? strtoull(text, NULL, 10) : 0;
}

/* The variables are inherited, so each protocol names the process that they are meant for. */
static bool names_this_process(const char *variable)
{
    return number_in(variable) == (uint64_t)getpid();
}

uint64_t systemd_watchdog_ms(void)
{
    if (getenv("WATCHDOG_PID") && !names_this_process("WATCHDOG_PID"))
        return 0;
    return divide_up(number_in("WATCHDOG_USEC"), 1000);
}

int systemd_socket_count(void)
{
    uint64_t count = names_this_process("LISTEN_PID") ? number_in("LISTEN_FDS") : 0;
    return (int)MIN(count, INT_MAX - SYSTEMD_FIRST_SOCKET);
}

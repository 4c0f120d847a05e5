/* systemd's two protocols, as sd_notify(3) and sd_listen_fds(3) define them. They take a few lines,
 * while libsystemd would bring six more libraries to every start and into every image. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Sends lines such as "READY=1". It never waits, and does nothing outside systemd. */
void systemd_notify(const char *format, ...) PRINTF_LIKE(1, 2);

/* How long systemd waits for "WATCHDOG=1", or 0 if it does not. */
uint64_t systemd_watchdog_ms(void);

/* How many listening sockets were passed. Their descriptors count up from the first. */
enum { SYSTEMD_FIRST_SOCKET = 3 };
int systemd_socket_count(void);

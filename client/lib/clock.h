/* Deadlines, as milliseconds on the monotonic clock. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NEVER INT64_MAX

static inline int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* A timeout of 0 is none. The clock is rounded down, so one more keeps it from coming early. */
static inline int64_t deadline_after(int64_t timeout_ms)
{
    return timeout_ms == 0 || timeout_ms > NEVER / 2 ? NEVER : now_ms() + timeout_ms + 1;
}

static inline int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

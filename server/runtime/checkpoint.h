/* How a run learns that it should stop. */
#pragma once

#include <stdatomic.h>

#include "base/clock.h"
#include "base/error.h"

struct checkpoint {
    /* Called between workloads, while the team is free for other runs. Failing ends the run. */
    bool (*pass)(struct checkpoint *checkpoint, struct error *err);
};

/* `cancelled` may be NULL. `deadline` is by clock_now(), or 0 for none. */
static inline bool check_wanted(const atomic_bool *cancelled, int64_t deadline, struct error *err)
{
    if (cancelled && atomic_load_explicit(cancelled, memory_order_relaxed))
        return fail(err, ERR_CANCELLED, "the request was cancelled");
    return !deadline || clock_now() < deadline || fail(err, ERR_DEADLINE, "the deadline passed");
}

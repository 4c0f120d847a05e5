#include "base/budget.h"

#include <stdatomic.h>

#include "base/limit.h"

static atomic_size_t used, kept; /* the first includes the second */

static bool take_below(size_t ceiling, size_t bytes, struct error *err)
{
    size_t before = atomic_load_explicit(&used, memory_order_relaxed);
    do {
        if (bytes > ceiling || before > ceiling - bytes)
            return fail(err, ERR_EXHAUSTED,
                        "no room for %zu more bytes: requests hold %zu MiB, and the limit is %zu "
                        "MiB (--max-memory)",
                        bytes, before >> 20, limits.memory_bytes >> 20);
    } while (!atomic_compare_exchange_weak_explicit(&used, &before, before + bytes,
                                                    memory_order_relaxed, memory_order_relaxed));
    return true;
}

bool budget_admit(size_t bytes, struct error *err)
{
    return take_below(limits.memory_bytes - limits.memory_bytes / 4, bytes, err);
}

bool budget_take(size_t bytes, struct error *err)
{
    return take_below(limits.memory_bytes, bytes, err);
}

void budget_add(size_t bytes)
{
    atomic_fetch_add_explicit(&used, bytes, memory_order_relaxed);
}

void budget_release(size_t bytes)
{
    atomic_fetch_sub_explicit(&used, bytes, memory_order_relaxed);
}

bool budget_keep(size_t bytes)
{
    struct error ignored;
    if (atomic_fetch_add(&kept, bytes) + bytes <= limits.memory_bytes / 4 &&
        budget_take(bytes, &ignored))
        return true;
    atomic_fetch_sub(&kept, bytes);
    return false;
}

void budget_release_kept(size_t bytes)
{
    budget_release(bytes);
    atomic_fetch_sub(&kept, bytes);
}

size_t budget_used(void)
{
    size_t all = atomic_load(&used), idle = atomic_load(&kept);
    return all > idle ? all - idle : 0;
}

#pragma once

#include <sched.h>
#include <stddef.h>
#include <unistd.h>

/* How many CPUs the calling thread may run on. */
static inline size_t affinity_cpus(void)
{
    cpu_set_t allowed;
    const long cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                          ? CPU_COUNT(&allowed)
                          : sysconf(_SC_NPROCESSORS_ONLN);
    return cpus > 1 ? (size_t)cpus : 1;
}

#include "daemon/machine.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/affinity.h"
#include "base/checked.h"

static const char own_membership[] = "/proc/self/cgroup", own_mount[] = "/sys/fs/cgroup";

/* Reads up to two numbers from a file's first line; one that is missing, or "max", is 0. */
static void read_numbers(const char *folder, const char *name, long long numbers[2])
{
    char path[PATH_MAX];
    char line[64];
    numbers[0] = numbers[1] = 0;
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path)
        return;
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    if (fgets(line, sizeof line, file)) {
        char *rest;
        numbers[0] = strtoll(line, &rest, 10);
        numbers[1] = strtoll(rest, NULL, 10);
    }
    (void)fclose(file);
}

/* The limit that one group's folder sets, or SIZE_MAX. */
typedef size_t limit_reader(const char *folder);

static size_t cpus_of_group(const char *folder)
{
    long long limit[2];
    read_numbers(folder, "cpu.max", limit);
    if (limit[0] <= 0) { /* cgroup v1 keeps the two numbers apart */
        long long period[2];
        read_numbers(folder, "cpu.cfs_quota_us", limit);
        read_numbers(folder, "cpu.cfs_period_us", period);
        limit[1] = period[0];
    }
    return limit[0] > 0 && limit[1] > 0 ? divide_up((size_t)limit[0], (size_t)limit[1]) : SIZE_MAX;
}

static size_t memory_of_group(const char *folder)
{
    static const char *const names[] = {"memory.max", "memory.high", "memory.limit_in_bytes"};
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        long long limit[2];
        read_numbers(folder, names[i], limit);
        if (limit[0] > 0)
            least = MIN(least, (size_t)limit[0]);
    }
    return least;
}

/* A limit on any ancestor applies too. */
static size_t limit_of_path(const char *mount, const char *controllers, const char *group,
                            limit_reader *limit_of)
{
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s/%s%s", mount, controllers, group) >= (int)sizeof folder)
        return SIZE_MAX;
    char *below_root = folder + strlen(mount) + 1 + strlen(controllers);
    size_t least = limit_of(folder);
    for (char *slash; (slash = strrchr(below_root, '/'));) {
        *slash = '\0';
        size_t limit = limit_of(folder);
        least = MIN(least, limit);
    }
    return least;
}

static size_t tightest_limit(const char *membership, const char *mount, limit_reader *limit_of)
{
    FILE *file = fopen(membership, "re");
    if (!file)
        return SIZE_MAX;
    size_t least = SIZE_MAX;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file)) { /* ID:CONTROLLERS:PATH */
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        if (controllers && group) {
            size_t limit = limit_of_path(mount, controllers, group, limit_of);
            least = MIN(least, limit);
        }
    }
    (void)fclose(file);
    return least;
}

size_t cgroup_cpus(const char *membership, const char *mount)
{
    return tightest_limit(membership, mount, cpus_of_group);
}

size_t cgroup_memory(const char *membership, const char *mount)
{
    return tightest_limit(membership, mount, memory_of_group);
}

size_t machine_cpus(void)
{
    const size_t allowed = affinity_cpus();
    const size_t quota = cgroup_cpus(own_membership, own_mount);
    return MIN(allowed, quota);
}

size_t machine_memory(void)
{
    long pages = sysconf(_SC_PHYS_PAGES);
    size_t physical;
    if (pages <= 0 || !checked_mul(pages, sysconf(_SC_PAGESIZE), &physical))
        physical = SIZE_MAX;
    size_t limit = cgroup_memory(own_membership, own_mount);
    return MIN(physical, limit);
}

size_t machine_raise_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return SIZE_MAX;
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

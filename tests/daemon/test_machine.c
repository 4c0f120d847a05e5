#include "support/suite.h"

#include <ftw.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/affinity.h"
#include "daemon/machine.h"

static void write_file(const char *path, const char *content)
{
    FILE *file = fopen(path, "w");
    ck_assert(file && fputs(content, file) >= 0 && fclose(file) == 0);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

START_TEST(the_tightest_cgroup_limit_counts)
{
    char folder[] = P_tmpdir "/inferd-cgroup-XXXXXX";
    ck_assert(mkdtemp(folder) && chdir(folder) == 0);
    ck_assert(mkdir("slice", 0700) == 0 && mkdir("slice/unit", 0700) == 0 &&
              mkdir("cpu,cpuacct", 0700) == 0 && mkdir("memory", 0700) == 0);
    write_file("v2", "0::/slice/unit\n");
    write_file("slice/unit/cpu.max", "max 100000\n");
    ck_assert_uint_eq(cgroup_cpus("v2", "."), SIZE_MAX);
    write_file("slice/cpu.max", "250000 100000\n");
    ck_assert_uint_eq(cgroup_cpus("v2", "."), 3);
    write_file("slice/unit/cpu.max", "100000 100000\n");
    ck_assert_uint_eq(cgroup_cpus("v2", "."), 1);
    write_file("slice/unit/memory.max", "max\n");
    ck_assert_uint_eq(cgroup_memory("v2", "."), SIZE_MAX);
    write_file("slice/memory.max", "2147483648\n");
    ck_assert_uint_eq(cgroup_memory("v2", "."), 2147483648);
    write_file("slice/unit/memory.high", "1048576\n");
    ck_assert_uint_eq(cgroup_memory("v2", "."), 1048576);

    /* In a container the group is the root of the mount, whatever its path says. */
    write_file("v1", "3:memory:/pod\n2:cpu,cpuacct:/pod\n");
    write_file("cpu,cpuacct/cpu.cfs_quota_us", "200000\n");
    write_file("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    ck_assert_uint_eq(cgroup_cpus("v1", "."), 2);
    write_file("memory/memory.limit_in_bytes", "536870912\n");
    ck_assert_uint_eq(cgroup_memory("v1", "."), 536870912);
    ck_assert_int_eq(nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}
END_TEST

START_TEST(a_thread_leaves_a_cpu_and_may_come_back)
{
    const size_t allowed = affinity_cpus();
    bool has_left = false;
    for (int tries = 0; tries < 20; tries++) { /* Linux may move it again at any time */
        const int cpu = sched_getcpu();
        affinity_leave(cpu);
        has_left |= sched_getcpu() != cpu;
        ck_assert_uint_eq(affinity_cpus(), allowed);
    }
    ck_assert(has_left == (allowed > 1));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_thread_leaves_a_cpu_and_may_come_back);
    tcase_add_test(tests, the_tightest_cgroup_limit_counts);
}

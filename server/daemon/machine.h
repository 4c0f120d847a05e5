/* How much of the machine this process may use. */
#pragma once

#include <stddef.h>

/* The smaller of the affinity mask and the cgroup quota. */
size_t machine_cpus(void);

/* In bytes: the smaller of physical memory and the cgroup limit. */
size_t machine_memory(void);

/* Raises the limit on open descriptors as far as is allowed, and returns it. */
size_t machine_raise_descriptors(void);

/* The cgroup's part alone, or SIZE_MAX where it sets no limit. `membership` is a file in the form
 * of /proc/self/cgroup, and `mount` the folder where the hierarchies are mounted. */
size_t cgroup_cpus(const char *membership, const char *mount);
size_t cgroup_memory(const char *membership, const char *mount);

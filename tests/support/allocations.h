/* Lets a test count the allocations of our own code, and fail one. Link allocations_dep. */
#pragma once

#include <stdatomic.h>

struct allocations {
    atomic_long made;    /* those that failed too */
    atomic_long failing; /* the value of `made` at which one fails; negative for none */
};

/* Where INFERD_TEST_ALLOCATIONS names a file, this is that file, for another process to steer. */
extern struct allocations *allocations;

/* Counting and failing the allocations of our own libraries. Link allocations_dep. */
#pragma once

#include <stdatomic.h>

extern atomic_long allocations;

/* The one that fails, counted from 0; -1 for none. */
extern atomic_long failing_allocation;

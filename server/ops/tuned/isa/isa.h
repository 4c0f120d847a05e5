/* The choice of instruction sets. */
#pragma once

#include "base/error.h"
#include "ops/tuned/kernels/kernels.h"

/* A level is the kernels of one instruction set, over those of the sets that it needs. These are
 * the levels that this processor can run, from "portable" at 0; NULL past the last. */
const struct kernels *isa_level(size_t index);

/* Keeps isa_best to the named instruction sets and those that they need, which the processor need
 * not have. Commas separate the names. It must come before the first isa_best. A wrong name fails
 * with the list of right ones. */
bool isa_cap(const char *names, struct error *err);

/* The kernels of all instruction sets that the processor and the cap allow. */
const struct kernels *isa_best(void);

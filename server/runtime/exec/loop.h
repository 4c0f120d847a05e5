/* Running a Loop layer. Its body is a plan of its own, from the same cache and weight store. */
#pragma once

#include "runtime/exec/execute.h"

/* Gives the descriptor's outputs their shapes and blobs. `memory` is the one that it belongs to. */
bool run_loop(struct plan_run *run, struct working_memory *memory, const struct layer *layer,
              const struct descriptor *descriptor, struct error *err);

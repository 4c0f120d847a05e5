/* Runs a large batch a few rows at a time, so that its tensors stay in the caches. */
#pragma once

#include "runtime/program.h"

/* program_run for inputs that all have `rows` rows, or for any inputs if that is 0. It splits them
 * only where the proof for joining requests shows that no answer changes. The execution must have
 * `charged`, and no taps or profile unless `rows` is 0. */
bool split_run(struct program *program, const struct execution *execution, int64_t rows,
               struct team *team, struct error *err);

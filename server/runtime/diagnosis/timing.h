/* Timing a program on one sample. Each workload counts with the least time of several runs, so
 * that other work on the machine hardly shows. */
#pragma once

#include "runtime/diagnosis/mixture.h"
#include "runtime/diagnosis/trial.h"

/* Zeroed, it is empty. Free it after a failure too. */
struct timing {
    struct profile plan; /* of the first run */
    int64_t *least_ns;   /* for each of its entries */
    int64_t total_ns;
};

bool time_program(const struct trial_context *context, struct program *program,
                  const struct tensor *inputs, struct timing *timing, struct error *err);
void timing_free(struct timing *timing);

/* Adds each workload's time to `ns[column]` of the choices that it computes. Any other workload
 * counts for the next choice if the optimizer inserted it, and otherwise for the last. */
void timing_share_out(const struct timing *timing, const struct mixture *mixture, int column);

/* Timing programs on one sample. They take turns, and each workload counts with the least time of
 * several runs, so that other work on the machine hardly shows. */
#pragma once

#include "runtime/diagnosis/mixture.h"
#include "runtime/diagnosis/trial.h"

/* Zero all but `program`, and free it after a failure too. */
struct timing {
    struct program *program; /* if NULL, the timing stays empty */
    struct profile plan;     /* of the first run */
    int64_t *least_ns;       /* for each of its entries */
    int64_t total_ns;
};

bool time_programs(const struct trial_context *context, const struct tensor *inputs,
                   struct timing *timings, size_t count, struct error *err);
void timing_free(struct timing *timing);

/* Adds each workload's time to `ns[column]` of the choices that it computes. Any other workload
 * counts for the next choice if the optimizer inserted it, and otherwise for the last. */
void timing_share_out(const struct timing *timing, const struct mixture *mixture, int column);

/* Settling a precision on samples: its ranges, and the layers that must stay in float for it to
 * stay within a tolerance. */
#pragma once

#include "runtime/diagnosis/judge.h"
#include "runtime/diagnosis/progress.h"

struct guard {
    struct samples samples;
    /* For the relative error of each output against the model in fp32. With int8 it may be 0, to
     * keep no layer. */
    double tolerance;
    struct progress progress; /* the caller sets its `report` */

    /* The results. */
    double target; /* the error that was allowed on the samples: the tolerance, less any margin */
    double unguarded_error, error;
    int64_t fp32_ns, unguarded_ns, ns; /* of the first sample */
    struct arena arena;                /* holds the lists of the options; the caller frees it */
};

/* Adds to options->keep_fp32, and sets its keep_bf16 and ranges. */
bool guard_search(const struct trial_context *context, const struct program *base,
                  struct program_options *options, struct guard *guard, struct error *err);

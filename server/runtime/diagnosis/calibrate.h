/* Finding the ranges that int8 convolutions need, from samples. */
#pragma once

#include "runtime/diagnosis/judge.h"
#include "runtime/diagnosis/progress.h"
#include "runtime/passes/int8/survey.h"

struct calibration {
    const struct int8_survey *survey;
    struct samples samples;
    bool holds_out; /* leave out every fourth sample, so that those can test the ranges */
    struct progress *progress;
    struct arena *arena; /* for the ranges */
};

/* Runs the samples through `exact`, the model in fp32, and sets the ranges of `options`. A tensor
 * gets none if it is always 0, or if it holds a NaN or an infinity. */
bool calibrate(const struct trial_context *context, const struct program *exact,
               const struct calibration *calibration, struct program_options *options,
               struct error *err);

/* Refuses options that would not do what they say to this program's model. */
bool check_precision(const struct program *program, const struct program_options *options,
                     bool has_samples, struct error *err);

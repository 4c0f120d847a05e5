/* Inputs with the outputs that are expected of them, on which variants of a model are judged. */
#pragma once

#include "runtime/diagnosis/trial.h"

struct samples {
    const struct tensor *const *inputs; /* each has a tensor for every input of the model */
    size_t count;
};

/* Zero all but the first two members, and free it after a failure too. */
struct judge {
    const struct trial_context *context;
    struct samples samples;
    struct outcome *expected; /* for each sample. An output with no type is not judged. */
    size_t hardest;           /* the sample with the largest error last time, which is run first */
};

struct score {
    double error; /* the largest relative error of any output on any sample */
    double noise; /* the errors' power over the outputs', averaged over those */
};

/* Runs one sample, and keeps its outputs as the expected ones. `profile` may be NULL. */
bool judge_expect(struct judge *judge, struct program *program, size_t sample,
                  struct profile *profile, struct error *err);

/* The same for all samples. */
bool judge_expect_all(struct judge *judge, struct program *program, struct error *err);

/* Runs all samples, but stops once the error is past `limit`. */
bool judge_score(struct judge *judge, struct program *program, double limit, struct score *score,
                 struct error *err);

/* The noise on at most `most` samples, spread evenly over all. */
bool judge_noise(const struct judge *judge, struct program *program, size_t most, double *noise,
                 struct error *err);

void judge_free(struct judge *judge);

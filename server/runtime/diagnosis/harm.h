/* Measuring the error that each layer adds to a model's outputs, by changing only that layer. */
#pragma once

#include "runtime/diagnosis/judge.h"
#include "runtime/diagnosis/mixture.h"
#include "runtime/diagnosis/progress.h"

struct harm_probe {
    const struct judge *judge;
    size_t most_samples;
    struct mixture *mixture;
    const struct program *base; /* that the variants are derived from */
    /* With this, each layer is narrowed alone. Otherwise each is kept alone, which needs fewer
     * weights in fp32, but gives a noisier figure. */
    bool isolates;
    struct progress *progress; /* optional */
};

/* Sets the harm of some of the mixture's choices, and leaves all as narrow as it found them. The
 * trials are bounded: among many layers, only the groups that do most harm are taken apart. */
bool measure_harm(const struct harm_probe *probe, struct choice *const *choices, size_t count,
                  struct error *err);

/* How far apart two tensors are. */
#pragma once

#include "runtime/diagnosis/summary.h"

enum { SIDE_MODEL, SIDE_BASELINE, SIDES };
enum { HISTOGRAM_BINS = 32 };

struct distance {
    double max_error;      /* infinite if a side has overflowed, or the shapes differ */
    double relative_error; /* as a share of the largest finite magnitude on either side */
    double snr_db;
    uint64_t overflows[SIDES]; /* NaN or infinity that the other side does not have */
};

/* Values that stand for "minus infinity" in an attention mask count as equal, whatever the type
 * has made of them. Two strings are equal, or have an error of 1. */
struct distance distance_between(const struct tensor *model, const struct tensor *baseline);

/* Both sides' values, on one scale. */
struct distribution {
    struct summary summaries[SIDES];
    double low, high;
    uint64_t histograms[SIDES][HISTOGRAM_BINS];
};

struct distribution distribution_of(const struct tensor *model, const struct tensor *baseline);

/* Any number of durations in fixed memory, each to within 0.2%. Zeroed, it is empty. */
#pragma once

#include <stdint.h>

enum { HISTOGRAM_STEP_BITS = 8, HISTOGRAM_BINS = 64 << HISTOGRAM_STEP_BITS };

struct histogram {
    uint64_t count, min, max;
    double sum;
    uint64_t bins[HISTOGRAM_BINS];
};

void histogram_add(struct histogram *histogram, uint64_t value);

/* The least value that this share of all values do not exceed. It must not be empty. */
uint64_t histogram_quantile(const struct histogram *histogram, double share);

/* The values that a tensor takes on some samples, and the range that suits them in 8 bits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Bins widen with the magnitude, 32 to a power of two, so an outlier costs the rest no detail and
 * one pass over the samples is enough. They cover 24 powers of two below the largest magnitude. */
enum { MAGNITUDE_BINS = 32 * 24 };

/* Zeroed, it is empty. */
struct histogram {
    float low, high; /* the extremes, and 0 */
    bool has_non_finite;
    uint32_t first_bin;                 /* the magnitude's upper bits, for index 0 */
    uint64_t counts[2][MAGNITUDE_BINS]; /* of positive and negative values; index 0 has the rest */
};

void histogram_add(struct histogram *histogram, const float *values, size_t count);

/* The range whose 256 steps give the least squared error: a narrower one clips more outliers, and
 * rounds the rest more finely. False if the values were all 0, or one was not finite. */
bool histogram_range(const struct histogram *histogram, float *low, float *high);

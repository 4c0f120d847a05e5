/* Normalising runs of adjacent floats, in double. */
#pragma once

#include <stddef.h>

struct plane_moments {
    double mean, variance;
};

/* `count` is at least 1. */
struct plane_moments plane_moments_of(const float *plane, size_t count);

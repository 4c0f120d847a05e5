/* Outputs as scores of classes. */
#pragma once

#include <inferd/client.h>

struct score {
    size_t index;
    long double value; /* dequantised */
};

/* For numbers of shape [C], or [N, C] with any further axes of 1, and C above 1: C. Otherwise 0. */
size_t class_count(const struct inferd_tensor *tensor);

/* All scores of one row, highest first. Equals keep their order, and NaN comes last. */
void rank_row(const struct inferd_tensor *tensor, size_t row, struct score *scores);

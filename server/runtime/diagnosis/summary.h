/* Summary statistics of a tensor's values. */
#pragma once

#include "ops/tensor/tensor.h"

struct summary {
    double min, max, mean; /* of the finite elements; NaN if there are none, as with strings */
    uint64_t nans, infinities;
};

struct summary summarise(const struct tensor *tensor);

/* Reads a tensor's values a block at a time: `for (struct blocks b = {t}; blocks_next(&b);)`.
 * Strings give no blocks. */
struct blocks {
    const struct tensor *tensor;
    int64_t start, count;
    double values[256];
};

bool blocks_next(struct blocks *blocks);

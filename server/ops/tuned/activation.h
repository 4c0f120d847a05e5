/* The activation of an epilogue. It runs on a part of the output that was just stored, and so is
 * still in the cache; inside the kernels it would multiply their size. */
#pragma once

#include "ops/tuned/family.h"

/* Zeroed, it does nothing. */
struct activation {
    unary_kernel *kernel;
    float alpha, beta;
};

struct activation activation_of(const struct kernels *kernels, const struct node *n);

/* In place, on `rows` runs of `count` elements that start `step` apart. Call it from a tile. */
static inline void activation_run(const struct activation *activation, float *data, size_t rows,
                                  size_t count, size_t step)
{
    if (!activation->kernel)
        return;
    const bool adjoin = count == step;
    for (size_t row = 0; row < (adjoin ? 1 : rows); row++, data += step)
        activation->kernel(&(struct unary_job){data, data, adjoin ? rows * count : count,
                                               activation->alpha, activation->beta});
}

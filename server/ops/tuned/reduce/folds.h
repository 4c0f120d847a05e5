/* Sums, maxima and minima in the elements' own type, along the middle axis of [outer, size, inner].
 */
#pragma once

#include "ops/tuned/elementwise/typed_loops.h"

struct fold {
    size_t element_size;
    typed_loop *combine;
    /* Folds each of some adjacent rows into one element. */
    void (*rows)(const void *input, void *output, size_t rows, size_t length);
};

/* False if there is none. A sum of floats rounds at each step. */
bool fold_find(enum typed_function function, enum dtype type, struct fold *fold);

/* Folds `size` rows of `columns` elements, which start `step` elements apart, into one. */
void fold_columns(const struct fold *fold, const char *input, char *output, size_t size,
                  size_t columns, size_t step);

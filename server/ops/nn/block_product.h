/* The reference's matrix product: a block of outputs at a time, in double or in wrapping 64-bit
 * integers. Each sum takes its terms in order. */
#pragma once

#include "ops/elementwise/number.h"

enum { PRODUCT_ROWS = 128, PRODUCT_COLUMNS = 8 };

struct block_product {
    const union number *a, *b; /* [rows][depth] and [columns][depth] */
    int64_t rows, columns;     /* from 1 to the limits above */
    int64_t depth;
    bool real;
    int64_t b_step; /* if not 0, B is [depth][b_step] instead */
};

/* It may also write to the rest of `sums`. */
void block_multiply(const struct block_product *product,
                    union number sums[PRODUCT_ROWS][PRODUCT_COLUMNS]);

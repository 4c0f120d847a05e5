/* Turning rows of features into the columns of bytes that a forest's layout tests. */
#pragma once

#include "ops/ml/forest_layout.h"

enum { MOST_BLOCK_ROWS = 512 };

/* Some adjacent rows of a table. */
struct row_block {
    size_t first, count; /* at most MOST_BLOCK_ROWS */
    size_t pitch;        /* between columns; at least `count` */
};

/* Fills in [column][pitch] from a table of FP32 or FP64, and polls. The padding is not written. */
void bin_rows(const struct forest_layout *layout, const struct tensor *table,
              struct row_block block, int8_t *columns);

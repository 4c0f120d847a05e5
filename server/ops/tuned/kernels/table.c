/* Puts an instruction set's kernels in the table, for isa.c. */
#include "ops/tuned/integer/kernels/pairs.h"

#define SHARED_ENTRY(name, job) .name = KERNEL(name),
#define DOT_ENTRY(name, job) .name = DOT_KERNEL(name),

void DOT_KERNEL(install)(struct kernels *kernels);

void DOT_KERNEL(install)(struct kernels *kernels)
{
    *kernels =
        (struct kernels){.tile_rows = TILE_ROWS,
                         .panel_width = PANEL_WIDTH,
                         .double_tile_rows = DOUBLE_TILE_ROWS,
                         .integer_columns = PANEL_COLUMNS,
                         .dot_product = DOT_PRODUCT,
                         FOR_EACH_SHARED_KERNEL(SHARED_ENTRY) FOR_EACH_DOT_KERNEL(DOT_ENTRY)};
}

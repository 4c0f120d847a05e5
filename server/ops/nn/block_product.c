#include "ops/nn/block_product.h"

#include "ops/polled.h"
#include "ops/vectorised.h"

/* The sums of so many rows stay in registers, and so much of B in the first-level cache. */
enum { STRIP_ROWS = 4, PANEL_DEPTH = 256 };

typedef union number number_row[PRODUCT_COLUMNS];

/* Defines a function that adds the products of a strip of A and a panel of B to their sums. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define ADD_STRIP(name, type, member)                                                              \
    VECTORISED_WIDELY static void name(const union number *const *a, const union number *panel,    \
                                       int64_t depth, number_row *sums)                            \
    {                                                                                              \
        type kept[STRIP_ROWS][PRODUCT_COLUMNS];                                                    \
        memcpy(kept, sums, sizeof kept);                                                           \
        for (int64_t k = 0; k < depth; k++) {                                                      \
            const type *b = (const type *)panel + k * PRODUCT_COLUMNS;                             \
            _Pragma("GCC unroll 4") for (int row = 0; row < STRIP_ROWS; row++)                     \
                _Pragma("GCC unroll 4") for (int i = 0; i < PRODUCT_COLUMNS; i++) kept[row][i] +=  \
                a[row][k].member * b[i];                                                           \
        }                                                                                          \
        memcpy(sums, kept, sizeof kept);                                                           \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

ADD_STRIP(add_real_strip, double, real)
ADD_STRIP(add_whole_strip, uint64_t, bits)

/* One sum alone would waste nearly all of a strip. */
static union number dot(const struct block_product p)
{
    const int64_t step = MAX(p.b_step, 1);
    union number sum = {0};
    FOR_EACH_POLLED (k, p.depth)
        if (p.real)
            sum.real += p.a[k].real * p.b[k * step].real;
        else
            sum.bits += p.a[k].bits * p.b[k * step].bits;
    return sum;
}

/* Past the last column, that one stands in. */
static void pack_panel(const struct block_product p, int64_t first, int64_t depth,
                       number_row *panel)
{
    if (p.b_step && p.columns == PRODUCT_COLUMNS) {
        for (int64_t k = 0; k < depth; k++)
            memcpy(panel[k], p.b + (first + k) * p.b_step, sizeof *panel);
        return;
    }
    const int64_t depth_step = p.b_step ? p.b_step : 1;
    const int64_t column_step = p.b_step ? 1 : p.depth;
    for (int64_t column = 0; column < PRODUCT_COLUMNS; column++)
        for (int64_t k = 0; k < depth; k++)
            panel[k][column] =
                p.b[MIN(column, p.columns - 1) * column_step + (first + k) * depth_step];
}

/* Past the last row, that one stands in. */
void block_multiply(const struct block_product *product, number_row sums[PRODUCT_ROWS])
{
    const struct block_product p = *product;
    if (p.rows * p.columns == 1) {
        sums[0][0] = dot(p);
        return;
    }
    memset(sums, 0, round_up(p.rows, STRIP_ROWS) * sizeof *sums);
    _Alignas(CACHE_LINE) number_row panel[PANEL_DEPTH];
    for (int64_t first = 0; first < p.depth; first += PANEL_DEPTH) {
        const int64_t depth = MIN(PANEL_DEPTH, p.depth - first);
        pack_panel(p, first, depth, panel);
        for (int64_t row = 0; row < p.rows; row += STRIP_ROWS) {
            const union number *a[STRIP_ROWS];
            for (int64_t i = 0; i < STRIP_ROWS; i++)
                a[i] = p.a + MIN(row + i, p.rows - 1) * p.depth + first;
            (p.real ? add_real_strip : add_whole_strip)(a, panel[0], depth, sums + row);
        }
        checkpoint_poll(p.rows * depth * PRODUCT_COLUMNS);
    }
}

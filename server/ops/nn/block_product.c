#include "ops/nn/block_product.h"

#include "ops/polled.h"
#include "ops/vectorised.h"

/* The sums of so many rows stay in registers, and so much of B in the first-level cache. */
enum { STRIP_ROWS = 4, PANEL_DEPTH = 256 };

typedef union number number_row[PRODUCT_COLUMNS];

/* Defines a function that adds the products of a strip of A and a panel of B to their sums. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define ADD_STRIP(name, type, member)                                                              \
    VECTORISED static void name(const union number *const *a, const union number *panel,           \
                                int64_t depth, number_row *sums)                                   \
    {                                                                                              \
        typedef type four __attribute__((vector_size(4 * sizeof(type)), aligned(8), may_alias));   \
        four low[STRIP_ROWS], high[STRIP_ROWS];                                                    \
        _Pragma("GCC unroll 4") for (int row = 0; row < STRIP_ROWS; row++)                         \
        {                                                                                          \
            low[row] = ((four *)sums[row])[0];                                                     \
            high[row] = ((four *)sums[row])[1];                                                    \
        }                                                                                          \
        for (int64_t k = 0; k < depth; k++) {                                                      \
            _Pragma("GCC unroll 4") for (int row = 0; row < STRIP_ROWS; row++)                     \
            {                                                                                      \
                low[row] += a[row][k].member * ((const four *)panel)[2 * k];                       \
                high[row] += a[row][k].member * ((const four *)panel)[2 * k + 1];                  \
            }                                                                                      \
        }                                                                                          \
        _Pragma("GCC unroll 4") for (int row = 0; row < STRIP_ROWS; row++)                         \
        {                                                                                          \
            ((four *)sums[row])[0] = low[row];                                                     \
            ((four *)sums[row])[1] = high[row];                                                    \
        }                                                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

ADD_STRIP(add_real_strip, double, real)
ADD_STRIP(add_whole_strip, uint64_t, bits)

/* One sum alone would waste nearly all of a strip. */
static union number dot(const struct block_product p)
{
    union number sum = {0};
    FOR_EACH_POLLED (k, p.depth)
        if (p.real)
            sum.real += p.a[k].real * p.b[k].real;
        else
            sum.bits += p.a[k].bits * p.b[k].bits;
    return sum;
}

/* Past the last row or column, that one stands in. */
void block_multiply(const struct block_product *product, number_row sums[PRODUCT_ROWS])
{
    const struct block_product p = *product;
    if (p.rows * p.columns == 1) {
        sums[0][0] = dot(p);
        return;
    }
    memset(sums, 0, round_up(p.rows, STRIP_ROWS) * sizeof *sums);
    _Alignas(CACHE_LINE) union number panel[PANEL_DEPTH * PRODUCT_COLUMNS];
    for (int64_t first = 0; first < p.depth; first += PANEL_DEPTH) {
        const int64_t depth = MIN(PANEL_DEPTH, p.depth - first);
        for (int64_t column = 0; column < PRODUCT_COLUMNS; column++)
            for (int64_t k = 0; k < depth; k++)
                panel[k * PRODUCT_COLUMNS + column] =
                    p.b[MIN(column, p.columns - 1) * p.depth + first + k];
        for (int64_t row = 0; row < p.rows; row += STRIP_ROWS) {
            const union number *a[STRIP_ROWS];
            for (int64_t i = 0; i < STRIP_ROWS; i++)
                a[i] = p.a + MIN(row + i, p.rows - 1) * p.depth + first;
            (p.real ? add_real_strip : add_whole_strip)(a, panel, depth, sums + row);
        }
        checkpoint_poll(p.rows * depth * PRODUCT_COLUMNS);
    }
}

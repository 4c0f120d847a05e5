#include "ops/tuned/trees/bins.h"

#include "base/checked.h"
#include "ops/vectorised.h"

/* How many searches go side by side, as each step of one waits for its last. */
enum { SEARCHES = 8, LONE_SEARCHES = 32 };

/* For each of some keys, how many of the binning's are below it. There is no branch on the data. */
ALWAYS_INLINE void search(const struct binning *binning, const uint64_t *keys, size_t count,
                          int32_t *ranks)
{
    const uint64_t *at[SEARCHES];
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        at[i] = binning->keys;
    for (size_t left = binning->key_count; left > 1; left -= left / 2) {
        const size_t half = left / 2;
#pragma GCC unroll 8
        for (size_t i = 0; i < count; i++)
            at[i] += half & (0 - (size_t)(at[i][half - 1] < keys[i]));
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        ranks[i] = (int32_t)(at[i] - binning->keys) + (*at[i] < keys[i]);
}

ALWAYS_INLINE void write_categories(const struct binning *binning, const uint64_t *keys,
                                    const int32_t *ranks, struct row_block block, int8_t *columns)
{
    int8_t *run = columns + (size_t)binning->columns[0] * block.pitch;
    memset(run, 0, binning_columns(binning) * block.pitch);
    for (size_t row = 0; row < block.count; row++) {
        const size_t index = MIN((size_t)ranks[row], binning->key_count - 1);
        run[index / CATEGORIES_PER_COLUMN * block.pitch + row] =
            (int8_t)((binning->keys[index] == keys[row]) << index % CATEGORIES_PER_COLUMN);
    }
}

ALWAYS_INLINE void write_ranks(const struct binning *binning, const int32_t *ranks,
                               struct row_block block, int8_t *restrict run)
{
    for (int32_t below = 0; below < (int32_t)binning->key_count; below += CUTS_PER_COLUMN) {
        for (size_t row = 0; row < block.count; row++) {
            const int32_t above = MAX(ranks[row] - below, 0);
            run[row] = (int8_t)(INT8_MIN + MIN(above, CUTS_PER_COLUMN));
        }
        run += block.pitch;
    }
}

/* Changes the ranks. */
ALWAYS_INLINE void write_columns(const struct binning *binning, const uint64_t *keys,
                                 int32_t *ranks, struct row_block block, int8_t *columns)
{
    if (binning->has_categories) {
        write_categories(binning, keys, ranks, block, columns);
        return;
    }
    /* The key of NaN is above all others. */
    if (binning->columns[true] != NO_COLUMN)
        write_ranks(binning, ranks, block, columns + (size_t)binning->columns[true] * block.pitch);
    if (binning->columns[false] == NO_COLUMN)
        return;
    for (size_t row = 0; row < block.count; row++)
        ranks[row] &= -(keys[row] != KEY_OF_NAN);
    write_ranks(binning, ranks, block, columns + (size_t)binning->columns[false] * block.pitch);
}

ALWAYS_INLINE uint64_t key_at(const struct tensor *table, size_t row, size_t feature)
{
    const size_t at = row * (size_t)table->shape.dims[1] + feature;
    return ordered_key(table->type == DT_F32 ? ((const float *)table->data)[at]
                                             : ((const double *)table->data)[at]);
}

ALWAYS_INLINE void bin_feature(const struct binning *binning, const struct tensor *table,
                               struct row_block block, int8_t *columns)
{
    uint64_t keys[MOST_BLOCK_ROWS];
    int32_t ranks[MOST_BLOCK_ROWS];
    for (size_t row = 0; row < block.count; row++)
        keys[row] = key_at(table, block.first + row, binning->feature);
    size_t done = 0;
    for (; done + SEARCHES <= block.count; done += SEARCHES)
        search(binning, keys + done, SEARCHES, ranks + done);
    for (; done < block.count; done++)
        search(binning, keys + done, 1, ranks + done);
    write_columns(binning, keys, ranks, block, columns);
}

/* A lone row is the commonest request, and often finds the cache cold. Here it is the searches of
 * several features that go side by side. One that has ended repeats its last step. */
static void bin_lone_row(const struct binning *binnings, size_t count, const struct tensor *table,
                         struct row_block block, int8_t *columns)
{
    uint64_t keys[LONE_SEARCHES];
    const uint64_t *at[LONE_SEARCHES];
    size_t left[LONE_SEARCHES], longest = 1;
    for (size_t i = 0; i < count; i++) {
        keys[i] = key_at(table, block.first, binnings[i].feature);
        at[i] = binnings[i].keys;
        left[i] = binnings[i].key_count;
        longest = MAX(longest, left[i]);
    }
    for (; longest > 1; longest -= longest / 2) {
        for (size_t i = 0; i < count; i++) {
            const size_t half = left[i] / 2;
            at[i] += half & (0 - (size_t)(at[i][half] < keys[i]));
            left[i] -= half;
        }
    }
    for (size_t i = 0; i < count; i++) {
        int32_t rank = (int32_t)(at[i] - binnings[i].keys) + (*at[i] < keys[i]);
        write_columns(&binnings[i], &keys[i], &rank, (struct row_block){0, 1, block.pitch},
                      columns);
    }
}

VECTORISED static void bin_block(const struct forest_layout *layout, const struct tensor *table,
                                 struct row_block block, int8_t *columns)
{
    for (size_t i = 0; i < layout->binning_count; i++) {
        bin_feature(&layout->binnings[i], table, block, columns);
        checkpoint_poll((int64_t)block.count * 4);
    }
}

void bin_rows(const struct forest_layout *layout, const struct tensor *table,
              struct row_block block, int8_t *columns)
{
    if (block.count > 1) {
        bin_block(layout, table, block, columns);
        return;
    }
    for (size_t first = 0; first < layout->binning_count; first += LONE_SEARCHES)
        bin_lone_row(layout->binnings + first, MIN(layout->binning_count - first, LONE_SEARCHES),
                     table, block, columns);
    checkpoint_poll((int64_t)layout->column_count);
}

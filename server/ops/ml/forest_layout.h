/* A forest as the tuned backend runs it, in which every node makes the same test on one byte.
 *
 * A row is first *binned*: each feature is looked up among the values that the forest compares it
 * with, which gives the row some *columns* of signed bytes. A node then tests
 * (column & mask) > threshold, whatever its mode and wherever it sends a missing value. No answer
 * changes, since the bins are cut at the forest's own thresholds. */
#pragma once

#include "ops/ml/forest.h"
#include "ops/ml/ml.h"

enum {
    CUTS_PER_COLUMN = 255,     /* the byte counts those below the value, from INT8_MIN */
    CATEGORIES_PER_COLUMN = 7, /* the byte has a bit for each, and is never negative */
    MOST_COLUMNS = 1 << 15,
    NO_COLUMN = -1,
};

/* How one feature gives a run of columns. */
struct binning {
    const uint64_t *keys; /* rising: the cuts, or the categories */
    uint32_t key_count, feature;
    bool has_categories;
    /* The first column, or NO_COLUMN, of the run in which NaN is below all cuts, and of that in
     * which it is above. Categories have only the first, and NaN may be one of them. */
    int32_t columns[2];
};

static inline size_t binning_columns(const struct binning *binning)
{
    const size_t each = binning->has_categories ? CATEGORIES_PER_COLUMN : CUTS_PER_COLUMN;
    return (binning->key_count + each - 1) / each;
}

struct byte_test {
    uint16_t column;
    int8_t mask, threshold;
};

struct byte_node {
    struct byte_test test;
    uint32_t next[2]; /* by the outcome; a node, or a leaf with LEAF_BIT */
};

/* A small tree can also be *swept*: every row makes every test, a vector of rows at a time. The
 * paths through the tree end at *exits*, numbered with the false side first. A row starts at exit
 * 0, and each step moves it on if it is at `from` and passes the test. */
struct sweep_step {
    struct byte_test test;
    uint8_t from, to;
};
enum { MOST_EXITS = 256 };

struct sweep {
    const struct sweep_step *steps; /* NULL if the tree is too large */
    const uint32_t *leaves;         /* of each exit */
    /* If every exit has one fp32 weight, all for one target: those. Otherwise NULL. */
    const float *weights;
    uint32_t step_count, exit_count, target;
};

enum leaf_form {
    LEAVES_SINGLE, /* each has one weight */
    LEAVES_DENSE,  /* each has a weight for every target, in order */
    LEAVES_SPARSE,
};

struct forest_layout {
    const struct binning *binnings;
    size_t binning_count, column_count;
    const struct byte_node *nodes; /* the forest's own keep their indices */
    const struct sweep *sweeps;    /* for each tree */
    enum leaf_form leaf_form;
    enum dtype type; /* of `weights`: FP32 or FP64 */
    const void *weights;
};

/* Sets forest->layout, unless that would need over MOST_COLUMNS. Time and memory are linear in the
 * size of the forest. */
bool forest_lay_out(struct forest *forest, enum dtype type, struct arena *arena, struct error *err);

/* The decision trees of a TreeEnsemble layer, once they have been checked. */
#pragma once

#include "ops/op.h"

/* The numbers are those of ONNX. */
enum branch_mode {
    BRANCH_LEQ,
    BRANCH_LT,
    BRANCH_GTE,
    BRANCH_GT,
    BRANCH_EQ,
    BRANCH_NEQ,
    BRANCH_MEMBER,
};
enum aggregate { AGGREGATE_AVERAGE, AGGREGATE_SUM, AGGREGATE_MIN, AGGREGATE_MAX };

/* The first bounds every list of a forest, and the index of a feature. */
enum { FOREST_MOST_ITEMS = 1 << 28, FOREST_MOST_TARGETS = 1 << 17 };

/* A reference to a node, or with this bit to a leaf. */
#define LEAF_BIT (UINT32_C(1) << 31)

struct index_range {
    size_t first, end;
};

/* Most arrays are the layer's own attributes. Nodes may share children, but form no cycle. */
struct forest {
    size_t tree_count, node_count, leaf_count, target_count;
    size_t feature_count; /* one more than the highest that is read */
    enum aggregate aggregate;

    /* For each tree. */
    const int64_t *roots;
    const uint32_t *depths;

    /* For each node. The pairs are indexed by the outcome of its test. */
    const uint8_t *modes;
    const int64_t *features, *children[2], *child_is_leaf[2];
    const int64_t *missing_is_true; /* or NULL */
    const struct tensor *splits;
    const uint32_t *member_offsets; /* into `members`; NULL if no node has a set */
    const struct tensor *members;

    /* For each leaf, where its weights begin; NULL if each has one. */
    const int64_t *leaf_offsets;

    /* For each weight. */
    const int64_t *targets;
    const struct tensor *weights;

    double row_steps;                   /* the most tests and additions that one row can take */
    const struct forest_layout *layout; /* NULL if the forest does not fit one */
};

/* From the attributes of a TreeEnsemble. It leaves `layout` to the caller. */
bool forest_read(struct forest *forest, const struct node *n, struct arena *arena,
                 struct error *err);

static inline uint32_t forest_child(const struct forest *forest, size_t node, bool outcome)
{
    return (uint32_t)forest->children[outcome][node] |
           (forest->child_is_leaf[outcome][node] ? LEAF_BIT : 0);
}

static inline bool forest_missing_is_true(const struct forest *forest, size_t node)
{
    return forest->missing_is_true && forest->missing_is_true[node];
}

/* The set of a BRANCH_MEMBER node. It may end with NaN, which is not a member. */
static inline struct index_range forest_members(const struct forest *forest, size_t node)
{
    return (struct index_range){forest->member_offsets[node], forest->member_offsets[node + 1]};
}

static inline struct index_range forest_weights(const struct forest *forest, size_t leaf)
{
    const int64_t *offsets = forest->leaf_offsets;
    return offsets ? (struct index_range){(size_t)offsets[leaf], (size_t)offsets[leaf + 1]}
                   : (struct index_range){leaf, leaf + 1};
}

/* What the totals are divided by. */
static inline double forest_divisor(const struct forest *forest)
{
    const bool averages = forest->aggregate == AGGREGATE_AVERAGE && forest->tree_count > 0;
    return averages ? (double)forest->tree_count : 1;
}

/* The work of a row, in the operations of a matrix product. A step is a few loads that depend on
 * each other, and takes as long as some twenty of those. */
static inline double forest_row_work(const struct forest *forest)
{
    return 20 * (forest->row_steps + (double)forest->target_count);
}

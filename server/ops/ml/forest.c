#include "ops/ml/forest.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/checked.h"
#include "ops/tensor/codec.h"

static size_t length_of(const struct attr *attr)
{
    return attr->kind == ATTR_TENSOR ? (size_t)tensor_count(attr->tensor) : attr->count;
}

/* Passes if the attribute is absent. */
static bool check_length(const struct node *n, const char *name, const char *like,
                         struct error *err)
{
    const struct attr *attr = attr_find(n, name);
    const size_t expected = length_of(attr_find(n, like));
    return !attr || length_of(attr) == expected ||
           fail(err, ERR_INVALID, "%s has %zu entries, but %s has %zu", name, length_of(attr), like,
                expected);
}

static bool check_lists(const struct node *n, struct error *err)
{
    static const char *const of_nodes[] = {"nodes_modes",
                                           "nodes_splits",
                                           "nodes_truenodeids",
                                           "nodes_falsenodeids",
                                           "nodes_trueleafs",
                                           "nodes_falseleafs",
                                           "nodes_missing_value_tracks_true"};
    for (const struct attr *attr = n->attrs; attr < n->attrs + n->attr_count; attr++) {
        if (attr->kind != ATTR_INT && length_of(attr) > FOREST_MOST_ITEMS)
            return fail(err, ERR_EXHAUSTED, "%s has more than %d entries", attr->name,
                        FOREST_MOST_ITEMS);
        if (attr->kind != ATTR_TENSOR)
            continue;
        const bool is_modes = attr == attr_find(n, "nodes_modes");
        if (!dtype_in(attr->tensor->type, is_modes ? TYPE_BIT(DT_U8) : TYPES_FLOAT))
            return fail(err, ERR_INVALID, "%s must hold %s, but holds %s", attr->name,
                        is_modes ? "UINT8" : "floats", dtype_name(attr->tensor->type));
    }
    for (size_t i = 0; i < COUNT_OF(of_nodes); i++)
        if (!check_length(n, of_nodes[i], "nodes_featureids", err))
            return false;
    return check_length(n, "leaf_weights", "leaf_targetids", err);
}

static bool check_index(int64_t index, size_t count, const char *what, struct error *err)
{
    return (index >= 0 && (uint64_t)index < count) ||
           fail(err, ERR_INVALID, "%s %" PRId64 " is outside [0, %zu)", what, index, count);
}

/* Also finds the most weights that a leaf has. */
static bool read_leaves(struct forest *forest, const struct node *n, size_t *widest,
                        struct error *err)
{
    const size_t weight_count = (size_t)tensor_count(forest->weights);
    for (size_t i = 0; i < weight_count; i++)
        if (!check_index(forest->targets[i], forest->target_count, "target", err))
            return wrap(err, "weight %zu", i);
    forest->leaf_count = weight_count;
    *widest = 1;
    const struct attr *offsets = attr_find(n, "leaf_offsets");
    if (!offsets)
        return true;
    const int64_t *at = forest->leaf_offsets = offsets->ints;
    bool rises =
        offsets->count > 0 && at[0] == 0 && at[offsets->count - 1] == (int64_t)weight_count;
    for (size_t i = 1; rises && i < offsets->count; i++) {
        rises = at[i] >= at[i - 1];
        *widest = MAX(*widest, (size_t)at[i] - (size_t)at[i - 1]);
    }
    forest->leaf_count = offsets->count - 1;
    return rises || fail(err, ERR_INVALID, "leaf_offsets must rise from 0 to %zu", weight_count);
}

static bool check_node(const struct forest *forest, size_t node, struct error *err)
{
    for (int outcome = 0; outcome < 2; outcome++) {
        const bool is_leaf = forest->child_is_leaf[outcome][node];
        if (!check_index(forest->children[outcome][node],
                         is_leaf ? forest->leaf_count : forest->node_count,
                         is_leaf ? "leaf" : "child", err))
            return false;
    }
    return check_index(forest->modes[node], BRANCH_MEMBER + 1, "mode", err) &&
           check_index(forest->features[node], FOREST_MOST_ITEMS, "feature", err);
}

/* The sets follow each other in the order of their nodes, and NaN ends each. */
static bool find_sets(struct forest *forest, struct arena *arena, struct error *err)
{
    uint32_t *offsets = arena_array(arena, forest->node_count + 1, sizeof *offsets);
    if (!offsets)
        return fail_memory(err);
    const int64_t count = forest->members ? tensor_count(forest->members) : 0;
    int64_t at = 0;
    for (size_t node = 0; node < forest->node_count; node++) {
        if (forest->modes[node] == BRANCH_MEMBER) {
            if (at == count)
                return fail(err, ERR_INVALID, "membership_values has no set for node %zu", node);
            while (at < count && !isnan(tensor_get(forest->members, at++)))
                continue;
        }
        offsets[node + 1] = (uint32_t)at;
    }
    forest->member_offsets = offsets;
    return at == count ||
           fail(err, ERR_INVALID, "membership_values has more sets than there are nodes for them");
}

/* Sets the height of `start` and of all below it, depth first. `path` has room for every node. */
static bool measure(const struct forest *forest, uint32_t start, uint32_t *heights, uint32_t *path,
                    struct error *err)
{
    const uint32_t on_path = UINT32_MAX;
    size_t length = 0;
    if (heights[start] == 0)
        path[length++] = start;
    while (length > 0) {
        const uint32_t node = path[length - 1];
        heights[node] = on_path;
        uint32_t below = 0;
        bool is_known = true;
        for (int outcome = 0; outcome < 2 && is_known; outcome++) {
            const uint32_t child = forest_child(forest, node, outcome);
            if (child & LEAF_BIT)
                continue;
            if (heights[child] == on_path)
                return fail(err, ERR_INVALID, "the nodes of a tree form a cycle");
            below = MAX(below, heights[child]);
            is_known = heights[child] != 0;
            if (!is_known)
                path[length++] = child;
        }
        if (is_known)
            heights[path[--length]] = below + 1;
    }
    return true;
}

static bool measure_trees(struct forest *forest, size_t widest_leaf, struct arena *arena,
                          struct error *err)
{
    uint32_t *depths = arena_array(arena, forest->tree_count, sizeof *depths);
    uint32_t *heights = calloc(2 * forest->node_count + 1, sizeof *heights);
    bool ok = (depths && heights) || fail_memory(err);
    for (size_t tree = 0; ok && tree < forest->tree_count; tree++) {
        const int64_t root = forest->roots[tree];
        ok = check_index(root, forest->node_count, "root", err) &&
             measure(forest, (uint32_t)root, heights, heights + forest->node_count, err);
        depths[tree] = ok ? heights[root] : 0;
        forest->row_steps += (double)(depths[tree] + widest_leaf);
    }
    forest->depths = depths;
    free(heights);
    return ok;
}

static const int64_t *ints_of(const struct node *n, const char *name)
{
    const struct attr *attr = attr_find(n, name);
    return attr ? attr->ints : NULL;
}

static const struct tensor *tensor_of(const struct node *n, const char *name)
{
    const struct attr *attr = attr_find(n, name);
    return attr ? attr->tensor : NULL;
}

bool forest_read(struct forest *forest, const struct node *n, struct arena *arena,
                 struct error *err)
{
    const int64_t targets = attr_int(n, "n_targets", 1);
    const int64_t aggregate = attr_int(n, "aggregate_function", AGGREGATE_SUM);
    if (targets < 1 || targets > FOREST_MOST_TARGETS)
        return fail(err, ERR_INVALID, "expected 1 to %d targets, got %" PRId64, FOREST_MOST_TARGETS,
                    targets);
    if (!check_index(aggregate, AGGREGATE_MAX + 1, "aggregate_function", err) ||
        !check_lists(n, err))
        return false;
    *forest = (struct forest){
        .tree_count = attr_find(n, "tree_roots")->count,
        .node_count = attr_find(n, "nodes_featureids")->count,
        .target_count = (size_t)targets,
        .aggregate = (enum aggregate)aggregate,
        .roots = ints_of(n, "tree_roots"),
        .modes = attr_find(n, "nodes_modes")->tensor->data,
        .features = attr_find(n, "nodes_featureids")->ints,
        .children = {ints_of(n, "nodes_falsenodeids"), ints_of(n, "nodes_truenodeids")},
        .child_is_leaf = {ints_of(n, "nodes_falseleafs"), ints_of(n, "nodes_trueleafs")},
        .missing_is_true = ints_of(n, "nodes_missing_value_tracks_true"),
        .splits = tensor_of(n, "nodes_splits"),
        .members = tensor_of(n, "membership_values"),
        .targets = attr_find(n, "leaf_targetids")->ints,
        .weights = attr_find(n, "leaf_weights")->tensor,
    };
    size_t widest_leaf;
    if (!read_leaves(forest, n, &widest_leaf, err))
        return false;
    bool has_sets = false;
    for (size_t node = 0; node < forest->node_count; node++) {
        if (!check_node(forest, node, err))
            return wrap(err, "node %zu", node);
        forest->feature_count = MAX(forest->feature_count, (size_t)forest->features[node] + 1);
        has_sets |= forest->modes[node] == BRANCH_MEMBER;
    }
    if (has_sets && !find_sets(forest, arena, err))
        return false;
    if (has_sets)
        forest->row_steps += (double)tensor_count(forest->members) / 8;
    return measure_trees(forest, widest_leaf, arena, err);
}

#include "import/onnx/ml/node_lists.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ops/tensor/codec.h"

enum { MODE_LEAF = BRANCH_NEQ + 1 };

/* The file's lists, with an entry for each node or leaf. */
struct node_lists {
    struct tensor trees, ids, features, splits, children[2], missing_is_true;
    struct attr modes;
};

struct entry {
    int64_t tree, id;
    uint32_t listed; /* its index in the file's lists */
};

struct renumbering {
    struct emitter *e;
    const struct node_lists *lists;
    size_t count;
    struct entry *sorted; /* by tree and id */
    size_t last_found;    /* in `sorted` */
    /* By index in the file's lists. A number has LEAF_BIT for a leaf. */
    uint32_t *numbers;
    uint8_t *modes;
    bool *is_root;
    int64_t branch_count, leaf_count, tree_count, lone_leaf_count;
};

/* The lists of the layer. */
struct layer_lists {
    struct tensor roots, modes, features, splits, missing_is_true, children[2], child_is_leaf[2];
    struct tensor offsets, targets, weights;
};

static int64_t *ints(const struct tensor *list)
{
    return list->data;
}

static bool take_node_lists(struct emitter *e, struct layer_draft *draft, struct node_lists *lists)
{
    TAKE_LIST(e, draft, TYPES_NUMBER, "nodes_hitrates", "nodes_hitrates_as_tensor"); /* a hint */
    *lists = (struct node_lists){0};
    lists->trees = take_ints(e, draft, "nodes_treeids");
    lists->ids = take_ints(e, draft, "nodes_nodeids");
    lists->features = take_ints(e, draft, "nodes_featureids");
    lists->splits = TAKE_LIST(e, draft, TYPES_FLOAT, "nodes_values", "nodes_values_as_tensor");
    lists->children[false] = take_ints(e, draft, "nodes_falsenodeids");
    lists->children[true] = take_ints(e, draft, "nodes_truenodeids");
    lists->missing_is_true = take_ints(e, draft, "nodes_missing_value_tracks_true");
    draft_take(draft, "nodes_modes", ATTR_STRINGS, &lists->modes);

    const int64_t count = (int64_t)lists->modes.count;
    if (count == 0 || count > FOREST_MOST_ITEMS)
        return fail_problem(e->problems, PROBLEM_MALFORMED,
                            "expected 1 to %d entries in nodes_modes, got %" PRId64,
                            FOREST_MOST_ITEMS, count);
    return require_length(e, &lists->trees, "nodes_treeids", count) &&
           require_length(e, &lists->ids, "nodes_nodeids", count) &&
           require_length(e, &lists->features, "nodes_featureids", count) &&
           require_length(e, &lists->splits, "nodes_values", count) &&
           require_length(e, &lists->children[false], "nodes_falsenodeids", count) &&
           require_length(e, &lists->children[true], "nodes_truenodeids", count) &&
           (list_length(&lists->missing_is_true) == 0 ||
            require_length(e, &lists->missing_is_true, "nodes_missing_value_tracks_true", count));
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    if (a->tree != b->tree)
        return a->tree < b->tree ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

/* Also finds each tree's root, which is the first of its entries in the file. */
static bool sort_entries(struct renumbering *r)
{
    bool is_sorted = true;
    for (size_t i = 0; i < r->count; i++) {
        r->sorted[i] =
            (struct entry){ints(&r->lists->trees)[i], ints(&r->lists->ids)[i], (uint32_t)i};
        is_sorted = is_sorted && (i == 0 || compare_entries(&r->sorted[i - 1], &r->sorted[i]) < 0);
    }
    if (!is_sorted)
        qsort(r->sorted, r->count, sizeof *r->sorted, compare_entries);
    uint32_t root = UINT32_MAX;
    for (const struct entry *each = r->sorted, *end = each + r->count; each < end; each++) {
        root = MIN(root, each->listed);
        if (each + 1 == end || each[1].tree != each->tree) {
            r->is_root[root] = true;
            root = UINT32_MAX;
        } else if (each[1].id == each->id) {
            return fail_problem(r->e->problems, PROBLEM_MALFORMED,
                                "tree %" PRId64 " lists node %" PRId64 " twice", each->tree,
                                each->id);
        }
    }
    return true;
}

static bool number_entries(struct renumbering *r)
{
    static const char *const names[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE", "BRANCH_GT",
                                        "BRANCH_EQ",  "BRANCH_NEQ", "LEAF"};
    for (size_t i = 0; i < r->count; i++) {
        const char *name = r->lists->modes.strings[i];
        uint8_t mode = 0;
        while (mode < COUNT_OF(names) && strcmp(names[mode], name) != 0)
            mode++;
        if (mode == COUNT_OF(names))
            return fail_problem(r->e->problems, PROBLEM_ATTRIBUTE, "%s.nodes_modes=\"%.60s\"",
                                r->e->problems->place.op, name);
        r->modes[i] = mode;
        r->numbers[i] =
            mode == MODE_LEAF ? (uint32_t)r->leaf_count++ | LEAF_BIT : (uint32_t)r->branch_count++;
        r->tree_count += r->is_root[i];
        r->lone_leaf_count += r->is_root[i] && mode == MODE_LEAF;
    }
    return true;
}

/* Ids nearly always count up without a gap, so it first looks where that would put this one. */
static bool find_number(struct renumbering *r, int64_t tree, int64_t id, uint32_t *number)
{
    const struct entry wanted = {tree, id};
    const size_t guess = r->last_found + ((size_t)id - (size_t)r->sorted[r->last_found].id);
    const struct entry *found =
        guess < r->count && compare_entries(&r->sorted[guess], &wanted) == 0
            ? &r->sorted[guess]
            : bsearch(&wanted, r->sorted, r->count, sizeof wanted, compare_entries);
    if (!found)
        return fail_problem(r->e->problems, PROBLEM_MALFORMED,
                            "tree %" PRId64 " has no node %" PRId64, tree, id);
    r->last_found = (size_t)(found - r->sorted);
    *number = r->numbers[found->listed];
    return true;
}

static void set_child(const struct layer_lists *to, int64_t node, int outcome, uint32_t child)
{
    ints(&to->children[outcome])[node] = child & ~LEAF_BIT;
    ints(&to->child_is_leaf[outcome])[node] = (child & LEAF_BIT) != 0;
}

static bool write_branch(struct renumbering *r, const struct layer_lists *to, size_t listed)
{
    const struct node_lists *from = r->lists;
    const int64_t node = r->numbers[listed];
    ((uint8_t *)to->modes.data)[node] = r->modes[listed];
    ints(&to->features)[node] = ints(&from->features)[listed];
    tensor_set(&to->splits, node, tensor_get(&from->splits, (int64_t)listed));
    if (list_length(&from->missing_is_true) > 0)
        ints(&to->missing_is_true)[node] = ints(&from->missing_is_true)[listed] == 1;
    for (int outcome = 0; outcome < 2; outcome++) {
        uint32_t child;
        if (!find_number(r, ints(&from->trees)[listed], ints(&from->children[outcome])[listed],
                         &child))
            return false;
        set_child(to, node, outcome, child);
    }
    return true;
}

/* A tree that is only a leaf gets a node, whose two outcomes both lead there. */
static bool write_nodes(struct renumbering *r, const struct layer_lists *to)
{
    int64_t tree = 0, extra = r->branch_count;
    for (size_t i = 0; i < r->count; i++) {
        if (r->modes[i] != MODE_LEAF && !write_branch(r, to, i))
            return false;
        if (!r->is_root[i])
            continue;
        const int64_t root = r->modes[i] == MODE_LEAF ? extra++ : r->numbers[i];
        ints(&to->roots)[tree++] = root;
        for (int outcome = 0; outcome < 2 && r->modes[i] == MODE_LEAF; outcome++)
            set_child(to, root, outcome, r->numbers[i]);
    }
    return true;
}

/* A counting sort by leaf. Old converters also gave weights to branches, and those do not count. */
static bool write_weights(struct renumbering *r, const struct leaf_weights *from,
                          struct layer_lists *to)
{
    const int64_t count = list_length(&from->values);
    uint32_t *owners = emit_alloc(r->e, (size_t)count, sizeof *owners);
    if (!owners)
        return false;
    int64_t *offsets = ints(&to->offsets);
    for (int64_t i = 0; i < count; i++) {
        if (!find_number(r, ints(&from->trees)[i], ints(&from->nodes)[i], &owners[i]))
            return false;
        if (owners[i] & LEAF_BIT)
            offsets[owners[i] & ~LEAF_BIT]++;
    }
    for (int64_t leaf = 1; leaf <= r->leaf_count; leaf++)
        offsets[leaf] += offsets[leaf - 1];
    to->targets.shape.dims[0] = to->weights.shape.dims[0] = offsets[r->leaf_count];
    for (int64_t i = count - 1; i >= 0; i--) {
        if (!(owners[i] & LEAF_BIT))
            continue;
        const int64_t at = --offsets[owners[i] & ~LEAF_BIT];
        ints(&to->targets)[at] = ints(&from->targets)[i];
        tensor_set(&to->weights, at, tensor_get(&from->values, i));
    }
    return true;
}

static bool renumber(struct emitter *e, const struct node_lists *lists,
                     const struct leaf_weights *weights, struct layer_lists *to)
{
    struct renumbering r = {e, lists, lists->modes.count};
    r.sorted = emit_alloc(e, r.count, sizeof *r.sorted);
    r.numbers = emit_alloc(e, r.count, sizeof *r.numbers);
    r.modes = emit_alloc(e, r.count, sizeof *r.modes);
    r.is_root = emit_alloc(e, r.count, sizeof *r.is_root);
    if (problems_are_fatal(e->problems) || !sort_entries(&r) || !number_entries(&r))
        return false;

    const int64_t nodes = r.branch_count + r.lone_leaf_count;
    to->roots = new_list(e, DT_I64, r.tree_count);
    to->modes = new_list(e, DT_U8, nodes);
    to->features = new_list(e, DT_I64, nodes);
    to->splits = new_list(e, lists->splits.type, nodes);
    to->missing_is_true = new_list(e, DT_I64, nodes);
    for (int outcome = 0; outcome < 2; outcome++) {
        to->children[outcome] = new_list(e, DT_I64, nodes);
        to->child_is_leaf[outcome] = new_list(e, DT_I64, nodes);
    }
    to->offsets = new_list(e, DT_I64, r.leaf_count + 1);
    to->targets = new_list(e, DT_I64, list_length(&weights->values));
    to->weights = new_list(e, weights->values.type, list_length(&weights->values));
    return !problems_are_fatal(e->problems) && write_nodes(&r, to) &&
           write_weights(&r, weights, to);
}

struct slot *emit_listed_trees(struct emitter *e, struct layer_draft *draft, struct slot *x,
                               const struct leaf_weights *weights, int64_t target_count,
                               enum aggregate aggregate)
{
    const int64_t count = list_length(&weights->values);
    struct node_lists lists;
    struct layer_lists to;
    if (!take_node_lists(e, draft, &lists) || !require_entries(e, &weights->values, "weights") ||
        !require_length(e, &weights->trees, "the weights' treeids", count) ||
        !require_length(e, &weights->nodes, "the weights' nodeids", count) ||
        !require_length(e, &weights->targets, "the weights' ids", count) ||
        !renumber(e, &lists, weights, &to))
        return UNKNOWN_SLOT;
    return emit_with(
        e, "TreeEnsemble", OPERANDS(x),
        SETTINGS(int_attr("n_targets", target_count), int_attr("aggregate_function", aggregate),
                 list_attr("tree_roots", &to.roots), tensor_attr("nodes_modes", &to.modes),
                 list_attr("nodes_featureids", &to.features),
                 tensor_attr("nodes_splits", &to.splits),
                 list_attr("nodes_missing_value_tracks_true", &to.missing_is_true),
                 list_attr("nodes_falsenodeids", &to.children[false]),
                 list_attr("nodes_truenodeids", &to.children[true]),
                 list_attr("nodes_falseleafs", &to.child_is_leaf[false]),
                 list_attr("nodes_trueleafs", &to.child_is_leaf[true]),
                 list_attr("leaf_offsets", &to.offsets), list_attr("leaf_targetids", &to.targets),
                 tensor_attr("leaf_weights", &to.weights)));
}

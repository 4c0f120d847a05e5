/* Forests of every form that the layout treats differently. Results must have the reference's bits.
 */
#include "cases.h"

#include "ops/ml/forest.h"
#include "ops/op.h"
#include "ops/tensor/codec.h"

enum { MOST_MEMBERS = 12 };

struct planting {
    struct trial *t;
    int64_t features, targets, leaf_width; /* a width of 0 means any */
    int64_t values;                        /* how many different ones a feature has */
    bool is_ragged, has_all_modes;

    int64_t *roots, *feature_ids, *missing_is_true, *children[2], *child_is_leaf[2];
    int64_t *offsets, *target_ids;
    uint8_t *modes;
    float *splits, *members, *weights;
    int64_t node_count, leaf_count, member_count, weight_count, target;
};

static void *room(struct trial *t, int64_t count, size_t size)
{
    void *memory = arena_array(&t->arena, (size_t)count, size);
    if (!memory)
        trial_fail(t, "out of memory");
    return memory;
}

/* Rows and splits take the same few values, so that they often tie. */
static float any_value(const struct planting *p)
{
    static const float rare[] = {NAN, INFINITY, -INFINITY, -0.0F, 0x1p-140F};
    if (p->has_all_modes && one_in(p->t, 16))
        return PICK_FROM(p->t, rare);
    return (float)pick(p->t, -p->values / 2, p->values / 2) / 4;
}

static int64_t add_leaf(struct planting *p)
{
    const int64_t width = p->leaf_width ? p->leaf_width : pick(p->t, 0, p->targets);
    for (int64_t i = 0; i < width; i++) {
        const int64_t target = p->leaf_width == 1 ? p->target : i;
        p->target_ids[p->weight_count] = p->leaf_width ? target : pick(p->t, 0, p->targets - 1);
        p->weights[p->weight_count++] = (float)pick_real(p->t, -1, 1);
    }
    p->offsets[p->leaf_count + 1] = p->weight_count;
    return p->leaf_count++;
}

static int64_t add_node(struct planting *p, int64_t depth)
{
    struct trial *t = p->t;
    const int64_t node = p->node_count++;
    p->modes[node] = p->has_all_modes ? (uint8_t)pick(t, BRANCH_LEQ, BRANCH_MEMBER) : BRANCH_LT;
    p->feature_ids[node] = pick(t, 0, p->features - 1);
    p->missing_is_true[node] = one_in(t, 2);
    p->splits[node] = any_value(p);
    if (p->modes[node] == BRANCH_MEMBER) {
        for (int64_t left = pick(t, 0, MOST_MEMBERS); left > 0; left--)
            p->members[p->member_count++] = (float)pick(t, -p->values / 2, p->values / 2) / 4;
        p->members[p->member_count++] = NAN;
    }
    for (int outcome = 0; outcome < 2; outcome++) {
        const bool is_leaf = depth == 1 || (p->is_ragged && one_in(t, 4));
        p->child_is_leaf[outcome][node] = is_leaf;
        p->children[outcome][node] = is_leaf ? add_leaf(p) : add_node(p, depth - 1);
    }
    /* Both lead on to one place, as in a chain of tests for the members of a set. */
    const int64_t next = p->children[false][node];
    if (p->is_ragged && !p->child_is_leaf[false][node] && one_in(t, 4)) {
        p->children[true][node] = p->children[true][next];
        p->child_is_leaf[true][node] = p->child_is_leaf[true][next];
        p->feature_ids[node] = p->feature_ids[next];
    }
    return node;
}

static void add_tensor(struct trial *t, const char *name, enum dtype type, void *data,
                       int64_t count)
{
    struct tensor *tensor = room(t, 1, sizeof *tensor);
    *tensor = (struct tensor){type, SHAPE(count), .data = data};
    t->attrs[t->node.attr_count++] = (struct attr){name, ATTR_TENSOR, .tensor = tensor};
}

static void plant(struct planting *p, int64_t trees, int64_t depth)
{
    struct trial *t = p->t;
    const int64_t most = (trees << depth) + 1;
    int64_t **lists[] = {
        &p->roots,       &p->feature_ids,      &p->missing_is_true,  &p->children[0],
        &p->children[1], &p->child_is_leaf[0], &p->child_is_leaf[1], &p->offsets};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        *lists[i] = room(t, most, sizeof(int64_t));
    p->modes = room(t, most, 1);
    p->splits = room(t, most, sizeof(float));
    p->members = room(t, most * (MOST_MEMBERS + 1), sizeof(float));
    p->target_ids = room(t, most * p->targets, sizeof(int64_t));
    p->weights = room(t, most * p->targets, sizeof(float));
    for (int64_t tree = 0; tree < trees; tree++) {
        p->target = tree % p->targets;
        p->roots[tree] = add_node(p, p->is_ragged ? pick(t, 1, depth) : depth);
    }

    const size_t nodes = (size_t)p->node_count;
    trial_int(t, "n_targets", p->targets);
    trial_ints(t, "tree_roots", p->roots, (size_t)trees);
    trial_ints(t, "nodes_featureids", p->feature_ids, nodes);
    trial_ints(t, "nodes_missing_value_tracks_true", p->missing_is_true, nodes);
    trial_ints(t, "nodes_falsenodeids", p->children[false], nodes);
    trial_ints(t, "nodes_truenodeids", p->children[true], nodes);
    trial_ints(t, "nodes_falseleafs", p->child_is_leaf[false], nodes);
    trial_ints(t, "nodes_trueleafs", p->child_is_leaf[true], nodes);
    trial_ints(t, "leaf_offsets", p->offsets, (size_t)p->leaf_count + 1);
    trial_ints(t, "leaf_targetids", p->target_ids, (size_t)p->weight_count);
    add_tensor(t, "nodes_modes", DT_U8, p->modes, p->node_count);
    add_tensor(t, "nodes_splits", DT_F32, p->splits, p->node_count);
    add_tensor(t, "membership_values", DT_F32, p->members, p->member_count);
    add_tensor(t, "leaf_weights", DT_F32, p->weights, p->weight_count);
}

static void add_rows(const struct planting *p, enum dtype type, int64_t rows)
{
    const struct tensor *x = trial_input(p->t, 0, type, SHAPE(rows, p->features), 0);
    for (int64_t i = tensor_count(x) - 1; i >= 0; i--)
        tensor_set(x, i, any_value(p));
    trial_infer(p->t, &op_tree_ensemble);
}

static void any_forest(struct trial *t, const struct kernel_case *c)
{
    struct planting p = {t, .features = pick(t, 1, one_in(t, 4) ? 70 : 6),
                         .is_ragged = !one_in(t, 4)};
    p.targets = one_in(t, 2) ? 1 : pick(t, 2, 11);
    p.leaf_width = PICK_FROM(t, ((const int64_t[]){1, 1, 0, p.targets}));
    p.values = one_in(t, 3) ? 4000 : 24;
    p.has_all_modes = !one_in(t, 3);
    plant(&p, pick(t, 1, 7), pick(t, 1, c->sizes[0]));
    trial_int(t, "aggregate_function", one_in(t, 3) ? AGGREGATE_AVERAGE : AGGREGATE_SUM);
    const int64_t rows = t->large ? pick(t, 400, 1100) : pick(t, 1, one_in(t, 2) ? 3 : 140);
    add_rows(&p, one_in(t, 4) ? DT_F64 : DT_F32, rows);
}

void boosted_trees(struct trial *t, const struct kernel_case *c)
{
    struct planting p = {t, .features = 32, .targets = 1, .leaf_width = 1, .values = 250};
    plant(&p, c->sizes[1], c->sizes[2]);
    add_rows(&p, DT_F32, c->sizes[0]);
}

const struct kernel_case tree_cases[] = {
    {"shallow trees", any_forest, &op_tree_ensemble, 64, .sizes = {5}},
    {"deep trees", any_forest, &op_tree_ensemble, 48, .sizes = {10}},
    {0},
};

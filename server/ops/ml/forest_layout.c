#include "ops/ml/forest_layout.h"

#include "base/checked.h"
#include "ops/tensor/codec.h"

enum { ALL_BITS = -1, MOST_SWEEP_STEPS = 4 * MOST_EXITS, SEARCH_STEPS = 8 };

/* A value that a node compares a feature with. */
struct comparand {
    uint64_t key;
    uint32_t group; /* twice the feature, plus 1 for a category */
    uint32_t node;
};

struct builder {
    const struct forest *forest;
    struct forest_layout *layout;
    struct arena *arena, scratch;
    struct comparand *comparands;
    size_t comparand_count;
    struct byte_node *nodes;
    size_t node_count;
};

static bool is_about_categories(enum branch_mode mode)
{
    return mode == BRANCH_EQ || mode == BRANCH_NEQ || mode == BRANCH_MEMBER;
}

/* A byte test passes above a cut, or in a set. For these modes the node's own test then fails. */
static bool is_inverted(enum branch_mode mode)
{
    return mode == BRANCH_LEQ || mode == BRANCH_LT || mode == BRANCH_NEQ;
}

static bool nan_passes(const struct forest *forest, size_t node)
{
    const enum branch_mode mode = forest->modes[node];
    return (mode == BRANCH_NEQ || forest_missing_is_true(forest, node)) != is_inverted(mode);
}

/* The key above which a number passes. No comparison with a split of NaN is true. */
static uint64_t cut_of(enum branch_mode mode, double split)
{
    if (isnan(split))
        return is_inverted(mode) ? 0 : ordered_key(INFINITY);
    return ordered_key(split) - (mode == BRANCH_LT || mode == BRANCH_GTE);
}

static void note(struct builder *b, size_t node, uint64_t key)
{
    const struct forest *forest = b->forest;
    const uint32_t group =
        2 * (uint32_t)forest->features[node] + is_about_categories(forest->modes[node]);
    if (b->comparands)
        b->comparands[b->comparand_count] = (struct comparand){key, group, (uint32_t)node};
    b->comparand_count++;
}

static void note_category(struct builder *b, size_t node, double value)
{
    if (!isnan(value))
        note(b, node, ordered_key(value));
}

/* Only counts them while there is no room for them. */
static void list_comparands(struct builder *b)
{
    const struct forest *forest = b->forest;
    b->comparand_count = 0;
    for (size_t node = 0; node < forest->node_count; node++) {
        const enum branch_mode mode = forest->modes[node];
        const double split = tensor_get(forest->splits, (int64_t)node);
        if (!is_about_categories(mode)) {
            note(b, node, cut_of(mode, split));
            continue;
        }
        if (nan_passes(forest, node))
            note(b, node, KEY_OF_NAN);
        if (mode != BRANCH_MEMBER) {
            note_category(b, node, split);
            continue;
        }
        const struct index_range set = forest_members(forest, node);
        for (size_t i = set.first; i < set.end; i++)
            note_category(b, node, tensor_get(forest->members, (int64_t)i));
    }
}

static uint8_t digit_of(const struct comparand *comparand, unsigned place)
{
    const unsigned key_bytes = sizeof comparand->key;
    return (uint8_t)(place < key_bytes ? comparand->key >> 8 * place
                                       : comparand->group >> 8 * (place - key_bytes));
}

/* A radix sort, by group and then by key. Returns the one of the two arrays that has the result. */
static struct comparand *sort(struct comparand *from, struct comparand *to, size_t count)
{
    for (unsigned place = 0; count > 0 && place < sizeof from->key + sizeof from->group; place++) {
        size_t starts[UINT8_MAX + 2] = {0};
        for (size_t i = 0; i < count; i++)
            starts[digit_of(&from[i], place) + 1]++;
        if (starts[digit_of(from, place) + 1] == count)
            continue;
        for (size_t digit = 1; digit <= UINT8_MAX; digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < count; i++)
            to[starts[digit_of(&from[i], place)]++] = from[i];
        struct comparand *sorted = to;
        to = from;
        from = sorted;
    }
    return from;
}

/* A set that spans several columns becomes a chain of nodes. */
static void add_category(struct builder *b, struct byte_node *node, size_t column, size_t bit)
{
    if (node->test.mask != 0 && node->test.column != column) {
        b->nodes[b->node_count] = *node;
        node->next[false] = (uint32_t)b->node_count++;
        node->test.mask = 0;
    }
    node->test.column = (uint16_t)column;
    node->test.mask = (int8_t)(node->test.mask | 1 << bit);
}

/* Gives one group of comparands its columns, and their nodes their tests. */
static bool bin_group(struct builder *b, const struct comparand *first, const struct comparand *end,
                      struct binning *binning)
{
    *binning = (struct binning){.feature = first->group / 2,
                                .has_categories = first->group % 2,
                                .columns = {NO_COLUMN, NO_COLUMN}};
    for (const struct comparand *each = first; each < end; each++)
        binning->key_count += each == first || each->key != each[-1].key;
    uint64_t *keys = arena_array(b->arena, binning->key_count, sizeof *keys);
    if (!keys)
        return false;
    binning->keys = keys;
    size_t index = 0;
    for (const struct comparand *each = first; each < end; each++) {
        index += each > first && each->key != each[-1].key;
        keys[index] = each->key;
        int32_t *run =
            &binning->columns[!binning->has_categories && nan_passes(b->forest, each->node)];
        if (*run == NO_COLUMN) {
            *run = (int32_t)b->layout->column_count;
            b->layout->column_count += binning_columns(binning);
        }
        struct byte_node *node = &b->nodes[each->node];
        if (binning->has_categories)
            add_category(b, node, (size_t)*run + index / CATEGORIES_PER_COLUMN,
                         index % CATEGORIES_PER_COLUMN);
        else
            node->test =
                (struct byte_test){(uint16_t)((size_t)*run + index / CUTS_PER_COLUMN), ALL_BITS,
                                   (int8_t)(INT8_MIN + (int)(index % CUTS_PER_COLUMN))};
    }
    return true;
}

static bool bin_features(struct builder *b, const struct comparand *sorted)
{
    const struct comparand *const end = sorted + b->comparand_count;
    size_t groups = 0;
    for (const struct comparand *each = sorted; each < end; each++)
        groups += each == sorted || each->group != each[-1].group;
    struct binning *binnings = arena_array(b->arena, groups, sizeof *binnings);
    if (!binnings)
        return false;
    b->layout->binnings = binnings;
    for (const struct comparand *first = sorted, *next = sorted; first < end; first = next) {
        while (next < end && next->group == first->group)
            next++;
        if (!bin_group(b, first, next, &binnings[b->layout->binning_count++]))
            return false;
    }
    return true;
}

/* The next node of a chain whose tests all lead to one place if they pass, or NULL. */
static const struct byte_node *next_in_chain(const struct byte_node *nodes,
                                             const struct byte_node *node)
{
    const uint32_t next = node->next[false];
    return !(next & LEAF_BIT) && nodes[next].next[true] == node->next[true] ? &nodes[next] : NULL;
}

/* Converters spell a set out as a chain of BRANCH_EQ. Neighbours in one column become one node. */
static void shorten_chains(struct builder *b)
{
    for (size_t i = b->node_count; i-- > 0;) {
        struct byte_node *node = &b->nodes[i];
        const struct byte_node *next = next_in_chain(b->nodes, node);
        if (!next || node->test.mask <= 0 || next->test.column != node->test.column)
            continue;
        node->test.mask = (int8_t)(node->test.mask | next->test.mask);
        node->next[false] = next->next[false];
    }
}

static bool make_nodes(struct builder *b)
{
    const struct forest *forest = b->forest;
    list_comparands(b);
    const size_t count = b->comparand_count;
    size_t most_nodes = forest->node_count;
    b->comparands = arena_array(&b->scratch, 2 * count, sizeof *b->comparands);
    if (!b->comparands)
        return false;
    list_comparands(b);
    for (size_t i = 0; i < count; i++)
        most_nodes += b->comparands[i].group % 2;
    b->nodes = arena_array(&b->scratch, most_nodes, sizeof *b->nodes);
    if (!b->nodes)
        return false;
    for (; b->node_count < forest->node_count; b->node_count++) {
        const size_t node = b->node_count;
        for (int passes = 0; passes < 2; passes++)
            b->nodes[node].next[passes] =
                forest_child(forest, node, passes != is_inverted(forest->modes[node]));
    }
    if (!bin_features(b, sort(b->comparands, b->comparands + count, count)))
        return false;
    shorten_chains(b);
    b->layout->nodes = arena_copy(b->arena, b->nodes, b->node_count * sizeof *b->nodes);
    return b->layout->nodes != NULL;
}

struct unfolding {
    const struct byte_node *nodes;
    struct sweep_step steps[MOST_SWEEP_STEPS];
    uint32_t leaves[MOST_EXITS];
    size_t step_count, exit_count;
};

/* Adds the steps and exits of a subtree. False if they are too many, which bounds the recursion. */
static bool unfold(struct unfolding *u, uint32_t place)
{
    if (u->exit_count == MOST_EXITS)
        return false;
    if (place & LEAF_BIT) {
        u->leaves[u->exit_count++] = place & ~LEAF_BIT;
        return true;
    }
    const size_t first = u->step_count;
    const struct byte_node *last = &u->nodes[place];
    for (;; last = &u->nodes[last->next[false]]) {
        if (u->step_count == MOST_SWEEP_STEPS)
            return false;
        u->steps[u->step_count++] = (struct sweep_step){last->test, (uint8_t)u->exit_count};
        if (!next_in_chain(u->nodes, last))
            break;
    }
    const size_t end = u->step_count;
    if (!unfold(u, last->next[false]))
        return false;
    for (size_t i = first; i < end; i++)
        u->steps[i].to = (uint8_t)u->exit_count;
    return unfold(u, last->next[true]);
}

static bool add_exit_weights(struct builder *b, struct sweep *sweep)
{
    const int64_t *targets = b->forest->targets;
    if (b->layout->type != DT_F32 || b->layout->leaf_form != LEAVES_SINGLE)
        return true;
    sweep->target = (uint32_t)targets[sweep->leaves[0]];
    for (size_t i = 0; i < sweep->exit_count; i++)
        if (targets[sweep->leaves[i]] != sweep->target)
            return true;
    float *weights = arena_array(b->arena, sweep->exit_count, sizeof *weights);
    for (size_t i = 0; weights && i < sweep->exit_count; i++)
        weights[i] = ((const float *)b->layout->weights)[sweep->leaves[i]];
    sweep->weights = weights;
    return weights != NULL;
}

static bool make_sweeps(struct builder *b)
{
    const struct forest *forest = b->forest;
    struct sweep *sweeps = arena_array(b->arena, forest->tree_count, sizeof *sweeps);
    struct unfolding *u = arena_alloc(&b->scratch, sizeof *u);
    if (!sweeps || !u)
        return false;
    b->layout->sweeps = sweeps;
    u->nodes = b->nodes;
    /* Nodes that are shared are unfolded again at each use, so the total is capped. */
    for (size_t tree = 0, spent = 0; tree < forest->tree_count && spent < 4 * b->node_count;
         tree++) {
        u->step_count = u->exit_count = 0;
        const bool fits = unfold(u, (uint32_t)forest->roots[tree]);
        spent += u->step_count;
        if (!fits)
            continue;
        struct sweep *sweep = &sweeps[tree];
        sweep->step_count = (uint32_t)u->step_count;
        sweep->exit_count = (uint32_t)u->exit_count;
        sweep->steps = arena_copy(b->arena, u->steps, u->step_count * sizeof *u->steps);
        sweep->leaves = arena_copy(b->arena, u->leaves, u->exit_count * sizeof *u->leaves);
        if (!sweep->steps || !sweep->leaves || !add_exit_weights(b, sweep))
            return false;
    }
    return true;
}

static enum leaf_form leaf_form_of(const struct forest *forest)
{
    bool is_single = true, is_dense = true;
    for (size_t leaf = 0; leaf < forest->leaf_count; leaf++) {
        const struct index_range own = forest_weights(forest, leaf);
        is_single &= own.end - own.first == 1;
        is_dense &= own.end - own.first == forest->target_count;
        for (size_t i = own.first; is_dense && i < own.end; i++)
            is_dense = (size_t)forest->targets[i] == i - own.first;
    }
    if (is_single)
        return LEAVES_SINGLE;
    return is_dense ? LEAVES_DENSE : LEAVES_SPARSE;
}

static bool make_weights(struct builder *b)
{
    const struct tensor *given = b->forest->weights;
    struct tensor weights = {.type = b->layout->type, .shape = given->shape, .data = given->data};
    if (given->type != weights.type) {
        weights.data = arena_alloc(b->arena, tensor_bytes(&weights));
        for (int64_t i = tensor_count(given) - 1; weights.data && i >= 0; i--)
            tensor_set(&weights, i, tensor_get(given, i));
    }
    b->layout->weights = weights.data;
    b->layout->leaf_form = leaf_form_of(b->forest);
    return weights.data != NULL;
}

bool forest_lay_out(struct forest *forest, enum dtype type, struct arena *arena, struct error *err)
{
    struct forest_layout layout = {.type = type};
    struct builder b = {.forest = forest, .layout = &layout, .arena = arena};
    bool ok = make_nodes(&b);
    if (ok && layout.column_count <= MOST_COLUMNS) {
        ok = make_weights(&b) && make_sweeps(&b);
        forest->layout = ok ? arena_copy(arena, &layout, sizeof layout) : NULL;
        ok = forest->layout != NULL;
        forest->row_steps += (double)(SEARCH_STEPS * layout.binning_count + layout.column_count);
    }
    arena_free(&b.scratch);
    return ok || fail_memory(err);
}

/* TreeEnsemble on a forest's layout (ops/ml/forest_layout.h).
 *
 * A tile bins a block of rows, and takes it through the trees in order. Each tree is swept or
 * walked, whichever is quicker for that many rows. Both find the same leaves, and a row's weights
 * are always added in the order of the trees, so results have the reference's bits in any batch. */
#include "ops/tuned/trees/trees.h"

#include "ops/polled.h"
#include "ops/tuned/tiling.h"
#include "ops/tuned/trees/bins.h"
#include "ops/vectorised.h"

enum {
    MOST_WALKS = 2 * MOST_BLOCK_ROWS,
    SWEEP_ROWS = 32, /* a sweep takes a multiple of this */
    LEAST_SWEPT_ROWS = 8,
    RETIRED_TOGETHER = 8,
    CACHED_COLUMN_BYTES = 512 << 10,
    MOST_SUM_BYTES = FOREST_MOST_TARGETS * sizeof(double),
};

/* One row on its way through one tree. */
struct walk {
    uint32_t node;
    uint16_t row, index;
};

struct tile_memory {
    _Alignas(CACHE_LINE) char sums[MOST_SUM_BYTES];
    int8_t columns[MOST_COLUMNS * SWEEP_ROWS];
    uint8_t exits[MOST_BLOCK_ROWS];
    uint32_t leaves[MOST_WALKS]; /* [tree][row] */
    struct walk walks[MOST_WALKS];
};
_Static_assert(sizeof(struct tile_memory) <= TILE_SCRATCH_BYTES, "it is a tile's scratch");

struct trees_state {
    size_t tiles;
    size_t row_unit; /* at which tiles are cut */
};

struct trees_run {
    const struct trees_state *state;
    const struct node *node;
};

struct block {
    const struct forest *forest;
    struct row_block rows;
    size_t row_step, target_step; /* of the sums */
    struct tile_memory *memory;
};

/* Moves every walk down by one node, and says whether any has reached a leaf. The walks do not
 * depend on each other, so their cache misses overlap, and no branch depends on the data. */
static bool advance(const struct block *b, struct walk *restrict walks, size_t count)
{
    const struct byte_node *nodes = b->forest->layout->nodes;
    const int8_t *columns = b->memory->columns;
    const size_t pitch = b->rows.pitch;
    uint32_t reached = 0;
#pragma GCC unroll 2
    for (size_t i = 0; i < count; i++) {
        const struct byte_node *node = &nodes[walks[i].node];
        const int8_t value =
            (int8_t)(columns[node->test.column * pitch + walks[i].row] & node->test.mask);
        const uint32_t next = node->next[value > node->test.threshold];
        walks[i].node = next;
        reached |= next;
        __builtin_prefetch(&nodes[next & (next / LEAF_BIT - 1)]); /* node 0 for a leaf */
    }
    return (reached & LEAF_BIT) != 0;
}

ALWAYS_INLINE size_t retire_group(struct tile_memory *memory, size_t first, size_t count,
                                  size_t kept)
{
    struct walk group[RETIRED_TOGETHER];
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        group[i] = memory->walks[first + i];
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++) {
        memory->leaves[group[i].index] = group[i].node & ~LEAF_BIT;
        memory->walks[kept] = group[i];
        kept += !(group[i].node & LEAF_BIT);
    }
    return kept;
}

/* Takes the walks that have ended off the list, and returns how many are left. A load may have to
 * wait for the addresses of earlier stores, which here depend on the data. So this is a pass of its
 * own, and loads a group of walks before it stores any. */
static size_t retire(struct tile_memory *memory, size_t count)
{
    size_t kept = 0, i = 0;
    for (; i + RETIRED_TOGETHER <= count; i += RETIRED_TOGETHER)
        kept = retire_group(memory, i, RETIRED_TOGETHER, kept);
    for (; i < count; i++)
        kept = retire_group(memory, i, 1, kept);
    return kept;
}

static void walk_trees(const struct block *b, size_t first_tree, size_t trees)
{
    struct walk *walks = b->memory->walks;
    const size_t rows = b->rows.count;
    size_t count = 0;
    for (size_t tree = first_tree; tree < first_tree + trees; tree++) {
        const uint32_t root = (uint32_t)b->forest->roots[tree];
        for (size_t row = 0; row < rows; row++, count++)
            walks[count] = (struct walk){root, (uint16_t)row, (uint16_t)count};
    }
    while (count > 0) {
        checkpoint_poll((int64_t)count);
        if (advance(b, walks, count))
            count = retire(b->memory, count);
    }
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `real` is a type */
#define DEFINE_SUMMING(real)                                                                       \
    /* Adds the weights of memory->leaves to the sums. */                                          \
    VECTORISED static void add_leaves_##real(const struct block *b, size_t trees)                  \
    {                                                                                              \
        const struct forest *forest = b->forest;                                                   \
        const enum leaf_form form = forest->layout->leaf_form;                                     \
        const real *weights = forest->layout->weights;                                             \
        const size_t rows = b->rows.count, width = forest->target_count;                           \
        for (size_t row = 0; row < rows; row++) {                                                  \
            real *restrict sums = (real *)(void *)b->memory->sums + row * b->row_step;             \
            const uint32_t *leaves = b->memory->leaves + row;                                      \
            if (form == LEAVES_SINGLE && width == 1) {                                             \
                real sum = *sums;                                                                  \
                for (size_t tree = 0; tree < trees; tree++)                                        \
                    sum += weights[leaves[tree * rows]];                                           \
                *sums = sum;                                                                       \
                continue;                                                                          \
            }                                                                                      \
            for (size_t tree = 0; tree < trees; tree++) {                                          \
                const size_t leaf = leaves[tree * rows];                                           \
                if (form == LEAVES_SINGLE) {                                                       \
                    sums[(size_t)forest->targets[leaf] * b->target_step] += weights[leaf];         \
                } else if (form == LEAVES_DENSE) {                                                 \
                    for (size_t target = 0; target < width; target++)                              \
                        sums[target] += weights[leaf * width + target];                            \
                    checkpoint_poll((int64_t)width / 8);                                           \
                } else {                                                                           \
                    const struct index_range own = forest_weights(forest, leaf);                   \
                    FOR_EACH_POLLED (i, (int64_t)(own.end - own.first))                            \
                        sums[forest->targets[own.first + i]] += weights[own.first + i];            \
                }                                                                                  \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
                                                                                                   \
    static void write_sums_##real(const struct block *b, real *output)                             \
    {                                                                                              \
        const real *sums = (const real *)(const void *)b->memory->sums;                            \
        const size_t width = b->forest->target_count;                                              \
        const double divisor = forest_divisor(b->forest);                                          \
        for (size_t row = 0; row < b->rows.count; row++)                                           \
            for (size_t target = 0; target < width; target++)                                      \
                output[(b->rows.first + row) * width + target] =                                   \
                    (real)(sums[row * b->row_step + target * b->target_step] / divisor);           \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
DEFINE_SUMMING(float)
DEFINE_SUMMING(double)

static void add_leaves(const struct block *b, size_t trees)
{
    (b->forest->layout->type == DT_F32 ? add_leaves_float : add_leaves_double)(b, trees);
}

/* In cycles. Each step of a sweep waits for the last, however few its rows. */
static bool sweeping_pays(const struct block *b, size_t tree)
{
    enum { STEP_LATENCY = 8, VECTOR_STEP = 2, WALK_STEP = 3 };
    const struct sweep *sweep = &b->forest->layout->sweeps[tree];
    if (!sweep->steps || b->rows.pitch % SWEEP_ROWS != 0)
        return false;
    return sweep->step_count * MAX(b->rows.pitch / SWEEP_ROWS * VECTOR_STEP, STEP_LATENCY) <
           b->rows.count * (b->forest->depths[tree] + 1) * WALK_STEP;
}

ALWAYS_INLINE uint8_t move_on(uint8_t at, struct sweep_step step, int8_t value)
{
    const bool moves = (at == step.from) & ((int8_t)(value & step.test.mask) > step.test.threshold);
    return at ^ ((uint8_t)-moves & (uint8_t)(step.from ^ step.to));
}

/* It takes two steps in each pass over the rows. Taking the last one twice does no harm. */
VECTORISED static void find_exits(const struct sweep *sweep, const int8_t *columns, size_t vectors,
                                  uint8_t *restrict exits)
{
    const size_t rows = vectors * SWEEP_ROWS;
    memset(exits, 0, rows);
    for (size_t i = 0; i < sweep->step_count; i += 2) {
        const struct sweep_step a = sweep->steps[i];
        const struct sweep_step b = sweep->steps[MIN(i + 1, sweep->step_count - 1)];
        const int8_t *first = columns + a.test.column * rows,
                     *second = columns + b.test.column * rows;
        for (size_t row = 0; row < rows; row++)
            exits[row] = move_on(move_on(exits[row], a, first[row]), b, second[row]);
    }
}

static void sweep_tree(const struct block *b, size_t tree)
{
    struct tile_memory *memory = b->memory;
    const struct sweep *sweep = &b->forest->layout->sweeps[tree];
    const size_t rows = b->rows.count;
    find_exits(sweep, memory->columns, b->rows.pitch / SWEEP_ROWS, memory->exits);
    checkpoint_poll((int64_t)(sweep->step_count + rows));
    if (!sweep->weights) {
        for (size_t row = 0; row < rows; row++)
            memory->leaves[row] = sweep->leaves[memory->exits[row]];
        add_leaves(b, 1);
        return;
    }
    float *restrict sums = (float *)(void *)memory->sums + sweep->target * b->target_step;
    const float *weights = sweep->weights;
#pragma GCC unroll 4
    for (size_t row = 0; row < rows; row++)
        sums[row] += weights[memory->exits[row]];
}

/* The most rows whose columns stay in the cache, and whose sums fit. */
static size_t most_block_rows(const struct forest *forest)
{
    const size_t cached = CACHED_COLUMN_BYTES / MAX(forest->layout->column_count, 1);
    const size_t summed = MOST_SUM_BYTES / sizeof(double) / forest->target_count;
    const size_t rows = MIN(MIN(MAX(cached, SWEEP_ROWS), MOST_BLOCK_ROWS), summed);
    return rows < SWEEP_ROWS ? rows : rows / SWEEP_ROWS * SWEEP_ROWS;
}

static void run_tile(const void *context, size_t tile, void *scratch)
{
    const struct trees_run *run = context;
    const struct trees_state *state = run->state;
    const struct forest *forest = run->node->compiled;
    const struct tensor *x = run->node->in[0], *y = run->node->out[0];
    const struct range range =
        range_part_in_units((size_t)x->shape.dims[0], state->row_unit, state->tiles, tile);
    const size_t rows = range.end - range.first;
    const bool pads = rows >= LEAST_SWEPT_ROWS && most_block_rows(forest) >= SWEEP_ROWS;
    const size_t pitch = pads ? round_up(rows, SWEEP_ROWS) : rows;
    /* Sums are adjacent along what one tree adds to: its rows, or a leaf's targets. */
    const bool by_target = forest->layout->leaf_form == LEAVES_SINGLE;
    const struct block b = {forest,
                            {range.first, rows, pitch},
                            by_target ? 1 : forest->target_count,
                            by_target ? pitch : 1,
                            scratch};
    bin_rows(forest->layout, x, b.rows, b.memory->columns);
    memset(b.memory->sums, 0, pitch * forest->target_count * dtype_size(y->type));
    for (size_t tree = 0, trees; tree < forest->tree_count; tree += trees) {
        trees = 1;
        if (sweeping_pays(&b, tree)) {
            sweep_tree(&b, tree);
            continue;
        }
        const size_t most = MIN(MOST_WALKS / MAX(rows, 1), forest->tree_count - tree);
        while (trees < most && !(pads && sweeping_pays(&b, tree + trees)))
            trees++;
        walk_trees(&b, tree, trees);
        add_leaves(&b, trees);
    }
    if (y->type == DT_F32)
        write_sums_float(&b, y->data);
    else
        write_sums_double(&b, y->data);
}

static bool run_trees(const void *state, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct trees_run run = {state, &d->node};
    team_run(d->team, run.state->tiles, run_tile, &run);
    return true;
}

static const char *trees_declines(const struct node *n)
{
    const struct forest *forest = n->compiled;
    if (!forest->layout)
        return "the trees have too many features or thresholds for the tuned kernel";
    if (forest->aggregate != AGGREGATE_SUM && forest->aggregate != AGGREGATE_AVERAGE)
        return "the tuned kernel only adds trees up";
    if (n->in[0]->type != forest->layout->type || n->out[0]->type != forest->layout->type)
        return "the tuned kernel takes only FP32 and FP64";
    return NULL;
}

static bool trees_prepare(const struct kernels *kernels, struct preparation *preparation,
                          const struct node *n, struct workload *workload, struct error *err)
{
    (void)kernels;
    const struct forest *forest = n->compiled;
    const size_t rows = (size_t)n->in[0]->shape.dims[0], most_rows = most_block_rows(forest);
    /* A long block sweeps best, so there are no more tiles than the threads need. */
    const size_t shares = long_tiles_for(node_flops(n), preparation->threads,
                                         MIN(rows, (size_t)MAX(preparation->threads, 1)));
    struct trees_state state = {
        .row_unit = most_rows >= SWEEP_ROWS && rows >= shares * SWEEP_ROWS ? SWEEP_ROWS : 1,
    };
    state.tiles =
        MIN(round_up(divide_up(rows, most_rows), shares), divide_up(rows, state.row_unit));
    workload->kernel = "trees";
    return set_run(preparation, workload, run_trees, &state, sizeof state, err);
}

const struct family family_trees = {trees_declines, trees_prepare, OPS(&op_tree_ensemble)};

#include "base/checked.h"
#include "ops/movement/copy.h"
#include "ops/movement/indices.h"
#include "ops/movement/operands.h"

static bool gather_infer(struct node *n, struct error *err)
{
    const struct addressing *addressing = n->op->detail;
    return addressing->shape(n, &n->out[0]->shape, err);
}

struct gather_job {
    const struct node *node;
    struct copier copier;
    int64_t runs, length, tile_runs;
    atomic_bool *failed;
};

static bool gather_runs(const struct gather_job *job, int64_t first, int64_t end, struct error *err)
{
    const struct addressing *addressing = job->node->op->detail;
    int64_t offsets[OFFSET_BLOCK];
    for (; first < end; first += OFFSET_BLOCK) {
        const struct scattered runs = {0, offsets, MIN(OFFSET_BLOCK, end - first), job->length};
        if (!addressing->locate(job->node, first, runs.count, offsets, err))
            return false;
        copy_gathering(&job->copier, first * job->length, &runs);
    }
    return true;
}

static void gather_tile(const void *context, size_t tile, void *scratch)
{
    (void)scratch;
    const struct gather_job *job = context;
    const int64_t first = (int64_t)tile * job->tile_runs;
    if (!gather_runs(job, first, MIN(first + job->tile_runs, job->runs), IGNORE_ERROR))
        atomic_store(job->failed, true);
}

static bool gather_reference(const struct descriptor *d, struct error *err)
{
    enum { TILE_ELEMENTS = 1 << 15 };
    const struct node *n = &d->node;
    const struct addressing *addressing = n->op->detail;
    const int64_t length = addressing->run_length(n);
    atomic_bool failed = false;
    const struct gather_job job = {
        n,      copier_make(n->out[0], n->in[0]), tensor_count(n->out[0]) / length,
        length, MAX(TILE_ELEMENTS / length, 1),   &failed};
    team_run(d->team, divide_up(job.runs, job.tile_runs), gather_tile, &job);
    /* Going through again, in order, finds which index to blame. */
    return !atomic_load(&failed) || gather_runs(&job, 0, job.runs, err);
}

/* The axes of the indices take the place of the data's axis. */
static int gather_row_axis(const struct node *n, int axis, int input)
{
    const int first = axis_of(n, 0);
    const int count = n->in[1]->shape.rank;
    if (axis >= first && axis < first + count)
        return input == 1 ? axis - first : ROWS_SHARED;
    return axis_of_first_input(true, axis < first ? axis : axis - count + 1, input);
}

static int gather_elements_row_axis(const struct node *n, int axis, int input)
{
    return input == 0 && axis == axis_of(n, 0) ? ROWS_SHARED : axis;
}

/* The output has the axes that both share, the indices' own, and the data's last. */
static int gather_nd_row_axis(const struct node *n, int axis, int input)
{
    if (axis < attr_int(n, "batch_dims", 0))
        return axis;
    if (axis < n->in[1]->shape.rank - 1)
        return input == 1 ? axis : ROWS_SHARED;
    return input == 0 ? rows_broadcast(n, axis, input) : ROWS_SHARED;
}

#define GATHER(op_name, addressing, attribute, row_rule)                                           \
    .name = (op_name), .min_inputs = 2, .max_inputs = 2, .flags = OP_MOVES_DATA,                   \
    .types = TYPES_ALL, .attrs = ATTRS({attribute, ATTR_INT}), .check = check_index_inputs,        \
    .infer = gather_infer, .reference = gather_reference, .row_axis = (row_rule),                  \
    .detail = &(addressing)

const struct op op_gather = {GATHER("Gather", by_slices, "axis", gather_row_axis)};
const struct op op_gather_elements = {
    GATHER("GatherElements", by_elements, "axis", gather_elements_row_axis),
};
const struct op op_gather_nd = {GATHER("GatherND", by_tuples, "batch_dims", gather_nd_row_axis)};

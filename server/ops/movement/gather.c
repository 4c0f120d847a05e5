#include "base/checked.h"
#include "ops/elementwise/broadcast.h"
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

/* GatherElements of four-byte elements along the last axis by int64 indices, in one pass. It is the
 * usual kind, and so quick that a list of offsets would double its time. Returns where it stopped,
 * which is at `end` or at an index that is negative or out of range. */
static int64_t gather_within_rows(const struct node *n, int64_t first, int64_t end)
{
    const int last = n->in[0]->shape.rank - 1;
    const uint64_t size = (uint64_t)n->in[0]->shape.dims[last];
    const struct view rows = view_along(view_of(n->in[0]), last, 0, 0);
    const struct broadcast walk =
        broadcast_strided(&n->in[1]->shape, (const int64_t *[]){rows.strides}, 1);
    const char *data = n->in[0]->data;
    const uint64_t *indices = n->in[1]->data;
    char *output = n->out[0]->data;
    for (struct broadcast_cursor at = broadcast_seek(&walk, first);
         first < end && broadcast_step(&walk, 0) == 0;) {
        const int64_t count = MIN(at.left, end - first);
        const int64_t row = at.offsets[0];
#pragma GCC unroll 2
        for (int64_t i = first; i < first + count; i++) {
            if (indices[i] >= size)
                return i;
            memcpy(output + i * 4, data + (row + indices[i]) * 4, 4);
        }
        broadcast_advance(&walk, &at, count);
        first += count;
    }
    return first;
}

static void gather_tile(const void *context, size_t tile, void *scratch)
{
    (void)scratch;
    const struct gather_job *job = context;
    const struct node *n = job->node;
    int64_t first = (int64_t)tile * job->tile_runs;
    const int64_t end = MIN(first + job->tile_runs, job->runs);
    if (n->op == &op_gather_elements && job->copier.size == 4 && n->in[1]->type == DT_I64 &&
        axis_of(n, 0) == n->in[0]->shape.rank - 1)
        first = gather_within_rows(n, first, end);
    if (!gather_runs(job, first, end, IGNORE_ERROR))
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
    .types = TYPES_MOVABLE, .attrs = ATTRS({attribute, ATTR_INT}), .check = check_index_inputs,    \
    .infer = gather_infer, .reference = gather_reference, .row_axis = (row_rule),                  \
    .detail = &(addressing)

const struct op op_gather = {GATHER("Gather", by_slices, "axis", gather_row_axis)};
const struct op op_gather_elements = {
    GATHER("GatherElements", by_elements, "axis", gather_elements_row_axis),
};
const struct op op_gather_nd = {GATHER("GatherND", by_tuples, "batch_dims", gather_nd_row_axis)};

/* ArgMax, ArgMin and Hardmax along long rows of FP32: a kernel finds a row's extreme, and a second
 * pass its first place. */
#include "ops/movement/operands.h"
#include "ops/polled.h"
#include "ops/tuned/family.h"
#include "ops/tuned/tiling.h"
#include "ops/vectorised.h"

enum { GROUP = 32 }; /* elements that are compared at once */

struct row_search {
    rows_kernel *find_extreme;
    size_t rows, length, tiles;
};

struct search_call {
    const struct row_search *search;
    const struct node *node;
};

/* A row that has a NaN has it as its extreme. */
ALWAYS_INLINE bool is_extreme(float value, float extreme)
{
    return (value == extreme) | (value != value); /* NOLINT(misc-redundant-expression) */
}

VECTORISED static size_t place_of(float extreme, const float *row, size_t length)
{
    size_t at = 0;
    for (; at + GROUP < length; at += GROUP) {
        int found = 0;
        for (size_t i = 0; i < GROUP; i++)
            found |= is_extreme(row[at + i], extreme);
        if (found)
            break;
        checkpoint_poll(GROUP);
    }
    while (at + 1 < length && !is_extreme(row[at], extreme))
        at++;
    return at;
}

static void run_tile(const void *context, size_t tile, void *scratch)
{
    (void)scratch;
    const struct search_call *call = context;
    const size_t length = call->search->length;
    void *output = call->node->out[0]->data;
    const struct range rows = range_part(call->search->rows, call->search->tiles, tile);
    for (size_t r = rows.first; r < rows.end; r++) {
        const float *row = input_floats(call->node, 0) + r * length;
        float extreme;
        call->search->find_extreme(&(struct rows_job){row, &extreme, 1, length});
        const size_t place = place_of(extreme, row, length);
        if (call->node->op == &op_hardmax) {
            float *marks = polled_fill((float *)output + r * length, 0, length * sizeof(float));
            marks[place] = 1;
        } else {
            ((int64_t *)output)[r] = (int64_t)place;
        }
    }
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct search_call call = {state, &d->node};
    team_run(d->team, call.search->tiles, run_tile, &call);
    return true;
}

static struct around searched_shape(const struct node *n)
{
    return around_axis(&n->in[0]->shape, axis_of(n, n->op == &op_hardmax ? -1 : 0));
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    const struct around shape = searched_shape(n);
    const struct row_search search = {
        n->op == &op_arg_min ? kernels->row_minimum : kernels->row_maximum, shape.outer, shape.size,
        tiles_for((double)tensor_count(n->in[0]) * ELEMENT_WORK, preparation->threads,
                  shape.outer)};
    workload->kernel = "search_rows";
    return set_run(preparation, workload, run, &search, sizeof search, err);
}

static const char *declines(const struct node *n)
{
    if (n->in[0]->type != DT_F32 || n->out[0]->type != (n->op == &op_hardmax ? DT_F32 : DT_I64))
        return "the tuned kernel takes only FP32";
    if (attr_int(n, "select_last_index", 0))
        return "the tuned kernel gives only the first index";
    const struct around shape = searched_shape(n);
    if (shape.inner != 1 || shape.size < GROUP)
        return "the tuned kernel searches only long rows";
    return node_has_work(n) ? NULL : "a tensor is empty";
}

const struct family family_arg = {declines, prepare, OPS(&op_arg_max, &op_arg_min, &op_hardmax)};

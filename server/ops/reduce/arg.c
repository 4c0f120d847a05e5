/* Operators that find the extreme element along an axis. As in NumPy, NaN is the extreme. */
#include "base/checked.h"
#include "ops/elementwise/combine.h"
#include "ops/movement/copy.h"
#include "ops/reduce/lanes.h"
#include "ops/vectorised.h"

struct arg_search {
    int default_axis;
    bool smallest;
    /* Records where some lanes have their extremes. Lanes count through [outer, inner] of `in`. */
    void (*record)(const struct tensor *out, const struct around *in, int64_t first_lane,
                   int64_t count, const int64_t *indices);
};

struct arg_job {
    const struct node *node;
    const struct arg_search *search;
    struct around in;
    bool takes_last;
};

/* The best elements so far of some adjacent lanes. Zeroed, any element is as good. */
struct leaders {
    uint64_t keys[NUMBER_BLOCK];
    int64_t indices[NUMBER_BLOCK];
};

/* Keys that are largest for the extreme. */
VECTORISED static void read_keys(const struct arg_job *job, int64_t start, int64_t count,
                                 union number *keys)
{
    const bool has_nan = tensor_is_real(job->node->in[0]);
    order_keys(job->node->in[0], start, count, keys);
    uint64_t *bits = (uint64_t *)keys;
    if (job->search->smallest)
        for (int64_t i = 0; i < count; i++)
            bits[i] = has_nan && bits[i] == ORDER_KEY_NAN ? ORDER_KEY_NAN : ~bits[i];
}

ALWAYS_INLINE void challenge(uint64_t key, int64_t index, bool takes_last, uint64_t *best,
                             int64_t *best_index)
{
    /* By a mask, as a branch would often be mispredicted. */
    const uint64_t wins = 0 - (uint64_t)(takes_last ? key >= *best : key > *best);
    *best_index ^= (*best_index ^ index) & (int64_t)wins;
    *best ^= (*best ^ key) & wins;
}

/* Searches `rows` keys of one lane, of which the first has the index `first`. */
ALWAYS_INLINE void search_lane(const struct arg_job *job, const union number *keys, int64_t first,
                               int64_t rows, struct leaders *leaders, int64_t lane)
{
    enum { LONG_LANE = 32 };
    uint64_t best = leaders->keys[lane];
    int64_t index = leaders->indices[lane];
    if (job->in.inner == 1 && rows >= LONG_LANE) {
        /* Finding the largest key is quick, and it is seldom a new leader. */
        union number top = {0};
        combine_max.in[DOMAIN_UNSIGNED](&top, 0, keys, rows);
        if (job->takes_last ? top.bits < best : top.bits <= best)
            return;
        int64_t at = job->takes_last ? rows - 1 : 0;
        while (keys[at].bits != top.bits)
            at += job->takes_last ? -1 : 1;
        challenge(top.bits, first + at, job->takes_last, &best, &index);
    } else {
        for (int64_t row = 0; row < rows; row++)
            challenge(keys[row * job->in.inner].bits, first + row, job->takes_last, &best, &index);
    }
    leaders->keys[lane] = best;
    leaders->indices[lane] = index;
}

static void clear_leaders(struct leaders *leaders, int64_t lanes)
{
    memset(leaders->keys, 0, (size_t)lanes * sizeof *leaders->keys);
    memset(leaders->indices, 0, (size_t)lanes * sizeof *leaders->indices);
}

static void search_narrow(const void *context, const struct lane_group *group)
{
    const struct arg_job job = *(const struct arg_job *)context;
    const struct around in = job.in;
    const int64_t slabs = group->slabs;
    const int64_t most_rows = NUMBER_BLOCK / in.inner;
    struct leaders leaders;
    union number keys[NUMBER_BLOCK];
    clear_leaders(&leaders, slabs * in.inner);
    for (int64_t first = 0; first < in.size; first += most_rows) {
        const int64_t rows = MIN(most_rows, in.size - first);
        read_keys(&job, lane_group_row(group, first), slabs * rows * in.inner, keys);
        for (int64_t lane = 0; lane < in.inner; lane++)
            for (int64_t slab = 0; slab < slabs; slab++)
                search_lane(&job, keys + slab * rows * in.inner + lane, first, rows, &leaders,
                            slab * in.inner + lane);
    }
    job.search->record(job.node->out[0], &in, group->first_slab * in.inner, slabs * in.inner,
                       leaders.indices);
}

VECTORISED static void search_wide(const void *context, const struct lane_group *group)
{
    const struct arg_job job = *(const struct arg_job *)context;
    const struct around in = job.in;
    const int64_t lanes = group->lanes;
    struct leaders leaders;
    union number keys[NUMBER_BLOCK];
    clear_leaders(&leaders, lanes);
    for (int64_t row = 0; row < in.size; row++) {
        read_keys(&job, lane_group_row(group, row), lanes, keys);
        for (int64_t lane = 0; lane < lanes; lane++)
            challenge(((uint64_t *)keys)[lane], row, job.takes_last, &leaders.keys[lane],
                      &leaders.indices[lane]);
    }
    job.search->record(job.node->out[0], &in, group->first_slab * in.inner + group->first_lane,
                       lanes, leaders.indices);
}

static bool search_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct node *n = &d->node;
    const struct arg_search *search = n->op->detail;
    const struct around in = around_axis(&n->in[0]->shape, axis_of(n, search->default_axis));
    const struct arg_job job = {
        .node = n,
        .search = search,
        .in = in,
        .takes_last = attr_int(n, "select_last_index", 0) != 0,
    };
    lanes_run(d->team, in, search_narrow, search_wide, &job);
    return true;
}

static int search_row_axis(const struct node *n, int axis, int input)
{
    const struct arg_search *search = n->op->detail;
    const int searched = axis_of(n, search->default_axis);
    const bool drops_axis = n->out[0]->shape.rank < n->in[0]->shape.rank;
    const int own = axis + (drops_axis && axis >= searched);
    return axis_of_first_input(own != searched, own, input);
}

static bool arg_infer(struct node *n, struct error *err)
{
    const struct shape *in = &n->in[0]->shape;
    struct shape *out = &n->out[0]->shape;
    int axis;
    if (!axis_read(n, 0, &axis, err))
        return false;
    if (in->dims[axis] == 0)
        return fail(err, ERR_INVALID, "expected elements along axis %d, got shape %s", axis,
                    shape_text(in).chars);
    *out = *in;
    out->dims[axis] = 1;
    out->rank = axis + (attr_int(n, "keepdims", 1) != 0);
    return shape_append(out, in, axis + 1, in->rank, err);
}

static void record_index(const struct tensor *out, const struct around *in, int64_t first_lane,
                         int64_t count, const int64_t *indices)
{
    (void)in;
    tensor_write_ints(out, first_lane, count, indices);
}

static bool hardmax_infer(struct node *n, struct error *err)
{
    int axis;
    return axis_read(n, -1, &axis, err) && infer_like_input(n, err);
}

static void record_one(const struct tensor *out, const struct around *in, int64_t first_lane,
                       int64_t count, const int64_t *indices)
{
    for (int64_t i = 0, lane = first_lane; i < count; i++, lane++)
        tensor_set(out, (lane / in->inner * in->size + indices[i]) * in->inner + lane % in->inner,
                   1);
}

static bool hardmax_reference(const struct descriptor *d, struct error *err)
{
    view_fill(view_of(d->node.out[0]), &d->node.out[0]->shape, NULL, 0);
    return search_reference(d, err);
}

#define ARG(op_name, finds_smallest)                                                               \
    .name = (op_name), .min_inputs = 1, .max_inputs = 1, .types = TYPES_ALL,                       \
    .attrs = ATTRS({"axis", ATTR_INT}, {"keepdims", ATTR_INT}, {"select_last_index", ATTR_INT}),   \
    .check = check_int64_output, .infer = arg_infer, .reference = search_reference,                \
    .row_axis = search_row_axis,                                                                   \
    .detail = (&(const struct arg_search){0, finds_smallest, record_index})

const struct op op_arg_max = {ARG("ArgMax", false)};
const struct op op_arg_min = {ARG("ArgMin", true)};

const struct op op_hardmax = {
    .name = "Hardmax",
    .min_inputs = 1,
    .max_inputs = 1,
    .types = TYPES_FLOAT,
    .attrs = ATTRS({"axis", ATTR_INT}),
    .infer = hardmax_infer,
    .reference = hardmax_reference,
    .row_axis = search_row_axis,
    .detail = &(const struct arg_search){-1, false, record_one},
};

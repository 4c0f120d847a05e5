/* The k best so far are kept in a heap with the worst on top. NaN counts as the largest value.
 * The result is always sorted, which is one of the orders that sorted = 0 allows. */
#include "base/checked.h"
#include "ops/elementwise/number.h"
#include "ops/movement/copy.h"
#include "ops/movement/operands.h"

enum { VALUES, INDICES };
enum { HEAP_WORK = 32 }; /* for the checkpoint: about the levels of a large heap */

struct top_k_candidate {
    uint64_t key;
    int64_t index;
};

static bool is_worse(struct top_k_candidate a, struct top_k_candidate b)
{
    /* Without branches, which would be mispredicted half of the time. */
    return (a.key < b.key) | ((a.key == b.key) & (a.index > b.index));
}

static void heap_add(struct top_k_candidate *heap, int64_t count, struct top_k_candidate added)
{
    int64_t at = count;
    for (; at > 0 && is_worse(added, heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = added;
    checkpoint_poll(HEAP_WORK);
}

static void heap_replace_top(struct top_k_candidate *heap, int64_t count,
                             struct top_k_candidate added)
{
    int64_t at = 0;
    for (int64_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += is_worse(heap[MIN(child + 1, count - 1)], heap[child]);
        if (!is_worse(heap[child], added))
            break;
        heap[at] = heap[child];
    }
    heap[at] = added;
    checkpoint_poll(HEAP_WORK);
}

struct top_k_job {
    const struct node *node;
    struct around in;
    int64_t k;
    uint64_t flip; /* of each key, to find the smallest */
    struct copier copier;
    enum domain domain;
};

/* Fills the heap from the lane that begins at `start`. */
static void select_best(const struct top_k_job *job, int64_t start, struct top_k_candidate *heap)
{
    const uint64_t flip = job->flip;
    union number keys[NUMBER_BLOCK];
    for (int64_t first = 0; first < job->in.size; first += NUMBER_BLOCK) {
        const int64_t count = MIN(NUMBER_BLOCK, job->in.size - first);
        read_stepped(job->node->in[0], job->domain, start + first * job->in.inner, job->in.inner,
                     count, keys);
        numbers_to_keys(job->domain, count, keys);
        int64_t i = 0;
        for (; i < count && first + i < job->k; i++)
            heap_add(heap, first + i, (struct top_k_candidate){keys[i].bits ^ flip, first + i});
        /* A later element loses a tie. */
        for (uint64_t worst = heap[0].key; i < count; i++) {
            if (__builtin_expect((keys[i].bits ^ flip) <= worst, 1))
                continue;
            heap_replace_top(heap, job->k,
                             (struct top_k_candidate){keys[i].bits ^ flip, first + i});
            worst = heap[0].key;
        }
    }
}

static void rank_lane(const void *context, int64_t lane, void *scratch)
{
    const struct top_k_job *job = context;
    const struct around in = job->in;
    const int64_t start = lane / in.inner * in.size * in.inner + lane % in.inner;
    const int64_t first = lane / in.inner * job->k * in.inner + lane % in.inner;
    int64_t *indices = job->node->output_count > INDICES ? job->node->out[INDICES]->data : NULL;
    struct top_k_candidate *heap = scratch;
    select_best(job, start, heap);
    for (int64_t rank = job->k - 1; rank >= 0; rank--) {
        copy_run(&job->copier, first + rank * in.inner, start + heap[0].index * in.inner, 1);
        if (indices)
            indices[first + rank * in.inner] = heap[0].index;
        heap_replace_top(heap, rank, heap[rank]);
    }
}

static bool top_k_check(struct node *n, struct error *err)
{
    if (n->output_count > INDICES)
        n->out[INDICES]->type = DT_I64;
    return check_index_inputs(n, err);
}

static bool top_k_infer(struct node *n, struct error *err)
{
    int axis;
    if (!axis_read(n, -1, &axis, err) || !require_single(n, 1, "K", err))
        return false;
    int64_t k = tensor_get_int(n->in[1], 0);
    if (!require_within(k, "K", 0, n->in[0]->shape.dims[axis], err))
        return false;
    for (int i = 0; i < n->output_count; i++) {
        n->out[i]->shape = n->in[0]->shape;
        n->out[i]->shape.dims[axis] = k;
    }
    return true;
}

/* Only a heap that is too large for a tile's scratch needs any. */
static size_t top_k_scratch(const struct node *n)
{
    const size_t bytes =
        scratch_for(n->out[VALUES]->shape.dims[axis_of(n, -1)], sizeof(struct top_k_candidate));
    return bytes > TILE_SCRATCH_BYTES ? bytes : 0;
}

static bool top_k_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct node *n = &d->node;
    const int axis = axis_of(n, -1);
    const struct top_k_job job = {n,
                                  around_axis(&n->in[0]->shape, axis),
                                  n->out[VALUES]->shape.dims[axis],
                                  attr_int(n, "largest", 1) ? 0 : UINT64_MAX,
                                  copier_make(n->out[VALUES], n->in[0]),
                                  domain_of(n->in[0])};
    const int64_t lanes = job.in.outer * job.in.inner;
    if (top_k_scratch(n) == 0)
        spread_items(d->team, lanes, (double)(2 * job.in.size + job.k * 4 * HEAP_WORK), rank_lane,
                     &job);
    else
        for (int64_t lane = 0; lane < lanes; lane++)
            rank_lane(&job, lane, d->scratch);
    return true;
}

static int top_k_row_axis(const struct node *n, int axis, int input)
{
    return axis_of_first_input(axis != axis_of(n, -1), axis, input);
}

const struct op op_top_k = {
    .name = "TopK",
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 2,
    .types = TYPES_NUMBER,
    .value_inputs = INPUT_BIT(1),
    .attrs = ATTRS({"axis", ATTR_INT}, {"largest", ATTR_INT}, {"sorted", ATTR_INT}),
    .check = top_k_check,
    .infer = top_k_infer,
    .reference = top_k_reference,
    .scratch = top_k_scratch,
    .row_axis = top_k_row_axis,
};

/* Sorting needs memory, and an operator that is shaped by its data has no scratch, so this
 * workload allocates. Its outputs are allocated for each request in any case. */

#include "ops/elementwise/number.h"
#include "ops/movement/copy.h"
#include "ops/movement/operands.h"
#include "ops/strings/elements.h"

enum { VALUES, FIRSTS, INVERSE, COUNTS };

struct unique_slice {
    int64_t first; /* the earliest slice that equals this one */
    int64_t group; /* of an earliest slice: its index in the output */
};

struct grouping {
    struct shape shape;
    int axis;
    struct around in;
    const struct tensor *strings; /* the input, if it has strings; they have no keys */
    union number *keys;
    int64_t *order, *spare; /* the slices as they sort, and room for sorting them */
    struct unique_slice *slices;
    int64_t groups;
};

static int compare_strings(const struct grouping *g, int64_t a, int64_t b)
{
    int order = 0;
    for (int64_t outer = 0; order == 0 && outer < g->in.outer; outer++) {
        const int64_t left = (outer * g->in.size + a) * g->in.inner;
        const int64_t right = (outer * g->in.size + b) * g->in.inner;
        for (int64_t i = 0; order == 0 && i < g->in.inner; i++)
            order = string_compare(polled_string(g->strings, left + i),
                                   polled_string(g->strings, right + i));
    }
    return order;
}

static int compare_values(const struct grouping *g, int64_t a, int64_t b)
{
    if (g->strings)
        return compare_strings(g, a, b);
    for (int64_t outer = 0; outer < g->in.outer; outer++) {
        const union number *left = g->keys + (outer * g->in.size + a) * g->in.inner;
        const union number *right = g->keys + (outer * g->in.size + b) * g->in.inner;
        for (int64_t i = 0; i < g->in.inner; i++) {
            checkpoint_poll(4); /* it mostly waits for memory */
            if (left[i].bits != right[i].bits)
                return left[i].bits < right[i].bits ? -1 : 1;
        }
    }
    return 0;
}

/* For slices of one element: a stable radix sort, over the bytes in which any keys differ. */
static void sort_by_bytes(struct grouping *g)
{
    uint64_t varying = 0;
    FOR_EACH_POLLED (i, g->in.size)
        varying |= g->keys[i].bits ^ g->keys[0].bits;
    for (int shift = 0; shift < 64; shift += 8) {
        if ((uint8_t)(varying >> shift) == 0)
            continue;
        int64_t starts[UINT8_MAX + 2] = {0};
        FOR_EACH_POLLED (i, g->in.size)
            starts[(uint8_t)(g->keys[i].bits >> shift) + 1]++;
        for (int byte = 0; byte < UINT8_MAX; byte++)
            starts[byte + 1] += starts[byte];
        int64_t *from = g->order;
        FOR_EACH_POLLED (i, g->in.size)
            g->spare[starts[(uint8_t)(g->keys[from[i]].bits >> shift)]++] = from[i];
        g->order = g->spare;
        g->spare = from;
    }
}

/* A stable merge sort, since qsort cannot be left at a checkpoint. */
static void sort_by_merging(struct grouping *g)
{
    const int64_t count = g->in.size;
    for (int64_t width = 1; width < count; width *= 2) {
        int64_t *from = g->order;
        for (int64_t start = 0; start < count; start += 2 * width) {
            const int64_t middle = MIN(start + width, count);
            const int64_t end = MIN(middle + width, count);
            int64_t left = start;
            int64_t right = middle;
            FOR_EACH_POLLED (i, end - start) {
                bool takes_left = right == end || (left < middle &&
                                                   compare_values(g, from[left], from[right]) <= 0);
                g->spare[start + i] = takes_left ? from[left++] : from[right++];
            }
        }
        g->order = g->spare;
        g->spare = from;
    }
}

static void find_groups(struct grouping *g, bool sorted)
{
    FOR_EACH_POLLED (i, g->in.size)
        g->order[i] = i;
    if (g->in.outer * g->in.inner == 1 && !g->strings)
        sort_by_bytes(g);
    else
        sort_by_merging(g);
    for (int64_t i = 0, first = 0; i < g->in.size; i++) {
        if (i == 0 || compare_values(g, first, g->order[i]) != 0)
            first = g->order[i];
        g->slices[g->order[i]].first = first;
    }
    FOR_EACH_POLLED (i, g->in.size) {
        int64_t at = sorted ? g->order[i] : i;
        if (g->slices[at].first == at)
            g->slices[at].group = g->groups++;
    }
}

/* On success the caller passes g->slices to polled_free. */
static bool group_slices(const struct node *n, struct grouping *g, struct error *err)
{
    *g = (struct grouping){0};
    if (!axis_or_flat(n, &g->shape, &g->axis, err))
        return false;
    g->in = around_axis(&g->shape, g->axis);
    int64_t count = shape_count(&g->shape);
    if (g->in.size == 0)
        return true;
    if (count == 0)
        return fail(err, ERR_UNSUPPORTED, "expected slices with elements, got shape %s",
                    shape_text(&g->shape).chars);
    const size_t each = sizeof *g->slices + sizeof *g->order + sizeof *g->spare;
    g->slices = polled_allocate((size_t)g->in.size * each + (size_t)count * sizeof *g->keys, err);
    if (!g->slices)
        return false;
    g->order = (int64_t *)(g->slices + g->in.size);
    g->spare = g->order + g->in.size;
    g->keys = (union number *)(g->spare + g->in.size);
    if (n->in[0]->type == DT_STRING)
        g->strings = n->in[0];
    else
        order_keys(n->in[0], 0, count, g->keys);
    find_groups(g, attr_int(n, "sorted", 1) != 0);
    return true;
}

static bool unique_check(struct node *n, struct error *err)
{
    (void)err;
    for (int i = FIRSTS; i < n->output_count; i++)
        n->out[i]->type = DT_I64;
    return true;
}

static bool unique_infer(struct node *n, struct error *err)
{
    struct grouping g;
    if (!group_slices(n, &g, err))
        return false;
    polled_free(g.slices);
    n->out[VALUES]->shape = g.shape;
    n->out[VALUES]->shape.dims[g.axis] = g.groups;
    for (int i = FIRSTS; i < n->output_count; i++)
        n->out[i]->shape = (struct shape){1, {i == INVERSE ? g.in.size : g.groups}};
    return true;
}

static int64_t *optional_output(const struct node *n, int output)
{
    return output < n->output_count ? n->out[output]->data : NULL;
}

static bool unique_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    struct grouping g;
    if (!group_slices(n, &g, err))
        return false;
    int64_t *firsts = optional_output(n, FIRSTS);
    int64_t *inverse = optional_output(n, INVERSE);
    int64_t *counts = optional_output(n, COUNTS);
    if (counts)
        polled_fill(counts, 0, tensor_bytes(n->out[COUNTS]));
    struct copier copier = copier_make(n->out[VALUES], n->in[0]);
    FOR_EACH_POLLED (i, g.in.size) {
        int64_t first = g.slices[i].first;
        int64_t group = g.slices[first].group;
        for (int64_t outer = 0; first == i && outer < g.in.outer; outer++)
            copy_run(&copier, (outer * g.groups + group) * g.in.inner,
                     (outer * g.in.size + i) * g.in.inner, g.in.inner);
        if (firsts)
            firsts[group] = first;
        if (inverse)
            inverse[i] = group;
        if (counts)
            counts[group]++;
    }
    polled_free(g.slices);
    return true;
}

const struct op op_unique = {
    .name = "Unique",
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 4,
    .flags = OP_MOVES_DATA | OP_SHAPED_BY_DATA,
    .types = TYPES_MOVABLE,
    .attrs = ATTRS({"axis", ATTR_INT}, {"sorted", ATTR_INT}),
    .check = unique_check,
    .infer = unique_infer,
    .reference = unique_reference,
};

#include "runtime/passes/fuse/tracing.h"

#include "ops/movement/operands.h"

/* Where each element of a dense tensor is found in another. Axes are listed innermost first. */
struct axis_mapping {
    int rank;
    int64_t dims[MAX_RANK], steps[MAX_RANK], offset;
};

/* Joins axes that are evenly spaced, so that a trace may run across them. */
static void add_outer_axis(struct axis_mapping *mapping, int64_t size, int64_t step)
{
    const int last = mapping->rank - 1;
    if (size == 1)
        return;
    if (last >= 0 && step == mapping->steps[last] * mapping->dims[last]) {
        mapping->dims[last] *= size;
        return;
    }
    mapping->dims[mapping->rank] = size;
    mapping->steps[mapping->rank++] = step;
}

/* The result has even steps only if no index carries from one axis of the mapping to the next. */
static bool follow(struct trace *trace, const struct axis_mapping *mapping, struct slot *slot)
{
    struct trace moved = *trace;
    struct strided rest = trace->strides;
    moved.slot = slot;
    moved.strides = (struct strided){mapping->offset};
    for (int axis = 0; axis < mapping->rank; axis++) {
        const int64_t size = mapping->dims[axis];
        int64_t reach = rest.offset % size;
        moved.strides.offset += reach * mapping->steps[axis];
        rest.offset /= size;
        for (int i = 0; i < STRIDED_AXES; i++) {
            reach += rest.steps[i] % size * (trace->sizes[i] - 1);
            moved.strides.steps[i] += rest.steps[i] % size * mapping->steps[axis];
            rest.steps[i] /= size;
        }
        if (reach >= size)
            return false;
    }
    *trace = moved;
    return true;
}

/* From a Transpose's output to its input, or the other way. */
static struct axis_mapping transposition(const struct node *n, bool back)
{
    const struct shape *from = back ? &n->out[0]->shape : &n->in[0]->shape;
    const struct shape *to = back ? &n->in[0]->shape : &n->out[0]->shape;
    const int rank = from->rank;
    int64_t steps[MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++) {
        const int source =
            (int)((attr_int_at(n, "perm", (size_t)axis, rank - 1 - axis) + rank) % rank);
        steps[back ? axis : source] = shape_span(to, (back ? source : axis) + 1, to->rank);
    }
    struct axis_mapping mapping = {0};
    for (int axis = rank - 1; axis >= 0; axis--)
        add_outer_axis(&mapping, from->dims[axis], steps[axis]);
    return mapping;
}

/* From `count` indices of an axis to the whole of the layer's input. */
static struct axis_mapping part(const struct node *n, int axis, int64_t first, int64_t count)
{
    const struct around whole = around_axis(&n->in[0]->shape, axis);
    struct axis_mapping mapping = {.offset = first * whole.inner};
    add_outer_axis(&mapping, count * whole.inner, 1);
    add_outer_axis(&mapping, whole.outer, whole.size * whole.inner);
    return mapping;
}

/* A Slice of adjacent indices along one axis. */
static bool map_slice(const struct node *n, struct axis_mapping *mapping)
{
    enum { STARTS = 1, AXES = 3, STEPS };
    if (tensor_count(n->in[STARTS]) != 1 ||
        (node_input(n, STEPS) && tensor_get_int(n->in[STEPS], 0) != 1))
        return false;
    const struct shape *whole = &n->in[0]->shape;
    const int64_t named = node_input(n, AXES) ? tensor_get_int(n->in[AXES], 0) : 0;
    const int axis = (int)((named + whole->rank) % whole->rank);
    const int64_t start = tensor_get_int(n->in[STARTS], 0);
    const int64_t first = start < 0 ? MAX(start + whole->dims[axis], 0) : start;
    *mapping = part(n, axis, first, n->out[0]->shape.dims[axis]);
    return true;
}

static bool map_back(const struct slot *slot, struct axis_mapping *mapping)
{
    const struct layer *layer = slot->layer;
    const struct node *n = &layer->node;
    int64_t first = 0;
    if (n->op == &op_transpose) {
        *mapping = transposition(n, true);
    } else if (n->op == &op_split) {
        for (const struct slot *earlier = layer->outputs; earlier < slot; earlier++)
            first += earlier->tensor.shape.dims[axis_of(n, 0)];
        *mapping = part(n, axis_of(n, 0), first, slot->tensor.shape.dims[axis_of(n, 0)]);
    } else if (n->op == &op_gather && tensor_is_constant(n->in[1]) && tensor_count(n->in[1]) == 1 &&
               index_read(n->in[1], 0, n->in[0]->shape.dims[axis_of(n, 0)], &first, IGNORE_ERROR)) {
        *mapping = part(n, axis_of(n, 0), first, 1);
    } else {
        return n->op == &op_slice && map_slice(n, mapping);
    }
    return true;
}

static bool is_reshaping(const struct op *op)
{
    return op->flags & OP_VIEW;
}

struct layer *trace_back(struct trace *trace)
{
    struct layer *layer = trace->slot->layer;
    struct slot *source = layer_source(layer, 0);
    struct axis_mapping mapping;
    if (!source || !fits_fp32(&source->tensor))
        return NULL;
    if (is_reshaping(layer->node.op))
        trace->slot = source;
    else if (!map_back(trace->slot, &mapping) || !follow(trace, &mapping, source))
        return NULL;
    return layer;
}

struct layer *trace_forward(struct trace *trace)
{
    if (!slot_has_one_use(trace->slot) || use_index(trace->slot->uses) != 0)
        return NULL;
    struct layer *layer = trace->slot->uses->layer;
    if (is_reshaping(layer->node.op) && fits_fp32(layer->node.out[0])) {
        trace->slot = layer->outputs;
        return layer;
    }
    if (layer->node.op != &op_transpose)
        return NULL;
    const struct axis_mapping mapping = transposition(&layer->node, false);
    return follow(trace, &mapping, layer->outputs) ? layer : NULL;
}

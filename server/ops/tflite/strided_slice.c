/* StridedSlice: NumPy's basic indexing. Entry i of begin, end and strides is a range, unless bit i
 * of a mask makes it an ellipsis, a new axis or a single index. Which axis an entry means depends
 * on the input's rank, so an importer cannot always turn it into a Slice. */
#include <inttypes.h>

#include "base/checked.h"
#include "ops/movement/copy.h"
#include "ops/movement/operands.h"

enum { BEGIN = 1, END, STRIDES };

struct strided_slice {
    const struct node *node;
    struct int_list begin, end, strides;
    struct view input;
    int next_axis; /* of the input */
    struct view view;
    struct shape shape;
    int sources[MAX_RANK]; /* the input's axis for each of the result's; -1 for a new one */
};

static bool is_masked(const struct strided_slice *slice, const char *mask, int entry)
{
    return (uint64_t)attr_int(slice->node, mask, 0) >> entry & 1;
}

static bool add_axis(struct strided_slice *slice, int source, int64_t size, int64_t stride,
                     struct error *err)
{
    if (slice->shape.rank == MAX_RANK)
        return fail(err, ERR_UNSUPPORTED, "the result has over %d axes", MAX_RANK);
    slice->sources[slice->shape.rank] = source;
    slice->view.strides[slice->shape.rank] = stride;
    slice->shape.dims[slice->shape.rank++] = size;
    return true;
}

static bool keep_axes_before(struct strided_slice *slice, int end, struct error *err)
{
    for (; slice->next_axis < end; slice->next_axis++)
        if (!add_axis(slice, slice->next_axis, slice->node->in[0]->shape.dims[slice->next_axis],
                      slice->input.strides[slice->next_axis], err))
            return false;
    return true;
}

static int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    return MIN(MAX(value, low), high);
}

static bool take_range(struct strided_slice *slice, int entry, int64_t size, int64_t stride,
                       struct error *err)
{
    if (slice->strides.at[entry] == 0)
        return fail(err, ERR_INVALID, "expected a stride other than 0 in entry %d", entry);
    /* Anything beyond these limits gives the same elements, and within them nothing overflows. */
    int64_t step = clamp(slice->strides.at[entry], -size - 1, size + 1);
    int64_t start = clamp(slice->begin.at[entry], -size - 1, size);
    int64_t stop = clamp(slice->end.at[entry], -2 * size - 2, 2 * size + 2);
    int64_t low = step > 0 ? 0 : -1;
    int64_t high = low + size;
    start = clamp(start < 0 ? start + size : start, low, high);
    if (is_masked(slice, "begin_mask", entry))
        start = step > 0 ? low : high;
    if (attr_int(slice->node, "offset", 0))
        stop += start;
    else if (stop < 0)
        stop += size;
    if (is_masked(slice, "end_mask", entry))
        stop = step > 0 ? high : low;
    int64_t count = (clamp(stop, low, high) - start + step + (step > 0 ? -1 : 1)) / step;
    slice->view.offset += count > 0 ? start * stride : 0;
    return add_axis(slice, slice->next_axis - 1, MAX(count, 0), step * stride, err);
}

static bool take_axis(struct strided_slice *slice, int entry, struct error *err)
{
    const struct shape *in = &slice->node->in[0]->shape;
    if (slice->next_axis == in->rank)
        return fail(err, ERR_INVALID, "there are more entries than shape %s has axes",
                    shape_text(in).chars);
    int64_t size = in->dims[slice->next_axis];
    int64_t stride = slice->input.strides[slice->next_axis++];
    if (!is_masked(slice, "shrink_axis_mask", entry))
        return take_range(slice, entry, size, stride, err);
    int64_t index = is_masked(slice, "begin_mask", entry) ? 0 : slice->begin.at[entry];
    if (!require_within(index, "an index", -size, size - 1, err))
        return false;
    slice->view.offset += (index < 0 ? index + size : index) * stride;
    return true;
}

static bool take_entry(struct strided_slice *slice, int entry, struct error *err)
{
    if (is_masked(slice, "ellipsis_mask", entry)) {
        int end = slice->node->in[0]->shape.rank;
        for (int later = entry + 1; later < slice->begin.count; later++)
            end -= !is_masked(slice, "new_axis_mask", later);
        return keep_axes_before(slice, end, err);
    }
    return is_masked(slice, "new_axis_mask", entry) ? add_axis(slice, -1, 1, 0, err)
                                                    : take_axis(slice, entry, err);
}

static bool resolve(const struct node *n, struct strided_slice *slice, struct error *err)
{
    *slice = (struct strided_slice){.node = n, .input = view_of(n->in[0]), .view.tensor = n->in[0]};
    if (!list_read(n, BEGIN, "begin", &slice->begin, err) ||
        !list_read(n, END, "end", &slice->end, err) ||
        !list_read(n, STRIDES, "strides", &slice->strides, err) ||
        !list_require_count(&slice->end, "end", slice->begin.count, err) ||
        !list_require_count(&slice->strides, "strides", slice->begin.count, err))
        return false;
    for (int entry = 0; entry < slice->begin.count; entry++)
        if (!take_entry(slice, entry, err))
            return false;
    return keep_axes_before(slice, n->in[0]->shape.rank, err);
}

static bool strided_slice_check(struct node *n, struct error *err)
{
    uint64_t ellipses = (uint64_t)attr_int(n, "ellipsis_mask", 0);
    if (ellipses & (ellipses - 1))
        return fail(err, ERR_INVALID, "expected at most one ellipsis, got mask %" PRIu64, ellipses);
    return check_index_inputs(n, err);
}

static bool strided_slice_infer(struct node *n, struct error *err)
{
    struct strided_slice slice;
    if (!resolve(n, &slice, err))
        return false;
    n->out[0]->shape = slice.shape;
    return true;
}

static bool strided_slice_reference(const struct descriptor *d, struct error *err)
{
    struct strided_slice slice;
    if (!resolve(&d->node, &slice, err))
        return false;
    view_copy_shared(d->team, view_of(d->node.out[0]), slice.view, &slice.shape);
    return true;
}

static int strided_slice_row_axis(const struct node *n, int axis, int input)
{
    struct strided_slice slice;
    if (!resolve(n, &slice, IGNORE_ERROR))
        return ROWS_MIXED;
    const int own = slice.sources[axis];
    const bool unchanged = own >= 0 && slice.view.strides[axis] > 0 &&
                           slice.shape.dims[axis] == n->in[0]->shape.dims[own];
    return axis_of_first_input(unchanged, own, input);
}

/* With `offset`, each end counts from its beginning. */
static const struct attr_spec strided_slice_attrs[] = {
    {"begin_mask", ATTR_INT},
    {"end_mask", ATTR_INT},
    {"ellipsis_mask", ATTR_INT},
    {"new_axis_mask", ATTR_INT},
    {"shrink_axis_mask", ATTR_INT},
    {"offset", ATTR_INT},
    {0},
};

const struct op op_strided_slice = {
    .name = "StridedSlice",
    .min_inputs = 4,
    .max_inputs = 4,
    .flags = OP_MOVES_DATA,
    .types = TYPES_MOVABLE,
    .value_inputs = INPUT_BIT(BEGIN) | INPUT_BIT(END) | INPUT_BIT(STRIDES),
    .attrs = strided_slice_attrs,
    .check = strided_slice_check,
    .infer = strided_slice_infer,
    .reference = strided_slice_reference,
    .row_axis = strided_slice_row_axis,
};

/* What op_slice_by_data is to Slice. */
const struct op op_strided_slice_by_data = {
    .name = "StridedSliceByData",
    .min_inputs = 4,
    .max_inputs = 4,
    .flags = OP_MOVES_DATA | OP_SHAPED_BY_DATA | OP_INTERNAL,
    .types = TYPES_MOVABLE,
    .attrs = strided_slice_attrs,
    .check = strided_slice_check,
    .infer = strided_slice_infer,
    .reference = strided_slice_reference,
};

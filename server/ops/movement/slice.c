#include "base/checked.h"
#include "ops/movement/copy.h"
#include "ops/movement/operands.h"
#include "ops/op.h"

enum { STARTS = 1, ENDS, AXES, STEPS };

struct reference_slice {
    struct view view;
    struct shape shape;
};

static int64_t clamp_bound(int64_t bound, int64_t size, int64_t low, int64_t high)
{
    int64_t place = bound < 0 ? bound + size : bound;
    return MIN(MAX(place, low), high);
}

static void narrow(struct reference_slice *slice, int axis, int64_t start, int64_t end,
                   int64_t step)
{
    int64_t size = slice->shape.dims[axis];
    if (size == 0)
        return;
    /* Any longer step takes one element too, and this one cannot overflow a stride. */
    step = MIN(MAX(step, -size), size);
    int64_t last = step > 0 ? size : size - 1;
    start = clamp_bound(start, size, 0, last);
    end = clamp_bound(end, size, step > 0 ? 0 : -1, last);
    int64_t count = (end - start + step + (step > 0 ? -1 : 1)) / step;
    slice->shape.dims[axis] = MAX(count, 0);
    slice->view = view_along(slice->view, axis, start, step);
}

static bool slice_resolve(const struct node *n, struct reference_slice *slice, struct error *err)
{
    struct int_list starts;
    struct int_list ends;
    struct int_list axes;
    struct int_list steps;
    if (!list_read(n, STARTS, "starts", &starts, err) || !list_read(n, ENDS, "ends", &ends, err) ||
        !list_read(n, AXES, "axes", &axes, err) || !list_read(n, STEPS, "steps", &steps, err))
        return false;
    if (!node_input(n, AXES))
        axes = list_of_axes(starts.count);
    if (!list_require_count(&ends, "ends", starts.count, err) ||
        !list_require_count(&axes, "axes", starts.count, err) ||
        (node_input(n, STEPS) && !list_require_count(&steps, "steps", starts.count, err)) ||
        !list_resolve_axes(&axes, n->in[0]->shape.rank, err))
        return false;
    *slice = (struct reference_slice){view_of(n->in[0]), n->in[0]->shape};
    for (int i = 0; i < starts.count; i++) {
        int64_t step = steps.count ? steps.at[i] : 1;
        if (step == 0)
            return fail(err, ERR_INVALID, "expected a step other than 0 on axis %d",
                        (int)axes.at[i]);
        narrow(slice, (int)axes.at[i], starts.at[i], ends.at[i], step);
    }
    return true;
}

static bool slice_infer(struct node *n, struct error *err)
{
    struct reference_slice slice;
    if (!slice_resolve(n, &slice, err))
        return false;
    n->out[0]->shape = slice.shape;
    return true;
}

static bool slice_reference(const struct descriptor *d, struct error *err)
{
    struct reference_slice slice;
    if (!slice_resolve(&d->node, &slice, err))
        return false;
    view_copy_shared(d->team, view_of(d->node.out[0]), slice.view, &slice.shape);
    return true;
}

static int slice_row_axis(const struct node *n, int axis, int input)
{
    struct reference_slice slice;
    const bool unchanged = slice_resolve(n, &slice, IGNORE_ERROR) && slice.view.strides[axis] > 0 &&
                           slice.shape.dims[axis] == n->in[0]->shape.dims[axis];
    return axis_of_first_input(unchanged, axis, input);
}

const struct op op_slice = {
    .name = "Slice",
    .min_inputs = 3,
    .max_inputs = 5,
    .flags = OP_MOVES_DATA,
    .types = TYPES_MOVABLE,
    .value_inputs = INPUT_BIT(STARTS) | INPUT_BIT(ENDS) | INPUT_BIT(AXES) | INPUT_BIT(STEPS),
    .check = check_index_inputs,
    .infer = slice_infer,
    .reference = slice_reference,
    .row_axis = slice_row_axis,
};

/* A Slice whose bounds change from one iteration of a loop to the next. What reads it is planned
 * for its shape, and not for each value of the bounds. */
const struct op op_slice_by_data = {
    .name = "SliceByData",
    .min_inputs = 3,
    .max_inputs = 5,
    .flags = OP_MOVES_DATA | OP_SHAPED_BY_DATA | OP_INTERNAL,
    .types = TYPES_MOVABLE,
    .check = check_index_inputs,
    .infer = slice_infer,
    .reference = slice_reference,
};

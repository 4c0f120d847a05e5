/* Operators that keep the elements in their order and change only the shape. */
#include <inttypes.h>

#include "base/checked.h"
#include "ops/movement/copy.h"
#include "ops/movement/operands.h"

static bool reshape_mismatch(const struct node *n, const struct int_list *target, struct error *err)
{
    struct shape asked = {.rank = target->count};
    for (int i = 0; i < target->count; i++)
        asked.dims[i] = target->at[i];
    return fail(err, ERR_INVALID, "cannot reshape %s, with %" PRId64 " elements, to %s",
                shape_text(&n->in[0]->shape).chars, tensor_count(n->in[0]),
                shape_text(&asked).chars);
}

static bool reshape_infer(struct node *n, struct error *err)
{
    const struct shape *in = &n->in[0]->shape;
    struct shape *out = &n->out[0]->shape;
    struct int_list target;
    if (!list_read(n, 1, "shape", &target, err))
        return false;
    struct int_list dims = target;
    int open = -1;
    for (int i = 0; i < dims.count; i++) {
        if (dims.at[i] == 0 && !attr_int(n, "allowzero", 0)) {
            if (i >= in->rank)
                return fail(err, ERR_INVALID, "a 0 in shape copies axis %d, but the input is %s", i,
                            shape_text(in).chars);
            dims.at[i] = in->dims[i];
        } else if (dims.at[i] == -1) {
            if (open >= 0)
                return fail(err, ERR_INVALID, "expected at most one -1 in shape, got more");
            open = i;
            dims.at[i] = 1;
        }
    }
    if (!shape_make(out, dims.at, (size_t)dims.count, err))
        return false;
    int64_t known = shape_count(out);
    if (open >= 0 && known != 0)
        out->dims[open] = shape_count(in) / known;
    if (shape_count(out) != shape_count(in) || (open >= 0 && known == 0))
        return reshape_mismatch(n, &target, err);
    return true;
}

static bool flatten_infer(struct node *n, struct error *err)
{
    const struct shape *in = &n->in[0]->shape;
    int axis = in->rank;
    if (attr_int(n, "axis", 1) != in->rank && !axis_read(n, 1, &axis, err))
        return false;
    n->out[0]->shape = (struct shape){2, {shape_span(in, 0, axis), shape_span(in, axis, in->rank)}};
    return true;
}

/* An empty list of axes counts as none, as it does in ONNX Runtime. */
static bool squeeze_infer(struct node *n, struct error *err)
{
    const struct shape *in = &n->in[0]->shape;
    unsigned named;
    if (!axis_set_read(n, 1, in->rank, &named, err))
        return false;
    struct shape out = {0};
    for (int axis = 0; axis < in->rank; axis++) {
        bool dropped = named ? (named >> axis) & 1 : in->dims[axis] == 1;
        if (dropped && in->dims[axis] != 1)
            return fail(err, ERR_INVALID, "expected axis %d to have size 1, got shape %s", axis,
                        shape_text(in).chars);
        if (!dropped)
            out.dims[out.rank++] = in->dims[axis];
    }
    n->out[0]->shape = out;
    return true;
}

static bool unsqueeze_infer(struct node *n, struct error *err)
{
    const struct shape *in = &n->in[0]->shape;
    struct int_list axes;
    if (!list_read(n, 1, "axes", &axes, err))
        return false;
    int rank = in->rank + axes.count;
    if (!list_resolve_axes(&axes, rank, err))
        return false;
    int64_t dims[MAX_RANK + COUNT_OF(axes.at)] = {0};
    for (int i = 0; i < axes.count; i++)
        dims[axes.at[i]] = 1;
    for (int axis = 0, next = 0; axis < rank; axis++)
        if (dims[axis] == 0)
            dims[axis] = in->dims[next++];
    return shape_make(&n->out[0]->shape, dims, (size_t)rank, err);
}

static bool reshape_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    copy_whole(d->node.out[0], d->node.in[0]);
    return true;
}

#define RESHAPING(op_name, least, most, rule)                                                      \
    .name = (op_name), .min_inputs = (least), .max_inputs = (most),                                \
    .flags = OP_MOVES_DATA | OP_VIEW, .types = TYPES_MOVABLE | TYPES_COMPACT,                      \
    .value_inputs = (most) > 1 ? INPUT_BIT(1) : 0, .check = check_index_inputs, .infer = (rule),   \
    .reference = reshape_reference

const struct op op_identity = {RESHAPING("Identity", 1, 1, infer_like_input)};
const struct op op_squeeze = {RESHAPING("Squeeze", 1, 2, squeeze_infer)};
const struct op op_unsqueeze = {RESHAPING("Unsqueeze", 2, 2, unsqueeze_infer)};
const struct op op_reshape = {
    RESHAPING("Reshape", 2, 2, reshape_infer),
    .attrs = ATTRS({"allowzero", ATTR_INT}),
};
const struct op op_flatten = {
    RESHAPING("Flatten", 1, 1, flatten_infer),
    .attrs = ATTRS({"axis", ATTR_INT}),
};

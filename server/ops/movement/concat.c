#include "ops/movement/operands.h"
#include "ops/movement/parts.h"

static bool concat_infer(struct node *n, struct error *err)
{
    int axis;
    if (!axis_read(n, 0, &axis, err))
        return false;
    struct shape joined = n->in[0]->shape;
    for (int i = 1; i < n->input_count; i++) {
        const struct shape *part = &n->in[i]->shape;
        struct shape expected = joined;
        expected.dims[axis] = axis < part->rank ? part->dims[axis] : 0;
        if (!shape_equal(part, &expected))
            return fail(err, ERR_INVALID, "expected input %d to match %s but for axis %d, got %s",
                        i, shape_text(&n->in[0]->shape).chars, axis, shape_text(part).chars);
        joined.dims[axis] += part->dims[axis];
    }
    return shape_make(&n->out[0]->shape, joined.dims, (size_t)joined.rank, err);
}

static bool concat_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct node *n = &d->node;
    parts_copy(&(struct parts){n->out[0], n->in, n->input_count, axis_of(n, 0), true}, d->team);
    return true;
}

static int concat_row_axis(const struct node *n, int axis, int input)
{
    (void)input;
    return axis == axis_of(n, 0) ? ROWS_MIXED : axis;
}

const struct op op_concat = {
    .name = "Concat",
    .min_inputs = 1,
    .max_inputs = ANY_COUNT,
    .flags = OP_MOVES_DATA,
    .types = TYPES_MOVABLE,
    .like_first = INPUTS_ALL,
    .attrs = ATTRS({"axis", ATTR_INT, true}),
    .infer = concat_infer,
    .reference = concat_reference,
    .row_axis = concat_row_axis,
};

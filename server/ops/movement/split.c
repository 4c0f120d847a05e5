#include <inttypes.h>

#include "base/checked.h"
#include "ops/movement/operands.h"
#include "ops/movement/parts.h"

static bool split_check(struct node *n, struct error *err)
{
    if (node_input(n, 1) && attr_find(n, "num_outputs"))
        return fail(err, ERR_INVALID, "expected either split or num_outputs, got both");
    int64_t parts = attr_int(n, "num_outputs", n->output_count);
    if (parts != n->output_count)
        return fail(err, ERR_INVALID, "expected num_outputs to be %d, got %" PRId64,
                    n->output_count, parts);
    return check_index_inputs(n, err);
}

static bool split_infer(struct node *n, struct error *err)
{
    const struct tensor *sizes = node_input(n, 1);
    int axis;
    if (!axis_read(n, 0, &axis, err) ||
        !require_shape(n, 1, "split", (struct shape){1, {n->output_count}}, err))
        return false;
    int64_t whole = n->in[0]->shape.dims[axis];
    int64_t even = (whole + n->output_count - 1) / n->output_count;
    int64_t taken = 0;
    for (int i = 0; i < n->output_count; i++) {
        int64_t size = sizes ? tensor_get_int(sizes, i) : MIN(even, whole - taken);
        if (!require_within(size, "parts", 0, whole, err))
            return false;
        n->out[i]->shape = n->in[0]->shape;
        n->out[i]->shape.dims[axis] = size;
        taken += size;
    }
    if (taken != whole)
        return fail(err, ERR_INVALID, "expected split to add up to %" PRId64 ", got %" PRId64,
                    whole, taken);
    return true;
}

static bool split_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct node *n = &d->node;
    parts_copy(&(struct parts){n->in[0], n->out, n->output_count, axis_of(n, 0), false}, d->team);
    return true;
}

static int split_row_axis(const struct node *n, int axis, int input)
{
    return axis_of_first_input(axis != axis_of(n, 0), axis, input);
}

const struct op op_split = {
    .name = "Split",
    .min_inputs = 1,
    .max_inputs = 2,
    .max_outputs = ANY_COUNT,
    .flags = OP_MOVES_DATA,
    .types = TYPES_MOVABLE,
    .value_inputs = INPUT_BIT(1),
    .attrs = ATTRS({"axis", ATTR_INT}, {"num_outputs", ATTR_INT}),
    .check = split_check,
    .infer = split_infer,
    .reference = split_reference,
    .row_axis = split_row_axis,
};

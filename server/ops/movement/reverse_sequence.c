#include <inttypes.h>

#include "ops/movement/copy.h"
#include "ops/movement/operands.h"

static bool reverse_sequence_check(struct node *n, struct error *err)
{
    int64_t batch = attr_int(n, "batch_axis", 1);
    int64_t time = attr_int(n, "time_axis", 0);
    if (!(batch == 0 && time == 1) && !(batch == 1 && time == 0))
        return fail(err, ERR_INVALID,
                    "expected batch_axis and time_axis to be 0 and 1 in either order, got %" PRId64
                    " and %" PRId64,
                    batch, time);
    return check_index_inputs(n, err);
}

static int batch_axis(const struct node *n)
{
    return (int)attr_int(n, "batch_axis", 1);
}

static bool reverse_sequence_infer(struct node *n, struct error *err)
{
    if (!require_rank(n, 0, "an input", 2, MAX_RANK, err))
        return false;
    struct shape lengths = {1, {n->in[0]->shape.dims[batch_axis(n)]}};
    return require_shape(n, 1, "sequence_lens", lengths, err) && infer_like_input(n, err);
}

static bool reverse_sequence_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    const struct shape *shape = &n->in[0]->shape;
    int batch = batch_axis(n);
    int time = 1 - batch;
    struct shape sequence = *shape;
    sequence.dims[batch] = 1;
    for (int64_t i = 0; i < shape->dims[batch]; i++) {
        int64_t length = tensor_get_int(n->in[1], i);
        if (!require_within(length, "sequence_lens", 0, shape->dims[time], err))
            return false;
        sequence.dims[time] = length;
        struct view from = view_along(view_of(n->in[0]), batch, i, 1);
        struct view to = view_along(view_of(n->out[0]), batch, i, 1);
        view_copy(to, view_along(from, time, length - 1, -1), &sequence);
        sequence.dims[time] = shape->dims[time] - length;
        view_copy(view_along(to, time, length, 1), view_along(from, time, length, 1), &sequence);
    }
    return true;
}

static int reverse_sequence_row_axis(const struct node *n, int axis, int input)
{
    if (axis != batch_axis(n))
        return ROWS_MIXED;
    return input == 0 ? axis : 0;
}

const struct op op_reverse_sequence = {
    .name = "ReverseSequence",
    .min_inputs = 2,
    .max_inputs = 2,
    .flags = OP_MOVES_DATA,
    .types = TYPES_MOVABLE,
    .attrs = ATTRS({"batch_axis", ATTR_INT}, {"time_axis", ATTR_INT}),
    .check = reverse_sequence_check,
    .infer = reverse_sequence_infer,
    .reference = reverse_sequence_reference,
    .row_axis = reverse_sequence_row_axis,
};

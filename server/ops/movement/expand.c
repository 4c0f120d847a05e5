#include "ops/movement/copy.h"
#include "ops/movement/operands.h"

static bool expand_infer(struct node *n, struct error *err)
{
    struct shape target;
    return shape_read(n, 1, "shape", &target, err) &&
           shape_broadcast(&n->out[0]->shape, &n->in[0]->shape, &target, err);
}

static bool expand_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct tensor *x = d->node.in[0];
    const struct tensor *y = d->node.out[0];
    struct view dense = view_of(x);
    struct view spread = {.tensor = x};
    int added = y->shape.rank - x->shape.rank;
    for (int axis = 0; axis < x->shape.rank; axis++)
        spread.strides[added + axis] = x->shape.dims[axis] == 1 ? 0 : dense.strides[axis];
    view_copy_shared(d->team, view_of(y), spread, &y->shape);
    return true;
}

static int expand_row_axis(const struct node *n, int axis, int input)
{
    return input == 0 ? rows_broadcast(n, axis, input) : ROWS_SHARED;
}

const struct op op_expand = {
    .name = "Expand",
    .min_inputs = 2,
    .max_inputs = 2,
    .flags = OP_MOVES_DATA,
    .types = TYPES_MOVABLE,
    .value_inputs = INPUT_BIT(1),
    .check = check_index_inputs,
    .infer = expand_infer,
    .reference = expand_reference,
    .row_axis = expand_row_axis,
};

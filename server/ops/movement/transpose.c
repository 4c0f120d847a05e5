#include "ops/movement/copy.h"
#include "ops/movement/operands.h"

static bool read_order(const struct node *n, struct int_list *order, struct error *err)
{
    int rank = n->in[0]->shape.rank;
    if (attr_find(n, "perm"))
        return list_from_attr(n, "perm", order, err) &&
               list_require_count(order, "perm", rank, err) && list_resolve_axes(order, rank, err);
    *order = (struct int_list){.count = rank};
    for (int axis = 0; axis < rank; axis++)
        order->at[axis] = rank - 1 - axis;
    return true;
}

static bool transpose_infer(struct node *n, struct error *err)
{
    struct int_list order;
    if (!read_order(n, &order, err))
        return false;
    n->out[0]->shape.rank = order.count;
    for (int axis = 0; axis < order.count; axis++)
        n->out[0]->shape.dims[axis] = n->in[0]->shape.dims[order.at[axis]];
    return true;
}

static bool transpose_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    struct int_list order;
    if (!read_order(n, &order, err))
        return false;
    view_copy_shared(d->team, view_of(n->out[0]),
                     view_permuted(view_of(n->in[0]), order.at, order.count), &n->out[0]->shape);
    return true;
}

static int transpose_row_axis(const struct node *n, int axis, int input)
{
    (void)input;
    struct int_list order;
    return read_order(n, &order, IGNORE_ERROR) ? (int)order.at[axis] : ROWS_MIXED;
}

const struct op op_transpose = {
    .name = "Transpose",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = OP_MOVES_DATA,
    .types = TYPES_MOVABLE,
    .attrs = ATTRS({"perm", ATTR_INTS}),
    .infer = transpose_infer,
    .reference = transpose_reference,
    .row_axis = transpose_row_axis,
};

/* ListWrite(list, start, items) replaces the list's items from index `start` on. It serves
 * TensorFlow's tensor lists, each of which is one tensor with its items along the first axis.
 *
 * A list with no elements is blank: it has a length, but its items have no shape yet. They take the
 * shape of those that are written, and the others become zeros. */
#include "ops/movement/copy.h"
#include "ops/movement/operands.h"
#include "ops/op.h"

enum { LIST, START, ITEMS };

static bool is_blank(const struct node *n)
{
    return tensor_count(n->in[LIST]) == 0;
}

static bool list_write_infer(struct node *n, struct error *err)
{
    const struct shape *list = &n->in[LIST]->shape;
    const struct shape *items = &n->in[ITEMS]->shape;
    if (list->rank == 0 || items->rank == 0 || tensor_count(n->in[START]) != 1)
        return fail(err, ERR_INVALID, "expected a list, one index and items, got %s, %s and %s",
                    shape_text(list).chars, shape_text(&n->in[START]->shape).chars,
                    shape_text(items).chars);
    struct shape written = *items;
    written.dims[0] = list->dims[0];
    const bool gives_shape = items->rank > 1 && shape_span(items, 1, items->rank) > 0;
    if (items->dims[0] == 0 && !(is_blank(n) && (gives_shape || items->rank == 1)))
        written = *list;
    if (!is_blank(n) && !shape_equal(&written, list))
        return fail(err, ERR_INVALID,
                    "the items of a list must have one shape, but %s is written to %s",
                    shape_text(items).chars, shape_text(list).chars);
    if (items->dims[0] > 0 && list->dims[0] == 0)
        return fail(err, ERR_INVALID, "an item is written to a list of length 0");
    n->out[0]->shape = written;
    return true;
}

static bool list_write_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    const struct tensor *out = n->out[0];
    const struct shape *items = &n->in[ITEMS]->shape;
    const int64_t start = tensor_get_int(n->in[START], 0);
    if (items->dims[0] > out->shape.dims[0])
        return require_within(items->dims[0], "a count of items", 0, out->shape.dims[0], err);
    if (!require_within(start, "an index", 0, out->shape.dims[0] - items->dims[0], err))
        return false;
    if (items->dims[0] < out->shape.dims[0] && is_blank(n))
        view_fill(view_of(out), &out->shape, NULL, 0);
    else if (items->dims[0] < out->shape.dims[0])
        copy_whole(out, n->in[LIST]);
    const struct copier copier = copier_make(out, n->in[ITEMS]);
    copy_run(&copier, start * shape_span(&out->shape, 1, out->shape.rank), 0, shape_count(items));
    return true;
}

static int list_write_row_axis(const struct node *n, int axis, int input)
{
    if (axis == 0)
        return ROWS_MIXED;
    return input == START || tensor_count(n->in[input]) == 0 ? ROWS_SHARED : axis;
}

const struct op op_list_write = {
    .name = "ListWrite",
    .min_inputs = 3,
    .max_inputs = 3,
    .flags = OP_MOVES_DATA,
    .types = TYPES_ALL,
    .like_first = INPUT_BIT(ITEMS),
    .check = check_index_second,
    .infer = list_write_infer,
    .reference = list_write_reference,
    .row_axis = list_write_row_axis,
};

/* Operators on the diagonals of matrices: Trilu and EyeLike. */
#include "base/checked.h"
#include "ops/elementwise/map.h"
#include "ops/movement/copy.h"
#include "ops/movement/operands.h"

/* A diagonal beyond any matrix acts as one just beyond it, and cannot overflow a sum. */
static int64_t bounded_diagonal(int64_t k)
{
    return MIN(MAX(k, -MAX_ELEMENTS), MAX_ELEMENTS);
}

static bool trilu_infer(struct node *n, struct error *err)
{
    return require_rank(n, 0, "an input", 2, MAX_RANK, err) && require_single(n, 1, "k", err) &&
           infer_like_input(n, err);
}

static bool trilu_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct node *n = &d->node;
    const struct tensor *y = n->out[0];
    struct around rows = around_axis(&y->shape, y->shape.rank - 2);
    int64_t k = node_input(n, 1) ? bounded_diagonal(tensor_get_int(n->in[1], 0)) : 0;
    bool upper = attr_int(n, "upper", 1) != 0;
    struct copier copier = copier_make(y, n->in[0]);
    view_fill(view_of(y), &y->shape, NULL, 0);
    for (int64_t row = 0; row < rows.outer * rows.size; row++) {
        int64_t edge = MIN(MAX(row % rows.size + k + !upper, 0), rows.inner);
        int64_t start = row * rows.inner + (upper ? edge : 0);
        copy_run(&copier, start, start, upper ? rows.inner - edge : edge);
    }
    return true;
}

static int trilu_row_axis(const struct node *n, int axis, int input)
{
    return axis_of_first_input(axis < n->in[0]->shape.rank - 2, axis, input);
}

static bool eye_check(struct node *n, struct error *err)
{
    return output_type_from_attr(n, "dtype", err) &&
           (n->out[0]->type != DT_STRING ||
            fail(err, ERR_UNSUPPORTED, "expected a result of numbers or bools, got BYTES"));
}

static bool eye_infer(struct node *n, struct error *err)
{
    return require_rank(n, 0, "an input", 2, 2, err) && infer_like_input(n, err);
}

static bool eye_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct tensor *y = d->node.out[0];
    int64_t k = bounded_diagonal(attr_int(&d->node, "k", 0));
    int64_t columns = y->shape.dims[1];
    view_fill(view_of(y), &y->shape, NULL, 0);
    for (int64_t row = MAX(-k, 0); row < y->shape.dims[0] && row + k < columns; row++)
        tensor_set(y, row * columns + row + k, 1);
    return true;
}

const struct op op_trilu = {
    .name = "Trilu",
    .min_inputs = 1,
    .max_inputs = 2,
    .flags = OP_MOVES_DATA,
    .types = TYPES_MOVABLE,
    .attrs = ATTRS({"upper", ATTR_INT}),
    .check = check_index_inputs,
    .infer = trilu_infer,
    .reference = trilu_reference,
    .row_axis = trilu_row_axis,
};

const struct op op_eye_like = {
    .name = "EyeLike",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = OP_READS_SHAPE,
    .types = TYPES_MOVABLE,
    .attrs = ATTRS({"dtype", ATTR_INT}, {"k", ATTR_INT}),
    .check = eye_check,
    .infer = eye_infer,
    .reference = eye_reference,
};

/* What the importer needs, besides a Loop, to spell out a Scan on tensors of unknown rank. */
#include <inttypes.h>

#include "ops/flow/container.h"
#include "ops/movement/copy.h"
#include "ops/movement/operands.h"
#include "ops/op.h"

static bool common_length(const struct node *n, int64_t *length, struct error *err)
{
    for (int i = 0; i < n->input_count; i++) {
        const struct shape *shape = &n->in[i]->shape;
        int axis;
        if (!axis_resolve(attr_int_at(n, "axes", (size_t)i, 0), shape->rank, &axis, err))
            return false;
        if (i > 0 && shape->dims[axis] != *length)
            return fail(err, ERR_INVALID,
                        "the tensors that are scanned together have lengths %" PRId64
                        " and %" PRId64,
                        *length, shape->dims[axis]);
        *length = shape->dims[axis];
    }
    return true;
}

static bool length_infer(struct node *n, struct error *err)
{
    return common_length(n, &(int64_t){0}, err) && infer_scalar(n, err);
}

static bool length_reference(const struct descriptor *d, struct error *err)
{
    int64_t length = 0;
    if (!common_length(&d->node, &length, err))
        return false;
    tensor_set_int(d->node.out[0], 0, length);
    return true;
}

/* order[i] is the axis of the input that becomes axis i of the output. */
static bool read_order(const struct node *n, int64_t order[MAX_RANK], struct error *err)
{
    int target;
    if (!axis_read(n, 0, &target, err))
        return false;
    for (int axis = 0; axis < n->in[0]->shape.rank; axis++)
        order[axis] = axis == target ? 0 : axis + (axis < target);
    return true;
}

static bool move_infer(struct node *n, struct error *err)
{
    const struct shape *in = &n->in[0]->shape;
    int64_t order[MAX_RANK] = {0};
    if (!read_order(n, order, err))
        return false;
    n->out[0]->shape = *in;
    for (int axis = 0; axis < in->rank; axis++)
        n->out[0]->shape.dims[axis] = in->dims[order[axis]];
    return true;
}

static bool move_reference(const struct descriptor *d, struct error *err)
{
    const struct tensor *out = d->node.out[0];
    int64_t order[MAX_RANK] = {0};
    if (!read_order(&d->node, order, err))
        return false;
    view_copy_shared(d->team, view_of(out),
                     view_permuted(view_of(d->node.in[0]), order, out->shape.rank), &out->shape);
    return true;
}

/* The size that all inputs have, each on its own axis. */
const struct op op_common_length = {
    .name = "CommonLength",
    .min_inputs = 1,
    .max_inputs = ANY_COUNT,
    .flags = OP_READS_SHAPE | OP_INTERNAL,
    .types = TYPES_MOVABLE,
    .attrs = ATTRS({"axes", ATTR_INTS, true}),
    .check = check_int64_output,
    .infer = length_infer,
    .reference = length_reference,
};

/* A Transpose that moves the first axis to `axis`, and keeps the others in order. */
const struct op op_move_first_axis = {
    .name = "MoveFirstAxis",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = OP_MOVES_DATA | OP_INTERNAL,
    .types = TYPES_MOVABLE,
    .attrs = ATTRS({"axis", ATTR_INT, true}),
    .infer = move_infer,
    .reference = move_reference,
};

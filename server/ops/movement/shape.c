/* Operators that report a tensor's shape. */
#include "base/checked.h"
#include "ops/movement/operands.h"

static int64_t clamped_axis(const struct node *n, const char *name, int64_t fallback)
{
    int rank = n->in[0]->shape.rank;
    int64_t axis = attr_int(n, name, fallback);
    return axis < 0 ? MAX(axis + rank, 0) : MIN(axis, rank);
}

static bool shape_infer(struct node *n, struct error *err)
{
    (void)err;
    int64_t count = clamped_axis(n, "end", MAX_RANK) - clamped_axis(n, "start", 0);
    n->out[0]->shape = (struct shape){1, {MAX(count, 0)}};
    return true;
}

static bool shape_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct node *n = &d->node;
    int64_t start = clamped_axis(n, "start", 0);
    for (int64_t i = 0; i < n->out[0]->shape.dims[0]; i++)
        tensor_set_int(n->out[0], i, n->in[0]->shape.dims[start + i]);
    return true;
}

static bool size_infer(struct node *n, struct error *err)
{
    (void)err;
    n->out[0]->shape = (struct shape){0};
    return true;
}

static bool size_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    tensor_set_int(d->node.out[0], 0, tensor_count(d->node.in[0]));
    return true;
}

const struct op op_shape = {
    .name = "Shape",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = OP_READS_SHAPE,
    .types = TYPES_MOVABLE | TYPES_COMPACT,
    .attrs = ATTRS({"start", ATTR_INT}, {"end", ATTR_INT}),
    .check = check_int64_output,
    .infer = shape_infer,
    .reference = shape_reference,
};

const struct op op_size = {
    .name = "Size",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = OP_READS_SHAPE,
    .types = TYPES_MOVABLE | TYPES_COMPACT,
    .check = check_int64_output,
    .infer = size_infer,
    .reference = size_reference,
};

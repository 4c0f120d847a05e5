/* LookUp(x, table): each stored byte of x, read as unsigned, picks one of the table's 256. */
#include "ops/op.h"
#include "ops/polled.h"

static bool look_up_check(struct node *n, struct error *err)
{
    const bool has_bytes = dtype_size(n->in[0]->type) == 1 && dtype_size(n->in[1]->type) == 1;
    n->out[0]->type = meant_type(n->in[1]);
    return has_bytes || fail(err, ERR_INVALID, "expected an input and a table of bytes");
}

static bool look_up_infer(struct node *n, struct error *err)
{
    if (tensor_count(n->in[1]) != UINT8_MAX + 1)
        return fail(err, ERR_INVALID, "expected a table of 256 entries, got %s",
                    shape_text(&n->in[1]->shape).chars);
    return infer_like_input(n, err);
}

static bool look_up_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    const uint8_t *input = d->node.in[0]->data;
    const uint8_t *table = d->node.in[1]->data;
    uint8_t *output = d->node.out[0]->data;
    FOR_EACH_POLLED (i, tensor_count(d->node.in[0]))
        output[i] = table[input[i]];
    return true;
}

static int look_up_row_axis(const struct node *n, int axis, int input)
{
    (void)n;
    return axis_of_first_input(true, axis, input);
}

const struct op op_look_up = {
    .name = "LookUp",
    .min_inputs = 2,
    .max_inputs = 2,
    .flags = OP_INTERNAL,
    .types = TYPES_ALL,
    .check = look_up_check,
    .infer = look_up_infer,
    .reference = look_up_reference,
    .row_axis = look_up_row_axis,
};

/* QuantizeRows: bytes with one scale for each row, taken from that row alone. */
#include "ops/quant/rows.h"

#include "ops/tensor/codec.h"

static bool rows_check(struct node *n, struct error *err)
{
    if (n->output_count != 2)
        return fail(err, ERR_INVALID, "expected 2 outputs, got %d", n->output_count);
    n->out[ROW_VALUES]->type = DT_U8;
    n->out[ROW_SCALES]->type = DT_F32;
    return true;
}

static bool rows_infer(struct node *n, struct error *err)
{
    struct shape shape = n->in[0]->shape;
    if (shape.rank == 0)
        return fail(err, ERR_INVALID, "expected an operand of rank 1 or more, got a scalar");
    n->out[ROW_VALUES]->shape = shape;
    shape.dims[shape.rank - 1] = 1;
    n->out[ROW_SCALES]->shape = shape;
    return true;
}

static bool rows_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct node *n = &d->node;
    const struct tensor *x = n->in[0];
    const int64_t length = x->shape.dims[x->shape.rank - 1];
    for (int64_t row = 0, rows = tensor_count(n->out[ROW_SCALES]); row < rows; row++) {
        const int64_t first = row * length;
        float peak = 0;
        for (int64_t i = first; i < first + length; i++) {
            const float magnitude = fabsf((float)tensor_get(x, i));
            peak = isnan(magnitude) || magnitude > peak ? magnitude : peak;
        }
        const struct row_scale scale = row_scale_for(peak);
        tensor_set(n->out[ROW_SCALES], row, scale.step);
        for (int64_t i = first; i < first + length; i++) {
            const float steps = scale.inverse > 0 ? (float)tensor_get(x, i) * scale.inverse : 0;
            tensor_set_int(n->out[ROW_VALUES], i, (int64_t)nearbyintf(steps) + ROW_ZERO_POINT);
        }
    }
    return true;
}

static int rows_row_axis(const struct node *n, int axis, int input)
{
    return axis_of_first_input(axis < n->in[0]->shape.rank - 1, axis, input);
}

const struct op op_quantize_rows = {
    .name = "QuantizeRows",
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 2,
    .flags = OP_INTERNAL,
    .types = TYPE_BIT(DT_F32),
    .check = rows_check,
    .infer = rows_infer,
    .reference = rows_reference,
    .row_axis = rows_row_axis,
};

/* QuantizeRows: bytes with a scale and a zero point for each row, taken from that row alone. */
#include "ops/quant/rows.h"

#include "base/checked.h"
#include "ops/tensor/codec.h"

static bool rows_check(struct node *n, struct error *err)
{
    if (n->output_count != ROW_OUTPUTS)
        return fail(err, ERR_INVALID, "expected %d outputs, got %d", ROW_OUTPUTS, n->output_count);
    n->out[ROW_VALUES]->type = n->out[ROW_ZERO_POINTS]->type = DT_U8;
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
    n->out[ROW_SCALES]->shape = n->out[ROW_ZERO_POINTS]->shape = shape;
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
        float low = 0, high = 0;
        bool is_finite = true;
        for (int64_t i = first; i < first + length; i++) {
            const float value = (float)tensor_get(x, i);
            is_finite &= isfinite(value) != 0;
            low = MIN(value, low);
            high = MAX(value, high);
        }
        const struct row_scale scale = row_scale_for(low, high, is_finite);
        tensor_set(n->out[ROW_SCALES], row, scale.step);
        tensor_set_int(n->out[ROW_ZERO_POINTS], row, scale.zero_point);
        for (int64_t i = first; i < first + length; i++) {
            const float steps = scale.inverse > 0 ? (float)tensor_get(x, i) * scale.inverse : 0;
            const int64_t stored = (int64_t)nearbyintf(steps) + scale.zero_point;
            tensor_set_int(n->out[ROW_VALUES], i, MIN(stored, UINT8_MAX));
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
    .max_outputs = ROW_OUTPUTS,
    .flags = OP_INTERNAL,
    .types = TYPE_BIT(DT_F32),
    .check = rows_check,
    .infer = rows_infer,
    .reference = rows_reference,
    .row_axis = rows_row_axis,
};

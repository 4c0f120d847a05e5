/* Between real numbers and quantised tensors. Scales and zero points are those of the tensors. */
#include <inttypes.h>

#include "ops/polled.h"
#include "ops/quant/convert.h"
#include "ops/tensor/codec.h"

static int row_axis(const struct node *n, int axis, int input)
{
    (void)input;
    const struct quant *quants[] = {n->in[0]->quant, n->out[0]->quant};
    for (int i = 0; i < 2; i++)
        if (quant_is_per_axis(quants[i]) && quants[i]->axis == axis)
            return ROWS_MIXED;
    return axis;
}

static bool quantize_check(struct node *n, struct error *err)
{
    return n->out[0]->quant ||
           fail(err, ERR_INVALID, "the output must be declared with a type and a quantisation");
}

/* A quantised input is requantised. */
const struct op op_quantize = {
    .name = "Quantize",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = OP_ELEMENTWISE,
    .types = TYPES_FLOAT,
    .check = quantize_check,
    .infer = infer_like_input,
    .reference = reference_recode,
    .row_axis = row_axis,
};

static bool dequantize_check(struct node *n, struct error *err)
{
    int64_t to = attr_int(n, "to", DT_F32);
    if (!n->in[0]->quant && n->in[0]->type != DT_F16)
        return fail(err, ERR_INVALID, "the input must be quantised or FP16, but is plain %s",
                    dtype_name(n->in[0]->type));
    if (to != DT_F32 && to != DT_F16 && to != DT_BF16)
        return fail(err, ERR_INVALID,
                    "attribute \"to\" is %" PRId64 "; expected FP32 (1), FP16 (10) or BF16 (16)",
                    to);
    if (n->out[0]->quant)
        return fail(err, ERR_INVALID, "the output cannot be quantised; Quantize requantises");
    n->out[0]->type = (enum dtype)to;
    return true;
}

const struct op op_dequantize = {
    .name = "Dequantize",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = OP_ELEMENTWISE,
    .types = TYPES_ALL,
    .attrs = ATTRS({"to", ATTR_INT}),
    .check = dequantize_check,
    .infer = infer_like_input,
    .reference = reference_recode,
    .row_axis = row_axis,
};

static bool fused_dequantize_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct node *n = &d->node;
    for (int64_t i = 0, count = tensor_count(n->out[0]); i < count; i++)
        tensor_set(n->out[0], i, epilogue_apply(n, i, tensor_get(n->in[0], i)));
    return true;
}

/* Dequantize with an epilogue. Its output may be quantised again. */
const struct op op_fused_dequantize = {
    .name = "FusedDequantize",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = OP_INTERNAL | OP_EPILOGUE,
    .types = TYPE_BIT(DT_F32),
    .infer = infer_like_input,
    .reference = fused_dequantize_reference,
    .row_axis = rows_broadcast,
};

static bool reinterpret_check(struct node *n, struct error *err)
{
    if (!dtype_in(n->in[0]->type, TYPES_INTEGER))
        return fail(err, ERR_INVALID, "expected stored integers, got %s",
                    dtype_name(n->in[0]->type));
    n->out[0]->type = n->out[0]->quant ? DT_F32 : n->in[0]->type;
    return true;
}

/* A quantised output gets its stored type after the check. */
static bool reinterpret_infer(struct node *n, struct error *err)
{
    if (n->out[0]->type != n->in[0]->type)
        return fail(err, ERR_INVALID, "expected an output stored as %s, got %s",
                    dtype_name(n->in[0]->type), dtype_name(n->out[0]->type));
    return infer_like_input(n, err);
}

static bool reinterpret_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    polled_copy(d->node.out[0]->data, d->node.in[0]->data, tensor_bytes(d->node.out[0]));
    return true;
}

/* The same stored integers under another quantisation, or none. The output says which. */
const struct op op_reinterpret = {
    .name = "Reinterpret",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = OP_ELEMENTWISE | OP_VIEW,
    .types = TYPES_ALL,
    .check = reinterpret_check,
    .infer = reinterpret_infer,
    .reference = reinterpret_reference,
};

#include "ops/elementwise/map.h"
#include "ops/movement/copy.h"
#include "ops/movement/operands.h"
#include "ops/tensor/formats.h"

static const struct tensor *fill_value(const struct node *n)
{
    const struct attr *value = attr_find(n, "value");
    return value ? value->tensor : NULL;
}

static bool constant_of_shape_check(struct node *n, struct error *err)
{
    const struct tensor *value = fill_value(n);
    if (value && tensor_count(value) != 1)
        return fail(err, ERR_INVALID, "attribute \"value\": expected one element, got shape %s",
                    shape_text(&value->shape).chars);
    n->out[0]->type = value ? meant_type(value) : DT_F32;
    return true;
}

static bool constant_of_shape_infer(struct node *n, struct error *err)
{
    return shape_read(n, 0, "the shape", &n->out[0]->shape, err);
}

static bool constant_of_shape_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct tensor *y = d->node.out[0];
    const struct tensor *value = fill_value(&d->node);
    if (!dtype_in(y->type, TYPES_SUB_BYTE)) {
        view_fill(view_of(y), &y->shape, value, 0);
        return true;
    }
    uint8_t codes[NUMBER_BLOCK];
    memset(codes, *(const uint8_t *)value->data, sizeof codes);
    for (int64_t at = 0, count = tensor_count(y); at < count; at += NUMBER_BLOCK)
        compact_write_codes(y, at, MIN(count - at, NUMBER_BLOCK), codes);
    return true;
}

const struct op op_constant_of_shape = {
    .name = "ConstantOfShape",
    .min_inputs = 1,
    .max_inputs = 1,
    .types = TYPES_INDEX,
    .value_inputs = INPUT_BIT(0),
    .attrs = ATTRS({"value", ATTR_TENSOR}),
    .check = constant_of_shape_check,
    .infer = constant_of_shape_infer,
    .reference = constant_of_shape_reference,
};

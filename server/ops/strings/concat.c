#include "ops/elementwise/broadcast.h"
#include "ops/elementwise/map.h"
#include "ops/op.h"
#include "ops/strings/elements.h"

static bool string_concat_reference(const struct descriptor *d, struct error *err)
{
    const struct tensor *a = d->node.in[0], *b = d->node.in[1], *y = d->node.out[0];
    const struct broadcast walk =
        broadcast_make(&y->shape, (const struct shape *[]){&a->shape, &b->shape}, 2);
    struct broadcast_cursor at = broadcast_seek(&walk, 0);
    FOR_EACH_POLLED (i, tensor_count(y)) {
        const struct string first = tensor_get_string(a, at.offsets[0]);
        const struct string second = tensor_get_string(b, at.offsets[1]);
        char *joined = tensor_new_string(y, i, first.length + second.length, d->heap, err);
        if (!joined)
            return false;
        polled_copy(joined, first.bytes, first.length);
        polled_copy(joined + first.length, second.bytes, second.length);
        broadcast_advance(&walk, &at, 1);
    }
    return true;
}

const struct op op_string_concat = {
    .name = "StringConcat",
    TWO_OPERANDS,
    .flags = OP_ELEMENTWISE,
    .types = TYPE_BIT(DT_STRING),
    .infer = infer_broadcast,
    .reference = string_concat_reference,
    .row_axis = rows_broadcast,
};

/* LabelEncoder and OneHotEncoder, which look each element up in a table of keys. Numbers match by
 * value, and NaN matches NaN. Where a key is repeated, its last entry counts. */
#include <inttypes.h>

#include "ops/ml/ml.h"
#include "ops/movement/copy.h"
#include "ops/polled.h"
#include "ops/strings/table.h"
#include "ops/tensor/codec.h"

enum { LOOK_UP_FLOPS = 40, QUOTED_BYTES = 100 };

/* A number's key is made in `room`. */
static struct string key_at(const struct tensor *tensor, int64_t index, uint64_t *room)
{
    if (tensor->type == DT_STRING)
        return tensor_get_string(tensor, index);
    *room = tensor_is_real(tensor) ? ordered_key(tensor_get(tensor, index))
                                   : (uint64_t)tensor_get_int(tensor, index);
    return (struct string){(const char *)room, sizeof *room};
}

static const struct tensor *keys_of(const struct node *n)
{
    return attr_find(n, "keys_tensor")->tensor;
}

static const void *index_keys(const struct node *n, struct arena *arena, struct error *err)
{
    const struct tensor *keys = keys_of(n);
    const size_t count = (size_t)tensor_count(keys);
    const bool are_strings = keys->type == DT_STRING;
    uint64_t *numbers = arena_array(arena, are_strings ? 1 : count, sizeof *numbers);
    if (!numbers)
        return fail_null_memory(err);
    struct key_table *table = key_table_new(arena, count, err);
    for (int64_t i = (int64_t)count - 1; table && i >= 0; i--)
        key_table_add(table, key_at(keys, i, &numbers[are_strings ? 0 : i]), i);
    return table;
}

/* The index of an element of the input among the keys, or -1. Where those are integers, a real
 * number is truncated. */
static int64_t look_up(const struct node *n, bool truncates, int64_t index)
{
    uint64_t room;
    struct string key = key_at(n->in[0], index, &room);
    checkpoint_poll((int64_t)key.length + 1);
    if (truncates) {
        const double real = tensor_get(n->in[0], index);
        if (!(fabs(real) < 0x1p63))
            return -1;
        room = (uint64_t)(int64_t)real;
    }
    return key_table_find(n->compiled, key);
}

static bool has_reals_for_integers(const struct node *n)
{
    return tensor_is_real(n->in[0]) && !tensor_is_real(keys_of(n));
}

static double look_up_flops(const struct node *n)
{
    return LOOK_UP_FLOPS * (double)tensor_count(n->in[0]);
}

static bool check_keys(const struct node *n, struct error *err)
{
    const struct tensor *x = n->in[0], *keys = keys_of(n);
    const bool are_alike = (x->type == DT_STRING) == (keys->type == DT_STRING) &&
                           (tensor_is_real(x) || !tensor_is_real(keys));
    return (are_alike && dtype_in(keys->type, TYPES_MOVABLE)) ||
           fail(err, ERR_INVALID, "the input is %s, but the keys are %s", dtype_name(x->type),
                dtype_name(keys->type));
}

static bool label_encoder_check(struct node *n, struct error *err)
{
    const struct tensor *values = attr_find(n, "values_tensor")->tensor;
    const struct tensor *fallback = attr_find(n, "default_tensor")->tensor;
    if (tensor_count(values) != tensor_count(keys_of(n)))
        return fail(err, ERR_INVALID, "there are %" PRId64 " keys, but %" PRId64 " values",
                    tensor_count(keys_of(n)), tensor_count(values));
    if (!dtype_in(values->type, TYPES_MOVABLE))
        return fail(err, ERR_UNSUPPORTED, "the values cannot be %s", dtype_name(values->type));
    if (fallback->type != values->type || tensor_count(fallback) != 1)
        return fail(err, ERR_INVALID, "the default must be one %s, but is %s %s",
                    dtype_name(values->type), dtype_name(fallback->type),
                    shape_text(&fallback->shape).chars);
    if (n->out[0]->quant)
        return fail(err, ERR_UNSUPPORTED, "the output cannot be quantised");
    n->out[0]->type = values->type;
    return check_keys(n, err);
}

static bool label_encoder_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct node *n = &d->node;
    const struct copier value = copier_make(n->out[0], attr_find(n, "values_tensor")->tensor);
    const struct copier fallback = copier_make(n->out[0], attr_find(n, "default_tensor")->tensor);
    const bool truncates = has_reals_for_integers(n);
    const int64_t count = tensor_count(n->in[0]);
    for (int64_t i = 0; i < count; i++) {
        const int64_t found = look_up(n, truncates, i);
        copy_run(found < 0 ? &fallback : &value, i, MAX(found, 0), 1);
    }
    return true;
}

const struct op op_label_encoder = {
    .name = "LabelEncoder",
    .min_inputs = 1,
    .max_inputs = 1,
    .types = TYPES_MOVABLE,
    .attrs = ATTRS({"default_tensor", ATTR_TENSOR, true}, {"keys_tensor", ATTR_TENSOR, true},
                   {"values_tensor", ATTR_TENSOR, true}),
    .check = label_encoder_check,
    .compile = index_keys,
    .infer = infer_like_input,
    .reference = label_encoder_reference,
    .row_axis = rows_broadcast,
    .flops = look_up_flops,
};

static bool one_hot_encoder_check(struct node *n, struct error *err)
{
    n->out[0]->type = DT_F32;
    return check_keys(n, err);
}

static bool one_hot_encoder_infer(struct node *n, struct error *err)
{
    const struct shape *x = &n->in[0]->shape;
    int64_t dims[MAX_RANK + 1];
    memcpy(dims, x->dims, sizeof x->dims);
    dims[x->rank] = tensor_count(keys_of(n));
    return shape_make(&n->out[0]->shape, dims, (size_t)x->rank + 1, err);
}

static bool refuse_category(const struct tensor *x, int64_t index, struct error *err)
{
    if (x->type != DT_STRING)
        return fail(err, ERR_INVALID, "%.17g is not a category that the model knows",
                    tensor_get(x, index));
    const struct string text = tensor_get_string(x, index);
    return fail(err, ERR_INVALID, "\"%.*s\" is not a category that the model knows",
                (int)MIN(text.length, QUOTED_BYTES), text.bytes);
}

static bool one_hot_encoder_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    const struct tensor *y = n->out[0];
    const bool truncates = has_reals_for_integers(n);
    const int64_t count = tensor_count(n->in[0]), width = y->shape.dims[y->shape.rank - 1];
    const bool allows_unknown = attr_int(n, "zeros", 1) != 0;
    if (y->quant)
        for (int64_t i = 0; i < count * width; i++)
            tensor_set(y, i, 0);
    else
        polled_fill(y->data, 0, tensor_bytes(y));
    for (int64_t i = 0; i < count; i++) {
        const int64_t found = look_up(n, truncates, i);
        if (found >= 0)
            tensor_set(y, i * width + found, 1);
        else if (!allows_unknown)
            return refuse_category(n->in[0], i, err);
    }
    return true;
}

static int one_hot_encoder_row_axis(const struct node *n, int axis, int input)
{
    return axis_of_first_input(axis < n->in[0]->shape.rank, axis, input);
}

const struct op op_one_hot_encoder = {
    .name = "OneHotEncoder",
    .min_inputs = 1,
    .max_inputs = 1,
    .types = TYPES_MOVABLE,
    .attrs = ATTRS({"keys_tensor", ATTR_TENSOR, true}, {"zeros", ATTR_INT}),
    .check = one_hot_encoder_check,
    .compile = index_keys,
    .infer = one_hot_encoder_infer,
    .reference = one_hot_encoder_reference,
    .row_axis = one_hot_encoder_row_axis,
    .flops = look_up_flops,
};

/* LabelEncoder and OneHotEncoder, which look each element up in a table of keys. Numbers match by
 * value, and NaN matches NaN. Where a key is repeated, its last entry counts. */
#include <inttypes.h>

#include "ops/ml/ml.h"
#include "ops/movement/copy.h"
#include "ops/polled.h"
#include "ops/strings/table.h"
#include "ops/tensor/codec.h"

enum { LOOK_UP_FLOPS = 40, QUOTED_BYTES = 100, BLOCK = 256, PLACES_PER_KEY = 4 };

struct encoder {
    int64_t key_count; /* also the index of what is not a key */
    /* Integers that lie close together are looked up by their distance from the lowest, and other
     * keys in the table. */
    int64_t *indices;
    uint64_t lowest, span;
    struct key_table *table;
    struct tensor values; /* of a LabelEncoder, with the default at the end */
};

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

/* Leaves `indices` NULL if the keys are too far apart. */
static bool index_close_integers(struct encoder *encoder, const struct tensor *keys,
                                 struct arena *arena, struct error *err)
{
    int64_t lowest = INT64_MAX, highest = INT64_MIN;
    for (int64_t i = 0; i < encoder->key_count; i++) {
        lowest = MIN(lowest, tensor_get_int(keys, i));
        highest = MAX(highest, tensor_get_int(keys, i));
    }
    const uint64_t distance = (uint64_t)highest - (uint64_t)lowest;
    if (distance >= PLACES_PER_KEY * (uint64_t)encoder->key_count)
        return true;
    encoder->lowest = (uint64_t)lowest;
    encoder->span = distance + 1;
    encoder->indices = arena_array(arena, encoder->span + 1, sizeof *encoder->indices);
    if (!encoder->indices)
        return fail_memory(err);
    for (uint64_t place = 0; place <= encoder->span; place++)
        encoder->indices[place] = encoder->key_count;
    for (int64_t i = 0; i < encoder->key_count; i++)
        encoder->indices[tensor_get_int(keys, i) - lowest] = i;
    return true;
}

static bool index_keys(struct encoder *encoder, const struct tensor *keys, struct arena *arena,
                       struct error *err)
{
    encoder->key_count = tensor_count(keys);
    if (dtype_in(keys->type, TYPES_INTEGER) && !index_close_integers(encoder, keys, arena, err))
        return false;
    if (encoder->indices)
        return true;
    const bool are_strings = keys->type == DT_STRING;
    const size_t count = (size_t)encoder->key_count;
    uint64_t *numbers = arena_array(arena, are_strings ? 1 : count, sizeof *numbers);
    if (!numbers)
        return fail_memory(err);
    encoder->table = key_table_new(arena, count, err);
    for (int64_t i = encoder->key_count - 1; encoder->table && i >= 0; i--)
        key_table_add(encoder->table, key_at(keys, i, &numbers[are_strings ? 0 : i]), i);
    return encoder->table != NULL;
}

static const void *encoder_compile(const struct node *n, struct arena *arena, struct error *err)
{
    struct encoder *encoder = arena_alloc(arena, sizeof *encoder);
    if (!encoder)
        return fail_null_memory(err);
    if (!index_keys(encoder, keys_of(n), arena, err))
        return NULL;
    if (n->op != &op_label_encoder)
        return encoder;
    const struct tensor *given = attr_find(n, "values_tensor")->tensor;
    encoder->values = (struct tensor){given->type, {1, {encoder->key_count + 1}}};
    encoder->values.data = arena_alloc(arena, tensor_bytes(&encoder->values));
    if (!encoder->values.data)
        return fail_null_memory(err);
    void *last = mempcpy(encoder->values.data, given->data, tensor_bytes(given));
    memcpy(last, attr_find(n, "default_tensor")->tensor->data, dtype_size(given->type));
    return encoder;
}

static int64_t find_key(const struct encoder *encoder, struct string key)
{
    checkpoint_poll((int64_t)key.length + 1);
    const int64_t index = key_table_find(encoder->table, key);
    return index < 0 ? encoder->key_count : index;
}

static int64_t find_integer(const struct encoder *encoder, int64_t key)
{
    if (encoder->indices)
        return encoder->indices[MIN((uint64_t)key - encoder->lowest, encoder->span)];
    return find_key(encoder, (struct string){(const char *)&key, sizeof key});
}

/* The indices among the keys of up to BLOCK elements of the input. Where the keys are integers, a
 * real number is truncated. */
static void look_up(const struct node *n, int64_t first, int64_t count, int64_t *found)
{
    const struct encoder *encoder = n->compiled;
    const struct tensor *x = n->in[0];
    union number numbers[BLOCK];
    if (x->type == DT_STRING || tensor_is_real(keys_of(n))) {
        uint64_t room;
        for (int64_t i = 0; i < count; i++)
            found[i] = find_key(encoder, key_at(x, first + i, &room));
    } else if (tensor_is_real(x)) {
        numbers_read(x, DOMAIN_REAL, first, count, numbers);
        for (int64_t i = 0; i < count; i++)
            found[i] = fabs(numbers[i].real) < 0x1p63
                           ? find_integer(encoder, (int64_t)numbers[i].real)
                           : encoder->key_count;
    } else {
        numbers_read(x, domain_of(x), first, count, numbers);
        for (int64_t i = 0; i < count; i++)
            found[i] = find_integer(encoder, numbers[i].whole);
    }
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
    const struct encoder *encoder = n->compiled;
    const struct copier copier = copier_make(n->out[0], &encoder->values);
    int64_t found[BLOCK];
    for (int64_t first = 0, total = tensor_count(n->in[0]); first < total; first += BLOCK) {
        const int64_t count = MIN(total - first, BLOCK);
        look_up(n, first, count, found);
        copy_gathering(&copier, first, &(struct scattered){0, found, count, 1});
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
    .compile = encoder_compile,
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
    const int64_t total = tensor_count(n->in[0]), width = y->shape.dims[y->shape.rank - 1];
    const bool allows_unknown = attr_int(n, "zeros", 1) != 0;
    int64_t found[BLOCK];
    for (int64_t first = 0; first < total; first += BLOCK) {
        const int64_t count = MIN(total - first, BLOCK);
        look_up(n, first, count, found);
        view_fill(view_along(view_as(y, &(struct shape){1, {total * width}}), 0, first * width, 1),
                  &(struct shape){1, {count * width}}, NULL, 0);
        for (int64_t i = 0; i < count; i++) {
            const int64_t at = (first + i) * width + found[i];
            if (found[i] == width && !allows_unknown)
                return refuse_category(n->in[0], first + i, err);
            if (found[i] < width && y->type == DT_F32)
                ((float *)y->data)[at] = 1;
            else if (found[i] < width)
                tensor_set(y, at, 1);
        }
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
    .compile = encoder_compile,
    .infer = one_hot_encoder_infer,
    .reference = one_hot_encoder_reference,
    .row_axis = one_hot_encoder_row_axis,
    .flops = look_up_flops,
};

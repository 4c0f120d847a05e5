#include "api/inference/json_tensor.h"

#include <inttypes.h>
#include <string.h>

#include "base/checked.h"
#include "base/checkpoint.h"
#include "base/text.h"
#include "formats/json/encode.h"
#include "formats/json/reader.h"
#include "ops/tensor/codec.h"
#include "ops/tensor/strings.h"

/* Callers may wrap their values in a list or two more than the shape has. */
enum { MAX_LEVELS = MAX_RANK + 2, UNSEEN = -1 };

enum { VALUES_BETWEEN_CHECKS = 1 << 12 };

struct filling {
    struct json json;
    const struct tensor *tensor;
    int64_t wanted, count;
    char *wire;       /* where the next string goes */
    int64_t lowest;   /* of an integer type */
    uint64_t highest; /* likewise */
    int value_level;  /* how many lists are around each value */
    /* How many items the lists of each level have. The first of them sets it. */
    int64_t lengths[MAX_LEVELS + 1];
};

size_t json_tensor_room(struct span text, const struct tensor *tensor)
{
    const int64_t most_values = MIN((int64_t)(text.size / 2 + 1), tensor_count(tensor));
    if (tensor->type == DT_STRING)
        return text.size + (size_t)most_values * STRING_PREFIX_BYTES;
    return dtype_bytes(tensor->type, most_values);
}

static bool read_string(struct filling *f)
{
    char *prefix = f->wire;
    f->wire += STRING_PREFIX_BYTES;
    if (!json_string_into(&f->json, &f->wire))
        return false;
    const uint32_t length = (uint32_t)(f->wire - prefix - STRING_PREFIX_BYTES);
    memcpy(prefix, &length, sizeof length);
    return true;
}

static bool read_real(struct filling *f)
{
    struct number number;
    if (!json_number(&f->json, &number))
        return false;
    double stored;
    if (f->tensor->type == DT_F32) {
        stored = ((float *)f->tensor->data)[f->count] = number_to_float(&number);
    } else {
        tensor_set(f->tensor, f->count, number_to_double(&number));
        stored = tensor_get(f->tensor, f->count);
    }
    if (number.finite && isinf(stored))
        return fail(f->json.err, ERR_INVALID, "%.*s is too large for %s", number.length,
                    number.text, dtype_name(f->tensor->type));
    return true;
}

static bool read_value(struct filling *f)
{
    /* Surplus values are only counted, for the error message. */
    if (f->count >= f->wanted)
        return json_skip(&f->json);
    if (dtype_in(f->tensor->type, TYPES_FLOAT))
        return read_real(f);
    if (f->tensor->type == DT_STRING)
        return read_string(f);
    if (f->tensor->type == DT_BOOL)
        return json_bool(&f->json, (bool *)f->tensor->data + f->count);
    int64_t bits;
    if (!json_integer(&f->json, f->lowest, f->highest, &bits))
        return false;
    tensor_set_int(f->tensor, f->count, bits);
    return true;
}

static bool read_list(struct filling *f, int level);

static bool read_item(struct filling *f, int level)
{
    bool is_list = json_peek(&f->json) == '[';
    if (!is_list && f->value_level == UNSEEN && f->lengths[level] == UNSEEN)
        f->value_level = level;
    if (is_list ? f->value_level == level : f->value_level != level)
        return fail(f->json.err, ERR_INVALID,
                    "the data is ragged: lists and values are mixed at element %" PRId64, f->count);
    if (is_list)
        return read_list(f, level);
    if (!read_value(f))
        return wrap(f->json.err, "element %" PRId64, f->count);
    f->count++;
    return true;
}

static bool read_list(struct filling *f, int level)
{
    if (level == MAX_LEVELS)
        return fail(f->json.err, ERR_INVALID, "the data is nested more than %d deep", MAX_LEVELS);
    if (!json_open(&f->json, '['))
        return false;
    int64_t length = 0;
    for (; json_more(&f->json, ']', (size_t)length); length++)
        if (!read_item(f, level + 1))
            return false;
    if (f->json.failed)
        return false;
    if (f->lengths[level] == UNSEEN)
        f->lengths[level] = length;
    if (length != f->lengths[level])
        return fail(f->json.err, ERR_INVALID,
                    "the data is ragged: a list of %" PRId64 " follows one of %" PRId64, length,
                    f->lengths[level]);
    return true;
}

/* An image nested as [224,224,3] has the right count for [3,224,224], and would mean nonsense. */
static bool check_nesting(const struct filling *f, struct error *err)
{
    const struct shape *shape = &f->tensor->shape;
    int64_t held = 1; /* by each list of the level */
    int axis = shape->rank;
    for (int level = f->value_level - 1; level > 0; level--) {
        held *= f->lengths[level];
        while (axis > 0 && shape_span(shape, axis, shape->rank) < held)
            axis--;
        if (shape_span(shape, axis, shape->rank) != held)
            return fail(err, ERR_INVALID,
                        "the data is nested in lists of %" PRId64 " values, which shape %s is not",
                        held, shape_text(shape).chars);
    }
    return true;
}

static bool check_type(enum dtype type, struct error *err)
{
    return dtype_in(type, TYPES_MOVABLE) ||
           fail(err, ERR_INVALID, "%s has no form in JSON, and must travel as binary data",
                dtype_name(type));
}

bool json_tensor_read(struct span text, const struct tensor *tensor, size_t *size,
                      struct error *err)
{
    if (!check_type(tensor->type, err))
        return false;
    struct filling f = {.json = json_begin(text, err),
                        .tensor = tensor,
                        .wanted = tensor_count(tensor),
                        .wire = tensor->data,
                        .value_level = UNSEEN};
    if (dtype_in(tensor->type, TYPES_INTEGER)) {
        f.lowest = dtype_min(tensor->type);
        f.highest = tensor->type == DT_U64 ? UINT64_MAX : (uint64_t)dtype_max(tensor->type);
    }
    for (int level = 0; level <= MAX_LEVELS; level++)
        f.lengths[level] = UNSEEN;
    if (!read_item(&f, 0) || !json_end(&f.json))
        return false;
    if (f.count != f.wanted)
        return fail(err, ERR_INVALID, "shape %s needs %" PRId64 " values, but %" PRId64 " came",
                    shape_text(&tensor->shape).chars, f.wanted, f.count);
    *size =
        tensor->type == DT_STRING ? (size_t)(f.wire - (char *)tensor->data) : tensor_bytes(tensor);
    return check_nesting(&f, err);
}

bool json_tensor_check(const struct tensor *tensor, struct error *err)
{
    const int64_t string_count = tensor->type == DT_STRING ? tensor_count(tensor) : 0;
    for (int64_t i = 0; i < string_count; i++) {
        const struct string value = tensor_get_string(tensor, i);
        if (!utf8_bytes_are_valid(value.bytes, value.length))
            return fail(err, ERR_INVALID,
                        "string %" PRId64 " is not UTF-8, so JSON cannot hold it; ask for the "
                        "output with the parameter \"binary_data\"",
                        i);
        if ((i + 1) % VALUES_BETWEEN_CHECKS == 0 && !checkpoint_check(err))
            return false;
    }
    return check_type(tensor->type, err);
}

static char *write_value(char *out, const struct tensor *tensor, int64_t index)
{
    switch (tensor->type) {
    case DT_F32:
        return number_write_float(out, ((const float *)tensor->data)[index]);
    case DT_F16:
    case DT_BF16:
        return number_write_float(out, (float)tensor_get(tensor, index));
    case DT_F64:
        return number_write_double(out, tensor_get(tensor, index));
    case DT_BOOL:
        return stpcpy(out, tensor_get_int(tensor, index) ? "true" : "false");
    case DT_U64:
        return number_write_unsigned(out, (uint64_t)tensor_get_int(tensor, index));
    default:
        return number_write_signed(out, tensor_get_int(tensor, index));
    }
}

void json_tensor_write(struct buffer *out, const struct tensor *tensor)
{
    buffer_add_text(out, "[");
    int64_t count = tensor_count(tensor);
    for (int64_t i = 0; i < count; i++) {
        char *room = buffer_room(out, 1 + NUMBER_ROOM);
        if (!room || ((i + 1) % VALUES_BETWEEN_CHECKS == 0 && !checkpoint_check(&out->error)))
            return;
        *room = ',';
        if (tensor->type == DT_STRING) {
            const struct string value = tensor_get_string(tensor, i);
            out->size += i > 0;
            json_write_text(out, value.bytes, value.length);
        } else {
            out->size += (size_t)(write_value(room + (i > 0), tensor, i) - room);
        }
    }
    buffer_add_text(out, "]");
}

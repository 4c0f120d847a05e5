#include "ops/tensor/tensor.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/checked.h"
#include "base/limit.h"
#include "base/pages.h"
#include "ops/tensor/formats.h"
#include "ops/tensor/strings.h"

static const struct {
    const char *name;
    size_t size;
} dtypes[] = {
    [DT_NONE] = {"UNSPECIFIED", 0},
    [DT_SEQUENCE] = {"SEQUENCE", 0},
    [DT_OPTIONAL] = {"OPTIONAL", 0},
    [DT_F32] = {"FP32", 4},
    [DT_U8] = {"UINT8", 1},
    [DT_I8] = {"INT8", 1},
    [DT_U16] = {"UINT16", 2},
    [DT_I16] = {"INT16", 2},
    [DT_I32] = {"INT32", 4},
    [DT_I64] = {"INT64", 8},
    [DT_BOOL] = {"BOOL", 1},
    [DT_F16] = {"FP16", 2},
    [DT_F64] = {"FP64", 8},
    [DT_U32] = {"UINT32", 4},
    [DT_U64] = {"UINT64", 8},
    [DT_BF16] = {"BF16", 2},
    [DT_F8_E4M3] = {"FP8_E4M3FN", 1},
    [DT_F8_E4M3_UZ] = {"FP8_E4M3FNUZ", 1},
    [DT_F8_E5M2] = {"FP8_E5M2", 1},
    [DT_F8_E5M2_UZ] = {"FP8_E5M2FNUZ", 1},
    [DT_U4] = {"UINT4", 1},
    [DT_I4] = {"INT4", 1},
    [DT_F4_E2M1] = {"FP4_E2M1", 1},
    [DT_F8_E8M0] = {"FP8_E8M0", 1},
    [DT_U2] = {"UINT2", 1},
    [DT_I2] = {"INT2", 1},
    [DT_F6_E2M3] = {"FP6_E2M3", 1},
    [DT_F6_E3M2] = {"FP6_E3M2", 1},
    [DT_STRING] = {"BYTES", sizeof(char *)},
};

bool dtype_is_valid(int64_t number)
{
    return number > 0 && number < (int64_t)COUNT_OF(dtypes) && dtypes[number].size;
}

size_t dtype_size(enum dtype type)
{
    return dtypes[type].size;
}

size_t dtype_bytes(enum dtype type, int64_t count)
{
    if (dtype_in(type, TYPES_SUB_BYTE))
        return format_bytes(block_format_of(type), count);
    return (size_t)count * dtype_size(type);
}

const char *dtype_name(enum dtype type)
{
    return dtypes[(size_t)type < COUNT_OF(dtypes) && dtypes[type].name ? type : DT_NONE].name;
}

enum dtype dtype_parse(const char *name)
{
    for (size_t type = 0; type < COUNT_OF(dtypes); type++)
        if (dtypes[type].size && strcmp(dtypes[type].name, name) == 0)
            return (enum dtype)type;
    return DT_NONE;
}

bool shape_make(struct shape *shape, const int64_t *dims, size_t rank, struct error *err)
{
    if (rank > limits.rank || rank > MAX_RANK)
        return fail(err, ERR_INVALID, "rank %zu is above the limit of %zu (--max-rank)", rank,
                    limits.rank);
    struct shape made = {.rank = (int)rank};
    for (size_t i = 0; i < rank; i++)
        made.dims[i] = dims[i];

    int64_t product = 1;
    for (size_t i = 0; i < rank; i++) {
        if (dims[i] < 0)
            return fail(err, ERR_INVALID, "shape %s has a negative dimension",
                        shape_text(&made).chars);
        if (!checked_mul(product, MAX(dims[i], 1), &product) || product > MAX_ELEMENTS)
            return fail(err, ERR_INVALID, "shape %s is above the limit of %" PRId64 " elements",
                        shape_text(&made).chars, MAX_ELEMENTS);
    }
    *shape = made;
    return true;
}

bool shape_equal(const struct shape *a, const struct shape *b)
{
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

int64_t shape_span(const struct shape *shape, int from, int to)
{
    int64_t product = 1;
    for (int i = from; i < to; i++)
        product *= shape->dims[i];
    return product;
}

int64_t shape_count(const struct shape *shape)
{
    return shape_span(shape, 0, shape->rank);
}

bool shape_broadcast(struct shape *result, const struct shape *a, const struct shape *b,
                     struct error *err)
{
    int rank = MAX(a->rank, b->rank);
    int64_t dims[MAX_RANK] = {0};
    for (int back = 1; back <= rank; back++) {
        int64_t in_a = back <= a->rank ? a->dims[a->rank - back] : 1;
        int64_t in_b = back <= b->rank ? b->dims[b->rank - back] : 1;
        if (in_a != in_b && in_a != 1 && in_b != 1)
            return fail(err, ERR_INVALID, "shapes %s and %s do not broadcast", shape_text(a).chars,
                        shape_text(b).chars);
        dims[rank - back] = in_a == 1 ? in_b : in_a;
    }
    return shape_make(result, dims, (size_t)rank, err);
}

struct shape_text shape_text(const struct shape *shape)
{
    struct shape_text text = {"["};
    size_t length = 1;
    for (int i = 0; i < shape->rank; i++)
        length += (size_t)snprintf(text.chars + length, sizeof text.chars - length, "%s%" PRId64,
                                   i ? "," : "", shape->dims[i]);
    text.chars[length] = ']';
    return text;
}

const struct quant *quant_copy(struct arena *arena, const struct quant *quant)
{
    struct quant copy = *quant;
    size_t zero_point_bytes = quant->count * sizeof *quant->zero_points;
    copy.scales = arena_copy(arena, quant->scales, quant->count * sizeof *quant->scales);
    copy.zero_points = quant->zero_points ? arena_copy(arena, quant->zero_points, zero_point_bytes)
                                          : arena_alloc(arena, zero_point_bytes);
    return copy.scales && copy.zero_points ? arena_copy(arena, &copy, sizeof copy) : NULL;
}

bool quant_equal(const struct quant *a, const struct quant *b)
{
    if (!a || !b || a == b)
        return a == b;
    if (a->count != b->count || (a->count > 1 && a->axis != b->axis))
        return false;
    for (size_t i = 0; i < a->count; i++)
        if (a->scales[i] != b->scales[i] || a->zero_points[i] != b->zero_points[i])
            return false;
    return true;
}

bool tensor_check_quant(const struct tensor *tensor, bool shaped, struct error *err)
{
    const struct quant *quant = tensor->quant;
    if (!quant)
        return true;
    if (!dtype_in(tensor->type, TYPES_SIGNED | TYPE_BIT(DT_U8) | TYPE_BIT(DT_U16)))
        return fail(err, ERR_INVALID, "a tensor of type %s cannot be quantised",
                    dtype_name(tensor->type));
    if (quant->count == 0)
        return fail(err, ERR_INVALID, "the quantisation has no scale");
    if (quant->count > 1 && (quant->axis < 0 || quant->axis >= MAX_RANK))
        return fail(err, ERR_INVALID, "quantisation axis %d is outside 0 to %d", quant->axis,
                    MAX_RANK - 1);
    for (size_t i = 0; i < quant->count; i++) {
        int32_t zero_point = quant->zero_points[i];
        if (!(quant->scales[i] > 0) || isinf(quant->scales[i]))
            return fail(err, ERR_INVALID, "quantisation scale %g is not positive and finite",
                        quant->scales[i]);
        if (zero_point < dtype_min(tensor->type) || zero_point > dtype_max(tensor->type))
            return fail(err, ERR_INVALID, "zero point %" PRId32 " is outside the range of %s",
                        zero_point, dtype_name(tensor->type));
    }
    if (!shaped || quant->count == 1 ||
        (quant->axis < tensor->shape.rank &&
         tensor->shape.dims[quant->axis] == (int64_t)quant->count))
        return true;
    return fail(err, ERR_INVALID, "%zu quantisation scales do not fit axis %d of shape %s",
                quant->count, quant->axis, shape_text(&tensor->shape).chars);
}

static bool give_blob(struct tensor *tensor, struct blob *blob, struct error *err)
{
    tensor->blob = blob;
    if (!tensor->blob)
        return fail(err, ERR_EXHAUSTED, "out of memory for a %s tensor of shape %s",
                    dtype_name(tensor->type), shape_text(&tensor->shape).chars);
    tensor->data = tensor->blob->data;
    return true;
}

bool tensor_allocate(struct tensor *tensor, struct error *err)
{
    return give_blob(tensor, blob_new(tensor_bytes(tensor)), err);
}

bool constant_allocate(struct tensor *tensor, struct error *err)
{
    return give_blob(tensor, blob_new_bulk(tensor_bytes(tensor)), err);
}

size_t tensor_clone_bytes(const struct tensor *tensor)
{
    const size_t bytes = tensor_bytes(tensor);
    if (tensor->type != DT_STRING)
        return bytes;
    const size_t wire = strings_wire_size(tensor);
    return wire > SIZE_MAX - bytes ? SIZE_MAX : bytes + wire;
}

bool tensor_clone(struct tensor *to, const struct tensor *from, struct error *err)
{
    struct tensor clone = {.type = from->type, .shape = from->shape, .quant = from->quant};
    if (!give_blob(&clone, blob_new(tensor_clone_bytes(from)), err))
        return false;
    const size_t bytes = tensor_bytes(from);
    if (from->type == DT_STRING)
        strings_to_wire(from, (char *)clone.data + bytes, clone.data);
    else if (bytes > 0)
        memcpy(clone.data, from->data, bytes);
    *to = clone;
    return true;
}

int64_t dtype_min(enum dtype type)
{
    return dtype_in(type, TYPES_SIGNED | TYPES_COMPACT_SIGNED) ? -dtype_max(type) - 1 : 0;
}

int64_t dtype_max(enum dtype type)
{
    if (type == DT_BOOL)
        return 1;
    size_t value_bits = dtype_bytes(type, 8) - dtype_in(type, TYPES_SIGNED | TYPES_COMPACT_SIGNED);
    return value_bits >= 63 ? INT64_MAX : (INT64_C(1) << value_bits) - 1;
}

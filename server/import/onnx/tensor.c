/* The values of initializers and tensor attributes. */
#include <inttypes.h>
#include <string.h>

#include "formats/protobuf/decode.h"
#include "import/onnx/importer.h"
#include "import/onnx/mapping.h"
#include "import/onnx/outline.h"
#include "import/tensors.h"
#include "ops/tensor/codec.h"
#include "ops/tensor/formats.h"

enum { LOCATION_EXTERNAL = 1 };

struct list {
    const void *values;
    size_t count, element_size;
};

static struct list typed_list(const Onnx__Tensor *message, enum dtype type)
{
    switch (type) {
    case DT_F32:
        return (struct list){message->float_data, message->n_float_data, sizeof(float)};
    case DT_F64:
        return (struct list){message->double_data, message->n_double_data, sizeof(double)};
    case DT_I64:
        return (struct list){message->int64_data, message->n_int64_data, sizeof(int64_t)};
    case DT_U32:
    case DT_U64:
        return (struct list){message->uint64_data, message->n_uint64_data, sizeof(uint64_t)};
    default:
        return (struct list){message->int32_data, message->n_int32_data, sizeof(int32_t)};
    }
}

/* From a list whose elements are wider than the tensor's. */
static bool narrow_list(const Onnx__Tensor *message, const struct tensor *tensor, struct error *err)
{
    struct tensor bits = *tensor;
    if (dtype_in(tensor->type, TYPES_HALF))
        bits.type = DT_U16;
    /* Writers differ on whether the top bit of a 16-bit float is extended as a sign. */
    int64_t low = bits.type == tensor->type ? dtype_min(bits.type) : INT16_MIN;
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
        int64_t value =
            bits.type == DT_U32 ? (int64_t)message->uint64_data[i] : message->int32_data[i];
        if (bits.type != DT_BOOL && (value < low || value > dtype_max(bits.type)))
            return fail(err, ERR_INVALID, "element %" PRId64 " is %" PRId64 ", which is not %s", i,
                        value, dtype_name(tensor->type));
        tensor_set_int(&bits, i, value);
    }
    return true;
}

/* Each entry holds a byte of packed codes, or one code if those do not fill a byte evenly. */
static bool read_compact_list(struct importer *importer, const Onnx__Tensor *message,
                              struct tensor *tensor, struct error *err)
{
    const int bits = block_format_of(tensor->type)->bits;
    const bool by_bytes = 8 % bits == 0;
    const size_t count = by_bytes ? tensor_bytes(tensor) : (size_t)tensor_count(tensor);
    if (message->n_int32_data != count)
        return fail(err, ERR_INVALID, "%s %s takes %zu entries, but the data has %zu",
                    dtype_name(tensor->type), shape_text(&tensor->shape).chars, count,
                    message->n_int32_data);
    if (!constant_allocate(tensor, err) || !onnx_hold(importer, tensor->blob, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        const int32_t entry = message->int32_data[i];
        if (by_bytes ? entry < INT8_MIN || entry > UINT8_MAX : entry >> bits != 0)
            return fail(err, ERR_INVALID, "entry %zu is %" PRId32 ", which is not %s", i, entry,
                        dtype_name(tensor->type));
        if (by_bytes)
            ((uint8_t *)tensor->data)[i] = (uint8_t)entry;
        else
            compact_write_codes(tensor, (int64_t)i, 1, &(uint8_t){(uint8_t)entry});
    }
    return true;
}

static bool read_list(struct importer *importer, const Onnx__Tensor *message, struct tensor *tensor,
                      struct error *err)
{
    if (dtype_in(tensor->type, TYPES_COMPACT))
        return read_compact_list(importer, message, tensor, err);
    struct list list = typed_list(message, tensor->type);
    if (list.count != (uint64_t)tensor_count(tensor))
        return fail(err, ERR_INVALID, "%s %s has %" PRId64 " elements, but the data has %zu",
                    dtype_name(tensor->type), shape_text(&tensor->shape).chars,
                    tensor_count(tensor), list.count);
    if (!constant_allocate(tensor, err) || !onnx_hold(importer, tensor->blob, err))
        return false;
    if (list.element_size != dtype_size(tensor->type))
        return narrow_list(message, tensor, err);
    if (list.count)
        memcpy(tensor->data, list.values, tensor_bytes(tensor));
    return true;
}

static bool read_strings(struct importer *importer, const Onnx__Tensor *message,
                         struct tensor *tensor, struct error *err)
{
    if (message->n_string_data != (uint64_t)tensor_count(tensor))
        return fail(err, ERR_INVALID, "BYTES %s has %" PRId64 " elements, but string_data has %zu",
                    shape_text(&tensor->shape).chars, tensor_count(tensor), message->n_string_data);
    struct string *values = arena_array(&importer->scratch, message->n_string_data, sizeof *values);
    if (!values)
        return fail_memory(err);
    for (size_t i = 0; i < message->n_string_data; i++) {
        const ProtobufCBinaryData *given = &message->string_data[i];
        values[i] = (struct string){given->len ? (const char *)given->data : "", given->len};
    }
    return constant_of_strings(tensor, values, err) && onnx_hold(importer, tensor->blob, err);
}

static bool read_data(struct importer *importer, const Onnx__Tensor *message, struct tensor *tensor,
                      struct error *err)
{
    if (tensor->type == DT_STRING)
        return read_strings(importer, message, tensor, err);
    struct blob *blob = outline_data(importer->outline, message);
    if (message->data_location == LOCATION_EXTERNAL) {
        blob = onnx_read_external(importer, message, tensor, err);
        if (!blob)
            return false;
    } else if (blob) {
        blob_ref(blob);
    } else if (message->raw_data.len) {
        blob = decoder_share(&message->raw_data);
    } else {
        return read_list(importer, message, tensor, err);
    }
    return constant_adopt(tensor, blob, err) && onnx_hold(importer, tensor->blob, err);
}

const struct tensor *onnx_read_tensor(struct scope *scope, const Onnx__Tensor *message)
{
    struct emitter *e = &scope->emitter;
    struct tensor *tensor = emit_alloc(e, 1, sizeof *tensor);
    if (!tensor || !onnx_check_type(e, message->data_type))
        return NULL;
    tensor->type = (enum dtype)message->data_type;
    struct error err;
    bool read = shape_make(&tensor->shape, message->dims, message->n_dims, &err) &&
                read_data(scope->importer, message, tensor, &err);
    return emit_check(e, read, &err) ? tensor : NULL;
}

/* The flat index of one value in the dense tensor, or -1 if it is out of range. */
static int64_t sparse_position(const struct tensor *indices, int64_t value,
                               const struct shape *shape)
{
    const int64_t *index = indices->data;
    if (indices->shape.rank == 1)
        return index[value] >= 0 && index[value] < shape_count(shape) ? index[value] : -1;
    int64_t position = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t coordinate = index[value * shape->rank + axis];
        if (coordinate < 0 || coordinate >= shape->dims[axis])
            return -1;
        position = position * shape->dims[axis] + coordinate;
    }
    return position;
}

static bool spread_values(const struct tensor *values, const struct tensor *indices,
                          const struct tensor *dense, struct error *err)
{
    int64_t count = tensor_count(values);
    struct shape flat = {1, {count}}, rows = {2, {count, dense->shape.rank}};
    if (indices->type != DT_I64 ||
        !(shape_equal(&indices->shape, &flat) || shape_equal(&indices->shape, &rows)))
        return fail(err, ERR_INVALID, "expected sparse indices of INT64 %s or %s, got %s %s",
                    shape_text(&flat).chars, shape_text(&rows).chars, dtype_name(indices->type),
                    shape_text(&indices->shape).chars);
    size_t size = dtype_size(dense->type);
    memset(dense->data, 0, tensor_bytes(dense));
    for (int64_t i = 0; i < count; i++) {
        int64_t position = sparse_position(indices, i, &dense->shape);
        if (position < 0)
            return fail(err, ERR_INVALID, "sparse index %" PRId64 " is outside %s", i,
                        shape_text(&dense->shape).chars);
        if (dtype_in(dense->type, TYPES_SUB_BYTE))
            tensor_set(dense, position, tensor_get(values, i));
        else
            memcpy((char *)dense->data + (size_t)position * size,
                   (const char *)values->data + (size_t)i * size, size);
    }
    return true;
}

const struct tensor *onnx_read_sparse_tensor(struct scope *scope, const Onnx__SparseTensor *message)
{
    struct emitter *e = &scope->emitter;
    if (!message->values || !message->indices) {
        problem_add(e->problems, PROBLEM_MALFORMED, "a sparse tensor needs values and indices");
        return NULL;
    }
    const struct tensor *values = onnx_read_tensor(scope, message->values);
    const struct tensor *indices = onnx_read_tensor(scope, message->indices);
    struct tensor *dense = emit_alloc(e, 1, sizeof *dense);
    if (!values || !indices || !dense)
        return NULL;
    dense->type = values->type;
    struct error err;
    if (!emit_check(e, shape_make(&dense->shape, message->dims, message->n_dims, &err), &err) ||
        !onnx_spend(scope->importer, tensor_bytes(dense)))
        return NULL;
    bool read = constant_allocate(dense, &err) && onnx_hold(scope->importer, dense->blob, &err) &&
                spread_values(values, indices, dense, &err);
    if (read && dense->type == DT_STRING)
        read = tensor_clone(dense, dense, &err) && onnx_hold(scope->importer, dense->blob, &err);
    return emit_check(e, read, &err) ? dense : NULL;
}

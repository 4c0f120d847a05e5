#include "api/inference/typed_contents.h"

#include <inttypes.h>

#include "ops/tensor/strings.h"

struct values {
    const char *field; /* NULL for a type that has none */
    const void *data;
    size_t count;
};

#define VALUES(contents, name) ((struct values){#name, (contents)->name, (contents)->n_##name})

static struct values values_for(const Inference__InferTensorContents *contents, enum dtype type)
{
    switch (type) {
    case DT_BOOL:
        return VALUES(contents, bool_contents);
    case DT_I8:
    case DT_I16:
    case DT_I32:
        return VALUES(contents, int_contents);
    case DT_I64:
        return VALUES(contents, int64_contents);
    case DT_U8:
    case DT_U16:
    case DT_U32:
        return VALUES(contents, uint_contents);
    case DT_U64:
        return VALUES(contents, uint64_contents);
    case DT_F32:
        return VALUES(contents, fp32_contents);
    case DT_F64:
        return VALUES(contents, fp64_contents);
    case DT_STRING:
        return VALUES(contents, bytes_contents);
    default:
        return (struct values){0};
    }
}

/* From protobuf's 32-bit values to a type of one or two bytes. */
static bool narrow(struct values values, enum dtype type, void *narrowed, struct error *err)
{
    bool is_signed = dtype_in(type, TYPES_SIGNED);
    size_t size = dtype_size(type);
    int64_t span = INT64_C(1) << (8 * size);
    int64_t lowest = is_signed ? -span / 2 : 0;
    for (size_t i = 0; i < values.count; i++) {
        int64_t value = is_signed ? (int64_t)((const int32_t *)values.data)[i]
                                  : (int64_t)((const uint32_t *)values.data)[i];
        if (value < lowest || value >= lowest + span)
            return fail(err, ERR_INVALID,
                        "element %zu is %" PRId64 ", but %s holds %" PRId64 " to %" PRId64, i,
                        value, dtype_name(type), lowest, lowest + span - 1);
        if (size == 1)
            ((uint8_t *)narrowed)[i] = (uint8_t)value;
        else
            ((uint16_t *)narrowed)[i] = (uint16_t)value;
    }
    return true;
}

static bool join_strings(const ProtobufCBinaryData *strings, size_t count, struct arena *arena,
                         struct offered_input *input, struct error *err)
{
    input->size = 0;
    for (size_t i = 0; i < count; i++)
        input->size += STRING_PREFIX_BYTES + strings[i].len;
    char *wire = arena_alloc(arena, input->size);
    if (!wire)
        return fail_memory(err);
    input->data = wire;
    for (size_t i = 0; i < count; i++) {
        const uint32_t length = (uint32_t)strings[i].len;
        wire = mempcpy(wire, &length, sizeof length);
        if (length > 0)
            wire = mempcpy(wire, strings[i].data, length);
    }
    return true;
}

bool read_typed_contents(const Inference__InferTensorContents *contents, struct arena *arena,
                         struct offered_input *input, struct error *err)
{
    static const Inference__InferTensorContents none = INFERENCE__INFER_TENSOR_CONTENTS__INIT;
    struct shape shape;
    if (!shape_make(&shape, input->dims, input->rank, err))
        return false;
    struct values values = values_for(contents ? contents : &none, input->type);
    if (!values.field)
        return fail(err, ERR_INVALID, "%s must be sent in raw_input_contents",
                    dtype_name(input->type));
    if ((int64_t)values.count != shape_count(&shape))
        return fail(err, ERR_INVALID, "shape %s needs %" PRId64 " values in %s, but %zu came",
                    shape_text(&shape).chars, shape_count(&shape), values.field, values.count);

    if (input->type == DT_STRING)
        return join_strings(values.data, values.count, arena, input, err);
    input->size = values.count * dtype_size(input->type);
    input->data = values.count > 0 ? values.data : "";
    if (dtype_size(input->type) >= sizeof(int32_t))
        return true;
    void *narrowed = arena_alloc(arena, input->size);
    input->data = narrowed;
    return narrowed ? narrow(values, input->type, narrowed, err) : fail_memory(err);
}

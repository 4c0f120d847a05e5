#include "ops/tensor/codec.h"

#include "ops/polled.h"
#include "ops/tensor/formats.h"
#include "ops/tensor/half.h"
#include "ops/vectorised.h"

/* Truncates to an integer type's range. */
static int64_t saturate(double value, enum dtype type)
{
    if (isnan(value))
        return 0;
    if (type == DT_U64 && value >= 0x1p63)
        return (int64_t)(value >= 0x1p64 ? UINT64_MAX : (uint64_t)value);
    if (value >= (double)dtype_max(type))
        return dtype_max(type);
    return value <= (double)dtype_min(type) ? dtype_min(type) : (int64_t)value;
}

/* Also for the compact types. */
static double get_float(const struct tensor *tensor, int64_t index)
{
    switch (tensor->type) {
    case DT_F32:
        return ((const float *)tensor->data)[index];
    case DT_F16:
        return f16_to_float(((const uint16_t *)tensor->data)[index]);
    case DT_BF16:
        return bf16_to_float(((const uint16_t *)tensor->data)[index]);
    case DT_F64:
        return ((const double *)tensor->data)[index];
    default: {
        double value = 0;
        if (dtype_in(tensor->type, TYPES_COMPACT))
            compact_read(tensor, index, 1, &value);
        return value;
    }
    }
}

static void set_float(const struct tensor *tensor, int64_t index, double value)
{
    switch (tensor->type) {
    case DT_F32:
        ((float *)tensor->data)[index] = (float)value;
        break;
    case DT_F16:
        ((uint16_t *)tensor->data)[index] = f16_from_double(value);
        break;
    case DT_BF16:
        ((uint16_t *)tensor->data)[index] = bf16_from_double(value);
        break;
    case DT_F64:
        ((double *)tensor->data)[index] = value;
        break;
    default:
        if (dtype_in(tensor->type, TYPES_COMPACT))
            compact_write(tensor, index, 1, &value, (struct narrowing){0});
    }
}

static inline int64_t get_int(const struct tensor *tensor, int64_t index)
{
    switch (tensor->type) {
    case DT_BOOL:
        return ((const uint8_t *)tensor->data)[index] != 0;
    case DT_U8:
        return ((const uint8_t *)tensor->data)[index];
    case DT_I8:
        return ((const int8_t *)tensor->data)[index];
    case DT_U16:
        return ((const uint16_t *)tensor->data)[index];
    case DT_I16:
        return ((const int16_t *)tensor->data)[index];
    case DT_U32:
        return ((const uint32_t *)tensor->data)[index];
    case DT_I32:
        return ((const int32_t *)tensor->data)[index];
    case DT_U64:
    case DT_I64:
        return ((const int64_t *)tensor->data)[index];
    default:
        return saturate(get_float(tensor, index), DT_I64);
    }
}

static inline void set_int(const struct tensor *tensor, int64_t index, int64_t value)
{
    switch (tensor->type) {
    case DT_BOOL:
        ((uint8_t *)tensor->data)[index] = value != 0;
        break;
    case DT_U8:
    case DT_I8:
        ((uint8_t *)tensor->data)[index] = (uint8_t)value;
        break;
    case DT_U16:
    case DT_I16:
        ((uint16_t *)tensor->data)[index] = (uint16_t)value;
        break;
    case DT_U32:
    case DT_I32:
        ((uint32_t *)tensor->data)[index] = (uint32_t)value;
        break;
    case DT_U64:
    case DT_I64:
        ((int64_t *)tensor->data)[index] = value;
        break;
    case DT_U4:
    case DT_I4:
    case DT_U2:
    case DT_I2:
        compact_write_codes(tensor, index, 1, &(uint8_t){(uint8_t)value});
        break;
    default:
        set_float(tensor, index, (double)value);
    }
}

/* Which scale and zero point apply to an element. */
static size_t channel_of(const struct tensor *tensor, int64_t index)
{
    const struct quant *quant = tensor->quant;
    if (!quant_is_per_axis(quant))
        return 0;
    int64_t inner = shape_span(&tensor->shape, quant->axis + 1, tensor->shape.rank);
    return (size_t)(index / inner) % quant->count;
}

static inline double get_real(const struct tensor *tensor, int64_t index)
{
    if (dtype_in(tensor->type, TYPES_FLOAT | TYPES_COMPACT))
        return get_float(tensor, index);
    int64_t stored = get_int(tensor, index);
    if (!tensor->quant)
        return tensor->type == DT_U64 ? (double)(uint64_t)stored : (double)stored;
    size_t channel = channel_of(tensor, index);
    return ((double)stored - tensor->quant->zero_points[channel]) * tensor->quant->scales[channel];
}

static inline void set_real(const struct tensor *tensor, int64_t index, double value)
{
    if (dtype_in(tensor->type, TYPES_FLOAT | TYPES_COMPACT)) {
        set_float(tensor, index, value);
        return;
    }
    if (tensor->quant) {
        size_t channel = channel_of(tensor, index);
        double steps = nearbyintf((float)value / tensor->quant->scales[channel]);
        value = (isnan(steps) ? 0 : steps) + tensor->quant->zero_points[channel];
    }
    set_int(tensor, index, tensor->type == DT_BOOL ? value != 0 : saturate(value, tensor->type));
}

double tensor_get(const struct tensor *tensor, int64_t index)
{
    checkpoint_poll(1);
    return get_real(tensor, index);
}

void tensor_set(const struct tensor *tensor, int64_t index, double value)
{
    checkpoint_poll(1);
    set_real(tensor, index, value);
}

int64_t tensor_get_int(const struct tensor *tensor, int64_t index)
{
    checkpoint_poll(1);
    return get_int(tensor, index);
}

void tensor_set_int(const struct tensor *tensor, int64_t index, int64_t value)
{
    checkpoint_poll(1);
    set_int(tensor, index, value);
}

/* The types that a C cast converts, as X(dtype, C type). A bool is stored as 0 or 1. */
#define FOR_EACH_INTEGER_TYPE(X)                                                                   \
    X(DT_U8, uint8_t)                                                                              \
    X(DT_I8, int8_t)                                                                               \
    X(DT_U16, uint16_t)                                                                            \
    X(DT_I16, int16_t) X(DT_U32, uint32_t) X(DT_I32, int32_t) X(DT_U64, uint64_t) X(DT_I64, int64_t)
#define FOR_EACH_WIDE_FLOAT_TYPE(X) X(DT_F32, float) X(DT_F64, double)

/* NOLINTBEGIN(*-macro-parentheses, *-signed-char-misuse, *-narrowing-conversions, cert-str34-c) */
#define READ_CASE(dtype, type)                                                                     \
    case dtype: {                                                                                  \
        const type *elements = tensor->data;                                                       \
        FOR_EACH_POLLED (i, count)                                                                 \
            values[i] = elements[start + i];                                                       \
        break;                                                                                     \
    }
#define WRITE_CASE(dtype, type)                                                                    \
    case dtype: {                                                                                  \
        type *elements = tensor->data;                                                             \
        FOR_EACH_POLLED (i, count)                                                                 \
            elements[start + i] = (type)values[i];                                                 \
        break;                                                                                     \
    }

VECTORISED void tensor_read(const struct tensor *tensor, int64_t start, int64_t count,
                            double *values)
{
    const struct quant *quant = tensor->quant;
    if (dtype_in(tensor->type, TYPES_COMPACT)) {
        compact_read(tensor, start, count, values);
        return;
    }
    switch (quant_is_per_axis(quant) ? DT_NONE : tensor->type) {
        FOR_EACH_INTEGER_TYPE(READ_CASE)
        FOR_EACH_WIDE_FLOAT_TYPE(READ_CASE)
    default:
        FOR_EACH_POLLED (i, count)
            values[i] = get_real(tensor, start + i);
        return;
    }
    if (!quant || count == 0)
        return;
    const double zero_point = quant->zero_points[0];
    const double scale = quant->scales[0];
    FOR_EACH_POLLED (i, count)
        values[i] = (values[i] - zero_point) * scale;
}

VECTORISED void tensor_read_ints(const struct tensor *tensor, int64_t start, int64_t count,
                                 int64_t *values)
{
    switch (tensor->type) {
        FOR_EACH_INTEGER_TYPE(READ_CASE)
    case DT_BOOL: {
        const uint8_t *elements = tensor->data;
        FOR_EACH_POLLED (i, count)
            values[i] = elements[start + i] != 0;
        break;
    }
    default:
        FOR_EACH_POLLED (i, count)
            values[i] = get_int(tensor, start + i);
    }
}

VECTORISED void tensor_write_ints(const struct tensor *tensor, int64_t start, int64_t count,
                                  const int64_t *values)
{
    switch (tensor->type) {
        FOR_EACH_INTEGER_TYPE(WRITE_CASE)
    default:
        FOR_EACH_POLLED (i, count)
            set_int(tensor, start + i, values[i]);
    }
}

/* set_real for integers of up to 16 bits that are plain, or quantised per tensor. */
ALWAYS_INLINE void write_narrow_integers(const struct tensor *tensor, int64_t start, int64_t count,
                                         const double *values)
{
    const bool quantised = tensor->quant != NULL;
    const float scale = quantised ? tensor->quant->scales[0] : 1;
    const double zero_point = quantised ? tensor->quant->zero_points[0] : 0;
    const double low = (double)dtype_min(tensor->type);
    const double high = (double)dtype_max(tensor->type);
    const bool bytes = dtype_size(tensor->type) == 1;
    void *data = tensor->data;
    FOR_EACH_POLLED (i, count) {
        double value = quantised ? rintf((float)values[i] / scale) : values[i];
        value = (isnan(value) ? 0 : value) + zero_point;
        value = MAX(value, low);
        const int32_t stored = (int32_t)MIN(value, high);
        if (bytes)
            ((uint8_t *)data)[start + i] = (uint8_t)stored;
        else
            ((uint16_t *)data)[start + i] = (uint16_t)stored;
    }
}

VECTORISED void tensor_write(const struct tensor *tensor, int64_t start, int64_t count,
                             const double *values)
{
    switch (quant_is_per_axis(tensor->quant) || count == 0 ? DT_NONE : tensor->type) {
        FOR_EACH_WIDE_FLOAT_TYPE(WRITE_CASE)
    case DT_U8:
    case DT_I8:
    case DT_U16:
    case DT_I16:
        write_narrow_integers(tensor, start, count, values);
        break;
    default:
        FOR_EACH_POLLED (i, count)
            set_real(tensor, start + i, values[i]);
    }
}
/* NOLINTEND(*-macro-parentheses, *-signed-char-misuse, *-narrowing-conversions, cert-str34-c) */

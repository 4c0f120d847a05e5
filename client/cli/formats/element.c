#include "cli/formats/element.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <string.h>

#include "cli/formats/compact.h"
#include "cli/problem.h"
#include "cli/text.h"

/* A 16-bit float is described by how many bits its fraction has. */
enum { FP16_FRACTION_BITS = 10, BF16_FRACTION_BITS = 7, HALF_SIGN = 0x8000 };

static int half_bias(int fraction_bits)
{
    return (1 << (14 - fraction_bits)) - 1;
}

static unsigned half_infinity(int fraction_bits)
{
    return 0x7FFFU >> fraction_bits << fraction_bits;
}

static long double half_value(uint16_t bits, int fraction_bits)
{
    unsigned magnitude = bits & (HALF_SIGN - 1);
    long double value = magnitude == half_infinity(fraction_bits) ? INFINITY : NAN;
    if (magnitude < half_infinity(fraction_bits)) {
        int exponent = magnitude >> fraction_bits ? (int)(magnitude >> fraction_bits) : 1;
        unsigned significand = magnitude - ((unsigned)(exponent - 1) << fraction_bits);
        value = ldexpl(significand, exponent - half_bias(fraction_bits) - fraction_bits);
    }
    return bits & HALF_SIGN ? -value : value;
}

static uint16_t half_bits(long double value, int fraction_bits)
{
    unsigned sign = signbit(value) ? HALF_SIGN : 0;
    unsigned infinity = half_infinity(fraction_bits);
    int bias = half_bias(fraction_bits);
    if (isnan(value))
        return (uint16_t)(sign | infinity | 1U << (fraction_bits - 1));
    if (isinf(value) || fabsl(value) >= ldexpl(1, bias + 1))
        return (uint16_t)(sign | infinity);
    int exponent = fabsl(value) < ldexpl(1, 1 - bias) ? 1 - bias : ilogbl(value);
    /* The leading one adds to the exponent field, and so does a carry out of the fraction. */
    unsigned significand = (unsigned)nearbyintl(ldexpl(fabsl(value), fraction_bits - exponent));
    return (uint16_t)(sign | (((unsigned)(exponent + bias - 1) << fraction_bits) + significand));
}

static int fraction_bits_of(enum inferd_type type)
{
    return type == INFERD_FP16 ? FP16_FRACTION_BITS : BF16_FRACTION_BITS;
}

bool type_is_readable(enum inferd_type type)
{
    return type == INFERD_BYTES || inferd_type_bits(type) > 0;
}

bool type_is_float(enum inferd_type type)
{
    return type == INFERD_FP32 || type == INFERD_FP64 || type == INFERD_FP16 ||
           type == INFERD_BF16 || type_is_compact_float(type);
}

static bool is_signed_integer(enum inferd_type type)
{
    return type == INFERD_INT8 || type == INFERD_INT16 || type == INFERD_INT32 ||
           type == INFERD_INT64 || type == INFERD_INT4 || type == INFERD_INT2;
}

long double type_highest(enum inferd_type type)
{
    if (type_is_compact_float(type))
        return compact_highest(type);
    switch (type) {
    case INFERD_FP64:
        return DBL_MAX;
    case INFERD_FP32:
        return FLT_MAX;
    case INFERD_FP16:
    case INFERD_BF16:
        return half_value((uint16_t)(half_infinity(fraction_bits_of(type)) - 1),
                          fraction_bits_of(type));
    case INFERD_BOOL:
        return 1;
    default:
        return ldexpl(1, (int)inferd_type_bits(type) - is_signed_integer(type)) - 1;
    }
}

long double type_lowest(enum inferd_type type)
{
    if (type_is_float(type))
        return -type_highest(type);
    return is_signed_integer(type) ? -type_highest(type) - 1 : 0;
}

size_t element_count(const struct inferd_tensor *tensor)
{
    size_t count = 1;
    for (int32_t i = 0; i < tensor->rank; i++)
        count *= (size_t)tensor->shape[i];
    return count;
}

long double tensor_element_count(const struct inferd_tensor *tensor)
{
    long double count = 1;
    for (int32_t i = 0; i < tensor->rank; i++)
        count = tensor->shape[i] == 0 ? 0 : count * tensor->shape[i];
    return count;
}

long double tensor_byte_count(const struct inferd_tensor *tensor)
{
    return ceill(tensor_element_count(tensor) * inferd_type_bits(tensor->type) / CHAR_BIT);
}

bool refuse_too_large(const struct inferd_tensor *tensor)
{
    return problem("%s is more than the 2 GiB that a request holds", tensor_text(tensor));
}

void *tensor_allocate(struct inferd_tensor *tensor)
{
    long double size = tensor_byte_count(tensor);
    if (!(size <= INT32_MAX)) {
        refuse_too_large(tensor);
        return NULL;
    }
    tensor->size = (size_t)size;
    void *data = pool_array(tensor->size, 1);
    tensor->data = data;
    return data;
}

long double element_get(const struct inferd_tensor *tensor, size_t index)
{
    const void *data = tensor->data;
    if (type_is_compact(tensor->type))
        return compact_get(tensor->type, data, index);
    switch (tensor->type) {
    case INFERD_FP64:
        return ((const double *)data)[index];
    case INFERD_FP32:
        return ((const float *)data)[index];
    case INFERD_FP16:
    case INFERD_BF16:
        return half_value(((const uint16_t *)data)[index], fraction_bits_of(tensor->type));
    case INFERD_INT8:
        return ((const int8_t *)data)[index];
    case INFERD_INT16:
        return ((const int16_t *)data)[index];
    case INFERD_INT32:
        return ((const int32_t *)data)[index];
    case INFERD_INT64:
        return ((const int64_t *)data)[index];
    case INFERD_UINT16:
        return ((const uint16_t *)data)[index];
    case INFERD_UINT32:
        return ((const uint32_t *)data)[index];
    case INFERD_UINT64:
        return ((const uint64_t *)data)[index];
    default:
        return ((const uint8_t *)data)[index];
    }
}

/* Which of the tensor's scales applies. */
static size_t channel_of(const struct inferd_tensor *tensor, size_t index)
{
    const struct inferd_quantization *quantization = tensor->quantization;
    if (quantization->count == 1)
        return 0;
    for (int32_t i = tensor->rank - 1; i > quantization->axis && i >= 0; i--)
        index /= (size_t)tensor->shape[i];
    return index % quantization->count;
}

long double element_real(const struct inferd_tensor *tensor, size_t index)
{
    const struct inferd_quantization *quantization = tensor->quantization;
    long double stored = element_get(tensor, index);
    if (!quantization)
        return stored;
    size_t channel = channel_of(tensor, index);
    return quantization->scales[channel] * (float)(stored - quantization->zero_points[channel]);
}

long double element_quantize(const struct inferd_tensor *tensor, size_t index, long double real)
{
    const struct inferd_quantization *quantization = tensor->quantization;
    size_t channel = channel_of(tensor, index);
    /* In fp32, so that ties fall as they do in ONNX's QuantizeLinear. */
    long double steps = nearbyintf((float)real / quantization->scales[channel]);
    return steps + quantization->zero_points[channel];
}

static bool set_integer(enum inferd_type type, void *data, size_t index, long double value)
{
    if (value != truncl(value) || value < type_lowest(type) || value > type_highest(type))
        return false;
    uint64_t bits = value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
    size_t size = inferd_type_size(type);
    memcpy((char *)data + index * size, &bits, size); /* the low bytes come first */
    return true;
}

bool element_set(enum inferd_type type, void *data, size_t index, long double value)
{
    if (type_is_compact(type))
        return compact_set(type, data, index, value);
    long double stored = 0;
    if (type == INFERD_FP64) {
        stored = ((double *)data)[index] = (double)value;
    } else if (type == INFERD_FP32) {
        stored = ((float *)data)[index] = (float)value;
    } else if (type_is_float(type)) {
        uint16_t bits = half_bits(value, fraction_bits_of(type));
        ((uint16_t *)data)[index] = bits;
        stored = half_value(bits, fraction_bits_of(type));
    } else {
        return set_integer(type, data, index, value);
    }
    return isfinite(stored) || !isfinite(value);
}

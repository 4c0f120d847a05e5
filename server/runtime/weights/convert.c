/* Constants that are stored in one float type and computed with in another. */
#include "ops/polled.h"
#include "ops/tensor/codec.h"
#include "ops/tensor/half.h"
#include "runtime/weights/store.h"

/* Rounds to a 16-bit type. Finite values saturate instead of becoming infinite. */
static uint16_t narrow(float value, enum dtype type, size_t *saturated)
{
    bool is_fp16 = type == DT_F16;
    uint16_t bits = is_fp16 ? f16_from_float(value) : bf16_from_float(value);
    bool overflowed = (bits & 0x7FFF) == (is_fp16 ? 0x7C00 : 0x7F80) && !isinf(value);
    *saturated += overflowed;
    return (uint16_t)(bits - overflowed);
}

bool constant_convert(const struct slot *constant, struct tensor *result, size_t *saturated,
                      struct error *err)
{
    const struct conversion *conversion = &constant->conversion;
    struct tensor source = {.type = conversion->stored, .data = conversion->source};
    *result = constant->tensor;
    if (!constant_allocate(result, err))
        return false;
    FOR_EACH_POLLED (i, tensor_count(result)) {
        float value =
            source.type == DT_F32 ? ((const float *)source.data)[i] : (float)tensor_get(&source, i);
        if (conversion->rounded == DT_NONE) {
            ((float *)result->data)[i] = value;
            continue;
        }
        uint16_t bits = narrow(value, conversion->rounded, saturated);
        if (result->type == DT_F32)
            ((float *)result->data)[i] =
                conversion->rounded == DT_F16 ? f16_to_float(bits) : bf16_to_float(bits);
        else
            ((uint16_t *)result->data)[i] = bits;
    }
    return true;
}

#include "ops/tuned/integer/family.h"

#include <string.h>

const char *unless_centrable(const struct tensor *tensor)
{
    if (tensor_count(tensor) == 0)
        return "a tensor is empty";
    if (quant_is_per_axis(tensor->quant))
        return "the tuned kernel takes one scale for the whole of an activation";
    if (tensor->type == DT_U8 || tensor->type == DT_I8)
        return NULL;
    if (!tensor->quant || (tensor->type != DT_I16 && tensor->type != DT_U16))
        return "the tuned kernel takes integers of 8 bits, or quantised ones of 16";
    if (zero_point_of(tensor) != (tensor->type == DT_U16 ? 1 << 15 : 0))
        return "the tuned kernel takes 16 bits only with the zero point in the middle";
    return NULL;
}

centre_kernel *centre_kernel_for(const struct kernels *kernels, enum dtype type)
{
    if (dtype_size(type) > 1)
        return kernels->centre_16;
    return type == DT_U8 ? kernels->centre_u8 : kernels->centre_i8;
}

const char *unless_encodable(const struct tensor *tensor)
{
    const uint32_t types = TYPE_BIT(DT_U8) | TYPE_BIT(DT_I8) | TYPE_BIT(DT_I16) | TYPE_BIT(DT_F32);
    if (quant_is_per_axis(tensor->quant) || !dtype_in(tensor->type, types))
        return "the tuned kernel writes FP32, or UINT8, INT8 or INT16 with one scale";
    return NULL;
}

bool has_ordinary_bytes(const struct tensor *tensor)
{
    return dtype_size(tensor->type) == 1 && tensor->quant && !quant_is_per_axis(tensor->quant) &&
           scale_of(tensor) > 0x1p-40F && scale_of(tensor) < 0x1p40F;
}

struct estimates_job estimates_for(const struct tensor *output, float factor)
{
    return (struct estimates_job){.factor = factor,
                                  .divisor = scale_of(output),
                                  .is_unsigned = output->type == DT_U8,
                                  .zero_point = zero_point_of(output)};
}

void decode_bytes(const struct kernels *kernels, const struct tensor *like, const uint8_t *bytes,
                  size_t count, float *reals)
{
    (like->type == DT_U8 ? kernels->dequantize_u8 : kernels->dequantize_i8)(
        &(struct convert_job){bytes, reals, count, like->quant->scales, like->quant->zero_points});
}

void encode_floats(const struct kernels *kernels, const struct tensor *tensor, size_t start,
                   size_t count, const float *reals)
{
    const float scale = scale_of(tensor);
    const int32_t zero_point = zero_point_of(tensor);
    const struct convert_job job = {reals, (char *)tensor->data + start * dtype_size(tensor->type),
                                    count, &scale, &zero_point};
    if (tensor->type == DT_F32)
        memcpy(job.output, reals, count * sizeof *reals);
    else if (tensor->type == DT_I16)
        kernels->quantize_i16(&job);
    else
        (tensor->type == DT_U8 ? kernels->quantize_u8 : kernels->quantize_i8)(&job);
}

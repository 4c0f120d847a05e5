/* The tuned workloads for integers. They equal the reference bit for bit. Only an epilogue of
 * floats rounds as float kernels do. */
#pragma once

#include "ops/tuned/family.h"

extern const struct family family_integer_arithmetic, family_integer_dynamic,
    family_integer_fused_dequantize, family_integer_linear, family_integer_pool,
    family_integer_product, family_integer_resize, family_integer_softmax, family_integer_table;

/* As ELEMENT_WORK, for a kernel that streams bytes. */
enum { BYTE_WORK = 3 };

/* Whether a node is an elementwise function from one quantised byte to a byte. */
bool table_fits(const struct node *n);

/* The scale and zero point of a per-tensor quantisation; 1 and 0 for plain integers. */
static inline float scale_of(const struct tensor *tensor)
{
    return tensor->quant ? tensor->quant->scales[0] : 1;
}

static inline int32_t zero_point_of(const struct tensor *tensor)
{
    return tensor->quant ? tensor->quant->zero_points[0] : 0;
}

/* For `declines`: the reason unless a tensor has elements, and they fit 16 bits once centred. */
const char *unless_centrable(const struct tensor *tensor);
centre_kernel *centre_kernel_for(const struct kernels *kernels, enum dtype type);

/* For `declines`: the reason unless encode_floats can write a tensor. */
const char *unless_encodable(const struct tensor *tensor);

/* Whether a tensor holds bytes with one scale, which is not near the limits of fp32. There it would
 * round more coarsely than the error bounds of estimates allow for. */
bool has_ordinary_bytes(const struct tensor *tensor);

/* A job for a quantised output of bytes. It lacks its data and its error bounds. */
struct estimates_job estimates_for(const struct tensor *output, float factor);

/* Dequantises some bytes that are stored like a tensor's. */
void decode_bytes(const struct kernels *kernels, const struct tensor *like, const uint8_t *bytes,
                  size_t count, float *reals);

/* tensor_set for `count` elements from `start`. */
void encode_floats(const struct kernels *kernels, const struct tensor *tensor, size_t start,
                   size_t count, const float *reals);

/* Products of plain 8-bit integers less their zero points, which may come with each request. The
 * sums are INT32, and wrap. */
#pragma once

#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"

/* The inputs of ConvInteger and MatMulInteger. An absent zero point is 0.
 *
 * ScaledMatMulInteger casts its sums to FP32, multiplies them by one scale or by one for each
 * column, and has an epilogue. It may also have a scale for each row of its input, as QuantizeRows
 * gives. The factor is then the product of the two scales, rounded to FP32. ScaledConvInteger is
 * the same for a convolution with the channels last. */
enum {
    INTEGER_INPUT,
    INTEGER_WEIGHTS,
    INTEGER_INPUT_ZERO,
    INTEGER_WEIGHTS_ZERO,
    INTEGER_SCALE,
    INTEGER_ROW_SCALE, /* only with weights that are one matrix */
};

/* Whether a tensor has one element, or one for each index of another's last axis. */
bool scales_columns_of(const struct tensor *scale, const struct shape *product);

/* ConvInteger's geometry. Its input has one zero point, and its weights have one, or one for each
 * output channel. Padding counts as the input's zero point.
 *
 * MatMulInteger's comes from matmul_resolve. Each operand has one zero point, or one for each row
 * of A or column of B, as a vector or in a shape that is broadcast to the operand. */
bool conv_integer_resolve(const struct node *n, struct conv *conv, struct error *err);

/* The outputs of DynamicQuantizeLinear. */
enum { DYNAMIC_VALUES, DYNAMIC_SCALE, DYNAMIC_ZERO_POINT };

/* DynamicQuantizeLinear's parameters for values in [low, high], a range that includes 0. */
void dynamic_quantisation(float low, float high, float *scale, int32_t *zero_point);

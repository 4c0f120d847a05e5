/* QuantizeRows. A row is the last axis. Its range, widened to hold 0, is divided into 255 steps,
 * and each element is stored as round(x * inverse) + zero_point, or 255 if that is more. */
#pragma once

#include <float.h>
#include <math.h>

#include "ops/op.h"

/* Its outputs: UINT8 in the input's shape, then FP32 and UINT8 with a last axis of 1. */
enum { ROW_VALUES, ROW_SCALES, ROW_ZERO_POINTS, ROW_OUTPUTS };

struct row_scale {
    float step;    /* the real size of one */
    float inverse; /* 0 if the whole row is stored as its zero point */
    uint8_t zero_point;
};

/* For a row within [low, high], which holds 0. A row that is not finite gets a step of NaN, so that
 * all which is computed from it is NaN. A row whose step would be subnormal counts as zeros. */
static inline struct row_scale row_scale_for(float low, float high, bool is_finite)
{
    const float rounder = 0x1.8p23F; /* floats of this size are integers */
    const float step = (float)(((double)high - low) * (1.0 / UINT8_MAX));
    if (!is_finite || step < FLT_MIN)
        return (struct row_scale){is_finite ? 0 : NAN};
    const float inverse = 1 / step;
    return (struct row_scale){step, inverse, (uint8_t)(rounder - low * inverse - rounder)};
}

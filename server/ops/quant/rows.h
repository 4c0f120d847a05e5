/* QuantizeRows. A row is the last axis. Its largest magnitude becomes 127 steps, and each element
 * is stored as round(x * inverse) + ROW_ZERO_POINT. */
#pragma once

#include <math.h>

#include "ops/op.h"

/* Its outputs: UINT8 in the input's shape, and FP32 with a last axis of 1. */
enum { ROW_VALUES, ROW_SCALES };
enum { ROW_ZERO_POINT = 128 };

struct row_scale {
    float step;    /* the real size of one */
    float inverse; /* 0 if the whole row is stored as zeros */
};

/* For a row whose largest magnitude is `peak`, which is NaN if any element is. A row that is not
 * finite gets a step of NaN, so that all which is computed from it is NaN. A row whose step would
 * be subnormal counts as zeros. */
static inline struct row_scale row_scale_for(float peak)
{
    if (!isfinite(peak))
        return (struct row_scale){NAN, 0};
    if (peak < 0x1p-119F)
        return (struct row_scale){0, 0};
    return (struct row_scale){peak / INT8_MAX, INT8_MAX / peak};
}

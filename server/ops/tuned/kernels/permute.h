/* Moving lanes within a vector. */
#pragma once

#include "ops/tuned/kernels/vector.h"

INLINE ivec lane_indices(void)
{
    ivec indices;
    UNROLL
    for (int lane = 0; lane < LANES; lane++)
        indices[lane] = lane;
    return indices;
}

/* Lane i gets x[indices[i]]. An index counts modulo LANES. */
INLINE vec vec_permute(vec x, ivec indices)
{
#if __has_builtin(__builtin_shuffle)
    return __builtin_shuffle(x, indices);
#else
    ivec result;
    for (int lane = 0; lane < LANES; lane++)
        result[lane] = ((ivec)x)[indices[lane] & (LANES - 1)];
    return (vec)result;
#endif
}

/* The largest or smallest element of each row. NaN wins. */
#include "ops/tuned/kernels/rows.h"

enum { STREAMS = 4 }; /* independent maxima, so that one need not wait for another */

/* With a sign of -1, this is minus the smallest. */
INLINE float row_largest(const float *row, size_t length, float sign)
{
    vec best[STREAMS];
    ivec nans = {0};
    UNROLL
    for (size_t i = 0; i < STREAMS; i++)
        best[i] = vec_splat(-INFINITY);
    for (size_t at = 0; at < length;) {
        const size_t end = next_stretch_end(at, length);
        for (; at + (size_t)STREAMS * LANES <= end; at += (size_t)STREAMS * LANES) {
            UNROLL
            for (size_t i = 0; i < STREAMS; i++) {
                const vec x = vec_load(row + at + i * LANES) * sign;
                best[i] = vec_at_least(best[i], x);
                nans |= vec_is_nan(x);
            }
        }
        for (; at < end; at += LANES) {
            const vec x = fill_past(vec_load_up_to(row + at, end - at) * sign, end - at, -INFINITY);
            best[0] = vec_at_least(best[0], x);
            nans |= vec_is_nan(x);
        }
    }
    UNROLL
    for (size_t i = 1; i < STREAMS; i++)
        best[0] = vec_at_least(best[0], best[i]);
    return ivec_any(nans) ? NAN : largest_lane(best[0]);
}

void KERNEL(row_maximum)(const struct rows_job *job)
{
    for (size_t r = 0; r < job->rows; r++)
        job->output[r] = row_largest(job->input + r * job->length, job->length, 1);
}

void KERNEL(row_minimum)(const struct rows_job *job)
{
    for (size_t r = 0; r < job->rows; r++)
        job->output[r] = -row_largest(job->input + r * job->length, job->length, -1);
}

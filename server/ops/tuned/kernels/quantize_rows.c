/* QuantizeRows, which matches the reference bit for bit. */
#include "ops/quant/rows.h"
#include "ops/tuned/kernels/vector.h"

/* The largest magnitude, or NaN if there is one: as integers, its bits are above infinity's. */
INLINE float peak_of(const float *row, size_t length)
{
    ivec peaks = {0};
    for (size_t at = 0; at < length; at += LANES) {
        const vec magnitudes = vec_abs(vec_load_up_to(row + at, length - at));
        peaks = (ivec)vec_select((ivec)magnitudes > peaks, magnitudes, (vec)peaks);
    }
    int32_t bits = 0;
    UNROLL
    for (size_t lane = 0; lane < LANES; lane++)
        bits = MAX(bits, peaks[lane]);
    float peak;
    memcpy(&peak, &bits, sizeof peak);
    return peak;
}

/* Each lane's lowest byte is the stored value. */
INLINE ivec stored_bytes(vec values, float inverse)
{
    const float rounder = 0x1.8p23F; /* floats of this size are integers */
    return (ivec)(values * inverse + (rounder + ROW_ZERO_POINT));
}

INLINE void store_row(const float *row, size_t length, float inverse, uint8_t *output)
{
    size_t at = 0;
    for (; at + LANES <= length; at += LANES)
        ivec_store_8(output + at, stored_bytes(vec_load(row + at), inverse));
    if (at < length) {
        uint8_t last[LANES];
        ivec_store_8(last, stored_bytes(vec_load_part(row + at, length - at), inverse));
        memcpy(output + at, last, length - at);
    }
}

void KERNEL(quantize_rows)(const struct quantize_rows_job *whole)
{
    const struct quantize_rows_job job = *whole; /* a copy, so stores cannot alias it */
    for (size_t index = 0; index < job.rows; index++) {
        const float *row = job.input + index * job.length;
        uint8_t *output = job.output + index * job.length;
        const struct row_scale scale = row_scale_for(peak_of(row, job.length));
        job.scales[index] = scale.step;
        if (scale.inverse > 0)
            store_row(row, job.length, scale.inverse, output);
        else
            memset(output, ROW_ZERO_POINT, job.length);
    }
}

/* QuantizeRows, which matches the reference bit for bit. */
#include "ops/quant/rows.h"
#include "ops/tuned/kernels/vector.h"

/* The largest lane, where none is negative: their bits are then in order as integers. */
INLINE float largest_lane(vec magnitudes)
{
    int32_t lanes[LANES];
    memcpy(lanes, &magnitudes, sizeof lanes);
    int32_t bits = 0;
    for (size_t lane = 0; lane < LANES; lane++)
        bits = MAX(bits, lanes[lane]);
    float largest;
    memcpy(&largest, &bits, sizeof largest);
    return largest;
}

INLINE struct row_scale measure_row(const float *row, size_t length)
{
    vec low = vec_zero(), high = vec_zero();
    ivec spoilt = {0};
    for (size_t at = 0; at < length; at += LANES) {
        const vec values = vec_load_up_to(row + at, length - at);
        low = vec_at_most(low, values);
        high = vec_at_least(high, values);
        spoilt |= (ivec)(values - values); /* NOLINT(misc-redundant-expression): 0 if finite */
    }
    return row_scale_for(-largest_lane(-low), largest_lane(high), !ivec_any(spoilt != 0));
}

/* Each lane's lowest byte is the stored value. */
INLINE ivec stored_bytes(vec values, struct row_scale scale)
{
    const float rounder = 0x1.8p23F; /* floats of this size are integers */
    const vec most = vec_splat((float)(UINT8_MAX - scale.zero_point));
    return (ivec)(vec_at_most(values * scale.inverse, most) + rounder) + scale.zero_point;
}

INLINE void store_row(const float *row, size_t length, struct row_scale scale, uint8_t *output)
{
    size_t at = 0;
    for (; at + LANES <= length; at += LANES)
        ivec_store_8(output + at, stored_bytes(vec_load(row + at), scale));
    if (at < length) {
        uint8_t last[LANES];
        ivec_store_8(last, stored_bytes(vec_load_part(row + at, length - at), scale));
        memcpy(output + at, last, length - at);
    }
}

void KERNEL(quantize_rows)(const struct quantize_rows_job *whole)
{
    const struct quantize_rows_job job = *whole; /* a copy, so stores cannot alias it */
    /* Each row is measured ahead of its turn, so that nothing waits for the division. */
    struct row_scale next = measure_row(job.input, job.length);
    for (size_t index = 0; index < job.rows; index++) {
        const float *row = job.input + index * job.length;
        uint8_t *output = job.output + index * job.length;
        const struct row_scale scale = next;
        if (index + 1 < job.rows)
            next = measure_row(row + job.length, job.length);
        job.scales[index] = scale.step;
        job.zero_points[index] = scale.zero_point;
        if (scale.inverse > 0)
            store_row(row, job.length, scale, output);
        else
            memset(output, scale.zero_point, job.length);
    }
}

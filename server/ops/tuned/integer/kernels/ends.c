/* The two ends of an integer layer: centring its input, and requantising its sums. */
#include "ops/tuned/integer/kernels/pairs.h"
#include "ops/tuned/integer/short_copy.h"

enum { EIGHT = 8 };

typedef uint16_t eight __attribute__((vector_size(EIGHT * sizeof(uint16_t))));

INLINE eight load_eight(enum source source, const char *input, size_t at)
{
    eight halves;
    if (source == FROM_16) {
        memcpy(&halves, input + at * sizeof(uint16_t), sizeof halves);
        return halves;
    }
    const uint8_t *b = (const uint8_t *)input + at;
    halves = (eight){b[0], b[1], b[2], b[3], b[4], b[5], b[6], b[7]};
    return source == FROM_U8 ? halves : (halves ^ 0x80) - 0x80;
}

/* For rows that are shorter than a vector. */
INLINE void centre_short_row(enum source source, const char *input, int16_t *output, size_t count,
                             uint16_t zero_point)
{
    size_t at = 0;
    for (; at + EIGHT <= count; at += EIGHT) {
        const eight centred = load_eight(source, input, at) - zero_point;
        memcpy(output + at, &centred, sizeof centred);
    }
    for (; at < count; at++) {
        const int stored = source == FROM_16   ? ((const int16_t *)input)[at]
                           : source == FROM_U8 ? ((const uint8_t *)input)[at]
                                               : ((const int8_t *)input)[at];
        output[at] = (int16_t)(stored - zero_point);
    }
}

INLINE void centre(const struct centre_job *whole, enum source source)
{
    const struct centre_job job = *whole; /* which stores cannot alias */
    const size_t size = source == FROM_16 ? 2 : 1;
    const uint16_t zero_point = (uint16_t)job.zero_point;
    const char *input = job.input;
    if (job.count < HALF_LANES) {
        for (size_t row = 0; row < job.rows; row++)
            centre_short_row(source, input + row * job.input_step * size,
                             job.output + row * job.output_step, job.count, zero_point);
        return;
    }
    const size_t last = job.count - HALF_LANES; /* it may overlap the vector before it */
    if (last == 0) {
        for (size_t row = 0; row < job.rows; row++)
            pairs_store(job.output + row * job.output_step,
                        pairs_load_from(source, input + row * job.input_step * size) - zero_point);
        return;
    }
    for (size_t row = 0; row < job.rows; row++) {
        const char *from = input + row * job.input_step * size;
        int16_t *to = job.output + row * job.output_step;
        for (size_t at = 0; at < last; at += HALF_LANES)
            pairs_store(to + at, pairs_load_from(source, from + at * size) - zero_point);
        pairs_store(to + last, pairs_load_from(source, from + last * size) - zero_point);
    }
}

void KERNEL(centre_u8)(const struct centre_job *job)
{
    centre(job, FROM_U8);
}

void KERNEL(centre_i8)(const struct centre_job *job)
{
    centre(job, FROM_I8);
}

void KERNEL(centre_16)(const struct centre_job *job)
{
    centre(job, FROM_16);
}

void KERNEL(accumulate)(const struct accumulate_job *whole)
{
    const struct accumulate_job job = *whole;
    for (size_t pixel = 0; pixel < job.pixels; pixel++)
        for (size_t column = 0; column < PANEL_COLUMNS; column += LANES) {
            const size_t at = pixel * PANEL_COLUMNS + column;
            dvec total;
            memcpy(&total, job.before + pixel * job.before_step + column, sizeof total);
            total += __builtin_convertvector((ivec)vec_load(job.sums + at), dvec);
            memcpy(job.totals + at, &total, sizeof total);
        }
}

void KERNEL(copy_sums)(const struct requantize_job *whole)
{
    const struct requantize_job job = *whole;
    for (size_t pixel = 0; pixel < job.pixels; pixel++) {
        float *to = (float *)job.output + pixel * job.output_step;
        const int32_t *from = (const int32_t *)job.sums + pixel * PANEL_COLUMNS;
        UNROLL
        for (size_t at = 0; at < PANEL_COLUMNS; at += LANES)
            if (at < job.columns)
                vec_store_up_to(to + at, vec_load(from + at), job.columns - at);
    }
}

void KERNEL(scale_sums)(const struct scale_sums_job *whole)
{
    const struct scale_sums_job job = *whole;
    const struct finish finish = *job.finish;
    for (size_t at = 0; at < job.columns; at += LANES) {
        const size_t lanes = job.columns - at;
        const vec scales =
            job.scales_vary ? vec_load_up_to(job.scales + at, lanes) : vec_splat(*job.scales);
        /* Adding -0 changes nothing, not even a zero's sign. */
        const vec bias = finish.bias ? vec_load_up_to(finish.bias + at, lanes) : vec_splat(-0.0F);
        for (size_t pixel = 0; pixel < job.pixels; pixel++) {
            int32_t *sums = (int32_t *)job.sums + pixel * PANEL_COLUMNS + at;
            vec value = vec_from_ints((ivec)vec_load(sums)) * scales + bias;
            if (finish.residual)
                value += vec_load_up_to(finish.residual + pixel * job.residual_step + at, lanes);
            vec_store(sums, vec_clamp(value, finish.low, finish.high));
        }
    }
}

/* Four vectors of sums make one of bytes. Of each pixel's, only `vectors` hold columns. */
struct packer {
    vec scales[COLUMN_VECTORS];
    struct byte_range range;
    size_t vectors, columns, piece;
};

INLINE void requantize_some(const struct requantize_job *job, const struct packer *packer,
                            size_t first, size_t pixels)
{
    const size_t vectors = packer->vectors;
    const int32_t *sums = (const int32_t *)job->sums + first * PANEL_COLUMNS;
    vec steps[4];
    uint8_t bytes[4 * LANES];
    UNROLL
    for (size_t v = 0; v < 4; v++) {
        const size_t at = MIN(v / vectors, pixels - 1) * PANEL_COLUMNS + v % vectors * LANES;
        steps[v] = vec_from_ints((ivec)vec_load(sums + at)) * packer->scales[v % vectors];
    }
    steps_to_bytes(steps, packer->range, bytes);
    UNROLL
    for (size_t p = 0; p < pixels; p++)
        short_copy((char *)job->output + (first + p) * job->output_step,
                   bytes + p * vectors * LANES, packer->columns, packer->piece);
}

/* `piece` is for short_copy. */
INLINE void requantize_pixels(const struct requantize_job *job, size_t vectors, size_t columns,
                              size_t piece)
{
    struct packer packer = {
        .range = byte_range_of(job->is_unsigned, job->zero_point, job->low, job->high),
        .vectors = vectors,
        .columns = columns,
        .piece = piece,
    };
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        packer.scales[v] = vec_load(job->scales + v * LANES);
    size_t pixel = 0;
    for (; pixel + 4 / vectors <= job->pixels; pixel += 4 / vectors)
        requantize_some(job, &packer, pixel, 4 / vectors);
    for (; pixel < job->pixels; pixel++)
        requantize_some(job, &packer, pixel, 1);
}

void KERNEL(requantize_8)(const struct requantize_job *whole)
{
    enum { HALF = PANEL_COLUMNS / 2, QUARTER = PANEL_COLUMNS / 4 };
    const struct requantize_job job = *whole;
    if (job.columns == PANEL_COLUMNS)
        requantize_pixels(&job, COLUMN_VECTORS, PANEL_COLUMNS, PANEL_COLUMNS);
    else if (job.columns > HALF)
        requantize_pixels(&job, COLUMN_VECTORS, job.columns, HALF);
    else if (job.columns == HALF)
        requantize_pixels(&job, COLUMN_VECTORS / 2, HALF, HALF);
    else if (job.columns >= QUARTER)
        requantize_pixels(&job, COLUMN_VECTORS / 2, job.columns, QUARTER);
    else
        requantize_pixels(&job, COLUMN_VECTORS / 2, job.columns, job.columns);
}

void KERNEL(requantize_wide)(const struct requantize_job *whole)
{
    const struct requantize_job job = *whole;
    for (size_t pixel = 0; pixel < job.pixels; pixel++) {
        char *output = (char *)job.output + pixel * job.output_step * job.element_size;
        char partial[PANEL_COLUMNS * sizeof(int16_t)];
        char *to = job.columns == PANEL_COLUMNS ? output : partial;
        for (size_t column = 0; column < PANEL_COLUMNS; column += LANES) {
            dvec totals;
            memcpy(&totals, (const double *)job.sums + pixel * PANEL_COLUMNS + column,
                   sizeof totals);
            const vec steps = __builtin_convertvector(totals, vec) * vec_load(job.scales + column);
            const ivec stored =
                round_within(steps, job.low - job.zero_point, job.high - job.zero_point) +
                job.zero_point;
            if (job.element_size == 1)
                ivec_store_8(to + column, stored);
            else
                ivec_store_16(to + column * sizeof(int16_t), stored);
        }
        if (to == partial)
            memcpy(output, partial, job.columns * job.element_size);
    }
}

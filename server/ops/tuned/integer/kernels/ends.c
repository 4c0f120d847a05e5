/* An integer layer's first and last steps: centring its input, and requantising its sums. */
#include "ops/tuned/integer/kernels/packer.h"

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
    const struct centre_job job = *whole; /* a copy, so stores cannot alias it */
    const size_t size = source == FROM_16 ? 2 : 1;
    const uint16_t zero_point = (uint16_t)job.zero_point;
    const char *input = job.input;
    int16_t *output = job.output;
    if (job.count < HALF_LANES) {
        for (size_t row = 0; row < job.rows; row++)
            centre_short_row(source, input + row * job.input_step * size,
                             output + row * job.output_step, job.count, zero_point);
        return;
    }
    const size_t last = job.count - HALF_LANES; /* it may overlap the vector before it */
    if (last == 0) {
        for (size_t row = 0; row < job.rows; row++)
            pairs_store(output + row * job.output_step,
                        pairs_load_from(source, input + row * job.input_step * size) - zero_point);
        return;
    }
    for (size_t row = 0; row < job.rows; row++) {
        const char *from = input + row * job.input_step * size;
        int16_t *to = output + row * job.output_step;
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

void KERNEL(centre_bytes)(const struct centre_job *whole)
{
    const struct centre_job job = *whole;
    const uint8_t zero_point = (uint8_t)job.zero_point;
    for (size_t row = 0; row < job.rows; row++) {
        const uint8_t *from = (const uint8_t *)job.input + row * job.input_step;
        uint8_t *to = (uint8_t *)job.output + row * job.output_step;
        size_t at = 0;
        for (; at + VECTOR_BYTES <= job.count; at += VECTOR_BYTES)
            quads_store(to + at, quads_load(from + at) - zero_point);
        if (at < job.count)
            quads_store_up_to(to + at, quads_load_up_to(from + at, job.count - at) - zero_point,
                              job.count - at);
    }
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

INLINE void copy_columns(const float *from, size_t pixels, size_t columns, float *to, size_t step)
{
    for (size_t pixel = 0; pixel < pixels; pixel++, from += PANEL_COLUMNS, to += step) {
        UNROLL
        for (size_t at = 0; at < PANEL_COLUMNS; at += LANES)
            if (at < columns)
                vec_store_up_to(to + at, vec_load(from + at), columns - at);
    }
}

void KERNEL(copy_sums)(const struct requantize_job *job)
{
    copy_columns(job->sums, job->pixels, job->columns, job->output, job->output_step);
}

/* `columns` is at most a panel, and is a constant if it is a whole one. */
INLINE void scale_columns(const struct scale_sums_job *job, size_t columns, float *to, size_t step)
{
    vec scales[COLUMN_VECTORS];
    vec bias[COLUMN_VECTORS];
    UNROLL
    for (size_t v = 0; v < COLUMN_VECTORS; v++) {
        const size_t at = MIN(v * LANES, columns - 1);
        scales[v] = job->scales_vary ? vec_load_up_to(job->scales + at, columns - at)
                                     : vec_splat(*job->scales);
        /* Adding -0 changes nothing, not even a zero's sign. */
        bias[v] = job->bias ? vec_load_up_to(job->bias + at, columns - at) : vec_splat(-0.0F);
    }
    const int32_t *sums = job->sums;
    const float *residual = job->residual;
    const float *row_scales = job->row_scales;
    const size_t pixels = job->pixels;
    const size_t residual_step = job->output_step;
    const float low = job->low;
    const float high = job->high;
    for (size_t pixel = 0; pixel < pixels; pixel++) {
        UNROLL
        for (size_t v = 0; v < COLUMN_VECTORS; v++) {
            const size_t at = v * LANES;
            if (at >= columns)
                break;
            const vec scale = row_scales ? scales[v] * row_scales[pixel] : scales[v];
            vec value =
                vec_from_ints((ivec)vec_load(sums + pixel * PANEL_COLUMNS + at)) * scale + bias[v];
            if (residual)
                value += vec_load_up_to(residual + pixel * residual_step + at, columns - at);
            vec_store_up_to(to + pixel * step + at, vec_clamp(value, low, high), columns - at);
        }
    }
}

/* A panel's rows lie too far apart for the processor to foresee. `rows` may be past the end. */
INLINE void prefetch_rows(const float *rows, size_t first, size_t count, size_t step)
{
    for (size_t row = first; rows && row < first + count; row++) {
        UNROLL
        for (size_t at = 0; at < PANEL_COLUMNS * sizeof(float); at += CACHE_LINE)
            /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
            __builtin_prefetch((const void *)((uintptr_t)rows + row * step * sizeof(float) + at), 0,
                               2);
    }
}

void KERNEL(scale_sums)(const struct scale_sums_job *job)
{
    if (job->pixels <= QUAD_PIXELS) { /* one tile, and the next is multiplied meanwhile */
        prefetch_rows(job->output, job->pixels, job->pixels, job->output_step);
        prefetch_rows(job->residual, job->pixels, job->pixels, job->output_step);
    }
    float *to = job->activation ? job->sums : job->output;
    const size_t step = job->activation ? PANEL_COLUMNS : job->output_step;
    if (job->columns == PANEL_COLUMNS)
        scale_columns(job, PANEL_COLUMNS, to, step);
    else
        scale_columns(job, job->columns, to, step);
    if (!job->activation)
        return;
    /* Unused columns hold integers, which as floats may be subnormal and slow. */
    for (size_t pixel = 0; job->columns < PANEL_COLUMNS && pixel < job->pixels; pixel++)
        memset(to + pixel * step + job->columns, 0, (step - job->columns) * sizeof *to);
    job->activation(&(struct unary_job){to, to, job->pixels * step, job->alpha, job->beta});
    copy_columns(to, job->pixels, job->columns, job->output, job->output_step);
}

INLINE void requantize_pixels(const struct requantize_job *job, struct packed_columns columns)
{
    const struct packer packer = packer_of(job);
    const int32_t *sums = job->sums;
    const size_t pixels = job->pixels;
    size_t pixel = 0;
    for (; pixel + packed_pixels(columns) <= pixels; pixel += packed_pixels(columns))
        pack_pixels(&packer, columns, sums + pixel * PANEL_COLUMNS, pixel, packed_pixels(columns));
    for (; pixel < pixels; pixel++)
        pack_pixels(&packer, columns, sums + pixel * PANEL_COLUMNS, pixel, 1);
}

void KERNEL(requantize_8)(const struct requantize_job *job)
{
    enum { HALF = PANEL_COLUMNS / 2, QUARTER = PANEL_COLUMNS / 4 };
    const size_t columns = job->columns;
    if (columns == PANEL_COLUMNS)
        requantize_pixels(job,
                          (struct packed_columns){COLUMN_VECTORS, PANEL_COLUMNS, PANEL_COLUMNS});
    else if (columns > HALF)
        requantize_pixels(job, (struct packed_columns){COLUMN_VECTORS, columns, HALF});
    else if (columns == HALF)
        requantize_pixels(job, (struct packed_columns){COLUMN_VECTORS / 2, HALF, HALF});
    else if (columns >= QUARTER)
        requantize_pixels(job, (struct packed_columns){COLUMN_VECTORS / 2, columns, QUARTER});
    else
        requantize_pixels(job, (struct packed_columns){COLUMN_VECTORS / 2, columns, columns});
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

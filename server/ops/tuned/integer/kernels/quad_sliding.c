/* 3x3 depthwise layers by quads, straight from the input. A quad holds one channel of a column of
 * three pixels. A window slides along each row, so a column is interleaved once for all of the
 * windows that read it. */
#include "ops/tuned/integer/kernels/pairs.h"

#ifdef ISA_DOT

enum { SIDE = 3 };

/* For a vector of bytes, which is four vectors of channels. */
struct quad_filter {
    quads weights[SIDE][QUAD];
    uvec start[QUAD];
    vec scales[QUAD];
    struct byte_range range;
};

INLINE struct quad_filter filter_of(const struct quad_depthwise_job *job)
{
    const struct requantize_job *to = job->to_bytes;
    struct quad_filter filter;
    filter.range = byte_range_of(to->is_unsigned, to->zero_point, to->low, to->high);
    UNROLL
    for (size_t v = 0; v < QUAD; v++) {
        const size_t panel = MIN(v * LANES, job->count - 1) / PANEL_COLUMNS;
        const size_t column = v % COLUMN_VECTORS * LANES;
        const int8_t *weights = job->weights + panel * (SIDE + 1) * QUAD_STEP + column * QUAD;
        UNROLL
        for (size_t x = 0; x < SIDE; x++)
            filter.weights[x][v] = quads_load(weights + x * QUAD_STEP);
        filter.start[v] =
            less_zero_point(job->parameters[panel].bias + column,
                            weights + (size_t)SIDE * QUAD_STEP, job->zero_point, job->is_signed);
        filter.scales[v] = vec_load(job->parameters[panel].scales + column);
    }
    return filter;
}

/* The next input column. A padding row has a step of 0, and keeps reading zero points. */
struct quad_cursor {
    const uint8_t *rows[SIDE];
    size_t steps[SIDE];
    ptrdiff_t x;
    size_t width, readable;
    quads padding;
    uint8_t flip;
};

struct quad_column {
    quads channels[QUAD];
};

INLINE struct quad_column next_column(struct quad_cursor *at)
{
    const quads padding = at->padding ^ at->flip;
    struct quad_column column = {{padding, padding, padding, padding}};
    if (__builtin_expect((size_t)at->x++ < at->width, 1)) {
        UNROLL
        for (size_t r = 0; r < SIDE; r++) {
            column.channels[r] = quads_load_up_to(at->rows[r], at->readable) ^ at->flip;
            at->rows[r] += at->steps[r];
        }
        quads_interleave(column.channels);
    }
    return column;
}

struct quad_sums {
    uvec channels[QUAD];
};

INLINE struct quad_sums add_column(const struct quad_filter *filter, size_t x,
                                   const struct quad_column *column, struct quad_sums sums)
{
    UNROLL
    for (size_t v = 0; v < QUAD; v++) {
        if (x == 0)
            sums.channels[v] = filter->start[v];
        quads_dot(&sums.channels[v], column->channels[v], &filter->weights[x][v], 1, false);
    }
    return sums;
}

INLINE quads requantized(const struct quad_filter *filter, struct quad_sums sums)
{
    vec steps[QUAD];
    UNROLL
    for (size_t v = 0; v < QUAD; v++)
        steps[v] = vec_from_ints((ivec)sums.channels[v]) * filter->scales[v];
    return steps_to_bytes(steps, filter->range, true);
}

INLINE void slide_row(const struct quad_depthwise_job *job, const struct quad_filter *filter,
                      struct quad_cursor at, uint8_t *output, size_t stride)
{
    const size_t count = job->count;
    const size_t step = job->channels;
    struct quad_column column = next_column(&at);
    struct quad_sums further = add_column(filter, 0, &column, (struct quad_sums){0});
    struct quad_sums nearer = further;
    if (stride == 1) {
        column = next_column(&at);
        nearer = add_column(filter, 1, &column, further);
        further = add_column(filter, 0, &column, further);
    }
    for (const uint8_t *end = output + job->columns * step; output < end; output += step) {
        if (stride == 2) {
            column = next_column(&at);
            nearer = add_column(filter, 1, &column, further);
        }
        column = next_column(&at);
        quads_store_up_to(output, requantized(filter, add_column(filter, 2, &column, nearer)),
                          count);
        if (stride == 1)
            nearer = add_column(filter, 1, &column, further);
        further = add_column(filter, 0, &column, further);
    }
}

void DOT_KERNEL(quad_sliding)(const struct quad_depthwise_job *job)
{
    const struct line_layout *layout = job->lines;
    const struct quad_filter filter = filter_of(job);
    const quads padding = (quads){0} + job->zero_point;
    const size_t first_column = MIN((size_t)MAX(job->left, 0), job->width);
    for (size_t row = 0; row < job->rows; row++) {
        struct quad_cursor at = {.x = job->left,
                                 .width = job->width,
                                 .readable = VECTOR_BYTES,
                                 .padding = padding,
                                 .flip = input_flip(job->is_signed)};
        UNROLL
        for (size_t r = 0; r < SIDE; r++) {
            const size_t y =
                (size_t)job->top + (row * layout->row_stride + r) * layout->row_dilation;
            const bool is_input = y < job->height;
            at.rows[r] = is_input ? job->input + (y * job->width + first_column) * job->channels
                                  : (const uint8_t *)&padding;
            at.steps[r] = is_input ? job->channels : 0;
            /* A short vector reads on into the next pixel, except at the end of the tensor. */
            if (is_input && ((y + 1) * job->width - 1) * job->channels + VECTOR_BYTES >
                                (size_t)(job->input_end - job->input))
                at.readable = job->count;
        }
        uint8_t *output = (uint8_t *)job->to_bytes->output + row * job->output_row_step;
        if (layout->column_stride == 1)
            slide_row(job, &filter, at, output, 1);
        else
            slide_row(job, &filter, at, output, 2);
    }
}

#endif

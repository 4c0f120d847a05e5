/* Depthwise layers by quads. A quad holds one channel of four input rows, so one instruction takes
 * a whole column of a 3x3 window. Output rows whose windows start within the same four rows share
 * their lines, and shift the weights instead. */
#include "ops/tuned/integer/kernels/packer.h"

#ifdef ISA_DOT

enum { TILE_VECTORS = 8 };

/* The lines of a patch, as [line][input column][channel] quads. Steps are in bytes. */
struct lines {
    uint8_t *start;
    size_t count, columns;
    size_t line_step, column_step;
};

INLINE void fill_vectors(uint8_t *from, const uint8_t *to, quads value)
{
    for (; from < to; from += VECTOR_BYTES)
        quads_store(from, value);
}

INLINE void store_interleaved(uint8_t *to, quads rows[QUAD])
{
    quads_interleave(rows);
    UNROLL
    for (size_t v = 0; v < QUAD; v++)
        quads_store(to + v * VECTOR_BYTES, rows[v]);
}

/* Stages one line. Each part may write on past its end, where the next one then overwrites it. */
OUT_OF_LINE void stage_line(const struct quad_depthwise_job *job, const struct lines *lines,
                            size_t line)
{
    const uint8_t flip = input_flip(job->is_signed);
    const quads padding = (quads){0} + job->zero_point;
    const size_t before = MIN((size_t)MAX(-job->left, 0), lines->columns);
    const size_t first = MIN((size_t)MAX(job->left, 0), job->width);
    const size_t inside = MIN(job->width - first, lines->columns - before);
    /* With all channels, pixels adjoin in the input and in the line, and go as one run. */
    const bool adjoin = job->count == job->channels;
    const size_t step = adjoin ? VECTOR_BYTES : job->channels;
    const size_t vectors = adjoin ? divide_up(inside * job->count, VECTOR_BYTES) : inside;

    const uint8_t *rows[QUAD];
    size_t steps[QUAD];
    const uint8_t *last = job->input; /* where the last row's last vector starts */
    UNROLL
    for (size_t r = 0; r < QUAD; r++) {
        const size_t y =
            (size_t)job->top + (line * job->lines->pitch + r) * job->lines->row_dilation;
        const bool is_input = y < job->height && inside > 0;
        rows[r] = is_input ? job->input + (y * job->width + first) * job->channels
                           : (const uint8_t *)&padding;
        steps[r] = is_input ? step : 0;
        last = is_input ? rows[r] + (vectors - 1) * step : last;
    }

    const uint8_t *input_end = job->input_end;
    /* Steps are at least a vector, so only the last one can run past the end of the tensor. */
    const size_t unsafe = vectors > 0 && input_end - last < VECTOR_BYTES;
    uint8_t *start = lines->start + line * lines->line_step;
    uint8_t *to = start + before * lines->column_step;
    fill_vectors(start, to, padding ^ flip);
    quads bytes[QUAD];
    for (const uint8_t *end = to + (vectors - unsafe) * QUAD * VECTOR_BYTES; to < end;
         to += (size_t)QUAD * VECTOR_BYTES) {
        UNROLL
        for (size_t r = 0; r < QUAD; r++) {
            bytes[r] = quads_load(rows[r]) ^ flip;
            rows[r] += steps[r];
        }
        store_interleaved(to, bytes);
    }
    if (unsafe) {
        UNROLL
        for (size_t r = 0; r < QUAD; r++)
            bytes[r] = flip ^ (steps[r] ? quads_load_up_to(rows[r], (size_t)(input_end - rows[r]))
                                        : padding);
        store_interleaved(to, bytes);
    }
    fill_vectors(start + (before + inside) * lines->column_step, start + lines->line_step,
                 padding ^ flip);
}

/* The weights of one panel, for windows that start some bytes into their quads. */
struct shifted_filter {
    const uint8_t *weights; /* [term][PANEL_COLUMNS][4] */
    const size_t *offsets;  /* of each term, from the window's start in the lines */
    size_t terms;
};

INLINE struct shifted_filter shift_filter(const struct line_layout *layout,
                                          const struct lines *lines, const int8_t *panel,
                                          size_t shift, uint8_t *room)
{
    const size_t packed_quads = divide_up(layout->kernel_rows, QUAD);
    const size_t shifted_quads = divide_up(shift + layout->kernel_rows, QUAD);
    const size_t terms = shifted_quads * layout->kernel_columns;
    size_t *offsets = (void *)(room + terms * QUAD_STEP);
    const uint32_t bits = 8 * (uint32_t)shift;
    size_t term = 0;
    for (size_t column = 0; column < layout->kernel_columns; column++) {
        uvec before[COLUMN_VECTORS] = {0};
        for (size_t quad = 0; quad < shifted_quads; quad++, term++) {
            offsets[term] =
                quad * lines->line_step + column * layout->column_dilation * lines->column_step;
            const int8_t *from = panel + (column * packed_quads + quad) * QUAD_STEP;
            UNROLL
            for (size_t v = 0; v < COLUMN_VECTORS; v++) {
                const uvec own =
                    quad < packed_quads ? (uvec)vec_load(from + v * VECTOR_BYTES) : (uvec){0};
                vec_store(room + term * QUAD_STEP + v * VECTOR_BYTES,
                          (vec)(own << bits | before[v] >> 8 >> (24 - bits)));
                before[v] = own;
            }
        }
    }
    return (struct shifted_filter){room, offsets, terms};
}

/* One row of the output, for one panel. */
struct depthwise_row {
    const uint8_t *input;
    size_t pixels, pixel_step;
    int32_t *sums; /* NULL if they are packed */
};

/* The last tile reads on past the row's end, and ignores those results. */
INLINE void multiply_row(struct depthwise_row row, struct shifted_filter filter,
                         const uvec start[COLUMN_VECTORS], const struct packer *packer,
                         size_t vectors)
{
    const size_t pixels = TILE_VECTORS / vectors;
    const struct packed_columns columns = whole_vectors(vectors);
    for (size_t first = 0; first < row.pixels; first += pixels) {
        FORGET(first);
        uvec sums[TILE_VECTORS][COLUMN_VECTORS];
        UNROLL
        for (size_t i = 0; i < TILE_VECTORS; i++)
            sums[i / vectors][i % vectors] = start[i % vectors];
        size_t term = 0;
        do {
            const uint8_t *input = row.input + first * row.pixel_step + filter.offsets[term];
            UNROLL
            for (size_t v = 0; v < vectors; v++) {
                const quads weights =
                    quads_load(filter.weights + term * QUAD_STEP + v * VECTOR_BYTES);
                UNROLL
                for (size_t p = 0; p < pixels; p++)
                    quads_dot(&sums[p][v],
                              quads_load(input + p * row.pixel_step + v * VECTOR_BYTES), &weights,
                              1, false);
            }
        } while (++term < filter.terms);

        if (row.sums) {
            UNROLL
            for (size_t i = 0; i < TILE_VECTORS; i++)
                vec_store(row.sums + (first + i / vectors) * PANEL_COLUMNS + i % vectors * LANES,
                          (vec)sums[i / vectors][i % vectors]);
            continue;
        }
        UNROLL
        for (size_t p = 0; p < pixels; p += packed_pixels(columns))
            pack_some_pixels(packer, columns, sums + p, first + p, packed_pixels(columns),
                             (ptrdiff_t)(row.pixels - first - p));
    }
}

OUT_OF_LINE void multiply_panel(const struct quad_depthwise_job *job, const struct lines *lines,
                                size_t panel, uint8_t *room)
{
    const struct line_layout layout = *job->lines;
    const size_t depth = layout.kernel_columns * round_up(layout.kernel_rows, QUAD);
    const int8_t *weights = job->weights + panel * (depth + sizeof(int32_t)) * PANEL_COLUMNS;
    uvec start[COLUMN_VECTORS];
    UNROLL
    for (size_t v = 0; v < COLUMN_VECTORS; v++)
        start[v] = less_zero_point(job->parameters[panel].bias + v * LANES,
                                   weights + depth * PANEL_COLUMNS + v * VECTOR_BYTES,
                                   job->zero_point, job->is_signed);

    int32_t *sums = (void *)room;
    room += round_up(job->columns, TILE_VECTORS) * QUAD_STEP;
    struct requantize_job ending = *job->to_bytes;
    uint8_t *output = (uint8_t *)ending.output + panel * PANEL_COLUMNS;
    ending.sums = sums;
    ending.scales = job->parameters[panel].scales;
    ending.pixels = job->columns;
    ending.columns = MIN(PANEL_COLUMNS, job->count - panel * PANEL_COLUMNS);
    struct packer packer = packer_of(&ending);
    struct depthwise_row row = {.pixels = job->columns,
                                .pixel_step = layout.column_stride * lines->column_step,
                                .sums = can_pack_in_registers(&ending) ? NULL : sums};

    struct shifted_filter filters[QUAD] = {0};
    size_t line = 0;
    size_t shift = 0;
    for (size_t y = 0; y < job->rows; y++) {
        if (!filters[shift].terms) {
            filters[shift] = shift_filter(&layout, lines, weights, shift, room);
            room += round_up(filters[shift].terms * (QUAD_STEP + sizeof(size_t)), CACHE_LINE);
        }
        row.input = lines->start + line * lines->line_step + panel * QUAD_STEP;
        packer.output = output + y * job->output_row_step;
        if (vectors_for(ending.columns) == COLUMN_VECTORS)
            multiply_row(row, filters[shift], start, &packer, COLUMN_VECTORS);
        else
            multiply_row(row, filters[shift], start, &packer, COLUMN_VECTORS / 2);
        if (row.sums) {
            ending.output = packer.output;
            KERNEL(requantize_8)(&ending);
        }
        for (shift += layout.row_stride; shift >= layout.pitch; shift -= layout.pitch)
            line++;
    }
}

void DOT_KERNEL(quad_depthwise)(const struct quad_depthwise_job *job)
{
    const struct line_layout *layout = job->lines;
    struct lines lines = {
        .start = job->scratch,
        .count = lines_for(layout, job->rows),
        .columns = line_columns(layout, job->columns),
        .column_step = QUAD * (job->count == job->channels ? job->count : VECTOR_BYTES),
    };
    lines.line_step = round_up(lines.columns * lines.column_step, VECTOR_BYTES);
    for (size_t line = 0; line < lines.count; line++)
        stage_line(job, &lines, line);
    uint8_t *room = lines.start + lines.count * lines.line_step;
    for (size_t panel = 0; panel * PANEL_COLUMNS < job->count; panel++)
        multiply_panel(job, &lines, panel, room);
}

#endif

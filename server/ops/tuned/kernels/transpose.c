#include "ops/tuned/kernels/vector.h"

enum {
    ELEMENT = 4, /* bytes */
    /* Rows that go together, so that whole cache lines of the output are written at once. */
    BAND = 32,
    BAND_ELEMENTS = 1 << 12,
    PIECE_ELEMENTS = 1 << 18,
};

INLINE const char *source(const struct transpose_job *job, size_t row, size_t column)
{
    return (const char *)job->input + (row * job->input_step + column) * ELEMENT;
}

INLINE char *target(const struct transpose_job *job, size_t row, size_t column)
{
    return (char *)job->output + (column * job->output_step + row) * ELEMENT;
}

INLINE void transpose_square(const struct transpose_job *job, size_t row, size_t column)
{
    vec square[LANES];
    UNROLL
    for (size_t i = 0; i < LANES; i++)
        square[i] = vec_load(source(job, row + i, column));
    vec_transpose(square);
    UNROLL
    for (size_t i = 0; i < LANES; i++)
        vec_store(target(job, row, column + i), square[i]);
}

/* For fewer rows than lanes and a dense output, as when an image's planes become pixels. Each store
 * spills into the next columns, which later stores overwrite. Returns how many columns are done. */
INLINE size_t interleave(const struct transpose_job *job)
{
    size_t column = 0;
    for (; column + (size_t)2 * LANES <= job->columns; column += LANES) {
        vec square[LANES];
        UNROLL
        for (size_t i = 0; i < LANES; i++)
            square[i] = i < job->rows ? vec_load(source(job, i, column)) : vec_zero();
        vec_transpose(square);
        UNROLL
        for (size_t i = 0; i < LANES; i++)
            vec_store(target(job, 0, column + i), square[i]);
    }
    return column;
}

/* Each inner loop runs along the long side of its strip. */
INLINE void transpose_edges(const struct transpose_job *job, size_t rows_done, size_t columns_done)
{
    for (size_t row = rows_done; row < job->rows; row++)
        for (size_t column = 0; column < job->columns; column++)
            memcpy(target(job, row, column), source(job, row, column), ELEMENT);
    for (size_t column = columns_done; column < job->columns; column++)
        for (size_t row = 0; row < rows_done; row++)
            memcpy(target(job, row, column), source(job, row, column), ELEMENT);
}

static void transpose_piece(const struct transpose_job *job)
{
    const struct transpose_job copy = *job; /* a copy, so stores cannot alias it */
    if (copy.rows < LANES && copy.output_step == copy.rows) {
        transpose_edges(&copy, copy.rows, interleave(&copy));
        return;
    }
    const size_t rows = copy.rows - copy.rows % LANES;
    const size_t columns = copy.columns - copy.columns % LANES;
    /* Short rows make taller bands, so that the output is written in longer runs. */
    const size_t height = round_up(divide_up(BAND_ELEMENTS, MAX(columns, (size_t)LANES)), BAND);
    for (size_t band = 0; band < rows; band += height)
        for (size_t column = 0; column < columns; column += LANES)
            for (size_t row = band; row < MIN(rows, band + height); row += LANES)
                transpose_square(&copy, row, column);
    transpose_edges(&copy, rows, columns);
}

/* A large matrix is cut across its longer side, with a poll after each piece. */
void KERNEL(transpose)(const struct transpose_job *job)
{
    const bool by_rows = job->rows >= job->columns;
    const size_t length = by_rows ? job->rows : job->columns;
    const size_t breadth = by_rows ? job->columns : job->rows;
    const size_t most = length * breadth <= PIECE_ELEMENTS
                            ? length
                            : round_up(divide_up(PIECE_ELEMENTS, breadth), BAND);
    struct transpose_job piece = *job;
    for (size_t first = 0; first < length; first += most) {
        *(by_rows ? &piece.rows : &piece.columns) = MIN(length - first, most);
        piece.input = by_rows ? source(job, first, 0) : source(job, 0, first);
        piece.output = by_rows ? target(job, first, 0) : target(job, 0, first);
        transpose_piece(&piece);
        checkpoint_poll((int64_t)(piece.rows * piece.columns / LANES));
    }
}

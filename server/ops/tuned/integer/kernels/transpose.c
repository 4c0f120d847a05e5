/* Transposes elements of one or two bytes, by widening each to a lane. */
#include "ops/tuned/kernels/vector.h"

enum { BLOCK = 64 }; /* columns that go together, so that whole cache lines are used */

struct integer_transpose_side {
    size_t count, input_step, output_step; /* the steps are in bytes */
};

enum { COLOURS = 3, STRIP = 32 };

/* Turns the three planes of a picture into pixels. The compiler makes shuffles of each strip. */
INLINE void interleave_colours(const struct transpose_job *job)
{
    for (size_t next = 0; next < job->columns; next += STRIP) {
        const size_t first = MIN(next, job->columns - STRIP);
        const uint8_t *planes = (const uint8_t *)job->input + first;
        uint8_t pixels[STRIP * COLOURS];
        for (size_t i = 0; i < STRIP; i++) {
            UNROLL
            for (size_t colour = 0; colour < COLOURS; colour++)
                pixels[i * COLOURS + colour] = planes[colour * job->input_step + i];
        }
        memcpy((uint8_t *)job->output + first * COLOURS, pixels, sizeof pixels);
    }
}

/* For a matrix that is too thin for a square. */
INLINE void move_singly(const struct transpose_job *job, struct integer_transpose_side thin,
                        struct integer_transpose_side along, size_t size)
{
    for (size_t i = 0; i < thin.count; i++) {
        const char *from = (const char *)job->input + i * thin.input_step;
        char *to = (char *)job->output + i * thin.output_step;
        UNROLL_FOUR
        for (size_t j = 0; j < along.count; j++)
            memcpy(to + j * along.output_step, from + j * along.input_step, size);
    }
}

INLINE void move_square(const struct transpose_job *job, size_t row, size_t column, size_t size)
{
    vec square[LANES];
    UNROLL
    for (size_t i = 0; i < LANES; i++) {
        const void *from = (const char *)job->input + ((row + i) * job->input_step + column) * size;
        square[i] = (vec)(size == 1 ? ivec_load_u8(from) : ivec_load_u16(from));
    }
    vec_transpose(square);
    UNROLL
    for (size_t i = 0; i < LANES; i++) {
        void *to = (char *)job->output + ((column + i) * job->output_step + row) * size;
        if (size == 1)
            ivec_store_8(to, (ivec)square[i]);
        else
            ivec_store_16(to, (ivec)square[i]);
    }
}

INLINE void transpose(const struct transpose_job *whole, size_t size)
{
    const struct transpose_job job = *whole; /* a copy, so stores cannot alias it */
    if (size == 1 && job.rows == COLOURS && job.output_step == COLOURS && job.columns >= STRIP) {
        interleave_colours(&job);
        return;
    }
    if (MIN(job.rows, job.columns) < LANES) {
        const struct integer_transpose_side down = {job.rows, job.input_step * size, size};
        const struct integer_transpose_side across = {job.columns, size, job.output_step * size};
        const bool tall = job.rows >= job.columns;
        move_singly(&job, tall ? across : down, tall ? down : across, size);
        return;
    }
    /* The last squares overlap those before them. */
    for (size_t block = 0; block < job.columns; block += BLOCK)
        for (size_t row = 0; row < job.rows; row += LANES)
            for (size_t column = block; column < MIN(job.columns, block + BLOCK); column += LANES)
                move_square(&job, MIN(row, job.rows - LANES), MIN(column, job.columns - LANES),
                            size);
}

void KERNEL(transpose_8)(const struct transpose_job *job)
{
    transpose(job, 1);
}

void KERNEL(transpose_16)(const struct transpose_job *job)
{
    transpose(job, 2);
}

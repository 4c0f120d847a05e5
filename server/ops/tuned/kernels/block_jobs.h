/* The jobs of the kernels that multiply by weights in blocks of codes. Part of kernels.h. */
#pragma once

/* How codes are packed in panels. Integers are unsigned there. */
enum code_form {
    FORM_INTEGER_2,
    FORM_INTEGER_4,
    FORM_INTEGER_8,
    FORM_LEVEL_4, /* an index into 16 floats */
    FORM_FLOAT_8, /* a sign, an exponent and a mantissa, of a finite number */
};

static inline unsigned form_bits(enum code_form form)
{
    if (form == FORM_INTEGER_2)
        return 2;
    return form == FORM_INTEGER_4 || form == FORM_LEVEL_4 ? 4 : 8;
}

/* A word holds neighbouring terms of one column. They fill the low bits of its four bytes first, so
 * that a shift and a mask give four neighbours as bytes. */
static inline unsigned place_in_word(unsigned bits, size_t term)
{
    return (unsigned)(8 * (term % 4) + bits * (term / 4));
}

/* Scales or zero points, as [panel][block][column of the panel]. */
struct block_parameters {
    const void *data;
    size_t panel_step, block_step; /* 0 where all have the same */
    enum {
        PARAMETER_FLOATS,
        PARAMETER_BYTES,
        PARAMETER_SHARED, /* one float for each half of a panel */
    } kind;
};

struct block_panels {
    const uint32_t *codes; /* [panel][words][panel_width] */
    size_t words, depth;
    size_t block;          /* the terms that share a scale */
    const int32_t *groups; /* if not NULL, the block of each term */
    size_t input_block;    /* of rounded inputs; the words fill a whole number of them */
    struct block_parameters scales, zero_points;
    enum code_form form;
    int mantissa_bits, bias; /* of FORM_FLOAT_8 */
    float levels[16];        /* of FORM_LEVEL_4 */
};

/* A row of rounded inputs has, for each block, its signed bytes and then this. */
struct rounded_block {
    float step;
    float total; /* of the bytes; NaN unless all inputs were finite */
};

/* Rounds adjacent rows. The block is a multiple of 16, and the last is filled with zeros. */
struct round_blocks_job {
    const float *input;
    char *output;
    size_t rows, depth, block;
};

/* Some columns, of which the first starts a panel.
 * - decode_blocks writes their weights to `c` as panels of floats, and reads no `a`.
 * - block_row multiplies one row of floats, to the same bits as gemm_f32 with those panels.
 * - block_gemm multiplies any number of rounded rows. */
struct block_job {
    const struct block_panels *b;
    size_t first_column, columns, rows;
    const void *a;
    float *c; /* like the epilogue, at the first column */
    size_t c_step;
    struct kernel_epilogue epilogue;
};

/* Weights that are codes of some format, with a scale and a zero point for each block. A weight is
 * (the code's value - zero point) * scale. Each operator on them says where it keeps the three, and
 * all else is shared. */
#pragma once

#include <float.h>

#include "ops/op.h"
#include "ops/tensor/formats.h"

/* The inputs of a product. A gather has its codes, then its indices, then the same two. */
enum { BLOCK_INPUT, BLOCK_CODES, BLOCK_SCALES, BLOCK_ZERO_POINTS, BLOCK_GROUPS };

/* The size of a block that spans its axis. */
#define WHOLE_AXIS MAX_ELEMENTS

struct block_axis {
    int64_t size;
    int64_t block;                 /* how many neighbours share a scale */
    int64_t code_step;             /* between neighbours */
    int64_t scale_step, zero_step; /* between blocks */
};

struct block_weights {
    const struct tensor *codes, *scales;
    const struct tensor *zero_points; /* floats, or codes of the same format; may be NULL */
    const struct tensor *groups;      /* if not NULL, the block of each index of the last axis */
    int format;                       /* for block_format_of */
    float zero_point;                 /* in place of absent ones */
    int rank;
    struct block_axis axes[MAX_RANK];
};

/* Sets the axes for codes, scales and zero points that are dense arrays of these shapes. An axis
 * that has one scale is one block; any other has blocks of `block` if it is `axis`, or else of 1.
 */
void block_weights_lay_out(struct block_weights *w, const struct shape *codes,
                           const struct shape *scales, const struct shape *zero_points, int axis,
                           int64_t block);

/* The weights that a valid DequantizeLinear makes of one of a node's inputs. It is described by the
 * attributes "quantize_axis" and "block_size". */
struct block_weights block_weights_dequantised(const struct node *n, int codes);

/* Refuses a block size other than a power of two from 16 to 2^30, as ONNX Runtime's operators do.
 */
bool require_block_size(int64_t block, struct error *err);

/* The format of unsigned integers of 2, 4 or 8 bits. */
bool unsigned_format(int64_t bits, int *format, struct error *err);

/* Refuses a group that has no scale. This reads data, so it is for each run. */
bool block_weights_check_groups(const struct block_weights *w, struct error *err);

/* Element `index` of scales or zero points: a code if `format` is not NULL. */
float block_parameter(const struct tensor *tensor, const struct block_format *format,
                      int64_t index);

static inline const struct block_format *zero_point_format(const struct block_weights *w)
{
    return w->zero_points && tensor_is_real(w->zero_points) ? NULL : block_format_of(w->format);
}

enum { BLOCK_RUN = 256 };

struct block_reader {
    struct block_weights weights;
    float values[MOST_CODES];
};

void block_reader_init(struct block_reader *reader, const struct block_weights *w);

/* From 1 to BLOCK_RUN weights along the last axis, unrounded. With `scale`, they must lie in one
 * block, whose scale is stored there and not applied. */
void block_read_run(const struct block_reader *reader, const int64_t *index, int64_t count,
                    double *weights, float *scale);

/* A product Y[rows, columns] = A[rows, depth] W, whose weights have the axes [columns, depth]. */
struct block_product_shape {
    struct block_weights weights;
    int64_t rows, columns, depth;
    /* If not 0, each so many of a row of A are first rounded to signed bytes, with one scale. It is
     * a multiple of 16 up to BLOCK_RUN, and they meet one block of integer weights. */
    int64_t input_block;
};

/* The accuracy_level that lets a product round its input. */
enum { ACCURACY_INT8 = 4 };

static inline bool op_multiplies_blocks(const struct op *op)
{
    return op == &op_matmul_nbits || op == &op_matmul_bnb4 || op == &op_dequantize_matmul;
}

/* For such an operator. Reads shapes and attributes only; A may still lack its shape. */
bool block_product_resolve(const struct node *n, struct block_product_shape *product,
                           struct error *err);

/* The input_block that such weights have with ACCURACY_INT8. */
int64_t input_block_for(const struct block_weights *w);

/* An input is stored as round(x * inverse), and stands for that times `step`. */
struct input_scale {
    float step, inverse;
};

/* For a block with this largest magnitude. One whose step would be subnormal counts as zeros. */
static inline struct input_scale input_scale_for(float largest)
{
    if (largest < INT8_MAX * FLT_MIN)
        return (struct input_scale){0};
    return (struct input_scale){largest / INT8_MAX, INT8_MAX / largest};
}

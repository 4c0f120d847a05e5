/* The jobs of the integer kernels, under the rules of ops/tuned/kernels/kernels.h.
 *
 * No intermediate result saturates. Operands are multiplied as "pairs" of centred values (widened
 * to 16 bits, with the zero point subtracted), or as "quads" of four bytes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Weights are packed in panels of [pair][PANEL_COLUMNS][2] or [quad][PANEL_COLUMNS][4]. Outside the
 * kernels, PANEL_COLUMNS is their table's `integer_columns`. */
enum { MOST_PANEL_COLUMNS = 32 };

/* How an instruction set multiplies quads. */
enum dot_product {
    DOT_SIGNED,         /* both operands are signed */
    DOT_UNSIGNED_INPUT, /* and signed weights */
    /* Either operand may be the unsigned one, and each pair of products must sum within 16 bits.
     * That holds for any weights if the two inputs sum to at most 256 (signed: 128 in magnitude).
     * The few pairs of activations that do not are handled separately, as outliers. */
    DOT_NARROW,
};

/* The per-column parameters of one panel. */
struct columns {
    int16_t zero_points[2 * MOST_PANEL_COLUMNS];
    float scales[MOST_PANEL_COLUMNS];
    int32_t bias[MOST_PANEL_COLUMNS];
};

/* Subtracts a zero point from rows of `count` elements. The results must fit 16 bits, or a byte
 * for centre_bytes. */
struct centre_job {
    const void *input;
    void *output;
    size_t rows, count;
    size_t input_step, output_step;
    int32_t zero_point;
};

/* The sums of some pixels for one panel. They wrap. */
struct panel_job {
    const int16_t *input;
    const uint32_t *origins; /* where each pixel's window starts in the input */
    /* Offsets from an origin: in a product, of each run of 2 * pairs adjacent terms; in a depthwise
     * layer, which has one run, of each term's PANEL_COLUMNS channels. */
    const uint32_t *offsets;
    size_t pixels, runs, pairs;
    bool odd;       /* the last term of each run is padding: it is read, but ignored */
    size_t columns; /* in use; the other columns' sums are undefined */
    const int8_t *weights;
    const int16_t *zero_points; /* of the weights, laid out like one pair of them */
    const int32_t *bias;        /* [PANEL_COLUMNS] */
    int16_t *centred;           /* room for the weights */
    int32_t *sums;              /* [pixels][PANEL_COLUMNS] */
};

/* A 3x3 depthwise window that slides along rows of the input itself, and reads PANEL_COLUMNS
 * elements at each pixel. The weights are in the order of sliding_tap. */
struct sliding_job {
    const struct panel_job *panel; /* for its weights and its sums */
    const void *input;             /* the panel's first channel in an image */
    size_t height, width, channels;
    ptrdiff_t top, left;  /* where the first window starts; padding counts as the zero point */
    size_t rows, columns; /* of the output */
    size_t row_stride, column_stride; /* the second is 1 or 2 */
    int16_t zero_point;
};

/* Pairs the first two rows by columns, so that one pair of inputs serves three windows. */
static inline size_t sliding_tap(size_t term)
{
    return (const uint8_t[]){0, 3, 1, 4, 2, 5, 7, 8, 6}[term];
}

/* Two adjacent inputs that were taken out of a row, and are multiplied in 16 bits. */
struct outlier {
    uint32_t sums_at, weights_at;
    int16_t inputs[2];
};

/* The windows of some pixels, as rows of bytes for quad_gemm. Quad q of pixel p is at
 * origins[p] + offsets[q]. Without `origins`, rows adjoin, as they must with DOT_NARROW. */
struct quad_rows {
    size_t pixels, depth; /* the depth is whole quads */
    bool is_signed;
    const uint8_t *bytes;
    const uint32_t *origins, *offsets;
    int32_t *totals; /* of each row, outliers included; NULL if they are not wanted */
    /* NULL, or a further zero point for each row, if the weights have none. With DOT_NARROW it is
     * subtracted as the row is staged, since that keeps outliers rare. */
    int32_t *zero_points;
    struct outlier *outliers; /* with room for every pair */
    size_t outlier_count;
};

/* Fills rows with the input less `offset`. Except with DOT_NARROW, that must fit a byte. */
struct stage_quads_job {
    const uint8_t *input; /* [pixels][depth] */
    bool input_is_signed;
    int32_t offset;
    uint8_t *output; /* the rows' bytes, with room for 2 * CACHE_LINE more */
    struct quad_rows *rows;
    size_t terms; /* of a row, without its padding */
};

/* Packs a row-major matrix into panels of quads, each followed by its columns' totals. */
struct pack_quads_job {
    const uint8_t *input;
    size_t terms, columns;
    uint8_t flip;   /* toggles these bits of each element */
    bool is_signed; /* once flipped */
    uint8_t *output;
};

/* As panel_job. Past `terms`, rows and weights are filled with zeros. quad_row takes one row, whose
 * quads adjoin, to bytes. Its columns may run on through many panels. */
struct quad_job {
    const struct quad_rows *rows; /* with totals, unless the weights' zero points are all 0 */
    int32_t zero_point;           /* of the rows */
    size_t terms, columns;
    const int8_t *weights; /* followed by the int32_t total of each column */
    const struct columns *parameters;
    int32_t *sums;
    int8_t *spare; /* with DOT_SIGNED, room for a copy of the weights */
    /* With one of these, `sums` is only scratch, and the results go to its output. */
    const struct requantize_job *to_bytes;
    const struct scale_sums_job *to_floats;
};

/* Some channels of a patch of a depthwise layer, from bytes to bytes. The kernel interleaves input
 * rows four at a time into *lines*, so that a quad is part of one column of a window.
 * quad_sliding keeps them in registers. It takes at most a vector of channels, and a 3x3 window
 * with a column stride of 1 or 2 and no column dilation. */
struct quad_depthwise_job {
    const uint8_t *input;     /* at the first channel, in the image's first pixel */
    const uint8_t *input_end; /* of the tensor */
    size_t height, width, channels;
    ptrdiff_t top, left;  /* where the first window starts */
    size_t rows, columns; /* of the output */
    size_t count;         /* of channels: all of them, or at most a vector of bytes */
    const struct line_layout *lines;
    uint8_t zero_point;
    bool is_signed;
    /* From the first panel on. Each is [kernel column][quad][PANEL_COLUMNS][4], then the totals. */
    const int8_t *weights;
    const struct columns *parameters;      /* the zero points must be 0 */
    const struct requantize_job *to_bytes; /* for the first pixel and channel; without scales */
    size_t output_row_step;
    void *scratch;
};

/* How the windows of a depthwise layer lie in its lines. A window that starts in row r of the patch
 * starts in line r / pitch, at byte r % pitch of each quad. */
struct line_layout {
    size_t kernel_rows, kernel_columns;
    size_t row_stride, column_stride;
    size_t row_dilation, column_dilation; /* only every row_dilation-th row counts as a row */
    size_t pitch;
};

/* How many lines some rows of the output read, and how many input columns some of its columns. */
static inline size_t lines_for(const struct line_layout *layout, size_t rows)
{
    const size_t last = (rows - 1) * layout->row_stride;
    return last / layout->pitch + (last % layout->pitch + layout->kernel_rows + 3) / 4;
}

static inline size_t line_columns(const struct line_layout *layout, size_t columns)
{
    return (columns - 1) * layout->column_stride +
           (layout->kernel_columns - 1) * layout->column_dilation + 1;
}

/* totals = before + sums, all [pixels][PANEL_COLUMNS] unless `before` has a step of 0. */
struct accumulate_job {
    const int32_t *sums;
    const double *before;
    double *totals;
    size_t pixels, before_step;
};

/* As requantize(), for sums of [pixels][PANEL_COLUMNS]. */
struct requantize_job {
    const void *sums;    /* int32_t, or double for the wide kernel */
    const float *scales; /* [PANEL_COLUMNS], finite */
    size_t pixels, columns;
    void *output;
    size_t output_step, element_size;
    bool is_unsigned;
    bool is_small;                 /* every sum times its scale fits 32 bits */
    int32_t zero_point, low, high; /* low <= high */
};

struct unary_job;

/* Turns sums of [pixels][PANEL_COLUMNS] into floats, through scales, an epilogue and an activation.
 * It may write over them. */
struct scale_sums_job {
    void *sums;
    size_t pixels, columns;
    const float *scales;
    bool scales_vary;        /* otherwise there is one */
    const float *row_scales; /* NULL, or a factor of the scales for each pixel */
    const float *bias, *residual;
    float low, high;
    void (*activation)(const struct unary_job *job); /* or NULL */
    float alpha, beta;
    float *output;
    size_t output_step; /* also the residual's */
};

/* Arithmetic on the real values of centred operands, in double, clamped and rounded to fp32. */
struct arithmetic_job {
    const int16_t *a, *b; /* these and the output have room for a multiple of CACHE_LINE */
    float *output;
    size_t count;
    double a_scale, b_scale;
    float low, high;
};

/* integer_add or integer_multiply of stored bytes, and then quantisation to bytes. The result, in
 * quantisation steps, is estimated in fp32, and computed exactly only near a rounding tie. */
struct byte_arithmetic_job {
    const uint8_t *a, *b;
    bool are_signed;
    int32_t a_zero_point, b_zero_point;
    double a_scale, b_scale;
    float output_scale;
    float doubt; /* the estimate's error bound, in quantisation steps */
    uint8_t *output;
    size_t count;
    bool is_unsigned;
    int32_t zero_point, low, high; /* low <= high */
};

/* Quantises estimates to bytes, and lists those that are too near a rounding tie to be trusted.
 * An estimate is input * factor / divisor steps, and is not NaN. */
struct estimates_job {
    const float *input;
    const float *other; /* if not NULL, the input is first blended with it */
    float shares[2];
    size_t count;
    float factor, divisor;
    float doubt, relative_doubt; /* the error bound, in steps and as a share of the estimate */
    uint8_t *output;
    bool is_unsigned;
    int32_t zero_point;
    uint32_t *doubtful; /* indices, in rising order; with room for all */
    size_t *doubtful_count;
};

/* Two pixels of a row, and their shares in linear interpolation. */
struct pixel_blend {
    size_t pixels[2];
    double shares[2];
};

/* Interpolates a row of centred pixels in fp32. Both sides have room for CACHE_LINE more. */
struct blend_pixels_job {
    const int16_t *input;
    const struct pixel_blend *blends; /* for each pixel of the output */
    size_t pixels, channels;
    float *output;
};

/* output[i] = table[input[i]], which may be in place. */
struct look_up_job {
    const uint8_t *input, *table;
    uint8_t *output;
    size_t count;
};

/* For each channel of some evenly spaced windows that are not empty, the real value of the sum or
 * maximum, divided in double and rounded to fp32. A sum must fit 32 bits. byte_maximum gives the
 * largest stored byte instead. */
struct window_job {
    const void *input;
    void *output; /* [pixels][channels] */
    size_t height, width, channels;
    size_t row_step, column_step;
    size_t pixels, pixel_step;
    bool maximum, is_signed;
    int32_t zero_point;
    double scale, divisor;
};

/* Widens [*low, *high] to hold every number; NaN takes no part. */
struct extremes_job {
    const float *input;
    size_t count;
    float *low, *high;
};

#define FOR_EACH_INTEGER_KERNEL(X)                                                                 \
    X(centre_u8, centre_job)                                                                       \
    X(centre_i8, centre_job)                                                                       \
    X(centre_16, centre_job)                                                                       \
    X(centre_bytes, centre_job)                                                                    \
    X(accumulate, accumulate_job)                                                                  \
    X(copy_sums, requantize_job)                                                                   \
    X(scale_sums, scale_sums_job)                                                                  \
    X(requantize_8, requantize_job)                                                                \
    X(requantize_wide, requantize_job)                                                             \
    X(integer_add, arithmetic_job)                                                                 \
    X(byte_sum, byte_arithmetic_job)                                                               \
    X(byte_product, byte_arithmetic_job)                                                           \
    X(byte_maximum, window_job)                                                                    \
    X(round_estimates, estimates_job)                                                              \
    X(blend_pixels, blend_pixels_job)                                                              \
    X(look_up, look_up_job)                                                                        \
    X(integer_multiply, arithmetic_job)                                                            \
    X(integer_prelu, arithmetic_job)                                                               \
    X(window_u8, window_job)                                                                       \
    X(window_i8, window_job)                                                                       \
    X(window_i16, window_job)                                                                      \
    X(extremes, extremes_job)                                                                      \
    X(cast_i32, convert_job)                                                                       \
    X(transpose_8, transpose_job)                                                                  \
    X(transpose_16, transpose_job)

#define FOR_EACH_DOT_KERNEL(X)                                                                     \
    X(integer_gemm, panel_job)                                                                     \
    X(integer_depthwise, panel_job)                                                                \
    X(sliding_u8, sliding_job)                                                                     \
    X(sliding_i8, sliding_job)                                                                     \
    X(sliding_i16, sliding_job)                                                                    \
    X(stage_quads, stage_quads_job)                                                                \
    X(pack_quads, pack_quads_job)                                                                  \
    X(block_gemm, block_job)                                                                       \
    X(quad_row, quad_job)                                                                          \
    X(quad_gemm, quad_job)                                                                         \
    FOR_EACH_FAST_DOT_KERNEL(X)

/* These are NULL unless one instruction multiplies quads. */
#define FOR_EACH_FAST_DOT_KERNEL(X)                                                                \
    X(quad_depthwise, quad_depthwise_job) X(quad_sliding, quad_depthwise_job)

typedef void requantize_kernel(const struct requantize_job *job);
typedef void sliding_kernel(const struct sliding_job *job);
typedef void centre_kernel(const struct centre_job *job);
typedef void panel_kernel(const struct panel_job *job);
typedef void arithmetic_kernel(const struct arithmetic_job *job);
typedef void byte_arithmetic_kernel(const struct byte_arithmetic_job *job);
typedef void quad_depthwise_kernel(const struct quad_depthwise_job *job);
typedef void window_kernel(const struct window_job *job);

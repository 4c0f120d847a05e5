/* The kernels: inner loops that know no tensors, compiled once for each instruction set.
 * A kernel takes one job. Steps count elements. Nothing needs more than an element's alignment,
 * and no kernel touches a byte outside what its job describes. Unary and binary kernels and
 * softmax may write over an input of the same layout. The kernels for matrix products, strips,
 * depthwise blocks, pools, rows and transposes poll the checkpoint; other jobs must be short. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "ops/polled.h"
#include "ops/tuned/integer/kernels/jobs.h"

/* checkpoint_poll for vectorised multiply-adds, counting 64 as one unit of work. */
static inline void poll_products(size_t multiply_adds)
{
    checkpoint_poll((int64_t)(multiply_adds / 64) + 1);
}

/* Elements that a loop may stream between two polls. */
enum { POLL_ELEMENTS = 1 << 16 };

/* The rounding error of a running sum grows with its length. One with more terms than this, which
 * is a 3x3 window of 512 channels, is made in parts that are added up in double. */
enum { LONGEST_SUM = 4608, SUM_PART = 256 };

/* The bf16 kernels multiply *pairs*: two neighbouring terms of a sum, in the room of one float.
 * Their jobs point at pairs as if they were floats, and count depths and input steps in them. */

/* How a result is stored. Only the bf16 kernels take the last two, which may flush subnormals. */
enum result_form {
    RESULT_FP32,
    RESULT_ROUNDED, /* to bf16's precision, in a float */
    RESULT_BF16,    /* every count and step of columns must be even */
};

static inline float *result_at(float *result, size_t offset, enum result_form form)
{
    return result + (form == RESULT_BF16 ? offset / 2 : offset);
}

/* The epilogue, applied while sums are in registers. */
struct kernel_epilogue {
    const float *bias;     /* one for each column, or NULL */
    const float *residual; /* laid out like the output, or NULL */
    float low, high;       /* infinite where there is no bound */
    enum result_form form;
};

/* The epilogue with its bias advanced by `column` and its residual by `offset`. */
static inline struct kernel_epilogue epilogue_at(struct kernel_epilogue epilogue, size_t column,
                                                 size_t offset)
{
    epilogue.bias = epilogue.bias ? epilogue.bias + column : NULL;
    epilogue.residual = epilogue.residual ? epilogue.residual + offset : NULL;
    return epilogue;
}

#include "ops/tuned/kernels/block_jobs.h"

/* Memory to prefetch for the next job. Two streams, `apart` bytes from each other, load faster than
 * one. Each advances `step` bytes for every PREFETCH_PERIOD terms of a sum. */
struct lookahead {
    uintptr_t next; /* it may run past the end of what is allocated */
    size_t step, apart;
};
enum { PREFETCH_PERIOD = 4 };

/* A few rows of a matrix product. A row of A is `runs` stretches of `depth` elements, which lets a
 * convolution read its input in place. B is in panels of [runs * depth][panel_width]. */
struct gemm_job {
    size_t rows; /* at most tile_rows */
    size_t columns, runs, depth;
    const float *const *a; /* [rows][runs] */
    const void *b;
    float *c;
    size_t c_step;
    struct kernel_epilogue epilogue;
    struct lookahead lookahead;
    size_t panel_rows; /* if not 0, a panel has this many rows, of which the job takes the first */
};

/* Any number of pixels of a convolution, whose windows are evenly spaced and need no padding.
 * strip_dots is for very few columns, and takes its weights as [columns][runs * depth]. */
struct strip_job {
    size_t pixels, columns, runs, depth; /* each at least 1; a window is runs of `depth` elements */
    const float *input;
    size_t input_step;
    const uint32_t *offsets; /* of each run within a window */
    const float *weights;    /* panels of [runs * depth][panel_width] */
    size_t cold_weights;     /* how many elements of `weights` are worth prefetching */
    float *output;
    size_t output_step;
    struct kernel_epilogue epilogue;
    size_t residual_columns; /* also its step; later columns have no residual */
};

/* Whole rows of a depthwise convolution with a square window, for one panel of channels. Rows
 * go faster in pairs. */
enum { SLIDE_LARGEST = 7, SLIDE_PAIR = 2 };
struct slide_job {
    const float *const *rows;  /* of the input, from the first window's top; NULL for padding */
    const float *zeros;        /* as long as a row */
    size_t offset, input_step; /* from a row's start to its first channel, and between pixels */
    size_t width, pad;         /* of the input, and the padding before it */
    size_t height, pixels;     /* of the output */
    size_t channels;
    const float *weights; /* [taps][panel_width] */
    float *output;
    size_t output_step;              /* between pixels; rows adjoin */
    struct kernel_epilogue epilogue; /* without a residual */
};

/* Blocks of neighbouring pixels of a depthwise convolution with any window. */
struct depthwise_job {
    size_t pixels; /* in a block; at most tile_rows */
    size_t channels, taps;
    const float *const *inputs; /* [pixels][taps], for the first block */
    size_t blocks, block_step;  /* each further block reads this much further on */
    const float *weights;       /* panels of [taps][panel_width] */
    size_t panel_step;
    float *output;
    struct kernel_epilogue epilogue;
};

/* Some pixels of a convolution whose groups each have `group` inputs and outputs, a number that
 * divides the channels of a vector. A tap has `group` rows of weights. In row r, the lane whose
 * first input is i has the weights for output i ^ r. Rows come in sets of GROUPED_ROWS, or all in
 * one. */
enum { GROUPED_ROWS = 4 };
struct grouped_job {
    size_t pixels, channels, group, taps;
    const float *const *inputs; /* [pixels][taps] */
    const float *weights;       /* [vector][set][tap][row][lane] */
    float *output;
    struct kernel_epilogue epilogue;
};

/* Winograd's F(4x4, 3x3) turns a patch of 6x6 inputs into 4x4 outputs with one product at each of
 * 36 points. Channels go through it in chunks. */
enum {
    WINOGRAD_OUTPUTS = 4,
    WINOGRAD_INPUTS = 6,
    WINOGRAD_POINTS = WINOGRAD_INPUTS * WINOGRAD_INPUTS,
    WINOGRAD_CHUNK = 32,
};

/* Every output of a patch has a rounding error proportional to the whole patch, so the patch must
 * not be much larger in magnitude than any output's own window. A pixel's energy is the sum of its
 * channels' squares, each times a gain. The patch's energy uses `most_gains`. Anchors are pixels
 * chosen so that every window contains one; their energy uses `least_gains`. */
enum { WINOGRAD_ANCHORS = 4 };

struct winograd_input_job {
    const float *const *pixels; /* the 36 of one patch */
    const float *anchors[WINOGRAD_ANCHORS];
    const float *most_gains, *least_gains;
    float *patch_energy, *anchor_energy; /* results; the second is that of the weakest anchor */
    size_t channels;
    float *points; /* this patch's start in [chunk][point][patch][WINOGRAD_CHUNK] */
    size_t point_step;
};

/* All patches against one panel of a 3x3 convolution's ordinary packed weights. */
struct winograd_multiply_job {
    size_t patches, channels;
    size_t columns; /* in use in the panel; the other columns' sums are undefined */
    const float *points;
    size_t point_step;
    const void *weights; /* [9][channels][panel_width] */
    bool more_weights;   /* whether another panel follows, to be fetched meanwhile */
    float *work;         /* room for [WINOGRAD_INPUTS][WINOGRAD_CHUNK + 1][panel_width] */
    float *sums;         /* [point][patch][panel_width] */
    size_t sum_step;     /* between points */
};

struct winograd_output_job {
    const float *sums; /* this patch's start in winograd_multiply_job.sums */
    size_t sum_step;
    size_t height, width; /* the part of the patch that is inside the image */
    size_t columns;       /* at most panel_width */
    float *output;
    size_t row_step, pixel_step;
    struct kernel_epilogue epilogue;
    bool *flushed; /* set if a subnormal of the residual was lost; never cleared */
};

/* For each of `pixels` outputs, reduces a rectangle of pixels channel by channel. */
struct pool_job {
    const float *input;
    size_t height, width; /* at least 1 */
    size_t row_step, column_step;
    size_t channels;
    size_t pixels, pixel_step;
    double divisor; /* of a sum */
    float *output;
    size_t more_slices, slice_step; /* the rectangles after the first, in a volume */
};

/* For each channel of some adjacent pixels, the sum and the sum of squares of the differences from
 * the first pixel. */
struct moments_job {
    const float *input;
    size_t pixels, channels;
    float *sums, *squares;
};

/* (input - centre) * scale + shift, each of which has an element for each channel. */
struct rescale_job {
    const float *input;
    size_t pixels, channels;
    const float *centre, *scale, *shift;
    float low, high;
    float *output;
};

/* Adds evenly spaced pixels to others, or copies them there. */
struct scatter_job {
    const float *input;
    float *output;
    size_t pixels, channels;
    size_t input_step, output_step;
    bool adds;
};

/* Where a channels_job reads each pixel. */
struct channel_source {
    const void *data;
    size_t step;
    /* For each lane of the output, which lane of a vector at `data` it gets, or -1 if it is another
     * source's. NULL for a plain run. */
    const int8_t *lanes;
};

/* For each pixel, copies a run of at least a vector, or picks one vector from several sources. */
struct channels_job {
    const struct channel_source *sources;
    size_t source_count, pixels, count;
    size_t element_size; /* 1, 2 or 4 bytes */
    void *output;
    size_t output_step;
    const float *scale;              /* a factor for each channel, or NULL */
    struct kernel_epilogue epilogue; /* only after a scale, and without a residual */
};

/* Two offsets into the input, and their interpolation weights. */
struct blend {
    size_t at[2];
    float shares[2];
};

/* A row of bilinear interpolation. */
struct bilinear_job {
    const float *input;
    struct blend rows;
    const struct blend *columns; /* for each pixel */
    size_t pixels, channels;
    float *output;
};

/* `alpha` and `beta` are the operator's parameters. */
struct unary_job {
    const float *input;
    float *output;
    size_t count;
    float alpha, beta;
};

struct operand {
    const float *data;
    bool varies; /* along a row; otherwise one element stands for the row */
    size_t row_step;
};

struct binary_job {
    struct operand a, b;
    size_t rows, count;
    float *output;
    struct kernel_epilogue epilogue; /* without a bias */
};

/* Work along each of some adjacent rows of at least one element. */
struct rows_job {
    const float *input;
    float *output;
    size_t rows, length;
    const float *scale, *bias; /* of a normalisation; the bias may be NULL */
    float epsilon;
    double divisor; /* of a sum */
};

/* QuantizeRows, for adjacent rows of at least one element. */
struct quantize_rows_job {
    const float *input;
    uint8_t *output;
    float *scales;
    uint8_t *zero_points;
    size_t rows, length;
};

/* Turns rows of attention scores into weights, in place: softmax(scale * x + bias). It reads and
 * writes whole vectors. softmax_pairs leaves a row's weights at its start, as pairs. */
struct softmax_scores_job {
    float *scores;
    size_t rows, length, step;
    size_t first_seen; /* the keys that the first row sees; each later row sees one more */
    float scale;
    const uint8_t *mask; /* or NULL; where it is `masked_if`, `fill` takes the place of scale * x */
    const float *bias;   /* or NULL */
    size_t mask_step, bias_step;
    float fill;
    bool masked_if;
    bool zero_if_masked; /* a row that is all minus infinity gets zeros, and not NaN */
    bool nan_to_zero;    /* so does any row that would be NaN */
};

/* output[column][row] = input[row][column], for any elements of four bytes. */
struct transpose_job {
    const void *input;
    void *output;
    size_t rows, columns;
    size_t input_step, output_step;
};

/* Changes the type of each element. */
struct convert_job {
    const void *input;
    void *output;
    size_t count;
    const float *scales; /* of a quantised side */
    const int32_t *zero_points;
    bool per_element; /* otherwise there is one scale and one zero point */
    /* Dequantise so that narrowing the result gives what rounding only once would. */
    bool for_narrowing;
};

/* Rounds rows of floats to bf16, and flushes subnormals. Steps count floats and pairs.
 * - round_rows keeps them as floats. It and pair_rows may write over their input.
 * - pair_rows pairs neighbours in a row. The last of an odd count is paired with zero.
 * - zip_rows pairs each row with the next, and the last of an odd number with zeros.
 * - zip_bf16_rows does that to rows that are in bf16 already, whose step counts elements. */
struct rounding_job {
    const void *input;
    float *output;
    size_t rows, count;
    size_t input_step, output_step;
};

/* Every kernel, as X(name, job). A level that only adds dot products to the one below it has its
 * own DOT kernels, and shares the rest. */
#define FOR_EACH_KERNEL(X) FOR_EACH_SHARED_KERNEL(X) FOR_EACH_DOT_KERNEL(X) FOR_EACH_BF16_KERNEL(X)
#define FOR_EACH_SHARED_KERNEL(X) FOR_EACH_FLOAT_KERNEL(X) FOR_EACH_INTEGER_KERNEL(X)
#define FOR_EACH_FLOAT_KERNEL(X)                                                                   \
    X(gemm_f32, gemm_job)                                                                          \
    X(gemm_f16, gemm_job)                                                                          \
    X(gemm_bf16, gemm_job)                                                                         \
    X(decode_blocks, block_job)                                                                    \
    X(block_row, block_job)                                                                        \
    X(round_blocks, round_blocks_job)                                                              \
    X(depthwise, depthwise_job)                                                                    \
    X(slide_3_by_1, slide_job)                                                                     \
    X(slide_3_by_2, slide_job)                                                                     \
    X(slide_5_by_1, slide_job)                                                                     \
    X(slide_5_by_2, slide_job)                                                                     \
    X(slide_7_by_1, slide_job)                                                                     \
    X(grouped, grouped_job)                                                                        \
    X(channels, channels_job)                                                                      \
    X(strip, strip_job)                                                                            \
    X(strip_dots, strip_job)                                                                       \
    X(winograd_input, winograd_input_job)                                                          \
    X(winograd_multiply_f32, winograd_multiply_job)                                                \
    X(winograd_multiply_f16, winograd_multiply_job)                                                \
    X(winograd_multiply_bf16, winograd_multiply_job)                                               \
    X(winograd_output, winograd_output_job)                                                        \
    X(moments, moments_job)                                                                        \
    X(scatter_pixels, scatter_job)                                                                 \
    X(rescale, rescale_job)                                                                        \
    X(bilinear, bilinear_job)                                                                      \
    X(pool_max, pool_job)                                                                          \
    X(pool_sum, pool_job)                                                                          \
    X(absolute, unary_job)                                                                         \
    X(arc_cosine, unary_job)                                                                       \
    X(arc_sine, unary_job)                                                                         \
    X(arc_tangent, unary_job)                                                                      \
    X(celu, unary_job)                                                                             \
    X(clamp, unary_job)                                                                            \
    X(cosine, unary_job)                                                                           \
    X(cube, unary_job)                                                                             \
    X(elu, unary_job)                                                                              \
    X(error_function, unary_job)                                                                   \
    X(exponential, unary_job)                                                                      \
    X(gelu, unary_job)                                                                             \
    X(gelu_tanh, unary_job)                                                                        \
    X(hard_sigmoid, unary_job)                                                                     \
    X(hard_swish, unary_job)                                                                       \
    X(hyperbolic_tangent, unary_job)                                                               \
    X(leaky_relu, unary_job)                                                                       \
    X(logarithm, unary_job)                                                                        \
    X(mish, unary_job)                                                                             \
    X(negate, unary_job)                                                                           \
    X(reciprocal, unary_job)                                                                       \
    X(selu, unary_job)                                                                             \
    X(sigmoid, unary_job)                                                                          \
    X(sine, unary_job)                                                                             \
    X(softplus, unary_job)                                                                         \
    X(softsign, unary_job)                                                                         \
    X(square, unary_job)                                                                           \
    X(square_root, unary_job)                                                                      \
    X(swish, unary_job)                                                                            \
    X(thresholded_relu, unary_job)                                                                 \
    X(add, binary_job)                                                                             \
    X(subtract, binary_job)                                                                        \
    X(multiply, binary_job)                                                                        \
    X(divide, binary_job)                                                                          \
    X(maximum, binary_job)                                                                         \
    X(minimum, binary_job)                                                                         \
    X(prelu, binary_job)                                                                           \
    X(softmax, rows_job)                                                                           \
    X(log_softmax, rows_job)                                                                       \
    X(layer_norm, rows_job)                                                                        \
    X(rms_norm, rows_job)                                                                          \
    X(softmax_scores, softmax_scores_job)                                                          \
    X(row_maximum, rows_job)                                                                       \
    X(row_minimum, rows_job)                                                                       \
    X(row_sum, rows_job)                                                                           \
    X(transpose, transpose_job)                                                                    \
    X(widen_f16, convert_job)                                                                      \
    X(widen_bf16, convert_job)                                                                     \
    X(narrow_f16, convert_job)                                                                     \
    X(narrow_bf16, convert_job)                                                                    \
    X(dequantize_u8, convert_job)                                                                  \
    X(dequantize_i8, convert_job)                                                                  \
    X(dequantize_i16, convert_job)                                                                 \
    X(quantize_rows, quantize_rows_job)                                                            \
    X(quantize_u8, convert_job)                                                                    \
    X(quantize_i8, convert_job)                                                                    \
    X(quantize_i16, convert_job)

/* These are NULL unless the processor multiplies bf16. */
#define FOR_EACH_BF16_KERNEL(X)                                                                    \
    X(gemm_pairs, gemm_job)                                                                        \
    X(grouped_pairs, grouped_job)                                                                  \
    X(strip_pairs, strip_job)                                                                      \
    X(softmax_pairs, softmax_scores_job)                                                           \
    X(pool_max_pairs, pool_job)                                                                    \
    X(round_rows, rounding_job)                                                                    \
    X(pair_rows, rounding_job)                                                                     \
    X(zip_rows, rounding_job)                                                                      \
    X(zip_bf16_rows, rounding_job)

typedef void rounding_kernel(const struct rounding_job *job);
typedef void gemm_kernel(const struct gemm_job *job);
typedef void winograd_multiply_kernel(const struct winograd_multiply_job *job);
typedef void slide_kernel(const struct slide_job *job);
typedef void pool_kernel(const struct pool_job *job);
typedef void unary_kernel(const struct unary_job *job);
typedef void binary_kernel(const struct binary_job *job);
typedef void rows_kernel(const struct rows_job *job);
typedef void convert_kernel(const struct convert_job *job);

/* The kernels of one instruction set. */
struct kernels {
    const char *isa;
    size_t tile_rows, panel_width; /* the sums that fit in registers */
    size_t double_tile_rows;       /* if not 0, gemm takes two panels at once with this many */
    size_t integer_columns;        /* of a panel of integer weights */
    enum dot_product dot_product;
#define KERNEL_FIELD(name, job)                                                                    \
    void (*name)(const struct job *); /* NOLINT(*-macro-parentheses)                               \
                                       */
    FOR_EACH_KERNEL(KERNEL_FIELD)
#undef KERNEL_FIELD
};

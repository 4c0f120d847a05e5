/* A layer of integer products, always treated as a convolution: a matrix is a one-row image under a
 * 1x1 window. A block of input pixels is staged, then multiplied by each panel in turn. */
#pragma once

#include "ops/nn/matmul.h"
#include "ops/tuned/elementwise/activation.h"
#include "ops/tuned/integer/panels.h"
#include "ops/tuned/integer/patches.h"
#include "ops/tuned/integer/phases.h"

enum {
    MOST_TERMS = 1 << 16,         /* in one sum, padding included */
    MOST_PANELS = 1 << 17,        /* each has a record in the plan */
    MOST_CENTRED_TERMS = 1 << 15, /* of a panel at once, so that they fit tile scratch */
};

enum ending {
    ENDING_RAW,    /* the output is the sums, which wrap */
    ENDING_FLOATS, /* those are scaled, and go through an epilogue of floats */
    ENDING_BYTES,  /* the sums fit 32 bits, and are requantised to bytes */
    ENDING_WIDE,   /* 32-bit partial sums are added up in doubles */
};

struct integer_layer {
    /* Filled in by the caller of layer_prepare. */
    const struct kernels *kernels;
    struct image image;
    struct panels panels; /* only its layout, as if for pairs; no width or form yet */
    size_t groups;        /* each has a matrix of the layout; 1 if depthwise */
    size_t multiplier;    /* 0 unless depthwise, when the layout has one channel */
    bool batched;         /* each image has the operands that `shape` gives it */
    bool transposed;      /* the window is ConvTranspose's */
    struct matmul shape;
    struct activation activation;
    struct phase_copy phase_copy; /* if the layout has phases */

    enum ending ending;
    requantize_kernel *end;
    size_t part_pairs;              /* the most pairs that a 32-bit sum can take */
    struct requantize_job epilogue; /* without its data */
    const struct columns *columns;  /* [group][panel]; NULL if they are made for each request */
    const double *wide_bias;        /* [group][panel][column] */
    size_t columns_at;              /* in descriptor scratch */
    const float *real_scales, *real_bias; /* of each channel, from quantised operands to floats */
    bool needs_totals; /* of the rows of quads: the weights' zero points may not be 0 */

    tile_fn *tile; /* its context is a layer_call */
    size_t pixel_tiles, panel_tiles;
    struct patches patches;
    const uint32_t *offsets; /* of each run of pairs, or of each quad */
    quad_depthwise_kernel *line_kernel;
    struct line_layout lines;
    size_t line_channels, line_rows, line_columns; /* the most in one quad_depthwise_job */
};

/* Whether the weights' zero points are known to be in the middle of their type's range. */
bool has_symmetric_weights(const struct node *n);

/* Whether a product of plain integers has more than one zero point for its input. */
bool has_row_zero_points(const struct node *n);

/* `bias` is NULL, or constant with one element or one for each output channel. */
bool layer_prepare(struct integer_layer *layer, const struct tensor *bias,
                   struct preparation *preparation, const struct node *n, struct workload *workload,
                   struct error *err);

/* The workload's `run`. */
bool layer_run(const void *state, const struct descriptor *d, struct error *err);

/* Output pixels in the whole batch. */
static inline size_t layer_pixels(const struct integer_layer *layer)
{
    return layer->image.batch * layer->image.y.output * layer->image.x.output;
}

static inline size_t layer_panels(const struct integer_layer *layer)
{
    return layer->groups * layout_panels(&layer->panels.layout);
}

/* Sets the weights' zero points in all of a layer's columns. */
void layer_zero_points(const struct integer_layer *layer, const struct node *n,
                       struct columns *columns);

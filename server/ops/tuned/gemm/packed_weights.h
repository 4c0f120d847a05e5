/* The right-hand side of a product, packed in panels. A constant is packed once and shared; any
 * other is packed into descriptor scratch for each request. */
#pragma once

#include "ops/tuned/conv/summary.h"
#include "ops/tuned/family.h"

enum { WEIGHTS_INPUT = 1 };

/* Packed, the weights are [matrices][panels][taps][depth][panel_width], in their own type and
 * with zeros past the last column. */
struct weights_layout {
    size_t matrices, columns, taps, depth;
    /* Each matrix is stored as [depth][columns] with one tap, and not as [columns][depth][taps]. */
    bool columns_last;
    bool has_summary; /* a weights_summary is stored after a constant's panels */
    bool paired;      /* they are packed in bf16, and each element is a pair along the depth */
    /* If not 0, the columns are stored last as [channel][tap], with this many taps, and are packed
     * as [tap][channel]. */
    size_t column_taps;
};

/* Weights that stay in blocks of codes are a struct block_panels in place of panels. Their product
 * takes rows of floats, or rounded rows, which it counts as if they were floats. */
enum coding { NOT_CODED, CODED_FOR_FLOATS, CODED_FOR_BYTES };

struct weights {
    const struct kernels *kernels;
    struct weights_layout layout;
    int input;
    enum dtype type;
    enum coding coding;
    size_t panels;                         /* in a matrix */
    size_t panel_size;                     /* in elements */
    const void *packed;                    /* NULL unless they are constant */
    const struct weights_summary *summary; /* NULL unless they are constant and have one */
    size_t scratch_at, tiles;
};

/* unless_fp32 for a node whose weights may also have a 16-bit type. */
const char *unless_fp32_with_weights(const struct node *n);

bool weights_prepare(struct weights *weights, const struct kernels *kernels,
                     struct weights_layout layout, struct preparation *preparation,
                     const struct node *n, struct workload *workload, struct error *err);

/* The same for weights in another input than WEIGHTS_INPUT. */
bool weights_prepare_from(int input, struct weights *weights, const struct kernels *kernels,
                          struct weights_layout layout, struct preparation *preparation,
                          const struct node *n, struct workload *workload, struct error *err);

/* The packed weights of one request. */
const void *weights_get(const struct weights *weights, const struct descriptor *d);

static inline size_t weights_panel_bytes(const struct weights *weights)
{
    return weights->panel_size *
           (weights->layout.paired ? sizeof(float) : dtype_size(weights->type));
}

/* Whether they are 16 bits wide, for a kernel that multiplies floats. */
static inline bool weights_are_narrow(const struct weights *weights)
{
    return weights->type != DT_F32 && !weights->layout.paired;
}

/* The depth of a tap in a panel. */
static inline size_t packed_depth(const struct weights_layout *layout)
{
    return layout->paired ? divide_up(layout->depth, 2) : layout->depth;
}

/* Converts some panels of 16-bit weights to fp32. */
void weights_widen(const struct weights *weights, const void *panels, size_t count, float *wide);

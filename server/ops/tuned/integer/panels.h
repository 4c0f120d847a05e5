/* 8-bit weights packed in panels. Zero points are not subtracted, so that one packing serves
 * whatever zero points a request brings. */
#pragma once

#include "ops/tuned/family.h"

enum panel_form {
    PANEL_PAIRS,
    PANEL_SLIDING, /* pairs, in the order of sliding_tap */
    PANEL_QUADS,   /* followed by the total of each column */
    PANEL_UNSIGNED_QUADS,
    PANEL_LINES, /* quads, with a run for each column of a depthwise kernel */
};

/* The outputs of a ConvTranspose that lie a stride apart meet the same taps, and make a *phase*.
 * The layer is an ordinary convolution with a smaller window, and a column for each phase and
 * channel. These are its own kernel's sizes and its strides. */
struct phases {
    uint16_t rows, columns, row_stride, column_stride;
};

/* The source is [matrix][column][channel][tap], or [matrix][channel][column][tap] with
 * `columns_last`. A panel's terms go by tap and then by channel, in runs that are filled up to
 * whole pairs or quads. */
struct panel_layout {
    size_t matrices, columns, channels, taps;
    size_t runs; /* divides `taps` */
    bool columns_last;
    size_t width; /* the columns of a panel */
    enum panel_form form;
    size_t fold; /* if above 1, a single panel repeats the source's columns this many times */
    /* If above 1, each matrix has this many of the source's along its diagonal, and zeros
     * elsewhere. The sizes above are those of the merged matrices. */
    size_t merged;
    struct phases phases; /* zeroed, unless a ConvTranspose is split into them */
};

static inline bool layout_has_quads(const struct panel_layout *layout)
{
    return layout->form != PANEL_PAIRS && layout->form != PANEL_SLIDING;
}

/* The source tap that is stored at an index in a panel. */
static inline size_t layout_tap(const struct panel_layout *layout, size_t place)
{
    if (layout->form == PANEL_LINES) {
        const size_t rows = layout->taps / layout->runs;
        return place % rows * layout->runs + place / rows;
    }
    return layout->form == PANEL_SLIDING ? sliding_tap(place) : place;
}

static inline size_t layout_run_terms(const struct panel_layout *layout)
{
    return layout->taps / layout->runs * layout->channels;
}

/* The terms of a column, padding included. */
static inline size_t layout_depth(const struct panel_layout *layout)
{
    return layout->runs * round_up(layout_run_terms(layout), layout_has_quads(layout) ? 4 : 2);
}

static inline size_t layout_panel_size(const struct panel_layout *layout)
{
    return (layout_depth(layout) + (layout_has_quads(layout) ? sizeof(int32_t) : 0)) *
           layout->width;
}

/* The number of panels in one matrix. */
static inline size_t layout_panels(const struct panel_layout *layout)
{
    return divide_up(layout->columns, layout->width);
}

/* What packing subtracts from each weight, and so must be subtracted from its zero point. */
static inline int32_t layout_shift(const struct panel_layout *layout, enum dtype type)
{
    return (type == DT_U8 ? 128 : 0) - (layout->form == PANEL_UNSIGNED_QUADS ? 128 : 0);
}

struct panels {
    struct panel_layout layout;
    const int8_t *packed;     /* NULL if the weights come with the request */
    size_t scratch_at, tiles; /* for packing those */
};

/* Packs input 1 of a node. The caller sets `panels->layout` first. */
bool panels_prepare(struct panels *panels, struct preparation *preparation, const struct node *n,
                    struct workload *workload, struct error *err);
const int8_t *panels_get(const struct panels *panels, const struct kernels *kernels,
                         const struct descriptor *d);

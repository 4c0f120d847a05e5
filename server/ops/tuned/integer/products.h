/* An integer layer's ways of multiplying, by pairs, by quads and by lines, and what they share. */
#pragma once

#include "ops/tuned/integer/layer.h"

/* One run of a layer. */
struct layer_call {
    const struct integer_layer *layer;
    const struct tensor *input;
    int32_t zero_point;             /* of the input */
    const uint8_t *row_zero_points; /* NULL, or one for each pixel in its place */
    const int8_t *weights;
    const struct columns *columns;
    char *output;
    struct scale_sums_job to_floats; /* with ENDING_FLOATS: for the first pixel and channel */
};

/* The operands of one image of the output. */
struct image_operands {
    const uint8_t *image;
    const int8_t *weights;
};

struct image_operands layer_operands(const struct layer_call *call, size_t image);

struct panel_place {
    size_t index; /* among the panels of all groups */
    size_t group;
    size_t column, columns; /* in its group */
};

struct panel_place panel_place(const struct integer_layer *layer, size_t index);

/* A panel's requantize_job, with `sums` unset. `pixels` are counted over the whole batch. */
struct requantize_job layer_ending(const struct layer_call *call, const struct panel_place *place,
                                   struct range pixels);

/* Likewise for ENDING_FLOATS. */
struct scale_sums_job layer_float_ending(const struct layer_call *call,
                                         const struct panel_place *place, struct range pixels);

/* Turns a panel's sums into outputs, and may write over them. */
void layer_apply_epilogue(const struct layer_call *call, const struct panel_place *place,
                          void *sums, struct range pixels);

static inline void *scratch_take(char **scratch, size_t bytes)
{
    void *taken = *scratch;
    *scratch += round_up(bytes, CACHE_LINE);
    return taken;
}

/* Each sets the layer's `tile` and what that needs, and may lower its `pixel_tiles`. */
bool pair_products_plan(struct integer_layer *layer, struct arena *arena, struct error *err);
bool quad_products_plan(struct integer_layer *layer, const struct node *n, struct arena *arena,
                        struct error *err);
void line_products_plan(struct integer_layer *layer);

/* Whether a layer is depthwise, and can take PANEL_LINES. */
bool line_products_fit(const struct integer_layer *layer, const struct node *n);

/* Panels go in twos if there are enough, since two may write the halves of one cache line. */
static inline struct range tile_panels(const struct integer_layer *layer, size_t tile)
{
    const size_t unit = layer_panels(layer) >= 4 * layer->panel_tiles ? 2 : 1;
    return range_part_in_units(layer_panels(layer), unit, layer->panel_tiles,
                               tile % layer->panel_tiles);
}

static inline size_t output_channels(const struct integer_layer *layer)
{
    return layer->groups * layer->panels.layout.columns;
}

/* An output channel's index among the columns of all panels. */
static inline size_t place_of(const struct integer_layer *layer, size_t channel)
{
    const size_t columns = layer->panels.layout.columns;
    return channel / columns * round_up(columns, layer->panels.layout.width) + channel % columns;
}

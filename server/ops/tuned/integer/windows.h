/* Lays out the windows of an image of bytes as the rows of a matrix. */
#pragma once

#include "ops/tuned/image/image.h"

static inline bool axis_is_pointwise(const struct window_axis *axis)
{
    return axis->kernel == 1 && axis->stride == 1 && axis->pad_before == 0 &&
           axis->output == axis->input;
}

struct windows {
    const struct image *image;
    size_t channels; /* of a group */
    size_t depth;    /* of a row: its taps' channels, and then filling up to a whole quad */
    uint8_t padding, filling;
    bool transposed; /* a tap that carries no input to the pixel counts as padding */
};

/* Whether the input is already laid out as the rows. */
static inline bool windows_are_rows(const struct image *image, size_t channels, size_t depth)
{
    return axis_is_pointwise(&image->y) && axis_is_pointwise(&image->x) &&
           channels == image->channels && depth == image->channels;
}

/* The rows for some output pixels of one image. They are written to `room`, unless the input
 * already has that layout. */
const uint8_t *windows_as_rows(const struct windows *windows, const uint8_t *input, size_t group,
                               struct range pixels, uint8_t *room);

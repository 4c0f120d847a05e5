/* The geometry of a window that slides over 1 to 3 spatial axes, in either layout. */
#pragma once

#include "ops/op.h"

/* Fewer spatial axes are filled up in front with axes of size 1, so loops always have three. */
enum { AXIS_DEPTH, AXIS_HEIGHT, AXIS_WIDTH, WINDOW_AXES };

/* Bounds kernels, strides, dilations and pads, so that the product of two cannot overflow. */
#define WINDOW_LIMIT INT64_C(0x7FFFFFFF)

/* Tap k of output o reads input o * stride - pad_before + k * dilation. */
struct window_axis {
    int64_t input, output;
    int64_t kernel, stride, dilation;
    /* After auto_pad. A pool's last window may reach past pad_after. They are negative only in a
     * transposed window. */
    int64_t pad_before, pad_after;
};

struct window {
    int rank; /* spatial axes that the tensors really have */
    bool channels_last;
    int64_t batch, channels; /* of the input */
    struct window_axis axes[WINDOW_AXES];
};

#define WINDOW_ATTRS                                                                               \
    {"auto_pad", ATTR_STRING, false, CHOICES("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID")},      \
        {"dilations", ATTR_INTS}, {"pads", ATTR_INTS}, {"strides", ATTR_INTS},                     \
    {                                                                                              \
        "channels_last", ATTR_INT                                                                  \
    }

/* For `check`: refuses the attribute values that no shape could make right. */
bool window_check(const struct node *n, struct error *err);

/* Resolves the attributes against input 0. `kernel` has a size for each spatial axis, or for a pool
 * is NULL, to use kernel_shape. Like all functions that resolve, it cannot fail once `infer` has
 * passed. */
bool window_resolve(const struct node *n, const int64_t *kernel, struct window *w,
                    struct error *err);

/* The same for an operator that scatters: tap k of *input* i goes to *output*
 * i * stride - pad_before + k * dilation. Honours output_padding and output_shape. */
bool window_resolve_transposed(const struct node *n, const int64_t *kernel, struct window *w,
                               struct error *err);

/* One window over all of input 0. It may have any number of spatial axes, seen as one past 3. */
bool window_resolve_global(const struct node *n, struct window *w, struct error *err);

/* The output's shape, in the window's layout. */
bool window_output_shape(const struct window *w, int64_t channels, struct shape *shape,
                         struct error *err);

static inline int64_t window_input_size(const struct window *w)
{
    return w->axes[0].input * w->axes[1].input * w->axes[2].input;
}

static inline int64_t window_output_size(const struct window *w)
{
    return w->axes[0].output * w->axes[1].output * w->axes[2].output;
}

/* The index of one element, where an image has `channels` channels of `positions` positions each.
 */
static inline int64_t window_index(const struct window *w, int64_t channels, int64_t positions,
                                   int64_t image, int64_t channel, int64_t position)
{
    return w->channels_last ? (image * positions + position) * channels + channel
                            : (image * channels + channel) * positions + position;
}

/* The taps [first, end) that fall inside the input; tap k reads origin + k * dilation. */
struct taps {
    int64_t origin, first, end;
};

/* For the output at a flat spatial index. */
void window_taps(const struct window *w, int64_t position, struct taps taps[WINDOW_AXES]);
struct taps window_axis_taps(const struct window_axis *axis, int64_t output);

/* What an average divides by. The part of a window past the padding never counts. */
int64_t window_axis_divisor(const struct window_axis *axis, struct taps taps, bool counts_padding);

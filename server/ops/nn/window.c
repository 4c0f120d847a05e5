#include "ops/nn/window.h"

#include <inttypes.h>

#include "base/checked.h"
#include "ops/nn/float_operands.h"

enum auto_pad { PAD_EXPLICIT, PAD_SAME_UPPER, PAD_SAME_LOWER, PAD_VALID };

static const struct list_rule {
    const char *name;
    int64_t least;
    size_t per_axis;
} list_rules[] = {
    {"kernel_shape", 1, 1}, {"strides", 1, 1},        {"dilations", 1, 1},
    {"pads", 0, 2},         {"output_padding", 0, 1}, {"output_shape", 0, 1},
};

static bool check_list(const struct attr *list, const struct list_rule *rule, struct error *err)
{
    if (list->count > rule->per_axis * WINDOW_AXES)
        return fail(err, ERR_UNSUPPORTED, "expected 1 to %d spatial axes, got %zu values in %s",
                    WINDOW_AXES, list->count, rule->name);
    for (size_t i = 0; i < list->count; i++)
        if (list->ints[i] < rule->least || list->ints[i] > WINDOW_LIMIT)
            return fail(err, ERR_INVALID,
                        "expected %s from %" PRId64 " to %" PRId64 ", got %" PRId64, rule->name,
                        rule->least, WINDOW_LIMIT, list->ints[i]);
    return true;
}

bool window_check(const struct node *n, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(list_rules); i++) {
        const struct attr *list = attr_find(n, list_rules[i].name);
        if (list && !check_list(list, &list_rules[i], err))
            return false;
    }
    if (attr_choice(n, "auto_pad") == PAD_EXPLICIT)
        return true;
    for (size_t i = 0; i < (size_t)2 * WINDOW_AXES; i++)
        if (attr_int_at(n, "pads", i, 0) != 0)
            return fail(err, ERR_INVALID, "expected pads or auto_pad, got both");
    return true;
}

static enum auto_pad auto_pad_of(const struct node *n)
{
    return (enum auto_pad)attr_choice(n, "auto_pad");
}

/* Fills in the layout, and makes every axis a trivial one. Returns the spatial sizes. */
static const int64_t *begin_window(const struct node *n, struct window *w)
{
    const struct shape *x = &n->in[0]->shape;
    w->rank = x->rank - 2;
    w->channels_last = attr_int(n, "channels_last", 0) != 0;
    w->batch = x->dims[0];
    w->channels = x->dims[w->channels_last ? x->rank - 1 : 1];
    for (int i = 0; i < WINDOW_AXES; i++)
        w->axes[i] = (struct window_axis){1, 1, 1, 1, 1, 0, 0};
    return x->dims + (w->channels_last ? 1 : 2);
}

static bool check_list_lengths(const struct node *n, int rank, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(list_rules); i++) {
        const struct attr *list = attr_find(n, list_rules[i].name);
        size_t expected = list_rules[i].per_axis * (size_t)rank;
        if (list && list->count != 0 && list->count != expected)
            return fail(err, ERR_INVALID, "expected %zu values in %s for input %s, got %zu",
                        expected, list->name, shape_text(&n->in[0]->shape).chars, list->count);
    }
    return true;
}

static struct window_axis *spatial_axis(struct window *w, int index)
{
    return &w->axes[WINDOW_AXES - w->rank + index];
}

/* Everything but the output sizes and automatic padding. */
static bool read_window(const struct node *n, const int64_t *kernel, struct window *w,
                        struct error *err)
{
    if (!require_rank(n, 0, "an input", 3, 2 + WINDOW_AXES, err))
        return false;
    const int64_t *sizes = begin_window(n, w);
    if (!check_list_lengths(n, w->rank, err))
        return false;
    for (int i = 0; i < w->rank; i++) {
        int64_t size = attr_int_at(n, "kernel_shape", (size_t)i, kernel ? kernel[i] : 0);
        if (kernel && size != kernel[i])
            return fail(err, ERR_INVALID,
                        "expected kernel_shape[%d] to be the weights' %" PRId64 ", got %" PRId64, i,
                        kernel[i], size);
        if (size < 1 || size > WINDOW_LIMIT)
            return fail(err, ERR_INVALID,
                        "expected kernel sizes from 1 to %" PRId64 ", got %" PRId64, WINDOW_LIMIT,
                        size);
        *spatial_axis(w, i) = (struct window_axis){
            .input = sizes[i],
            .kernel = size,
            .stride = attr_int_at(n, "strides", (size_t)i, 1),
            .dilation = attr_int_at(n, "dilations", (size_t)i, 1),
            .pad_before = attr_int_at(n, "pads", (size_t)i, 0),
            .pad_after = attr_int_at(n, "pads", (size_t)w->rank + (size_t)i, 0),
        };
    }
    return true;
}

static int64_t extent(const struct window_axis *axis)
{
    return (axis->kernel - 1) * axis->dilation + 1;
}

static int64_t divide_down(int64_t value, int64_t step)
{
    return value / step - (value % step < 0);
}

static void split_padding(struct window_axis *axis, int64_t total, bool more_after)
{
    int64_t less = divide_down(total, 2);
    axis->pad_before = more_after ? less : total - less;
    axis->pad_after = total - axis->pad_before;
}

/* As in ONNX Runtime, a pool has one window that overhangs its input by less than a stride. */
static bool slide(struct window_axis *axis, enum auto_pad mode, bool ceil_mode, bool is_pool,
                  struct error *err)
{
    if (mode == PAD_SAME_UPPER || mode == PAD_SAME_LOWER) {
        axis->output = (axis->input + axis->stride - 1) / axis->stride;
        int64_t total = (axis->output - 1) * axis->stride + extent(axis) - axis->input;
        split_padding(axis, MAX(total, 0), mode == PAD_SAME_UPPER);
        return true;
    }
    int64_t padded = axis->input + axis->pad_before + axis->pad_after;
    bool rounds_up = ceil_mode && mode == PAD_EXPLICIT;
    int64_t room = padded - extent(axis) + (rounds_up ? axis->stride - 1 : 0);
    axis->output = divide_down(room, axis->stride) + 1;
    if (is_pool && axis->input > 0 && padded - extent(axis) > -axis->stride)
        axis->output = MAX(axis->output, 1);
    if (rounds_up && (axis->output - 1) * axis->stride >= axis->input + axis->pad_before)
        axis->output--;
    if (axis->output < (axis->input > 0 ? 1 : 0))
        return fail(err, ERR_INVALID,
                    "expected a padded size of at least %" PRId64 " for the kernel, got %" PRId64,
                    extent(axis), padded);
    return true;
}

bool window_resolve(const struct node *n, const int64_t *kernel, struct window *w,
                    struct error *err)
{
    if (!read_window(n, kernel, w, err))
        return false;
    for (int i = 0; i < w->rank; i++)
        if (!slide(spatial_axis(w, i), auto_pad_of(n), attr_int(n, "ceil_mode", 0) != 0, !kernel,
                   err))
            return wrap(err, "spatial axis %d", i);
    return true;
}

static bool scatter(const struct node *n, size_t index, struct window_axis *axis, struct error *err)
{
    int64_t stretched;
    if (!checked_mul(axis->input, axis->stride, &stretched) || stretched > MAX_ELEMENTS)
        return fail(err, ERR_INVALID, "size %" PRId64 " times stride %" PRId64 " is too large",
                    axis->input, axis->stride);
    int64_t full =
        stretched - axis->stride + extent(axis) + attr_int_at(n, "output_padding", index, 0);
    enum auto_pad mode = auto_pad_of(n);
    bool same = mode == PAD_SAME_UPPER || mode == PAD_SAME_LOWER;
    int64_t wanted = attr_int_at(n, "output_shape", index, same ? stretched : -1);
    if (wanted >= 0) {
        /* An output larger than the kernel reaches grows at its end. */
        split_padding(axis, MAX(full - wanted, 0), mode == PAD_SAME_UPPER);
        axis->pad_after += MIN(full - wanted, 0);
    }
    axis->output = full - axis->pad_before - axis->pad_after;
    if (axis->output < 0)
        return fail(err, ERR_INVALID, "expected pads of at most %" PRId64 " in all, got %" PRId64,
                    full, axis->pad_before + axis->pad_after);
    return true;
}

bool window_resolve_transposed(const struct node *n, const int64_t *kernel, struct window *w,
                               struct error *err)
{
    if (!read_window(n, kernel, w, err))
        return false;
    for (int i = 0; i < w->rank; i++)
        if (!scatter(n, (size_t)i, spatial_axis(w, i), err))
            return wrap(err, "spatial axis %d", i);
    return true;
}

bool window_resolve_global(const struct node *n, struct window *w, struct error *err)
{
    if (!require_rank(n, 0, "an input", 2, MAX_RANK, err))
        return false;
    const int64_t *sizes = begin_window(n, w);
    for (int i = 0; i < w->rank; i++) {
        struct window_axis *axis = &w->axes[MAX(WINDOW_AXES - w->rank + i, 0)];
        axis->input *= sizes[i];
        axis->kernel = axis->input;
    }
    return true;
}

bool window_output_shape(const struct window *w, int64_t channels, struct shape *shape,
                         struct error *err)
{
    int64_t dims[MAX_RANK] = {w->batch};
    int first = w->channels_last ? 1 : 2;
    dims[w->channels_last ? w->rank + 1 : 1] = channels;
    for (int i = 0; i < w->rank; i++)
        dims[first + i] = w->axes[MAX(WINDOW_AXES - w->rank + i, 0)].output;
    return shape_make(shape, dims, (size_t)w->rank + 2, err);
}

struct taps window_axis_taps(const struct window_axis *axis, int64_t output)
{
    int64_t origin = output * axis->stride - axis->pad_before;
    int64_t first = origin < 0 ? -divide_down(origin, axis->dilation) : 0;
    int64_t end = MIN(axis->kernel, -divide_down(origin - axis->input, axis->dilation));
    return (struct taps){origin, first, MAX(first, end)};
}

void window_taps(const struct window *w, int64_t position, struct taps taps[WINDOW_AXES])
{
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        taps[i] = window_axis_taps(&w->axes[i], position % w->axes[i].output);
        position /= w->axes[i].output;
    }
}

int64_t window_axis_divisor(const struct window_axis *axis, struct taps taps, bool counts_padding)
{
    if (!counts_padding)
        return taps.end - taps.first;
    int64_t room = axis->input + axis->pad_after - taps.origin;
    return MIN(axis->kernel, (room + axis->dilation - 1) / axis->dilation);
}

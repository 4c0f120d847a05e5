/* DeformConvColumns, the sampling half of DeformConv. It reads what each tap of each window sees,
 * at its offset and by linear interpolation, into [batch, channels * taps, windows]. A pointwise
 * Conv then does the rest, on the tuned kernels. */
#include <inttypes.h>

#include "ops/movement/operands.h"
#include "ops/nn/window.h"
#include "ops/op.h"

enum { IMAGE, OFFSETS, WEIGHT_SHAPE, MASK };

enum { BLOCK = 256, MOST_CORNERS = 1 << WINDOW_AXES };

struct unfolding {
    const struct node *node;
    struct window window;
    int64_t taps, offset_groups;
    struct float_operand image;
};

static bool unfold_check(struct node *n, struct error *err)
{
    return require_within(attr_int(n, "group", 1), "group", 1, WINDOW_LIMIT, err) &&
           require_within(attr_int(n, "offset_group", 1), "offset_group", 1, WINDOW_LIMIT, err) &&
           require_type(n, OFFSETS, TYPES_FLOAT, err) && require_type(n, MASK, TYPES_FLOAT, err) &&
           require_type(n, WEIGHT_SHAPE, TYPE_BIT(DT_I64), err) && window_check(n, err);
}

static bool resolve(const struct node *n, struct unfolding *u, struct error *err)
{
    struct shape weights;
    if (!shape_read(n, WEIGHT_SHAPE, "the weights' shape", &weights, err) ||
        !require_rank(n, IMAGE, "an input", weights.rank, weights.rank, err) ||
        !window_resolve(n, weights.dims + 2, &u->window, err))
        return false;
    const int64_t channels = u->window.channels, groups = attr_int(n, "group", 1);
    u->node = n;
    u->offset_groups = attr_int(n, "offset_group", 1);
    if (channels % groups != 0 || channels / groups != weights.dims[1])
        return fail(err, ERR_INVALID,
                    "weights %s and group %" PRId64 " do not fit %" PRId64 " input channels",
                    shape_text(&weights).chars, groups, channels);
    if (channels == 0 || channels % u->offset_groups != 0)
        return fail(err, ERR_INVALID,
                    "expected input channels that offset_group %" PRId64 " divides, got %" PRId64,
                    u->offset_groups, channels);
    u->taps = shape_span(&weights, 2, weights.rank);
    return true;
}

static bool require_planes(const struct unfolding *u, int input, const char *name, int64_t planes,
                           struct error *err)
{
    struct shape expected;
    return window_output_shape(&u->window, planes, &expected, err) &&
           require_shape(u->node, input, name, expected, err);
}

static bool unfold_infer(struct node *n, struct error *err)
{
    struct unfolding u;
    struct shape columns;
    if (!resolve(n, &u, err) ||
        !shape_make(&columns, (int64_t[]){u.window.channels, u.taps}, 2, err) ||
        !require_planes(&u, OFFSETS, "offsets", u.offset_groups * u.taps * u.window.rank, err) ||
        !require_planes(&u, MASK, "a mask", u.offset_groups * u.taps, err))
        return false;
    n->out[0]->shape =
        (struct shape){3, {u.window.batch, shape_count(&columns), window_output_size(&u.window)}};
    return true;
}

/* The pixels around one point that are inside the image, and the share of each. */
struct sample {
    int count;
    int64_t pixels[MOST_CORNERS];
    double shares[MOST_CORNERS];
};

/* Splits each corner in two along one more axis. A point that is NaN is outside. */
static void add_axis(struct sample *sample, double point, int64_t size, int64_t stride)
{
    if (!(point > -1 && point < (double)size)) {
        sample->count = 0;
        return;
    }
    const int64_t low = (int64_t)floor(point);
    const double above = point - (double)low;
    const int count = sample->count;
    const bool has_both = low >= 0 && low + 1 < size && above > 0;
    for (int i = 0; i < count; i++) {
        if (has_both) {
            sample->pixels[count + i] = sample->pixels[i] + (low + 1) * stride;
            sample->shares[count + i] = sample->shares[i] * above;
        }
        sample->pixels[i] += MAX(low, 0) * stride;
        sample->shares[i] *= low < 0 ? above : 1 - above;
    }
    sample->count *= has_both ? 2 : 1;
}

/* A plane is one tap of one offset group of one image. */
static void locate(const struct unfolding *u, int64_t plane, int64_t first, int64_t count,
                   struct sample *samples)
{
    const struct window *w = &u->window;
    const struct tensor *mask = node_input(u->node, MASK);
    const int64_t windows = window_output_size(w);
    double values[BLOCK];
    if (mask)
        tensor_read(mask, plane * windows + first, count, values);
    for (int64_t i = 0; i < count; i++)
        samples[i] = (struct sample){1, .shares = {mask ? values[i] : 1}};
    int64_t tap = plane % u->taps, pixel_stride = 1, window_stride = 1;
    for (int index = w->rank - 1; index >= 0; index--) {
        const struct window_axis *axis = &w->axes[WINDOW_AXES - w->rank + index];
        const int64_t origin = tap % axis->kernel * axis->dilation - axis->pad_before;
        tensor_read(u->node->in[OFFSETS], (plane * w->rank + index) * windows + first, count,
                    values);
        for (int64_t i = 0; i < count; i++) {
            const int64_t at = (first + i) / window_stride % axis->output;
            add_axis(&samples[i], (double)(origin + at * axis->stride) + values[i], axis->input,
                     pixel_stride);
        }
        tap /= axis->kernel;
        pixel_stride *= axis->input;
        window_stride *= axis->output;
    }
}

static int64_t blocks_in_plane(const struct unfolding *u)
{
    return (int64_t)divide_up((size_t)window_output_size(&u->window), BLOCK);
}

static void unfold_block(const void *context, int64_t item, void *scratch)
{
    const struct unfolding *u = context;
    const int64_t windows = window_output_size(&u->window), pixels = window_input_size(&u->window);
    const int64_t plane = item / blocks_in_plane(u), first = item % blocks_in_plane(u) * BLOCK;
    const int64_t count = MIN(BLOCK, windows - first);
    const int64_t sharing = u->window.channels / u->offset_groups;
    struct sample *samples = scratch;
    locate(u, plane, first, count, samples);
    for (int64_t k = 0; k < sharing; k++) {
        const int64_t channel = plane / u->taps * sharing + k; /* counted through the batch */
        double values[BLOCK];
        for (int64_t i = 0; i < count; i++) {
            double sum = 0;
            for (int corner = 0; corner < samples[i].count; corner++)
                sum += samples[i].shares[corner] *
                       operand_get(u->image, channel * pixels + samples[i].pixels[corner]);
            values[i] = sum;
        }
        tensor_write(u->node->out[0], (channel * u->taps + plane % u->taps) * windows + first,
                     count, values);
    }
}

static double unfold_flops(const struct node *n)
{
    return 8 * (double)tensor_count(n->out[0]);
}

static bool unfold_reference(const struct descriptor *d, struct error *err)
{
    struct unfolding u;
    if (!resolve(&d->node, &u, err))
        return false;
    double *scratch = d->scratch;
    u.image = operands_borrow(&scratch, d->node.in[IMAGE]);
    const int64_t items = u.window.batch * u.offset_groups * u.taps * blocks_in_plane(&u);
    spread_items(d->team, items, unfold_flops(&d->node) / (double)items, unfold_block, &u);
    return true;
}

static int unfold_row_axis(const struct node *n, int axis, int input)
{
    return input == WEIGHT_SHAPE ? ROWS_SHARED : rows_of_all_inputs(n, axis, input);
}

const struct op op_deform_conv_columns = {
    .name = "DeformConvColumns",
    .min_inputs = 3,
    .max_inputs = 4,
    .types = TYPES_FLOAT,
    .value_inputs = INPUT_BIT(WEIGHT_SHAPE),
    .setting_inputs = INPUT_BIT(OFFSETS),
    .attrs = ATTRS({"dilations", ATTR_INTS}, {"group", ATTR_INT}, {"kernel_shape", ATTR_INTS},
                   {"offset_group", ATTR_INT}, {"pads", ATTR_INTS}, {"strides", ATTR_INTS}),
    .check = unfold_check,
    .infer = unfold_infer,
    .reference = unfold_reference,
    .scratch = scratch_to_borrow_first,
    .row_axis = unfold_row_axis,
    .flops = unfold_flops,
};

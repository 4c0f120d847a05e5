/* Linear Resize of quantised bytes along one axis or two adjacent ones. Input rows are widened
 * once, and each output row is a blend of two of those. That is an estimate in fp32, and the few
 * results that are near a rounding tie are computed again as the reference does. */
#include "ops/nn/resize.h"

#include "ops/tensor/codec.h"
#include "ops/tuned/integer/family.h"
#include "ops/tuned/tiling.h"

enum {
    LONGEST_ROW = 1 << 17,  /* in elements, so that a tile's rows fit its scratch */
    LONGEST_SIDE = 1 << 16, /* bounds the tables that a plan holds */
    EXACT_SHARES = 128,     /* with multiples of its reciprocal, fp32 makes no rounding error */
};

/* The tensors are seen as [images][height][width][channels]. */
struct integer_resize {
    const struct kernels *kernels;
    struct resize_axis y, x;
    size_t images, channels, tiles;
    const struct pixel_blend *rows, *columns;
    struct estimates_job estimates;
};

struct integer_resize_call {
    const struct integer_resize *resize;
    const struct tensor *input, *output;
};

static double blend(const struct pixel_blend *blend, double first, double second)
{
    return blend->shares[0] * first + blend->shares[1] * second;
}

/* The reference filters the height first, unless that grows. */
static double exact_value(const struct integer_resize_call *call, size_t row, size_t index)
{
    const struct integer_resize *resize = call->resize;
    const struct pixel_blend *down = &resize->rows[row % resize->y.output];
    const struct pixel_blend *across = &resize->columns[index / resize->channels];
    const size_t top = row / resize->y.output * resize->y.input;
    double v[2][2];
    for (size_t i = 0; i < 4; i++) {
        const size_t pixel = (top + down->pixels[i / 2]) * resize->x.input + across->pixels[i % 2];
        v[i / 2][i % 2] =
            tensor_get(call->input, (int64_t)(pixel * resize->channels + index % resize->channels));
    }
    if (resize->y.output <= resize->y.input)
        return blend(across, blend(down, v[0][0], v[1][0]), blend(down, v[0][1], v[1][1]));
    return blend(down, blend(across, v[0][0], v[0][1]), blend(across, v[1][0], v[1][1]));
}

/* One thread's scratch. An input row is widened into the place that its parity gives. */
struct integer_resize_work {
    float widened[2][LONGEST_ROW + CACHE_LINE];
    int16_t centred[LONGEST_ROW + CACHE_LINE];
    uint32_t doubtful[LONGEST_ROW];
    size_t held[2];
};
_Static_assert(sizeof(struct integer_resize_work) <= TILE_SCRATCH_BYTES, "the rows must fit");

static const float *widened_row(const struct integer_resize_call *call,
                                struct integer_resize_work *work, size_t row)
{
    const struct integer_resize *resize = call->resize;
    const size_t length = resize->x.input * resize->channels;
    float *widened = work->widened[row % 2];
    if (work->held[row % 2] == row)
        return widened;
    work->held[row % 2] = row;
    centre_kernel_for(resize->kernels, call->input->type)(
        &(struct centre_job){(const uint8_t *)call->input->data + row * length, work->centred, 1,
                             length, .zero_point = zero_point_of(call->input)});
    resize->kernels->blend_pixels(&(struct blend_pixels_job){
        work->centred, resize->columns, resize->x.output, resize->channels, widened});
    return widened;
}

static void run_tile(const void *context, size_t tile, void *scratch)
{
    const struct integer_resize_call *call = context;
    const struct integer_resize *resize = call->resize;
    const struct range rows = range_part(resize->images * resize->y.output, resize->tiles, tile);
    struct integer_resize_work *work = scratch;
    work->held[0] = work->held[1] = SIZE_MAX;
    size_t doubtful;
    struct estimates_job job = resize->estimates;
    job.doubtful = work->doubtful;
    job.doubtful_count = &doubtful;
    for (size_t row = rows.first; row < rows.end; row++) {
        const struct pixel_blend *down = &resize->rows[row % resize->y.output];
        const size_t top = row / resize->y.output * resize->y.input;
        job.input = widened_row(call, work, top + down->pixels[0]);
        job.other = widened_row(call, work, top + down->pixels[1]);
        job.shares[0] = (float)down->shares[0];
        job.shares[1] = (float)down->shares[1];
        job.output = (uint8_t *)call->output->data + row * job.count;
        resize->kernels->round_estimates(&job);
        for (size_t i = 0; i < doubtful; i++)
            tensor_set(call->output, (int64_t)(row * job.count + work->doubtful[i]),
                       exact_value(call, row, work->doubtful[i]));
        poll_products((job.count + resize->x.input * resize->channels) * ELEMENT_WORK);
    }
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct integer_resize_call call = {state, d->node.in[RESIZE_INPUT], d->node.out[0]};
    team_run(d->team, call.resize->tiles, run_tile, &call);
    return true;
}

/* With the very shares of the reference. Clears `is_exact` if fp32 would round with them. */
static const struct pixel_blend *blends_along(const struct resize *resize,
                                              const struct resize_axis *axis, struct arena *arena,
                                              bool *is_exact)
{
    struct pixel_blend *blends = arena_array(arena, axis->output, sizeof *blends);
    for (int64_t output = 0; blends && output < axis->output; output++) {
        double place = (double)output;
        if (!resize_axis_is_unchanged(axis))
            (void)resize_position(resize, axis, output, &place); /* only a crop can miss */
        const double last = (double)(axis->input - 1);
        const double low = fmin(fmax(floor(place - 1) + 1, 0), last);
        const double high = fmin(fmax(ceil(place + 1) - 1, 0), last);
        const double first = low == high ? 1 : 1 - fabs(low - place);
        const double second = low == high ? 0 : 1 - fabs(high - place);
        blends[output] = (struct pixel_blend){
            {(size_t)low, (size_t)high}, {first / (first + second), second / (first + second)}};
        *is_exact &= first * EXACT_SHARES == rint(first * EXACT_SHARES) &&
                     second * EXACT_SHARES == rint(second * EXACT_SHARES);
    }
    return blends;
}

/* The axis that counts as the width: the last one that changes size, but not the first of all. */
static int width_axis(const struct node *n)
{
    const struct shape *in = &n->in[RESIZE_INPUT]->shape;
    int axis = in->rank - 1;
    while (axis > 1 && in->dims[axis] == n->out[0]->shape.dims[axis])
        axis--;
    return axis;
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    struct resize resize;
    if (!resize_resolve(n, false, &resize, err))
        return false;
    const struct tensor *input = n->in[RESIZE_INPUT];
    const int width = width_axis(n);
    for (int axis = 0; axis < resize.rank; axis++)
        if (axis != width && axis != width - 1 && !resize_axis_is_unchanged(&resize.axes[axis]))
            return fail(err, ERR_UNSUPPORTED, "the tuned kernel scales only two adjacent axes");
    struct integer_resize state = {
        .kernels = kernels,
        .y = resize.axes[width - 1],
        .x = resize.axes[width],
        .images = shape_span(&input->shape, 0, width - 1),
        .channels = shape_span(&input->shape, width + 1, resize.rank),
        .estimates = estimates_for(n->out[0], scale_of(input)),
    };
    bool is_exact = true;
    state.rows = blends_along(&resize, &state.y, preparation->arena, &is_exact);
    state.columns = blends_along(&resize, &state.x, preparation->arena, &is_exact);
    if (!state.rows || !state.columns)
        return fail_memory(err);
    state.estimates.count = state.x.output * state.channels;
    /* There are at most ten roundings, each of at most 2^-24 of the largest input. */
    const float most_steps = UINT8_MAX * scale_of(input) / scale_of(n->out[0]);
    state.estimates.doubt = is_exact ? 0 : MIN(1, (most_steps + 1) * 0x1p-20F);
    state.tiles = long_tiles_for((double)tensor_count(n->out[0]) * ELEMENT_WORK,
                                 preparation->threads, state.images * state.y.output);
    workload->kernel = "integer_resize";
    return set_run(preparation, workload, run, &state, sizeof state, err);
}

static const char *declines(const struct node *n)
{
    const struct shape *in = &n->in[RESIZE_INPUT]->shape;
    const struct shape *out = &n->out[0]->shape;
    if (attr_choice(n, "mode") != RESIZE_LINEAR || attr_int(n, "antialias", 0) ||
        attr_int(n, "exclude_outside", 0) ||
        attr_choice(n, "coordinate_transformation_mode") == TRANSFORM_CROP)
        return "the tuned kernel does only plain linear interpolation";
    if (!has_ordinary_bytes(n->in[RESIZE_INPUT]) || !has_ordinary_bytes(n->out[0]) ||
        in->rank < 2 || shape_count(in) == 0)
        return "the tuned kernel takes and gives images of quantised bytes";
    const int width = width_axis(n);
    if (shape_span(in, 0, width - 1) != shape_span(out, 0, width - 1))
        return "the tuned kernel scales only two adjacent axes";
    if (MAX(shape_span(in, width, in->rank), shape_span(out, width, in->rank)) > LONGEST_ROW ||
        out->dims[width - 1] > LONGEST_SIDE)
        return "a side is too long";
    return NULL;
}

const struct family family_integer_resize = {declines, prepare, OPS(&op_resize)};

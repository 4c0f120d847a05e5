/* Plans an integer layer. */
#include <stdlib.h>

#include "ops/quant/integer.h"
#include "ops/tensor/codec.h"
#include "ops/tuned/integer/family.h"
#include "ops/tuned/integer/products.h"

/* With fewer pixels for a thread or for a tile, panels are shared out instead. */
enum { LEAST_THREAD_PIXELS = 48, LEAST_TILE_PIXELS = 96 };

/* With a bias up to this, totals are still exact in a double. */
#define LARGEST_BIAS (INT64_C(1) << 52)

/* The greatest distance of a stored value from a zero point. */
static int64_t largest_centred(const struct tensor *tensor)
{
    const int64_t low = dtype_min(tensor->type);
    const int64_t high = dtype_max(tensor->type);
    int64_t largest = 1;
    for (size_t i = 0; i < tensor->quant->count; i++) {
        const int64_t zero_point = tensor->quant->zero_points[i];
        largest = MAX(largest, MAX(high - zero_point, zero_point - low));
    }
    return largest;
}

static int64_t bias_of(const struct tensor *bias, size_t channel)
{
    return bias ? tensor_get_int(bias, (int64_t)channel % tensor_count(bias)) : 0;
}

/* The weights' zero points, if they are an input. */
static const struct tensor *given_zero_points(const struct node *n)
{
    return n->in[INTEGER_WEIGHTS]->quant ? NULL : node_input(n, INTEGER_WEIGHTS_ZERO);
}

bool has_row_zero_points(const struct node *n)
{
    const struct tensor *zero =
        n->in[INTEGER_INPUT]->quant ? NULL : node_input(n, INTEGER_INPUT_ZERO);
    return zero && tensor_count(zero) > 1;
}

bool has_symmetric_weights(const struct node *n)
{
    const struct tensor *weights = n->in[INTEGER_WEIGHTS];
    const struct tensor *given = given_zero_points(n);
    const int32_t middle = weights->type == DT_U8 ? 128 : 0;
    if (given && !tensor_is_constant(given))
        return false;
    for (int64_t i = 0; given && i < tensor_count(given); i++)
        if (tensor_get_int(given, i) != middle)
            return false;
    for (size_t i = 0; weights->quant && i < weights->quant->count; i++)
        if (weights->quant->zero_points[i] != middle)
            return false;
    return weights->quant || given || middle == 0;
}

static bool choose_ending(struct integer_layer *layer, const struct tensor *bias,
                          const struct node *n, struct error *err)
{
    const struct panel_layout *layout = &layer->panels.layout;
    int64_t largest_bias = 0;
    for (int64_t i = bias ? tensor_count(bias) : 0; i-- > 0;) {
        const int64_t value = tensor_get_int(bias, i);
        if (value < -LARGEST_BIAS || value > LARGEST_BIAS)
            return fail(err, ERR_UNSUPPORTED, "the bias is too large for the tuned kernel");
        largest_bias = MAX(largest_bias, llabs(value));
    }
    const int64_t largest_term = largest_centred(n->in[0]) * largest_centred(n->in[1]);
    const int64_t largest_sum = largest_term * (int64_t)(layout->channels * layout->taps);
    if (layer->multiplier && largest_sum + largest_term > INT32_MAX)
        return fail(err, ERR_UNSUPPORTED, "the window is too large for sums of 32 bits");

    const struct tensor *output = n->out[0];
    struct requantize_job *epilogue = &layer->epilogue;
    epilogue->is_unsigned = dtype_min(output->type) == 0;
    epilogue->zero_point = zero_point_of(output);
    epilogue_quantised_range(n, &epilogue->low, &epilogue->high);
    epilogue->low = MIN(epilogue->low, epilogue->high);
    float largest_scale = 0;
    for (size_t i = 0; i < n->in[1]->quant->count; i++)
        largest_scale =
            MAX(largest_scale,
                requantize_scale(scale_of(n->in[0]), n->in[1]->quant->scales[i], scale_of(output)));
    epilogue->is_small = (double)(largest_sum + largest_bias) * largest_scale < 0x1p30;
    const bool narrow = epilogue->element_size == 1 && largest_sum + largest_bias <= INT32_MAX;
    layer->ending = narrow ? ENDING_BYTES : ENDING_WIDE;
    layer->end = narrow ? layer->kernels->requantize_8 : layer->kernels->requantize_wide;
    layer->part_pairs = MIN(INT32_MAX / largest_term, MOST_CENTRED_TERMS) / 2;
    return true;
}

/* For quantised operands and an output of floats. */
static bool plan_real_ending(struct integer_layer *layer, const struct tensor *bias,
                             struct arena *arena, const struct node *n, struct error *err)
{
    const struct panel_layout *layout = &layer->panels.layout;
    const int64_t largest_term = largest_centred(n->in[0]) * largest_centred(n->in[1]);
    if (largest_term * (int64_t)(layout->channels * layout->taps) > INT32_MAX)
        return fail(err, ERR_UNSUPPORTED, "the sums may not fit 32 bits");
    const size_t channels = output_channels(layer);
    float *scales = arena_array(arena, 2 * channels, sizeof *scales);
    if (!scales)
        return fail_memory(err);
    const struct quant *quant = n->in[1]->quant;
    for (size_t channel = 0; channel < channels; channel++) {
        scales[channel] = scale_of(n->in[0]) * quant->scales[channel % quant->count];
        if (!isnormal(scales[channel]))
            return fail(err, ERR_UNSUPPORTED, "the product of the scales is out of range");
        if (bias)
            scales[channels + channel] =
                (float)tensor_get(bias, (int64_t)channel % tensor_count(bias));
    }
    layer->real_scales = scales;
    layer->real_bias = bias ? scales + channels : NULL;
    return true;
}

static bool fill_columns(struct integer_layer *layer, const struct tensor *bias,
                         const struct node *n, struct columns *columns, double *wide_bias,
                         struct error *err)
{
    const struct quant *quant = n->in[1]->quant;
    const size_t width = layer->panels.layout.width;
    for (size_t channel = 0; channel < output_channels(layer); channel++) {
        const size_t place = place_of(layer, channel);
        struct columns *panel = &columns[place / width];
        const float scale = requantize_scale(
            scale_of(n->in[0]), quant->scales[channel % quant->count], scale_of(n->out[0]));
        if (!isfinite(scale))
            return fail(err, ERR_UNSUPPORTED, "the factor between the scales is not finite");
        panel->scales[place % width] = scale;
        if (wide_bias)
            wide_bias[place] = (double)bias_of(bias, channel);
        else
            panel->bias[place % width] = (int32_t)bias_of(bias, channel);
    }
    return true;
}

static bool plan_columns(struct integer_layer *layer, const struct tensor *bias,
                         struct arena *arena, const struct node *n, struct workload *workload,
                         struct error *err)
{
    const bool raw = !n->out[0]->quant;
    const struct tensor *given = given_zero_points(n);
    if (given && !tensor_is_constant(given)) {
        layer->needs_totals = true;
        layer->columns_at = reserve_scratch(workload, layer_panels(layer) * sizeof(struct columns));
        return true;
    }
    if (layer_panels(layer) > MOST_PANELS)
        return fail(err, ERR_UNSUPPORTED, "there are too many channels");
    struct columns *columns = arena_array(arena, layer_panels(layer), sizeof *columns);
    if (!columns)
        return fail_memory(err);
    layer->columns = columns;
    layer_zero_points(layer, n, columns);
    for (size_t channel = 0; channel < output_channels(layer); channel++) {
        const size_t width = layer->panels.layout.width;
        const size_t place = place_of(layer, channel);
        layer->needs_totals |= columns[place / width].zero_points[place % width * 2] != 0;
    }
    if (raw)
        return true;
    double *wide_bias = NULL;
    if (layer->ending == ENDING_WIDE) {
        wide_bias =
            arena_array(arena, layer_panels(layer) * layer->panels.layout.width, sizeof *wide_bias);
        if (!wide_bias)
            return fail_memory(err);
    }
    layer->wide_bias = wide_bias;
    return fill_columns(layer, bias, n, columns, wide_bias, err);
}

/* With DOT_NARROW, quads pay only if outliers are rare and serve enough columns. They are not rare
 * in a picture, which is what an input with few channels is likely to be. */
enum { LEAST_NARROW_CHANNELS = 5, LEAST_NARROW_COLUMNS = 17 };

static bool can_slide(const struct integer_layer *layer, const struct tensor *input)
{
    const struct window_axis *y = &layer->image.y;
    const struct window_axis *x = &layer->image.x;
    return layer->multiplier == 1 && input->type != DT_U16 && y->kernel == 3 && x->kernel == 3 &&
           y->dilation == 1 && x->dilation == 1 && x->stride <= 2 && layer->panels.layout.fold <= 1;
}

/* A depthwise layer with few channels would leave most of a panel empty. At stride 1, adjacent
 * outputs read adjacent inputs, so several are folded into one pixel with more channels. */
static void fold_pixels(struct integer_layer *layer)
{
    struct panel_layout *layout = &layer->panels.layout;
    struct window_axis *x = &layer->image.x;
    if (layer->multiplier != 1 || x->stride > 1 || layer->ending == ENDING_FLOATS)
        return;
    layout->fold = MAX(layer->kernels->integer_columns / layout->columns, 1);
    while (x->output % layout->fold != 0)
        layout->fold--;
    layout->columns *= layout->fold;
    x->stride = (int64_t)layout->fold;
    x->output /= x->stride;
}

static enum panel_form choose_form(const struct integer_layer *layer, const struct node *n)
{
    const struct tensor *input = n->in[INTEGER_INPUT];
    const struct panel_layout *layout = &layer->panels.layout;
    if (layer->multiplier)
        return can_slide(layer, input) ? PANEL_SLIDING : PANEL_PAIRS;
    if (dtype_size(input->type) > 1 || layer->ending == ENDING_WIDE)
        return PANEL_PAIRS;
    if (layer->kernels->dot_product != DOT_NARROW)
        return PANEL_QUADS;
    if (has_row_zero_points(n))
        return PANEL_UNSIGNED_QUADS;
    if (!layer->transposed &&
        (layout->channels < LEAST_NARROW_CHANNELS || layout->columns < LEAST_NARROW_COLUMNS) &&
        layout_depth(layout) <= MOST_CENTRED_TERMS)
        return PANEL_PAIRS;
    /* Activations cluster around their zero point. If that is near the bottom of their range they
     * are best left unsigned, and otherwise centred. */
    const bool near_bottom = input->quant && zero_point_of(input) - dtype_min(input->type) < 48;
    return near_bottom ? PANEL_QUADS : PANEL_UNSIGNED_QUADS;
}

static bool plan_tiles(struct integer_layer *layer, const struct preparation *preparation,
                       const struct node *n, struct error *err)
{
    const struct panel_layout *layout = &layer->panels.layout;
    const double terms = (double)(layout->channels * layout->taps);
    /* A depthwise term costs several of a product's. With few pixels, fetching the weights takes
     * longer than multiplying by them. */
    const double work = (double)tensor_count(n->out[0]) *
                            (ELEMENT_WORK + (layer->multiplier ? terms * 2 : terms / 4)) +
                        (double)tensor_count(n->in[INTEGER_WEIGHTS]) * 2;
    const size_t tiles =
        long_tiles_for(work, preparation->threads, layer_pixels(layer) * layer_panels(layer));
    /* A thread that keeps its pixels from layer to layer finds them in its cache. But each tile of
     * pixels fetches all of the weights, so further tiles are cut from the panels. */
    const size_t pixels = layer_pixels(layer);
    const size_t threads = MIN(tiles, (size_t)preparation->threads);
    const bool shares_pixels =
        pixels >= threads * LEAST_THREAD_PIXELS || layer_panels(layer) < threads;
    const size_t each = MAX(MIN(tiles, pixels / LEAST_TILE_PIXELS) / threads, 1);
    layer->pixel_tiles = shares_pixels ? MIN(each * threads, pixels) : 1;
    if (layout->form == PANEL_LINES)
        line_products_plan(layer);
    else if (!(layout_has_quads(layout) ? quad_products_plan(layer, n, preparation->arena, err)
                                        : pair_products_plan(layer, preparation->arena, err)))
        return false;
    layer->panel_tiles = MIN(divide_up(tiles, layer->pixel_tiles), layer_panels(layer));
    return true;
}

bool layer_prepare(struct integer_layer *layer, const struct tensor *bias,
                   struct preparation *preparation, const struct node *n, struct workload *workload,
                   struct error *err)
{
    struct panel_layout *layout = &layer->panels.layout;
    if (layout_depth(layout) > MOST_TERMS)
        return fail(err, ERR_UNSUPPORTED, "the sums are too long for the tuned kernel");
    layer->ending = n->out[0]->type == DT_F32 ? ENDING_FLOATS : ENDING_RAW;
    layer->end = layer->kernels->copy_sums;
    layer->epilogue.element_size = dtype_size(n->out[0]->type);
    if (n->out[0]->quant && !choose_ending(layer, bias, n, err))
        return false;
    if (layer->ending == ENDING_FLOATS && n->in[INTEGER_INPUT]->quant &&
        !plan_real_ending(layer, bias, preparation->arena, n, err))
        return false;

    layout->width = layer->kernels->integer_columns;
    if (line_products_fit(layer, n)) {
        layout->form = PANEL_LINES;
    } else {
        fold_pixels(layer);
        layout->form = choose_form(layer, n);
    }
    if (layer->transposed && !layout_has_quads(layout))
        return fail(err, ERR_UNSUPPORTED,
                    "the tuned kernel takes only bytes whose sums fit 32 bits");
    layer->epilogue.output_step = output_channels(layer);
    if (layout->phases.rows > 0)
        phases_prepare(&layer->phase_copy, preparation->threads, workload);
    if (!plan_tiles(layer, preparation, n, err) ||
        !plan_columns(layer, bias, preparation->arena, n, workload, err) ||
        !panels_prepare(&layer->panels, preparation, n, workload, err))
        return false;
    return set_run(preparation, workload, layer_run, layer, sizeof *layer, err);
}

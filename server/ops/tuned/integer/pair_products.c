/* The sums of a layer by pairs of centred operands, a patch at a time. */
#include "ops/tuned/integer/family.h"
#include "ops/tuned/integer/products.h"

/* Enough pixels in a patch to repay centring each panel, and few enough for their sums to stay in
 * the first-level cache. Depthwise patches are larger, as their overlap costs more. */
enum { PATCH_PIXELS = 192, DEPTHWISE_PATCH_PIXELS = 256 };

/* Channels in a staged pixel. If a depthwise layer has fewer than a panel, its kernel reads on into
 * the next pixels, so that whole rows can be staged at once. */
static size_t staged_channels(const struct integer_layer *layer)
{
    const struct panel_layout *layout = &layer->panels.layout;
    if (!layer->multiplier)
        return layout->channels;
    return MIN(layout->width, layer->image.channels * layer->multiplier);
}

/* One thread's progress, and its scratch. */
struct integer_pair_work {
    struct panel_job job;
    struct staging staging;
    int16_t *staged;
    double *totals;
    struct patch last; /* the patch staged most recently */
};

static struct integer_pair_work work_in(const struct layer_call *call, char *scratch)
{
    const struct integer_layer *layer = call->layer;
    const struct panel_layout *layout = &layer->panels.layout;
    const size_t sums = layer->patches.height * layer->patches.width * layout->width;
    const size_t terms = layout_run_terms(layout);
    struct integer_pair_work work = {
        .job = {.origins = layer->patches.origins,
                .offsets = layer->offsets,
                .runs = layout->runs,
                .pairs = divide_up(terms, 2),
                .odd = terms % 2 != 0},
        .staging = {.centre = centre_kernel_for(layer->kernels, call->input->type),
                    .element_size = dtype_size(call->input->type),
                    .zero_point = call->zero_point,
                    .repeats = MAX(layer->multiplier, 1)}};
    work.job.sums = scratch_take(&scratch, sums * sizeof(int32_t));
    work.job.centred = scratch_take(&scratch, MIN(layout_depth(layout), MOST_CENTRED_TERMS) *
                                                  layout->width * sizeof(int16_t));
    /* With room for the kernel to read past the last pixel; those values are ignored. */
    work.job.input = work.staged =
        scratch_take(&scratch, (layer->patches.staged_size + layout->width) * sizeof(int16_t));
    work.totals = scratch_take(&scratch, sums * sizeof(double));
    return work;
}

static void sum(const struct integer_layer *layer, const struct panel_job *job)
{
    (layer->multiplier ? layer->kernels->integer_depthwise : layer->kernels->integer_gemm)(job);
}

/* Sums in parts that fit 32 bits. A part is some whole runs, or a piece of one. */
static void sum_in_parts(const struct integer_layer *layer, const struct integer_pair_work *work,
                         const double *bias)
{
    const size_t width = layer->panels.layout.width;
    const struct panel_job *whole = &work->job;
    struct accumulate_job adding = {whole->sums, bias, work->totals, whole->pixels};
    struct panel_job part = *whole;
    for (size_t run = 0; run < whole->runs; run += part.runs) {
        part.runs = MIN(whole->runs - run, MAX(1, layer->part_pairs / whole->pairs));
        part.offsets = whole->offsets + run;
        for (size_t pair = 0; pair < whole->pairs; pair += part.pairs) {
            part.pairs = MIN(whole->pairs - pair, layer->part_pairs);
            part.odd = whole->odd && pair + part.pairs == whole->pairs;
            part.input = whole->input + 2 * pair;
            part.weights = whole->weights + (run * whole->pairs + pair) * 2 * width;
            sum(layer, &part);
            layer->kernels->accumulate(&adding);
            adding.before = adding.totals;
            adding.before_step = width;
        }
    }
}

static void stage(const struct integer_layer *layer, struct integer_pair_work *work,
                  const struct patch *patch, const struct panel_place *place, const void *image)
{
    const size_t channels = layer->panels.layout.channels;
    patch_pad(&layer->patches, patch, &work->last, 0, work->staged);
    work->last = *patch;
    work->staging.first = layer->multiplier ? place->column : place->group * channels;
    work->staging.count =
        layer->multiplier ? MIN(place->columns, layer->patches.channels) : channels;
    patch_stage(&layer->patches, patch, &work->staging, image, work->staged);
}

/* The sliding kernel reads a whole panel of each pixel, which may run on into the next ones. */
static bool can_read_panel(const struct integer_layer *layer, const struct patch *patch,
                           size_t column)
{
    const struct image *image = &layer->image;
    if (patch->rows == 0)
        return true;
    const size_t last =
        patch->input_pixel + (patch->rows - 1) * image->x.input + patch->columns - 1;
    return last * image->channels + column + layer->panels.layout.width <= image_size(image);
}

static void slide(const struct layer_call *call, const struct integer_pair_work *work,
                  const struct patch *patch, const uint8_t *input)
{
    const struct kernels *kernels = call->layer->kernels;
    const struct image *image = &call->layer->image;
    const enum dtype type = call->input->type;
    sliding_kernel *kernel = type == DT_U8   ? kernels->sliding_u8
                             : type == DT_I8 ? kernels->sliding_i8
                                             : kernels->sliding_i16;
    kernel(&(struct sliding_job){&work->job, input, image->y.input, image->x.input, image->channels,
                                 patch->top, patch->left, patch->height, patch->width,
                                 image->y.stride, image->x.stride, (int16_t)call->zero_point});
}

static void run_patch(const struct layer_call *call, struct integer_pair_work *work,
                      const struct patch *patch, struct range panels)
{
    const struct integer_layer *layer = call->layer;
    const struct panel_layout *layout = &layer->panels.layout;
    const struct image_operands operands = layer_operands(call, patch->image);
    work->job.pixels = patch->height * patch->width;
    const struct range pixels = {patch->first_pixel, patch->first_pixel + work->job.pixels};
    for (size_t index = panels.first; index < panels.end; index++) {
        const struct panel_place place = panel_place(layer, index);
        const bool slides =
            layout->form == PANEL_SLIDING && can_read_panel(layer, patch, place.column);
        const bool wide = layer->ending == ENDING_WIDE;
        const double *wide_bias = wide ? layer->wide_bias + index * layout->width : NULL;
        work->job.columns = place.columns;
        work->job.weights = operands.weights + index * layout_panel_size(layout);
        work->job.zero_points = call->columns[index].zero_points;
        work->job.bias = call->columns[index].bias;
        if (slides) {
            slide(call, work, patch, operands.image + place.column * work->staging.element_size);
            if (wide)
                layer->kernels->accumulate(&(struct accumulate_job){
                    work->job.sums, wide_bias, work->totals, work->job.pixels});
        } else {
            if (layer->multiplier || place.column == 0 || index == panels.first)
                stage(layer, work, patch, &place, operands.image);
            if (wide)
                sum_in_parts(layer, work, wide_bias);
            else
                sum(layer, &work->job);
        }
        layer_apply_epilogue(call, &place, wide ? (void *)work->totals : work->job.sums, pixels);
        poll_products(work->job.pixels * layout_panel_size(layout));
    }
}

static void run_tile(const void *context, size_t tile, void *scratch)
{
    const struct layer_call *call = context;
    const struct integer_layer *layer = call->layer;
    const struct patches *patches = &layer->patches;
    const struct range mine =
        range_part(patch_count(patches), layer->pixel_tiles, tile / layer->panel_tiles);
    const struct range panels = tile_panels(layer, tile);
    struct integer_pair_work work = work_in(call, scratch);
    for (size_t index = mine.first; index < mine.end; index++) {
        const struct patch patch = patch_at(patches, index);
        run_patch(call, &work, &patch, panels);
    }
}

bool pair_products_plan(struct integer_layer *layer, struct arena *arena, struct error *err)
{
    const struct panel_layout *layout = &layer->panels.layout;
    const bool depthwise = layer->multiplier > 0;
    struct patches *patches = &layer->patches;
    *patches = (struct patches){layer->image, staged_channels(layer), sizeof(int16_t)};
    if (layout->fold > 1) {
        struct window_axis *x = &patches->image.x; /* must span the windows of all that is folded */
        x->kernel = (x->kernel - 1) * x->dilation + (int64_t)layout->fold;
        x->dilation = 1;
    }
    const size_t tile_pixels = divide_up(layer_pixels(layer), layer->pixel_tiles);
    const size_t pixels = MIN(depthwise ? DEPTHWISE_PATCH_PIXELS : PATCH_PIXELS, tile_pixels);
    if (!patches_plan(patches, pixels, arena, err))
        return false;
    layer->pixel_tiles = MIN(layer->pixel_tiles, patch_count(patches));

    const size_t count = depthwise ? layout->taps : layout->runs;
    uint32_t *offsets = arena_array(arena, round_up(count, 2), sizeof *offsets);
    if (!offsets)
        return fail_memory(err);
    for (size_t i = 0; i < count; i++)
        offsets[i] =
            tap_offset(patches, &layer->image, layout_tap(layout, i * (layout->taps / count)));
    layer->offsets = offsets;
    layer->tile = run_tile;
    return true;
}

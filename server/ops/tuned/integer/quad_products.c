/* The sums of a layer by quads of bytes, a block of pixels at a time. The kernel reads windows
 * from a padded patch of the input where it can. Otherwise they are first laid out as rows. */
#include "ops/quant/integer.h"
#include "ops/tuned/integer/products.h"
#include "ops/tuned/integer/windows.h"

/* A block's sums stay in the first-level cache, and its rows in the second. The pixels are a
 * multiple of every kernel's tile. */
enum { QUAD_TERMS = 4, BLOCK_PIXELS = 200, BLOCK_BYTES = 256 << 10 };
_Static_assert((int)MOST_TERMS <= (int)BLOCK_BYTES &&
                   BLOCK_BYTES * (3 + sizeof(struct outlier) / 2) <= TILE_SCRATCH_BYTES,
               "a block must fit, even if all of it is outliers");

static size_t block_pixels(const struct integer_layer *layer)
{
    return MIN(BLOCK_PIXELS, BLOCK_BYTES / layout_depth(&layer->panels.layout));
}

/* One thread's scratch. */
struct integer_quad_work {
    struct windows windows;
    uint8_t *gathered;
    struct quad_rows rows;
    struct stage_quads_job stage;
    struct quad_job job;
};

/* What is subtracted from each input as it is staged. */
static int32_t offset_for(const struct layer_call *call, bool signed_rows)
{
    const int32_t lowest = call->input->type == DT_I8 ? INT8_MIN : 0;
    if (call->layer->panels.layout.form == PANEL_UNSIGNED_QUADS)
        return call->zero_point;
    return signed_rows ? lowest - INT8_MIN : lowest;
}

static void start_work(struct integer_quad_work *work, const struct layer_call *call, size_t pixels,
                       char **scratch)
{
    const struct integer_layer *layer = call->layer;
    const struct panel_layout *layout = &layer->panels.layout;
    const size_t depth = layout_depth(layout);
    const bool is_signed =
        layout->form == PANEL_UNSIGNED_QUADS || layer->kernels->dot_product == DOT_SIGNED;
    const int32_t offset = offset_for(call, is_signed);
    *work = (struct integer_quad_work){
        .windows = {&layer->image, layout->channels, depth, (uint8_t)call->zero_point,
                    (uint8_t)offset, layer->transposed},
        .rows = {.depth = depth, .is_signed = is_signed, .offsets = layer->offsets},
        .stage = {.input_is_signed = call->input->type == DT_I8,
                  .offset = offset,
                  .rows = &work->rows,
                  .terms = layout->taps * layout->channels},
        .job = {&work->rows, call->zero_point - offset, layout->taps * layout->channels},
    };
    work->job.sums = scratch_take(scratch, pixels * layout->width * sizeof(int32_t));
    if (layer->kernels->dot_product == DOT_SIGNED)
        work->job.spare = scratch_take(scratch, depth * layout->width);
}

/* Where floats have a double tile, so has the byte dot product: quad_gemm then takes two whole
 * panels of small sums to bytes, in tiles of that many pixels or one fewer. */
static bool takes_two_panels(const struct integer_layer *layer, const struct quad_rows *rows,
                             const struct panel_place *place)
{
    const struct panel_layout *layout = &layer->panels.layout;
    const size_t tile = layer->kernels->double_tile_rows;
    return tile > 0 && layer->kernels->dot_product != DOT_NARROW && layer->ending == ENDING_BYTES &&
           layer->epilogue.is_small && !layer->needs_totals &&
           rows->pixels >= (tile - 1) * (tile - 2) &&
           place->column + 2 * layout->width <= layout->columns;
}

/* Runs one panel, or two if both are before `end`. Returns how many. */
static size_t run_panels(const struct layer_call *call, struct quad_job job, const int8_t *weights,
                         const struct panel_place *place, size_t end, struct range pixels)
{
    const struct integer_layer *layer = call->layer;
    const size_t count =
        place->index + 2 <= end && takes_two_panels(layer, job.rows, place) ? 2 : 1;
    const size_t panel_size = layout_panel_size(&layer->panels.layout);
    job.columns = count * place->columns;
    job.weights = weights + place->index * panel_size;
    job.parameters = &call->columns[place->index];
    struct requantize_job to_bytes;
    struct scale_sums_job to_floats;
    if (layer->ending == ENDING_BYTES) {
        to_bytes = layer_ending(call, place, pixels);
        job.to_bytes = &to_bytes;
    } else if (layer->ending == ENDING_FLOATS) {
        to_floats = layer_float_ending(call, place, pixels);
        job.to_floats = &to_floats;
    }
    layer->kernels->quad_gemm(&job);
    if (layer->ending == ENDING_RAW)
        layer_apply_epilogue(call, place, job.sums, pixels);
    poll_products(count * job.rows->pixels * panel_size);
    return count;
}

/* One pixel goes through all its panels in one call, as a call for each would take as long as the
 * products. */
static void run_row(const struct layer_call *call, struct quad_job job, const int8_t *weights,
                    struct range pixel, struct range panels)
{
    const struct panel_layout *layout = &call->layer->panels.layout;
    const struct panel_place first = panel_place(call->layer, panels.first);
    const struct requantize_job to_bytes = layer_ending(call, &first, pixel);
    job.columns = MIN(panels.end * layout->width, layout->columns) - first.column;
    job.weights = weights + panels.first * layout_panel_size(layout);
    job.parameters = &call->columns[panels.first];
    job.to_bytes = &to_bytes;
    call->layer->kernels->quad_row(&job);
}

/* `pixels` are all in one image. */
static void run_block(const struct layer_call *call, struct integer_quad_work *work,
                      struct range pixels, struct range panels)
{
    const struct integer_layer *layer = call->layer;
    const size_t image_pixels = layer->image.y.output * layer->image.x.output;
    const struct image_operands operands = layer_operands(call, pixels.first / image_pixels);
    const size_t first = pixels.first % image_pixels;
    const bool stages =
        work->stage.offset != 0 || layer->needs_totals || layer->kernels->dot_product == DOT_NARROW;
    work->rows.pixels = pixels.end - pixels.first;
    for (size_t i = 0; call->row_zero_points && i < work->rows.pixels; i++)
        work->rows.zero_points[i] = call->row_zero_points[pixels.first + i];
    for (size_t index = panels.first; index < panels.end;) {
        const struct panel_place place = panel_place(layer, index);
        if (place.column == 0 || index == panels.first) {
            work->stage.input =
                windows_as_rows(&work->windows, operands.image, place.group,
                                (struct range){first, first + work->rows.pixels}, work->gathered);
            work->rows.bytes = stages ? work->stage.output : work->stage.input;
            if (stages)
                layer->kernels->stage_quads(&work->stage);
        }
        if (work->rows.pixels == 1 && layer->groups == 1 && layer->ending == ENDING_BYTES) {
            run_row(call, work->job, operands.weights, pixels, panels);
            return;
        }
        index += run_panels(call, work->job, operands.weights, &place, panels.end, pixels);
    }
}

static void rows_tile(const void *context, size_t tile, void *scratch)
{
    const struct layer_call *call = context;
    const struct integer_layer *layer = call->layer;
    const size_t image_pixels = layer->image.y.output * layer->image.x.output;
    const size_t pixels = MIN(block_pixels(layer), layer_pixels(layer));
    const size_t bytes = pixels * layout_depth(&layer->panels.layout);
    char *room = scratch;
    struct integer_quad_work work;
    start_work(&work, call, pixels, &room);
    if (layer->needs_totals)
        work.rows.totals = scratch_take(&room, pixels * sizeof(int32_t));
    if (call->row_zero_points)
        work.rows.zero_points = scratch_take(&room, pixels * sizeof(int32_t));
    work.stage.output = scratch_take(&room, bytes + (size_t)2 * CACHE_LINE);
    work.gathered = scratch_take(&room, bytes);
    work.rows.outliers = (void *)room;

    const struct range mine =
        range_part(layer_pixels(layer), layer->pixel_tiles, tile / layer->panel_tiles);
    for (size_t first = mine.first; first < mine.end;) {
        const size_t image_end = round_up(first + 1, image_pixels);
        const size_t end = MIN(MIN(mine.end, image_end), first + pixels);
        run_block(call, &work, (struct range){first, end}, tile_panels(layer, tile));
        first = end;
    }
}

static void patches_tile(const void *context, size_t tile, void *scratch)
{
    const struct layer_call *call = context;
    const struct integer_layer *layer = call->layer;
    const struct patches *patches = &layer->patches;
    char *staged = scratch;
    struct integer_quad_work work;
    start_work(&work, call, patches->height * patches->width, &staged);
    work.rows.origins = patches->origins;
    const struct staging staging = {layer->kernels->centre_bytes, 1, work.stage.offset,
                                    .count = patches->channels, .repeats = 1};
    const struct range mine =
        range_part(patch_count(patches), layer->pixel_tiles, tile / layer->panel_tiles);
    const struct range panels = tile_panels(layer, tile);
    struct patch last = {0};
    for (size_t next = mine.first; next < mine.end; next++) {
        const struct patch patch = patch_at(patches, next);
        const struct image_operands operands = layer_operands(call, patch.image);
        patch_pad(patches, &patch, &last, (uint8_t)work.job.zero_point, staged);
        patch_stage(patches, &patch, &staging, operands.image, staged);
        last = patch;
        work.rows.pixels = patch.height * patch.width;
        const struct range pixels = {patch.first_pixel, patch.first_pixel + work.rows.pixels};
        for (size_t index = panels.first; index < panels.end;) {
            const struct panel_place place = panel_place(layer, index);
            work.rows.bytes = (uint8_t *)staged + place.group * layer->panels.layout.channels;
            index += run_panels(call, work.job, operands.weights, &place, panels.end, pixels);
        }
    }
}

/* A run's last quad may read on into other terms, which meet weights of zero. So patches do not
 * serve where the rows need totals, or where outliers are taken out of them. */
static bool may_take_patches(const struct integer_layer *layer, const struct node *n)
{
    const size_t channels = layer->panels.layout.channels;
    return layer->kernels->dot_product != DOT_NARROW && !layer->transposed &&
           layer_pixels(layer) > 1 && !has_row_zero_points(n) && has_symmetric_weights(n) &&
           !windows_are_rows(&layer->image, channels, round_up(channels, QUAD_TERMS));
}

/* False if patches would copy more than rows do, as with wide strides or dilations. */
static bool plan_patches(struct integer_layer *layer, struct arena *arena)
{
    struct patches *patches = &layer->patches;
    *patches = (struct patches){layer->image, layer->image.channels, 1};
    const size_t pixels = MIN(BLOCK_PIXELS, divide_up(layer_pixels(layer), layer->pixel_tiles));
    return patches_plan(patches, pixels, arena, IGNORE_ERROR) &&
           patches->staged_size <=
               2 * patches->height * patches->width * layer->panels.layout.taps * patches->channels;
}

bool quad_products_plan(struct integer_layer *layer, const struct node *n, struct arena *arena,
                        struct error *err)
{
    struct panel_layout *layout = &layer->panels.layout;
    const bool takes_patches = may_take_patches(layer, n) && plan_patches(layer, arena);
    layer->tile = takes_patches ? patches_tile : rows_tile;
    if (takes_patches)
        layer->pixel_tiles = MIN(layer->pixel_tiles, patch_count(&layer->patches));
    if (!takes_patches || layer->groups > 1)
        layout->runs = takes_patches ? layout->taps : 1;

    const size_t quads = layout_depth(layout) / QUAD_TERMS;
    const size_t run_quads = quads / layout->runs;
    uint32_t *offsets = arena_array(arena, quads, sizeof *offsets);
    if (!offsets)
        return fail_memory(err);
    for (size_t run = 0; run < layout->runs; run++) {
        const uint32_t start =
            tap_offset(&layer->patches, &layer->image, run * (layout->taps / layout->runs));
        for (size_t quad = 0; quad < run_quads; quad++)
            offsets[run * run_quads + quad] = start + (uint32_t)quad * QUAD_TERMS;
    }
    layer->offsets = offsets;
    return true;
}

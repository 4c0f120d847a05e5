/* 3x3 convolution by Winograd's method. A tile takes a block of patches through all three steps,
 * so the transformed data never leaves its core's caches.
 *
 * The method mixes the inputs of neighbouring outputs, which then cancel only to within rounding.
 * So a patch is computed directly if some window of it is zero or far smaller than the rest, or if
 * it holds an infinity or a NaN. Weights whose plain sums tend to be exact never come here. */
#include "ops/tuned/conv/conv.h"

#include <assert.h>

enum {
    /* Enough patches to spread the cost of transforming the weights. */
    BLOCK_PATCHES = 64,
    /* Transformed inputs lie above the part of tile scratch that the other steps use. */
    POINTS_BYTES = TILE_SCRATCH_BYTES * 3 / 4,
    /* In multiply-adds: transforming one 3x3 filter, and one channel of a patch. */
    FILTER_WORK = 100,
    PATCH_WORK = 400,
    CUTS_A_THREAD = 4,
};
#define SHARE_AWAITED 0.2
/* The time of a product of pairs, as a share of that of floats. It measures below a half, since the
 * tensors around it are stored in bf16 too. */
#define PAIRED_SHARE 0.43

/* The most energy that a patch may have, as a multiple of an anchor's. An even patch has 36, and
 * those of ResNets on photographs stay below half of this. */
#define MOST_UNEVENNESS 0x1p10F
/* Below this, underflow in the squares could have distorted the energy. */
#define LEAST_ENERGY 0x1p-100F

struct winograd {
    struct direct_conv direct;
    struct image patches;  /* a window that has an output for each patch */
    struct range interior; /* the patches of a row that touch no padding at the sides */
    size_t blocks, column_tiles;
    size_t summary_at; /* in descriptor scratch, if the weights are not constant */
};

struct winograd_call {
    const struct winograd *winograd;
    struct product_call direct;
    const float *gains;
};

static struct image patches_of(struct image image)
{
    struct window_axis *axes[] = {&image.y, &image.x};
    for (size_t i = 0; i < COUNT_OF(axes); i++) {
        axes[i]->kernel = WINOGRAD_INPUTS;
        axes[i]->stride = WINOGRAD_OUTPUTS;
        axes[i]->output = (int64_t)divide_up(axes[i]->output, WINOGRAD_OUTPUTS);
    }
    return image;
}

static size_t patch_count(const struct image *patches)
{
    return patches->batch * patches->y.output * patches->x.output;
}

/* A cache line more than is needed keeps the points from falling into the same cache sets. */
static size_t padded_step(size_t floats)
{
    const size_t line = CACHE_LINE / sizeof(float);
    return round_up(floats, 2 * line) + line;
}

static size_t most_patches(size_t channels)
{
    size_t patch_bytes = round_up(channels, WINOGRAD_CHUNK) * WINOGRAD_POINTS * sizeof(float);
    size_t fit = POINTS_BYTES / patch_bytes;
    assert(fit > 1);
    return MIN(fit - 1, BLOCK_PATCHES); /* one patch's room is left for padded_step */
}

/* The outputs of one patch. */
struct winograd_patch {
    size_t image;
    int64_t y, x;         /* among the patches */
    size_t pixel;         /* the first, counted over the whole batch */
    size_t height, width; /* within the image */
    bool goes_direct;
};

static struct winograd_patch patch_at(const struct winograd *winograd, size_t index)
{
    const struct image *image = &winograd->direct.image;
    const size_t line = index / winograd->patches.x.output;
    struct winograd_patch patch = {.image = line / winograd->patches.y.output,
                                   .y = (int64_t)line % winograd->patches.y.output,
                                   .x = (int64_t)index % winograd->patches.x.output};
    const int64_t top = patch.y * WINOGRAD_OUTPUTS;
    const int64_t left = patch.x * WINOGRAD_OUTPUTS;
    patch.pixel = (patch.image * image->y.output + top) * image->x.output + left;
    patch.height = MIN(image->y.output - top, WINOGRAD_OUTPUTS);
    patch.width = MIN(image->x.output - left, WINOGRAD_OUTPUTS);
    return patch;
}

static struct winograd_patch patch_after(const struct winograd *winograd,
                                         struct winograd_patch patch, size_t index)
{
    if (++patch.x == winograd->patches.x.output)
        return patch_at(winograd, index + 1);
    patch.pixel += WINOGRAD_OUTPUTS;
    patch.width =
        MIN(winograd->direct.image.x.output - patch.x * WINOGRAD_OUTPUTS, WINOGRAD_OUTPUTS);
    return patch;
}

struct winograd_block {
    size_t count;
    struct winograd_patch patches[BLOCK_PATCHES];
    size_t transformed_count;
    struct winograd_patch *transformed[BLOCK_PATCHES]; /* in the order of their points */
};

/* Along one axis, the index in the patch of the first or last anchor. With four outputs, every
 * window covers index 2 or 3; with fewer, one index is in all the windows. */
static size_t anchor_place(size_t outputs, bool last)
{
    if (outputs == WINOGRAD_OUTPUTS)
        return last ? 3 : 2;
    return outputs == 1 ? 1 : 2;
}

/* Points at a patch's pixels. If `follows`, they point at those of the patch before it. */
static void gather_patch(const struct winograd_call *call, const struct winograd_patch *patch,
                         bool follows, const float **pixels)
{
    const struct winograd *winograd = call->winograd;
    const struct image *image = &winograd->patches;
    const float *zeros = winograd->direct.zeros;
    if (!follows || (size_t)patch->x <= winograd->interior.first ||
        (size_t)patch->x >= winograd->interior.end) {
        image_gather(image, call->direct.a + patch->image * image_size(image), patch->y, patch->x,
                     (struct range){0, WINOGRAD_INPUTS}, zeros, pixels);
        return;
    }
    for (size_t y = 0; y < WINOGRAD_INPUTS; y++, pixels += WINOGRAD_INPUTS) {
        const size_t step = *pixels == zeros ? 0 : WINOGRAD_OUTPUTS * image->channels;
        for (size_t x = 0; x < WINOGRAD_INPUTS; x++)
            pixels[x] += step;
    }
}

static void transform_inputs(const struct winograd_call *call, struct winograd_block *block,
                             float *points, size_t point_step)
{
    const struct winograd *winograd = call->winograd;
    const struct image *image = &winograd->patches;
    const float *pixels[WINOGRAD_POINTS];
    float patch_energy, anchor_energy;
    struct winograd_input_job job = {
        .pixels = pixels,
        .most_gains = call->gains,
        .least_gains = call->gains + image->channels,
        .patch_energy = &patch_energy,
        .anchor_energy = &anchor_energy,
        .channels = image->channels,
        .point_step = point_step,
    };
    for (struct winograd_patch *patch = block->patches; patch < block->patches + block->count;
         patch++) {
        gather_patch(call, patch, patch > block->patches, pixels);
        for (size_t i = 0; i < WINOGRAD_ANCHORS; i++)
            job.anchors[i] = pixels[anchor_place(patch->height, i / 2) * WINOGRAD_INPUTS +
                                    anchor_place(patch->width, i % 2)];
        job.points = points + block->transformed_count * WINOGRAD_CHUNK;
        winograd->direct.product.weights.kernels->winograd_input(&job);
        const bool is_even = isfinite(patch_energy) && anchor_energy >= LEAST_ENERGY &&
                             patch_energy / MOST_UNEVENNESS <= anchor_energy;
        patch->goes_direct = !is_even;
        if (is_even)
            block->transformed[block->transformed_count++] = patch;
    }
}

static void transform_outputs(const struct winograd_call *call, const struct winograd_block *block,
                              const struct winograd_multiply_job *product, size_t column)
{
    const struct direct_conv *direct = &call->winograd->direct;
    const struct kernels *kernels = direct->product.weights.kernels;
    const size_t channels = direct->product.c_step;
    for (size_t i = 0; i < block->transformed_count; i++) {
        struct winograd_patch *patch = block->transformed[i];
        const size_t offset = patch->pixel * channels + column;
        kernels->winograd_output(&(struct winograd_output_job){
            .sums = product->sums + i * kernels->panel_width,
            .sum_step = product->sum_step,
            .height = patch->height,
            .width = patch->width,
            .columns = MIN(kernels->panel_width, channels - column),
            .output = call->direct.c + offset,
            .row_step = direct->image.x.output * channels,
            .pixel_step = channels,
            .epilogue = epilogue_at(call->direct.epilogue, column, offset),
            .flushed = &patch->goes_direct,
        });
    }
}

static void activate(const struct winograd_call *call, const struct winograd_block *block,
                     struct range columns)
{
    const struct direct_conv *direct = &call->winograd->direct;
    const size_t step = direct->product.c_step;
    if (!direct->product.activation.kernel)
        return;
    for (const struct winograd_patch *patch = block->patches; patch < block->patches + block->count;
         patch++)
        for (size_t y = 0; !patch->goes_direct && y < patch->height; y++)
            activation_run(&direct->product.activation,
                           call->direct.c + (patch->pixel + y * direct->image.x.output) * step +
                               columns.first,
                           patch->width, columns.end - columns.first, step);
}

/* Neighbours in a row of patches go together, and so share each reading of the weights. */
static void run_direct_patches(const struct winograd_call *call, const struct winograd_block *block,
                               struct range columns, void *scratch)
{
    const size_t row_pixels = call->winograd->direct.image.x.output;
    const struct winograd_patch *end = block->patches + block->count;
    for (const struct winograd_patch *next = block->patches; next < end;) {
        const struct winograd_patch *patch = next++;
        if (!patch->goes_direct)
            continue;
        size_t width = patch->width;
        for (; next < end && next->goes_direct && next->x > 0; next++)
            width += next->width;
        for (size_t y = 0; y < patch->height; y++) {
            const size_t first = patch->pixel + y * row_pixels;
            product_run_part(&call->direct, 0, (struct range){first, first + width}, columns,
                             scratch);
        }
    }
}

static winograd_multiply_kernel *kernel_for(const struct weights *weights)
{
    const struct kernels *kernels = weights->kernels;
    if (weights->type == DT_F32)
        return kernels->winograd_multiply_f32;
    return weights->type == DT_F16 ? kernels->winograd_multiply_f16
                                   : kernels->winograd_multiply_bf16;
}

/* Avoids 4K aliasing. Weights are read and their transforms written at the same pace, and a load
 * waits for a recent store at the same page offset, which can cost a deep layer a seventh of its
 * speed. This distance between the two measured best. */
static float *place_work(void *scratch, const void *weights)
{
    enum { PAGE = 4096, DISTANCE = 512 };
    const size_t skipped = ((uintptr_t)weights + DISTANCE - (uintptr_t)scratch) % PAGE;
    return (float *)scratch + skipped / sizeof(float);
}

static void run_tile(const void *context, size_t tile, void *scratch)
{
    const struct winograd_call *call = context;
    const struct winograd *winograd = call->winograd;
    const struct weights *weights = &winograd->direct.product.weights;
    const size_t width = weights->kernels->panel_width;
    const struct range columns = range_part_in_units(
        weights->layout.columns, width, winograd->column_tiles, tile % winograd->column_tiles);
    const struct range patches = range_part(patch_count(&winograd->patches), winograd->blocks,
                                            tile / winograd->column_tiles);
    struct winograd_block block; /* too large to zero for each tile */
    block.count = patches.end - patches.first;
    block.transformed_count = 0;
    block.patches[0] = patch_at(winograd, patches.first);
    for (size_t i = 1; i < block.count; i++)
        block.patches[i] = patch_after(winograd, block.patches[i - 1], patches.first + i - 1);

    float *work = place_work(scratch, call->direct.b);
    float *points = (float *)scratch + (TILE_SCRATCH_BYTES - POINTS_BYTES) / sizeof(float);
    struct winograd_multiply_job job = {
        .channels = weights->layout.depth,
        .points = points,
        .point_step = padded_step(block.count * WINOGRAD_CHUNK),
        .work = work,
        .sums = work + width * WINOGRAD_INPUTS * (WINOGRAD_CHUNK + 1),
        .sum_step = padded_step(block.count * width),
    };
    transform_inputs(call, &block, points, job.point_step);
    job.patches = block.transformed_count;
    for (size_t column = columns.first; job.patches > 0 && column < columns.end; column += width) {
        job.weights = (const char *)call->direct.b + column / width * weights_panel_bytes(weights);
        job.columns = MIN(width, columns.end - column);
        job.more_weights = column + width < columns.end;
        kernel_for(weights)(&job);
        transform_outputs(call, &block, &job, column);
        poll_products(job.patches * WINOGRAD_POINTS * job.channels * width);
    }
    activate(call, &block, columns);
    run_direct_patches(call, &block, columns, scratch);
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct winograd *winograd = state;
    const struct weights *weights = &winograd->direct.product.weights;
    const struct weights_summary *summary = weights->summary;
    if (!summary) {
        struct weights_summary *made = (void *)((char *)d->scratch + winograd->summary_at);
        summarise_weights(d->node.in[CONV_WEIGHTS], weights->layout.depth, weights->layout.taps,
                          made);
        summary = made;
    }
    const struct winograd_call call = {winograd, direct_conv_call(&winograd->direct, d),
                                       summary->gains};
    if (summary->suits_winograd)
        tiles_run_products(d->team, winograd->blocks * winograd->column_tiles, run_tile, &call,
                           epilogue_may_flush(&call.direct.epilogue, weights->layout.columns));
    else
        product_run(&call.direct, d->team);
    return true;
}

/* The work of a tile, in multiply-adds. */
static double tile_work(double patches, double inputs, double outputs)
{
    return (patches * WINOGRAD_POINTS + FILTER_WORK) * inputs * outputs +
           patches * PATCH_WORK * (inputs + outputs);
}

static double work_in_tiles(const struct winograd *winograd, size_t blocks, size_t column_tiles)
{
    const struct weights *weights = &winograd->direct.product.weights;
    size_t patches = divide_up(patch_count(&winograd->patches), blocks);
    size_t columns = divide_up(weights->panels, column_tiles) * weights->kernels->panel_width;
    return tile_work((double)patches, (double)weights->layout.depth, (double)columns);
}

bool winograd_suits(const struct kernels *kernels, const struct conv *conv, bool over_pairs)
{
    const struct image image = image_of(&conv->window);
    if (conv->groups > 1 || !axis_is_plain_3(&image.y) || !axis_is_plain_3(&image.x) ||
        image.channels > WINOGRAD_MOST_CHANNELS)
        return false;
    const struct image patches = patches_of(image);
    if (patch_count(&patches) == 0)
        return false;
    const size_t blocks = divide_up(patch_count(&patches), most_patches(image.channels));
    const double inputs = (double)image.channels;
    const double outputs = (double)round_up(conv->output_channels, kernels->panel_width);
    const double pixels = (double)image.batch * (double)window_output_size(&conv->window);
    return (double)blocks *
               tile_work((double)divide_up(patch_count(&patches), blocks), inputs, outputs) <
           pixels * (double)conv->taps * inputs * outputs * (over_pairs ? PAIRED_SHARE : 1);
}

/* More blocks repeat the weight transform; more column tiles repeat the input transform. Picks the
 * split with the least work per thread. Threads differ in speed, so the estimate adds SHARE_AWAITED
 * of a tile for waiting on the slowest. */
static void share_out(struct winograd *winograd, int threads)
{
    const size_t panels = winograd->direct.product.weights.panels;
    const size_t patches = patch_count(&winograd->patches);
    const size_t least_blocks = winograd->blocks;
    double best = (double)least_blocks * work_in_tiles(winograd, least_blocks, 1);
    const size_t sharers =
        MIN(long_tiles_for(best, threads, patches * panels), (size_t)MAX(threads, 1));
    for (size_t blocks = least_blocks; blocks < least_blocks + sharers && blocks <= patches;
         blocks++) {
        for (size_t cuts = 1; cuts <= MIN(panels, sharers > 1 ? CUTS_A_THREAD * sharers : 1);
             cuts++) {
            double rounds = (double)divide_up(blocks * cuts, sharers) + SHARE_AWAITED;
            double work = rounds * work_in_tiles(winograd, blocks, cuts);
            if (work < best) {
                best = work;
                winograd->blocks = blocks;
                winograd->column_tiles = cuts;
            }
        }
    }
}

bool winograd_prepare(const struct direct_conv *direct, struct preparation *preparation,
                      struct workload *workload, struct error *err)
{
    struct winograd winograd = {*direct, patches_of(direct->image), .column_tiles = 1};
    winograd.interior = axis_interior(&winograd.patches.x);
    winograd.blocks =
        divide_up(patch_count(&winograd.patches), most_patches(direct->image.channels));
    share_out(&winograd, preparation->threads);
    const struct weights *weights = &direct->product.weights;
    if (!weights->summary)
        winograd.summary_at =
            reserve_scratch(workload, summary_bytes(weights->layout.depth, weights->layout.taps));
    workload->kernel = "conv_winograd";
    return set_run(preparation, workload, run, &winograd, sizeof winograd, err);
}

#include "ops/tuned/conv/strips.h"

#include <string.h>

#include "ops/tuned/conv/conv.h"

enum {
    MOST_STAGING = TILE_SCRATCH_BYTES / 8 / sizeof(float),
    /* Past these, the matrix product does as well, and it blocks its weights for the cache. */
    MOST_CHANNELS_STAGED = 16,
    MOST_DEPTH = 192,
    MOST_WEIGHTS = 32 << 10,
    MOST_RESIDUAL_PANELS = 4,
    /* The pixels that go through all columns together, while their input is in the cache. */
    BLOCK_PIXELS = 96,
    MOST_JOB_PIXELS = 1024, /* the kernel polls only between panels */
    TOTAL_STEPS = 16,       /* the cost of adding up the lanes of a dot product */
    LEAST_DOT_PIXELS = 8,
    BAND_FLOATS = 8 << 10, /* the input that is staged at once */
};

static bool is_padded(const struct image *image)
{
    return axis_is_padded(&image->y) || axis_is_padded(&image->x);
}

static size_t line_pixels(const struct image *image)
{
    return is_padded(image) ? axis_reach(&image->x, image->x.output) : (size_t)image->x.input;
}

static bool windows_fit(const struct conv *conv)
{
    const struct image image = image_of(&conv->window);
    if (conv->groups > 1 || unless_image(&conv->window))
        return false;
    const double rows = (double)MAX(axis_reach(&image.y, 1), (size_t)image.y.stride);
    const double window = rows * (double)line_pixels(&image) * (double)image.channels;
    return window <= (is_padded(&image) ? (double)MOST_STAGING : UINT32_MAX);
}

bool strips_can_run(const struct conv *conv)
{
    const struct image image = image_of(&conv->window);
    return windows_fit(conv) && conv->taps * conv->group_inputs <= LONGEST_SUM &&
           (image.channels <= MOST_CHANNELS_STAGED || !is_padded(&image));
}

size_t strips_staging(const struct conv *conv, size_t rows)
{
    const struct image image = image_of(&conv->window);
    return is_padded(&image) ? axis_reach(&image.y, rows) * line_pixels(&image) * image.channels
                             : 0;
}

/* The taps of a kernel row form one contiguous run, unless they are dilated. */
static bool find_runs(struct strips *strips, struct arena *arena)
{
    const struct image *image = &strips->image;
    const size_t row_runs = image->x.dilation == 1 ? 1 : image->x.kernel;
    strips->runs = image->y.kernel * row_runs;
    strips->depth = image->x.kernel / row_runs * image->channels;
    uint32_t *offsets = arena_array(arena, strips->runs, sizeof *offsets);
    for (size_t run = 0; offsets && run < strips->runs; run++)
        offsets[run] = run / row_runs * image->y.dilation * strips->line +
                       run % row_runs * image->x.dilation * image->channels;
    strips->offsets = offsets;
    return offsets != NULL;
}

bool strips_init(struct strips *strips, const struct kernels *kernels, struct stage_source source,
                 struct preparation *preparation, struct workload *workload, struct error *err)
{
    const struct conv geometry = source.paired ? conv_in_pairs(source.conv) : *source.conv;
    const struct image image = image_of(&geometry.window);
    const size_t line = line_pixels(&image) * image.channels;
    *strips = (struct strips){
        .image = image,
        .kernel = source.paired ? kernels->strip_pairs : kernels->strip,
        .staged = is_padded(&image),
        .line = line,
        .pixel_step = image.x.stride * image.channels,
        .row_step = image.y.stride * line,
    };
    if (!find_runs(strips, preparation->arena))
        return fail_memory(err);
    return stage_prepare(&strips->stage, kernels, source, preparation, workload, err);
}

const float *strips_stage(const struct strips *strips, const float *pixels, struct range rows,
                          float *staging)
{
    const struct image *image = &strips->image;
    if (!strips->staged)
        return pixels + rows.first * strips->row_step;
    const size_t line = strips->line;
    const size_t width = image->x.input * image->channels;
    const size_t before = MIN(image->x.pad_before * image->channels, line);
    const size_t inside = MIN(width, line - before);
    const size_t count = axis_reach(&image->y, rows.end - rows.first);
    int64_t y = (int64_t)rows.first * image->y.stride - image->y.pad_before;
    for (float *to = staging; to < staging + count * line; to += line, y++) {
        if (y < 0 || y >= image->y.input) {
            memset(to, 0, line * sizeof *to);
            continue;
        }
        memset(to, 0, before * sizeof *to);
        memcpy(to + before, pixels + y * width, inside * sizeof *to);
        memset(to + before + inside, 0, (line - before - inside) * sizeof *to);
    }
    return staging;
}

void strips_run(const struct strips *strips, struct strip_job job, size_t first)
{
    const size_t width = strips->image.x.output;
    const bool rows_adjoin = strips->row_step == width * strips->pixel_step;
    const float *windows = job.input;
    const struct weights *weights = &strips->stage.weights;
    const bool rounds_later = job.epilogue.form == RESULT_ROUNDED &&
                              (strips->stage.activation.kernel || !weights->layout.paired);
    if (rounds_later)
        job.epilogue.form = RESULT_FP32;
    job.runs = strips->runs;
    job.depth = strips->depth;
    job.offsets = strips->offsets;
    job.input_step = strips->pixel_step;
    for (const size_t end = first + job.pixels; first < end; first += job.pixels) {
        job.pixels = rows_adjoin ? end - first : MIN(end - first, width - first % width);
        job.pixels = MIN(job.pixels, MOST_JOB_PIXELS);
        job.input = windows + first / width * strips->row_step + first % width * strips->pixel_step;
        strips->kernel(&job);
        activation_run(&strips->stage.activation, job.output, job.pixels, job.columns,
                       job.output_step);
        if (rounds_later)
            weights->kernels->round_rows(&(struct rounding_job){
                job.output, job.output, job.pixels, job.columns, job.output_step, job.output_step});
        job.output = result_at(job.output, job.pixels * job.output_step, job.epilogue.form);
        job.epilogue = epilogue_at(job.epilogue, 0, job.pixels * job.residual_columns);
    }
}

struct alone {
    struct strips strips;
    size_t band_rows; /* that are staged together */
    size_t tiles;
    bool by_dots;
    size_t columns_at; /* in descriptor scratch: the weights as dot products take them */
};

struct strips_call {
    const struct alone *alone;
    const float *input;
    float *output;
    struct stage_call stage;
};

/* Some pixels of one image, whose staging fits. They are counted over the whole batch. */
static void run_band(const struct strips_call *call, struct range pixels, float *staging)
{
    const struct strips *strips = &call->alone->strips;
    const struct image *image = &strips->image;
    const struct weights *weights = &strips->stage.weights;
    const size_t columns = weights->layout.columns;
    const size_t width = image->x.output;
    const size_t row = pixels.first / width;
    const size_t y = row % image->y.output;
    const float *windows =
        strips_stage(strips, call->input + row / image->y.output * image_size(image),
                     (struct range){y, y + divide_up(pixels.end, width) - row}, staging);
    const size_t count = pixels.end - pixels.first;
    const size_t blocks = divide_up(count, BLOCK_PIXELS);
    for (size_t block = 0; block < blocks; block++) {
        const struct range part = range_part(count, blocks, block);
        const size_t first = pixels.first + part.first;
        const struct strip_job job = {
            .pixels = part.end - part.first,
            .columns = columns,
            .input = windows,
            .weights = call->stage.weights,
            .cold_weights =
                block == 0 && !call->alone->by_dots ? weights->panels * weights->panel_size : 0,
            .output = result_at(call->output, first * columns, call->stage.epilogue.form),
            .output_step = columns,
            .epilogue = epilogue_at(call->stage.epilogue, 0, first * columns),
            .residual_columns = columns,
        };
        strips_run(strips, job, first - row * width);
    }
}

static void run_tile(const void *context, size_t tile, void *scratch)
{
    const struct strips_call *call = context;
    const struct image *image = &call->alone->strips.image;
    const size_t width = image->x.output;
    const size_t height = image->y.output;
    const struct range pixels = range_part(image->batch * height * width, call->alone->tiles, tile);
    for (struct range band = pixels; band.first < pixels.end; band.first = band.end) {
        const size_t row = band.first / width;
        const size_t rows = MIN(call->alone->band_rows, height - row % height);
        band.end = MIN(pixels.end, (row + rows) * width);
        run_band(call, band, scratch);
    }
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct alone *alone = state;
    struct strips_call call = {alone, input_floats(&d->node, CONV_INPUT), d->node.out[0]->data,
                               stage_bind(&alone->strips.stage, d)};
    if (alone->by_dots) {
        const struct weights *weights = &alone->strips.stage.weights;
        const size_t depth = weights->layout.taps * weights->layout.depth;
        float *columns = (float *)d->scratch + alone->columns_at / sizeof(float);
        weights->kernels->transpose(&(struct transpose_job){call.stage.weights, columns, depth,
                                                            weights->layout.columns,
                                                            weights->kernels->panel_width, depth});
        call.stage.weights = columns;
    }
    const struct kernel_epilogue epilogue = epilogue_of(&d->node);
    call.stage.epilogue.residual = epilogue.residual;
    call.stage.epilogue.form = epilogue.form;
    tiles_run_products(d->team, alone->tiles, run_tile, &call, call.stage.may_flush);
    return true;
}

bool strips_take_dots(const struct kernels *kernels, const struct conv *conv)
{
    const size_t lanes = kernels->panel_width / 2;
    const struct window_axis *across = &conv->window.axes[AXIS_WIDTH];
    const size_t run = (across->dilation == 1 ? across->kernel : 1) * conv->group_inputs;
    const size_t depth = conv->taps * conv->group_inputs;
    /* In multiply-adds of vectors, for one pixel. */
    const size_t lane_terms = depth / run * divide_up(run, lanes);
    const size_t steps = conv->output_channels * (lane_terms + TOTAL_STEPS);
    return windows_fit(conv) && (size_t)conv->output_channels <= lanes / 2 && steps < depth &&
           lane_terms <= LONGEST_SUM && across->output >= LEAST_DOT_PIXELS;
}

bool strips_suit(const struct kernels *kernels, const struct conv *conv, const struct node *n)
{
    if (strips_take_dots(kernels, conv))
        return true;
    /* A wide residual is read faster a pixel at a time than a panel at a time. */
    if (n->epilogue.residual &&
        (size_t)conv->output_channels > MOST_RESIDUAL_PANELS * kernels->panel_width)
        return false;
    const int64_t depth = conv->taps * conv->group_inputs;
    const bool narrow = conv->group_inputs <= MOST_CHANNELS_STAGED;
    const struct window_axis *across = &conv->window.axes[AXIS_WIDTH];
    return strips_can_run(conv) && (narrow || depth <= MOST_DEPTH) &&
           depth * conv->output_channels <= MOST_WEIGHTS &&
           (size_t)across->output >= kernels->tile_rows;
}

bool strips_prepare(const struct kernels *kernels, struct stage_source source,
                    struct preparation *preparation, struct workload *workload, struct error *err)
{
    const struct conv *conv = source.conv;
    const struct node *n = source.node;
    struct alone alone = {.by_dots = !source.paired && strips_take_dots(kernels, conv)};
    if (!strips_init(&alone.strips, kernels, source, preparation, workload, err))
        return false;
    struct strips *strips = &alone.strips;
    if (alone.by_dots) {
        strips->kernel = kernels->strip_dots;
        alone.columns_at =
            reserve_scratch(workload, tensor_count(n->in[CONV_WEIGHTS]) * sizeof(float));
    }
    const size_t pixels = conv->window.batch * window_output_size(&conv->window);
    alone.band_rows = strips->image.y.output;
    if (strips->staged)
        alone.band_rows = MIN(MAX(BAND_FLOATS / strips->row_step, (size_t)strips->image.y.kernel),
                              MAX(MOST_STAGING / strips->row_step, 1));
    alone.tiles = long_tiles_for(node_flops(n) / 2, preparation->threads,
                                 divide_up(pixels, kernels->tile_rows));
    workload->kernel = alone.by_dots   ? "conv_dots"
                       : source.paired ? "conv_strips_bf16"
                                       : "conv_strips";
    return set_run(preparation, workload, run, &alone, sizeof alone, err);
}

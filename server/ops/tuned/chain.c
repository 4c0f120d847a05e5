/* Runs a chain depth-first, a step of a few rows at a time. For each panel of channels, the
 * expansion adds its new rows to a ring, and the depthwise window slides over them while they are
 * in the first-level cache. The projection then reads the step's results from all panels. */
#include "ops/tuned/chain.h"

#include <string.h>

#include "ops/nn/conv_chain.h"
#include "ops/tuned/strips.h"

enum {
    /* The pixels that a step expands: enough for full tiles, and few enough for the cache. */
    STEP_PIXELS = 224,
    MOST_STEP_ROWS = 32,
    MOST_RING_ROWS = 2 * MOST_STEP_ROWS + SLIDE_LARGEST,
    WIDEST_PANEL = 32,
    ROWS_FOR_EACH_SHARED = 16, /* that a band should have */
};

static const struct slider {
    int64_t size, stride;
    size_t kernel; /* its place in struct kernels */
} sliders[] = {
    {3, 1, offsetof(struct kernels, slide_3_by_1)}, {3, 2, offsetof(struct kernels, slide_3_by_2)},
    {5, 1, offsetof(struct kernels, slide_5_by_1)}, {5, 2, offsetof(struct kernels, slide_5_by_2)},
    {7, 1, offsetof(struct kernels, slide_7_by_1)},
};

static bool axis_fits(const struct window_axis *axis, const struct slider *slider)
{
    return axis->kernel == slider->size && axis->stride == slider->stride && axis->dilation == 1;
}

static const struct slider *slider_for(const struct conv *conv)
{
    const struct window_axis *axes = conv->window.axes;
    if (!conv_is_depthwise(conv) || conv->group_outputs > 1 || unless_image(&conv->window))
        return NULL;
    for (const struct slider *slider = sliders; slider < sliders + COUNT_OF(sliders); slider++)
        if (axis_fits(&axes[AXIS_HEIGHT], slider) && axis_fits(&axes[AXIS_WIDTH], slider))
            return slider;
    return NULL;
}

/* How a tile lays out its scratch, in floats. */
struct layout {
    size_t step_rows, ring_rows;
    size_t ring_step;   /* between the rings of panels */
    size_t result_step; /* between pixels */
    size_t results_at, zeros_at, staging_at, size;
};

/* An odd number of cache lines, as a step, keeps things from falling into the same cache sets. */
static size_t odd_lines(size_t floats)
{
    const size_t line = CACHE_LINE / sizeof(float);
    return (divide_up(floats, line) | 1) * line;
}

/* `expand` may be NULL. */
static struct layout layout_of(const struct conv *expand, const struct image *image, bool projects,
                               size_t panel_width)
{
    const size_t panels = divide_up(image->channels, panel_width);
    const size_t fit = STEP_PIXELS / (image->y.stride * image->x.input);
    const size_t most_rows = MIN(MAX(fit, SLIDE_PAIR), MOST_STEP_ROWS);
    struct layout layout = {.step_rows =
                                round_up(MIN(most_rows, (size_t)image->y.output), SLIDE_PAIR)};
    layout.ring_rows = (layout.step_rows - 1) * image->y.stride + image->y.kernel;
    if (expand)
        layout.ring_step = odd_lines(layout.ring_rows * image->x.input * panel_width);
    if (projects)
        layout.result_step = odd_lines(image->channels);
    layout.results_at = panels * layout.ring_step;
    layout.zeros_at = layout.results_at + layout.step_rows * image->x.output * layout.result_step;
    layout.staging_at = layout.zeros_at + image->x.input * (expand ? panel_width : image->channels);
    layout.size = layout.staging_at + (expand ? strips_staging(expand, layout.ring_rows) : 0);
    return layout;
}

static bool fits_scratch(const struct conv *expand, const struct conv *depthwise, bool projects)
{
    const struct image image = image_of(&depthwise->window);
    return layout_of(expand, &image, projects, WIDEST_PANEL).size <=
           TILE_SCRATCH_BYTES / 2 / sizeof(float);
}

bool conv_slides(const struct conv *conv)
{
    return slider_for(conv) && fits_scratch(NULL, conv, false);
}

struct chain {
    const struct kernels *kernels;
    bool expands, projects;
    struct strips expand;
    struct stage depthwise, project;
    slide_kernel *slide;
    struct image image; /* of the depthwise stage */
    size_t residual_columns;
    struct layout layout;
    size_t bands, slices; /* tiles along the rows of all images, and along the channels */
};

struct call {
    const struct chain *chain;
    const float *input;
    float *output;
    struct stage_call expand, depthwise, project;
};

/* Some rows of one image's output. */
struct step {
    const struct call *call;
    float *scratch;
    size_t ring_step;
    float *results; /* of the depthwise stage */
    size_t result_step;
    bool cold;             /* the first, which finds no weights in the cache */
    size_t pixel, height;  /* the first output, counted over the whole batch; the rows */
    struct range new_rows; /* of the depthwise stage's input: those that no step has made yet */
    size_t ring_origin;    /* a row that has the ring's first place */
    const float *windows;  /* of the new rows */
    const float *rows[MOST_RING_ROWS];
};

static size_t ring_place(const struct step *step, size_t row)
{
    return (row - step->ring_origin) % step->call->chain->layout.ring_rows;
}

static void expand_panel(const struct step *step, size_t panel, size_t channel, size_t channels)
{
    const struct call *call = step->call;
    const struct chain *chain = call->chain;
    const size_t panel_width = chain->kernels->panel_width;
    const size_t width = chain->image.x.input;
    const struct weights *weights = &chain->expand.stage.weights;
    for (size_t row = step->new_rows.first, rows = 0; row < step->new_rows.end; row += rows) {
        const size_t place = ring_place(step, row);
        rows = MIN(step->new_rows.end - row, chain->layout.ring_rows - place);
        const struct strip_job job = {
            .pixels = rows * width,
            .columns = channels,
            .input = step->windows,
            .weights = call->expand.weights + panel * weights->panel_size,
            .cold_weights = step->cold ? (weights->panels - panel) * weights->panel_size : 0,
            .output = step->scratch + panel * step->ring_step + place * width * panel_width,
            .output_step = panel_width,
            .finish = finish_at(call->expand.finish, channel, 0),
        };
        strips_run(&chain->expand, job, (row - step->new_rows.first) * width);
    }
}

/* What the kernels do not fetch ahead by themselves. */
static void fetch_panel(const struct call *call, size_t panel)
{
    const size_t size = call->chain->depthwise.weights.panel_size;
    for (size_t at = 0; at < size; at += CACHE_LINE / sizeof(float))
        __builtin_prefetch(call->depthwise.weights + panel * size + at);
    const float *biases[] = {call->expand.finish.bias, call->depthwise.finish.bias};
    for (size_t i = 0; i < COUNT_OF(biases); i++)
        if (biases[i])
            __builtin_prefetch(biases[i] + panel * call->chain->kernels->panel_width);
}

static void run_panel(const struct step *step, size_t panel)
{
    const struct call *call = step->call;
    const struct chain *chain = call->chain;
    const struct image *image = &chain->image;
    const size_t panel_width = chain->kernels->panel_width;
    const size_t channel = panel * panel_width;
    struct slide_job job = {
        .rows = step->rows,
        .zeros = step->scratch + chain->layout.zeros_at,
        .offset = chain->expands ? panel * step->ring_step : channel,
        .input_step = chain->expands ? panel_width : image->channels,
        .width = image->x.input,
        .pad = image->x.pad_before,
        .height = step->height,
        .pixels = image->x.output,
        .channels = MIN(panel_width, image->channels - channel),
        .weights = call->depthwise.weights + panel * chain->depthwise.weights.panel_size,
        .output = step->results + channel,
        .output_step = step->result_step,
        .finish = finish_at(call->depthwise.finish, channel, 0),
    };
    if (step->cold && panel + 1 < chain->depthwise.weights.panels)
        fetch_panel(call, panel + 1);
    if (chain->expands)
        expand_panel(step, panel, channel, job.channels);
    chain->slide(&job);
}

static void project(const struct step *step)
{
    const struct call *call = step->call;
    const struct chain *chain = call->chain;
    const struct weights *weights = &chain->project.weights;
    const size_t columns = weights->layout.columns;
    const struct strip_job job = {
        .pixels = step->height * chain->image.x.output,
        .columns = columns,
        .runs = 1,
        .depth = chain->image.channels,
        .input = step->results,
        .input_step = step->result_step,
        .offsets = &(const uint32_t){0},
        .weights = call->project.weights,
        .cold_weights = step->cold ? weights->panels * weights->panel_size : 0,
        .output = call->output + step->pixel * columns,
        .output_step = columns,
        .finish = finish_at(call->project.finish, 0, step->pixel * chain->residual_columns),
        .residual_columns = chain->residual_columns,
    };
    chain->kernels->strip(&job);
    activation_run(&chain->project.activation, job.output, job.pixels, columns, columns);
}

static void run_step(const struct step *step, struct range panels)
{
    const struct chain *chain = step->call->chain;
    for (size_t panel = panels.first; panel < panels.end; panel++)
        run_panel(step, panel);
    const size_t first = panels.first * chain->kernels->panel_width;
    const size_t end = MIN(panels.end * chain->kernels->panel_width, chain->image.channels);
    activation_run(&chain->depthwise.activation, step->results + first,
                   step->height * chain->image.x.output, end - first, step->result_step);
    if (chain->projects)
        project(step);
}

static size_t clamp_row(const struct image *image, int64_t row)
{
    return MIN(MAX(row, 0), image->y.input);
}

/* Finds the rows that the step reads, which start at `top`, and stages what the new ones need. */
static void find_rows(struct step *step, const float *pixels, int64_t top)
{
    const struct chain *chain = step->call->chain;
    const struct image *image = &chain->image;
    const int64_t count = (int64_t)(step->height - 1) * image->y.stride + image->y.kernel;
    for (int64_t row = top; row < top + count; row++) {
        const float **start = &step->rows[row - top];
        if (row < 0 || row >= image->y.input)
            *start = NULL;
        else if (chain->expands)
            *start = step->scratch +
                     ring_place(step, row) * image->x.input * chain->kernels->panel_width;
        else
            *start = pixels + row * image->x.input * image->channels;
    }
    step->new_rows = (struct range){step->new_rows.end, clamp_row(image, top + count)};
    if (chain->expands && step->new_rows.first < step->new_rows.end)
        step->windows = strips_stage(&chain->expand, pixels, step->new_rows,
                                     step->scratch + chain->layout.staging_at);
}

static void run_rows(const struct call *call, size_t index, struct range rows, struct range panels,
                     void *scratch)
{
    const struct chain *chain = call->chain;
    const struct image *image = &chain->image;
    const float *pixels =
        call->input + index * image_size(chain->expands ? &chain->expand.image : image);
    const size_t steps = divide_up(rows.end - rows.first, chain->layout.step_rows);
    int64_t top = (int64_t)rows.first * image->y.stride - image->y.pad_before;
    struct step step = {
        .call = call,
        .scratch = scratch,
        /* With no rows to keep for a later step, all panels can use one ring. */
        .ring_step = steps > 1 ? chain->layout.ring_step : 0,
        .result_step = chain->projects ? chain->layout.result_step : image->channels,
        .pixel = (index * image->y.output + rows.first) * image->x.output,
        .new_rows.end = clamp_row(image, top),
        .ring_origin = clamp_row(image, top),
    };
    for (size_t i = 0; i < steps; i++) {
        const struct range part = range_part_in_units(rows.end - rows.first, SLIDE_PAIR, steps, i);
        step.height = part.end - part.first;
        step.results = chain->projects ? step.scratch + chain->layout.results_at
                                       : call->output + step.pixel * image->channels;
        step.cold = i == 0;
        find_rows(&step, pixels, top);
        run_step(&step, panels);
        top += (int64_t)step.height * image->y.stride;
        step.pixel += step.height * image->x.output;
    }
}

static void run_tile(const void *context, size_t tile, void *scratch)
{
    const struct call *call = context;
    const struct chain *chain = call->chain;
    const size_t height = chain->image.y.output;
    const struct layout *layout = &chain->layout;
    memset((float *)scratch + layout->zeros_at, 0,
           (layout->staging_at - layout->zeros_at) * sizeof(float));
    const struct range panels =
        range_part(chain->depthwise.weights.panels, chain->slices, tile % chain->slices);
    const struct range band =
        range_part(chain->image.batch * height, chain->bands, tile / chain->slices);
    for (size_t index = band.first / height; index * height < band.end; index++) {
        const size_t start = index * height;
        const struct range rows = {MAX(band.first, start) - start, MIN(band.end - start, height)};
        run_rows(call, index, rows, panels, scratch);
    }
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct chain *chain = state;
    struct call call = {chain, input_floats(&d->node, CONV_INPUT), d->node.out[0]->data,
                        .depthwise = stage_bind(&chain->depthwise, d)};
    if (chain->expands)
        call.expand = stage_bind(&chain->expand.stage, d);
    if (chain->projects)
        call.project = stage_bind(&chain->project, d);
    call.project.finish.residual = finish_of(&d->node).residual;
    tiles_run(d->team, chain->bands * chain->slices, run_tile, &call);
    return true;
}

/* Each band expands again the rows that it shares with the one before, so bands are kept tall.
 * Slices of the channels repeat nothing, but a projection needs all channels. */
static void share_out(struct chain *chain, double work, int threads)
{
    const struct image *image = &chain->image;
    const size_t rows = image->batch * image->y.output;
    const size_t panels = chain->projects ? 1 : chain->depthwise.weights.panels;
    const size_t tiles = tiles_for(work, threads, rows * panels);
    const size_t shared = chain->expands ? image->y.kernel - image->y.stride : 0;
    const size_t tall_bands =
        shared ? MAX(rows * image->y.stride / (ROWS_FOR_EACH_SHARED * shared), image->batch) : rows;
    chain->bands = MIN(tiles, tall_bands);
    if (chain->bands >= (size_t)threads)
        chain->bands -= chain->bands % threads;
    else if (panels < tiles)
        chain->bands = MIN(MIN(tiles, rows), (size_t)threads);
    chain->slices = chain->bands >= (size_t)threads ? 1 : MIN(tiles / chain->bands, panels);
}

static bool prepare_projection(struct chain *chain, struct stage_source source,
                               struct preparation *preparation, struct workload *workload,
                               struct error *err)
{
    if (source.owner->epilogue.residual) {
        const struct shape *shape = &source.owner->in[source.owner->epilogue.residual]->shape;
        chain->residual_columns = shape->dims[shape->rank - 1];
    }
    return stage_prepare(&chain->project, chain->kernels, source, preparation, workload, err);
}

/* An absent stage has no `conv`. */
static bool prepare_stages(const struct kernels *kernels,
                           const struct stage_source sources[CHAIN_STAGES],
                           struct preparation *preparation, struct workload *workload,
                           struct error *err)
{
    const struct stage_source *depthwise = &sources[CHAIN_DEPTHWISE];
    struct chain chain = {
        .kernels = kernels,
        .expands = sources[CHAIN_EXPAND].conv != NULL,
        .projects = sources[CHAIN_PROJECT].conv != NULL,
        .slide = KERNEL_AT(slide_kernel, kernels, slider_for(depthwise->conv)->kernel),
        .image = image_of(&depthwise->conv->window),
    };
    chain.layout =
        layout_of(sources[CHAIN_EXPAND].conv, &chain.image, chain.projects, kernels->panel_width);
    if (!stage_prepare(&chain.depthwise, kernels, *depthwise, preparation, workload, err) ||
        (chain.expands &&
         !strips_init(&chain.expand, kernels, sources[CHAIN_EXPAND], preparation, workload, err)) ||
        (chain.projects &&
         !prepare_projection(&chain, sources[CHAIN_PROJECT], preparation, workload, err)))
        return false;
    const double streaming = (double)tensor_count(depthwise->node->out[0]) * ELEMENT_WORK;
    share_out(&chain, node_flops(depthwise->owner) / 2 + streaming, preparation->threads);
    workload->run = run;
    return keep_state(preparation, workload, &chain, sizeof chain, err);
}

bool sliding_prepare(const struct kernels *kernels, const struct conv *conv,
                     struct preparation *preparation, const struct node *n,
                     struct workload *workload, struct error *err)
{
    const struct stage_source sources[CHAIN_STAGES] = {
        [CHAIN_DEPTHWISE] = {n, n, conv, CONV_WEIGHTS}};
    workload->kernel = "depthwise_sliding";
    return prepare_stages(kernels, sources, preparation, workload, err);
}

static const struct conv *conv_of(const struct conv_chain *chain, int stage)
{
    return chain->stages[stage].node.op ? &chain->stages[stage].conv : NULL;
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    struct conv_chain chain;
    if (!conv_chain_resolve(n, &chain, err))
        return false;
    struct stage_source sources[CHAIN_STAGES];
    for (int i = 0; i < CHAIN_STAGES; i++)
        sources[i] =
            (struct stage_source){n, &chain.stages[i].node, conv_of(&chain, i), CHAIN_WEIGHTS(i)};
    workload->kernel = "conv_chain";
    return prepare_stages(kernels, sources, preparation, workload, err);
}

static bool covers(const struct op *op)
{
    return op == &op_conv_chain;
}

static const char *declines(const struct node *n)
{
    struct conv_chain chain;
    struct error err;
    if (!conv_chain_resolve(n, &chain, &err))
        return "a window is not valid";
    for (int i = 0; i <= chain.last; i++) {
        const struct node *stage = &chain.stages[i].node;
        const char *reason = stage->op ? unless_fp32_with_weights(stage) : NULL;
        if (reason)
            return reason;
        if (stage->epilogue.bias || (stage->epilogue.residual && i != CHAIN_PROJECT))
            return "only a projection may add another tensor";
    }
    const struct conv *expand = conv_of(&chain, CHAIN_EXPAND);
    const struct conv *depthwise = conv_of(&chain, CHAIN_DEPTHWISE);
    const struct conv *project = conv_of(&chain, CHAIN_PROJECT);
    if (!slider_for(depthwise) || (expand && !strips_can_run(expand)) ||
        (project && !conv_is_pointwise(project)))
        return "there is no kernel for one of the stages";
    return fits_scratch(expand, depthwise, project != NULL) ? NULL : "the rows are too long";
}

const struct family family_conv_chain = {covers, declines, prepare};

/* Runs a chain depth-first, a step of a few rows at a time. For each panel of channels, the
 * expansion adds its new rows to a ring, and the depthwise window slides over them while they are
 * in the first-level cache. The projection then reads the step's results from all panels. */
#include "ops/tuned/conv/chain_run.h"

#include <string.h>

enum { MOST_RING_ROWS = 2 * MOST_STEP_ROWS + SLIDE_LARGEST };

struct chain_call {
    const struct chain *chain;
    const float *input;
    float *output;
    struct stage_call expand, depthwise, project;
};

/* Some rows of one image's output. */
struct chain_step {
    const struct chain_call *call;
    float *scratch;
    size_t ring_step;
    float *results; /* of the depthwise stage */
    size_t result_step;
    bool cold;             /* the first step, whose weights are not cached yet */
    size_t pixel, height;  /* first output pixel, over the whole batch; output rows */
    struct range new_rows; /* of the depthwise stage's input: those that no step has made yet */
    size_t ring_origin;    /* the input row that maps to slot 0 of the ring */
    const float *windows;  /* of the new rows */
    const float *rows[MOST_RING_ROWS];
};

static size_t ring_place(const struct chain_step *step, size_t row)
{
    return (row - step->ring_origin) % step->call->chain->layout.ring_rows;
}

static void expand_panel(const struct chain_step *step, size_t panel, size_t channel,
                         size_t channels)
{
    const struct chain_call *call = step->call;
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
            .epilogue = epilogue_at(call->expand.epilogue, channel, 0),
        };
        strips_run(&chain->expand, job, (row - step->new_rows.first) * width);
    }
}

/* Prefetches a panel's depthwise weights and the biases, which the kernels do not. */
static void fetch_panel(const struct chain_call *call, size_t panel)
{
    const size_t size = call->chain->depthwise.weights.panel_size;
    for (size_t at = 0; at < size; at += CACHE_LINE / sizeof(float))
        __builtin_prefetch(call->depthwise.weights + panel * size + at);
    const float *biases[] = {call->expand.epilogue.bias, call->depthwise.epilogue.bias};
    for (size_t i = 0; i < COUNT_OF(biases); i++)
        if (biases[i])
            __builtin_prefetch(biases[i] + panel * call->chain->kernels->panel_width);
}

static void run_panel(const struct chain_step *step, size_t panel)
{
    const struct chain_call *call = step->call;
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
        .epilogue = epilogue_at(call->depthwise.epilogue, channel, 0),
    };
    if (step->cold && panel + 1 < chain->depthwise.weights.panels)
        fetch_panel(call, panel + 1);
    if (chain->expands)
        expand_panel(step, panel, channel, job.channels);
    chain->slide(&job);
    poll_products(job.height * job.pixels * chain->depthwise.weights.panel_size);
}

static void project(const struct chain_step *step)
{
    const struct chain_call *call = step->call;
    const struct chain *chain = call->chain;
    const struct weights *weights = &chain->project.weights;
    const size_t columns = weights->layout.columns;
    const struct strip_job job = {
        .pixels = step->height * chain->image.x.output,
        .columns = columns,
        .runs = 1,
        .depth = packed_depth(&weights->layout),
        .input = step->results,
        .input_step = step->result_step,
        .offsets = &(const uint32_t){0},
        .weights = call->project.weights,
        .cold_weights = step->cold ? weights->panels * weights->panel_size : 0,
        .output = result_at(call->output, step->pixel * columns, call->project.epilogue.form),
        .output_step = columns,
        .epilogue = epilogue_at(call->project.epilogue, 0, step->pixel * chain->residual_columns),
        .residual_columns = chain->residual_columns,
    };
    if (chain->in_bf16) {
        chain->kernels->pair_rows(&(struct rounding_job){step->results, step->results, job.pixels,
                                                         chain->image.channels, job.input_step,
                                                         job.input_step});
        chain->kernels->strip_pairs(&job);
    } else {
        chain->kernels->strip(&job);
    }
    activation_run(&chain->project.activation, job.output, job.pixels, columns, columns);
}

static void run_step(const struct chain_step *step, struct range panels)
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
static void find_rows(struct chain_step *step, const float *pixels, int64_t top)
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

static void run_rows(const struct chain_call *call, size_t index, struct range rows,
                     struct range panels, void *scratch)
{
    const struct chain *chain = call->chain;
    const struct image *image = &chain->image;
    const float *pixels =
        call->input + index * image_size(chain->expands ? &chain->expand.image : image);
    const size_t steps = divide_up(rows.end - rows.first, chain->layout.step_rows);
    int64_t top = (int64_t)rows.first * image->y.stride - image->y.pad_before;
    struct chain_step step = {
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
    const struct chain_call *call = context;
    const struct chain *chain = call->chain;
    const size_t height = chain->image.y.output;
    const struct chain_layout *layout = &chain->layout;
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

bool chain_run(const void *state, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct chain *chain = state;
    struct chain_call call = {chain, input_floats(&d->node, CONV_INPUT), d->node.out[0]->data,
                              .depthwise = stage_bind(&chain->depthwise, d)};
    if (chain->expands)
        call.expand = stage_bind(&chain->expand.stage, d);
    if (chain->projects)
        call.project = stage_bind(&chain->project, d);
    const struct kernel_epilogue epilogue = epilogue_of(&d->node);
    call.project.epilogue.residual = epilogue.residual;
    call.project.epilogue.form = epilogue.form;
    call.expand.epilogue.form = chain->in_bf16 ? RESULT_ROUNDED : RESULT_FP32;
    const bool may_flush = call.depthwise.may_flush && (!chain->expands || call.expand.may_flush) &&
                           (!chain->projects || call.project.may_flush);
    tiles_run_products(d->team, chain->bands * chain->slices, run_tile, &call, may_flush);
    return true;
}

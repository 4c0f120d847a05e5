/* Plans a chain: its kernels, its steps and its tiles. */
#include "ops/tuned/conv/chain.h"

#include <assert.h>

#include "ops/nn/conv_chain.h"
#include "ops/tuned/conv/chain_run.h"
#include "ops/tuned/conv/conv.h"
#include "ops/tuned/gemm/bf16.h"

enum {
    /* The pixels that a step expands: enough for full tiles, and few enough for the cache. */
    STEP_PIXELS = 224,
    WIDEST_PANEL = 32,
    ROWS_FOR_EACH_SHARED = 16, /* least rows in a band per row that it recomputes */
};

static const struct slide_kernel {
    int64_t size, stride;
    size_t kernel; /* offset in struct kernels */
} sliders[] = {
    {3, 1, offsetof(struct kernels, slide_3_by_1)}, {3, 2, offsetof(struct kernels, slide_3_by_2)},
    {5, 1, offsetof(struct kernels, slide_5_by_1)}, {5, 2, offsetof(struct kernels, slide_5_by_2)},
    {7, 1, offsetof(struct kernels, slide_7_by_1)},
};

static bool axis_fits(const struct window_axis *axis, const struct slide_kernel *slider)
{
    return axis->kernel == slider->size && axis->stride == slider->stride && axis->dilation == 1;
}

static const struct slide_kernel *slider_for(const struct conv *conv)
{
    const struct window_axis *axes = conv->window.axes;
    if (!conv_is_depthwise(conv) || conv->group_outputs > 1 || unless_image(&conv->window))
        return NULL;
    for (const struct slide_kernel *slider = sliders; slider < sliders + COUNT_OF(sliders);
         slider++)
        if (axis_fits(&axes[AXIS_HEIGHT], slider) && axis_fits(&axes[AXIS_WIDTH], slider))
            return slider;
    return NULL;
}

/* Rounds a stride up to an odd number of cache lines, to avoid cache set conflicts. */
static size_t odd_lines(size_t floats)
{
    const size_t line = CACHE_LINE / sizeof(float);
    return (divide_up(floats, line) | 1) * line;
}

/* `expand` may be NULL. */
static struct chain_layout layout_of(const struct conv *expand, const struct image *image,
                                     bool projects, size_t panel_width)
{
    const size_t panels = divide_up(image->channels, panel_width);
    const size_t fit = STEP_PIXELS / (image->y.stride * image->x.input);
    const size_t most_rows = MIN(MAX(fit, SLIDE_PAIR), MOST_STEP_ROWS);
    struct chain_layout layout = {
        .step_rows = round_up(MIN(most_rows, (size_t)image->y.output), SLIDE_PAIR)};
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

/* Each band expands again the rows that it shares with the one before, so bands are kept tall.
 * Slices of the channels repeat nothing, but a projection needs all channels, and the layers around
 * are cut by rows, so slices send data between the cores' caches. */
static void share_out(struct chain *chain, double work, int threads)
{
    const struct image *image = &chain->image;
    const size_t rows = image->batch * image->y.output;
    const size_t panels = chain->projects ? 1 : chain->depthwise.weights.panels;
    const size_t tiles = long_tiles_for(work, threads, rows * panels);
    const size_t shared = chain->expands ? image->y.kernel - image->y.stride : 0;
    const size_t tall_bands =
        shared ? MAX(rows * image->y.stride / (ROWS_FOR_EACH_SHARED * shared), image->batch) : rows;
    chain->bands = MIN(tiles, tall_bands);
    if (chain->bands >= (size_t)threads)
        chain->bands -= chain->bands % threads;
    else if (panels < tiles || rows >= (size_t)threads * CHAIN_BAND_ROWS)
        chain->bands = MIN(MIN(tiles, rows), (size_t)threads);
    chain->slices = chain->bands >= (size_t)threads ? 1 : MIN(tiles / MAX(chain->bands, 1), panels);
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
    assert(depthwise->conv);
    struct chain chain = {
        .kernels = kernels,
        .expands = sources[CHAIN_EXPAND].conv != NULL,
        .projects = sources[CHAIN_PROJECT].conv != NULL,
        .in_bf16 = runs_in_bf16(depthwise->node),
        .slide = KERNEL_AT(slide_kernel, kernels, slider_for(depthwise->conv)->kernel),
        .image = image_of(&depthwise->conv->window),
    };
    chain.layout =
        layout_of(sources[CHAIN_EXPAND].conv, &chain.image, chain.projects, kernels->panel_width);
    if (!stage_prepare(&chain.depthwise, kernels, *depthwise, preparation, workload, err) ||
        (sources[CHAIN_EXPAND].conv &&
         !strips_init(&chain.expand, kernels, sources[CHAIN_EXPAND], preparation, workload, err)) ||
        (sources[CHAIN_PROJECT].conv &&
         !prepare_projection(&chain, sources[CHAIN_PROJECT], preparation, workload, err)))
        return false;
    const double streaming = (double)tensor_count(depthwise->node->out[0]) * ELEMENT_WORK;
    share_out(&chain, node_flops(depthwise->owner) / 2 + streaming, preparation->threads);
    return set_run(preparation, workload, chain_run, &chain, sizeof chain, err);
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

static bool expands_in_pairs(const struct node *n, const struct conv_chain *chain)
{
    const struct conv *expand = conv_of(chain, CHAIN_EXPAND);
    return runs_in_bf16(n) && expand && pairs_suit(expand);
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
    sources[CHAIN_EXPAND].paired = expands_in_pairs(n, &chain);
    sources[CHAIN_PROJECT].paired = runs_in_bf16(n);
    workload->kernel = runs_in_bf16(n) ? "conv_chain_bf16" : "conv_chain";
    if (!prepare_stages(kernels, sources, preparation, workload, err))
        return false;
    return !runs_in_bf16(n) ||
           round_input_first(kernels, sources[CHAIN_EXPAND].paired, preparation, n, workload, err);
}

static const char *stage_declines(const struct node *n, const struct conv_chain *chain, int index)
{
    const struct node *stage = &chain->stages[index].node;
    if (runs_in_bf16(stage) != runs_in_bf16(n))
        return "only some stages are in bf16";
    if (!tensor_is_constant(stage->in[CONV_WEIGHTS]))
        return "the tuned kernel needs constant weights";
    if (stage->epilogue.bias || (stage->epilogue.residual && index != CHAIN_PROJECT))
        return "only a projection may add another tensor";
    if (n->out[0]->type != DT_F32 && index == chain->last &&
        (index != CHAIN_PROJECT || stage->epilogue.activation || !runs_in_bf16(n) ||
         n->out[0]->type != DT_BF16 || chain->stages[index].conv.output_channels % 2))
        return "the last stage writes only FP32";
    if (!runs_in_bf16(n))
        return unless_fp32_with_weights(stage);
    if (stage->in[CONV_WEIGHTS]->type != DT_BF16)
        return "the bf16 kernels need weights that are rounded already";
    const bool reads_pairs = index == CHAIN_EXPAND && expands_in_pairs(n, chain) &&
                             chain->stages[index].conv.group_inputs % 2 == 0;
    return unless_bf16(stage, 0,
                       INPUT_BIT(CONV_WEIGHTS) | (reads_pairs ? INPUT_BIT(CONV_INPUT) : 0), false);
}

static const char *declines(const struct node *n)
{
    struct conv_chain chain;
    if (!conv_chain_resolve(n, &chain, IGNORE_ERROR))
        return "a window is not valid";
    for (int i = 0; i <= chain.last; i++) {
        const char *reason = conv_of(&chain, i) ? stage_declines(n, &chain, i) : NULL;
        if (reason)
            return reason;
    }
    const struct conv *expand = conv_of(&chain, CHAIN_EXPAND);
    const struct conv *depthwise = conv_of(&chain, CHAIN_DEPTHWISE);
    const struct conv *project = conv_of(&chain, CHAIN_PROJECT);
    if (!slider_for(depthwise) || (expand && !strips_can_run(expand)) ||
        (project && (!conv_is_pointwise(project) || project->group_inputs > LONGEST_SUM)))
        return "there is no kernel for one of the stages";
    return fits_scratch(expand, depthwise, project != NULL) ? NULL : "the rows are too long";
}

const struct family family_conv_chain = {declines, prepare, OPS(&op_conv_chain)};

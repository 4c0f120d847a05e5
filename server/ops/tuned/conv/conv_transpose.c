/* ConvTranspose. A matrix product computes each input pixel's contribution ("share") through each
 * tap, and then each output pixel sums the shares that land on it. */
#include <string.h>

#include "ops/nn/conv.h"
#include "ops/tuned/gemm/bf16.h"
#include "ops/tuned/gemm/product.h"
#include "ops/tuned/image/image.h"

/* Bounds the working memory, to 1 GiB. */
#define MOST_SHARES INT64_C(0x10000000)

enum { BLOCK_FLOATS = 4096 }; /* of the output, which all taps visit while it is in the cache */

struct transposed {
    struct product product; /* of one image */
    struct conv conv;
    size_t shares_at; /* in descriptor scratch, as [pixel][group][tap][output channel] */
    size_t tiles;
};

static struct product_place locate(const struct product *product, size_t group)
{
    return (struct product_place){
        .a = group * product->depth, .b = group, .c = group * product->weights.layout.columns};
}

static void gather(const struct product *product, const float *input, struct range rows,
                   const float **pointers, float *staging) /* NOLINT(*-non-const-parameter) */
{
    (void)staging;
    for (size_t row = rows.first; row < rows.end; row++)
        *pointers++ = input + row * product->matrices * product->depth;
}

struct conv_transpose_call {
    const struct transposed *state;
    const float *shares, *bias;
    float *output;
};

/* Adds one row of the input, through one row of the kernel, to part of a row of the output. */
static void add_row(const struct transposed *state, const float *shares, struct range part,
                    float *row)
{
    const struct conv *conv = &state->conv;
    const struct window_axis *axis = &conv->window.axes[AXIS_WIDTH];
    struct scatter_job job = {
        .channels = conv->group_outputs,
        .input_step = state->product.c_step,
        .output_step = axis->stride * conv->output_channels,
        .adds = true,
    };
    for (int64_t tap = 0; tap < axis->kernel; tap++) {
        /* Source i lands on output i * stride + shift. */
        const int64_t shift = tap * axis->dilation - axis->pad_before;
        const size_t first = divide_up(MAX((int64_t)part.first - shift, 0), axis->stride);
        const size_t end =
            MIN(divide_up(MAX((int64_t)part.end - shift, 0), axis->stride), (size_t)axis->input);
        job.pixels = MAX(first, end) - first;
        for (int64_t group = 0; job.pixels && group < conv->groups; group++) {
            job.input = shares + first * job.input_step + (group * conv->taps + tap) * job.channels;
            job.output = row + ((int64_t)first * axis->stride + shift) * conv->output_channels +
                         group * job.channels;
            state->product.weights.kernels->scatter_pixels(&job);
        }
        poll_products(job.pixels * conv->output_channels * ELEMENT_WORK);
    }
}

static void collect_row(const struct conv_transpose_call *call, size_t index, struct range part)
{
    const struct conv *conv = &call->state->conv;
    const struct window_axis *depth = &conv->window.axes[AXIS_DEPTH];
    const struct window_axis *height = &conv->window.axes[AXIS_HEIGHT];
    const struct window_axis *width = &conv->window.axes[AXIS_WIDTH];
    const size_t channels = conv->output_channels;
    const size_t pixels = part.end - part.first;
    float *row = call->output + index * width->output * channels;
    float *start = row + part.first * channels;
    if (call->bias)
        call->state->product.weights.kernels->scatter_pixels(
            &(struct scatter_job){call->bias, start, pixels, channels, 0, channels});
    else
        memset(start, 0, pixels * channels * sizeof(float));
    for (int64_t kz = 0; kz < depth->kernel; kz++) {
        const int64_t z = axis_transposed_source(depth, (int64_t)index / height->output, kz);
        for (int64_t ky = 0; z >= 0 && ky < height->kernel; ky++) {
            const int64_t y = axis_transposed_source(height, (int64_t)index % height->output, ky);
            if (y < 0)
                continue;
            const size_t pixel = (z * height->input + y) * width->input;
            const size_t tap = (kz * height->kernel + ky) * width->kernel;
            add_row(call->state,
                    call->shares + pixel * channels * conv->taps + tap * conv->group_outputs, part,
                    row);
        }
    }
}

static void collect_tile(const void *context, size_t tile, void *scratch)
{
    (void)scratch;
    const struct conv_transpose_call *call = context;
    const struct window *window = &call->state->conv.window;
    const size_t width = window->axes[AXIS_WIDTH].output;
    const struct range pixels = range_part(window_output_size(window), call->state->tiles, tile);
    const size_t most = divide_up(BLOCK_FLOATS, call->state->conv.output_channels);
    for (size_t pixel = pixels.first, count = 0; pixel < pixels.end; pixel += count) {
        const size_t x = pixel % width;
        count = MIN(MIN(pixels.end - pixel, width - x), most);
        collect_row(call, pixel / width, (struct range){x, x + count});
    }
}

static bool run(const void *opaque, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct transposed *state = opaque;
    const struct window *window = &state->conv.window;
    struct product_call product = {&state->product, input_floats(&d->node, CONV_INPUT),
                                   weights_get(&state->product.weights, d),
                                   (float *)d->scratch + state->shares_at / sizeof(float),
                                   EPILOGUE_NONE};
    struct conv_transpose_call call = {state, product.c, input_floats(&d->node, CONV_BIAS),
                                       d->node.out[0]->data};
    for (int64_t image = 0; image < window->batch; image++) {
        product_run(&product, d->team);
        team_run(d->team, state->tiles, collect_tile, &call);
        product.a += window_input_size(window) * state->conv.groups * state->product.depth;
        call.output += window_output_size(window) * state->conv.output_channels;
    }
    return true;
}

static double share_count(const struct conv *conv)
{
    return (double)window_input_size(&conv->window) * (double)conv->output_channels *
           (double)conv->taps;
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    struct transposed state = {0};
    const struct conv *conv = &state.conv;
    if (!conv_transpose_resolve(n, &state.conv, err))
        return false;
    const struct weights_layout layout = {conv->groups,
                                          conv->group_outputs * conv->taps,
                                          1,
                                          conv->group_inputs,
                                          true,
                                          .paired = runs_in_bf16(n),
                                          .column_taps = conv->taps};
    state.product = (struct product){
        .matrices = conv->groups,
        .rows = window_input_size(&conv->window),
        .runs = 1,
        .depth = packed_depth(&layout),
        .c_step = conv->output_channels * conv->taps,
        .rows_adjoin = conv->groups == 1,
        .locate = locate,
        .gather = gather,
    };
    if (!weights_prepare(&state.product.weights, kernels, layout, preparation, n, workload, err))
        return false;
    product_plan(&state.product, preparation->threads);
    state.shares_at = reserve_scratch(workload, (size_t)share_count(conv) * sizeof(float));
    const double outputs =
        (double)window_output_size(&conv->window) * (double)conv->output_channels;
    state.tiles = tiles_for(MAX(share_count(conv), outputs) * ELEMENT_WORK, preparation->threads,
                            window_output_size(&conv->window));
    workload->kernel = layout.paired ? "conv_transpose_bf16" : "conv_transpose";
    if (!set_run(preparation, workload, run, &state, sizeof state, err))
        return false;
    return !layout.paired || round_input_first(kernels, true, preparation, n, workload, err);
}

static const char *declines(const struct node *n)
{
    struct conv conv;
    if (!conv_transpose_resolve(n, &conv, IGNORE_ERROR))
        return "the window is not valid";
    if (share_count(&conv) > MOST_SHARES)
        return "the tuned kernel would need too much working memory";
    if (conv.taps > LONGEST_SUM)
        return "the kernel has too many taps";
    const bool is_even = conv.group_inputs % 2 == 0;
    const uint32_t in_bf16 = INPUT_BIT(CONV_WEIGHTS) | (is_even ? INPUT_BIT(CONV_INPUT) : 0);
    const char *reason =
        runs_in_bf16(n) && n->in[CONV_WEIGHTS]->type == DT_BF16 && (is_even || conv.groups == 1)
            ? unless_bf16(n, 0, in_bf16, false)
            : unless_fp32_with_weights(n);
    return reason ? reason : unless_channels_last(&conv.window);
}

const struct family family_conv_transpose = {declines, prepare, OPS(&op_conv_transpose)};

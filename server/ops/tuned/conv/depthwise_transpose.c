/* ConvTranspose in which each channel is a group to itself, as in learned upsampling. Each row of
 * the output gathers the taps that land on it. */
#include "ops/nn/conv.h"
#include "ops/tuned/family.h"
#include "ops/tuned/gemm/bf16.h"
#include "ops/tuned/image/image.h"
#include "ops/vectorised.h"

struct depthwise_transpose {
    struct image image;
    size_t tiles;
};

struct depthwise_transpose_call {
    const struct depthwise_transpose *state;
    const struct node *node;
    const float *weights; /* [tap][channel] */
};

/* Adds one row of the input, through one row of the kernel, to a row of the output. */
VECTORISED static void add_row(const struct window_axis axis, size_t channels,
                               const float *restrict input, const float *restrict weights,
                               float *restrict output)
{
    for (int64_t x = 0; x < axis.input; x++, input += channels) {
        for (int64_t tap = 0; tap < axis.kernel; tap++) {
            const int64_t target = x * axis.stride + tap * axis.dilation - axis.pad_before;
            if (target < 0 || target >= axis.output)
                continue;
            for (size_t i = 0; i < channels; i++)
                output[target * channels + i] += input[i] * weights[tap * channels + i];
        }
        poll_products(axis.kernel * channels * ELEMENT_WORK);
    }
}

static void run_tile(const void *context, size_t tile, void *scratch)
{
    (void)scratch;
    const struct depthwise_transpose_call *call = context;
    const struct image *image = &call->state->image;
    const size_t channels = image->channels;
    const size_t length = image->x.output * channels;
    const float *bias = input_floats(call->node, CONV_BIAS);
    const struct range rows = range_part(image->batch * image->y.output, call->state->tiles, tile);
    for (size_t row = rows.first; row < rows.end; row++) {
        const float *input =
            input_floats(call->node, CONV_INPUT) + row / image->y.output * image_size(image);
        float *output = (float *)call->node->out[0]->data + row * length;
        if (!bias)
            polled_fill(output, 0, length * sizeof *output);
        for (size_t at = 0; bias && at < length; at += channels)
            polled_copy(output + at, bias, channels * sizeof *output);
        for (int64_t tap = 0; tap < image->y.kernel; tap++) {
            const int64_t y =
                axis_transposed_source(&image->y, (int64_t)row % image->y.output, tap);
            if (y >= 0)
                add_row(image->x, channels, input + y * image->x.input * channels,
                        call->weights + tap * image->x.kernel * channels, output);
        }
    }
}

static bool run(const void *opaque, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct depthwise_transpose *state = opaque;
    const int64_t channels = (int64_t)state->image.channels;
    const int64_t taps = state->image.y.kernel * state->image.x.kernel;
    const float *given = input_floats(&d->node, CONV_WEIGHTS);
    float *weights = d->scratch;
    for (int64_t tap = 0; tap < taps; tap++)
        FOR_EACH_POLLED (channel, channels)
            weights[tap * channels + channel] = given[channel * taps + tap];
    team_run(d->team, state->tiles, run_tile,
             &(struct depthwise_transpose_call){state, &d->node, weights});
    return true;
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    (void)kernels;
    struct conv conv;
    if (!conv_transpose_resolve(n, &conv, err))
        return false;
    struct depthwise_transpose state = {image_of(&conv.window)};
    state.tiles = tiles_for(node_flops(n) * ELEMENT_WORK / 2, preparation->threads,
                            state.image.batch * state.image.y.output);
    reserve_scratch(workload, tensor_bytes(n->in[CONV_WEIGHTS]));
    workload->kernel = "depthwise_transpose";
    return set_run(preparation, workload, run, &state, sizeof state, err);
}

static const char *declines(const struct node *n)
{
    struct conv conv;
    if (!conv_transpose_resolve(n, &conv, IGNORE_ERROR) || !conv_is_depthwise(&conv) ||
        conv.group_outputs > 1 || conv.taps > LONGEST_SUM || runs_in_bf16(n))
        return "the tuned kernel takes one channel in each group, and a modest window";
    const char *reason = unless_fp32(n, 0);
    return reason ? reason : unless_image(&conv.window);
}

const struct family family_depthwise_transpose = {declines, prepare, OPS(&op_conv_transpose)};

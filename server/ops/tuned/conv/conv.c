/* Convolution as a matrix product whose rows point into the input, so that it is not copied. */
#include "ops/tuned/conv/conv.h"

#include <string.h>

#include "ops/tuned/conv/chain.h"
#include "ops/tuned/conv/padding.h"
#include "ops/tuned/conv/strips.h"
#include "ops/tuned/gemm/bf16.h"
#include "ops/tuned/isa/isa.h"

enum {
    /* Keeps a pixel's pointers and staging within PRODUCT_ROW_BYTES. */
    MOST_TAPS = 1 << 14,
    /* Bounds the plan's buffer of zeros, as weights from a request can claim any number. */
    MOST_CHANNELS = 1 << 20,
    /* With fewer channels than this, a run for each tap would be too short to pay for itself. */
    FEW_CHANNELS = 16,
    /* Pairs need a vector's worth of outputs in each group. Padding a few channels to an even
     * number pays only if each of them meets many weights. */
    LEAST_PAIRED_OUTPUTS = 8,
    LEAST_PADDED_WEIGHTS = 512,
};
_Static_assert((sizeof(float *) + FEW_CHANNELS * sizeof(float)) * MOST_TAPS <= PRODUCT_ROW_BYTES,
               "one pixel must fit");

static const struct direct_conv *direct_of(const struct product *product)
{
    return CONTAINER_OF(product, struct direct_conv, product);
}

static struct product_place locate(const struct product *product, size_t group)
{
    const struct weights_layout *layout = &product->weights.layout;
    const size_t column = group * layout->columns;
    return (struct product_place){
        .a = group * packed_depth(layout), .b = group, .c = column, .column = column};
}

/* A run for each row of the kernel, whose taps are adjacent in memory. Only the rows that hang over
 * the image's side are copied. Returns the staging that is left. */
static float *gather_kernel_rows(const struct direct_conv *direct, const float *pixels, int64_t y,
                                 int64_t x, const float **pointers, float *staging)
{
    const struct image *image = &direct->image;
    const size_t channels = image->channels;
    const size_t depth = direct->product.depth;
    const struct taps taps = window_axis_taps(&image->x, x);
    for (int64_t ky = 0; ky < image->y.kernel; ky++) {
        int64_t row = y * image->y.stride - image->y.pad_before + ky * image->y.dilation;
        pointers[ky] = direct->zeros;
        if (row < 0 || row >= image->y.input || taps.first >= taps.end)
            continue;
        pointers[ky] = pixels + (row * image->x.input + taps.origin + taps.first) * channels;
        const size_t inside = (taps.end - taps.first) * channels;
        if (inside < depth) {
            memset(staging, 0, depth * sizeof(float));
            memcpy(staging + taps.first * channels, pointers[ky], inside * sizeof(float));
            pointers[ky] = staging;
            staging += depth;
        }
    }
    return staging;
}

static void gather(const struct product *product, const float *input, struct range rows,
                   const float **pointers, float *staging)
{
    const struct direct_conv *direct = direct_of(product);
    const struct image *image = &direct->image;
    const size_t runs = product->runs;
    const size_t width = image->x.output;
    const size_t step = image->x.stride * image->channels;
    for (size_t row = rows.first; row < rows.end;) {
        const size_t x = row % width;
        const int64_t y = (int64_t)(row / width) % image->y.output;
        const float *pixels = input + row / width / image->y.output * image_size(image);
        if (product->staging)
            staging = gather_kernel_rows(direct, pixels, y, (int64_t)x, pointers, staging);
        else
            image_gather(image, pixels, y, (int64_t)x, (struct range){0, image->y.kernel},
                         direct->zeros, pointers);

        /* Away from the sides, each pixel reads a stride further on than the one before. */
        size_t count = 1;
        if (x >= direct->interior.first && x < direct->interior.end)
            count = MIN(direct->interior.end - x, rows.end - row);
        for (size_t run = 0; run < runs; run++) {
            const float *first = pointers[run];
            const size_t run_step = first == direct->zeros ? 0 : step;
            for (size_t i = 1; i < count; i++)
                pointers[i * runs + run] = first + i * run_step;
        }
        pointers += count * runs;
        row += count;
    }
}

static void gather_volume(const struct product *product, const float *input, struct range rows,
                          const float **pointers,
                          float *staging) /* NOLINT(*-non-const-parameter) */
{
    (void)staging;
    const struct direct_conv *direct = direct_of(product);
    const struct image *image = &direct->image;
    const struct window_axis *depth = &direct->z;
    const size_t taps = image->y.kernel * image->x.kernel;
    for (int64_t row = (int64_t)rows.first; row < (int64_t)rows.end; row++) {
        const int64_t x = row % image->x.output;
        const int64_t y = row / image->x.output % image->y.output;
        const int64_t slice = row / image->x.output / image->y.output;
        const float *volume = input + slice / depth->output * depth->input * image_size(image);
        const int64_t front = slice % depth->output * depth->stride - depth->pad_before;
        for (int64_t kz = 0; kz < depth->kernel; kz++, pointers += taps) {
            const int64_t z = front + kz * depth->dilation;
            if (z >= 0 && z < depth->input)
                image_gather(image, volume + z * image_size(image), y, x,
                             (struct range){0, image->y.kernel}, direct->zeros, pointers);
            else
                for (size_t tap = 0; tap < taps; tap++)
                    pointers[tap] = direct->zeros;
        }
    }
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    (void)err;
    struct product_call call = direct_conv_call(state, d);
    product_run(&call, d->team);
    return true;
}

static bool is_volume(const struct conv *conv)
{
    return conv->window.rank == WINDOW_AXES;
}

static struct direct_conv direct_geometry(const struct conv *conv)
{
    const struct image image = image_of(&conv->window);
    struct product product = {
        .matrices = conv->groups,
        .rows = image.batch * window_output_size(&conv->window),
        .runs = conv->taps,
        .depth = conv->group_inputs,
        .c_step = conv->output_channels,
        .rows_adjoin = conv_is_pointwise(conv),
        .locate = locate,
        .gather = gather,
    };
    if (is_volume(conv)) {
        product.gather = gather_volume;
    } else if (conv->groups == 1 && image.x.dilation == 1 && image.channels < FEW_CHANNELS) {
        product.runs = image.y.kernel;
        product.depth = image.x.kernel * image.channels;
        product.staging = product.runs * product.depth;
    }
    return (struct direct_conv){product, image, conv->window.axes[AXIS_DEPTH],
                                axis_interior(&image.x)};
}

struct conv conv_in_pairs(const struct conv *conv)
{
    struct conv paired = *conv;
    paired.group_inputs = (int64_t)divide_up(conv->group_inputs, 2);
    paired.window.channels = paired.group_inputs * conv->groups;
    return paired;
}

bool pairs_suit(const struct conv *conv)
{
    if (conv->group_outputs < LEAST_PAIRED_OUTPUTS || conv->group_inputs == 1)
        return false;
    const bool padding_pays = conv->group_inputs >= FEW_CHANNELS ||
                              conv->taps * conv->output_channels >= LEAST_PADDED_WEIGHTS;
    return conv->group_inputs % 2 == 0 || (conv->groups == 1 && padding_pays);
}

static bool takes_winograd(const struct kernels *kernels, const struct conv *conv, bool over_pairs)
{
    return !is_volume(conv) && winograd_suits(kernels, conv, over_pairs) &&
           !strips_take_dots(kernels, conv);
}

static bool takes_pairs(const struct kernels *kernels, const struct conv *conv,
                        const struct node *n)
{
    return runs_in_bf16(n) && (grouped_suits(kernels, conv, n, true) ||
                               (pairs_suit(conv) && !takes_winograd(kernels, conv, true)));
}

static bool direct_init(struct direct_conv *direct, const struct kernels *kernels,
                        struct stage_source source, struct preparation *preparation,
                        struct workload *workload, struct error *err)
{
    const struct conv *conv = source.conv;
    const struct conv geometry = source.paired ? conv_in_pairs(conv) : *conv;
    *direct = direct_geometry(&geometry);
    direct->product.activation = activation_of(kernels, source.node);
    const struct weights_layout layout = {conv->groups,
                                          conv->group_outputs,
                                          conv->taps,
                                          conv->group_inputs,
                                          .has_summary = conv_needs_summary(conv),
                                          .paired = source.paired};
    struct weights *weights = &direct->product.weights;
    if (!weights_prepare(weights, kernels, layout, preparation, source.node, workload, err) ||
        !check_padding(conv, weights, err))
        return false;
    direct->zeros = arena_array(preparation->arena, direct->product.depth, sizeof(float));
    product_plan(&direct->product, preparation->threads);
    return direct->zeros || fail_memory(err);
}

static bool prepare_floats(const struct kernels *kernels, const struct conv *conv,
                           struct preparation *preparation, const struct node *n,
                           struct workload *workload, struct error *err)
{
    if (conv_slides(conv) && !n->epilogue.residual)
        return sliding_prepare(kernels, conv, preparation, n, workload, err);
    /* If each input channel has a full panel of outputs, the matrix product wastes no lanes. */
    if (!is_volume(conv) && conv_is_depthwise(conv) && conv->taps <= LONGEST_SUM &&
        (size_t)conv->group_outputs < kernels->panel_width)
        return depthwise_prepare(kernels, conv, preparation, n, workload, err);

    const struct stage_source source = {n, n, conv, CONV_WEIGHTS};
    if (grouped_suits(kernels, conv, n, false)) {
        const struct direct_conv geometry = direct_geometry(conv);
        return grouped_prepare(kernels, source, &geometry, preparation, workload, err);
    }
    const bool by_winograd = takes_winograd(kernels, conv, false);
    if (!by_winograd && strips_suit(kernels, conv, n))
        return strips_prepare(kernels, source, preparation, workload, err);

    struct direct_conv direct;
    if (!direct_init(&direct, kernels, source, preparation, workload, err))
        return false;
    const struct weights_summary *summary = direct.product.weights.summary;
    if (by_winograd && (!summary || summary->suits_winograd))
        return winograd_prepare(&direct, preparation, workload, err);

    workload->kernel = conv->taps == 1 ? "conv_1x1" : "conv_direct";
    return set_run(preparation, workload, run, &direct, sizeof direct, err);
}

static bool prepare_pairs(const struct kernels *kernels, const struct conv *conv,
                          struct preparation *preparation, const struct node *n,
                          struct workload *workload, struct error *err)
{
    const struct stage_source source = {n, n, conv, CONV_WEIGHTS, .paired = true};
    const struct conv paired = conv_in_pairs(conv);
    if (grouped_suits(kernels, conv, n, true)) {
        const struct direct_conv geometry = direct_geometry(&paired);
        if (!grouped_prepare(kernels, source, &geometry, preparation, workload, err))
            return false;
        return round_input_first(kernels, true, preparation, n, workload, err);
    }
    /* The product rounds a pointwise convolution's rows as it goes, which pays unless they are
     * short. Strips cannot round results that an activation has still to see. */
    const bool rounds_rows = n->in[CONV_INPUT]->type == DT_F32 && conv_is_pointwise(conv) &&
                             paired.group_inputs > FEW_CHANNELS;
    const bool needs_product =
        rounds_rows || (n->out[0]->type == DT_BF16 && n->epilogue.activation);
    if (!needs_product && !strips_take_dots(kernels, &paired) && strips_suit(kernels, &paired, n)) {
        if (!strips_prepare(kernels, source, preparation, workload, err))
            return false;
        return round_input_first(kernels, true, preparation, n, workload, err);
    }
    struct direct_conv direct;
    if (!direct_init(&direct, kernels, source, preparation, workload, err))
        return false;
    workload->kernel = conv->taps == 1 ? "conv_1x1_bf16" : "conv_direct_bf16";
    return product_set_run_in_pairs(&direct.product, preparation, n, workload, run, &direct,
                                    sizeof direct, err);
}

static bool prepare_fastest(const struct kernels *kernels, const struct conv *conv,
                            struct preparation *preparation, const struct node *n,
                            struct workload *workload, struct error *err)
{
    if (takes_pairs(kernels, conv, n))
        return prepare_pairs(kernels, conv, preparation, n, workload, err);
    if (!prepare_floats(kernels, conv, preparation, n, workload, err))
        return false;
    return !runs_in_bf16(n) || round_input_first(kernels, false, preparation, n, workload, err);
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    struct conv conv;
    if (!conv_resolve(n, &conv, err) ||
        !prepare_fastest(kernels, &conv, preparation, n, workload, err))
        return false;
    return guard_padding(&conv, preparation, n, workload, err);
}

static const char *declines_in_bf16(const struct node *n, const struct conv *conv)
{
    if (n->in[CONV_WEIGHTS]->type != DT_BF16)
        return "the bf16 kernels need weights that are rounded already";
    const bool paired = takes_pairs(isa_best(), conv, n);
    const uint32_t input = paired && conv->group_inputs % 2 == 0 ? INPUT_BIT(CONV_INPUT) : 0;
    return unless_bf16(n, 0, input | INPUT_BIT(CONV_WEIGHTS),
                       paired && conv->group_outputs % 2 == 0);
}

static const char *declines(const struct node *n)
{
    struct conv conv;
    if (!conv_resolve(n, &conv, IGNORE_ERROR))
        return "the window is not valid";
    if (conv.taps > MOST_TAPS)
        return "the kernel has too many taps";
    if (conv.group_inputs > MOST_CHANNELS || conv.output_channels > MOST_CHANNELS)
        return "there are too many channels";
    if (node_input(n, CONV_BIAS) && n->epilogue.bias)
        return "there are two biases";
    const char *reason = runs_in_bf16(n) ? declines_in_bf16(n, &conv) : unless_fp32_with_weights(n);
    return reason ? reason : unless_channels_last(&conv.window);
}

const struct family family_conv = {declines, prepare, OPS(&op_conv)};

/* Convolution in groups of a few channels, where a matrix product would leave most lanes empty. If
 * all of a pixel's channels fill only part of a vector, neighbouring pixels are *folded* into one,
 * as further groups. */
#include <string.h>

#include "ops/tensor/codec.h"
#include "ops/tensor/half.h"
#include "ops/tuned/conv/conv.h"
#include "ops/tuned/conv/padding.h"
#include "ops/tuned/gemm/bf16.h"

enum {
    MOST_TAPS = 128,
    MOST_CHANNELS = 4096,
    WIDEST_VECTOR = 32, /* in channels */
    TILE_PIXELS = 6,    /* a multiple of the kernel's tile */
    /* The pixels that share one reading of the weights, unless those stay in the first-level cache.
     */
    BAND_PIXELS = 48,
    CACHED_WEIGHT_BYTES = 40 << 10,
    /* Tile scratch has the pointers of a band, and then its staging, and then its results. */
    STAGING_AT = 2 * BAND_PIXELS * MOST_TAPS * 2,
    RESULTS_AT = STAGING_AT + 2 * BAND_PIXELS * MOST_TAPS * WIDEST_VECTOR,
};
_Static_assert(sizeof(float) * (RESULTS_AT + 2 * BAND_PIXELS * MOST_CHANNELS) <= TILE_SCRATCH_BYTES,
               "a band must fit");

struct grouped {
    const struct kernels *kernels;
    struct direct_conv direct; /* only to find the inputs of each output */
    struct grouped_job job;    /* for all of the folded pixels, without their data */
    bool paired;
    size_t fold, band_pixels, tiles;
};

struct grouped_call {
    const struct grouped *grouped;
    const float *input;
    float *output;
    struct kernel_epilogue epilogue;
};

static size_t lanes_of(const struct kernels *kernels)
{
    return kernels->panel_width / 2;
}

/* How many pixels are folded into one, if `room` channels fill a vector. */
static size_t fold_of(const struct conv *conv, size_t room)
{
    const struct window_axis *across = &conv->window.axes[AXIS_WIDTH];
    const size_t fold = room % conv->output_channels == 0 ? room / conv->output_channels : 1;
    return across->stride == 1 && across->output % fold == 0 && !unless_image(&conv->window) ? fold
                                                                                             : 1;
}

bool grouped_suits(const struct kernels *kernels, const struct conv *conv, const struct node *n,
                   bool paired)
{
    const size_t room = lanes_of(kernels) * (paired ? 2 : 1);
    const size_t group = conv->group_inputs;
    return group > 1 && conv->group_outputs == conv->group_inputs && room % group == 0 &&
           (conv->groups > 1 ||
            (conv->taps > 1 && fold_of(conv, room) > 1 && group < lanes_of(kernels))) &&
           conv->taps <= MOST_TAPS && conv->output_channels <= MOST_CHANNELS &&
           tensor_is_constant(n->in[CONV_WEIGHTS]);
}

/* Points each tap of one folded pixel at a vector, and stages those that hang over a side. */
static void gather_folded_pixel(const struct grouped *grouped, const float *input, size_t first,
                                const float **pointers, float **staging)
{
    const struct image *image = &grouped->direct.image;
    const int64_t fold = (int64_t)grouped->fold;
    const int64_t channels = (int64_t)image->channels;
    const int64_t line = (int64_t)first / image->x.output;
    const float *pixels = input + line / image->y.output * image_size(image);
    const int64_t top = line % image->y.output * image->y.stride - image->y.pad_before;
    const int64_t left = (int64_t)first % image->x.output - image->x.pad_before;
    for (int64_t ky = 0; ky < image->y.kernel; ky++) {
        const int64_t y = top + ky * image->y.dilation;
        for (int64_t kx = 0; kx < image->x.kernel; kx++, pointers++) {
            const int64_t x = left + kx * image->x.dilation;
            const int64_t from = MAX(x, 0);
            const int64_t inside = MIN(x + fold, image->x.input) - from;
            *pointers = grouped->direct.zeros;
            if (y < 0 || y >= image->y.input || inside <= 0)
                continue;
            *pointers = pixels + (y * image->x.input + from) * channels;
            if (inside == fold)
                continue;
            memset(*staging, 0, fold * channels * sizeof(float));
            memcpy(*staging + (from - x) * channels, *pointers, inside * channels * sizeof(float));
            *pointers = *staging;
            *staging += fold * channels;
        }
    }
}

static void gather_folded(const struct grouped *grouped, const float *input, struct range band,
                          const float **pointers, float *staging)
{
    const struct direct_conv *direct = &grouped->direct;
    const size_t fold = grouped->fold;
    const size_t taps = grouped->job.taps;
    for (size_t pixel = band.first, count = 0; pixel < band.end; pixel += count) {
        gather_folded_pixel(grouped, input, pixel * fold, pointers, &staging);
        /* Away from the sides, each pixel reads a vector further on than the one before. */
        const size_t x = pixel * fold % direct->image.x.output;
        const bool inside = x >= direct->interior.first && x + fold <= direct->interior.end;
        count = inside ? MIN((direct->interior.end - x) / fold, band.end - pixel) : 1;
        for (size_t tap = 0; tap < taps; tap++) {
            const float *first = pointers[tap];
            const size_t step = first == direct->zeros ? 0 : fold * direct->image.channels;
            for (size_t i = 1; i < count; i++)
                pointers[i * taps + tap] = first + i * step;
        }
        pointers += count * taps;
    }
}

static void run_band(const struct grouped_call *call, struct range band, float *scratch)
{
    const struct grouped *grouped = call->grouped;
    const struct kernels *kernels = grouped->kernels;
    const struct product *product = &grouped->direct.product;
    const float **pointers = (void *)scratch;
    if (grouped->fold > 1)
        gather_folded(grouped, call->input, band, pointers, scratch + STAGING_AT);
    else
        product->gather(product, call->input, band, pointers, scratch + STAGING_AT);

    struct grouped_job job = grouped->job;
    const size_t channels = job.channels;
    float *output = result_at(call->output, band.first * channels, call->epilogue.form);
    /* An activation works on floats. */
    const bool rounds_later = product->activation.kernel && call->epilogue.form == RESULT_BF16;
    job.pixels = band.end - band.first;
    job.inputs = pointers;
    job.output = rounds_later ? scratch + RESULTS_AT : output;
    job.epilogue = epilogue_at(call->epilogue, 0, band.first * channels);
    job.epilogue.form = rounds_later ? RESULT_FP32 : job.epilogue.form;
    (grouped->paired ? kernels->grouped_pairs : kernels->grouped)(&job);
    activation_run(&product->activation, job.output, job.pixels, channels, channels);
    if (rounds_later)
        kernels->pair_rows(&(struct rounding_job){job.output, output, 1, job.pixels * channels});
}

static void run_tile(const void *context, size_t tile, void *scratch)
{
    const struct grouped_call *call = context;
    const struct grouped *grouped = call->grouped;
    const size_t most = grouped->band_pixels;
    const struct range all =
        range_part_in_units(grouped->job.pixels, TILE_PIXELS, grouped->tiles, tile);
    for (struct range band = all; band.first < all.end; band.first = band.end) {
        band.end = all.end - band.first < 2 * most ? all.end : band.first + most;
        run_band(call, band, scratch);
    }
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct grouped *grouped = state;
    const size_t channels = grouped->job.channels;
    struct grouped_call call = {grouped, input_floats(&d->node, CONV_INPUT), d->node.out[0]->data,
                                conv_epilogue(&d->node)};
    float folded_bias[WIDEST_VECTOR];
    if (grouped->fold > 1 && call.epilogue.bias) {
        for (size_t i = 0; i < channels; i++)
            folded_bias[i] = call.epilogue.bias[i % (channels / grouped->fold)];
        call.epilogue.bias = folded_bias;
    }
    tiles_run_products(d->team, grouped->tiles, run_tile, &call,
                       epilogue_may_flush(&call.epilogue, channels));
    return true;
}

enum { KEY_CHANNELS, KEY_GROUP, KEY_TAPS, KEY_LANES, KEY_TERMS, KEY_TYPE };

/* Writes the layout of a grouped_job, and after it a weights_summary without gains. Past the last
 * channel the weights start again, for folded pixels. */
static void pack_diagonals(const struct packing *packing, const struct tensor *source, void *packed)
{
    const int64_t *key = packing->geometry;
    const int64_t group = key[KEY_GROUP];
    const int64_t taps = key[KEY_TAPS];
    const int64_t terms = key[KEY_TERMS];
    const int64_t room = key[KEY_LANES] * terms;
    const int64_t together = MIN(group, GROUPED_ROWS);
    int64_t count = 0;
    for (int64_t start = 0; start < key[KEY_CHANNELS]; start += room) {
        for (int64_t index = 0; index < group * taps; index++) {
            const int64_t tap = index / together % taps;
            const int64_t row = index / together / taps * together + index % together;
            for (int64_t input = start; input < start + room; input++, count++) {
                const int64_t output = ((input - input % terms) ^ row) % key[KEY_CHANNELS];
                const float weight =
                    (float)tensor_get(source, (output * group + input % group) * taps + tap);
                if (terms == 1)
                    ((float *)packed)[count] = weight;
                else
                    ((uint16_t *)packed)[count] = bf16_from_float(weight);
            }
        }
    }
    struct weights_summary *summary = (void *)((float *)packed + count / terms);
    *summary = (struct weights_summary){.finite = all_finite(source)};
}

bool grouped_prepare(const struct kernels *kernels, struct stage_source source,
                     const struct direct_conv *direct, struct preparation *preparation,
                     struct workload *workload, struct error *err)
{
    const struct conv *conv = source.conv;
    const struct node *n = source.node;
    const size_t lanes = lanes_of(kernels);
    const size_t terms = source.paired ? 2 : 1;
    const size_t fold = fold_of(conv, lanes * terms);
    const size_t channels = conv->output_channels * fold;
    const size_t floats = round_up(channels / terms, lanes) * conv->group_inputs * conv->taps;
    const struct packing packing = {
        .format = "diagonals",
        .geometry = {[KEY_CHANNELS] = conv->output_channels,
                     [KEY_GROUP] = conv->group_inputs,
                     [KEY_TAPS] = conv->taps,
                     [KEY_LANES] = (int64_t)lanes,
                     [KEY_TERMS] = (int64_t)terms,
                     [KEY_TYPE] = n->in[CONV_WEIGHTS]->type},
        .bytes = floats * sizeof(float) + sizeof(struct weights_summary),
        .pack = pack_diagonals,
    };
    const float *weights = preparation->pack(preparation, n->in[CONV_WEIGHTS], &packing, err);
    if (!weights ||
        !check_padding(conv, &(struct weights){.summary = (const void *)(weights + floats)}, err))
        return false;
    struct grouped grouped = {
        .kernels = kernels,
        .direct = *direct,
        .job = {direct->product.rows / fold, channels, conv->group_inputs, conv->taps,
                .weights = weights},
        .paired = source.paired,
        .fold = fold,
        .band_pixels =
            packing.bytes > CACHED_WEIGHT_BYTES || fold > 1 ? BAND_PIXELS : 2 * TILE_PIXELS,
    };
    grouped.tiles = long_tiles_for(node_flops(n) / 2, preparation->threads,
                                   divide_up(grouped.job.pixels, TILE_PIXELS));
    grouped.direct.product.activation = activation_of(kernels, n);
    grouped.direct.zeros = arena_array(preparation->arena, channels, sizeof(float));
    if (!grouped.direct.zeros)
        return fail_memory(err);
    workload->absorbed_inputs |= INPUT_BIT(CONV_WEIGHTS);
    workload->kernel = source.paired ? "conv_grouped_bf16" : "conv_grouped";
    return set_run(preparation, workload, run, &grouped, sizeof grouped, err);
}

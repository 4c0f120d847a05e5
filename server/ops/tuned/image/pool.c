/* Max and average pooling over a sliding window. */
#include <math.h>
#include <string.h>

#include "ops/movement/copy.h"
#include "ops/tuned/gemm/bf16.h"
#include "ops/tuned/image/image.h"

struct tuned_pool {
    pool_kernel *kernel;
    struct image image;
    struct window_axis z; /* a volume is a stack of images */
    struct range interior;
    bool counts_padding;
    bool is_separated;
    float of_nothing; /* the result of a window that is all padding */
    size_t tiles;
};

struct pool_call {
    const struct tuned_pool *pool;
    const float *input;
    float *output;
};

static void run_row(const struct pool_call *call, size_t row)
{
    const struct tuned_pool *pool = call->pool;
    const struct image *image = &pool->image;
    const size_t channels = image->channels;
    const size_t slice = row / image->y.output;
    const struct taps deep = window_axis_taps(&pool->z, (int64_t)slice % pool->z.output);
    const float *volume = call->input + slice / pool->z.output * pool->z.input * image_size(image);
    const struct taps down = window_axis_taps(&image->y, (int64_t)row % image->y.output);
    struct pool_job job = {
        .height = down.end - down.first,
        .row_step = channels * image->x.input * image->y.dilation,
        .column_step = channels * image->x.dilation,
        .channels = channels,
        .pixel_step = channels * image->x.stride,
        .more_slices = deep.end - deep.first - 1,
        .slice_step = image_size(image) * pool->z.dilation,
    };
    for (size_t x = 0; x < (size_t)image->x.output; x += job.pixels) {
        const struct taps across = window_axis_taps(&image->x, (int64_t)x);
        bool inside = x >= pool->interior.first && x < pool->interior.end;
        job.pixels = inside ? pool->interior.end - x : 1;
        job.width = across.end - across.first;
        job.output = call->output + (row * image->x.output + x) * channels;
        if (deep.first >= deep.end || job.height == 0 || job.width == 0) {
            FOR_EACH_POLLED (i, (int64_t)(job.pixels * channels))
                job.output[i] = pool->of_nothing;
            continue;
        }
        int64_t top = down.origin + down.first * image->y.dilation;
        int64_t left = across.origin + across.first * image->x.dilation;
        int64_t front = deep.origin + deep.first * pool->z.dilation;
        job.input = volume + ((front * image->y.input + top) * image->x.input + left) * channels;
        job.divisor = (double)window_axis_divisor(&pool->z, deep, pool->counts_padding) *
                      (double)(window_axis_divisor(&image->y, down, pool->counts_padding) *
                               window_axis_divisor(&image->x, across, pool->counts_padding));
        pool->kernel(&job);
    }
}

/* The elements of a row of the input with its padding, as far as any window reaches. */
static size_t padded_row_length(const struct image *image)
{
    return MAX(axis_reach(&image->x, image->x.output),
               (size_t)(image->x.pad_before + image->x.input)) *
           image->channels;
}

/* A maximum down the window's rows, and then across. Each treats a whole row as one pixel's
 * channels, so vectors are full however few the channels are. */
static void run_separated_row(const struct pool_call *call, size_t row, float *scratch)
{
    const struct image *image = &call->pool->image;
    const size_t channels = image->channels;
    const size_t length = image->x.input * channels;
    const size_t before = image->x.pad_before * channels;
    const size_t padded = padded_row_length(image);
    const struct taps down = window_axis_taps(&image->y, (int64_t)row % image->y.output);
    const size_t filled = down.first < down.end ? length : 0;
    for (size_t i = 0; i < before; i++)
        scratch[i] = call->pool->of_nothing;
    for (size_t i = before + filled; i < padded; i++)
        scratch[i] = call->pool->of_nothing;
    if (filled)
        call->pool->kernel(&(struct pool_job){
            .input = call->input + row / image->y.output * image_size(image) +
                     (down.origin + down.first * image->y.dilation) * length,
            .height = 1,
            .width = down.end - down.first,
            .column_step = length * image->y.dilation,
            .channels = length,
            .pixels = 1,
            .output = scratch + before,
        });
    float *output = call->output + row * image->x.output * channels;
    const int64_t pixel_step = image->x.stride * (int64_t)channels;
    call->pool->kernel(&(struct pool_job){
        .input = scratch,
        .height = 1,
        .width = image->x.kernel,
        .column_step = channels * image->x.dilation,
        .channels = (image->x.output - 1) * pixel_step + channels,
        .pixels = 1,
        .output = image->x.stride == 1 ? output : scratch + padded,
    });
    if (image->x.stride > 1)
        view_copy(
            (struct view){&(struct tensor){DT_F32, .data = output}, 0, {(int64_t)channels, 1}},
            (struct view){&(struct tensor){DT_F32, .data = scratch + padded}, 0, {pixel_step, 1}},
            &(struct shape){2, {image->x.output, (int64_t)channels}});
}

static bool pays_to_separate(const struct window *window, const struct image *image)
{
    enum { FEW_CHANNELS = 8, LARGE_WINDOW = 25 };
    const double length = (double)(image->x.pad_before + image->x.input + image->x.pad_after +
                                   image->x.kernel * image->x.dilation + image->x.stride) *
                          (double)image->channels;
    if (window->rank > 2 || 2 * length * sizeof(float) > TILE_SCRATCH_BYTES)
        return false;
    return image->channels < FEW_CHANNELS || (image->x.stride == 1 && image->y.kernel > 1 &&
                                              image->y.kernel * image->x.kernel >= LARGE_WINDOW);
}

static void run_tile(const void *context, size_t tile, void *scratch)
{
    const struct pool_call *call = context;
    const struct image *image = &call->pool->image;
    struct range rows =
        range_part(image->batch * call->pool->z.output * image->y.output, call->pool->tiles, tile);
    for (size_t row = rows.first; row < rows.end; row++)
        if (call->pool->is_separated)
            run_separated_row(call, row, scratch);
        else
            run_row(call, row);
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct pool_call call = {state, d->node.in[0]->data, d->node.out[0]->data};
    team_run(d->team, call.pool->tiles, run_tile, &call);
    return true;
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    struct window window;
    if (!window_resolve(n, NULL, &window, err))
        return false;
    const bool maximum = n->op == &op_max_pool;
    const bool paired = runs_in_bf16(n);
    window.channels /= paired ? 2 : 1;
    const struct image image = image_of(&window);
    struct tuned_pool pool = {
        .kernel = paired    ? kernels->pool_max_pairs
                  : maximum ? kernels->pool_max
                            : kernels->pool_sum,
        .image = image,
        .z = window.axes[AXIS_DEPTH],
        .interior = axis_interior(&image.x),
        .counts_padding = attr_int(n, "count_include_pad", 0) != 0,
        .is_separated = maximum && pays_to_separate(&window, &image),
        .of_nothing = maximum ? -INFINITY : 0,
        .tiles = tiles_for(node_flops(n) * ELEMENT_WORK / 2, preparation->threads,
                           image.batch * window.axes[AXIS_DEPTH].output * image.y.output),
    };
    if (paired) /* minus infinity, twice */
        memcpy(&pool.of_nothing, &(uint32_t){0xFF80FF80}, sizeof pool.of_nothing);
    workload->kernel = paired ? "max_pool_bf16" : maximum ? "max_pool" : "average_pool";
    return set_run(preparation, workload, run, &pool, sizeof pool, err);
}

static const char *declines(const struct node *n)
{
    if (n->output_count > 1)
        return "the tuned kernel does not give indices";
    struct window window;
    if (!window_resolve(n, NULL, &window, IGNORE_ERROR))
        return "the window is not valid";
    const bool paired = runs_in_bf16(n) && n->in[0]->type == DT_BF16 && n->out[0]->type == DT_BF16;
    const char *reason = paired ? unless_bf16(n, 0, INPUT_BIT(0), true) : unless_fp32(n, 0);
    return reason ? reason : unless_channels_last(&window);
}

const struct family family_pool = {declines, prepare, OPS(&op_max_pool, &op_average_pool)};

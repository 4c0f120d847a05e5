/* Pooling of integers, and reductions over adjacent axes, which are pools with one window. */
#include <math.h>
#include <string.h>

#include "ops/tuned/image/image.h"
#include "ops/tuned/integer/family.h"
#include "ops/tuned/reduce/reduce.h"

enum {
    CHUNK = 4096,         /* results that are quantised together */
    MOST_TERMS = 1 << 21, /* the kernel polls only between windows */
};

struct integer_pool {
    const struct kernels *kernels;
    window_kernel *kernel;
    struct image image;
    struct range interior; /* the columns whose windows need no padding */
    bool maximum, averages, counts_padding;
    bool keeps_bytes; /* a maximum is stored as it was read */
    size_t count, tiles;
};

struct integer_pool_call {
    const struct integer_pool *pool;
    const struct tensor *input, *output;
};

static double divisor_along(const struct integer_pool *pool, const struct window_axis *axis,
                            struct taps taps)
{
    return (double)(pool->counts_padding ? axis_padded_taps(axis, taps)
                                         : (size_t)(taps.end - taps.first));
}

/* The maximum of a window that lies wholly in the padding is minus infinity. */
static void fill_empty(const struct integer_pool_call *call, void *results, size_t count)
{
    if (call->pool->keeps_bytes) {
        memset(results, (int)dtype_min(call->output->type), count);
        return;
    }
    for (size_t i = 0; i < count; i++)
        ((float *)results)[i] = call->pool->maximum ? -INFINITY : 0;
}

/* Some channels of one pixel of the output, or all channels of several with windows alike. */
static void pool_pixels(const struct integer_pool_call *call, size_t pixel, size_t pixels,
                        struct range channels, void *results)
{
    const struct integer_pool *pool = call->pool;
    const struct image *image = &pool->image;
    const int64_t row = (int64_t)pixel / image->x.output;
    const struct taps down = window_axis_taps(&image->y, row % image->y.output);
    const struct taps across = window_axis_taps(&image->x, (int64_t)pixel % image->x.output);
    struct window_job job = {
        .output = results,
        .height = down.end - down.first,
        .width = across.end - across.first,
        .channels = channels.end - channels.first,
        .row_step = image->channels * image->x.input * image->y.dilation,
        .column_step = image->channels * image->x.dilation,
        .pixels = pixels,
        .pixel_step = image->channels * image->x.stride,
        .maximum = pool->maximum,
        .is_signed = call->input->type == DT_I8,
        .zero_point = zero_point_of(call->input),
        .scale = scale_of(call->input),
        .divisor = 1,
    };
    if (job.height == 0 || job.width == 0) {
        fill_empty(call, results, pixels * job.channels);
        return;
    }
    if (pool->averages)
        job.divisor = divisor_along(pool, &image->y, down) * divisor_along(pool, &image->x, across);
    const int64_t top = down.origin + down.first * image->y.dilation;
    const int64_t left = across.origin + across.first * image->x.dilation;
    const size_t first = row / image->y.output * image_size(image) +
                         (top * image->x.input + left) * image->channels + channels.first;
    job.input = (const char *)call->input->data + first * dtype_size(call->input->type);
    pool->kernel(&job);
}

static void run_tile(const void *context, size_t tile, void *scratch)
{
    const struct integer_pool_call *call = context;
    const struct integer_pool *pool = call->pool;
    const size_t channels = pool->image.channels;
    const struct range part = range_part_in_units(pool->count, CACHE_LINE, pool->tiles, tile);
    float *reals = scratch;
    for (size_t start = part.first; start < part.end; start += CHUNK) {
        const size_t end = MIN(part.end, start + CHUNK);
        for (size_t at = start; at < end;) {
            const size_t first = at % channels;
            const size_t count = MIN(channels - first, end - at);
            const size_t x = at / channels % pool->image.x.output;
            const bool is_inside = x >= pool->interior.first && x < pool->interior.end;
            const size_t pixels = is_inside && count == channels
                                      ? MIN(pool->interior.end - x, (end - at) / channels)
                                      : 1;
            pool_pixels(call, at / channels, pixels, (struct range){first, first + count},
                        pool->keeps_bytes ? (void *)((uint8_t *)call->output->data + at)
                                          : reals + (at - start));
            at += pixels * count;
        }
        if (!pool->keeps_bytes)
            encode_floats(pool->kernels, call->output, start, end - start, reals);
    }
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct integer_pool_call call = {state, d->node.in[0], d->node.out[0]};
    team_run(d->team, call.pool->tiles, run_tile, &call);
    return true;
}

static bool slides(const struct op *op)
{
    return op == &op_max_pool || op == &op_average_pool;
}

static bool resolve(const struct node *n, struct image *image, struct error *err)
{
    struct window window;
    struct around shape;
    if (slides(n->op)) {
        if (!window_resolve(n, NULL, &window, err))
            return false;
        *image = image_of(&window);
        const char *reason = unless_image(&window);
        return !reason || fail(err, ERR_UNSUPPORTED, "%s", reason);
    }
    if (!reduction_shape(n, &shape, err))
        return false;
    *image = (struct image){
        {1, 1, 1, 1, 1}, {shape.size, 1, shape.size, 1, 1}, shape.outer, shape.inner};
    return true;
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    const enum dtype type = n->in[0]->type;
    struct integer_pool pool = {
        .kernels = kernels,
        .kernel = type == DT_U8   ? kernels->window_u8
                  : type == DT_I8 ? kernels->window_i8
                                  : kernels->window_i16,
        .maximum = n->op == &op_max_pool || n->op == &op_global_max_pool || n->op == &op_reduce_max,
        .counts_padding = attr_int(n, "count_include_pad", 0) != 0,
        .count = tensor_count(n->out[0]),
    };
    pool.averages = !pool.maximum && n->op != &op_reduce_sum;
    pool.keeps_bytes = pool.maximum && n->out[0]->type == type &&
                       quant_equal(n->in[0]->quant, n->out[0]->quant) &&
                       (!n->in[0]->quant || has_ordinary_bytes(n->in[0]));
    if (pool.keeps_bytes)
        pool.kernel = kernels->byte_maximum;
    if (!resolve(n, &pool.image, err))
        return false;
    pool.interior = axis_interior(&pool.image.x);
    /* The reference adds dequantised values in a double. A 29-bit sum times a scale's 24-bit
     * significand is exact there, so the order of the terms does not matter. */
    const int64_t terms = pool.image.y.kernel * pool.image.x.kernel;
    if (!pool.maximum && terms > INT64_C(1) << (29 - 8 * dtype_size(type)))
        return fail(err, ERR_UNSUPPORTED, "the sums are too long for the tuned kernel");
    if (terms > MOST_TERMS)
        return fail(err, ERR_UNSUPPORTED, "the window is too large for the tuned kernel");
    const double work = pool.keeps_bytes ? (double)terms / 2 : (double)terms + 2 * ELEMENT_WORK;
    pool.tiles = tiles_for((double)pool.count * work, preparation->threads,
                           divide_up(pool.count, CACHE_LINE));
    workload->kernel = "integer_pool";
    return set_run(preparation, workload, run, &pool, sizeof pool, err);
}

static const char *declines(const struct node *n)
{
    const struct tensor *input = n->in[0];
    if (n->output_count > 1)
        return "the tuned kernel gives no indices";
    if (!input->quant && n->op != &op_max_pool)
        return "there is no tuned kernel for plain integers";
    if (input->type == DT_U16)
        return "there is no tuned kernel for UINT16";
    const char *reason = unless_centrable(input);
    return reason ? reason : unless_encodable(n->out[0]);
}

const struct family family_integer_pool = {declines, prepare,
                                           OPS(&op_average_pool, &op_max_pool,
                                               &op_global_average_pool, &op_global_max_pool,
                                               &op_reduce_max, &op_reduce_mean, &op_reduce_sum)};

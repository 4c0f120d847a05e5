/* MaxPool with the channels first, a band of output rows at a time: a maximum down the window, and
 * then across. The pooling kernel takes adjacent pixels as if they were one pixel's channels. */
#include "ops/movement/copy.h"
#include "ops/polled.h"
#include "ops/tuned/family.h"
#include "ops/tuned/image/image.h"

enum { BAND_ELEMENTS = 2048, MOST_WASTE = 4, LONGEST_ROW = TILE_SCRATCH_BYTES / sizeof(float) / 4 };

struct plane_pool {
    pool_kernel *kernel;
    struct window_axis z, y, x;
    struct range interior; /* along y */
    size_t rows;           /* of the whole output */
    size_t padded_width, band_rows, tiles;
};

struct plane_call {
    const struct plane_pool *pool;
    const float *input;
    float *output;
    int64_t *indices; /* may be NULL */
};

/* A whole number of strides, which holds the input's row and all that its windows reach. */
static size_t padded_width(const struct window_axis *x)
{
    return round_up(MAX(axis_reach(x, x->output), (size_t)(x->pad_before + x->input)), x->stride);
}

/* The input rows under an output row. */
struct rows_under {
    int64_t slices, rows; /* either may be 0 */
    int64_t first;        /* element, if there is any */
};

static struct rows_under rows_under(const struct plane_pool *pool, int64_t row)
{
    const int64_t slice = row / pool->y.output;
    const struct taps deep = window_axis_taps(&pool->z, slice % pool->z.output);
    const struct taps down = window_axis_taps(&pool->y, row % pool->y.output);
    if (deep.first == deep.end || down.first == down.end)
        return (struct rows_under){0};
    const int64_t z =
        slice / pool->z.output * pool->z.input + deep.origin + deep.first * pool->z.dilation;
    const int64_t y = down.origin + down.first * pool->y.dilation;
    return (struct rows_under){deep.end - deep.first, down.end - down.first,
                               (z * pool->y.input + y) * pool->x.input};
}

/* Room for a band, in tile scratch. */
struct band_rooms {
    float *padded; /* has minus infinity around the place of each row */
    float *kept;
    float *windows; /* twice as large */
};

/* Copies rows of `length` floats between places where they start so many apart. */
static void copy_rows(void *to, int64_t to_step, void *from, int64_t from_step, int64_t rows,
                      int64_t length)
{
    view_copy((struct view){&(struct tensor){DT_F32, .data = to}, 0, {to_step, 1}},
              (struct view){&(struct tensor){DT_F32, .data = from}, 0, {from_step, 1}},
              &(struct shape){2, {rows, length}});
}

/* Leaves a padded row for each row of the band. */
static void pool_down(const struct plane_call *call, struct range band, struct band_rooms rooms)
{
    const struct plane_pool *pool = call->pool;
    const size_t width = pool->x.input;
    const size_t step = pool->padded_width;
    /* One long run is quicker than many short rows, even if every other row of it is left out. */
    const bool is_one_run = pool->y.stride == 1 || (pool->y.stride == 2 && step > width);
    for (size_t row = band.first, count; row < band.end; row += count) {
        float *padded = rooms.padded + (row - band.first) * step;
        const size_t y = row % pool->y.output;
        const bool inside = y >= pool->interior.first && y < pool->interior.end;
        count = inside ? MIN(pool->interior.end - y, band.end - row) : 1;
        const struct rows_under under = rows_under(pool, (int64_t)row);
        if (under.rows == 0) {
            for (size_t i = 0; i < count * step; i++)
                padded[i] = -INFINITY;
            continue;
        }
        const size_t between = width * pool->y.stride;
        pool->kernel(&(struct pool_job){
            .input = call->input + under.first,
            .height = under.slices,
            .row_step = width * pool->y.input * pool->z.dilation,
            .width = under.rows,
            .column_step = width * pool->y.dilation,
            .channels = is_one_run ? (count - 1) * between + width : width,
            .pixels = is_one_run ? 1 : count,
            .pixel_step = between,
            .output = step > width ? rooms.windows : padded,
        });
        if (step > width)
            copy_rows(padded + pool->x.pad_before, (int64_t)step, rooms.windows,
                      (int64_t)(is_one_run ? between : width), (int64_t)count, (int64_t)width);
    }
}

/* Takes a window at every pixel of the band, and keeps those that the stride lands on. */
static void pool_across(const struct plane_call *call, struct range band, struct band_rooms rooms)
{
    const struct window_axis *x = &call->pool->x;
    const int64_t rows = (int64_t)(band.end - band.first);
    const int64_t step = (int64_t)call->pool->padded_width;
    const int64_t kept_step = step / x->stride;
    const int64_t kept = (rows - 1) * kept_step + x->output;
    call->pool->kernel(&(struct pool_job){
        .input = rooms.padded,
        .height = 1,
        .width = x->kernel,
        .column_step = x->dilation,
        .channels = (kept - 1) * x->stride + 1,
        .pixels = 1,
        .output = rooms.windows,
    });
    if (x->stride > 1)
        copy_rows(rooms.kept, 1, rooms.windows, x->stride, kept, 1);
    copy_rows(call->output + band.first * x->output, x->output,
              x->stride > 1 ? rooms.kept : rooms.windows, kept_step, rows, x->output);
}

/* Gives each maximum of a row the index of its first place in the window, or -1. */
static void find_indices(const struct plane_call *call, int64_t row)
{
    const struct plane_pool *pool = call->pool;
    const struct window_axis x = pool->x;
    const struct rows_under under = rows_under(pool, row);
    const float *maxima = call->output + row * x.output;
    int64_t *indices = polled_fill(call->indices + row * x.output, -1, x.output * sizeof *indices);
    /* From the last tap, so that the first one to match has the last word. */
    for (int64_t line = under.slices * under.rows - 1; line >= 0; line--) {
        const int64_t start = under.first + (line / under.rows * pool->z.dilation * pool->y.input +
                                             line % under.rows * pool->y.dilation) *
                                                x.input;
        for (int64_t tap = x.kernel - 1; tap >= 0; tap--) {
            FOR_EACH_POLLED (i, x.output) {
                const int64_t column = i * x.stride - x.pad_before + tap * x.dilation;
                if (column < 0 || column >= x.input)
                    continue;
                const float value = call->input[start + column];
                /* By a mask, as a branch would often be mispredicted. */
                const int64_t matches = -(int64_t)((value == maxima[i]) | (isnan(value) != 0));
                indices[i] += (start + column - indices[i]) & matches;
            }
        }
    }
}

static void run_tile(const void *context, size_t tile, void *scratch)
{
    const struct plane_call *call = context;
    const struct plane_pool *pool = call->pool;
    const struct range rows = range_part(pool->rows, pool->tiles, tile);
    const size_t band_size = MIN(pool->band_rows, rows.end - rows.first) * pool->padded_width;
    const size_t room = round_up(band_size, CACHE_LINE / sizeof(float));
    float *floats = scratch;
    const struct band_rooms rooms = {floats, floats + room, floats + 2 * room};
    for (size_t i = 0; i < band_size; i++)
        rooms.padded[i] = -INFINITY;
    for (size_t first = rows.first; first < rows.end; first += pool->band_rows) {
        const struct range band = {first, MIN(first + pool->band_rows, rows.end)};
        pool_down(call, band, rooms);
        pool_across(call, band, rooms);
        for (size_t row = band.first; call->indices && row < band.end; row++)
            find_indices(call, (int64_t)row);
    }
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct node *n = &d->node;
    const struct plane_call call = {state, n->in[0]->data, n->out[0]->data,
                                    n->output_count > 1 ? n->out[1]->data : NULL};
    team_run(d->team, call.pool->tiles, run_tile, &call);
    return true;
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    struct window window;
    if (!window_resolve(n, NULL, &window, err))
        return false;
    struct plane_pool pool = {kernels->pool_max, window.axes[AXIS_DEPTH], window.axes[AXIS_HEIGHT],
                              window.axes[AXIS_WIDTH]};
    pool.interior = axis_interior(&pool.y);
    pool.rows = tensor_count(n->out[0]) / pool.x.output;
    pool.padded_width = padded_width(&pool.x);
    pool.band_rows = MAX(BAND_ELEMENTS / pool.padded_width, 1);
    pool.tiles = tiles_for(node_flops(n) * ELEMENT_WORK / 2, preparation->threads, pool.rows);
    workload->kernel = "max_pool_planes";
    return set_run(preparation, workload, run, &pool, sizeof pool, err);
}

static const char *declines(const struct node *n)
{
    struct window window;
    if (!window_resolve(n, NULL, &window, IGNORE_ERROR) || window.channels_last)
        return "the tuned kernel needs the channels first";
    if (n->in[0]->type != DT_F32 || n->out[0]->type != DT_F32 || n->rounded_inputs)
        return "the tuned kernel takes only FP32";
    if (n->output_count > 1 && attr_int(n, "storage_order", 0))
        return "the tuned kernel gives only row-major indices";
    if (tensor_count(n->in[0]) == 0 || !node_has_work(n))
        return "a tensor is empty";
    const struct window_axis *x = &window.axes[AXIS_WIDTH];
    if (x->stride > MOST_WASTE || x->kernel > MOST_WASTE * x->input)
        return "most of the tuned kernel's work would be on skipped windows or on padding";
    return padded_width(x) > LONGEST_ROW ? "a row is too long" : NULL;
}

const struct family family_plane_pool = {declines, prepare, OPS(&op_max_pool)};

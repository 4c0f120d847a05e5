/* GridSample, and AffineGrid, which makes its grids. A grid point lists the last axis first. */

#include "ops/movement/copy.h"
#include "ops/nn/float_operands.h"
#include "ops/nn/resize.h"
#include "ops/vectorised.h"

enum { X, GRID };
enum { THETA, SIZE };
enum sampling { SAMPLE_LINEAR, SAMPLE_NEAREST, SAMPLE_CUBIC };
enum padding { PADDING_ZEROS, PADDING_BORDER, PADDING_REFLECTION };

static bool grid_sample_check(struct node *n, struct error *err)
{
    return require_type(n, GRID, TYPES_FLOAT, err);
}

static bool grid_sample_infer(struct node *n, struct error *err)
{
    const struct shape *x = &n->in[X]->shape;
    if (!require_rank(n, X, "an input", 3, MAX_RANK, err) ||
        !require_rank(n, GRID, "a grid", x->rank, x->rank, err))
        return false;
    if (shape_span(x, 2, x->rank) == 0)
        return fail(err, ERR_INVALID, "expected an image to sample, got the empty shape %s",
                    shape_text(x).chars);
    struct shape grid = n->in[GRID]->shape;
    grid.dims[0] = x->dims[0];
    grid.dims[x->rank - 1] = x->rank - 2;
    n->out[0]->shape = *x;
    for (int i = 2; i < x->rank; i++)
        n->out[0]->shape.dims[i] = grid.dims[i - 1];
    return require_shape(n, GRID, "a grid", grid, err);
}

struct grid_job {
    const struct node *node;
    enum sampling sampling;
    enum padding padding;
    bool aligned;
    struct copier copier; /* keeps 64-bit integers exact */
    struct float_operand input;
    int64_t points, positions;    /* in one image's grid, and in one of its planes */
    int64_t block_points, blocks; /* an item is a block of one image's points */
};

struct grid_tap {
    int64_t position;
    double weight;
};

enum { AXIS_TAPS = 4 };

/* The element that stands for a whole-numbered position, or -1 for a zero. */
ALWAYS_INLINE int64_t pad_position(const struct grid_job *job, double x, int64_t size)
{
    double last = (double)(size - 1);
    if (job->padding == PADDING_ZEROS)
        return x >= 0 && x <= last ? (int64_t)x : -1;
    if (job->padding == PADDING_REFLECTION && size > 1 && (x < 0 || x > last)) {
        double period = job->aligned ? 2 * last : 2 * last + 2;
        x = fmod(x, period);
        x += x < 0 ? period : 0;
        x = x <= last ? x : period - x - (job->aligned ? 0 : 1);
    }
    return x < 0 ? 0 : (int64_t)MIN(x, last);
}

ALWAYS_INLINE int axis_taps(const struct grid_job *job, double normalised, int64_t size,
                            struct grid_tap *taps)
{
    if (isnan(normalised)) {
        taps[0] = (struct grid_tap){0, NAN};
        return 1;
    }
    double shifted = (fabs(normalised) > 1e18 ? copysign(1e18, normalised) : normalised) + 1;
    double x = job->aligned ? shifted * (double)(size - 1) / 2 : (shifted * (double)size - 1) / 2;
    int count = 0;
    if (job->sampling == SAMPLE_NEAREST) {
        taps[0] = (struct grid_tap){pad_position(job, rint(x), size), 1};
        return taps[0].position >= 0;
    }
    int reach = job->sampling == SAMPLE_CUBIC ? 2 : 1;
    for (int i = 1 - reach; i <= reach; i++) {
        double distance = i - (x - floor(x));
        taps[count].position = pad_position(job, floor(x) + i, size);
        taps[count].weight = reach == 2 ? cubic_weight(distance, -0.75) : 1 - fabs(distance);
        count += taps[count].position >= 0;
    }
    return count;
}

/* All combinations of the axes' taps: at most 4 to the power of 6. */
ALWAYS_INLINE int point_taps(const struct grid_job *job, const double *point, struct grid_tap *taps)
{
    const struct shape *x = &job->node->in[X]->shape;
    int count = 1;
    taps[0] = (struct grid_tap){0, 1};
    for (int axis = 2; axis < x->rank; axis++) {
        struct grid_tap along[AXIS_TAPS] = {0};
        int added = axis_taps(job, point[x->rank - 1 - axis], x->dims[axis], along);
        for (int i = count - 1; i >= 0; i--) {
            struct grid_tap before = taps[i];
            for (int j = 0; j < added; j++)
                taps[i * added + j] =
                    (struct grid_tap){before.position * x->dims[axis] + along[j].position,
                                      before.weight * along[j].weight};
        }
        count *= added;
    }
    return count;
}

enum { BLOCK_POINTS = 256, BLOCK_TAPS = 1 << 12, PLANES_AT_ONCE = 4 };

/* Some points of one image, in tile scratch. All channels share their taps. */
struct grid_block {
    int64_t first_plane, first_point, count;
    double points[BLOCK_POINTS * MAX_RANK];
    int tap_counts[BLOCK_POINTS];
    struct grid_tap taps[BLOCK_TAPS];
    double sums[PLANES_AT_ONCE][BLOCK_POINTS];
};

/* Past the last plane, that one stands in. */
ALWAYS_INLINE void interpolate(const struct grid_job *job, struct grid_block *block, int64_t plane,
                               int64_t planes, bool is_fp32)
{
    const struct float_operand input = {job->input.data, is_fp32};
    int64_t starts[PLANES_AT_ONCE];
    for (int64_t i = 0; i < PLANES_AT_ONCE; i++)
        starts[i] = (plane + MIN(i, planes - 1)) * job->positions;
    const struct grid_tap *tap = block->taps;
    for (int64_t point = 0; point < block->count; point++) {
        double sums[PLANES_AT_ONCE] = {0};
        for (const struct grid_tap *end = tap + block->tap_counts[point]; tap < end; tap++)
#pragma GCC unroll 4
            for (int i = 0; i < PLANES_AT_ONCE; i++)
                sums[i] += tap->weight * operand_get(input, starts[i] + tap->position);
        for (int i = 0; i < PLANES_AT_ONCE; i++)
            block->sums[i][point] = sums[i];
    }
    checkpoint_poll(tap - block->taps);
}

/* Elements are copied, and a point that is outside or NaN is then put right. */
static void pick_nearest(const struct grid_job *job, const struct grid_block *block,
                         int64_t channels)
{
    int64_t offsets[BLOCK_POINTS];
    struct grid_tap others[BLOCK_POINTS]; /* such a point, and its value */
    int64_t other_count = 0;
    const struct grid_tap *tap = block->taps;
    for (int64_t i = 0; i < block->count; tap += block->tap_counts[i++]) {
        offsets[i] = block->tap_counts[i] ? tap->position : 0;
        if (!block->tap_counts[i] || isnan(tap->weight))
            others[other_count++] = (struct grid_tap){i, block->tap_counts[i] ? NAN : 0};
    }
    for (int64_t plane = block->first_plane; plane < block->first_plane + channels; plane++) {
        const int64_t to = plane * job->points + block->first_point;
        copy_gathering(&job->copier, to,
                       &(struct scattered){plane * job->positions, offsets, block->count, 1});
        for (int64_t i = 0; i < other_count; i++)
            tensor_set(job->node->out[0], to + others[i].position, others[i].weight);
    }
}

VECTORISED static void sample_block(const void *context, int64_t item, void *scratch)
{
    const struct grid_job *job = context;
    const struct shape *x = &job->node->in[X]->shape;
    const int64_t axes = x->rank - 2;
    const int64_t channels = x->dims[1];
    const int64_t image = item / job->blocks;
    struct grid_block *block = scratch;
    block->first_plane = image * channels;
    block->first_point = item % job->blocks * job->block_points;
    block->count = MIN(job->block_points, job->points - block->first_point);
    tensor_read(job->node->in[GRID], (image * job->points + block->first_point) * axes,
                block->count * axes, block->points);
    for (int64_t i = 0, taps = 0; i < block->count; taps += block->tap_counts[i++])
        block->tap_counts[i] = point_taps(job, block->points + i * axes, block->taps + taps);
    if (job->sampling == SAMPLE_NEAREST) {
        pick_nearest(job, block, channels);
        return;
    }
    for (int64_t channel = 0; channel < channels; channel += PLANES_AT_ONCE) {
        const int64_t plane = block->first_plane + channel;
        const int64_t planes = MIN(PLANES_AT_ONCE, channels - channel);
        if (job->input.is_fp32)
            interpolate(job, block, plane, planes, true);
        else
            interpolate(job, block, plane, planes, false);
        for (int64_t i = 0; i < planes; i++)
            tensor_write(job->node->out[0], (plane + i) * job->points + block->first_point,
                         block->count, block->sums[i]);
    }
}

static bool grid_sample_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct node *n = &d->node;
    const struct shape *y = &n->out[0]->shape;
    double *scratch = d->scratch;
    struct grid_job job = {
        .node = n,
        .sampling = (enum sampling)attr_choice(n, "mode"),
        .padding = (enum padding)attr_choice(n, "padding_mode"),
        .aligned = attr_int(n, "align_corners", 0) != 0,
        .copier = copier_make(n->out[0], n->in[X]),
        .input = operands_borrow(&scratch, n->in[X]),
        .points = shape_span(y, 2, y->rank),
        .positions = shape_span(&n->in[X]->shape, 2, y->rank),
    };
    const int64_t most_taps = INT64_C(1) << (y->rank - 2) * (job.sampling == SAMPLE_CUBIC ? 2 : 1);
    job.block_points = MIN(BLOCK_POINTS, BLOCK_TAPS / most_taps);
    job.blocks = (int64_t)divide_up(job.points, job.block_points);
    const double point_cost = 100 + (double)(most_taps * y->dims[1]);
    spread_items(d->team, y->dims[0] * job.blocks,
                 (double)MIN(job.points, job.block_points) * point_cost, sample_block, &job);
    return true;
}

const struct op op_grid_sample = {
    .name = "GridSample",
    .min_inputs = 2,
    .max_inputs = 2,
    .types = TYPES_ALL,
    .attrs = ATTRS({"align_corners", ATTR_INT},
                   {"mode", ATTR_STRING, false, CHOICES("linear", "nearest", "cubic")},
                   {"padding_mode", ATTR_STRING, false, CHOICES("zeros", "border", "reflection")}),
    .check = grid_sample_check,
    .infer = grid_sample_infer,
    .reference = grid_sample_reference,
    .scratch = scratch_to_borrow_first,
    .row_axis = rows_of_all_inputs,
};

static bool affine_grid_check(struct node *n, struct error *err)
{
    return require_type(n, SIZE, TYPES_INDEX, err);
}

static bool affine_grid_infer(struct node *n, struct error *err)
{
    const struct tensor *size = n->in[SIZE];
    int64_t axes = tensor_count(size) - 2;
    if (size->shape.rank != 1 || axes < 2 || axes > 3)
        return fail(err, ERR_INVALID, "expected a size of 4 or 5 values, got shape %s",
                    shape_text(&size->shape).chars);
    int64_t dims[MAX_RANK] = {tensor_get_int(size, 0)};
    for (int i = 0; i < axes; i++)
        dims[1 + i] = tensor_get_int(size, 2 + i);
    dims[axes + 1] = axes;
    return shape_make(&n->out[0]->shape, dims, (size_t)axes + 2, err) &&
           require_shape(n, THETA, "theta", (struct shape){3, {dims[0], axes, axes + 1}}, err);
}

static double normalise_position(int64_t index, int64_t size, bool aligned)
{
    if (!aligned)
        return (double)(2 * index + 1) / (double)size - 1;
    return size > 1 ? (double)(2 * index) / (double)(size - 1) - 1 : -1;
}

struct affine_job {
    const struct tensor *y;
    const double *theta;
    const double *columns; /* the normalised position of each */
    bool aligned;
};

static void map_row(const void *context, int64_t row, void *scratch)
{
    const struct affine_job *job = context;
    const int axes = job->y->shape.rank - 2;
    const int64_t *dims = job->y->shape.dims;
    double position[4] = {0, 1, 1, 1};
    int64_t image = row;
    for (int i = 1; i < axes; image /= dims[axes - i++])
        position[i] = normalise_position(image % dims[axes - i], dims[axes - i], job->aligned);
    const double *theta = job->theta + image * axes * (axes + 1);
    double origin[3] = {0};
    add_dots(position + 1, theta + 1, axes + 1, axes, axes, origin);
    double *mapped = scratch;
    for (int64_t first = 0; first < dims[axes]; first += BLOCK_POINTS) {
        const int64_t count = MIN(BLOCK_POINTS, dims[axes] - first);
        for (int64_t axis = 0; axis < axes; axis++) {
            const double slope = theta[axis * (axes + 1)];
            for (int64_t i = 0; i < count; i++)
                mapped[i * axes + axis] = slope * job->columns[first + i] + origin[axis];
        }
        tensor_write(job->y, (row * dims[axes] + first) * axes, count * axes, mapped);
    }
}

static int64_t grid_width(const struct node *n)
{
    return n->out[0]->shape.dims[n->out[0]->shape.rank - 2];
}

static bool affine_grid_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct node *n = &d->node;
    const struct shape *y = &n->out[0]->shape;
    double *scratch = d->scratch;
    const double *theta = operands_decode(&scratch, n->in[THETA]);
    const struct affine_job job = {n->out[0], theta, scratch, attr_int(n, "align_corners", 0) != 0};
    FOR_EACH_POLLED (i, grid_width(n))
        scratch[i] = normalise_position(i, grid_width(n), job.aligned);
    spread_items(d->team, shape_span(y, 0, y->rank - 2), 4 * (double)grid_width(n), map_row, &job);
    return true;
}

static size_t affine_grid_scratch(const struct node *n)
{
    return operands_size(input_count(n, THETA) + grid_width(n));
}

const struct op op_affine_grid = {
    .name = "AffineGrid",
    .min_inputs = 2,
    .max_inputs = 2,
    .types = TYPES_FLOAT,
    .value_inputs = INPUT_BIT(SIZE),
    .attrs = ATTRS({"align_corners", ATTR_INT}),
    .check = affine_grid_check,
    .infer = affine_grid_infer,
    .reference = affine_grid_reference,
    .scratch = affine_grid_scratch,
    .row_axis = rows_of_first_input,
};

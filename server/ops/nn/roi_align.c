#include <inttypes.h>

#include "base/checked.h"
#include "ops/nn/float_operands.h"
#include "ops/vectorised.h"

enum { X, ROIS, BATCH_INDICES };
enum { MODE_AVERAGE, MODE_MAX };
enum { TRANSFORM_HALF_PIXEL, TRANSFORM_NONE };

/* Bounds the work for one output element. Models use 0 to 4. */
enum { MAX_SAMPLING_RATIO = 64 };

static bool roi_align_check(struct node *n, struct error *err)
{
    int64_t ratio = attr_int(n, "sampling_ratio", 0);
    if (ratio < 0 || ratio > MAX_SAMPLING_RATIO)
        return fail(err, ERR_INVALID, "expected sampling_ratio from 0 to %d, got %" PRId64,
                    MAX_SAMPLING_RATIO, ratio);
    return require_type(n, ROIS, TYPES_FLOAT, err) &&
           require_type(n, BATCH_INDICES, TYPES_INDEX, err);
}

static bool roi_align_infer(struct node *n, struct error *err)
{
    const struct shape *x = &n->in[X]->shape;
    if (!require_rank(n, X, "an input", 4, 4, err) ||
        !require_rank(n, BATCH_INDICES, "batch_indices", 1, 1, err))
        return false;
    if (shape_span(x, 2, 4) == 0)
        return fail(err, ERR_INVALID, "expected an image to sample, got the empty shape %s",
                    shape_text(x).chars);
    int64_t dims[] = {input_count(n, BATCH_INDICES), x->dims[1], attr_int(n, "output_height", 1),
                      attr_int(n, "output_width", 1)};
    return require_shape(n, ROIS, "rois", (struct shape){2, {dims[0], 4}}, err) &&
           shape_make(&n->out[0]->shape, dims, 4, err);
}

/* The samples of one bin along one axis. Those outside the image are zeros, and are not visited. */
struct roi_align_samples {
    double count;       /* of all */
    int64_t inside;     /* how many are visited */
    double start, step; /* of those */
    int64_t size;       /* of the image */
};

struct roi_align_job {
    const struct node *node;
    struct float_operand input;
    double scale, ratio;
    bool half_pixel, takes_max;
};

/* `axis` is 2 or 3; a region is stored as x1, y1, x2, y2. */
static struct roi_align_samples bin_samples(const struct roi_align_job *job, int64_t roi, int axis,
                                            int64_t bin)
{
    const struct node *n = job->node;
    double low = tensor_get(n->in[ROIS], roi * 4 + 3 - axis) * job->scale;
    double high = tensor_get(n->in[ROIS], roi * 4 + 5 - axis) * job->scale;
    double length = job->half_pixel ? high - low : fmax(high - low, 1);
    double bin_length = length / (double)n->out[0]->shape.dims[axis];
    struct roi_align_samples s = {.size = n->in[X]->shape.dims[axis]};
    s.count = job->ratio > 0 ? job->ratio : fmax(ceilf((float)bin_length), 0);
    if (s.count == 0)
        return s;
    s.step = bin_length / s.count;
    s.start = low - (job->half_pixel ? 0.5 : 0) + (double)bin * bin_length + s.step / 2;
    if (s.step < 0) {
        s.start += (s.count - 1) * s.step;
        s.step = -s.step;
    }
    double step = fmax(s.step, 1e-30);
    double first = fmax(ceil((-1 - s.start) / step), 0);
    double end = fmin(floor(((double)s.size - s.start) / step) + 1, s.count);
    if (s.step == 0 && s.start == (double)s.size)
        end = s.count;
    s.inside = (int64_t)fmin(fmax(end - first, 0), 2.0 * (double)s.size + MAX_SAMPLING_RATIO);
    s.start += first * s.step;
    return s;
}

struct neighbours {
    int64_t index[2];
    double weight[2];
};

ALWAYS_INLINE struct neighbours neighbours_of(const struct roi_align_samples *s, int64_t sample)
{
    const double place = s->start + (double)sample * s->step;
    const double x = place > 0 ? MIN(place, (double)(s->size - 1)) : 0;
    const int64_t low = (int64_t)x;
    const double part = x - (double)low;
    return (struct neighbours){{low, MIN(low + 1, s->size - 1)}, {1 - part, part}};
}

/* Channels share their sampling positions, so a few are pooled together. An item is a patch of one
 * region's bins. */
enum { PLANES_AT_ONCE = 8, PATCH_SIDE = 16 };

struct roi_align_patch {
    struct roi_align_samples rows[PATCH_SIDE], columns[PATCH_SIDE];
    int64_t height, width;
    int64_t planes[PLANES_AT_ONCE]; /* where each begins in the input */
    double results[PLANES_AT_ONCE][PATCH_SIDE * PATCH_SIDE];
};

/* The standard's maximum is over the weighted corners, not over the interpolated samples. */
ALWAYS_INLINE void pool_bin(struct float_operand input, bool takes_max,
                            struct roi_align_patch *patch, int64_t bin_y, int64_t bin_x)
{
    const struct roi_align_samples *rows = &patch->rows[bin_y];
    const struct roi_align_samples *columns = &patch->columns[bin_x];
    const double count = MAX(rows->count * columns->count, 1);
    const bool has_zeros = (double)rows->inside * (double)columns->inside < count;
    double results[PLANES_AT_ONCE];
    for (int i = 0; i < PLANES_AT_ONCE; i++)
        results[i] = takes_max && !has_zeros ? -INFINITY : 0;
    FOR_EACH_POLLED (row, rows->inside) {
        const struct neighbours y = neighbours_of(rows, row);
        FOR_EACH_POLLED (column, columns->inside) {
            const struct neighbours x = neighbours_of(columns, column);
#pragma GCC unroll 4
            for (int corner = 0; corner < 4; corner++) {
                const int64_t position = y.index[corner / 2] * columns->size + x.index[corner % 2];
                const double weight = y.weight[corner / 2] * x.weight[corner % 2];
#pragma GCC unroll 8
                for (int i = 0; i < PLANES_AT_ONCE; i++) {
                    const double term = weight * operand_get(input, patch->planes[i] + position);
                    results[i] = takes_max ? MAX(term, results[i]) : results[i] + term;
                }
            }
        }
    }
    for (int i = 0; i < PLANES_AT_ONCE; i++)
        patch->results[i][bin_y * patch->width + bin_x] =
            takes_max ? results[i] : results[i] / count;
}

VECTORISED static void pool_patch(const struct roi_align_job *job, struct roi_align_patch *patch)
{
    for (int64_t y = 0; y < patch->height; y++)
        for (int64_t x = 0; x < patch->width; x++)
            if (job->input.is_fp32 && !job->takes_max) /* the usual kind gets a loop to itself */
                pool_bin((struct float_operand){job->input.data, true}, false, patch, y, x);
            else
                pool_bin(job->input, job->takes_max, patch, y, x);
}

static int64_t patches_along(const struct node *n, int axis)
{
    return (int64_t)divide_up(n->out[0]->shape.dims[axis], PATCH_SIDE);
}

static void align_patch(const void *context, int64_t item, void *scratch)
{
    const struct roi_align_job *job = context;
    const struct node *n = job->node;
    const int64_t *dims = n->out[0]->shape.dims;
    const int64_t roi = item / patches_along(n, 3) / patches_along(n, 2);
    const int64_t top = item / patches_along(n, 3) % patches_along(n, 2) * PATCH_SIDE;
    const int64_t left = item % patches_along(n, 3) * PATCH_SIDE;
    struct roi_align_patch *patch = scratch;
    patch->height = MIN(PATCH_SIDE, dims[2] - top);
    patch->width = MIN(PATCH_SIDE, dims[3] - left);
    for (int64_t y = 0; y < patch->height; y++)
        patch->rows[y] = bin_samples(job, roi, 2, top + y);
    for (int64_t x = 0; x < patch->width; x++)
        patch->columns[x] = bin_samples(job, roi, 3, left + x);
    const int64_t first_plane = tensor_get_int(n->in[BATCH_INDICES], roi) * dims[1];
    const int64_t positions = shape_span(&n->in[X]->shape, 2, 4);
    const int64_t rows_at_once = patch->width == dims[3] ? patch->height : 1;
    for (int64_t first = 0; first < dims[1]; first += PLANES_AT_ONCE) {
        for (int64_t i = 0; i < PLANES_AT_ONCE; i++) /* past the last channel, it stands in */
            patch->planes[i] = (first_plane + MIN(first + i, dims[1] - 1)) * positions;
        pool_patch(job, patch);
        for (int64_t i = 0; i < MIN(PLANES_AT_ONCE, dims[1] - first); i++)
            for (int64_t y = 0; y < patch->height; y += rows_at_once)
                tensor_write(n->out[0],
                             ((roi * dims[1] + first + i) * dims[2] + top + y) * dims[3] + left,
                             rows_at_once * patch->width, patch->results[i] + y * patch->width);
    }
}

static bool check_regions(const struct node *n, double scale, struct error *err)
{
    for (int64_t i = 0; i < input_count(n, ROIS); i++) {
        double value = tensor_get(n->in[ROIS], i) * scale;
        if (!(fabs(value) <= 1e30))
            return fail(err, ERR_INVALID, "expected finite corners in region %" PRId64 ", got %g",
                        i / 4, value);
    }
    for (int64_t i = 0; i < input_count(n, BATCH_INDICES); i++) {
        int64_t image = tensor_get_int(n->in[BATCH_INDICES], i);
        if (image < 0 || image >= n->in[X]->shape.dims[0])
            return fail(err, ERR_INVALID,
                        "expected batch indices in [0, %" PRId64 "), got %" PRId64,
                        n->in[X]->shape.dims[0], image);
    }
    return true;
}

static bool roi_align_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    double *scratch = d->scratch;
    struct roi_align_job job = {
        .node = n,
        .input = operands_borrow(&scratch, n->in[X]),
        .scale = attr_float(n, "spatial_scale", 1),
        .ratio = (double)attr_int(n, "sampling_ratio", 0),
        .half_pixel = attr_choice(n, "coordinate_transformation_mode") == TRANSFORM_HALF_PIXEL,
        .takes_max = attr_choice(n, "mode") == MODE_MAX,
    };
    if (!check_regions(n, job.scale, err))
        return false;
    const int64_t items = n->out[0]->shape.dims[0] * patches_along(n, 2) * patches_along(n, 3);
    spread_items(d->team, items, 20 * (double)tensor_count(n->out[0]) / (double)items, align_patch,
                 &job);
    return true;
}

/* Without a sampling ratio the data decides. This is for regions that cover the image. */
static double roi_align_flops(const struct node *n)
{
    const struct shape *y = &n->out[0]->shape;
    const double ratio = (double)attr_int(n, "sampling_ratio", 0);
    const double bins = (double)shape_span(y, 2, 4);
    const double samples =
        ratio > 0 ? ratio * ratio * bins : bins + (double)shape_span(&n->in[X]->shape, 2, 4);
    return 8 * samples * (double)shape_span(y, 0, 2);
}

const struct op op_roi_align = {
    .name = "RoiAlign",
    .min_inputs = 3,
    .max_inputs = 3,
    .types = TYPES_FLOAT,
    .attrs = ATTRS({"coordinate_transformation_mode", ATTR_STRING, false,
                    CHOICES("half_pixel", "output_half_pixel")},
                   {"mode", ATTR_STRING, false, CHOICES("avg", "max")}, {"output_height", ATTR_INT},
                   {"output_width", ATTR_INT}, {"sampling_ratio", ATTR_INT},
                   {"spatial_scale", ATTR_FLOAT}),
    .check = roi_align_check,
    .infer = roi_align_infer,
    .reference = roi_align_reference,
    .scratch = scratch_to_borrow_first,
    .flops = roi_align_flops,
};

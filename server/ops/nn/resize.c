/* Resize. Nearest gathers in one pass; linear and cubic filter one axis at a time. */
#include "ops/nn/resize.h"

#include "base/checked.h"
#include "ops/movement/copy.h"
#include "ops/nn/float_operands.h"
#include "ops/vectorised.h"

static bool resize_check(struct node *n, struct error *err)
{
    if (n->in[RESIZE_INPUT]->type == DT_BOOL && attr_choice(n, "mode") != RESIZE_NEAREST)
        return fail(err, ERR_UNSUPPORTED, "expected mode nearest for BOOL, got %s",
                    attr_string(n, "mode", ""));
    return require_floats(n, RESIZE_ROI, RESIZE_SIZES, err) &&
           require_type(n, RESIZE_SIZES, TYPES_INDEX, err);
}

static bool resize_infer(struct node *n, struct error *err)
{
    struct resize resize;
    if (!resize_resolve(n, false, &resize, err))
        return false;
    n->out[0]->shape.rank = resize.rank;
    for (int i = 0; i < resize.rank; i++)
        n->out[0]->shape.dims[i] = resize.axes[i].output;
    return true;
}

static double extrapolation(const struct node *n)
{
    return attr_float(n, "extrapolation_value", 0);
}

/* A row runs along the last axis that changes, and its pixels hold all later axes. A plane is the
 * rows along the axis before. */
struct gather {
    const struct node *node;
    const struct resize *resize;
    const int64_t
        *sources[MAX_RANK]; /* offsets for each output index of an axis; -1 outside a crop */
    struct copier copier;
    int last;
    int64_t pixel, height;
    int64_t bands, band_rows; /* an item is a band of a plane */
    bool crops;               /* a row has pixels outside the input */
    int64_t repeats;          /* if not 0, a row has each element of the input's this many times */
};

/* Where the input of an output plane begins, or -1. */
static int64_t source_plane(const struct gather *job, int64_t plane)
{
    int64_t start = 0;
    for (int i = job->last - 2; i >= 0; i--) {
        const int64_t source = job->sources[i][plane % job->resize->axes[i].output];
        if (source < 0)
            return -1;
        start += source;
        plane /= job->resize->axes[i].output;
    }
    return start;
}

static void gather_row(const struct gather *job, int64_t to, int64_t from)
{
    const int64_t *sources = job->sources[job->last];
    const int64_t width = job->resize->axes[job->last].output;
    if (from >= 0 && job->repeats) {
        copy_interleaving(&job->copier, to, from, 0, job->repeats,
                          job->resize->axes[job->last].input);
    } else if (from >= 0 && !job->crops) {
        copy_gathering(&job->copier, to, &(struct scattered){from, sources, width, job->pixel});
    } else {
        for (int64_t x = 0; x < width; x++, to += job->pixel) {
            if (from >= 0 && sources[x] >= 0)
                copy_run(&job->copier, to, from + sources[x], job->pixel);
            else
                for (int64_t i = 0; i < job->pixel; i++)
                    tensor_set(job->node->out[0], to + i, extrapolation(job->node));
        }
    }
}

/* Where short rows repeat their elements, widens all that some output rows read in one go, and
 * copies them into place. False, with nothing done, unless those input rows are in order and few.
 */
static bool repeat_rows(const struct gather *job, int64_t to, int64_t from, const int64_t *sources,
                        int64_t rows, char *scratch)
{
    enum { SHORT_ROW = 512 };
    const int64_t width = job->resize->axes[job->last].input;
    const int64_t size = (int64_t)job->copier.size;
    const int64_t count = sources[rows - 1] + width - sources[0];
    bool suits =
        size > 0 && sources[0] >= 0 && count <= rows * width && width * job->repeats <= SHORT_ROW;
    for (int64_t y = 1; suits && y < rows; y++)
        suits = sources[y] >= sources[y - 1];
    if (!suits)
        return false;
    const struct tensor widened = {job->node->out[0]->type, .data = scratch};
    copy_interleaving(&(struct copier){&widened, job->copier.from, job->copier.size}, 0,
                      from + sources[0], 0, job->repeats, count);
    const int64_t row_bytes = width * job->repeats * size;
    char *output = (char *)job->node->out[0]->data + to * size;
    FOR_EACH_POLLED (y, rows)
        memcpy(output + y * row_bytes, scratch + (sources[y] - sources[0]) * job->repeats * size,
               (size_t)row_bytes);
    return true;
}

static void gather_band(const void *context, int64_t item, void *scratch)
{
    const struct gather *job = context;
    char *output = job->node->out[0]->data;
    const int64_t size = (int64_t)job->copier.size;
    const int64_t length = job->resize->axes[job->last].output * job->pixel;
    const int64_t plane = item / job->bands;
    const int64_t first = item % job->bands * job->band_rows;
    const int64_t start = source_plane(job, plane);
    const int64_t rows = MIN(job->band_rows, job->height - first);
    if (job->repeats && job->last > 0 && start >= 0 &&
        repeat_rows(job, (plane * job->height + first) * length, start,
                    job->sources[job->last - 1] + first, rows, scratch))
        return;
    for (int64_t y = first, previous = -1; y < first + rows; y++) {
        const int64_t row = job->last > 0 ? job->sources[job->last - 1][y] : 0;
        const int64_t from = start < 0 || row < 0 ? -1 : start + row;
        const int64_t to = (plane * job->height + y) * length;
        if (from >= 0 && from == previous && size > 0)
            polled_copy(output + to * size, output + (to - length) * size, (size_t)(length * size));
        else
            gather_row(job, to, from);
        previous = from;
    }
}

static void resize_by_gathering(const struct descriptor *d, const struct resize *resize, int last)
{
    enum { BAND_ELEMENTS = 1 << 14 };
    const struct tensor *x = d->node.in[RESIZE_INPUT];
    const struct tensor *y = d->node.out[0];
    const int64_t length = shape_span(&y->shape, last, resize->rank);
    struct gather job = {
        .node = &d->node,
        .resize = resize,
        .copier = copier_make(y, x),
        .last = last,
        .pixel = shape_span(&y->shape, last + 1, resize->rank),
        .height = last > 0 ? y->shape.dims[last - 1] : 1,
        .band_rows = (int64_t)round_up(divide_up(BAND_ELEMENTS, length), 2),
    };
    job.bands = (int64_t)divide_up(job.height, job.band_rows);
    int64_t *sources = d->scratch;
    for (int i = 0; i <= last; i++) {
        const int64_t stride = shape_span(&x->shape, i + 1, resize->rank);
        job.sources[i] = sources;
        FOR_EACH_POLLED (output, resize->axes[i].output) {
            const int64_t source = resize_nearest(resize, &resize->axes[i], output);
            *sources++ = source < 0 ? -1 : source * stride;
        }
    }
    const int64_t width = resize->axes[last].input;
    job.repeats = job.pixel == 1 && length % width == 0 && length / width <= 4 ? length / width : 0;
    FOR_EACH_POLLED (i, resize->axes[last].output) {
        job.crops |= job.sources[last][i] < 0;
        if (job.repeats && job.sources[last][i] != i / job.repeats)
            job.repeats = 0;
    }
    spread_items(d->team, tensor_count(y) / length / job.height * job.bands,
                 (double)(MIN(job.band_rows, job.height) * length), gather_band, &job);
}

/* The inputs that one output draws on. None means that it is outside a crop. */
struct resize_span {
    int64_t first, count;
};

enum { SPAN_DOUBLES = sizeof(struct resize_span) / sizeof(double) };

/* One pass, over a tensor seen as [outer, axis, inner]. */
struct resize_filter {
    const struct node *node;
    const struct resize *resize;
    const struct resize_axis *axis;
    int64_t inner;
    struct resize_span *spans;
    double *weights; /* `width` for each output */
    int64_t width;
    struct float_operand from;
    double *to;    /* NULL in the last pass, which writes the output */
    int64_t count; /* of its results */
};

/* At least the inputs under one output's filter. Rounding a size can halve a scale, no more. */
static int64_t filter_width(const struct node *n, int64_t input, int64_t output)
{
    int64_t stretch = attr_int(n, "antialias", 0) != 0 && output > 0 ? 2 * input / output + 1 : 1;
    return 4 * stretch + 2;
}

/* Weights past an edge go to the edge's element, unless they are excluded. */
static void plan_filter(const struct resize_filter *job)
{
    const struct node *n = job->node;
    const struct resize_axis *axis = job->axis;
    bool cubic = job->resize->mode == RESIZE_CUBIC;
    bool excludes = attr_int(n, "exclude_outside", 0) != 0;
    double a = attr_float(n, "cubic_coeff_a", -0.75F);
    double stretch = attr_int(n, "antialias", 0) != 0 ? fmax(axis->original / axis->grown, 1) : 1;
    double reach = (cubic ? 2 : 1) * stretch;
    FOR_EACH_POLLED (output, axis->output) {
        double x;
        job->spans[output] = (struct resize_span){0, 0};
        if (!resize_position(job->resize, axis, output, &x))
            continue;
        int64_t low = (int64_t)floor(x - reach) + 1;
        int64_t high = (int64_t)ceil(x + reach) - 1;
        int64_t first = MIN(MAX(low, 0), axis->input - 1);
        int64_t last = MIN(MAX(high, 0), axis->input - 1);
        double *weights = job->weights + output * job->width;
        polled_fill(weights, 0, (size_t)job->width * sizeof *weights);
        double total = 0;
        for (int64_t i = excludes ? first : low; i <= (excludes ? last : high); i++) {
            double distance = ((double)i - x) / stretch;
            double weight = cubic ? cubic_weight(distance, a) : fmax(1 - fabs(distance), 0);
            weights[MIN(MAX(i, first), last) - first] += weight;
            total += weight;
            checkpoint_poll(1);
        }
        if (total != 0)
            FOR_EACH_POLLED (i, last - first + 1)
                weights[i] /= total;
        job->spans[output] = (struct resize_span){first, last - first + 1};
    }
}

/* One output of some adjacent lanes, whose first inputs are at `at`. */
ALWAYS_INLINE void filter_lanes(const struct resize_filter *job, struct float_operand from,
                                int64_t at, int64_t inner, int64_t output, int64_t lanes,
                                double *restrict to)
{
    enum { FEW_LANES = 4 };
    const struct resize_span span = job->spans[output];
    const double *weights = job->weights + output * job->width;
    at += span.first * inner;
    if (span.count == 2) {
        for (int64_t i = 0; i < lanes; i++)
            to[i] = weights[0] * operand_get(from, at + i) +
                    weights[1] * operand_get(from, at + inner + i);
    } else if (span.count == 0) {
        for (int64_t i = 0; i < lanes; i++)
            to[i] = extrapolation(job->node);
    } else if (lanes <= FEW_LANES && span.count <= POLLED_STEPS) {
        for (int64_t i = 0; i < lanes; i++) {
            double sum = 0;
            for (const double *weight = weights; weight < weights + span.count; weight++)
                sum += *weight * operand_get(from, at + (weight - weights) * inner + i);
            to[i] = sum;
        }
    } else {
        memset(to, 0, (size_t)lanes * sizeof *to);
        for (int64_t k = 0; k < span.count; k++) {
            for (int64_t i = 0; i < lanes; i++)
                to[i] += weights[k] * operand_get(from, at + k * inner + i);
            checkpoint_poll(lanes);
        }
    }
}

/* The usual case of linear interpolation, as a short loop: up to `most` outputs from `output` on,
 * for as long as they have two inputs. Returns how many that was. */
ALWAYS_INLINE int64_t blend_pairs(const struct resize_filter *job, struct float_operand from,
                                  int64_t slab, int64_t inner, int64_t output, int64_t most,
                                  double *restrict to)
{
    const struct resize_span *spans = job->spans + output;
    const double *weights = job->weights + output * job->width;
    int64_t done = 0;
    for (; done < most && spans[done].count == 2; done++, weights += job->width) {
        const int64_t at = slab + spans[done].first * inner;
#pragma GCC unroll 3
        for (int64_t i = 0; i < inner; i++)
            to[done * inner + i] = weights[0] * operand_get(from, at + i) +
                                   weights[1] * operand_get(from, at + inner + i);
    }
    return done;
}

ALWAYS_INLINE void filter_elements(const struct resize_filter *job, bool is_fp32, int64_t inner,
                                   int64_t start, int64_t count, double *to)
{
    enum { COLOURS = 3 };
    const struct float_operand from = {job->from.data, is_fp32};
    const int64_t outputs = job->axis->output;
    int64_t slab = start / inner / outputs * job->axis->input * inner;
    int64_t output = start / inner % outputs;
    for (int64_t done = 0, lane = start % inner; done < count; lane = 0) {
        if (lane == 0 && (inner == 1 || inner == COLOURS)) {
            /* The last output is left to the general step, which moves on to the next slab. */
            const int64_t most =
                MIN(outputs - output, inner == 1 ? count - done : (count - done) / COLOURS) - 1;
            const int64_t blended =
                inner == 1 ? blend_pairs(job, from, slab, 1, output, most, to + done)
                           : blend_pairs(job, from, slab, COLOURS, output, most, to + done);
            output += blended;
            done += blended * inner;
        }
        const int64_t lanes = inner == 1 ? 1 : MIN(inner - lane, count - done);
        filter_lanes(job, from, slab + lane, inner, output, lanes, to + done);
        done += lanes;
        if (++output == outputs) {
            output = 0;
            slab += job->axis->input * inner;
        }
    }
}

enum { FILTER_BLOCK = 2048 };

VECTORISED static void filter_run(const struct resize_filter job, int64_t start, int64_t count,
                                  double *to)
{
    if (job.inner == 1 && job.from.is_fp32)
        filter_elements(&job, true, 1, start, count, to);
    else if (job.inner == 1)
        filter_elements(&job, false, 1, start, count, to);
    else if (job.from.is_fp32)
        filter_elements(&job, true, job.inner, start, count, to);
    else
        filter_elements(&job, false, job.inner, start, count, to);
    checkpoint_poll(count * MIN(job.width, POLLED_STEPS));
}

VECTORISED static void write_results(const struct tensor *y, int64_t start, int64_t count,
                                     double *results)
{
    if (!tensor_is_real(y))
        for (int64_t i = 0; i < count; i++)
            results[i] = rint(results[i]);
    tensor_write(y, start, count, results);
}

static void filter_block(const void *context, int64_t block, void *scratch)
{
    const struct resize_filter *job = context;
    const int64_t start = block * FILTER_BLOCK;
    const int64_t count = MIN(FILTER_BLOCK, job->count - start);
    filter_run(*job, start, count, job->to ? job->to + start : scratch);
    if (!job->to)
        write_results(job->node->out[0], start, count, scratch);
}

/* The last two passes, where the second is along a later axis. It then needs only one row of the
 * first's results at a time, so they need not leave the cache. */
struct filter_pair {
    struct resize_filter first, second;
    int64_t row, output_row; /* elements from the second's axis on, before and after it */
    int64_t block_rows;
};

enum { LONGEST_PAIRED_ROW = 1 << 14 };

static void filter_pair_block(const void *context, int64_t block, void *scratch)
{
    const struct filter_pair *pair = context;
    const int64_t top = block * pair->block_rows;
    const int64_t rows = MIN(pair->block_rows, pair->first.count / pair->row - top);
    double *between = scratch;
    double *results = between + rows * pair->row;
    struct resize_filter second = pair->second;
    second.from = (struct float_operand){between};
    filter_run(pair->first, top * pair->row, rows * pair->row, between);
    filter_run(second, 0, rows * pair->output_row, results);
    write_results(second.node->out[0], top * pair->output_row, rows * pair->output_row, results);
}

static void run_filter(struct team *team, const struct resize_filter *job)
{
    spread_items(team, (int64_t)divide_up(job->count, FILTER_BLOCK),
                 (double)(FILTER_BLOCK * job->width), filter_block, job);
}

static void run_filter_pair(struct team *team, const struct resize_filter *first,
                            const struct resize_filter *second)
{
    struct filter_pair pair = {*first, *second, second->axis->input * second->inner,
                               second->axis->output * second->inner};
    pair.block_rows = (int64_t)divide_up(FILTER_BLOCK, MAX(pair.row, pair.output_row));
    spread_items(team, (int64_t)divide_up(first->count / pair.row, pair.block_rows),
                 (double)pair.block_rows * ((double)pair.row * (double)first->width +
                                            (double)pair.output_row * (double)second->width),
                 filter_pair_block, &pair);
}

/* Readies a pass along one axis, and leaves the result's size in `shape`. */
static void prepare_pass(struct resize_filter *job, int index, struct shape *shape, double **tables)
{
    const struct resize_axis *axis = &job->resize->axes[index];
    shape->dims[index] = axis->output;
    job->axis = axis;
    job->inner = shape_span(shape, index + 1, shape->rank);
    job->count = shape_count(shape);
    job->width = filter_width(job->node, axis->input, axis->output);
    job->weights = operands_take(tables, axis->output * job->width);
    job->spans = (void *)operands_take(tables, axis->output * SPAN_DOUBLES);
    plan_filter(job);
}

/* Axes that shrink go first, so no step is larger than both the input and the output. */
static int64_t largest_step(const struct node *n)
{
    return MAX(tensor_count(n->in[RESIZE_INPUT]), tensor_count(n->out[0]));
}

/* The axes that change, in the order of the passes. A pass along an outer axis works on whole rows
 * and is the quicker kind, so it gets the larger tensor. */
static int order_passes(const struct resize *resize, int *order)
{
    int count = 0;
    for (int i = 0; i < resize->rank; i++)
        if (!resize_axis_is_unchanged(&resize->axes[i]) &&
            resize->axes[i].output <= resize->axes[i].input)
            order[count++] = i;
    for (int i = resize->rank - 1; i >= 0; i--)
        if (resize->axes[i].output > resize->axes[i].input)
            order[count++] = i;
    return count;
}

static bool can_pair(const struct shape *between, const struct shape *output, int first, int second)
{
    return first < second && shape_span(between, second, between->rank) <= LONGEST_PAIRED_ROW &&
           shape_span(output, second, output->rank) <= LONGEST_PAIRED_ROW;
}

static void resize_by_filtering(const struct descriptor *d, const struct resize *resize)
{
    const struct node *n = &d->node;
    double *scratch = d->scratch;
    double *steps[2];
    for (int i = 0; i < 2; i++)
        steps[i] = operands_take(&scratch, largest_step(n));
    double *decoded = steps[1];
    struct resize_filter job = {
        .node = n, .resize = resize, .from = operands_borrow(&decoded, n->in[RESIZE_INPUT])};
    struct shape shape = n->in[RESIZE_INPUT]->shape;
    int order[MAX_RANK];
    const int passes = order_passes(resize, order);
    for (int pass = 0; pass < passes; pass++) {
        job.to = pass + 1 < passes ? steps[pass % 2] : NULL;
        prepare_pass(&job, order[pass], &shape, &scratch);
        if (pass + 2 == passes &&
            can_pair(&shape, &n->out[0]->shape, order[pass], order[pass + 1])) {
            struct resize_filter second = job;
            prepare_pass(&second, order[pass + 1], &shape, &scratch);
            run_filter_pair(d->team, &job, &second);
            return;
        }
        run_filter(d->team, &job);
        job.from = (struct float_operand){job.to};
    }
}

static bool resize_reference(const struct descriptor *d, struct error *err)
{
    struct resize resize;
    if (!resize_resolve(&d->node, true, &resize, err))
        return false;
    int last = resize.rank - 1; /* of the axes that change */
    while (last >= 0 && resize_axis_is_unchanged(&resize.axes[last]))
        last--;
    if (last < 0)
        copy_whole(d->node.out[0], d->node.in[RESIZE_INPUT]);
    else if (resize.mode == RESIZE_NEAREST)
        resize_by_gathering(d, &resize, last);
    else
        resize_by_filtering(d, &resize);
    return true;
}

static size_t resize_scratch(const struct node *n)
{
    const struct shape *x = &n->in[RESIZE_INPUT]->shape;
    const struct shape *y = &n->out[0]->shape;
    int64_t sources = 0;
    int64_t tables = 0;
    for (int i = 0; i < y->rank; i++) {
        int64_t width = filter_width(n, x->dims[i], y->dims[i]);
        sources += y->dims[i];
        tables += y->dims[i] * (width + SPAN_DOUBLES);
    }
    bool gathers = attr_choice(n, "mode") == RESIZE_NEAREST;
    return operands_size(gathers ? sources : 2 * largest_step(n) + tables);
}

static int resize_row_axis(const struct node *n, int axis, int input)
{
    struct resize resize;
    const struct tensor *roi = node_input(n, RESIZE_ROI);
    const bool unchanged = (!roi || tensor_is_constant(roi)) &&
                           resize_resolve(n, true, &resize, IGNORE_ERROR) &&
                           resize_axis_is_unchanged(&resize.axes[axis]);
    return axis_of_first_input(unchanged, axis, input);
}

const struct op op_resize = {
    .name = "Resize",
    .min_inputs = 1,
    .max_inputs = 4,
    .types = TYPES_ALL,
    .value_inputs = INPUT_BIT(RESIZE_SCALES) | INPUT_BIT(RESIZE_SIZES),
    .setting_inputs = INPUT_BIT(RESIZE_ROI) | INPUT_BIT(RESIZE_SCALES),
    .attrs =
        ATTRS({"mode", ATTR_STRING, false, CHOICES("nearest", "linear", "cubic")},
              {"coordinate_transformation_mode", ATTR_STRING, false,
               CHOICES("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                       "asymmetric", "tf_crop_and_resize", "tf_half_pixel_for_nn")},
              {"nearest_mode", ATTR_STRING, false,
               CHOICES("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")},
              {"keep_aspect_ratio_policy", ATTR_STRING, false,
               CHOICES("stretch", "not_larger", "not_smaller")},
              {"antialias", ATTR_INT}, {"axes", ATTR_INTS}, {"cubic_coeff_a", ATTR_FLOAT},
              {"exclude_outside", ATTR_INT}, {"extrapolation_value", ATTR_FLOAT}),
    .check = resize_check,
    .infer = resize_infer,
    .reference = resize_reference,
    .scratch = resize_scratch,
    .row_axis = resize_row_axis,
};

/* DFT and STFT. The last axis holds a real or complex value. */
#include <inttypes.h>

#include "base/checked.h"
#include "ops/movement/copy.h"
#include "ops/nn/fft.h"
#include "ops/nn/float_operands.h"

enum { SIGNAL_BLOCK = 256 };

static bool check_length(int64_t length, struct error *err)
{
    return (length >= 1 && length <= MAX_ELEMENTS) ||
           fail(err, ERR_INVALID, "expected a transform length from 1 to %" PRId64 ", got %" PRId64,
                MAX_ELEMENTS, length);
}

/* The tables, and room for one transform. */
static size_t transform_scratch(int64_t length)
{
    return operands_size(2 * (fft_table_count(length) + fft_work_count(length)));
}

/* Makes the tables, and runs `count` items that each take room for a transform as their scratch. */
static void run_transforms(const struct descriptor *d, struct fft *fft, int64_t count, item_fn *run,
                           const void *context)
{
    struct phasor *tables = d->scratch;
    struct phasor *work = tables + fft_table_count(fft->length);
    *fft = fft_make(fft->length, fft->inverse, tables, work);
    if ((size_t)fft_work_count(fft->length) * sizeof *work <= TILE_SCRATCH_BYTES)
        spread_items(d->team, count, fft_flops(fft->length), run, context);
    else
        for (int64_t i = 0; i < count; i++)
            run(context, i, work);
}

static int64_t parts_of(const struct tensor *tensor)
{
    return tensor->shape.dims[tensor->shape.rank - 1];
}

/* `count` values of a signal that are `step` apart, counting a complex one as one. */
struct signal {
    const struct tensor *tensor;
    int64_t start, step, count;
};

static void read_signal(struct signal x, struct phasor *values)
{
    const int64_t parts = parts_of(x.tensor);
    union number re[SIGNAL_BLOCK];
    union number im[SIGNAL_BLOCK];
    for (int64_t done = 0; done < x.count; done += SIGNAL_BLOCK) {
        const int64_t some = MIN(SIGNAL_BLOCK, x.count - done);
        for (int64_t part = 0; part < parts; part++)
            read_stepped(x.tensor, DOMAIN_REAL, (x.start + done * x.step) * parts + part,
                         x.step * parts, some, part ? im : re);
        for (int64_t i = 0; i < some; i++)
            values[done + i] = (struct phasor){re[i].real, parts == 2 ? im[i].real : 0};
    }
}

static void write_signal(struct signal y, const struct phasor *values, double factor)
{
    const int64_t parts = parts_of(y.tensor);
    union number numbers[SIGNAL_BLOCK];
    for (int64_t done = 0; done < y.count; done += SIGNAL_BLOCK) {
        const int64_t some = MIN(SIGNAL_BLOCK, y.count - done);
        for (int64_t part = 0; part < parts; part++) {
            for (int64_t i = 0; i < some; i++)
                numbers[i].real = (part ? values[done + i].im : values[done + i].re) * factor;
            write_stepped(y.tensor, DOMAIN_REAL, (y.start + done * y.step) * parts + part,
                          y.step * parts, some, numbers);
        }
    }
}

/* `parts` is 1 for real, 2 for complex and 0 for either. */
static bool require_signal(const struct tensor *x, int64_t parts, struct error *err)
{
    static const char *const kinds[] = {"1 or 2", "1 (real)", "2 (complex)"};
    if (parts ? parts_of(x) == parts : parts_of(x) == 1 || parts_of(x) == 2)
        return true;
    return fail(err, ERR_INVALID, "expected a signal whose last size is %s, got shape %s",
                kinds[parts], shape_text(&x->shape).chars);
}

static int64_t integer_input(const struct node *n, int input, int64_t fallback)
{
    return node_input(n, input) ? tensor_get_int(n->in[input], 0) : fallback;
}

enum { DFT_INPUT, DFT_LENGTH, DFT_AXIS };

struct dft {
    int axis;
    int64_t length;
    bool inverse, onesided;
};

static bool dft_check(struct node *n, struct error *err)
{
    return require_type(n, DFT_LENGTH, TYPES_INDEX, err) &&
           require_type(n, DFT_AXIS, TYPES_INDEX, err);
}

static bool dft_resolve(const struct node *n, struct dft *dft, struct error *err)
{
    const struct shape *x = &n->in[DFT_INPUT]->shape;
    if (!require_rank(n, DFT_INPUT, "an input", 2, MAX_RANK, err) ||
        !require_single(n, DFT_LENGTH, "dft_length", err) ||
        !require_single(n, DFT_AXIS, "axis", err) ||
        !axis_resolve(integer_input(n, DFT_AXIS, -2), x->rank, &dft->axis, err))
        return false;
    if (dft->axis == x->rank - 1)
        return fail(err, ERR_INVALID, "expected a signal axis, got the last axis, %d", dft->axis);
    dft->inverse = attr_int(n, "inverse", 0) != 0;
    dft->onesided = attr_int(n, "onesided", 0) != 0;
    int64_t size = x->dims[dft->axis];
    dft->length = integer_input(n, DFT_LENGTH, dft->inverse && dft->onesided ? 2 * size - 2 : size);
    return check_length(dft->length, err) &&
           require_signal(n->in[DFT_INPUT], dft->onesided ? 1 + dft->inverse : 0, err);
}

static bool dft_infer(struct node *n, struct error *err)
{
    struct dft dft;
    if (!dft_resolve(n, &dft, err))
        return false;
    struct shape *y = &n->out[0]->shape;
    *y = n->in[DFT_INPUT]->shape;
    y->dims[dft.axis] = dft.onesided && !dft.inverse ? dft.length / 2 + 1 : dft.length;
    y->dims[y->rank - 1] = dft.onesided && dft.inverse ? 1 : 2;
    return true;
}

struct dft_job {
    const struct node *node;
    struct dft dft;
    struct fft fft;
};

static void transform_lane(const void *context, int64_t lane, void *scratch)
{
    const struct dft_job *job = context;
    const struct tensor *x = job->node->in[DFT_INPUT];
    const struct tensor *y = job->node->out[0];
    const struct dft dft = job->dft;
    const int64_t inputs = x->shape.dims[dft.axis];
    const int64_t outputs = y->shape.dims[dft.axis];
    const int64_t inner = shape_span(&x->shape, dft.axis + 1, x->shape.rank - 1);
    const int64_t given = MIN(inputs, dft.length);
    struct phasor *values = scratch;
    read_signal((struct signal){x, lane / inner * inputs * inner + lane % inner, inner, given},
                values);
    polled_fill(values + given, 0, (size_t)(dft.length - given) * sizeof *values);
    /* The upper half of a real signal's spectrum is the conjugate of the lower. */
    if (dft.onesided && dft.inverse)
        FOR_EACH_POLLED (i, (dft.length - 1) / 2)
            values[dft.length - 1 - i] = (struct phasor){values[i + 1].re, -values[i + 1].im};
    fft_run(&job->fft, values);
    write_signal((struct signal){y, lane / inner * outputs * inner + lane % inner, inner, outputs},
                 values, dft.inverse ? 1 / (double)dft.length : 1);
}

static int64_t dft_lanes(const struct node *n, const struct dft *dft)
{
    return tensor_count(n->out[0]) / n->out[0]->shape.dims[dft->axis] / parts_of(n->out[0]);
}

static bool dft_reference(const struct descriptor *d, struct error *err)
{
    struct dft_job job = {&d->node};
    if (!dft_resolve(job.node, &job.dft, err))
        return false;
    job.fft = (struct fft){job.dft.length, .inverse = job.dft.inverse};
    run_transforms(d, &job.fft, dft_lanes(job.node, &job.dft), transform_lane, &job);
    return true;
}

static size_t dft_scratch(const struct node *n)
{
    struct dft dft;
    return dft_resolve(n, &dft, IGNORE_ERROR) ? transform_scratch(dft.length) : 0;
}

static int dft_row_axis(const struct node *n, int axis, int input)
{
    struct dft dft;
    const bool separate =
        dft_resolve(n, &dft, IGNORE_ERROR) && axis != dft.axis && axis < n->out[0]->shape.rank - 1;
    return axis_of_first_input(separate, axis, input);
}

static double dft_flops(const struct node *n)
{
    struct dft dft;
    return dft_resolve(n, &dft, IGNORE_ERROR) ? (double)dft_lanes(n, &dft) * fft_flops(dft.length)
                                              : 0;
}

const struct op op_dft = {
    .name = "DFT",
    .min_inputs = 1,
    .max_inputs = 3,
    .types = TYPES_FLOAT,
    .value_inputs = INPUT_BIT(DFT_LENGTH) | INPUT_BIT(DFT_AXIS),
    .attrs = ATTRS({"inverse", ATTR_INT}, {"onesided", ATTR_INT}),
    .check = dft_check,
    .infer = dft_infer,
    .reference = dft_reference,
    .scratch = dft_scratch,
    .row_axis = dft_row_axis,
    .flops = dft_flops,
};

enum { STFT_SIGNAL, STFT_STEP, STFT_WINDOW, STFT_LENGTH };

static bool stft_check(struct node *n, struct error *err)
{
    return require_type(n, STFT_STEP, TYPES_INDEX, err) &&
           require_type(n, STFT_WINDOW, TYPES_FLOAT, err) &&
           require_type(n, STFT_LENGTH, TYPES_INDEX, err);
}

static int64_t frame_length(const struct node *n)
{
    const struct tensor *window = node_input(n, STFT_WINDOW);
    return integer_input(n, STFT_LENGTH,
                         window ? tensor_count(window) : n->in[STFT_SIGNAL]->shape.dims[1]);
}

/* PyTorch leaves the last axis off a real signal, and ONNX Runtime accepts that. */
static struct tensor stft_signal(const struct node *n)
{
    struct tensor signal = *n->in[STFT_SIGNAL];
    if (signal.shape.rank == 2)
        signal.shape.dims[signal.shape.rank++] = 1;
    return signal;
}

static bool stft_infer(struct node *n, struct error *err)
{
    if (!require_rank(n, STFT_SIGNAL, "a signal", 2, 3, err) ||
        !require_single(n, STFT_STEP, "frame_step", err) ||
        !require_single(n, STFT_LENGTH, "frame_length", err))
        return false;
    const struct tensor signal = stft_signal(n);
    const int64_t *dims = signal.shape.dims;
    int64_t length = frame_length(n);
    int64_t step = integer_input(n, STFT_STEP, 0);
    bool onesided = attr_int(n, "onesided", 1) != 0;
    if (!check_length(length, err) || !require_signal(&signal, onesided, err) ||
        !require_shape(n, STFT_WINDOW, "a window", (struct shape){1, {length}}, err))
        return false;
    if (step < 1)
        return fail(err, ERR_INVALID, "expected frame_step of 1 or more, got %" PRId64, step);
    if (dims[1] < length)
        return fail(err, ERR_INVALID,
                    "expected a signal of at least %" PRId64 " samples, got %" PRId64, length,
                    dims[1]);
    n->out[0]->shape = (struct shape){
        4, {dims[0], (dims[1] - length) / step + 1, onesided ? length / 2 + 1 : length, 2}};
    return true;
}

struct stft_job {
    const struct node *node;
    const double *window; /* or NULL */
    struct fft fft;
};

static void transform_frame(const void *context, int64_t frame, void *scratch)
{
    const struct stft_job *job = context;
    const struct tensor x = stft_signal(job->node);
    const struct tensor *y = job->node->out[0];
    const int64_t *dims = y->shape.dims;
    const int64_t start = frame / dims[1] * x.shape.dims[1] +
                          frame % dims[1] * integer_input(job->node, STFT_STEP, 0);
    struct phasor *values = scratch;
    const int64_t length = job->fft.length;
    read_signal((struct signal){&x, start, 1, length}, values);
    FOR_EACH_POLLED (i, job->window ? length : 0) {
        values[i].re *= job->window[i]; /* NOLINT(clang-analyzer-core.uninitialized.Assign) */
        values[i].im *= job->window[i];
    }
    fft_run(&job->fft, values);
    write_signal((struct signal){y, frame * dims[2], 1, dims[2]}, values, 1);
}

static bool stft_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct node *n = &d->node;
    double *scratch = (double *)d->scratch + transform_scratch(frame_length(n)) / sizeof(double);
    struct stft_job job = {
        n, operands_decode(&scratch, node_input(n, STFT_WINDOW)), {frame_length(n)}};
    run_transforms(d, &job.fft, shape_span(&n->out[0]->shape, 0, 2), transform_frame, &job);
    return true;
}

static size_t stft_scratch(const struct node *n)
{
    return transform_scratch(frame_length(n)) + operands_size(input_count(n, STFT_WINDOW));
}

static double stft_flops(const struct node *n)
{
    return (double)shape_span(&n->out[0]->shape, 0, 2) * fft_flops(frame_length(n));
}

const struct op op_stft = {
    .name = "STFT",
    .min_inputs = 2,
    .max_inputs = 4,
    .types = TYPES_FLOAT,
    .value_inputs = INPUT_BIT(STFT_STEP) | INPUT_BIT(STFT_LENGTH),
    .attrs = ATTRS({"onesided", ATTR_INT}),
    .check = stft_check,
    .infer = stft_infer,
    .reference = stft_reference,
    .scratch = stft_scratch,
    .row_axis = rows_of_first_input,
    .flops = stft_flops,
};

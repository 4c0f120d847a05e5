/* Softmax of quantised bytes. The float kernel gives an estimate, and a result near a
 * rounding tie is computed again exactly. An element is a whole number of steps below its row's
 * largest, so that takes only 256 exponentials, which are the reference's own. */
#include <math.h>

#include "ops/movement/operands.h"
#include "ops/tensor/codec.h"
#include "ops/tuned/integer/family.h"
#include "ops/tuned/tiling.h"

enum {
    ENTRIES = 256,
    LONGEST_RUNNING_SUM = 64, /* in each lane of the float kernel */
    CHUNK = 4096,             /* elements that wait in the first-level cache between the steps */
    LONGEST_ROW = 1 << 18,    /* that can be estimated, or transposed, in a tile's scratch */
};

struct softmax {
    const struct kernels *kernels;
    double exponentials[ENTRIES];
    struct around shape;
    size_t chunk_rows, chunks, tiles; /* along an inner axis, no chunk spans two outer indices */
    bool estimates;
    struct estimates_job rounding;
    uint8_t flip; /* makes signed bytes sort as unsigned ones */
};

struct integer_softmax_call {
    const struct softmax *softmax;
    const struct tensor *input, *output;
};

struct integer_softmax_work {
    float reals[LONGEST_ROW];
    uint32_t doubtful[LONGEST_ROW];
    uint8_t input[LONGEST_ROW], output[LONGEST_ROW]; /* the rows, along an inner axis */
};
_Static_assert(sizeof(struct integer_softmax_work) <= TILE_SCRATCH_BYTES, "the rows must fit");

/* What the results of a row share. */
struct exact_row {
    int largest;
    double sum;
};

static struct exact_row measure_row(const struct softmax *softmax, const uint8_t *row)
{
    struct exact_row exact = {0};
    FOR_EACH_POLLED (i, softmax->shape.size)
        exact.largest = MAX(exact.largest, row[i] ^ softmax->flip);
    FOR_EACH_POLLED (i, softmax->shape.size)
        exact.sum += softmax->exponentials[exact.largest - (row[i] ^ softmax->flip)];
    return exact;
}

static float exact_result(const struct softmax *softmax, struct exact_row row, uint8_t input)
{
    return (float)(softmax->exponentials[row.largest - (input ^ softmax->flip)] / row.sum);
}

static void run_exactly(const struct softmax *softmax, const uint8_t *row,
                        const struct tensor *output, size_t start, float *reals)
{
    const size_t length = softmax->shape.size;
    const struct exact_row exact = measure_row(softmax, row);
    for (size_t first = 0; first < length; first += CHUNK) {
        const size_t count = MIN(CHUNK, length - first);
        for (size_t i = 0; i < count; i++)
            reals[i] = exact_result(softmax, exact, row[first + i]);
        encode_floats(softmax->kernels, output, start + first, count, reals);
        checkpoint_poll((int64_t)count);
    }
}

/* `to` is where the output's elements go. */
static void run_rows(const struct integer_softmax_call *call, const uint8_t *input, size_t rows,
                     void *to, struct integer_softmax_work *work)
{
    const struct softmax *softmax = call->softmax;
    const size_t length = softmax->shape.size;
    const struct tensor output = {call->output->type, .quant = call->output->quant, .data = to};
    if (!softmax->estimates) {
        for (size_t row = 0; row < rows; row++)
            run_exactly(softmax, input + row * length, &output, row * length, work->reals);
        return;
    }
    size_t doubtful;
    struct estimates_job job = softmax->rounding;
    job.input = work->reals;
    job.count = rows * length;
    job.output = to;
    job.doubtful = work->doubtful;
    job.doubtful_count = &doubtful;
    decode_bytes(softmax->kernels, call->input, input, job.count, work->reals);
    softmax->kernels->softmax(&(struct rows_job){work->reals, work->reals, rows, length});
    softmax->kernels->round_estimates(&job);
    struct exact_row exact = {0};
    for (size_t i = 0; i < doubtful; i++) {
        const size_t start = work->doubtful[i] / length * length;
        if (i == 0 || work->doubtful[i - 1] < start)
            exact = measure_row(softmax, input + start);
        tensor_set(&output, work->doubtful[i],
                   exact_result(softmax, exact, input[work->doubtful[i]]));
    }
}

static void run_tile(const void *context, size_t tile, void *scratch)
{
    const struct integer_softmax_call *call = context;
    const struct softmax *softmax = call->softmax;
    const size_t length = softmax->shape.size;
    const size_t inner = softmax->shape.inner;
    const size_t adjacent = inner > 1 ? inner : (size_t)softmax->shape.outer;
    const size_t adjacent_chunks = divide_up(adjacent, softmax->chunk_rows);
    const struct range chunks = range_part(softmax->chunks, softmax->tiles, tile);
    struct integer_softmax_work *work = scratch;
    for (size_t chunk = chunks.first; chunk < chunks.end; chunk++) {
        const size_t first = chunk % adjacent_chunks * softmax->chunk_rows;
        const size_t rows = MIN(softmax->chunk_rows, adjacent - first);
        const size_t at =
            inner > 1 ? chunk / adjacent_chunks * length * inner + first : first * length;
        const uint8_t *input = (const uint8_t *)call->input->data + at;
        char *output = (char *)call->output->data + at * dtype_size(call->output->type);
        if (inner == 1) {
            run_rows(call, input, rows, output, work);
            continue;
        }
        softmax->kernels->transpose_8(
            &(struct transpose_job){input, work->input, length, rows, inner, length});
        run_rows(call, work->input, rows, work->output, work);
        softmax->kernels->transpose_8(
            &(struct transpose_job){work->output, output, rows, length, length, inner});
    }
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct integer_softmax_call call = {state, d->node.in[0], d->node.out[0]};
    team_run(d->team, call.softmax->tiles, run_tile, &call);
    return true;
}

static struct around shape_of(const struct node *n)
{
    return around_axis(&n->in[0]->shape, axis_of(n, -1));
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    const struct tensor *input = n->in[0];
    const struct around shape = shape_of(n);
    struct softmax softmax = {
        .kernels = kernels,
        .shape = shape,
        .chunk_rows =
            MAX(CHUNK / shape.size, shape.inner > 1 ? MIN(16, LONGEST_ROW / shape.size) : 1),
        .estimates =
            has_ordinary_bytes(input) && has_ordinary_bytes(n->out[0]) && shape.size <= LONGEST_ROW,
        .rounding = estimates_for(n->out[0], 1),
        .flip = input->type == DT_I8 ? 0x80 : 0,
    };
    /* In roundings: those of the exponents, of the longest running sum, and of all the rest. */
    const size_t running = MIN(divide_up(shape.size, kernels->panel_width), LONGEST_RUNNING_SUM);
    softmax.rounding.relative_doubt =
        0x1p-24F * (4 * UINT8_MAX * scale_of(input) + (float)running + 28);
    softmax.chunks = shape.inner > 1 ? shape.outer * divide_up(shape.inner, softmax.chunk_rows)
                                     : divide_up(shape.outer, softmax.chunk_rows);
    for (int steps = 0; steps < ENTRIES; steps++)
        softmax.exponentials[steps] = exp((double)-steps * scale_of(input));
    softmax.tiles = tiles_for((double)tensor_count(input) * 4 * ELEMENT_WORK, preparation->threads,
                              softmax.chunks);
    workload->kernel = "integer_softmax";
    return set_run(preparation, workload, run, &softmax, sizeof softmax, err);
}

static const char *declines(const struct node *n)
{
    const struct around shape = shape_of(n);
    if (dtype_size(n->in[0]->type) != 1)
        return "the tuned kernel takes quantised tensors only in 8 bits";
    if (shape.inner > 1 && (shape.size > LONGEST_ROW || dtype_size(n->out[0]->type) != 1))
        return "along an inner axis, the tuned kernel gives only bytes, and the axis must be short";
    const char *reason = unless_centrable(n->in[0]);
    return reason ? reason : unless_encodable(n->out[0]);
}

const struct family family_integer_softmax = {declines, prepare, OPS(&op_softmax)};

#include "ops/tuned/gemm/bf16.h"

#include <assert.h>
#include <string.h>

#include "ops/tensor/half.h"
#include "ops/tuned/isa/isa.h"
#include "ops/tuned/tiling.h"

enum {
    MOST_INPUTS = 16,
    CHUNK = 256, /* of the depth, transposed at once */
    WIDEST_PANEL = 32,
};

static size_t row_length(const struct tensor *tensor)
{
    return tensor->shape.rank ? (size_t)tensor->shape.dims[tensor->shape.rank - 1] : 1;
}

const char *unless_bf16(const struct node *n, uint32_t exempt, uint32_t in_bf16, bool out_bf16)
{
    if (!isa_best()->gemm_pairs)
        return "the processor does not multiply bf16";
    if (n->input_count > MOST_INPUTS || n->output_count > 1)
        return "there are too many tensors";
    for (int i = 0; i < n->input_count; i++)
        if (n->in[i] && n->in[i]->type == DT_BF16 && tensor_count(n->in[i]) > 0)
            exempt |= in_bf16 & INPUT_BIT(i);
    struct tensor output = *n->out[0];
    /* An activation works on floats in a buffer, whose rows are not spaced as a residual's are. */
    if (output.type == DT_BF16 && out_bf16 && row_length(&output) % 2 == 0 &&
        !(n->epilogue.residual && n->epilogue.activation))
        output.type = DT_F32;
    struct node wide = *n;
    wide.rounded_inputs = 0;
    wide.out = &(struct tensor *){&output};
    return unless_fp32(&wide, exempt);
}

struct rounding {
    struct workload inner;
    rounding_kernel *kernel;
    size_t count;                  /* elements */
    size_t length, rounded_length; /* of a row, in floats and once rounded */
    size_t tiles, copy_at;
};

struct rounding_call {
    const struct rounding *rounding;
    const float *input;
    float *copy;
};

/* Where rows need no padding they are short, and the last of them may be incomplete. */
static void round_tile(const void *context, size_t tile, void *scratch)
{
    (void)scratch;
    const struct rounding_call *call = context;
    const struct rounding *rounding = call->rounding;
    const size_t length = rounding->length;
    const struct range part = range_part_in_units(rounding->count, length, rounding->tiles, tile);
    struct rounding_job job = {
        .input = call->input + part.first,
        .output = call->copy + part.first / length * rounding->rounded_length,
        .rows = (part.end - part.first) / length,
        .count = length,
        .input_step = length,
        .output_step = rounding->rounded_length,
    };
    rounding->kernel(&job);
    job.input = call->input + part.first + job.rows * length;
    job.output += job.rows * job.output_step;
    job.count = (part.end - part.first) % length;
    job.rows = 1;
    rounding->kernel(&job);
}

static bool run_rounded(const void *state, const struct descriptor *d, struct error *err)
{
    const struct rounding *rounding = state;
    struct tensor copy = *d->node.in[0];
    const struct rounding_call call = {rounding, copy.data,
                                       (float *)d->scratch + rounding->copy_at / sizeof(float)};
    team_run(d->team, rounding->tiles, round_tile, &call);
    copy.data = call.copy;
    struct tensor *inputs[MOST_INPUTS] = {&copy};
    for (int i = 1; i < d->node.input_count; i++)
        inputs[i] = d->node.in[i];
    struct descriptor inner = *d;
    inner.node.in = inputs;
    return rounding->inner.run(rounding->inner.state, &inner, err);
}

bool round_input_first(const struct kernels *kernels, bool paired, struct preparation *preparation,
                       const struct node *n, struct workload *workload, struct error *err)
{
    const struct tensor *input = n->in[0];
    if (input->type == DT_BF16)
        return true;
    struct rounding rounding = {
        .inner = *workload,
        .kernel = paired ? kernels->pair_rows : kernels->round_rows,
        .count = tensor_count(input),
        .length = paired && row_length(input) % 2 ? row_length(input) : CHUNK,
    };
    rounding.rounded_length = paired ? divide_up(rounding.length, 2) : rounding.length;
    const size_t rows = divide_up(rounding.count, rounding.length);
    rounding.tiles = tiles_for((double)rounding.count * ELEMENT_WORK, preparation->threads, rows);
    rounding.copy_at = reserve_scratch(workload, rows * rounding.rounded_length * sizeof(float));
    return set_run(preparation, workload, run_rounded, &rounding, sizeof rounding, err);
}

/* Copies `count` elements of each column, from `first` on, as a row of pairs. */
static void pair_columns(const struct kernels *kernels, const struct matrix *matrix, size_t first,
                         size_t count, uint16_t rows[][CHUNK])
{
    const float *floats = (const float *)matrix->data;
    const uint16_t *halves = (const uint16_t *)matrix->data;
    const size_t step = matrix->depth_step;
    if (matrix->type == DT_F32 && step == 1) {
        kernels->pair_rows(&(struct rounding_job){floats + first, (void *)rows, matrix->columns,
                                                  count, matrix->column_step, CHUNK / 2});
        return;
    }
    for (size_t column = 0; column < matrix->columns; column++) {
        const size_t start = column * matrix->column_step + first * step;
        if (matrix->type == DT_F32)
            for (size_t k = 0; k < count; k++)
                rows[column][k] = bf16_from_float(floats[start + k * step]);
        else
            for (size_t k = 0; k < count; k++)
                rows[column][k] = halves[start + k * step];
        if (count % 2)
            rows[column][count] = 0;
    }
}

void pack_pairs(const struct kernels *kernels, const struct matrix *matrix, float *panel)
{
    const size_t width = kernels->panel_width;
    assert(width <= WIDEST_PANEL);
    for (size_t first = 0; first < matrix->depth; first += CHUNK, panel += CHUNK / 2 * width) {
        const size_t count = MIN(matrix->depth - first, (size_t)CHUNK);
        const size_t pairs = divide_up(count, 2);
        if (matrix->columns < width)
            memset(panel, 0, pairs * width * sizeof *panel);
        if (matrix->column_step == 1) {
            rounding_kernel *zip =
                matrix->type == DT_F32 ? kernels->zip_rows : kernels->zip_bf16_rows;
            const size_t skipped = first * matrix->depth_step * dtype_size(matrix->type);
            zip(&(struct rounding_job){(const char *)matrix->data + skipped, panel, count,
                                       matrix->columns, matrix->depth_step, width});
        } else if (rows_are_pairs(matrix->data, matrix->type, matrix->depth, matrix->column_step) &&
                   matrix->depth_step == 1) {
            kernels->transpose(&(struct transpose_job){(const uint16_t *)matrix->data + first,
                                                       panel, matrix->columns, pairs,
                                                       matrix->column_step / 2, width});
        } else {
            _Alignas(CACHE_LINE) uint16_t rows[WIDEST_PANEL][CHUNK];
            pair_columns(kernels, matrix, first, count, rows);
            kernels->transpose(
                &(struct transpose_job){rows, panel, matrix->columns, pairs, CHUNK / 2, width});
        }
        poll_products(count * width * ELEMENT_WORK);
    }
}

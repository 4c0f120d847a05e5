/* QuantizeRows. */
#include "ops/quant/rows.h"
#include "ops/tuned/family.h"
#include "ops/tuned/tiling.h"

/* A tile holds whole rows and does not poll. No integer product sums more terms than this. */
enum { LONGEST_ROW = 1 << 16 };

struct tuned_quantize_rows {
    const struct kernels *kernels;
    size_t rows, length, tiles;
};

struct quantize_rows_call {
    const struct tuned_quantize_rows *state;
    const struct node *node;
};

static void run_tile(const void *context, size_t tile, void *scratch)
{
    (void)scratch;
    const struct quantize_rows_call *call = context;
    const struct tuned_quantize_rows *state = call->state;
    const struct node *n = call->node;
    const struct range rows = range_part(state->rows, state->tiles, tile);
    state->kernels->quantize_rows(&(struct quantize_rows_job){
        .input = input_floats(n, 0) + rows.first * state->length,
        .output = (uint8_t *)n->out[ROW_VALUES]->data + rows.first * state->length,
        .scales = (float *)n->out[ROW_SCALES]->data + rows.first,
        .zero_points = (uint8_t *)n->out[ROW_ZERO_POINTS]->data + rows.first,
        .rows = rows.end - rows.first,
        .length = state->length,
    });
}

static bool run(const void *opaque, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct quantize_rows_call call = {opaque, &d->node};
    team_run(d->team, call.state->tiles, run_tile, &call);
    return true;
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    const size_t count = tensor_count(n->in[0]);
    const size_t rows = tensor_count(n->out[ROW_SCALES]);
    const struct tuned_quantize_rows state = {
        kernels, rows, count / rows,
        tiles_for((double)count * ELEMENT_WORK, preparation->threads, rows)};
    workload->kernel = "quantize_rows";
    return set_run(preparation, workload, run, &state, sizeof state, err);
}

static const char *declines(const struct node *n)
{
    const struct tensor *input = n->in[0];
    if (input->type != DT_F32)
        return "the tuned kernel takes only FP32";
    if (tensor_count(input) == 0)
        return "a tensor is empty";
    return input->shape.dims[input->shape.rank - 1] > LONGEST_ROW ? "the rows are too long" : NULL;
}

const struct family family_quantize_rows = {declines, prepare, OPS(&op_quantize_rows)};

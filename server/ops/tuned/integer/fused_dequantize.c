/* FusedDequantize, a chunk at a time, so that the floats between its steps stay in the cache. */
#include "ops/tuned/elementwise/activation.h"
#include "ops/tuned/integer/family.h"

enum { CHUNK = 2048 };

struct fused_dequantize {
    const struct kernels *kernels;
    struct activation activation;
    size_t count, length; /* a chunk is some whole rows of this length, or a part of one */
    size_t tiles;
};

struct fused_dequantize_call {
    const struct fused_dequantize *state;
    const struct node *node;
};

static void run_chunk(const struct fused_dequantize_call *call, size_t start, size_t rows,
                      size_t count, float *scratch)
{
    static const float nothing = -0.0F; /* adding it does not even change a zero's sign */
    const struct fused_dequantize *state = call->state;
    const struct tensor *input = call->node->in[0];
    const struct tensor *output = call->node->out[0];
    const struct kernel_epilogue all = epilogue_of(call->node);
    struct kernel_epilogue rest = epilogue_at(all, 0, start);
    rest.bias = NULL;
    float *reals = output->quant ? scratch : (float *)output->data + start;
    decode_bytes(state->kernels, input, (const uint8_t *)input->data + start, rows * count,
                 scratch);
    state->kernels->add(&(struct binary_job){
        .a = {scratch, true, count},
        .b = {all.bias ? all.bias + start % state->length : &nothing, all.bias != NULL},
        .rows = rows,
        .count = count,
        .output = reals,
        .epilogue = rest,
    });
    activation_run(&state->activation, reals, 1, rows * count, rows * count);
    if (output->quant)
        encode_floats(state->kernels, output, start, rows * count, reals);
}

static void run_tile(const void *context, size_t tile, void *scratch)
{
    const struct fused_dequantize_call *call = context;
    const size_t length = call->state->length;
    const struct range part = range_part_in_units(
        call->state->count, length <= CHUNK ? length : CACHE_LINE, call->state->tiles, tile);
    for (size_t start = part.first; start < part.end;) {
        const size_t most = MIN(CHUNK, part.end - start);
        const size_t count = MIN(most, length - start % length);
        const size_t rows = count == length ? most / length : 1;
        run_chunk(call, start, rows, count, scratch);
        start += rows * count;
    }
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct fused_dequantize_call call = {state, &d->node};
    team_run(d->team, call.state->tiles, run_tile, &call);
    return true;
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    struct fused_dequantize state = {kernels, activation_of(kernels, n), tensor_count(n->out[0])};
    state.length = n->epilogue.bias ? (size_t)tensor_count(n->in[n->epilogue.bias]) : state.count;
    state.tiles = tiles_for((double)state.count * (state.activation.kernel ? 4 : 1) * ELEMENT_WORK,
                            preparation->threads, divide_up(state.count, CHUNK));
    workload->kernel = "fused_dequantize";
    return set_run(preparation, workload, run, &state, sizeof state, err);
}

static const char *declines(const struct node *n)
{
    if (!has_ordinary_bytes(n->in[0]))
        return "the tuned kernel takes bytes with one scale";
    for (int i = 1; i < n->input_count; i++)
        if (n->in[i] && n->in[i]->type != DT_F32)
            return "the tuned kernel adds only FP32";
    return unless_encodable(n->out[0]);
}

const struct family family_integer_fused_dequantize = {declines, prepare,
                                                       OPS(&op_fused_dequantize)};

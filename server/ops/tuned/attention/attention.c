/* Plans FusedAttention, and Attention without a cache of its own. */
#include "ops/nn/heads.h"
#include "ops/tuned/attention/attention_run.h"
#include "ops/tuned/gemm/bf16.h"
#include "ops/tuned/tiling.h"

enum {
    /* A block of queries has at most so many bytes of scores, and so many tiles. */
    SCORE_BYTES = 128 << 10,
    BLOCK_TILES = 8,
    MOST_PAIRED_SIZE = 1 << 13, /* so that a block's queries fit beside its scores */
    OPERANDS = INPUT_BIT(FUSED_Q) | INPUT_BIT(FUSED_K) | INPUT_BIT(FUSED_V),
};

static struct strided strides_of(const struct heads *heads)
{
    return (struct strided){
        0,
        {heads_index(heads, 1, 0, 0), heads_index(heads, 0, 1, 0), heads_index(heads, 0, 0, 1), 1}};
}

static bool read_standard(const struct node *n, int64_t past, struct tuned_attention *s,
                          struct error *err)
{
    struct heads q, k, v;
    if (!heads_resolve(n, FUSED_Q, "Q", "q_num_heads", &q, err) ||
        !heads_resolve(n, FUSED_K, "K", "kv_num_heads", &k, err) ||
        !heads_resolve(n, FUSED_V, "V", "kv_num_heads", &v, err))
        return false;
    struct heads y = q;
    y.size = v.size;
    s->form = (struct attention_form){
        q.batch,
        q.count,
        q.tokens,
        k.tokens,
        q.size,
        v.size,
        .strides = {strides_of(&q), strides_of(&k), strides_of(&v), [FUSED_Y] = strides_of(&y)},
        .scale = attr_float(n, "scale", 1 / sqrtf((float)q.size)),
        .fill = -INFINITY,
    };
    s->sharing = q.count / k.count;
    s->window = attention_window_of(n, q.tokens, k.tokens, past);
    s->softcap = attr_float(n, "softcap", 0);
    s->has_sinks = node_input(n, ATTENTION_SINKS) != NULL;
    s->zero_if_masked = true;
    const struct tensor *mask = node_input(n, ATTENTION_MASK);
    if (mask) {
        const bool is_boolean = mask->type == DT_BOOL;
        *(is_boolean ? &s->mask_input : &s->bias_input) = ATTENTION_MASK;
        s->mask_width = mask->shape.dims[mask->shape.rank - 1];
        s->form.strides[is_boolean ? FUSED_MASK : FUSED_BIAS] = strided_broadcast(&mask->shape);
    }
    return true;
}

bool attention_prepare(const struct kernels *kernels, struct preparation *preparation,
                       const struct node *n, int64_t past, struct workload *workload,
                       struct error *err)
{
    struct tuned_attention s = {kernels, .sharing = 1, .mask_width = INT64_MAX,
                                .paired = runs_in_bf16(n)};
    const struct attention_form *form = &s.form;
    if (n->op == &op_fused_attention) {
        s.form = attention_form_read(n);
        s.window = (struct attention_window){form->queries, form->keys, .left = -1, .right = -1};
        s.mask_input = node_input(n, FUSED_MASK) ? FUSED_MASK : 0;
        s.bias_input = node_input(n, FUSED_BIAS) ? FUSED_BIAS : 0;
    } else if (!read_standard(n, past, &s, err)) {
        return false;
    }
    s.key_floats = round_up(form->keys, kernels->panel_width) * room_for(&s, form->size);
    s.head_floats =
        s.key_floats + round_up(form->value_size, kernels->panel_width) * room_for(&s, form->keys);
    s.score_step = round_up(form->keys + s.has_sinks, kernels->panel_width);
    /* An odd number of cache lines keeps the rows out of each other's cache sets. */
    s.score_step |= CACHE_LINE / sizeof(float);
    const size_t tile_rows = tile_height(kernels, form->value_size);
    const size_t fitting_tiles = SCORE_BYTES / sizeof(float) / s.score_step / tile_rows;
    const size_t block_rows = MAX(MIN(fitting_tiles, BLOCK_TILES), 1) * tile_rows;
    s.head_blocks = divide_up(form->queries, block_rows);
    s.score_floats = round_up(block_rows * s.score_step, CACHE_LINE);
    s.query_floats = s.paired ? round_up(block_rows * room_for(&s, form->size), CACHE_LINE) : 0;
    s.tiles = long_tiles_for(node_flops(n), preparation->threads, block_count(&s));
    /* Packing in the tile saves a barrier and a trip between caches, if few tiles share a head. */
    const size_t heads = form->batch * key_heads(&s);
    if (s.tiles > 2 * heads ||
        (s.score_floats + s.query_floats + s.head_floats) * sizeof(float) > TILE_SCRATCH_BYTES) {
        s.packing_tiles = long_tiles_for((double)(heads * s.head_floats) * ELEMENT_WORK,
                                         preparation->threads, heads);
        workload->scratch = heads * s.head_floats * sizeof(float);
    }
    workload->kernel = s.paired ? "attention_bf16" : "attention";
    return set_run(preparation, workload, attention_run, &s, sizeof s, err);
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    return attention_prepare(kernels, preparation, n, 0, workload, err);
}

static bool writes_whole_pairs(const struct node *n)
{
    if (n->op != &op_fused_attention)
        return false;
    const struct attention_form form = attention_form_read(n);
    const struct strided *y = &form.strides[FUSED_Y];
    return (form.value_size | y->offset | y->steps[AT_BATCH] | y->steps[AT_HEAD] |
            y->steps[AT_ROW]) %
               2 ==
           0;
}

static const char *unless_types_fit(const struct node *n, uint32_t exempt)
{
    if (!runs_in_bf16(n))
        return unless_fp32(n, exempt);
    const struct shape *queries = &n->in[FUSED_Q]->shape;
    const int64_t size = n->op == &op_fused_attention ? attention_form_read(n).size
                                                      : queries->dims[queries->rank - 1];
    if (size > MOST_PAIRED_SIZE || n->rounded_inputs != OPERANDS)
        return "the bf16 kernel takes no such queries";
    return unless_bf16(n, exempt, OPERANDS, writes_whole_pairs(n));
}

static const char *declines(const struct node *n)
{
    if (n->op == &op_fused_attention)
        return unless_types_fit(n, INPUT_BIT(FUSED_MASK));
    if (n->output_count > 1 || node_input(n, ATTENTION_PAST_KEY))
        return "the tuned kernel gives no scores, and keeps its cache in FP32";
    if (node_input(n, ATTENTION_SINKS) && runs_in_bf16(n))
        return "the bf16 kernel takes no sinks";
    const int64_t keys = n->in[FUSED_K]->shape.dims[n->in[FUSED_K]->shape.rank - 2];
    if (keys > FUSED_MOST_LENGTH)
        return "there are too many keys";
    const struct tensor *mask = node_input(n, ATTENTION_MASK);
    if (mask && (mask->shape.rank == 0 || mask->shape.dims[mask->shape.rank - 1] < MIN(keys, 2)))
        return "the mask is the same for all keys";
    const uint32_t boolean_mask = mask && mask->type == DT_BOOL ? INPUT_BIT(ATTENTION_MASK) : 0;
    return unless_types_fit(n, boolean_mask | INPUT_BIT(ATTENTION_VALID_KEYS));
}

const struct family family_attention = {declines, prepare, OPS(&op_attention, &op_fused_attention)};

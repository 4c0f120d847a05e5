/* ONNX Runtime's attention operators and RotaryEmbedding. Each becomes the standard's operator,
 * with the projections, masks and caches around it as layers of their own. */
#include <math.h>
#include <string.h>

#include "import/onnx/ort.h"
#include "ops/nn/attention.h"

enum { Q, K, V, MOST_SETTINGS = 8 };
enum { OUT_Y, OUT_KEY, OUT_VALUE, OUT_SCORES };

/* The axis of the tokens, whether heads have an axis of their own or not. */
enum { TOKENS = -2 };

/* One layer of the standard's Attention, as it is put together. */
struct attention_layer {
    struct slot *in[ATTENTION_INPUTS], *out[OUT_SCORES + 1];
    struct attr settings[MOST_SETTINGS];
    int setting_count;
};

static void add_setting(struct attention_layer *layer, struct attr setting)
{
    layer->settings[layer->setting_count++] = setting;
}

static struct attention_layer begin_attention(struct layer_draft *draft, int64_t heads,
                                              int64_t key_heads)
{
    struct attention_layer layer = {0};
    add_setting(&layer, int_attr("q_num_heads", heads));
    add_setting(&layer, int_attr("kv_num_heads", key_heads));
    const float scale = draft_take_float(draft, "scale", 0);
    if (scale != 0)
        add_setting(&layer, float_attr("scale", scale));
    return layer;
}

static void emit_attention(struct emitter *e, struct attention_layer *layer, int output_count)
{
    struct layer_draft draft = {.inputs = layer->in,
                                .input_count = ATTENTION_INPUTS,
                                .attrs = layer->settings,
                                .attr_count = layer->setting_count,
                                .outputs = layer->out,
                                .output_count = output_count};
    emit_draft_as(e, &draft, &op_attention);
}

/* The standard would take a bias that is too narrow to hide the remaining keys. This view fails. */
static struct slot *checked_bias(struct emitter *e, struct slot *bias, struct slot *keys)
{
    struct slot *shape = emit_concat(e, OPERANDS(emit_ints(e, ORDER(0, 0, 0)), keys), 0);
    return emit(e, "Reshape", OPERANDS(bias, shape));
}

/* The masking that Attention and MultiHeadAttention share. The layer has its other inputs. */
static void add_masks(struct emitter *e, struct layer_draft *draft, struct attention_layer *layer,
                      struct slot *mask, struct slot *bias)
{
    const float fill = draft_take_float(draft, "mask_filter_value", -10000);
    if (draft_take_int(draft, "unidirectional", 0) == 1) {
        add_setting(layer, int_attr("is_causal", 1));
        add_setting(layer, string_attr("query_positions", "last_at_end"));
    }
    if (!mask && !bias)
        return;
    struct slot *keys = emit_size(e, layer->in[K], TOKENS), *past = layer->in[ATTENTION_PAST_KEY];
    if (past)
        keys = emit_plus(e, keys, emit_size(e, past, TOKENS));
    if (bias)
        bias = checked_bias(e, bias, keys);
    if (mask) {
        mask = emit_internal(e, &op_padding_mask, OPERANDS(mask, layer->in[Q], keys),
                             SETTINGS(float_attr("fill", fill)));
        bias = emit_plus(e, mask, bias ? emit_cast(e, bias, DT_F32) : NULL);
    }
    layer->in[ATTENTION_MASK] = bias;
}

static struct slot *item_of(struct emitter *e, struct slot *x, int64_t axis, int index)
{
    return emit_with(e, "Gather", OPERANDS(x, emit_scalar(e, DT_I64, index)),
                     SETTINGS(int_attr("axis", axis)));
}

/* Cuts the last axis in these proportions. */
static void split_in_three(struct emitter *e, struct slot *x, const int64_t shares[3],
                           struct slot **parts)
{
    struct slot *all = emit_one_int(e, shares[0] + shares[1] + shares[2]);
    struct slot *unit = emit(e, "Div", OPERANDS(emit_size(e, x, -1), all));
    emit_split(e, x, emit(e, "Mul", OPERANDS(unit, emit_ints(e, shares, 3))), parts, 3);
}

static struct slot *rotated(struct emitter *e, struct slot *x, struct slot *const tables[2],
                            struct slot *positions, int64_t heads, bool interleaved)
{
    return emit_with(e, "RotaryEmbedding", OPERANDS(x, tables[0], tables[1], positions),
                     SETTINGS(int_attr("num_heads", heads), int_attr("interleaved", interleaved),
                              int_attr("sized_by_cache", 1)));
}

/* Attention has no tables for its rotation, which is GPT-NeoX's: pair i of the token at position p
 * turns by p / 10000^(i / pairs). Those made here hold just the new tokens. */
static void rotate_as_neox(struct emitter *e, struct attention_layer *layer, int64_t heads,
                           int64_t rotated_size)
{
    struct slot *size =
        rotated_size
            ? emit_one_int(e, rotated_size)
            : emit(e, "Div", OPERANDS(emit_size(e, layer->in[Q], -1), emit_one_int(e, heads)));
    struct slot *pairs = emit(e, "Div", OPERANDS(size, emit_one_int(e, 2)));
    pairs = emit(e, "Min", OPERANDS(pairs, emit_size(e, layer->in[Q], -1)));
    struct slot *shares =
        emit(e, "Div",
             OPERANDS(emit_cast(e, emit_count_up(e, pairs), DT_F32), emit_cast(e, pairs, DT_F32)));
    struct slot *periods = emit(e, "Pow", OPERANDS(emit_scalar(e, DT_F32, 10000), shares));
    struct slot *tokens = emit_count_up(e, emit_size(e, layer->in[Q], TOKENS));
    struct slot *past = layer->in[ATTENTION_PAST_KEY];
    struct slot *positions = emit_plus(e, tokens, past ? emit_size(e, past, TOKENS) : NULL);
    positions = emit(e, "Unsqueeze", OPERANDS(emit_cast(e, positions, DT_F32), emit_one_int(e, 1)));
    struct slot *angles = emit(e, "Div", OPERANDS(positions, periods));
    struct slot *tables[] = {emit(e, "Cos", OPERANDS(angles)), emit(e, "Sin", OPERANDS(angles))};
    for (int i = Q; i <= K; i++)
        layer->in[i] = rotated(e, layer->in[i], tables, tokens, heads, false);
}

/* The inputs of Attention and QAttention, after their projection. The past and the present hold the
 * keys and then the values, along a first axis of 2. */
struct self_attention {
    struct slot *projected, *mask, *past, *bias;
};

static void lower_self_attention(struct emitter *e, struct layer_draft *draft,
                                 struct self_attention in)
{
    const int64_t heads = take_count(e, draft, "num_heads");
    struct attention_layer layer = begin_attention(draft, heads, heads);
    struct attr sizes;
    if (draft_take(draft, "qkv_hidden_sizes", ATTR_INTS, &sizes) && sizes.count > 0)
        emit_split(e, in.projected, emit_ints(e, sizes.ints, sizes.count), layer.in, 3);
    else
        split_in_three(e, in.projected, (const int64_t[]){1, 1, 1}, layer.in);
    for (int i = 0; in.past && i < 2; i++)
        layer.in[ATTENTION_PAST_KEY + i] = item_of(e, in.past, 0, i);
    refuse_unless_int(e, draft, "past_present_share_buffer", 0);
    const int64_t rotated_size = draft_take_int(draft, "rotary_embedding_dim", 0);
    if (draft_take_int(draft, "do_rotary", 0) == 1)
        rotate_as_neox(e, &layer, heads, rotated_size);
    add_masks(e, draft, &layer, in.mask, in.bias);

    const bool has_present = draft_wants(draft, 1);
    emit_attention(e, &layer, has_present ? OUT_VALUE + 1 : 1);
    draft->outputs[0] = layer.out[OUT_Y];
    if (!has_present)
        return;
    struct slot *first_axis = emit_one_int(e, 0);
    struct slot *keys = emit(e, "Unsqueeze", OPERANDS(layer.out[OUT_KEY], first_axis));
    struct slot *values = emit(e, "Unsqueeze", OPERANDS(layer.out[OUT_VALUE], first_axis));
    draft->outputs[1] = emit_concat(e, OPERANDS(keys, values), 0);
}

static void lower_attention(struct emitter *e, struct layer_draft *draft)
{
    enum { INPUT, WEIGHTS, BIAS, MASK, PAST, SCORE_BIAS, PAST_LENGTH };
    refuse_input(e, draft, PAST_LENGTH, "past_sequence_length");
    struct slot *product =
        emit(e, "MatMul", OPERANDS(draft->inputs[INPUT], draft->inputs[WEIGHTS]));
    const struct self_attention in = {emit_plus(e, product, draft_input(draft, BIAS)),
                                      draft_input(draft, MASK), draft_input(draft, PAST),
                                      draft_input(draft, SCORE_BIAS)};
    lower_self_attention(e, draft, in);
}

static void lower_quantised_attention(struct emitter *e, struct layer_draft *draft)
{
    enum { INPUT, WEIGHTS, BIAS, INPUT_SCALE, WEIGHT_SCALE, MASK, INPUT_ZERO, WEIGHT_ZERO, PAST };
    struct slot **given = draft->inputs;
    const struct quantised_operand x = {given[INPUT], given[INPUT_SCALE],
                                        draft_input(draft, INPUT_ZERO)};
    const struct quantised_operand weights = {given[WEIGHTS], given[WEIGHT_SCALE],
                                              draft_input(draft, WEIGHT_ZERO)};
    const struct self_attention in = {emit_scaled_product(e, x, weights, given[BIAS]),
                                      draft_input(draft, MASK), draft_input(draft, PAST)};
    lower_self_attention(e, draft, in);
}

/* One operand of a [batch, token, head, operands, size] tensor, with its heads side by side. */
static struct slot *unpacked(struct emitter *e, struct slot *packed, int index)
{
    return emit(e, "Reshape",
                OPERANDS(item_of(e, packed, 3, index), emit_ints(e, ORDER(0, 0, -1))));
}

/* The bias itself if x has rank 3. With rank 4 it is NULL, or one zero if only a plan can tell. */
static struct slot *bias_unless_split(struct emitter *e, struct slot *x, struct slot *bias)
{
    if (known_rank(x) >= 0)
        return known_rank(x) == 4 ? NULL : bias;
    struct slot *rank = emit(e, "Shape", OPERANDS(emit(e, "Shape", OPERANDS(x))));
    struct slot *is_split = emit(e, "Sub", OPERANDS(rank, emit_one_int(e, 3)));
    struct slot *count = emit_size(e, bias, 0);
    struct slot *padded = emit(e, "Pad", OPERANDS(bias, emit_ints(e, ORDER(0, 1))));
    struct slot *start = emit(e, "Mul", OPERANDS(count, is_split));
    return emit(e, "Slice", OPERANDS(padded, start, emit_plus(e, count, is_split)));
}

/* The bias is for all three operands. Keys and values that come split into heads, as from a cache,
 * have had theirs. */
static void add_biases(struct emitter *e, struct attention_layer *layer, struct slot *bias)
{
    struct slot *size = emit_size(e, layer->in[Q], -1), *parts[3];
    struct slot *rest = emit(e, "Sub", OPERANDS(emit_size(e, bias, 0), emit_plus(e, size, size)));
    emit_split(e, bias, emit_concat(e, OPERANDS(size, size, rest), 0), parts, 3);
    for (int i = Q; i <= V; i++) {
        struct slot *own = i == Q ? parts[i] : bias_unless_split(e, layer->in[i], parts[i]);
        layer->in[i] = emit_plus(e, layer->in[i], own);
    }
}

static void lower_multi_head_attention(struct emitter *e, struct layer_draft *draft)
{
    enum { BIAS = 3, MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, BEAMS };
    enum { MASKED_SCORES = 2 }; /* of qk_matmul_output_mode */
    refuse_input(e, draft, PAST_LENGTH, "past_sequence_length");
    refuse_input(e, draft, BEAMS, "cache_indirection");
    const int64_t heads = take_count(e, draft, "num_heads");
    struct attention_layer layer = begin_attention(draft, heads, heads);
    /* The last operand that is present holds those that are not. */
    const int last = draft_input(draft, V) ? V : draft_input(draft, K) ? K : Q;
    for (int i = Q; i <= V; i++)
        layer.in[i] = i < last || last == V ? required_input(e, draft, i)
                                            : unpacked(e, draft->inputs[last], i - last);
    if (draft_input(draft, BIAS))
        add_biases(e, &layer, draft->inputs[BIAS]);
    layer.in[ATTENTION_PAST_KEY] = draft_input(draft, PAST_KEY);
    layer.in[ATTENTION_PAST_VALUE] = draft_input(draft, PAST_VALUE);
    add_masks(e, draft, &layer, draft_input(draft, MASK), draft_input(draft, SCORE_BIAS));
    add_setting(&layer, int_attr("qk_matmul_output_mode", MASKED_SCORES));
    emit_attention(e, &layer, draft->output_count);
    for (int i = 0; i < draft->output_count; i++)
        draft->outputs[i] = layer.out[i];
}

enum {
    GROUPED_PAST_KEY = 3,
    GROUPED_PAST_VALUE,
    GROUPED_LAST_POSITIONS,
    GROUPED_TOTAL,
    GROUPED_COSINES,
    GROUPED_SINES,
    GROUPED_POSITIONS,
    GROUPED_BIAS,
    GROUPED_SINKS,
    GROUPED_FIRST_REFUSED,
};

static void refuse_grouped_options(struct emitter *e, struct layer_draft *draft)
{
    static const char *const inputs[] = {"k_scale", "v_scale", "q_norm_weight", "k_norm_weight",
                                         "query_seqlens"};
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        refuse_input(e, draft, GROUPED_FIRST_REFUSED + (int)i, inputs[i]);
    refuse_output(e, draft, OUT_SCORES, "output_qk");
    refuse_unless_int(e, draft, "qk_output", 0);
    refuse_unless_int(e, draft, "sliding_window_cache", 0);
    static const char *const quantisers[] = {"k_quant_type", "v_quant_type"};
    for (size_t i = 0; i < COUNT_OF(quantisers); i++) {
        const char *type = draft_take_string(draft, quantisers[i], "NONE");
        if (strcmp(type, "NONE") != 0)
            problem_add(e->problems, PROBLEM_ATTRIBUTE, "%s.%s=\"%.60s\"", draft->op, quantisers[i],
                        type);
    }
    /* These count only together with what is refused above. */
    draft_take_int(draft, "kv_cache_bit_width", 0);
    draft_take_float(draft, "qk_norm_epsilon", 0);
    draft_take_float(draft, "q_norm_epsilon", 0);
    draft_take_float(draft, "k_norm_epsilon", 0);
}

/* The tokens of x end each row's length, unless the row is shorter than they are. */
static struct slot *positions_in_rows(struct emitter *e, struct slot *x, struct slot *lengths)
{
    struct slot *count = emit_size(e, x, TOKENS), *tokens = emit_count_up(e, count);
    struct slot *ends = emit(e, "Unsqueeze", OPERANDS(lengths, emit_one_int(e, 1)));
    struct slot *from_end = emit(e, "Sub", OPERANDS(tokens, count));
    return emit(e, "Max", OPERANDS(emit_plus(e, ends, from_end), tokens));
}

/* A prompt counts on from the very first position. Later tokens each have their own. */
static struct slot *given_positions(struct emitter *e, struct slot *x, struct slot *positions,
                                    struct slot *total)
{
    struct slot *count = emit_size(e, x, TOKENS), *zero = emit_one_int(e, 0);
    struct slot *own = emit(e, "Slice", OPERANDS(positions, zero, count, emit_one_int(e, 1)));
    struct slot *list = emit(e, "Reshape", OPERANDS(positions, emit_one_int(e, -1)));
    struct slot *first = emit(e, "Gather", OPERANDS(list, zero));
    struct slot *counted = emit_plus(e, first, emit_count_up(e, count));
    struct slot *is_prompt = emit(e, "Equal", OPERANDS(emit_cast(e, total, DT_I64), count));
    return emit(e, "Where", OPERANDS(is_prompt, counted, own));
}

static void rotate_grouped(struct emitter *e, struct layer_draft *draft,
                           struct attention_layer *layer, const int64_t heads[2])
{
    const bool interleaved = draft_take_int(draft, "rotary_interleaved", 0) == 1;
    if (draft_take_int(draft, "do_rotary", 0) != 1)
        return;
    struct slot *tables[2], *given = draft_input(draft, GROUPED_POSITIONS);
    for (int i = 0; i < 2; i++)
        tables[i] = required_input(e, draft, GROUPED_COSINES + i);
    for (int i = Q; i <= K; i++) {
        struct slot *x = layer->in[i];
        struct slot *positions =
            given ? given_positions(e, x, given, required_input(e, draft, GROUPED_TOTAL))
                  : positions_in_rows(e, x, layer->in[ATTENTION_VALID_KEYS]);
        layer->in[i] = rotated(e, x, tables, positions, heads[i], interleaved);
    }
}

static void add_grouped_settings(struct emitter *e, struct layer_draft *draft,
                                 struct attention_layer *layer, int64_t heads)
{
    add_setting(layer, int_attr("is_causal", draft_take_int(draft, "causal", 1)));
    add_setting(layer, string_attr("query_positions", "right_padded"));
    add_setting(layer, float_attr("softcap", fmaxf(draft_take_float(draft, "softcap", 0), 0)));
    /* ONNX Runtime counts the query's own token as part of the window. */
    const int64_t window = draft_take_int(draft, "local_window_size", -1);
    if (window > 0)
        add_setting(layer, int_attr("left_window_size", window - 1));
    else if (window == 0)
        problem_add(e->problems, PROBLEM_ATTRIBUTE, "%s.local_window_size=0", draft->op);
    struct slot *sinks = draft_input(draft, GROUPED_SINKS);
    if (draft_take_int(draft, "smooth_softmax", 0) == 1 && !sinks)
        sinks = emit(e, "ConstantOfShape", OPERANDS(emit_one_int(e, heads)));
    layer->in[ATTENTION_SINKS] = sinks;
}

static void lower_group_query_attention(struct emitter *e, struct layer_draft *draft)
{
    refuse_grouped_options(e, draft);
    const int64_t query_heads = take_count(e, draft, "num_heads");
    const int64_t key_heads = take_count(e, draft, "kv_num_heads");
    const int64_t heads[] = {query_heads, key_heads, key_heads};
    struct attention_layer layer = begin_attention(draft, query_heads, key_heads);
    add_grouped_settings(e, draft, &layer, query_heads);
    if (draft_input(draft, K) || draft_input(draft, V))
        for (int i = Q; i <= V; i++)
            layer.in[i] = required_input(e, draft, i);
    else
        split_in_three(e, draft->inputs[Q], heads, layer.in);

    struct slot *last = emit_cast(e, required_input(e, draft, GROUPED_LAST_POSITIONS), DT_I64);
    struct slot *as_list = emit_one_int(e, -1);
    struct slot *lengths =
        emit_plus(e, emit(e, "Reshape", OPERANDS(last, as_list)), emit_scalar(e, DT_I64, 1));
    layer.in[ATTENTION_VALID_KEYS] = lengths;
    rotate_grouped(e, draft, &layer, heads);

    struct slot *total = required_input(e, draft, GROUPED_TOTAL);
    if (draft_input(draft, GROUPED_BIAS)) {
        struct slot *keys = emit(e, "Reshape", OPERANDS(emit_cast(e, total, DT_I64), as_list));
        layer.in[ATTENTION_MASK] = checked_bias(e, draft->inputs[GROUPED_BIAS], keys);
    }
    for (int i = K; i <= V; i++) {
        struct slot *past = draft_input(draft, GROUPED_PAST_KEY + i - K);
        layer.in[i] =
            emit_internal(e, &op_append_to_cache, OPERANDS(layer.in[i], lengths, total, past),
                          SETTINGS(int_attr("num_heads", key_heads)));
        if (i < draft->output_count)
            draft->outputs[i] = layer.in[i];
    }
    emit_attention(e, &layer, 1);
    draft->outputs[0] = layer.out[OUT_Y];
}

/* A list of one position is that of the first token, and the others follow it. */
static struct slot *spread_positions(struct emitter *e, struct slot *x, struct slot *positions)
{
    struct slot *count = emit(e, "Size", OPERANDS(positions));
    struct slot *rank = emit(e, "Size", OPERANDS(emit(e, "Shape", OPERANDS(positions))));
    struct slot *is_first =
        emit(e, "And",
             OPERANDS(emit(e, "Less", OPERANDS(rank, emit_scalar(e, DT_I64, 2))),
                      emit(e, "Equal", OPERANDS(count, emit_scalar(e, DT_I64, 1)))));
    struct slot *tokens = emit_count_up(e, emit_size(e, x, TOKENS));
    struct slot *steps = emit(e, "Mul", OPERANDS(tokens, emit_cast(e, is_first, DT_I64)));
    return emit_plus(e, emit_cast(e, positions, DT_I64), steps);
}

static void lower_rotary_embedding(struct emitter *e, struct layer_draft *draft)
{
    enum { X, POSITIONS, COSINES, SINES };
    refuse_unless_int(e, draft, "is_packed_batching", 0);
    const float scale = draft_take_float(draft, "scale", 1);
    if (scale != 1)
        problem_add(e->problems, PROBLEM_ATTRIBUTE, "%s.scale=%g", draft->op, scale);
    struct slot **in = draft->inputs, *positions = in[POSITIONS];
    if (known_rank(positions) != 2)
        positions = spread_positions(e, in[X], positions);
    draft_add_attr(e, draft, int_attr("sized_by_cache", 1));
    emit_real(e, draft, "RotaryEmbedding", OPERANDS(in[X], in[COSINES], in[SINES], positions));
}

const struct mapping onnx_ort_attention[] = {
    MICROSOFT("Attention", lower_attention, 2, 7, 2),
    MICROSOFT("GroupQueryAttention", lower_group_query_attention, 1, 17, 4),
    MICROSOFT("MultiHeadAttention", lower_multi_head_attention, 1, 10, 4),
    MICROSOFT("QAttention", lower_quantised_attention, 5, 9, 2),
    MICROSOFT("RotaryEmbedding", lower_rotary_embedding, 4, 4),
    {0},
};

/* ONNX Runtime's normalisations, and the sums and embeddings that it joins to them. */
#include "import/onnx/ort.h"

#define BERT_EPSILON 1e-12F

static struct slot *mean_of(struct emitter *e, struct slot *x, struct slot *axes)
{
    return emit(e, "ReduceMean", OPERANDS(emit_cast(e, x, DT_F32), axes));
}

/* 1 / sqrt(mean(x^2) + epsilon), in fp32. Only training reads it. */
static struct slot *inverse_root_mean_square(struct emitter *e, struct slot *x, struct slot *axes,
                                             float epsilon)
{
    x = emit_cast(e, x, DT_F32);
    struct slot *mean = mean_of(e, emit(e, "Mul", OPERANDS(x, x)), axes);
    struct slot *root =
        emit(e, "Sqrt", OPERANDS(emit_plus(e, mean, emit_scalar(e, DT_F32, epsilon))));
    return emit(e, "Reciprocal", OPERANDS(root));
}

static void lower_simplified_norm(struct emitter *e, struct layer_draft *draft)
{
    struct slot *x = draft->inputs[0];
    const int64_t axis = draft_take_int(draft, "axis", -1);
    const float epsilon = draft_take_float(draft, "epsilon", 1e-5F);
    const int64_t stash_type = draft_take_int(draft, "stash_type", DT_F32);
    draft->outputs[0] = emit_with(e, "RMSNormalization", OPERANDS(x, draft->inputs[1]),
                                  SETTINGS(int_attr("axis", axis), float_attr("epsilon", epsilon),
                                           int_attr("stash_type", stash_type)));
    if (!draft_wants(draft, 1) || draft->outputs[0] == UNKNOWN_SLOT)
        return;
    struct slot *rank = emit(e, "Size", OPERANDS(emit(e, "Shape", OPERANDS(x))));
    struct slot *axes =
        emit(e, "Slice",
             OPERANDS(emit_count_up(e, rank), emit_one_int(e, axis), emit_one_int(e, MAX_RANK)));
    draft->outputs[1] =
        emit_cast(e, inverse_root_mean_square(e, x, axes, epsilon), (enum dtype)stash_type);
}

/* The bias comes before the skip, as it does in the epilogue of the product that made x. */
static void lower_skip_norm_with(struct emitter *e, struct layer_draft *draft, bool centres)
{
    enum { X, SKIP, GAMMA, BETA };
    enum { OUT_MEAN = 1, OUT_INVERSE_DEVIATION, OUT_SUM };
    struct slot **in = draft->inputs, *bias = draft_input(draft, centres ? BETA + 1 : BETA);
    struct slot *sum = emit_plus(e, emit_plus(e, in[X], bias), in[SKIP]);
    const float epsilon = draft_take_float(draft, "epsilon", BERT_EPSILON);
    draft->outputs[0] =
        emit_with(e, centres ? "LayerNormalization" : "RMSNormalization",
                  OPERANDS(sum, in[GAMMA], centres ? draft_input(draft, BETA) : NULL),
                  SETTINGS(float_attr("epsilon", epsilon)));
    if (draft_wants(draft, OUT_SUM))
        draft->outputs[OUT_SUM] = sum;
    if (!draft_wants(draft, OUT_MEAN) && !draft_wants(draft, OUT_INVERSE_DEVIATION))
        return;
    struct slot *axes = emit_one_int(e, -1), *mean = mean_of(e, sum, axes);
    if (!centres)
        mean = emit(e, "ConstantOfShape", OPERANDS(emit(e, "Shape", OPERANDS(mean))));
    draft->outputs[OUT_MEAN] = mean;
    if (!draft_wants(draft, OUT_INVERSE_DEVIATION))
        return;
    struct slot *centred = emit(e, "Sub", OPERANDS(emit_cast(e, sum, DT_F32), mean));
    draft->outputs[OUT_INVERSE_DEVIATION] = inverse_root_mean_square(e, centred, axes, epsilon);
}

static void lower_skip_norm(struct emitter *e, struct layer_draft *draft)
{
    lower_skip_norm_with(e, draft, true);
}

static void lower_skip_simplified_norm(struct emitter *e, struct layer_draft *draft)
{
    lower_skip_norm_with(e, draft, false);
}

/* The inputs of EmbedLayerNormalization. The quantised form has no POSITION_IDS, and goes on with a
 * scale for each of the five parameters, and then a zero point for each. */
enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };
enum { TO_SCALE = MASK + 1 - WORDS, TO_ZERO_POINT = TO_SCALE + MASK - WORDS };

struct embedding {
    struct emitter *e;
    const struct layer_draft *draft;
    bool is_quantised;
};

/* `part` is some or all of the input `parameter`. */
static struct slot *in_floats(const struct embedding *embedding, struct slot *part, int parameter)
{
    if (!embedding->is_quantised)
        return part;
    struct emitter *e = embedding->e;
    const struct quantised_operand operand = {
        part, required_input(e, embedding->draft, parameter + TO_SCALE),
        draft_input(embedding->draft, parameter + TO_ZERO_POINT)};
    return emit_dequantised(e, operand, -1);
}

static struct slot *look_up(const struct embedding *embedding, int table, struct slot *indices)
{
    struct emitter *e = embedding->e;
    struct slot *rows =
        emit(e, "Gather", OPERANDS(required_input(e, embedding->draft, table), indices));
    return in_floats(embedding, rows, table);
}

/* The number of ones in each row of the mask. Without a mask, it is zeros. */
static struct slot *mask_lengths(struct emitter *e, struct slot *mask, struct slot *ids)
{
    if (!mask)
        return emit(e, "Expand", OPERANDS(emit_scalar(e, DT_I32, 0), emit_size(e, ids, 0)));
    /* This view refuses a mask that has another size than the text. */
    mask = emit(e, "Reshape", OPERANDS(mask, emit(e, "Shape", OPERANDS(ids))));
    struct slot *ones = emit(e, "Equal", OPERANDS(mask, emit_scalar(e, mask->tensor.type, 1)));
    return emit_with(e, "ReduceSum", OPERANDS(emit_cast(e, ones, DT_I32), emit_one_int(e, 1)),
                     SETTINGS(int_attr("keepdims", 0)));
}

static void lower_embedding_with(struct emitter *e, struct layer_draft *draft, bool is_quantised)
{
    enum { OUT_LENGTHS = 1, OUT_SUM };
    const struct embedding embedding = {e, draft, is_quantised};
    struct slot *ids = draft->inputs[IDS];
    struct slot *positions = is_quantised ? NULL : draft_input(draft, POSITION_IDS);
    if (!positions)
        positions = emit_count_up(e, emit_size(e, ids, 1));
    struct slot *sum = look_up(&embedding, WORDS, ids);
    sum = emit_plus(e, sum, look_up(&embedding, POSITIONS, positions));
    if (draft_input(draft, SEGMENT_IDS))
        sum = emit_plus(e, sum, look_up(&embedding, SEGMENTS, draft->inputs[SEGMENT_IDS]));
    struct slot *gamma = in_floats(&embedding, required_input(e, draft, GAMMA), GAMMA);
    struct slot *beta = in_floats(&embedding, required_input(e, draft, BETA), BETA);
    const float epsilon = draft_take_float(draft, "epsilon", BERT_EPSILON);
    draft->outputs[0] = emit_with(e, "LayerNormalization", OPERANDS(sum, gamma, beta),
                                  SETTINGS(float_attr("epsilon", epsilon)));
    draft_take_int(draft, "mask_index_type", 0); /* a hint for inferring shapes */
    if (draft_wants(draft, OUT_LENGTHS))
        draft->outputs[OUT_LENGTHS] = mask_lengths(e, draft_input(draft, MASK), ids);
    if (draft_wants(draft, OUT_SUM))
        draft->outputs[OUT_SUM] = sum;
}

static void lower_embedding(struct emitter *e, struct layer_draft *draft)
{
    lower_embedding_with(e, draft, false);
}

static void lower_quantised_embedding(struct emitter *e, struct layer_draft *draft)
{
    lower_embedding_with(e, draft, true);
}

/* The layout pass takes the transposes out again. */
static struct slot *group_norm(struct emitter *e, struct layer_draft *draft, struct slot *x)
{
    const bool channels_last = draft_take_int(draft, "channels_last", 1) != 0;
    const int64_t groups = take_count(e, draft, "groups");
    const float epsilon = draft_take_float(draft, "epsilon", 1e-5F);
    if (channels_last)
        x = emit_transposed(e, x, ORDER(0, 3, 1, 2));
    x = emit_with(e, "GroupNormalization", OPERANDS(x, draft->inputs[1], draft->inputs[2]),
                  SETTINGS(int_attr("num_groups", groups), float_attr("epsilon", epsilon)));
    const struct attr *activation = draft_attr(draft, "activation", ATTR_INT);
    const bool has_swish = activation && activation->i == 1;
    refuse_unless_int(e, draft, "activation", has_swish);
    if (has_swish)
        x = emit(e, "Swish", OPERANDS(x));
    return channels_last ? emit_transposed(e, x, ORDER(0, 2, 3, 1)) : x;
}

static void lower_group_norm(struct emitter *e, struct layer_draft *draft)
{
    draft->outputs[0] = group_norm(e, draft, draft->inputs[0]);
}

/* The skip has the shape of x, or one value for each image and channel. */
static void lower_skip_group_norm(struct emitter *e, struct layer_draft *draft)
{
    enum { X, SKIP = 3, BIAS };
    refuse_unless_int(e, draft, "channels_last", 1);
    struct slot *skip = draft->inputs[SKIP];
    struct slot *between =
        emit_with(e, "Shape", OPERANDS(skip), SETTINGS(int_attr("start", 1), int_attr("end", -1)));
    struct slot *sides = emit_concat(e, OPERANDS(between, emit_ints(e, ORDER(1, 1))), 0);
    sides = emit(e, "Gather", OPERANDS(sides, emit_ints(e, ORDER(0, 1))));
    struct slot *shape =
        emit_concat(e, OPERANDS(emit_one_int(e, 0), sides, emit_one_int(e, -1)), 0);
    struct slot *sum = emit_plus(e, draft->inputs[X], draft_input(draft, BIAS));
    sum = emit_plus(e, sum, emit(e, "Reshape", OPERANDS(skip, shape)));
    draft->outputs[0] = group_norm(e, draft, sum);
    if (draft_wants(draft, 1))
        draft->outputs[1] = sum;
}

const struct mapping onnx_ort_norms[] = {
    {"SimplifiedLayerNormalization", lower_simplified_norm, 2, 2, 2},
    MICROSOFT("EmbedLayerNormalization", lower_embedding, 1, 9, 3),
    MICROSOFT("GroupNorm", lower_group_norm, 3, 3),
    MICROSOFT("QEmbedLayerNormalization", lower_quantised_embedding, 1, 18, 2),
    MICROSOFT("SkipGroupNorm", lower_skip_group_norm, 4, 5, 2),
    MICROSOFT("SkipLayerNormalization", lower_skip_norm, 3, 5, 4),
    MICROSOFT("SkipSimplifiedLayerNormalization", lower_skip_simplified_norm, 3, 4, 4),
    {0},
};

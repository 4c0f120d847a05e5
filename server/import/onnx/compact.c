/* Operators on the compact types, and on weights that are quantised in blocks. */
#include "import/onnx/quantised.h"
#include "ops/quant/block_weights.h"

/* Elements of a compact type are moved in a wider one that holds all their values. */
static void lower_move(struct emitter *e, struct layer_draft *draft)
{
    const enum dtype type = draft->inputs[0]->tensor.type;
    if (!dtype_in(type, TYPES_COMPACT)) {
        emit_draft(e, draft);
        return;
    }
    const enum dtype wide = dtype_in(type, TYPES_COMPACT_INTEGER) ? DT_I8 : DT_F32;
    for (int i = 0; i < draft->input_count; i++)
        if (draft->inputs[i] && draft->inputs[i]->tensor.type == type)
            draft->inputs[i] = emit_cast(e, draft->inputs[i], wide);
    emit_draft(e, draft);
    draft->outputs[0] = emit_with(e, "Cast", OPERANDS(hidden(draft->outputs[0])),
                                  SETTINGS(int_attr("to", type), int_attr("saturate", 0)));
}

/* GPTQ writes a g_idx even where each term is in the block that it would be in without one. */
static bool has_groups_in_order(const struct layer_draft *draft)
{
    const struct slot *groups = draft_input(draft, BLOCK_GROUPS);
    const struct attr *block = draft_attr(draft, "block_size", ATTR_INT);
    const struct attr *depth = draft_attr(draft, "K", ATTR_INT);
    if (!groups || !tensor_is_constant(&groups->tensor) || groups->tensor.type != DT_I32 ||
        !block || block->i <= 0 || !depth || tensor_count(&groups->tensor) != depth->i)
        return false;
    for (int64_t k = 0; k < depth->i; k++)
        if (((const int32_t *)groups->tensor.data)[k] != k / block->i)
            return false;
    return true;
}

/* The bias is an Add, which the fusion passes take back in. */
static void lower_nbits(struct emitter *e, struct layer_draft *draft)
{
    enum { BIAS = BLOCK_GROUPS + 1 };
    struct slot *bias = draft_input(draft, BIAS);
    draft->input_count = MIN(draft->input_count, BIAS);
    if (has_groups_in_order(draft))
        draft->inputs[BLOCK_GROUPS] = NULL;
    emit_draft_as(e, draft, &op_matmul_nbits);
    if (bias)
        draft->outputs[0] = emit(e, "Add", OPERANDS(hidden(draft->outputs[0]), bias));
}

/* Its blocks run on from one row of weights into the next. Where they do not divide a row, they are
 * cut into smaller ones that do. */
static void lower_bnb4(struct emitter *e, struct layer_draft *draft)
{
    struct attr *block = draft_attr(draft, "block_size", ATTR_INT);
    const struct attr *depth = draft_attr(draft, "K", ATTR_INT);
    const struct attr *columns = draft_attr(draft, "N", ATTR_INT);
    struct error err;
    int64_t count;
    if (block && !emit_check(e, require_block_size(block->i, &err), &err)) {
        draft->inputs[0] = UNKNOWN_SLOT;
    } else if (block && depth && columns && depth->i % block->i != 0 &&
               checked_mul(depth->i, columns->i, &count)) {
        const int64_t part = INT64_C(1) << __builtin_ctzll((uint64_t)depth->i);
        struct slot *scales = draft->inputs[BLOCK_SCALES];
        scales = emit(e, "Reshape", OPERANDS(scales, emit_ints(e, (int64_t[]){-1, 1}, 2)));
        scales = emit(e, "Expand", OPERANDS(scales, emit_one_int(e, block->i / part)));
        scales = emit(e, "Reshape", OPERANDS(scales, emit_one_int(e, -1)));
        draft->inputs[BLOCK_SCALES] =
            emit(e, "Slice", OPERANDS(scales, emit_one_int(e, 0), emit_one_int(e, count / part)));
        block->i = part;
    }
    emit_draft_as(e, draft, &op_matmul_bnb4);
}

static void lower_gather(struct emitter *e, struct layer_draft *draft)
{
    emit_draft_as(e, draft, &op_gather_block_quantized);
}

const struct mapping onnx_compact[] = {
    {"Pad", lower_move, 2, 4, .since = 21},
    {"Transpose", lower_move, 1, 1, .since = 21},
    {"GatherBlockQuantized", lower_gather, 3, 4, .domain = MICROSOFT_DOMAIN},
    {"MatMulBnb4", lower_bnb4, 3, 3, .domain = MICROSOFT_DOMAIN},
    {"MatMulNBits", lower_nbits, 3, 6, .domain = MICROSOFT_DOMAIN},
    {0},
};

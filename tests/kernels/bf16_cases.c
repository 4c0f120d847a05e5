/* Turns a case of a product or of MaxPool into the same one in bf16, as the optimizer would. */
#include <float.h>

#include "bounds.h"
#include "ops/nn/conv_chain.h"
#include "ops/quant/block_weights.h"
#include "ops/tensor/codec.h"
#include "ops/tuned/isa/isa.h"

#define BF16_STEP 0x1p-7 /* between neighbours, relatively, at most */

static void store_in_bf16(struct trial *t, struct tensor *tensor)
{
    const struct tensor old = *tensor;
    tensor->type = DT_BF16;
    tensor->data = trial_buffer(t, tensor_bytes(tensor));
    for (int64_t i = tensor_count(tensor) - 1; i >= 0; i--)
        tensor_set(tensor, i, tensor_get(&old, i));
}

/* Leaves the tensor as it was if the backend then declines. */
static void maybe_store_in_bf16(struct trial *t, struct tensor *tensor)
{
    if (tensor->type != DT_F32 || one_in(t, 2))
        return;
    tensor->type = DT_BF16;
    const bool declined = tuned_declines(&t->node) != NULL;
    tensor->type = declined || tensor->data ? DT_F32 : DT_BF16;
    if (!declined && tensor->data)
        store_in_bf16(t, tensor);
}

static void round_stages(struct trial *t)
{
    const struct node **stages = arena_array(&t->arena, CHAIN_STAGES, sizeof(struct node *));
    struct node *nodes = arena_array(&t->arena, CHAIN_STAGES, sizeof *nodes);
    if (!stages || !nodes)
        trial_fail(t, "out of memory");
    for (int i = 0; i < CHAIN_STAGES; i++) {
        if (!t->node.stages[i])
            continue;
        nodes[i] = *t->node.stages[i];
        nodes[i].rounded_inputs = INPUT_BIT(CONV_INPUT) | INPUT_BIT(CONV_WEIGHTS);
        stages[i] = &nodes[i];
        store_in_bf16(t, t->in[CHAIN_WEIGHTS(i)]);
    }
    t->node.stages = stages;
}

static bool pool_in_bf16(struct trial *t)
{
    store_in_bf16(t, t->in[0]);
    t->out[0]->type = DT_BF16;
    t->node.rounded_inputs = INPUT_BIT(0);
    return !tuned_declines(&t->node);
}

bool round_operands(struct trial *t)
{
    struct node *n = &t->node;
    if (n->op == &op_max_pool && t->in[0]->type == DT_F32)
        return pool_in_bf16(t);
    if (!makes_products(n) || op_multiplies_blocks(n->op))
        return false;
    const bool is_chain = n->op == &op_conv_chain;
    const bool attends = n->op == &op_attention || n->op == &op_fused_attention;
    const bool is_matmul = n->op == &op_gemm || n->op == &op_matmul;
    const int operands = is_chain ? 1 : attends ? 3 : 2;
    if (t->in[0]->type != DT_F32 || t->in[0]->quant || t->out[0]->quant ||
        !isa_best()->gemm_pairs || (!is_chain && t->in[1]->quant))
        return false;
    n->rounded_inputs = INPUT_BIT(operands) - 1;
    if (is_chain)
        round_stages(t);
    else if (!attends && (!is_matmul || t->in[1]->type != DT_F32))
        store_in_bf16(t, t->in[1]);
    if (tuned_declines(n))
        return false;
    for (int i = 0; i < operands; i++)
        maybe_store_in_bf16(t, t->in[i]);
    maybe_store_in_bf16(t, t->out[0]);
    /* Attention's weights are rounded, and the reference's are not. A chain's two inner tensors are
     * rounded by both, but a sum that differs in its last bit can round a whole step apart. */
    t->tolerance.inner_rounding = attends ? BF16_STEP / 2 : is_chain ? 2 * BF16_STEP : 0;
    return true;
}

double output_rounding(const struct trial *t, double value)
{
    return t->out[0]->type == DT_BF16 && t->node.rounded_inputs && makes_products(&t->node)
               ? BF16_STEP * fabs(value) + FLT_MIN
               : 0;
}

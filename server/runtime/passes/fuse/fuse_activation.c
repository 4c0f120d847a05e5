#include "ops/quant/block_weights.h"
#include "ops/tuned/backend.h"
#include "runtime/passes/fuse/epilogue.h"

static bool takes_activation(const struct op *op)
{
    return op == &op_matmul || op == &op_gemm || op == &op_scaled_matmul_integer ||
           op == &op_conv || op == &op_scaled_conv_integer || op == &op_fused_dequantize ||
           op == &op_group_normalization || op == &op_instance_normalization ||
           op_multiplies_blocks(op);
}

/* An activation that has a tuned kernel goes into the epilogue of the layer before it, on either
 * backend. Results change by rounding. */
static enum rewrite fuse_activation(struct pass_context *context, struct layer *activation)
{
    const struct node *n = &activation->node;
    if (!n->op->value || n->in[0]->quant || tuned_declines(n))
        return REWRITE_NO_MATCH;
    struct layer *producer = fusible_producer(activation, 0);
    /* A quantised product has no step between its sums and their conversion. */
    if (!producer || !takes_activation(producer->node.op) || producer->node.out[0]->quant)
        return REWRITE_NO_MATCH;
    producer->node.epilogue.activation = n;
    return done_if(graph_absorb(context->graph, producer, activation, context->err));
}

const struct pass pass_fuse_activation = {.name = "fuse-activation", .rewrite = fuse_activation};

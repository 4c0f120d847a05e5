#include "ops/quant/block_weights.h"
#include "runtime/passes/fuse/epilogue.h"
#include "runtime/passes/magnitudes.h"

static bool is_bias_for(const struct tensor *addend, const struct tensor *out)
{
    const struct shape *shape = &addend->shape;
    return tensor_is_constant(addend) && addend->type == out->type && !addend->quant &&
           shape->rank > 0 && tensor_count(addend) == out->shape.dims[out->shape.rank - 1] &&
           tensor_count(addend) == shape->dims[shape->rank - 1] && !is_subnormal_constant(addend);
}

/* MatMul(a, b) + constant vector becomes a MatMul with a bias. Results change by rounding. */
static enum rewrite fuse_bias(struct pass_context *context, struct layer *add)
{
    if (add->node.op != &op_add)
        return REWRITE_NO_MATCH;
    for (int side = 0; side < 2; side++) {
        struct layer *product = fusible_producer(add, side);
        if (product &&
            (product->node.op == &op_matmul || product->node.op == &op_scaled_matmul_integer ||
             product->node.op == &op_scaled_conv_integer ||
             op_multiplies_blocks(product->node.op)) &&
            !product->node.epilogue.bias && is_bias_for(add->node.in[!side], add->node.out[0]))
            return done_if(fuse_addend(context, product, add, side, &product->node.epilogue.bias));
    }
    return REWRITE_NO_MATCH;
}

const struct pass pass_fuse_bias = {.name = "fuse-bias", .rewrite = fuse_bias};

#include "ops/quant/integer.h"
#include "runtime/passes/match.h"

/* The product of integers whose sums, cast to fp32, are an input of a layer and of nothing else. */
static struct layer *match_product(struct match *match, const struct layer *mul, int side)
{
    struct layer *cast = match_producer(match, layer_source(mul, side), &op_cast);
    struct layer *product = cast ? layer_source(cast, 0)->layer : NULL;
    if (!product || !slot_has_one_use(cast->outputs) || !slot_has_one_use(product->outputs))
        return NULL;
    const struct node *n = &product->node;
    const bool has_columns = n->op == &op_matmul_integer
                                 ? n->in[INTEGER_WEIGHTS]->shape.rank > 1
                                 : n->op == &op_conv_integer && attr_int(n, "channels_last", 0);
    return has_columns && match_add(match, product) ? product : NULL;
}

/* Cast(MatMulInteger) * scale, which dynamic quantisers write, becomes one layer, and likewise for
 * a ConvInteger with the channels last. That can then take an epilogue. Results are unchanged. */
static enum rewrite scale_integer_product(struct pass_context *context, struct layer *mul)
{
    const struct node *n = &mul->node;
    /* In fp16 each of these layers rounds its own result. */
    if (n->op != &op_mul || !is_plain_fp32(n->out[0]) ||
        context->options->precision == PRECISION_FP16)
        return REWRITE_NO_MATCH;
    for (int side = 0; side < 2; side++) {
        struct match match = {0};
        const struct layer *product = match_product(&match, mul, side);
        if (!product || !is_plain_fp32(n->in[!side]) ||
            !shape_equal(&n->in[side]->shape, &n->out[0]->shape) ||
            !scales_columns_of(n->in[!side], &n->out[0]->shape))
            continue;
        struct slot *inputs[INTEGER_SCALE + 1] = {[INTEGER_SCALE] = layer_source(mul, !side)};
        for (int i = 0; i < product->node.input_count; i++)
            inputs[i] = layer_source(product, i);
        const struct op *op = product->node.op == &op_conv_integer ? &op_scaled_conv_integer
                                                                   : &op_scaled_matmul_integer;
        struct layer *scaled = match_replace(context, &match, mul, op, inputs, COUNT_OF(inputs));
        for (int i = 0; scaled && i < product->node.attr_count; i++)
            if (!layer_set_attr(context->graph, scaled, &product->node.attrs[i], context->err))
                return REWRITE_FAILED;
        return done_if(scaled);
    }
    return REWRITE_NO_MATCH;
}

const struct pass pass_scale_integer_product = {.name = "scale-integer-product",
                                                .rewrite = scale_integer_product};

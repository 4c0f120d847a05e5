#include "ops/quant/block_weights.h"
#include "ops/quant/integer.h"
#include "ops/quant/rows.h"
#include "runtime/passes/fold/fold.h"
#include "runtime/passes/int8/layers.h"
#include "runtime/passes/int8/quantiser.h"

/* All products that read one tensor share its QuantizeRows. */
static struct layer *quantised_rows(struct pass_context *context, struct layer *product)
{
    struct slot *source = layer_source(product, MATMUL_A);
    FOR_EACH_USE (use, source)
        if (use->layer->node.op == &op_quantize_rows)
            return use->layer;
    const char *name = arena_printf(&context->graph->arena, "quantize-%s", source->name);
    struct layer *rows = graph_place_layer(context->graph, product, &op_quantize_rows, name, 1,
                                           ROW_OUTPUTS, context->err);
    if (!rows)
        return NULL;
    rows->inserted = true;
    layer_connect(rows, 0, source);
    return node_check(&rows->node, context->err) ? rows : NULL;
}

/* Moves the scales off the weights, into a constant that also has Gemm's alpha. */
static struct slot *take_scales(struct pass_context *context, struct layer *product,
                                struct slot *weights)
{
    const struct quant *quant = weights->tensor.quant;
    const struct shape shape = {1, {(int64_t)quant->count}};
    struct slot *scales = new_constant(context, product, weights->name, DT_F32, &shape);
    if (!scales)
        return NULL;
    const float alpha = attr_float(&product->node, "alpha", 1);
    for (size_t i = 0; i < quant->count; i++)
        ((float *)scales->tensor.data)[i] = alpha * quant->scales[i];
    weights->tensor.quant = NULL;
    return scales;
}

/* Gemm's C becomes an Add after the product, which the fusion passes then take back in. */
static bool add_afterwards(struct pass_context *context, struct layer *product, struct slot *addend)
{
    struct layer *add = graph_place_unary(context->graph, product->next, &op_add,
                                          product->node.name, product->outputs, context->err);
    if (!add)
        return false;
    add->inserted = false;
    layer_interpose(add);
    product->outputs->origin = NULL;
    product->outputs->declared = NULL;
    return layer_connect_more(context->graph, add, 1, addend, context->err);
}

/* MatMul(x, w) becomes ScaledMatMulInteger(QuantizeRows(x), w in INT8). It needs no range, and each
 * row of the result still depends on that row alone. Results change. */
static enum rewrite quantise_product(struct pass_context *context, struct layer *layer)
{
    /* Weights that came in blocks stay as they are, and only the input is rounded. */
    if (is_block_product_in_floats(layer) && gets_int8(context, layer))
        return done_if(
            layer_set_int(context->graph, layer, "accuracy_level", ACCURACY_INT8, context->err));
    if (!is_float_product(layer) || !gets_int8(context, layer))
        return REWRITE_NO_MATCH;
    struct slot *inputs[INTEGER_ROW_SCALE + 1] = {0};
    const enum rewrite placed = place_int8_weights(context, layer, &inputs[INTEGER_WEIGHTS]);
    if (placed != REWRITE_DONE)
        return placed;
    const struct layer *rows = quantised_rows(context, layer);
    inputs[INTEGER_SCALE] = take_scales(context, layer, inputs[INTEGER_WEIGHTS]);
    if (!rows || !inputs[INTEGER_SCALE])
        return REWRITE_FAILED;
    inputs[INTEGER_INPUT] = &rows->outputs[ROW_VALUES];
    inputs[INTEGER_INPUT_ZERO] = &rows->outputs[ROW_ZERO_POINTS];
    inputs[INTEGER_ROW_SCALE] = &rows->outputs[ROW_SCALES];

    struct slot *addend = layer_source(layer, GEMM_C);
    if (addend && !add_afterwards(context, layer, addend))
        return REWRITE_FAILED;
    layer->node.op = &op_scaled_matmul_integer;
    layer->node.attr_count = 0;
    for (int i = INTEGER_ROW_SCALE; i >= 0; i--)
        if (!layer_connect_more(context->graph, layer, i, inputs[i], context->err))
            return REWRITE_FAILED;
    return REWRITE_DONE;
}

const struct pass pass_quantise_products = {
    .name = "quantise-products", .rewrite = quantise_product, .required = true};

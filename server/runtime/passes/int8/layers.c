#include "runtime/passes/int8/layers.h"

#include <math.h>

#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "ops/quant/block_weights.h"
#include "runtime/passes/precision/layer_precision.h"

enum {
    WEIGHTS = 1,
    MOST_SUMMED = 1 << 16, /* terms, so that their sum fits 32 bits */
    MOST_EPILOGUE_STEPS = 4,
    MOST_UNNAMED_MOVES = 8,
};

static bool is_fp32(const struct tensor *tensor)
{
    return tensor->type == DT_F32;
}

static bool has_float_operands(const struct node *n)
{
    return is_fp32(n->in[0]) && is_fp32(n->out[0]) && is_fp32(n->in[WEIGHTS]) &&
           !tensor_is_constant(n->in[0]) && tensor_is_constant(n->in[WEIGHTS]) &&
           tensor_count(n->in[WEIGHTS]) > 0;
}

bool is_float_convolution(const struct layer *layer)
{
    const struct node *n = &layer->node;
    const bool transposed = n->op == &op_conv_transpose;
    if ((n->op != &op_conv && !transposed) || !has_float_operands(n))
        return false;
    const struct shape *weights = &n->in[WEIGHTS]->shape;
    const struct tensor *bias = node_input(n, CONV_BIAS);
    /* A grouped ConvTranspose has no axis of its weights for its output channels. */
    return (weights->rank == 3 || weights->rank == 4) && (!bias || tensor_is_constant(bias)) &&
           (!transposed || attr_int(n, "group", 1) == 1) &&
           shape_count(weights) / weights->dims[transposed] <= MOST_SUMMED;
}

bool is_float_product(const struct layer *layer)
{
    const struct node *n = &layer->node;
    if ((n->op != &op_matmul && n->op != &op_gemm) || !has_float_operands(n))
        return false;
    const struct shape *weights = &n->in[WEIGHTS]->shape;
    const struct tensor *addend = node_input(n, GEMM_C);
    return weights->rank == 2 && weights->dims[attr_int(n, "transB", 0) != 0] <= MOST_SUMMED &&
           !attr_int(n, "transA", 0) && isnormal(attr_float(n, "alpha", 1)) &&
           (!addend || (is_fp32(addend) && attr_float(n, "beta", 1) == 1));
}

bool is_block_product_in_floats(const struct layer *layer)
{
    const struct node *n = &layer->node;
    if (!op_multiplies_blocks(n->op) || !is_fp32(n->in[BLOCK_INPUT]))
        return false;
    for (int i = BLOCK_CODES; i < n->input_count; i++)
        if (n->in[i] && !tensor_is_constant(n->in[i]))
            return false;
    struct block_product_shape product;
    return block_product_resolve(n, &product, IGNORE_ERROR) && !product.input_block &&
           input_block_for(&product.weights);
}

static bool is_clamp(const struct op *op)
{
    return op == &op_relu || op == &op_clip;
}

/* Every element of the input reaches the output, or gives way to a greater one. */
static bool passes_values_on(const struct op *op)
{
    return (op->flags & OP_VIEW) || op == &op_transpose || op == &op_concat ||
           op == &op_depth_to_space || op == &op_space_to_depth || op == &op_max_pool;
}

bool is_connector(const struct layer *layer)
{
    const struct node *n = &layer->node;
    const bool connects = passes_values_on(n->op) || is_clamp(n->op) || n->op == &op_add ||
                          n->op == &op_average_pool || n->op == &op_resize || n->op == &op_slice;
    if (!connects && n->op != &op_split)
        return false;
    return is_fp32(n->in[0]) && is_fp32(n->out[0]) && (n->output_count == 1 || n->op == &op_split);
}

bool is_connected_input(const struct layer *connector, int input)
{
    const struct op *op = connector->node.op;
    return input == 0 || op == &op_add || op == &op_concat;
}

struct layer *only_reader(const struct slot *slot)
{
    struct layer *reader = NULL;
    FOR_EACH_USE (use, slot) {
        if (use->layer->node.op == &op_tap)
            continue;
        if (reader)
            return NULL;
        reader = use->layer;
    }
    return reader;
}

bool takes_output_range(const struct layer *connector, int input)
{
    return passes_values_on(connector->node.op) &&
           only_reader(layer_source(connector, input)) == connector;
}

struct layer *before_clamp(struct layer *layer)
{
    if (!is_clamp(layer->node.op) || !slot_has_one_use(layer_source(layer, 0)))
        return layer;
    struct layer *before = layer_source(layer, 0)->layer;
    const struct op *op = before->node.op;
    return op == &op_conv || op == &op_conv_transpose || op == &op_add ? before : layer;
}

const char *range_name(const struct slot *slot)
{
    /* Importers move data by layers of their own, whose tensors have no names. */
    for (int i = 0; i < MOST_UNNAMED_MOVES && !slot->origin; i++) {
        const struct op *op = slot->layer->node.op;
        if (!(op->flags & OP_VIEW) && op != &op_transpose)
            break;
        slot = layer_source(slot->layer, 0);
    }
    return slot->origin;
}

bool is_epilogue_step(const struct layer *layer)
{
    const struct op *op = layer->node.op;
    return op == &op_add || is_clamp(op) || op->value;
}

static const struct layer *next_epilogue_step(const struct layer *layer)
{
    const struct layer *next = only_reader(layer->outputs);
    return next && is_epilogue_step(next) ? next : NULL;
}

static bool is_kept_with_epilogue(const struct pass_context *context, const struct layer *layer)
{
    for (int i = 0; layer && i <= MOST_EPILOGUE_STEPS; i++, layer = next_epilogue_step(layer))
        if (layer_is_kept(context, layer))
            return true;
    return false;
}

bool gets_int8(const struct pass_context *context, const struct layer *layer)
{
    return layer_precision(context, layer) == PRECISION_INT8 &&
           !is_kept_with_epilogue(context, layer);
}

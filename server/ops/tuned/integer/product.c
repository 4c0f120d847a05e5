/* Quantised convolutions and matrix products, and those of plain integers, as integer layers. */
#include "ops/quant/integer.h"
#include "ops/tuned/integer/family.h"
#include "ops/tuned/integer/layer.h"
#include "ops/tuned/integer/windows.h"

static bool is_conv(const struct op *op)
{
    return op == &op_conv || op == &op_conv_transpose || op == &op_conv_integer ||
           op == &op_scaled_conv_integer;
}

static bool is_raw(const struct op *op)
{
    return op == &op_conv_integer || op == &op_matmul_integer || op == &op_scaled_conv_integer ||
           op == &op_scaled_matmul_integer;
}

static bool resolve_conv(const struct node *n, struct conv *conv, struct error *err)
{
    if (n->op == &op_conv_transpose)
        return conv_transpose_resolve(n, conv, err);
    return is_raw(n->op) ? conv_integer_resolve(n, conv, err) : conv_resolve(n, conv, err);
}

static const struct tensor *bias_of(const struct node *n)
{
    if (is_raw(n->op))
        return NULL;
    if (is_conv(n->op))
        return node_input(n, CONV_BIAS);
    if (n->op == &op_gemm && node_input(n, GEMM_C) && attr_float(n, "beta", 1) != 0)
        return n->in[GEMM_C];
    return n->epilogue.bias ? n->in[n->epilogue.bias] : NULL;
}

/* Matrices as images of one row, under a window of one pixel. */
static struct image image_of_rows(int64_t matrices, int64_t rows, size_t channels)
{
    return (struct image){{1, 1, 1, 1, 1}, {rows, rows, 1, 1, 1}, matrices, channels};
}

/* Under a pointwise window, all the pixels of a batch make one row. */
static struct image flattened(struct image image)
{
    if (!axis_is_pointwise(&image.y) || !axis_is_pointwise(&image.x))
        return image;
    return image_of_rows(1, (int64_t)image.batch * image.y.input * image.x.input, image.channels);
}

/* Groups with few outputs would leave most of a panel empty, so several share half of one. Their
 * weights go along its diagonal. */
static size_t groups_to_merge(const struct node *n, const struct conv *conv, size_t panel_width)
{
    if (n->op == &op_conv_transpose || !has_symmetric_weights(n))
        return 1;
    size_t merged = MAX(panel_width / 2 / conv->group_outputs, 1);
    while (conv->groups % merged != 0)
        merged--;
    return merged;
}

static bool describe_conv(const struct node *n, struct integer_layer *layer, struct error *err)
{
    struct conv conv;
    if (!resolve_conv(n, &conv, err))
        return false;
    if (n->op == &op_conv_transpose && phases_describe(layer, n, &conv)) {
        layer->image = flattened(layer->image);
        return true;
    }
    const struct image image = flattened(image_of(&conv.window));
    layer->image = image;
    layer->transposed = n->op == &op_conv_transpose;
    if (conv.groups > 1 && conv.group_inputs == 1 && !layer->transposed) {
        layer->multiplier = conv.group_outputs;
        layer->panels.layout = (struct panel_layout){1, conv.output_channels, 1, conv.taps, 1};
        return true;
    }
    /* A row of the kernel is one run, unless it is dilated. */
    const size_t runs = image.x.dilation == 1 ? image.y.kernel : conv.taps;
    const size_t merged = groups_to_merge(n, &conv, layer->kernels->integer_columns);
    layer->groups = conv.groups / merged;
    layer->panels.layout = (struct panel_layout){layer->groups,
                                                 merged * conv.group_outputs,
                                                 merged * conv.group_inputs,
                                                 conv.taps,
                                                 runs,
                                                 layer->transposed,
                                                 .merged = merged};
    return true;
}

static bool describe_matmul(const struct node *n, struct integer_layer *layer, struct error *err)
{
    const struct matmul *shape = &layer->shape;
    if (!matmul_resolve(n, &layer->shape, err))
        return false;
    layer->batched = shape->b_batch > 1;
    layer->image = layer->batched ? image_of_rows(shape->batch, shape->m, shape->k)
                                  : image_of_rows(1, shape->batch * shape->m, shape->k);
    layer->panels.layout =
        (struct panel_layout){shape->b_batch, shape->n, shape->k, 1, 1, !shape->transpose_b};
    return true;
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    struct integer_layer layer = {.kernels = kernels, .groups = 1};
    if (!(is_conv(n->op) ? describe_conv : describe_matmul)(n, &layer, err))
        return false;
    layer.activation = activation_of(kernels, n);
    workload->kernel = layer.multiplier ? "integer_depthwise"
                       : is_conv(n->op) ? "integer_conv"
                                        : "integer_gemm";
    return layer_prepare(&layer, bias_of(n), preparation, n, workload, err);
}

static const char *const inexact = "its quantisation does not let it be computed in integers";

/* Whether a layer of quantised bytes gives fp32, and its scales can be taken out of the sums. */
static bool scales_to_floats(const struct node *n, int weight_axis)
{
    const struct quant *weights = n->in[1]->quant;
    return n->out[0]->type == DT_F32 && n->in[0]->quant && dtype_size(n->in[0]->type) == 1 &&
           weights && (!quant_is_per_axis(weights) || weights->axis == weight_axis) &&
           attr_float(n, "alpha", 1) == 1 && attr_float(n, "beta", 1) == 1 &&
           (!n->epilogue.bias || n->in[n->epilogue.bias] == bias_of(n)) &&
           (!n->epilogue.residual || n->in[n->epilogue.residual]->type == DT_F32);
}

static const char *conv_declines(const struct node *n)
{
    struct conv conv;
    if (!resolve_conv(n, &conv, IGNORE_ERROR) ||
        !(is_raw(n->op) || conv_is_exact(n, &conv) ||
          scales_to_floats(n, n->op == &op_conv_transpose)))
        return inexact;
    return unless_image(&conv.window);
}

/* Whether a tensor has one element, or one for each column. */
static bool follows_columns(const struct tensor *tensor, const struct node *n, int64_t columns)
{
    if (!tensor || tensor_count(tensor) == 1)
        return true;
    return n->in[MATMUL_B]->shape.rank > 1 && tensor_count(tensor) == columns &&
           tensor->shape.dims[tensor->shape.rank - 1] == columns;
}

/* Whether the input has one zero point, or is as QuantizeRows gives it. */
static bool takes_input_zero_points(const struct node *n, const struct matmul *shape)
{
    if (!has_row_zero_points(n))
        return true;
    return n->in[INTEGER_INPUT]->type == DT_U8 && n->in[INTEGER_WEIGHTS]->type == DT_I8 &&
           !node_input(n, INTEGER_WEIGHTS_ZERO) && shape->b_batch == 1 &&
           tensor_count(n->in[INTEGER_INPUT_ZERO]) == shape->batch * shape->m;
}

static const char *matmul_declines(const struct node *n)
{
    struct matmul shape;
    if (!matmul_resolve(n, &shape, IGNORE_ERROR))
        return inexact;
    const int rank = n->in[MATMUL_B]->shape.rank;
    const int columns_axis = rank < 2 ? -1 : rank - (shape.transpose_b ? 2 : 1);
    if (!is_raw(n->op) && !matmul_is_exact(n, &shape) && !scales_to_floats(n, columns_axis))
        return inexact;
    if (shape.transpose_a)
        return "the tuned kernel does not transpose A";
    if (!is_raw(n->op))
        return follows_columns(bias_of(n), n, shape.n) ? NULL : "the bias differs between rows";
    if (!takes_input_zero_points(n, &shape) ||
        !follows_columns(node_input(n, INTEGER_WEIGHTS_ZERO), n, shape.n))
        return "a zero point differs between rows or between matrices";
    return NULL;
}

static const char *declines(const struct node *n)
{
    const char *reason = unless_centrable(n->in[0]);
    if (reason)
        return reason;
    if (dtype_size(n->in[1]->type) != 1 || tensor_count(n->in[1]) == 0)
        return "the tuned kernel needs weights of 8 bits";
    if (bias_of(n) && !tensor_is_constant(bias_of(n)))
        return "the tuned kernel needs a constant bias";
    return is_conv(n->op) ? conv_declines(n) : matmul_declines(n);
}

const struct family family_integer_product = {
    declines, prepare,
    OPS(&op_conv, &op_conv_transpose, &op_conv_integer, &op_gemm, &op_matmul, &op_matmul_integer,
        &op_scaled_conv_integer, &op_scaled_matmul_integer)};

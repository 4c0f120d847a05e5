/* ConvInteger and MatMulInteger. Their operands, less the zero points, go through the loops of Conv
 * and MatMul, whose sums of whole numbers are exact. */
#include "ops/quant/integer.h"

#include "base/checked.h"
#include "ops/nn/float_operands.h"

#define TYPES_BYTE (TYPE_BIT(DT_U8) | TYPE_BIT(DT_I8))

static bool is_conv(const struct node *n)
{
    return n->op == &op_conv_integer || n->op == &op_scaled_conv_integer;
}

/* The same layer as a Conv or a MatMul, without the zero points. */
static struct node as_real(const struct node *n)
{
    struct node real = *n;
    real.op = is_conv(n) ? &op_conv : &op_matmul;
    real.input_count = 2;
    real.epilogue = (struct epilogue){0};
    return real;
}

static bool integer_check(struct node *n, struct error *err)
{
    n->out[0]->type = DT_I32;
    return require_type(n, INTEGER_WEIGHTS, TYPES_BYTE, err) &&
           require_type(n, INTEGER_INPUT_ZERO, TYPE_BIT(n->in[INTEGER_INPUT]->type), err) &&
           require_type(n, INTEGER_WEIGHTS_ZERO, TYPE_BIT(n->in[INTEGER_WEIGHTS]->type), err);
}

static bool conv_integer_check(struct node *n, struct error *err)
{
    struct node real = as_real(n);
    real.input_count = 0; /* leaves Conv's check only the attributes */
    return integer_check(n, err) && op_conv.check(&real, err);
}

bool conv_integer_resolve(const struct node *n, struct conv *conv, struct error *err)
{
    struct node real = as_real(n);
    return conv_resolve(&real, conv, err);
}

/* The axis of an operand along which its zero point may vary: -1 if there is none. */
static int channel_axis(const struct node *n, int operand)
{
    int rank = n->in[operand]->shape.rank;
    if (is_conv(n))
        return operand == INTEGER_WEIGHTS ? 0 : -1;
    return rank < 2 ? -1 : rank - (operand == INTEGER_WEIGHTS ? 1 : 2);
}

/* The shape in which a zero point is broadcast to its operand. */
static struct shape zero_point_shape(const struct node *n, int operand)
{
    const struct tensor *zero = n->in[operand + INTEGER_INPUT_ZERO];
    int axis = channel_axis(n, operand);
    if (tensor_count(zero) == 1)
        return (struct shape){0};
    if (zero->shape.rank > 1 || axis < 0)
        return zero->shape;
    struct shape shape = {n->in[operand]->shape.rank - axis, {zero->shape.dims[0]}};
    for (int i = 1; i < shape.rank; i++)
        shape.dims[i] = 1;
    return shape;
}

static bool check_zero_point(const struct node *n, int operand, struct error *err)
{
    const struct tensor *zero = node_input(n, operand + INTEGER_INPUT_ZERO);
    if (!zero || tensor_count(zero) == 1)
        return true;
    const struct shape *whole = &n->in[operand]->shape;
    struct shape shape = zero_point_shape(n, operand);
    struct shape joined;
    int axis = channel_axis(n, operand);
    int depth_from_end = operand == INTEGER_WEIGHTS ? 2 : 1;
    bool along_channels =
        is_conv(n) ? zero->shape.rank == 1
                   : shape.rank < depth_from_end || shape.dims[shape.rank - depth_from_end] == 1;
    if (axis >= 0 && along_channels && shape_broadcast(&joined, whole, &shape, err) &&
        shape_equal(&joined, whole))
        return true;
    const char *each = is_conv(n)                 ? ", or one for each output channel"
                       : operand == INTEGER_INPUT ? ", or one for each row"
                                                  : ", or one for each column";
    return fail(err, ERR_INVALID, "input %d has shape %s: expected one zero point%s, got %s",
                operand, shape_text(whole).chars, axis < 0 ? "" : each,
                shape_text(&zero->shape).chars);
}

static bool integer_infer(struct node *n, struct error *err)
{
    struct node real = as_real(n);
    return real.op->infer(&real, err) && check_zero_point(n, INTEGER_INPUT, err) &&
           check_zero_point(n, INTEGER_WEIGHTS, err);
}

bool scales_columns_of(const struct tensor *scale, const struct shape *product)
{
    const struct shape *shape = &scale->shape;
    return tensor_count(scale) == 1 ||
           (product->rank > 0 && tensor_count(scale) == shape->dims[shape->rank - 1] &&
            tensor_count(scale) == product->dims[product->rank - 1]);
}

static bool scaled_check(struct node *n, struct error *err)
{
    if (!(is_conv(n) ? conv_integer_check : integer_check)(n, err) ||
        !require_type(n, INTEGER_SCALE, TYPE_BIT(DT_F32), err) ||
        !require_type(n, INTEGER_ROW_SCALE, TYPE_BIT(DT_F32), err))
        return false;
    n->out[0]->type = DT_F32;
    return node_input(n, INTEGER_SCALE) || fail(err, ERR_INVALID, "expected a scale");
}

static bool scaled_infer(struct node *n, struct error *err)
{
    const struct tensor *scale = n->in[INTEGER_SCALE];
    if (!integer_infer(n, err))
        return false;
    const struct tensor *rows = node_input(n, INTEGER_ROW_SCALE);
    const struct shape *input = &n->in[INTEGER_INPUT]->shape;
    if (rows && (n->in[INTEGER_WEIGHTS]->shape.rank != 2 ||
                 tensor_count(rows) != shape_span(input, 0, input->rank - 1)))
        return fail(err, ERR_INVALID, "expected one matrix of weights and a scale for each row");
    return scales_columns_of(scale, &n->out[0]->shape) ||
           fail(err, ERR_INVALID, "expected one scale, or one for each column, got %s",
                shape_text(&scale->shape).chars);
}

static void store_sum(const struct node *n, int64_t index, int64_t sum)
{
    const struct tensor *scale = node_input(n, INTEGER_SCALE);
    if (!scale) {
        tensor_set_int(n->out[0], index, sum);
        return;
    }
    float factor = (float)tensor_get(scale, index % tensor_count(scale));
    const struct tensor *rows = node_input(n, INTEGER_ROW_SCALE);
    if (rows)
        factor *= (float)tensor_get(rows, index / n->in[INTEGER_WEIGHTS]->shape.dims[1]);
    const float real = (float)(int32_t)sum * factor;
    tensor_set(n->out[0], index, epilogue_apply(n, index, real));
}

static struct tensor take_floats(double **scratch, const struct tensor *like)
{
    return (struct tensor){
        .type = DT_F64, .shape = like->shape, .data = operands_take(scratch, tensor_count(like))};
}

static struct tensor centre(double **scratch, const struct node *n, int operand)
{
    const struct tensor *zero = node_input(n, operand + INTEGER_INPUT_ZERO);
    struct shape zero_shape = zero ? zero_point_shape(n, operand) : (struct shape){0};
    struct tensor centred = take_floats(scratch, n->in[operand]);
    double *values = centred.data;
    int64_t count = tensor_count(&centred);
    tensor_read(n->in[operand], 0, count, values);
    for (int64_t i = 0; zero && i < count; i++)
        values[i] -= tensor_get(zero, broadcast_source(&zero_shape, &centred.shape, i));
    return centred;
}

static bool integer_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    double *scratch = d->scratch;
    struct tensor input = centre(&scratch, n, INTEGER_INPUT);
    struct tensor weights = centre(&scratch, n, INTEGER_WEIGHTS);
    struct tensor sums = take_floats(&scratch, n->out[0]);
    struct descriptor real = {.node = as_real(n), .scratch = scratch, .team = d->team};
    real.node.in = (struct tensor *[]){&input, &weights};
    real.node.out = (struct tensor *[]){&sums};
    if (!real.node.op->reference(&real, err))
        return false;
    for (int64_t i = 0, count = tensor_count(&sums); i < count; i++)
        store_sum(n, i, tensor_get_int(&sums, i));
    return true;
}

static size_t integer_scratch(const struct node *n)
{
    struct node real = as_real(n);
    size_t own = operands_size(input_count(n, INTEGER_INPUT) + input_count(n, INTEGER_WEIGHTS) +
                               tensor_count(n->out[0]));
    size_t total;
    return checked_add(own, real.op->scratch(&real), &total) ? total : SIZE_MAX;
}

/* All rows must have the same zero points and scales, one or one for each output channel, unless
 * they come from QuantizeRows. */
static int integer_row_axis(const struct node *n, int axis, int input)
{
    const struct node real = as_real(n);
    if (input <= INTEGER_WEIGHTS)
        return real.op->row_axis(&real, axis, input);
    const bool follows_rows = input == INTEGER_INPUT_ZERO && node_input(n, INTEGER_ROW_SCALE) &&
                              shape_equal(&n->in[input]->shape, &n->in[INTEGER_ROW_SCALE]->shape);
    if (input == INTEGER_ROW_SCALE || follows_rows)
        return real.op->row_axis(&real, axis, INTEGER_INPUT);
    const struct tensor *parameter = n->in[input];
    const bool is_vector = input != INTEGER_INPUT_ZERO && parameter->shape.rank == 1;
    const bool is_shared = is_vector && (is_conv(n) || axis < n->out[0]->shape.rank - 1);
    return tensor_count(parameter) == 1 || is_shared ? ROWS_SHARED : ROWS_MIXED;
}

static double integer_flops(const struct node *n)
{
    struct node real = as_real(n);
    return real.op->flops(&real);
}

#define INTEGER_RECORD                                                                             \
    .min_inputs = 2, .types = TYPES_BYTE, .reference = integer_reference,                          \
    .scratch = integer_scratch, .row_axis = integer_row_axis, .flops = integer_flops

const struct op op_conv_integer = {
    .name = "ConvInteger",
    .max_inputs = 4,
    .flags = OP_CHANNELS_LAST,
    .attrs = ATTRS(WINDOW_ATTRS, {"kernel_shape", ATTR_INTS}, {"group", ATTR_INT}),
    .check = conv_integer_check,
    .infer = integer_infer,
    INTEGER_RECORD,
};

const struct op op_matmul_integer = {
    .name = "MatMulInteger",
    .max_inputs = 4,
    .check = integer_check,
    .infer = integer_infer,
    INTEGER_RECORD,
};

const struct op op_scaled_conv_integer = {
    .name = "ScaledConvInteger",
    .max_inputs = 6,
    .flags = OP_INTERNAL | OP_CHANNELS_LAST | OP_WEIGHTED | OP_EPILOGUE,
    .attrs = ATTRS(WINDOW_ATTRS, {"kernel_shape", ATTR_INTS}, {"group", ATTR_INT}),
    .check = scaled_check,
    .infer = scaled_infer,
    INTEGER_RECORD,
};

const struct op op_scaled_matmul_integer = {
    .name = "ScaledMatMulInteger",
    .max_inputs = 6,
    .flags = OP_INTERNAL | OP_WEIGHTED | OP_EPILOGUE,
    .check = scaled_check,
    .infer = scaled_infer,
    INTEGER_RECORD,
};

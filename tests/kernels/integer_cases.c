/* Seeded cases for the integer workloads, which must give the very bits of the reference. */
#include "cases.h"
#include "ops/quant/integer.h"
#include "ops/tensor/codec.h"

static enum dtype any_byte(struct trial *t)
{
    return one_in(t, 2) ? DT_U8 : DT_I8;
}

/* A case's type, if it has one, is that of its activations. */
static enum dtype activation_type(struct trial *t, const struct kernel_case *c)
{
    return c->type ? c->type : any_byte(t);
}

static int64_t either_end(struct trial *t, enum dtype type)
{
    return one_in(t, 2) ? dtype_min(type) : dtype_max(type);
}

static int64_t any_zero_point(struct trial *t, enum dtype type)
{
    if (dtype_size(type) > 1)
        return (dtype_min(type) + dtype_max(type) + 1) / 2;
    return one_in(t, 3) ? either_end(t, type) : pick(t, dtype_min(type), dtype_max(type));
}

/* Powers of two bring many ties. */
static double near_scale(struct trial *t, double scale)
{
    return t->seed % 3 == 0 ? exp2(round(log2(scale))) : scale * pick_real(t, 0.7, 1.4);
}

/* In these trials each operand is all one end of its range, where sums are largest. */
static bool is_extreme(const struct trial *t)
{
    return t->seed % 7 == 1;
}

static struct tensor *add_integers(struct trial *t, int index, enum dtype type, struct shape shape)
{
    struct tensor *tensor = trial_input(t, index, type, shape, 0);
    const int64_t end = either_end(t, type);
    const int64_t low = is_extreme(t) ? end : dtype_min(type);
    const int64_t high = is_extreme(t) ? end : dtype_max(type);
    for (int64_t i = tensor_count(tensor) - 1; i >= 0; i--)
        tensor_set_int(tensor, i, pick(t, low, high));
    return tensor;
}

/* Its real values lie within about +-range. */
static void quantise(struct trial *t, struct tensor *tensor, enum dtype type, double range)
{
    const double steps = (double)(dtype_max(type) - dtype_min(type)) / 2;
    tensor->type = type;
    trial_quantise(t, tensor, -1, near_scale(t, range / steps), any_zero_point(t, type));
}

static struct tensor *add_quantised(struct trial *t, int index, enum dtype type, struct shape shape)
{
    struct tensor *tensor = add_integers(t, index, type, shape);
    quantise(t, tensor, type, 1);
    return tensor;
}

static void maybe_clamp(struct trial *t, double range)
{
    struct epilogue *epilogue = &t->node.epilogue;
    epilogue->clamps = one_in(t, 3);
    epilogue->low = one_in(t, 4) ? -INFINITY : (float)(range * pick_real(t, -0.5, 0.1));
    epilogue->high = one_in(t, 4) ? INFINITY : (float)(range * pick_real(t, 0, 0.5));
}

static bool is_scaled(const struct kernel_case *c)
{
    return c->op == &op_scaled_conv_integer || c->op == &op_scaled_matmul_integer;
}

static bool is_raw(const struct kernel_case *c)
{
    return c->op == &op_conv_integer || c->op == &op_matmul_integer || is_scaled(c);
}

static void maybe_constant(struct trial *t, struct tensor *tensor)
{
    if (!one_in(t, 3))
        trial_make_constant(tensor);
}

/* In the units of the sum. A few are so large that it no longer fits 32 bits. */
static void add_bias(struct trial *t, int index, int64_t channels, int64_t terms)
{
    const struct quant *weights = t->in[1]->quant;
    const bool wide = dtype_size(t->in[0]->type) > 1;
    const double usual = (wide ? 1e6 : 4e3) * sqrt((double)terms);
    const double range =
        t->node.op != &op_conv_transpose && one_in(t, 8) ? (wide ? 1e12 : 4e9) : usual;
    struct tensor *bias = trial_input(t, index, wide ? DT_I64 : DT_I32, SHAPE(channels), range);
    const struct trial_quant quant = trial_quantise(t, bias, weights->count > 1 ? 0 : -1, 1, 0);
    for (size_t i = 0; i < quant.count; i++)
        quant.scales[i] = t->in[0]->quant->scales[0] * weights->scales[i];
    trial_make_constant(bias);
}

static void add_zero_points(struct trial *t, int64_t channels)
{
    if (!one_in(t, 4))
        maybe_constant(t, add_integers(t, 2, t->in[0]->type, (struct shape){0}));
    if (!one_in(t, 4))
        maybe_constant(t, add_integers(t, 3, t->in[1]->type, SHAPE(one_in(t, 2) ? channels : 1)));
}

/* Results stay within about 3. Only a residual or an activation may round otherwise. */
static void epilogue_scaled(struct trial *t, const struct kernel_case *c, int64_t columns,
                            int64_t terms)
{
    struct epilogue *epilogue = &t->node.epilogue;
    trial_input(t, INTEGER_SCALE, DT_F32, SHAPE(one_in(t, 2) ? columns : 1),
                0x1p-16 / (double)terms);
    trial_infer(t, c->op);
    if (one_in(t, 2))
        trial_input(t, epilogue->bias = INTEGER_ROW_SCALE + 1, DT_F32, SHAPE(columns), 1);
    if (one_in(t, 2))
        trial_input(t, epilogue->residual = INTEGER_ROW_SCALE + 2, DT_F32, t->output.shape, 1);
    maybe_clamp(t, 2);
    maybe_activate(t);
    t->tolerance = (struct tolerance){0};
    if (epilogue->residual || epilogue->activation)
        t->tolerance = (struct tolerance){1e-6, 4e-7};
}

/* Quantised operands give floats, if a case has a tolerance. */
static void epilogue_floats(struct trial *t, const struct kernel_case *c, int64_t columns)
{
    if (c->op != &op_matmul && !one_in(t, 4))
        trial_make_constant(trial_input(t, 2, DT_F32, SHAPE(columns), 1));
    trial_infer(t, c->op);
    if (c->op == &op_conv_transpose)
        return;
    if (one_in(t, 2))
        trial_input(t, t->node.epilogue.residual = 3, DT_F32, t->output.shape, 1);
    maybe_clamp(t, 2);
    maybe_activate(t);
}

/* `axis` is that of the weights' output channels, or negative if they have none. */
static void epilogue_product(struct trial *t, const struct kernel_case *c, struct shape input,
                             struct shape shape, int axis)
{
    const int64_t channels = axis < 0 ? 1 : shape.dims[axis];
    const bool transposed = c->op == &op_conv_transpose;
    const int64_t terms = axis == 0 ? shape_count(&shape) / channels : input.dims[input.rank - 1];
    struct tensor *x = add_integers(t, 0, activation_type(t, c), input);
    struct tensor *weights = add_integers(t, 1, any_byte(t), shape);
    maybe_constant(t, weights);
    if (is_raw(c)) {
        add_zero_points(t, channels);
        if (is_scaled(c))
            epilogue_scaled(t, c, channels, terms);
        else
            trial_infer(t, c->op);
        return;
    }
    quantise(t, x, x->type, 1);
    const struct trial_quant quant = trial_quantise(t, weights, one_in(t, 2) ? axis : -1, 1, 0);
    const bool is_symmetric = !one_in(t, 3);
    const int32_t middle = weights->type == DT_U8 ? 128 : 0;
    for (size_t i = 0; i < quant.count; i++) {
        quant.scales[i] = (float)near_scale(t, 0.01);
        quant.zero_points[i] = is_symmetric ? middle : (int32_t)any_zero_point(t, weights->type);
    }
    if (c->tolerance.relative) {
        epilogue_floats(t, c, transposed ? channels * attr_int(&t->node, "group", 1) : channels);
        return;
    }
    /* Mostly wide enough that results do not saturate; sometimes the factor is far above 1. */
    const double sum = is_extreme(t) || one_in(t, 2) ? 4.0 * (double)terms : sqrt((double)terms);
    const double range = one_in(t, 10) ? pow(10, pick_real(t, -9, -2)) : sum;
    quantise(t, &t->output, one_in(t, 8) ? any_byte(t) : x->type, range);
    if (c->op != &op_matmul && !one_in(t, 4) &&
        (!transposed || attr_int(&t->node, "group", 1) == 1))
        add_bias(t, 2, channels, terms);
    trial_infer(t, c->op);
    if (c->op == &op_matmul && axis >= 0 && one_in(t, 2))
        add_bias(t, t->node.epilogue.bias = 2, channels, terms);
    if (!transposed)
        maybe_clamp(t, range);
}

static void epilogue_conv(struct trial *t, const struct kernel_case *c, struct shape image,
                          struct shape kernel, int64_t groups, int64_t outputs)
{
    const int64_t inputs = image.dims[image.rank - 1] / groups;
    const struct shape weights = {kernel.rank + 2,
                                  {groups * outputs, inputs, kernel.dims[0], kernel.dims[1]}};
    trial_int(t, "group", groups);
    epilogue_product(t, c, image, weights, 0);
}

static void conv(struct trial *t, const struct kernel_case *c)
{
    const struct shape kernel = any_kernel(t, 4);
    const int64_t groups = one_in(t, 3) ? pick(t, 2, 3) : 1;
    const int64_t most = c->type && !t->large ? 100 : 37;
    const int64_t inputs = one_in(t, 2) ? pick(t, 1, 4) : pick(t, 5, most);
    const struct shape image = add_window(t, &kernel, groups * inputs, t->large ? 30 : 7);
    epilogue_conv(t, c, image, kernel, groups, one_in(t, 4) ? 8 * pick(t, 1, 10) : pick(t, 1, 45));
}

/* Several groups share a panel. */
static void small_groups(struct trial *t, const struct kernel_case *c)
{
    const struct shape kernel = any_kernel(t, 3);
    const int64_t groups = pick(t, 2, 8);
    const struct shape image = add_window(t, &kernel, groups * pick(t, 2, 8), t->large ? 30 : 7);
    epilogue_conv(t, c, image, kernel, groups, INT64_C(1) << pick(t, 0, 3));
}

static void transposed_conv(struct trial *t, const struct kernel_case *c)
{
    const int64_t groups = one_in(t, 3) ? pick(t, 2, 3) : 1;
    const int64_t inputs = groups * pick(t, 1, 20);
    const int64_t side = t->large ? 14 : 6;
    t->node.op = c->op;
    trial_int(t, "channels_last", 1);
    trial_int(t, "group", groups);
    trial_ints(t, "strides", (int64_t[]){pick(t, 1, 3), pick(t, 1, 3)}, 2);
    trial_ints(t, "dilations", (int64_t[]){1, pick(t, 1, 2)}, 2);
    trial_ints(t, "pads", (int64_t[]){pick(t, 0, 1), pick(t, 0, 1), pick(t, 0, 1), 0}, 4);
    epilogue_product(t, c, SHAPE(pick(t, 1, 2), pick(t, 3, side), pick(t, 2, side), inputs),
                     SHAPE(inputs, pick(t, 1, 40), pick(t, 1, 4), pick(t, 1, 4)), 1);
}

/* The shape that the sliding kernel takes, with channels for whole panels and for a part of one. */
static void sliding_conv(struct trial *t, const struct kernel_case *c)
{
    const int64_t channels = one_in(t, 2) ? 32 : pick(t, 2, 70);
    const int64_t side = t->large ? 30 : 9;
    trial_int(t, "channels_last", 1);
    trial_ints(t, "strides", (int64_t[]){pick(t, 1, 3), pick(t, 1, 2)}, 2);
    trial_ints(t, "pads", (int64_t[]){pick(t, 0, 4), pick(t, 0, 4), pick(t, 2, 4), pick(t, 2, 4)},
               4);
    epilogue_conv(t, c, SHAPE(pick(t, 1, 2), pick(t, 1, side), pick(t, 1, side), channels),
                  SHAPE(3, 3), channels, 1);
}

/* Every pair of adjacent inputs, against the weights that take a sum of 16 bits furthest. */
static void every_pair(struct trial *t, const struct kernel_case *c)
{
    enum { DEPTH = 512, COLUMNS = 20 };
    const int64_t zero_points[] = {0, 128, 255, pick(t, 1, 254)};
    struct tensor *input = trial_input(t, 0, DT_U8, SHAPE(2 * 256 * 256 / DEPTH, DEPTH), 0);
    for (int64_t i = tensor_count(input) - 1; i >= 0; i--)
        tensor_set_int(input, i, i % 2 ? i / 2 % 256 : i / 2 / 256);
    struct tensor *weights = trial_input(t, 1, DT_I8, SHAPE(DEPTH, COLUMNS), 0);
    for (int64_t i = tensor_count(weights) - 1; i >= 0; i--)
        tensor_set_int(weights, i,
                       i % COLUMNS == 0   ? INT8_MIN
                       : i % COLUMNS == 1 ? INT8_MAX
                                          : either_end(t, DT_I8));
    tensor_set_int(trial_input(t, 2, DT_U8, (struct shape){0}, 0), 0, zero_points[t->seed % 4]);
    trial_infer(t, c->op);
}

/* The same edge for inputs that stay unsigned. Pairs add up to about 256, and the bias brings
 * their sums into the output's range, where an error of one shows. */
static void unsigned_pairs(struct trial *t, const struct kernel_case *c)
{
    enum { ROWS = 1000, DEPTH = 8, COLUMNS = 20 };
    struct tensor *input = trial_input(t, 0, DT_U8, SHAPE(ROWS, DEPTH), 0);
    for (int64_t row = 0; row < ROWS; row++) {
        const int64_t at = row * DEPTH + 2 * pick(t, 0, DEPTH / 2 - 1);
        const int64_t first = pick(t, 2, 255);
        tensor_set_int(input, at, first);
        tensor_set_int(input, at + 1, pick(t, 255, 257) - first);
    }
    struct tensor *weights = trial_input(t, 1, DT_I8, SHAPE(DEPTH, COLUMNS), 0);
    struct tensor *bias = trial_input(t, 2, DT_I32, SHAPE(COLUMNS), 0);
    for (int64_t i = tensor_count(weights) - 1; i >= 0; i--) {
        tensor_set_int(weights, i, i % 2 ? INT8_MIN : INT8_MAX);
        tensor_set_int(bias, i % COLUMNS, INT64_C(-256) * (i % 2 ? INT8_MIN : INT8_MAX));
    }
    trial_make_constant(bias);
    t->output.type = DT_I8;
    for (int i = 0; i < 4; i++)
        trial_quantise(t, i < 3 ? t->in[i] : &t->output, -1, 1, 0);
    trial_infer(t, c->op);
}

static void pointwise_conv(struct trial *t, const struct kernel_case *c)
{
    const int64_t side = t->large ? 30 : 7;
    trial_int(t, "channels_last", 1);
    epilogue_conv(t, c, SHAPE(pick(t, 1, 2), pick(t, 1, side), pick(t, 1, side), pick(t, 1, 50)),
                  SHAPE(1, 1), 1, pick(t, 1, 140));
}

/* Its channels come in eights, as Arm's matrix instructions take them. */
static void octet_conv(struct trial *t, const struct kernel_case *c)
{
    const struct shape kernel = one_in(t, 2) ? SHAPE(1, 1) : any_kernel(t, 3);
    const int64_t channels = 8 * pick(t, 1, 8);
    const struct shape image = add_window(t, &kernel, channels, t->large ? 20 : 10);
    epilogue_conv(t, c, image, kernel, 1, one_in(t, 2) ? 16 * pick(t, 1, 2) : pick(t, 9, 40));
}

/* Its rows are cut into several patches, some of which may see only padding. */
static void long_conv(struct trial *t, const struct kernel_case *c)
{
    const int64_t channels = pick(t, 2, 5);
    const struct shape kernel = SHAPE(pick(t, 1, 2), pick(t, 1, 3));
    trial_int(t, "channels_last", 1);
    trial_ints(t, "strides", (int64_t[]){1, pick(t, 1, 2)}, 2);
    trial_ints(t, "pads", (int64_t[]){pick(t, 0, 2), pick(t, 0, 500), 0, pick(t, 0, 500)}, 4);
    epilogue_conv(t, c, SHAPE(1, 2, pick(t, 300, 900), channels), kernel,
                  one_in(t, 2) ? channels : 1, pick(t, 1, 3));
}

static void depthwise_conv(struct trial *t, const struct kernel_case *c)
{
    const struct shape kernel = one_in(t, 2) ? SHAPE(3, 3) : any_kernel(t, 7);
    const int64_t multiplier = one_in(t, 4) ? pick(t, 2, 19) : 1;
    const int64_t channels = multiplier > 1 ? pick(t, 2, 6)
                             : one_in(t, 3) ? 16 * pick(t, 1, 7)
                                            : pick(t, 2, 80);
    const struct shape image = add_window(t, &kernel, channels, t->large ? 40 : 12);
    epilogue_conv(t, c, image, kernel, channels, multiplier);
}

/* So few channels that several pixels fit one panel. */
static void narrow_depthwise_conv(struct trial *t, const struct kernel_case *c)
{
    const struct shape kernel = one_in(t, 2) ? SHAPE(3, 3) : any_kernel(t, 5);
    const int64_t channels = one_in(t, 2) ? 4 * pick(t, 1, 4) : pick(t, 2, 10);
    const struct shape image = add_window(t, &kernel, channels, t->large ? 70 : 16);
    epilogue_conv(t, c, image, kernel, channels, 1);
}

static void gemm(struct trial *t, const struct kernel_case *c)
{
    const int64_t m = t->large ? pick(t, 200, 500) : pick(t, 1, one_in(t, 2) ? 2 : 20);
    const int64_t n = pick(t, 1, 70);
    const int64_t k = pick(t, 1, c->type && !t->large ? 900 : 70);
    const bool transposed = one_in(t, 2);
    trial_int(t, "transB", transposed);
    epilogue_product(t, c, one_in(t, 4) ? SHAPE(2, m, k) : SHAPE(m, k),
                     transposed ? SHAPE(n, k) : SHAPE(k, n), !transposed);
}

/* Large ones are shared out by their panels. */
static void one_row(struct trial *t, const struct kernel_case *c)
{
    const int64_t n = pick(t, 1, t->large ? 600 : 100);
    const int64_t k = pick(t, 1, t->large ? 600 : 100);
    epilogue_product(t, c, SHAPE(1, k), SHAPE(k, n), 1);
}

static void matmul(struct trial *t, const struct kernel_case *c)
{
    const int64_t m = pick(t, 1, t->large ? 100 : 14);
    const int64_t n = pick(t, 1, 70);
    const int64_t k = pick(t, 1, 70);
    const struct shape as[] = {SHAPE(k), SHAPE(m, k), SHAPE(2, m, k), SHAPE(3, 1, m, k)};
    const struct shape bs[] = {SHAPE(k), SHAPE(k, n), SHAPE(k, n), SHAPE(2, k, n)};
    const struct shape a = PICK_FROM(t, as);
    const struct shape b =
        c->op == &op_scaled_matmul_integer ? bs[pick(t, 1, 3)] : PICK_FROM(t, bs);
    epilogue_product(t, c, a, b, b.rank > 1 ? b.rank - 1 : -1);
}

/* Every product is 255 by 255, so 32 bits hold 33,025 of them. */
static void overflowing_sums(struct trial *t, const struct kernel_case *c)
{
    const int64_t k = t->seed % 4 < 2 ? 33025 + (int64_t)(t->seed % 2) : pick(t, 34000, 60000);
    for (int i = 0; i < 2; i++) {
        struct tensor *operand = trial_input(t, i, DT_U8, i ? SHAPE(k, 1) : SHAPE(1, k), 0);
        for (int64_t at = 0; at < k; at++)
            tensor_set_int(operand, at, UINT8_MAX);
        if (!is_raw(c))
            trial_quantise(t, operand, -1, 1, 0);
    }
    if (!is_raw(c)) {
        t->output.type = DT_I8;
        trial_quantise(t, &t->output, -1, 4e7, 0);
    }
    trial_infer(t, c->op);
}

static void epilogue_reals(struct trial *t, const struct kernel_case *c, double range)
{
    if (!one_in(t, 8))
        quantise(t, &t->output, activation_type(t, c), one_in(t, 8) ? range / 50 : range);
    trial_infer(t, c->op);
}

static void arithmetic(struct trial *t, const struct kernel_case *c)
{
    const struct shape whole = any_shape(t, 0);
    for (int i = 0; i < 2; i++) {
        struct shape shape = whole;
        const bool broadcast = one_in(t, 3) && (i == 1 || c->op != &op_prelu);
        for (int axis = 0; broadcast && axis < shape.rank; axis++)
            shape.dims[axis] = one_in(t, 2) ? 1 : shape.dims[axis];
        maybe_constant(t, add_quantised(t, i, activation_type(t, c), shape));
    }
    epilogue_reals(t, c, 2);
    if (c->op == &op_add)
        maybe_clamp(t, 2);
}

/* Every pair of bytes, with scales that put many sums within a rounding error of a tie. */
static void near_ties(struct trial *t, const struct kernel_case *c)
{
    const double step = pick_real(t, 0.01, 0.1);
    for (int i = 0; i < 2; i++) {
        struct tensor *operand = trial_input(t, i, DT_U8, i ? SHAPE(256) : SHAPE(256, 1), 0);
        for (int64_t at = 0; at < 256; at++)
            tensor_set_int(operand, at, at);
        trial_quantise(t, operand, -1, step * (double)pick(t, 1, 13) / 10, pick(t, 0, UINT8_MAX));
    }
    t->output.type = DT_I8;
    trial_quantise(t, &t->output, -1, step, 0);
    trial_infer(t, c->op);
}

static void pool(struct trial *t, const struct kernel_case *c)
{
    const struct shape kernel = any_kernel(t, 4);
    const struct shape image = add_window(t, &kernel, pick(t, 1, 90), t->large ? 30 : 7);
    struct tensor *input = add_integers(t, 0, activation_type(t, c), image);
    trial_ints(t, "kernel_shape", kernel.dims, kernel.rank);
    trial_int(t, "ceil_mode", one_in(t, 2));
    if (c->op == &op_average_pool)
        trial_int(t, "count_include_pad", one_in(t, 2));
    if (c->op == &op_max_pool && one_in(t, 4)) {
        trial_infer(t, c->op);
        return;
    }
    quantise(t, input, input->type, 1);
    if (one_in(t, 2)) {
        epilogue_reals(t, c, 1);
        return;
    }
    t->output.type = input->type;
    t->output.quant = input->quant;
    trial_infer(t, c->op);
}

static void global_pool(struct trial *t, const struct kernel_case *c)
{
    const struct shape shape = SHAPE(pick(t, 1, 2), pick(t, 1, 33), pick(t, 1, 33), pick(t, 1, 33));
    add_quantised(t, 0, activation_type(t, c), shape);
    trial_int(t, "channels_last", !one_in(t, 3));
    epilogue_reals(t, c, 1);
}

static void reduction(struct trial *t, const struct kernel_case *c)
{
    const int rank = add_quantised(t, 0, any_byte(t), any_shape(t, 1))->shape.rank;
    const int64_t first = pick(t, 0, rank - 1);
    const struct tensor *axes = trial_input(t, 1, DT_I64, SHAPE(pick(t, 1, rank - first)), 0);
    for (int64_t i = 0; i < tensor_count(axes); i++)
        tensor_set_int(axes, i, first + i);
    epilogue_reals(t, c, c->op == &op_reduce_sum ? 20 : 1);
}

static void softmax(struct trial *t, const struct kernel_case *c)
{
    const enum dtype type = any_byte(t);
    const struct shape shape =
        SHAPE(pick(t, 1, t->large ? 20 : 3), pick(t, 1, t->large ? 3000 : 30));
    quantise(t, add_integers(t, 0, type, shape), type, pow(10, pick_real(t, 0, 2.5)));
    epilogue_reals(t, c, 0.5);
}

static void inner_softmax(struct trial *t, const struct kernel_case *c)
{
    const enum dtype type = any_byte(t);
    const struct shape shape =
        SHAPE(pick(t, 1, 3), pick(t, 1, 40), pick(t, 2, t->large ? 900 : 40));
    quantise(t, add_integers(t, 0, type, shape), type, pow(10, pick_real(t, 0, 2)));
    trial_int(t, "axis", 1);
    quantise(t, &t->output, any_byte(t), 0.5);
    trial_infer(t, c->op);
}

/* An output with the input's scale has many exact ties. */
static void linear_resize(struct trial *t, const struct kernel_case *c)
{
    static const char *const transforms[] = {"half_pixel", "align_corners", "asymmetric"};
    const int64_t side = t->large ? 20 : 6;
    const struct shape shape =
        SHAPE(pick(t, 1, 2), pick(t, 1, side), pick(t, 1, side), pick(t, 1, 20));
    const struct tensor *input = add_quantised(t, 0, any_byte(t), shape);
    const int64_t first = pick(t, 1, 2);
    struct tensor *sizes = trial_input(t, 3, DT_I64, SHAPE(4), 0);
    for (int axis = 0; axis < 4; axis++) {
        const int64_t size = shape.dims[axis];
        const int64_t changed = one_in(t, 3) ? pick(t, 1, 3 * size) : size * 2 * pick(t, 1, 3);
        tensor_set_int(sizes, axis, axis == first || axis == first + 1 ? changed : size);
    }
    trial_make_constant(sizes);
    trial_string(t, "mode", "linear");
    trial_string(t, "coordinate_transformation_mode", PICK_FROM(t, transforms));
    t->output.type = input->type;
    t->output.quant = input->quant;
    if (one_in(t, 3))
        quantise(t, &t->output, any_byte(t), 1);
    trial_infer(t, c->op);
}

/* Other inputs are single constants. */
static void byte_function(struct trial *t, const struct kernel_case *c)
{
    const enum dtype type = any_byte(t);
    const int inputs = MIN(c->op->max_inputs, 3);
    const int varying = c->op == &op_div && one_in(t, 2);
    for (int i = 0; i < inputs; i++) {
        if (i == varying)
            quantise(t, add_integers(t, i, type, any_shape(t, 1)), type, 4);
        else
            trial_make_constant(trial_input(t, i, DT_F32, (struct shape){0}, 2));
    }
    quantise(t, &t->output, any_byte(t), 2);
    trial_infer(t, c->op);
}

static void change_of_sign(struct trial *t, const struct kernel_case *c)
{
    const int64_t zero_point = pick(t, 0, UINT8_MAX);
    trial_quantise(t, add_integers(t, 0, DT_U8, any_shape(t, 1)), -1, 0.1, zero_point);
    t->output.type = DT_I8;
    trial_quantise(t, &t->output, -1, 0.1, zero_point - 128);
    trial_infer(t, c->op);
}

static void dynamic_quantize(struct trial *t, const struct kernel_case *c)
{
    const struct tensor *x = trial_input(t, 0, DT_F32, any_shape(t, 0), (double)pick(t, 0, 5));
    const double shift = 5.0 * (double)pick(t, -1, 1);
    for (int64_t i = tensor_count(x) - 1; i >= 0; i--)
        tensor_set(x, i, tensor_get(x, i) + shift);
    static const double outliers[] = {NAN, 20, -20, INFINITY};
    if (one_in(t, 2))
        tensor_set(x, pick(t, 0, tensor_count(x) - 1), PICK_FROM(t, outliers));
    t->node.output_count = 3;
    trial_infer(t, c->op);
}

static void look_up(struct trial *t, const struct kernel_case *c)
{
    add_integers(t, 0, any_byte(t), any_shape(t, 1));
    trial_make_constant(add_integers(t, 1, any_byte(t), SHAPE(256)));
    trial_infer(t, c->op);
}

/* A quantised result may be one step off, as the floats before it may round otherwise. */
static void fused_dequantize(struct trial *t, const struct kernel_case *c)
{
    const struct shape shape = SHAPE(pick(t, 1, 30), pick(t, 1, t->large ? 5000 : 100));
    add_quantised(t, 0, any_byte(t), shape);
    if (one_in(t, 2)) {
        quantise(t, &t->output, any_byte(t), 4);
        t->tolerance.absolute = 1.001 * t->output.quant->scales[0];
    }
    trial_infer(t, c->op);
    if (!one_in(t, 3))
        trial_input(t, t->node.epilogue.bias = 1, DT_F32, SHAPE(shape.dims[1]), 1);
    if (one_in(t, 2))
        trial_input(t, t->node.epilogue.residual = 2, DT_F32, shape, 1);
    maybe_clamp(t, 2);
    maybe_activate(t);
}

/* The parameters come with the request, for the whole tensor or along an axis. */
static void linear(struct trial *t, const struct kernel_case *c)
{
    const struct shape shape = any_shape(t, 1);
    const enum dtype type = any_byte(t);
    const int64_t axis = pick(t, 0, shape.rank - 1);
    const struct shape parameters = SHAPE(one_in(t, 3) ? 1 : shape.dims[axis]);
    if (c->op == &op_quantize_linear)
        trial_input(t, 0, DT_F32, shape, 10);
    else
        add_integers(t, 0, type, shape);
    trial_input(t, 1, DT_F32, parameters, 0.1);
    add_integers(t, 2, type, parameters);
    trial_int(t, "axis", axis);
    trial_infer(t, c->op);
}

static void cast(struct trial *t, const struct kernel_case *c)
{
    add_integers(t, 0, DT_I32, any_shape(t, 0));
    trial_int(t, "to", DT_F32);
    trial_infer(t, c->op);
}

/* The sums are exact. The scale, the sum's conversion and the epilogue's steps each round once. */
#define TO_FLOATS .tolerance = {1e-6, 1e-6}

const struct kernel_case integer_cases[] = {
    {"conv", conv, &op_conv, 120},
    {"conv", conv, &op_conv, 48, .type = DT_I16},
    {"conv", conv, &op_conv_integer, 32},
    {"pointwise", pointwise_conv, &op_conv, 32},
    {"octets", octet_conv, &op_conv, 24},
    {"octets", octet_conv, &op_conv_integer, 8},
    {"one row", one_row, &op_matmul, 48},
    {"long", long_conv, &op_conv, 16},
    {"depthwise", depthwise_conv, &op_conv, 80},
    {"depthwise", depthwise_conv, &op_conv, 24, .type = DT_I16},
    {"depthwise", depthwise_conv, &op_conv_integer, 24},
    {"narrow depthwise", narrow_depthwise_conv, &op_conv, 80},
    {"narrow depthwise", narrow_depthwise_conv, &op_conv, 24, .type = DT_I16},
    {"narrow depthwise", narrow_depthwise_conv, &op_conv_integer, 32},
    {"gemm", gemm, &op_gemm, 64},
    {"gemm", gemm, &op_gemm, 32, .type = DT_I16},
    {"gemm", gemm, &op_gemm, 8, .type = DT_U16},
    {"matmul", matmul, &op_matmul, 48},
    {"matmul", matmul, &op_matmul_integer, 48},
    {"overflow", overflowing_sums, &op_matmul, 4},
    {"overflow", overflowing_sums, &op_matmul_integer, 4},
    {"add", arithmetic, &op_add, 32},
    {"add", arithmetic, &op_add, 8, .type = DT_I16},
    {"near ties", near_ties, &op_add, 8},
    {"mul", arithmetic, &op_mul, 32},
    {"mul", arithmetic, &op_mul, 8, .type = DT_I16},
    {"prelu", arithmetic, &op_prelu, 8},
    {"sub", arithmetic, &op_sub, 16},
    {"average pool", pool, &op_average_pool, 40},
    {"average pool", pool, &op_average_pool, 8, .type = DT_I16},
    {"max pool", pool, &op_max_pool, 32},
    {"global average pool", global_pool, &op_global_average_pool, 16},
    {"global max pool", global_pool, &op_global_max_pool, 8, .type = DT_I16},
    {"reduce max", reduction, &op_reduce_max, 8},
    {"reduce mean", reduction, &op_reduce_mean, 16},
    {"reduce sum", reduction, &op_reduce_sum, 8},
    {"softmax", softmax, &op_softmax, 32},
    {"clip", byte_function, &op_clip, 6},
    {"div", byte_function, &op_div, 6},
    {"quantize", byte_function, &op_quantize, 6},
    {"sigmoid", byte_function, &op_sigmoid, 6},
    {"dynamic quantize", dynamic_quantize, &op_dynamic_quantize_linear, 32},
    {"cast", cast, &op_cast, 8},
    {"change of sign", change_of_sign, &op_quantize, 8},
    {"transposed", transposed_conv, &op_conv_transpose, 80},
    {"sliding", sliding_conv, &op_conv, 40},
    {"sliding", sliding_conv, &op_conv, 12, .type = DT_I16},
    {"sliding", sliding_conv, &op_conv_integer, 12},
    {"every pair", every_pair, &op_matmul_integer, 4},
    {"unsigned pairs", unsigned_pairs, &op_gemm, 1},
    {"scaled", matmul, &op_scaled_matmul_integer, 48},
    {"scaled", conv, &op_scaled_conv_integer, 24},
    {"scaled depthwise", depthwise_conv, &op_scaled_conv_integer, 8},
    {"small groups", small_groups, &op_conv, 40},
    {"small groups", small_groups, &op_conv_integer, 8},
    {"to floats", conv, &op_conv, 24, TO_FLOATS},
    {"to floats", depthwise_conv, &op_conv, 8, TO_FLOATS},
    {"to floats", transposed_conv, &op_conv_transpose, 8, TO_FLOATS},
    {"to floats", gemm, &op_gemm, 8, TO_FLOATS},
    {"to floats", matmul, &op_matmul, 16, TO_FLOATS},
    {"look up", look_up, &op_look_up, 8},
    {"fused dequantize", fused_dequantize, &op_fused_dequantize, 24, TO_FLOATS},
    {"linear", linear, &op_quantize_linear, 12},
    {"linear", linear, &op_dequantize_linear, 12},
    {"inner softmax", inner_softmax, &op_softmax, 16},
    {"linear resize", linear_resize, &op_resize, 48},
    {"near ties", near_ties, &op_mul, 4},
    {0},
};

/* Seeded odd shapes for every family of workloads. */
#include "cases.h"

#include <float.h>

#include "ops/tensor/codec.h"

static void plant(struct trial *t, const struct tensor *tensor, const double *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        tensor_set(tensor, pick(t, 0, tensor_count(tensor) - 1), values[i]);
}

static void maybe_plant_faults(struct trial *t, const struct tensor *tensor)
{
    static const double faults[] = {NAN, INFINITY, -INFINITY};
    if (one_in(t, 3))
        plant(t, tensor, &PICK_FROM(t, faults), 1);
}

struct shape any_shape(struct trial *t, int least_rank)
{
    struct shape shape = {.rank = (int)pick(t, least_rank, 4)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = one_in(t, 5) ? 1 : pick(t, 2, axis + 2 < shape.rank ? 4 : 41);
    if (t->large && shape.rank > 0)
        shape.dims[pick(t, 0, shape.rank - 1)] *= 220000 / shape_count(&shape) + 1;
    return shape;
}

/* `extra` is the first input that the operator itself has no use for. */
void add_epilogue(struct trial *t, int extra, bool may_have_bias)
{
    struct epilogue *epilogue = &t->node.epilogue;
    const struct shape shape = t->output.shape;
    if (may_have_bias && one_in(t, 2)) {
        epilogue->bias = extra++;
        trial_input(t, epilogue->bias, DT_F32, SHAPE(shape.dims[shape.rank - 1]), 1);
    }
    if (one_in(t, 2)) {
        epilogue->residual = extra;
        maybe_plant_faults(t, trial_input(t, extra, DT_F32, shape, 1));
    }
    epilogue->clamps = one_in(t, 2);
    epilogue->low = one_in(t, 4) ? -INFINITY : -0.5F;
    epilogue->high = one_in(t, 2) ? INFINITY : 2;
}

/* The tolerance is that of the functions by themselves. */
void maybe_activate(struct trial *t)
{
    static const struct node activations[] = {{&op_gelu},       {&op_swish},   {&op_hard_swish},
                                              {&op_leaky_relu}, {&op_sigmoid}, {&op_tanh}};
    if (!one_in(t, 3))
        return;
    t->node.epilogue.activation = &PICK_FROM(t, activations);
    t->tolerance.relative = 5e-7;
    t->tolerance.absolute = 2e-7;
}

static void add_weights(struct trial *t, struct shape shape)
{
    static const enum dtype types[] = {DT_F32, DT_F32, DT_F16, DT_BF16};
    struct tensor *weights = trial_input(t, 1, PICK_FROM(t, types), shape, 1);
    if (!one_in(t, 3))
        trial_make_constant(weights);
}

struct shape add_window(struct trial *t, const struct shape *kernel, int64_t channels, int64_t room)
{
    const int rank = kernel->rank;
    struct shape image = {rank + 2, {pick(t, 1, 2)}};
    int64_t strides[2], dilations[2], pads[4];
    for (int i = 0; i < rank; i++) {
        strides[i] = one_in(t, 2) ? 1 : pick(t, 2, 3);
        dilations[i] = one_in(t, 4) ? pick(t, 2, 3) : 1;
        pads[i] = pick(t, 0, 3);
        pads[rank + i] = pick(t, 0, 3);
        int64_t least = (kernel->dims[i] - 1) * dilations[i] + 1 - pads[i] - pads[rank + i];
        image.dims[i + 1] = MAX(least, 1) + pick(t, t->large ? room / 2 : 0, room);
    }
    image.dims[rank + 1] = channels;
    trial_ints(t, "strides", strides, rank);
    trial_ints(t, "dilations", dilations, rank);
    trial_ints(t, "pads", pads, (size_t)rank * 2);
    trial_int(t, "channels_last", 1);
    return image;
}

struct shape any_kernel(struct trial *t, int64_t longest)
{
    struct shape kernel = SHAPE(pick(t, 1, longest), pick(t, 1, longest));
    kernel.rank = one_in(t, 5) ? 1 : 2;
    return kernel;
}

static void epilogue_conv(struct trial *t, struct shape image, struct shape kernel, int64_t groups,
                          int64_t outputs)
{
    const int64_t inputs = image.dims[image.rank - 1] / groups;
    maybe_plant_faults(t, trial_input(t, 0, DT_F32, image, 1));
    add_weights(t, (struct shape){kernel.rank + 2,
                                  {groups * outputs, inputs, kernel.dims[0], kernel.dims[1]}});
    if (one_in(t, 2))
        trial_input(t, 2, DT_F32, SHAPE(groups * outputs), 1);
    trial_int(t, "group", groups);
    trial_infer(t, &op_conv);
    add_epilogue(t, 3, !t->in[2]);
    maybe_activate(t);
    t->tolerance.terms = inputs * shape_count(&kernel);
}

static void any_conv(struct trial *t, const struct kernel_case *c)
{
    (void)c;
    const struct shape kernel = one_in(t, 4) ? SHAPE(1, 1) : any_kernel(t, 4);
    const int64_t groups = one_in(t, 3) ? pick(t, 2, 3) : 1;
    const int64_t inputs = one_in(t, 2) ? pick(t, 1, 4) : pick(t, 5, 37);
    const struct shape image = add_window(t, &kernel, groups * inputs, t->large ? 30 : 9);
    epilogue_conv(t, image, kernel, groups, pick(t, 1, 45));
}

static void depthwise_conv(struct trial *t, const struct kernel_case *c)
{
    (void)c;
    const struct shape kernel = one_in(t, 2) ? SHAPE(3, 3) : any_kernel(t, 7);
    const int64_t channels = pick(t, 2, 45);
    const struct shape image = add_window(t, &kernel, channels, t->large ? 70 : 16);
    epilogue_conv(t, image, kernel, channels, one_in(t, 4) ? pick(t, 2, 3) : 1);
}

static void grouped_conv(struct trial *t, const struct kernel_case *c)
{
    (void)c;
    const struct shape kernel = one_in(t, 2) ? SHAPE(3, 3) : any_kernel(t, 4);
    const int64_t group = INT64_C(1) << pick(t, 1, 5);
    const int64_t groups = pick(t, 2, 2 + 40 / group);
    const struct shape image = add_window(t, &kernel, groups * group, t->large ? 30 : 9);
    epilogue_conv(t, image, kernel, groups, group);
}

/* So few channels that neighbouring pixels share a vector, if the rows are of a suitable length. */
static void folded_conv(struct trial *t, const struct kernel_case *c)
{
    (void)c;
    const struct shape kernel = SHAPE(pick(t, 1, 3), pick(t, 2, 5));
    const int64_t channels = INT64_C(1) << pick(t, 1, 4);
    const int64_t dilation = pick(t, 1, 3);
    const int64_t reach = (kernel.dims[1] - 1) * dilation;
    const int64_t before = pick(t, 0, reach);
    const int64_t after = pick(t, 0, reach);
    trial_ints(t, "pads", (int64_t[]){pick(t, 0, 2), before, pick(t, 0, 2), after}, 4);
    trial_ints(t, "dilations", (int64_t[]){1, dilation}, 2);
    trial_ints(t, "strides", (int64_t[]){pick(t, 1, 2), 1}, 2);
    trial_int(t, "channels_last", 1);
    const int64_t width = 16 * pick(t, 1, t->large ? 30 : 3) + reach - before - after;
    const int64_t groups = channels > 2 && one_in(t, 3) ? 2 : 1;
    epilogue_conv(t, SHAPE(pick(t, 1, 2), pick(t, 3, 5), width, channels), kernel, groups,
                  channels / groups);
}

static void narrow_conv(struct trial *t, const struct kernel_case *c)
{
    (void)c;
    const struct shape kernel = any_kernel(t, 6);
    const struct shape image = add_window(t, &kernel, pick(t, 1, 70), t->large ? 60 : 30);
    epilogue_conv(t, image, kernel, 1, pick(t, 1, 3));
}

static void sliding_conv(struct trial *t, const struct kernel_case *c)
{
    (void)c;
    const int64_t size = 3 + 2 * pick(t, 0, 2);
    const int64_t stride = pick(t, 1, 2);
    const int64_t room = t->large ? 60 : 12;
    const int64_t channels = pick(t, 2, 70);
    const int64_t pads[] = {pick(t, 0, size), pick(t, 0, size), pick(t, 0, size), pick(t, 0, size)};
    trial_ints(t, "pads", pads, COUNT_OF(pads));
    trial_ints(t, "strides", (int64_t[]){stride, stride}, 2);
    trial_int(t, "channels_last", 1);
    const struct shape image =
        SHAPE(pick(t, 1, 2), MAX(size - pads[0] - pads[2], 1) + pick(t, 0, room),
              MAX(size - pads[1] - pads[3], 1) + pick(t, 0, room), channels);
    epilogue_conv(t, image, SHAPE(size, size), channels, 1);
}

static void winograd_conv(struct trial *t, const struct kernel_case *c)
{
    (void)c;
    const int64_t side = t->large ? 29 : 10;
    const int64_t pads[] = {pick(t, 0, 3), pick(t, 0, 3), pick(t, 0, 2), pick(t, 0, 2)};
    trial_ints(t, "pads", pads, COUNT_OF(pads));
    trial_int(t, "channels_last", 1);
    const struct shape image = SHAPE(pick(t, 1, 2), side - pick(t, 0, 3), side - pick(t, 0, 3),
                                     pick(t, 17, t->large ? 40 : 140));
    epilogue_conv(t, image, SHAPE(3, 3), 1, pick(t, 17, 50));
}

/* Large ones have many rows, or weights that span several cache blocks. */
static void pick_product(struct trial *t, int64_t *m, int64_t *n, int64_t *k)
{
    const bool tall = t->large && one_in(t, 2);
    const bool deep = t->large && !tall;
    *m = tall ? pick(t, 200, 600) : pick(t, 1, one_in(t, 2) ? 2 : 20);
    *n = pick(t, deep ? 70 : 1, tall ? 50 : 150);
    *k = deep ? pick(t, 600, 2200) : pick(t, 1, 70);
    t->tolerance.terms = *k;
}

static void gemm(struct trial *t, const struct kernel_case *c)
{
    int64_t m, n, k;
    pick_product(t, &m, &n, &k);
    const bool transpose_a = one_in(t, 4);
    const bool transpose_b = one_in(t, 2);
    trial_int(t, "transA", transpose_a);
    trial_int(t, "transB", transpose_b);
    trial_float(t, "alpha", one_in(t, 4) ? 0.3F : 1);
    trial_float(t, "beta", one_in(t, 3) ? (float)pick(t, 0, 3) / 2 : 1);
    const struct shape rows = one_in(t, 4) ? SHAPE(2, m, k) : SHAPE(m, k);
    maybe_plant_faults(t, trial_input(t, 0, DT_F32, transpose_a ? SHAPE(k, m) : rows, 1));
    add_weights(t, transpose_b ? SHAPE(n, k) : SHAPE(k, n));
    const struct shape addends[] = {SHAPE(n), SHAPE(1, n), SHAPE(m, n), SHAPE(m, 1), {0}};
    if (!one_in(t, 4))
        maybe_plant_faults(t, trial_input(t, 2, DT_F32, PICK_FROM(t, addends), 1));
    trial_infer(t, c->op);
    add_epilogue(t, 3, true);
    maybe_activate(t);
}

static void matmul(struct trial *t, const struct kernel_case *c)
{
    int64_t m, n, k;
    pick_product(t, &m, &n, &k);
    const int64_t more = t->large ? 1 : 3;
    const struct shape as[] = {SHAPE(k), SHAPE(m, k), SHAPE(2, m, k), SHAPE(more, 1, m, k)};
    const struct shape bs[] = {SHAPE(k), SHAPE(k, n), SHAPE(k, n), SHAPE(2, k, n),
                               SHAPE(1, 1, k, n)};
    maybe_plant_faults(t, trial_input(t, 0, DT_F32, PICK_FROM(t, as), 1));
    add_weights(t, PICK_FROM(t, bs));
    trial_infer(t, c->op);
    add_epilogue(t, 2, t->in[1]->shape.rank > 1);
    maybe_activate(t);
}

static void pool(struct trial *t, const struct kernel_case *c)
{
    const struct shape kernel = any_kernel(t, 4);
    const struct shape image = add_window(t, &kernel, pick(t, 1, 75), t->large ? 50 : 9);
    maybe_plant_faults(t, trial_input(t, 0, DT_F32, image, 1));
    trial_ints(t, "kernel_shape", kernel.dims, kernel.rank);
    trial_int(t, "ceil_mode", one_in(t, 2));
    if (c->op == &op_average_pool) {
        trial_int(t, "count_include_pad", one_in(t, 2));
        t->tolerance.terms = shape_count(&kernel);
    }
    trial_infer(t, c->op);
}

static void epilogue_reduction(struct trial *t, const struct op *op)
{
    maybe_plant_faults(t, t->in[0]);
    trial_infer(t, op);
    if (op != &op_reduce_max && op != &op_reduce_min && op != &op_global_max_pool)
        t->tolerance.terms = tensor_count(t->in[0]) / tensor_count(&t->output);
}

static void global_pool(struct trial *t, const struct kernel_case *c)
{
    trial_input(t, 0, DT_F32, any_shape(t, 3), 1);
    trial_int(t, "channels_last", one_in(t, 2));
    epilogue_reduction(t, c->op);
}

static void reduction(struct trial *t, const struct kernel_case *c)
{
    const int rank = trial_input(t, 0, DT_F32, any_shape(t, 1), 1)->shape.rank;
    const int64_t first = pick(t, 0, rank - 1);
    const struct tensor *axes = trial_input(t, 1, DT_I64, SHAPE(pick(t, 0, rank - first)), 0);
    for (int64_t i = 0; i < tensor_count(axes); i++)
        tensor_set_int(axes, i, first + i - (one_in(t, 2) ? rank : 0));
    trial_int(t, "keepdims", one_in(t, 2));
    trial_int(t, "noop_with_empty_axes", one_in(t, 2));
    epilogue_reduction(t, c->op);
}

static void softmax(struct trial *t, const struct kernel_case *c)
{
    struct shape shape = any_shape(t, 1);
    const int64_t axis = pick(t, 0, shape.rank - 1);
    shape.dims[axis] = MIN(shape.dims[axis], 5000);
    const struct tensor *x = trial_input(t, 0, DT_F32, shape, 8);
    /* Far from zero, the exponentials overflow or vanish unless the maximum is taken off. */
    const double shift = 200.0 * (double)pick(t, -1, 1);
    for (int64_t i = tensor_count(x) - 1; i >= 0; i--)
        tensor_set(x, i, tensor_get(x, i) + shift);
    maybe_plant_faults(t, x);
    trial_int(t, "axis", axis);
    trial_infer(t, c->op);
}

static void layer_norm(struct trial *t, const struct kernel_case *c)
{
    struct shape shape = any_shape(t, 2);
    /* In a very short row the deviation can be tiny, which magnifies the mean's rounding. */
    shape.dims[shape.rank - 1] += 5;
    const int axis = (int)pick(t, 1, shape.rank - 1);
    struct shape row = {.rank = shape.rank - axis};
    for (int i = 0; i < row.rank; i++)
        row.dims[i] = shape.dims[axis + i];
    maybe_plant_faults(t, trial_input(t, 0, DT_F32, shape, 3));
    trial_input(t, 1, DT_F32, row, 1);
    if (c->op == &op_layer_normalization && one_in(t, 2))
        trial_input(t, 2, DT_F32, row, 1);
    trial_int(t, "axis", axis);
    if (one_in(t, 2))
        trial_float(t, "epsilon", 0.1F);
    trial_infer(t, c->op);
}

static void add_parameters(struct trial *t, const struct op *op)
{
    static const double exponents[] = {2, 3, 0.5, -1};
    if (op == &op_gelu && one_in(t, 2))
        trial_string(t, "approximate", "tanh");
    if ((op == &op_leaky_relu || op == &op_hard_sigmoid || op == &op_swish || op == &op_celu ||
         op == &op_thresholded_relu) &&
        one_in(t, 2))
        trial_float(t, "alpha", 0.25F);
    if (op == &op_hard_sigmoid && one_in(t, 2))
        trial_float(t, "beta", 0.4F);
    if (op == &op_pow) {
        struct tensor *exponent =
            trial_input(t, 1, one_in(t, 3) ? DT_I64 : DT_F32, (struct shape){0}, 0);
        plant(t, exponent, &exponents[t->seed % COUNT_OF(exponents)], 1);
        if (exponent->type == DT_I64) /* the reference takes those that come with a request */
            trial_make_constant(exponent);
    }
    for (int bound = 1; op == &op_clip && bound <= 2; bound++)
        if (!one_in(t, 4))
            maybe_plant_faults(t, trial_input(t, bound, DT_F32, (struct shape){0}, 2));
}

static void unary(struct trial *t, const struct kernel_case *c)
{
    static const double ranges[] = {1e-3, 1, 6, 100, 5000};
    static const double edges[] = {NAN,  INFINITY, -INFINITY, 0,     -0.0,  1e-30,
                                   1e30, -1e30,    88.72,     88.73, -87.3, FLT_MAX};
    plant(t, trial_input(t, 0, DT_F32, any_shape(t, 0), PICK_FROM(t, ranges)), edges,
          one_in(t, 4) ? 0 : COUNT_OF(edges));
    add_parameters(t, c->op);
    trial_infer(t, c->op);
}

struct shape broadcast_part(struct trial *t, const struct shape *whole)
{
    if (one_in(t, 3))
        return *whole;
    struct shape part = {.rank = (int)pick(t, 0, whole->rank)};
    for (int axis = 0; axis < part.rank; axis++)
        part.dims[axis] = one_in(t, 3) ? 1 : whole->dims[whole->rank - part.rank + axis];
    return part;
}

static void binary(struct trial *t, const struct kernel_case *c)
{
    const struct shape whole = any_shape(t, 0);
    for (int i = 0; i < 2; i++) {
        const struct shape shape = i == 0 && c->op == &op_prelu ? whole : broadcast_part(t, &whole);
        maybe_plant_faults(t, trial_input(t, i, DT_F32, shape, 2));
    }
    trial_infer(t, c->op);
    if (c->op == &op_add)
        add_epilogue(t, 2, false);
    if (t->node.epilogue.residual)
        t->tolerance.terms = 3;
}

static void transpose(struct trial *t, const struct kernel_case *c)
{
    const struct shape shape = any_shape(t, 0);
    static const enum dtype types[] = {DT_F32, DT_F32, DT_I8, DT_I16, DT_I64};
    int64_t order[MAX_RANK] = {0, 1, 2, 3};
    for (int i = shape.rank - 1; i > 0; i--) {
        const int64_t other = pick(t, 0, i);
        const int64_t moved = order[i];
        order[i] = order[other];
        order[other] = moved;
    }
    trial_input(t, 0, PICK_FROM(t, types), shape, 100);
    if (!one_in(t, 4))
        trial_ints(t, "perm", order, shape.rank);
    trial_infer(t, c->op);
}

/* Any bits at all, so that every exponent, denormals and NaN come up. */
static struct tensor *add_random_bits(struct trial *t, enum dtype type)
{
    struct tensor *tensor = trial_input(t, 0, type, any_shape(t, 0), 0);
    for (size_t i = tensor_bytes(tensor); i-- > 0;)
        ((uint8_t *)tensor->data)[i] = (uint8_t)pick(t, 0, UINT8_MAX);
    return tensor;
}

static void converter(struct trial *t, const struct kernel_case *c)
{
    const struct tensor *x = add_random_bits(t, (enum dtype)__builtin_ctz(c->op->types));
    /* Clearing the low bits makes ties common. */
    for (int64_t i = tensor_count(x) - 1; x->type == DT_F32 && i >= 0; i -= 2)
        ((uint32_t *)x->data)[i] &= ~0U << pick(t, 12, 20);
    trial_infer(t, c->op);
}

static const enum dtype float_types[] = {DT_F32, DT_F16, DT_BF16};
static const enum dtype integer_types[] = {DT_U8, DT_I8, DT_I16};

static void cast(struct trial *t, const struct kernel_case *c)
{
    const int64_t from = pick(t, 0, 2);
    add_random_bits(t, float_types[from]);
    trial_int(t, "to", float_types[(from + pick(t, 1, 2)) % 3]);
    trial_infer(t, c->op);
}

static void add_quant(struct trial *t, struct tensor *tensor, const struct shape *shape)
{
    struct quant quant = {.count = 1};
    if (shape->rank > 0 && !one_in(t, 3)) {
        quant.axis = (int)pick(t, 0, shape->rank - 1);
        quant.count = shape->dims[quant.axis];
    }
    float *scales = trial_buffer(t, quant.count * sizeof *scales);
    int32_t *zero_points = trial_buffer(t, quant.count * sizeof *zero_points);
    for (size_t i = 0; i < quant.count; i++) {
        scales[i] = one_in(t, 3) ? 0.25F : (float)pick_real(t, 1e-4, 0.1);
        zero_points[i] = (int32_t)pick(t, dtype_min(tensor->type), dtype_max(tensor->type));
    }
    quant.scales = scales;
    quant.zero_points = zero_points;
    tensor->quant = arena_copy(&t->arena, &quant, sizeof quant);
}

static void dequantize(struct trial *t, const struct kernel_case *c)
{
    struct tensor *x = add_random_bits(t, PICK_FROM(t, integer_types));
    add_quant(t, x, &x->shape);
    trial_int(t, "to", PICK_FROM(t, float_types));
    trial_infer(t, c->op);
}

static void quantize(struct trial *t, const struct kernel_case *c)
{
    static const double edges[] = {NAN, INFINITY, -INFINITY, 1e30, 0.125, 0.375, -0.125, -0.625};
    struct tensor *x;
    if (one_in(t, 5)) {
        x = add_random_bits(t, PICK_FROM(t, integer_types));
        add_quant(t, x, &x->shape);
    } else {
        x = trial_input(t, 0, PICK_FROM(t, float_types), any_shape(t, 0), 10);
        plant(t, x, edges, COUNT_OF(edges));
    }
    t->output.type = PICK_FROM(t, integer_types);
    add_quant(t, &t->output, &x->shape);
    trial_infer(t, c->op);
}

/* Results that are rounded once are exact. Others can be a step off even where they are subnormal.
 */
#define LEAST_STEP .absolute = FLT_TRUE_MIN
#define ONE_ROUNDING (FLT_EPSILON / 2)
#define FUNCTION .relative = 4e-7, LEAST_STEP
/* For a function that is x times a share from 0 to 1, where the share's error is absolute. */
#define GATED .relative = 5e-7, .absolute = 2e-7

const struct kernel_case checked_cases[] = {
    {"conv", any_conv, &op_conv, 160},
    {"depthwise", depthwise_conv, &op_conv, 100},
    {"winograd", winograd_conv, &op_conv, 32},
    {"gemm", gemm, &op_gemm, 100},
    {"matmul", matmul, &op_matmul, 100},
    {"max pool", pool, &op_max_pool, 48},
    {"average pool", pool, &op_average_pool, 48},
    {"global average pool", global_pool, &op_global_average_pool, 24},
    {"global max pool", global_pool, &op_global_max_pool, 24},
    {"reduce mean", reduction, &op_reduce_mean, 32},
    {"reduce sum", reduction, &op_reduce_sum, 32},
    {"reduce max", reduction, &op_reduce_max, 16},
    {"reduce min", reduction, &op_reduce_min, 32},
    /* Taking off the maximum rounds a number of up to 16, which exp turns into a relative error. */
    {"softmax", softmax, &op_softmax, 32, {.relative = 16 * ONE_ROUNDING + 1e-6}},
    {"log softmax", softmax, &op_log_softmax, 24, {.relative = 2e-7, .absolute = 1e-6}},
    {"layer norm", layer_norm, &op_layer_normalization, 32, {.absolute = 1e-6}},
    {"rms norm", layer_norm, &op_rms_normalization, 16, {.absolute = 1e-6}},
    {"abs", unary, &op_abs, 8},
    {"clip", unary, &op_clip, 40},
    {"acos", unary, &op_acos, 16, {FUNCTION}},
    {"asin", unary, &op_asin, 16, {FUNCTION}},
    {"atan", unary, &op_atan, 16, {FUNCTION}},
    {"celu", unary, &op_celu, 16, {FUNCTION}},
    {"log", unary, &op_log, 16, {FUNCTION}},
    {"selu", unary, &op_selu, 16, {FUNCTION}},
    {"softsign", unary, &op_softsign, 8, {FUNCTION}},
    {"thresholded relu", unary, &op_thresholded_relu, 8},
    {"cos", unary, &op_cos, 16, {.absolute = 3e-7}},
    {"elu", unary, &op_elu, 16, {FUNCTION}},
    {"mish", unary, &op_mish, 16, {GATED}},
    {"sin", unary, &op_sin, 16, {.absolute = 3e-7}},
    {"softplus", unary, &op_softplus, 16, {FUNCTION}},
    {"erf", unary, &op_erf, 16, {FUNCTION}},
    {"exp", unary, &op_exp, 16, {FUNCTION}},
    {"gelu", unary, &op_gelu, 32, {GATED}},
    {"hard sigmoid", unary, &op_hard_sigmoid, 16, {.absolute = FLT_EPSILON}},
    {"hard swish", unary, &op_hard_swish, 16, {GATED}},
    {"leaky relu", unary, &op_leaky_relu, 16},
    {"neg", unary, &op_neg, 8},
    {"pow", unary, &op_pow, 24, {.relative = 3 * ONE_ROUNDING, LEAST_STEP}},
    {"reciprocal", unary, &op_reciprocal, 8},
    {"relu", unary, &op_relu, 8},
    {"sigmoid", unary, &op_sigmoid, 16, {FUNCTION}},
    {"sqrt", unary, &op_sqrt, 8},
    {"swish", unary, &op_swish, 16, {GATED}},
    {"tanh", unary, &op_tanh, 16, {FUNCTION}},
    {"add", binary, &op_add, 48},
    {"div", binary, &op_div, 16},
    {"max", binary, &op_max, 16},
    {"min", binary, &op_min, 16},
    {"mul", binary, &op_mul, 16},
    {"prelu", binary, &op_prelu, 16},
    {"sub", binary, &op_sub, 16},
    {"sum", binary, &op_sum, 8},
    {"transpose", transpose, &op_transpose, 100},
    {"fp16 to fp32", converter, &op_convert_fp16_to_fp32, 8},
    {"bf16 to fp32", converter, &op_convert_bf16_to_fp32, 8},
    {"fp32 to fp16", converter, &op_convert_fp32_to_fp16, 16},
    {"fp32 to bf16", converter, &op_convert_fp32_to_bf16, 16},
    {"cast", cast, &op_cast, 24},
    {"dequantize", dequantize, &op_dequantize, 80},
    {"quantize", quantize, &op_quantize, 64},
    {"sliding depthwise", sliding_conv, &op_conv, 64},
    {"narrow conv", narrow_conv, &op_conv, 40},
    {"grouped conv", grouped_conv, &op_conv, 48},
    {"folded conv", folded_conv, &op_conv, 32},
    {0},
};

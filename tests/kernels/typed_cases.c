/* The workloads that are plain loops, at every type that they take. */
#include "cases.h"

#include <float.h>

#include "ops/tensor/codec.h"

#define USUAL_INTEGERS (TYPES_INDEX | TYPE_BIT(DT_U8) | TYPE_BIT(DT_I8))
#define WIDE_FLOATS (TYPE_BIT(DT_F32) | TYPE_BIT(DT_F64))
#define USUAL_TYPES (USUAL_INTEGERS | WIDE_FLOATS | TYPE_BIT(DT_BOOL))
#define DIVIDED (TYPES_INDEX | TYPE_BIT(DT_U8))

static enum dtype pick_type(struct trial *t, uint32_t types)
{
    for (;;) {
        const enum dtype type = (enum dtype)pick(t, DT_F32, DT_BF16);
        if (dtype_in(type, types))
            return type;
    }
}

/* Small numbers, so that many are equal, and the ends of every type's range. */
static const struct tensor *add_operand(struct trial *t, int index, enum dtype type,
                                        struct shape shape)
{
    static const double edges[] = {
        NAN,    INFINITY, 0,     0.5,    1.5,          2.5,    127.5,           128,
        255.5,  256,      65520, 0x1p31, 0x1p31 - 128, 0x1p63, 0x1p63 - 0x1p39, 1e-40,
        FLT_MAX};
    const struct tensor *x = trial_input(t, index, type, shape, 0);
    for (int64_t at = tensor_count(x) - 1; at >= 0; at--) {
        const int64_t kind = pick(t, 0, 3);
        if (kind < 2 || type == DT_BOOL)
            tensor_set(x, at, (double)pick(t, type == DT_BOOL ? 0 : -3, type == DT_BOOL ? 1 : 9));
        else if (kind == 2)
            tensor_set(x, at, PICK_FROM(t, edges) * (one_in(t, 2) ? -1 : 1));
        else if (tensor_is_real(x))
            tensor_set(x, at, pick_real(t, -300, 300));
        else
            tensor_set_int(
                x, at, pick(t, INT32_MIN, INT32_MAX) * pick(t, 1, one_in(t, 2) ? 1 : INT32_MAX));
    }
    return x;
}

/* Large cases only need several tiles. */
static struct shape typed_shape(struct trial *t, int least_rank)
{
    t->large &= t->seed % 32 == 0;
    return any_shape(t, least_rank);
}

static void add_operands(struct trial *t, int first, int end, enum dtype type,
                         const struct shape *whole)
{
    for (int i = first; i < end; i++)
        add_operand(t, i, type, broadcast_part(t, whole));
}

/* `sizes` has the number of operands, and the set of types. */
static void elementwise(struct trial *t, const struct kernel_case *c)
{
    const struct shape whole = typed_shape(t, 0);
    const enum dtype type = pick_type(t, c->op->types & (uint32_t)c->sizes[1]);
    const bool takes_three = c->op->max_inputs == ANY_COUNT && (type == DT_F32 || one_in(t, 2));
    add_operands(t, 0, takes_three ? 3 : (int)c->sizes[0], type, &whole);
    if (takes_three && one_in(t, 2)) {
        trial_infer(t, c->op);
        add_operand(t, 3, type, t->output.shape);
    }
    if (c->op == &op_mod)
        trial_int(t, "fmod", type == DT_F32 || one_in(t, 2));
    if (c->op == &op_bit_shift)
        trial_string(t, "direction", one_in(t, 2) ? "LEFT" : "RIGHT");
    const bool divides = (c->op == &op_div || c->op == &op_mod) && dtype_in(type, TYPES_INTEGER);
    for (int64_t at = 0; divides && at < tensor_count(t->in[1]); at++)
        if (tensor_get_int(t->in[1], at) == 0)
            tensor_set_int(t->in[1], at, -1);
    trial_infer(t, c->op);
}

static void clip(struct trial *t, const struct kernel_case *c)
{
    const enum dtype type = pick_type(t, USUAL_INTEGERS | TYPE_BIT(DT_F64));
    add_operand(t, 0, type, typed_shape(t, 0));
    const int64_t absent = pick(t, 0, 2);
    for (int bound = 1; bound <= 2; bound++)
        if (bound != absent)
            add_operand(t, bound, type, (struct shape){0});
    trial_infer(t, c->op);
}

static void square(struct trial *t, const struct kernel_case *c)
{
    add_operand(t, 0, pick_type(t, TYPES_INDEX | TYPE_BIT(DT_F64)), typed_shape(t, 0));
    struct tensor *exponent = trial_input(t, 1, DT_I64, (struct shape){0}, 0);
    tensor_set(exponent, 0, 2);
    trial_make_constant(exponent);
    trial_infer(t, c->op);
}

static void where(struct trial *t, const struct kernel_case *c)
{
    const struct shape whole = typed_shape(t, 0);
    add_operands(t, 0, 1, DT_BOOL, &whole);
    add_operands(t, 1, 3, pick_type(t, TYPES_ALL), &whole);
    trial_infer(t, c->op);
}

/* The seed goes through every pair of types. */
static void cast(struct trial *t, const struct kernel_case *c)
{
    static const enum dtype types[] = {DT_BOOL, DT_U8,  DT_I8,  DT_I32,
                                       DT_I64,  DT_F16, DT_F32, DT_F64};
    const enum dtype from = types[t->seed % COUNT_OF(types)];
    const enum dtype to = types[t->seed / COUNT_OF(types) % COUNT_OF(types)];
    add_operand(t, 0, from, SHAPE(pick(t, 100, 2500)));
    trial_int(t, "to", to == DT_F16 && dtype_in(from, TYPES_HALF | TYPE_BIT(DT_F64)) ? DT_F32 : to);
    trial_infer(t, c->op);
}

/* Any axes, with kept ones between them. */
static void reduction(struct trial *t, const struct kernel_case *c)
{
    const enum dtype type = pick_type(t, (uint32_t)c->sizes[1]);
    struct shape shape = typed_shape(t, 1);
    if (shape_count(&shape) < 2000)
        shape.dims[pick(t, 0, shape.rank - 1)] *= pick(t, 1, 12);
    const bool is_real = dtype_in(type, TYPES_FLOAT);
    const struct tensor *x =
        is_real ? trial_input(t, 0, type, shape, 1) : add_operand(t, 0, type, shape);
    if (is_real && one_in(t, 3))
        tensor_set(x, pick(t, 0, tensor_count(x) - 1), NAN);
    const struct tensor *axes = trial_input(t, 1, DT_I64, SHAPE(pick(t, 1, 3)), 0);
    for (int64_t i = 0; i < tensor_count(axes); i++)
        tensor_set_int(axes, i, pick(t, 0, shape.rank - 1));
    trial_infer(t, c->op);
    if (is_real && (c->op == &op_reduce_sum || c->op == &op_reduce_mean))
        t->tolerance.terms = tensor_count(x) / tensor_count(&t->output);
}

static void running_sums(struct trial *t, const struct kernel_case *c)
{
    const struct shape shape =
        SHAPE(pick(t, 1, 3), pick(t, 1, 9), pick(t, 1, t->large ? 5000 : 70));
    add_operand(t, 0, pick_type(t, TYPES_INDEX | WIDE_FLOATS), shape);
    tensor_set_int(trial_input(t, 1, DT_I64, (struct shape){0}, 0), 0, pick(t, -2, 2));
    trial_int(t, "reverse", one_in(t, 2));
    trial_infer(t, c->op);
}

/* Half of the seeds have only moderate numbers, which take the vector loops. */
static void double_function(struct trial *t, const struct kernel_case *c)
{
    const struct tensor *x = add_operand(t, 0, DT_F64, SHAPE(pick(t, 100, 2500)));
    const double scales[] = {1e-9, 1e-3, 0.01, M_PI_2, 2.3, 3000.1};
    const double scale = PICK_FROM(t, scales);
    for (int64_t at = t->seed % 2 ? tensor_count(x) : 0; at-- > 0;) {
        const double value =
            scale * (one_in(t, 4) ? (double)pick(t, -300, 300) : pick_real(t, -300, 300));
        tensor_set(x, at, c->op == &op_log ? fabs(value) + scale : value);
    }
    trial_infer(t, c->op);
}

static void moderate_cast(struct trial *t, const struct kernel_case *c)
{
    const enum dtype to = pick_type(t, USUAL_INTEGERS);
    const double sizes[] = {3, 300, 0x1p30, 0x1p50};
    trial_input(t, 0, pick_type(t, WIDE_FLOATS), SHAPE(pick(t, 100, 2500)), PICK_FROM(t, sizes));
    trial_int(t, "to", to);
    trial_infer(t, c->op);
}

static void sum_of_squares(struct trial *t, const struct kernel_case *c)
{
    struct shape shape = SHAPE(pick(t, 1, 5), pick(t, 1, 5), pick(t, 1, 5));
    shape.dims[pick(t, 0, 2)] = pick(t, 1, t->large ? 5000 : 1200);
    const struct tensor *x = trial_input(t, 0, DT_F32, shape, one_in(t, 4) ? 1e18 : 3);
    if (one_in(t, 3))
        tensor_set(x, pick(t, 0, tensor_count(x) - 1), one_in(t, 2) ? NAN : INFINITY);
    tensor_set_int(trial_input(t, 1, DT_I64, SHAPE(1), 0), 0, pick(t, 0, 2));
    trial_infer(t, c->op);
}

/* Ties are common, and a few rows have a NaN. */
static void add_tied_floats(struct trial *t, struct shape shape)
{
    const struct tensor *x = trial_input(t, 0, DT_F32, shape, 0);
    const int64_t most = pick(t, 0, 90);
    for (int64_t at = tensor_count(x) - 1; at >= 0; at--)
        tensor_set(x, at,
                   one_in(t, 300) ? NAN
                   : one_in(t, 9) ? -INFINITY
                                  : (double)pick(t, -most, most));
}

static void row_search(struct trial *t, const struct kernel_case *c)
{
    add_tied_floats(t, SHAPE(pick(t, 1, t->large ? 200 : 9), pick(t, 32, 300)));
    trial_int(t, "axis", 1);
    trial_infer(t, c->op);
}

static void plane_pool(struct trial *t, const struct kernel_case *c)
{
    const int rank = (int)pick(t, 1, 3);
    const int64_t rooms[] = {t->large ? 3000 : 70, t->large ? 70 : 20, t->large ? 14 : 6};
    struct shape image = {rank + 2, {pick(t, 1, 2), pick(t, 1, 4)}};
    int64_t kernel[3], strides[3], dilations[3], pads[6];
    for (int i = 0; i < rank; i++) {
        kernel[i] = pick(t, 1, 4);
        strides[i] = pick(t, 1, 3);
        dilations[i] = one_in(t, 4) ? pick(t, 2, 3) : 1;
        pads[i] = one_in(t, 2) ? 0 : pick(t, 1, 3);
        pads[rank + i] = one_in(t, 2) ? 0 : pick(t, 1, 3);
        const int64_t least = (kernel[i] - 1) * dilations[i] + 1 - pads[i] - pads[rank + i];
        image.dims[i + 2] = MAX(least, 1) + pick(t, 0, rooms[rank - 1]);
    }
    add_tied_floats(t, image);
    trial_ints(t, "kernel_shape", kernel, rank);
    trial_ints(t, "strides", strides, rank);
    trial_ints(t, "dilations", dilations, rank);
    trial_ints(t, "pads", pads, (size_t)rank * 2);
    trial_int(t, "ceil_mode", one_in(t, 2));
    t->node.output_count = (int)pick(t, 1, 2);
    trial_infer(t, c->op);
}

static void plane_norm(struct trial *t, const struct kernel_case *c)
{
    const int64_t groups = pick(t, 1, 4);
    const int64_t channels = groups * (c->op == &op_group_normalization ? pick(t, 1, 3) : 1);
    const struct tensor *x = trial_input(
        t, 0, DT_F32, SHAPE(pick(t, 1, 2), channels, pick(t, 1, t->large ? 9000 : 70)), 3);
    const double shift = one_in(t, 2) ? 0 : 1e4;
    for (int64_t at = tensor_count(x) - 1; at >= 0; at--)
        tensor_set(x, at, tensor_get(x, at) + shift);
    if (one_in(t, 3))
        tensor_set(x, pick(t, 0, tensor_count(x) - 1), one_in(t, 2) ? NAN : INFINITY);
    trial_input(t, 1, DT_F32, SHAPE(channels), 1);
    trial_input(t, 2, DT_F32, SHAPE(channels), 1);
    if (c->op == &op_group_normalization)
        trial_int(t, "num_groups", groups);
    trial_infer(t, c->op);
    t->node.epilogue = (struct epilogue){.clamps = one_in(t, 2), .low = -0.5F, .high = 1};
    maybe_activate(t);
}

static void other_plane_norm(struct trial *t, const struct kernel_case *c)
{
    const int64_t channels = pick(t, 1, 5);
    const struct tensor *x = trial_input(t, 0, DT_F32,
                                         SHAPE(c->op == &op_mean_variance_normalization ? 1 : 2,
                                               channels, pick(t, 1, 4), pick(t, 16, 70)),
                                         3);
    if (one_in(t, 2))
        tensor_set(x, pick(t, 0, tensor_count(x) - 1), one_in(t, 2) ? NAN : INFINITY);
    for (int64_t at = one_in(t, 3) ? x->shape.dims[3] : 0; at-- > 0;)
        tensor_set(x, at, 0);
    for (int i = 1; i < c->op->min_inputs; i++)
        trial_input(t, i, DT_F32, SHAPE(channels), 1);
    if (c->op == &op_batch_normalization)
        trial_float(t, "epsilon", 1.5F);
    trial_infer(t, c->op);
}

static void norm_with_statistics(struct trial *t, const struct kernel_case *c)
{
    const int64_t length = pick(t, 6, 90);
    trial_input(t, 0, DT_F32, SHAPE(pick(t, 1, 9), length), 3);
    trial_input(t, 1, DT_F32, SHAPE(length), 1);
    t->node.output_count = (int)pick(t, 2, 3);
    trial_infer(t, c->op);
}

static void any_power(struct trial *t, const struct kernel_case *c)
{
    const struct shape whole = SHAPE(pick(t, 1, 5), pick(t, 2, 300));
    add_operands(t, 0, 1, DT_F32, &whole);
    add_operand(t, 1, DT_F32, whole);
    trial_infer(t, c->op);
}

static void depthwise_transpose(struct trial *t, const struct kernel_case *c)
{
    const int64_t channels = pick(t, 2, 45);
    const int64_t side = t->large ? 30 : 7;
    trial_int(t, "channels_last", 1);
    trial_int(t, "group", channels);
    trial_ints(t, "strides", (int64_t[]){pick(t, 1, 3), pick(t, 1, 3)}, 2);
    trial_ints(t, "dilations", (int64_t[]){pick(t, 1, 2), pick(t, 1, 2)}, 2);
    trial_ints(t, "pads", (int64_t[]){pick(t, 0, 1), pick(t, 0, 1), pick(t, 0, 1), pick(t, 0, 1)},
               4);
    const struct tensor *x = trial_input(
        t, 0, DT_F32, SHAPE(pick(t, 1, 2), pick(t, 3, side), pick(t, 3, side), channels), 1);
    tensor_set(x, pick(t, 0, tensor_count(x) - 1), one_in(t, 3) ? NAN : 0);
    t->tolerance.terms = tensor_count(trial_input(
                             t, 1, DT_F32, SHAPE(channels, 1, pick(t, 1, 5), pick(t, 1, 5)), 1)) /
                         channels;
    if (one_in(t, 2))
        trial_input(t, 2, DT_F32, SHAPE(channels), 1);
    trial_infer(t, c->op);
}

static void cached_attention(struct trial *t, const struct kernel_case *c)
{
    const int64_t batch = pick(t, 1, 2);
    const int64_t key_heads = pick(t, 1, 2);
    const int64_t heads = key_heads * pick(t, 1, 3);
    const int64_t past = one_in(t, 4) ? 0 : pick(t, 1, 40);
    const bool causal = one_in(t, 2);
    const int64_t tokens = pick(t, 1, 9);
    const int64_t depth = pick(t, 1, 35);
    const int64_t sizes[] = {depth, depth, pick(t, 1, 35)};
    const bool packed = one_in(t, 2);
    for (int i = 0; i < 3; i++) {
        const int64_t count = i == 0 ? heads : key_heads;
        trial_input(t, i, DT_F32,
                    packed ? SHAPE(batch, tokens, count * sizes[i])
                           : SHAPE(batch, count, tokens, sizes[i]),
                    1);
        if (i > 0)
            trial_input(t, 3 + i, DT_F32, SHAPE(batch, key_heads, past, sizes[i]), 1);
    }
    if (one_in(t, 2))
        trial_input(t, 3, DT_F32, SHAPE(tokens, past + tokens), 1);
    if (packed) {
        trial_int(t, "q_num_heads", heads);
        trial_int(t, "kv_num_heads", key_heads);
    }
    trial_int(t, "is_causal", causal);
    t->node.output_count = one_in(t, 4) ? 1 : 3;
    trial_infer(t, c->op);
}

#define ELEMENTWISE(op, operands, types)                                                           \
    {                                                                                              \
#op, elementwise, &op_##op, 24, .sizes = { operands, types }                               \
    }

const struct kernel_case typed_cases[] = {
    ELEMENTWISE(abs, 1, USUAL_TYPES & ~TYPE_BIT(DT_U8)),
    ELEMENTWISE(add, 2, TYPES_INTEGER | TYPE_BIT(DT_F64)),
    ELEMENTWISE(and, 2, TYPES_ALL),
    ELEMENTWISE(bit_shift, 2, TYPES_UNSIGNED & ~TYPE_BIT(DT_U16)),
    ELEMENTWISE(bitwise_and, 2, TYPES_ALL),
    ELEMENTWISE(bitwise_not, 1, TYPES_ALL),
    ELEMENTWISE(bitwise_or, 2, TYPES_ALL),
    ELEMENTWISE(bitwise_xor, 2, TYPES_ALL),
    ELEMENTWISE(ceil, 1, WIDE_FLOATS),
    ELEMENTWISE(div, 2, DIVIDED | TYPE_BIT(DT_F64)),
    ELEMENTWISE(equal, 2, USUAL_TYPES | TYPES_INTEGER),
    ELEMENTWISE(floor, 1, WIDE_FLOATS),
    ELEMENTWISE(greater, 2, USUAL_TYPES),
    ELEMENTWISE(greater_or_equal, 2, USUAL_TYPES),
    ELEMENTWISE(is_inf, 1, WIDE_FLOATS),
    ELEMENTWISE(is_nan, 1, WIDE_FLOATS),
    ELEMENTWISE(less, 2, USUAL_TYPES),
    ELEMENTWISE(less_or_equal, 2, USUAL_TYPES),
    ELEMENTWISE(max, 2, USUAL_TYPES),
    ELEMENTWISE(mean, 2, TYPE_BIT(DT_F64)),
    ELEMENTWISE(min, 2, USUAL_TYPES),
    ELEMENTWISE(mod, 2, DIVIDED | TYPE_BIT(DT_F32)),
    ELEMENTWISE(mul, 2, TYPES_INTEGER | TYPE_BIT(DT_F64)),
    ELEMENTWISE(neg, 1, TYPES_SIGNED | TYPE_BIT(DT_F64)),
    ELEMENTWISE(not, 1, TYPES_ALL),
    ELEMENTWISE(or, 2, TYPES_ALL),
    ELEMENTWISE(reciprocal, 1, TYPE_BIT(DT_F64)),
    ELEMENTWISE(relu, 1, USUAL_TYPES),
    ELEMENTWISE(round, 1, WIDE_FLOATS),
    ELEMENTWISE(sign, 1, USUAL_TYPES & ~TYPE_BIT(DT_U8)),
    ELEMENTWISE(sqrt, 1, TYPE_BIT(DT_F64)),
    ELEMENTWISE(sub, 2, TYPES_INTEGER | TYPE_BIT(DT_F64)),
    ELEMENTWISE(sum, 2, TYPE_BIT(DT_F64)),
    ELEMENTWISE(xor, 2, TYPES_ALL),
    {"typed clip", clip, &op_clip, 32},
    {"typed square", square, &op_pow, 12},
    {"any power", any_power, &op_pow, 8, {FLT_EPSILON, FLT_TRUE_MIN}},
    {"depthwise transpose", depthwise_transpose, &op_conv_transpose, 32},
    {"cached attention", cached_attention, &op_attention, 32, {.absolute = 2e-6}},
    {"where", where, &op_where, 64},
    {"typed cast", cast, &op_cast, 128},
    {"typed max", reduction, &op_reduce_max, 64, .sizes = {1, USUAL_TYPES}},
    {"typed min", reduction, &op_reduce_min, 64, .sizes = {1, USUAL_TYPES}},
    {"typed sum", reduction, &op_reduce_sum, 48, .sizes = {1, TYPES_INDEX | WIDE_FLOATS}},
    {"typed mean", reduction, &op_reduce_mean, 24, .sizes = {1, WIDE_FLOATS}},
    {"double exp", double_function, &op_exp, 32, {4 * DBL_EPSILON}},
    {"double log", double_function, &op_log, 32, {4 * DBL_EPSILON}},
    {"double tanh", double_function, &op_tanh, 32, {4 * DBL_EPSILON}},
    {"double sin", double_function, &op_sin, 32, {4 * DBL_EPSILON}},
    {"double cos", double_function, &op_cos, 32, {4 * DBL_EPSILON}},
    {"moderate cast", moderate_cast, &op_cast, 64},
    {"reduce L2", sum_of_squares, &op_reduce_l2, 32, {FLT_EPSILON}},
    {"reduce sum square", sum_of_squares, &op_reduce_sum_square, 16, {FLT_EPSILON}},
    {"arg max", row_search, &op_arg_max, 16},
    {"arg min", row_search, &op_arg_min, 16},
    {"hardmax", row_search, &op_hardmax, 16},
    {"max pool of planes", plane_pool, &op_max_pool, 96},
    {"running sums", running_sums, &op_cum_sum, 64},
    {"instance norm of planes", plane_norm, &op_instance_normalization, 16, {2e-7, 2e-7}},
    {"batch norm of planes", other_plane_norm, &op_batch_normalization, 12, {.absolute = 1e-6}},
    {"L2 norm of rows", other_plane_norm, &op_lp_normalization, 12, {2e-7}},
    {"mean and variance of planes",
     other_plane_norm,
     &op_mean_variance_normalization,
     12,
     {2e-7, 2e-7}},
    {"group norm of planes", plane_norm, &op_group_normalization, 16, {2e-7, 2e-7}},
    {"layer norm's statistics",
     norm_with_statistics,
     &op_layer_normalization,
     8,
     {.absolute = 1e-6}},
    {0},
};

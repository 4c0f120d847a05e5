/* Operators that read, change or fill shapes, and those that join tensors. */
#include "import/tflite/list.h"

/* The shape is a vector among the inputs or, in older files, an option where [0] is a scalar. */
static struct slot *wanted_shape(struct tfl_op *o)
{
    const struct tfl_value *given = tfl_operand(o, 1);
    struct tfl_ints sizes;
    if (!tfl_option_ints(o, 0, &sizes))
        return UNKNOWN_SLOT;
    if (given && (given->declared.shape.rank == 1 || sizes.count == 0))
        return tfl_list(o, 1);
    if (sizes.count == 1 && sizes.at[0] == 0)
        sizes.count = 0;
    return tfl_vector(o, &sizes);
}

static struct slot *lower_reshape(struct tfl_op *o)
{
    struct slot *x = tfl_input(o, 0);
    return tfl_layer(o, "Reshape", OPERANDS(x, wanted_shape(o)),
                     SETTINGS(int_attr("allowzero", 1)));
}

static struct slot *lower_squeeze(struct tfl_op *o)
{
    struct tfl_ints axes;
    if (!tfl_option_ints(o, 0, &axes))
        return UNKNOWN_SLOT;
    struct slot *x = tfl_input(o, 0);
    return tfl_layer(o, "Squeeze", OPERANDS(x, axes.count ? tfl_vector(o, &axes) : NULL),
                     NO_SETTINGS);
}

/* The row's operator takes the data and then a list, as this one does. */
static struct slot *lower_with_list(struct tfl_op *o)
{
    struct slot *x = tfl_input(o, 0);
    return tfl_layer(o, o->builtin->op, OPERANDS(x, tfl_list(o, 1)), NO_SETTINGS);
}

static struct slot *lower_transpose(struct tfl_op *o)
{
    struct tfl_ints order;
    if (!tfl_constant_ints(o, 1, "order of axes", &order))
        return UNKNOWN_SLOT;
    return tfl_layer(o, "Transpose", OPERANDS(tfl_input(o, 0)),
                     SETTINGS(ints_attr("perm", order.at, order.count)));
}

/* These are the only operators that move data and rescale it. */
static struct slot *join(struct tfl_op *o, int64_t axis, bool new_axis)
{
    struct slot **parts = emit_alloc(o->e, (size_t)o->input_count, sizeof(struct slot *));
    if (!parts)
        return UNKNOWN_SLOT;
    for (int i = 0; i < o->input_count; i++) {
        parts[i] = tfl_input(o, i);
        parts[i] =
            o->outputs[0]->quant ? tfl_requantise(o, parts[i]) : tfl_reinterpret(o, parts[i], NULL);
        if (new_axis)
            parts[i] = tfl_unsqueeze(o, parts[i], axis);
    }
    return tfl_layer(o, "Concat", (struct operands){parts, o->input_count},
                     SETTINGS(int_attr("axis", axis)));
}

static struct slot *lower_concatenation(struct tfl_op *o)
{
    struct slot *list = tfl_lower_spliced_item(o);
    return list ? list : join(o, tfl_option(o, 0), false);
}

static struct slot *lower_pack(struct tfl_op *o)
{
    return join(o, tfl_option(o, 1), true);
}

static struct slot *lower_shape(struct tfl_op *o)
{
    struct slot *shape = tfl_layer(o, "Shape", OPERANDS(tfl_input(o, 0)), NO_SETTINGS);
    return emit_cast(o->e, shape, tfl_output_type(o, 0));
}

static struct slot *lower_rank(struct tfl_op *o)
{
    struct slot *shape = emit(o->e, "Shape", OPERANDS(tfl_input(o, 0)));
    struct slot *rank = tfl_layer(o, "Size", OPERANDS(shape), NO_SETTINGS);
    return emit_cast(o->e, rank, tfl_output_type(o, 0));
}

static struct slot *lower_fill(struct tfl_op *o)
{
    struct slot *shape = tfl_list(o, 0);
    return tfl_layer(o, "Expand", OPERANDS(tfl_input(o, 1), shape), NO_SETTINGS);
}

static struct slot *lower_zeros_like(struct tfl_op *o)
{
    struct slot *x = tfl_input(o, 0);
    struct slot *shape = emit(o->e, "Shape", OPERANDS(x));
    return tfl_layer(o, "Expand", OPERANDS(tfl_number_for(o, x, 0), shape), NO_SETTINGS);
}

/* Puts ones before a shape that is shorter than the other. */
static struct slot *align_shape(struct tfl_op *o, struct slot *shape, struct slot *other)
{
    struct emitter *e = o->e;
    struct slot *length = tfl_sizes(o, shape, 0, 1);
    struct slot *missing = emit(e, "Sub", OPERANDS(tfl_sizes(o, other, 0, 1), length));
    struct slot *before = emit(e, "Relu", OPERANDS(missing));
    struct slot *pads = tfl_concat(o, OPERANDS(before, emit_one_int(e, 0)), 0);
    return emit(e, "Pad", OPERANDS(shape, pads, tfl_number_for(o, shape, 1)));
}

static struct slot *lower_broadcast_args(struct tfl_op *o)
{
    struct slot *a = align_shape(o, tfl_input(o, 0), tfl_input(o, 1));
    struct slot *b = align_shape(o, tfl_input(o, 1), tfl_input(o, 0));
    struct slot *stretches = emit(o->e, "Equal", OPERANDS(a, tfl_number_for(o, a, 1)));
    return tfl_layer(o, "Where", OPERANDS(stretches, b, a), NO_SETTINGS);
}

const struct tfl_builtin tfl_shaping[] = {
    {"BROADCAST_ARGS", 2, 2, lower_broadcast_args},
    {"BROADCAST_TO", 2, 2, lower_with_list, "Expand"},
    {"CONCATENATION", 1, ANY_COUNT, lower_concatenation, .options = 10, ACTIVATION(1)},
    {"EXPAND_DIMS", 2, 2, lower_with_list, "Unsqueeze"},
    {"FILL", 2, 2, lower_fill},
    {"PACK", 1, ANY_COUNT, lower_pack, .options = 59},
    {"RANGE", 3, 3, tfl_lower_directly, "Range"},
    {"RANK", 1, 1, lower_rank},
    {"RESHAPE", 1, 2, lower_reshape, .options = 17},
    {"SHAPE", 1, 1, lower_shape},
    {"SQUEEZE", 1, 1, lower_squeeze, .options = 30},
    {"TILE", 2, 2, lower_with_list, "Tile"},
    {"TRANSPOSE", 2, 2, lower_transpose, .note = "A constant order of axes."},
    {"ZEROS_LIKE", 1, 1, lower_zeros_like},
    {0},
};

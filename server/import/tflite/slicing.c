/* Operators that cut, split, reverse or pad along axes. */
#include <inttypes.h>

#include "import/tflite/lowering.h"
#include "ops/tensor/codec.h"

enum { BEGIN_MASK, END_MASK, ELLIPSIS_MASK, NEW_AXIS_MASK, SHRINK_MASK, END_IS_OFFSET };

/* Whether each entry is a whole axis or a single index that is computed, as in x[:, t]. */
static bool only_picks_indices(struct tfl_op *o)
{
    const struct tensor *strides = tfl_constant(o, 3);
    const int64_t picked = tfl_option(o, SHRINK_MASK);
    const int64_t whole = tfl_option(o, BEGIN_MASK) & tfl_option(o, END_MASK);
    if (tfl_constant(o, 1) || !strides || tensor_count(strides) > MAX_RANK ||
        tfl_option(o, ELLIPSIS_MASK) || tfl_option(o, NEW_AXIS_MASK) || picked <= 0 ||
        picked >> tensor_count(strides) || (picked & tfl_option(o, BEGIN_MASK)))
        return false;
    for (int64_t entry = 0; entry < tensor_count(strides); entry++)
        if (!((picked | whole) >> entry & 1) || tensor_get(strides, entry) != 1)
            return false;
    return true;
}

/* To Gather an index is data, so a loop that steps along an axis needs only one plan. */
static struct slot *pick_indices(struct tfl_op *o)
{
    struct slot *x = tfl_input(o, 0);
    struct slot *begin = tfl_list(o, 1);
    for (int axis = MAX_RANK - 1; axis >= 0; axis--) {
        if (!(tfl_option(o, SHRINK_MASK) >> axis & 1))
            continue;
        struct slot *index = emit(o->e, "Gather", OPERANDS(begin, emit_scalar(o->e, DT_I64, axis)));
        x = emit_with(o->e, "Gather", OPERANDS(x, index), SETTINGS(int_attr("axis", axis)));
    }
    return x;
}

static struct slot *lower_strided_slice(struct tfl_op *o)
{
    if (only_picks_indices(o))
        return pick_indices(o);
    struct slot *x = tfl_input(o, 0);
    struct slot *begin = tfl_list(o, 1);
    struct slot *end = tfl_list(o, 2);
    return tfl_layer(o, "StridedSlice", OPERANDS(x, begin, end, tfl_list(o, 3)),
                     SETTINGS(int_attr("begin_mask", tfl_option(o, BEGIN_MASK)),
                              int_attr("end_mask", tfl_option(o, END_MASK)),
                              int_attr("ellipsis_mask", tfl_option(o, ELLIPSIS_MASK)),
                              int_attr("new_axis_mask", tfl_option(o, NEW_AXIS_MASK)),
                              int_attr("shrink_axis_mask", tfl_option(o, SHRINK_MASK)),
                              int_attr("offset", tfl_flag(o, END_IS_OFFSET))));
}

/* Replaces each -1 among sizes with what `rest` has. */
static struct slot *fill_open_sizes(struct tfl_op *o, struct slot *sizes, struct slot *rest)
{
    struct slot *is_open = emit(o->e, "Equal", OPERANDS(sizes, emit_one_int(o->e, -1)));
    return emit(o->e, "Where", OPERANDS(is_open, rest, sizes));
}

static struct slot *lower_slice(struct tfl_op *o)
{
    struct slot *x = tfl_input(o, 0);
    struct slot *starts = tfl_list(o, 1);
    struct slot *sizes = fill_open_sizes(o, tfl_list(o, 2), emit_one_int(o->e, MAX_ELEMENTS));
    struct slot *ends = emit(o->e, "Add", OPERANDS(starts, sizes));
    return tfl_layer(o, "Slice", OPERANDS(x, starts, ends), NO_SETTINGS);
}

static struct slot *split(struct tfl_op *o, struct slot *x, struct slot *sizes, int64_t axis)
{
    return tfl_layer_with_results(o, "Split", OPERANDS(x, sizes), SETTINGS(int_attr("axis", axis)),
                                  o->results, o->output_count);
}

static struct slot *lower_split(struct tfl_op *o)
{
    int64_t axis;
    return tfl_constant_int(o, 0, "axis", &axis) ? split(o, tfl_input(o, 1), NULL, axis)
                                                 : UNKNOWN_SLOT;
}

static struct slot *lower_split_v(struct tfl_op *o)
{
    struct emitter *e = o->e;
    int64_t axis;
    if (!tfl_constant_int(o, 2, "axis", &axis))
        return UNKNOWN_SLOT;
    struct slot *x = tfl_input(o, 0);
    struct slot *sizes = tfl_list(o, 1);
    struct slot *taken = emit(e, "ReduceSum", OPERANDS(emit(e, "Relu", OPERANDS(sizes))));
    struct slot *rest = emit(e, "Sub", OPERANDS(tfl_sizes(o, x, axis, 1), taken));
    return split(o, x, fill_open_sizes(o, sizes, rest), axis);
}

static struct slot *lower_unpack(struct tfl_op *o)
{
    int64_t axis = tfl_option(o, 1);
    split(o, tfl_input(o, 0), NULL, axis);
    struct slot *axes = emit_one_int(o->e, axis);
    for (int i = 0; i < o->output_count; i++)
        o->results[i] = emit(o->e, "Squeeze", OPERANDS(o->results[i], axes));
    return o->results[0];
}

static struct slot *lower_reverse(struct tfl_op *o)
{
    struct emitter *e = o->e;
    struct slot *x = tfl_input(o, 0);
    struct slot *axes = tfl_list(o, 1);
    struct slot *count = tfl_sizes(o, axes, 0, 1);
    struct slot *minus_one = emit(e, "Expand", OPERANDS(emit_one_int(e, -1), count));
    struct slot *ends = emit(e, "Expand", OPERANDS(emit_one_int(e, INT64_MIN), count));
    return tfl_layer(o, "Slice", OPERANDS(x, minus_one, ends, axes, minus_one), NO_SETTINGS);
}

/* ONNX wants the two axes in front. */
static struct slot *lower_reverse_sequence(struct tfl_op *o)
{
    int64_t time = tfl_option(o, 0);
    int64_t batch = tfl_option(o, 1);
    int rank = tfl_rank(o, 0);
    if (time < 0 || time >= rank || batch < 0 || batch >= rank || time == batch)
        return tfl_malformed(o, "expected two of %d axes, got %" PRId64 " and %" PRId64, rank, time,
                             batch);
    struct tfl_ints order = {2, {batch, time}};
    struct tfl_ints back = {(size_t)rank};
    for (int axis = 0; axis < rank; axis++)
        if (axis != batch && axis != time)
            order.at[order.count++] = axis;
    for (int axis = 0; axis < rank; axis++)
        back.at[order.at[axis]] = axis;
    struct slot *x = tfl_transpose(o, tfl_input(o, 0), &order);
    x = tfl_layer(o, "ReverseSequence", OPERANDS(x, tfl_indices(o, 1)),
                  SETTINGS(int_attr("batch_axis", 0), int_attr("time_axis", 1)));
    return tfl_transpose(o, x, &back);
}

/* The file has a pair for each axis, where Pad takes all that goes before and then the rest. */
static struct slot *pad_amounts(struct tfl_op *o)
{
    struct slot *sides = tfl_transpose(o, tfl_indices(o, 1), INTS(1, 0));
    return emit(o->e, "Reshape", OPERANDS(sides, emit_one_int(o->e, -1)));
}

static struct slot *lower_pad(struct tfl_op *o)
{
    struct slot *x = tfl_input(o, 0);
    struct slot *value = tfl_input(o, 2);
    if (value)
        value = tfl_reinterpret(o, value, x->tensor.quant);
    return tfl_layer(o, "Pad", OPERANDS(x, pad_amounts(o), value), NO_SETTINGS);
}

/* `count` elements of an axis, backwards from index `first`. */
static struct slot *mirror(struct tfl_op *o, struct slot *x, int64_t axis, int64_t first,
                           int64_t count)
{
    struct emitter *e = o->e;
    int64_t end = first - count == -1 ? INT64_MIN : first - count;
    struct slot *start = emit_one_int(e, first);
    struct slot *stop = emit_one_int(e, end);
    struct slot *along = emit_one_int(e, axis);
    return emit(e, "Slice", OPERANDS(x, start, stop, along, emit_one_int(e, -1)));
}

/* Pad has no mode that repeats the edge in its mirror image. */
static struct slot *pad_symmetrically(struct tfl_op *o)
{
    struct tfl_ints pairs;
    if (!tfl_constant_ints(o, 1, "amounts", &pairs))
        return UNKNOWN_SLOT;
    struct slot *x = tfl_input(o, 0);
    for (size_t i = 0; i + 1 < pairs.count; i += 2) {
        int64_t axis = (int64_t)i / 2;
        int64_t before = pairs.at[i];
        int64_t after = pairs.at[i + 1];
        if (MIN(before, after) < 0 || MAX(before, after) > MAX_ELEMENTS)
            return tfl_malformed(o, "cannot pad by %" PRId64 " and %" PRId64, before, after);
        struct slot *parts[3];
        int count = 0;
        if (before)
            parts[count++] = mirror(o, x, axis, before - 1, before);
        parts[count++] = x;
        if (after)
            parts[count++] = mirror(o, x, axis, -1, after);
        if (count > 1)
            x = tfl_concat(o, (struct operands){parts, count}, axis);
    }
    return tfl_layer(o, "Identity", OPERANDS(x), NO_SETTINGS);
}

static struct slot *lower_mirror_pad(struct tfl_op *o)
{
    enum { SYMMETRIC };
    if (tfl_flag(o, SYMMETRIC))
        return pad_symmetrically(o);
    struct slot *x = tfl_input(o, 0);
    return tfl_layer(o, "Pad", OPERANDS(x, pad_amounts(o)),
                     SETTINGS(string_attr("mode", "reflect")));
}

#define SPLITS .outputs = ANY_COUNT, .note = "A constant axis."

const struct tfl_builtin tfl_slicing[] = {
    {"MIRROR_PAD", 2, 2, lower_mirror_pad, .options = 77, .note = "Constant amounts if SYMMETRIC."},
    {"PAD", 2, 3, lower_pad},
    {"PADV2", 2, 3, lower_pad},
    {"REVERSE_SEQUENCE", 2, 2, lower_reverse_sequence, .options = 87},
    {"REVERSE_V2", 2, 2, lower_reverse},
    {"SLICE", 3, 3, lower_slice},
    {"SPLIT", 2, 2, lower_split, SPLITS},
    {"SPLIT_V", 3, 3, lower_split_v, SPLITS},
    {"STRIDED_SLICE", 4, 4, lower_strided_slice, .options = 32},
    {"UNPACK", 1, 1, lower_unpack, .options = 64, .outputs = ANY_COUNT},
    {0},
};

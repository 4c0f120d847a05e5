/* Operators as they were before opset 7. Each is edited into the form that it had in that opset,
 * and then imported as it would be there. */
#include <math.h>
#include <string.h>

#include "import/onnx/mapping.h"

static void emit_as_opset_7(struct emitter *e, struct layer_draft *draft)
{
    const struct mapping *later = onnx_find_mapping("", draft->op, 7);
    (later ? later->map : emit_draft)(e, draft);
}

/* Appends axes of size 1 to `b`, so that broadcasting starts it at an axis of `a`. */
static struct slot *align_at(struct emitter *e, struct slot *a, struct slot *b, int64_t axis)
{
    struct slot *shape = emit(e, "Shape", OPERANDS(b));
    struct slot *tail = emit_with(e, "Shape", OPERANDS(a), SETTINGS(int_attr("start", axis)));
    struct slot *lacking = emit(
        e, "Sub", OPERANDS(emit(e, "Shape", OPERANDS(tail)), emit(e, "Shape", OPERANDS(shape))));
    struct slot *count = emit(e, "Max", OPERANDS(lacking, emit_one_int(e, 0)));
    struct slot *ones = emit(e, "Expand", OPERANDS(emit_one_int(e, 1), count));
    shape = emit_with(e, "Concat", OPERANDS(shape, ones), SETTINGS(int_attr("axis", 0)));
    return emit(e, "Reshape", OPERANDS(b, shape));
}

/* Broadcasting had to be asked for, and could start at any axis. */
static void map_binary(struct emitter *e, struct layer_draft *draft)
{
    struct attr axis;
    const bool broadcasts = draft_take_int(draft, "broadcast", 0) != 0;
    if (draft_take(draft, "axis", ATTR_INT, &axis) && broadcasts)
        draft->inputs[1] = align_at(e, draft->inputs[0], draft->inputs[1], axis.i);
    emit_as_opset_7(e, draft);
}

/* There was one slope, or one for each channel. */
static void map_prelu(struct emitter *e, struct layer_draft *draft)
{
    draft->inputs[1] = align_at(e, draft->inputs[0], draft->inputs[1], 1);
    emit_as_opset_7(e, draft);
}

/* These attributes change nothing in inference. */
static void map_without_hints(struct emitter *e, struct layer_draft *draft)
{
    draft_take_int(draft, "broadcast", 0);
    draft_take_int(draft, "is_test", 0);
    draft_take_int(draft, "output_sequence", 0);
    emit_as_opset_7(e, draft);
}

/* The type was given by its name. */
static void map_cast(struct emitter *e, struct layer_draft *draft)
{
    static const char *const names[] = {"UNDEFINED", "FLOAT",  "UINT8",  "INT8",   "UINT16",
                                        "INT16",     "INT32",  "INT64",  "STRING", "BOOL",
                                        "FLOAT16",   "DOUBLE", "UINT32", "UINT64"};
    struct attr *to = draft_attr(draft, "to", ATTR_STRING);
    for (size_t type = 1; to && to->kind == ATTR_STRING && type < COUNT_OF(names); type++)
        if (strcmp(to->s, names[type]) == 0)
            *to = int_attr("to", (int64_t)type);
    emit_as_opset_7(e, draft);
}

static void map_concat(struct emitter *e, struct layer_draft *draft)
{
    draft_add_attr(e, draft, int_attr("axis", draft_take_int(draft, "axis", 1)));
    emit_as_opset_7(e, draft);
}

/* The power was a float. One that is not whole stays so, and is refused. */
static void map_lp_pool(struct emitter *e, struct layer_draft *draft)
{
    struct attr *p = draft_attr(draft, "p", ATTR_FLOAT);
    if (p && p->f == floorf(p->f) && fabsf(p->f) < 0x1p31F)
        *p = int_attr("p", (int64_t)p->f);
    emit_as_opset_7(e, draft);
}

static void map_pad(struct emitter *e, struct layer_draft *draft)
{
    struct attr *paddings = draft_attr(draft, "paddings", ATTR_INTS);
    if (paddings)
        paddings->name = "pads";
    emit_as_opset_7(e, draft);
}

static void map_reshape(struct emitter *e, struct layer_draft *draft)
{
    struct attr shape;
    if (draft_take(draft, "shape", ATTR_INTS, &shape))
        draft_set_input(e, draft, 1, emit_ints(e, shape.ints, shape.count));
    emit_as_opset_7(e, draft);
}

/* The defaults had fewer digits. */
static void map_selu(struct emitter *e, struct layer_draft *draft)
{
    draft_add_attr(e, draft, float_attr("alpha", draft_take_float(draft, "alpha", 1.6732F)));
    draft_add_attr(e, draft, float_attr("gamma", draft_take_float(draft, "gamma", 1.0507F)));
    emit_as_opset_7(e, draft);
}

/* The sizes could be an input, of the data's type. */
static void map_split(struct emitter *e, struct layer_draft *draft)
{
    if (draft_input(draft, 1))
        draft->inputs[1] = emit_cast(e, draft->inputs[1], DT_I64);
    emit_as_opset_7(e, draft);
}

/* It repeated along one axis, and took the count and the axis as inputs of the data's type. */
static void map_tile(struct emitter *e, struct layer_draft *draft)
{
    struct slot *one = emit_one_int(e, 1);
    struct slot *count = emit(e, "Reshape", OPERANDS(emit_cast(e, draft->inputs[1], DT_I64), one));
    struct slot *axis = emit(e, "Reshape", OPERANDS(emit_cast(e, draft->inputs[2], DT_I64), one));
    struct slot *rank = emit(e, "Shape", OPERANDS(emit(e, "Shape", OPERANDS(draft->inputs[0]))));
    struct slot *ones = emit(e, "Expand", OPERANDS(one, rank));
    draft->inputs[1] = emit(e, "ScatterElements", OPERANDS(ones, axis, count));
    draft->input_count = 2;
    emit_as_opset_7(e, draft);
}

static void map_upsample(struct emitter *e, struct layer_draft *draft)
{
    struct attr height, width;
    float scales[4] = {1, 1};
    if (draft_take(draft, "height_scale", ATTR_FLOAT, &height) &&
        draft_take(draft, "width_scale", ATTR_FLOAT, &width)) {
        scales[2] = height.f;
        scales[3] = width.f;
        draft_add_attr(e, draft, (struct attr){"scales", ATTR_FLOATS, 4, .floats = scales});
    }
    emit_as_opset_7(e, draft);
}

const struct mapping onnx_early_opsets[] = {
    {"Add", map_binary, 2, 2, .before = 7},
    {"And", map_binary, 2, 2, .before = 7},
    {"BatchNormalization", map_without_hints, 5, 5, 5, .before = 7},
    {"Cast", map_cast, 1, 1, .before = 6},
    {"Concat", map_concat, 1, ANY_COUNT, .before = 4},
    {"Div", map_binary, 2, 2, .before = 7},
    {"Dropout", map_without_hints, 1, 1, 2, .before = 7},
    {"Equal", map_binary, 2, 2, .before = 7},
    {"GRU", map_without_hints, 3, 6, 2, .before = 7},
    {"Gemm", map_without_hints, 3, 3, .before = 7},
    {"GlobalLpPool", map_lp_pool, 1, 1, .before = 2},
    {"Greater", map_binary, 2, 2, .before = 7},
    {"LSTM", map_without_hints, 3, 8, 3, .before = 7},
    {"Less", map_binary, 2, 2, .before = 7},
    {"LpPool", map_lp_pool, 1, 1, .before = 2},
    {"Mul", map_binary, 2, 2, .before = 7},
    {"Or", map_binary, 2, 2, .before = 7},
    {"PRelu", map_prelu, 2, 2, .before = 7},
    {"Pad", map_pad, 1, 1, .before = 2},
    {"Pow", map_binary, 2, 2, .before = 7},
    {"RNN", map_without_hints, 3, 6, 2, .before = 7},
    {"Reshape", map_reshape, 1, 1, .before = 5},
    {"Selu", map_selu, 1, 1, .before = 6},
    {"Split", map_split, 1, 2, ANY_COUNT, .before = 2},
    {"Sub", map_binary, 2, 2, .before = 7},
    {"Tile", map_tile, 3, 3, .before = 6},
    {"Upsample", map_upsample, 1, 1, .before = 7},
    {"Xor", map_binary, 2, 2, .before = 7},
    {0},
};

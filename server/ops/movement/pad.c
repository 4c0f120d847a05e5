/* Operators that place their input in a frame and fill the rest: Pad, CenterCropPad and Tile. */
#include <inttypes.h>

#include "base/checked.h"
#include "ops/movement/copy.h"
#include "ops/movement/operands.h"

enum { PADS = 1, VALUE, AXES };

/* In the order of the attribute's choices. */
enum pad_mode { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP };

/* Elements to add at the ends of each axis. Negative amounts crop, and they do so first. */
struct frame {
    enum pad_mode mode;
    const struct tensor *value;
    int64_t before[MAX_RANK], after[MAX_RANK];
};

struct framing {
    bool (*resolve)(const struct node *n, struct frame *frame, struct error *err);
};

static bool pad_resolve(const struct node *n, struct frame *frame, struct error *err)
{
    int rank = n->in[0]->shape.rank;
    struct int_list pads;
    struct int_list axes = list_of_axes(rank);
    if (!list_read(n, PADS, "pads", &pads, err) ||
        (node_input(n, AXES) && !list_read(n, AXES, "axes", &axes, err)) ||
        !list_resolve_axes(&axes, rank, err) ||
        !list_require_count(&pads, "pads", 2 * axes.count, err))
        return false;
    for (int i = 0; i < pads.count; i++)
        if (!require_within(pads.at[i], "pads", -MAX_ELEMENTS, MAX_ELEMENTS, err))
            return false;
    for (int i = 0; i < axes.count; i++) {
        frame->before[axes.at[i]] = pads.at[i];
        frame->after[axes.at[i]] = pads.at[axes.count + i];
    }
    frame->mode = (enum pad_mode)attr_choice(n, "mode");
    frame->value = node_input(n, VALUE);
    return frame->mode != PAD_CONSTANT || require_single(n, VALUE, "constant_value", err);
}

static bool center_resolve(const struct node *n, struct frame *frame, struct error *err)
{
    const struct shape *in = &n->in[0]->shape;
    struct int_list sizes;
    struct int_list axes = list_of_axes(in->rank);
    if (!list_read(n, 1, "shape", &sizes, err) ||
        (attr_find(n, "axes") && !list_from_attr(n, "axes", &axes, err)) ||
        !list_resolve_axes(&axes, in->rank, err) ||
        !list_require_count(&sizes, "shape", axes.count, err))
        return false;
    for (int i = 0; i < axes.count; i++) {
        if (!require_within(sizes.at[i], "sizes", 0, MAX_ELEMENTS, err))
            return false;
        int64_t growth = sizes.at[i] - in->dims[axes.at[i]];
        frame->before[axes.at[i]] = growth / 2;
        frame->after[axes.at[i]] = growth - growth / 2;
    }
    return true;
}

static bool tile_resolve(const struct node *n, struct frame *frame, struct error *err)
{
    const struct shape *in = &n->in[0]->shape;
    struct int_list repeats;
    if (!list_read(n, 1, "repeats", &repeats, err) ||
        !list_require_count(&repeats, "repeats", in->rank, err))
        return false;
    for (int axis = 0; axis < in->rank; axis++) {
        int64_t size;
        if (!require_within(repeats.at[axis], "repeats", 0, MAX_ELEMENTS, err))
            return false;
        if (!checked_mul(in->dims[axis], repeats.at[axis], &size) || size > MAX_ELEMENTS)
            return fail(err, ERR_INVALID, "%" PRId64 " repeats of axis %d of %s are too many",
                        repeats.at[axis], axis, shape_text(in).chars);
        frame->after[axis] = size - in->dims[axis];
    }
    frame->mode = PAD_WRAP;
    return true;
}

static bool frame_resolve(const struct node *n, struct frame *frame, struct error *err)
{
    const struct framing *framing = n->op->detail;
    *frame = (struct frame){0};
    return framing->resolve(n, frame, err);
}

/* The part of the input that is not cropped. */
static struct shape kept_shape(const struct node *n, const struct frame *frame)
{
    struct shape kept = n->in[0]->shape;
    for (int axis = 0; axis < kept.rank; axis++) {
        int64_t size = kept.dims[axis] + MIN(frame->before[axis], 0) + MIN(frame->after[axis], 0);
        kept.dims[axis] = MAX(size, 0);
    }
    return kept;
}

static bool frame_infer(struct node *n, struct error *err)
{
    struct frame frame;
    if (!frame_resolve(n, &frame, err))
        return false;
    const struct shape *in = &n->in[0]->shape;
    int64_t dims[MAX_RANK];
    for (int axis = 0; axis < in->rank; axis++) {
        dims[axis] = in->dims[axis] + frame.before[axis] + frame.after[axis];
        if (dims[axis] < 0)
            return fail(err, ERR_INVALID,
                        "pads %" PRId64 " and %" PRId64 " remove more than all of axis %d of %s",
                        frame.before[axis], frame.after[axis], axis, shape_text(in).chars);
    }
    if (!shape_make(&n->out[0]->shape, dims, (size_t)in->rank, err))
        return false;
    struct shape kept = kept_shape(n, &frame);
    if (frame.mode != PAD_CONSTANT && shape_count(&kept) == 0 && tensor_count(n->out[0]) != 0)
        return fail(err, ERR_INVALID, "expected elements to pad with, got the empty shape %s",
                    shape_text(&kept).chars);
    return true;
}

/* Adds `missing` elements along an axis after those of `filled`, which start at `view`. Repeating
 * modes copy from what they have already made, so their copies double in length. */
static void extend(const struct frame *frame, struct view view, struct shape filled, int axis,
                   int64_t missing)
{
    int64_t have = filled.dims[axis];
    for (struct shape piece = filled; missing > 0; missing -= piece.dims[axis]) {
        struct view end = view_along(view, axis, have, 1);
        piece.dims[axis] = missing;
        if (frame->mode == PAD_CONSTANT) {
            view_fill(end, &piece, frame->value, 0);
        } else if (frame->mode == PAD_EDGE || have == 1) {
            view_copy(end, view_along(view, axis, have - 1, 0), &piece);
        } else if (frame->mode == PAD_WRAP) {
            piece.dims[axis] = MIN(missing, have);
            view_copy(end, view, &piece);
        } else {
            piece.dims[axis] = MIN(missing, have - 1);
            view_copy(end, view_along(view, axis, have - 2, -1), &piece);
        }
        have += piece.dims[axis];
    }
}

static bool frame_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    struct frame frame;
    if (!frame_resolve(n, &frame, err))
        return false;
    struct shape filled = kept_shape(n, &frame);
    struct view to = view_of(n->out[0]);
    if (shape_count(&filled) == 0) {
        view_fill(to, &n->out[0]->shape, frame.value, 0);
        return true;
    }
    struct view from = view_of(n->in[0]);
    for (int axis = 0; axis < filled.rank; axis++) {
        to = view_along(to, axis, MAX(frame.before[axis], 0), 1);
        from = view_along(from, axis, MAX(-frame.before[axis], 0), 1);
    }
    view_copy_shared(d->team, to, from, &filled);
    for (int axis = filled.rank - 1; axis >= 0; axis--) {
        struct view backwards = view_along(to, axis, filled.dims[axis] - 1, -1);
        extend(&frame, to, filled, axis, frame.after[axis]);
        extend(&frame, backwards, filled, axis, frame.before[axis]);
        to = view_along(to, axis, -MAX(frame.before[axis], 0), 1);
        filled.dims[axis] = n->out[0]->shape.dims[axis];
    }
    return true;
}

static int frame_row_axis(const struct node *n, int axis, int input)
{
    struct frame frame;
    const bool unchanged =
        frame_resolve(n, &frame, IGNORE_ERROR) && frame.before[axis] == 0 && frame.after[axis] == 0;
    return axis_of_first_input(unchanged, axis, input);
}

static bool pad_check(struct node *n, struct error *err)
{
    return require_type(n, PADS, TYPES_INDEX, err) && require_type(n, AXES, TYPES_INDEX, err);
}

#define FRAMING(op_name, resolve)                                                                  \
    .name = (op_name), .min_inputs = 2, .flags = OP_MOVES_DATA, .types = TYPES_MOVABLE,            \
    .infer = frame_infer, .reference = frame_reference, .row_axis = frame_row_axis,                \
    .detail = (&(const struct framing){resolve})

const struct op op_pad = {
    FRAMING("Pad", pad_resolve),
    .max_inputs = 4,
    .like_first = INPUT_BIT(VALUE),
    .value_inputs = INPUT_BIT(PADS) | INPUT_BIT(AXES),
    .attrs = ATTRS({"mode", ATTR_STRING, false, CHOICES("constant", "reflect", "edge", "wrap")}),
    .check = pad_check,
};

const struct op op_center_crop_pad = {
    FRAMING("CenterCropPad", center_resolve),
    .max_inputs = 2,
    .value_inputs = INPUT_BIT(1),
    .attrs = ATTRS({"axes", ATTR_INTS}),
    .check = check_index_inputs,
};

const struct op op_tile = {
    FRAMING("Tile", tile_resolve),
    .max_inputs = 2,
    .value_inputs = INPUT_BIT(1),
    .check = check_index_inputs,
};

/* Between a tensor and the sequence of its parts: SplitToSequence and ConcatFromSequence. */
#include <inttypes.h>

#include "ops/flow/sequence.h"
#include "ops/movement/copy.h"
#include "ops/movement/operands.h"
#include "ops/op.h"

/* Copies between a part and the range of the whole that starts at `start` on the axis. */
static void copy_part(const struct tensor *whole, int axis, int64_t start,
                      const struct tensor *part, bool joins, struct team *team)
{
    if (tensor_count(part) == 0)
        return;
    const struct around around = around_axis(&whole->shape, axis);
    const struct shape rows = {2, {around.outer, around.size * around.inner}};
    const struct shape extent = {2, {around.outer, tensor_count(part) / around.outer}};
    const struct view range = view_along(view_as(whole, &rows), 1, start * around.inner, 1);
    const struct view own = view_as(part, &extent);
    view_copy_shared(team, joins ? range : own, joins ? own : range, &extent);
}

static bool check_sizes(const struct sequence_split *split, struct error *err)
{
    int64_t left = split->whole;
    for (int64_t i = 0; i < split->count && left >= 0; i++) {
        if (!require_within(split_size(split, i), "parts", 0, split->whole, err))
            return false;
        left -= split_size(split, i);
    }
    return left == 0 || fail(err, ERR_INVALID, "expected split to add up to %" PRId64 ", got %s",
                             split->whole, left < 0 ? "more" : "less");
}

bool split_read(const struct node *n, struct sequence_split *split, struct error *err)
{
    const struct tensor *sizes = node_input(n, 1);
    *split = (struct sequence_split){.drops_axis = !sizes && !attr_int(n, "keepdims", 1)};
    if (!axis_read(n, 0, &split->axis, err) || !require_rank(n, 1, "split", 0, 1, err))
        return false;
    split->whole = n->in[0]->shape.dims[split->axis];
    if (sizes && sizes->shape.rank == 1) {
        split->sizes = sizes;
        split->count = tensor_count(sizes);
        return check_sizes(split, err);
    }
    const int64_t size = sizes ? tensor_get_int(sizes, 0) : 1;
    if (size < 1)
        return fail(err, ERR_INVALID, "expected parts of a positive size, got %" PRId64, size);
    split->even_size = MIN(size, MAX_ELEMENTS);
    split->count = (split->whole + split->even_size - 1) / split->even_size;
    return true;
}

int64_t split_size(const struct sequence_split *split, int64_t part)
{
    if (split->sizes)
        return tensor_get_int(split->sizes, part);
    return MIN(split->even_size, split->whole - part * split->even_size);
}

static bool split_check(struct node *n, struct error *err)
{
    n->out[0]->type = DT_SEQUENCE;
    n->out[0]->held_type = n->in[0]->type;
    return require_holdable(n, 0, err) && check_index_inputs(n, err);
}

static struct shape part_shape(struct shape shape, const struct sequence_split *split, int64_t size)
{
    shape.dims[split->axis] = size;
    shape.rank -= split->drops_axis;
    for (int axis = split->axis; split->drops_axis && axis < shape.rank; axis++)
        shape.dims[axis] = shape.dims[axis + 1];
    return shape;
}

/* An element holds its own strings, so those are gathered first, and then inserted as a copy. */
static bool append_part(const struct descriptor *d, int axis, int64_t start, struct tensor part,
                        struct error *err)
{
    const struct tensor *whole = d->node.in[0];
    struct tensor *sequence = d->node.out[0];
    if (part.type == DT_STRING) {
        part.data = heap_alloc(d->heap, tensor_bytes(&part), err);
        if (!part.data)
            return false;
        copy_part(whole, axis, start, &part, false, d->team);
    }
    const struct tensor *element =
        sequence_insert(sequence, sequence_length(sequence), &part, d->heap, err);
    if (element && !part.data)
        copy_part(whole, axis, start, element, false, d->team);
    return element != NULL;
}

static bool split_reference(const struct descriptor *d, struct error *err)
{
    const struct tensor *whole = d->node.in[0];
    struct sequence_split split;
    if (!split_read(&d->node, &split, err) ||
        !sequence_start(d->node.out[0], split.count, d->heap, err))
        return false;
    for (int64_t i = 0, start = 0; i < split.count; i++) {
        const int64_t size = split_size(&split, i);
        const struct tensor part = {whole->type, part_shape(whole->shape, &split, size)};
        if (!append_part(d, split.axis, start, part, err))
            return false;
        start += size;
    }
    return true;
}

static bool concat_check(struct node *n, struct error *err)
{
    n->out[0]->type = n->in[0]->held_type;
    return require_within(attr_int(n, "new_axis", 0), "new_axis", 0, 1, err);
}

static bool concat_infer(struct node *n, struct error *err)
{
    const struct tensor *sequence = n->in[0];
    if (sequence_length(sequence) == 0)
        return fail(err, ERR_INVALID, "the sequence is empty, so the result has no shape");
    const struct shape *first = &sequence_at(sequence, 0)->shape;
    const int added = (int)attr_int(n, "new_axis", 0);
    int axis;
    if (!axis_resolve(attr_int(n, "axis", 0), first->rank + added, &axis, err))
        return false;
    int64_t total = 0;
    FOR_EACH_POLLED (i, sequence_length(sequence)) {
        const struct shape *part = &sequence_at(sequence, i)->shape;
        struct shape expected = *first;
        if (!added)
            expected.dims[axis] = part->dims[axis];
        if (!shape_equal(part, &expected))
            return fail(err, ERR_INVALID,
                        "tensor %" PRId64 " of the sequence has shape %s, which does not fit the "
                        "first one's, %s, on axis %d",
                        i, shape_text(part).chars, shape_text(first).chars, axis);
        total = MIN(total + (added ? 1 : part->dims[axis]), MAX_ELEMENTS + 1);
    }
    struct shape *out = &n->out[0]->shape;
    *out = (struct shape){0};
    return shape_append(out, first, 0, axis, err) &&
           shape_append(out, &(struct shape){1, {total}}, 0, 1, err) &&
           shape_append(out, first, axis + 1 - added, first->rank, err);
}

static bool concat_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    const bool adds_axis = attr_int(n, "new_axis", 0);
    int axis;
    if (!axis_resolve(attr_int(n, "axis", 0), n->out[0]->shape.rank, &axis, err))
        return false;
    int64_t start = 0;
    FOR_EACH_POLLED (i, sequence_length(n->in[0])) {
        const struct tensor *part = sequence_at(n->in[0], i);
        copy_part(n->out[0], axis, start, part, true, d->team);
        start += adds_axis ? 1 : part->shape.dims[axis];
    }
    return keep_strings(n->out[0], d->heap, err);
}

const struct op op_split_to_sequence = {
    .name = "SplitToSequence",
    .min_inputs = 1,
    .max_inputs = 2,
    .types = TYPES_MOVABLE,
    .attrs = ATTRS({"axis", ATTR_INT}, {"keepdims", ATTR_INT}),
    .check = split_check,
    .infer = infer_scalar,
    .reference = split_reference,
};

const struct op op_concat_from_sequence = {
    .name = "ConcatFromSequence",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = OP_SHAPED_BY_DATA,
    .types = TYPES_SEQUENCE,
    .attrs = ATTRS({"axis", ATTR_INT, true}, {"new_axis", ATTR_INT}),
    .check = concat_check,
    .infer = concat_infer,
    .reference = concat_reference,
};

#include "import/onnx/ort.h"

#include <inttypes.h>

void refuse_input(struct emitter *e, const struct layer_draft *draft, int index, const char *name)
{
    if (draft_input(draft, index))
        problem_add(e->problems, PROBLEM_FEATURE, "%s with the input %s", draft->op, name);
}

void refuse_output(struct emitter *e, const struct layer_draft *draft, int index, const char *name)
{
    if (draft_wants(draft, index))
        problem_add(e->problems, PROBLEM_FEATURE, "%s with the output %s", draft->op, name);
}

void refuse_unless_int(struct emitter *e, struct layer_draft *draft, const char *name,
                       int64_t implemented)
{
    const int64_t value = draft_take_int(draft, name, implemented);
    if (value != implemented)
        problem_add(e->problems, PROBLEM_ATTRIBUTE, "%s.%s=%" PRId64, draft->op, name, value);
}

int64_t take_count(struct emitter *e, struct layer_draft *draft, const char *name)
{
    const int64_t count = draft_take_int(draft, name, 0);
    if (count >= 1 && count <= INT32_MAX)
        return count;
    problem_add(e->problems, PROBLEM_MALFORMED, "expected %s from 1 to %d, got %" PRId64, name,
                INT32_MAX, count);
    return 1;
}

int known_rank(const struct slot *slot)
{
    if (slot->shaped)
        return slot->tensor.shape.rank;
    return slot->declared && slot->declared->has_shape ? slot->declared->shape.rank : -1;
}

struct slot *emit_size(struct emitter *e, struct slot *x, int64_t axis)
{
    return emit(e, "Gather", OPERANDS(emit(e, "Shape", OPERANDS(x)), emit_one_int(e, axis)));
}

struct slot *emit_count_up(struct emitter *e, struct slot *size)
{
    struct slot *end = emit(e, "Squeeze", OPERANDS(size));
    return emit(e, "Range", OPERANDS(emit_scalar(e, DT_I64, 0), end, emit_scalar(e, DT_I64, 1)));
}

struct slot *emit_concat(struct emitter *e, struct operands parts, int64_t axis)
{
    return emit_with(e, "Concat", parts, SETTINGS(int_attr("axis", axis)));
}

struct slot *emit_transposed(struct emitter *e, struct slot *x, const int64_t *order, size_t rank)
{
    return emit_with(e, "Transpose", OPERANDS(x), SETTINGS(ints_attr("perm", order, rank)));
}

/* As emit_draft_as, but the layer gets a helper's name. */
static void emit_helper(struct emitter *e, struct layer_draft *draft, const struct op *op)
{
    const char *name = e->name;
    e->name = emit_helper_name(e);
    emit_draft_as(e, draft, op);
    e->name = name;
}

void emit_split(struct emitter *e, struct slot *x, struct slot *sizes, struct slot **parts,
                int count)
{
    struct attr attrs[] = {int_attr("axis", -1), int_attr("num_outputs", count)};
    struct layer_draft split = {.inputs = (struct slot *[]){x, sizes},
                                .input_count = 2,
                                .attrs = attrs,
                                .attr_count = sizes ? 1 : 2,
                                .outputs = parts,
                                .output_count = count};
    emit_helper(e, &split, &op_split);
}

struct slot *emit_plus(struct emitter *e, struct slot *x, struct slot *addend)
{
    return addend ? emit(e, "Add", OPERANDS(x, addend)) : x;
}

struct slot *emit_internal(struct emitter *e, const struct op *op, struct operands operands,
                           struct layer_settings settings)
{
    struct slot *result;
    struct layer_draft draft = {.inputs = operands.slots,
                                .input_count = operands.count,
                                .attrs = settings.attrs,
                                .attr_count = settings.count,
                                .outputs = &result,
                                .output_count = 1};
    emit_helper(e, &draft, op);
    return result;
}

#include "import/tflite/lowering.h"

#include <inttypes.h>
#include <string.h>

#include "ops/tensor/codec.h"

struct slot *tfl_unsupported(struct tfl_op *o, const char *what)
{
    problem_add(o->e->problems, PROBLEM_FEATURE, "%s %s", o->builtin->name, what);
    return UNKNOWN_SLOT;
}

struct attr tfl_padding(const struct tfl_op *o, int field)
{
    uint64_t code = fb_uint(o->options, field, 1);
    if (code > 1)
        problem_add(o->e->problems, PROBLEM_ATTRIBUTE, "%s.padding=%" PRIu64, o->builtin->name,
                    code);
    return string_attr("auto_pad", code == 0 ? "SAME_UPPER" : "VALID");
}

struct slot *tfl_input(struct tfl_op *o, int index)
{
    struct tfl_value *value = tfl_operand(o, index);
    return value ? tfl_slot_of(o->importer, value) : NULL;
}

const struct tensor *tfl_constant(struct tfl_op *o, int index)
{
    struct tfl_value *value = tfl_operand(o, index);
    return value ? tfl_constant_of(o->importer, value) : NULL;
}

struct slot *tfl_indices(struct tfl_op *o, int index)
{
    enum dtype type = o->inputs[index]->declared.type;
    if (!dtype_in(type, TYPES_INTEGER))
        return tfl_malformed(o, "expected integers in input %d, got %s", index, dtype_name(type));
    return emit_cast(o->e, tfl_reinterpret(o, tfl_input(o, index), NULL), DT_I64);
}

static bool read_ints(const struct tensor *constant, struct tfl_ints *ints)
{
    if (!constant || !dtype_in(constant->type, TYPES_INTEGER) ||
        tensor_count(constant) > (int64_t)COUNT_OF(ints->at))
        return false;
    *ints = (struct tfl_ints){.count = (size_t)tensor_count(constant)};
    for (size_t i = 0; i < ints->count; i++)
        ints->at[i] = tensor_get_int(constant, (int64_t)i);
    return true;
}

struct slot *tfl_list(struct tfl_op *o, int index)
{
    struct tfl_ints ints;
    if (read_ints(tfl_constant(o, index), &ints))
        return tfl_vector(o, &ints);
    return emit(o->e, "Reshape", OPERANDS(tfl_indices(o, index), emit_one_int(o->e, -1)));
}

bool tfl_constant_ints(struct tfl_op *o, int index, const char *what, struct tfl_ints *ints)
{
    const struct tensor *constant = tfl_constant(o, index);
    if (read_ints(constant, ints))
        return true;
    if (constant)
        problem_add(o->e->problems, PROBLEM_MALFORMED,
                    "expected at most %zu integers for the %s, got %s %s", COUNT_OF(ints->at), what,
                    dtype_name(constant->type), shape_text(&constant->shape).chars);
    else if (tfl_input(o, index) != UNKNOWN_SLOT)
        problem_add(o->e->problems, PROBLEM_FEATURE, "%s without constant %s", o->builtin->name,
                    what);
    return false;
}

bool tfl_constant_int(struct tfl_op *o, int index, const char *what, int64_t *value)
{
    struct tfl_ints ints;
    if (!tfl_constant_ints(o, index, what, &ints))
        return false;
    *value = ints.at[0];
    if (ints.count != 1)
        problem_add(o->e->problems, PROBLEM_MALFORMED, "expected one %s, got %zu", what,
                    ints.count);
    return ints.count == 1;
}

bool tfl_option_ints(struct tfl_op *o, int field, struct tfl_ints *ints)
{
    struct fb_vector values = fb_vector(o->options, field, sizeof(int32_t));
    if (values.count > MAX_RANK)
        return fail_problem(o->e->problems, PROBLEM_FEATURE, "rank %zu, where the most is %d",
                            values.count, MAX_RANK);
    *ints = (struct tfl_ints){.count = values.count};
    for (size_t i = 0; i < values.count; i++)
        ints->at[i] = fb_int_at(values, i);
    return true;
}

struct tfl_value *const *tfl_made_by(const struct tfl_value *value, const char *name)
{
    const struct tfl_op *maker = value->maker;
    if (!maker || strcmp(maker->builtin->name, name) != 0)
        return NULL;
    const int activation = maker->builtin->activation;
    return activation && tfl_flag(maker, activation - 1) ? NULL : maker->inputs;
}

bool tfl_is_constant_int(struct tfl_importer *importer, struct tfl_value *value, int64_t number)
{
    const struct tensor *constant = tfl_constant_of(importer, value);
    return constant && dtype_in(constant->type, TYPES_INDEX) && tensor_count(constant) == 1 &&
           tensor_get_int(constant, 0) == number;
}

bool tfl_is_successor(struct tfl_importer *importer, const struct tfl_value *next,
                      const struct tfl_value *value)
{
    struct tfl_value *const *terms = tfl_made_by(next, "ADD");
    return terms && ((terms[0] == value && tfl_is_constant_int(importer, terms[1], 1)) ||
                     (terms[1] == value && tfl_is_constant_int(importer, terms[0], 1)));
}

static struct layer_draft draft_of(const char *op, struct operands operands,
                                   struct layer_settings settings)
{
    return (struct layer_draft){
        .op = op,
        .inputs = operands.slots,
        .input_count = operands.count,
        .attrs = settings.attrs,
        .attr_count = settings.count,
    };
}

struct slot *tfl_layer_with_results(struct tfl_op *o, const char *op, struct operands operands,
                                    struct layer_settings settings, struct slot **results,
                                    int count)
{
    struct draft_port *ports = emit_alloc(o->e, (size_t)count, sizeof *ports);
    for (int i = 0; i < count; i++)
        results[i] = UNKNOWN_SLOT;
    if (!ports)
        return UNKNOWN_SLOT;
    /* The layer's name is that of a tensor, which may turn out to be a later layer's output. */
    for (int i = 0; i < count; i++)
        ports[i].name = emit_helper_name(o->e);
    if (!(op_find(op)->flags & OP_MOVES_DATA)) {
        ports[0].quant = o->outputs[0]->quant;
        ports[0].stored = tfl_output_type(o, 0);
    }
    struct layer_draft draft = draft_of(op, operands, settings);
    draft.outputs = results;
    draft.output_count = count;
    draft.ports = ports;
    emit_draft(o->e, &draft);
    return results[0];
}

struct slot *tfl_layer(struct tfl_op *o, const char *op, struct operands operands,
                       struct layer_settings settings)
{
    struct slot *result;
    return tfl_layer_with_results(o, op, operands, settings, &result, 1);
}

struct slot *tfl_lower_directly(struct tfl_op *o)
{
    struct slot **inputs = emit_alloc(o->e, (size_t)o->input_count, sizeof(struct slot *));
    if (!inputs)
        return UNKNOWN_SLOT;
    for (int i = 0; i < o->input_count; i++)
        inputs[i] = tfl_input(o, i);
    return tfl_layer(o, o->builtin->op, (struct operands){inputs, o->input_count}, NO_SETTINGS);
}

struct slot *tfl_emit_stored(struct tfl_op *o, const char *op, struct operands operands,
                             enum dtype type, const struct quant *quant)
{
    struct slot *result;
    struct draft_port port = {.quant = quant, .stored = type};
    struct layer_draft draft = draft_of(op, operands, NO_SETTINGS);
    draft.outputs = &result;
    draft.output_count = 1;
    draft.ports = &port;
    struct emitter helper = *o->e;
    helper.name = emit_helper_name(o->e);
    emit_draft(&helper, &draft);
    return result;
}

struct slot *tfl_requantise(struct tfl_op *o, struct slot *slot)
{
    const struct quant *quant = o->outputs[0]->quant;
    enum dtype type = tfl_output_type(o, 0);
    if (!quant || (slot->tensor.type == type && quant_equal(slot->tensor.quant, quant)))
        return slot;
    if (slot->tensor.type == type && !slot->tensor.quant)
        return tfl_reinterpret(o, slot, quant);
    return tfl_emit_stored(o, "Quantize", OPERANDS(slot), type, quant);
}

struct slot *tfl_reinterpret(struct tfl_op *o, struct slot *slot, const struct quant *quant)
{
    if (quant_equal(slot->tensor.quant, quant))
        return slot;
    return tfl_emit_stored(o, "Reinterpret", OPERANDS(slot), slot->tensor.type, quant);
}

struct slot *tfl_number_for(struct tfl_op *o, const struct slot *slot, double value)
{
    return emit_scalar(o->e, slot->tensor.quant ? DT_F32 : slot->tensor.type, value);
}

struct slot *tfl_vector(struct tfl_op *o, const struct tfl_ints *ints)
{
    return emit_ints(o->e, ints->at, ints->count);
}

struct slot *tfl_transpose(struct tfl_op *o, struct slot *slot, const struct tfl_ints *order)
{
    return emit_with(o->e, "Transpose", OPERANDS(slot),
                     SETTINGS(ints_attr("perm", order->at, order->count)));
}

struct slot *tfl_unsqueeze(struct tfl_op *o, struct slot *slot, int64_t axis)
{
    return emit(o->e, "Unsqueeze", OPERANDS(slot, emit_one_int(o->e, axis)));
}

struct slot *tfl_concat(struct tfl_op *o, struct operands parts, int64_t axis)
{
    return emit_with(o->e, "Concat", parts, SETTINGS(int_attr("axis", axis)));
}

struct slot *tfl_sizes(struct tfl_op *o, struct slot *slot, int64_t first, int64_t count)
{
    int64_t end = first < 0 && first + count >= 0 ? MAX_RANK : first + count;
    return emit_with(o->e, "Shape", OPERANDS(slot),
                     SETTINGS(int_attr("start", first), int_attr("end", end)));
}

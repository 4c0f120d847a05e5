#include "import/tflite/list.h"

#include "import/tflite/flex.h"
#include "ops/tensor/codec.h"

static struct slot *length_of(struct tfl_op *o, struct slot *list)
{
    return tfl_sizes(o, list, 0, 1);
}

/* Cuts the list short, or adds zeros. */
static struct slot *resize(struct tfl_op *o, struct slot *list, struct slot *length)
{
    struct emitter *e = o->e;
    struct slot *zero = emit_one_int(e, 0);
    struct slot *added = emit(e, "Sub", OPERANDS(length, length_of(o, list)));
    return emit(e, "Pad", OPERANDS(list, tfl_concat(o, OPERANDS(zero, added), 0), NULL, zero));
}

/* `start` is NULL to append. */
static struct slot *write_items(struct tfl_op *o, struct slot *list, struct slot *start,
                                struct slot *items, bool grows)
{
    struct emitter *e = o->e;
    start = start ? start : length_of(o, list);
    if (grows) {
        struct slot *end = emit(e, "Add", OPERANDS(start, length_of(o, items)));
        list = resize(o, list, emit(e, "Max", OPERANDS(end, length_of(o, list))));
    }
    return emit(e, "ListWrite", OPERANDS(list, start, items));
}

struct slot *tfl_written_item(struct tfl_op *o, const struct tfl_list_write *write)
{
    struct slot *item = tfl_slot_of(o->importer, write->item);
    if (write->has_list_axis)
        return emit(o->e, "Squeeze", OPERANDS(item, emit_one_int(o->e, 0)));
    return tfl_reinterpret(o, item, NULL);
}

struct slot *tfl_write_all(struct tfl_op *o, struct slot *list, const struct tfl_list_write *write,
                           struct slot *items)
{
    return write_items(o, list, write->index ? emit_one_int(o->e, 0) : NULL, items, write->grows);
}

static struct slot *write_item(struct tfl_op *o, struct tfl_list_write write)
{
    struct tfl_importer *importer = o->importer;
    struct tfl_list_write *kept = emit_alloc(o->e, 1, sizeof *kept);
    if (!kept)
        return UNKNOWN_SLOT;
    *kept = write;
    o->outputs[0]->write = kept;
    o->outputs[0]->is_filled = true;
    struct slot *list = tfl_slot_of(importer, write.list);
    struct slot *index =
        write.index ? emit_cast(o->e, tfl_slot_of(importer, write.index), DT_I64) : NULL;
    struct slot *items = tfl_reinterpret(o, tfl_slot_of(importer, write.item), NULL);
    if (!write.has_list_axis)
        items = tfl_unsqueeze(o, items, 0);
    return write_items(o, list, index, items, write.grows);
}

/* A size of -1 in an item's shape is not known yet, and nor is anything if the shape is the scalar
 * -1. Either gives a tensor with no elements. */
static struct slot *zero_items(struct tfl_op *o, enum dtype type, struct slot *count,
                               int shape_input)
{
    struct slot *sizes = emit(o->e, "Relu", OPERANDS(tfl_list(o, shape_input)));
    struct slot *shape = tfl_concat(o, OPERANDS(count, sizes), 0);
    return emit(o->e, "Expand", OPERANDS(emit_scalar(o->e, type, 0), shape));
}

/* Input 0. If nothing has been written to it, its items are zeros of the reader's shape. */
static struct slot *list_to_read(struct tfl_op *o, int shape_input)
{
    struct slot *list = tfl_input(o, 0);
    const struct tensor *shape = tfl_constant(o, shape_input);
    bool tells_nothing = o->inputs[0]->is_filled;
    for (int64_t i = 0; shape && i < MIN(tensor_count(shape), MAX_RANK); i++)
        tells_nothing |= tensor_get(shape, i) < 0;
    if (tells_nothing)
        return list;
    struct slot *zero = emit_one_int(o->e, 0);
    return write_items(o, list, zero, zero_items(o, list->tensor.type, zero, shape_input), false);
}

/* The custom operator has one byte of options, which is a TensorType. */
static struct slot *new_list(struct tfl_op *o, struct slot *length)
{
    enum dtype type = DT_NONE;
    if (o->is_flex)
        type = flex_type_attr(o->custom_options, "element_dtype");
    else if (o->custom_options.count > 0)
        type = tfl_type_of(o->custom_options.bytes[0]);
    if (type == DT_NONE)
        return tfl_unsupported(o, "of anything but numbers or BOOL");
    return zero_items(o, type, length, 0);
}

static struct slot *lower_reserve(struct tfl_op *o)
{
    return new_list(o, tfl_list(o, 1));
}

static struct slot *lower_empty(struct tfl_op *o)
{
    return new_list(o, emit_one_int(o->e, 0));
}

static struct slot *lower_from_tensor(struct tfl_op *o)
{
    o->outputs[0]->is_filled = true;
    return tfl_reinterpret(o, tfl_input(o, 0), NULL);
}

static struct slot *lower_stack(struct tfl_op *o)
{
    return list_to_read(o, 1);
}

static struct slot *lower_length(struct tfl_op *o)
{
    struct slot *length = emit(o->e, "Squeeze", OPERANDS(length_of(o, tfl_input(o, 0))));
    return emit_cast(o->e, length, tfl_output_type(o, 0));
}

static struct slot *lower_resize(struct tfl_op *o)
{
    struct slot *list = tfl_input(o, 0);
    return resize(o, list, tfl_list(o, 1));
}

static struct slot *lower_get_items(struct tfl_op *o)
{
    struct slot *list = list_to_read(o, 2);
    return tfl_layer(o, "Gather", OPERANDS(list, tfl_indices(o, 1)), NO_SETTINGS);
}

/* TensorFlow's operator lengthens the list only if it is asked to, and the custom one always. */
static struct slot *lower_set_item(struct tfl_op *o)
{
    const bool grows =
        !o->is_flex || flex_bool_attr(o->custom_options, "resize_if_index_out_of_bounds");
    return write_item(o, (struct tfl_list_write){o->inputs[0], o->inputs[2], o->inputs[1],
                                                 .reads = 1, .grows = grows});
}

static struct slot *lower_push_back(struct tfl_op *o)
{
    return write_item(
        o, (struct tfl_list_write){o->inputs[0], o->inputs[1], .reads = 1, .grows = true});
}

static struct slot *lower_pop_back(struct tfl_op *o)
{
    struct emitter *e = o->e;
    struct slot *list = list_to_read(o, 1);
    o->results[1] = emit(e, "Gather", OPERANDS(list, emit_scalar(e, DT_I64, -1)));
    struct slot *start = emit_one_int(e, 0);
    return tfl_layer(o, "Slice", OPERANDS(list, start, emit_one_int(e, -1)), NO_SETTINGS);
}

#define CUSTOM_OR_FLEX                                                                             \
    .custom = true, .flex = true, .takes_handles = true, .note = "Custom or Flex."
#define FLEX_ONLY .flex = true, .takes_handles = true, .note = "Flex."

const struct tfl_builtin tfl_lists[] = {
    {"EmptyTensorList", 2, 2, lower_empty, FLEX_ONLY},
    {"TensorListFromTensor", 2, 2, lower_from_tensor, CUSTOM_OR_FLEX},
    {"TensorListGather", 3, 3, lower_get_items, FLEX_ONLY},
    {"TensorListGetItem", 3, 3, lower_get_items, CUSTOM_OR_FLEX},
    {"TensorListLength", 1, 1, lower_length, CUSTOM_OR_FLEX},
    {"TensorListPopBack", 2, 2, lower_pop_back, .outputs = 2, CUSTOM_OR_FLEX},
    {"TensorListPushBack", 2, 2, lower_push_back, CUSTOM_OR_FLEX},
    {"TensorListReserve", 2, 2, lower_reserve, CUSTOM_OR_FLEX},
    {"TensorListResize", 2, 2, lower_resize, FLEX_ONLY},
    {"TensorListSetItem", 3, 3, lower_set_item, CUSTOM_OR_FLEX},
    {"TensorListStack", 2, 2, lower_stack, CUSTOM_OR_FLEX},
    {0},
};

/* By default a converter turns a list into a tensor, and the writing of item i into
 *
 *     CONCATENATION(SLICE(list, [0, 0...], [i, -1...]), item, SLICE(list, [i + 1, 0...], [-1...]))
 *
 * The shapes of those slices depend on i, so each iteration of a loop would need its own plan. */

static bool is_all(struct tfl_importer *importer, struct tfl_value *value, int64_t number)
{
    const struct tensor *constant = tfl_constant_of(importer, value);
    if (!constant || !dtype_in(constant->type, TYPES_INDEX) || tensor_count(constant) > MAX_RANK)
        return false;
    for (int64_t i = 0; i < tensor_count(constant); i++)
        if (tensor_get_int(constant, i) != number)
            return false;
    return true;
}

/* The number at the start of a vector, if all others are `rest`. Otherwise NULL. */
static struct tfl_value *leading_number(struct tfl_importer *importer, struct tfl_value *vector,
                                        int64_t rest)
{
    struct tfl_value *const *parts = tfl_made_by(vector, "CONCATENATION");
    parts = parts ? parts : tfl_made_by(vector, "PACK");
    for (int i = 1; parts && i < vector->maker->input_count; i++)
        if (i >= MAX_RANK || !is_all(importer, parts[i], rest))
            return NULL;
    struct tfl_value *first = parts ? parts[0] : vector;
    if (first->declared.shape.rank > 1 ||
        (first->declared.shape.rank == 1 && first->declared.shape.dims[0] != 1))
        return NULL;
    struct tfl_value *const *reshaped = tfl_made_by(first, "RESHAPE");
    reshaped = reshaped ? reshaped : tfl_made_by(first, "EXPAND_DIMS");
    return reshaped ? reshaped[0] : first;
}

struct slot *tfl_lower_spliced_item(struct tfl_op *o)
{
    enum { LIST, BEGIN, SIZE };
    struct tfl_importer *importer = o->importer;
    if (o->input_count != 3 || tfl_option(o, 0) != 0 || tfl_flag(o, 1))
        return NULL;
    struct tfl_value *const *before = tfl_made_by(o->inputs[0], "SLICE");
    struct tfl_value *const *after = tfl_made_by(o->inputs[2], "SLICE");
    struct tfl_value *item = o->inputs[1];
    if (!before || !after || before[LIST] != after[LIST] || before[LIST]->quant || item->quant ||
        o->outputs[0]->quant || tfl_rank(o, 1) == 0 || item->declared.shape.dims[0] != 1 ||
        !is_all(importer, before[BEGIN], 0) || !is_all(importer, after[SIZE], -1))
        return NULL;
    struct tfl_value *index = leading_number(importer, before[SIZE], -1);
    struct tfl_value *next = leading_number(importer, after[BEGIN], 0);
    if (!index || !next || !tfl_is_successor(importer, next, index))
        return NULL;
    const bool owns_slices = o->inputs[0]->readers == 1 && o->inputs[2]->readers == 1;
    return write_item(o,
                      (struct tfl_list_write){before[LIST], item, index,
                                              .reads = owns_slices ? 2 : 0, .has_list_axis = true});
}

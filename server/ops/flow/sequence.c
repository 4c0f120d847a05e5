/* Making, editing and reading sequences. */
#include "ops/flow/sequence.h"

#include <inttypes.h>

#include "ops/movement/operands.h"
#include "ops/op.h"

bool position_read(const struct node *n, int input, int64_t length, int64_t places,
                   int64_t *position, struct error *err)
{
    const struct tensor *given = node_input(n, input);
    if (places == 0)
        return fail(err, ERR_INVALID, "the sequence is empty");
    if (!require_single(n, input, "position", err))
        return false;
    const int64_t value = given ? tensor_get_int(given, 0) : places - 1;
    if (value < -length || value >= places)
        return fail(err, ERR_INVALID,
                    "position %" PRId64 " is outside a sequence of length %" PRId64, value, length);
    *position = value < 0 ? value + length : value;
    return true;
}

static bool empty_check(struct node *n, struct error *err)
{
    n->out[0]->type = DT_SEQUENCE;
    return held_type_from_attr(n, err);
}

static bool construct_check(struct node *n, struct error *err)
{
    n->out[0]->type = DT_SEQUENCE;
    n->out[0]->held_type = n->in[0]->type;
    for (int i = 0; i < n->input_count; i++)
        if (!require_holdable(n, i, err))
            return false;
    return true;
}

static bool construct_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    if (!sequence_start(n->out[0], n->input_count, d->heap, err))
        return false;
    for (int i = 0; i < n->input_count; i++)
        if (!sequence_insert(n->out[0], i, n->in[i], d->heap, err))
            return false;
    return true;
}

static bool insert_check(struct node *n, struct error *err)
{
    type_copy(n->out[0], n->in[0]);
    if (!require_holdable(n, 1, err))
        return false;
    if (n->in[1]->type != n->in[0]->held_type)
        return fail(err, ERR_INVALID, "the tensor has type %s, but goes into %s",
                    dtype_name(n->in[1]->type), type_text(n->in[0]).chars);
    return require_type(n, 2, TYPES_INDEX, err);
}

static bool insert_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    const int64_t length = sequence_length(n->in[0]);
    int64_t position;
    if (!position_read(n, 2, length, length + 1, &position, err))
        return false;
    container_pass_on(n);
    return sequence_insert(n->out[0], position, n->in[1], d->heap, err);
}

static bool erase_check(struct node *n, struct error *err)
{
    type_copy(n->out[0], n->in[0]);
    return check_index_inputs(n, err);
}

static bool erase_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    const int64_t length = sequence_length(n->in[0]);
    int64_t position;
    if (!position_read(n, 1, length, length, &position, err))
        return false;
    container_pass_on(n);
    return sequence_erase(n->out[0], position, d->heap, err);
}

static bool at_check(struct node *n, struct error *err)
{
    n->out[0]->type = n->in[0]->held_type;
    return check_index_inputs(n, err);
}

static const struct tensor *chosen_element(const struct node *n, struct error *err)
{
    const int64_t length = sequence_length(n->in[0]);
    int64_t position;
    return position_read(n, 1, length, length, &position, err) ? sequence_at(n->in[0], position)
                                                               : NULL;
}

static bool at_infer(struct node *n, struct error *err)
{
    const struct tensor *element = chosen_element(n, err);
    if (element)
        n->out[0]->shape = element->shape;
    return element != NULL;
}

static bool at_reference(const struct descriptor *d, struct error *err)
{
    const struct tensor *element = chosen_element(&d->node, err);
    return element && copy_element(d->node.out[0], element, d->heap, err);
}

static bool length_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    tensor_set_int(d->node.out[0], 0, sequence_length(d->node.in[0]));
    return true;
}

const struct op op_sequence_empty = {
    .name = "SequenceEmpty",
    .attrs = ATTRS({"dtype", ATTR_INT}),
    .check = empty_check,
    .infer = infer_scalar,
    .reference = construct_reference,
};

const struct op op_sequence_construct = {
    .name = "SequenceConstruct",
    .min_inputs = 1,
    .max_inputs = ANY_COUNT,
    .types = TYPES_MOVABLE,
    .like_first = INPUTS_ALL,
    .check = construct_check,
    .infer = infer_scalar,
    .reference = construct_reference,
};

const struct op op_sequence_insert = {
    .name = "SequenceInsert",
    .min_inputs = 2,
    .max_inputs = 3,
    .types = TYPES_SEQUENCE,
    .check = insert_check,
    .infer = infer_scalar,
    .reference = insert_reference,
};

const struct op op_sequence_erase = {
    .name = "SequenceErase",
    .min_inputs = 1,
    .max_inputs = 2,
    .types = TYPES_SEQUENCE,
    .check = erase_check,
    .infer = infer_scalar,
    .reference = erase_reference,
};

const struct op op_sequence_at = {
    .name = "SequenceAt",
    .min_inputs = 2,
    .max_inputs = 2,
    .flags = OP_SHAPED_BY_DATA,
    .types = TYPES_SEQUENCE,
    .check = at_check,
    .infer = at_infer,
    .reference = at_reference,
};

const struct op op_sequence_length = {
    .name = "SequenceLength",
    .min_inputs = 1,
    .max_inputs = 1,
    .types = TYPES_SEQUENCE,
    .check = check_int64_output,
    .infer = infer_scalar,
    .reference = length_reference,
};

/* Values that may be missing. The readers also take a plain tensor or sequence, which is there. */
#include "ops/flow/container.h"
#include "ops/op.h"
#include "ops/tensor/codec.h"

/* ONNX's attribute "type" is "dtype" and "sequence" here. */
static bool optional_check(struct node *n, struct error *err)
{
    const struct tensor *in = node_input(n, 0);
    struct tensor *out = n->out[0];
    out->type = DT_OPTIONAL;
    out->holds_sequence = in ? in->type == DT_SEQUENCE : attr_int(n, "sequence", 0) != 0;
    if (!in)
        return attr_find(n, "dtype") ? held_type_from_attr(n, err)
                                     : fail(err, ERR_INVALID, "it needs an input or a type");
    out->held_type = out->holds_sequence ? in->held_type : in->type;
    return out->holds_sequence || require_holdable(n, 0, err);
}

static bool optional_reference(const struct descriptor *d, struct error *err)
{
    const struct tensor *in = node_input(&d->node, 0);
    struct tensor *out = d->node.out[0];
    if (!in)
        out->data = NULL;
    else if (in->type == DT_SEQUENCE)
        container_pass_on(&d->node);
    else
        return sequence_start(out, 1, d->heap, err) && sequence_insert(out, 0, in, d->heap, err);
    return true;
}

static bool has_element(const struct tensor *in)
{
    return in && (in->type != DT_OPTIONAL || in->data);
}

static bool has_element_check(struct node *n, struct error *err)
{
    (void)err;
    n->out[0]->type = DT_BOOL;
    return true;
}

static bool has_element_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    tensor_set_int(d->node.out[0], 0, has_element(node_input(&d->node, 0)));
    return true;
}

static bool get_element_check(struct node *n, struct error *err)
{
    const struct tensor *in = n->in[0];
    if (!tensor_is_container(in))
        return require_holdable(n, 0, err);
    const bool is_sequence = in->type == DT_SEQUENCE || in->holds_sequence;
    n->out[0]->type = is_sequence ? DT_SEQUENCE : in->held_type;
    n->out[0]->held_type = is_sequence ? in->held_type : DT_NONE;
    return true;
}

static const struct tensor *element_of(const struct tensor *in)
{
    return in->type == DT_OPTIONAL && !in->holds_sequence ? sequence_at(in, 0) : in;
}

static bool get_element_infer(struct node *n, struct error *err)
{
    if (!has_element(n->in[0]))
        return fail(err, ERR_INVALID, "the optional is empty");
    n->out[0]->shape = element_of(n->in[0])->shape;
    return true;
}

static bool get_element_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    if (n->out[0]->type != DT_SEQUENCE)
        return copy_element(n->out[0], element_of(n->in[0]), d->heap, err);
    container_pass_on(n);
    return true;
}

const struct op op_optional = {
    .name = "Optional",
    .max_inputs = 1,
    .types = TYPES_MOVABLE | TYPES_SEQUENCE,
    .attrs = ATTRS({"dtype", ATTR_INT}, {"sequence", ATTR_INT}),
    .check = optional_check,
    .infer = infer_scalar,
    .reference = optional_reference,
};

const struct op op_optional_has_element = {
    .name = "OptionalHasElement",
    .max_inputs = 1,
    .types = TYPES_MOVABLE | TYPES_CONTAINER,
    .check = has_element_check,
    .infer = infer_scalar,
    .reference = has_element_reference,
};

const struct op op_optional_get_element = {
    .name = "OptionalGetElement",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = OP_SHAPED_BY_DATA,
    .types = TYPES_MOVABLE | TYPES_CONTAINER,
    .check = get_element_check,
    .infer = get_element_infer,
    .reference = get_element_reference,
};

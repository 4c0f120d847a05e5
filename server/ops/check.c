/* Checking a node against its operator's record. */
#include <string.h>

#include "base/checked.h"
#include "base/text.h"
#include "ops/op.h"

static const char *const kind_names[] = {
    [ATTR_INT] = "an integer",          [ATTR_FLOAT] = "a float",
    [ATTR_STRING] = "a string",         [ATTR_INTS] = "a list of integers",
    [ATTR_FLOATS] = "a list of floats", [ATTR_STRINGS] = "a list of strings",
    [ATTR_TENSOR] = "a tensor",         [ATTR_GRAPH] = "a graph",
};

static const struct attr_spec *find_spec(const struct op *op, const char *name)
{
    for (const struct attr_spec *spec = op->attrs; spec && spec->name; spec++)
        if (strcmp(spec->name, name) == 0)
            return spec;
    return NULL;
}

static int find_choice(const struct attr_spec *spec, const char *value)
{
    for (int i = 0; spec->choices[i]; i++)
        if (strcmp(spec->choices[i], value) == 0)
            return i;
    return -1;
}

int attr_choice(const struct node *n, const char *name)
{
    const struct attr *attr = attr_find(n, name);
    return attr ? find_choice(find_spec(n->op, name), attr->s) : 0;
}

static bool check_attr(const struct op *op, const struct attr *attr, struct error *err)
{
    const struct attr_spec *spec = find_spec(op, attr->name);
    if (!spec)
        return fail(err, ERR_UNSUPPORTED, "attribute \"%s\" is not supported", attr->name);
    if (spec->kind != attr->kind)
        return fail(err, ERR_INVALID, "attribute \"%s\" must be %s, but is %s", attr->name,
                    kind_names[spec->kind], kind_names[attr->kind]);
    if (!spec->choices || attr->kind != ATTR_STRING || find_choice(spec, attr->s) >= 0)
        return true;
    struct text choices = {0};
    for (const char *const *choice = spec->choices; *choice; choice++)
        text_add_item(&choices, "%s", *choice);
    return fail(err, ERR_UNSUPPORTED, "attribute \"%s\" is \"%s\"; supported: %s", attr->name,
                attr->s, choices.chars);
}

static bool check_attrs(const struct node *n, struct error *err)
{
    for (int i = 0; i < n->attr_count; i++)
        if (!check_attr(n->op, &n->attrs[i], err))
            return false;
    for (const struct attr_spec *spec = n->op->attrs; spec && spec->name; spec++)
        if (spec->required && !attr_find(n, spec->name))
            return fail(err, ERR_INVALID, "attribute \"%s\" is required", spec->name);
    return true;
}

static bool check_counts(const struct node *n, struct error *err)
{
    const struct op *op = n->op;
    int max_outputs = MAX(op->max_outputs, 1);
    if (n->input_count < op->min_inputs)
        return fail(err, ERR_INVALID, "needs at least %d inputs, but has %d", op->min_inputs,
                    n->input_count);
    if (n->input_count > op->max_inputs)
        return fail(err, ERR_INVALID, "takes at most %d inputs, but has %d", op->max_inputs,
                    n->input_count);
    if (n->output_count < 1 || n->output_count > max_outputs)
        return fail(err, ERR_INVALID, "has %d outputs; expected 1 to %d", n->output_count,
                    max_outputs);
    /* Inputs that repeat are never optional. */
    int required = op->max_inputs == ANY_COUNT ? n->input_count : op->min_inputs;
    for (int i = 0; i < required; i++)
        if (!n->in[i])
            return fail(err, ERR_INVALID, "input %d is required", i);
    return true;
}

static const char *quantised_prefix(const struct tensor *tensor)
{
    return tensor->quant ? "quantised " : "";
}

bool require_type(const struct node *n, int input, uint32_t types, struct error *err)
{
    const struct tensor *tensor = node_input(n, input);
    if (!tensor || dtype_in(meant_type(tensor), types))
        return true;
    struct text names = {0};
    for (int type = 1; type <= DT_OPTIONAL; type++)
        if (dtype_in(type, types))
            text_add_item(&names, "%s", dtype_name(type));
    return fail(err, ERR_UNSUPPORTED, "input %d has type %s%s; supported: %s", input,
                quantised_prefix(tensor), dtype_name(tensor->type), names.chars);
}

static bool check_like_first(const struct node *n, int input, struct error *err)
{
    const struct tensor *first = n->in[0];
    const struct tensor *other = n->in[input];
    bool moves = n->op->flags & OP_MOVES_DATA;
    bool decoded = !moves && (first->quant || other->quant);
    if (decoded ? tensor_is_real(first) != tensor_is_real(other) : first->type != other->type)
        return fail(err, ERR_INVALID, "input %d has type %s%s, but input 0 has %s%s", input,
                    quantised_prefix(other), dtype_name(other->type), quantised_prefix(first),
                    dtype_name(first->type));
    if (moves && !quant_equal(first->quant, other->quant))
        return fail(err, ERR_INVALID, "input %d is not quantised as input 0 is", input);
    return true;
}

/* Whether it hands its later inputs to a graph of its own, as If and Loop do. */
static bool has_inner_graph(const struct op *op)
{
    return op->attrs && op->attrs->kind == ATTR_GRAPH;
}

/* An operator that reads a later input as any kind of number need not check its type. */
static bool may_take_strings(const struct node *n, int input)
{
    const struct op *op = n->op;
    return has_inner_graph(op) || (op->types & (TYPE_BIT(DT_STRING) | TYPES_CONTAINER)) ||
           op == &op_where || (op == &op_one_hot && input == 2);
}

static bool check_input_types(const struct node *n, struct error *err)
{
    const struct tensor *first = node_input(n, 0);
    if (!first)
        return true;
    if (!require_type(n, 0, n->op->types, err))
        return false;
    if ((n->op->flags & OP_MOVES_DATA) && quant_is_per_axis(first->quant))
        return fail(err, ERR_UNSUPPORTED, "input 0 is quantised per axis; dequantise it first");
    for (int i = 1; i < n->input_count; i++)
        if (n->in[i] && n->in[i]->type == DT_STRING && !may_take_strings(n, i))
            return fail(err, ERR_INVALID, "input %d has type BYTES, where numbers are expected", i);
    for (int i = 1; i < n->input_count; i++)
        if (n->in[i] && (n->op->like_first & INPUT_BIT(i)) && !check_like_first(n, i, err))
            return false;
    return true;
}

/* Most operators count in whole bytes, and must not meet a compact type even in a later input,
 * which they may read as any number, or in an output whose type an attribute names. */
static bool check_compact_types(const struct node *n, struct error *err)
{
    const struct op *op = n->op;
    if ((op->types & TYPES_COMPACT) || op->later_weights || op == &op_quantize_linear ||
        op == &op_constant_of_shape || attr_find(n, "then_branch"))
        return true;
    /* A loop's body may read such tensors, but the loop cannot stack them. */
    const int first = attr_find(n, "body") ? n->input_count : 0;
    for (int i = first; i < n->input_count + n->output_count; i++) {
        const bool is_input = i < n->input_count;
        const struct tensor *tensor = is_input ? n->in[i] : n->out[i - n->input_count];
        if (tensor && dtype_in(tensor->type, TYPES_COMPACT))
            return fail(err, ERR_UNSUPPORTED, "%s %d has type %s; use a wider one, and Cast",
                        is_input ? "input" : "output", is_input ? i : i - n->input_count,
                        dtype_name(tensor->type));
    }
    return true;
}

/* Decides an output's storage type and quantisation, once the operator has set its logical type.
 * `given` is the output as it was before the check. */
static bool settle_quant(const struct node *n, int output, const struct tensor *given,
                         struct error *err)
{
    struct tensor *out = n->out[output];
    const struct tensor *first = node_input(n, 0);
    bool moves = first && (n->op->flags & OP_MOVES_DATA);
    if (moves && first->quant && out->type == DT_F32) {
        out->type = first->type;
        out->quant = first->quant;
    }
    if (!given->quant)
        return true;
    if (moves && (out->type != given->type || !quant_equal(out->quant, given->quant)))
        return fail(err, ERR_INVALID, "output %d must be quantised as input 0 is", output);
    if (!moves && !dtype_in(out->type, TYPES_FLOAT))
        return fail(err, ERR_INVALID, "output %d is %s, and cannot be quantised", output,
                    dtype_name(out->type));
    out->type = given->type;
    out->quant = given->quant;
    return true;
}

/* Past input 0, only an operator that passes values to a graph of its own takes containers. */
static bool check_containers(const struct node *n, struct error *err)
{
    if (has_inner_graph(n->op))
        return true;
    for (int i = 1; i < n->input_count; i++)
        if (n->in[i] && dtype_in(n->in[i]->type, TYPES_CONTAINER))
            return fail(err, ERR_INVALID, "input %d has type %s, where a tensor is expected", i,
                        dtype_name(n->in[i]->type));
    return true;
}

bool node_check(struct node *n, struct error *err)
{
    if (!check_counts(n, err) || !check_attrs(n, err) || !check_containers(n, err) ||
        !check_input_types(n, err))
        return false;

    /* Only the first output can be given a quantisation of its own. */
    const struct tensor given = *n->out[0];
    const struct tensor *first = node_input(n, 0);
    for (int i = 0; i < n->output_count; i++) {
        if (i > 0 && n->out[i]->quant && !(first && quant_equal(n->out[i]->quant, first->quant)))
            return fail(err, ERR_UNSUPPORTED, "output %d cannot have its own quantisation", i);
        n->out[i]->type = first ? meant_type(first) : DT_F32;
        if (i > 0 || (n->op->flags & OP_MOVES_DATA))
            n->out[i]->quant = NULL;
    }
    if ((n->op->check && !n->op->check(n, err)) || !check_compact_types(n, err))
        return false;
    for (int i = 0; i < n->output_count; i++)
        if (!settle_quant(n, i, i == 0 ? &given : &(struct tensor){0}, err))
            return false;
    return true;
}

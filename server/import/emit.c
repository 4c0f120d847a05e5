#include "import/emit.h"

#include <string.h>

#include "import/tensors.h"
#include "ops/tensor/codec.h"

struct slot unknown_slot;

void emit_begin(struct emitter *e, const char *kind, const char *name, const char *op)
{
    e->problems->place = (struct problem_site){.kind = kind, .name = name, .op = op};
    e->name = name;
    e->helper_count = 0;
}

void *emit_alloc(struct emitter *e, size_t count, size_t element_size)
{
    void *memory = arena_array(e->scratch, count, element_size);
    if (!memory)
        problem_out_of_memory(e->problems);
    return memory;
}

const char *emit_text(struct emitter *e, const void *bytes, size_t size)
{
    if (size == 0)
        return "";
    if (memchr(bytes, 0, size)) {
        problem_add(e->problems, PROBLEM_MALFORMED, "expected text, got a NUL byte");
        return NULL;
    }
    char *text = emit_alloc(e, size + 1, 1);
    return text ? memcpy(text, bytes, size) : NULL;
}

const char *emit_helper_name(struct emitter *e)
{
    const char *name = arena_printf(e->scratch, "%.200s/%u", e->name, ++e->helper_count);
    return name ? name : e->name;
}

static bool set_quant(struct emitter *e, struct slot *slot, const struct draft_port *port)
{
    struct error err;
    return !port->quant ||
           emit_check(e, slot_set_quant(e->graph, slot, port->stored, port->quant, &err), &err);
}

bool emit_port(struct emitter *e, struct slot *slot, const struct draft_port *port)
{
    struct error err;
    bool done = (!port->name || slot_set_name(e->graph, slot, port->name, &err)) &&
                (!port->declared || slot_declare(e->graph, slot, port->declared, &err));
    return emit_check(e, done, &err) && set_quant(e, slot, port);
}

struct slot *emit_input(struct emitter *e, const struct draft_port *port)
{
    struct error err;
    struct slot *slot = graph_add_input(e->graph, port->name, port->declared, &err);
    return emit_check(e, slot != NULL, &err) && set_quant(e, slot, port) ? slot : UNKNOWN_SLOT;
}

struct slot *emit_constant(struct emitter *e, const char *name, const struct tensor *value)
{
    struct error err;
    struct slot *slot =
        graph_add_constant(e->graph, name ? name : emit_helper_name(e), value, &err);
    return emit_check(e, slot != NULL, &err) ? slot : UNKNOWN_SLOT;
}

void emit_output(struct emitter *e, const char *name, struct slot *source)
{
    struct error err;
    if (source != UNKNOWN_SLOT)
        emit_check(e, graph_add_output(e->graph, name, source, &err), &err);
}

struct slot *emit_scalar(struct emitter *e, enum dtype type, double value)
{
    if (type == DT_NONE)
        return UNKNOWN_SLOT;
    if (type == DT_STRING) {
        problem_add(e->problems, PROBLEM_MALFORMED, "expected numbers, got BYTES");
        return UNKNOWN_SLOT;
    }
    struct tensor scalar = {.type = type};
    struct error err;
    if (!emit_check(e, tensor_allocate(&scalar, &err), &err))
        return UNKNOWN_SLOT;
    tensor_set(&scalar, 0, value);
    struct slot *slot = emit_constant(e, NULL, &scalar);
    blob_unref(scalar.blob);
    return slot;
}

static struct slot *emit_vector(struct emitter *e, enum dtype type, const void *values,
                                size_t count)
{
    static const int64_t nothing;
    struct tensor vector = {
        .type = type,
        .shape = {.rank = 1, .dims = {(int64_t)count}},
        .data = (void *)(count ? values : &nothing),
    };
    return emit_constant(e, NULL, &vector);
}

struct slot *emit_ints(struct emitter *e, const int64_t *values, size_t count)
{
    return emit_vector(e, DT_I64, values, count);
}

struct slot *emit_floats(struct emitter *e, const float *values, size_t count)
{
    return emit_vector(e, DT_F32, values, count);
}

struct slot *emit_one_int(struct emitter *e, int64_t value)
{
    return emit_ints(e, &value, 1);
}

struct slot *emit_strings(struct emitter *e, const char *const *values, struct shape shape)
{
    struct tensor tensor = {.type = DT_STRING, .shape = shape};
    struct string *strings = emit_alloc(e, (size_t)shape_count(&shape), sizeof *strings);
    for (int64_t i = 0; strings && i < shape_count(&shape); i++)
        strings[i] = string_of(values[i]);
    struct error err;
    if (!strings || !emit_check(e, constant_of_strings(&tensor, strings, &err), &err))
        return UNKNOWN_SLOT;
    struct slot *slot = emit_constant(e, NULL, &tensor);
    blob_unref(tensor.blob);
    return slot;
}

static void *enlarge(struct emitter *e, const void *array, int count, int new_count, size_t size)
{
    void *larger = emit_alloc(e, (size_t)new_count, size);
    return larger && count ? memcpy(larger, array, (size_t)count * size) : larger;
}

void draft_set_input(struct emitter *e, struct layer_draft *draft, int index, struct slot *source)
{
    if (index >= draft->input_count) {
        struct slot **inputs =
            enlarge(e, draft->inputs, draft->input_count, index + 1, sizeof(struct slot *));
        if (!inputs)
            return;
        draft->inputs = inputs;
        draft->input_count = index + 1;
    }
    draft->inputs[index] = source;
}

void draft_add_attr(struct emitter *e, struct layer_draft *draft, struct attr attr)
{
    struct attr *attrs =
        enlarge(e, draft->attrs, draft->attr_count, draft->attr_count + 1, sizeof attr);
    if (!attrs)
        return;
    attrs[draft->attr_count++] = attr;
    draft->attrs = attrs;
}

void refuse_attrs(struct emitter *e, struct layer_draft *draft)
{
    for (int i = 0; i < draft->attr_count; i++)
        problem_add(e->problems, PROBLEM_ATTRIBUTE, "%s.%.60s", e->problems->place.op,
                    draft->attrs[i].name);
    draft->attr_count = 0;
}

static const struct attr_spec *find_spec(const struct op *op, const char *name)
{
    for (const struct attr_spec *spec = op->attrs; spec && spec->name; spec++)
        if (strcmp(spec->name, name) == 0)
            return spec;
    return NULL;
}

static bool is_a_choice(const struct attr_spec *spec, const struct attr *attr)
{
    if (!spec->choices || attr->kind != ATTR_STRING)
        return true;
    for (const char *const *choice = spec->choices; *choice; choice++)
        if (strcmp(*choice, attr->s) == 0)
            return true;
    return false;
}

/* Unlike layer_check, this needs no types and reports every bad attribute. */
static void vet_attrs(struct emitter *e, const struct layer_draft *draft, const struct op *op)
{
    uint64_t seen = 0;
    for (int i = 0; i < draft->attr_count; i++) {
        const struct attr *attr = &draft->attrs[i];
        const struct attr_spec *spec = find_spec(op, attr->name);
        if (!spec) {
            problem_add(e->problems, PROBLEM_ATTRIBUTE, "%s.%.60s", op->name, attr->name);
            continue;
        }
        uint64_t bit = UINT64_C(1) << (spec - op->attrs);
        if (seen & bit)
            problem_add(e->problems, PROBLEM_MALFORMED, "attribute %s is given twice", attr->name);
        else if (!is_a_choice(spec, attr))
            problem_add(e->problems, PROBLEM_ATTRIBUTE, "%s.%s=\"%.60s\"", op->name, attr->name,
                        attr->s);
        seen |= bit;
    }
}

static bool inputs_are_known(const struct layer_draft *draft)
{
    for (int i = 0; i < draft->input_count; i++)
        if (draft->inputs[i] == UNKNOWN_SLOT)
            return false;
    return true;
}

/* A problem records its own location, so the layer's name is removed from the message. */
static bool check_layer(struct emitter *e, struct layer *layer)
{
    struct error err, blame = {0};
    if (layer_check(e->graph, layer, &err))
        return true;
    layer_blame(layer, &blame);
    size_t length = strlen(blame.message);
    if (strncmp(err.message, blame.message, length) == 0)
        memmove(err.message, err.message + length, strlen(err.message + length) + 1);
    problem_add_error(e->problems, &err);
    return false;
}

static struct layer *add_layer(struct emitter *e, const struct layer_draft *draft,
                               const struct op *op, const char *name)
{
    size_t problems_before = e->problems->total;
    vet_attrs(e, draft, op);
    if (e->problems->total != problems_before || problems_are_fatal(e->problems) ||
        !inputs_are_known(draft))
        return NULL;

    int input_count = draft->input_count;
    while (input_count > op->min_inputs && !draft->inputs[input_count - 1])
        input_count--;
    struct error err;
    struct layer *layer =
        graph_add_layer(e->graph, op, name, input_count, draft->output_count, &err);
    if (!emit_check(e, layer != NULL, &err))
        return NULL;
    for (int i = 0; i < input_count; i++)
        layer_connect(layer, i, draft->inputs[i]);
    for (int i = 0; i < draft->attr_count; i++)
        if (!emit_check(e, layer_set_attr(e->graph, layer, &draft->attrs[i], &err), &err))
            return NULL;
    for (int i = 0; draft->ports && i < draft->output_count; i++)
        if (!emit_port(e, &layer->outputs[i], &draft->ports[i]))
            return NULL;
    return check_layer(e, layer) ? layer : NULL;
}

static const struct op *find_op(struct emitter *e, const char *name)
{
    const struct op *op = op_find(name);
    if (op && !(op->flags & OP_INTERNAL))
        return op;
    if (op && strncmp(name, "Convert", strlen("Convert")) == 0)
        problem_add(e->problems, PROBLEM_OPERATOR, "%s [only the optimizer inserts it; use Cast]",
                    name);
    else if (op)
        problem_add(e->problems, PROBLEM_OPERATOR, "%s [only the optimizer inserts it]", name);
    else
        problem_add(e->problems, PROBLEM_OPERATOR, "%.100s", name);
    return NULL;
}

void emit_draft_as(struct emitter *e, struct layer_draft *draft, const struct op *op)
{
    struct layer *layer = op ? add_layer(e, draft, op, e->name) : NULL;
    for (int i = 0; i < draft->output_count; i++)
        draft->outputs[i] = layer ? &layer->outputs[i] : UNKNOWN_SLOT;
    draft->attr_count = 0;
}

void emit_draft(struct emitter *e, struct layer_draft *draft)
{
    emit_draft_as(e, draft, find_op(e, draft->op));
}

struct slot *emit_with(struct emitter *e, const char *op, struct operands operands,
                       struct layer_settings settings)
{
    struct layer_draft draft = {
        .inputs = operands.slots,
        .input_count = operands.count,
        .attrs = settings.attrs,
        .attr_count = settings.count,
        .output_count = 1,
    };
    const struct op *record = find_op(e, op);
    struct layer *layer = record ? add_layer(e, &draft, record, emit_helper_name(e)) : NULL;
    return layer ? &layer->outputs[0] : UNKNOWN_SLOT;
}

struct slot *emit(struct emitter *e, const char *op, struct operands operands)
{
    return emit_with(e, op, operands, (struct layer_settings){0});
}

struct slot *emit_cast(struct emitter *e, struct slot *source, enum dtype type)
{
    if (type == DT_NONE)
        return UNKNOWN_SLOT;
    if (source->tensor.type == type && !source->tensor.quant)
        return source;
    return emit_with(e, "Cast", OPERANDS(source), SETTINGS(int_attr("to", type)));
}

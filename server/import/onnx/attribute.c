#include <string.h>

#include "import/onnx/importer.h"
#include "import/onnx/mapping.h"
#include "import/onnx/outline.h"

/* AttributeProto.AttributeType. */
enum {
    TYPE_UNDEFINED = 0,
    TYPE_FLOAT = 1,
    TYPE_INT = 2,
    TYPE_STRING = 3,
    TYPE_TENSOR = 4,
    TYPE_FLOATS = 6,
    TYPE_INTS = 7,
    TYPE_STRINGS = 8,
    TYPE_SPARSE_TENSOR = 11,
};

const Onnx__Attribute *onnx_resolve_attribute(struct scope *scope, const Onnx__Attribute *attribute)
{
    if (!attribute->reference || !*attribute->reference)
        return attribute;
    if (!scope->call) {
        problem_add(scope->emitter.problems, PROBLEM_MALFORMED,
                    "attribute %.60s refers to an argument, but is not in a function",
                    or_empty(attribute->name));
        return NULL;
    }
    const Onnx__Attribute *value = map_get(&scope->call->arguments, attribute->reference);
    if (value && !onnx_spend(scope->importer, onnx__attribute__get_packed_size(value)))
        return NULL;
    return value;
}

static bool read_strings(struct emitter *e, const Onnx__Attribute *message, struct attr *attr)
{
    const size_t count = outline_strings(message, NULL);
    struct span *spans = emit_alloc(e, count, sizeof *spans);
    const char **strings = emit_alloc(e, count, sizeof(char *));
    if (!spans || !strings)
        return false;
    outline_strings(message, spans);
    for (size_t i = 0; i < count; i++) {
        strings[i] = emit_text(e, spans[i].data, spans[i].size);
        if (!strings[i])
            return false;
    }
    *attr = (struct attr){attr->name, ATTR_STRINGS, count, .strings = strings};
    return true;
}

static bool refuse(struct emitter *e, const char *name)
{
    return fail_problem(e->problems, PROBLEM_ATTRIBUTE, "%s.%.60s", e->problems->place.op, name);
}

/* An attribute that names an element type is refused as that type. */
static bool check_int(struct emitter *e, const struct attr *attr)
{
    bool is_type = strcmp(attr->name, "to") == 0 || strcmp(attr->name, "dtype") == 0 ||
                   (strcmp(attr->name, "output_dtype") == 0 && attr->i != DT_NONE);
    return !is_type || onnx_check_type(e, attr->i);
}

static bool read_value(struct scope *scope, const Onnx__Attribute *message, struct attr *attr)
{
    struct emitter *e = &scope->emitter;
    const char *name = attr->name;
    switch (message->type) {
    case TYPE_FLOAT:
        *attr = float_attr(name, message->float_value);
        return true;
    case TYPE_INT:
        *attr = int_attr(name, message->int_value);
        return check_int(e, attr);
    case TYPE_STRING:
        *attr =
            string_attr(name, emit_text(e, message->string_value.data, message->string_value.len));
        if (attr->s && !*attr->s && strcmp(name, "auto_pad") == 0)
            attr->s = "NOTSET";
        return attr->s != NULL;
    case TYPE_FLOATS:
        *attr = (struct attr){name, ATTR_FLOATS, message->n_floats, .floats = message->floats};
        return true;
    case TYPE_INTS:
        *attr = ints_attr(name, message->ints, message->n_ints);
        return true;
    case TYPE_STRINGS:
        return read_strings(e, message, attr);
    case TYPE_TENSOR:
        if (!message->tensor)
            break;
        *attr =
            (struct attr){name, ATTR_TENSOR, .tensor = onnx_read_tensor(scope, message->tensor)};
        return attr->tensor != NULL;
    case TYPE_SPARSE_TENSOR:
        if (!message->sparse_tensor)
            break;
        *attr = (struct attr){name, ATTR_TENSOR,
                              .tensor = onnx_read_sparse_tensor(scope, message->sparse_tensor)};
        return attr->tensor != NULL;
    case TYPE_UNDEFINED:
        break;
    default:
        return refuse(e, name);
    }
    return fail_problem(e->problems, PROBLEM_MALFORMED,
                        "attribute %.60s lacks its type or its value", name);
}

/* inferd's own attributes. Other domains may have them, but standard ONNX does not. */
static bool is_our_attribute(const char *name)
{
    static const char *const ours[] = {"cell_clip", "channels_last", "query_positions",
                                       "sized_by_cache"};
    for (size_t i = 0; i < COUNT_OF(ours); i++)
        if (strcmp(ours[i], name) == 0)
            return true;
    return false;
}

bool onnx_read_attributes(struct scope *scope, const Onnx__Node *node, struct layer_draft *draft)
{
    const struct problems *problems = scope->emitter.problems;
    size_t problems_before = problems->total;
    draft->attrs = emit_alloc(&scope->emitter, node->n_attributes, sizeof *draft->attrs);
    for (size_t i = 0; draft->attrs && i < node->n_attributes && !problems_are_fatal(problems);
         i++) {
        const Onnx__Attribute *value = onnx_resolve_attribute(scope, node->attributes[i]);
        if (strcmp(or_empty(node->attributes[i]->name), "consumed_inputs") == 0)
            continue; /* a hint about memory, in the first opsets */
        struct attr attr = {.name = or_empty(node->attributes[i]->name)};
        if (is_our_attribute(attr.name) && !*onnx_domain(node->domain))
            refuse(&scope->emitter, attr.name);
        else if (value && read_value(scope, value, &attr))
            draft->attrs[draft->attr_count++] = attr;
    }
    return problems->total == problems_before;
}

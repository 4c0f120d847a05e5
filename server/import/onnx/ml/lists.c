#include "import/onnx/ml/lists.h"

#include <inttypes.h>

#include "import/tensors.h"

static struct tensor vector_of(enum dtype type, const void *data, size_t count)
{
    static const int64_t nothing;
    return (struct tensor){type, {1, {(int64_t)count}}, .data = (void *)(count ? data : &nothing)};
}

struct tensor new_list(struct emitter *e, enum dtype type, int64_t length)
{
    void *data = emit_alloc(e, (size_t)length, dtype_size(type));
    return vector_of(type, data, data ? (size_t)length : 0);
}

struct tensor list_of_strings(struct emitter *e, const char *const *values, size_t count)
{
    struct tensor list = new_list(e, DT_STRING, (int64_t)count), made = list;
    struct string *strings = emit_alloc(e, count, sizeof *strings);
    for (size_t i = 0; strings && i < count; i++)
        strings[i] = string_of(values[i]);
    struct error err;
    if (!strings || !emit_check(e, constant_of_strings(&made, strings, &err), &err))
        return vector_of(DT_STRING, NULL, 0);
    char *wire = emit_alloc(e, strings_wire_size(&made), 1);
    if (wire)
        strings_to_wire(&made, wire, list.data);
    blob_unref(made.blob);
    return list;
}

static struct tensor list_of_one(struct emitter *e, enum dtype type, const void *value)
{
    struct tensor list = new_list(e, type, 1);
    memcpy(list.data, value, tensor_bytes(&list));
    return list;
}

static struct tensor list_from(struct emitter *e, const struct attr *attr)
{
    switch (attr->kind) {
    case ATTR_INT:
        return list_of_one(e, DT_I64, &attr->i);
    case ATTR_FLOAT:
        return list_of_one(e, DT_F32, &attr->f);
    case ATTR_STRING:
        return list_of_strings(e, &attr->s, 1);
    case ATTR_INTS:
        return vector_of(DT_I64, attr->ints, attr->count);
    case ATTR_FLOATS:
        return vector_of(DT_F32, attr->floats, attr->count);
    case ATTR_STRINGS:
        return list_of_strings(e, attr->strings, attr->count);
    default:
        return vector_of(attr->tensor->type, attr->tensor->data,
                         (size_t)tensor_count(attr->tensor));
    }
}

struct tensor take_list(struct emitter *e, struct layer_draft *draft, uint32_t types,
                        const char *const *names)
{
    struct tensor found = vector_of(DT_NONE, NULL, 0);
    const char *found_name = NULL;
    for (; *names; names++) {
        struct attr attr;
        bool is_given = false;
        for (int kind = ATTR_INT; kind <= ATTR_TENSOR && !is_given; kind++)
            is_given = draft_take(draft, *names, (enum attr_kind)kind, &attr);
        const struct tensor list = is_given ? list_from(e, &attr) : vector_of(DT_NONE, NULL, 0);
        if (list_length(&list) == 0)
            continue;
        if (found_name) {
            problem_add(e->problems, PROBLEM_MALFORMED, "it has both %s and %s", found_name,
                        *names);
        } else if (!dtype_in(list.type, types)) {
            problem_add(e->problems, PROBLEM_MALFORMED, "%s cannot hold %s", *names,
                        dtype_name(list.type));
        } else {
            found = list;
            found_name = *names;
        }
    }
    return found;
}

bool require_entries(struct emitter *e, const struct tensor *list, const char *name)
{
    return list_length(list) > 0 ||
           fail_problem(e->problems, PROBLEM_MALFORMED, "it has no %s", name);
}

bool require_length(struct emitter *e, const struct tensor *list, const char *name, int64_t length)
{
    return list_length(list) == length ||
           fail_problem(e->problems, PROBLEM_MALFORMED,
                        "expected %" PRId64 " entries in %s, got %" PRId64, length, name,
                        list_length(list));
}

struct slot *emit_list(struct emitter *e, const struct tensor *list, enum dtype type)
{
    return list->type == DT_NONE ? UNKNOWN_SLOT : emit_cast(e, emit_constant(e, NULL, list), type);
}

struct slot *emit_matrix(struct emitter *e, const struct tensor *list, const char *name,
                         int64_t rows)
{
    if (!require_entries(e, list, name))
        return UNKNOWN_SLOT;
    if (rows < 1 || list_length(list) % rows != 0) {
        problem_add(e->problems, PROBLEM_MALFORMED,
                    "the %" PRId64 " entries of %s do not make %" PRId64 " rows", list_length(list),
                    name, rows);
        return UNKNOWN_SLOT;
    }
    struct tensor matrix = *list;
    matrix.shape = (struct shape){2, {rows, list_length(list) / rows}};
    return emit_constant(e, NULL, &matrix);
}

int take_choice(struct emitter *e, struct layer_draft *draft, const char *name,
                const char *const *choices)
{
    const char *value = draft_take_string(draft, name, choices[0]);
    for (int i = 0; choices[i]; i++)
        if (strcmp(choices[i], value) == 0)
            return i;
    problem_add(e->problems, PROBLEM_ATTRIBUTE, "%s.%s=\"%.60s\"", draft->op, name, value);
    return 0;
}

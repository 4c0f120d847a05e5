#include "cli/formats/json_in.h"

#include <errno.h>
#include <json_object_iterator.h>
#include <json_tokener.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/formats/element.h"
#include "cli/formats/strings.h"
#include "cli/problem.h"
#include "cli/text.h"

enum { MAX_DEPTH = 40 };

/* The leaves of nested lists, in order. */
struct leaves {
    int32_t rank;
    int64_t shape[MAX_DEPTH];
    json_object **items; /* NULL while they are only counted */
    size_t count;
    bool any_string, any_number;
};

/* What decides the type of some numbers. */
struct numbers {
    bool any_negative, any_above_int64;
    bool any_float;       /* as it is written or declared */
    bool any_fraction;    /* or anything else that no integer type holds */
    bool any_past_double; /* an integer that fp64 would round */
};

bool is_json(struct bytes content)
{
    content = without_mark(content);
    for (size_t i = 0; i < content.size; i++)
        if (!content.data[i] || !strchr(WHITE_SPACE, content.data[i]))
            return content.data[i] == '[' || content.data[i] == '{';
    return false;
}

static bool is_list(json_object *value)
{
    return json_object_is_type(value, json_type_array);
}

static bool refuse_element(json_object *value, size_t index, const char *wanted)
{
    const char *text = json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE);
    return problem("element %zu is %s, not %s", index, shortened(valid_utf8(text), 40), wanted);
}

static struct inferd_string string_in(json_object *value)
{
    return (struct inferd_string){json_object_get_string(value),
                                  (size_t)json_object_get_string_len(value)};
}

static bool read_number(json_object *value, size_t index, long double *number)
{
    switch (json_object_get_type(value)) {
    case json_type_boolean:
        *number = json_object_get_boolean(value);
        return true;
    case json_type_int:
        *number = json_object_get_int64(value);
        if (*number >= 0)
            *number = json_object_get_uint64(value);
        return true;
    case json_type_double:
        *number = json_object_get_double(value);
        return true;
    case json_type_string:
        return word_as_number(string_in(value), number) ||
               refuse_element(value, index, "a number as others are");
    default:
        return refuse_element(value, index, "a number");
    }
}

static bool walk(json_object *value, int32_t depth, struct leaves *leaves)
{
    if (is_list(value) != (depth < leaves->rank) ||
        (is_list(value) && json_object_array_length(value) != (size_t)leaves->shape[depth]))
        return problem("its lists differ in length or depth, at element %zu", leaves->count);
    if (is_list(value)) {
        for (int64_t i = 0; i < leaves->shape[depth]; i++)
            if (!walk(json_object_array_get_idx(value, (size_t)i), depth + 1, leaves))
                return false;
        return true;
    }
    leaves->any_string |= json_object_is_type(value, json_type_string);
    leaves->any_number |= json_object_is_type(value, json_type_int) ||
                          json_object_is_type(value, json_type_double) ||
                          json_object_is_type(value, json_type_boolean);
    if (leaves->items)
        leaves->items[leaves->count] = value;
    leaves->count++;
    return true;
}

static enum inferd_type type_of(const struct numbers *numbers)
{
    if (numbers->any_fraction || (numbers->any_float && !numbers->any_past_double) ||
        (numbers->any_negative && numbers->any_above_int64))
        return INFERD_FP64;
    return numbers->any_above_int64 ? INFERD_UINT64 : INFERD_INT64;
}

static bool read_numbers(const struct leaves *leaves, bool are_floats, struct inferd_tensor *array)
{
    struct numbers numbers = {.any_float = are_floats};
    long double *values = pool_array(leaves->count, sizeof *values);
    for (size_t i = 0; i < leaves->count; i++) {
        if (!read_number(leaves->items[i], i, &values[i]))
            return false;
        long double value = values[i];
        numbers.any_float |=
            json_object_is_type(leaves->items[i], json_type_double) || !isfinite(value);
        numbers.any_fraction |= value != truncl(value) || value < INT64_MIN || value > UINT64_MAX;
        numbers.any_past_double |= (double)value != value;
        numbers.any_negative |= value < 0;
        numbers.any_above_int64 |= value > INT64_MAX;
    }
    array->type = type_of(&numbers);
    void *data = tensor_allocate(array);
    for (size_t i = 0; data && i < leaves->count; i++)
        element_set(array->type, data, i, values[i]);
    return data != NULL;
}

static bool read_strings(const struct leaves *leaves, struct inferd_tensor *array)
{
    struct inferd_string *strings = pool_array(leaves->count, sizeof *strings);
    for (size_t i = 0; i < leaves->count; i++) {
        if (!json_object_is_type(leaves->items[i], json_type_string))
            return refuse_element(leaves->items[i], i, "a string as others are");
        strings[i] = string_in(leaves->items[i]);
        if (!is_utf8(strings[i]))
            return problem("element %zu is not UTF-8 text", i) ||
                   advise("Save the file again as UTF-8.");
    }
    return strings_store(array, strings);
}

static bool read_lists(json_object *value, bool are_floats, struct inferd_tensor *array)
{
    struct leaves *leaves = pool_array(1, sizeof *leaves);
    for (json_object *first = value; is_list(first); first = json_object_array_get_idx(first, 0))
        leaves->shape[leaves->rank++] = (int64_t)json_object_array_length(first);
    if (!walk(value, 0, leaves))
        return false;
    leaves->items = pool_array(leaves->count, sizeof(json_object *));
    leaves->count = 0;
    walk(value, 0, leaves);

    *array = (struct inferd_tensor){.rank = leaves->rank, .shape = leaves->shape};
    return leaves->any_string && !leaves->any_number ? read_strings(leaves, array)
                                                     : read_numbers(leaves, are_floats, array);
}

static bool reshape(json_object *sizes, struct inferd_tensor *array)
{
    struct inferd_tensor shape;
    bool ok = read_lists(sizes, false, &shape) && shape.rank == 1 && shape.type == INFERD_INT64 &&
              shape.shape[0] <= MAX_DEPTH;
    for (int64_t i = 0; ok && i < shape.shape[0]; i++)
        ok = element_get(&shape, (size_t)i) >= 0;
    if (!ok)
        return problem("its \"shape\" is not a list of sizes");
    size_t count = element_count(array);
    array->rank = (int32_t)shape.shape[0];
    array->shape = shape.data;
    return tensor_element_count(array) == count ||
           problem("it has %s, which do not fill the shape %s", counted(count, "element"),
                   shape_text(array));
}

static json_object *member(json_object *object, const char *key)
{
    return json_object_is_type(object, json_type_object) ? json_object_object_get(object, key)
                                                         : NULL;
}

/* JavaScript writes 1.0 as 1, which a quantised input would take for a stored value. */
static bool declares_floats(json_object *tensor)
{
    const char *datatype = json_object_get_string(member(tensor, "datatype"));
    return datatype && (strncmp(datatype, "FP", 2) == 0 || strcmp(datatype, "BF16") == 0);
}

static bool read_value(json_object *value, struct inferd_tensor *array)
{
    if (!json_object_is_type(value, json_type_object))
        return read_lists(value, false, array);
    if (!member(value, "data"))
        return problem("it is an object with no \"data\"");
    if (!read_lists(member(value, "data"), declares_floats(value), array) ||
        (member(value, "shape") && !reshape(member(value, "shape"), array)))
        return false;
    if (json_object_is_type(member(value, "name"), json_type_string))
        array->name = format("%s", json_object_get_string(member(value, "name")));
    return true;
}

static bool read_request(json_object *inputs, struct arrays *arrays)
{
    size_t count = json_object_array_length(inputs);
    *arrays = (struct arrays){pool_array(count, sizeof *arrays->items), count};
    for (size_t i = 0; i < count; i++)
        if (!read_value(json_object_array_get_idx(inputs, i), &arrays->items[i]))
            return problem_in("inputs[%zu]", i);
    return true;
}

static bool read_by_name(json_object *object, struct arrays *arrays)
{
    size_t count = (size_t)json_object_object_length(object);
    *arrays = (struct arrays){pool_array(count, sizeof *arrays->items)};
    struct json_object_iterator next = json_object_iter_begin(object);
    for (; arrays->count < count; json_object_iter_next(&next)) {
        const char *name = format("%s", json_object_iter_peek_name(&next));
        struct inferd_tensor *array = &arrays->items[arrays->count++];
        if (!read_value(json_object_iter_peek_value(&next), array))
            return problem_in("\"%s\"", name);
        array->name = name;
    }
    return count > 0 || problem("it is an empty object");
}

/* Whether the object has this key, and not as the name of an input. */
static bool has_field(json_object *object, const char *key, struct arrays wanted)
{
    json_object *value = member(object, key);
    const struct inferd_tensor *input = tensor_named(wanted.items, wanted.count, key);
    return value && (!input ||
                     (json_object_is_type(value, json_type_string) && input->type != INFERD_BYTES));
}

/* A model may have inputs called "inputs", "data", "shape" or "name". */
static bool read_root(json_object *root, struct arrays wanted, struct arrays *arrays)
{
    json_object *inputs = member(root, "inputs");
    if (is_list(inputs) &&
        json_object_is_type(json_object_array_get_idx(inputs, 0), json_type_object))
        return read_request(inputs, arrays);
    bool is_tensor = member(root, "data") && (member(root, "shape") || member(root, "name")) &&
                     (has_field(root, "data", wanted) || has_field(root, "shape", wanted) ||
                      has_field(root, "name", wanted));
    if (json_object_is_type(root, json_type_object) && !is_tensor)
        return read_by_name(root, arrays);
    *arrays = (struct arrays){pool_array(1, sizeof *arrays->items), 1};
    return read_value(root, arrays->items);
}

static size_t line_at(const char *text, size_t offset)
{
    size_t line = 1;
    for (size_t i = 0; i < offset && text[i]; i++)
        line += text[i] == '\n';
    return line;
}

/* json-c silently clamps an integer that is too large, and makes such a float infinite. */
static bool check_ranges(const char *text)
{
    bool in_string = false;
    for (const char *at = text; *at; at++) {
        if (in_string && at[0] == '\\' && at[1])
            at++;
        else if (*at == '"')
            in_string = !in_string;
        else if (!in_string && strchr("-0123456789", *at)) {
            size_t length = strspn(at, "+-.eE0123456789");
            bool is_integer = strspn(at, "-0123456789") == length;
            errno = 0;
            bool is_huge = !is_integer && isinf(strtod(at, NULL));
            if (is_integer)
                (void)(*at == '-' ? (uint64_t)strtoll(at, NULL, 10) : strtoull(at, NULL, 10));
            if (is_huge || (is_integer && errno == ERANGE))
                return problem("line %zu: %s does not fit in 64 bits",
                               line_at(text, (size_t)(at - text)),
                               shortened(format("%.*s", (int)length, at), 40));
            at += length - 1;
        }
    }
    return true;
}

static void release(void *root)
{
    json_object_put(root);
}

bool json_parse_arrays(struct bytes content, struct arrays wanted, struct arrays *arrays)
{
    char *text = NULL;
    if (!text_of(content, &text))
        return false;
    json_tokener *tokener = json_tokener_new_ex(MAX_DEPTH);
    if (!tokener)
        pool_exhausted();
    json_object *root = json_tokener_parse_ex(tokener, text, -1);
    enum json_tokener_error error = json_tokener_get_error(tokener);
    size_t end = json_tokener_get_parse_end(tokener);
    json_tokener_free(tokener);
    if (root)
        pool_adopt(root, release);
    if (error != json_tokener_success)
        return problem("line %zu: it is not valid JSON: %s", line_at(text, end),
                       json_tokener_error_desc(error));
    if (end < strlen(text) && text[end + strspn(text + end, WHITE_SPACE)])
        return problem("line %zu: more follows the end of the JSON", line_at(text, end));
    return check_ranges(text) && read_root(root, wanted, arrays);
}

#include "cli/formats/json_out.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#include "cli/files.h"
#include "cli/pool.h"
#include "cli/text.h"

json_object *json_text(const char *text)
{
    return json_object_new_string(valid_utf8(text));
}

json_object *json_string(struct inferd_string string)
{
    string = string_as_utf8(string);
    if (string.size > INT32_MAX)
        pool_exhausted();
    return json_object_new_string_len(string.data, (int)string.size);
}

json_object *json_texts(const char *const *texts, size_t count)
{
    json_object *array = json_object_new_array();
    for (size_t i = 0; i < count; i++)
        json_push(array, json_text(texts[i]));
    return array;
}

static json_object *number_with(long double value, int precision)
{
    if (isnan(value))
        return json_text("NaN");
    if (isinf(value))
        return json_text(value > 0 ? "Infinity" : "-Infinity");
    const char *digits = NULL;
    if (value == truncl(value) && fabsl(value) <= UINT64_MAX)
        digits = format("%.0Lf", value);
    else
        digits = format("%.*Lg", precision, value);
    return json_object_new_double_s((double)value, digits);
}

json_object *json_number(long double value)
{
    return number_with(value, (float)value == value ? FLT_DECIMAL_DIG : DBL_DECIMAL_DIG);
}

json_object *json_element(const struct inferd_tensor *tensor, long double value)
{
    return tensor->type == INFERD_FP64 ? number_with(value, DBL_DECIMAL_DIG) : json_number(value);
}

json_object *json_set(json_object *object, const char *key, json_object *value)
{
    if (!object || json_object_object_add(object, key, value) != 0)
        pool_exhausted();
    return value;
}

json_object *json_push(json_object *array, json_object *value)
{
    if (!array || json_object_array_add(array, value) != 0)
        pool_exhausted();
    return value;
}

static void write_line(FILE *stream, const void *root)
{
    const char *text =
        json_object_to_json_string_ext((json_object *)root, JSON_C_TO_STRING_NOSLASHESCAPE);
    if (!text)
        pool_exhausted();
    fprintf(stream, "%s\n", text);
}

void json_print(json_object *root)
{
    write_line(stdout, root);
    json_object_put(root);
}

bool json_save(const char *path, json_object *root)
{
    bool saved = write_file(path, write_line, root);
    json_object_put(root);
    return saved;
}

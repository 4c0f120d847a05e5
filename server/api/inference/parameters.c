#include "api/inference/parameters.h"

#include "formats/protobuf/fields.h"

#define HOLDS(parameter, kind)                                                                     \
    ((parameter)->parameter_choice_case == INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_##kind)

const Inference__InferParameter *parameter_find(const ProtobufCMessage *owner, const char *key)
{
    const ProtobufCFieldDescriptor *map = field_named(owner->descriptor, "parameters");
    ProtobufCMessage *const *entries = *(void **)field_value(owner, map);
    /* Of two with one key, the last counts. */
    for (size_t i = *field_count(owner, map); i-- > 0;) {
        const ProtobufCFieldDescriptor *fields = entries[i]->descriptor->fields;
        if (strcmp(*(char **)field_value(entries[i], &fields[MAP_KEY]), key) != 0)
            continue;
        const Inference__InferParameter *value =
            *(void **)field_value(entries[i], &fields[MAP_VALUE]);
        return value && !HOLDS(value, _NOT_SET) ? value : NULL;
    }
    return NULL;
}

static bool read_count(const Inference__InferParameter *parameter, uint64_t *value)
{
    if (HOLDS(parameter, UINT64_PARAM))
        *value = parameter->uint64_param;
    else if (HOLDS(parameter, INT64_PARAM) && parameter->int64_param >= 0)
        *value = (uint64_t)parameter->int64_param;
    else
        return false;
    return true;
}

bool parameter_count(const ProtobufCMessage *owner, const char *key, uint64_t *value,
                     struct error *err)
{
    const Inference__InferParameter *parameter = parameter_find(owner, key);
    return !parameter || read_count(parameter, value) ||
           fail(err, ERR_INVALID, "the parameter \"%s\" must be a whole number, 0 or more", key);
}

bool parameter_flag(const ProtobufCMessage *owner, const char *key, bool *value, struct error *err)
{
    const Inference__InferParameter *parameter = parameter_find(owner, key);
    if (!parameter)
        return true;
    if (!HOLDS(parameter, BOOL_PARAM))
        return fail(err, ERR_INVALID, "the parameter \"%s\" must be true or false", key);
    *value = parameter->bool_param;
    return true;
}

bool parameter_text(const ProtobufCMessage *owner, const char *key, const char **value,
                    struct error *err)
{
    const Inference__InferParameter *parameter = parameter_find(owner, key);
    if (!parameter)
        return true;
    if (!HOLDS(parameter, STRING_PARAM))
        return fail(err, ERR_INVALID, "the parameter \"%s\" must be a string", key);
    *value = parameter->string_param;
    return true;
}

bool parameter_check_unused(const ProtobufCMessage *owner, const char *key, struct error *err)
{
    /* Clients send zero or an empty string for a feature that they do not use. */
    const Inference__InferParameter *parameter = parameter_find(owner, key);
    uint64_t count;
    if (!parameter || (read_count(parameter, &count) && count == 0) ||
        (HOLDS(parameter, STRING_PARAM) && !*parameter->string_param))
        return true;
    return fail(err, ERR_UNSUPPORTED, "the parameter \"%s\" is not supported", key);
}

#include "serving/signatures.h"

#include <string.h>

#include "base/text.h"
#include "serving/model_source.h"

static struct text list_served(const struct model_source *source)
{
    struct text keys = {0};
    text_add_item(&keys, "\"%.60s\"", source->signature_key);
    for (size_t i = 0; i < source->other_count; i++)
        if (source->others[i].model)
            text_add_item(&keys, "\"%.60s\"", source->others[i].key);
    return keys;
}

struct model *signature_find(struct model *model, const char *key, struct error *err)
{
    const struct model_source *source = model->source;
    if (!key || !*key)
        return model;
    if (!source->signature_key)
        return fail_null(err, ERR_INVALID, "model \"%s\" has no signatures, so none is \"%.60s\"",
                         model->name, key);
    if (strcmp(key, source->signature_key) == 0)
        return model;
    for (size_t i = 0; i < source->other_count; i++) {
        const struct other_signature *other = &source->others[i];
        if (strcmp(key, other->key) != 0)
            continue;
        if (!other->model)
            error_set(err, ERR_UNSUPPORTED, "signature \"%.60s\" is not served: %s", key,
                      other->refusal);
        return model->others[i];
    }
    return fail_null(err, ERR_INVALID, "model \"%s\" has no signature \"%.60s\"; it serves: %s",
                     model->name, key, list_served(source).chars);
}

struct model *signature_for_request(struct model *model, const char *key, struct error *err)
{
    if ((key && *key) || !model->source->files.lacks_default_signature)
        return signature_find(model, key, err);
    return fail_null(err, ERR_INVALID,
                     "model \"%s\" has no default signature, so the request must name one of: %s",
                     model->name, list_served(model->source).chars);
}

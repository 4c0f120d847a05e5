#include "models/model.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_NAME_LENGTH = 128 };

bool model_check_name(const char *name, struct error *err)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    size_t length = strlen(name);
    if (length == 0)
        return fail(err, ERR_INVALID, "the model needs a name");
    if (length > MAX_NAME_LENGTH)
        return fail(err, ERR_INVALID, "the model name has %zu bytes; the limit is %d", length,
                    MAX_NAME_LENGTH);
    if (name[0] == '.' || strspn(name, allowed) != length)
        return fail(
            err, ERR_INVALID,
            "model name \"%s\" may hold only letters, digits, '.', '_' and '-', and may not "
            "start with '.'",
            name);
    return true;
}

int64_t model_parse_version(const char *text)
{
    size_t length = strlen(text);
    if (text[0] == '0' || length > 18 || strspn(text, "0123456789") != length)
        return 0;
    return strtoll(text, NULL, 10);
}

struct model *model_new(const struct model *description, struct error *err)
{
    struct model *model = calloc(1, sizeof *model);
    char *name = strdup(description->name);
    struct statistics *statistics =
        description->statistics ? statistics_ref(description->statistics) : statistics_new();
    if (!model || !name || !statistics) {
        statistics_unref(statistics);
        free(model);
        free(name);
        (void)fail_memory(err);
        return NULL;
    }
    model->name = name;
    model->statistics = statistics;
    model->scheduling = description->scheduling;
    model->version = description->version;
    model->format = description->format;
    model->persistent = description->persistent;
    model->loaded = graph_ref(description->loaded);
    atomic_init(&model->references, 1);
    model->program = description->program
                         ? program_derive(description->program, &description->options, err)
                         : program_new(model->loaded, &description->options, err);
    if (!model->program) {
        model_unref(model);
        return NULL;
    }
    model->options = *program_options(model->program);
    return model;
}

struct model *model_ref(struct model *model)
{
    atomic_fetch_add_explicit(&model->references, 1, memory_order_relaxed);
    return model;
}

void model_unref(struct model *model)
{
    if (!model || atomic_fetch_sub_explicit(&model->references, 1, memory_order_acq_rel) != 1)
        return;
    program_free(model->program);
    graph_unref(model->loaded);
    statistics_unref(model->statistics);
    free(model->name);
    free(model);
}

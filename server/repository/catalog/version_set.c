#include "repository/catalog/version_set.h"

#include <stdlib.h>

struct served_version *version_set_find(const struct version_set *set, int64_t version)
{
    for (size_t i = 0; i < set->count; i++)
        if (version != NO_VERSION ? set->members[i].version == version
                                  : set->members[i].model != NULL)
            return &set->members[i];
    return NULL;
}

bool version_set_changed(const struct version_set *set)
{
    bool changed = watch_changed(&set->watch);
    for (size_t i = 0; !changed && !set->outdated && i < set->count; i++)
        changed = set->members[i].attempt && watch_changed(&set->members[i].attempt->watch);
    return changed;
}

bool version_set_needs_retry(const struct version_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->members[i].attempt && set->members[i].attempt->is_transient)
            return true;
    return false;
}

bool failure_is_transient(enum error_code code)
{
    return code != ERR_INVALID && code != ERR_UNSUPPORTED && code != ERR_PRECONDITION;
}

void version_clear(struct served_version *member)
{
    model_unref(member->model);
    if (member->attempt && --member->attempt->references == 0) {
        watch_free(&member->attempt->watch);
        free(member->attempt);
    }
    *member = (struct served_version){.version = member->version};
}

void version_set_free(struct version_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        version_clear(&set->members[i]);
    free(set->members);
    watch_free(&set->watch);
    *set = (struct version_set){0};
}

bool version_set_of_one(struct version_set *set, struct model *model, struct error *err)
{
    *set = (struct version_set){.members = malloc(sizeof *set->members)};
    if (!set->members)
        return fail_memory(err);
    set->members[set->count++] = (struct served_version){model->version, model_ref(model), NULL};
    return true;
}

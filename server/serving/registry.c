#include "serving/registry.h"

#include <assert.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/budget.h"
#include "base/text.h"

struct registry {
    struct threads threads;
    struct task trim;
    atomic_bool trim_queued;
    absence_explainer *explain;
    void *explain_context;

    pthread_mutex_t lock;  /* for what follows */
    struct model **models; /* by name, then by version */
    size_t count, capacity;
};

static void trim_models(struct task *task, struct team *team)
{
    (void)team;
    struct registry *registry = CONTAINER_OF(task, struct registry, trim);
    atomic_store(&registry->trim_queued, false);
    struct model_list list;
    struct error ignored; /* the next round will do */
    if (!registry_list(registry, &list, &ignored))
        return;
    for (size_t i = 0; i < list.count; i++)
        model_trim(list.models[i]);
    model_list_free(&list);
    budget_return_freed();
}

struct registry *registry_new(int workers, struct error *err)
{
    struct registry *registry = malloc(sizeof *registry);
    if (!registry)
        return fail_null_memory(err);
    *registry = (struct registry){.trim.run = trim_models, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (threads_start(&registry->threads, workers, err))
        return registry;
    registry_free(registry);
    return NULL;
}

void registry_free(struct registry *registry)
{
    if (!registry)
        return;
    threads_stop(&registry->threads);
    model_list_free(&(struct model_list){registry->models, registry->count});
    free(registry);
}

const struct threads *registry_threads(const struct registry *registry)
{
    return &registry->threads;
}

void registry_trim(struct registry *registry)
{
    if (!atomic_exchange(&registry->trim_queued, true))
        pool_submit(registry->threads.loader, &registry->trim);
}

/* The index of the first model that does not sort before this name and version. */
static size_t index_of(const struct registry *registry, const char *name, int64_t version)
{
    size_t low = 0;
    for (size_t high = registry->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        const struct model *model = registry->models[middle];
        int order = strcmp(model->name, name);
        if (order < 0 || (order == 0 && model->version < version))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct registry_range {
    size_t first, end;
};

/* The indices of one version of a model, or of all its versions for NO_VERSION. */
static struct registry_range range_of(const struct registry *registry, const char *name,
                                      int64_t version)
{
    return (struct registry_range){
        index_of(registry, name, version),
        index_of(registry, name, version == NO_VERSION ? INT64_MAX : version + 1)};
}

static bool fail_absent(const struct registry *registry, const char *name, const char *version,
                        struct error *err)
{
    struct text served = {0};
    struct registry_range versions = range_of(registry, name, NO_VERSION);
    for (size_t i = versions.first; i < versions.end; i++)
        text_add_item(&served, "%" PRId64, registry->models[i]->version);
    if (served.length && version && *version)
        return fail(err, ERR_NOT_FOUND, "model \"%s\" has no version \"%.40s\"; served: %s", name,
                    version, served.chars);
    for (size_t i = 0; i < MIN(registry->count, 50); i++)
        if (i == 0 || strcmp(registry->models[i]->name, registry->models[i - 1]->name) != 0)
            text_add_item(&served, "%s", registry->models[i]->name);
    return fail(err, ERR_NOT_FOUND, "no model is named \"%.200s\"; served: %s%s", name,
                served.length ? served.chars : "none", registry->count > 50 ? ", ..." : "");
}

struct model *registry_peek(struct registry *registry, const char *name, const char *version)
{
    bool any = !version || !*version;
    int64_t number = any ? NO_VERSION : model_parse_version(version);
    pthread_mutex_lock(&registry->lock);
    struct registry_range range = range_of(registry, name, number);
    bool found = (any || number != NO_VERSION) && range.first < range.end;
    struct model *model = found ? model_ref(registry->models[range.end - 1]) : NULL;
    pthread_mutex_unlock(&registry->lock);
    return model;
}

struct model *registry_find(struct registry *registry, const char *name, const char *version,
                            struct error *err)
{
    struct model *model = registry_peek(registry, name, version);
    if (model)
        return model;
    pthread_mutex_lock(&registry->lock);
    fail_absent(registry, name, version, err);
    pthread_mutex_unlock(&registry->lock);
    if (registry->explain)
        registry->explain(registry->explain_context, name, version, err);
    return NULL;
}

void registry_set_explainer(struct registry *registry, absence_explainer *explain, void *context)
{
    registry->explain = explain;
    registry->explain_context = context;
}

size_t registry_count(struct registry *registry)
{
    pthread_mutex_lock(&registry->lock);
    const size_t count = registry->count;
    pthread_mutex_unlock(&registry->lock);
    return count;
}

bool registry_list(struct registry *registry, struct model_list *list, struct error *err)
{
    pthread_mutex_lock(&registry->lock);
    *list = (struct model_list){.models = calloc(registry->count + 1, sizeof(struct model *))};
    for (; list->models && list->count < registry->count; list->count++)
        list->models[list->count] = model_ref(registry->models[list->count]);
    pthread_mutex_unlock(&registry->lock);
    return list->models || fail_memory(err);
}

void model_list_free(struct model_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        model_unref(list->models[i]);
    free(list->models);
    *list = (struct model_list){0};
}

bool registry_reserve(struct registry *registry, size_t more, struct error *err)
{
    pthread_mutex_lock(&registry->lock);
    size_t needed = registry->count + more;
    struct model **models = needed > registry->capacity
                                ? reallocarray(registry->models, needed * 2, sizeof(struct model *))
                                : NULL;
    if (models) {
        registry->models = models;
        registry->capacity = needed * 2;
    }
    bool ok = needed <= registry->capacity;
    pthread_mutex_unlock(&registry->lock);
    return ok || fail_memory(err);
}

/* Moves the models from index `from` onwards so that they start at index `to`. */
static void shift_tail(struct registry *registry, size_t from, size_t to)
{
    size_t length = registry->count - from;
    assert(to + length <= registry->capacity);
    if (length > 0)
        memmove(registry->models + to, registry->models + from, length * sizeof(struct model *));
    registry->count = to + length;
}

void registry_replace(struct registry *registry, const char *name,
                      struct model *(*next)(void *context), void *context)
{
    pthread_mutex_lock(&registry->lock);
    struct registry_range old = range_of(registry, name, NO_VERSION);
    for (size_t i = old.first; i < old.end; i++)
        model_unref(registry->models[i]);
    shift_tail(registry, old.end, old.first);
    size_t at = old.first;
    for (struct model *model; (model = next(context)); at++) {
        shift_tail(registry, at, at + 1);
        registry->models[at] = model_ref(model);
    }
    pthread_mutex_unlock(&registry->lock);
}

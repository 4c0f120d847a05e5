#include "models/registry.h"

#include <inttypes.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "models/scheduler.h"

struct registry {
    int threads;
    struct pool *workers, *loader;
    struct scheduler *scheduler;
    struct task trim;
    atomic_bool trim_queued;

    pthread_mutex_t lock;  /* for what follows */
    struct model **models; /* by name, then by version */
    size_t count;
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
        program_trim(list.models[i]->program);
    model_list_free(&list);
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

struct registry *registry_new(int threads, struct error *err)
{
    struct registry *registry = malloc(sizeof *registry);
    if (!registry) {
        (void)fail_memory(err);
        return NULL;
    }
    *registry = (struct registry){
        .threads = threads, .trim.run = trim_models, .lock = PTHREAD_MUTEX_INITIALIZER};
    registry->workers =
        pool_new(&(struct pool_options){.threads = threads, .name = "inferd-worker"}, err);
    if (registry->workers)
        registry->scheduler = scheduler_new(registry->workers, threads, err);
    if (registry->scheduler)
        registry->loader = pool_new(
            &(struct pool_options){.threads = 1, .name = "inferd-loader", .background = true}, err);
    if (registry->loader)
        return registry;
    registry_free(registry);
    return NULL;
}

void registry_free(struct registry *registry)
{
    if (!registry)
        return;
    pool_free(registry->loader);
    scheduler_finish(registry->scheduler);
    pool_free(registry->workers);
    scheduler_free(registry->scheduler);
    model_list_free(&(struct model_list){registry->models, registry->count});
    free(registry);
}

void registry_submit_run(struct registry *registry, struct task *task)
{
    pool_submit(registry->workers, task);
}

void registry_submit_change(struct registry *registry, struct task *task)
{
    pool_submit(registry->loader, task);
}

struct scheduler *registry_scheduler(struct registry *registry)
{
    return registry->scheduler;
}

void registry_trim(struct registry *registry)
{
    if (!atomic_exchange(&registry->trim_queued, true))
        pool_submit(registry->loader, &registry->trim);
}

/* The first place whose model does not sort before this name and version. */
static size_t place_of(const struct registry *registry, const char *name, int64_t version)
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

struct range {
    size_t first, end;
};

/* The places of one version of a model, or of all if `version` is 0. */
static struct range range_of(const struct registry *registry, const char *name, int64_t version)
{
    return (struct range){place_of(registry, name, version),
                          place_of(registry, name, version ? version + 1 : INT64_MAX)};
}

static bool explain_absence(const struct registry *registry, const char *name, const char *version,
                            struct error *err)
{
    struct text served = {0};
    struct range versions = range_of(registry, name, 0);
    for (size_t i = versions.first; i < versions.end; i++)
        text_add_item(&served, "%" PRId64, registry->models[i]->version);
    if (served.length)
        return fail(err, ERR_NOT_FOUND, "model \"%s\" has no version \"%.40s\"; served: %s", name,
                    version, served.chars);
    for (size_t i = 0; i < MIN(registry->count, 50); i++)
        if (i == 0 || strcmp(registry->models[i]->name, registry->models[i - 1]->name) != 0)
            text_add_item(&served, "%s", registry->models[i]->name);
    return fail(err, ERR_NOT_FOUND, "no model is named \"%.200s\"; served: %s%s", name,
                served.length ? served.chars : "none", registry->count > 50 ? ", ..." : "");
}

/* No version means all. */
static bool locate(const struct registry *registry, const char *name, const char *version,
                   struct range *range, struct error *err)
{
    bool any = !version || !*version;
    int64_t number = any ? 0 : model_parse_version(version);
    *range = range_of(registry, name, number);
    return ((any || number) && range->first < range->end) ||
           explain_absence(registry, name, version, err);
}

struct model *registry_find(struct registry *registry, const char *name, const char *version,
                            struct error *err)
{
    struct range range;
    pthread_mutex_lock(&registry->lock);
    struct model *model = locate(registry, name, version, &range, err)
                              ? model_ref(registry->models[range.end - 1])
                              : NULL;
    pthread_mutex_unlock(&registry->lock);
    return model;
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

/* Serves `model`, if there is one, in place of a range. Only one change runs at a time, so it may
 * read the table without the lock. */
static bool replace(struct registry *registry, struct range range, struct model *model,
                    struct error *err)
{
    struct model **old = registry->models;
    struct model **models = calloc(registry->count + 1, sizeof(struct model *));
    if (!models)
        return fail_memory(err);
    size_t count = 0;
    for (size_t i = 0; i < range.first; i++)
        models[count++] = old[i];
    if (model)
        models[count++] = model_ref(model);
    for (size_t i = range.end; i < registry->count; i++)
        models[count++] = old[i];

    pthread_mutex_lock(&registry->lock);
    registry->models = models;
    registry->count = count;
    pthread_mutex_unlock(&registry->lock);
    for (size_t i = range.first; i < range.end; i++)
        model_unref(old[i]);
    free(old);
    return true;
}

static int64_t highest_version(const struct registry *registry, const char *name)
{
    struct range range = range_of(registry, name, 0);
    return range.first < range.end ? registry->models[range.end - 1]->version : 1;
}

static struct model *publish(struct registry *registry, struct model *description,
                             struct error *err)
{
    description->options.threads = registry->threads;
    struct model *model = model_new(description, err);
    if (model && replace(registry, range_of(registry, model->name, model->version), model, err))
        return model;
    model_unref(model);
    return NULL;
}

struct model *registry_load(struct registry *registry, const struct load_request *request,
                            struct error *err)
{
    if (!model_check_name(request->name, err))
        return NULL;
    struct model description = {
        .name = (char *)request->name,
        .version = request->version ? request->version : highest_version(registry, request->name),
        .format = "native",
        .persistent = request->persistent,
    };
    description.loaded = request->native
                             ? import_native(request->files.data, request->files.size, err)
                             : import_file(&request->files, &description.format, err);
    struct model *model = description.loaded ? publish(registry, &description, err) : NULL;
    graph_unref(description.loaded);
    if (!model)
        return NULL;
    log_info("loaded model \"%s\", version %" PRId64, model->name, model->version);
    const struct program_info *info = program_info(model->program);
    for (size_t i = 0; i < info->warning_count; i++)
        log_warning("model \"%s\": %s", model->name, info->warnings[i]);
    return model;
}

struct model *registry_optimize(struct registry *registry, const struct model *source,
                                const struct program_options *options, const char *new_name,
                                struct error *err)
{
    bool renamed = new_name && *new_name && strcmp(new_name, source->name) != 0;
    if (renamed && !model_check_name(new_name, err))
        return NULL;
    struct model description = {
        .name = renamed ? (char *)new_name : source->name,
        .version = renamed ? highest_version(registry, new_name) : source->version,
        .format = source->format,
        .persistent = source->persistent && !renamed,
        .loaded = source->loaded,
        .options = *options,
        .program = source->program,
    };
    return publish(registry, &description, err);
}

bool registry_unload(struct registry *registry, const char *name, const char *version,
                     struct error *err)
{
    struct range range;
    if (!locate(registry, name, version, &range, err) || !replace(registry, range, NULL, err))
        return false;
    log_info("unloaded model \"%s\"", name);
    return true;
}

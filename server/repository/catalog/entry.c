#include "repository/catalog/entry.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"

/* How long the start, a rescan or a load call waits in all for files to settle. */
#define PATIENCE_NS (SETTLE_NS * 3 / 2)

static const Inferd__State__Record untouched = INFERD__STATE__RECORD__INIT;

static size_t index_of(const struct catalog *catalog, const char *name)
{
    size_t low = 0;
    for (size_t high = catalog->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(catalog->entries[middle]->name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct entry *entry_find(const struct catalog *catalog, const char *name)
{
    size_t at = index_of(catalog, name);
    return at < catalog->count && strcmp(catalog->entries[at]->name, name) == 0
               ? catalog->entries[at]
               : NULL;
}

void entry_free(struct entry *entry)
{
    version_set_free(&entry->set);
    decoder_free(&entry->record_decoder);
    arena_free(&entry->location_arena);
    snapshot_free(&entry->snapshot);
    free(entry->hidden);
    free(entry->failure);
    free(entry->name);
    free(entry);
}

static bool insert(struct catalog *catalog, struct entry *entry)
{
    size_t at = index_of(catalog, entry->name);
    pthread_mutex_lock(&catalog->lock);
    struct entry **entries =
        reallocarray(catalog->entries, catalog->count + 1, sizeof(struct entry *));
    if (entries) {
        memmove(entries + at + 1, entries + at, (catalog->count++ - at) * sizeof(struct entry *));
        entries[at] = entry;
        catalog->entries = entries;
    }
    pthread_mutex_unlock(&catalog->lock);
    return entries != NULL;
}

struct entry *entry_find_or_add(struct catalog *catalog, const char *name, struct error *err)
{
    struct entry *entry = entry_find(catalog, name);
    if (entry)
        return entry;
    entry = calloc(1, sizeof *entry);
    if (entry) {
        entry->record = &untouched;
        entry->name = strdup(name);
        if (entry->name && insert(catalog, entry))
            return entry;
        entry_free(entry);
    }
    return fail_null_memory(err);
}

bool entry_is_named(const struct catalog *catalog, const struct entry *entry)
{
    for (size_t i = 0; i < catalog->options.load_model_count; i++)
        if (strcmp(catalog->options.load_models[i], entry->name) == 0)
            return true;
    return false;
}

bool entry_is_wanted(const struct catalog *catalog, const struct entry *entry)
{
    const Inferd__State__Record *record = entry->record;
    if (record->n_stored > 0 || entry->unread)
        return true;
    return !record->unloaded &&
           (catalog->serves_all || record->requested || entry_is_named(catalog, entry));
}

void catalog_begin(struct catalog *catalog)
{
    pthread_mutex_lock(&catalog->changing);
    catalog->patient_until = clock_now() + PATIENCE_NS;
}

static void prune(struct catalog *catalog)
{
    pthread_mutex_lock(&catalog->lock);
    size_t kept = 0;
    for (size_t i = 0; i < catalog->count; i++) {
        struct entry *entry = catalog->entries[i];
        if (entry->location.folder || entry->set.count || entry->unread ||
            !record_is_empty(entry->record) || entry_is_named(catalog, entry))
            catalog->entries[kept++] = entry;
        else
            entry_free(entry);
    }
    catalog->count = kept;
    pthread_mutex_unlock(&catalog->lock);
}

/* One broken model among working ones must not take every replica out of service. */
static bool is_ready(const struct catalog *catalog)
{
    const struct catalog_options *options = &catalog->options;
    const struct entry *named =
        options->model_name ? entry_find(catalog, options->model_name) : NULL;
    if (options->model_name && !(named && version_set_find(&named->set, NO_VERSION)))
        return false;
    bool any_served = false;
    bool any_expected = catalog->serves_all && options->repository_count > 0;
    for (size_t i = 0; i < catalog->count; i++) {
        const struct entry *entry = catalog->entries[i];
        bool served = version_set_find(&entry->set, NO_VERSION) != NULL;
        bool failed = !served && entry_is_wanted(catalog, entry) && !entry->record->n_withheld;
        if (failed && entry_is_named(catalog, entry))
            return false;
        any_served |= served;
        any_expected |= failed && (entry->failure || entry->set.count || entry->record->requested);
    }
    return any_served || !any_expected;
}

void catalog_end(struct catalog *catalog)
{
    prune(catalog);
    int64_t next_retry = 0;
    for (size_t i = 0; i < catalog->count; i++) {
        struct entry *entry = catalog->entries[i];
        entry_update_hidden(catalog, entry);
        if (!entry->retry_at)
            snapshot_free(&entry->snapshot);
        else if (!next_retry || entry->retry_at < next_retry)
            next_retry = entry->retry_at;
    }
    bool ready = is_ready(catalog);
    bool changed = atomic_exchange(&catalog->ready, ready) != ready;
    changed |= atomic_exchange(&catalog->next_retry, next_retry) != next_retry;
    if (changed && catalog->options.changed)
        catalog->options.changed(catalog->options.context);
    pthread_mutex_unlock(&catalog->changing);
}

void entry_set_failure(struct catalog *catalog, struct entry *entry, const char *failure)
{
    char *copy = failure ? strdup(failure) : NULL; /* without memory, only the reason is lost */
    pthread_mutex_lock(&catalog->lock);
    free(entry->failure);
    entry->failure = copy;
    pthread_mutex_unlock(&catalog->lock);
}

static void set_loading(struct catalog *catalog, struct entry *entry, bool loading)
{
    pthread_mutex_lock(&catalog->lock);
    entry->loading = loading;
    pthread_mutex_unlock(&catalog->lock);
}

void entry_set_waiting(struct catalog *catalog, struct entry *entry, int64_t since)
{
    pthread_mutex_lock(&catalog->lock);
    entry->waiting_since = since;
    pthread_mutex_unlock(&catalog->lock);
}

/* The versions that are served from the same files under another name, if calls have changed
 * neither name's config or options. Only --model-name gives a model two names. */
static const struct version_set *find_alias(const struct catalog *catalog,
                                            const struct entry *entry,
                                            const Inferd__State__Record *record)
{
    if (!catalog->named_model || record->config || record->n_tunings)
        return NULL;
    const struct entry *other = entry_find(
        catalog, entry->location.renamed ? catalog->named_model : catalog->options.model_name);
    bool is_alike = other && other != entry && location_equal(&other->location, &entry->location) &&
                    !other->moved && !other->record->config && !other->record->n_tunings &&
                    !other->record->n_stored;
    return is_alike ? &other->set : NULL;
}

bool entry_reconcile(struct catalog *catalog, struct entry *entry, struct reconcile_options how,
                     struct version_set *set, struct error *err)
{
    how.name = entry->name;
    how.location = &entry->location;
    how.snapshot = &entry->snapshot;
    how.allow_sparse_files = catalog->options.allow_sparse_files;
    how.state = catalog->state;
    how.old = &entry->set;
    how.alias = find_alias(catalog, entry, how.record);
    how.threads = registry_threads(catalog->registry)->worker_count;
    set_loading(catalog, entry, true);
    bool ok = version_set_reconcile(set, &how, err);
    while (!ok && set->watch.unsettled && how.mode != RECONCILE_POLL &&
           clock_now() < catalog->patient_until) {
        version_set_free(set);
        nanosleep(&(struct timespec){.tv_nsec = BRIEF_SETTLE_NS / 4}, NULL);
        ok = version_set_reconcile(set, &how, err);
    }
    set_loading(catalog, entry, false);
    return ok && registry_reserve(catalog->registry, set->count, err);
}

void entry_set_record(struct catalog *catalog, struct entry *entry,
                      const Inferd__State__Record *record, struct decoder *decoder)
{
    struct decoder old = entry->record_decoder;
    pthread_mutex_lock(&catalog->lock);
    entry->record_decoder = *decoder;
    entry->record = record ? record : &untouched;
    entry->unread = false;
    pthread_mutex_unlock(&catalog->lock);
    decoder_free(&old);
}

bool entry_commit(struct catalog *catalog, struct entry *entry, const Inferd__State__Record *draft,
                  struct folder *source, struct error *err)
{
    struct decoder decoder = {0};
    Inferd__State__Record *record = message_clone(&decoder, &draft->base, err);
    bool ok = record &&
              (!catalog->state || state_write(catalog->state, entry->name, record, source, err));
    if (ok)
        entry_set_record(catalog, entry, record, &decoder);
    else
        decoder_free(&decoder);
    return ok;
}

static struct model *next_model(void *context)
{
    struct version_set *rest = context;
    while (rest->count > 0)
        if (rest->members[--rest->count].model)
            return rest->members[rest->count].model;
    return NULL;
}

static void publish(struct catalog *catalog, const struct entry *entry)
{
    struct version_set rest = {.members = entry->set.members, .count = entry->set.count};
    registry_replace(catalog->registry, entry->name, next_model, &rest);
}

static void log_unload(const struct model *model)
{
    log_info("unloaded model \"%s\", version %" PRId64, model->name, model->version);
}

static void log_differences(const struct version_set *old, const struct entry *entry)
{
    const struct version_set *now = &entry->set;
    for (size_t i = 0; i < now->count; i++) {
        const struct model *model = now->members[i].model;
        const struct served_version *before = version_set_find(old, now->members[i].version);
        if (model && (!before || before->model != model))
            log_info("loaded model \"%s\", version %" PRId64 ", from %s", model->name,
                     model->version, entry_source(entry).chars);
    }
    for (size_t i = 0; i < old->count; i++) {
        const struct served_version *after = version_set_find(now, old->members[i].version);
        if (old->members[i].model && (!after || !after->model))
            log_unload(old->members[i].model);
    }
}

void entry_serve(struct catalog *catalog, struct entry *entry, struct version_set *set)
{
    struct version_set old = entry->set;
    pthread_mutex_lock(&catalog->lock);
    entry->set = *set;
    publish(catalog, entry);
    pthread_mutex_unlock(&catalog->lock);
    *set = (struct version_set){0};
    entry->moved = false;
    entry->retry_at = entry->retry_pause_ns = 0;
    entry_set_failure(catalog, entry, NULL);
    entry_set_waiting(catalog, entry, 0);
    catalog_note_refusal(catalog, entry->name, NULL);
    log_differences(&old, entry);
    version_set_free(&old);
}

void entry_replace(struct catalog *catalog, struct entry *entry, struct served_version *member,
                   struct model *model)
{
    struct served_version old = {.model = member->model, .attempt = model ? NULL : member->attempt};
    pthread_mutex_lock(&catalog->lock);
    member->model = model ? model_ref(model) : NULL;
    member->attempt = model ? member->attempt : NULL;
    publish(catalog, entry);
    pthread_mutex_unlock(&catalog->lock);
    if (!model)
        log_unload(old.model);
    version_clear(&old);
}

void catalog_note_refusal(struct catalog *catalog, const char *name, const char *reason)
{
    struct refused_load refused = {strdup(name), reason ? strdup(reason) : NULL};
    pthread_mutex_lock(&catalog->lock);
    size_t at = 0;
    while (at < MAX_REFUSED_LOADS &&
           !(catalog->refused[at].name && strcmp(catalog->refused[at].name, name) == 0))
        at++;
    if (at == MAX_REFUSED_LOADS && reason)
        at = catalog->refused_count++ % MAX_REFUSED_LOADS;
    if (at < MAX_REFUSED_LOADS) {
        struct refused_load old = catalog->refused[at];
        catalog->refused[at] = refused;
        refused = old;
    }
    pthread_mutex_unlock(&catalog->lock);
    free(refused.name);
    free(refused.reason);
}

#include "models/catalog/entry.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"

static size_t place_of(const struct catalog *catalog, const char *name)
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
    size_t at = place_of(catalog, name);
    return at < catalog->count && strcmp(catalog->entries[at]->name, name) == 0
               ? catalog->entries[at]
               : NULL;
}

void entry_free(struct entry *entry)
{
    lineup_free(&entry->lineup);
    decoder_free(&entry->record_decoder);
    arena_free(&entry->place_arena);
    free(entry->failure);
    free(entry->name);
    free(entry);
}

static bool insert(struct catalog *catalog, struct entry *entry)
{
    size_t at = place_of(catalog, entry->name);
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
    static const Inferd__State__Record untouched = INFERD__STATE__RECORD__INIT;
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
    (void)fail_memory(err);
    return NULL;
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
    if (record->n_stored > 0 || entry->damaged)
        return true;
    return !record->unloaded &&
           (catalog->serves_all || record->requested || entry_is_named(catalog, entry));
}

void catalog_begin(struct catalog *catalog)
{
    pthread_mutex_lock(&catalog->changing);
}

static void prune(struct catalog *catalog)
{
    pthread_mutex_lock(&catalog->lock);
    size_t kept = 0;
    for (size_t i = 0; i < catalog->count; i++) {
        struct entry *entry = catalog->entries[i];
        if (entry->place.folder || entry->lineup.count || entry->damaged ||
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
    bool any_served = false;
    bool any_failed = false;
    for (size_t i = 0; i < catalog->count; i++) {
        const struct entry *entry = catalog->entries[i];
        bool served = lineup_find(&entry->lineup, 0) != NULL;
        bool failed = !served && entry_is_wanted(catalog, entry) && !entry->record->n_withheld;
        if (failed && entry_is_named(catalog, entry))
            return false;
        any_served |= served;
        any_failed |= failed && (entry->failure || entry->lineup.count);
    }
    return any_served || !any_failed;
}

void catalog_end(struct catalog *catalog)
{
    prune(catalog);
    bool ready = is_ready(catalog);
    if (atomic_exchange(&catalog->ready, ready) != ready && catalog->options.readiness_changed)
        catalog->options.readiness_changed(catalog->options.context);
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

bool entry_review(struct catalog *catalog, struct entry *entry, struct review review,
                  struct lineup *lineup, struct error *err)
{
    review.name = entry->name;
    review.place = &entry->place;
    review.state = catalog->state;
    review.old = &entry->lineup;
    review.threads = registry_threads(catalog->registry);
    set_loading(catalog, entry, true);
    bool ok = lineup_review(lineup, &review, err) &&
              registry_reserve(catalog->registry, lineup->count, err);
    set_loading(catalog, entry, false);
    return ok;
}

bool entry_commit(struct catalog *catalog, struct entry *entry, const Inferd__State__Record *draft,
                  struct folder *source, struct error *err)
{
    struct decoder decoder = {0};
    Inferd__State__Record *record = message_clone(&decoder, &draft->base, err);
    bool ok = record &&
              (!catalog->state || state_write(catalog->state, entry->name, record, source, err));
    if (ok) {
        struct decoder old = entry->record_decoder;
        pthread_mutex_lock(&catalog->lock);
        entry->record_decoder = decoder;
        entry->record = record;
        entry->damaged = false;
        pthread_mutex_unlock(&catalog->lock);
        decoder = old;
    }
    decoder_free(&decoder);
    return ok;
}

static struct model *next_model(void *context)
{
    struct lineup *rest = context;
    while (rest->count > 0)
        if (rest->members[--rest->count].model)
            return rest->members[rest->count].model;
    return NULL;
}

static void publish(struct catalog *catalog, const struct entry *entry)
{
    struct lineup rest = {.members = entry->lineup.members, .count = entry->lineup.count};
    registry_replace(catalog->registry, entry->name, next_model, &rest);
}

static void log_unload(const struct model *model)
{
    log_info("unloaded model \"%s\", version %" PRId64, model->name, model->version);
}

static void log_differences(const struct lineup *old, const struct lineup *now)
{
    for (size_t i = 0; i < now->count; i++) {
        const struct model *model = now->members[i].model;
        const struct member *before = lineup_find(old, now->members[i].version);
        if (model && (!before || before->model != model))
            log_info("loaded model \"%s\", version %" PRId64, model->name, model->version);
    }
    for (size_t i = 0; i < old->count; i++) {
        const struct member *after = lineup_find(now, old->members[i].version);
        if (old->members[i].model && (!after || !after->model))
            log_unload(old->members[i].model);
    }
}

void entry_serve(struct catalog *catalog, struct entry *entry, struct lineup *lineup)
{
    struct lineup old = entry->lineup;
    pthread_mutex_lock(&catalog->lock);
    entry->lineup = *lineup;
    publish(catalog, entry);
    pthread_mutex_unlock(&catalog->lock);
    *lineup = (struct lineup){0};
    entry->moved = false;
    entry_set_failure(catalog, entry, NULL);
    log_differences(&old, &entry->lineup);
    lineup_free(&old);
}

void entry_replace(struct catalog *catalog, struct entry *entry, struct member *member,
                   struct model *model)
{
    struct member old = {.model = member->model, .attempt = model ? NULL : member->attempt};
    pthread_mutex_lock(&catalog->lock);
    member->model = model ? model_ref(model) : NULL;
    member->attempt = model ? member->attempt : NULL;
    publish(catalog, entry);
    pthread_mutex_unlock(&catalog->lock);
    if (!model)
        log_unload(old.model);
    member_clear(&old);
}

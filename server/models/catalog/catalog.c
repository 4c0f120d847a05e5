/* Starting, stopping, and the index. */
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "models/catalog/entry.h"

static bool restore_entry(struct catalog *catalog, const char *name, struct error *err)
{
    struct entry *entry = entry_find_or_add(catalog, name, err);
    if (!entry)
        return false;
    const Inferd__State__Record *record =
        state_read(catalog->state, name, &entry->record_decoder, err);
    if (record)
        entry->record = record;
    if (record || err->code == ERR_NOT_FOUND)
        return true;
    log_error("model \"%s\" is not served: %s", name, err->message);
    entry->damaged = true;
    entry_set_failure(catalog, entry, err->message);
    return true;
}

static bool restore(struct catalog *catalog, struct error *err)
{
    if (!catalog->options.state_dir)
        return true;
    catalog->state = state_open(catalog->options.state_dir, err);
    struct arena arena = {0};
    struct listing names;
    bool ok = catalog->state && state_list(catalog->state, &arena, &names, err);
    for (size_t i = 0; ok && i < names.count; i++)
        if (names.items[i].is_folder && model_check_name(names.items[i].name, err))
            ok = restore_entry(catalog, names.items[i].name, err);
    arena_free(&arena);
    return ok;
}

static bool check_named_models(struct catalog *catalog, struct error *err)
{
    const struct catalog_options *options = &catalog->options;
    catalog->serves_all = options->control_mode != CONTROL_EXPLICIT;
    for (size_t i = 0; i < options->load_model_count; i++) {
        const char *name = options->load_models[i];
        if (strcmp(name, "*") == 0)
            catalog->serves_all = true;
        else if (!entry_find(catalog, name))
            return fail(err, ERR_NOT_FOUND, "--load-model: no repository holds a model \"%s\"",
                        name);
    }
    return true;
}

static void warn_of_surprises(const struct catalog *catalog)
{
    const struct catalog_options *options = &catalog->options;
    bool any = false;
    bool any_renamed = false;
    for (size_t i = 0; i < catalog->count; i++) {
        any |= catalog->entries[i]->seen;
        any_renamed |= catalog->entries[i]->place.renamed;
    }
    if (!any && options->repository_count > 0)
        log_warning("%s holds no model",
                    options->repository_count > 1 ? "each repository" : options->repositories[0]);
    if (any && options->model_name && !any_renamed)
        log_warning("the model name \"%s\" is not used: the repository holds several models",
                    options->model_name);
}

struct catalog *catalog_open(struct registry *registry, const struct catalog_options *options,
                             struct error *err)
{
    struct catalog *catalog = malloc(sizeof *catalog);
    if (!catalog) {
        (void)fail_memory(err);
        return NULL;
    }
    *catalog = (struct catalog){
        .registry = registry,
        .options = *options,
        .poll = {.task.run = scan_task_run, .catalog = catalog, .mode = REVIEW_POLL},
        .rescan = {.task.run = scan_task_run, .catalog = catalog, .mode = REVIEW_RESCAN},
        .changing = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    catalog_begin(catalog);
    bool ok =
        restore(catalog, err) && catalog_discover(catalog, err) && check_named_models(catalog, err);
    if (ok) {
        warn_of_surprises(catalog);
        catalog_update(catalog, REVIEW_RESCAN);
    }
    catalog_end(catalog);
    if (ok)
        return catalog;
    catalog_free(catalog);
    return NULL;
}

void catalog_free(struct catalog *catalog)
{
    if (!catalog)
        return;
    for (size_t i = 0; i < catalog->count; i++)
        entry_free(catalog->entries[i]);
    free(catalog->entries);
    state_close(catalog->state);
    free(catalog);
}

static void submit(struct scan_task *scan)
{
    if (!atomic_exchange(&scan->queued, true))
        registry_submit_change(scan->catalog->registry, &scan->task);
}

void catalog_poll(struct catalog *catalog)
{
    if (catalog->options.control_mode != CONTROL_NONE && catalog->options.repository_count > 0)
        submit(&catalog->poll);
}

void catalog_rescan(struct catalog *catalog)
{
    submit(&catalog->rescan);
}

bool catalog_ready(const struct catalog *catalog)
{
    return atomic_load(&catalog->ready);
}

/* The index */

struct index {
    struct arena *arena;
    struct index_row *rows;
    size_t count;
};

static bool add_row(struct index *index, const struct entry *entry, int64_t version, bool ready,
                    const char *reason)
{
    char *name = arena_string(index->arena, entry->name);
    char *own_reason = arena_string(index->arena, reason ? reason : "");
    index->rows = arena_grow(index->arena, index->rows, index->count, sizeof *index->rows);
    if (!name || !own_reason || !index->rows)
        return false;
    utf8_repair(name);
    utf8_repair(own_reason);
    const char *unready = entry->loading ? "LOADING" : "UNAVAILABLE";
    index->rows[index->count++] =
        (struct index_row){name, version, ready ? "READY" : unready, own_reason, ready};
    return true;
}

static bool add_rows(struct index *index, const struct entry *entry)
{
    const struct lineup *lineup = &entry->lineup;
    const char *idle = entry->record->unloaded ? "unloaded" : "not loaded";
    if (lineup->count == 0 && (entry->place.folder || entry->failure))
        return add_row(index, entry, 0, false, entry->failure ? entry->failure : idle);
    for (size_t i = lineup->count; i-- > 0;) {
        const struct member *member = &lineup->members[i];
        const char *failure = member->attempt ? member->attempt->failure : NULL;
        const char *otherwise = member->model ? entry->failure : "unloaded";
        if (!add_row(index, entry, member->version, member->model, failure ? failure : otherwise))
            return false;
    }
    return true;
}

bool catalog_index(struct catalog *catalog, struct arena *arena, struct index_row **rows,
                   size_t *count, struct error *err)
{
    struct index index = {.arena = arena};
    bool ok = true;
    pthread_mutex_lock(&catalog->lock);
    for (size_t i = 0; ok && i < catalog->count; i++)
        ok = add_rows(&index, catalog->entries[i]);
    pthread_mutex_unlock(&catalog->lock);
    *rows = index.rows;
    *count = index.count;
    return ok || fail_memory(err);
}

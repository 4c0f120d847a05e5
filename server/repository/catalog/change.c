/* The calls that change what is served. Each prepares all that can fail, commits its record, and
 * only then serves the result. */
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "repository/catalog/entry.h"

bool catalog_check_changeable(const struct catalog *catalog, struct error *err)
{
    return catalog->options.control_mode != CONTROL_NONE ||
           fail(err, ERR_PRECONDITION,
                "calls cannot change models, as --model-control-mode is none");
}

static void note_failed_load(struct catalog *catalog, const char *name, const struct error *err)
{
    atomic_fetch_add(&catalog->counts.failed_loads, 1);
    catalog_note_refusal(catalog, name, err->message);
}

/* Stores the version set's models, whose files are in `source`, in place of whatever had the
 * name. `copy_of` is NULL for an upload. A copy is one model, and keeps the options that it was
 * made with. */
static bool commit_stored(struct catalog *catalog, struct entry *entry,
                          const struct version_set *set, const char *copy_of, struct folder *source,
                          struct error *err)
{
    struct arena arena = {0};
    Inferd__State__Record record = INFERD__STATE__RECORD__INIT;
    Inferd__State__StoredVersion *versions = arena_array(&arena, set->count, sizeof *versions);
    record.stored = arena_array(&arena, set->count, sizeof(Inferd__State__StoredVersion *));
    bool ok = (versions && record.stored) || fail_memory(err);
    for (size_t i = 0; ok && i < set->count; i++) {
        versions[i] = set->members[i].model->source->files;
        versions[i].version = set->members[i].version;
        record.stored[record.n_stored++] = &versions[i];
    }
    const Inference__ModelConfig *given = set->members->model->source->given;
    Inference__ModelConfig config;
    if (given) {
        config = *given;
        config.name = entry->name;
        record.config = &config;
    }
    Inferd__State__Tuning *tuning = copy_of ? tuning_of(set->members->model, &arena) : NULL;
    if (copy_of) {
        ok = ok && (tuning || fail_memory(err));
        record.copy_of = (char *)copy_of;
        record.tunings = &tuning;
        record.n_tunings = 1;
    }
    ok = ok && entry_commit(catalog, entry, &record, source, err);
    arena_free(&arena);
    return ok;
}

/* Triton's load */

static struct entry *find_in_repository(struct catalog *catalog, const char *name,
                                        struct error *err)
{
    bool complete = catalog_discover(catalog, err);
    struct entry *entry = entry_find(catalog, name);
    if (entry && entry->seen)
        return entry;
    if (complete)
        error_set(err, ERR_NOT_FOUND, "no repository holds a model named \"%s\"", name);
    return NULL;
}

static bool load(struct catalog *catalog, const char *name, const struct load_override *override,
                 struct error *err)
{
    struct memory_folder sent;
    bool has_files = override->file_count > 0;
    if (!memory_folder_init(&sent, override->files, override->file_count, err))
        return false;
    struct entry *entry =
        has_files ? entry_find_or_add(catalog, name, err) : find_in_repository(catalog, name, err);
    if (!entry)
        return false;
    Inferd__State__Record record = INFERD__STATE__RECORD__INIT;
    record.requested = catalog->options.control_mode == CONTROL_EXPLICIT;
    record.config = (Inference__ModelConfig *) override->config;
    struct reconcile_options how = {
        .mode = RECONCILE_CALL, .sent = has_files ? &sent.folder : NULL, .record = &record};
    bool drops_upload = !has_files && entry->record->n_stored > 0;
    struct version_set set;
    bool ok = entry_reconcile(catalog, entry, how, &set, err) &&
              (has_files ? commit_stored(catalog, entry, &set, NULL, &sent.folder, err)
                         : entry_commit(catalog, entry, &record, NULL, err));
    if (ok && drops_upload)
        log_warning("model \"%s\": a load call has put the repository's in place of the stored one",
                    name);
    if (ok)
        entry_serve(catalog, entry, &set);
    else if (!version_set_find(&entry->set, NO_VERSION) && !entry->unread)
        entry_set_failure(catalog, entry, err->message);
    version_set_free(&set);
    return ok || wrap(err, "cannot load model \"%s\"", name);
}

bool catalog_load(struct catalog *catalog, const char *name, const struct load_override *override,
                  struct error *err)
{
    override = override ? override : &(const struct load_override){0};
    if (!catalog_check_changeable(catalog, err) || !model_check_name(name, err))
        return false;
    if (!override->config && override->file_count > 0)
        return fail(err, ERR_INVALID, "files that come with a load need a config as well");
    catalog_begin(catalog);
    bool ok = load(catalog, name, override, err);
    if (!ok)
        note_failed_load(catalog, name, err);
    catalog_end(catalog);
    return ok;
}

/* Uploads and copies */

/* The name, version and statistics that a new model inherits from the one that it replaces. */
static struct model heir_to(const struct entry *entry)
{
    const struct served_version *highest = version_set_find(&entry->set, NO_VERSION);
    return (struct model){
        .name = entry->name,
        .version = highest ? highest->version : 1,
        .statistics = highest ? highest->model->statistics : NULL,
    };
}

/* Takes over the reference to `model`, which may be NULL, and returns it on success. */
static struct model *take_name(struct catalog *catalog, struct entry *entry, struct model *model,
                               const char *copy_of, struct folder *source, struct error *err)
{
    if (!model)
        return NULL;
    struct version_set set;
    bool ok = version_set_of_one(&set, model, err) && registry_reserve(catalog->registry, 1, err) &&
              commit_stored(catalog, entry, &set, copy_of, source, err);
    if (ok)
        entry_serve(catalog, entry, &set);
    else
        model_unref(model);
    version_set_free(&set);
    return ok ? model : NULL;
}

struct model *catalog_upload(struct catalog *catalog, const char *name, struct folder *files,
                             bool native, struct error *err)
{
    if (!catalog_check_changeable(catalog, err) || !model_check_name(name, err))
        return NULL;
    catalog_begin(catalog);
    struct model *model = NULL;
    struct entry *entry = entry_find_or_add(catalog, name, err);
    if (entry) {
        struct model heir = heir_to(entry);
        struct load_options load = {
            .name = name,
            .folder = files,
            .file = {.version = heir.version, .path = ""},
            .native = native,
            .statistics = heir.statistics,
            .threads = registry_threads(catalog->registry)->worker_count,
            .persistent = catalog->state != NULL,
        };
        model = take_name(catalog, entry, model_build(&load, err), NULL, files, err);
    }
    if (!model)
        note_failed_load(catalog, name, err);
    catalog_end(catalog);
    return model;
}

/* Optimising */

static struct model *derive(const struct model *source, struct model description,
                            const struct program_options *options, struct error *err)
{
    struct program_options own = *options;
    own.threads = source->options.threads;
    description.format = source->format;
    description.loaded = source->loaded;
    description.source = source->source;
    int64_t start = clock_now();
    description.kind = source->kind;
    if (!source->kind->load(&description, &(struct model_parts){source->loaded, &own, source},
                            err)) {
        source->kind->unload(&description);
        return NULL;
    }
    description.load_ns = clock_now() - start;
    return model_new(&description, err);
}

bool catalog_check_copy(struct catalog *catalog, const char *source, const char *new_name,
                        struct error *err)
{
    pthread_mutex_lock(&catalog->lock);
    const struct entry *entry =
        strcmp(source, new_name) != 0 ? entry_find(catalog, new_name) : NULL;
    bool is_only_copy = entry && (entry->unread || entry->record->n_stored > 0) &&
                        strcmp(entry->record->copy_of, source) != 0;
    if (is_only_copy)
        error_set(err, ERR_PRECONDITION,
                  "model \"%s\" is from %s, and would be lost; choose another name, or say "
                  "--replace",
                  new_name, entry->unread ? "the state folder" : entry_source(entry).chars);
    pthread_mutex_unlock(&catalog->lock);
    return !is_only_copy;
}

static struct model *optimize_as(struct catalog *catalog, const struct entry *from,
                                 const struct model *source, const struct program_options *options,
                                 const char *name, struct error *err)
{
    struct entry *entry = entry_find_or_add(catalog, name, err);
    if (!entry)
        return NULL;
    /* The copy must outlive its source, so the files are read again, to be stored. */
    struct disk_folder disk = disk_folder(from->location.folder);
    struct stored_folder stored = {0};
    for (size_t i = 0; i < from->record->n_stored; i++)
        if (from->record->stored[i]->version == source->version)
            stored = stored_folder(catalog->state, from->name, from->record->stored[i]);
    struct model heir = heir_to(entry);
    heir.persistent = catalog->state != NULL;
    return take_name(catalog, entry, derive(source, heir, options, err), from->name,
                     stored.version ? &stored.folder : &disk.folder, err);
}

static bool commit_tuning(struct catalog *catalog, struct entry *entry, const struct model *model,
                          struct error *err)
{
    const Inferd__State__Record *old = entry->record;
    struct arena arena = {0};
    Inferd__State__Tuning *tuning = tuning_of(model, &arena);
    Inferd__State__Record record = *old;
    record.tunings = arena_array(&arena, old->n_tunings + 1, sizeof(Inferd__State__Tuning *));
    if (!tuning || !record.tunings) {
        arena_free(&arena);
        return fail_memory(err);
    }
    record.tunings[0] = tuning;
    record.n_tunings = 1;
    for (size_t i = 0; i < old->n_tunings; i++)
        if (old->tunings[i]->version != model->version)
            record.tunings[record.n_tunings++] = old->tunings[i];
    bool ok = entry_commit(catalog, entry, &record, NULL, err);
    arena_free(&arena);
    return ok;
}

static struct model *optimize(struct catalog *catalog, const struct model *source,
                              const struct program_options *options, const char *new_name,
                              struct error *err)
{
    struct entry *entry = entry_find(catalog, source->name);
    struct served_version *member = entry ? version_set_find(&entry->set, source->version) : NULL;
    if (!member || !member->model || member->model->source != source->source)
        return fail_null(err, ERR_PRECONDITION,
                         "model \"%s\" was replaced or unloaded while it was being optimised",
                         source->name);
    if (new_name)
        return optimize_as(catalog, entry, source, options, new_name, err);
    struct model description = {
        .name = source->name,
        .version = source->version,
        .statistics = source->statistics,
        .persistent = source->persistent,
    };
    struct model *model = derive(source, description, options, err);
    if (!model || !commit_tuning(catalog, entry, model, err)) {
        model_unref(model);
        return NULL;
    }
    entry_replace(catalog, entry, member, model);
    return model;
}

struct model *catalog_optimize(struct catalog *catalog, const struct model *source,
                               const struct program_options *options, const char *new_name,
                               bool replace, struct error *err)
{
    bool renamed = new_name && *new_name && strcmp(new_name, source->name) != 0;
    if (!catalog_check_changeable(catalog, err) || (renamed && !model_check_name(new_name, err)))
        return NULL;
    catalog_begin(catalog);
    struct model *model = NULL;
    if (!renamed || replace || catalog_check_copy(catalog, source->name, new_name, err))
        model = optimize(catalog, source, options, renamed ? new_name : NULL, err);
    catalog_end(catalog);
    return model;
}

/* Unloading */

static bool unload_all(struct catalog *catalog, struct entry *entry, struct error *err)
{
    Inferd__State__Record record = INFERD__STATE__RECORD__INIT;
    record.unloaded = entry->location.folder || entry_is_named(catalog, entry);
    if (!entry_commit(catalog, entry, &record, NULL, err))
        return false;
    entry_serve(catalog, entry, &(struct version_set){0});
    return true;
}

static bool unload_one(struct catalog *catalog, struct entry *entry, struct served_version *member,
                       struct error *err)
{
    const Inferd__State__Record *old = entry->record;
    if (old->n_stored == 1)
        return unload_all(catalog, entry, err);
    struct arena arena = {0};
    Inferd__State__Record record = *old;
    record.stored = arena_array(&arena, old->n_stored, sizeof(Inferd__State__StoredVersion *));
    record.withheld = arena_array(&arena, old->n_withheld + 1, sizeof *record.withheld);
    bool ok = (record.stored && record.withheld) || fail_memory(err);
    record.n_stored = 0;
    for (size_t i = 0; ok && i < old->n_stored; i++)
        if (old->stored[i]->version != member->version)
            record.stored[record.n_stored++] = old->stored[i];
    for (size_t i = 0; ok && i < old->n_withheld; i++)
        record.withheld[i] = old->withheld[i];
    if (ok && old->n_stored == 0)
        record.withheld[record.n_withheld++] = member->version;
    ok = ok && entry_commit(catalog, entry, &record, NULL, err);
    if (ok)
        entry_replace(catalog, entry, member, NULL);
    arena_free(&arena);
    return ok;
}

static bool unload(struct catalog *catalog, const char *name, const char *version,
                   struct error *err)
{
    struct entry *entry = entry_find(catalog, name);
    bool all = !version || !*version;
    /* One that should be served but has failed can be unloaded too, and then stays away. */
    if (all && entry && entry_is_wanted(catalog, entry) && model_check_name(name, err))
        return unload_all(catalog, entry, err);
    struct model *model = registry_find(catalog->registry, name, version, err);
    bool ok =
        model && entry &&
        (all ? unload_all(catalog, entry, err)
             : unload_one(catalog, entry, version_set_find(&entry->set, model->version), err));
    model_unref(model);
    return ok;
}

bool catalog_unload(struct catalog *catalog, const char *name, const char *version,
                    struct error *err)
{
    if (!catalog_check_changeable(catalog, err))
        return false;
    catalog_begin(catalog);
    bool ok = unload(catalog, name, version, err);
    catalog_end(catalog);
    return ok;
}

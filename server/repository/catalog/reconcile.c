/* Reconciles the served versions of a model with its files. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "repository/catalog/version.h"

/* Finding the versions */

static bool check_settled(struct reconciliation *work)
{
    const struct reconcile_options *how = work->how;
    const struct served_version *served = version_set_find(how->old, NO_VERSION);
    bool has_external_data = served && served->model->source->files.n_files > 1;
    bool brief = how->mode != RECONCILE_POLL;
    work->settled_at = clock_now() - BRIEF_SETTLE_NS;
    if (!snapshot_update(how->snapshot, how->location, has_external_data, work->err))
        return false;
    work->set->watch.unsettled =
        !snapshot_check_settled(how->snapshot, how->location, brief, work->err);
    return !work->set->watch.unsettled;
}

static bool read_config(struct reconciliation *work, struct folder *folder)
{
    struct file_request request = {.path = CONFIG_FILE, .max_size = MAX_CONFIG_BYTES};
    struct blob *file = folder_read(folder, request, work->err);
    if (!file)
        return wrap(work->err, CONFIG_FILE);
    work->config_checksum = checksum_of(file->data, file->size);
    work->set->has_config_file = file->size > 0;
    bool ok = config_parse(&work->config, file->data, file->size, work->err);
    blob_unref(file);
    return ok;
}

static bool search_folder(struct reconciliation *work, struct folder *folder)
{
    struct listing top;
    if (!folder->list(folder, "", &work->arena, &top, work->err))
        return false;
    if (!work->config.message && listing_find(&top, CONFIG_FILE) && !read_config(work, folder))
        return false;
    const Inference__ModelConfig *config = work->config.message;
    return layout_find_versions(folder, &top, config ? config->default_model_filename : "",
                                &work->arena, &work->versions, work->err);
}

/* The folder that a bare file lies in is not the model's, and may hold anything. A client could
 * read such a file line by line, as labels. */
static bool check_no_labels(const Inference__ModelConfig *config, struct error *err)
{
    for (size_t i = 0; config && i < config->n_output; i++)
        if (*config->output[i]->label_filename)
            return fail(err, ERR_INVALID,
                        "label_filename needs a model that has a folder of its own, but this one "
                        "is a bare file");
    return true;
}

static bool find_versions(struct reconciliation *work)
{
    const struct reconcile_options *how = work->how;
    const Inferd__State__Record *record = how->record;
    if (record->config && !config_adopt(&work->config, record->config, work->err))
        return false;
    if (how->sent)
        return search_folder(work, how->sent);
    if (!is_stored(how) && !how->location->file) {
        struct disk_folder disk = watched_folder(work, &work->set->watch);
        return search_folder(work, &disk.folder);
    }
    if (!is_stored(how) && !check_no_labels(work->config.message, work->err))
        return false;
    size_t count = MAX(record->n_stored, 1);
    struct version_file *items = arena_array(&work->arena, count, sizeof *items);
    if (!items)
        return fail_memory(work->err);
    for (size_t i = 0; i < record->n_stored; i++)
        items[i] = (struct version_file){.version = record->stored[i]->version,
                                         .path = record->stored[i]->path};
    if (!is_stored(how))
        *items = (struct version_file){.version = 1, .path = how->location->file};
    work->versions = (struct version_files){items, count};
    return true;
}

/* Choosing among them */

static bool holds(const int64_t *versions, size_t count, int64_t version)
{
    for (size_t i = 0; i < count; i++)
        if (versions[i] == version)
            return true;
    return false;
}

struct version_set_policy {
    size_t most;
    const Inference__ModelVersionPolicy__Specific *only; /* or NULL */
};

static struct version_set_policy policy_of(const struct reconciliation *work)
{
    const Inference__ModelConfig *config = work->config.message;
    const Inference__ModelVersionPolicy *policy = config ? config->version_policy : NULL;
    if (is_stored(work->how)) /* they were chosen before they were stored */
        return (struct version_set_policy){SIZE_MAX, NULL};
    switch (policy ? policy->policy_choice_case : 0) {
    case INFERENCE__MODEL_VERSION_POLICY__POLICY_CHOICE_LATEST:
        return (struct version_set_policy){MAX(policy->latest->num_versions, 1), NULL};
    case INFERENCE__MODEL_VERSION_POLICY__POLICY_CHOICE_ALL:
        return (struct version_set_policy){SIZE_MAX, NULL};
    case INFERENCE__MODEL_VERSION_POLICY__POLICY_CHOICE_SPECIFIC:
        return (struct version_set_policy){SIZE_MAX, policy->specific};
    default:
        return (struct version_set_policy){1, NULL};
    }
}

static int highest_first(const void *a, const void *b)
{
    int64_t first = ((const struct served_version *)a)->version;
    int64_t second = ((const struct served_version *)b)->version;
    return (first < second) - (first > second);
}

/* Versions that have gone from the disk serve on until one that replaces them works. */
static void keep_departed(struct version_set *set, const struct version_set *old)
{
    for (size_t i = 0; i < old->count; i++) {
        const struct served_version *member = &old->members[i];
        if (member->model && !version_set_find(set, member->version))
            set->members[set->count++] =
                (struct served_version){member->version, model_ref(member->model), NULL};
    }
}

static bool choose_members(struct reconciliation *work)
{
    const struct reconcile_options *how = work->how;
    struct version_set *set = work->set;
    set->members = calloc(work->versions.count + how->old->count + 1, sizeof *set->members);
    if (!set->members)
        return fail_memory(work->err);
    struct version_set_policy policy = policy_of(work);
    size_t filled = 0;
    for (size_t i = 0; i < work->versions.count && filled < policy.most; i++) {
        const struct version_file *file = &work->versions.items[i];
        if (policy.only && !holds(policy.only->versions, policy.only->n_versions, file->version))
            continue;
        struct served_version *member = &set->members[set->count++];
        member->version = file->version;
        bool withheld = holds(how->record->withheld, how->record->n_withheld, file->version);
        if (!withheld && !version_fill(work, file, member))
            return false;
        filled += withheld || member->model;
    }
    if (set->count == 0)
        return fail(work->err, ERR_NOT_FOUND, "%s",
                    work->versions.count
                        ? "none of the versions that version_policy names is there"
                        : "its folder has no VERSION/model.onnx or VERSION/model.tflite");
    if (filled == 0)
        keep_departed(set, how->old);
    qsort(set->members, set->count, sizeof *set->members, highest_first);
    return true;
}

static void check_name(const struct reconciliation *work)
{
    const struct reconcile_options *how = work->how;
    const char *stated = work->config.message ? work->config.message->name : "";
    const struct served_version *now = version_set_find(work->set, NO_VERSION);
    const struct served_version *before = version_set_find(how->old, NO_VERSION);
    bool is_new = now && (!before || before->model != now->model);
    if (is_new && *stated && strcmp(stated, how->name) != 0 &&
        !(how->location && how->location->renamed))
        log_warning("model \"%s\": its config names it \"%s\", which is ignored", how->name,
                    stated);
}

bool version_set_reconcile(struct version_set *set, const struct reconcile_options *how,
                           struct error *err)
{
    *set = (struct version_set){0};
    struct reconciliation work = {.how = how, .set = set, .err = err};
    bool ok =
        (!is_on_disk(how) || check_settled(&work)) && find_versions(&work) && choose_members(&work);
    if (ok)
        check_name(&work);
    config_free(&work.config);
    arena_free(&work.arena);
    return ok;
}

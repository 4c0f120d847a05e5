#include "repository/catalog/version.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/path.h"

struct disk_folder watched_folder(const struct reconciliation *work, struct watch *watch)
{
    struct disk_folder disk = disk_folder(work->how->location->folder);
    disk.watch = watch;
    disk.settled_at = work->settled_at;
    disk.refuse_holes = !work->how->allow_sparse_files;
    return disk;
}

static const Inferd__State__Tuning *find_tuning(const Inferd__State__Record *record,
                                                int64_t version)
{
    for (size_t i = 0; i < record->n_tunings; i++)
        if (record->tunings[i]->version == version)
            return record->tunings[i];
    return NULL;
}

/* An importer reports a file that cannot be read as a fault of the model. This keeps the cause. */
struct tracked_folder {
    struct folder folder;
    struct folder *inner;
    enum error_code failure;
};

static bool open_tracked(struct folder *folder, struct file_request request, struct file *file,
                         struct error *err)
{
    struct tracked_folder *tracked = CONTAINER_OF(folder, struct tracked_folder, folder);
    bool opened = tracked->inner->open(tracked->inner, request, file, err);
    if (!opened && failure_is_transient(err->code))
        tracked->failure = err->code;
    return opened;
}

static struct model *build(const struct reconciliation *work, const struct version_file *file,
                           const struct served_version *old, struct watch *watch, struct error *err)
{
    const struct reconcile_options *how = work->how;
    struct tracked_folder tracked = {.folder.open = open_tracked, .inner = how->sent};
    struct load_options load = {
        .name = how->name,
        .folder = &tracked.folder,
        .file = *file,
        .config = work->config.message ? &work->config : NULL,
        .tuning = find_tuning(how->record, file->version),
        .statistics = old && old->model ? old->model->statistics : NULL,
        .threads = how->threads,
        .persistent = how->state || !how->sent,
        .restored = how->mode != RECONCILE_CALL && (is_stored(how) || how->record->config),
    };
    struct stored_folder stored;
    struct disk_folder disk;
    if (is_stored(how)) {
        stored =
            stored_folder(how->state, how->name, how->record->stored[file - work->versions.items]);
        tracked.inner = &stored.folder;
        load.native = stored.version->native;
        load.lacks_default_signature = stored.version->lacks_default_signature;
    } else if (!how->sent) {
        disk = watched_folder(work, watch);
        disk.model_file = file->path;
        tracked.inner = &disk.folder;
    }
    if (!file->path)
        return fail_null(err, ERR_NOT_FOUND, "%s",
                         file->failure ? file->failure
                                       : "its folder has no model.onnx or model.tflite");
    struct model *model = model_build(&load, err);
    if (!model && tracked.failure)
        err->code = tracked.failure;
    if (!model && *file->path)
        error_prefix(err, "%s", file->path);
    return model;
}

static bool has_same_inputs(const struct reconciliation *work, const struct attempt *attempt,
                            const char *path)
{
    return attempt && strcmp(attempt->path, path) == 0 &&
           checksum_equal(attempt->config, work->config_checksum) &&
           !watch_changed(&attempt->watch);
}

static bool still_stands(const struct reconciliation *work, const struct served_version *old,
                         const char *path)
{
    enum reconcile_mode mode = work->how->mode;
    if (!old || mode == RECONCILE_CALL)
        return false;
    if (is_stored(work->how) && old->model)
        return true;
    const struct attempt *attempt = old->attempt;
    bool retried =
        attempt && attempt->failure && (attempt->is_transient || mode == RECONCILE_RESCAN);
    return !retried && has_same_inputs(work, attempt, path);
}

static struct served_version member_copy(const struct served_version *member)
{
    if (member->attempt)
        member->attempt->references++;
    return (struct served_version){member->version, member->model ? model_ref(member->model) : NULL,
                                   member->attempt};
}

static bool note_failure(struct reconciliation *work, const struct served_version *old,
                         struct served_version *member, const struct error *cause)
{
    const struct reconcile_options *how = work->how;
    if (how->mode == RECONCILE_CALL)
        return fail(work->err, cause->code, "version %" PRId64 ": %s", member->version,
                    cause->message);
    struct attempt *attempt = member->attempt;
    bool is_repeat = how->mode == RECONCILE_POLL && old && old->attempt && old->attempt->failure &&
                     strcmp(old->attempt->failure, cause->message) == 0;
    if (old && old->model)
        member->model = model_ref(old->model);
    if (!is_repeat)
        log_error("model \"%s\", version %" PRId64 ", %s: %s", how->name, member->version,
                  member->model ? "stays as it was" : "is not served", cause->message);
    work->set->new_failures++;
    work->unfinished |= cause->code == ERR_UNAVAILABLE;
    attempt->is_transient = failure_is_transient(cause->code);
    attempt->failure = arena_string(&attempt->watch.arena, cause->message);
    return attempt->failure || fail_memory(work->err);
}

/* Serves what another name has loaded, without a second copy of the weights. */
static bool share_member(const struct reconciliation *work, const struct served_version *alias,
                         const struct served_version *old, struct served_version *member)
{
    struct model *loaded = alias->model;
    struct model description = {
        .name = (char *)work->how->name,
        .version = loaded->version,
        .persistent = loaded->persistent,
        .statistics = old && old->model ? old->model->statistics : NULL,
    };
    member->attempt = alias->attempt;
    member->attempt->references++;
    member->model = model_share(loaded, description, work->err);
    return member->model != NULL;
}

/* A folder that is replaced as a whole may get its config last. */
static bool check_config_arrived(const struct reconciliation *work,
                                 const struct served_version *old)
{
    const struct reconcile_options *how = work->how;
    bool has_gone = how->old->has_config_file && !work->set->has_config_file;
    bool files_are_new = !old || !old->attempt || watch_changed(&old->attempt->watch);
    if (how->mode != RECONCILE_POLL || !has_gone || !files_are_new ||
        !version_set_find(how->old, NO_VERSION))
        return true;
    return fail(work->err, ERR_PRECONDITION,
                "new files have come, but " CONFIG_FILE " has gone; if they need none, send "
                "SIGHUP or a load call");
}

static bool check_whole(struct reconciliation *work, struct attempt *attempt, struct error *err)
{
    const struct reconcile_options *how = work->how;
    if (how->location->file || how->record->config)
        return check_no_partial_copy(&attempt->watch, NULL, err);
    const char *config = path_join(&work->arena, how->location->folder, CONFIG_FILE);
    return config ? check_no_partial_copy(&attempt->watch, config, err) : fail_memory(err);
}

static bool load_member(struct reconciliation *work, const struct version_file *file,
                        const struct served_version *old, struct served_version *member)
{
    struct attempt *attempt = member->attempt = calloc(1, sizeof *attempt);
    if (!attempt)
        return fail_memory(work->err);
    attempt->references = 1;
    attempt->config = work->config_checksum;
    attempt->path = arena_string(&attempt->watch.arena, file->path ? file->path : "");
    if (!attempt->path)
        return fail_memory(work->err);
    struct error cause;
    member->model = build(work, file, old, &attempt->watch, &cause);
    bool may_be_partial = member->model || cause.code == ERR_NOT_FOUND;
    if (may_be_partial && is_on_disk(work->how) && !check_whole(work, attempt, &cause)) {
        model_unref(member->model);
        member->model = NULL;
    }
    /* Files that were read one after the other may not belong together. */
    if (watch_changed(&attempt->watch) || watch_changed(&work->set->watch)) {
        work->set->watch.unsettled = true;
        return fail(work->err, ERR_UNAVAILABLE, "its files are still changing");
    }
    return member->model || note_failure(work, old, member, &cause);
}

bool version_fill(struct reconciliation *work, const struct version_file *file,
                  struct served_version *member)
{
    const struct reconcile_options *how = work->how;
    const struct served_version *old = version_set_find(how->old, file->version);
    const char *path = file->path ? file->path : "";
    if (still_stands(work, old, path)) {
        *member = member_copy(old);
        return true;
    }
    /* A new config or new labels may be meant for the version that has not arrived yet. */
    if (work->unfinished && how->mode == RECONCILE_POLL && old && old->model) {
        member->model = model_ref(old->model);
        return true;
    }
    const struct served_version *alias =
        how->alias && is_on_disk(how) ? version_set_find(how->alias, file->version) : NULL;
    if (alias && has_same_inputs(work, alias->attempt, path) && !alias->attempt->failure)
        return share_member(work, alias, old, member);
    return check_config_arrived(work, old) && load_member(work, file, old, member);
}

/* Following the repositories. */
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "models/catalog/entry.h"

static bool same_place(const struct place *a, const struct place *b)
{
    return a->folder && strcmp(a->folder, b->folder) == 0 &&
           strcmp(a->file ? a->file : "", b->file ? b->file : "") == 0;
}

static bool move_to(struct catalog *catalog, struct entry *entry, const struct place *place,
                    struct error *err)
{
    struct arena arena = {0};
    struct place own = {
        .name = entry->name,
        .folder = place ? arena_string(&arena, place->folder) : NULL,
        .file = place && place->file ? arena_string(&arena, place->file) : NULL,
        .renamed = place && place->renamed,
    };
    if (place && (!own.folder || (place->file && !own.file))) {
        arena_free(&arena);
        return fail_memory(err);
    }
    pthread_mutex_lock(&catalog->lock);
    arena_free(&entry->place_arena);
    entry->place_arena = arena;
    entry->place = own;
    pthread_mutex_unlock(&catalog->lock);
    entry->moved = true;
    return true;
}

/* Of two places with one name, the first wins, even while its repository cannot be read. */
static bool note_place(struct catalog *catalog, const struct place *place, bool may_move,
                       struct error *err)
{
    struct entry *entry = entry_find_or_add(catalog, place->name, err);
    if (!entry)
        return false;
    if (entry->seen) {
        if (!entry->has_twin)
            log_error("model \"%s\" from %s is not served: %s has one of that name", entry->name,
                      place->folder, entry->place.folder);
        entry->has_twin = true;
        return true;
    }
    bool stays = same_place(&entry->place, place);
    if (!stays && entry->place.folder && !may_move)
        return true;
    entry->seen = true;
    entry->missing_since = 0;
    return stays || move_to(catalog, entry, place, err);
}

bool catalog_discover(struct catalog *catalog, struct error *err)
{
    const struct catalog_options *options = &catalog->options;
    struct arena arena = {0};
    struct places places = {0};
    bool complete = true;
    for (size_t i = 0; i < options->repository_count; i++)
        complete &=
            layout_find_models(options->repositories[i], options->model_name, &arena, &places, err);
    for (size_t i = 0; i < catalog->count; i++)
        catalog->entries[i]->seen = false;
    for (size_t i = 0; i < places.count; i++)
        complete &= note_place(catalog, &places.items[i], complete, err);
    arena_free(&arena);

    /* The models of a repository that cannot be read have not gone. */
    for (size_t i = 0; complete && i < catalog->count; i++) {
        struct entry *entry = catalog->entries[i];
        if (!entry->seen && entry->place.folder && !entry->missing_since)
            entry->missing_since = clock_now();
    }
    return complete;
}

/* An unload is forgotten with its model, so that one which is put back later is served. */
static void depart(struct catalog *catalog, struct entry *entry)
{
    struct error err;
    move_to(catalog, entry, NULL, &err);
    entry->missing_since = 0;
    if (entry->record->n_stored > 0 || entry->damaged)
        return;
    entry_serve(catalog, entry, &(struct lineup){0});
    Inferd__State__Record nothing = INFERD__STATE__RECORD__INIT;
    if (entry->record->unloaded && !entry_commit(catalog, entry, &nothing, NULL, &err))
        log_error("model \"%s\": %s", entry->name, err.message);
}

/* The members stay, and the next review waits for a change to what this one saw. */
static void note_failure(struct catalog *catalog, struct entry *entry, struct lineup *tried,
                         enum review_mode mode, const struct error *err)
{
    bool is_early = tried->watch.unsettled;
    bool is_repeat =
        mode == REVIEW_POLL && entry->failure && strcmp(entry->failure, err->message) == 0;
    if (!is_early && !is_repeat)
        log_error("model \"%s\" %s: %s", entry->name,
                  lineup_find(&entry->lineup, 0) ? "stays as it was" : "is not served",
                  err->message);
    entry_set_failure(catalog, entry, err->message);
    struct watch old = entry->lineup.watch;
    entry->lineup.watch = tried->watch;
    entry->lineup.watch.unsettled |= err->code == ERR_UNAVAILABLE || err->code == ERR_EXHAUSTED;
    entry->moved = false;
    tried->watch = old;
}

static bool needs_review(const struct catalog *catalog, const struct entry *entry,
                         enum review_mode mode)
{
    if (entry->damaged || !entry_is_wanted(catalog, entry))
        return false;
    if (entry->record->n_stored > 0)
        return mode == REVIEW_RESCAN && catalog->state;
    return entry->seen && (mode == REVIEW_RESCAN || entry->moved || lineup_changed(&entry->lineup));
}

static void update(struct catalog *catalog, struct entry *entry, enum review_mode mode)
{
    /* Otherwise a poll only keeps the index true. */
    bool follows = mode == REVIEW_RESCAN || catalog->options.control_mode == CONTROL_POLL;
    if (!follows && entry->lineup.count > 0)
        return;
    /* A folder that is being replaced is gone for a moment. */
    if (entry->missing_since &&
        (mode == REVIEW_RESCAN || clock_now() - entry->missing_since >= SETTLE_NS))
        depart(catalog, entry);
    if (!follows || !needs_review(catalog, entry, mode))
        return;
    struct review review = {.mode = mode, .record = entry->record};
    struct lineup lineup = {0};
    struct error err;
    if (model_check_name(entry->name, &err) && entry_review(catalog, entry, review, &lineup, &err))
        entry_serve(catalog, entry, &lineup);
    else
        note_failure(catalog, entry, &lineup, mode, &err);
    lineup_free(&lineup);
}

void catalog_update(struct catalog *catalog, enum review_mode mode)
{
    for (size_t i = 0; i < catalog->count; i++)
        update(catalog, catalog->entries[i], mode);
}

void scan_task_run(struct task *task, struct team *team)
{
    (void)team;
    struct scan_task *scan = CONTAINER_OF(task, struct scan_task, task);
    struct catalog *catalog = scan->catalog;
    catalog_begin(catalog);
    atomic_store(&scan->queued, false);
    struct error err;
    bool complete = catalog_discover(catalog, &err);
    if (!complete && (!catalog->unreadable || scan->mode == REVIEW_RESCAN))
        log_error("%s; the models that are served stay", err.message);
    catalog->unreadable = !complete;
    catalog_update(catalog, scan->mode);
    catalog_end(catalog);
}

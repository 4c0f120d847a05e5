/* Following the repositories, and trying again what has failed. */
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "repository/catalog/entry.h"

#define FIRST_RETRY_NS INT64_C(1000000000)
#define LONGEST_RETRY_NS (60 * FIRST_RETRY_NS)

/* A poll logs that files are still changing only after waiting this long for them. */
#define SILENT_WAIT_NS (10 * SETTLE_NS)

/* The pause before a retry is at least this many times as long as the failed attempt took. */
enum { RETRY_PAUSE_FACTOR = 4 };

static void retry_later(struct entry *entry, int64_t spent_ns)
{
    entry->retry_pause_ns = MIN(MAX(2 * entry->retry_pause_ns, FIRST_RETRY_NS), LONGEST_RETRY_NS);
    entry->retry_at = clock_now() + MAX(entry->retry_pause_ns, RETRY_PAUSE_FACTOR * spent_ns);
}

/* Reads its record from the state folder. */
static void restore(struct catalog *catalog, struct entry *entry)
{
    struct error err;
    struct decoder decoder = {0};
    const Inferd__State__Record *record = state_read(catalog->state, entry->name, &decoder, &err);
    if (record || err.code == ERR_NOT_FOUND) {
        entry_set_record(catalog, entry, record, &decoder);
        entry_set_failure(catalog, entry, NULL);
        return;
    }
    decoder_free(&decoder);
    if (!entry->failure || strcmp(entry->failure, err.message) != 0)
        log_error("model \"%s\" is not served: %s", entry->name, err.message);
    atomic_fetch_add(&catalog->counts.failed_loads, 1);
    entry_set_failure(catalog, entry, err.message);
    entry->retry_at = 0;
    if (failure_is_transient(err.code))
        retry_later(entry, 0);
}

/* Handles a model that has left its repository. Any unload is forgotten, so that the model is
 * served if it comes back. */
static void depart(struct catalog *catalog, struct entry *entry)
{
    struct error err;
    entry_move(catalog, entry, NULL, &err);
    entry->missing_since = 0;
    if (entry->record->n_stored > 0 || entry->unread)
        return;
    entry_serve(catalog, entry, &(struct version_set){0});
    Inferd__State__Record nothing = INFERD__STATE__RECORD__INIT;
    if (entry->record->unloaded && !entry_commit(catalog, entry, &nothing, NULL, &err))
        log_error("model \"%s\": %s", entry->name, err.message);
}

static const char *outcome_of_failure(const struct entry *entry)
{
    return version_set_find(&entry->set, NO_VERSION) ? "stays as it was" : "is not served";
}

static void note_wait(struct catalog *catalog, struct entry *entry, enum reconcile_mode mode,
                      const struct error *err)
{
    int64_t now = clock_now();
    if (!entry->waiting_since) {
        entry_set_waiting(catalog, entry, now);
        entry->wait_logged = false;
    }
    if (mode == RECONCILE_RESCAN ||
        (!entry->wait_logged && now - entry->waiting_since >= SILENT_WAIT_NS)) {
        log_warning("model \"%s\" %s for now: %s", entry->name, outcome_of_failure(entry),
                    err->message);
        entry->wait_logged = true;
    }
    entry->retry_at = now + SETTLE_NS;
}

static void note_failure(struct catalog *catalog, struct entry *entry, enum reconcile_mode mode,
                         const struct error *err)
{
    bool is_repeat =
        mode == RECONCILE_POLL && entry->failure && strcmp(entry->failure, err->message) == 0;
    if (!is_repeat)
        log_error("model \"%s\" %s: %s", entry->name, outcome_of_failure(entry), err->message);
    atomic_fetch_add(&catalog->counts.failed_loads, 1);
    entry_set_waiting(catalog, entry, 0);
}

static void reconcile_entry(struct catalog *catalog, struct entry *entry, enum reconcile_mode mode)
{
    struct reconcile_options how = {.mode = mode, .record = entry->record};
    struct version_set set = {0};
    struct error err;
    int64_t start = clock_now();
    int64_t pause_ns = mode == RECONCILE_RESCAN ? 0 : entry->retry_pause_ns;
    bool ok =
        model_check_name(entry->name, &err) && entry_reconcile(catalog, entry, how, &set, &err);
    bool retry = false;
    entry->retry_at = 0;
    if (ok) {
        atomic_fetch_add(&catalog->counts.failed_loads, set.new_failures);
        retry = version_set_needs_retry(&set);
        entry_serve(catalog, entry, &set);
    } else {
        if (set.watch.unsettled) {
            note_wait(catalog, entry, mode, &err);
        } else {
            note_failure(catalog, entry, mode, &err);
            retry = failure_is_transient(err.code);
        }
        /* Keep the served versions, and watch the files that this failed attempt saw. */
        entry_set_failure(catalog, entry, err.message);
        struct watch old = entry->set.watch;
        entry->set.watch = set.watch;
        entry->set.outdated = true;
        entry->moved = false;
        set.watch = old;
    }
    if (retry) {
        entry->retry_pause_ns = pause_ns;
        retry_later(entry, clock_now() - start);
    }
    version_set_free(&set);
}

static void update(struct catalog *catalog, struct entry *entry, enum scan_kind kind)
{
    bool forced = kind == SCAN_FORCED;
    bool follows = forced || (kind == SCAN_POLL && catalog->options.control_mode == CONTROL_POLL);
    bool due = entry->retry_at && clock_now() >= entry->retry_at;
    /* A folder that is being replaced is gone for a moment. Where changes are not followed, a scan
     * only keeps the index true. */
    if (entry->missing_since && (follows || !version_set_find(&entry->set, NO_VERSION)) &&
        (forced || clock_now() - entry->missing_since >= SETTLE_NS))
        depart(catalog, entry);
    if (entry->unread && (forced || due))
        restore(catalog, entry);
    if (entry->unread)
        return;

    bool is_stored = entry->record->n_stored > 0;
    bool has_files = is_stored ? catalog->state != NULL : entry->location.folder != NULL;
    if (!has_files || !entry_is_wanted(catalog, entry)) {
        entry->retry_at = 0;
    } else if (!is_stored && !entry->seen) {
        if (due)
            retry_later(entry, 0);
    } else if (forced || due ||
               (follows && !is_stored && (entry->moved || version_set_changed(&entry->set)))) {
        reconcile_entry(catalog, entry, forced ? RECONCILE_RESCAN : RECONCILE_POLL);
    }
}

void catalog_update(struct catalog *catalog, enum scan_kind kind)
{
    for (size_t i = 0; i < catalog->count; i++)
        update(catalog, catalog->entries[i], kind);
}

void scan_task_run(struct task *task, struct team *team)
{
    (void)team;
    struct scan_task *scan = CONTAINER_OF(task, struct scan_task, task);
    struct catalog *catalog = scan->catalog;
    catalog_begin(catalog);
    atomic_store(&scan->queued, false);
    if (scan->kind == SCAN_RETRY)
        atomic_store(&catalog->next_retry, 0); /* so that the timer is set again in any case */
    struct error err;
    bool complete = catalog_discover(catalog, &err);
    if (!complete && (!catalog->unreadable || scan->kind == SCAN_FORCED))
        log_error("%s; the models that are served stay", err.message);
    catalog->unreadable = !complete;
    catalog_update(catalog, scan->kind);
    catalog_end(catalog);
}

/* Telling clients what is served, from where, and why the rest is not. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "repository/catalog/entry.h"

struct index {
    struct arena *arena;
    struct index_row *rows;
    size_t count;
};

/* The row's name and state are filled in, and its reason is copied. */
static bool add_row(struct index *index, const struct entry *entry, struct index_row row)
{
    char *name = arena_string(index->arena, entry->name);
    char *reason = arena_string(index->arena, row.reason);
    index->rows = arena_grow(index->arena, index->rows, index->count, sizeof *index->rows);
    if (!name || !reason || !index->rows)
        return false;
    utf8_repair(name);
    utf8_repair(reason);
    const char *unready = entry->loading ? "LOADING" : "UNAVAILABLE";
    row.name = name;
    row.reason = reason;
    row.state = row.ready ? "READY" : unready;
    index->rows[index->count++] = row;
    return true;
}

static bool add_member(struct index *index, const struct entry *entry,
                       const struct served_version *member)
{
    const char *failure = member->attempt ? member->attempt->failure : NULL;
    struct index_row row = {.version = member->version, .ready = member->model != NULL};
    struct text reason = {0};
    if (failure) {
        row.failed = true;
        row.reason = failure;
    } else if (!member->model) {
        row.reason = "unloaded";
    } else if (entry->failure) {
        row.failed = !entry->waiting_since;
        row.reason = entry->failure;
    } else {
        if (entry->hidden)
            text_add(&reason, "it is from %s, and hides %s", entry_source(entry).chars,
                     entry->hidden);
        row.reason = reason.chars;
    }
    return add_row(index, entry, row);
}

static int by_version(const void *a, const void *b)
{
    int64_t first = ((const struct index_row *)a)->version;
    int64_t second = ((const struct index_row *)b)->version;
    return (first > second) - (first < second);
}

static bool add_rows(struct index *index, const struct entry *entry)
{
    const struct version_set *set = &entry->set;
    if (set->count == 0) {
        struct index_row row = {.version = NO_VERSION,
                                .reason = entry->failure,
                                .failed = entry->failure && !entry->waiting_since};
        if (!entry->failure)
            row.reason = entry->record->unloaded ? "unloaded" : "not loaded";
        return !(entry->location.folder || entry->failure) || add_row(index, entry, row);
    }
    size_t first = index->count;
    for (size_t i = 0; i < set->count; i++)
        if (!add_member(index, entry, &set->members[i]))
            return false;
    if (entry->hidden && entry->hidden_version != NO_VERSION &&
        !version_set_find(set, entry->hidden_version)) {
        struct text reason = {0};
        text_add(&reason, "it is in the repository, but hidden by %s", entry_source(entry).chars);
        struct index_row row = {.version = entry->hidden_version, .reason = reason.chars};
        if (!add_row(index, entry, row))
            return false;
    }
    qsort(index->rows + first, index->count - first, sizeof *index->rows, by_version);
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

bool catalog_origin(struct catalog *catalog, const char *name, struct arena *arena,
                    struct origin *origin)
{
    pthread_mutex_lock(&catalog->lock);
    const struct entry *entry = entry_find(catalog, name);
    const char *copy_of = entry ? entry->record->copy_of : "";
    *origin = (struct origin){
        .source = *copy_of ? "copy" : "repository",
        .copy_of = arena_string(arena, copy_of),
        .hides = arena_string(arena, entry && entry->hidden ? entry->hidden : ""),
    };
    if (entry && entry->record->n_stored > 0 && !*copy_of)
        origin->source = "upload";
    pthread_mutex_unlock(&catalog->lock);
    return origin->copy_of && origin->hides;
}

/* Why a model is missing */

static const char *find_refusal(const struct catalog *catalog, const char *name)
{
    for (size_t i = 0; i < MAX_REFUSED_LOADS; i++)
        if (catalog->refused[i].name && strcmp(catalog->refused[i].name, name) == 0)
            return catalog->refused[i].reason;
    return NULL;
}

/* The unserved row for `version`, or else, if nothing is served, for the highest one tried. */
static const struct index_row *find_unserved_row(const struct index *index, const char *version)
{
    const struct index_row *found = NULL;
    int64_t number = version ? model_parse_version(version) : NO_VERSION;
    bool any_ready = false;
    for (size_t i = 0; i < index->count; i++) {
        const struct index_row *row = &index->rows[i];
        if (row->version == number && !row->ready)
            return row;
        any_ready |= row->ready;
        if (!found || row->failed || !found->failed)
            found = row;
    }
    return any_ready ? NULL : found;
}

void catalog_explain_absence(void *context, const char *name, const char *version,
                             struct error *err)
{
    struct catalog *catalog = context;
    struct arena arena = {0};
    struct index index = {.arena = &arena};
    pthread_mutex_lock(&catalog->lock);
    const struct entry *entry = entry_find(catalog, name);
    const struct index_row *row = NULL;
    if (entry && add_rows(&index, entry))
        row = find_unserved_row(&index, version);
    const char *reason = row ? row->reason : NULL;
    if (index.count == 0)
        reason = find_refusal(catalog, name);
    if (row && !row->failed && entry->loading && !entry->waiting_since)
        reason = "it is being loaded";

    if (row && row->version != NO_VERSION)
        error_set(err, ERR_NOT_FOUND, "model \"%s\", version %" PRId64 ", is not served: %s", name,
                  row->version, reason);
    else if (reason)
        error_set(err, ERR_NOT_FOUND, "model \"%s\" is not served: %s", name, reason);
    pthread_mutex_unlock(&catalog->lock);
    atomic_fetch_add(reason ? &catalog->counts.unserved_calls : &catalog->counts.unknown_calls, 1);
    arena_free(&arena);
}

const struct catalog_counts *catalog_counts(const struct catalog *catalog)
{
    return &catalog->counts;
}

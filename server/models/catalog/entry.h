/* What the parts of the catalog share. */
#pragma once

#include <pthread.h>

#include "models/catalog.h"
#include "models/catalog/lineup.h"

/* All that is known of one model name. */
struct entry {
    char *name;
    struct place place;       /* with no folder if no repository holds it */
    struct arena place_arena; /* its strings */
    bool seen;                /* by the scan that is running */
    bool has_twin;            /* another place has had its name, and that was logged */
    bool moved;               /* the place is not the one that `lineup` was made from */
    int64_t missing_since;    /* by clock_now(); 0 while it is at its place */

    const Inferd__State__Record *record; /* what calls have done to it; never NULL */
    struct decoder record_decoder;
    bool damaged; /* the state folder's record could not be read, so only a call may change it */

    struct lineup lineup;
    char *failure; /* of the model as a whole, or NULL */
    bool loading;
};

struct scan_task {
    struct task task;
    struct catalog *catalog;
    enum review_mode mode;
    atomic_bool queued;
};

struct catalog {
    struct registry *registry;
    struct catalog_options options;
    struct state *state; /* or NULL */
    struct scan_task poll, rescan;
    atomic_bool ready;
    bool serves_all; /* that the repositories hold, without being asked */
    bool unreadable; /* a repository, at the last scan */

    /* Whoever changes anything holds `changing` throughout, and may read all. `lock` is held
     * briefly by the index, and by a change while it writes what the index reads. */
    pthread_mutex_t changing, lock;
    struct entry **entries; /* by name */
    size_t count;
};

/* All of these are for the holder of `changing`. */

void catalog_begin(struct catalog *catalog);

/* Drops the entries that have nothing left to say, and works out readiness. */
void catalog_end(struct catalog *catalog);

struct entry *entry_find(const struct catalog *catalog, const char *name);
struct entry *entry_find_or_add(struct catalog *catalog, const char *name, struct error *err);
void entry_free(struct entry *entry);

/* Whether --load-model names it, and whether it should be served. */
bool entry_is_named(const struct catalog *catalog, const struct entry *entry);
bool entry_is_wanted(const struct catalog *catalog, const struct entry *entry);

/* `failure` may be NULL. */
void entry_set_failure(struct catalog *catalog, struct entry *entry, const char *failure);

/* Runs a review, of which it fills in what the entry and the catalog know. */
bool entry_review(struct catalog *catalog, struct entry *entry, struct review review,
                  struct lineup *lineup, struct error *err);

/* Replaces the record, in the state folder too; `source` is as for state_write. */
bool entry_commit(struct catalog *catalog, struct entry *entry, const Inferd__State__Record *draft,
                  struct folder *source, struct error *err);

/* Serves `lineup`, which it takes over. It cannot fail once registry_reserve has made room. */
void entry_serve(struct catalog *catalog, struct entry *entry, struct lineup *lineup);

/* Replaces one member's model, or unloads it if `model` is NULL. */
void entry_replace(struct catalog *catalog, struct entry *entry, struct member *member,
                   struct model *model);

/* Finds where the repositories' models are now. */
bool catalog_discover(struct catalog *catalog, struct error *err);

/* Brings what is served in line with what was discovered. */
void catalog_update(struct catalog *catalog, enum review_mode mode);

void scan_task_run(struct task *task, struct team *team);

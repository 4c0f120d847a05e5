/* The catalog's private state and functions. */
#pragma once

#include <pthread.h>

#include "base/text.h"
#include "repository/catalog/catalog.h"
#include "repository/catalog/version_set.h"

/* All that is known of one model name. */
struct entry {
    char *name;
    struct model_location location; /* with no folder if no repository holds it */
    struct arena location_arena;    /* its strings */
    bool seen;                      /* by the scan that is running */
    const char *duplicate; /* the folder of a later location with this name, in `discovered` */
    bool duplicate_logged;
    bool beside_named_model; /* it was present while --model-name meant another model */
    bool moved;              /* the location is not the one that `set` was made from */
    int64_t missing_since;   /* by clock_now(); 0 while it is at its location */

    const Inferd__State__Record *record; /* what calls have done to it; never NULL */
    struct decoder record_decoder;
    bool unread; /* the state folder has a record that has not been read, or cannot be */

    struct version_set set;
    char *failure; /* of the model as a whole, or NULL */
    bool loading;
    char *hidden;           /* describes the repository content that this entry shadows; or NULL */
    int64_t hidden_version; /* with `hidden`: the highest shadowed version, or NO_VERSION */

    /* These times are by clock_now(), and 0 if they do not apply. */
    struct snapshot snapshot; /* kept while another reconciliation is to come */
    int64_t waiting_since;    /* for the files to settle; `failure` then says so */
    bool wait_logged;
    int64_t retry_at, retry_pause_ns;
};

enum scan_kind {
    SCAN_POLL,
    SCAN_RETRY,  /* only the entries whose retry is due */
    SCAN_FORCED, /* at the start, and on the operator's signal */
};

/* A call that failed to bring a model under a new name leaves no entry, but its reason is kept. */
enum { MAX_REFUSED_LOADS = 16 };
struct refused_load {
    char *name, *reason;
};

struct scan_task {
    struct task task;
    struct catalog *catalog;
    enum scan_kind kind;
    atomic_bool queued;
};

struct catalog {
    struct registry *registry;
    struct catalog_options options;
    struct state *state; /* or NULL */
    struct scan_task poll, retry, rescan;
    atomic_bool ready;
    _Atomic int64_t next_retry;
    struct catalog_counts counts;
    bool serves_all;         /* serve every model in the repositories without being asked */
    bool unreadable;         /* the last scan could not read some repository */
    struct arena discovered; /* what that scan found */
    char *named_model;       /* the own name of the model that --model-name last stood for */
    int64_t patient_until;   /* deadline for the current change to wait for files to settle */

    /* Whoever changes anything holds `changing` throughout, and may read all. `lock` is held
     * briefly by the index, and by a change while it writes what the index reads. */
    pthread_mutex_t changing, lock;
    struct entry **entries; /* by name */
    size_t count;
    struct refused_load refused[MAX_REFUSED_LOADS];
    size_t refused_count; /* total so far, including those overwritten */
};

/* For registry_set_explainer. Safe on any thread. */
absence_explainer catalog_explain_absence;

/* All of these are for the holder of `changing`. */

void catalog_begin(struct catalog *catalog);

/* Drops entries with no model, location or record, updates what is hidden, readiness and the next
 * retry, and releases `changing`. */
void catalog_end(struct catalog *catalog);

struct entry *entry_find(const struct catalog *catalog, const char *name);
struct entry *entry_find_or_add(struct catalog *catalog, const char *name, struct error *err);
void entry_free(struct entry *entry);

/* Whether --load-model names it, and whether it should be served. */
bool entry_is_named(const struct catalog *catalog, const struct entry *entry);
bool entry_is_wanted(const struct catalog *catalog, const struct entry *entry);

/* `failure` may be NULL. */
void entry_set_failure(struct catalog *catalog, struct entry *entry, const char *failure);
void entry_set_waiting(struct catalog *catalog, struct entry *entry, int64_t since);

/* A NULL `reason` forgets the name. */
void catalog_note_refusal(struct catalog *catalog, const char *name, const char *reason);

/* Where its models come from, in words. */
struct text entry_source(const struct entry *entry);
void entry_update_hidden(struct catalog *catalog, struct entry *entry);

/* `location` is copied, and may be NULL. */
bool entry_move(struct catalog *catalog, struct entry *entry, const struct model_location *location,
                struct error *err);

/* Takes over the decoder that holds `record`. NULL is the empty record. */
void entry_set_record(struct catalog *catalog, struct entry *entry,
                      const Inferd__State__Record *record, struct decoder *decoder);

/* Completes `how` from the entry and the catalog, and reconciles. If the model's files are
 * changing, it fails with `set->watch.unsettled` set; except in a poll, it first waits briefly for
 * them to settle. */
bool entry_reconcile(struct catalog *catalog, struct entry *entry, struct reconcile_options how,
                     struct version_set *set, struct error *err);

/* Replaces the record, in the state folder too; `source` is as for state_write. */
bool entry_commit(struct catalog *catalog, struct entry *entry, const Inferd__State__Record *draft,
                  struct folder *source, struct error *err);

/* Serves `set`, which it takes over. It cannot fail once registry_reserve has made room. */
void entry_serve(struct catalog *catalog, struct entry *entry, struct version_set *set);

/* Replaces one member's model, or unloads it if `model` is NULL. */
void entry_replace(struct catalog *catalog, struct entry *entry, struct served_version *member,
                   struct model *model);

/* Finds where the repositories' models are now. */
bool catalog_discover(struct catalog *catalog, struct error *err);

/* Loads and unloads models to match what catalog_discover found. */
void catalog_update(struct catalog *catalog, enum scan_kind kind);

void scan_task_run(struct task *task, struct team *team);

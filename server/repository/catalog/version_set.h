/* The versions of one model: those that are served, and why others are not. */
#pragma once

#include "repository/build.h"
#include "repository/storage/disk.h"
#include "repository/storage/settle.h"
#include "repository/storage/state.h"

/* One attempt to load a version. Its result is reused until a file that it read changes. */
struct attempt {
    struct watch watch; /* its arena holds the strings */
    const char *path;
    struct checksum config;
    const char *failure; /* NULL on success */
    bool is_transient;   /* the failure may be transient, so retry even if no file changes */
    size_t references;
};

struct served_version {
    int64_t version;
    struct model *model;     /* NULL if it is not served; it may be older than a failed attempt */
    struct attempt *attempt; /* NULL if the model came by a call, or was unloaded by one */
};

/* A zeroed one is empty. */
struct version_set {
    struct served_version *members; /* the highest version first */
    size_t count;
    struct watch watch; /* of the folders and the config */
    bool outdated;      /* `watch` is that of a later reconciliation, which failed */
    bool has_config_file;
    size_t new_failures; /* of the reconciliation that made it */
};

enum reconcile_mode {
    RECONCILE_POLL,   /* take only files that have been seen to settle */
    RECONCILE_RESCAN, /* take files that have settled briefly, and retry all failures */
    RECONCILE_CALL,   /* likewise, but load afresh, and fail if any version does */
};

struct reconcile_options {
    const char *name;
    enum reconcile_mode mode;
    /* The files are those of `sent` if it is set, else the record's if it has any, else those at
     * `location`. */
    struct folder *sent;
    const Inferd__State__Record *record;
    const struct model_location *location;
    struct snapshot *snapshot; /* of the location; the reconciliation updates it */
    bool allow_sparse_files;
    const struct state *state; /* optional */
    const struct version_set *old;
    const struct version_set
        *alias; /* optional: made from the same files, so its programs can be shared */
    int threads;
};

/* Loads what has changed, and keeps what works where its replacement does not. On failure the old
 * members should stay, and of `set` only the watch has meaning: it is unsettled if files were
 * changing. Free it either way. */
bool version_set_reconcile(struct version_set *set, const struct reconcile_options *how,
                           struct error *err);

/* Takes a reference to the model. */
bool version_set_of_one(struct version_set *set, struct model *model, struct error *err);

/* Whether a reconciliation might find something new. It costs a stat for each file and folder. */
bool version_set_changed(const struct version_set *set);

/* Whether any version has a failure that may be transient. */
bool version_set_needs_retry(const struct version_set *set);

/* Whether a failure may be transient. Only those that blame a file's content are not. */
bool failure_is_transient(enum error_code code);

/* NULL if there is none. NO_VERSION stands for the highest that is served. */
struct served_version *version_set_find(const struct version_set *set, int64_t version);

void version_clear(struct served_version *member);
void version_set_free(struct version_set *set);

/* Decides what is served, from the repositories, the state folder and the calls that change models.
 * docs/repositories.md says which of them wins. */
#pragma once

#include "repository/storage/folder.h"
#include "serving/registry.h"

enum control_mode {
    CONTROL_POLL,     /* serve all that the repositories hold, and follow their changes */
    CONTROL_EXPLICIT, /* serve only the models that are asked for */
    CONTROL_NONE,     /* serve all that the repositories hold, and refuse calls that change it */
};

/* The strings and arrays are borrowed for the life of the catalog. */
struct catalog_options {
    /* Each is a folder in Triton's layout, a folder of model files, one model's folder, or one
     * file. They are only ever read. */
    const char *const *repositories;
    size_t repository_count;
    const char *model_name; /* optional: a name for the model of a repository that holds just one */
    bool await_repositories; /* at the start, wait for any that is not there yet */
    bool allow_sparse_files;
    enum control_mode control_mode;
    const char *const *load_models; /* for CONTROL_EXPLICIT; "*" is all */
    size_t load_model_count;
    const char *state_dir; /* optional */
    /* Optional. Called, on any thread, when catalog_ready or catalog_next_retry has a new answer.
     */
    void (*changed)(void *context);
    void *context;
};

/* Loads the models, on the calling thread. One that fails is logged and the others are served. */
struct catalog *catalog_open(struct registry *registry, const struct catalog_options *options,
                             struct error *err);

/* Call it after registry_free, which finishes the catalog's tasks. Accepts NULL. */
void catalog_free(struct catalog *catalog);

/* These are quick, and safe on any thread. */

/* For a timer. Has the loader look for changes on disk, and leave files that are still being
 * written for next time. It changes what is served only under CONTROL_POLL. */
void catalog_poll(struct catalog *catalog);

/* For the operator's signal. Has the loader pick up changes now and retry failures, in any mode. */
void catalog_rescan(struct catalog *catalog);

/* When catalog_retry is due, by clock_now(); 0 if it is not. */
int64_t catalog_next_retry(const struct catalog *catalog);

/* Has the loader retry the loads that were postponed, or whose failure may be transient. */
void catalog_retry(struct catalog *catalog);

/* False while nothing is served although something should be, or while `model_name` or one of
 * `load_models` is missing. A daemon that only waits for calls to bring it models is ready. */
bool catalog_ready(const struct catalog *catalog);

/* Fails if the control mode lets no call make a change. */
bool catalog_check_changeable(const struct catalog *catalog, struct error *err);

struct index_row {
    const char *name;
    int64_t version;    /* NO_VERSION if the row is about the model as a whole */
    const char *state;  /* "READY", "LOADING" or "UNAVAILABLE" */
    const char *reason; /* valid UTF-8; empty if all is well */
    bool ready;
    bool failed; /* the last load did; an earlier one may still be served */
};

/* Every model that is known, served or not, by name and then by version. It lives in `arena`. */
bool catalog_index(struct catalog *catalog, struct arena *arena, struct index_row **rows,
                   size_t *count, struct error *err);

/* Where a served model comes from. The fields are as in inferd.v1.ModelInfo. */
struct origin {
    const char *source, *copy_of, *hides;
};

/* It lives in `arena`. False when memory runs out. */
bool catalog_origin(struct catalog *catalog, const char *name, struct arena *arena,
                    struct origin *origin);

struct catalog_counts {
    _Atomic uint64_t failed_loads;
    _Atomic uint64_t unknown_calls;  /* that named no model or version that is known */
    _Atomic uint64_t unserved_calls; /* that named one which failed to load, or is not loaded */
};

const struct catalog_counts *catalog_counts(const struct catalog *catalog);

/* Fails if a copy of `source` under `new_name` would destroy a model that exists nowhere else. */
bool catalog_check_copy(struct catalog *catalog, const char *source, const char *new_name,
                        struct error *err);

/* Changes. They are slow and run one at a time, so keep them off the loop. Each takes effect at one
 * instant or, on failure, not at all, and is in the state folder when it returns. Those that return
 * a model return a reference. */

/* All of it is borrowed for the call. */
struct load_override {
    const Inference__ModelConfig *config; /* optional: in place of config.pbtxt */
    const struct override_file *files;    /* optional: in place of the folder; they need a config */
    size_t file_count;
};

/* Loads or reloads a model from its repository, as Triton's call does. `override` may be NULL. */
bool catalog_load(struct catalog *catalog, const char *name, const struct load_override *override,
                  struct error *err);

/* Serves the model whose file has the empty path in `files`, in place of all that had the name.
 * With `native`, that file is an encoded inferd.v1.Graph. */
struct model *catalog_upload(struct catalog *catalog, const char *name, struct folder *files,
                             bool native, struct error *err);

/* Optimises `source` afresh from its graph as loaded, and serves the result in its place, or
 * under `new_name` if that is not empty. Fails if `source` has been replaced or unloaded, and
 * without `replace`, as catalog_check_copy does. */
struct model *catalog_optimize(struct catalog *catalog, const struct model *source,
                               const struct program_options *options, const char *new_name,
                               bool replace, struct error *err);

/* An empty or NULL version means all of them. ERR_NOT_FOUND if there is nothing to unload. */
bool catalog_unload(struct catalog *catalog, const char *name, const char *version,
                    struct error *err);

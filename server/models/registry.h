/* What is served, and the threads that serve it. Every function is safe on any thread. */
#pragma once

#include "import/import.h"
#include "models/model.h"
#include "runtime/pool.h"

/* Starts `threads` workers and one loader. */
struct registry *registry_new(int threads, struct error *err);

/* Finishes all that was submitted, then unloads everything. Accepts NULL. */
void registry_free(struct registry *registry);

/* Returns a reference. `version` is decimal text; empty or NULL means the highest. */
struct model *registry_find(struct registry *registry, const char *name, const char *version,
                            struct error *err);

/* References to all models, by name and then by version. */
struct model_list {
    struct model **models;
    size_t count;
};
bool registry_list(struct registry *registry, struct model_list *list, struct error *err);
void model_list_free(struct model_list *list);

/* Queues a task for the workers, or for the loader, which runs one at a time beside them. */
void registry_submit_run(struct registry *registry, struct task *task);
void registry_submit_change(struct registry *registry, struct task *task);

struct scheduler *registry_scheduler(struct registry *registry);

/* Lets idle working memory go. Call it every half minute or so; it returns at once. */
void registry_trim(struct registry *registry);

/* Changes. They are slow, and must not overlap: call them from a task on the loader, or before
 * serving starts. Each takes effect at one instant or, on failure, not at all. Those that return
 * a model return a reference. */

struct load_request {
    const char *name;
    int64_t version; /* 0 replaces the highest version, or makes version 1 */
    bool persistent;
    bool native; /* files.data is an encoded inferd.v1.Graph */
    struct model_files files;
};
struct model *registry_load(struct registry *registry, const struct load_request *request,
                            struct error *err);

/* Optimises `source` afresh from its graph as loaded, and serves the result in its place, or
 * under `new_name` if that is not empty. */
struct model *registry_optimize(struct registry *registry, const struct model *source,
                                const struct program_options *options, const char *new_name,
                                struct error *err);

/* An empty or NULL version means all of them. */
bool registry_unload(struct registry *registry, const char *name, const char *version,
                     struct error *err);

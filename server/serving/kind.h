/* A kind of model: how it is made from its parts, and how it turns a request into steps for the
 * scheduler. Each has a folder under kinds/. */
#pragma once

#include "runtime/program.h"
#include "serving/scheduler/scheduler.h"

struct model;
struct request;

/* What a model is made from. It is borrowed for the call. */
struct model_parts {
    struct graph *graph; /* as loaded */
    const struct program_options *options;
    const struct model *base;    /* optional: one of the same graph, to share weights with */
    const struct model *sibling; /* likewise, of another graph from the same file */
};

struct model_kind {
    /* Slow. Fills in the fields of `model` that are the kind's. */
    bool (*load)(struct model *model, const struct model_parts *parts, struct error *err);
    /* Frees what `load` made, also after it has failed. No request is under way. */
    void (*unload)(struct model *model);

    /* Gets a request whose inputs are complete and fit the ports, and submits its first step. If
     * this succeeds, the kind must end the request with request_end. Must not wait. */
    bool (*submit)(struct request *request, struct scheduler *scheduler, struct error *err);
    /* What the scheduler calls for the kind's steps. */
    struct step_type step;
    /* The request's `cancelled` has been set. On any thread, and perhaps after it has ended. */
    void (*cancel)(struct request *request, struct scheduler *scheduler);

    /* Frees the memory that no request has used since the last call. Requests may be running. */
    void (*trim)(struct model *model);
};

/* One graph, which runs once for each request or batch. */
extern const struct model_kind graph_kind;

/* One request to a model, from named inputs to named outputs, whatever protocol it came by. */
#pragma once

#include "runtime/diagnosis/tap_log.h"
#include "runtime/exec/profile.h"
#include "serving/inputs.h"

struct named_tensor {
    const char *name;
    struct tensor tensor;
};

struct request {
    /* The caller may set these between request_init and request_submit. */
    int64_t deadline;                 /* by clock_now(); 0 for none */
    uint64_t priority;                /* as in struct scheduling; 0 for the model's default */
    int64_t queue_timeout_ns;         /* where the model's queue policy allows one; 0 for none */
    const struct tap_selection *taps; /* optional; it must last until `done` */
    size_t held_bytes;                /* of the memory budget, which evicting it would free */
    int64_t admitted_at;              /* when it was queued to be decoded; 0 if it was not */
    /* Called once, on any thread: for a run of a few microseconds, perhaps by request_submit.
     * Nothing else touches the request from then on. */
    void (*done)(struct request *request);

    /* For `done` to read. */
    struct model *model;
    struct error error;           /* ERR_NONE on success */
    struct named_tensor *outputs; /* those that were asked for, in that order, or else all */
    size_t output_count;
    int64_t queue_ns, run_ns;
    struct tap_log tap_log;  /* if the caller has initialised it */
    struct profile *profile; /* after request_add_profile */

    /* For the model's kind. */
    const struct model_kind *kind; /* which request_cancel needs after the model has gone */
    atomic_bool cancelled;
    struct arena arena;
    struct tensor *inputs, *results;
    struct span *wires; /* by input; see inputs.h */
    size_t *chosen;
    bool uses_aliases;   /* it gave an input by its alias */
    bool *is_chosen;     /* by output, once one is asked for */
    size_t input_bytes;  /* of their elements */
    size_t string_bytes; /* that those point to */
    size_t charged;      /* to the budget, for its results and for copies of its inputs */
    size_t wanted_bytes; /* what its last run needed but could not get */
    int64_t began, counted_rows;
    bool counted;
    bool is_rejected; /* the queue has refused or dropped it */
    struct step step;
    _Atomic(struct scheduler *) scheduler;
};

/* Takes over the reference to `model`. Even after a failure, end with request_release. */
bool request_init(struct request *request, struct model *model, struct error *err);

/* Comes before the inputs and outputs. `key` is that of a TFLite signature, or NULL or "". */
bool request_choose_signature(struct request *request, const char *key, struct error *err);

/* Errors name the tensor, what was expected and what came. These are quick enough for the loop. */
bool request_add_input(struct request *request, const struct offered_input *input,
                       struct error *err);
bool request_choose_output(struct request *request, const char *name, struct error *err);

/* Chooses every output. `order` has the index of each. */
void request_choose_all(struct request *request, const size_t *order);

bool request_add_profile(struct request *request, struct error *err);

/* Fails if an input is missing or the queue is full, and then `done` is not called. */
bool request_submit(struct request *request, struct scheduler *scheduler, struct error *err);

/* Nobody waits for the result any more; `done` is still called. Safe on any thread, from
 * request_init until the request's memory is freed. */
void request_cancel(struct request *request);

/* Drops the model and the outputs; take a blob_ref to keep an output's data. The last reference
 * to a large model is slow to drop, so call this from `done` where that is possible. It may be
 * called again, and on a zeroed request. */
void request_release(struct request *request);

/* For the model's kind. */

/* Whether it has taps or a profile, which are of one request alone. */
bool request_is_observed(const struct request *request);

bool request_is_wanted(const struct request *request, struct error *err);

/* As inputs_prepare, with the memory counted. */
bool request_prepare_inputs(struct request *request, struct error *err);

/* Counts the request and calls `done`. Without `times`, it has failed with its `error`. */
void request_end(struct request *request, const struct run_times *times);

/* A step type's `drop`, for the request's own step. */
void request_drop(struct step *step, const struct error *why);

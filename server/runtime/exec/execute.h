/* Running a plan, segment by segment. */
#pragma once

#include "ops/ledger.h"
#include "runtime/exec/working_memory.h"
#include "runtime/plan/variant.h"
#include "runtime/program.h"

struct plan_run {
    const struct execution *execution;
    struct variant *variant;
    const struct planner *planner;
    struct working_memory *memory;
    struct team *team;
    /* Private. */
    struct ledger ledger;
};

bool run_plan(struct plan_run *run, struct error *err);

/* What follows is for loop.c, which runs a body as run_plan runs a model. */

/* A place in a chain of segments. It keeps its segment, in case the next iteration needs it too. */
struct chain_link {
    struct segment *segment;
    struct working_memory *memory;
    size_t arena_bytes;   /* that it has added to the ledger */
    size_t profile_entry; /* from profile_add_body */
};

/* The runs of one graph, which is the model's or a body. Zero all from `links` on. */
struct segment_chain {
    struct plan_run *run;
    struct graph *graph;
    struct working_memory *outer; /* of a body: the memory of the segment that has the loop */
    int64_t iteration;            /* of a body */
    double repeats;               /* the most times that it will run */

    /* A model has one link. Segments beyond the last link share that. */
    struct chain_link links[BODY_MEMORIES];
    struct ledger_heap heap;
    struct tensor *handed; /* from one segment to the next */
    size_t handed_capacity;
};

void segment_chain_free(struct segment_chain *chain);

/* Gives the first link the segment for these inputs. */
bool segment_chain_plan(struct segment_chain *chain, const struct tensor *inputs,
                        struct error *err);

/* Runs from that segment to the end. It releases the first `given` inputs as early as it can, after
 * a failure too. Each output gets a reference to its blob, unless it is an input that has none. */
bool segment_chain_run(struct segment_chain *chain, struct tensor *inputs, size_t given,
                       struct tensor *outputs, struct error *err);

/* The parts of segment_chain_run, for a caller that repeats one segment and binds its results
 * itself. */

/* Binds a link's memory to its segment and to the inputs. link_close releases what it then holds.
 */
bool link_open(struct segment_chain *chain, struct chain_link *link, const struct tensor *inputs,
               struct error *err);
void link_close(struct segment_chain *chain, struct chain_link *link);

/* One or more passes through the steps of an open link. */
struct step_progress {
    struct segment_chain *chain;
    struct chain_link *link;
    bool results_are_bound; /* the caller has given them their data */
    /* Private. */
    struct team *team;
    size_t at; /* the step that is running or has failed; otherwise their count */
};

/* Calls `work` with the progress, which must then call run_steps. A poll may jump out of both. */
bool run_with_team(struct step_progress *progress, bool (*work)(void *progress, struct error *err),
                   struct error *err);
bool run_steps(void *progress, struct error *err);

/* Gives each tensor that has no blob, other than a container, a copy of its values. */
bool own_tensors(struct plan_run *run, struct tensor *tensors, size_t count, struct error *err);

/* Releases their blobs. */
void release_blobs(struct tensor *tensors, size_t count);

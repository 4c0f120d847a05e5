/* The times of one run. Runs that have no profile read no clock. */
#pragma once

#include "runtime/plan/segment.h"

enum { PROFILE_THREADS = 256 };

/* When one thread worked on a workload's tiles. Times are by profile_now(). */
struct profile_span {
    int thread; /* 0 is the request's own; helpers count up in the order in which they joined */
    int64_t start, end;
};

struct profile_entry {
    const struct layer *layer; /* of the plan, which the profile keeps alive */
    int64_t start, end;
    const struct profile_span *helpers;
    size_t helper_count;
    /* How often it ran. Inside a loop all its runs add up to one entry, with no helpers. Those
     * entries fill the loop's time end to end, and the loop's own entry has what is left. */
    size_t runs;
};

/* When a step started, and how much of the run's time was already accounted for by then. */
struct profile_mark {
    int64_t time, accounted_ns;
};

/* A zeroed profile is ready for one run. */
struct profile {
    struct profile_entry *entries; /* in the order of the run; views are left out */
    size_t entry_count;
    int64_t start, end;
    int64_t planning_ns;       /* spent on plans that the cache did not have */
    _Atomic int64_t paused_ns; /* the caller adds the time spent paused for other runs */

    /* Private. */
    struct arena arena;
    struct segment **segments;
    size_t segment_count;
    /* Of the outermost loop that is running: its segments are the last `body_count`, and each step
     * of theirs has an entry here, whose `end` is its time so far. */
    struct profile_entry *repeated;
    size_t repeated_count, body_count;
    int64_t repeated_ns; /* over the whole run */
    struct team team, *real_team;
    _Atomic(void *) threads[PROFILE_THREADS]; /* each is known by its tile scratch */
    struct profile_span spans[PROFILE_THREADS];
};

/* A clock that stands still while the run is paused. */
int64_t profile_now(const struct profile *profile);

void profile_free(struct profile *profile);

/* For the executor. profile_begin returns the team that the workloads must use. */
struct team *profile_begin(struct profile *profile, struct team *team);
bool profile_add_segment(struct profile *profile, struct segment *segment, struct error *err);
struct profile_mark profile_mark(const struct profile *profile);
bool profile_add_step(struct profile *profile, const struct layer *layer, struct profile_mark start,
                      struct error *err);

/* The same inside a loop. Past a limit on a loop's segments, `first_entry` records nothing, and the
 * time counts as the loop's own. */
bool profile_add_body(struct profile *profile, struct segment *segment, size_t *first_entry,
                      struct error *err);
void profile_add_repeat(struct profile *profile, size_t first_entry, size_t step,
                        struct profile_mark start);

/* Iterates over the layers that ran, expanding fused chains. Initialise only `profile`. */
struct profile_walk {
    const struct profile *profile;
    const struct layer *layer;
    size_t entry, part; /* the next */
};

/* Moves `layer` on; false at the end. */
bool profile_walk_on(struct profile_walk *walk);

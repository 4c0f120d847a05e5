/* Worker threads. A worker takes a whole task, and idle workers help with the tiles of tasks that
 * are running. */
#pragma once

#include "base/error.h"
#include "ops/team.h"

struct task {
    /* Runs on a worker. The pool does not touch the task once this is called. */
    void (*run)(struct task *task, struct team *team);
    struct task *next; /* the pool's */
};

struct pool_options {
    int threads;
    const char *name; /* of the threads */
    bool background;  /* run at a lower priority */
    /* While tasks that have tiles end less than `linger_ns` apart, up to `most_lingering` idle
     * workers stay awake for that long after each. They yield their CPU to any other thread. */
    int64_t linger_ns;
    int most_lingering;
};

struct pool *pool_new(const struct pool_options *options, struct error *err);

/* Runs what is queued, then stops the workers. Accepts NULL. */
void pool_free(struct pool *pool);

/* Tasks start in the order of submission. Safe on any thread; never waits for a task. */
void pool_submit(struct pool *pool, struct task *task);

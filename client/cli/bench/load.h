/* Sends requests for a while, and counts what comes back. */
#pragma once

#include <inferd/client.h>

#include "cli/bench/histogram.h"

enum { STATUS_COUNT = INFERD_UNAUTHENTICATED + 1 };

struct load {
    struct inferd_client **clients;
    size_t client_count;
    const struct inferd_model *model;
    const struct inferd_tensor *inputs; /* sets of the model's inputs, which are used in turn */
    size_t set_count;
    struct inferd_execute_options options;

    size_t concurrency; /* with a rate, the most that may be in flight */
    double rate;        /* requests a second; 0 sends the next as soon as one is answered */
    bool poisson;
    double warmup_seconds, seconds;
};

/* Of the requests that were due after the warm-up. */
struct tally {
    double seconds;            /* that were measured, which an interruption cuts short */
    uint64_t answered;         /* successes within that time, whenever they were due */
    struct histogram latency;  /* of the successes, in nanoseconds from when each was due */
    uint64_t queue_ns, run_ns; /* their sums, as the daemon reports them */
    uint64_t failures[STATUS_COUNT];
    const char *messages[STATUS_COUNT]; /* the first of each status, warm-up included */
    uint64_t unsent;                    /* still held back by the concurrency at the end */
    enum inferd_status fatal;           /* not OK if it stopped because no request could succeed */
};

/* SIGINT ends it early. The tally must be zeroed. */
bool load_run(const struct load *load, struct tally *tally);

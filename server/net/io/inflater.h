/* Inflating a large message in the background. All of it is for the loop. */
#pragma once

#include "base/checkpoint.h"
#include "net/io/background.h"
#include "net/io/compression.h"

struct inflater {
    struct message message; /* replaced as by inflate_message */
    size_t limit;
    enum priority priority;
    /* Called once it has started and ended. It may free the inflater. */
    void (*done)(struct inflater *inflater);
    void *context;

    /* For `done` to read. */
    enum inflation outcome;
    struct error err;

    /* Private. */
    struct background_job job;
    atomic_bool cancelled;
    struct checkpoint checkpoint;
};

void inflater_start(struct background *background, uv_loop_t *loop, struct inflater *inflater);

/* True if it was still waiting, and then `done` is not called. Otherwise it soon fails. */
bool inflater_cancel(struct inflater *inflater);

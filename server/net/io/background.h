/* Work that is too slow for the loop and belongs to no model, on libuv's threads, the most urgent
 * first. All of it is for the loop. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>

#include "base/priority.h"
#include "net/io/libuv.h"

struct background_job {
    enum priority priority;
    void (*run)(struct background_job *job);  /* on another thread */
    void (*done)(struct background_job *job); /* then on the loop; it may free or restart the job */

    /* Private. */
    struct background *background;
    TAILQ_ENTRY(background_job) link;
    bool has_started;
    uv_work_t work;
};

/* The jobs of one loop. Zeroed, it is ready for use. */
struct background {
    TAILQ_HEAD(, background_job) waiting[PRIORITY_COUNT];
    int running;
};

void background_start(struct background *background, uv_loop_t *loop, struct background_job *job);

/* True if the job was still waiting, and then neither of its functions is called. */
bool background_withdraw(struct background_job *job);

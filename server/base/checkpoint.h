/* How a run learns that it should stop, and lets more urgent runs in.
 *
 * A run passes its checkpoint before each segment, and about once a millisecond in its workloads,
 * from checkpoint_poll. A workload allocates nothing and holds no lock, so one that is no longer
 * wanted is simply left where it stands, by longjmp. Other long work on a worker, such as planning
 * and decoding, must clean up after itself, and calls checkpoint_check instead. */
#pragma once

#include <setjmp.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/error.h"

struct checkpoint {
    /* May pause while more urgent requests run. Failing ends the run. */
    bool (*pass)(struct checkpoint *checkpoint, struct error *err);
};

/* `cancelled` may be NULL. `deadline` is by clock_now(), or 0 for none. */
bool check_wanted(const atomic_bool *cancelled, int64_t deadline, struct error *err);

/* While it lasts, a checkpoint is the calling thread's. Its fields are private. */
struct checkpoint_scope {
    struct checkpoint *checkpoint;
    struct checkpoint_scope *outer;
    int64_t next_pass; /* by clock_now(); 0 until the first look, so that short work needs none */

    /* Set by checkpoint_run. Without `exit`, polls do nothing. */
    jmp_buf *exit;
    struct error *err;
    void (*cleanup)(void *context);
    void *cleanup_context;
};

/* `checkpoint` may be NULL. Scopes nest. */
void checkpoint_enter(struct checkpoint_scope *scope, struct checkpoint *checkpoint);
void checkpoint_leave(struct checkpoint_scope *scope);

/* NULL if the thread has none. */
struct checkpoint *checkpoint_current(void);

/* Passes the thread's checkpoint, if it has one and that is due. It looks at the clock. Hold no
 * lock that another request might want. */
bool checkpoint_check(struct error *err);

/* Returns what `work` does, or false with the checkpoint's error if a poll inside it ended it.
 * With a NULL checkpoint, polls do nothing. Calls may nest. */
bool checkpoint_run(struct checkpoint *checkpoint, bool (*work)(void *context, struct error *err),
                    void *context, struct error *err);

/* Has `cleanup` called just before a poll leaves the current work, while its stack still stands.
 * There is one at a time, and NULL removes it. */
void checkpoint_set_cleanup(void (*cleanup)(void *context), void *context);

/* For checkpoint_poll. Under the default TLS model, each access would compile to a call. */
extern _Thread_local int64_t checkpoint_countdown __attribute__((tls_model("initial-exec")));
void checkpoint_look_at_clock(void);

/* Call it from every loop of a workload whose length the model or the request decides, at least
 * every few milliseconds. `work` is roughly the elements or operations since the last call; the
 * cost is a subtraction, and a look at the clock for every 16,384 of them.
 *
 * It may not return, so call it with no lock and no allocation, and never from inside a library
 * function such as qsort. */
static inline void checkpoint_poll(int64_t work)
{
    checkpoint_countdown -= work;
    if (__builtin_expect(checkpoint_countdown < 0, 0))
        checkpoint_look_at_clock();
}

/* For checkpoint_poll, after work whose length is not known: it always looks at the clock. */
#define UNKNOWN_WORK INT32_MAX

/* The scheduler's entry points: starting, stopping, submitting and withdrawing. */
#include <stdlib.h>
#include <string.h>

#include "base/affinity.h"
#include "base/checked.h"
#include "base/limit.h"
#include "serving/scheduler/internal.h"

enum { LONE_GAP_NS = 15 * 1000 }; /* steps that come closer together are a burst */

static bool check_length(const struct model_queue *owner, struct error *err)
{
    const size_t own = owner->scheduling->queue.max_length;
    const size_t limit = own ? MIN(own, limits.queue_length) : limits.queue_length;
    return owner->length < limit ||
           fail(err, ERR_UNAVAILABLE, "the queue of model \"%s\" is full, at %zu requests (%s)",
                owner->name, limit, limit == own ? "max_queue_size" : "--max-queue-length");
}

/* Waking a worker, and being woken by it, takes several times as long as the smallest steps. So on
 * an idle daemon such a step runs on the thread that submits it. A burst goes to the workers. */
static bool may_run_inline(struct scheduler *scheduler, const struct step *step)
{
    const bool is_lone = step->arrived - scheduler->last_arrival >= LONE_GAP_NS &&
                         scheduler->spare_count == scheduler->threads && scheduler->inline_scratch;
    scheduler->last_arrival = step->arrived;
    return is_lone && step->queue->length == 1 && queue_ready_at(step->queue) == 0 &&
           step->type->runs_inline && step->type->runs_inline(step);
}

bool scheduler_submit(struct scheduler *scheduler, struct step *step, enum priority priority,
                      struct error *err)
{
    struct model_queue *owner = step->owner ? step->owner : &scheduler->own_queue;
    /* Before the lock is taken, since making room counts the queues. */
    const struct stake stake = {priority, model_queue_bytes(owner, priority) + step->bytes};
    if (!step->is_admitted && !budget_admit_to_queue(stake, step->bytes, err))
        return false;
    pthread_mutex_lock(&scheduler->lock);
    if (!check_wanted(step->cancelled, 0, err) ||
        (step->owner && !step->is_admitted && !check_length(owner, err))) {
        pthread_mutex_unlock(&scheduler->lock);
        return false;
    }
    queues_add(&scheduler->queues, owner, priority, step);
    int64_t now = step->arrived;
    if (may_run_inline(scheduler, step)) {
        struct team team = {.scratch = scheduler->inline_scratch};
        struct time_slice slice = {
            .team = &team, .scheduler = scheduler, .queue = step->queue, .thread = ON_SUBMITTER};
        scheduler->inline_scratch = NULL;
        slice_begin(&slice, now);
        now = scheduler->last_arrival = slice_run(&slice);
        scheduler->inline_scratch = team.scratch;
    } else {
        watch_queue(scheduler, step->queue);
        set_alarm(scheduler, step->expires_at);
        if (scheduler->spare_count == 0)
            set_alarm(scheduler, now + CHECKPOINT_LATE_NS);
    }
    unlock_and_dispatch(scheduler, now);
    return true;
}

void scheduler_withdraw(struct scheduler *scheduler, struct step *step)
{
    pthread_mutex_lock(&scheduler->lock);
    if (step->queue) {
        drop_step(scheduler, step);
        set_alarm(scheduler, 0);
    }
    pthread_mutex_unlock(&scheduler->lock);
}

static bool start_threads(struct scheduler *scheduler, struct error *err)
{
    scheduler->inline_scratch = aligned_alloc(CACHE_LINE, TILE_SCRATCH_BYTES);
    if (!scheduler->inline_scratch)
        return fail_memory(err);
    const struct pool_options options = {
        .threads = scheduler->threads,
        .name = "inferd-worker",
        .linger_ns = limits.spin_ns,
        .most_lingering = (int)affinity_cpus() - 1, /* which leaves a CPU to the event loop */
    };
    scheduler->workers = pool_new(&options, err);
    if (!scheduler->workers)
        return false;
    const int status = pthread_create(&scheduler->timer, NULL, run_timer, scheduler);
    return status == 0 || fail(err, ERR_EXHAUSTED, "cannot start a thread: %s", strerror(status));
}

static void free_parts(struct scheduler *scheduler)
{
    pool_free(scheduler->workers);
    eviction_remove_holders(&scheduler->holders);
    free(scheduler->inline_scratch);
    free(scheduler);
}

struct scheduler *scheduler_new(int threads, struct error *err)
{
    static const struct scheduling defaults;
    struct scheduler *scheduler =
        malloc(sizeof *scheduler + (size_t)threads * sizeof(struct worker_slot));
    if (!scheduler)
        return fail_null_memory(err);
    *scheduler = (struct scheduler){
        .threads = threads,
        .holders = queue_holders,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .own_queue = {.scheduling = &defaults, .references = 1},
        .spare_count = threads,
        .timer_wake = PTHREAD_COND_INITIALIZER,
        .alarm = NEVER,
        .dropped = TAILQ_HEAD_INITIALIZER(scheduler->dropped),
        .slice_ended = PTHREAD_COND_INITIALIZER,
    };
    for (struct worker_slot *slot = scheduler->slots; slot < scheduler->slots + threads; slot++) {
        *slot = (struct worker_slot){{.run = run_worker_slot}, scheduler, scheduler->spare_slots};
        scheduler->spare_slots = slot;
    }
    eviction_add_holders(&scheduler->holders);
    if (start_threads(scheduler, err))
        return scheduler;
    free_parts(scheduler);
    return NULL;
}

void scheduler_free(struct scheduler *scheduler)
{
    if (!scheduler)
        return;
    pthread_mutex_lock(&scheduler->lock);
    scheduler->is_finishing = true;
    set_alarm(scheduler, 0);
    preempt_finish(scheduler);
    pthread_mutex_unlock(&scheduler->lock);
    pthread_join(scheduler->timer, NULL);
    free_parts(scheduler);
}

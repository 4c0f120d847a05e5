#include "runtime/exec/pool.h"

#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/affinity.h"
#include "base/checked.h"
#include "base/clock.h"

/* How long a helper looks for more tiles before it sleeps. Long enough to span the serial work
 * between two workloads, short enough not to hold a core that the event loop could use. */
enum { HELPER_SPIN_NS = 100 * 1000, SPINS_BEFORE_YIELD = 4096, BACKGROUND_NICENESS = 5 };

/* The tiles of one team_run. A thread may read the plain fields only while it holds a tile. */
struct tile_job {
    /* The unclaimed tiles: the first in the low half, the end in the high half. The owner takes
     * from the front and helpers from the back, so that each tends to get the same part of one
     * tensor after another, which is then in its cache. */
    _Atomic uint64_t unclaimed;
    atomic_size_t finished; /* by helpers */
    atomic_int owner_cpu;
    tile_fn *run;
    const void *context;
    atomic_bool abandoned;
    struct checkpoint checkpoint; /* of the helpers: it fails once the job is abandoned */
};

struct worker {
    alignas(CACHE_LINE) struct tile_job job;
    alignas(CACHE_LINE) struct team team;
    struct pool *pool;
    pthread_t thread;
    bool wants_help; /* the running task has spread tiles */
    bool lingers;
};

struct pool {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct task *head, *tail;
    /* Changed under the lock, and read without it. */
    atomic_bool stopping;
    atomic_int queued, sleeping;
    atomic_int tasks_wanting_help;
    atomic_int helping;   /* workers that are running others' tiles, or looking for some */
    atomic_int lingering; /* those of them that may stay awake between tasks */
    _Atomic int64_t last_end, linger_until; /* `last_end` is of a task that wanted help */
    struct pool_options options;
    int started;
    struct worker *workers;
};

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb"); /* on most cores `yield` takes no time */
#endif
}

static bool has_tiles(uint64_t range)
{
    return (uint32_t)range < range >> 32;
}

static bool claim_tile(struct tile_job *job, bool from_front, size_t *tile)
{
    uint64_t range = atomic_load(&job->unclaimed);
    while (has_tiles(range)) {
        uint64_t rest = from_front ? range + 1 : range - (UINT64_C(1) << 32);
        if (atomic_compare_exchange_weak(&job->unclaimed, &range, rest)) {
            *tile = from_front ? (uint32_t)range : rest >> 32;
            return true;
        }
    }
    return false;
}

static bool pass_unless_abandoned(struct checkpoint *checkpoint, struct error *err)
{
    return check_wanted(&CONTAINER_OF(checkpoint, struct tile_job, checkpoint)->abandoned, 0, err);
}

struct claimed_tile {
    const struct tile_job *job;
    size_t index;
    void *scratch;
};

static bool run_claimed_tile(void *context, struct error *err)
{
    (void)err;
    const struct claimed_tile *tile = context;
    tile->job->run(tile->job->context, tile->index, tile->scratch);
    return true;
}

static bool help_with_tile(struct tile_job *job, void *scratch)
{
    struct claimed_tile tile = {.job = job, .scratch = scratch};
    if (!claim_tile(job, false, &tile.index))
        return false;
    struct error ignored; /* the owner has the reason for abandoning the job */
    (void)checkpoint_run(&job->checkpoint, run_claimed_tile, &tile, &ignored);
    atomic_fetch_add_explicit(&job->finished, 1, memory_order_release);
    return true;
}

/* A job's tile count, and how many of the tiles its owner has claimed. */
struct share {
    struct tile_job *job;
    size_t tiles, own_tiles;
};

/* Call it once every tile is claimed, so that it waits for one tile's time at most. */
static void await_helpers(const struct share *share)
{
    const size_t theirs = share->tiles - share->own_tiles;
    for (size_t spins = 0;
         atomic_load_explicit(&share->job->finished, memory_order_acquire) < theirs; spins++) {
        if (spins < SPINS_BEFORE_YIELD) {
            relax();
        } else {
            sched_yield();
            checkpoint_poll(UNKNOWN_WORK);
        }
    }
}

/* Helpers read the owner's stack, so they must have left before it is unwound. */
static void abandon(void *context)
{
    struct share *share = context;
    const uint64_t range = atomic_exchange(&share->job->unclaimed, 0);
    share->tiles -= (size_t)(range >> 32) - (uint32_t)range;
    atomic_store(&share->job->abandoned, true);
    await_helpers(share);
    atomic_store(&share->job->abandoned, false);
}

static void wake_helpers(struct pool *pool, size_t wanted)
{
    size_t sleeping = (size_t)atomic_load(&pool->sleeping);
    if (sleeping == 0)
        return;
    /* A worker holds the lock from its last look for tiles until it waits. */
    pthread_mutex_lock(&pool->lock);
    pthread_mutex_unlock(&pool->lock);
    if (wanted >= sleeping)
        pthread_cond_broadcast(&pool->wake);
    else
        while (wanted--)
            pthread_cond_signal(&pool->wake);
}

static void spread(struct team *team, size_t tiles, tile_fn *run, const void *context)
{
    struct worker *owner = CONTAINER_OF(team, struct worker, team);
    struct tile_job *job = &owner->job;
    if (!owner->wants_help)
        atomic_fetch_add(&owner->pool->tasks_wanting_help, 1);
    owner->wants_help = true;
    if (tiles > UINT32_MAX || (team->is_brief && atomic_load(&owner->pool->helping) == 0)) {
        team_run(&(struct team){.scratch = team->scratch}, tiles, run, context);
        return;
    }

    job->run = run;
    job->context = context;
    atomic_store_explicit(&job->owner_cpu, sched_getcpu(), memory_order_relaxed);
    atomic_store_explicit(&job->finished, 0, memory_order_relaxed);
    atomic_store(&job->unclaimed, (uint64_t)tiles << 32 | 1); /* the first is the owner's */
    if (!team->is_brief)
        wake_helpers(owner->pool, tiles - 1);

    struct share share = {job, tiles, 0};
    checkpoint_set_cleanup(abandon, &share);
    size_t tile = 0;
    do {
        share.own_tiles++;
        run(context, tile, team->scratch);
        checkpoint_poll(UNKNOWN_WORK);
    } while (claim_tile(job, true, &tile));
    await_helpers(&share);
    checkpoint_set_cleanup(NULL, NULL);
}

/* A job with unclaimed tiles, or NULL. Helpers search from different indices, to spread out. */
static struct tile_job *find_job(struct worker *helper)
{
    struct pool *pool = helper->pool;
    int count = pool->options.threads;
    int self = (int)(helper - pool->workers);
    for (int step = 1; step < count; step++) {
        struct tile_job *job = &pool->workers[(self + step) % count].job;
        if (has_tiles(atomic_load(&job->unclaimed)))
            return job;
    }
    return NULL;
}

static bool may_linger(struct worker *helper, int64_t now)
{
    struct pool *pool = helper->pool;
    if (now >= atomic_load(&pool->linger_until) || atomic_load(&pool->stopping))
        return false;
    int count = atomic_load(&pool->lingering);
    while (!helper->lingers && count < pool->options.most_lingering)
        helper->lingers = atomic_compare_exchange_weak(&pool->lingering, &count, count + 1);
    return helper->lingers;
}

/* The only worker that lingers leaves a task to a sleeper, so that it can help from the start. */
static bool should_take_task(const struct worker *helper)
{
    const struct pool *pool = helper->pool;
    const int queued = atomic_load(&pool->queued);
    const bool stays = helper->lingers && atomic_load(&pool->helping) == 1;
    return queued > (stays ? atomic_load(&pool->sleeping) : 0);
}

static bool is_on_owners_cpu(const struct tile_job *job)
{
    return sched_getcpu() == atomic_load_explicit(&job->owner_cpu, memory_order_relaxed);
}

/* Runs others' tiles until none has come for a while. True if it ends because a task is queued. */
static bool help(struct worker *helper)
{
    struct pool *pool = helper->pool;
    int64_t idle_since = 0;
    /* Spinning on the owner's CPU would hold it up. A helper that sleeps is placed afresh. */
    bool shares_cpu = false;
    bool has_moved = false;
    atomic_fetch_add(&pool->helping, 1);
    bool sees_task;
    while (!(sees_task = should_take_task(helper))) {
        struct tile_job *job = find_job(helper);
        /* Linux can keep waking a helper on its owner's CPU while another is idle, most of all in a
         * virtual machine. The two would then only take turns. */
        if (job && !has_moved && is_on_owners_cpu(job)) {
            affinity_leave(sched_getcpu());
            has_moved = true;
        }
        if (job && help_with_tile(job, helper->team.scratch)) {
            idle_since = 0;
            shares_cpu = is_on_owners_cpu(job);
            continue;
        }
        const int64_t now = clock_now();
        idle_since = idle_since ? idle_since : now;
        if (atomic_load(&pool->tasks_wanting_help) > 0 && !shares_cpu &&
            now - idle_since <= HELPER_SPIN_NS)
            relax();
        else if (may_linger(helper, now))
            sched_yield();
        else
            break;
    }
    atomic_fetch_sub(&pool->helping, 1);
    if (helper->lingers)
        atomic_fetch_sub(&pool->lingering, 1);
    helper->lingers = false;
    return sees_task;
}

/* Takes a task if there is one. With `may_sleep`, it first waits for a task or a tile. False when
 * the pool has stopped. */
static bool take_task(struct worker *worker, bool may_sleep, struct task **task)
{
    struct pool *pool = worker->pool;
    pthread_mutex_lock(&pool->lock);
    if (may_sleep && !pool->head && !pool->stopping) {
        /* Count first: either the owner sees this sleeper, or this worker sees the tiles. */
        atomic_fetch_add(&pool->sleeping, 1);
        if (!find_job(worker))
            pthread_cond_wait(&pool->wake, &pool->lock);
        atomic_fetch_sub(&pool->sleeping, 1);
    }
    *task = pool->head;
    if (*task) {
        pool->head = (*task)->next;
        atomic_fetch_sub(&pool->queued, 1);
    }
    bool goes_on = *task || !pool->stopping;
    pthread_mutex_unlock(&pool->lock);
    return goes_on;
}

static void run_task(struct worker *worker, struct task *task)
{
    struct pool *pool = worker->pool;
    task->run(task, &worker->team);
    if (!worker->wants_help)
        return;
    const int64_t now = clock_now();
    const int64_t linger_ns = pool->options.linger_ns;
    if (now - atomic_exchange(&pool->last_end, now) < linger_ns)
        atomic_store(&pool->linger_until, now + MIN(linger_ns, INT64_MAX - now));
    atomic_fetch_sub(&pool->tasks_wanting_help, 1);
    worker->wants_help = false;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct pool *pool = worker->pool;
    pthread_setname_np(pthread_self(), pool->options.name);
    if (pool->options.background) /* on Linux, niceness belongs to the thread */
        setpriority(PRIO_PROCESS, (id_t)gettid(),
                    getpriority(PRIO_PROCESS, 0) + BACKGROUND_NICENESS);

    bool may_sleep = true;
    for (struct task *task; take_task(worker, may_sleep, &task);) {
        if (task)
            run_task(worker, task);
        may_sleep = !help(worker); /* one that loses the race for a task stays to help with it */
    }
    return NULL;
}

static bool start_workers(struct pool *pool, struct error *err)
{
    int count = pool->options.threads;
    pool->workers = aligned_alloc(CACHE_LINE, (size_t)count * sizeof *pool->workers);
    if (!pool->workers)
        return fail_memory(err);
    memset(pool->workers, 0, (size_t)count * sizeof *pool->workers);
    for (; pool->started < count; pool->started++) {
        struct worker *worker = &pool->workers[pool->started];
        worker->pool = pool;
        worker->job.checkpoint.pass = pass_unless_abandoned;
        worker->team.spread = count > 1 ? spread : NULL;
        worker->team.scratch = aligned_alloc(CACHE_LINE, TILE_SCRATCH_BYTES);
        if (!worker->team.scratch)
            return fail_memory(err);
        int status = pthread_create(&worker->thread, NULL, work, worker);
        if (status != 0) {
            free(worker->team.scratch);
            return fail(err, ERR_EXHAUSTED, "cannot start a thread: %s", strerror(status));
        }
    }
    return true;
}

struct pool *pool_new(const struct pool_options *options, struct error *err)
{
    assert(options->threads > 0);
    struct pool *pool = malloc(sizeof *pool);
    if (!pool)
        return fail_null_memory(err);
    *pool = (struct pool){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .wake = PTHREAD_COND_INITIALIZER,
        .options = *options,
    };
    if (start_workers(pool, err))
        return pool;
    pool_free(pool);
    return NULL;
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    for (int i = 0; i < pool->started; i++) {
        pthread_join(pool->workers[i].thread, NULL);
        free(pool->workers[i].team.scratch);
    }
    free(pool->workers);
    free(pool);
}

void pool_submit(struct pool *pool, struct task *task)
{
    task->next = NULL;
    pthread_mutex_lock(&pool->lock);
    *(pool->head ? &pool->tail->next : &pool->head) = task;
    pool->tail = task;
    const int queued = atomic_fetch_add(&pool->queued, 1) + 1;
    /* Enough workers are awake, and none is busy with a tile, for each task and for a helper. */
    const bool is_covered =
        queued < atomic_load(&pool->lingering) && atomic_load(&pool->tasks_wanting_help) == 0;
    pthread_mutex_unlock(&pool->lock);
    if (!is_covered)
        pthread_cond_signal(&pool->wake);
}

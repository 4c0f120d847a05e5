#include "net/io/background.h"

#include "base/checked.h"

/* A job starts while fewer than this many are running. libuv has four threads, started on first
 * use, so each higher priority has one that lower priorities cannot take. */
static const int most_running[PRIORITY_COUNT] = {4, 3, 2};

static void run(uv_work_t *work)
{
    struct background_job *job = CONTAINER_OF(work, struct background_job, work);
    job->run(job);
}

static void start_waiting(struct background *background, uv_loop_t *loop);

static void on_done(uv_work_t *work, int status)
{
    (void)status;
    struct background_job *job = CONTAINER_OF(work, struct background_job, work);
    job->background->running--;
    start_waiting(job->background, work->loop);
    job->done(job);
}

static void start_waiting(struct background *background, uv_loop_t *loop)
{
    for (enum priority priority = 0; priority < PRIORITY_COUNT; priority++) {
        while (background->running < most_running[priority] &&
               !TAILQ_EMPTY(&background->waiting[priority])) {
            struct background_job *job = TAILQ_FIRST(&background->waiting[priority]);
            TAILQ_REMOVE(&background->waiting[priority], job, link);
            job->has_started = true;
            background->running++;
            uv_queue_work(loop, &job->work, run, on_done);
        }
    }
}

void background_start(struct background *background, uv_loop_t *loop, struct background_job *job)
{
    job->background = background;
    job->has_started = false;
    if (TAILQ_EMPTY(&background->waiting[job->priority]))
        TAILQ_INIT(&background->waiting[job->priority]);
    TAILQ_INSERT_TAIL(&background->waiting[job->priority], job, link);
    start_waiting(background, loop);
}

bool background_withdraw(struct background_job *job)
{
    if (!job->has_started)
        TAILQ_REMOVE(&job->background->waiting[job->priority], job, link);
    return !job->has_started;
}

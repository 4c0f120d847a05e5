#include "unit/builder.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

#include "runtime/exec/pool.h"
#include "runtime/exec/sharing.h"

enum { THREADS = 4, TILES = 37, ROUNDS = 200 };

static struct pool *start(int threads)
{
    struct error err;
    struct pool *pool = pool_new(&(struct pool_options){.threads = threads, .name = "test"}, &err);
    ASSERT_OK(pool, &err);
    return pool;
}

struct counting {
    struct task task;
    int visits[TILES]; /* plain, so that ThreadSanitizer checks the pool's ordering */
};

static void count_tile(const void *context, size_t tile, void *scratch)
{
    *(size_t *)scratch = tile;
    ((struct counting *)context)->visits[*(size_t *)scratch]++;
}

static void count_rounds(struct task *task, struct team *team)
{
    for (int round = 0; round < ROUNDS; round++)
        team_run(team, TILES, count_tile, CONTAINER_OF(task, struct counting, task));
}

START_TEST(every_tile_of_every_task_runs_once)
{
    static struct counting tasks[2 * THREADS + 1];
    struct pool *pool = start(THREADS);
    for (size_t i = 0; i < COUNT_OF(tasks); i++) {
        tasks[i].task.run = count_rounds;
        pool_submit(pool, &tasks[i].task);
    }
    pool_free(pool);
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        for (int tile = 0; tile < TILES; tile++)
            ck_assert_int_eq(tasks[i].visits[tile], ROUNDS);
}
END_TEST

struct meeting {
    struct task task;
    atomic_int arrived;
    sem_t over;
};

/* Ends only once every worker is inside a tile. */
static void meet(const void *context, size_t tile, void *scratch)
{
    (void)tile, (void)scratch;
    struct meeting *meeting = (struct meeting *)context;
    meeting->arrived++;
    while (meeting->arrived < THREADS)
        sched_yield();
}

static void call_meeting(struct task *task, struct team *team)
{
    struct meeting *meeting = CONTAINER_OF(task, struct meeting, task);
    team_run(team, THREADS, meet, meeting);
    sem_post(&meeting->over);
}

START_TEST(idle_workers_help_a_lone_task)
{
    struct pool *pool = start(THREADS);
    struct meeting meeting = {.task.run = call_meeting};
    sem_init(&meeting.over, 0, 0);
    for (int round = 0; round < 20; round++) {
        meeting.arrived = 0;
        pool_submit(pool, &meeting.task);
        sem_wait(&meeting.over);
        ck_assert_int_eq(meeting.arrived, THREADS);
    }
    pool_free(pool);
}
END_TEST

struct brief_task {
    struct task task;
    pthread_t owner;
    atomic_bool was_helped;
    sem_t over;
};

static void note_helper(const void *context, size_t tile, void *scratch)
{
    (void)tile, (void)scratch;
    struct brief_task *brief = (struct brief_task *)context;
    if (!pthread_equal(pthread_self(), brief->owner))
        brief->was_helped = true;
    sched_yield();
}

static void run_brief(struct task *task, struct team *team)
{
    struct brief_task *brief = CONTAINER_OF(task, struct brief_task, task);
    brief->owner = pthread_self();
    team->is_brief = true;
    team_run(team, TILES, note_helper, brief);
    sem_post(&brief->over);
}

/* A brief task wakes nobody, so its help comes from a worker that lingers. That one would linger
 * for an hour, which must hold up neither the next task nor the end of the pool. */
START_TEST(a_lingering_worker_helps_a_brief_task)
{
    const struct pool_options options = {
        .threads = THREADS,
        .name = "test",
        .linger_ns = 3600 * INT64_C(1000000000),
        .most_lingering = _i,
    };
    struct error err;
    struct pool *pool = pool_new(&options, &err);
    ASSERT_OK(pool, &err);
    struct brief_task brief = {.task.run = run_brief};
    sem_init(&brief.over, 0, 0);
    for (int round = 0; round < 10; round++) {
        for (brief.was_helped = false; !brief.was_helped;) {
            pool_submit(pool, &brief.task);
            sem_wait(&brief.over);
        }
    }
    pool_free(pool);
}
END_TEST

struct blocker {
    struct task task;
    sem_t started, released;
    struct counting counting;
};

static void block(struct task *task, struct team *team)
{
    (void)team;
    struct blocker *blocker = CONTAINER_OF(task, struct blocker, task);
    sem_post(&blocker->started);
    sem_wait(&blocker->released);
}

static void count_and_release(struct task *task, struct team *team)
{
    count_rounds(task, team);
    sem_post(&CONTAINER_OF(task, struct blocker, counting.task)->released);
}

START_TEST(a_task_does_not_wait_for_busy_workers)
{
    struct pool *pool = start(2);
    struct blocker blocker = {.task.run = block, .counting.task.run = count_and_release};
    sem_init(&blocker.started, 0, 0);
    sem_init(&blocker.released, 0, 0);
    pool_submit(pool, &blocker.task);
    sem_wait(&blocker.started);
    pool_submit(pool, &blocker.counting.task);
    pool_free(pool);
    ck_assert_int_eq(blocker.counting.visits[TILES - 1], ROUNDS);
}
END_TEST

/* Returns how many runs of a period took help. One in five is held up, whichever way it goes. */
static int run_period(struct sharing *sharing, int64_t helped_ns, int64_t alone_ns)
{
    int helped = 0;
    for (int run = 0; run < SHARING_PERIOD; run++) {
        const bool takes_help = sharing_takes_help(sharing);
        sharing_record(sharing, (takes_help ? helped_ns : alone_ns) + (run % 5 ? 0 : 1000000));
        helped += takes_help;
    }
    return helped;
}

START_TEST(a_brief_plan_goes_the_way_that_has_lately_been_faster)
{
    struct sharing sharing = {0};
    ck_assert_int_eq(run_period(&sharing, 700, 1000), SHARING_PERIOD - SHARING_TRIALS);
    ck_assert_int_eq(run_period(&sharing, 1300, 1000), SHARING_TRIALS);
    ck_assert_int_eq(run_period(&sharing, 1010, 1000), SHARING_PERIOD - SHARING_TRIALS);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, every_tile_of_every_task_runs_once);
    tcase_add_test(tests, idle_workers_help_a_lone_task);
    tcase_add_loop_test(tests, a_lingering_worker_helps_a_brief_task, 1, THREADS);
    tcase_add_test(tests, a_task_does_not_wait_for_busy_workers);
    tcase_add_test(tests, a_brief_plan_goes_the_way_that_has_lately_been_faster);
}

#include "api/job.h"

#include "api/exchange.h"

static void run(struct task *task, struct team *team)
{
    struct job *job = CONTAINER_OF(task, struct job, task);
    struct call *call = job->call;
    const struct job_type *type = call->method->detail;
    job->draft.arena = &job->decoder.arena;
    job->context = (struct trial_context){team, &call->cancelled, call->deadline};
    struct error err;
    struct reply *reply = check_still_wanted(call, &err) ? type->answer(job, &err) : NULL;
    decoder_free(&job->decoder);
    call_end(call, reply, &err);
}

static struct task *task_for(struct call *call)
{
    struct job *job = call->state;
    job->call = call;
    job->task.run = run;
    return &job->task;
}

void job_on_worker(struct call *call)
{
    registry_submit_run(registry_of(call), task_for(call));
}

void job_on_loader(struct call *call)
{
    registry_submit_change(registry_of(call), task_for(call));
}

void job_on_searcher(struct call *call)
{
    registry_submit_search(registry_of(call), task_for(call));
}

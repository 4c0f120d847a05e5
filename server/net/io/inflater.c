#include "net/io/inflater.h"

#include "base/budget.h"
#include "base/checked.h"

static bool pass_unless_cancelled(struct checkpoint *checkpoint, struct error *err)
{
    return check_wanted(&CONTAINER_OF(checkpoint, struct inflater, checkpoint)->cancelled, 0, err);
}

static void inflate_in_background(struct background_job *job)
{
    struct inflater *inflater = CONTAINER_OF(job, struct inflater, job);
    struct claimant claimant = {inflater->priority, inflater->message.size};
    struct checkpoint_scope scope;
    budget_set_claimant(&claimant);
    checkpoint_enter(&scope, &inflater->checkpoint);
    inflater->outcome = inflate_message(&inflater->message, inflater->limit, &inflater->err);
    checkpoint_leave(&scope);
    budget_set_claimant(NULL);
}

static void on_inflated(struct background_job *job)
{
    struct inflater *inflater = CONTAINER_OF(job, struct inflater, job);
    inflater->done(inflater);
}

void inflater_start(struct background *background, uv_loop_t *loop, struct inflater *inflater)
{
    inflater->checkpoint.pass = pass_unless_cancelled;
    inflater->job = (struct background_job){inflater->priority, inflate_in_background, on_inflated};
    background_start(background, loop, &inflater->job);
}

bool inflater_cancel(struct inflater *inflater)
{
    atomic_store(&inflater->cancelled, true);
    return background_withdraw(&inflater->job);
}

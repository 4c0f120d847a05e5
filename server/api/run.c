#include "api/run.h"

#include "api/exchange.h"
#include "base/budget.h"
#include "base/checked.h"
#include "models/scheduler.h"

static const struct run_codec *codec_of(const struct run *run)
{
    return run->call->method->detail;
}

/* A request that is not known to be for a served model takes no place, and is decoded anyway. */
static bool reserve_place(struct run *run, struct error *err)
{
    struct registry *registry = registry_of(run->call);
    struct model_choice choice = codec_of(run)->peek(run, span_of(&run->call->request));
    struct model *model =
        choice.name ? registry_find(registry, choice.name, choice.version, err) : NULL;
    if (model && !scheduler_reserve_place(registry_scheduler(registry), model, err)) {
        model_unref(model);
        return false;
    }
    run->expected = model;
    return true;
}

static void free_place(struct run *run)
{
    if (!run->expected)
        return;
    scheduler_free_place(registry_scheduler(registry_of(run->call)), run->expected);
    model_unref(run->expected);
    run->expected = NULL;
}

static void end(struct run *run, struct reply *reply, struct error *err)
{
    free_place(run);
    if (!reply && codec_of(run)->write_failure)
        reply =
            codec_of(run)->write_failure(run, &(struct draft){.arena = &run->decoder.arena}, err);
    inference_release(&run->inference);
    decoder_free(&run->decoder);
    budget_release(run->charged);
    call_end(run->call, reply, err);
}

static void on_done(struct inference *inference)
{
    struct run *run = CONTAINER_OF(inference, struct run, inference);
    struct draft draft = {.arena = &run->decoder.arena};
    struct reply *reply = NULL;
    struct error err;
    if (inference->error.code == ERR_NONE)
        reply = codec_of(run)->write(run, &draft, &err);
    else
        err = inference->error;
    end(run, reply, &err);
}

bool run_choose_model(struct run *run, const char *name, const char *version, struct error *err)
{
    struct model *model = registry_find(registry_of(run->call), name, version, err);
    if (!model || !inference_init(&run->inference, model, err))
        return false;
    run->inference.deadline = run->call->deadline;
    run->inference.done = on_done;
    /* This may be a worker. Either run_cancel sees the flag, or the check sees the cancellation. */
    atomic_store(&run->has_inference, true);
    return check_still_wanted(run->call, err);
}

static bool charge(struct run *run, size_t size, struct error *err)
{
    if (!budget_take(size, err))
        return false;
    run->charged += size;
    return true;
}

void *run_allocate(struct run *run, size_t size, struct error *err)
{
    if (!charge(run, size, err))
        return NULL;
    void *memory = arena_alloc(&run->decoder.arena, size);
    if (!memory)
        error_set(err, ERR_EXHAUSTED, "out of memory");
    return memory;
}

void run_cancel(struct call *call)
{
    struct run *run = call->state;
    if (atomic_load(&run->has_inference)) {
        inference_cancel(&run->inference);
    } else if (run->decoding.run && registry_withdraw_run(registry_of(call), &run->decoding)) {
        struct error err;
        error_set(&err, ERR_CANCELLED, "the call was cancelled");
        if (run->expected)
            statistics_add_failure(run->expected->statistics, FAILURE_CANCELLED, 0);
        end(run, NULL, &err);
    }
}

static bool read_request(struct run *run, struct error *err)
{
    if (!codec_of(run)->read(run, span_of(&run->call->request), err))
        return false;
    /* A message can decode to many times its size, and waits in the queue like that. */
    size_t held = arena_size(&run->decoder.arena) + arena_size(&run->inference.arena);
    for (size_t i = 0; i < run->decoder.blob_count; i++)
        held += run->decoder.blobs[i]->size;
    if (!charge(run, held - run->charged, err))
        return false;
    free_place(run);
    return true;
}

static void start(struct run *run)
{
    struct call *call = run->call;
    struct error err;
    if (!check_still_wanted(call, &err) || !read_request(run, &err) ||
        !inference_submit(&run->inference, registry_of(call), &err))
        end(run, NULL, &err);
}

static void start_on_worker(struct task *task, struct team *team)
{
    (void)team;
    start(CONTAINER_OF(task, struct run, decoding));
}

void run_handle(struct call *call)
{
    struct run *run = call->state;
    run->call = call;
    if (codec_of(run)->is_light(call)) {
        start(run);
        return;
    }
    struct error err;
    if (!reserve_place(run, &err)) {
        end(run, NULL, &err);
        return;
    }
    run->decoding.run = start_on_worker;
    registry_submit_run(registry_of(call), &run->decoding);
}

#include "models/inference.h"

#include "base/clock.h"

bool inference_init(struct inference *inference, struct model *model, struct error *err)
{
    *inference = (struct inference){.model = model};
    const struct program_info *info = program_info(model->program);
    struct arena *arena = &inference->arena;
    inference->inputs = arena_array(arena, info->input_count, sizeof *inference->inputs);
    inference->results = arena_array(arena, info->output_count, sizeof *inference->results);
    inference->outputs = arena_array(arena, info->output_count, sizeof *inference->outputs);
    inference->chosen = arena_array(arena, info->output_count, sizeof *inference->chosen);
    return (inference->inputs && inference->results && inference->outputs && inference->chosen) ||
           fail_memory(err);
}

bool inference_add_input(struct inference *inference, const struct offered_input *input,
                         struct error *err)
{
    return inputs_add(inference->model, inference->inputs, input, err);
}

bool inference_choose_output(struct inference *inference, const char *name, struct error *err)
{
    const struct program_info *info = program_info(inference->model->program);
    size_t index;
    if (!port_find(info->outputs, info->output_count, "output", name, &index, err))
        return false;
    for (size_t i = 0; i < inference->output_count; i++)
        if (inference->chosen[i] == index)
            return fail(err, ERR_INVALID, "output \"%s\" is asked for twice", name);
    inference->chosen[inference->output_count++] = index;
    return true;
}

bool inference_add_profile(struct inference *inference, struct error *err)
{
    inference->profile = arena_alloc(&inference->arena, sizeof *inference->profile);
    return inference->profile || fail_memory(err);
}

static bool compute(struct inference *inference, struct team *team, struct error *err)
{
    struct program *program = inference->model->program;
    struct execution execution = {
        .inputs = inference->inputs,
        .outputs = inference->results,
        .cancelled = &inference->cancelled,
        .deadline = inference->deadline,
        .taps = inference->taps,
        .sink = inference->tap_log.sink.take ? &inference->tap_log.sink : NULL,
        .profile = inference->profile,
    };
    if (!inputs_prepare(inference->model, inference->inputs, &inference->arena, err) ||
        !program_run(program, &execution, team, err))
        return false;
    tap_log_sort_by_id(&inference->tap_log);
    for (size_t i = 0; i < inference->output_count; i++) {
        size_t index = inference->chosen[i];
        inference->outputs[i] = (struct named_tensor){program_info(program)->outputs[index].name,
                                                      inference->results[index]};
    }
    return true;
}

static void run(struct task *task, struct team *team)
{
    struct inference *inference = CONTAINER_OF(task, struct inference, task);
    int64_t start = clock_now();
    inference->queue_ns = start - inference->submitted_at;
    /* Planning may leave a message behind even when it succeeds. */
    if (compute(inference, team, &inference->error))
        inference->error.code = ERR_NONE;
    else
        inference->output_count = 0;
    inference->run_ns = clock_now() - start;
    inference->done(inference);
}

bool inference_submit(struct inference *inference, struct registry *registry, struct error *err)
{
    if (!inputs_complete(inference->model, inference->inputs, err))
        return false;
    if (inference->output_count == 0)
        for (; inference->output_count < program_info(inference->model->program)->output_count;
             inference->output_count++)
            inference->chosen[inference->output_count] = inference->output_count;
    inference->task.run = run;
    inference->submitted_at = clock_now();
    registry_submit_run(registry, &inference->task);
    return true;
}

void inference_cancel(struct inference *inference)
{
    atomic_store(&inference->cancelled, true);
}

void inference_release(struct inference *inference)
{
    if (!inference->model)
        return;
    size_t count = inference->results ? program_info(inference->model->program)->output_count : 0;
    for (size_t i = 0; i < count; i++)
        blob_unref(inference->results[i].blob);
    tap_log_free(&inference->tap_log);
    if (inference->profile)
        profile_free(inference->profile);
    arena_free(&inference->arena);
    model_unref(inference->model);
    inference->model = NULL;
    inference->outputs = NULL;
    inference->output_count = 0;
}

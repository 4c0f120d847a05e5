#include "serving/request.h"

#include <inttypes.h>
#include <string.h>

#include "base/budget.h"
#include "base/clock.h"
#include "serving/signatures.h"

static bool allocate_tensors(struct request *request, struct error *err)
{
    const struct ports *ports = &request->model->ports;
    struct arena *arena = &request->arena;
    request->inputs = arena_array(arena, ports->input_count, sizeof *request->inputs);
    request->wires = arena_array(arena, ports->input_count, sizeof *request->wires);
    request->results = arena_array(arena, ports->output_count, sizeof *request->results);
    request->outputs = arena_array(arena, ports->output_count, sizeof *request->outputs);
    request->chosen = arena_array(arena, ports->output_count, sizeof *request->chosen);
    return (request->inputs && request->wires && request->results && request->outputs &&
            request->chosen) ||
           fail_memory(err);
}

bool request_init(struct request *request, struct model *model, struct error *err)
{
    *request = (struct request){.model = model, .kind = model->kind, .began = clock_now()};
    return allocate_tensors(request, err);
}

bool request_choose_signature(struct request *request, const char *key, struct error *err)
{
    struct model *registered = request->model;
    struct model *chosen = signature_for_request(registered, key, err);
    if (!chosen || chosen == registered)
        return chosen != NULL;
    request->model = model_ref(chosen);
    model_unref(registered);
    return allocate_tensors(request, err);
}

/* `port` may be NULL. */
static bool is_alias(const struct port *port, const char *name)
{
    return port && port->alias && strcmp(port->alias, name) == 0;
}

bool request_add_input(struct request *request, const struct offered_input *input,
                       struct error *err)
{
    const struct model *model = request->model;
    request->uses_aliases |= is_alias(map_get(&model->inputs_by_name, input->name), input->name);
    return inputs_add(model, request->inputs, request->wires, input, err);
}

bool request_choose_output(struct request *request, const char *name, struct error *err)
{
    size_t index;
    if (!output_find(request->model, name, &index, err))
        return false;
    if (!request->is_chosen)
        request->is_chosen =
            arena_array(&request->arena, request->model->ports.output_count, sizeof(bool));
    if (!request->is_chosen)
        return fail_memory(err);
    if (request->is_chosen[index])
        return fail(err, ERR_INVALID, "output \"%s\" is asked for twice", name);
    request->is_chosen[index] = true;
    const struct port *port = &request->model->ports.outputs[index];
    request->outputs[request->output_count].name = is_alias(port, name) ? port->alias : port->name;
    request->chosen[request->output_count++] = index;
    return true;
}

void request_choose_all(struct request *request, const size_t *order)
{
    request->output_count = request->model->ports.output_count;
    for (size_t i = 0; i < request->output_count; i++)
        request->chosen[i] = order[i];
}

bool request_add_profile(struct request *request, struct error *err)
{
    request->profile = arena_alloc(&request->arena, sizeof *request->profile);
    return request->profile || fail_memory(err);
}

/* Where the config has a max_batch_size, the first dimension of every input is the batch. */
static bool check_batch_size(const struct request *request, struct error *err)
{
    const struct model *model = request->model;
    const struct ports *ports = &model->ports;
    const int64_t most = model->scheduling.max_rows;
    const struct shape *first = NULL;
    const char *first_name = NULL;
    for (size_t i = 0; most && i < ports->input_count; i++) {
        const struct shape *shape = &request->inputs[i].shape;
        const struct tensor *fallback = model->input_views[i].fallback;
        if (shape->rank == 0 || (fallback && fallback->data == request->inputs[i].data))
            continue;
        if (shape->dims[0] > most)
            return fail(err, ERR_INVALID,
                        "the request has a batch of %" PRId64 ", but the max_batch_size of model "
                        "\"%s\" is %" PRId64,
                        shape->dims[0], model->name, most);
        if (first && shape->dims[0] != first->dims[0])
            return fail(err, ERR_INVALID,
                        "input \"%s\" has a batch of %" PRId64 " and input \"%s\" one of %" PRId64
                        ", but model \"%s\" has a max_batch_size, so they must be equal",
                        first_name, first->dims[0], ports->inputs[i].name, shape->dims[0],
                        model->name);
        first = shape;
        first_name = ports->inputs[i].name;
    }
    return true;
}

bool request_is_observed(const struct request *request)
{
    return request->taps || request->profile || request->model->options.debug;
}

/* As in Triton, a request can shorten the model's timeout but not lengthen it. */
static int64_t queue_timeout(const struct request *request)
{
    const struct queue_policy *policy = &request->model->scheduling.queue;
    int64_t own = policy->allow_timeout_override ? request->queue_timeout_ns : 0;
    bool shorter = own > 0 && (policy->timeout_ns == 0 || own < policy->timeout_ns);
    return shorter ? own : policy->timeout_ns;
}

static enum failure failure_of(const struct request *request, enum error_code code)
{
    if (code == ERR_CANCELLED || code == ERR_DEADLINE)
        return FAILURE_CANCELLED;
    if (request->is_rejected)
        return FAILURE_REJECTED;
    return atomic_load(&request->scheduler) ? FAILURE_BACKEND : FAILURE_OTHER;
}

static void count_failure(struct request *request, enum error_code code)
{
    statistics_add_failure(request->model->statistics, failure_of(request, code),
                           clock_now() - request->began);
    request->counted = true;
}

bool request_submit(struct request *request, struct scheduler *scheduler, struct error *err)
{
    const struct model *model = request->model;
    if (!inputs_complete(model, request->inputs, err) || !check_batch_size(request, err))
        return false;
    if (request->output_count == 0)
        for (; request->output_count < model->ports.output_count; request->output_count++)
            request->chosen[request->output_count] = request->output_count;
    for (size_t i = 0; i < model->ports.input_count; i++) {
        request->input_bytes += tensor_bytes(&request->inputs[i]);
        request->string_bytes += request->wires[i].size;
    }

    struct step *step = &request->step;
    *step = (struct step){
        .type = &model->kind->step,
        .owner = model->queue,
        .cancelled = &request->cancelled,
        .is_admitted = request->admitted_at != 0,
        .bytes = request->held_bytes,
        .arrived = clock_now(),
    };
    const int64_t timeout = queue_timeout(request);
    const int64_t waiting_since = step->is_admitted ? request->admitted_at : step->arrived;
    if (!timeout || !checked_add(waiting_since, timeout, &step->expires_at))
        step->expires_at = NEVER;

    /* Either request_cancel sees the scheduler, or the scheduler sees the cancellation. */
    atomic_store(&request->scheduler, scheduler);
    if (request->kind->submit(request, scheduler, err))
        return true;
    request->is_rejected = true;
    count_failure(request, err->code);
    return false;
}

void request_cancel(struct request *request)
{
    atomic_store(&request->cancelled, true);
    struct scheduler *scheduler = atomic_load(&request->scheduler);
    if (scheduler)
        request->kind->cancel(request, scheduler);
}

bool request_is_wanted(const struct request *request, struct error *err)
{
    return check_wanted(&request->cancelled, request->deadline, err);
}

bool request_prepare_inputs(struct request *request, struct error *err)
{
    const size_t copied = inputs_prepared_bytes(request->model, request->inputs);
    if (copied > 0 && !budget_take(copied, err))
        return false;
    request->charged += copied;
    return inputs_prepare(request->model, request->inputs, request->wires, &request->arena, err);
}

static void succeed(struct request *request, const struct run_times *times)
{
    const struct port *ports = request->model->ports.outputs;
    for (size_t i = 0; i < request->output_count; i++) {
        const struct port *port = &ports[request->chosen[i]];
        struct named_tensor *output = &request->outputs[i];
        if (!output->name)
            output->name = request->uses_aliases && port->alias ? port->alias : port->name;
        output->tensor = request->results[request->chosen[i]];
    }
    tap_log_sort_by_id(&request->tap_log);
    request->error.code = ERR_NONE; /* planning may leave a message behind */
    request->run_ns = times->input_ns + times->infer_ns + times->output_ns;
    statistics_add_success(request->model->statistics, clock_now() - request->began,
                           request->queue_ns, times);
    request->counted = true;
}

void request_end(struct request *request, const struct run_times *times)
{
    if (times) {
        succeed(request, times);
    } else {
        request->output_count = 0;
        count_failure(request, request->error.code);
    }
    request->done(request);
}

void request_drop(struct step *step, const struct error *why)
{
    struct request *request = CONTAINER_OF(step, struct request, step);
    request->error = *why;
    request->is_rejected = true;
    request_end(request, NULL);
}

void request_release(struct request *request)
{
    if (!request->model)
        return;
    if (!request->counted)
        count_failure(request, ERR_INVALID);
    size_t count = request->results ? request->model->ports.output_count : 0;
    for (size_t i = 0; i < count; i++)
        blob_unref(request->results[i].blob);
    tap_log_free(&request->tap_log);
    if (request->profile)
        profile_free(request->profile);
    request->profile = NULL;
    arena_free(&request->arena);
    budget_release(request->charged);
    model_unref(request->model);
    request->model = NULL;
    request->outputs = NULL;
    request->output_count = 0;
}

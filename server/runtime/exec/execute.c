#include "runtime/exec/execute.h"

#include <stdlib.h>

#include "base/budget.h"
#include "base/limit.h"
#include "ops/polled.h"
#include "runtime/exec/profile.h"

static bool may_go_on(const struct execution *execution, struct error *err)
{
    return !execution->checkpoint || execution->checkpoint->pass(execution->checkpoint, err);
}

static bool check_limit(const struct plan_run *run, size_t more, struct error *err)
{
    if (more <= limits.request_bytes - run->arena_bytes - run->result_bytes - run->heap.bytes)
        return true;
    return fail(err, ERR_EXHAUSTED,
                "with %zu more bytes the request would pass the limit of %zu MiB of working "
                "memory (--max-request-memory)",
                more, limits.request_bytes >> 20);
}

static bool admit_to_heap(struct heap *heap, size_t bytes, struct error *err)
{
    return check_limit(CONTAINER_OF(heap, struct plan_run, heap), bytes, err) &&
           budget_take(bytes, err);
}

/* The result counts against the memory limits until no segment needs it. With `is_clone`, it has
 * data already, which is copied. */
static bool allocate_result(struct plan_run *run, struct tensor *result, bool is_clone,
                            struct error *err)
{
    struct working_memory *memory = run->memory;
    if (memory->result_count == memory->result_capacity) {
        const size_t capacity = 2 * memory->result_capacity + 1;
        struct blob **larger = reallocarray(memory->results, capacity, sizeof(struct blob *));
        if (!larger)
            return fail_memory(err);
        memory->results = larger;
        memory->result_capacity = capacity;
    }
    const size_t bytes = is_clone ? tensor_clone_bytes(result) : tensor_bytes(result);
    if (!check_limit(run, bytes, err) || !budget_take(bytes, err))
        return wrap(err, "a result of shape %s", shape_text(&result->shape).chars);
    if (!(is_clone ? tensor_clone(result, result, err) : tensor_allocate(result, err))) {
        budget_release(bytes);
        return false;
    }
    memory->results[memory->result_count++] = blob_ref(result->blob);
    run->result_bytes += bytes;
    return true;
}

/* Frees the results to which the list has the last reference. */
static void free_spent_results(struct plan_run *run)
{
    struct working_memory *memory = run->memory;
    size_t kept = 0;
    for (size_t i = 0; i < memory->result_count; i++) {
        struct blob *result = memory->results[i];
        if (atomic_load_explicit(&result->references, memory_order_relaxed) > 1) {
            memory->results[kept++] = result;
            continue;
        }
        const size_t bytes = result->size;
        blob_unref(result);
        run->result_bytes -= bytes;
        budget_release(bytes);
    }
    memory->result_count = kept;
}

static bool allocate_results(struct plan_run *run, const struct segment *segment, struct node *n,
                             struct error *err)
{
    if ((n->op->flags & OP_SHAPED_BY_DATA) && !node_infer(n, err))
        return false;
    for (int i = 0; i < n->output_count; i++) {
        struct tensor *out = n->out[i];
        if (segment->values[out - run->memory->values].storage == STORAGE_HEAP &&
            !allocate_result(run, out, false, err))
            return false;
    }
    return true;
}

/* A sink allocates, so no poll may jump out of it. */
static bool send_tap(const struct execution *execution, const struct tap *tap,
                     const struct tensor *tensor, struct error *err)
{
    struct checkpoint_scope scope;
    checkpoint_enter(&scope, execution->checkpoint);
    const bool ok = execution->sink->take(execution->sink, tap, tensor, err);
    checkpoint_leave(&scope);
    return ok;
}

static bool run_step(struct plan_run *run, const struct segment *segment, size_t at,
                     struct error *err)
{
    const struct segment_step *step = &segment->steps[at];
    const struct execution *execution = run->execution;
    struct descriptor *descriptor = &run->memory->descriptors[at];
    struct node *n = &descriptor->node;
    if (!step->workload.run) {
        n->out[0]->data = n->in[0]->data;
        if (!execution->sink || !step->layer->tap)
            return true;
        return send_tap(execution, step->layer->tap, n->in[0], err) && may_go_on(execution, err);
    }
    const int64_t start = execution->profile ? profile_now(execution->profile) : 0;
    if (step->has_results && !allocate_results(run, segment, n, err))
        return false;
    if (!step->workload.run(step->workload.state, descriptor, err))
        return false;
    return !execution->profile || profile_add_step(execution->profile, step->layer, start, err);
}

struct progress {
    struct plan_run *run;
    const struct segment *segment;
    struct team *team;
    size_t at; /* the step that is running, or that failed */
};

/* A poll may jump out of this. All that it allocates belongs to the working memory. */
static bool run_steps(void *context, struct error *err)
{
    struct progress *progress = context;
    struct plan_run *run = progress->run;
    const struct segment *segment = progress->segment;
    for (size_t at = 0; at < segment->step_count; at++) {
        progress->at = at;
        run->memory->descriptors[at].team = progress->team;
        run->memory->descriptors[at].heap = &run->heap;
        working_memory_expose(run->memory, segment, at, true);
        if (!run_step(run, segment, at, err))
            return false;
        checkpoint_poll(segment->steps[at].work);
        working_memory_expose(run->memory, segment, at, false);
    }
    return true;
}

/* A brief segment takes help only from workers that are awake, and only while that is faster. */
static bool run_steps_with_team(struct plan_run *run, const struct segment *segment,
                                struct error *err)
{
    struct sharing *sharing = &run->memory->sharing;
    const bool may_choose = segment->is_brief && run->team->spread && !run->execution->profile;
    const bool is_timed = may_choose && sharing_is_trial(sharing);
    struct team alone = {.scratch = run->team->scratch};
    struct team *team = may_choose && !sharing_takes_help(sharing) ? &alone : run->team;
    struct progress progress = {run, segment, team, 0};

    const int64_t start = is_timed ? clock_now() : 0;
    team->is_brief = segment->is_brief;
    const bool ok = checkpoint_run(run->execution->checkpoint, run_steps, &progress, err);
    team->is_brief = false;
    if (!ok) {
        working_memory_expose(run->memory, segment, progress.at, false);
        return layer_blame(segment->steps[progress.at].layer, err);
    }
    if (may_choose)
        sharing_record(sharing, is_timed ? clock_now() - start : 0);
    return true;
}

/* Each result gets a reference to the blob that holds it. One that is just the caller's own input
 * has none. */
static void take_results(const struct working_memory *memory, const struct segment *segment,
                         struct tensor *results)
{
    for (size_t i = 0; i < segment->graph->output_count; i++) {
        size_t index = segment->output_values[i];
        size_t root = segment->values[index].root;
        bool is_constant = segment->values[root].storage == STORAGE_CONSTANT;
        results[i] = memory->values[index];
        results[i].blob =
            blob_ref(is_constant ? segment->values[root].tensor.blob : memory->values[root].blob);
    }
}

/* Strings lie in the heap, the inputs and the segment's constants, none of which a result keeps. */
static bool own_strings(struct plan_run *run, struct tensor *results, size_t count,
                        struct error *err)
{
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        struct blob *pointers = results[i].blob;
        if (results[i].type != DT_STRING)
            continue;
        ok = allocate_result(run, &results[i], true, err);
        blob_unref(ok ? pointers : NULL);
    }
    for (size_t i = 0; !ok && i < count; i++) {
        blob_unref(results[i].blob);
        results[i].blob = NULL;
    }
    return ok;
}

static bool run_segment(struct plan_run *run, const struct segment *segment,
                        const struct tensor *inputs, struct tensor *results, struct error *err)
{
    struct working_memory *memory = run->memory;
    /* The arena only grows, so the largest of the run's segments counts. */
    const size_t growth = segment->arena_bytes - MIN(run->arena_bytes, segment->arena_bytes);
    /* A run that can never fit must not evict others on its way to finding that out. */
    const size_t counted = MIN(segment->arena_bytes, memory->arena ? memory->arena->size : 0);
    if (!check_limit(run, growth, err) ||
        !budget_check_alone(segment->arena_bytes - counted + segment->result_bytes, err) ||
        !working_memory_bind(memory, segment, err))
        return false;
    run->arena_bytes += growth;
    for (size_t i = 0; i < segment->graph->input_count; i++) {
        struct tensor *value = &memory->values[segment->input_values[i]];
        value->data = inputs[i].data;
        value->blob = blob_ref(inputs[i].blob);
    }
    bool ok = run_steps_with_team(run, segment, err);
    if (ok) {
        take_results(memory, segment, results);
        ok = own_strings(run, results, segment->graph->output_count, err);
    }
    if (run->heap.bytes > 0)
        budget_release(heap_clear(&run->heap));
    for (size_t i = 0; i < segment->value_count; i++) {
        blob_unref(memory->values[i].blob);
        memory->values[i].blob = NULL;
    }
    return ok;
}

static struct segment *next_segment(const struct plan_run *run, struct graph *source,
                                    const struct tensor *inputs, struct error *err)
{
    struct profile *profile = run->execution->profile;
    int64_t start = profile ? profile_now(profile) : 0;
    bool planned;
    struct segment *segment =
        variant_segment(run->variant, run->planner, source, inputs, &planned, err);
    if (!segment || !profile)
        return segment;
    profile->planning_ns += planned ? profile_now(profile) - start : 0;
    if (profile_add_segment(profile, segment, err))
        return segment;
    segment_unref(segment);
    return NULL;
}

/* A segment that has run, and the tensors that it hands to the next. */
struct handover {
    struct segment *segment;
    struct tensor *tensors;
};

static void handover_free(struct handover *handover)
{
    for (size_t i = 0; handover->tensors && i < handover->segment->graph->output_count; i++)
        blob_unref(handover->tensors[i].blob);
    free(handover->tensors);
    segment_unref(handover->segment);
}

static bool run_next(struct plan_run *run, const struct handover *previous, struct handover *next,
                     struct error *err)
{
    const struct tensor *inputs = previous->tensors ? previous->tensors : run->execution->inputs;
    struct graph *source = previous->segment ? previous->segment->rest : run->variant->graph;
    next->segment = next_segment(run, source, inputs, err);
    if (!next->segment)
        return false;
    if (!next->segment->rest)
        return run_segment(run, next->segment, inputs, run->execution->outputs, err);
    next->tensors = calloc(next->segment->graph->output_count + 1, sizeof *next->tensors);
    return next->tensors ? run_segment(run, next->segment, inputs, next->tensors, err)
                         : fail_memory(err);
}

struct copying {
    void *to;
    const void *from;
    size_t bytes;
};

static bool copy_bytes(void *context, struct error *err)
{
    (void)err;
    const struct copying *copying = context;
    polled_copy(copying->to, copying->from, copying->bytes);
    return true;
}

/* An output that is one of the inputs must still outlive the request. */
static bool own_outputs(struct plan_run *run, struct error *err)
{
    struct tensor *outputs = run->execution->outputs;
    const size_t count = run->variant->graph->output_count;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        if (outputs[i].blob)
            continue;
        const void *input = outputs[i].data;
        ok = allocate_result(run, &outputs[i], false, err) &&
             checkpoint_run(run->execution->checkpoint, copy_bytes,
                            &(struct copying){outputs[i].data, input, tensor_bytes(&outputs[i])},
                            err);
    }
    for (size_t i = 0; !ok && i < count; i++) {
        blob_unref(outputs[i].blob);
        outputs[i].blob = NULL;
    }
    return ok;
}

bool run_plan(struct plan_run *run, struct error *err)
{
    run->heap = (struct heap){.admit = admit_to_heap};
    struct handover previous = {0};
    bool ok;
    do {
        free_spent_results(run);
        struct handover next = {0};
        ok = may_go_on(run->execution, err) && run_next(run, &previous, &next, err);
        handover_free(&previous);
        previous = next;
    } while (ok && previous.segment->rest);
    handover_free(&previous);
    free_spent_results(run);
    ok = ok && own_outputs(run, err);
    free_spent_results(run);

    /* What is left are the outputs. */
    while (run->memory->result_count > 0)
        blob_unref(run->memory->results[--run->memory->result_count]);
    if (run->execution->charged)
        *run->execution->charged += run->result_bytes;
    else
        budget_release(run->result_bytes);
    return ok;
}

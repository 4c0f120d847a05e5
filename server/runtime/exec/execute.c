#include "runtime/exec/execute.h"

#include <stdlib.h>

#include "base/budget.h"
#include "ops/flow/container.h"
#include "runtime/exec/loop.h"
#include "runtime/exec/profile.h"

static bool may_go_on(const struct execution *execution, struct error *err)
{
    return !execution->checkpoint || execution->checkpoint->pass(execution->checkpoint, err);
}

void release_blobs(struct tensor *tensors, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        blob_unref(tensors[i].blob);
        tensors[i].blob = NULL;
    }
}

/* A container's workload allocates for itself. */
static bool allocate_results(const struct step_progress *progress, struct node *n,
                             struct error *err)
{
    const struct chain_link *link = progress->link;
    if ((n->op->flags & OP_SHAPED_BY_DATA) && !node_infer(n, err))
        return false;
    for (int i = 0; i < n->output_count; i++) {
        struct tensor *out = n->out[i];
        if (link->segment->values[out - link->memory->values].storage == STORAGE_HEAP &&
            !tensor_is_container(out) && !ledger_allocate(&progress->chain->run->ledger, out, err))
            return false;
    }
    return true;
}

/* A sink allocates, so no poll may jump out of it. */
static bool send_tap(const struct segment_chain *chain, struct tap tap, const struct tensor *tensor,
                     struct error *err)
{
    const struct execution *execution = chain->run->execution;
    tap.is_in_loop = chain->outer != NULL;
    tap.iteration = chain->iteration;
    struct checkpoint_scope scope;
    checkpoint_enter(&scope, execution->checkpoint);
    const bool ok = execution->sink->take(execution->sink, &tap, tensor, err);
    checkpoint_leave(&scope);
    return ok && may_go_on(execution, err);
}

static bool run_workload(const struct step_progress *progress, const struct segment_step *step,
                         struct descriptor *descriptor, struct error *err)
{
    if (step->has_results && !progress->results_are_bound) {
        if (descriptor->node.op == &op_loop)
            return run_loop(progress->chain->run, progress->link->memory, step->layer, descriptor,
                            err);
        if (!allocate_results(progress, &descriptor->node, err))
            return false;
    }
    return step->workload.run(step->workload.state, descriptor, err);
}

static bool run_profiled(const struct step_progress *progress, const struct segment_step *step,
                         struct descriptor *descriptor, struct error *err)
{
    struct profile *profile = progress->chain->run->execution->profile;
    const struct profile_mark start = profile_mark(profile);
    if (!run_workload(progress, step, descriptor, err))
        return false;
    if (!progress->chain->outer)
        return profile_add_step(profile, step->layer, start, err);
    profile_add_repeat(profile, progress->link->profile_entry, progress->at, start);
    return true;
}

/* A poll may jump out of this. All that it allocates belongs to the working memory. */
bool run_steps(void *context, struct error *err)
{
    struct step_progress *progress = context;
    const struct execution *execution = progress->chain->run->execution;
    const struct segment *segment = progress->link->segment;
    const struct working_memory *memory = progress->link->memory;
    for (size_t at = 0; at < segment->step_count; at++) {
        const struct segment_step *step = &segment->steps[at];
        struct descriptor *descriptor = &memory->descriptors[at];
        const struct node *n = &descriptor->node;
        progress->at = at;
        descriptor->team = progress->team;
        descriptor->heap = &progress->chain->heap.heap;
        working_memory_expose(memory, segment, at, true);
        bool ok;
        if (!step->workload.run) {
            n->out[0]->data = n->in[0]->data;
            ok = !execution->sink || !step->layer->tap ||
                 send_tap(progress->chain, *step->layer->tap, n->in[0], err);
        } else if (execution->profile) {
            ok = run_profiled(progress, step, descriptor, err);
        } else {
            ok = run_workload(progress, step, descriptor, err);
        }
        if (!ok)
            return false;
        checkpoint_poll(step->work);
        working_memory_expose(memory, segment, at, false);
    }
    progress->at = segment->step_count;
    return true;
}

/* Brief work takes help only from workers that are awake, and only while that is faster. */
bool run_with_team(struct step_progress *progress, bool (*work)(void *progress, struct error *err),
                   struct error *err)
{
    const struct plan_run *run = progress->chain->run;
    const struct segment *segment = progress->link->segment;
    struct sharing *sharing = &progress->link->memory->sharing;
    const bool is_brief = segment_is_brief(segment, progress->chain->repeats);
    const bool may_choose = is_brief && run->team->spread && !run->execution->profile;
    const bool is_timed = may_choose && sharing_is_trial(sharing);
    struct team alone = {.scratch = run->team->scratch};
    struct team *team = may_choose && !sharing_takes_help(sharing) ? &alone : run->team;
    progress->team = team;
    progress->at = segment->step_count;

    const int64_t start = is_timed ? clock_now() : 0;
    team->is_brief = is_brief;
    const bool ok = checkpoint_run(run->execution->checkpoint, work, progress, err);
    team->is_brief = false;
    progress->team = NULL;
    if (!ok && progress->at < segment->step_count) {
        working_memory_expose(progress->link->memory, segment, progress->at, false);
        return layer_blame(segment->steps[progress->at].layer, err);
    }
    if (ok && may_choose)
        sharing_record(sharing, is_timed ? clock_now() - start : 0);
    return ok;
}

/* Gives a link the segment of `source` for these inputs. */
static bool link_plan(struct segment_chain *chain, struct chain_link *link, struct graph *source,
                      const struct tensor *inputs, struct error *err)
{
    if (link->segment && segment_matches(link->segment, source, inputs))
        return true;
    const struct plan_run *run = chain->run;
    struct profile *profile = run->execution->profile;
    const int64_t start = profile ? profile_now(profile) : 0;
    bool planned;
    struct segment *segment =
        variant_segment(run->variant, run->planner, source, inputs, &planned, err);
    if (!segment)
        return false;
    segment_unref(link->segment);
    link->segment = segment;
    if (!profile)
        return true;
    profile->planning_ns += planned ? profile_now(profile) - start : 0;
    return chain->outer ? profile_add_body(profile, segment, &link->profile_entry, err)
                        : profile_add_segment(profile, segment, err);
}

bool segment_chain_plan(struct segment_chain *chain, const struct tensor *inputs, struct error *err)
{
    return link_plan(chain, chain->links, chain->graph, inputs, err);
}

bool link_open(struct segment_chain *chain, struct chain_link *link, const struct tensor *inputs,
               struct error *err)
{
    struct plan_run *run = chain->run;
    const struct segment *segment = link->segment;
    if (!link->memory)
        link->memory =
            chain->outer ? working_memory_inner(chain->outer, link - chain->links) : run->memory;
    struct working_memory *memory = link->memory;
    if (!memory)
        return fail_memory(err);

    /* The arena only grows, so the largest of the link's segments counts. */
    const size_t growth = segment->arena_bytes - MIN(link->arena_bytes, segment->arena_bytes);
    /* A run that can never fit must not evict others on its way to finding that out. */
    const size_t counted = MIN(segment->arena_bytes, memory->arena ? memory->arena->size : 0);
    if (!ledger_check(&run->ledger, growth, err) ||
        !budget_check_alone(segment->arena_bytes - counted + segment->result_bytes, err) ||
        !working_memory_bind(memory, segment, err))
        return false;
    link->arena_bytes += growth;
    run->ledger.arena_bytes += growth;
    chain->heap = ledger_heap(&run->ledger);
    for (size_t i = 0; i < segment->graph->input_count; i++) {
        struct tensor *value = &memory->values[segment->input_values[i]];
        value->data = inputs[i].data;
        value->blob = blob_ref(inputs[i].blob);
    }
    return true;
}

void link_close(struct segment_chain *chain, struct chain_link *link)
{
    ledger_heap_clear(&chain->heap);
    release_blobs(link->memory->values, link->segment->value_count);
}

/* Each result gets a reference to the blob that holds it, if any does. */
static bool take_results(struct segment_chain *chain, const struct chain_link *link,
                         struct tensor *results, struct error *err)
{
    const struct segment *segment = link->segment;
    const struct tensor *values = link->memory->values;
    for (size_t i = 0; i < segment->graph->output_count; i++) {
        const size_t index = segment->output_values[i];
        const size_t root = segment->values[index].root;
        const bool is_constant = segment->values[root].storage == STORAGE_CONSTANT;
        results[i] = values[index];
        results[i].blob =
            blob_ref(is_constant ? segment->values[root].tensor.blob : values[root].blob);
        /* Strings lie in the heap, the inputs and the constants, none of which a result keeps. */
        if (results[i].type == DT_STRING && !ledger_own(&chain->run->ledger, &results[i], err)) {
            release_blobs(results, i + 1);
            return false;
        }
    }
    return true;
}

static bool reserve_handed(struct segment_chain *chain, size_t count, struct error *err)
{
    if (count < chain->handed_capacity)
        return true;
    struct tensor *larger = reallocarray(chain->handed, count + 1, sizeof *larger);
    if (!larger)
        return fail_memory(err);
    chain->handed = larger;
    chain->handed_capacity = count + 1;
    return true;
}

/* Runs an open link. Unless it is the last, its results go to chain->handed. */
static bool run_link(struct segment_chain *chain, struct chain_link *link, struct tensor *outputs,
                     struct error *err)
{
    const struct segment *segment = link->segment;
    const bool ok = (!segment->rest || reserve_handed(chain, segment->graph->output_count, err)) &&
                    run_with_team(&(struct step_progress){chain, link}, run_steps, err) &&
                    take_results(chain, link, segment->rest ? chain->handed : outputs, err);
    link_close(chain, link);
    return ok;
}

bool segment_chain_run(struct segment_chain *chain, struct tensor *inputs, size_t given,
                       struct tensor *outputs, struct error *err)
{
    struct chain_link *link = chain->links;
    const struct chain_link *last = chain->outer ? link + BODY_MEMORIES - 1 : link;
    for (;;) {
        const bool is_open = link_open(chain, link, inputs, err);
        release_blobs(inputs, given);
        if (!is_open || !run_link(chain, link, outputs, err))
            return false;
        struct graph *rest = link->segment->rest;
        if (!rest)
            return true;
        inputs = chain->handed;
        given = rest->input_count;
        link += link < last;
        /* A loop passes the checkpoint between its iterations. */
        if ((!chain->outer && !may_go_on(chain->run->execution, err)) ||
            !link_plan(chain, link, rest, inputs, err)) {
            release_blobs(inputs, given);
            return false;
        }
    }
}

void segment_chain_free(struct segment_chain *chain)
{
    for (size_t i = 0; i < BODY_MEMORIES && chain->links[i].segment; i++) {
        segment_unref(chain->links[i].segment);
        chain->run->ledger.arena_bytes -= chain->links[i].arena_bytes;
    }
    free(chain->handed);
}

struct owning {
    struct ledger *ledger;
    struct tensor *tensor;
};

static bool own_tensor(void *context, struct error *err)
{
    const struct owning *owning = context;
    return ledger_own(owning->ledger, owning->tensor, err);
}

bool own_tensors(struct plan_run *run, struct tensor *tensors, size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (!tensors[i].blob && !tensor_is_container(&tensors[i]) &&
            !checkpoint_run(run->execution->checkpoint, own_tensor,
                            &(struct owning){&run->ledger, &tensors[i]}, err))
            return false;
    return true;
}

bool run_plan(struct plan_run *run, struct error *err)
{
    const struct execution *execution = run->execution;
    struct segment_chain chain = {run, run->variant->graph, .repeats = 1};
    const size_t count = chain.graph->output_count;
    bool ok =
        may_go_on(execution, err) && segment_chain_plan(&chain, execution->inputs, err) &&
        segment_chain_run(&chain, (struct tensor *)execution->inputs, 0, execution->outputs, err);
    /* An output that is one of the inputs must still outlive the request. */
    if (ok && !own_tensors(run, execution->outputs, count, err)) {
        release_blobs(execution->outputs, count);
        ok = false;
    }
    segment_chain_free(&chain);

    /* All that is left in the ledger are the outputs. */
    for (size_t i = 0; ok && i < count; i++)
        ledger_detach(execution->outputs[i].blob);
    if (execution->charged)
        *execution->charged += run->ledger.taken_bytes;
    else
        budget_release(run->ledger.taken_bytes);
    return ok;
}

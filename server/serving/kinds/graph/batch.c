#include "serving/kinds/graph/batch.h"

#include <string.h>

#include "base/budget.h"
#include "base/clock.h"
#include "serving/kinds/graph/split.h"

/* Unless the config asks for more, a batch's tensors stay about this small. Past it they fall out
 * of the caches, which costs more than reading the weights once saves. */
#define WORTHWHILE_BYTES ((size_t)16 << 20)

struct batch {
    struct time_slice *slice;
    struct program *program;
    struct checkpoint checkpoint;
    struct steps members;
    int64_t rows;
    uint64_t signature; /* that each plan must have */

    struct arena arena;
    struct tensor *inputs, *results; /* joined */
    size_t charged;                  /* to the budget */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `member` */
#define FOR_EACH_MEMBER(member, batch)                                                             \
    for (struct request * (member) = member_of(TAILQ_FIRST(&(batch)->members)); (member);          \
         (member) = member_of(TAILQ_NEXT(&(member)->step, link)))
/* NOLINTEND(bugprone-macro-parentheses) */

static struct request *member_of(struct step *step)
{
    return step ? CONTAINER_OF(step, struct request, step) : NULL;
}

/* Whether two requests to one model differ in shape by no more than their rows. */
static bool fits(const struct step *first, const struct step *other)
{
    const struct request *a = CONTAINER_OF(first, struct request, step);
    const struct request *b = CONTAINER_OF(other, struct request, step);
    for (size_t i = 0; i < program_info(a->model->program)->input_count; i++) {
        struct shape shape = b->inputs[i].shape;
        shape.dims[0] = a->step.rows;
        if (!shape_equal(&a->inputs[i].shape, &shape))
            return false;
    }
    return true;
}

/* A run goes on while any of its requests is wanted. */
static bool is_wanted(const void *context, struct error *err)
{
    const struct batch *batch = context;
    FOR_EACH_MEMBER (member, batch)
        if (request_is_wanted(member, err))
            return true;
    return false;
}

static bool pass_checkpoint(struct checkpoint *checkpoint, struct error *err)
{
    struct batch *batch = CONTAINER_OF(checkpoint, struct batch, checkpoint);
    struct profile *profile = member_of(TAILQ_FIRST(&batch->members))->profile;
    const int64_t interrupted_before = batch->slice->interrupted_ns;
    const bool goes_on = slice_pass(batch->slice, is_wanted, batch, err);
    if (profile)
        profile->paused_ns += batch->slice->interrupted_ns - interrupted_before;
    return goes_on;
}

/* The time, not counting what this slice has spent paused for more urgent steps. */
static int64_t own_time(const struct time_slice *slice)
{
    return clock_now() - slice->interrupted_ns;
}

/* Makes a batch of one. */
static void batch_init(struct batch *batch, struct time_slice *slice, struct request *first)
{
    *batch = (struct batch){
        .slice = slice,
        .program = first->model->program,
        .checkpoint = {pass_checkpoint},
        .members = TAILQ_HEAD_INITIALIZER(batch->members),
    };
    TAILQ_INSERT_TAIL(&batch->members, &first->step, link);
}

/* The request's `done` writes the reply, which can be slow enough to need a checkpoint too. */
static void end_member(struct time_slice *slice, struct request *member,
                       const struct run_times *times)
{
    struct batch alone;
    batch_init(&alone, slice, member);
    struct checkpoint_scope scope;
    checkpoint_enter(&scope, &alone.checkpoint);
    request_end(member, times);
    checkpoint_leave(&scope);
}

static bool wait_for_memory(struct time_slice *slice, struct request *request)
{
    const size_t held = slice->claimant.bytes;
    request->wanted_bytes = slice->claimant.wanted - MIN(held, slice->claimant.wanted);
    return slice_wait_for_memory(slice, &request->step);
}

/* For a retry after a lack of memory: checks that there is room before repeating any work. */
static bool has_memory_now(struct request *request)
{
    if (request->wanted_bytes == 0)
        return true;
    if (!budget_take(request->wanted_bytes, &request->error))
        return false;
    budget_release(request->wanted_bytes);
    return true;
}

static void run_alone(struct time_slice *slice, struct request *request)
{
    struct batch batch;
    batch_init(&batch, slice, request);
    struct model *model = request->model;
    struct execution execution = {
        .inputs = request->inputs,
        .outputs = request->results,
        .checkpoint = &batch.checkpoint,
        .taps = request->taps,
        .sink = request->tap_log.sink.take ? &request->tap_log.sink : NULL,
        .profile = request->profile,
        .charged = &request->charged,
    };
    slice->claimant.lacked = 0;
    int64_t start = own_time(slice);
    bool ok = has_memory_now(request) && request_prepare_inputs(request, &request->error);
    int64_t prepared = own_time(slice);
    if (ok &&
        !split_run(model->program, &execution, request->step.rows, slice->team, &request->error)) {
        program_blame_input(model->program, &execution, &request->error);
        ok = false;
    }
    struct run_times times = {prepared - start, own_time(slice) - prepared};
    if (ok)
        statistics_add_run(model->statistics, request->counted_rows, &times);
    /* A second run would add to the taps and the profile of the first. */
    else if (!request_is_observed(request) && wait_for_memory(slice, request))
        return;
    end_member(slice, request, ok ? &times : NULL);
}

/* How many rows a batch that `first` leads may have. Sets the signature. */
static int64_t rows_allowed(struct batch *batch, const struct request *first)
{
    const struct scheduling *scheduling = &first->model->scheduling;
    int64_t most = most_batch_rows(scheduling);
    struct plan_facts facts;
    struct error ignored; /* the run reports any error */
    if (!program_plan(batch->program, first->inputs, &facts, &ignored) || !facts.row_signature)
        return 0;
    batch->signature = facts.row_signature;
    if (scheduling->batching == BATCHING_DECLARED)
        return most;
    size_t row_bytes =
        (facts.memory_bytes + first->input_bytes + first->string_bytes) / (size_t)first->step.rows;
    return MIN(most, (int64_t)(WORTHWHILE_BYTES / MAX(row_bytes, 1)));
}

static bool is_proven(const struct batch *batch, const struct tensor *inputs, struct error *err)
{
    struct plan_facts facts;
    return program_plan(batch->program, inputs, &facts, err) &&
           facts.row_signature == batch->signature;
}

static bool charge(struct batch *batch, size_t bytes, struct error *err)
{
    if (!budget_take(bytes, err))
        return false;
    batch->charged += bytes;
    return true;
}

static bool admit_members(struct batch *batch, struct error *err)
{
    int64_t proven_rows = TAILQ_FIRST(&batch->members)->rows;
    size_t bytes = 0;
    FOR_EACH_MEMBER (member, batch) {
        if (!request_prepare_inputs(member, err) ||
            (member->step.rows != proven_rows && !is_proven(batch, member->inputs, err)))
            return false;
        proven_rows = member->step.rows;
        batch->rows += member->step.rows;
        bytes += member->input_bytes;
    }
    return charge(batch, bytes, err);
}

static bool join_input(struct batch *batch, size_t index, struct error *err)
{
    struct tensor *joined = &batch->inputs[index];
    *joined = member_of(TAILQ_FIRST(&batch->members))->inputs[index];
    struct shape *shape = &joined->shape;
    shape->dims[0] = batch->rows;
    if (!shape_make(shape, shape->dims, (size_t)shape->rank, err) || !tensor_allocate(joined, err))
        return false;
    char *next = joined->data;
    FOR_EACH_MEMBER (member, batch)
        next = mempcpy(next, member->inputs[index].data, tensor_bytes(&member->inputs[index]));
    return true;
}

static bool join_inputs(struct batch *batch, struct error *err)
{
    const struct program_info *info = program_info(batch->program);
    batch->inputs =
        arena_array(&batch->arena, info->input_count + info->output_count, sizeof(struct tensor));
    if (!batch->inputs)
        return fail_memory(err);
    batch->results = batch->inputs + info->input_count;
    for (size_t i = 0; i < info->input_count; i++)
        if (!join_input(batch, i, err))
            return false;
    return is_proven(batch, batch->inputs, err);
}

static bool results_have_rows(const struct batch *batch)
{
    for (size_t i = 0; i < program_info(batch->program)->output_count; i++)
        if (batch->results[i].shape.rank == 0 || batch->results[i].shape.dims[0] != batch->rows)
            return false;
    return true;
}

/* Charges the budget for the members' copies of the results. */
static bool charge_results(struct batch *batch, struct error *err)
{
    size_t bytes = 0;
    for (size_t i = 0; i < program_info(batch->program)->output_count; i++)
        bytes += tensor_clone_bytes(&batch->results[i]);
    return charge(batch, bytes, err);
}

/* Copies a member's rows out of the results, so that a slow reader holds only its own. */
static bool hand_out(const struct batch *batch, struct request *member, int64_t first_row)
{
    for (size_t i = 0; i < member->output_count; i++) {
        const struct tensor *joined = &batch->results[member->chosen[i]];
        struct tensor rows = *joined;
        rows.shape.dims[0] = member->step.rows;
        rows.data =
            (char *)joined->data + tensor_bytes(joined) / (size_t)batch->rows * (size_t)first_row;
        if (!tensor_clone(&member->results[member->chosen[i]], &rows, &member->error))
            return false;
    }
    return true;
}

static struct request *take_member(struct batch *batch)
{
    struct step *step = TAILQ_FIRST(&batch->members);
    if (step)
        TAILQ_REMOVE(&batch->members, step, link);
    return member_of(step);
}

static bool run_joined(struct batch *batch, struct run_times *times)
{
    struct error err;
    int64_t start = own_time(batch->slice);
    if (!admit_members(batch, &err) || !join_inputs(batch, &err))
        return false;
    int64_t joined = own_time(batch->slice);
    struct execution execution = {
        .inputs = batch->inputs,
        .outputs = batch->results,
        .checkpoint = &batch->checkpoint,
        .charged = &batch->charged,
    };
    if (!split_run(batch->program, &execution, batch->rows, batch->slice->team, &err) ||
        !results_have_rows(batch) || !charge_results(batch, &err))
        return false;
    int64_t computed = own_time(batch->slice);
    int64_t row = 0;
    FOR_EACH_MEMBER (member, batch) {
        member->error.code = ERR_NONE; /* it may have lacked memory in an earlier time slice */
        (void)hand_out(batch, member, row);
        row += member->step.rows;
    }
    *times =
        (struct run_times){joined - start, computed - joined, own_time(batch->slice) - computed};
    return true;
}

static void release(struct batch *batch)
{
    const struct program_info *info = program_info(batch->program);
    for (size_t i = 0; batch->inputs && i < info->input_count + info->output_count; i++)
        blob_unref(batch->inputs[i].blob);
    if (batch->charged > 0)
        budget_release(batch->charged);
    arena_free(&batch->arena);
}

void batch_run(struct step *step, struct time_slice *slice)
{
    struct request *first = member_of(step);
    /* The requests' own references may be the last, and go when they end. */
    struct model *model = model_ref(first->model);
    struct batch batch;
    batch_init(&batch, slice, first);
    const int64_t now = clock_now();
    struct checkpoint_scope scope; /* for planning */
    checkpoint_enter(&scope, &batch.checkpoint);
    if (slice->has_others && step->rows > 0)
        slice_take_members(slice, fits, rows_allowed(&batch, first) - step->rows, &batch.members);
    FOR_EACH_MEMBER (member, &batch)
        member->queue_ns = MAX(now - member->step.arrived, 0);
    struct run_times times;
    const bool has_run = TAILQ_NEXT(step, link) && run_joined(&batch, &times);
    checkpoint_leave(&scope);

    if (has_run)
        statistics_add_run(model->statistics, batch.rows, &times);
    for (struct request *member; has_run && (member = take_member(&batch));)
        end_member(slice, member, member->error.code == ERR_NONE ? &times : NULL);
    release(&batch);
    /* After a failure each runs alone, so that an error reaches only the request that caused it. */
    for (struct request *member; (member = take_member(&batch));)
        run_alone(slice, member);
    model_unref(model);
}

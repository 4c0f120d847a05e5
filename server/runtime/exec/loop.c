#include "runtime/exec/loop.h"

#include <inttypes.h>
#include <stdlib.h>

#include "ops/flow/container.h"
#include "ops/movement/operands.h"
#include "runtime/exec/loop_state.h"

/* A stack of unknown height starts at about this size, and doubles. */
enum { FIRST_STACK_BYTES = 16 << 10 };

bool fail_too_many_iterations(struct error *err)
{
    return fail(err, ERR_EXHAUSTED,
                "the request's loops take more than %zu iterations (--max-loop-iterations)",
                limits.loop_iterations);
}

bool stack_expect(struct loop *loop, int index, const struct shape *slice, struct error *err)
{
    struct stack *stack = &loop->stacks[index];
    if (loop->chain.iteration > 0)
        return shape_equal(slice, &stack->slice) ||
               fail(err, ERR_INVALID,
                    "scan output \"%.200s\" has shape %s, but had %s in the iterations before",
                    loop->layer->outputs[loop->carried_count + index].name, shape_text(slice).chars,
                    shape_text(&stack->slice).chars);
    stack->slice = *slice;
    stack->slice_bytes = dtype_bytes(stack->whole->type, shape_count(slice));
    return true;
}

bool stack_reserve(struct loop *loop, struct stack *stack, int64_t slices, struct error *err)
{
    const int64_t least = (int64_t)(FIRST_STACK_BYTES / MAX(stack->slice_bytes, 1));
    const int64_t roomy = MIN(MAX(2 * stack->capacity, least), loop->trip_count);
    const int64_t capacity = stack->is_unused ? 1 : MAX(slices, roomy);
    if (capacity <= stack->capacity || slices <= stack->capacity)
        return true;
    size_t bytes;
    if (!checked_mul(capacity, stack->slice_bytes, &bytes))
        bytes = SIZE_MAX;
    struct blob *blob = ledger_new_blob(&loop->chain.run->ledger, bytes, err);
    if (!blob)
        return wrap(err, "%" PRId64 " slices of shape %s", capacity,
                    shape_text(&stack->slice).chars);
    struct tensor *whole = stack->whole;
    if (stack->count > 0)
        memcpy(blob->data, whole->data, (size_t)stack->count * stack->slice_bytes);
    blob_unref(whole->blob);
    whole->blob = blob;
    whole->data = blob->data;
    stack->capacity = capacity;
    return true;
}

static bool read_controls(struct loop *loop, struct error *err)
{
    const struct node *n = &loop->descriptor->node;
    const struct tensor *trips = node_input(n, LOOP_TRIP_COUNT);
    const struct tensor *condition = node_input(n, LOOP_CONDITION);
    if (!require_single(n, LOOP_TRIP_COUNT, "the trip count", err) ||
        !require_single(n, LOOP_CONDITION, "the condition", err))
        return false;
    loop->trip_count = trips ? tensor_get_int(trips, 0) : INT64_MAX;
    loop->goes_on = !condition || tensor_get_int(condition, 0);
    loop->chain.repeats = (double)loop->trip_count;
    return true;
}

/* One allocation holds the three arrays. */
static bool start(struct loop *loop, struct error *err)
{
    static const bool truth = true;
    const struct node *n = &loop->descriptor->node;
    const struct graph *body = loop->chain.graph;
    loop->carried_count = loop_carried_count(n);
    loop->stack_count = n->output_count - loop->carried_count;
    loop->inputs = calloc(1, (body->input_count + body->output_count) * sizeof(struct tensor) +
                                 (size_t)loop->stack_count * sizeof(struct stack));
    if (!loop->inputs)
        return fail_memory(err);
    loop->outputs = loop->inputs + body->input_count;
    loop->stacks = (void *)(loop->outputs + body->output_count);

    loop->inputs[LOOP_ITERATION] = (struct tensor){DT_I64, .data = &loop->chain.iteration};
    loop->inputs[LOOP_CONDITION] = (struct tensor){DT_BOOL, .data = (void *)&truth};
    for (int i = LOOP_FIRST_CARRIED; i < n->input_count; i++)
        loop->inputs[i] = *n->in[i];
    for (int i = 0; i < loop->carried_count; i++)
        blob_ref(loop->inputs[LOOP_FIRST_CARRIED + i].blob);
    for (int i = 0; i < loop->stack_count; i++) {
        const int output = loop->carried_count + i;
        loop->stacks[i] =
            (struct stack){n->out[output], .is_unused = !loop->layer->outputs[output].uses};
    }
    return true;
}

static bool push_slices(void *context, struct error *err)
{
    struct loop *loop = context;
    for (int i = 0; i < loop->stack_count; i++) {
        const struct tensor *slice = &loop->outputs[BODY_FIRST_RESULT + loop->carried_count + i];
        struct tensor copy = *slice;
        if (!stack_expect(loop, i, &slice->shape, err))
            return false;
        copy.data = stack_push(loop, &loop->stacks[i], err);
        if (!copy.data || !copy_element(&copy, slice, loop->descriptor->heap, err))
            return false;
    }
    return true;
}

/* Takes what the next iteration needs from the body's outputs. */
static bool take_outputs(struct loop *loop, struct error *err)
{
    struct plan_run *run = loop->chain.run;
    const struct tensor *condition = &loop->outputs[BODY_CONDITION];
    if (tensor_count(condition) != 1)
        return fail(err, ERR_INVALID, "the body's condition has %" PRId64 " elements; expected one",
                    tensor_count(condition));
    loop->goes_on = tensor_get_int(condition, 0);
    if (loop->stack_count > 0 &&
        !checkpoint_run(run->execution->checkpoint, push_slices, loop, err))
        return false;
    /* One with no blob may be the iteration's number, which is about to change. */
    struct tensor *carried = loop->outputs + BODY_FIRST_RESULT;
    if (!own_tensors(run, carried, (size_t)loop->carried_count, err))
        return false;
    for (int i = 0; i < loop->carried_count; i++) {
        loop->inputs[LOOP_FIRST_CARRIED + i] = carried[i];
        carried[i].blob = NULL;
    }
    return true;
}

static bool run_iteration(struct loop *loop, struct error *err)
{
    const size_t given = LOOP_FIRST_CARRIED + (size_t)loop->carried_count;
    if (!loop_count(loop, err) ||
        !segment_chain_run(&loop->chain, loop->inputs, given, loop->outputs, err))
        return false;
    const bool ok = take_outputs(loop, err);
    release_blobs(loop->outputs, loop->chain.graph->output_count);
    loop->chain.iteration += ok;
    return ok;
}

static bool iterate(struct loop *loop, struct error *err)
{
    while (loop_goes_on(loop)) {
        if (!checkpoint_check(err) || !segment_chain_plan(&loop->chain, loop->inputs, err) ||
            !(loop_is_steady(loop) ? run_steady : run_iteration)(loop, err))
            return wrap(err, "iteration %" PRId64, loop->chain.iteration);
    }
    return true;
}

/* With no iteration, a slice has the shape that the body's plan gives it. Failing that it has its
 * declared one, with 0 for each free dimension. A body that does not run may be unfit to. */
static bool shape_missing_slices(struct loop *loop, struct error *err)
{
    const bool is_planned = segment_chain_plan(&loop->chain, loop->inputs, err);
    if (!is_planned && err->code != ERR_INVALID)
        return false;
    const struct segment *segment = loop->chain.links->segment;
    const struct graph *body = is_planned && !segment->rest ? segment->graph : loop->chain.graph;
    for (int i = 0; i < loop->stack_count; i++) {
        const int output = BODY_FIRST_RESULT + loop->carried_count + i;
        const struct slot *slot = layer_source(body->outputs[output], 0);
        struct shape shape = {0};
        if (slot->shaped)
            shape = slot->tensor.shape;
        else if (slot->declared && slot->declared->has_shape)
            shape = slot->declared->shape;
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = MAX(shape.dims[axis], 0);
        loop->stacks[i].slice = shape;
        if (!stack_reserve(loop, &loop->stacks[i], 1, err))
            return false;
    }
    return true;
}

static bool finish(struct loop *loop, struct error *err)
{
    struct tensor *carried = loop->inputs + LOOP_FIRST_CARRIED;
    if (loop->chain.iteration == 0 && loop->stack_count > 0 && !shape_missing_slices(loop, err))
        return false;
    if (!own_tensors(loop->chain.run, carried, (size_t)loop->carried_count, err))
        return false;
    for (int i = 0; i < loop->carried_count; i++) {
        struct tensor *out = loop->descriptor->node.out[i];
        out->shape = carried[i].shape;
        out->data = carried[i].data;
        out->blob = blob_ref(carried[i].blob);
    }
    for (int i = 0; i < loop->stack_count; i++) {
        const struct stack *stack = &loop->stacks[i];
        stack->whole->shape = (struct shape){1, {stack->count}};
        if (!shape_append(&stack->whole->shape, &stack->slice, 0, stack->slice.rank, err))
            return wrap(err, "output %d", loop->carried_count + i);
    }
    return true;
}

/* A loop holds plans and blobs, so it has a scope of its own, out of which no poll jumps. */
bool run_loop(struct plan_run *run, struct working_memory *memory, const struct layer *layer,
              const struct descriptor *descriptor, struct error *err)
{
    struct loop loop = {{run, loop_body(&layer->node), memory}, layer, descriptor};
    struct checkpoint_scope scope;
    checkpoint_enter(&scope, run->execution->checkpoint);
    const bool ok =
        read_controls(&loop, err) && start(&loop, err) && iterate(&loop, err) && finish(&loop, err);
    checkpoint_leave(&scope);
    if (loop.inputs)
        release_blobs(loop.inputs + LOOP_FIRST_CARRIED, (size_t)loop.carried_count);
    free(loop.inputs);
    segment_chain_free(&loop.chain);
    return ok;
}

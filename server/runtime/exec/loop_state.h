/* A loop that is running: what loop.c and loop_steady.c share. */
#pragma once

#include "base/limit.h"
#include "runtime/exec/execute.h"
#include "runtime/graph/loop.h"

/* A scan output, which grows by a slice in each iteration. */
struct stack {
    struct tensor *whole; /* the layer's output, which holds the blob */
    struct shape slice;
    size_t slice_bytes;
    int64_t count, capacity; /* in slices */
    bool is_unused;          /* nothing reads it, so each slice takes the place of the last */
};

struct loop {
    struct segment_chain chain; /* has the number of the iteration */
    const struct layer *layer;
    const struct descriptor *descriptor;
    int64_t trip_count;
    bool goes_on; /* the last condition */
    int carried_count, stack_count;
    /* Of the body. The loop has a reference to each carried input that has a blob. */
    struct tensor *inputs, *outputs;
    struct stack *stacks;
};

static inline bool loop_goes_on(const struct loop *loop)
{
    return loop->goes_on && loop->chain.iteration < loop->trip_count;
}

/* Always false. */
bool fail_too_many_iterations(struct error *err);

/* Counts an iteration against the request's limit. */
static inline bool loop_count(struct loop *loop, struct error *err)
{
    return loop->chain.run->ledger.iterations++ < limits.loop_iterations ||
           fail_too_many_iterations(err);
}

/* Checks the shape of the slices to come against that of the earlier ones. */
bool stack_expect(struct loop *loop, int index, const struct shape *slice, struct error *err);

/* Makes room for at least `slices` in all. It may poll. */
bool stack_reserve(struct loop *loop, struct stack *stack, int64_t slices, struct error *err);

/* Where the next slice goes; NULL with `err` set. */
static inline void *stack_push(struct loop *loop, struct stack *stack, struct error *err)
{
    if (stack->count == stack->capacity && !stack_reserve(loop, stack, stack->count + 1, err))
        return NULL;
    char *slice = (char *)stack->whole->data + (size_t)stack->count * stack->slice_bytes;
    stack->count += !stack->is_unused;
    return slice;
}

/* Whether the planned segment serves all further iterations, with results of fixed sizes. */
bool loop_is_steady(const struct loop *loop);

/* Runs those iterations. They plan and allocate nothing, except to grow a stack. */
bool run_steady(struct loop *loop, struct error *err);

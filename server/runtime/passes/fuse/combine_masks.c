/* Softmax((x + a) + b) becomes Softmax(x + (a + b)), across any views between the steps. Window
 * attention adds a position bias and a mask like this, and can then be recognised. Results change
 * by rounding. */
#include <assert.h>

#include "ops/tensor/half.h"
#include "runtime/passes/fold/fold.h"
#include "runtime/passes/magnitudes.h"
#include "runtime/passes/match.h"

/* The Add behind any views, if nothing else reads it or them. */
static struct layer *match_sum(struct match *match, struct slot *slot)
{
    while (slot_has_one_use(slot) && (slot->layer->node.op->flags & OP_VIEW) &&
           match_producer(match, slot, slot->layer->node.op))
        slot = layer_source(slot->layer, 0);
    return slot_has_one_use(slot) ? match_producer(match, slot, &op_add) : NULL;
}

/* The input of an Add that is broadcast, while the other is not; or -1. */
static int broadcast_side(const struct layer *sum)
{
    const struct node *n = &sum->node;
    for (int side = 0; side < 2; side++)
        if (shape_equal(&n->in[!side]->shape, &n->out[0]->shape) &&
            tensor_count(n->in[side]) < tensor_count(n->out[0]))
            return side;
    return -1;
}

/* Whether an addend means the same when it is broadcast to either shape. */
static bool varies_in_shared_axes(const struct shape *addend, const struct shape *a,
                                  const struct shape *b)
{
    bool shared = addend->rank <= b->rank;
    for (int back = 1; back <= addend->rank; back++) {
        shared = shared && a->dims[a->rank - back] == b->dims[b->rank - back];
        if (!shared && addend->dims[addend->rank - back] != 1)
            return false;
    }
    return addend->rank <= b->rank;
}

/* An fp16 mask is often the least finite number, which even a small bias would make infinite. */
static bool sum_may_overflow(const struct tensor *a, const struct tensor *b)
{
    return a->type == DT_F16 && (!tensor_is_constant(a) || !tensor_is_constant(b) ||
                                 magnitudes_of(a).most + magnitudes_of(b).most > F16_MAX);
}

/* Accepts NULL, for an earlier failure. */
static struct slot *shaped_as(struct slot *slot, const struct shape *shape)
{
    if (slot)
        slot->tensor.shape = *shape;
    return slot;
}

static struct slot *expand(struct pass_context *context, struct layer *before, struct slot *x,
                           const struct shape *shape)
{
    if (!x || tensor_count(&x->tensor) == shape_count(shape))
        return x;
    struct slot *dims = ints_constant(context, before, shape->dims, shape->rank);
    return shaped_as(insert_step(context, before, &op_expand, (struct slot *[]){x, dims}, 2),
                     shape);
}

static enum rewrite combine_masks(struct pass_context *context, struct layer *softmax)
{
    if (softmax->node.op != &op_softmax)
        return REWRITE_NO_MATCH;
    struct match match = {0};
    struct slot *scores = layer_source(softmax, 0);
    const struct layer *outer = match_sum(&match, scores);
    const int outer_side = outer ? broadcast_side(outer) : -1;
    const struct layer *inner =
        outer_side >= 0 ? match_sum(&match, layer_source(outer, !outer_side)) : NULL;
    const int inner_side = inner ? broadcast_side(inner) : -1;
    if (inner_side < 0)
        return REWRITE_NO_MATCH;
    const struct shape *shape = &scores->tensor.shape;
    const struct shape *between = &outer->outputs->tensor.shape;
    struct slot *addends[] = {layer_source(inner, inner_side), layer_source(outer, outer_side)};
    struct shape both;
    assert(addends[0] && addends[1]);
    if (!shape_equal(&inner->outputs->tensor.shape, shape) ||
        !varies_in_shared_axes(&addends[0]->tensor.shape, shape, between) ||
        sum_may_overflow(&addends[0]->tensor, &addends[1]->tensor) ||
        !shape_broadcast(&both, &addends[0]->tensor.shape, &addends[1]->tensor.shape, IGNORE_ERROR))
        return REWRITE_NO_MATCH;

    struct layer *last = scores->layer;
    struct slot *mask = shaped_as(insert_step(context, last, &op_add, addends, 2), &both);
    if (!shape_equal(between, shape)) {
        mask = expand(context, last, mask, between);
        mask = shaped_as(insert_step(context, last, &op_view, &mask, 1), shape);
    }
    struct slot *inputs[] = {layer_source(inner, !inner_side), mask};
    return done_if(mask && match_replace(context, &match, last, &op_add, inputs, 2));
}

const struct pass pass_combine_masks = {.name = "combine-masks", .rewrite = combine_masks};

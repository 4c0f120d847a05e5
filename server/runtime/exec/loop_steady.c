/* The iterations of a loop whose shapes have settled. Its one segment stays bound. A carried value
 * alternates between two buffers, and a slice is computed straight into its place in the stack. */
#include <stdlib.h>

#include "ops/polled.h"
#include "runtime/exec/loop_state.h"

/* Where one output of the body goes. */
struct output_route {
    const struct tensor *value;
    /* The value whose bytes it has, if the body can write those at the destination. Otherwise it is
     * copied there: it is an input or a constant, or another output has the same bytes. */
    struct tensor *root;
    size_t bytes;
    void *destination; /* in this iteration */

    struct stack *stack;  /* of a scan output */
    struct tensor *input; /* of a carried value */
    struct blob *buffers[2];
    int carried; /* its index */
};

struct steady {
    struct step_progress progress;
    struct loop *loop;
    const struct tensor *condition;
    bool condition_room; /* for one that is computed, and has no other place */
    struct output_route *routes;
    size_t route_count;
};

static const struct value *output_value(const struct segment *segment, int index)
{
    return &segment->values[segment->output_values[index]];
}

bool loop_is_steady(const struct loop *loop)
{
    const struct segment *segment = loop->chain.links->segment;
    if (!segment->has_fixed_sizes || segment->key[LOOP_ITERATION].data ||
        tensor_count(&output_value(segment, BODY_CONDITION)->tensor) != 1)
        return false;
    for (int i = 0; i < loop->carried_count; i++) {
        const struct tensor *key = &segment->key[LOOP_FIRST_CARRIED + i];
        const struct value *next = output_value(segment, BODY_FIRST_RESULT + i);
        if (!shape_equal(&key->shape, &next->tensor.shape))
            return false;
        /* A value that decides a shape is a constant in the plan, and must come back as it is. */
        if (key->data && (next->storage != STORAGE_CONSTANT ||
                          memcmp(key->data, next->tensor.data, tensor_bytes(key)) != 0))
            return false;
    }
    return true;
}

/* The root of an output, if the body computes it and no earlier output has claimed it. */
static struct tensor *claim_root(const struct chain_link *link, int output)
{
    const size_t root = output_value(link->segment, output)->root;
    struct tensor *tensor = &link->memory->values[root];
    if (link->segment->values[root].storage != STORAGE_HEAP || tensor->data)
        return NULL;
    tensor->data = tensor; /* until an iteration binds it */
    return tensor;
}

/* Only the trip count can end such a loop, so its length is known. */
static bool condition_is_always_true(const struct segment *segment)
{
    const struct value *root = &segment->values[output_value(segment, BODY_CONDITION)->root];
    return root->storage == STORAGE_CONSTANT && *(const bool *)root->tensor.data;
}

static bool add_route(struct steady *steady, int index, struct error *err)
{
    struct loop *loop = steady->loop;
    const struct chain_link *link = steady->progress.link;
    const struct segment *segment = link->segment;
    const int output = BODY_FIRST_RESULT + index;
    const bool is_carried = index < loop->carried_count;
    const size_t input = is_carried ? segment->input_values[LOOP_FIRST_CARRIED + index] : SIZE_MAX;
    if (output_value(segment, output)->root == input)
        return true;

    struct output_route *route = &steady->routes[steady->route_count++];
    route->value = &link->memory->values[segment->output_values[output]];
    route->root = claim_root(link, output);
    route->bytes = tensor_bytes(route->value);
    if (!is_carried) {
        route->stack = &loop->stacks[index - loop->carried_count];
        return stack_expect(loop, index - loop->carried_count, &route->value->shape, err) &&
               (!condition_is_always_true(segment) ||
                stack_reserve(loop, route->stack, loop->trip_count, err));
    }
    route->input = &link->memory->values[input];
    route->carried = index;
    for (size_t i = 0; i < COUNT_OF(route->buffers); i++) {
        route->buffers[i] = ledger_new_blob(&loop->chain.run->ledger, route->bytes, err);
        if (!route->buffers[i])
            return false;
    }
    return true;
}

static bool add_routes(struct steady *steady, struct error *err)
{
    const struct loop *loop = steady->loop;
    const struct chain_link *link = steady->progress.link;
    const struct segment *segment = link->segment;
    const int count = loop->carried_count + loop->stack_count;
    if (condition_is_always_true(segment) &&
        (uint64_t)(loop->trip_count - loop->chain.iteration) >
            limits.loop_iterations - loop->chain.run->ledger.iterations)
        return fail_too_many_iterations(err);
    steady->routes = calloc((size_t)count, sizeof *steady->routes);
    if (!steady->routes)
        return fail_memory(err);
    for (size_t i = 0; i < segment->value_count; i++)
        if (segment->values[i].storage == STORAGE_HEAP)
            link->memory->values[i].data = NULL;
    for (int i = 0; i < count; i++)
        if (!add_route(steady, i, err))
            return false;
    steady->condition = &link->memory->values[segment->output_values[BODY_CONDITION]];
    struct tensor *root = claim_root(link, BODY_CONDITION);
    if (root)
        root->data = &steady->condition_room;
    return true;
}

/* A poll may jump out of this. */
static bool run_iterations(void *context, struct error *err)
{
    struct steady *steady = CONTAINER_OF(context, struct steady, progress);
    struct loop *loop = steady->loop;
    const struct output_route *const end = steady->routes + steady->route_count;
    for (; loop_goes_on(loop); loop->chain.iteration++) {
        if (!loop_count(loop, err))
            return false;
        for (struct output_route *route = steady->routes; route < end; route++) {
            route->destination = route->stack ? stack_push(loop, route->stack, err)
                                              : route->buffers[loop->chain.iteration & 1]->data;
            if (!route->destination)
                return false;
            if (route->root)
                route->root->data = route->destination;
        }
        if (!run_steps(context, err))
            return false;
        loop->goes_on = *(const bool *)steady->condition->data;
        /* An output may be an input, so all are copied before any input moves on. */
        for (const struct output_route *route = steady->routes; route < end; route++)
            if (!route->root)
                polled_copy(route->destination, route->value->data, route->bytes);
        for (const struct output_route *route = steady->routes; route < end && route->input;
             route++)
            route->input->data = route->destination;
        checkpoint_poll((int64_t)steady->route_count + 1);
    }
    return true;
}

bool run_steady(struct loop *loop, struct error *err)
{
    struct segment_chain *chain = &loop->chain;
    struct steady steady = {{chain, chain->links, .results_are_bound = true}, loop};
    if (!link_open(chain, chain->links, loop->inputs, err))
        return false;
    const bool ok =
        add_routes(&steady, err) && run_with_team(&steady.progress, run_iterations, err);
    link_close(chain, chain->links);
    for (size_t i = 0; i < steady.route_count; i++) {
        const struct output_route *route = &steady.routes[i];
        if (ok && route->input) {
            struct tensor *carried = &loop->inputs[LOOP_FIRST_CARRIED + route->carried];
            blob_unref(carried->blob);
            carried->blob = blob_ref(blob_of(route->destination));
            carried->data = route->destination;
        }
        blob_unref(route->buffers[0]);
        blob_unref(route->buffers[1]);
    }
    free(steady.routes);
    return ok;
}

#include "unit/builder.h"

#include <stdalign.h>
#include <stdio.h>

static uint32_t random_bits(struct random *random)
{
    random->state = random->state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(random->state >> 33);
}

int random_int(struct random *random, int low, int high)
{
    return low + (int)(random_bits(random) % (uint32_t)(high - low + 1));
}

float random_float(struct random *random, float low, float high)
{
    return low + (high - low) * (float)random_bits(random) * 0x1p-31F;
}

struct tensor random_tensor(struct random *random, struct shape shape, float low, float high)
{
    struct error err;
    struct tensor tensor = {.type = DT_F32, .shape = shape};
    ASSERT_OK(tensor_allocate(&tensor, &err), &err);
    for (int64_t i = 0; i < tensor_count(&tensor); i++)
        ((float *)tensor.data)[i] = random_float(random, low, high);
    return tensor;
}

struct graph *new_graph(void)
{
    struct error err;
    struct graph *graph = graph_new(&err);
    ASSERT_OK(graph, &err);
    return graph;
}

struct slot *add_input(struct graph *graph, const char *name, struct shape shape)
{
    struct error err;
    struct declaration declared = {.type = DT_F32, .has_shape = true, .shape = shape};
    struct slot *slot = graph_add_input(graph, name, &declared, &err);
    ASSERT_OK(slot, &err);
    return slot;
}

void add_output(struct graph *graph, struct slot *slot)
{
    struct error err;
    ASSERT_OK(graph_add_output(graph, slot->name, slot, &err), &err);
}

struct slot *add_constant(struct graph *graph, struct tensor value)
{
    struct error err;
    struct slot *slot = graph_add_constant(graph, "constant", &value, &err);
    ASSERT_OK(slot, &err);
    blob_unref(value.blob);
    return slot;
}

struct slot *add_ints(struct graph *graph, const int64_t *values, int count)
{
    return add_constant(graph, (struct tensor){DT_I64, SHAPE(count), .data = (void *)values});
}

struct slot *add_layer(struct graph *graph, const struct op *op, struct slot *const *inputs,
                       const struct attr *attrs)
{
    struct error err;
    char name[64];
    (void)snprintf(name, sizeof name, "%s%zu", op->name, graph->next_id);
    int count = 0;
    while (inputs[count])
        count++;
    struct layer *layer = graph_add_layer(graph, op, name, count, 1, &err);
    ASSERT_OK(layer, &err);
    for (int i = 0; i < count; i++)
        layer_connect(layer, i, inputs[i]);
    for (; attrs && attrs->name; attrs++)
        ASSERT_OK(layer_set_attr(graph, layer, attrs, &err), &err);
    ASSERT_OK(slot_set_name(graph, layer->outputs, name, &err), &err);
    ASSERT_OK(layer_check(graph, layer, &err), &err);
    return layer->outputs;
}

static struct slot *add_typed_input(struct graph *body, const char *name, const struct tensor *like)
{
    struct error err;
    struct slot *slot = graph_add_input_like(body, name, like, &err);
    ASSERT_OK(slot, &err);
    return slot;
}

struct graph *new_body(void)
{
    struct graph *body = new_graph();
    add_typed_input(body, "iteration", &(struct tensor){DT_I64});
    add_output(body, add_typed_input(body, "condition", &(struct tensor){DT_BOOL}));
    return body;
}

struct slot *add_input_like(struct graph *body, const struct slot *outer)
{
    return add_typed_input(body, outer->name, &outer->tensor);
}

struct slot *add_loop(struct graph *graph, int64_t trips, struct graph *body,
                      struct slot *const *inputs)
{
    struct slot *all[8] = {add_ints(graph, &trips, 1),
                           add_constant(graph, (struct tensor){DT_BOOL, .data = &(bool){true}})};
    for (size_t i = 0; inputs[i]; i++) {
        ck_assert_uint_lt(i + 3, COUNT_OF(all));
        all[i + 2] = inputs[i];
    }
    const struct attr attrs[] = {{"body", ATTR_GRAPH, .graph = body}, INT("carried", 1), {0}};
    struct slot *result = add_layer(graph, &op_loop, all, attrs);
    graph_unref(body);
    return result;
}

struct program *new_program(struct graph *graph, struct program_options options)
{
    struct error err;
    struct program *program = program_new(graph, &options, &err);
    ASSERT_OK(program, &err);
    return program;
}

struct team *lone_team(void)
{
    static alignas(CACHE_LINE) char scratch[TILE_SCRATCH_BYTES];
    static struct team team = {.scratch = scratch};
    return &team;
}

void release_tensors(struct tensor *tensors, size_t count)
{
    for (size_t i = 0; i < count; i++)
        blob_unref(tensors[i].blob);
}

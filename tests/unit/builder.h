/* Short ways for tests to build graphs and run them. Any failure fails the test. */
#pragma once

#include "support/suite.h"

#include "runtime/program.h"

#define SHAPE(...)                                                                                 \
    ((struct shape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define INTS(name, ...)                                                                            \
    ((struct attr){(name), ATTR_INTS, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t),          \
                   .ints = (int64_t[]){__VA_ARGS__}})
#define INT(name, value) ((struct attr){(name), ATTR_INT, .i = (value)})

/* For add_layer: its inputs, and its attributes. */
#define IN(...) ((struct slot *[]){__VA_ARGS__, NULL})
#define WITH(...) ((struct attr[]){__VA_ARGS__, {0}})

#define ASSERT_OK(call, err) ck_assert_msg((call), "%s", (err)->message)

/* A small generator, so that a seed means the same everywhere. */
struct random {
    uint64_t state;
};

/* In [low, high]. */
int random_int(struct random *random, int low, int high);
float random_float(struct random *random, float low, float high);

/* fp32; release it by blob_unref. */
struct tensor random_tensor(struct random *random, struct shape shape, float low, float high);

struct graph *new_graph(void);
struct slot *add_input(struct graph *graph, const char *name, struct shape shape);
void add_output(struct graph *graph, struct slot *slot);

/* Takes over the tensor's reference. */
struct slot *add_constant(struct graph *graph, struct tensor value);
struct slot *add_ints(struct graph *graph, const int64_t *values, int count);

/* `attrs` may be NULL. The layer and its output are named after the operator. */
struct slot *add_layer(struct graph *graph, const struct op *op, struct slot *const *inputs,
                       const struct attr *attrs);

/* A loop's body, with its first two inputs. Its first output is the condition, as it came. */
struct graph *new_body(void);
struct slot *add_input_like(struct graph *body, const struct slot *outer);

/* Takes over the body, which has one result and carries it. `inputs` are that value and the
 * captured ones. */
struct slot *add_loop(struct graph *graph, int64_t trips, struct graph *body,
                      struct slot *const *inputs);

struct program *new_program(struct graph *graph, struct program_options options);

/* A team of the calling thread alone. Not for two threads at once. */
struct team *lone_team(void);

void release_tensors(struct tensor *tensors, size_t count);

/* The importers' toolkit for adding layers and constants to a graph.
 *
 * Nothing here fails. What goes wrong is noted as a problem and gives UNKNOWN_SLOT, which every
 * function accepts and passes on. So a lowering reads like its formula, and an import goes on to
 * find the model's other problems. */
#pragma once

#include "import/draft.h"
#include "import/problems.h"

/* Stands for a tensor that could not be made. It has no type and is never written to. */
extern struct slot unknown_slot;
#define UNKNOWN_SLOT (&unknown_slot)

struct emitter {
    struct graph *graph;
    struct problems *problems;
    struct arena *scratch; /* lasts as long as the import */
    const char *name;      /* of the model's layer; helpers are named after it */
    unsigned helper_count;
};

/* Starts on a part of the model. `op` is NULL unless it is a layer. */
void emit_begin(struct emitter *e, const char *kind, const char *name, const char *op);

/* The next name for a helper of the current part. */
const char *emit_helper_name(struct emitter *e);

/* Zeroed scratch memory, and a copy of outside text in it. These may return NULL, after noting
 * the problem. */
void *emit_alloc(struct emitter *e, size_t count, size_t element_size);
const char *emit_text(struct emitter *e, const void *bytes, size_t size);

/* Notes the error unless `succeeded`, which it returns. */
static inline bool emit_check(struct emitter *e, bool succeeded, const struct error *err)
{
    if (!succeeded)
        problem_add_error(e->problems, err);
    return succeeded;
}

/* The graph's edges. A constant without a name is a helper. */
struct slot *emit_input(struct emitter *e, const struct draft_port *port);
struct slot *emit_constant(struct emitter *e, const char *name, const struct tensor *value);
void emit_output(struct emitter *e, const char *name, struct slot *source);

/* Helper constants: a scalar of any type, and vectors. */
struct slot *emit_scalar(struct emitter *e, enum dtype type, double value);
struct slot *emit_ints(struct emitter *e, const int64_t *values, size_t count);
struct slot *emit_floats(struct emitter *e, const float *values, size_t count);
struct slot *emit_one_int(struct emitter *e, int64_t value);

/* A helper constant of any shape, from one terminated string for each element. */
struct slot *emit_strings(struct emitter *e, const char *const *values, struct shape shape);

/* These grow the draft's arrays as needed. */
void draft_set_input(struct emitter *e, struct layer_draft *draft, int index, struct slot *source);
void draft_add_attr(struct emitter *e, struct layer_draft *draft, struct attr attr);

/* Adds the draft as a checked layer under the model's name for it, and uses up its attributes.
 * The first looks the operator up by name. */
void emit_draft(struct emitter *e, struct layer_draft *draft);
void emit_draft_as(struct emitter *e, struct layer_draft *draft, const struct op *op);

/* Refuses the attributes that a lowering has not taken. */
void refuse_attrs(struct emitter *e, struct layer_draft *draft);

struct operands {
    struct slot **slots;
    int count;
};

struct layer_settings {
    struct attr *attrs;
    int count;
};

#define LIST_OF(type, ...) (type[]){__VA_ARGS__}, (int)COUNT_OF(((type[]){__VA_ARGS__}))
#define OPERANDS(...) ((struct operands){LIST_OF(struct slot *, __VA_ARGS__)})
#define SETTINGS(...) ((struct layer_settings){LIST_OF(struct attr, __VA_ARGS__)})

/* A helper layer with one output:
 *
 *     struct slot *sum = emit(e, "Add", OPERANDS(a, b));
 *     return emit_with(e, "Softmax", OPERANDS(sum), SETTINGS(int_attr("axis", 1))); */
struct slot *emit(struct emitter *e, const char *op, struct operands operands);
struct slot *emit_with(struct emitter *e, const char *op, struct operands operands,
                       struct layer_settings settings);

/* A Cast, unless the slot has that type already. */
struct slot *emit_cast(struct emitter *e, struct slot *source, enum dtype type);

/* Gives a slot what the model says about it. Quantisation must come before the layer is checked,
 * and so through the draft's ports. */
bool emit_port(struct emitter *e, struct slot *slot, const struct draft_port *port);

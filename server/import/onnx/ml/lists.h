/* The operators of ai.onnx.ml keep their parameters in attributes. These read them as vectors. */
#pragma once

#include "import/emit.h"

/* Takes whichever of some attributes is given, as a vector of one of `types`. It may be a list, a
 * tensor or a single value. If all are absent or empty, so is the result, and its type is DT_NONE.
 *
 *     struct tensor labels = TAKE_LIST(e, draft, TYPES_MOVABLE, "ints", "strings"); */
#define TAKE_LIST(e, draft, types, ...) take_list(e, draft, types, CHOICES(__VA_ARGS__))
struct tensor take_list(struct emitter *e, struct layer_draft *draft, uint32_t types,
                        const char *const *names);

static inline struct tensor take_floats(struct emitter *e, struct layer_draft *draft,
                                        const char *name)
{
    return TAKE_LIST(e, draft, TYPE_BIT(DT_F32), name);
}

static inline struct tensor take_ints(struct emitter *e, struct layer_draft *draft,
                                      const char *name)
{
    return TAKE_LIST(e, draft, TYPE_BIT(DT_I64), name);
}

static inline int64_t list_length(const struct tensor *list)
{
    return list->shape.dims[0];
}

/* A zeroed vector in scratch memory. It is empty if memory ran out. */
struct tensor new_list(struct emitter *e, enum dtype type, int64_t length);
struct tensor list_of_strings(struct emitter *e, const char *const *values, size_t count);

/* These note a problem if the list, which is called `name`, does not have such a length. */
bool require_entries(struct emitter *e, const struct tensor *list, const char *name);
bool require_length(struct emitter *e, const struct tensor *list, const char *name, int64_t length);

/* The list as a constant of another type, or as a matrix with so many rows. */
struct slot *emit_list(struct emitter *e, const struct tensor *list, enum dtype type);
struct slot *emit_matrix(struct emitter *e, const struct tensor *list, const char *name,
                         int64_t rows);

/* Takes a string attribute, and gives its index among the choices. The first is the default. */
int take_choice(struct emitter *e, struct layer_draft *draft, const char *name,
                const char *const *choices);

static inline struct attr tensor_attr(const char *name, const struct tensor *value)
{
    return (struct attr){.name = name, .kind = ATTR_TENSOR, .tensor = value};
}

/* For a list of INT64. */
static inline struct attr list_attr(const char *name, const struct tensor *list)
{
    return ints_attr(name, list->data, (size_t)list_length(list));
}

/* A layer as a model file gives it, which an importer edits until it fits the operator set. */
#pragma once

#include "runtime/graph/graph.h"

/* What a model says about one output of a layer. */
struct draft_port {
    const char *name;                   /* or NULL */
    const struct declaration *declared; /* or NULL */
    const struct quant *quant;          /* or NULL */
    enum dtype stored;                  /* the integer type that goes with `quant` */
};

/* The arrays are borrowed and writable. */
struct layer_draft {
    const char *op;
    struct slot **inputs; /* NULL for an absent optional input */
    struct attr *attrs;
    struct slot **outputs;          /* emitting the draft fills them in */
    const struct draft_port *ports; /* NULL, or one for each output */
    int input_count, attr_count, output_count;
    uint32_t skipped_outputs; /* a bit for each of the first 32 that the model leaves out */
};

/* NULL if the input is absent or past the end. */
static inline struct slot *draft_input(const struct layer_draft *draft, int index)
{
    return index < draft->input_count ? draft->inputs[index] : NULL;
}

static inline bool draft_wants(const struct layer_draft *draft, int output)
{
    return output < draft->output_count && !(draft->skipped_outputs >> output & 1);
}

/* NULL unless there is an attribute of this name and kind. */
struct attr *draft_attr(const struct layer_draft *draft, const char *name, enum attr_kind kind);

/* These remove the attribute that they read. One of another kind stays, to be refused. */
bool draft_take(struct layer_draft *draft, const char *name, enum attr_kind kind,
                struct attr *taken);
int64_t draft_take_int(struct layer_draft *draft, const char *name, int64_t fallback);
float draft_take_float(struct layer_draft *draft, const char *name, float fallback);
const char *draft_take_string(struct layer_draft *draft, const char *name, const char *fallback);

static inline struct attr int_attr(const char *name, int64_t value)
{
    return (struct attr){.name = name, .kind = ATTR_INT, .i = value};
}

static inline struct attr float_attr(const char *name, float value)
{
    return (struct attr){.name = name, .kind = ATTR_FLOAT, .f = value};
}

static inline struct attr string_attr(const char *name, const char *value)
{
    return (struct attr){.name = name, .kind = ATTR_STRING, .s = value};
}

static inline struct attr ints_attr(const char *name, const int64_t *values, size_t count)
{
    return (struct attr){.name = name, .kind = ATTR_INTS, .ints = values, .count = count};
}

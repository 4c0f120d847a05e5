/* A model as layers joined by slots. An output slot owns its tensor's type, shape and
 * quantisation, and feeds any number of input slots. */
#pragma once

#include "base/arena.h"
#include "base/checked.h"
#include "ops/op.h"

enum { FREE_DIM = -1 };

/* What a model says about a tensor, before any input is seen. */
struct declaration {
    enum dtype type; /* DT_NONE if not stated */
    bool has_shape;
    struct shape shape;              /* FREE_DIM where any size goes */
    const char *dim_names[MAX_RANK]; /* of free dimensions; labels only, and may be NULL */
};

bool declaration_allows(const struct declaration *declared, const struct shape *shape);

struct input_slot {
    struct layer *layer;
    struct slot *source; /* NULL for an absent optional input */
    struct input_slot *next_use, *previous_use;
};

/* A constant whose conversion is put off, so that weights go straight from the type that they came
 * in to their packed form. Its tensor has the final type, the unconverted blob, and no data. */
struct conversion {
    enum dtype stored;  /* DT_NONE if nothing is put off */
    enum dtype rounded; /* the 16-bit type that the values pass through, or DT_NONE */
    void *source;
};

/* An output slot. */
struct slot {
    struct tensor tensor;
    const char *name;
    struct layer *layer;
    struct input_slot *uses;
    const struct declaration *declared; /* or NULL */
    /* The tensor of the loaded graph whose values this one holds, perhaps in another layout or
     * type; NULL for one that a pass made up. */
    const char *origin;
    bool shaped;      /* tensor.shape is known */
    bool from_shape;  /* a constant that was folded from the shape of a request's tensor */
    bool feeds_shape; /* its values go into the shape of some tensor */
    struct conversion conversion;
    size_t value; /* in a plan: its index in the segment's values */
};

struct name_list {
    const char *name;
    const struct name_list *next;
};

struct layer {
    struct node node; /* node.in[i] is the tensor of inputs[i].source */
    struct input_slot *inputs;
    struct slot *outputs; /* NULL if it has none, as a tap or a graph's output */
    struct layer *next, *previous;
    const struct name_list *replaced; /* the layers that were fused into this one */
    /* Of a fused convolution chain: its original layers, in order, then NULL. A tap between two of
     * them prevents their fusion. */
    const struct layer *const *parts;
    size_t id;     /* unique in the graph, and below graph.next_id */
    bool inserted; /* by a pass */
    bool removed;
    bool deferred;         /* its shapes depend on values that only a run can give */
    bool narrowed;         /* the precision pass gave it 16-bit tensors */
    bool wrapped;          /* it computes a 16-bit output in fp32, and a converter narrows it */
    const struct tap *tap; /* of a tap or a debug layer */
    const char *kernel;    /* in a plan: what runs it */
    const char *fallback;  /* in a plan: why the tuned backend declined it, or NULL */
};

struct graph {
    struct arena arena; /* holds the layers, and all that they point to but constants' data */
    /* Every layer comes after those that feed it. */
    struct layer *first, *last;
    size_t layer_count, next_id;
    struct layer **inputs, **outputs; /* in the model's order; the layer's name is the tensor's */
    size_t input_count, output_count;
    /* A declaration that differs from what is inferred is an error, and not a warning. */
    bool strict;
    bool is_body; /* of a loop, or a copy or a part of one */
    const char **warnings;
    size_t warning_count;

    struct graph *parent;    /* of a copy, which borrows its names and attributes */
    size_t inherited_layers; /* the number that its ancestors keep alive */
    size_t cuts;             /* how many segments of a plan come before it */
    uint64_t choices;        /* a hash of the branches that have replaced its Ifs */
    struct graph **branches;
    size_t branch_count;
    atomic_size_t references;
};

/* The layers at a graph's edges. They have no workload. */
extern const struct op op_input, op_output, op_constant;

/* A tap is a use of a tensor that someone wants to see; it has no output. The last pass turns each
 * into a debug layer, which passes its input on. A view gives its input another shape, which the
 * pass that inserts it sets. None of them moves data. */
extern const struct op op_tap, op_debug, op_view;

/* If(condition, captured...): the graph attributes then_branch and else_branch each have one
 * input for each captured tensor, and one output for each output of the layer. The planner
 * replaces the layer with the branch that is taken. */
extern const struct op op_if;

/* Loop(trip count, condition, carried..., captured...), as in ONNX. The first two may be absent,
 * and the attribute `carried` counts the third group. The graph attribute `body` takes the
 * iteration's number (INT64) and a condition (BOOL), both scalars, and then the carried and
 * captured values. It gives the condition for going on, the next carried values, and a slice of
 * each scan output. The layer gives the last carried values, and each scan output's slices along a
 * new first axis. */
extern const struct op op_loop;

#define FOR_EACH_LAYER(each, graph)                                                                \
    for (struct layer * (each) = (graph)->first; (each); (each) = (each)->next)
#define FOR_EACH_USE(each, slot)                                                                   \
    for (struct input_slot * (each) = (slot)->uses; (each); (each) = (each)->next_use)

/* Building. Each function copies the names, attributes and declarations that it is given, and
 * returns NULL or false with `err` set. After a failure a graph is fit only for graph_unref. */

struct graph *graph_new(struct error *err);
struct graph *graph_ref(struct graph *graph);
void graph_unref(struct graph *graph);

/* The declaration must have a type. */
struct slot *graph_add_input(struct graph *graph, const char *name,
                             const struct declaration *declared, struct error *err);

/* An input of a branch or a body, of any shape. It has the type and quantisation of `like`, which
 * may be a container. */
struct slot *graph_add_input_like(struct graph *graph, const char *name, const struct tensor *like,
                                  struct error *err);

bool graph_add_output(struct graph *graph, const char *name, struct slot *source,
                      struct error *err);

/* Takes a reference to value->blob if there is one, and otherwise copies value->data. */
struct slot *graph_add_constant(struct graph *graph, const char *name, const struct tensor *value,
                                struct error *err);

/* Adds an unconnected layer at the end. Its output slots are named after it until renamed. */
struct layer *graph_add_layer(struct graph *graph, const struct op *op, const char *name,
                              int input_count, int output_count, struct error *err);

/* Replaces any earlier source. NULL disconnects. */
void layer_connect(struct layer *layer, int input, struct slot *source);

/* Adds or replaces. For ATTR_GRAPH it takes a reference to the branch. */
bool layer_set_attr(struct graph *graph, struct layer *layer, const struct attr *attr,
                    struct error *err);
bool layer_set_int(struct graph *graph, struct layer *layer, const char *name, int64_t value,
                   struct error *err);
bool layer_set_ints(struct graph *graph, struct layer *layer, const char *name,
                    const int64_t *values, size_t count, struct error *err);

/* Gives a slot the name that the model has for its tensor. */
bool slot_set_name(struct graph *graph, struct slot *slot, const char *name, struct error *err);
bool slot_declare(struct graph *graph, struct slot *slot, const struct declaration *declared,
                  struct error *err);

/* Makes the slot's tensor quantised, stored as `type`. Set it before the layer is checked. */
bool slot_set_quant(struct graph *graph, struct slot *slot, enum dtype type,
                    const struct quant *quant, struct error *err);

/* Checks a connected layer whose inputs have their types, and sets its outputs' types. An importer
 * calls it on each layer, in order. The error names the layer. */
bool layer_check(struct graph *graph, struct layer *layer, struct error *err);

/* Notes something that the user should know. Past a limit, or without memory, it is dropped. */
void graph_warn(struct graph *graph, const char *format, ...) PRINTF_LIKE(2, 3);

/* Puts `layer "name" (Op): ` before the message. Always false. */
bool layer_blame(const struct layer *layer, struct error *err);

/* The type that the readers of a layer's first output get. */
enum dtype layer_stored_type(const struct layer *layer);

static inline struct slot *layer_source(const struct layer *layer, int input)
{
    return input < layer->node.input_count ? layer->inputs[input].source : NULL;
}

static inline bool layer_is_edge(const struct layer *layer)
{
    const struct op *op = layer->node.op;
    return op == &op_input || op == &op_output || op == &op_constant;
}

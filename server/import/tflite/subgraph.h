/* Subgraphs that operators call. Each call is imported afresh, into the graph that is current. */
#pragma once

#include "import/tflite/lowering.h"

/* The subgraph's own values at its edges. */
struct tfl_call {
    struct tfl_value **inputs, **outputs;
};

/* The arguments must be values of the current graph. False after noting a problem. */
bool tfl_inline(struct tfl_op *o, int64_t subgraph, struct tfl_value *const *arguments,
                int argument_count, int result_count, struct tfl_call *call);

/* Whether the subgraph's output at this position is its input there. */
bool tfl_passes_through(struct tfl_importer *importer, int64_t subgraph, int position);

/* Whether the value is a constant or a handle, and so reaches an inner graph without an input. */
bool tfl_is_static(struct tfl_importer *importer, struct tfl_value *value);

/* Defines an output of the operator as `source`, which is a value of the current graph. */
void tfl_pass_on(struct tfl_op *o, struct tfl_value *output, struct tfl_value *source);

/* A new value that is like `source` and depends on it. `slot` is its tensor in the current graph,
 * with or without its quantisation; with NULL, it shares all that `source` has. NULL when the
 * import has stopped. */
struct tfl_value *tfl_derive(struct tfl_op *o, struct tfl_value *source, struct slot *slot);

/* The stored numbers. Only those pass the edges of an inner graph. */
struct slot *tfl_plain(struct tfl_op *o, struct tfl_value *value);

/* A new input of the current graph, for a tensor of the graph around it. */
struct slot *tfl_capture(struct tfl_op *o, const struct slot *outer);

/* Removes the layers that no output needs. */
void tfl_prune(struct graph *graph);

static inline struct attr graph_attr(const char *name, struct graph *graph)
{
    return (struct attr){.name = name, .kind = ATTR_GRAPH, .graph = graph};
}

/* A Loop or an If. Its results have no names yet. False after noting a problem. */
bool tfl_emit_control(struct tfl_op *o, const struct op *op, struct operands inputs,
                      struct layer_settings settings, struct operands results);

/* The lowerings in loop.c and branch.c. */
tfl_lowering tfl_lower_while, tfl_lower_if;

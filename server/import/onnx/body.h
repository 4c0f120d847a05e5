/* Building a Loop layer and its body. As with emit.h, nothing here fails: it notes problems. */
#pragma once

#include "import/onnx/importer.h"

/* The values that a loop is given, and the body's input for each. */
struct passed_values {
    struct slot **outside, **inside;
    size_t count;
};

struct body {
    struct subgraph subgraph; /* its scope has the names that the node captures */
    struct emitter *around;   /* adds to the graph that has the loop */
    struct emitter emitter;   /* adds helpers to the body */
    struct slot *iteration, *condition;
    struct passed_values carried, captured;
};

/* False if the body cannot be made. Otherwise body_end must follow. */
bool body_begin(struct body *body, struct scope *scope, struct emitter *around,
                struct name_set captured);

/* These take a slot from around the loop, and give the body's. */
struct slot *body_carry(struct body *body, const char *name, struct slot *first);
struct slot *body_capture(struct body *body, const char *name, struct slot *source);

/* The name that users see for an input of the file's graph. */
const char *body_input_name(struct body *body, const Onnx__Graph *message, size_t index);

/* Imports the file's graph, with these slots as its first inputs. Returns a slot for each of its
 * outputs, or NULL after a fatal problem. */
struct slot **body_import(struct body *body, const Onnx__Graph *message, struct slot *const *inputs,
                          size_t count);

/* `trip_count` and `condition` are from around the loop, and may be NULL. The others are the
 * body's. */
struct loop_edges {
    struct slot *trip_count, *condition;
    struct slot *goes_on;
    struct slot **results; /* the carried values, then the scan outputs */
    size_t result_count;
};

/* Emits the layer, and replaces each result with the layer's output. `results` may be NULL after a
 * fatal problem. */
void body_end(struct body *body, struct loop_edges edges);

/* The node's graph attribute "body", if it has that many inputs, and from `least_outputs` on. The
 * draft gets the node's other attributes. NULL after noting a problem. */
const Onnx__Graph *body_find(struct scope *scope, const Onnx__Node *node, struct layer_draft *draft,
                             size_t input_count, size_t least_outputs);

/* Notes a problem unless the draft has all its inputs from `first` on. */
bool require_inputs(struct emitter *e, const struct layer_draft *draft, int first);

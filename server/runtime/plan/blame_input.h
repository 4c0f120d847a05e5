/* Traces a layer's complaint back to the input of the request that caused it. */
#pragma once

#include "runtime/graph/graph.h"

/* `err` is from a run of `graph` on `inputs`, and blames a layer. Where it can, this makes the
 * message start from the input, and the axis or element of it, that the layer cannot take.
 *
 * `samples` are inputs that are known to fit. If that is NULL, no other sizes are tried. */
void blame_input(struct graph *graph, const struct tensor *inputs, const struct tensor *samples,
                 struct error *err);

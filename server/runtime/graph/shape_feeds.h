/* Tracing which tensors the shapes of others are computed from. */
#pragma once

#include "runtime/graph/graph.h"

/* Sets `feeds_shape` on each input of the layer that a shape is computed from, or that must be as
 * exact as one (op_needs_exact_input). Call it first on all later layers, and on those of the
 * layer's branches. */
void layer_mark_shape_feeds(const struct layer *layer);

/* The names that a model's own file has for the classes of an output. */
#pragma once

#include "runtime/graph/graph.h"

/* If ONNX has this tensor as a map for each row: the keys, which are INT64 or strings and name its
 * columns. Otherwise NULL. */
const struct tensor *class_labels_of(const struct slot *slot);

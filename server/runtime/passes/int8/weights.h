/* Weights in 8 bits, with a scale for each output channel. */
#pragma once

#include "base/map.h"
#include "runtime/graph/graph.h"

/* The weights that were quantised for one graph. Graphs that differ only in which layers they keep
 * in float take them from one another, and so share their packed forms too. Zeroed, it is empty. */
struct int8_weights {
    struct map by_source;
    struct arena arena;
    struct int8_weight *first;
};

/* Finds or makes the INT8 form of the weights of a layer that layers.h accepts. Those of a matrix
 * product become [depth, columns]. The result lasts as long as `own`, and has no type if a weight
 * is not finite. `earlier` may be NULL, and is only read. */
const struct tensor *int8_weights_get(struct int8_weights *own, const struct int8_weights *earlier,
                                      const struct node *n, struct error *err);

void int8_weights_free(struct int8_weights *weights);

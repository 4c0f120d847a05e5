/* TreeEnsembleClassifier and TreeEnsembleRegressor list their nodes and leaves together, and name
 * each by its tree and an id. This renumbers them for a TreeEnsemble layer. */
#pragma once

#include "import/onnx/ml/lists.h"
#include "ops/ml/forest.h"

/* Entry i gives the leaf (trees[i], nodes[i]) a weight for a target. */
struct leaf_weights {
    struct tensor trees, nodes, targets, values;
};

/* Takes the draft's attributes nodes_*, and emits the layer on x. */
struct slot *emit_listed_trees(struct emitter *e, struct layer_draft *draft, struct slot *x,
                               const struct leaf_weights *weights, int64_t target_count,
                               enum aggregate aggregate);

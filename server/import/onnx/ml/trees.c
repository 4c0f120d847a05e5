/* The three operators for decision trees. Each becomes a TreeEnsemble layer that only adds the
 * leaves up, and standard operators for the rest. */
#include <inttypes.h>

#include "import/onnx/ml/node_lists.h"
#include "import/onnx/ml/scores.h"
#include "ops/tensor/codec.h"

static void lower_tree_ensemble(struct emitter *e, struct layer_draft *draft)
{
    const int64_t transform = draft_take_int(draft, "post_transform", TRANSFORM_NONE);
    TAKE_LIST(e, draft, TYPES_NUMBER, "nodes_hitrates"); /* a hint */
    if (transform < TRANSFORM_NONE || transform > TRANSFORM_PROBIT)
        problem_add(e->problems, PROBLEM_ATTRIBUTE, "TreeEnsemble.post_transform=%" PRId64,
                    transform);
    draft->inputs[0] = emit_rows(e, draft->inputs[0]);
    emit_draft_as(e, draft, &op_tree_ensemble);
    draft->outputs[0] = emit_any_transform(e, draft->outputs[0], (enum post_transform)transform);
}

static struct tensor take_base_values(struct emitter *e, struct layer_draft *draft)
{
    return TAKE_LIST(e, draft, TYPES_FLOAT, "base_values", "base_values_as_tensor");
}

static struct slot *add_base_values(struct emitter *e, struct slot *sums, const struct tensor *base,
                                    int64_t width)
{
    if (list_length(base) == 0 || !require_length(e, base, "base_values", width))
        return sums;
    return emit(e, "Add", OPERANDS(sums, emit_list(e, base, sums->tensor.type)));
}

static void lower_regressor(struct emitter *e, struct layer_draft *draft)
{
    static const enum aggregate aggregates[] = {AGGREGATE_SUM, AGGREGATE_AVERAGE, AGGREGATE_MIN,
                                                AGGREGATE_MAX};
    const int function =
        take_choice(e, draft, "aggregate_function", CHOICES("SUM", "AVERAGE", "MIN", "MAX"));
    const int64_t width = draft_take_int(draft, "n_targets", 1);
    const struct tensor base = take_base_values(e, draft);
    struct leaf_weights weights;
    weights.trees = take_ints(e, draft, "target_treeids");
    weights.nodes = take_ints(e, draft, "target_nodeids");
    weights.targets = take_ints(e, draft, "target_ids");
    weights.values = TAKE_LIST(e, draft, TYPES_FLOAT, "target_weights", "target_weights_as_tensor");

    struct slot *x = emit_features(e, draft, widest_float(draft));
    struct slot *sums = emit_listed_trees(e, draft, x, &weights, width, aggregates[function]);
    struct slot *scores = emit_cast(e, add_base_values(e, sums, &base, width), DT_F32);
    draft->outputs[0] = emit_transform(e, scores, width, take_transform(e, draft));
}

struct classifier {
    struct tensor labels, base;
    struct leaf_weights weights;
    enum post_transform transform;
};

/* The one class that all weights are for, or -1. */
static int64_t only_class(const struct leaf_weights *weights)
{
    const int64_t *targets = weights->targets.data;
    for (int64_t i = 1; i < list_length(&weights->targets); i++)
        if (targets[i] != targets[0])
            return -1;
    return list_length(&weights->targets) > 0 ? targets[0] : -1;
}

/* One score for two classes is a probability, unless it can be negative. */
static bool is_margin(const struct leaf_weights *weights)
{
    for (int64_t i = 0; i < list_length(&weights->values); i++)
        if (tensor_get(&weights->values, i) < 0)
            return true;
    return false;
}

/* The logistic function takes a margin too, though a few small trees may have no negative leaf. */
static struct slot *emit_second_wins(struct emitter *e, const struct classifier *c,
                                     struct slot *score)
{
    const bool turns_at_zero = c->transform == TRANSFORM_LOGISTIC || is_margin(&c->weights);
    return emit_is_above(e, score, turns_at_zero ? 0 : 0.5);
}

/* Converters give two classes one score. It is the second's, although it has the first's id. */
static void classify_by_one_score(struct emitter *e, struct layer_draft *draft, struct slot *x,
                                  const struct classifier *c)
{
    struct slot *sum = emit_listed_trees(e, draft, x, &c->weights, 1, AGGREGATE_SUM);
    sum = add_base_values(e, sum, &c->base, 1);
    struct slot *winners = emit_second_wins(e, c, sum);
    struct slot *pair =
        emit_pair(e, emit_cast(e, sum, DT_F32), is_margin(&c->weights), c->transform);
    finish_classifier(e, draft, &c->labels, winners, pair);
}

static struct tensor padded_to_two(struct emitter *e, const struct tensor *one)
{
    const struct tensor two = new_list(e, one->type, 2);
    if (list_length(&two) > 0)
        tensor_set(&two, 0, tensor_get(one, 0));
    return two;
}

static void lower_classifier(struct emitter *e, struct layer_draft *draft)
{
    struct classifier c;
    c.labels = TAKE_LIST(e, draft, TYPES_LABEL, "classlabels_int64s", "classlabels_strings");
    c.base = take_base_values(e, draft);
    c.transform = take_transform(e, draft);
    c.weights.trees = take_ints(e, draft, "class_treeids");
    c.weights.nodes = take_ints(e, draft, "class_nodeids");
    c.weights.targets = take_ints(e, draft, "class_ids");
    c.weights.values = TAKE_LIST(e, draft, TYPES_FLOAT, "class_weights", "class_weights_as_tensor");
    require_entries(e, &c.labels, "class labels");

    const int64_t width = MAX(list_length(&c.labels), 1);
    struct slot *x = emit_features(e, draft, widest_float(draft));
    const int64_t scored = width == 2 ? only_class(&c.weights) : -1;
    if (scored == 0 && list_length(&c.base) < 2) {
        classify_by_one_score(e, draft, x, &c);
        return;
    }
    if (width == 2 && list_length(&c.base) == 1)
        c.base = padded_to_two(e, &c.base);
    struct slot *sums = emit_listed_trees(e, draft, x, &c.weights, width, AGGREGATE_SUM);
    sums = add_base_values(e, sums, &c.base, width);
    struct slot *winners;
    if (scored < 0)
        winners = emit_highest(e, sums);
    else
        winners = emit_second_wins(e, &c,
                                   emit_with(e, "Gather", OPERANDS(sums, emit_one_int(e, scored)),
                                             SETTINGS(int_attr("axis", 1))));
    struct slot *scores = emit_transform(e, emit_cast(e, sums, DT_F32), width, c.transform);
    finish_classifier(e, draft, &c.labels, winners, scores);
}

const struct mapping onnx_ml_trees[] = {
    ML("TreeEnsemble", lower_tree_ensemble, 1, 1),
    ML("TreeEnsembleClassifier", lower_classifier, 1, 1, 2),
    ML("TreeEnsembleRegressor", lower_regressor, 1, 1),
    {0},
};

/* TreeEnsemble, as in ai.onnx.ml but with no post_transform. With `leaf_offsets` a leaf may have
 * any number of weights.
 *
 * Weights are added in the order of the trees, in fp32 unless the input is FP64. That is how ONNX
 * Runtime adds them on one thread, so a tied vote falls the same way. */
#include <inttypes.h>

#include "ops/ml/forest_layout.h"
#include "ops/ml/ml.h"
#include "ops/nn/float_operands.h"

static enum dtype sum_type(const struct node *n)
{
    return n->in[0]->type == DT_F64 ? DT_F64 : DT_F32;
}

static const void *tree_ensemble_compile(const struct node *n, struct arena *arena,
                                         struct error *err)
{
    struct forest *forest = arena_alloc(arena, sizeof *forest);
    if (!forest)
        return fail_null_memory(err);
    const bool ok =
        forest_read(forest, n, arena, err) && forest_lay_out(forest, sum_type(n), arena, err);
    return ok ? forest : NULL;
}

static bool tree_ensemble_infer(struct node *n, struct error *err)
{
    const struct forest *forest = n->compiled;
    const struct shape *x = &n->in[0]->shape;
    if (!require_table(n, err))
        return false;
    if ((uint64_t)x->dims[1] < forest->feature_count)
        return fail(err, ERR_INVALID, "the trees read %zu features, but a row has %" PRId64,
                    forest->feature_count, x->dims[1]);
    n->out[0]->shape = (struct shape){2, {x->dims[0], (int64_t)forest->target_count}};
    return true;
}

static bool is_member(const struct forest *forest, size_t node, double x)
{
    const struct index_range set = forest_members(forest, node);
    for (size_t i = set.first; i < set.end; i++)
        if (tensor_get(forest->members, (int64_t)i) == x)
            return true;
    return false;
}

static bool outcome_at(const struct forest *forest, size_t node, double x)
{
    const double split = tensor_get(forest->splits, (int64_t)node);
    if (isnan(x) && forest_missing_is_true(forest, node))
        return true;
    switch (forest->modes[node]) {
    case BRANCH_LEQ:
        return x <= split;
    case BRANCH_LT:
        return x < split;
    case BRANCH_GTE:
        return x >= split;
    case BRANCH_GT:
        return x > split;
    case BRANCH_EQ:
        return x == split;
    case BRANCH_NEQ:
        return x != split;
    default:
        return is_member(forest, node, x);
    }
}

static double rounded(double value, enum dtype type)
{
    return type == DT_F64 ? value : (float)value;
}

struct total {
    double value;
    bool is_set;
};

static void add_weight(struct total *total, double weight, enum aggregate aggregate,
                       enum dtype type)
{
    if (aggregate == AGGREGATE_SUM || aggregate == AGGREGATE_AVERAGE)
        total->value = rounded(total->value + rounded(weight, type), type);
    else if (!total->is_set ||
             (aggregate == AGGREGATE_MIN ? weight < total->value : weight > total->value))
        *total = (struct total){weight, true};
}

static void predict_row(const void *context, int64_t row, void *scratch)
{
    const struct node *n = context;
    const struct forest *forest = n->compiled;
    const int64_t start = row * n->in[0]->shape.dims[1];
    const int64_t width = (int64_t)forest->target_count;
    struct total *totals = polled_fill(scratch, 0, forest->target_count * sizeof *totals);
    for (size_t tree = 0; tree < forest->tree_count; tree++) {
        uint32_t at = (uint32_t)forest->roots[tree];
        while (!(at & LEAF_BIT)) {
            const double x = tensor_get(n->in[0], start + forest->features[at]);
            at = forest_child(forest, at, outcome_at(forest, at, x));
        }
        const struct index_range own = forest_weights(forest, at & ~LEAF_BIT);
        for (size_t i = own.first; i < own.end; i++)
            add_weight(&totals[forest->targets[i]], tensor_get(forest->weights, (int64_t)i),
                       forest->aggregate, sum_type(n));
    }
    for (int64_t target = 0; target < width; target++)
        tensor_set(n->out[0], row * width + target, totals[target].value / forest_divisor(forest));
}

static bool tree_ensemble_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct node *n = &d->node;
    const int64_t rows = n->in[0]->shape.dims[0];
    spread_items(d->team, rows, node_flops(n) / (double)rows, predict_row, n);
    return true;
}

static double tree_ensemble_flops(const struct node *n)
{
    return forest_row_work(n->compiled) * (double)n->in[0]->shape.dims[0];
}

const struct op op_tree_ensemble = {
    .name = "TreeEnsemble",
    .min_inputs = 1,
    .max_inputs = 1,
    .types = TYPES_FLOAT,
    .attrs =
        ATTRS({"aggregate_function", ATTR_INT}, {"leaf_offsets", ATTR_INTS},
              {"leaf_targetids", ATTR_INTS, true}, {"leaf_weights", ATTR_TENSOR, true},
              {"membership_values", ATTR_TENSOR}, {"n_targets", ATTR_INT},
              {"nodes_falseleafs", ATTR_INTS, true}, {"nodes_falsenodeids", ATTR_INTS, true},
              {"nodes_featureids", ATTR_INTS, true}, {"nodes_missing_value_tracks_true", ATTR_INTS},
              {"nodes_modes", ATTR_TENSOR, true}, {"nodes_splits", ATTR_TENSOR, true},
              {"nodes_trueleafs", ATTR_INTS, true}, {"nodes_truenodeids", ATTR_INTS, true},
              {"tree_roots", ATTR_INTS, true}),
    .compile = tree_ensemble_compile,
    .infer = tree_ensemble_infer,
    .reference = tree_ensemble_reference,
    .row_axis = rows_of_first_input,
    .flops = tree_ensemble_flops,
};

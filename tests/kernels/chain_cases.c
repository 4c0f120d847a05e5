/* Chains of convolutions around a depthwise one. */
#include "cases.h"
#include "ops/nn/conv_chain.h"

struct stage_shape {
    int64_t inputs, outputs, groups, size, stride;
};

static void *kept(struct trial *t, const void *source, size_t size)
{
    void *copy = arena_copy(&t->arena, source, size);
    if (!copy)
        trial_fail(t, "out of memory");
    return copy;
}

/* Builds a stage on the trial's own node, and then moves its attributes and epilogue aside. */
static const struct node *add_stage(struct trial *t, int stage, struct stage_shape shape)
{
    static const enum dtype types[] = {DT_F32, DT_F32, DT_F16, DT_BF16};
    const int64_t depth = shape.inputs / shape.groups;
    const struct shape weights = SHAPE(shape.outputs, depth, shape.size, shape.size);
    /* Weights of this size keep each stage's outputs about as large as its inputs. */
    const double range = 1 / sqrt((double)shape_span(&weights, 1, weights.rank));
    trial_make_constant(trial_input(t, CHAIN_WEIGHTS(stage), PICK_FROM(t, types), weights, range));
    if (!one_in(t, 3))
        trial_input(t, CHAIN_BIAS(stage), DT_F32, SHAPE(shape.outputs), 1);
    int64_t pads[4] = {0};
    for (int i = 0; shape.size > 1 && i < 2; i++) {
        pads[i] = pick(t, 0, shape.size);
        pads[i + 2] = MAX(shape.size - 1 - pads[i], 0) + one_in(t, 4);
    }
    trial_ints(t, "pads", pads, COUNT_OF(pads));
    trial_ints(t, "strides", (int64_t[]){shape.stride, shape.stride}, 2);
    trial_int(t, "group", shape.groups);
    trial_int(t, "channels_last", 1);
    t->node.epilogue = (struct epilogue){.clamps = one_in(t, 2), .low = -0.5F, .high = 1};
    maybe_activate(t);

    struct node node = {&op_conv, .output_count = 1, .attr_count = t->node.attr_count,
                        .attrs = kept(t, t->attrs, sizeof t->attrs), .epilogue = t->node.epilogue};
    t->node.attr_count = 0;
    return kept(t, &node, sizeof node);
}

static void chain(struct trial *t, const struct kernel_case *c)
{
    const int64_t absent = pick(t, CHAIN_EXPAND, CHAIN_PROJECT); /* none is, if it says depthwise */
    const int64_t channels = pick(t, 2, 70);
    const int64_t inputs = absent == CHAIN_EXPAND ? channels : pick(t, 1, 16);
    const int64_t side = t->large ? 50 : 14;
    trial_input(t, 0, DT_F32,
                SHAPE(pick(t, 1, 2), pick(t, t->large ? 30 : 1, side), pick(t, 1, side), inputs),
                1);

    const struct node *stages[CHAIN_STAGES] = {0};
    if (absent != CHAIN_EXPAND)
        stages[CHAIN_EXPAND] = add_stage(
            t, CHAIN_EXPAND,
            (struct stage_shape){inputs, channels, 1, one_in(t, 3) ? 3 : 1, one_in(t, 4) ? 2 : 1});
    const int64_t size = one_in(t, 2) ? 3 : 3 + 2 * pick(t, 1, 2);
    stages[CHAIN_DEPTHWISE] = add_stage(
        t, CHAIN_DEPTHWISE,
        (struct stage_shape){channels, channels, channels, size, size < 7 ? pick(t, 1, 2) : 1});
    if (absent != CHAIN_PROJECT)
        stages[CHAIN_PROJECT] =
            add_stage(t, CHAIN_PROJECT, (struct stage_shape){channels, pick(t, 1, 60), 1, 1, 1});
    t->node.stages = kept(t, stages, sizeof stages);
    trial_infer(t, c->op);

    if (stages[CHAIN_PROJECT] && one_in(t, 2)) {
        struct shape residual = t->output.shape;
        residual.dims[3] = one_in(t, 2) ? residual.dims[3] : pick(t, 1, residual.dims[3]);
        trial_input(t, CHAIN_RESIDUAL, DT_F32, residual, 1);
        t->node.epilogue.residual = CHAIN_RESIDUAL;
    }
    t->tolerance = c->tolerance;
}

/* Values stay within a few units, through three sums of up to 144 terms and three activations. */
const struct kernel_case chain_cases[] = {
    {"conv chain", chain, &op_conv_chain, 96, {.absolute = 2e-6}},
    {0},
};

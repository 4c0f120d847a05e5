/* Layers that are long in one way or another. Their inputs are all 0.1, the worst for a running
 * sum, as each addition then rounds the same way. */
#include "cases.h"

#include "ops/op.h"
#include "ops/tensor/codec.h"

static struct tensor *add_tenths(struct trial *t, int index, struct shape shape)
{
    struct tensor *tensor = trial_input(t, index, DT_F32, shape, 0);
    for (int64_t i = tensor_count(tensor) - 1; i >= 0; i--)
        ((float *)tensor->data)[i] = 0.1F;
    return tensor;
}

static void add_operands(struct trial *t, const struct kernel_case *c, struct shape input,
                         struct shape weights)
{
    if (c->type == DT_I8) {
        trial_quantise(t, trial_input(t, 0, DT_I8, input, 9), -1, 0.01, 0);
        trial_quantise(t, trial_input(t, 1, DT_I8, weights, 9), -1, 0.01, 0);
        t->output.type = DT_I8;
        trial_quantise(t, &t->output, -1, 0.1, 0);
    } else {
        add_tenths(t, 0, input);
        add_tenths(t, 1, weights);
    }
    trial_make_constant(t->in[1]);
}

/* The sizes are m, k and n. */
static void matmul(struct trial *t, const struct kernel_case *c)
{
    add_operands(t, c, SHAPE(c->sizes[0], c->sizes[1]), SHAPE(c->sizes[1], c->sizes[2]));
    trial_infer(t, c->op);
}

/* The sizes are the image's side, channels, kernel, outputs and groups. */
static void conv(struct trial *t, const struct kernel_case *c)
{
    const int64_t *sizes = c->sizes;
    add_operands(t, c, SHAPE(1, sizes[0], sizes[0], sizes[1]),
                 SHAPE(sizes[3], sizes[1] / sizes[4], sizes[2], sizes[2]));
    trial_int(t, "group", sizes[4]);
    trial_int(t, "channels_last", 1);
    trial_infer(t, c->op);
}

/* The sizes are the image's height, width and channels, and the window's height and width. */
static void image(struct trial *t, const struct kernel_case *c)
{
    add_tenths(t, 0, SHAPE(1, c->sizes[0], c->sizes[1], c->sizes[2]));
    if (c->sizes[3])
        trial_ints(t, "kernel_shape", c->sizes + 3, 2);
    for (int i = 1; i < c->op->min_inputs; i++)
        add_tenths(t, i, SHAPE(c->sizes[2]));
    trial_int(t, "channels_last", 1);
    trial_infer(t, c->op);
}

/* A matrix, and a row for an operator that needs a second input. */
static void rows(struct trial *t, const struct kernel_case *c)
{
    float *x = add_tenths(t, 0, SHAPE(c->sizes[0], c->sizes[1]))->data;
    x[0] = 1; /* so that the terms of a softmax or a variance are not all round */
    if (c->op->min_inputs > 1)
        add_tenths(t, 1, SHAPE(c->sizes[1]));
    trial_infer(t, c->op);
}

/* The sizes are the queries, the keys and the size of a head. */
static void attention(struct trial *t, const struct kernel_case *c)
{
    for (int i = 0; i < 3; i++)
        add_tenths(t, i, SHAPE(1, 1, c->sizes[i > 0], c->sizes[2]));
    trial_infer(t, c->op);
}

/* The sizes are the steps and the size of the state. */
static void lstm(struct trial *t, const struct kernel_case *c)
{
    add_tenths(t, 0, SHAPE(c->sizes[0], 1, 1));
    trial_make_constant(add_tenths(t, 1, SHAPE(1, 4 * c->sizes[1], 1)));
    trial_make_constant(add_tenths(t, 2, SHAPE(1, 4 * c->sizes[1], c->sizes[1])));
    trial_int(t, "hidden_size", c->sizes[1]);
    trial_infer(t, c->op);
}

#define LONG(build, op, ...) #build " " #__VA_ARGS__, build, &op_##op, 1, .sizes = {__VA_ARGS__ }

/* What rounding explains in a sum of SUM_PART terms. One running sum is ten times further off. */
#define PARTED .tolerance.relative = (SUM_PART * 0x1p-25)

const struct kernel_case long_sum_cases[] = {
    {LONG(matmul, matmul, 3, 50001, 3), PARTED},
    {LONG(matmul, matmul, 9, 5000, 141), PARTED},
    {LONG(conv, conv, 4, 5001, 3, 5, 1), PARTED},
    {LONG(conv, conv, 101, 17, 100, 2, 1), PARTED},
    {LONG(conv, conv, 128, 2, 127, 2, 2), PARTED},
    {LONG(conv, conv, 8, 20000, 1, 1, 1), .tolerance.relative = LONGEST_SUM * 0x1p-26},
    {LONG(image, average_pool, 1, 100003, 2, 1, 100000), PARTED},
    {LONG(image, average_pool, 100003, 1, 2, 100000, 1), PARTED},
    {LONG(image, global_average_pool, 700, 701, 2), PARTED},
    {LONG(rows, reduce_sum, 1, 500003), PARTED},
    {LONG(rows, softmax, 1, 200003), PARTED},
    {LONG(attention, attention, 2, 60001, 2), PARTED},
    {0},
};

const struct kernel_case long_run_cases[] = {
    {LONG(matmul, matmul, 1, 50000, 32)},
    {LONG(matmul, matmul, 1, 32, 100000)},
    {LONG(matmul, matmul, 20000, 16, 16)},
    {LONG(matmul, matmul, 2000, 64, 64), .type = DT_I8},
    {LONG(conv, conv, 60, 32, 3, 64, 1)},
    {LONG(conv, conv, 200, 3, 5, 8, 1)},
    {LONG(conv, conv, 100, 32, 5, 32, 32)},
    {LONG(conv, conv, 100, 32, 4, 32, 32)},
    {LONG(conv, conv, 100, 32, 3, 32, 32), .type = DT_I8},
    {LONG(conv, conv_transpose, 100, 16, 2, 16, 1)},
    {LONG(image, max_pool, 1, 100000, 4, 1, 3)},
    {LONG(image, global_max_pool, 300, 300, 4)},
    {LONG(image, instance_normalization, 100, 100, 32)},
    {LONG(rows, add, 1, 600000)},
    {LONG(rows, tanh, 1, 600000)},
    {LONG(rows, convert_fp32_to_fp16, 1, 600000)},
    {LONG(rows, transpose, 800, 800)},
    {LONG(rows, reduce_sum, 1, 100000)},
    {LONG(rows, softmax, 1, 100000)},
    {LONG(rows, layer_normalization, 1, 100000)},
    {LONG(attention, attention, 300, 300, 16)},
    {LONG(lstm, lstm, 300, 64)},
    {LONG(boosted_trees, tree_ensemble, 500, 200, 6)},
    {0},
};

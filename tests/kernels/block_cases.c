/* Products whose weights stay in blocks of codes. */
#include <string.h>

#include "harness.h"
#include "ops/quant/block_weights.h"
#include "ops/tensor/codec.h"

/* A case's sizes are the least and most rows, the accuracy level, and the depth if that is not 0.
 */
enum { LEAST_ROWS, MOST_ROWS, ACCURACY, DEPTH };

/* Any codes that stand for finite numbers. */
static void add_codes(struct trial *t, int index, enum dtype type, struct shape shape)
{
    struct tensor *codes = trial_input(t, index, type, shape, 0);
    for (size_t i = 0; i < tensor_bytes(codes); i++)
        ((uint8_t *)codes->data)[i] = (uint8_t)pick(t, 0, UINT8_MAX);
    for (int64_t i = 0; dtype_in(type, TYPES_COMPACT_FLOAT) && i < tensor_count(codes); i++)
        if (!isfinite(tensor_get(codes, i)))
            tensor_set(codes, i, 1);
    trial_make_constant(codes);
}

/* They bring the weights to about 1 at most. */
static void add_scales(struct trial *t, int format, struct shape shape)
{
    float values[MOST_CODES] = {0}, largest = 0;
    format_values(block_format_of(format), values);
    for (size_t i = 0; i < MOST_CODES; i++)
        largest = isfinite(values[i]) ? fmaxf(largest, values[i]) : largest;
    trial_make_constant(trial_input(t, BLOCK_SCALES, DT_F32, shape, 1 / largest));
}

static void add_nbits(struct trial *t, int64_t depth, int64_t columns, bool rounds)
{
    const int64_t bits = 2 << pick(t, 0, 2), block = 16 << pick(t, 0, rounds ? 4 : 5);
    const int64_t blocks = (int64_t)divide_up(depth, block);
    int format;
    REQUIRE(unsigned_format(bits, &format, IGNORE_ERROR));
    add_codes(t, BLOCK_CODES, DT_U8, SHAPE(columns, blocks, block * bits / 8));
    add_scales(t, format, SHAPE(columns, blocks));
    if (one_in(t, 2))
        add_codes(t, BLOCK_ZERO_POINTS, DT_U8, SHAPE(columns, divide_up(blocks * bits, 8)));
    else if (!rounds && one_in(t, 2))
        trial_make_constant(trial_input(t, BLOCK_ZERO_POINTS, DT_F32, SHAPE(columns * blocks), 3));
    if (!rounds && one_in(t, 4)) {
        const struct tensor *groups = trial_input(t, BLOCK_GROUPS, DT_I32, SHAPE(depth), 0);
        for (int64_t k = 0; k < depth; k++)
            tensor_set_int(groups, k, pick(t, 0, blocks - 1));
    }
    trial_int(t, "bits", bits);
    trial_int(t, "block_size", block);
}

static void add_bnb4(struct trial *t, int64_t depth, int64_t columns)
{
    const bool transposed = !one_in(t, 3);
    const int64_t length = transposed ? depth : columns, block = length & -length;
    add_codes(t, BLOCK_CODES, DT_U8, SHAPE((depth * columns + 1) / 2));
    add_scales(t, FORMAT_BNB_NF4, SHAPE(depth * columns / block));
    trial_int(t, "quant_type", one_in(t, 2));
    trial_int(t, "transB", transposed);
    trial_int(t, "block_size", block);
    trial_int(t, "K", length);
    trial_int(t, "N", depth * columns / length);
}

/* One scale, one for each index of either axis, or blocks along either axis. */
static void add_dequantised(struct trial *t, int64_t depth, int64_t columns, bool rounds)
{
    static const enum dtype integers[] = {DT_U8, DT_I8, DT_U4, DT_I4, DT_U2, DT_I2};
    static const enum dtype floats[] = {DT_F8_E4M3, DT_F8_E4M3_UZ, DT_F8_E5M2, DT_F8_E5M2_UZ,
                                        DT_F4_E2M1, DT_F6_E2M3,    DT_F6_E3M2};
    static const int64_t blocks[] = {0, 0, 1, 5, 8, 16, 24, 32, 48, 64};
    const enum dtype type = rounds || one_in(t, 2) ? PICK_FROM(t, integers) : PICK_FROM(t, floats);
    const bool transposed = one_in(t, 2);
    const struct shape shape = transposed ? SHAPE(columns, depth) : SHAPE(depth, columns);
    const int64_t block = rounds ? 16 * pick(t, 0, 3) : PICK_FROM(t, blocks);
    const int axis = rounds ? transposed == (block > 0) : one_in(t, 2);
    struct shape scales = shape;
    if (block)
        scales.dims[axis] = (int64_t)divide_up(shape.dims[axis], block);
    else
        scales = one_in(t, 3) ? (struct shape){0} : SHAPE(shape.dims[axis]);
    add_codes(t, BLOCK_CODES, type, shape);
    add_scales(t, (int)type, scales);
    if (one_in(t, 2))
        add_codes(t, BLOCK_ZERO_POINTS, type, scales);
    trial_int(t, "quantize_axis", axis);
    trial_int(t, "block_size", block);
    trial_int(t, "transB", transposed);
}

static void product(struct trial *t, const struct kernel_case *c)
{
    const int64_t *sizes = c->sizes;
    const int64_t rows = pick(t, sizes[LEAST_ROWS], sizes[MOST_ROWS]);
    const int64_t whole = 32 * pick(t, 1, t->large ? 20 : 4);
    const int64_t depth = sizes[DEPTH] ? sizes[DEPTH] : one_in(t, 2) ? whole : pick(t, 1, whole);
    const int64_t columns = pick(t, 1, t->large && !sizes[DEPTH] ? 200 : 70);
    trial_input(t, BLOCK_INPUT, DT_F32, SHAPE(rows, depth), 1);
    if (c->op == &op_matmul_nbits) {
        add_nbits(t, depth, columns, sizes[ACCURACY]);
        trial_int(t, "K", depth);
        trial_int(t, "N", columns);
    } else if (c->op == &op_matmul_bnb4) {
        add_bnb4(t, depth, columns);
    } else {
        add_dequantised(t, depth, columns, sizes[ACCURACY]);
    }
    if (sizes[ACCURACY])
        trial_int(t, "accuracy_level", sizes[ACCURACY]);
    trial_infer(t, c->op);
    add_epilogue(t, c->op->max_inputs, true);
    maybe_activate(t);
    t->tolerance.terms = depth;
}

#define PRODUCT(op, seeds, ...)                                                                    \
#op " " #__VA_ARGS__, product, &op_##op, seeds, .sizes = {__VA_ARGS__ }

const struct kernel_case block_cases[] = {
    {PRODUCT(matmul_nbits, 24, 1, 1)},
    {PRODUCT(matmul_nbits, 24, 2, 20)},
    {PRODUCT(matmul_nbits, 48, 1, 11, ACCURACY_INT8)},
    {PRODUCT(matmul_nbits, 2, 2, 3, 0, LONGEST_SUM + 100)},
    {PRODUCT(matmul_bnb4, 8, 1, 1)},
    {PRODUCT(matmul_bnb4, 8, 2, 9)},
    {PRODUCT(dequantize_matmul, 48, 1, 1)},
    {PRODUCT(dequantize_matmul, 48, 2, 9)},
    {PRODUCT(dequantize_matmul, 24, 1, 9, ACCURACY_INT8)},
    {0},
};

const struct tensor *block_magnitudes(struct trial *t, struct descriptor *d)
{
    struct block_product_shape shape;
    struct block_reader reader;
    REQUIRE(block_product_resolve(&t->node, &shape, IGNORE_ERROR));
    block_reader_init(&reader, &shape.weights);
    struct tensor *dense = d->node.in[BLOCK_CODES];
    *dense = (struct tensor){DT_F32, SHAPE(shape.depth, shape.columns)};
    dense->data = trial_buffer(t, tensor_bytes(dense));
    for (int64_t i = tensor_count(dense) - 1; i >= 0; i--) {
        double weight;
        block_read_run(&reader, (int64_t[]){i % shape.columns, i / shape.columns}, 1, &weight,
                       NULL);
        tensor_set(dense, i, fabs(weight));
    }
    d->node.op = &op_matmul;
    const struct workload workload = workload_reference(&d->node);
    d->scratch = trial_buffer(t, round_up(workload.scratch, CACHE_LINE));
    trial_run(t, &workload, d);
    return d->node.out[0];
}

static const float *run_at(struct trial *t, size_t level, struct team *team)
{
    const struct workload workload = trial_prepare(t, isa_level(level), (int)pick(t, 1, 6));
    const struct descriptor d = trial_descriptor(t, &workload, team);
    trial_run(t, &workload, &d);
    return d.node.out[0]->data;
}

static void check_last_row_alone(const struct kernel_case *c, uint64_t seed, size_t level,
                                 struct team *team)
{
    struct trial t;
    trial_begin(&t, seed);
    c->build(&t, c);
    const float *together = run_at(&t, level, team);
    const int64_t last = t.output.shape.dims[0] - 1, columns = t.output.shape.dims[1];
    for (int i = 0; i < t.node.input_count; i++) {
        if (i != BLOCK_INPUT && i != t.node.epilogue.residual)
            continue;
        t.in[i]->data = (float *)t.in[i]->data + last * t.in[i]->shape.dims[1];
        t.in[i]->shape.dims[0] = 1;
    }
    t.output.shape.dims[0] = 1;
    const float *alone = run_at(&t, level, team);
    for (int64_t i = 0; i < columns; i++)
        if (!is_same(alone[i], together[last * columns + i]))
            trial_fail(&t, "on %s, column %d differs in a batch", isa_level(level)->isa, (int)i);
    trial_end(&t);
}

void block_rows_do_not_depend_on_the_batch(void)
{
    struct trial owner;
    struct pair pair = pair_new(&owner);
    for (const struct kernel_case *c = block_cases; c->name; c++)
        for (int seed = 0; c->sizes[MOST_ROWS] > 1 && seed < MIN(c->seeds, 12); seed++)
            for (size_t level = first_level; isa_level(level); level++)
                check_last_row_alone(c, (uint64_t)(c - block_cases) * 100000 + seed, level,
                                     &pair.team);
    trial_end(&owner);
}

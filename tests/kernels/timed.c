/* Shapes from well-known networks, for timing. */
#include "cases.h"

#include "ops/op.h"

static void add_bytes(struct trial *t, int index, enum dtype type, struct shape shape)
{
    trial_quantise(t, trial_input(t, index, type, shape, INT8_MAX), -1, 0.01, 0);
    t->output.type = DT_I8;
    trial_quantise(t, &t->output, -1, 0.1, 0);
}

/* A type of 8 bits is that of the activations, and the weights are then INT8. */
static void add_constant_weights(struct trial *t, const struct kernel_case *c, struct shape shape)
{
    if (c->type == DT_I8 || c->type == DT_U8) {
        add_bytes(t, 0, c->type, t->in[0]->shape);
        add_bytes(t, 1, DT_I8, shape);
        trial_make_constant(t->in[1]);
        return;
    }
    trial_make_constant(trial_input(t, 1, c->type ? c->type : DT_F32, shape, 1));
    trial_input(t, 2, DT_F32, SHAPE(shape.dims[0]), 1);
}

static void add_square_window(struct trial *t, const int64_t *sizes)
{
    const int64_t pad = sizes[2] / 2;
    trial_input(t, 0, DT_F32, SHAPE(1, sizes[0], sizes[0], sizes[1]), 1);
    trial_ints(t, "kernel_shape", (int64_t[]){sizes[2], sizes[2]}, 2);
    trial_ints(t, "strides", (int64_t[]){sizes[3], sizes[3]}, 2);
    trial_ints(t, "pads", (int64_t[]){pad, pad, pad, pad}, 4);
    trial_int(t, "channels_last", 1);
}

/* The sizes are the image's side, channels, kernel, stride, outputs and groups. */
static void conv(struct trial *t, const struct kernel_case *c)
{
    const int64_t *sizes = c->sizes;
    const int64_t groups = MAX(sizes[5], 1);
    add_square_window(t, sizes);
    add_constant_weights(t, c, SHAPE(sizes[4], sizes[1] / groups, sizes[2], sizes[2]));
    trial_int(t, "group", groups);
    trial_infer(t, c->op);
    t->node.epilogue = (struct epilogue){.clamps = true, .low = 0, .high = 6};
}

static void pool(struct trial *t, const struct kernel_case *c)
{
    add_square_window(t, c->sizes);
    trial_infer(t, c->op);
}

/* The sizes are m, k and n. */
static void gemm(struct trial *t, const struct kernel_case *c)
{
    trial_input(t, 0, DT_F32, SHAPE(c->sizes[0], c->sizes[1]), 1);
    add_constant_weights(t, c, SHAPE(c->sizes[2], c->sizes[1]));
    trial_int(t, "transB", 1);
    trial_infer(t, c->op);
}

/* The sizes are m, k, n, the bits of a weight, the block size and the accuracy level. */
static void nbits(struct trial *t, const struct kernel_case *c)
{
    const int64_t *sizes = c->sizes;
    const int64_t blocks = sizes[1] / sizes[4], bytes = sizes[4] * sizes[3] / 8;
    trial_input(t, 0, DT_F32, SHAPE(sizes[0], sizes[1]), 1);
    trial_make_constant(trial_input(t, 1, DT_U8, SHAPE(sizes[2], blocks, bytes), UINT8_MAX));
    trial_make_constant(trial_input(t, 2, DT_F32, SHAPE(sizes[2], blocks), 1));
    static const char *const names[] = {"K", "N", "bits", "block_size", "accuracy_level"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        trial_int(t, names[i], sizes[i + 1]);
    trial_infer(t, c->op);
}

/* The sizes are the batch, m, k and n. */
static void matmul(struct trial *t, const struct kernel_case *c)
{
    trial_input(t, 0, DT_F32, SHAPE(c->sizes[0], c->sizes[1], c->sizes[2]), 1);
    trial_input(t, 1, DT_F32, SHAPE(c->sizes[0], c->sizes[2], c->sizes[3]), 1);
    trial_infer(t, c->op);
}

/* A matrix, and a row for an operator that needs a second input. */
static void rows(struct trial *t, const struct kernel_case *c)
{
    trial_input(t, 0, c->type ? c->type : DT_F32, SHAPE(c->sizes[0], c->sizes[1]), 3);
    if (c->op->min_inputs > 1)
        trial_input(t, 1, DT_F32, SHAPE(c->sizes[1]), 1);
    trial_infer(t, c->op);
}

#define TIME(build, op, ...) #build " " #__VA_ARGS__, build, &op_##op, .sizes = {__VA_ARGS__ }

const struct kernel_case timed_cases[] = {
    {TIME(conv, conv, 224, 3, 7, 2, 64)},
    {TIME(conv, conv, 224, 3, 3, 2, 32)},
    {TIME(conv, conv, 56, 64, 3, 1, 64)},
    {TIME(conv, conv, 28, 128, 3, 1, 128)},
    {TIME(conv, conv, 14, 256, 3, 1, 256)},
    {TIME(conv, conv, 7, 512, 3, 1, 512)},
    {TIME(conv, conv, 7, 512, 3, 1, 512), .type = DT_F16},
    {TIME(conv, conv, 56, 64, 3, 2, 128)},
    {TIME(conv, conv, 14, 256, 3, 2, 512)},
    {TIME(conv, conv, 56, 64, 1, 1, 256)},
    {TIME(conv, conv, 56, 256, 1, 1, 64)},
    {TIME(conv, conv, 14, 256, 1, 1, 1024)},
    {TIME(conv, conv, 14, 1024, 1, 1, 256)},
    {TIME(conv, conv, 14, 1024, 1, 1, 256), .type = DT_F16},
    {TIME(conv, conv, 7, 2048, 1, 1, 512)},
    {TIME(conv, conv, 7, 2048, 1, 1, 512), .type = DT_F16},
    {TIME(conv, conv, 7, 2048, 1, 1, 512), .type = DT_BF16},
    {TIME(conv, conv, 112, 16, 1, 1, 96)},
    {TIME(conv, conv, 112, 32, 1, 1, 16)},
    {TIME(conv, conv, 56, 144, 1, 1, 24)},
    {TIME(conv, conv, 112, 32, 3, 1, 32, 32)},
    {TIME(conv, conv, 112, 96, 3, 2, 96, 96)},
    {TIME(conv, conv, 56, 144, 3, 1, 144, 144)},
    {TIME(conv, conv, 14, 384, 3, 1, 384, 384)},
    {TIME(conv, conv, 7, 960, 3, 1, 960, 960)},
    {TIME(conv, conv, 28, 192, 7, 1, 192, 192)},
    {TIME(conv, conv, 56, 128, 3, 1, 128, 32)},
    {TIME(conv, conv, 28, 256, 3, 1, 256, 32)},
    {TIME(conv, conv, 14, 512, 3, 1, 512, 32)},
    {TIME(conv, conv, 7, 1024, 3, 1, 1024, 32)},
    {TIME(gemm, gemm, 1, 2048, 16384)},
    {TIME(gemm, gemm, 1, 2048, 16384), .type = DT_F16},
    {TIME(gemm, gemm, 1, 2048, 16384), .type = DT_BF16},
    {TIME(gemm, gemm, 16, 384, 1536)},
    {TIME(gemm, gemm, 128, 384, 1536)},
    {TIME(gemm, gemm, 197, 3072, 768)},
    {TIME(nbits, matmul_nbits, 1, 2048, 16384, 4, 32)},
    {TIME(nbits, matmul_nbits, 1, 2048, 16384, 4, 32, 4)},
    {TIME(nbits, matmul_nbits, 1, 2048, 16384, 8, 32, 4)},
    {TIME(nbits, matmul_nbits, 16, 384, 1536, 4, 32)},
    {TIME(nbits, matmul_nbits, 16, 384, 1536, 4, 32, 4)},
    {TIME(nbits, matmul_nbits, 128, 384, 1536, 4, 32)},
    {TIME(nbits, matmul_nbits, 128, 384, 384, 4, 32, 4)},
    {TIME(nbits, matmul_nbits, 128, 384, 1536, 4, 32, 4)},
    {TIME(nbits, matmul_nbits, 128, 384, 1536, 4, 128, 4)},
    {TIME(nbits, matmul_nbits, 128, 384, 1536, 8, 32, 4)},
    {TIME(conv, conv, 224, 3, 3, 2, 32), .type = DT_I8},
    {TIME(conv, conv, 112, 16, 1, 1, 96), .type = DT_I8},
    {TIME(conv, conv, 14, 576, 1, 1, 96), .type = DT_I8},
    {TIME(conv, conv, 28, 128, 3, 1, 128), .type = DT_I8},
    {TIME(conv, conv, 48, 8, 3, 1, 8, 8), .type = DT_I8},
    {TIME(conv, conv, 112, 32, 3, 1, 32, 32), .type = DT_I8},
    {TIME(conv, conv, 112, 96, 3, 2, 96, 96), .type = DT_I8},
    {TIME(conv, conv, 14, 384, 3, 1, 384, 384), .type = DT_I8},
    {TIME(conv, conv, 224, 3, 7, 2, 64), .type = DT_U8},
    {TIME(conv, conv, 56, 64, 3, 1, 64), .type = DT_U8},
    {TIME(conv, conv, 7, 512, 3, 1, 512), .type = DT_U8},
    {TIME(conv, conv, 56, 64, 1, 1, 256), .type = DT_U8},
    {TIME(conv, conv, 56, 256, 1, 1, 64), .type = DT_U8},
    {TIME(conv, conv, 14, 1024, 1, 1, 256), .type = DT_U8},
    {TIME(conv, conv, 56, 144, 1, 1, 24), .type = DT_U8},
    {TIME(conv, conv, 80, 16, 3, 1, 16), .type = DT_U8},
    {TIME(conv, conv, 56, 128, 3, 1, 128, 32), .type = DT_U8},
    {TIME(conv, conv, 28, 240, 5, 1, 240, 240), .type = DT_U8},
    {TIME(gemm, gemm, 1, 640, 128), .type = DT_I8},
    {TIME(gemm, gemm, 9, 256, 256), .type = DT_I8},
    {TIME(gemm, gemm, 128, 384, 1536), .type = DT_I8},
    {TIME(matmul, matmul, 12, 128, 32, 128)},
    {TIME(pool, max_pool, 112, 64, 3, 2)},
    {TIME(pool, average_pool, 28, 256, 3, 1)},
    {TIME(boosted_trees, tree_ensemble, 1, 500, 8)},
    {TIME(boosted_trees, tree_ensemble, 32, 500, 8)},
    {TIME(boosted_trees, tree_ensemble, 1000, 500, 8)},
    {TIME(boosted_trees, tree_ensemble, 1000, 500, 5)},
    {TIME(boosted_trees, tree_ensemble, 1000, 100, 12)},
    {TIME(rows, add, 128, 384)},
    {TIME(rows, layer_normalization, 1024, 96)},
    {TIME(rows, gelu, 128, 1536)},
    {TIME(rows, swish, 128, 1536)},
    {TIME(rows, sigmoid, 128, 1536)},
    {TIME(rows, tanh, 128, 1536)},
    {TIME(rows, softmax, 1536, 128)},
    {TIME(rows, layer_normalization, 128, 384)},
    {TIME(rows, reduce_mean, 128, 384)},
    {TIME(rows, transpose, 3, 50176)},
    {TIME(rows, transpose, 384, 384)},
    {TIME(rows, convert_fp32_to_fp16, 128, 1536)},
    {TIME(rows, convert_fp32_to_bf16, 128, 1536)},
    {TIME(rows, convert_fp16_to_fp32, 128, 1536), .type = DT_F16},
    {0},
};

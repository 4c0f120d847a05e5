/* Gemm and MatMul. */
#include <math.h>

#include "ops/nn/matmul.h"

#include "ops/tuned/gemm/bf16.h"
#include "ops/tuned/gemm/product.h"

/* How Gemm's C is added: not at all, as the bias, or expanded to the output's shape. */
enum addend { ADDEND_NONE, ADDEND_BIAS, ADDEND_SPREAD };

struct tuned_matmul {
    struct product product;
    struct matmul shape;
    enum addend addend;
    size_t a_at, addend_at; /* in descriptor scratch */
};

static struct product_place locate(const struct product *product, size_t matrix)
{
    const struct matmul *shape = &CONTAINER_OF(product, struct tuned_matmul, product)->shape;
    int64_t a, b;
    matmul_operands(shape, (int64_t)matrix, &a, &b);
    return (struct product_place){
        .a = a * shape->m * product->depth, .b = b, .c = matrix * shape->m * shape->n};
}

static bool stages_a(const struct matmul *shape)
{
    return shape->transpose_a || shape->alpha != 1;
}

/* The kernels want plain rows, so Gemm's rarer options are applied to a copy of A. */
static const float *stage_a(const struct tuned_matmul *state, const struct descriptor *d)
{
    const struct matmul *shape = &state->shape;
    const struct kernels *kernels = state->product.weights.kernels;
    const float *a = input_floats(&d->node, MATMUL_A);
    if (!stages_a(shape))
        return a;
    float *staged = (float *)d->scratch + state->a_at / sizeof(float);
    if (shape->transpose_a) {
        kernels->transpose(
            &(struct transpose_job){a, staged, shape->k, shape->m, shape->m, shape->k});
        a = staged;
    }
    if (shape->alpha != 1)
        FOR_EACH_POLLED (i, shape->a_batch * shape->m * shape->k)
            staged[i] = a[i] * shape->alpha;
    return staged;
}

/* beta * C and any residual, as one matrix of the output's shape. */
static const float *spread_addend(const struct tuned_matmul *state, const struct descriptor *d,
                                  const float *residual)
{
    const struct matmul *shape = &state->shape;
    const float *c = input_floats(&d->node, GEMM_C);
    float *addend = (float *)d->scratch + state->addend_at / sizeof(float);
    for (int64_t i = 0, at = 0; i < shape->batch * shape->m; i++, at += shape->n) {
        const float *row = c + i % shape->m * shape->c_row_step;
        FOR_EACH_POLLED (j, shape->n)
            addend[at + j] =
                shape->beta * row[j * shape->c_column_step] + (residual ? residual[at + j] : 0);
    }
    return addend;
}

static bool run(const void *opaque, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct tuned_matmul *state = opaque;
    struct product_call call = {&state->product, stage_a(state, d),
                                weights_get(&state->product.weights, d), d->node.out[0]->data,
                                epilogue_of(&d->node)};
    if (state->addend == ADDEND_BIAS)
        call.epilogue.bias = input_floats(&d->node, GEMM_C);
    if (state->addend == ADDEND_SPREAD)
        call.epilogue.residual = spread_addend(state, d, call.epilogue.residual);
    product_run(&call, d->team);
    return true;
}

static enum addend addend_of(const struct node *n, const struct matmul *shape)
{
    if (n->op != &op_gemm || !node_input(n, GEMM_C) || shape->beta == 0)
        return ADDEND_NONE;
    bool is_row =
        (shape->c_row_step == 0 || shape->m == 1) && (shape->c_column_step == 1 || shape->n == 1);
    return is_row && shape->beta == 1 && !n->epilogue.bias ? ADDEND_BIAS : ADDEND_SPREAD;
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    struct tuned_matmul state = {0};
    const struct matmul *shape = &state.shape;
    if (!matmul_resolve(n, &state.shape, err))
        return false;
    const bool one_b = shape->b_batch == 1;
    const struct weights_layout layout = {
        shape->b_batch, shape->n, 1, shape->k, !shape->transpose_b, .paired = runs_in_bf16(n)};
    state.product = (struct product){
        .matrices = one_b ? 1 : shape->batch,
        .rows = one_b ? shape->batch * shape->m : shape->m,
        .runs = 1,
        .depth = packed_depth(&layout),
        .c_step = shape->n,
        .rows_adjoin = true,
        .activation = activation_of(kernels, n),
        .locate = locate,
        .gather = product_gather_adjoining,
    };
    if (!weights_prepare(&state.product.weights, kernels, layout, preparation, n, workload, err))
        return false;
    product_plan(&state.product, preparation->threads);

    state.addend = addend_of(n, shape);
    if (stages_a(shape))
        state.a_at = reserve_scratch(workload, tensor_bytes(n->in[MATMUL_A]));
    if (state.addend == ADDEND_SPREAD)
        state.addend_at = reserve_scratch(workload, tensor_count(n->out[0]) * sizeof(float));
    workload->kernel = layout.paired ? "gemm_bf16" : "gemm";
    if (layout.paired)
        return product_set_run_in_pairs(&state.product, preparation, n, workload, run, &state,
                                        sizeof state, err);
    return set_run(preparation, workload, run, &state, sizeof state, err);
}

static const char *declines_in_bf16(const struct node *n)
{
    struct matmul shape;
    if (!matmul_resolve(n, &shape, IGNORE_ERROR) || stages_a(&shape))
        return "the bf16 kernel takes no transposed or scaled A";
    const uint32_t in_bf16 = INPUT_BIT(MATMUL_B) | (shape.k % 2 ? 0 : INPUT_BIT(MATMUL_A));
    return unless_bf16(n, 0, in_bf16, shape.n % 2 == 0 && addend_of(n, &shape) != ADDEND_SPREAD);
}

static const char *declines(const struct node *n)
{
    if (n->epilogue.bias && n->in[MATMUL_B]->shape.rank == 1)
        return "the bias runs along the rows of the product";
    const struct tensor *c = n->op == &op_gemm ? node_input(n, GEMM_C) : NULL;
    if ((c && c->shape.rank > 2) || (n->in[MATMUL_A]->shape.rank > 2 && attr_int(n, "transA", 0)))
        return "the tuned kernel takes only one matrix as C or as a transposed A";
    const double alpha = n->op == &op_gemm ? fabsf(attr_float(n, "alpha", 1)) : 1;
    if (alpha != 0 && (alpha < 0x1p-30 || alpha > 0x1p30))
        return "the tuned kernel scales A, which such an alpha could take out of range";
    return runs_in_bf16(n) ? declines_in_bf16(n) : unless_fp32_with_weights(n);
}

const struct family family_matmul = {declines, prepare, OPS(&op_gemm, &op_matmul)};

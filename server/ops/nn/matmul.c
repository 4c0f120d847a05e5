/* Gemm and MatMul. */
#include "ops/nn/matmul.h"

#include <inttypes.h>

#include "base/checked.h"
#include "ops/nn/block_product.h"
#include "ops/nn/float_operands.h"
#include "ops/nn/weighted.h"

#define TYPES_PRODUCT (TYPES_FLOAT | TYPES_INDEX | TYPE_BIT(DT_U32) | TYPE_BIT(DT_U64))

static bool is_whole(float value)
{
    return value == truncf(value) && fabsf(value) < 0x1p63F;
}

static bool matmul_check(struct node *n, struct error *err)
{
    float alpha = attr_float(n, "alpha", 1);
    float beta = attr_float(n, "beta", 1);
    if (!tensor_is_real(n->in[MATMUL_A]) && (!is_whole(alpha) || !is_whole(beta)))
        return fail(err, ERR_UNSUPPORTED, "expected whole alpha and beta for %s, got %g and %g",
                    dtype_name(n->in[MATMUL_A]->type), alpha, beta);
    return check_floats_or_integers(n, err);
}

static struct shape batch_of(const struct shape *operand)
{
    struct shape batch = *operand;
    batch.rank = MAX(operand->rank - 2, 0);
    return batch;
}

static void fill_steps(const struct shape *operand, int rank, int64_t *steps)
{
    int64_t step = 1;
    for (int back = 1; back <= operand->rank; back++) {
        int64_t size = operand->dims[operand->rank - back];
        steps[rank - back] = size == 1 ? 0 : step;
        step *= size;
    }
}

static bool resolve_shapes(const struct shape *a, const struct shape *b, struct matmul *mm,
                           struct shape *result, struct error *err)
{
    if (a->rank == 0 || b->rank == 0)
        return fail(err, ERR_INVALID, "expected operands of rank 1 or more, got %s and %s",
                    shape_text(a).chars, shape_text(b).chars);
    *mm = (struct matmul){
        .m = a->rank > 1 ? a->dims[a->rank - 2] : 1,
        .n = b->rank > 1 ? b->dims[b->rank - 1] : 1,
        .k = a->dims[a->rank - 1],
        .alpha = 1,
        .beta = 1,
    };
    int64_t b_depth = b->dims[MAX(b->rank - 2, 0)];
    if (b_depth != mm->k)
        return fail(err, ERR_INVALID,
                    "cannot multiply %s by %s: expected an inner size of %" PRId64 ", got %" PRId64,
                    shape_text(a).chars, shape_text(b).chars, b_depth, mm->k);
    struct shape a_batch = batch_of(a);
    struct shape b_batch = batch_of(b);
    if (!shape_broadcast(&mm->batch_shape, &a_batch, &b_batch, err))
        return wrap(err, "cannot multiply %s by %s", shape_text(a).chars, shape_text(b).chars);

    struct shape y = mm->batch_shape;
    if (a->rank > 1)
        y.dims[y.rank++] = mm->m;
    if (b->rank > 1)
        y.dims[y.rank++] = mm->n;
    if (!shape_make(result, y.dims, (size_t)y.rank, err))
        return false;
    mm->batch = shape_count(&mm->batch_shape);
    mm->a_batch = shape_count(&a_batch);
    mm->b_batch = shape_count(&b_batch);
    fill_steps(&a_batch, mm->batch_shape.rank, mm->a_steps);
    fill_steps(&b_batch, mm->batch_shape.rank, mm->b_steps);
    return true;
}

static bool transpose_if(const struct node *n, const char *flag, struct shape *shape)
{
    if (shape->rank < 2 || attr_int(n, flag, 0) == 0)
        return false;
    int64_t rows = shape->dims[shape->rank - 2];
    shape->dims[shape->rank - 2] = shape->dims[shape->rank - 1];
    shape->dims[shape->rank - 1] = rows;
    return true;
}

static bool resolve(const struct node *n, struct matmul *mm, struct shape *y, struct error *err)
{
    struct shape a = n->in[MATMUL_A]->shape;
    struct shape b = n->in[MATMUL_B]->shape;
    if (n->op != &op_gemm)
        return resolve_shapes(&a, &b, mm, y, err);

    bool transpose_a = transpose_if(n, "transA", &a);
    bool transpose_b = transpose_if(n, "transB", &b);
    if (!require_rank(n, MATMUL_B, "B", 2, 2, err) || !resolve_shapes(&a, &b, mm, y, err) ||
        !require_broadcast(n, GEMM_C, "C", y, err))
        return false;
    mm->transpose_a = transpose_a;
    mm->transpose_b = transpose_b;
    mm->alpha = attr_float(n, "alpha", 1);
    mm->beta = attr_float(n, "beta", 1);
    const struct tensor *c = node_input(n, GEMM_C);
    if (c) {
        int64_t steps[MAX_RANK] = {0};
        fill_steps(&c->shape, MAX_RANK, steps);
        mm->c_row_step = steps[MAX_RANK - 2];
        mm->c_column_step = steps[MAX_RANK - 1];
    }
    return true;
}

bool matmul_resolve(const struct node *n, struct matmul *mm, struct error *err)
{
    struct shape y;
    return resolve(n, mm, &y, err);
}

static bool matmul_infer(struct node *n, struct error *err)
{
    struct matmul mm;
    return resolve(n, &mm, &n->out[0]->shape, err);
}

/* Gemm's C, or NULL if it is unused, so that a beta of 0 also ignores a NaN in it. */
static const struct tensor *gemm_addend(const struct node *n, const struct matmul *mm)
{
    return n->op == &op_gemm && mm->beta != 0 ? node_input(n, GEMM_C) : NULL;
}

/* An integer sum takes in the epilogue's bias where there is no other. */
static const struct tensor *exact_bias(const struct node *n, const struct matmul *mm)
{
    const struct tensor *c = gemm_addend(n, mm);
    return c || !n->epilogue.bias ? c : n->in[n->epilogue.bias];
}

bool matmul_is_exact(const struct node *n, const struct matmul *mm)
{
    int rank = n->in[MATMUL_B]->shape.rank;
    int columns_axis = rank < 2 ? -1 : rank - (mm->transpose_b ? 2 : 1);
    return mm->alpha == 1 && (mm->beta == 1 || !gemm_addend(n, mm)) &&
           weighted_is_exact(n, exact_bias(n, mm), columns_axis, mm->k);
}

struct matmul_job {
    struct matmul mm;
    struct weighted finish;
    const union number *a; /* [matrix, m, k] */
    const union number *b; /* [matrix, n, k] or, if it is not stored transposed, [matrix, k, n] */
    int64_t row_blocks, column_blocks;
    bool real, is_bare; /* the second: the sums are the outputs */
};

static int64_t bias_index(const struct weighted *finish, int64_t output)
{
    if (!finish->bias)
        return 0;
    return broadcast_source(&finish->bias->shape, &finish->node->out[0]->shape, output);
}

/* Unsigned arithmetic wraps, and gives the bits of the signed result too. */
static void store_integer(const struct matmul_job *job, int64_t output, uint64_t sum)
{
    sum *= (uint64_t)(int64_t)job->mm.alpha;
    if (job->finish.bias)
        sum += (uint64_t)(int64_t)job->mm.beta *
               (uint64_t)tensor_get_int(job->finish.bias, bias_index(&job->finish, output));
    tensor_set_int(job->finish.node->out[0], output, (int64_t)sum);
}

static void multiply_block(const void *context, int64_t item, void *scratch)
{
    const struct matmul_job *job = context;
    const struct matmul *mm = &job->mm;
    const int64_t matrix = item / job->column_blocks / job->row_blocks;
    const int64_t top = item / job->column_blocks % job->row_blocks * PRODUCT_ROWS;
    const int64_t left = item % job->column_blocks * PRODUCT_COLUMNS;
    int64_t a, b; /* which matrix of each operand */
    matmul_operands(mm, matrix, &a, &b);
    const struct block_product product = {
        mm->k ? job->a + (a * mm->m + top) * mm->k : NULL,
        mm->k ? job->b + b * mm->n * mm->k + left * (mm->transpose_b ? mm->k : 1) : NULL,
        MIN(PRODUCT_ROWS, mm->m - top),
        MIN(PRODUCT_COLUMNS, mm->n - left),
        mm->k,
        job->real,
        mm->transpose_b ? 0 : mm->n};
    union number(*sums)[PRODUCT_COLUMNS] = scratch;
    block_multiply(&product, sums);
    for (int64_t row = 0; row < product.rows; row++) {
        const int64_t output = (matrix * mm->m + top + row) * mm->n + left;
        if (job->is_bare)
            numbers_write(job->finish.node->out[0], job->real ? DOMAIN_REAL : DOMAIN_SIGNED, output,
                          product.columns, sums[row]);
        for (int64_t i = 0; !job->is_bare && i < product.columns; i++)
            if (job->real)
                weighted_store(&job->finish, output + i, left + i,
                               bias_index(&job->finish, output + i), sums[row][i].real);
            else
                store_integer(job, output + i, sums[row][i].bits);
    }
}

/* Elements that have 64 bits already are read in place. */
static const union number *in_stored_order(double **scratch, const struct tensor *operand,
                                           enum decoding decoding)
{
    if (!operand->quant && dtype_size(operand->type) == sizeof(union number))
        return operand->data;
    return operands_decode_as(scratch, operand, 1, 1, decoding);
}

static bool matmul_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    struct matmul_job job = {.real = tensor_is_real(n->in[MATMUL_A])};
    const struct matmul *mm = &job.mm;
    if (!matmul_resolve(n, &job.mm, err))
        return false;
    bool exact = matmul_is_exact(n, mm);
    job.finish = weighted_begin(n, exact ? exact_bias(n, mm) : gemm_addend(n, mm), exact);
    job.finish.alpha = mm->alpha;
    job.finish.beta = mm->beta;
    const struct epilogue *epilogue = &n->epilogue;
    job.is_bare = !exact && !job.finish.bias && mm->alpha == 1 && !epilogue->bias &&
                  !epilogue->residual && !epilogue->clamps && !epilogue->activation;
    job.row_blocks = (int64_t)divide_up(mm->m, PRODUCT_ROWS);
    job.column_blocks = (int64_t)divide_up(mm->n, PRODUCT_COLUMNS);

    const enum decoding decoding = !job.real ? DECODE_INTEGERS
                                   : exact   ? DECODE_CENTRED
                                             : DECODE_REALS;
    double *scratch = d->scratch;
    job.a = mm->transpose_a ? operands_decode_as(&scratch, n->in[MATMUL_A], mm->k, mm->m, decoding)
                            : in_stored_order(&scratch, n->in[MATMUL_A], decoding);
    job.b = in_stored_order(&scratch, n->in[MATMUL_B], decoding);
    spread_items(d->team, mm->batch * job.row_blocks * job.column_blocks,
                 (double)(mm->k + 8) * (double)MIN(mm->m, PRODUCT_ROWS) * PRODUCT_COLUMNS,
                 multiply_block, &job);
    return true;
}

static size_t matmul_scratch(const struct node *n)
{
    return operands_size(input_count(n, MATMUL_A) + input_count(n, MATMUL_B));
}

/* The output has the batch's axes, then A's rows and B's columns, unless they are vectors. */
static int matmul_row_axis(const struct node *n, int axis, int input)
{
    if (input >= GEMM_C)
        return rows_broadcast(n, axis, input);
    const int a_rank = n->in[MATMUL_A]->shape.rank;
    const int batch_rank = MAX(MAX(a_rank, n->in[MATMUL_B]->shape.rank) - 2, 0);
    const int rank = n->in[input]->shape.rank;
    if (axis < batch_rank) {
        const int own = axis - batch_rank + rank - 2;
        return own < 0 ? ROWS_SHARED : own;
    }
    if (axis == batch_rank && a_rank > 1)
        return input == MATMUL_A ? rank - (attr_int(n, "transA", 0) ? 1 : 2) : ROWS_SHARED;
    return input == MATMUL_B ? rank - (attr_int(n, "transB", 0) ? 2 : 1) : ROWS_SHARED;
}

static double matmul_flops(const struct node *n)
{
    struct shape a = n->in[MATMUL_A]->shape;
    transpose_if(n, "transA", &a);
    return 2.0 * (double)tensor_count(n->out[0]) * (double)a.dims[a.rank - 1];
}

#define MATMUL_RECORD                                                                              \
    .min_inputs = 2, .flags = OP_WEIGHTED | OP_EPILOGUE, .types = TYPES_PRODUCT,                   \
    .check = matmul_check, .infer = matmul_infer, .reference = matmul_reference,                   \
    .scratch = matmul_scratch, .row_axis = matmul_row_axis, .flops = matmul_flops

const struct op op_matmul = {.name = "MatMul", .max_inputs = 2, MATMUL_RECORD};

const struct op op_gemm = {
    .name = "Gemm",
    .max_inputs = 3,
    .attrs = ATTRS({"alpha", ATTR_FLOAT}, {"beta", ATTR_FLOAT}, {"transA", ATTR_INT},
                   {"transB", ATTR_INT}),
    MATMUL_RECORD,
};

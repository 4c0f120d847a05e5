/* Transpose, as copies of whole runs or as a stack of transposed matrices. */
#include <string.h>

#include "ops/elementwise/broadcast.h"
#include "ops/tuned/family.h"
#include "ops/tuned/tiling.h"

enum { FROM, TO };

enum { CUT_UNIT = 32 }; /* rows or columns, where one matrix is shared out */

struct tuned_transpose {
    const struct kernels *kernels;
    size_t element_size;
    /* Has no data pointers. With a single column, it is a plain copy of one run. */
    struct transpose_job matrix;
    struct broadcast stack; /* the other axes */
    size_t matrices, stack_tiles, cuts;
};

struct transpose_call {
    const struct tuned_transpose *state;
    const char *input;
    char *output;
};

/* One of the pieces into which a matrix is cut along its longer side. */
static struct transpose_job piece_of(const struct transpose_call *call, size_t cut)
{
    const struct tuned_transpose *state = call->state;
    struct transpose_job job = state->matrix;
    const bool by_rows = job.rows >= job.columns;
    size_t *side = by_rows ? &job.rows : &job.columns;
    const struct range part = range_part_in_units(*side, CUT_UNIT, state->cuts, cut);
    const size_t skipped = part.first * state->element_size;
    *side = part.end - part.first;
    job.input = call->input + skipped * (by_rows ? job.input_step : 1);
    job.output = call->output + skipped * (by_rows ? 1 : job.output_step);
    return job;
}

static void run_tile(const void *context, size_t tile, void *scratch)
{
    (void)scratch;
    const struct transpose_call *call = context;
    const struct tuned_transpose *state = call->state;
    const size_t size = state->element_size;
    const struct transpose_job piece = piece_of(call, tile % state->cuts);
    const struct range range = range_part(state->matrices, state->stack_tiles, tile / state->cuts);
    struct broadcast_cursor at = broadcast_seek(&state->stack, (int64_t)range.first);
    for (size_t i = range.first; i < range.end; i++, broadcast_advance(&state->stack, &at, 1)) {
        struct transpose_job job = piece;
        job.input = (const char *)piece.input + at.offsets[FROM] * size;
        job.output = (char *)piece.output + at.offsets[TO] * size;
        if (state->matrix.columns == 1)
            memcpy(job.output, job.input, job.rows * size);
        else if (size == sizeof(float))
            state->kernels->transpose(&job);
        else
            (size == 1 ? state->kernels->transpose_8 : state->kernels->transpose_16)(&job);
    }
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct transpose_call call = {state, d->node.in[0]->data, d->node.out[0]->data};
    team_run(d->team, call.state->stack_tiles * call.state->cuts, run_tile, &call);
    return true;
}

/* A walk over the output in row-major order, with the strides of both tensors. */
static struct broadcast walk_of(const struct node *n)
{
    const struct shape *in = &n->in[0]->shape;
    const struct shape *out = &n->out[0]->shape;
    int64_t from[MAX_RANK];
    int64_t to[MAX_RANK];
    for (int axis = 0; axis < out->rank; axis++) {
        int source = (int)attr_int_at(n, "perm", axis, out->rank - 1 - axis);
        from[axis] = shape_span(in, (source < 0 ? source + in->rank : source) + 1, in->rank);
        to[axis] = shape_span(out, axis + 1, out->rank);
    }
    return broadcast_strided(out, (const int64_t *[]){from, to}, 2);
}

/* The copiers are quicker where runs are short, a matrix is thin, or elements are large. */
static bool suits_copiers(const struct tuned_transpose *state)
{
    enum { SHORT_RUN_BYTES = 512, THIN = 4 };
    const struct transpose_job *matrix = &state->matrix;
    if (matrix->columns == 1)
        return matrix->rows * state->element_size <= SHORT_RUN_BYTES;
    return MIN(matrix->rows, matrix->columns) <= THIN || state->element_size > sizeof(float);
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    struct tuned_transpose state = {kernels, dtype_size(n->in[0]->type), .stack = walk_of(n)};
    struct broadcast *stack = &state.stack;
    struct transpose_job *matrix = &state.matrix;
    /* The matrix has the axes that are innermost in the output and in the input. */
    *matrix = (struct transpose_job){
        .rows = stack->dims[0], .columns = 1, .input_step = stack->strides[0][FROM]};
    stack->dims[0] = 1;
    for (int axis = 1; axis < stack->rank; axis++) {
        if (stack->strides[axis][FROM] != 1)
            continue;
        matrix->columns = stack->dims[axis];
        matrix->output_step = stack->strides[axis][TO];
        stack->dims[axis] = 1;
    }

    if (suits_copiers(&state)) {
        *workload = workload_reference(n);
        workload->kernel = "transpose";
        return true;
    }

    const size_t count = tensor_count(n->out[0]);
    const size_t units = divide_up(MAX(matrix->rows, matrix->columns), CUT_UNIT);
    state.matrices = count / matrix->rows / matrix->columns;
    const size_t tiles =
        tiles_for((double)count * ELEMENT_WORK, preparation->threads, state.matrices * units);
    state.stack_tiles = MIN(tiles, state.matrices);
    state.cuts = tiles / state.stack_tiles;
    workload->kernel = "transpose";
    return set_run(preparation, workload, run, &state, sizeof state, err);
}

static const char *declines(const struct node *n)
{
    if (tensor_count(n->in[0]) == 0)
        return "a tensor is empty";
    if (n->in[0]->type != n->out[0]->type)
        return "the tuned kernel does not change the type";
    return NULL;
}

const struct family family_transpose = {declines, prepare, OPS(&op_transpose)};

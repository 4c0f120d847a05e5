/* CumSum along an axis that has many elements after it, so that whole rows are added at once. It
 * equals the reference bit for bit. */
#include "ops/movement/operands.h"
#include "ops/tuned/elementwise/typed_loops.h"
#include "ops/tuned/family.h"
#include "ops/tuned/tiling.h"
#include "ops/vectorised.h"

enum { LEAST_LANES = 16, STRIP = 1 << 14 };

struct running_sums {
    typed_loop *add; /* NULL for FP32, whose totals are kept in double */
    struct around shape;
    bool reverse;
    size_t strips, tiles; /* strips of lanes in each slab */
};

struct running_call {
    const struct running_sums *sums;
    const struct node *node;
};

VECTORISED static void add_floats(double *restrict totals, const float *restrict row,
                                  float *restrict output, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        totals[i] += row[i];
        output[i] = (float)totals[i];
    }
}

static void run_tile(const void *context, size_t tile, void *scratch)
{
    const struct running_call *call = context;
    const struct running_sums *sums = call->sums;
    const size_t size = sums->shape.size;
    const size_t inner = sums->shape.inner;
    const size_t element_size = dtype_size(call->node->in[0]->type);
    const struct range items = range_part(sums->shape.outer * sums->strips, sums->tiles, tile);
    for (size_t item = items.first; item < items.end; item++) {
        const struct range lanes =
            range_part_in_units(inner, LEAST_LANES, sums->strips, item % sums->strips);
        const size_t count = lanes.end - lanes.first;
        const void *before = memset(scratch, 0, count * sizeof(double));
        for (size_t i = 0; i < size; i++) {
            const size_t row = item / sums->strips * size + (sums->reverse ? size - 1 - i : i);
            const size_t at = (row * inner + lanes.first) * element_size;
            const void *input = (const char *)call->node->in[0]->data + at;
            void *output = (char *)call->node->out[0]->data + at;
            if (sums->add)
                sums->add((const void *[TYPED_OPERANDS]){before, input}, output, count);
            else
                add_floats(scratch, input, output, count);
            before = output;
            checkpoint_poll((int64_t)count);
        }
    }
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct running_call call = {state, &d->node};
    team_run(d->team, call.sums->tiles, run_tile, &call);
    return true;
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    (void)kernels;
    const struct tensor *x = n->in[0];
    int axis;
    if (!axis_resolve(tensor_get_int(n->in[1], 0), x->shape.rank, &axis, err))
        return false;
    struct running_sums sums = {x->type == DT_F32 ? NULL : typed_loop_of(TYPED_ADD, x->type),
                                around_axis(&x->shape, axis), attr_int(n, "reverse", 0) != 0};
    if (sums.shape.inner < LEAST_LANES) {
        *workload = workload_reference(n);
        workload->kernel = "scan";
        return true;
    }
    sums.strips = divide_up(sums.shape.inner, STRIP);
    sums.tiles = tiles_for((double)tensor_count(x) * ELEMENT_WORK, preparation->threads,
                           sums.shape.outer * sums.strips);
    workload->kernel = "running_sums";
    return set_run(preparation, workload, run, &sums, sizeof sums, err);
}

static const char *declines(const struct node *n)
{
    const struct tensor *x = n->in[0];
    if (x->quant || n->out[0]->quant || x->type != n->out[0]->type ||
        !typed_loop_of(TYPED_ADD, x->type))
        return "the tuned kernel takes only FP32, FP64 and plain integers";
    if (attr_int(n, "exclusive", 0))
        return "the tuned kernel gives only inclusive sums";
    return node_has_work(n) ? NULL : "a tensor is empty";
}

const struct family family_cumulative = {declines, prepare, OPS(&op_cum_sum)};

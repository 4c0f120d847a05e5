/* CumSum along an axis that has many elements after it, so that whole rows are added at once, or
 * along the last axis of FP32. It equals the reference bit for bit. */
#include "ops/movement/operands.h"
#include "ops/tuned/elementwise/typed_loops.h"
#include "ops/tuned/family.h"
#include "ops/tuned/tiling.h"
#include "ops/vectorised.h"

enum { LEAST_LANES = 16, STRIP = 1 << 14 };

struct running_sums {
    typed_loop *add; /* NULL where totals of FP32 are kept in double */
    struct around shape;
    bool reverse;
    size_t strips, tiles; /* strips of lanes in each slab */
};

struct running_call {
    const struct running_sums *sums;
    const struct node *node;
};

/* The first row has no totals to read, and the last leaves none. */
VECTORISED_WIDELY static void add_floats(double *restrict totals, const float *restrict row,
                                         float *restrict output, size_t count, bool is_first,
                                         bool is_last)
{
    for (size_t i = 0; i < count; i++) {
        const double total = (is_first ? 0 : totals[i]) + row[i];
        output[i] = (float)total;
        if (!is_last)
            totals[i] = total;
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
        const void *before = sums->add ? memset(scratch, 0, count * element_size) : NULL;
        for (size_t i = 0; i < size; i++) {
            const size_t row = item / sums->strips * size + (sums->reverse ? size - 1 - i : i);
            const size_t at = (row * inner + lanes.first) * element_size;
            const void *input = (const char *)call->node->in[0]->data + at;
            void *output = (char *)call->node->out[0]->data + at;
            if (sums->add)
                sums->add((const void *[TYPED_OPERANDS]){before, input}, output, count);
            else
                add_floats(scratch, input, output, count, i == 0, i + 1 == size);
            before = output;
            checkpoint_poll((int64_t)count);
        }
    }
}

static void scan_tile(const void *context, size_t tile, void *scratch)
{
    (void)scratch;
    const struct running_call *call = context;
    const int64_t size = call->sums->shape.size;
    const int64_t step = call->sums->reverse ? -1 : 1;
    const float *input = call->node->in[0]->data;
    float *output = call->node->out[0]->data;
    const struct range rows = range_part(call->sums->shape.outer, call->sums->tiles, tile);
    for (int64_t row = (int64_t)rows.first; row < (int64_t)rows.end; row++) {
        const int64_t first = row * size + (step < 0 ? size - 1 : 0);
        double total = 0;
        FOR_EACH_POLLED (i, size) {
            total += input[first + i * step];
            output[first + i * step] = (float)total;
        }
    }
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct running_call call = {state, &d->node};
    team_run(d->team, call.sums->tiles, call.sums->shape.inner == 1 ? scan_tile : run_tile, &call);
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
    if (sums.shape.inner < LEAST_LANES && (sums.shape.inner > 1 || sums.add)) {
        *workload = workload_reference(n);
        workload->kernel = "scan";
        return true;
    }
    if (sums.shape.inner > 1 && sums.shape.size <= 2) /* one addition rounds the same in FP32 */
        sums.add = typed_loop_of(TYPED_ADD, x->type);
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

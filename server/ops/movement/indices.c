#include "ops/movement/indices.h"

#include <inttypes.h>

#include "base/checked.h"
#include "ops/elementwise/broadcast.h"
#include "ops/movement/copy.h"
#include "ops/movement/operands.h"
#include "ops/vectorised.h"

/* Elements of the indices that are `step` apart, and point along one axis of the data. */
struct axis_indices {
    const struct tensor *tensor;
    int64_t first, step, count;
    int64_t size, stride; /* of the axis */
};

/* Returns how many are done, which is all unless one is out of range. */
ALWAYS_INLINE int64_t add_valid_indices(const struct axis_indices in, bool wide, int64_t *offsets)
{
    const void *data = in.tensor->data;
#pragma GCC unroll 2
    for (int64_t i = 0, at = in.first; i < in.count; i++, at += in.step) {
        int64_t index = wide ? ((const int64_t *)data)[at] : ((const int32_t *)data)[at];
        if (__builtin_expect((uint64_t)index >= (uint64_t)in.size, 0)) {
            if (index >= 0 || index < -in.size)
                return i;
            index += in.size;
        }
        offsets[i] += index * in.stride;
    }
    return in.count;
}

/* Moves each offset along the axis by its index. */
static bool add_indices(struct axis_indices in, int64_t *offsets, struct error *err)
{
    const int64_t done = in.tensor->type == DT_I64 ? add_valid_indices(in, true, offsets)
                                                   : add_valid_indices(in, false, offsets);
    checkpoint_poll(done);
    int64_t index;
    return done == in.count ||
           index_read(in.tensor, in.first + done * in.step, in.size, &index, err);
}

static bool slices_shape(const struct node *n, struct shape *gathered, struct error *err)
{
    const struct shape *data = &n->in[0]->shape;
    const struct shape *indices = &n->in[1]->shape;
    int axis;
    *gathered = (struct shape){0};
    return axis_read(n, 0, &axis, err) && shape_append(gathered, data, 0, axis, err) &&
           shape_append(gathered, indices, 0, indices->rank, err) &&
           shape_append(gathered, data, axis + 1, data->rank, err);
}

static int64_t slices_run_length(const struct node *n)
{
    return around_axis(&n->in[0]->shape, axis_of(n, 0)).inner;
}

static bool slices_locate(const struct node *n, int64_t first, int64_t count, int64_t *offsets,
                          struct error *err)
{
    const struct around data = around_axis(&n->in[0]->shape, axis_of(n, 0));
    const int64_t slab = data.size * data.inner;
    const int64_t period = tensor_count(n->in[1]);
    for (int64_t done = 0; done < MIN(count, period);) {
        const int64_t at = (first + done) % period;
        const int64_t some = MIN(MIN(count, period) - done, period - at);
        const int64_t start = (first + done) / period * slab;
        for (int64_t i = 0; i < some; i++)
            offsets[done + i] = start;
        if (!add_indices((struct axis_indices){n->in[1], at, 1, some, data.size, data.inner},
                         offsets + done, err))
            return false;
        done += some;
    }
    /* The same indices serve each further slab of the data. */
    for (int64_t i = period; i < count; i++)
        offsets[i] = offsets[i - period] + slab;
    return true;
}

static bool elements_shape(const struct node *n, struct shape *gathered, struct error *err)
{
    const struct shape *data = &n->in[0]->shape;
    int axis;
    if (!axis_read(n, 0, &axis, err) || !require_rank(n, 1, "indices", data->rank, data->rank, err))
        return false;
    *gathered = n->in[1]->shape;
    for (int i = 0; i < data->rank; i++)
        if (i != axis && gathered->dims[i] > data->dims[i])
            return fail(err, ERR_INVALID, "expected indices to fit %s but for axis %d, got %s",
                        shape_text(data).chars, axis, shape_text(gathered).chars);
    return true;
}

static int64_t elements_run_length(const struct node *n)
{
    (void)n;
    return 1;
}

VECTORISED static bool elements_locate(const struct node *n, int64_t first, int64_t count,
                                       int64_t *offsets, struct error *err)
{
    const int axis = axis_of(n, 0);
    const struct around data = around_axis(&n->in[0]->shape, axis);
    const struct view across = view_along(view_of(n->in[0]), axis, 0, 0);
    const struct broadcast walk =
        broadcast_strided(&n->in[1]->shape, (const int64_t *[]){across.strides}, 1);
    const int64_t step = broadcast_step(&walk, 0);
    struct broadcast_cursor at = broadcast_seek(&walk, first);
    for (int64_t done = 0; done < count;) {
        const int64_t some = MIN(at.left, count - done);
        for (int64_t i = 0, offset = at.offsets[0]; i < some; i++, offset += step)
            offsets[done + i] = offset;
        broadcast_advance(&walk, &at, some);
        done += some;
    }
    return add_indices((struct axis_indices){n->in[1], first, 1, count, data.size, data.inner},
                       offsets, err);
}

static bool tuples_shape(const struct node *n, struct shape *gathered, struct error *err)
{
    const struct shape *data = &n->in[0]->shape;
    const struct shape *indices = &n->in[1]->shape;
    if (!require_rank(n, 0, "data", 1, MAX_RANK, err) ||
        !require_rank(n, 1, "indices", 1, MAX_RANK, err))
        return false;
    int64_t batch = attr_int(n, "batch_dims", 0);
    if (!require_within(batch, "batch_dims", 0, MIN(data->rank, indices->rank) - 1, err))
        return false;
    for (int axis = 0; axis < batch; axis++)
        if (data->dims[axis] != indices->dims[axis])
            return fail(err, ERR_INVALID, "expected indices to share axis %d with %s, got %s", axis,
                        shape_text(data).chars, shape_text(indices).chars);
    int64_t length = indices->dims[indices->rank - 1];
    if (length > data->rank - batch)
        return fail(err, ERR_INVALID,
                    "expected tuples of at most %" PRId64 " indices into %s, got %" PRId64,
                    data->rank - batch, shape_text(data).chars, length);
    *gathered = *indices;
    gathered->rank--;
    return shape_append(gathered, data, (int)(batch + length), data->rank, err);
}

static int tuple_length(const struct node *n)
{
    return (int)n->in[1]->shape.dims[n->in[1]->shape.rank - 1];
}

static int64_t tuples_run_length(const struct node *n)
{
    const struct shape *data = &n->in[0]->shape;
    return shape_span(data, (int)attr_int(n, "batch_dims", 0) + tuple_length(n), data->rank);
}

static bool tuples_locate(const struct node *n, int64_t first, int64_t count, int64_t *offsets,
                          struct error *err)
{
    const struct shape *data = &n->in[0]->shape;
    const struct shape *indices = &n->in[1]->shape;
    const int batch = (int)attr_int(n, "batch_dims", 0);
    const int length = tuple_length(n);
    const int64_t per_batch = shape_span(indices, batch, indices->rank - 1);
    const int64_t slab = shape_span(data, batch, data->rank);
    for (int64_t done = 0; done < count;) {
        const int64_t start = (first + done) / per_batch * slab;
        const int64_t end = MIN(count, done + per_batch - (first + done) % per_batch);
        for (; done < end; done++)
            offsets[done] = start;
    }
    for (int i = 0; i < length; i++) {
        const struct around axis = around_axis(data, batch + i);
        if (!add_indices((struct axis_indices){n->in[1], first * length + i, length, count,
                                               axis.size, axis.inner},
                         offsets, err))
            return false;
    }
    return true;
}

const struct addressing by_slices = {slices_shape, slices_run_length, slices_locate};
const struct addressing by_elements = {elements_shape, elements_run_length, elements_locate};
const struct addressing by_tuples = {tuples_shape, tuples_run_length, tuples_locate};

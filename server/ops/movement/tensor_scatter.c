/* Writes new positions into a copy of a key or value cache. */
#include "base/checked.h"
#include "ops/movement/copy.h"
#include "ops/movement/operands.h"

enum { CACHE, UPDATE, STARTS };
enum { DEFAULT_AXIS = -2 };

static bool tensor_scatter_check(struct node *n, struct error *err)
{
    return require_type(n, STARTS, TYPES_INDEX, err);
}

static bool tensor_scatter_infer(struct node *n, struct error *err)
{
    const struct shape *cache = &n->in[CACHE]->shape;
    int axis;
    if (!axis_read(n, DEFAULT_AXIS, &axis, err) ||
        !require_within(axis, "an axis", 1, MAX_RANK - 1, err) ||
        !require_rank(n, UPDATE, "update", cache->rank, cache->rank, err))
        return false;
    struct shape update = *cache;
    update.dims[axis] = MIN(n->in[UPDATE]->shape.dims[axis], cache->dims[axis]);
    struct shape starts = {1, {cache->dims[0]}};
    return require_shape(n, UPDATE, "update", update, err) &&
           require_shape(n, STARTS, "write_indices", starts, err) && infer_like_input(n, err);
}

static bool tensor_scatter_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    int axis = axis_of(n, DEFAULT_AXIS);
    bool circular = attr_choice(n, "mode") != 0;
    struct around cache = around_axis(&n->in[CACHE]->shape, axis);
    int64_t length = n->in[UPDATE]->shape.dims[axis];
    int64_t per_sample = cache.outer / n->in[CACHE]->shape.dims[0];
    struct copier copier = copier_make(n->out[0], n->in[UPDATE]);
    copy_whole(n->out[0], n->in[CACHE]);
    for (int64_t outer = 0; outer < cache.outer; outer++) {
        int64_t start =
            node_input(n, STARTS) ? tensor_get_int(n->in[STARTS], outer / per_sample) : 0;
        if (circular)
            start = (start % cache.size + cache.size) % cache.size;
        else if (!require_within(start, "write_indices", 0, cache.size - length, err))
            return false;
        int64_t fits = MIN(length, cache.size - start);
        int64_t to = outer * cache.size * cache.inner;
        int64_t from = outer * length * cache.inner;
        copy_run(&copier, to + start * cache.inner, from, fits * cache.inner);
        copy_run(&copier, to, from + fits * cache.inner, (length - fits) * cache.inner);
    }
    return true;
}

const struct op op_tensor_scatter = {
    .name = "TensorScatter",
    .min_inputs = 2,
    .max_inputs = 3,
    .flags = OP_MOVES_DATA,
    .types = TYPES_MOVABLE,
    .like_first = INPUT_BIT(UPDATE),
    .attrs = ATTRS({"axis", ATTR_INT}, {"mode", ATTR_STRING, false, CHOICES("linear", "circular")}),
    .check = tensor_scatter_check,
    .infer = tensor_scatter_infer,
    .reference = tensor_scatter_reference,
    .row_axis = rows_of_all_inputs,
};

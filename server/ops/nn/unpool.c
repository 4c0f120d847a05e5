#include <inttypes.h>

#include "ops/movement/copy.h"
#include "ops/nn/float_operands.h"
#include "ops/nn/window.h"

enum { X, INDICES, OUTPUT_SHAPE };

static bool unpool_check(struct node *n, struct error *err)
{
    return require_type(n, INDICES, TYPE_BIT(DT_I64), err) &&
           require_type(n, OUTPUT_SHAPE, TYPE_BIT(DT_I64), err) && window_check(n, err);
}

static bool unpool_infer(struct node *n, struct error *err)
{
    const struct shape *x = &n->in[X]->shape;
    if (!require_shape(n, INDICES, "indices", *x, err) ||
        !require_shape(n, OUTPUT_SHAPE, "output_shape", (struct shape){1, {x->rank}}, err))
        return false;
    const struct tensor *shape = node_input(n, OUTPUT_SHAPE);
    if (shape)
        return shape_make(&n->out[0]->shape, shape->data, (size_t)x->rank, err);
    struct window w;
    return window_resolve_transposed(n, NULL, &w, err) &&
           window_output_shape(&w, w.channels, &n->out[0]->shape, err);
}

static bool unpool_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    int64_t count = tensor_count(n->out[0]);
    const int64_t *indices = n->in[INDICES]->data;
    FOR_EACH_POLLED (i, input_count(n, X))
        if ((uint64_t)indices[i] >= (uint64_t)count)
            return fail(err, ERR_INVALID, "expected indices in [0, %" PRId64 "), got %" PRId64,
                        count, indices[i]);
    view_fill(view_of(n->out[0]), &n->out[0]->shape, NULL, 0);
    const struct copier copier = copier_make(n->out[0], n->in[X]);
    copy_scattering(&copier, &(struct scattered){0, indices, input_count(n, X), 1}, 0);
    return true;
}

const struct op op_max_unpool = {
    .name = "MaxUnpool",
    .min_inputs = 2,
    .max_inputs = 3,
    .types = TYPES_FLOAT,
    .value_inputs = INPUT_BIT(OUTPUT_SHAPE),
    .attrs = ATTRS({"kernel_shape", ATTR_INTS, true}, {"pads", ATTR_INTS}, {"strides", ATTR_INTS}),
    .check = unpool_check,
    .infer = unpool_infer,
    .reference = unpool_reference,
};

#include "ops/elementwise/map.h"
#include "ops/movement/copy.h"
#include "ops/movement/operands.h"

enum { INDICES, DEPTH, VALUES };
enum { OFF, ON };

static bool one_hot_check(struct node *n, struct error *err)
{
    n->out[0]->type = meant_type(n->in[VALUES]);
    return require_type(n, DEPTH, TYPES_NUMBER, err);
}

/* Any type may hold the depth. One that a double cannot hold exactly is far out of range. */
static int64_t truncated(const struct tensor *tensor, int64_t index)
{
    int64_t whole;
    tensor_set(&(struct tensor){.type = DT_I64, .data = &whole}, 0, tensor_get(tensor, index));
    return whole;
}

static bool new_axis(const struct node *n, int *axis, struct error *err)
{
    return axis_resolve(attr_int(n, "axis", -1), n->in[INDICES]->shape.rank + 1, axis, err);
}

static bool one_hot_infer(struct node *n, struct error *err)
{
    const struct shape *indices = &n->in[INDICES]->shape;
    int axis;
    if (!new_axis(n, &axis, err) || !require_single(n, DEPTH, "depth", err) ||
        !require_shape(n, VALUES, "values", (struct shape){1, {2}}, err))
        return false;
    struct shape depth = {1, {truncated(n->in[DEPTH], 0)}};
    struct shape *out = &n->out[0]->shape;
    *out = *indices;
    out->rank = axis;
    return require_within(depth.dims[0], "a depth", 0, MAX_ELEMENTS, err) &&
           shape_append(out, &depth, 0, 1, err) &&
           shape_append(out, indices, axis, indices->rank, err);
}

static bool one_hot_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    const struct tensor *y = n->out[0];
    int axis;
    if (!new_axis(n, &axis, err))
        return false;
    struct around out = around_axis(&y->shape, axis);
    struct copier copier = copier_make(y, n->in[VALUES]);
    view_fill(view_of(y), &y->shape, n->in[VALUES], OFF);
    double indices[NUMBER_BLOCK];
    for (int64_t i = 0, slab = 0, lane = 0; i < out.outer * out.inner; i++) {
        if (i % NUMBER_BLOCK == 0)
            tensor_read(n->in[INDICES], i, MIN(NUMBER_BLOCK, out.outer * out.inner - i), indices);
        const double index = isnan(indices[i % NUMBER_BLOCK]) ? 0 : indices[i % NUMBER_BLOCK];
        if (index > (double)(-out.size - 1) && index < (double)out.size) {
            const int64_t hot = (int64_t)index + (index <= -1 ? out.size : 0);
            copy_run(&copier, (slab * out.size + hot) * out.inner + lane, ON, 1);
        }
        lane = lane + 1 < out.inner ? lane + 1 : 0;
        slab += lane == 0;
    }
    return true;
}

static int one_hot_row_axis(const struct node *n, int axis, int input)
{
    int added;
    if (!new_axis(n, &added, IGNORE_ERROR))
        return ROWS_MIXED;
    return axis_of_first_input(axis != added, axis - (axis > added), input);
}

const struct op op_one_hot = {
    .name = "OneHot",
    .min_inputs = 3,
    .max_inputs = 3,
    .types = TYPES_NUMBER,
    .value_inputs = INPUT_BIT(DEPTH),
    .setting_inputs = INPUT_BIT(INDICES) | INPUT_BIT(DEPTH),
    .attrs = ATTRS({"axis", ATTR_INT}),
    .check = one_hot_check,
    .infer = one_hot_infer,
    .reference = one_hot_reference,
    .row_axis = one_hot_row_axis,
};

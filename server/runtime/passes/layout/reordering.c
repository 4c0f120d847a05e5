#include "runtime/passes/layout/reordering.h"

struct reordering reordering_of(struct slot *source)
{
    const int64_t count = tensor_count(&source->tensor);
    return (struct reordering){source, count > 1, {count}, {1}};
}

static bool add_loop(struct reordering *reordering, int64_t size, int64_t step)
{
    const int last = reordering->rank - 1;
    if (last >= 0 && reordering->steps[last] == size * step) {
        reordering->sizes[last] *= size;
        reordering->steps[last] = step;
        return true;
    }
    if (reordering->rank == MAX_RANK)
        return false;
    reordering->sizes[reordering->rank] = size;
    reordering->steps[reordering->rank++] = step;
    return true;
}

bool reordering_permute(struct reordering *reordering, const struct shape *shape,
                        const int64_t *order)
{
    /* Cut the loops wherever an axis ends. Axis i gets those from starts[i] to starts[i + 1]. */
    int64_t sizes[2 * MAX_RANK], steps[2 * MAX_RANK];
    int starts[MAX_RANK + 1] = {0};
    int count = 0;
    struct reordering rest = *reordering;
    for (int axis = 0, loop = 0; axis < shape->rank; starts[++axis] = count) {
        for (int64_t left = shape->dims[axis]; left > 1; count++) {
            const int64_t size = MIN(left, rest.sizes[loop]);
            if (left % size != 0 || rest.sizes[loop] % size != 0)
                return false;
            left /= size;
            rest.sizes[loop] /= size;
            sizes[count] = size;
            steps[count] = rest.steps[loop] * rest.sizes[loop];
            loop += rest.sizes[loop] == 1;
        }
    }
    struct reordering result = {reordering->source};
    for (int axis = 0; axis < shape->rank; axis++)
        for (int i = starts[order[axis]]; i < starts[order[axis] + 1]; i++)
            if (!add_loop(&result, sizes[i], steps[i]))
                return false;
    *reordering = result;
    return true;
}

bool permutes(const struct node *n)
{
    return n->op == &op_transpose || n->op == &op_depth_to_space || n->op == &op_space_to_depth;
}

/* The standard defines both operators as a Transpose of six axes. */
static bool add_blocks(struct reordering *reordering, const struct node *n)
{
    const int64_t *in = n->in[0]->shape.dims;
    const int64_t side = attr_int(n, "blocksize", 1);
    const bool depth_first = attr_choice(n, "mode") == 0;
    if (n->op == &op_space_to_depth)
        return reordering_permute(
            reordering, &(struct shape){6, {in[0], in[1], in[2] / side, side, in[3] / side, side}},
            depth_first ? (int64_t[]){0, 3, 5, 1, 2, 4} : (int64_t[]){0, 1, 3, 5, 2, 4});
    const int64_t channels = n->out[0]->shape.dims[1];
    if (depth_first)
        return reordering_permute(reordering,
                                  &(struct shape){6, {in[0], side, side, channels, in[2], in[3]}},
                                  (int64_t[]){0, 3, 4, 1, 5, 2});
    return reordering_permute(reordering,
                              &(struct shape){6, {in[0], channels, side, side, in[2], in[3]}},
                              (int64_t[]){0, 1, 4, 2, 5, 3});
}

bool reordering_add(struct reordering *reordering, const struct node *n)
{
    if (n->op != &op_transpose)
        return add_blocks(reordering, n);
    const struct shape *shape = &n->in[0]->shape;
    const int rank = shape->rank;
    int64_t order[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        order[axis] = (attr_int_at(n, "perm", (size_t)axis, rank - 1 - axis) + rank) % rank;
    return reordering_permute(reordering, shape, order);
}

bool only_reorders(const struct layer *layer)
{
    const struct node *n = &layer->node;
    return ((n->op->flags & OP_VIEW) || permutes(n)) && tensor_count(n->in[0]) > 0 &&
           n->in[0]->type == n->out[0]->type && quant_equal(n->in[0]->quant, n->out[0]->quant) &&
           !quant_is_per_axis(n->in[0]->quant);
}

/* Accepts NULL, for an earlier failure. */
static struct slot *place_step(struct pass_context *context, struct layer *before,
                               const struct op *op, struct slot *source, const struct shape *shape)
{
    if (!source || (op == &op_view && shape_equal(&source->tensor.shape, shape)))
        return source;
    struct layer *layer =
        graph_place_unary(context->graph, before, op, before->node.name, source, context->err);
    if (!layer)
        return NULL;
    layer->outputs->tensor.shape = *shape;
    layer->outputs->origin = NULL;
    return layer->outputs;
}

struct slot *reordering_place(struct pass_context *context, const struct reordering *reordering,
                              struct layer *before, const struct shape *shape)
{
    const int rank = reordering->rank;
    if (rank <= 1)
        return place_step(context, before, &op_view, reordering->source, shape);
    struct shape from = {rank};
    struct shape to = {rank};
    int64_t order[MAX_RANK] = {0};
    for (int loop = 0; loop < rank; loop++) {
        for (int other = 0; other < rank; other++)
            order[loop] += reordering->steps[other] > reordering->steps[loop];
        from.dims[order[loop]] = to.dims[loop] = reordering->sizes[loop];
    }
    struct slot *cut = place_step(context, before, &op_view, reordering->source, &from);
    struct slot *moved = place_step(context, before, &op_transpose, cut, &to);
    if (!moved ||
        !layer_set_ints(context->graph, moved->layer, "perm", order, (size_t)rank, context->err))
        return NULL;
    return place_step(context, before, &op_view, moved, shape);
}

/* An Einsum becomes matrix products, multiplications and sums, taken from left to right, between
 * transposes and views. Most of those move no data, or are taken in by attention. Results change by
 * rounding. */
#include "base/limit.h"
#include "ops/nn/equation.h"
#include "runtime/passes/fold/fold.h"
#include "runtime/passes/match.h"
#include "runtime/passes/precision/converters.h"

/* The steps are first gone through as a trial, which adds nothing and looks for obstacles. */
struct lowering {
    struct pass_context *context;
    struct layer *einsum;
    struct equation equation;
    bool is_trial, is_obstructed;
    int computations; /* the steps so far that are not mere moves */
};

/* A tensor, and the labels of its axes. A NULL slot means an earlier failure. */
struct labelled {
    struct slot *slot;
    struct term term;
    bool is_constant;
};

/* Adds the labels of `from` that are in a set, in their order. */
static void add_labels(struct lowering *l, struct term *term, const struct term *from,
                       uint64_t labels)
{
    for (int axis = 0; axis < from->rank; axis++) {
        if (!(labels & LABEL_BIT(from->labels[axis])))
            continue;
        if ((size_t)term->rank < limits.rank)
            term->labels[term->rank++] = from->labels[axis];
        else
            l->is_obstructed = true;
    }
}

static struct term only(struct lowering *l, const struct term *from, uint64_t labels)
{
    struct term term = {0};
    add_labels(l, &term, from, labels);
    return term;
}

static struct term joined(struct lowering *l, struct term first, const struct term *second,
                          const struct term *third)
{
    add_labels(l, &first, second, UINT64_MAX);
    add_labels(l, &first, third, UINT64_MAX);
    return first;
}

/* Labels that are not `present` get a size of 1. */
static struct shape shape_of(const struct lowering *l, const struct term *term, uint64_t present)
{
    struct shape shape = {term->rank};
    for (int axis = 0; axis < term->rank; axis++)
        shape.dims[axis] =
            present & LABEL_BIT(term->labels[axis]) ? l->equation.sizes[term->labels[axis]] : 1;
    return shape;
}

static int64_t size_of(const struct lowering *l, const struct term *term)
{
    const struct shape shape = shape_of(l, term, UINT64_MAX);
    return shape_count(&shape);
}

static bool same_order(const struct term *a, const struct term *b)
{
    for (int axis = 0; axis < a->rank; axis++)
        if (a->labels[axis] != b->labels[axis])
            return false;
    return true;
}

/* `second` may be NULL for an operator of one input. */
static struct slot *append(struct lowering *l, const struct op *op, struct slot *first,
                           struct slot *second, struct shape shape)
{
    const bool is_move = op == &op_view || op == &op_transpose;
    l->computations += !is_move;
    if (l->is_trial)
        return first;
    struct slot *result =
        insert_step(l->context, l->einsum, op, (struct slot *[]){first, second}, is_move ? 1 : 2);
    if (!result)
        return NULL;
    result->tensor.shape = shape;
    if (!is_move) { /* it does the work of one of the model's layers */
        result->layer->inserted = false;
        result->origin = l->einsum->outputs->origin;
    }
    return result;
}

static struct slot *view(struct lowering *l, struct slot *source, struct shape shape)
{
    return append(l, &op_view, source, NULL, shape);
}

/* A constant is not moved, as each plan would keep its own copy. */
static struct slot *reorder(struct lowering *l, struct labelled x, const struct term *to)
{
    if (same_order(&x.term, to))
        return x.slot;
    l->is_obstructed |= x.is_constant;
    int64_t order[MAX_RANK] = {0};
    for (int axis = 0; axis < to->rank; axis++)
        while (order[axis] + 1 < x.term.rank && x.term.labels[order[axis]] != to->labels[axis])
            order[axis]++;
    struct slot *result = append(l, &op_transpose, x.slot, NULL, shape_of(l, to, UINT64_MAX));
    if (!result || l->is_trial)
        return result;
    return layer_set_ints(l->context->graph, result->layer, "perm", order, (size_t)to->rank,
                          l->context->err)
               ? result
               : NULL;
}

/* Sums over the labels that are not `needed`. */
static struct labelled sum_out(struct lowering *l, struct labelled x, uint64_t needed)
{
    struct labelled sum = {x.slot, only(l, &x.term, needed)};
    if (sum.term.rank == x.term.rank)
        return x;
    int64_t summed[MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < x.term.rank; axis++)
        if (!(needed & LABEL_BIT(x.term.labels[axis])))
            summed[count++] = axis;
    struct slot *axes = l->is_trial ? NULL : ints_constant(l->context, l->einsum, summed, count);
    sum.slot = append(l, &op_reduce_sum, x.slot, axes, shape_of(l, &x.term, needed));
    sum.slot = view(l, sum.slot, shape_of(l, &sum.term, UINT64_MAX));
    return sum;
}

/* Leaves out the axes of size 1 that are broadcast. A diagonal is an obstacle. */
static struct labelled operand(struct lowering *l, int index)
{
    const struct tensor *tensor = l->einsum->node.in[index];
    const struct term *term = &l->equation.operands[index];
    uint64_t present = 0;
    for (int axis = 0; axis < term->rank; axis++)
        if (tensor->shape.dims[axis] == l->equation.sizes[term->labels[axis]])
            present |= LABEL_BIT(term->labels[axis]);
    struct labelled x = {layer_source(l->einsum, index), only(l, term, present),
                         tensor_is_constant(tensor)};
    l->is_obstructed |= __builtin_popcountll(labels_of(term)) != term->rank ||
                        tensor_count(tensor) == 0 || !fits_fp32(tensor) ||
                        tensor->type != l->einsum->node.out[0]->type;
    if (x.term.rank < term->rank)
        x.slot = view(l, x.slot, shape_of(l, &x.term, UINT64_MAX));
    return x;
}

/* The elementwise product, with its axes in the order of `all`. */
static struct labelled multiply(struct lowering *l, const struct labelled factors[2],
                                const struct term *all)
{
    struct slot *slots[2];
    for (int i = 0; i < 2; i++) {
        const uint64_t own = labels_of(&factors[i].term);
        const struct term order = only(l, all, own);
        slots[i] = view(l, reorder(l, factors[i], &order), shape_of(l, all, own));
    }
    return (struct labelled){append(l, &op_mul, slots[0], slots[1], shape_of(l, all, UINT64_MAX)),
                             *all};
}

/* The labels of a product of [batch..., rows, depth] by [batch..., depth, columns]. */
struct roles {
    struct term batch, rows, depth, columns;
};

static struct shape matrices(const struct lowering *l, const struct roles *roles,
                             const struct term *rows, const struct term *columns)
{
    struct shape shape = shape_of(l, &roles->batch, UINT64_MAX);
    shape.dims[shape.rank++] = size_of(l, rows);
    shape.dims[shape.rank++] = size_of(l, columns);
    return shape;
}

static struct slot *as_matrices(struct lowering *l, struct labelled x, const struct roles *roles,
                                const struct term *rows, const struct term *columns)
{
    const struct term order = joined(l, roles->batch, rows, columns);
    return view(l, reorder(l, x, &order), matrices(l, roles, rows, columns));
}

static struct labelled matrix_product(struct lowering *l, const struct labelled factors[2],
                                      const struct roles *r)
{
    const struct term order = joined(l, r->batch, &r->rows, &r->columns);
    const struct term plain = joined(l, r->batch, &r->depth, &r->columns);
    const struct term turned = joined(l, r->batch, &r->columns, &r->depth);
    l->is_obstructed |= (size_t)r->batch.rank + 2 > limits.rank;
    if (l->is_obstructed)
        return (struct labelled){NULL, order};
    const bool transposed = r->batch.rank == 0 && !same_order(&factors[1].term, &plain) &&
                            same_order(&factors[1].term, &turned);
    struct slot *a = as_matrices(l, factors[0], r, &r->rows, &r->depth);
    struct slot *b = transposed ? as_matrices(l, factors[1], r, &r->columns, &r->depth)
                                : as_matrices(l, factors[1], r, &r->depth, &r->columns);
    struct slot *product =
        append(l, transposed ? &op_gemm : &op_matmul, a, b, matrices(l, r, &r->rows, &r->columns));
    if (product && transposed && !l->is_trial &&
        !layer_set_int(l->context->graph, product->layer, "transB", 1, l->context->err))
        product = NULL;
    return (struct labelled){view(l, product, shape_of(l, &order, UINT64_MAX)), order};
}

/* The product of two tensors, summed over the labels that are not `needed`. */
static struct labelled contract(struct lowering *l, struct labelled a, struct labelled b,
                                uint64_t needed)
{
    const uint64_t shared = labels_of(&a.term) & labels_of(&b.term);
    const struct labelled factors[] = {sum_out(l, a, needed | shared),
                                       sum_out(l, b, needed | shared)};
    const struct roles roles = {
        only(l, &a.term, shared & needed), only(l, &a.term, needed & ~shared),
        only(l, &a.term, shared & ~needed), only(l, &b.term, needed & ~shared)};
    if (roles.depth.rank > 0 && roles.rows.rank + roles.columns.rank > 0)
        return matrix_product(l, factors, &roles);
    struct term all = factors[0].term;
    add_labels(l, &all, &roles.columns, UINT64_MAX);
    if (labels_of(&all) == labels_of(&l->equation.output))
        all = l->equation.output;
    return sum_out(l, multiply(l, factors, &all), needed);
}

static struct slot *evaluate(struct lowering *l)
{
    const struct equation *equation = &l->equation;
    const int count = l->einsum->node.input_count;
    struct labelled result = operand(l, 0);
    for (int i = 1; i < count && !l->is_obstructed; i++) {
        uint64_t needed = labels_of(&equation->output);
        for (int later = i + 1; later < count; later++)
            needed |= labels_of(&equation->operands[later]);
        result = contract(l, result, operand(l, i), needed);
        struct shape checked = shape_of(l, &result.term, UINT64_MAX);
        l->is_obstructed |= !shape_make(&checked, checked.dims, (size_t)checked.rank, IGNORE_ERROR);
    }
    if (l->is_obstructed)
        return NULL;
    result = sum_out(l, result, labels_of(&equation->output));
    struct slot *output = reorder(l, result, &equation->output);
    /* Even an equation that changes nothing needs a layer to take its place. */
    return output == layer_source(l->einsum, 0) ? view(l, output, l->einsum->node.out[0]->shape)
                                                : output;
}

/* An Einsum rounds once, so what lies between its steps must not be stored in 16 bits. */
static bool compute_in_fp32(struct pass_context *context, struct layer *einsum)
{
    for (int i = 0; i < einsum->node.input_count; i++)
        if (!convert_before(context, einsum, i, DT_F32))
            return false;
    return convert_after(context, einsum, 0, DT_F32);
}

static enum rewrite einsum_to_matmul(struct pass_context *context, struct layer *layer)
{
    if (layer->node.op != &op_einsum || !layer->outputs->shaped)
        return REWRITE_NO_MATCH;
    struct lowering l = {context, layer, .is_trial = true};
    if (!equation_resolve(&layer->node, &l.equation, context->err))
        return REWRITE_FAILED;
    evaluate(&l);
    if (l.is_obstructed)
        return REWRITE_NO_MATCH;
    if (l.computations > 1 && layer->node.out[0]->type != DT_F32 &&
        !compute_in_fp32(context, layer))
        return REWRITE_FAILED;
    l.is_trial = false;
    struct slot *result = evaluate(&l);
    if (!result)
        return REWRITE_FAILED;
    slot_take_over(result, layer->outputs);
    graph_remove_layer(context->graph, layer);
    return REWRITE_DONE;
}

const struct pass pass_einsum_to_matmul = {.name = "einsum-to-matmul", .rewrite = einsum_to_matmul};

/* While a graph is built, its tensors have the shapes that BATCH rows give. That is a prime above
 * all other sizes, so a dimension shows whether it follows the number of rows. A step draws its
 * attributes blindly, and is dropped if the operator's shape rule refuses them. */
#include "unit/random_rows.h"

#include "runtime/graph/edit.h"

enum { BATCH = 101, MOST_STEPS = 5, MOST_ELEMENTS = 96 * BATCH };

#define TEXT(name, value) ((struct attr){(name), ATTR_STRING, .s = (value)})
#define PICK(m, ...)                                                                               \
    ((const struct op *[]){__VA_ARGS__})[draw(                                                     \
        m, (int64_t)(sizeof((const struct op *[]){__VA_ARGS__}) / sizeof(struct op *)))]

struct maker {
    struct random *random;
    struct graph *graph;
    struct slot *rows; /* their number, as a list of one */
};

static int draw(const struct maker *m, int64_t count)
{
    return random_int(m->random, 0, (int)MAX(count, 1) - 1);
}

static bool follows_rows(int64_t size)
{
    return size % BATCH == 0;
}

/* The size that one row gives. */
static int64_t per_row(int64_t size)
{
    return follows_rows(size) ? size / BATCH : size;
}

static int64_t divisor_of(const struct maker *m, int64_t size)
{
    int64_t divisor = 1 + draw(m, size);
    while (size % divisor != 0)
        divisor--;
    return divisor;
}

static struct shape shape_of(const struct slot *slot)
{
    return slot->tensor.shape;
}

static struct slot *with_shape(struct slot *slot, struct shape shape)
{
    slot->tensor.shape = shape;
    return slot;
}

static struct slot *list(const struct maker *m, int64_t value)
{
    return add_ints(m->graph, &value, 1);
}

/* The dimensions of a shape, computed from the number of rows as an exporter would. */
static struct slot *sizes_of(const struct maker *m, struct shape shape)
{
    int64_t fixed[MAX_RANK] = {0};
    int64_t factors[MAX_RANK] = {0};
    for (int i = 0; i < shape.rank; i++)
        (follows_rows(shape.dims[i]) ? factors : fixed)[i] = per_row(shape.dims[i]);
    struct slot *varying =
        add_layer(m->graph, &op_mul, IN(m->rows, add_ints(m->graph, factors, shape.rank)), NULL);
    return add_layer(m->graph, &op_add, IN(varying, add_ints(m->graph, fixed, shape.rank)), NULL);
}

static struct slot *shaped_by(const struct maker *m, const struct op *op, struct slot *x,
                              struct shape shape)
{
    return with_shape(add_layer(m->graph, op, IN(x, sizes_of(m, shape)), NULL), shape);
}

static struct slot *cast(const struct maker *m, struct slot *x, enum dtype type)
{
    return with_shape(add_layer(m->graph, &op_cast, IN(x), WITH(INT("to", type))), shape_of(x));
}

static bool is_usable(const struct shape *shape)
{
    for (int i = 0; i < shape->rank; i++)
        if (per_row(shape->dims[i]) < 1 || per_row(shape->dims[i]) > BATCH / 2)
            return false;
    return shape->rank > 0 && shape->rank < MAX_RANK - 2 && shape_count(shape) <= MOST_ELEMENTS;
}

/* The last of the layer's outputs, or NULL if it has no shape that later steps can take. */
static struct slot *attempt_outputs(const struct maker *m, const struct op *op, int outputs,
                                    struct slot *const *inputs, const struct attr *attrs)
{
    struct error err;
    int count = 0;
    while (inputs[count])
        count++;
    struct layer *layer = graph_add_layer(m->graph, op, op->name, count, outputs, &err);
    ASSERT_OK(layer, &err);
    for (int i = 0; i < count; i++)
        layer_connect(layer, i, inputs[i]);
    for (; attrs && attrs->name; attrs++)
        ASSERT_OK(layer_set_attr(m->graph, layer, attrs, &err), &err);
    struct slot *last = &layer->outputs[outputs - 1];
    if (layer_check(m->graph, layer, &err) && node_infer(&layer->node, &err) &&
        is_usable(&last->tensor.shape))
        return last->tensor.type == DT_F32 ? last : cast(m, last, DT_F32);
    graph_remove_layer(m->graph, layer);
    return NULL;
}

static struct slot *attempt(const struct maker *m, const struct op *op, struct slot *const *inputs,
                            const struct attr *attrs)
{
    return attempt_outputs(m, op, 1, inputs, attrs);
}

static struct slot *apply(const struct maker *m, const struct op *op, struct slot *a,
                          struct slot *b)
{
    struct error err;
    struct slot *result = add_layer(m->graph, op, IN(a, b), NULL);
    ASSERT_OK(node_infer(&result->layer->node, &err), &err);
    return result;
}

/* 0, 1, 2 and so on, in a shape. */
static struct slot *count_up(const struct maker *m, struct shape shape)
{
    struct slot *count = add_layer(m->graph, &op_reduce_prod, IN(sizes_of(m, shape)), NULL);
    struct slot *range = add_layer(m->graph, &op_range, IN(list(m, 0), count, list(m, 1)), NULL);
    return shaped_by(m, &op_reshape, range, shape);
}

static struct slot *weights(const struct maker *m, struct shape shape)
{
    struct shape fixed = shape;
    for (int i = 0; i < shape.rank; i++)
        fixed.dims[i] = follows_rows(shape.dims[i]) ? 1 : shape.dims[i];
    struct slot *values = add_constant(m->graph, random_tensor(m->random, fixed, 0, 2));
    return shape_equal(&fixed, &shape) ? values : shaped_by(m, &op_expand, values, shape);
}

/* A second operand: x itself, or values that may depend on a row's place or on their number. */
static struct slot *partner(const struct maker *m, struct slot *x, struct shape shape)
{
    const int kind = draw(m, 8);
    if (kind < 3 && shape_count(&shape) == tensor_count(&x->tensor))
        return shaped_by(m, &op_reshape, x, shape);
    if (kind == 3)
        return cast(m, count_up(m, shape), DT_F32);
    if (kind == 4)
        return apply(m, &op_mul, weights(m, shape), cast(m, m->rows, DT_F32));
    return weights(m, shape);
}

/* Indices into an axis of that size, from the data, or from arithmetic on a count of the rows. */
static struct slot *indices(const struct maker *m, struct slot *x, struct shape shape, int64_t size)
{
    struct slot *values = cast(m, partner(m, x, shape), DT_I64);
    if (draw(m, 2)) {
        struct shape line = shape;
        for (int i = 0; i < shape.rank; i++)
            line.dims[i] = follows_rows(shape.dims[i]) ? shape.dims[i] : 1;
        struct slot *step = list(m, divisor_of(m, per_row(size)));
        if (draw(m, 4))
            values = apply(m, &op_mod, values, step);
        values = apply(m, &op_add, values, apply(m, &op_mul, count_up(m, line), step));
    }
    return apply(m, &op_mod, values, with_shape(sizes_of(m, SHAPE(size)), SHAPE(1)));
}

static struct shape split_axis(struct shape shape, int axis, int64_t inner)
{
    for (int i = shape.rank++; i > axis; i--)
        shape.dims[i] = shape.dims[i - 1];
    shape.dims[axis] /= inner;
    shape.dims[axis + 1] = inner;
    return shape;
}

/* Each step works on x, mostly along `axis`, and may return NULL. */
typedef struct slot *step_fn(const struct maker *m, struct slot *x, int axis);

static struct slot *reshape(const struct maker *m, struct slot *x, int axis)
{
    struct shape shape = shape_of(x);
    const bool merges = axis > 0 && draw(m, 4);
    if (merges) {
        shape.dims[axis - 1] *= shape.dims[axis];
        for (int i = axis; i < shape.rank - 1; i++)
            shape.dims[i] = shape.dims[i + 1];
        shape.rank--;
        axis--;
    }
    if (!merges || draw(m, 3) == 0) {
        const int64_t size = shape.dims[axis];
        const int64_t rows = follows_rows(size) && draw(m, 2) ? BATCH : 1;
        shape = split_axis(shape, axis, divisor_of(m, per_row(size)) * rows);
    }
    return is_usable(&shape) ? shaped_by(m, &op_reshape, x, shape) : NULL;
}

static struct slot *swap_axes(const struct maker *m, struct slot *x, int a, int b)
{
    int64_t order[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    order[a] = b;
    order[b] = a;
    struct error err;
    const struct attr perm = {"perm", ATTR_INTS, (size_t)shape_of(x).rank, .ints = order};
    struct slot *result = add_layer(m->graph, &op_transpose, IN(x), WITH(perm));
    ASSERT_OK(node_infer(&result->layer->node, &err), &err);
    return result;
}

static struct slot *transpose(const struct maker *m, struct slot *x, int axis)
{
    return swap_axes(m, x, axis, draw(m, shape_of(x).rank));
}

/* Flattens x in another order, and may add that to x in its own. */
static struct slot *flatten(const struct maker *m, struct slot *x, int axis)
{
    const struct shape flat = SHAPE(tensor_count(&x->tensor));
    if (!is_usable(&flat))
        return NULL;
    struct slot *reordered = shaped_by(m, &op_reshape, swap_axes(m, x, 0, axis), flat);
    return draw(m, 2) ? reordered
                      : apply(m, &op_add, shaped_by(m, &op_reshape, x, flat), reordered);
}

static struct slot *along_axis(const struct maker *m, struct slot *x, int axis)
{
    const struct attr along = INT("axis", axis - draw(m, 2) * shape_of(x).rank);
    const struct attr keeps = INT("keepdims", draw(m, 2));
    switch (draw(m, 8)) {
    case 0:
        return attempt(m, PICK(m, &op_softmax, &op_hardmax, &op_lp_normalization), IN(x),
                       WITH(along));
    case 1:
        return attempt(m, &op_arg_max, IN(x), WITH(along, keeps));
    case 2:
        return attempt(m, PICK(m, &op_reduce_sum, &op_reduce_max), IN(x, list(m, axis)),
                       WITH(keeps));
    case 3:
        return attempt(m, &op_cum_sum, IN(x, list(m, axis)), NULL);
    case 4:
        return attempt_outputs(m, &op_top_k, 1 + draw(m, 2), IN(x, list(m, 1)), WITH(along));
    case 5:
        return attempt(m, &op_mean_variance_normalization, IN(x), WITH(INTS("axes", axis)));
    case 6:
        return attempt(m, &op_one_hot, IN(x, list(m, 2), weights(m, SHAPE(2))), WITH(along));
    default:
        return attempt_outputs(m, &op_layer_normalization, 1 + draw(m, 2),
                               IN(x, partner(m, x, shape_of(x))), WITH(along));
    }
}

/* The operators of tabular models. */
static struct slot *tabular(const struct maker *m, struct slot *x, int axis)
{
    const struct shape shape = shape_of(x);
    float numbers[] = {0, 1};
    const struct tensor pair = {DT_F32, SHAPE(2), .data = numbers};
    const struct tensor one = {DT_F32, SHAPE(1), .data = &numbers[1]};
    const struct attr keys = {"keys_tensor", ATTR_TENSOR, .tensor = &pair};
    switch (draw(m, 3)) {
    case 0:
        return attempt(m, &op_one_hot_encoder, IN(apply(m, &op_floor, x, NULL)), WITH(keys));
    case 1:
        return attempt(m, &op_label_encoder, IN(apply(m, &op_floor, x, NULL)),
                       WITH(keys, ((struct attr){"values_tensor", ATTR_TENSOR, .tensor = &pair}),
                            ((struct attr){"default_tensor", ATTR_TENSOR, .tensor = &one})));
    default:
        return attempt(m, &op_squared_distances,
                       IN(x, axis ? transpose(m, x, axis)
                                  : partner(m, x, SHAPE(shape.dims[shape.rank - 1], 2))),
                       NULL);
    }
}

static struct slot *cut_or_extend(const struct maker *m, struct slot *x, int axis)
{
    const struct attr along = INT("axis", axis);
    const int64_t step = draw(m, 2) ? 1 : -1;
    int64_t steps[MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    struct slot *zeros = add_ints(m->graph, (int64_t[MAX_RANK]){0}, axis + 1);
    const int64_t shift = draw(m, 2);
    switch (draw(m, 8)) {
    case 6: /* a list's items lie along the first axis, where the rows most often are */
        x = shift ? attempt(m, &op_transpose, IN(x), NULL) : x;
        return attempt(m, &op_list_write, IN(x, list(m, 0), partner(m, x, shape_of(x))), NULL);
    case 0:
        return attempt(m, &op_concat, IN(x, partner(m, x, shape_of(x))), WITH(along));
    case 1:
        return attempt_outputs(m, &op_split, 2, IN(x), WITH(along));
    case 2:
        return attempt(m, &op_slice,
                       IN(x, list(m, step > 0 ? shift : -1), list(m, step * INT32_MAX),
                          list(m, axis), list(m, step)),
                       NULL);
    case 3:
        return attempt(m, &op_pad,
                       IN(x, add_ints(m->graph, (int64_t[]){1, -shift}, 2), weights(m, SHAPE(1)),
                          list(m, axis)),
                       NULL);
    case 4:
        steps[axis] = 2;
        return attempt(m, &op_tile, IN(x, add_ints(m->graph, steps, shape_of(x).rank)), NULL);
    case 5:
        return attempt(m, &op_trilu, IN(x), NULL);
    default:
        steps[axis] = step;
        return attempt(m, &op_strided_slice,
                       IN(x, zeros, zeros, add_ints(m->graph, steps, axis + 1)),
                       WITH(INT("begin_mask", 255), INT("end_mask", 255),
                            INT(shift ? "new_axis_mask" : "shrink_axis_mask", draw(m, 4))));
    }
}

static struct slot *broadcast(const struct maker *m, struct slot *x, int axis)
{
    struct shape shape = shape_of(x);
    if (draw(m, 2))
        shape.dims[axis] = shape.dims[axis] == 1 ? 2 : 1;
    if (draw(m, 4) == 0 && shape.dims[axis] == 2 && shape_of(x).dims[axis] == 1)
        return shaped_by(m, &op_expand, x, shape);
    struct slot *other = draw(m, 2) ? partner(m, x, shape) : transpose(m, x, axis);
    if (tensor_count(&other->tensor) == tensor_count(&x->tensor) && draw(m, 4))
        other = shaped_by(m, &op_reshape, other, shape_of(x));
    return attempt(m, PICK(m, &op_add, &op_mul, &op_max), IN(x, other), NULL);
}

static struct slot *product(const struct maker *m, struct slot *x, int axis)
{
    static const char *const equations[] = {"...ab,...bc->...ac", "...ab,...bc->c...a",
                                            "...ab,...ba->...a", "...ab,...bc->...b"};
    struct shape shape = shape_of(x);
    const int last = shape.rank - 1;
    const int64_t width = draw(m, 2) ? 2 : shape.dims[MAX(last - 1, 0)];
    if (last > 0 && draw(m, 2)) {
        shape.dims[last - 1] = shape.dims[last];
        shape.dims[last] = width;
    } else {
        shape = draw(m, 4) ? SHAPE(shape.dims[last], width) : SHAPE(shape.dims[last]);
    }
    struct slot *other =
        last > 0 && draw(m, 3) == 0 ? swap_axes(m, x, last - 1, last) : partner(m, x, shape);
    struct slot *operands[] = {x, other, NULL};
    if (axis == 0 && draw(m, 2)) {
        operands[0] = other;
        operands[1] = x;
    }
    if (last == 1 && shape_of(other).rank == 2 && draw(m, 4))
        return attempt(m, &op_gemm, operands,
                       WITH(INT("transA", draw(m, 4) == 0), INT("transB", draw(m, 4) == 0)));
    if (draw(m, 3) == 0)
        return attempt(m, &op_einsum, operands,
                       WITH(TEXT("equation", equations[draw(m, COUNT_OF(equations))])));
    return attempt(m, &op_matmul, operands, NULL);
}

/* A product by a matrix of codes, or a gather from one. */
static struct slot *use_codes(const struct maker *m, struct slot *x, int axis)
{
    (void)axis;
    const struct shape shape = shape_of(x);
    const struct shape matrix = SHAPE(shape.dims[shape.rank - 1], 3);
    struct slot *values = add_constant(m->graph, random_tensor(m->random, matrix, -7, 7));
    struct slot *codes =
        with_shape(add_layer(m->graph, &op_cast, IN(values), WITH(INT("to", DT_I4))), matrix);
    struct slot *scales = add_constant(m->graph, random_tensor(m->random, SHAPE(3), 0, 1));
    const struct attr by_columns = INT("quantize_axis", 1);
    if (follows_rows(matrix.dims[0]))
        return NULL;
    if (draw(m, 2))
        return attempt(m, &op_dequantize_matmul, IN(x, codes, scales), WITH(by_columns));
    return attempt(m, &op_dequantize_gather, IN(codes, indices(m, x, shape, 1), scales),
                   WITH(by_columns, INT("gather_axis", draw(m, 2))));
}

static struct slot *gather(const struct maker *m, struct slot *x, int axis)
{
    const struct shape shape = shape_of(x);
    const struct shape choices[] = {SHAPE(2), SHAPE(BATCH), SHAPE(BATCH, 2), SHAPE(2, BATCH),
                                    SHAPE(shape.dims[axis])};
    const struct shape picked = choices[draw(m, COUNT_OF(choices))];
    const struct attr along = INT("axis", axis);
    struct shape elements = shape;
    if (draw(m, 3) == 0)
        elements.dims[draw(m, shape.rank)] = 1;
    switch (draw(m, 6)) {
    case 0:
        return attempt(m, &op_gather, IN(partner(m, x, SHAPE(3, 2)), indices(m, x, shape, 3)),
                       NULL);
    case 1:
        return attempt(m, &op_gather_elements, IN(x, indices(m, x, elements, shape.dims[axis])),
                       WITH(along));
    case 2:
        return attempt(m, &op_scatter_elements,
                       IN(x, indices(m, x, elements, shape.dims[axis]), partner(m, x, elements)),
                       WITH(along));
    default:
        return attempt(m, &op_gather, IN(x, indices(m, x, picked, shape.dims[axis])), WITH(along));
    }
}

static struct slot *gather_tuples(const struct maker *m, struct slot *x, int axis)
{
    const struct shape shape = shape_of(x);
    const int shared = axis > 0 && draw(m, 2);
    const struct shape column = SHAPE(shared ? shape.dims[0] : BATCH, 1 + draw(m, 2), 1);
    struct slot *tuples = indices(m, x, column, shape.dims[shared]);
    if (axis > shared) {
        struct slot *second = indices(m, x, column, shape.dims[shared + 1]);
        tuples = add_layer(m->graph, &op_concat, IN(tuples, second), WITH(INT("axis", -1)));
        with_shape(tuples, SHAPE(column.dims[0], column.dims[1], 2));
    }
    return attempt(m, &op_gather_nd, IN(x, tuples), WITH(INT("batch_dims", shared)));
}

/* Operators that have a batch axis of their own. */
static struct slot *network_layer(const struct maker *m, struct slot *x, int axis)
{
    const struct shape shape = shape_of(x);
    if (shape.rank != 3)
        return attempt(m, PICK(m, &op_global_average_pool, &op_dft), IN(x), NULL);
    struct slot *channels = weights(m, SHAPE(shape.dims[1]));
    const int first = axis % 2;
    switch (draw(m, 6)) {
    case 0:
        return attempt(m, &op_conv, IN(x, partner(m, x, SHAPE(2, shape.dims[1], 1))), NULL);
    case 1:
        return attempt(m, &op_instance_normalization, IN(x, channels, channels), NULL);
    case 2:
        return attempt(m, &op_batch_normalization, IN(x, channels, channels, channels, channels),
                       NULL);
    case 3:
        return attempt(m, &op_attention,
                       IN(x, partner(m, x, shape), x,
                          partner(m, x, SHAPE(shape.dims[0], 1, 1, shape.dims[1]))),
                       WITH(INT("q_num_heads", 1), INT("kv_num_heads", 1)));
    case 4:
        return attempt(m, &op_reverse_sequence,
                       IN(x, indices(m, x, SHAPE(shape.dims[first]), shape.dims[!first])),
                       WITH(INT("batch_axis", first), INT("time_axis", !first)));
    default:
        return attempt_outputs(
            m, &op_rnn, 1 + draw(m, 2),
            IN(x, weights(m, SHAPE(1, 2, shape.dims[2])), weights(m, SHAPE(1, 2, 2))),
            WITH(INT("layout", first)));
    }
}

/* Guesses where the rows are, and makes that the first axis. */
static struct slot *rows_to_front(const struct maker *m, struct slot *x)
{
    struct shape shape = shape_of(x);
    int axis = 0;
    while (axis < shape.rank && !follows_rows(shape.dims[axis]))
        axis++;
    if (axis == shape.rank)
        return x;
    shape = split_axis(shape, axis, divisor_of(m, per_row(shape.dims[axis])));
    shape = split_axis(shape, axis, BATCH);
    return swap_axes(m, shaped_by(m, &op_reshape, x, shape), 0, axis + 1);
}

struct graph *random_rows_graph(struct random *random, struct shape *row)
{
    static step_fn *const steps[] = {reshape,    reshape,       flatten,       transpose, transpose,
                                     along_axis, along_axis,    cut_or_extend, broadcast, product,
                                     gather,     gather_tuples, network_layer, use_codes, tabular};
    struct maker m = {random, new_graph()};
    *row = (struct shape){2 + draw(&m, 3), {FREE_DIM}};
    for (int i = 1; i < row->rank; i++)
        row->dims[i] = 1 + draw(&m, 3);
    struct slot *x = add_input(m.graph, "x", *row);
    row->dims[0] = BATCH;
    with_shape(x, *row);
    row->dims[0] = 1;
    m.rows = with_shape(add_layer(m.graph, &op_shape, IN(x), WITH(INT("end", 1))), SHAPE(1));
    for (int left = 1 + draw(&m, MOST_STEPS); left > 0; left--) {
        step_fn *step = steps[draw(&m, COUNT_OF(steps))];
        struct slot *next = step(&m, x, draw(&m, shape_of(x).rank));
        x = next ? next : x;
    }
    add_output(m.graph, rows_to_front(&m, x));
    return m.graph;
}

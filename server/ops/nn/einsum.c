/* Einsum, as a chain of batched matrix products from left to right. Real numbers are held as
 * doubles and integers as wrapping 64-bit words, so one element is eight bytes either way. */

#include "base/checked.h"
#include "ops/elementwise/broadcast.h"
#include "ops/movement/copy.h"
#include "ops/nn/block_product.h"
#include "ops/nn/equation.h"
#include "ops/nn/float_operands.h"

/* Elements in scratch, addressed by label. Labels of size 1 are left out. */
struct einsum_view {
    uint64_t labels;
    int64_t steps[LABELS];
    int64_t start;
};

/* Without a descriptor nothing is computed, and the same steps only add up their needs. */
struct einsum_run {
    const struct node *node;
    const struct descriptor *d;
    struct equation equation;
    bool real;
    int64_t used; /* elements of scratch */
    double flops;
};

/* Stops just past MAX_ELEMENTS, which the shape rule then refuses. */
static int64_t size_of(const struct einsum_run *run, uint64_t labels)
{
    int64_t size = 1;
    for (int label = 0; label < LABELS; label++)
        if ((labels & LABEL_BIT(label)) &&
            (!checked_mul(size, run->equation.sizes[label], &size) || size > MAX_ELEMENTS))
            return MAX_ELEMENTS + 1;
    return size;
}

static union number *elements(const struct einsum_run *run, const struct einsum_view *view)
{
    return (union number *)run->d->scratch + view->start;
}

static void allocate(struct einsum_run *run, struct einsum_view *view, int64_t count)
{
    view->start = run->used;
    run->used += count;
    if (run->d)
        polled_fill(elements(run, view), 0, operands_size(count));
}

/* The term's labels must be distinct. */
static struct einsum_view tensor_view(struct einsum_run *run, const struct term *term,
                                      const struct shape *shape)
{
    struct einsum_view view = {0};
    int64_t step = 1;
    for (int axis = term->rank - 1; axis >= 0; axis--) {
        if (shape->dims[axis] != 1) {
            view.labels |= LABEL_BIT(term->labels[axis]);
            view.steps[term->labels[axis]] = step;
        }
        step *= shape->dims[axis];
    }
    allocate(run, &view, step);
    return view;
}

/* A stack of matrices, each of whose three axes joins a set of labels. */
static struct einsum_view stack_view(struct einsum_run *run, uint64_t batch, uint64_t rows,
                                     uint64_t columns)
{
    struct einsum_view view = {.labels = batch | rows | columns};
    const uint64_t axes[] = {columns, rows, batch};
    uint64_t inner = 0;
    for (size_t axis = 0; run->d && axis < COUNT_OF(axes); axis++)
        for (int label = LABELS - 1; label >= 0; label--)
            if (axes[axis] & LABEL_BIT(label)) {
                view.steps[label] = size_of(run, inner);
                inner |= LABEL_BIT(label);
            }
    allocate(run, &view, size_of(run, view.labels));
    return view;
}

/* A repeated label adds its strides, so that only the diagonal is read. */
static struct einsum_view load_operand(struct einsum_run *run, int index)
{
    const struct tensor *x = run->node->in[index];
    const struct term *term = &run->equation.operands[index];
    struct term distinct = {0};
    struct shape shape = {0};
    int64_t strides[MAX_RANK] = {0};
    for (int axis = 0; axis < term->rank; axis++) {
        if (x->shape.dims[axis] == 1)
            continue;
        int place = 0;
        while (place < distinct.rank && distinct.labels[place] != term->labels[axis])
            place++;
        distinct.labels[place] = term->labels[axis];
        shape.dims[place] = x->shape.dims[axis];
        strides[place] += shape_span(&x->shape, axis + 1, term->rank);
        shape.rank = distinct.rank = MAX(distinct.rank, place + 1);
    }
    const struct einsum_view view = tensor_view(run, &distinct, &shape);
    const struct broadcast walk = broadcast_strided(&shape, (const int64_t *[]){strides}, 1);
    for (int64_t done = 0; run->d && done < shape_count(&shape); done += walk.dims[0])
        read_stepped(x, run->real ? DOMAIN_REAL : DOMAIN_SIGNED,
                     broadcast_seek(&walk, done).offsets[0], broadcast_step(&walk, 0), walk.dims[0],
                     elements(run, &view) + done);
    return view;
}

/* Adds each element of `from` to the matching one of `to`, summing over labels that `to` lacks. */
static void add_into(const struct einsum_run *run, const struct einsum_view *from,
                     const struct einsum_view *to)
{
    if (!run->d)
        return;
    /* The inner loop is along the label whose elements are adjacent in `from`. */
    int labels[LABELS];
    int rank = 0;
    int64_t length = 1;
    int64_t step = 0;
    for (int label = 0; label < LABELS; label++) {
        if ((from->labels & LABEL_BIT(label)) && from->steps[label] == 1) {
            length = run->equation.sizes[label];
            step = to->steps[label];
        } else if (from->labels & LABEL_BIT(label)) {
            labels[rank++] = label;
        }
    }
    int64_t at[LABELS] = {0};
    const union number *source = elements(run, from);
    union number *target = elements(run, to);
    const bool real = run->real;
    FOR_EACH_POLLED (row, size_of(run, from->labels) / length) {
        FOR_EACH_POLLED (i, length)
            if (real)
                target[i * step].real += source[i].real;
            else
                target[i * step].bits += source[i].bits;
        for (int axis = rank - 1; axis >= 0; axis--) {
            int label = labels[axis];
            int64_t move = at[axis] + 1 < run->equation.sizes[label] ? 1 : -at[axis];
            at[axis] += move;
            source += move * from->steps[label];
            target += move * to->steps[label];
            if (move > 0)
                break;
        }
    }
}

struct einsum_product {
    const union number *a, *b; /* [batch, m, k] and [batch, n, k] */
    union number *result;
    int64_t m, n, k;
    int64_t row_blocks, column_blocks;
    bool real;
};

static void multiply_block(const void *context, int64_t item, void *scratch)
{
    const struct einsum_product *p = context;
    const int64_t matrix = item / p->column_blocks / p->row_blocks;
    const int64_t top = item / p->column_blocks % p->row_blocks * PRODUCT_ROWS;
    const int64_t left = item % p->column_blocks * PRODUCT_COLUMNS;
    const struct block_product block = {p->a + (matrix * p->m + top) * p->k,
                                        p->b + (matrix * p->n + left) * p->k,
                                        MIN(PRODUCT_ROWS, p->m - top),
                                        MIN(PRODUCT_COLUMNS, p->n - left),
                                        p->k,
                                        p->real};
    union number(*sums)[PRODUCT_COLUMNS] = scratch;
    block_multiply(&block, sums);
    for (int64_t row = 0; row < block.rows; row++)
        memcpy(p->result + (matrix * p->m + top + row) * p->n + left, sums[row],
               (size_t)block.columns * sizeof **sums);
}

/* The product of two views, summed over the labels that are not `kept`. */
static struct einsum_view contract(struct einsum_run *run, const struct einsum_view *a,
                                   const struct einsum_view *b, uint64_t kept)
{
    uint64_t batch = a->labels & b->labels & kept;
    uint64_t depth = a->labels & b->labels & ~kept;
    uint64_t rows = a->labels & ~b->labels & kept;
    uint64_t columns = b->labels & ~a->labels & kept;
    struct einsum_view left = stack_view(run, batch, rows, depth);
    struct einsum_view right = stack_view(run, batch, columns, depth);
    struct einsum_view result = stack_view(run, batch, rows, columns);
    run->flops += 2 * (double)size_of(run, result.labels) * (double)size_of(run, depth);
    if (!run->d)
        return result;
    add_into(run, a, &left);
    add_into(run, b, &right);
    struct einsum_product product = {elements(run, &left),   elements(run, &right),
                                     elements(run, &result), size_of(run, rows),
                                     size_of(run, columns),  size_of(run, depth)};
    product.row_blocks = (int64_t)divide_up(product.m, PRODUCT_ROWS);
    product.column_blocks = (int64_t)divide_up(product.n, PRODUCT_COLUMNS);
    product.real = run->real;
    spread_items(run->d->team, size_of(run, batch) * product.row_blocks * product.column_blocks,
                 (double)product.k * (double)MIN(product.m, PRODUCT_ROWS) * PRODUCT_COLUMNS,
                 multiply_block, &product);
    return result;
}

/* Returns the output's elements. A sum over nothing leaves them zero. */
static struct einsum_view evaluate(struct einsum_run *run)
{
    const struct node *n = run->node;
    struct einsum_view output = tensor_view(run, &run->equation.output, &n->out[0]->shape);
    for (int i = 0; i < n->input_count; i++)
        if (tensor_count(n->in[i]) == 0)
            return output;
    struct einsum_view result = load_operand(run, 0);
    for (int i = 1; i < n->input_count; i++) {
        uint64_t kept = output.labels;
        for (int later = i + 1; later < n->input_count; later++)
            kept |= labels_of(&run->equation.operands[later]);
        struct einsum_view operand = load_operand(run, i);
        result = contract(run, &result, &operand, kept);
    }
    add_into(run, &result, &output);
    return output;
}

static struct einsum_run rehearse(const struct node *n)
{
    struct einsum_run run = {.node = n};
    if (equation_resolve(n, &run.equation, IGNORE_ERROR))
        evaluate(&run);
    return run;
}

static bool einsum_infer(struct node *n, struct error *err)
{
    struct equation equation;
    if (!equation_resolve(n, &equation, err))
        return false;
    int64_t dims[MAX_RANK] = {0};
    for (int axis = 0; axis < equation.output.rank; axis++)
        dims[axis] = equation.sizes[equation.output.labels[axis]];
    if (!shape_make(&n->out[0]->shape, dims, (size_t)equation.output.rank, err))
        return false;
    return rehearse(n).used <= MAX_ELEMENTS ||
           fail(err, ERR_EXHAUSTED, "the partial products of the equation are too large");
}

static bool einsum_check(struct node *n, struct error *err)
{
    return equation_check(n, err) && check_floats_or_integers(n, err);
}

static bool einsum_reference(const struct descriptor *d, struct error *err)
{
    const struct tensor *y = d->node.out[0];
    struct einsum_run run = {.node = &d->node, .d = d, .real = tensor_is_real(y)};
    if (!equation_resolve(&d->node, &run.equation, err))
        return false;
    struct einsum_view output = evaluate(&run);
    numbers_write(y, run.real ? DOMAIN_REAL : DOMAIN_SIGNED, 0, tensor_count(y),
                  elements(&run, &output));
    return true;
}

static size_t einsum_scratch(const struct node *n)
{
    return operands_size(rehearse(n).used);
}

static double einsum_flops(const struct node *n)
{
    return fmax(rehearse(n).flops, (double)tensor_count(n->in[0]));
}

/* The operand's axis that has the same label, unless it has two. */
static int einsum_row_axis(const struct node *n, int axis, int input)
{
    struct equation equation;
    if (!equation_resolve(n, &equation, IGNORE_ERROR))
        return ROWS_MIXED;
    const struct term *term = &equation.operands[input];
    int found = ROWS_SHARED;
    for (int own = 0; own < term->rank; own++)
        if (term->labels[own] == equation.output.labels[axis])
            found = found == ROWS_SHARED ? own : ROWS_MIXED;
    return found;
}

const struct op op_einsum = {
    .name = "Einsum",
    .min_inputs = 1,
    .max_inputs = ANY_COUNT,
    .types = TYPES_NUMBER,
    .attrs = ATTRS({"equation", ATTR_STRING, true}),
    .check = einsum_check,
    .infer = einsum_infer,
    .reference = einsum_reference,
    .scratch = einsum_scratch,
    .row_axis = einsum_row_axis,
    .flops = einsum_flops,
};

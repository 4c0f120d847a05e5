/* Operators that pick what is not zero: NonZero and Compress. */
#include <inttypes.h>

#include "base/checked.h"
#include "ops/elementwise/number.h"
#include "ops/movement/copy.h"
#include "ops/movement/operands.h"
#include "ops/tensor/strings.h"
#include "ops/vectorised.h"

/* Reads up to NUMBER_BLOCK elements as 1 where they are not zero, and counts those. */
VECTORISED static int64_t read_flags(const struct tensor *tensor, int64_t start, int64_t count,
                                     union number *flags)
{
    const enum domain domain = domain_of(tensor);
    const uint64_t ignored = domain == DOMAIN_REAL ? UINT64_C(1) << 63 : 0; /* -0 is zero too */
    uint64_t *bits = (uint64_t *)flags;
    if (tensor->type == DT_STRING) /* only the empty one is zero */
        FOR_EACH_POLLED (i, count)
            bits[i] = tensor_get_string(tensor, start + i).length;
    else
        numbers_read(tensor, domain, start, count, flags);
    int64_t found = 0;
    for (int64_t i = 0; i < count; i++) {
        uint64_t element;
        memcpy(&element, bits + i, sizeof element);
        bits[i] = (element & ~ignored) != 0;
        found += (int64_t)bits[i];
    }
    return found;
}

static int64_t count_nonzero(const struct tensor *tensor, int64_t start, int64_t end)
{
    union number flags[NUMBER_BLOCK];
    int64_t found = 0;
    for (; start < end; start += NUMBER_BLOCK)
        found += read_flags(tensor, start, MIN(NUMBER_BLOCK, end - start), flags);
    return found;
}

/* Lists the elements that are not zero in the block from `start`, and returns how many they are. */
static int64_t list_nonzero(const struct tensor *tensor, int64_t start,
                            int64_t indices[NUMBER_BLOCK])
{
    union number flags[NUMBER_BLOCK];
    const int64_t found =
        read_flags(tensor, start, MIN(NUMBER_BLOCK, tensor_count(tensor) - start), flags);
    for (int64_t i = 0, listed = 0; listed < found; listed += flags[i++].whole)
        indices[listed] = start + i;
    return found;
}

static bool non_zero_infer(struct node *n, struct error *err)
{
    (void)err;
    n->out[0]->shape = (struct shape){
        2, {n->in[0]->shape.rank, count_nonzero(n->in[0], 0, tensor_count(n->in[0]))}};
    return true;
}

static bool non_zero_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct tensor *x = d->node.in[0];
    const int last = x->shape.rank - 1;
    const int64_t total = d->node.out[0]->shape.dims[1];
    int64_t *column = d->node.out[0]->data;
    int64_t row[MAX_RANK] = {0}; /* the coordinates of the row that begins at `row_start` */
    int64_t row_start = 0;
    int64_t indices[NUMBER_BLOCK];
    for (int64_t start = 0; start < tensor_count(x); start += NUMBER_BLOCK) {
        const int64_t found = list_nonzero(x, start, indices);
        for (int64_t i = 0; i < found; i++, column++) {
            if (indices[i] - row_start >= x->shape.dims[last]) {
                int64_t rest = indices[i] / x->shape.dims[last];
                row_start = rest * x->shape.dims[last];
                for (int axis = last - 1; axis >= 0; rest /= x->shape.dims[axis--])
                    row[axis] = rest % x->shape.dims[axis];
            }
            for (int axis = 0; axis < last; axis++)
                column[axis * total] = row[axis];
            column[last * total] = indices[i] - row_start;
        }
    }
    return true;
}

static bool compress_check(struct node *n, struct error *err)
{
    return require_type(n, 1, TYPE_BIT(DT_BOOL), err);
}

static bool compress_infer(struct node *n, struct error *err)
{
    const struct tensor *condition = n->in[1];
    struct shape shape;
    int axis;
    if (!axis_or_flat(n, &shape, &axis, err) || !require_rank(n, 1, "condition", 1, 1, err))
        return false;
    int64_t length = condition->shape.dims[0];
    for (int64_t beyond = shape.dims[axis]; beyond < length; beyond++)
        if (tensor_get_int(condition, beyond))
            return fail(err, ERR_INVALID,
                        "condition selects index %" PRId64 " of an axis of size %" PRId64, beyond,
                        shape.dims[axis]);
    shape.dims[axis] = count_nonzero(condition, 0, length);
    n->out[0]->shape = shape;
    return true;
}

static bool compress_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    struct shape shape;
    int axis;
    if (!axis_or_flat(n, &shape, &axis, err))
        return false;
    struct around in = around_axis(&shape, axis);
    int64_t kept = n->out[0]->shape.dims[axis];
    struct copier copier = copier_make(n->out[0], n->in[0]);
    int64_t offsets[NUMBER_BLOCK];
    for (int64_t start = 0, done = 0; done < kept; start += NUMBER_BLOCK) {
        const int64_t found = list_nonzero(n->in[1], start, offsets);
        for (int64_t i = 0; i < found; i++)
            offsets[i] *= in.inner;
        for (int64_t outer = 0; found > 0 && outer < in.outer; outer++)
            copy_gathering(
                &copier, (outer * kept + done) * in.inner,
                &(struct scattered){outer * in.size * in.inner, offsets, found, in.inner});
        done += found;
    }
    return true;
}

const struct op op_non_zero = {
    .name = "NonZero",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = OP_SHAPED_BY_DATA,
    .types = TYPES_MOVABLE,
    .check = check_int64_output,
    .infer = non_zero_infer,
    .reference = non_zero_reference,
};

const struct op op_compress = {
    .name = "Compress",
    .min_inputs = 2,
    .max_inputs = 2,
    .flags = OP_MOVES_DATA | OP_SHAPED_BY_DATA,
    .types = TYPES_MOVABLE,
    .attrs = ATTRS({"axis", ATTR_INT}),
    .check = compress_check,
    .infer = compress_infer,
    .reference = compress_reference,
};

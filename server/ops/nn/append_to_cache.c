/* AppendToCache(new, lengths, total, past): the present keys or values of ONNX Runtime's
 * GroupQueryAttention, as [batch, head, token, size].
 *
 * Each row has its own length, which includes the new tokens. They follow that row's past ones, and
 * then come zeros. A row that is shorter than the new tokens is a padded prompt, with no past. The
 * cache grows to `total` tokens, unless it has room for them already. */
#include <inttypes.h>

#include "ops/movement/copy.h"
#include "ops/movement/operands.h"
#include "ops/nn/heads.h"
#include "ops/op.h"

enum { NEW, LENGTHS, TOTAL, PAST };

static bool append_check(struct node *n, struct error *err)
{
    return require_type(n, LENGTHS, TYPES_INDEX, err) && require_type(n, TOTAL, TYPES_INDEX, err);
}

static int64_t past_tokens(const struct node *n)
{
    return node_input(n, PAST) ? n->in[PAST]->shape.dims[2] : 0;
}

static bool append_infer(struct node *n, struct error *err)
{
    struct heads added;
    if (!heads_resolve(n, NEW, "keys or values", "num_heads", &added, err) ||
        !require_rank(n, PAST, "a past", 4, 4, err) ||
        !require_single(n, TOTAL, "total_sequence_length", err))
        return false;
    const int64_t past = past_tokens(n), total = tensor_get_int(n->in[TOTAL], 0);
    if (total < MAX(added.tokens, 1) || total > past + added.tokens)
        return fail(err, ERR_INVALID,
                    "expected a total_sequence_length that fits %" PRId64 " past and %" PRId64
                    " new tokens, got %" PRId64,
                    past, added.tokens, total);
    struct shape cache = {4, {added.batch, added.count, past, added.size}};
    if (!require_shape(n, PAST, "a past", cache, err) ||
        !require_shape(n, LENGTHS, "seqlens_k", (struct shape){1, {added.batch}}, err))
        return false;
    cache.dims[2] = MAX(past, total);
    n->out[0]->shape = cache;
    return true;
}

static bool append_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    struct heads added;
    if (!heads_resolve(n, NEW, "keys or values", "num_heads", &added, err))
        return false;
    const int64_t total = tensor_get_int(n->in[TOTAL], 0);
    const struct view new_tokens = {n->in[NEW],
                                    0,
                                    {heads_index(&added, 1, 0, 0), heads_index(&added, 0, 1, 0),
                                     heads_index(&added, 0, 0, 1), 1}};
    for (int64_t row = 0; row < added.batch; row++) {
        const int64_t length = tensor_get_int(n->in[LENGTHS], row);
        if (!require_within(length, "a row's length (seqlens_k + 1)", 1, total, err))
            return false;
        const int64_t start = MAX(length - added.tokens, 0), end = start + added.tokens;
        const struct view cache = view_along(view_of(n->out[0]), 0, row, 1);
        struct shape part = {4, {1, added.count, start, added.size}};
        if (start > 0)
            view_copy_shared(d->team, cache, view_along(view_of(n->in[PAST]), 0, row, 1), &part);
        part.dims[2] = added.tokens;
        if (added.tokens > 0)
            view_copy_shared(d->team, view_along(cache, 2, start, 1),
                             view_along(new_tokens, 0, row, 1), &part);
        part.dims[2] = n->out[0]->shape.dims[2] - end;
        if (part.dims[2] > 0)
            view_fill(view_along(cache, 2, end, 1), &part, NULL, 0);
    }
    return true;
}

static int append_row_axis(const struct node *n, int axis, int input)
{
    (void)n;
    if (axis != 0)
        return ROWS_MIXED;
    return input == TOTAL ? ROWS_SHARED : 0;
}

const struct op op_append_to_cache = {
    .name = "AppendToCache",
    .min_inputs = 3,
    .max_inputs = 4,
    .flags = OP_INTERNAL,
    .types = TYPES_FLOAT,
    .like_first = INPUT_BIT(PAST),
    .value_inputs = INPUT_BIT(TOTAL),
    .attrs = ATTRS({"num_heads", ATTR_INT, true}),
    .check = append_check,
    .infer = append_infer,
    .reference = append_reference,
    .row_axis = append_row_axis,
};

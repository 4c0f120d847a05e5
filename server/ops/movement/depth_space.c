/* DepthToSpace and SpaceToDepth: the same transposition in six dimensions, one way or the other. */
#include <inttypes.h>

#include "base/checked.h"
#include "ops/movement/copy.h"
#include "ops/movement/operands.h"

/* The square of this is MAX_ELEMENTS. */
enum { MAX_BLOCK = 1 << 20 };

static int64_t block_of(const struct node *n)
{
    return attr_int(n, "blocksize", 1);
}

static bool block_check(struct node *n, struct error *err)
{
    return require_within(block_of(n), "a blocksize", 1, MAX_BLOCK, err);
}

static bool require_multiple(const struct node *n, int axis, int64_t factor, struct error *err)
{
    if (n->in[0]->shape.dims[axis] % factor != 0)
        return fail(err, ERR_INVALID,
                    "expected axis %d to be a multiple of %" PRId64 ", got shape %s", axis, factor,
                    shape_text(&n->in[0]->shape).chars);
    return true;
}

static bool to_space_infer(struct node *n, struct error *err)
{
    const int64_t *in = n->in[0]->shape.dims;
    int64_t block = block_of(n);
    if (!require_rank(n, 0, "an input", 4, 4, err) || !require_multiple(n, 1, block * block, err))
        return false;
    n->out[0]->shape =
        (struct shape){4, {in[0], in[1] / (block * block), in[2] * block, in[3] * block}};
    return true;
}

static bool to_depth_infer(struct node *n, struct error *err)
{
    const int64_t *in = n->in[0]->shape.dims;
    int64_t block = block_of(n);
    if (!require_rank(n, 0, "an input", 4, 4, err) || !require_multiple(n, 2, block, err) ||
        !require_multiple(n, 3, block, err))
        return false;
    int64_t depth;
    if (!checked_mul(in[1], block * block, &depth))
        depth = INT64_MAX; /* refused with any other shape that is too large */
    n->out[0]->shape = (struct shape){4, {in[0], depth, in[2] / block, in[3] / block}};
    return true;
}

static bool depth_space_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct node *n = &d->node;
    bool to_space = n->op == &op_depth_to_space;
    const struct tensor *deep = to_space ? n->in[0] : n->out[0];
    const struct tensor *wide = to_space ? n->out[0] : n->in[0];
    int64_t block = block_of(n);
    int64_t batch = wide->shape.dims[0];
    int64_t channels = wide->shape.dims[1];
    int64_t rows = deep->shape.dims[2];
    int64_t columns = deep->shape.dims[3];

    /* The block's column comes before the image's, so that the runs are the longer of the two. */
    struct shape extent = {6, {batch, channels, rows, block, block, columns}};
    struct shape spread = {6, {batch, channels, rows, block, columns, block}};
    struct shape dcr = {6, {batch, block, block, channels, rows, columns}};
    struct shape crd = {6, {batch, channels, block, block, rows, columns}};
    struct view space = view_permuted(view_as(wide, &spread), (int64_t[]){0, 1, 2, 3, 5, 4}, 6);
    struct view depth = attr_choice(n, "mode") == 0
                            ? view_permuted(view_as(deep, &dcr), (int64_t[]){0, 3, 4, 1, 2, 5}, 6)
                            : view_permuted(view_as(deep, &crd), (int64_t[]){0, 1, 4, 2, 3, 5}, 6);
    view_copy_shared(d->team, to_space ? space : depth, to_space ? depth : space, &extent);
    return true;
}

static const struct attr_spec block_attrs[] = {
    {"blocksize", ATTR_INT, true},
    {"mode", ATTR_STRING, false, CHOICES("DCR", "CRD")},
    {0},
};

#define DEPTH_SPACE(op_name, rule)                                                                 \
    .name = (op_name), .min_inputs = 1, .max_inputs = 1, .flags = OP_MOVES_DATA,                   \
    .types = TYPES_MOVABLE, .attrs = block_attrs, .check = block_check, .infer = (rule),           \
    .reference = depth_space_reference, .row_axis = rows_of_first_input

const struct op op_depth_to_space = {DEPTH_SPACE("DepthToSpace", to_space_infer)};
const struct op op_space_to_depth = {DEPTH_SPACE("SpaceToDepth", to_depth_infer)};

/* PaddingMask(mask, queries, keys): ONNX Runtime's mask_index as a bias for attention's scores. Its
 * shape says which form it has, so an importer cannot spell it out. Only the shape of `queries`
 * counts, which is [batch, tokens, ...], and `keys` is the number of keys, past ones included. */
#include <inttypes.h>

#include "ops/movement/operands.h"
#include "ops/op.h"

enum { MASK, QUERIES, KEYS };

enum mask_form {
    FORM_NONE,   /* one value for a whole row, which changes no weight */
    FORM_ENDS,   /* where each row's keys end, and perhaps offsets that only GPUs read */
    FORM_RANGES, /* the same, and then where they start */
    FORM_KEYS,   /* whether each key is seen */
    FORM_PAIRS,  /* whether each query sees each key */
    FORM_SQUARE, /* the same for all positions up to some limit */
};

struct padding_job {
    int64_t batch, queries, keys;
    enum mask_form form;
};

static bool padding_mask_check(struct node *n, struct error *err)
{
    n->out[0]->type = DT_F32;
    return require_type(n, KEYS, TYPES_INDEX, err);
}

static bool resolve(const struct node *n, struct padding_job *job, struct error *err)
{
    if (!require_rank(n, QUERIES, "queries", 2, MAX_RANK, err) ||
        !require_single(n, KEYS, "the number of keys", err))
        return false;
    const int64_t batch = n->in[QUERIES]->shape.dims[0], queries = n->in[QUERIES]->shape.dims[1];
    const int64_t keys = tensor_get_int(n->in[KEYS], 0);
    const struct shape *mask = &n->in[MASK]->shape;
    const int64_t *dims = mask->dims;
    *job = (struct padding_job){batch, queries, keys};
    if (mask->rank == 2 && (dims[0] == batch || dims[0] == 1) && dims[1] == 1)
        job->form = FORM_NONE;
    else if (mask->rank == 1 && (dims[0] == batch || dims[0] == 3 * batch + 2))
        job->form = FORM_ENDS;
    else if (mask->rank == 1 && dims[0] == 2 * batch)
        job->form = FORM_RANGES;
    else if (shape_equal(mask, &(struct shape){2, {batch, keys}}))
        job->form = FORM_KEYS;
    else if (shape_equal(mask, &(struct shape){3, {batch, queries, keys}}))
        job->form = FORM_PAIRS;
    else if (shape_equal(mask, &(struct shape){4, {batch, 1, dims[2], dims[2]}}) &&
             queries <= keys && keys <= dims[2])
        job->form = FORM_SQUARE;
    else
        return fail(err, ERR_INVALID,
                    "expected a mask for %" PRId64 " rows of %" PRId64 " queries and %" PRId64
                    " keys, got shape %s",
                    batch, queries, keys, shape_text(mask).chars);
    return true;
}

static bool padding_mask_infer(struct node *n, struct error *err)
{
    struct padding_job job;
    if (!resolve(n, &job, err))
        return false;
    const int64_t dims[] = {job.batch, 1, job.form >= FORM_PAIRS ? job.queries : 1, job.keys};
    return shape_make(&n->out[0]->shape, dims, COUNT_OF(dims), err);
}

/* `line` counts the output's vectors of keys. */
static bool is_seen(const struct tensor *mask, const struct padding_job *job, int64_t line,
                    int64_t key)
{
    switch (job->form) {
    case FORM_NONE:
        return true;
    case FORM_ENDS:
        return key < tensor_get_int(mask, line);
    case FORM_RANGES:
        return key < tensor_get_int(mask, line) && key >= tensor_get_int(mask, job->batch + line);
    case FORM_SQUARE: {
        const int64_t side = mask->shape.dims[2];
        const int64_t position = job->keys - job->queries + line % job->queries;
        return tensor_get_int(mask, (line / job->queries * side + position) * side + key) > 0;
    }
    default:
        return tensor_get_int(mask, line * job->keys + key) > 0;
    }
}

static bool padding_mask_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    struct padding_job job;
    if (!resolve(n, &job, err))
        return false;
    for (int64_t row = 0; (job.form == FORM_ENDS || job.form == FORM_RANGES) && row < job.batch;
         row++)
        if (!require_within(tensor_get_int(n->in[MASK], row), "a length in the mask", 0, INT32_MAX,
                            err))
            return false;
    const float fill = attr_float(n, "fill", 0);
    float *bias = n->out[0]->data;
    for (int64_t line = 0; line < tensor_count(n->out[0]) / job.keys; line++)
        FOR_EACH_POLLED (key, job.keys)
            bias[line * job.keys + key] = is_seen(n->in[MASK], &job, line, key) ? 0 : fill;
    return true;
}

static int padding_mask_row_axis(const struct node *n, int axis, int input)
{
    if (axis != 0)
        return ROWS_MIXED;
    return input == KEYS || n->in[input]->shape.rank == 0 ? ROWS_SHARED : 0;
}

const struct op op_padding_mask = {
    .name = "PaddingMask",
    .min_inputs = 3,
    .max_inputs = 3,
    .flags = OP_INTERNAL,
    .types = TYPES_INDEX | TYPE_BIT(DT_BOOL),
    .value_inputs = INPUT_BIT(KEYS),
    .setting_inputs = INPUT_BIT(QUERIES),
    .attrs = ATTRS({"fill", ATTR_FLOAT, true}),
    .check = padding_mask_check,
    .infer = padding_mask_infer,
    .reference = padding_mask_reference,
    .row_axis = padding_mask_row_axis,
};

#include <inttypes.h>

#include "ops/movement/copy.h"
#include "ops/nn/float_operands.h"
#include "ops/nn/heads.h"
#include "ops/vectorised.h"

enum { X, COSINES, SINES, POSITIONS };

static bool rotary_check(struct node *n, struct error *err)
{
    return require_floats(n, COSINES, POSITIONS, err) &&
           require_type(n, POSITIONS, TYPES_INDEX, err);
}

/* For ONNX Runtime's operators, which leave it to the cache's width to say how much is rotated. If
 * the number of heads is not given either, that is a whole head. */
static bool resolve_by_cache(const struct node *n, struct heads *heads, int64_t *rotated,
                             struct error *err)
{
    if (!require_rank(n, COSINES, "cos_cache", 2, 2, err))
        return false;
    *rotated = 2 * n->in[COSINES]->shape.dims[1];
    const struct shape *x = &n->in[X]->shape;
    if (x->rank != 3 || attr_int(n, "num_heads", 0) != 0)
        return heads_resolve(n, X, "X", "num_heads", heads, err);
    if (*rotated == 0 || x->dims[2] % *rotated != 0)
        return fail(err, ERR_INVALID, "expected X with heads of %" PRId64 " values, got shape %s",
                    *rotated, shape_text(x).chars);
    *heads = (struct heads){x->dims[0], x->dims[2] / *rotated, x->dims[1], *rotated, true};
    return true;
}

/* `pairs` is how many pairs of each head's values are rotated. */
static bool resolve(const struct node *n, struct heads *heads, int64_t *pairs, struct error *err)
{
    int64_t rotated = attr_int(n, "rotary_embedding_dim", 0);
    const bool by_cache = rotated == 0 && attr_int(n, "sized_by_cache", 0) != 0;
    if (by_cache ? !resolve_by_cache(n, heads, &rotated, err)
                 : !heads_resolve(n, X, "X", "num_heads", heads, err))
        return false;
    if (rotated == 0)
        rotated = heads->size;
    if (rotated < 0 || rotated > heads->size || rotated % 2 != 0)
        return fail(err, ERR_INVALID,
                    "expected an even number of rotated values, at most %" PRId64 ", got %" PRId64,
                    heads->size, rotated);
    *pairs = rotated / 2;
    return true;
}

static bool rotary_infer(struct node *n, struct error *err)
{
    struct heads heads;
    int64_t pairs;
    if (!resolve(n, &heads, &pairs, err))
        return false;
    struct shape tokens = {2, {heads.batch, heads.tokens}};
    struct shape cache = {3, {heads.batch, heads.tokens, pairs}};
    if (node_input(n, POSITIONS)) {
        if (!require_rank(n, COSINES, "cos_cache", 2, 2, err))
            return false;
        cache = (struct shape){2, {n->in[COSINES]->shape.dims[0], pairs}};
    }
    return require_broadcast(n, POSITIONS, "position_ids", &tokens, err) &&
           require_shape(n, COSINES, "cos_cache", cache, err) &&
           require_shape(n, SINES, "sin_cache", cache, err) && infer_like_input(n, err);
}

static int64_t cache_row(const struct node *n, const struct heads *heads, int64_t token)
{
    const struct tensor *positions = node_input(n, POSITIONS);
    const struct shape tokens = {2, {heads->batch, heads->tokens}};
    return positions
               ? tensor_get_int(positions, broadcast_source(&positions->shape, &tokens, token))
               : token;
}

static bool check_positions(const struct node *n, struct error *err)
{
    const int64_t rows = n->in[COSINES]->shape.dims[0];
    for (int64_t i = 0; i < input_count(n, POSITIONS); i++) {
        const int64_t row = tensor_get_int(n->in[POSITIONS], i);
        if (row < 0 || row >= rows)
            return fail(err, ERR_INVALID, "expected position_ids in [0, %" PRId64 "), got %" PRId64,
                        rows, row);
    }
    return true;
}

enum { BLOCK_PAIRS = 256 };

struct rotary_job {
    const struct node *node;
    struct heads heads;
    int64_t pairs;
    bool interleaved;
    struct copier copier;
};

ALWAYS_INLINE void rotate(double *restrict first, double *restrict second, int64_t step,
                          const double *cosines, const double *sines, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        const double x = first[i * step];
        const double y = second[i * step];
        first[i * step] = cosines[i] * x - sines[i] * y;
        second[i * step] = sines[i] * x + cosines[i] * y;
    }
}

/* The same from FP32 to FP32. A pair's second value is `apart` from its first. */
ALWAYS_INLINE void rotate_floats(const float *restrict from, float *restrict to, int64_t apart,
                                 int64_t step, const double *cosines, const double *sines,
                                 int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        const double x = from[i * step];
        const double y = from[i * step + apart];
        to[i * step] = (float)(cosines[i] * x - sines[i] * y);
        to[i * step + apart] = (float)(sines[i] * x + cosines[i] * y);
    }
}

VECTORISED static void rotate_token(const void *context, int64_t token, void *scratch)
{
    (void)scratch;
    const struct rotary_job *job = context;
    const struct node *n = job->node;
    const struct heads *heads = &job->heads;
    const int64_t start = heads_index(heads, token / heads->tokens, 0, token % heads->tokens);
    const int64_t head_step = heads_index(heads, 0, 1, 0);
    const int64_t row = cache_row(n, heads, token);
    double cosines[BLOCK_PAIRS], sines[BLOCK_PAIRS], values[2 * BLOCK_PAIRS];
    for (int64_t pair = 0; pair < job->pairs; pair += BLOCK_PAIRS) {
        const int64_t count = MIN(BLOCK_PAIRS, job->pairs - pair);
        tensor_read(n->in[COSINES], row * job->pairs + pair, count, cosines);
        tensor_read(n->in[SINES], row * job->pairs + pair, count, sines);
        /* The block is one run of a head, or else one in each half. */
        const int64_t runs = job->interleaved || count == job->pairs ? 1 : 2;
        const int64_t length = 2 * count / runs;
        for (int64_t head = 0; head < heads->count; head++) {
            const int64_t at = start + head * head_step + (job->interleaved ? 2 * pair : pair);
            if (n->in[X]->type == DT_F32 && n->out[0]->type == DT_F32) {
                const float *from = (const float *)n->in[X]->data + at;
                float *to = (float *)n->out[0]->data + at;
                if (job->interleaved)
                    rotate_floats(from, to, 1, 2, cosines, sines, count);
                else
                    rotate_floats(from, to, job->pairs, 1, cosines, sines, count);
                continue;
            }
            for (int64_t i = 0; i < runs; i++)
                tensor_read(n->in[X], at + i * job->pairs, length, values + i * count);
            if (job->interleaved)
                rotate(values, values + 1, 2, cosines, sines, count);
            else
                rotate(values, values + count, 1, cosines, sines, count);
            for (int64_t i = 0; i < runs; i++)
                tensor_write(n->out[0], at + i * job->pairs, length, values + i * count);
        }
    }
    for (int64_t head = 0; heads->size > 2 * job->pairs && head < heads->count; head++) {
        const int64_t rest = start + head * head_step + 2 * job->pairs;
        copy_run(&job->copier, rest, rest, heads->size - 2 * job->pairs);
    }
}

static bool rotary_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    struct rotary_job job = {n, .interleaved = attr_int(n, "interleaved", 0) != 0,
                             .copier = copier_make(n->out[0], n->in[X])};
    if (!resolve(n, &job.heads, &job.pairs, err) || !check_positions(n, err))
        return false;
    const int64_t tokens = job.heads.batch * job.heads.tokens;
    spread_items(d->team, tokens, 2 * (double)(job.heads.count * job.heads.size), rotate_token,
                 &job);
    return true;
}

/* With positions, the caches are tables to look up. */
static int rotary_row_axis(const struct node *n, int axis, int input)
{
    if (axis != 0)
        return ROWS_MIXED;
    if (input == POSITIONS)
        return n->in[POSITIONS]->shape.rank == 2 ? 0 : ROWS_SHARED;
    return input != X && node_input(n, POSITIONS) ? ROWS_SHARED : 0;
}

const struct op op_rotary_embedding = {
    .name = "RotaryEmbedding",
    .min_inputs = 3,
    .max_inputs = 4,
    .types = TYPES_FLOAT,
    .attrs = ATTRS({"interleaved", ATTR_INT}, {"num_heads", ATTR_INT},
                   {"rotary_embedding_dim", ATTR_INT}, {"sized_by_cache", ATTR_INT}),
    .check = rotary_check,
    .infer = rotary_infer,
    .reference = rotary_reference,
    .row_axis = rotary_row_axis,
};

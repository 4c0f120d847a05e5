#include "ops/nn/attention.h"

#include <inttypes.h>
#include <string.h>

#include "base/checked.h"
#include "ops/nn/float_operands.h"
#include "ops/nn/heads.h"
#include "ops/nn/softmax.h"

enum { Q, K, V, MASK, PAST_KEY, PAST_VALUE, VALID_KEYS, SINKS };
enum { OUT_Y, OUT_KEY, OUT_VALUE, OUT_SCORES };

/* The values of qk_matmul_output_mode. */
enum attention_stage { STAGE_PRODUCT, STAGE_CAPPED, STAGE_MASKED, STAGE_SOFTMAX };

struct attention_job {
    const struct node *node;
    struct heads q, k, v, y;
    int64_t past, keys; /* tokens in the cache, and with the new ones */
    double scale, softcap;
    struct attention_window window;
    int64_t reported_stage;
    const double *all_keys, *all_values; /* [batch, head, key, size] */
};

struct attention_window attention_window_of(const struct node *n, int64_t queries, int64_t keys,
                                            int64_t past)
{
    const int64_t right = attr_int(n, "is_causal", 0) ? 0 : attr_int(n, "right_window_size", -1);
    return (struct attention_window){
        .queries = queries,
        .keys = keys,
        .past = past,
        .left = MIN(attr_int(n, "left_window_size", -1), queries + keys),
        .right = MIN(right, queries + keys),
        .positions = (enum query_positions)attr_choice(n, "query_positions"),
        .has_lengths = node_input(n, VALID_KEYS) != NULL,
    };
}

bool attention_check_lengths(const struct node *n, int64_t keys, struct error *err)
{
    for (int64_t row = 0; row < input_count(n, VALID_KEYS); row++) {
        int64_t valid = tensor_get_int(n->in[VALID_KEYS], row);
        if (valid < 0 || valid > keys)
            return fail(err, ERR_INVALID,
                        "expected nonpad_kv_seqlen from 0 to %" PRId64 ", got %" PRId64, keys,
                        valid);
    }
    return true;
}

int64_t attention_valid_keys(const struct node *n, const struct attention_window *window,
                             int64_t row)
{
    return window->has_lengths ? tensor_get_int(n->in[VALID_KEYS], row) : window->keys;
}

struct key_range attention_seen_keys(const struct attention_window *window, int64_t valid_keys,
                                     int64_t token)
{
    int64_t position = token + (window->has_lengths ? valid_keys - window->queries : window->past);
    if (window->positions == POSITIONS_RIGHT_PADDED)
        position = MAX(position, token);
    else if (window->positions == POSITIONS_LAST_AT_END && token == window->queries - 1)
        position = valid_keys - 1;
    const int64_t end = window->right < 0 ? valid_keys : position + window->right + 1;
    return (struct key_range){window->left < 0 ? 0 : MAX(position - window->left, 0),
                              MIN(MAX(end, 0), valid_keys)};
}

static bool attention_check(struct node *n, struct error *err)
{
    int64_t stage = attr_int(n, "qk_matmul_output_mode", 0);
    if (stage < STAGE_PRODUCT || stage > STAGE_SOFTMAX)
        return fail(err, ERR_INVALID, "expected qk_matmul_output_mode from 0 to 3, got %" PRId64,
                    stage);
    int64_t window = MIN(attr_int(n, "left_window_size", -1), attr_int(n, "right_window_size", -1));
    if (window < -1)
        return fail(err, ERR_INVALID, "expected window sizes of -1 or more, got %" PRId64, window);
    if (!node_input(n, PAST_KEY) != !node_input(n, PAST_VALUE))
        return fail(err, ERR_INVALID, "expected past_key and past_value together, got one of them");
    if (node_input(n, PAST_KEY) && node_input(n, VALID_KEYS))
        return fail(err, ERR_INVALID, "expected past_key or nonpad_kv_seqlen, got both");
    if (n->output_count > OUT_VALUE && dtype_in(n->in[V]->type, TYPES_FLOAT))
        n->out[OUT_VALUE]->type = n->in[V]->type;
    return require_floats(n, K, MASK, err) && require_floats(n, PAST_KEY, VALID_KEYS, err) &&
           require_type(n, VALID_KEYS, TYPES_INDEX, err) &&
           require_type(n, SINKS, TYPES_FLOAT, err);
}

static struct shape cache_shape(const struct heads *heads, int64_t tokens)
{
    return (struct shape){4, {heads->batch, heads->count, tokens, heads->size}};
}

static struct shape scores_shape(const struct attention_job *job)
{
    return (struct shape){4, {job->q.batch, job->q.count, job->q.tokens, job->keys}};
}

static bool check_heads(const struct attention_job *job, struct error *err)
{
    const struct node *n = job->node;
    const struct heads *q = &job->q;
    const struct heads *k = &job->k;
    if (k->count == 0 || q->count % k->count != 0)
        return fail(err, ERR_INVALID,
                    "expected query heads that are a multiple of the %" PRId64
                    " key heads, got %" PRId64,
                    k->count, q->count);
    if (q->batch != k->batch || q->size != k->size || q->size == 0)
        return fail(err, ERR_INVALID, "expected K with the batch and head size of Q %s, got %s",
                    shape_text(&n->in[Q]->shape).chars, shape_text(&n->in[K]->shape).chars);
    /* One query's vector, scores, sink and result lie in a tile's scratch. */
    int64_t limit = (int64_t)(TILE_SCRATCH_BYTES / sizeof(double)) - q->size - job->v.size - 1;
    if (job->keys > limit)
        return fail(err, ERR_UNSUPPORTED, "expected at most %" PRId64 " keys, got %" PRId64,
                    MAX(limit, 0), job->keys);
    struct heads v = *k;
    v.size = job->v.size;
    return require_shape(n, V, "V", heads_shape(&v), err) &&
           require_shape(n, PAST_KEY, "past_key", cache_shape(k, job->past), err) &&
           require_shape(n, PAST_VALUE, "past_value", cache_shape(&v, job->past), err) &&
           require_shape(n, VALID_KEYS, "nonpad_kv_seqlen", (struct shape){1, {q->batch}}, err) &&
           require_shape(n, SINKS, "head_sink", (struct shape){1, {q->count}}, err);
}

static bool resolve(const struct node *n, struct attention_job *job, struct error *err)
{
    *job = (struct attention_job){.node = n};
    if (!heads_resolve(n, Q, "Q", "q_num_heads", &job->q, err) ||
        !heads_resolve(n, K, "K", "kv_num_heads", &job->k, err) ||
        !heads_resolve(n, V, "V", "kv_num_heads", &job->v, err) ||
        !require_rank(n, PAST_KEY, "past_key", 4, 4, err))
        return false;
    job->y = job->q;
    job->y.size = job->v.size;
    job->past = node_input(n, PAST_KEY) ? n->in[PAST_KEY]->shape.dims[2] : 0;
    job->keys = job->past + job->k.tokens;
    return check_heads(job, err);
}

/* The mask's last size. Unless it is 1, the keys past it are masked out. */
static int64_t mask_width(const struct tensor *mask)
{
    return mask->shape.rank > 0 ? mask->shape.dims[mask->shape.rank - 1] : 1;
}

static bool attention_infer(struct node *n, struct error *err)
{
    struct attention_job job;
    if (!resolve(n, &job, err))
        return false;
    const struct shape shapes[] = {heads_shape(&job.y), cache_shape(&job.k, job.keys),
                                   cache_shape(&job.v, job.keys), scores_shape(&job)};
    for (int i = 0; i < n->output_count; i++)
        n->out[i]->shape = shapes[i];
    struct shape masked = scores_shape(&job);
    if (node_input(n, MASK))
        masked.dims[3] = MIN(mask_width(n->in[MASK]), job.keys);
    return require_broadcast(n, MASK, "attn_mask", &masked, err);
}

/* Decodes the cache and the new tokens into one tensor, which is also an output. */
static const double *join_cache(const struct attention_job *job, int input,
                                const struct heads *heads, double **scratch)
{
    const struct node *n = job->node;
    const struct tensor *past = node_input(n, input == K ? PAST_KEY : PAST_VALUE);
    int64_t count = heads->batch * heads->count * job->keys * heads->size;
    double *joined = operands_take(scratch, count);
    for (int64_t vector = 0; vector * heads->size < count; vector++) {
        int64_t token = vector % job->keys;
        int64_t head = vector / job->keys;
        double *values = joined + vector * heads->size;
        if (token < job->past)
            tensor_read(past, (head * job->past + token) * heads->size, heads->size, values);
        else
            tensor_read(
                n->in[input],
                heads_index(heads, head / heads->count, head % heads->count, token - job->past),
                heads->size, values);
    }
    int output = input == K ? OUT_KEY : OUT_VALUE;
    if (n->output_count > output)
        operands_encode(n->out[output], joined);
    return joined;
}

static void add_mask(const struct attention_job *job, int64_t query, double *scores)
{
    const struct tensor *mask = node_input(job->node, MASK);
    if (!mask)
        return;
    int64_t width = mask_width(mask);
    struct shape rows = scores_shape(job);
    rows.dims[3] = width;
    int64_t start = width > 0 ? broadcast_source(&mask->shape, &rows, query * width) : 0;
    FOR_EACH_POLLED (key, job->keys) {
        if (width != 1 && key >= width) {
            scores[key] = -INFINITY;
            continue;
        }
        double value = tensor_get(mask, width == 1 ? start : start + key);
        if (mask->type != DT_BOOL)
            scores[key] += value;
        else if (value == 0)
            scores[key] = -INFINITY;
    }
}

/* Masks out padding, and what lies outside the query's window. */
static void mask_unseen(const struct attention_job *job, int64_t row, int64_t token, double *scores)
{
    const int64_t valid = attention_valid_keys(job->node, &job->window, row);
    const struct key_range seen = attention_seen_keys(&job->window, valid, token);
    FOR_EACH_POLLED (key, job->keys)
        if (key < seen.first || key >= seen.end)
            scores[key] = -INFINITY;
}

/* A query that may see no key gets zeros. */
static void softmax_scores(double *scores, int64_t count)
{
    for (int64_t key = 0; key < count; key++)
        if (scores[key] != -INFINITY) {
            softmax_lane(scores, count, 1);
            return;
        }
    memset(scores, 0, operands_size(count));
}

static void report(const struct attention_job *job, enum attention_stage stage, int64_t query,
                   const double *scores)
{
    if (job->node->output_count > OUT_SCORES && stage == job->reported_stage && job->keys > 0)
        tensor_write(job->node->out[OUT_SCORES], query * job->keys, job->keys, scores);
}

static void attend(const void *context, int64_t query, void *scratch)
{
    const struct attention_job *job = context;
    int64_t token = query % job->q.tokens;
    int64_t head = query / job->q.tokens % job->q.count;
    int64_t row = query / job->q.tokens / job->q.count;
    int64_t first_key = (row * job->k.count + head / (job->q.count / job->k.count)) * job->keys;
    double *vector = scratch;
    double *scores = vector + job->q.size;
    double *result = scores + job->keys + 1;
    memset(scores, 0, operands_size(job->keys + 1 + job->v.size));
    tensor_read(job->node->in[Q], heads_index(&job->q, row, head, token), job->q.size, vector);
    for (int64_t i = 0; i < job->q.size; i++)
        vector[i] *= job->scale;
    if (job->keys > 0)
        add_dots(vector, job->all_keys + first_key * job->k.size, job->k.size, job->keys,
                 job->k.size, scores);
    report(job, STAGE_PRODUCT, query, scores);
    if (job->softcap != 0)
        FOR_EACH_POLLED (key, job->keys)
            scores[key] = job->softcap * tanh(scores[key] / job->softcap);
    report(job, STAGE_CAPPED, query, scores);
    add_mask(job, query, scores);
    mask_unseen(job, row, token, scores);
    report(job, STAGE_MASKED, query, scores);
    const struct tensor *sinks = node_input(job->node, SINKS);
    if (sinks)
        scores[job->keys] = tensor_get(sinks, head);
    softmax_scores(scores, job->keys + (sinks != NULL));
    report(job, STAGE_SOFTMAX, query, scores);

    /* Skipping the keys of no weight halves causal work, and ignores what padding holds. */
    FOR_EACH_POLLED (key, job->keys) {
        const double *value = job->all_values + (first_key + key) * job->v.size;
        double weight = scores[key];
        if (weight != 0)
            FOR_EACH_POLLED (i, job->v.size)
                result[i] += weight * value[i];
    }
    if (job->v.size > 0)
        tensor_write(job->node->out[OUT_Y], heads_index(&job->y, row, head, token), job->v.size,
                     result);
}

static bool attention_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    struct attention_job job;
    if (!resolve(n, &job, err) || !attention_check_lengths(n, job.keys, err))
        return false;
    job.scale = attr_find(n, "scale") ? attr_float(n, "scale", 0) : 1 / sqrt((double)job.q.size);
    job.softcap = attr_float(n, "softcap", 0);
    job.window = attention_window_of(n, job.q.tokens, job.keys, job.past);
    job.reported_stage = attr_int(n, "qk_matmul_output_mode", 0);
    double *scratch = d->scratch;
    job.all_keys = join_cache(&job, K, &job.k, &scratch);
    job.all_values = join_cache(&job, V, &job.v, &scratch);
    spread_items(d->team, job.q.batch * job.q.count * job.q.tokens,
                 (double)(job.keys * (job.k.size + job.v.size)), attend, &job);
    return true;
}

static size_t attention_scratch(const struct node *n)
{
    return operands_size(input_count(n, K) + input_count(n, V) + input_count(n, PAST_KEY) +
                         input_count(n, PAST_VALUE));
}

static int attention_row_axis(const struct node *n, int axis, int input)
{
    if (axis != 0)
        return ROWS_MIXED;
    return input == SINKS || (input == MASK && n->in[MASK]->shape.rank < 4) ? ROWS_SHARED : 0;
}

static double attention_flops(const struct node *n)
{
    struct attention_job job;
    if (!resolve(n, &job, IGNORE_ERROR))
        return 0;
    return 2 * (double)job.keys * (double)(input_count(n, Q) + tensor_count(n->out[OUT_Y]));
}

const struct op op_attention = {
    .name = "Attention",
    .min_inputs = 3,
    .max_inputs = ATTENTION_INPUTS,
    .max_outputs = 4,
    .types = TYPES_FLOAT,
    .attrs = ATTRS({"is_causal", ATTR_INT}, {"q_num_heads", ATTR_INT}, {"kv_num_heads", ATTR_INT},
                   {"qk_matmul_output_mode", ATTR_INT}, {"scale", ATTR_FLOAT},
                   {"softcap", ATTR_FLOAT}, {"softmax_precision", ATTR_INT},
                   {"left_window_size", ATTR_INT}, {"right_window_size", ATTR_INT},
                   {"query_positions", ATTR_STRING, false,
                    CHOICES("standard", "right_padded", "last_at_end")}),
    .check = attention_check,
    .infer = attention_infer,
    .reference = attention_reference,
    .scratch = attention_scratch,
    .row_axis = attention_row_axis,
    .flops = attention_flops,
};

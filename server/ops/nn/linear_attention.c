/* LinearAttention. Each head keeps a matrix from keys to values, which every token decays, writes
 * to and then reads with its queries. */
#include "ops/movement/operands.h"
#include "ops/op.h"
#include "ops/vectorised.h"

enum { QUERY, KEY, VALUE, PAST, DECAY, BETA };
enum { OUTPUT, PRESENT, EVERY_STATE };

/* In the order of the attribute's choices. */
enum update_rule { GATED_DELTA, LINEAR, GATED, DELTA };

struct recurrence {
    const struct node *node;
    int64_t batch, tokens, key_size, value_size;
    int64_t query_heads, key_heads;
    int64_t heads;   /* of the values and the state */
    int64_t readers; /* output heads for each of those */
    double scale;
    const double *in[BETA + 1];
    double *work; /* for each head of each sequence: its state, and a row of sums */
};

static int64_t width_of(const struct node *n, int input)
{
    return n->in[input]->shape.dims[2];
}

static bool linear_check(struct node *n, struct error *err)
{
    const int64_t queries = attr_int(n, "q_num_heads", 0), keys = attr_int(n, "kv_num_heads", 0);
    const int64_t values = attr_int(n, "v_num_heads", 0);
    if (!check_floats(n, err) || !require_within(keys, "kv_num_heads", 1, INT32_MAX, err) ||
        !require_within(queries, "q_num_heads", 1, INT32_MAX, err) ||
        !require_within(values, "v_num_heads", 0, INT32_MAX, err))
        return false;
    if (queries % keys != 0 || values % keys != 0 || (values > 0 && queries != keys))
        return fail(err, ERR_INVALID,
                    "expected either q_num_heads or v_num_heads to be a multiple of kv_num_heads");
    const enum update_rule rule = (enum update_rule)attr_choice(n, "update_rule");
    const bool is_gated = rule == GATED || rule == GATED_DELTA;
    const bool is_delta = rule == DELTA || rule == GATED_DELTA;
    if (is_gated != (node_input(n, DECAY) != NULL) || is_delta != (node_input(n, BETA) != NULL))
        return fail(err, ERR_INVALID, "this update_rule takes %s decay and %s beta",
                    is_gated ? "a" : "no", is_delta ? "a" : "no");
    for (int i = PRESENT; node_input(n, PAST) && i < n->output_count; i++)
        n->out[i]->type = meant_type(n->in[PAST]);
    return true;
}

static struct recurrence recurrence_of(const struct node *n)
{
    const int64_t *query = n->in[QUERY]->shape.dims;
    struct recurrence r = {n, query[0], query[1], .query_heads = attr_int(n, "q_num_heads", 1),
                           .key_heads = attr_int(n, "kv_num_heads", 1)};
    r.heads = MAX(r.key_heads, attr_int(n, "v_num_heads", 0));
    r.readers = r.query_heads / r.key_heads;
    r.key_size = query[2] / r.query_heads;
    r.value_size = width_of(n, VALUE) / r.heads;
    const float scale = attr_float(n, "scale", 0);
    r.scale = scale != 0 ? scale : 1 / sqrt((double)r.key_size);
    return r;
}

/* Passes if the input has one of two widths for each token. */
static bool require_width(const struct recurrence *r, int input, const char *name, int64_t width,
                          int64_t other, struct error *err)
{
    const struct node *n = r->node;
    if (node_input(n, input) && width_of(n, input) == other)
        width = other;
    return require_shape(n, input, name, (struct shape){3, {r->batch, r->tokens, width}}, err);
}

static bool linear_infer(struct node *n, struct error *err)
{
    if (!require_rank(n, QUERY, "a query", 3, 3, err) ||
        !require_rank(n, VALUE, "a value", 3, 3, err))
        return false;
    const struct recurrence r = recurrence_of(n);
    struct shape state;
    if (!require_within(r.key_size, "a size for each query head", 1, INT32_MAX, err) ||
        !require_within(r.value_size, "a size for each value head", 1, INT32_MAX, err) ||
        !shape_make(&state, (int64_t[]){r.batch, r.heads, r.key_size, r.value_size}, 4, err) ||
        !require_width(&r, QUERY, "a query", r.query_heads * r.key_size, -1, err) ||
        !require_width(&r, KEY, "a key", r.key_heads * r.key_size, -1, err) ||
        !require_width(&r, VALUE, "a value", r.heads * r.value_size, -1, err) ||
        !require_width(&r, DECAY, "a decay", r.heads, r.heads * r.key_size, err) ||
        !require_width(&r, BETA, "a beta", r.heads, 1, err) ||
        !require_shape(n, PAST, "a past state", state, err))
        return false;
    const struct shape shapes[] = {
        {3, {r.batch, r.tokens, r.heads * r.readers * r.value_size}},
        state,
        {5, {r.batch, r.tokens, r.heads, r.key_size, r.value_size}},
    };
    for (int i = 0; i < MIN(n->output_count, (int)COUNT_OF(shapes)); i++)
        n->out[i]->shape = shapes[i];
    return true;
}

static int64_t work_for_head(const struct recurrence *r)
{
    return (r->key_size + 1) * r->value_size;
}

static size_t linear_scratch(const struct node *n)
{
    const struct recurrence r = recurrence_of(n);
    int64_t count = r.batch * r.heads * work_for_head(&r);
    for (int i = 0; i < n->input_count; i++)
        count += input_count(n, i);
    return operands_size(count);
}

VECTORISED static void add_scaled(double *restrict to, double weight, const double *from,
                                  int64_t count)
{
    FOR_EACH_POLLED (i, count)
        to[i] += weight * from[i];
}

VECTORISED static void scale_row(double *row, double factor, int64_t count)
{
    FOR_EACH_POLLED (i, count)
        row[i] *= factor;
}

/* sums = scale * weights times the state */
static void read_state(const struct recurrence *r, const double *state, const double *weights,
                       double scale, double *restrict sums)
{
    polled_fill(sums, 0, (size_t)r->value_size * sizeof *sums);
    for (int64_t row = 0; row < r->key_size; row++)
        add_scaled(sums, scale * weights[row], state + row * r->value_size, r->value_size);
}

static void decay_state(const struct recurrence *r, double *state, int64_t token, int64_t head)
{
    const int64_t gates = width_of(r->node, DECAY) / r->heads;
    const double *logs = r->in[DECAY] + (token * r->heads + head) * gates;
    double factor = 1;
    for (int64_t row = 0; row < r->key_size; row++) {
        factor = row < gates ? exp(logs[row]) : factor;
        scale_row(state + row * r->value_size, factor, r->value_size);
    }
}

/* The delta rule writes only a share of what the state does not yet give for the key. */
static void write_state(const struct recurrence *r, double *state, int64_t token, int64_t head,
                        double *sums)
{
    const int64_t key_head = head / (r->heads / r->key_heads);
    const double *key = r->in[KEY] + (token * r->key_heads + key_head) * r->key_size;
    const double *value = r->in[VALUE] + (token * r->heads + head) * r->value_size;
    if (r->in[BETA]) {
        const int64_t betas = width_of(r->node, BETA);
        const double beta = r->in[BETA][token * betas + head % betas];
        read_state(r, state, key, 1, sums);
        FOR_EACH_POLLED (i, r->value_size)
            sums[i] = beta * (value[i] - sums[i]);
        value = sums;
    }
    for (int64_t row = 0; row < r->key_size; row++)
        add_scaled(state + row * r->value_size, key[row], value, r->value_size);
}

static void run_head(const void *context, int64_t item, void *scratch)
{
    (void)scratch;
    const struct recurrence *r = context;
    const struct node *n = r->node;
    const int64_t head = item % r->heads, size = r->key_size * r->value_size;
    const int64_t first_query = head / (r->heads / r->key_heads) * r->readers;
    double *state = r->work + item * work_for_head(r), *sums = state + size;
    if (r->in[PAST])
        polled_copy(state, r->in[PAST] + item * size, (size_t)size * sizeof *state);
    else
        polled_fill(state, 0, (size_t)size * sizeof *state);
    for (int64_t time = 0; time < r->tokens; time++) {
        const int64_t token = item / r->heads * r->tokens + time, at = token * r->heads + head;
        if (r->in[DECAY])
            decay_state(r, state, token, head);
        write_state(r, state, token, head, sums);
        if (n->output_count > EVERY_STATE)
            tensor_write(n->out[EVERY_STATE], at * size, size, state);
        for (int64_t reader = 0; reader < r->readers; reader++) {
            const int64_t query = token * r->query_heads + first_query + reader;
            read_state(r, state, r->in[QUERY] + query * r->key_size, r->scale, sums);
            tensor_write(n->out[OUTPUT], (at * r->readers + reader) * r->value_size, r->value_size,
                         sums);
        }
    }
    if (n->output_count > PRESENT)
        tensor_write(n->out[PRESENT], item * size, size, state);
}

static double linear_flops(const struct node *n)
{
    const struct recurrence r = recurrence_of(n);
    return (double)(r.batch * r.heads * work_for_head(&r)) *
           (1 + (double)r.tokens * (double)(5 + 2 * r.readers));
}

static bool linear_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    struct recurrence r = recurrence_of(&d->node);
    double *scratch = d->scratch;
    for (int i = 0; i <= BETA; i++)
        r.in[i] = operands_decode(&scratch, node_input(r.node, i));
    r.work = scratch;
    const int64_t items = r.batch * r.heads;
    spread_items(d->team, items, linear_flops(r.node) / (double)items, run_head, &r);
    return true;
}

const struct op op_linear_attention = {
    .name = "LinearAttention",
    .min_inputs = 3,
    .max_inputs = 6,
    .max_outputs = 3,
    .types = TYPES_FLOAT,
    .attrs = ATTRS(
        {"q_num_heads", ATTR_INT, true}, {"kv_num_heads", ATTR_INT, true},
        {"v_num_heads", ATTR_INT}, {"scale", ATTR_FLOAT}, {"chunk_size", ATTR_INT},
        {"update_rule", ATTR_STRING, false, CHOICES("gated_delta", "linear", "gated", "delta")}),
    .check = linear_check,
    .infer = linear_infer,
    .reference = linear_reference,
    .scratch = linear_scratch,
    .row_axis = rows_of_all_inputs,
    .flops = linear_flops,
};

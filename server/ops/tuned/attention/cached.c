/* Attention with past or present keys and values. The past ones are joined with the new ones, in
 * the outputs if the layer has those, and then the usual workload runs on the whole. */
#include "ops/movement/copy.h"
#include "ops/nn/heads.h"
#include "ops/tuned/attention/attention_run.h"

enum { Q, K, V, MASK, PAST_KEY, PAST_VALUE };
enum { OUT_Y, OUT_KEY, OUT_VALUE };

/* The layer as it would be without a cache. It points into itself, so it is not to be copied. */
struct uncached {
    struct node node;
    struct tensor joined[2], *in[ATTENTION_INPUTS];
    struct heads added[2]; /* the new keys and values */
    int64_t past;
};

/* The node has passed its shape rule. */
static void make_uncached(const struct node *n, struct uncached *layer)
{
    *layer = (struct uncached){.node = *n};
    layer->node.output_count = 1;
    layer->node.in = layer->in;
    for (int i = 0; i < n->input_count; i++)
        layer->in[i] = i == PAST_KEY || i == PAST_VALUE ? NULL : n->in[i];
    layer->past = node_input(n, PAST_KEY) ? n->in[PAST_KEY]->shape.dims[2] : 0;
    for (int i = 0; i < 2; i++) {
        struct heads *added = &layer->added[i];
        (void)heads_resolve(n, K + i, "K or V", "kv_num_heads", added, IGNORE_ERROR);
        layer->joined[i] = (struct tensor){
            DT_F32, {4, {added->batch, added->count, layer->past + added->tokens, added->size}}};
        layer->in[K + i] = &layer->joined[i];
    }
}

struct cached_attention {
    struct workload inner;
    size_t joined_at[2]; /* in descriptor scratch, for those that are not outputs */
};

static void join(struct team *team, const struct tensor *joined, const struct tensor *past,
                 const struct tensor *added, const struct heads *heads)
{
    const struct view from = {
        added,
        0,
        {heads_index(heads, 1, 0, 0), heads_index(heads, 0, 1, 0), heads_index(heads, 0, 0, 1), 1}};
    if (past)
        view_copy_shared(team, view_of(joined), view_of(past), &past->shape);
    view_copy_shared(team, view_along(view_of(joined), 2, past ? past->shape.dims[2] : 0, 1), from,
                     &(struct shape){4, {heads->batch, heads->count, heads->tokens, heads->size}});
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    const struct cached_attention *cached = state;
    const struct node *n = &d->node;
    struct uncached layer;
    make_uncached(n, &layer);
    for (int i = 0; i < 2; i++) {
        layer.joined[i].data = OUT_KEY + i < n->output_count
                                   ? n->out[OUT_KEY + i]->data
                                   : (char *)d->scratch + cached->joined_at[i];
        join(d->team, &layer.joined[i], node_input(n, PAST_KEY + i), n->in[K + i], &layer.added[i]);
    }
    return cached->inner.run(cached->inner.state,
                             &(struct descriptor){layer.node, d->scratch, d->team}, err);
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    struct uncached layer;
    struct cached_attention cached = {0};
    make_uncached(n, &layer);
    if (!attention_prepare(kernels, preparation, &layer.node, layer.past, &cached.inner, err))
        return false;
    workload->kernel = cached.inner.kernel;
    reserve_scratch(workload, cached.inner.scratch);
    for (int i = 0; i < 2; i++)
        if (OUT_KEY + i >= n->output_count)
            cached.joined_at[i] = reserve_scratch(workload, tensor_bytes(&layer.joined[i]));
    return set_run(preparation, workload, run, &cached, sizeof cached, err);
}

static const char *declines(const struct node *n)
{
    if (n->output_count > OUT_VALUE + 1)
        return "the tuned kernel gives no scores";
    if (node_input(n, PAST_KEY) &&
        (n->in[PAST_KEY]->type != DT_F32 || n->in[PAST_VALUE]->type != DT_F32))
        return "the tuned kernel takes only FP32";
    const char *reason = unless_fp32(n, ~(INPUT_BIT(Q) | INPUT_BIT(K) | INPUT_BIT(V)));
    if (reason)
        return reason;
    struct uncached layer;
    make_uncached(n, &layer);
    return family_attention.declines(&layer.node);
}

const struct family family_cached_attention = {declines, prepare, OPS(&op_attention)};

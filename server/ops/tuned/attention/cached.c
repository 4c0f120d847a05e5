/* Attention with past keys and values. They are joined with the new ones, in the outputs for the
 * present ones if the layer has those, and then the usual workload runs on the whole. */
#include "ops/movement/copy.h"
#include "ops/nn/heads.h"
#include "ops/tuned/family.h"

enum { Q, K, V, MASK, PAST_KEY, PAST_VALUE, VALID_KEYS };
enum { OUT_Y, OUT_KEY, OUT_VALUE, MOST_ATTRS = 12 };

/* The layer as it would be without a cache. It points into itself, so it is not to be copied. */
struct uncached {
    struct node node;
    struct tensor joined[2], *in[PAST_KEY];
    struct attr attrs[MOST_ATTRS];
    struct heads added[2]; /* the new keys and values */
};

static bool make_uncached(const struct node *n, struct uncached *layer)
{
    layer->node = *n;
    layer->node.input_count = PAST_KEY;
    layer->node.output_count = 1;
    layer->node.in = memcpy(layer->in, n->in, sizeof layer->in);
    for (int i = 0; i < 2; i++) {
        if (!heads_resolve(n, K + i, "K or V", "kv_num_heads", &layer->added[i], IGNORE_ERROR))
            return false;
        layer->joined[i] = (struct tensor){DT_F32, n->in[PAST_KEY + i]->shape};
        layer->joined[i].shape.dims[2] += layer->added[i].tokens;
        layer->in[K + i] = &layer->joined[i];
    }
    if (!attr_int(n, "is_causal", 0) || n->in[PAST_KEY]->shape.dims[2] == 0)
        return true;
    /* With one new key, every query of a causal layer sees all keys. */
    layer->node.attrs = layer->attrs;
    layer->node.attr_count = 0;
    for (int i = 0; i < MIN(n->attr_count, MOST_ATTRS); i++)
        if (&n->attrs[i] != attr_find(n, "is_causal"))
            layer->attrs[layer->node.attr_count++] = n->attrs[i];
    return layer->added[0].tokens == 1;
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
    view_copy_shared(team, view_of(joined), view_of(past), &past->shape);
    view_copy_shared(team, view_along(view_of(joined), 2, past->shape.dims[2], 1), from,
                     &(struct shape){4, {heads->batch, heads->count, heads->tokens, heads->size}});
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    const struct cached_attention *cached = state;
    const struct node *n = &d->node;
    struct uncached layer;
    (void)make_uncached(n, &layer);
    for (int i = 0; i < 2; i++) {
        layer.joined[i].data = OUT_KEY + i < n->output_count
                                   ? n->out[OUT_KEY + i]->data
                                   : (char *)d->scratch + cached->joined_at[i];
        join(d->team, &layer.joined[i], n->in[PAST_KEY + i], n->in[K + i], &layer.added[i]);
    }
    return cached->inner.run(cached->inner.state,
                             &(struct descriptor){layer.node, d->scratch, d->team}, err);
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    struct uncached layer;
    struct cached_attention cached = {0};
    (void)make_uncached(n, &layer);
    if (!family_attention.prepare(kernels, preparation, &layer.node, &cached.inner, err))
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
    if (!node_input(n, PAST_KEY) || !node_input(n, PAST_VALUE) || node_input(n, VALID_KEYS) ||
        n->output_count > OUT_VALUE + 1)
        return "the tuned kernel takes only past keys and values";
    if (n->in[PAST_KEY]->type != DT_F32 || n->in[PAST_VALUE]->type != DT_F32)
        return "the tuned kernel takes only FP32";
    const char *reason =
        unless_fp32(n, INPUT_BIT(MASK) | INPUT_BIT(PAST_KEY) | INPUT_BIT(PAST_VALUE));
    if (reason)
        return reason;
    struct uncached layer;
    if (!make_uncached(n, &layer))
        return "with a cache, the tuned kernel is causal only for one new token";
    return family_attention.declines(&layer.node);
}

const struct family family_cached_attention = {declines, prepare, OPS(&op_attention)};

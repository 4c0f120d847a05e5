#include "ops/workload.h"

#include <assert.h>

#include "base/checked.h"
#include "ops/tensor/codec.h"

enum { MOST_ROUNDING_INPUTS = 16, ROUNDED_AT_ONCE = 256 };

/* The scratch for a copy of an input in bf16; 0 if it needs none. */
static size_t rounded_bytes(const struct node *n, int input)
{
    if (!(n->rounded_inputs & INPUT_BIT(input)) || n->in[input]->type != DT_F32)
        return 0;
    return round_up(tensor_bytes(n->in[input]) / 2, CACHE_LINE);
}

static void copy_values(const struct tensor *from, const struct tensor *to)
{
    double values[ROUNDED_AT_ONCE];
    for (int64_t at = 0, count = tensor_count(from); at < count; at += ROUNDED_AT_ONCE) {
        tensor_read(from, at, MIN(count - at, ROUNDED_AT_ONCE), values);
        tensor_write(to, at, MIN(count - at, ROUNDED_AT_ONCE), values);
    }
}

/* The node as its operator's reference sees it: with its rounded inputs stored in bf16. */
struct rounded_node {
    struct node node;
    struct tensor *in[MOST_ROUNDING_INPUTS], copies[MOST_ROUNDING_INPUTS];
    size_t bytes; /* of the copies */
};

static void round_types(const struct node *n, struct rounded_node *rounded)
{
    assert(n->input_count <= MOST_ROUNDING_INPUTS);
    *rounded = (struct rounded_node){.node = *n};
    rounded->node.in = rounded->in;
    for (int i = 0; i < n->input_count; i++) {
        rounded->in[i] = n->in[i];
        if (!rounded_bytes(n, i))
            continue;
        rounded->copies[i] = (struct tensor){.type = DT_BF16, .shape = n->in[i]->shape};
        rounded->in[i] = &rounded->copies[i];
        rounded->bytes += rounded_bytes(n, i);
    }
}

static bool run_rounded(const void *state, const struct descriptor *d, struct error *err)
{
    (void)state;
    struct rounded_node rounded;
    round_types(&d->node, &rounded);
    char *scratch = d->scratch;
    for (int i = 0; i < d->node.input_count; i++) {
        if (rounded.in[i] == d->node.in[i])
            continue;
        rounded.in[i]->data = scratch;
        copy_values(d->node.in[i], rounded.in[i]);
        scratch += rounded_bytes(&d->node, i);
    }
    return d->node.op->reference(&(struct descriptor){rounded.node, scratch, d->team}, err);
}

static size_t rounded_scratch(const struct node *n)
{
    struct rounded_node rounded;
    round_types(n, &rounded);
    const size_t own = n->op->scratch ? n->op->scratch(&rounded.node) : 0;
    return own > SIZE_MAX - rounded.bytes ? SIZE_MAX : own + rounded.bytes;
}

static bool run_reference(const void *state, const struct descriptor *d, struct error *err)
{
    (void)state;
    return !node_has_work(&d->node) || d->node.op->reference(d, err);
}

struct workload workload_reference(const struct node *n)
{
    if (n->rounded_inputs && node_has_work(n))
        return (struct workload){"reference", run_rounded, .scratch = rounded_scratch(n)};
    bool has_scratch = n->op->scratch && !(n->op->flags & OP_SHAPED_BY_DATA) && node_has_work(n);
    return (struct workload){
        .kernel = "reference",
        .run = run_reference,
        .scratch = has_scratch ? n->op->scratch(n) : 0,
    };
}

struct workload_call {
    const struct workload *workload;
    const struct descriptor *descriptor;
};

static bool call_workload(void *context, struct error *err)
{
    const struct workload_call *call = context;
    return call->workload->run(call->workload->state, call->descriptor, err);
}

bool workload_run(const struct workload *workload, const struct descriptor *d, struct error *err)
{
    return checkpoint_run(checkpoint_current(), call_workload, &(struct workload_call){workload, d},
                          err);
}

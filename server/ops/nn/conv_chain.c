#include "ops/nn/conv_chain.h"

#include "base/checked.h"
#include "ops/workload.h"

enum { STAGE_RESIDUAL = CONV_BIAS + 1 };

static struct tensor *input_or_null(const struct node *n, int index)
{
    return index < n->input_count ? n->in[index] : NULL;
}

bool conv_chain_resolve(const struct node *n, struct conv_chain *chain, struct error *err)
{
    *chain =
        (struct conv_chain){.last = n->stages[CHAIN_PROJECT] ? CHAIN_PROJECT : CHAIN_DEPTHWISE};
    struct tensor *input = n->in[CONV_INPUT];
    for (int i = 0; i <= chain->last; i++) {
        if (!n->stages[i])
            continue;
        struct chain_stage *stage = &chain->stages[i];
        *stage = (struct chain_stage){
            .node = *n->stages[i],
            .in = {input, n->in[CHAIN_WEIGHTS(i)], input_or_null(n, CHAIN_BIAS(i)),
                   input_or_null(n, CHAIN_RESIDUAL)},
            .out = &stage->output,
            .output = {.type = DT_F32},
        };
        struct node *node = &stage->node;
        node->in = stage->in;
        node->out = &stage->out;
        if (i == chain->last)
            node->epilogue = n->epilogue;
        node->epilogue.residual = node->epilogue.residual ? STAGE_RESIDUAL : 0;
        node->input_count = STAGE_RESIDUAL + (node->epilogue.residual != 0);
        if (!node_infer(node, err) || !conv_resolve(node, &stage->conv, err))
            return false;
        input = stage->out;
    }
    return true;
}

static bool chain_infer(struct node *n, struct error *err)
{
    struct conv_chain chain;
    if (!conv_chain_resolve(n, &chain, err))
        return false;
    n->out[0]->shape = chain.stages[chain.last].output.shape;
    return true;
}

static size_t stored_bytes(const struct chain_stage *stage)
{
    return round_up(tensor_bytes(&stage->output), CACHE_LINE);
}

/* Each stage but the last leaves its output in scratch, and the next works past that. */
static bool chain_reference(const struct descriptor *d, struct error *err)
{
    struct conv_chain chain;
    if (!conv_chain_resolve(&d->node, &chain, err))
        return false;
    char *scratch = d->scratch;
    for (int i = 0; i <= chain.last; i++) {
        struct chain_stage *stage = &chain.stages[i];
        if (!stage->node.op)
            continue;
        stage->output.data = scratch;
        if (i == chain.last)
            stage->output = *d->node.out[0];
        scratch += i == chain.last ? 0 : stored_bytes(stage);
        if (!workload_reference(&stage->node)
                 .run(NULL, &(struct descriptor){stage->node, scratch, d->team}, err))
            return false;
    }
    return true;
}

static size_t chain_scratch(const struct node *n)
{
    struct conv_chain chain;
    if (!conv_chain_resolve(n, &chain, IGNORE_ERROR))
        return SIZE_MAX;
    size_t stored = 0;
    size_t working = 0;
    for (int i = 0; i <= chain.last; i++) {
        const struct chain_stage *stage = &chain.stages[i];
        if (!stage->node.op)
            continue;
        stored += i == chain.last ? 0 : stored_bytes(stage);
        working = MAX(working, workload_reference(&stage->node).scratch);
    }
    return working > SIZE_MAX - stored ? SIZE_MAX : stored + working;
}

static double chain_flops(const struct node *n)
{
    struct conv_chain chain;
    double flops = 0;
    if (conv_chain_resolve(n, &chain, IGNORE_ERROR))
        for (int i = 0; i <= chain.last; i++)
            flops += chain.stages[i].node.op ? node_flops(&chain.stages[i].node) : 0;
    return flops;
}

const struct op op_conv_chain = {
    .name = "ConvChain",
    .min_inputs = 1,
    .max_inputs = CHAIN_RESIDUAL,
    .flags = OP_INTERNAL | OP_WEIGHTED | OP_EPILOGUE,
    .types = TYPE_BIT(DT_F32),
    .later_weights =
        INPUT_BIT(CHAIN_WEIGHTS(CHAIN_DEPTHWISE)) | INPUT_BIT(CHAIN_WEIGHTS(CHAIN_PROJECT)),
    .infer = chain_infer,
    .reference = chain_reference,
    .scratch = chain_scratch,

    .flops = chain_flops,
};

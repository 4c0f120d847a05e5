/* A depthwise convolution joins the convolution before it and the pointwise one after it, where the
 * tuned backend can then keep the tensors between them in the cache. It runs after precision is
 * settled, so a tensor that is converted or tapped ends a chain. Results change by rounding. */
#include "ops/nn/conv_chain.h"
#include "ops/tensor/codec.h"
#include "ops/tuned/conv/chain.h"
#include "ops/tuned/tiling.h"
#include "runtime/passes/pads.h"

/* Each step of a chain reads all of a projection's weights, so they must stay in the cache. */
enum { MOST_PROJECTION_WEIGHTS = 64 << 10 };

static bool is_plain_conv(const struct layer *layer)
{
    const struct node *n = &layer->node;
    return n->op == &op_conv && n->out[0]->type == DT_F32 && n->in[CONV_INPUT]->type == DT_F32 &&
           tensor_is_constant(n->in[CONV_WEIGHTS]);
}

static bool is_grouped(const struct layer *conv)
{
    return attr_int(&conv->node, "group", 1) > 1;
}

/* The convolution that alone reads a layer's output, as its image; or NULL. */
static struct layer *next_conv(const struct layer *layer)
{
    const struct input_slot *use = layer->outputs->uses;
    return slot_has_one_use(layer->outputs) && use_index(use) == CONV_INPUT &&
                   is_plain_conv(use->layer)
               ? use->layer
               : NULL;
}

static struct layer *expansion_for(const struct layer *depthwise)
{
    struct layer *before = layer_source(depthwise, CONV_INPUT)->layer;
    return is_plain_conv(before) && next_conv(before) == depthwise ? before : NULL;
}

static struct layer *projection_for(const struct layer *depthwise, bool expands, int threads)
{
    struct layer *after = next_conv(depthwise);
    if (!after || tensor_count(after->node.in[CONV_WEIGHTS]) > MOST_PROJECTION_WEIGHTS)
        return NULL;
    const struct tensor *between = depthwise->node.out[0];
    /* Threads can share such a chain only by rows. */
    const size_t sharers = tiles_for(node_flops(&after->node) / 2, threads, MAX(threads, 1));
    const size_t rows = shape_span(&between->shape, 0, 2);
    if (rows < sharers * (expands ? CHAIN_BAND_ROWS : SLIDE_PAIR))
        return NULL;
    /* Leave it to start the next chain, which saves more, unless it shrinks the tensor. */
    const struct layer *next = next_conv(after);
    const bool leads = next && is_grouped(next) && !after->node.epilogue.residual &&
                       tensor_count(after->node.out[0]) >= tensor_count(between);
    return leads ? NULL : after;
}

/* Whether a Pad only puts channels of zeros after the last, as networks do to widen a shortcut. */
static bool appends_zeros(const struct node *pad)
{
    const int rank = pad->in[0]->shape.rank;
    if (!pads_with_zeros(pad, rank) || tensor_count(pad->in[0]) == 0)
        return false;
    for (int i = 0; i + 1 < 2 * rank; i++)
        if (tensor_get_int(pad->in[PAD_AMOUNTS], i) != 0)
            return false;
    return tensor_get_int(pad->in[PAD_AMOUNTS], 2 * rank - 1) >= 0;
}

/* A candidate chain, not yet added to the graph. */
struct candidate {
    struct layer *layers[CHAIN_STAGES], *last;
    struct layer *pad; /* of the residual, which the chain does not need; or NULL */
    const struct node *stages[CHAIN_STAGES];
    struct slot *sources[CHAIN_INPUTS];
    struct epilogue epilogue;
    uint32_t rounded_inputs;
};

static struct candidate candidate_of(struct layer *expand, struct layer *depthwise,
                                     struct layer *project)
{
    struct candidate candidate = {{expand, depthwise, project}, project ? project : depthwise};
    candidate.sources[CONV_INPUT] = layer_source(expand ? expand : depthwise, CONV_INPUT);
    for (int i = 0; i < CHAIN_STAGES; i++) {
        if (!candidate.layers[i])
            continue;
        candidate.stages[i] = &candidate.layers[i]->node;
        candidate.sources[CHAIN_WEIGHTS(i)] = layer_source(candidate.layers[i], CONV_WEIGHTS);
        candidate.sources[CHAIN_BIAS(i)] = layer_source(candidate.layers[i], CONV_BIAS);
    }
    candidate.rounded_inputs = depthwise->node.rounded_inputs & INPUT_BIT(CONV_INPUT);
    candidate.epilogue = candidate.last->node.epilogue;
    if (candidate.epilogue.residual) {
        struct slot *residual = layer_source(candidate.last, candidate.epilogue.residual);
        struct layer *pad = producer_of(residual, &op_pad);
        candidate.pad = pad && slot_has_one_use(residual) && appends_zeros(&pad->node) ? pad : NULL;
        candidate.sources[CHAIN_RESIDUAL] = candidate.pad ? layer_source(pad, 0) : residual;
        candidate.epilogue.residual = CHAIN_RESIDUAL;
    }
    return candidate;
}

static bool backend_takes(const struct candidate *candidate)
{
    for (int i = 0; candidate->layers[i] != candidate->last; i++)
        if (candidate->stages[i] && candidate->stages[i]->epilogue.residual)
            return false;
    struct tensor *inputs[CHAIN_INPUTS];
    for (int i = 0; i < CHAIN_INPUTS; i++)
        inputs[i] = candidate->sources[i] ? &candidate->sources[i]->tensor : NULL;
    const struct node trial = {.op = &op_conv_chain,
                               .input_count = CHAIN_INPUTS,
                               .output_count = 1,
                               .in = inputs,
                               .out = candidate->last->node.out,
                               .epilogue = candidate->epilogue,
                               .rounded_inputs = candidate->rounded_inputs,
                               .stages = candidate->stages};
    return !tuned_declines(&trial);
}

static const struct layer *const *parts_of(const struct candidate *candidate, struct arena *arena)
{
    const struct layer *parts[CHAIN_STAGES + 2] = {candidate->pad};
    size_t count = candidate->pad != NULL;
    for (int i = 0; i < CHAIN_STAGES; i++)
        if (candidate->layers[i])
            parts[count++] = candidate->layers[i];
    return arena_copy(arena, parts, sizeof parts);
}

static bool place_chain(struct graph *graph, const struct candidate *candidate, struct error *err)
{
    const struct layer *depthwise = candidate->layers[CHAIN_DEPTHWISE];
    struct layer *chain = graph_place_layer(graph, candidate->last->next, &op_conv_chain,
                                            depthwise->node.name, CHAIN_INPUTS, 1, err);
    if (!chain)
        return false;
    chain->node.stages = arena_copy(&graph->arena, candidate->stages, sizeof candidate->stages);
    chain->parts = parts_of(candidate, &graph->arena);
    if (!chain->node.stages || !chain->parts)
        return fail_memory(err);
    chain->node.epilogue = candidate->epilogue;
    chain->node.rounded_inputs = candidate->rounded_inputs;
    chain->inserted = false;
    chain->wrapped = candidate->last->wrapped;
    chain->replaced = depthwise->replaced;
    chain->outputs->tensor = candidate->last->outputs->tensor;
    chain->outputs->shaped = true;
    for (int i = 0; i < CHAIN_INPUTS; i++)
        layer_connect(chain, i, candidate->sources[i]);
    slot_take_over(chain->outputs, candidate->last->outputs);
    for (int i = CHAIN_STAGES - 1; i >= 0; i--) {
        struct layer *stage = candidate->layers[i];
        if (!stage)
            continue;
        chain->narrowed |= stage->narrowed;
        if (stage != depthwise && !layer_remember(graph, chain, stage, err))
            return false;
        graph_remove_layer(graph, stage);
    }
    return !candidate->pad || layer_remember(graph, chain, candidate->pad, err);
}

static enum rewrite fuse_conv_chain(struct pass_context *context, struct layer *depthwise)
{
    if (context->options->backend != BACKEND_TUNED || !is_plain_conv(depthwise) ||
        !is_grouped(depthwise))
        return REWRITE_NO_MATCH;
    struct layer *expand = expansion_for(depthwise);
    struct layer *project = projection_for(depthwise, expand != NULL, context->options->threads);
    const struct candidate candidates[] = {candidate_of(expand, depthwise, project),
                                           candidate_of(expand, depthwise, NULL),
                                           candidate_of(NULL, depthwise, project)};
    for (const struct candidate *candidate = candidates;
         candidate < candidates + COUNT_OF(candidates); candidate++)
        if ((candidate->layers[CHAIN_EXPAND] || candidate->layers[CHAIN_PROJECT]) &&
            backend_takes(candidate))
            return done_if(place_chain(context->graph, candidate, context->err));
    return REWRITE_NO_MATCH;
}

const struct pass pass_fuse_conv_chain = {.name = "fuse-conv-chain", .rewrite = fuse_conv_chain};

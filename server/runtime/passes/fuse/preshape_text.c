/* Text layers whose shapes depend on the data become layers whose shapes do not, so that one plan
 * serves every text and requests can be batched. Results are unchanged. */
#include "ops/strings/vectorizer.h"
#include "runtime/passes/pass.h"

/* With no stop words, a StringNormalizer drops nothing. */
static enum rewrite change_case_only(struct layer *normalizer)
{
    const struct attr *words = attr_find(&normalizer->node, "stopwords");
    if (words && words->count > 0)
        return REWRITE_NO_MATCH;
    normalizer->node.op = &op_change_case;
    return REWRITE_DONE;
}

/* TfIdfVectorizer(Flatten(Tokenizer(x))) becomes TextVectorizer(x). The Flatten may be absent. */
static enum rewrite absorb_tokenizer(struct pass_context *context, struct layer *counter)
{
    struct slot *tokens = layer_source(counter, 0);
    struct layer *flatten = producer_of(tokens, &op_flatten);
    if (flatten && (attr_int(&flatten->node, "axis", 1) != 1 || !slot_has_one_use(tokens)))
        return REWRITE_NO_MATCH;
    struct layer *tokenizer =
        producer_of(flatten ? layer_source(flatten, 0) : tokens, &op_tokenizer);
    if (!tokenizer || !slot_has_one_use(tokenizer->outputs))
        return REWRITE_NO_MATCH;

    struct graph *graph = context->graph;
    const struct text_vectorizer both = {tokenizer->node.compiled, counter->node.compiled};
    counter->node.compiled = arena_copy(&graph->arena, &both, sizeof both);
    if (!counter->node.compiled)
        return done_if(fail_memory(context->err));
    if (!layer_remember(graph, counter, tokenizer, context->err) ||
        (flatten && !layer_remember(graph, counter, flatten, context->err)))
        return REWRITE_FAILED;
    counter->node.op = &op_text_vectorizer;
    counter->node.attr_count = 0;
    layer_connect(counter, 0, layer_source(tokenizer, 0));
    if (flatten)
        graph_remove_layer(graph, flatten);
    graph_remove_layer(graph, tokenizer);
    return REWRITE_DONE;
}

static enum rewrite preshape_text(struct pass_context *context, struct layer *layer)
{
    if (layer->node.op == &op_string_normalizer)
        return change_case_only(layer);
    if (layer->node.op == &op_tf_idf_vectorizer)
        return absorb_tokenizer(context, layer);
    return REWRITE_NO_MATCH;
}

const struct pass pass_preshape_text = {.name = "preshape-text", .rewrite = preshape_text};

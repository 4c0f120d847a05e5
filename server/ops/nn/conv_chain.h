/* ConvChain: a depthwise convolution with the convolution that feeds it, the pointwise one that it
 * feeds, or both, as one layer, so that a backend need not store the tensors between them. */
#pragma once

#include "ops/nn/conv.h"

enum { CHAIN_EXPAND, CHAIN_DEPTHWISE, CHAIN_PROJECT, CHAIN_STAGES };

/* Input 0 is the image, with its channels last. Each stage then has its weights and its bias. */
#define CHAIN_WEIGHTS(stage) (CONV_WEIGHTS + 2 * (stage))
#define CHAIN_BIAS(stage) (CONV_BIAS + 2 * (stage))
enum { CHAIN_RESIDUAL = CHAIN_WEIGHTS(CHAIN_STAGES), CHAIN_INPUTS };

/* The stages as Conv nodes over the chain's tensors. It points into itself, so it must not move. */
struct conv_chain {
    struct chain_stage {
        struct node node; /* has no operator if the stage is absent */
        struct conv conv;
        struct tensor *in[CONV_BIAS + 2], *out, output;
    } stages[CHAIN_STAGES];
    int last;
};

/* Outputs get their shapes and no data. Cannot fail once `infer` has passed. */
bool conv_chain_resolve(const struct node *n, struct conv_chain *chain, struct error *err);

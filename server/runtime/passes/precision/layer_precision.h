/* The precision that a program's options give each layer. */
#pragma once

#include "runtime/passes/pass.h"

/* Never PRECISION_AUTO. It is PRECISION_DEFAULT for a layer that must be left as it came. */
enum precision layer_precision(const struct pass_context *context, const struct layer *layer);

/* Whether options->keep_fp32 names the layer, or one that has been fused with it. */
bool layer_is_kept(const struct pass_context *context, const struct layer *layer);

/* A change of shape or layout adds no rounding of its own: it follows its input. */
static inline bool layer_sets_precision(const struct layer *layer)
{
    return !layer->inserted && !(layer->node.op->flags & OP_VIEW);
}

/* Fills a zeroed map for pass_context.keep_fp32. It borrows the names. */
bool index_kept_layers(struct map *kept, const struct program_options *options, struct error *err);

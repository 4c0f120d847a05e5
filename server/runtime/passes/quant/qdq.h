/* For the passes that take away the Dequantize before a layer and the Quantize after it. They leave
 * alone the pairs whose real numbers are not fp32, because those round on the way. */
#pragma once

#include "runtime/passes/pass.h"

/* The quantised tensor that a Dequantize makes this one from, or NULL. Accepts NULL. */
struct slot *dequantised_from(const struct slot *slot);

/* Likewise, but only for an activation: a tensor with a single scale and at most 16 bits. */
struct slot *dequantised_activation(const struct slot *slot);

/* If every use of a tensor quantises it, each in the same way and with one scale in all: the
 * result of one of them. Otherwise NULL. */
const struct tensor *quantised_as(const struct slot *slot);

/* Makes a layer read what its input was dequantised from. */
bool skip_dequantize(struct pass_context *context, struct layer *layer, int input);

/* Makes the slot's layer quantise its output, and removes the Quantizes. Needs quantised_as. */
bool absorb_quantize(struct pass_context *context, struct slot *slot);

/* Inserts a Quantize or a Dequantize, whose output starts out stored like its input. */
struct layer *place_quantiser(struct pass_context *context, struct layer *before,
                              const struct op *op, struct slot *source);

static inline void store_like(struct slot *slot, const struct tensor *like)
{
    slot->tensor.type = like->type;
    slot->tensor.quant = like->quant;
}

static inline bool stored_alike(const struct tensor *a, const struct tensor *b)
{
    return a->type == b->type && quant_equal(a->quant, b->quant);
}

/* Inserting conversion layers around a layer. They are named for what they wrap, as in
 * convert_fp16_to_fp32-0-conv1, where 0 is the slot. */
#pragma once

#include "runtime/passes/pass.h"

/* Makes the layer read an input as `type`. */
bool convert_before(struct pass_context *context, struct layer *layer, int input, enum dtype type);

/* Makes the layer write an output as `type`. Its readers see the type that they saw before. */
bool convert_after(struct pass_context *context, struct layer *layer, int output, enum dtype type);

/* After convert_after on this slot: its taps show what the layer itself writes. */
void move_taps_before_converter(struct slot *slot);

static inline bool op_is_cast(const struct op *op)
{
    return op == &op_cast || op == &op_bit_cast || op == &op_compact_cast;
}

static inline bool is_half(const struct tensor *tensor)
{
    return tensor && dtype_in(tensor->type, TYPES_HALF);
}

/* How many of a node's first inputs are multiplied with each other; 0 unless it is a product. */
int operand_count(const struct node *n);

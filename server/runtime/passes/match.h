/* Pattern matching for the passes that replace several layers with one. */
#pragma once

#include <math.h>

#include "runtime/passes/pass.h"

enum { MOST_MATCHED = 48 };

/* The layers of a pattern, in any order. A zeroed one is empty. */
struct match {
    struct layer *layers[MOST_MATCHED];
    int count;
};

/* False if there is no room. A layer may be added twice. */
bool match_add(struct match *match, struct layer *layer);

/* Adds and returns the layer that makes a slot, if it has this operator and computes on floats that
 * fit fp32.
 * Otherwise NULL. Accepts NULL. */
struct layer *match_producer(struct match *match, const struct slot *slot, const struct op *op);

/* Whether no layer outside the match, and no tap, reads any of it but `last`. */
bool match_is_closed(const struct match *match, const struct layer *last);

/* Puts a new layer in the place of `last`, and removes the layers of the match that are then left
 * without a use. Inputs may be NULL. */
struct layer *match_replace(struct pass_context *context, const struct match *match,
                            struct layer *last, const struct op *op, struct slot *const *inputs,
                            int input_count);

static inline bool is_plain_fp32(const struct tensor *tensor)
{
    return tensor->type == DT_F32 && !tensor->quant;
}

/* Whether it holds floats of at most 32 bits. A backend computes all of these in fp32. */
static inline bool fits_fp32(const struct tensor *tensor)
{
    return dtype_in(tensor->type, TYPES_HALF | TYPE_BIT(DT_F32));
}

/* If a slot is a constant with one element, stores it in `value`. Accepts NULL. */
bool slot_scalar(const struct slot *slot, double *value);

/* If a slot is some tensor times or over a finite constant number, that tensor; otherwise NULL. */
struct slot *scaled_source(const struct slot *slot, double *factor);

/* The only layer that reads a slot, if it has this operator and gives such floats in the
 * same shape. Otherwise NULL. */
struct layer *sole_reader(const struct slot *slot, const struct op *op);

bool set_float(struct pass_context *context, struct layer *layer, const char *name, double value);

/* Inserts a helper layer before `before`, with the type and shape of its first input, and returns
 * its output. A NULL input means an earlier failure, and gives NULL. */
struct slot *insert_step(struct pass_context *context, struct layer *before, const struct op *op,
                         struct slot *const *inputs, int count);

/* Makes `first`, which feeds only input 0 of `second`, come after it. The tensor between them then
 * has the shape `between`. Their other inputs must be constants. */
void swap_layers(struct graph *graph, struct layer *first, struct layer *second,
                 const struct shape *between);

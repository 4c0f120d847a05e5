/* Computing layers ahead of time. */
#pragma once

#include "runtime/passes/pass.h"

/* Runs a layer's shape rule. The error gives the shapes of its inputs. */
bool layer_infer(struct layer *layer, struct error *err);

/* Replaces a layer with constants if it needs nothing that only a request can give, and if that
 * costs little enough memory and time. */
enum rewrite layer_fold(struct pass_context *context, struct layer *layer);

/* Replaces a layer that reads a sequence with plain ones, if the graph shows which tensors the
 * sequence holds. They go after it, and are yet to be given their shapes. */
enum rewrite layer_resolve_sequence(struct pass_context *context, struct layer *layer);

/* Runs the reference on a node whose tensors have their data. */
bool fold_run(struct pass_context *context, const struct node *n);

/* Makes a constant before `before`, not yet filled. */
struct slot *new_constant(struct pass_context *context, struct layer *before, const char *name,
                          enum dtype type, const struct shape *shape);

/* A constant list of int64, named after `before`. */
struct slot *ints_constant(struct pass_context *context, struct layer *before,
                           const int64_t *values, int64_t count);

/* Charges `bytes` of new constants to the folding allowance. False if too little is left. */
bool allow_growth(struct pass_context *context, size_t bytes);

/* Removes a former source if it is a constant with no use left. Done at once, this keeps the
 * intermediate forms of large weights from piling up. Accepts NULL. */
void release_constant(struct graph *graph, struct slot *source);

/* A pass is one rewrite. The driver offers it every layer in turn, counts what it did, and then
 * verifies the graph. */
#pragma once

#include "base/map.h"
#include "runtime/graph/edit.h"
#include "runtime/options.h"

/* The size limit for a tensor whose values decide a shape, as they become part of a plan's key. */
enum { MAX_DECIDING_BYTES = 64 << 10 };

enum rewrite { REWRITE_NO_MATCH, REWRITE_DONE, REWRITE_FAILED };

enum pass_id {
#define PASS(id) PASS_ID_##id,
#include "runtime/passes/list.h"
#undef PASS
    PASS_COUNT
};

/* What folding may still spend. What does not fit is left to each request. */
struct fold_allowance {
    size_t bytes; /* by which the constants may grow */
    double work;
    bool warns; /* warn about the next layer that does not fit */
};

struct pass_context {
    struct graph *graph;
    const struct program_options *options;
    const struct map *keep_fp32; /* see layer_precision.h */
    struct quantiser *quantiser; /* during passes_quantise */
    struct error *err;
    bool shapes_only; /* fold only what is small enough to decide a shape */
    struct fold_allowance allowance;
    void *tile_scratch; /* made on demand by folding; freed by the driver */
    size_t rewrites[PASS_COUNT];
};

struct pass {
    const char *name;
    /* It may add, move and remove any layers, the one that it is given too. */
    enum rewrite (*rewrite)(struct pass_context *context, struct layer *layer);
    bool backward; /* visit the layers last to first */
    bool required; /* affects behaviour, not just speed, so it is never skipped */
};

#define PASS(id) extern const struct pass pass_##id;
#include "runtime/passes/list.h"
#undef PASS

static inline enum rewrite done_if(bool succeeded)
{
    return succeeded ? REWRITE_DONE : REWRITE_FAILED;
}

extern const struct pass *const pass_list[PASS_COUNT];

/* The stages. Each adds to context->rewrites. */

/* Once for a model, with no shapes. */
bool passes_optimize(struct pass_context *context);

/* Next, for a precision that has int8. Call it through graph_quantise. */
bool passes_quantise(struct pass_context *context);

/* Once the inputs have their shapes: infers and folds what it can, and defers the rest. */
bool passes_specialise(struct pass_context *context);

/* On a segment, in which no layer is deferred: all that is left before workloads are prepared. */
bool passes_lower(struct pass_context *context);

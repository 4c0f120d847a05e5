/* Asking to see the tensors inside a model. */
#pragma once

#include "runtime/graph/graph.h"

struct tap_selection {
    /* Globs, each matched against layer names and tensor names. */
    const char *const *patterns;
    size_t count;
    bool exact; /* they are tensor names instead, need not all exist, and are seen as stored */
};

extern const struct tap_selection all_taps;

/* Identifies a tapped tensor in the graph as loaded. */
struct tap {
    size_t id; /* the same for every request, and rising in the order of the model's layers */
    const char *layer, *op, *tensor;
    int slot;
    /* If the model only quantises the tensor next, or holds it as plain integers, the tap sees the
     * quantised form. The tap then does not prevent folding into an integer layer. */
    bool as_stored;
    /* For a sink: a tap in a loop is passed in each iteration, of the innermost loop. */
    bool is_in_loop;
    int64_t iteration;
};

struct tap_sink {
    /* Called on the request's thread. The tensor is in the model's layout, and in the type that
     * the plan stores it in. Nothing that is passed outlives the call. */
    bool (*take)(struct tap_sink *sink, const struct tap *tap, const struct tensor *tensor,
                 struct error *err);
};

/* Puts a tap on each selected tensor of a copy of the graph as loaded, and on those of its
 * branches and bodies. Constants and containers are not tapped. A glob that selects nothing is an
 * error. */
bool taps_mark(struct graph *graph, const struct tap_selection *selection, struct error *err);

/* A model optimised with one set of taps, which is most often none, and the cache of the segments
 * that were planned from it. Safe on any thread. */
#pragma once

#include <pthread.h>

#include "base/eviction.h"
#include "runtime/graph/taps.h"
#include "runtime/passes/int8/weights.h"
#include "runtime/plan/segment.h"

/* The cache grows by a plan's number of cuts, so that a long plan cannot evict its own start. */
enum { CACHED_SEGMENTS = 64 };

struct cached_segment {
    struct segment *segment;
    size_t kept_bytes; /* of the budget; 0 for the first few, which count as part of the model */
};

struct segment_cache {
    struct cached_segment *entries; /* the one used last comes first */
    size_t count, capacity;
};

struct variant {
    struct graph *optimised;   /* before any int8; variants that differ in precision share it */
    struct graph *graph;       /* that plans are made from: the same, or a quantised copy */
    struct tap_selection taps; /* in the arena of `optimised` */
    size_t rewrites[PASS_COUNT], int8_rewrites[PASS_COUNT];
    struct int8_weights int8_weights;

    pthread_mutex_t cache_lock;
    /* The model's segments, and those of loops' bodies. A loop whose shapes keep changing must not
     * evict the former, and with them their packed weights. */
    struct segment_cache caches[2];
    struct holders holders;
    atomic_size_t references;
};

/* Optimises a copy of the graph as loaded. `taps` may be NULL. */
struct variant *variant_new(struct graph *loaded, const struct tap_selection *taps,
                            const struct program_options *options, struct error *err);

/* The same optimised graph, with the int8 that the options ask for and an empty cache. */
struct variant *variant_derive(const struct variant *base, const struct program_options *options,
                               struct error *err);

struct variant *variant_ref(struct variant *variant);
void variant_unref(struct variant *variant);

bool variant_has_taps(const struct variant *variant, const struct tap_selection *taps);

/* Whether the first segment for these inputs is cached and has `runs_inline` set. Never waits for a
 * plan, and never frees one. */
bool variant_runs_inline(struct variant *variant, const struct tensor *inputs);

/* Returns a reference to the segment for these inputs. `source` is the variant's graph, the body of
 * a loop, or the rest of a segment. Sets `planned` if the cache did not have it.
 *
 * Planning holds no lock, so that it can pass the thread's checkpoint. Two requests that bring the
 * same new shapes may therefore both plan; the weights are still packed once. */
struct segment *variant_segment(struct variant *variant, const struct planner *planner,
                                struct graph *source, const struct tensor *inputs, bool *planned,
                                struct error *err);

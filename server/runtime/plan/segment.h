/* A plan is a chain of segments, cut where a value that only the run gives decides a shape or a
 * branch. A segment is an immutable list of workloads for one set of input shapes. */
#pragma once

#include "ops/workload.h"
#include "runtime/passes/pass.h"
#include "runtime/weights/store.h"

enum storage {
    STORAGE_CONSTANT,
    STORAGE_INPUT,
    STORAGE_ARENA,
    STORAGE_HEAP, /* a result of the segment, or a tensor whose size only the run tells */
};

/* A tensor of the segment. */
struct value {
    struct tensor tensor;
    size_t root; /* the value whose bytes this one views; otherwise its own index */
    /* Of a root. */
    enum storage storage;
    size_t offset;    /* in the arena */
    size_t last_step; /* that reads it or a view of it */
};

struct segment_step {
    const struct layer *layer;
    struct workload workload; /* a view has none */
    size_t scratch_offset;
    int32_t work;     /* for checkpoint_poll */
    bool has_results; /* some output is on the heap */
};

/* The settings and weight store that all segments of a program share. */
struct planner {
    const struct program_options *options;
    const struct map *keep_fp32;
    struct weight_store *weights;
};

struct segment {
    uint64_t serial; /* never reused */
    /* The key: the graph that it was made from, the shapes of the inputs, and the data of those
     * that decide a shape. */
    const struct graph *source;
    struct tensor *key;

    struct graph *graph; /* as planned; its arena holds all the arrays here */
    struct graph *rest;  /* the source of the next segment, or NULL */
    struct segment_step *steps;
    size_t step_count;
    struct value *values;
    size_t value_count;
    size_t *input_values, *output_values; /* the index of the value for each of the graph's */
    size_t slot_count;                    /* the inputs and outputs of all steps */
    size_t arena_bytes, weight_bytes;
    size_t result_bytes;    /* of those whose size is known beforehand */
    bool runs_inline;       /* it is the whole plan, and always takes only a few microseconds */
    bool has_fixed_sizes;   /* it is the whole plan, and has no value whose size only a run tells */
    double work;            /* an estimate; infinite if it depends on the data */
    uint64_t row_signature; /* as in rows.h */
    size_t rewrites[PASS_COUNT];

    struct weight_store *store;
    const struct weight **weights;
    size_t weight_count;
    atomic_size_t references;
};

/* `inputs` has a tensor for each input of `source`. */
struct segment *segment_new(const struct planner *planner, struct graph *source,
                            const struct tensor *inputs, struct error *err);
struct segment *segment_ref(struct segment *segment);
void segment_unref(struct segment *segment);

bool segment_matches(const struct segment *segment, const struct graph *source,
                     const struct tensor *inputs);

/* Whether so many runs of it have too little work to be worth waking a helper thread. */
bool segment_is_brief(const struct segment *segment, double runs);

/* The two halves of segment_new that follow the passes. */
bool segment_prepare_steps(struct segment *segment, const struct planner *planner,
                           struct error *err);
bool segment_place_values(struct segment *segment, struct error *err);

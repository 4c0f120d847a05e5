/* libinferd: change how a model runs, and see its plan. The rules of client.h apply. */
#ifndef INFERD_OPTIMIZE_H
#define INFERD_OPTIMIZE_H

#include <inferd/client.h>

#ifdef __cplusplus
extern "C" {
#endif

enum inferd_search_stage {
    INFERD_STAGE_SEARCHING = 0,   /* trying variants; INFERD_PRECISION_AUTO does it twice */
    INFERD_STAGE_CALIBRATING = 1, /* finding the ranges for int8; it counts samples */
    INFERD_STAGE_TIMING = 2,
    INFERD_STAGE_RANKING = 3 /* measuring the error that each layer adds; it counts variants */
};

/* How far the work on the samples has come. */
struct inferd_search_progress {
    uint64_t total_layers;
    uint64_t settled_layers; /* whose precision is decided */
    uint64_t kept_layers;    /* of those, the ones that stay as they were */
    uint64_t trials;         /* variants that have been run on the samples */
    enum inferd_search_stage stage;
    uint64_t stage_done, stage_total;
};

struct inferd_optimize_options {
    size_t struct_size;
    int64_t timeout_ms;
    const char *version;
    enum inferd_backend backend;
    const char *publish_as; /* serve the result under this name, and leave the original alone */
    enum inferd_precision precision;
    bool debug; /* every result then has a tap for every tensor */
    /* Layers that `precision` leaves alone. With none, layers of a model that came quantised that
     * compute in fp32 instead. */
    const char *const *keep_fp32;
    size_t keep_fp32_count;
    /* With samples, the daemon keeps further layers in fp32 until no output's relative error, as in
     * inferd_difference, is above `tolerance` on them. They also give int8 its ranges, and
     * INFERD_PRECISION_INT8 takes a tolerance of 0 to keep no layer. */
    const struct inferd_sample *samples;
    size_t sample_count;
    double tolerance;
    /* Called on your thread during that search; it must not use the client. Return false to cancel
     * it; a search that was about to end may take effect all the same. */
    bool (*progress)(void *context, const struct inferd_search_progress *progress);
    void *progress_context;
    /* Lets `publish_as` destroy an upload, or a copy of another model, that has the name. Without
     * it that is INFERD_FAILED_PRECONDITION. An earlier copy of this model is always replaced. */
    bool replace;
};

struct inferd_pass {
    const char *name;
    uint64_t rewrites; /* how many times it changed the graph */
};

struct inferd_planned_layer {
    const char *name;
    const char *op;
    enum inferd_type type; /* of its first output */
    enum inferd_backend backend;
    const char *kernel;
    const char *fallback_reason; /* why the tuned backend declined it, or "" */
    const char *const *replaced; /* the layers that were fused into it */
    size_t replaced_count;
};

/* The largest relative error of any output on any sample, against the model in fp32. */
struct inferd_guard {
    double unguarded_error; /* with no layer kept but those that you named */
    double error;           /* as served; the model's keep_fp32 lists the layers */
    uint64_t trials;
    /* The error that the search allowed. With int8 it is less than the tolerance, as a margin for
     * inputs that are not samples. Infinite if there was no tolerance. */
    double target_error;
    uint64_t fp32_ns, unguarded_ns, served_ns; /* of the first sample, on one thread */
};

struct inferd_report {
    const struct inferd_model *model;
    const struct inferd_tensor *planned_inputs; /* with a sample size for each free dimension */
    size_t planned_input_count;
    const struct inferd_pass *const *passes;
    size_t pass_count;
    const struct inferd_planned_layer *const *layers;
    size_t layer_count;
    uint64_t weight_bytes_before, weight_bytes_after;
    uint64_t arena_bytes_before, arena_bytes_after; /* the working memory of one request */
    const struct inferd_guard *guard;               /* NULL without samples */
};

/* Optimises afresh from the graph as loaded. On failure, what was served before is served still. */
enum inferd_status inferd_optimize(struct inferd_client *client, const char *name,
                                   const struct inferd_optimize_options *options,
                                   struct inferd_report **report);

#ifdef __cplusplus
}
#endif

#endif

/* libinferd: graphs, taps, profiles and comparisons. The rules of client.h apply. */
#ifndef INFERD_DEBUG_H
#define INFERD_DEBUG_H

#include <inferd/client.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Looking at a model's graph ---- */

struct inferd_layer_input {
    struct inferd_tensor tensor; /* a description */
    uint64_t source_id;          /* which output of which layer feeds it */
    uint32_t source_slot;
};

/* A layer as the daemon holds it. The texts are for people, and may change between releases. */
struct inferd_layer_view {
    uint64_t id; /* unique within a graph, which a name need not be */
    const char *name;
    const char *op;         /* an operator, or "Input", "Output" or "Constant" */
    const char *parameters; /* its attributes, and what is fused into it */
    const char *kernel;     /* in a plan, what runs it */
    const struct inferd_layer_input *const *inputs;
    size_t input_count;
    const struct inferd_tensor *outputs; /* descriptions */
    size_t output_count;
    const char *const *replaced; /* the layers that were fused into it */
    size_t replaced_count;
    bool inserted; /* by the optimizer: a converter, a change of layout or a debug layer */
};

struct inferd_graph_view {
    const struct inferd_model *model;
    const struct inferd_layer_view *const *layers; /* each after those that feed it */
    size_t layer_count;
};

enum inferd_graph_stage {
    INFERD_GRAPH_LOADED = 1,
    INFERD_GRAPH_PLANNED = 2 /* the plan that inferd_report describes */
};

/* Shapes are those for a sample size of each free dimension. */
enum inferd_status inferd_describe_graph(struct inferd_client *client, const char *name,
                                         enum inferd_graph_stage stage,
                                         const struct inferd_call_options *options,
                                         struct inferd_graph_view **view);

/* ---- Taps and profiles, which inferd_execute() returns on request ---- */

/* The values of a tensor in brief, dequantised if it is quantised. Fixed. */
struct inferd_summary {
    double min, max, mean; /* of the finite elements; NaN if there are none */
    uint64_t nan_count, infinity_count;
};

/* A tensor inside the model, in the model's own names and layout. */
struct inferd_tap {
    uint64_t id; /* the same in every request, and rising in the order of the layers */
    const char *layer;
    const char *op;
    uint32_t slot;               /* which of the layer's outputs */
    struct inferd_tensor tensor; /* in the type that the plan stores; data only with `tap_data` */
    struct inferd_summary summary;
    /* A tensor inside a loop has a tap for each iteration of the innermost loop, from 0. */
    bool in_loop;
    uint64_t iteration;
};

/* When another worker helped with a workload. */
struct inferd_helper {
    uint32_t worker; /* from 1, in the order in which they joined the request */
    uint64_t start_ns, end_ns;
};

struct inferd_workload {
    const struct inferd_layer_view *layer;
    uint64_t start_ns, end_ns; /* since a worker took the request */
    double flops;              /* by the operator's definition, whatever the kernel saves */
    const struct inferd_helper *const *helpers;
    size_t helper_count;
    /* Inside a loop, a workload has the total time and operations of this many runs. */
    uint64_t runs;
};

struct inferd_profile {
    const struct inferd_workload *const *workloads; /* in the order of the run */
    size_t workload_count;
    uint64_t planning_ns; /* for shapes or taps that were new */
};

/* ---- Comparing ---- */

struct inferd_compare_options {
    size_t struct_size;
    int64_t timeout_ms;
    const char *version;
    /* NULL means the model's own graph as loaded, run in fp32 on the reference backend. */
    const char *baseline;
    const char *baseline_version;
    const double *tolerance; /* the largest relative error that passes; NULL means 0.05 */
    /* Globs for what to compare. None means the tensors between the fused layers that really run.
     */
    const char *const *taps;
    size_t tap_count;
    /* In place of the call's inputs. Each difference is from the sample on which it is largest. */
    const struct inferd_sample *samples;
    size_t sample_count;
    bool rank; /* asks for the comparison's `ranking`, which takes many further runs */
};

struct inferd_difference_side {
    enum inferd_type type;
    struct inferd_summary summary;
    uint64_t overflow_count;   /* NaN or infinite, where the other side is not the same */
    const uint64_t *histogram; /* the finite elements, in equal bins */
    size_t bin_count;
};

/* How one tensor differs between the model and the baseline. */
struct inferd_difference {
    const char *tensor;
    int32_t rank;
    const int64_t *shape;
    const char *layer; /* that makes it in the model's plan; "" for an output */
    const char *op;
    const char *const *replaced; /* the layers that were fused into that one */
    size_t replaced_count;
    double max_error;      /* infinite after an overflow, or if an output's shapes differ */
    double relative_error; /* max_error over the largest finite magnitude on either side */
    double snr_db;         /* where both sides are finite; infinite if they are equal */
    bool past_tolerance;
    const struct inferd_difference_side *model, *baseline;
    double histogram_low, histogram_high; /* the range of both histograms */
};

/* The error that one layer's rounding adds to the outputs, found by changing only that layer. */
struct inferd_ranked_layer {
    const char *layer; /* a name for keep_fp32 */
    const char *op;
    double added_error; /* its root mean square, as a share of the outputs' own */
    double share;       /* of the outputs' squared error; the shares need not add up to 1 */
};

struct inferd_comparison {
    const struct inferd_difference *const *layers; /* in the order of the model's run */
    size_t layer_count;
    const struct inferd_difference *const *outputs; /* from runs with no taps */
    size_t output_count;
    double tolerance; /* the one that was applied */
    /* The worst first. Empty unless the model has a precision or came quantised. */
    const struct inferd_ranked_layer *const *ranking;
    size_t ranking_count;
};

/* Runs the model and its baseline on the same inputs. The daemon compares, so no tensor travels. */
enum inferd_status inferd_compare(struct inferd_client *client, const char *name,
                                  const struct inferd_tensor *inputs, size_t input_count,
                                  const struct inferd_compare_options *options,
                                  struct inferd_comparison **comparison);

#ifdef __cplusplus
}
#endif

#endif

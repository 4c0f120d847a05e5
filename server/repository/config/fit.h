/* Checks a config's inputs and outputs against the model's, and adapts the graph to them. */
#pragma once

#include "repository/config/config.h"
#include "runtime/graph/graph.h"

/* What a config says of an input or of an output. */
struct stated_tensor {
    const void *message;
    const char *role, *name;
    Inference__DataType type;
    const int64_t *dims;
    size_t dim_count;
    const Inference__ModelTensorReshape *reshape;
    bool is_optional;
};

struct stated_tensor stated_input(const Inference__ModelInput *input);
struct stated_tensor stated_output(const Inference__ModelOutput *output);

Inference__DataType config_data_type(enum dtype type);

/* Whether tensors have a first dimension that the config leaves out. */
enum batch_axis { BATCH_AXIS_UNSAID, BATCH_AXIS_NONE, BATCH_AXIS_FIRST };

struct fit {
    const struct config *config;
    enum batch_axis batch_axis;
    const struct graph *graph;
};

/* Changes a graph that nobody shares yet to take and give what `fit->config` says, and sets the
 * rest of `fit`. */
bool fit_graph(struct fit *fit, struct graph *graph, struct error *err);

/* What an input of a fitted graph is when a request leaves it out, or NULL if it is required. */
const struct tensor *fit_default(const struct stated_tensor *stated, const struct layer *input);

/* Checks the shape that the fitted graph has for a tensor, and narrows it to the config's. */
bool fit_shape(const struct fit *fit, const struct stated_tensor *stated,
               struct declaration *declared, struct error *err);

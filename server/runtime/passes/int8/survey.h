/* What `int8` could do with an optimised graph. */
#pragma once

#include "runtime/graph/graph.h"

/* It borrows from the graph. */
struct int8_survey {
    const struct layer **layers; /* the convolutions and matrix products that can be quantised */
    size_t layer_count;
    const char **tensors; /* that need a range, if all of those are */
    size_t tensor_count;
    size_t convolution_count;
    double convolution_share; /* of the weights of `layers` */
};

bool survey_for_int8(const struct graph *graph, struct arena *arena, struct int8_survey *survey,
                     struct error *err);

/* Whether the model quantises tensors between its layers. */
bool graph_is_quantised(const struct graph *graph);

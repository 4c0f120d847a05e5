/* Ranking the layers of a model by the error that each one adds to its outputs. */
#pragma once

#include "runtime/diagnosis/compare.h"

struct ranked_layer {
    const char *layer, *op;
    double added_error; /* the root of its noise, as in struct score */
    double share;       /* of the outputs' noise; the shares need not add up to 1 */
};

/* The worst layer comes first. A layer that adds nothing is left out. */
struct ranking {
    struct ranked_layer *layers;
    size_t count;
    struct arena arena; /* the caller frees it */
};

/* Fills a zeroed ranking. It stays empty for a model that has no precision and did not come
 * quantised, since there is no layer to keep in fp32. A baseline counts only for a model that came
 * quantised; any other is judged against itself with every layer kept. */
bool rank_layers(const struct trial_context *context, const struct compare_request *request,
                 struct ranking *ranking, struct error *err);

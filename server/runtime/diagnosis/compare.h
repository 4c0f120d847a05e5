/* Finds the layer at which the results of two programs diverge. */
#pragma once

#include "runtime/diagnosis/difference.h"
#include "runtime/diagnosis/judge.h"
#include "runtime/diagnosis/tap_log.h"
#include "runtime/exec/profile.h"

struct compared_side {
    struct program *program;
    struct samples samples;
};

struct compare_request {
    /* A baseline with no program is the model's own graph as loaded: unoptimised, in fp32, on the
     * reference backend. */
    struct compared_side model, baseline;
    /* NULL for the tensors between the fused layers of the plans. Tapping only those leaves every
     * fusion in place, so the programs that are judged are the ones that are served. */
    const struct tap_selection *taps;
};

struct difference {
    const char *tensor;
    struct shape shape;
    const char *layer, *op; /* that makes it; NULL for an output */
    const struct name_list *replaced;
    enum dtype types[SIDES];
    struct distance distance;
    struct distribution distribution;
};

struct difference_list {
    struct difference *items;
    size_t count;
};

/* Each difference is from the sample on which it is largest. It borrows the names of outputs from
 * the model's program. */
struct comparison {
    struct difference_list layers; /* in the order of the model's run */
    struct difference_list outputs;

    /* Private. */
    struct arena arena;
};

/* Fills a zeroed comparison. Free it after a failure too. */
bool compare_programs(const struct trial_context *context, const struct compare_request *request,
                      struct comparison *comparison, struct error *err);
void comparison_free(struct comparison *comparison);

/* The baseline's output that stands for one of the model's, or NULL. It matches by name, or else by
 * index, since model converters often rename outputs. */
const struct tensor *paired_output(const struct program *model, size_t index,
                                   const struct program *baseline, const struct outcome *outcome);

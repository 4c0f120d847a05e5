/* A planned chain, and the workload that runs it. */
#pragma once

#include "ops/tuned/conv/strips.h"

enum { MOST_STEP_ROWS = 32 };

/* How a tile lays out its scratch, in floats. */
struct chain_layout {
    size_t step_rows, ring_rows;
    size_t ring_step;   /* between the rings of panels */
    size_t result_step; /* between pixels */
    size_t results_at, zeros_at, staging_at, size;
};

struct chain {
    const struct kernels *kernels;
    bool expands, projects;
    bool in_bf16; /* each stage's input is rounded */
    struct strips expand;
    struct stage depthwise, project;
    slide_kernel *slide;
    struct image image; /* of the depthwise stage */
    size_t residual_columns;
    struct chain_layout layout;
    size_t bands, slices; /* tiles along the rows of all images, and along the channels */
};

bool chain_run(const void *state, const struct descriptor *d, struct error *err);

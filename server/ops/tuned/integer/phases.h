/* ConvTranspose as an ordinary convolution that gives all the phases of each input pixel (see
 * panels.h), and a copy that moves them to their places. */
#pragma once

#include "ops/nn/conv.h"
#include "ops/tuned/family.h"
#include "ops/tuned/image/image.h"

struct integer_layer;

/* Where the phases go. */
struct phase_copy {
    struct image output;  /* ConvTranspose's own window */
    size_t rows, columns; /* of the convolution's result */
    size_t pixel_size;    /* of the output, in bytes */
    size_t scratch_at, tiles;
};

/* Describes the convolution in `layer`, unless the node cannot be split into phases. */
bool phases_describe(struct integer_layer *layer, const struct node *n, const struct conv *conv);

/* Reserves descriptor scratch for the convolution's result. */
void phases_prepare(struct phase_copy *copy, int threads, struct workload *workload);

void phases_copy(const struct phase_copy *copy, const struct descriptor *d);

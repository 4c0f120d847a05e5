/* Convolution by the strip kernel. It cannot handle padding, so a padded input is staged: the rows
 * about to be read are copied into a zero-padded buffer. */
#pragma once

#include "ops/tuned/conv/stage.h"
#include "ops/tuned/image/image.h"

struct strips {
    struct stage stage;
    struct image image;
    void (*kernel)(const struct strip_job *job);
    bool staged;
    size_t line;                 /* floats in a row of the input as the kernel reads it */
    size_t pixel_step, row_step; /* between the windows of outputs */
    size_t runs, depth;          /* these three as in a strip_job */
    const uint32_t *offsets;
};

/* Whether the kernel can run a convolution, and the staging for one row of output stays small. */
bool strips_can_run(const struct conv *conv);

/* Floats of staging for some rows of output. */
size_t strips_staging(const struct conv *conv, size_t rows);

bool strips_init(struct strips *strips, const struct kernels *kernels, struct stage_source source,
                 struct preparation *preparation, struct workload *workload, struct error *err);

/* Stages the input for some output rows and returns their first window. `pixels` is one image. */
const float *strips_stage(const struct strips *strips, const float *pixels, struct range rows,
                          float *staging);

/* Runs a job and its activation from output pixel `first` on, possibly across rows. Its input comes
 * from strips_stage; its runs and input step need not be set. Its results may have any form but
 * RESULT_BF16, which needs pairs and no activation. */
void strips_run(const struct strips *strips, struct strip_job job, size_t first);

/* Whether the columns are so few that only dot products would fill the lanes. */
bool strips_take_dots(const struct kernels *kernels, const struct conv *conv);

/* Whether strips should run a whole node: they suit very few columns, and short sums. */
bool strips_suit(const struct kernels *kernels, const struct conv *conv, const struct node *n);
bool strips_prepare(const struct kernels *kernels, struct stage_source source,
                    struct preparation *preparation, struct workload *workload, struct error *err);

/* What the harness checks, and what it times. */
#pragma once

#include "trial.h"

struct kernel_case {
    const char *name;
    /* Makes the trial's node and sets its tolerance. */
    void (*build)(struct trial *t, const struct kernel_case *c);
    const struct op *op;
    int seeds;
    struct tolerance tolerance;
    int64_t sizes[6]; /* of a timed case */
    enum dtype type;  /* of a timed case's weights or converted side */
};

/* Each ends with a row that has no name. */
extern const struct kernel_case block_cases[], chain_cases[], checked_cases[], composite_cases[],
    integer_cases[], long_run_cases[], long_sum_cases[], timed_cases[], tree_cases[], typed_cases[];

/* Parts that the files of checked cases share. */

#define PICK_FROM(t, array) ((array)[pick((t), 0, COUNT_OF(array) - 1)])

struct shape any_shape(struct trial *t, int least_rank);
struct shape broadcast_part(struct trial *t, const struct shape *whole);
struct shape any_kernel(struct trial *t, int64_t longest);

/* Sets a window's attributes, and returns the shape of an image that it fits. */
struct shape add_window(struct trial *t, const struct shape *kernel, int64_t channels,
                        int64_t room);

/* Sometimes adds a bias, a residual and a clamp. Their inputs start at `extra`. */
void add_epilogue(struct trial *t, int extra, bool may_have_bias);

/* Sometimes ends the epilogue with an activation. */
void maybe_activate(struct trial *t);

/* Full trees with one target. The sizes are the rows, the trees and their depth. */
void boosted_trees(struct trial *t, const struct kernel_case *c);

/* Makes a built case run in bf16. Returns false if the backend has no such workload. */
bool round_operands(struct trial *t);

/* What such a case may be further off, because its output is stored in bf16. */
double output_rounding(const struct trial *t, double value);

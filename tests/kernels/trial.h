/* One node with seeded data, in buffers that catch any access past their ends. */
#pragma once

#include "base/text.h"
#include "ops/tuned/family.h"

enum { TRIAL_INPUTS = 8, TRIAL_OUTPUTS = 3, TRIAL_ATTRS = 16, TRIAL_BUFFERS = 128 };

/* An error may be `relative` times the expected value, plus `absolute`, plus what rounding explains
 * in a sum of `terms` products. All zero asks for the very same bits. */
struct tolerance {
    double relative, absolute;
    int64_t terms;
    double
        inner_rounding; /* a further share of the terms' sizes, for roundings to bf16 on the way */
};

struct trial {
    struct node node;
    struct tensor inputs[TRIAL_INPUTS], output, later_outputs[TRIAL_OUTPUTS - 1];
    struct tensor *in[TRIAL_INPUTS], *out[TRIAL_OUTPUTS];
    struct attr attrs[TRIAL_ATTRS];
    struct tolerance tolerance;
    bool large;       /* asks a case for enough work to make several tiles */
    bool may_decline; /* so that trial_prepare gives the reference, as a plan would */
    uint64_t seed, random;
    struct arena arena;
    struct guarded {
        char *mapping, *data;
        size_t mapped, size;
    } buffers[TRIAL_BUFFERS];
    size_t buffer_count;
};

void trial_begin(struct trial *t, uint64_t seed);
void trial_end(struct trial *t);

/* Prints the node and the message, and exits. */
_Noreturn void trial_fail(const struct trial *t, const char *format, ...) PRINTF_LIKE(2, 3);
void trial_describe(const struct trial *t, struct text *text);

/* Seeded choices; both ends are included. */
int64_t pick(struct trial *t, int64_t low, int64_t high);
bool one_in(struct trial *t, int64_t chances);
double pick_real(struct trial *t, double low, double high);

enum { TRIAL_FILLER = 0xFF };

/* Bytes of TRIAL_FILLER, which are NaN as floats. One end touches a page that faults, and
 * trial_check_guards finds writes past the other. */
void *trial_buffer(struct trial *t, size_t size);
void trial_check_guards(const struct trial *t);

#define SHAPE(...) ((struct shape){COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

/* Sets an input, filled with numbers within +-range. */
struct tensor *trial_input(struct trial *t, int index, enum dtype type, struct shape shape,
                           double range);
void trial_make_constant(struct tensor *tensor);

/* Gives a tensor one scale and zero point, or the same ones for each index of an axis if that is
 * not negative. They may be changed through the result. */
struct trial_quant {
    float *scales;
    int32_t *zero_points;
    size_t count;
};
struct trial_quant trial_quantise(struct trial *t, struct tensor *tensor, int axis, double scale,
                                  int64_t zero_point);

void trial_int(struct trial *t, const char *name, int64_t value);
void trial_float(struct trial *t, const char *name, float value);
void trial_string(struct trial *t, const char *name, const char *value);
void trial_ints(struct trial *t, const char *name, const int64_t *values, size_t count);

/* Checks the node and shapes its output. An epilogue is added after this. */
void trial_infer(struct trial *t, const struct op *op);

struct workload trial_prepare(struct trial *t, const struct kernels *kernels, int threads);

/* A descriptor as a plan would make it, with a new output and new scratch. */
struct descriptor trial_descriptor(struct trial *t, const struct workload *workload,
                                   struct team *team);
void trial_run(const struct trial *t, const struct workload *workload, const struct descriptor *d);

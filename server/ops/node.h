/* One use of an operator: its attributes and its tensors. Knows nothing of the graph around it. */
#pragma once

#include "ops/tensor/tensor.h"

struct graph;

enum attr_kind {
    ATTR_INT,
    ATTR_FLOAT,
    ATTR_STRING,
    ATTR_INTS,
    ATTR_FLOATS,
    ATTR_STRINGS,
    ATTR_TENSOR,
    ATTR_GRAPH,
};

struct attr {
    const char *name;
    enum attr_kind kind;
    size_t count; /* of a list */
    union {
        int64_t i;
        float f;
        const char *s;
        const int64_t *ints;
        const float *floats;
        const char *const *strings;
        const struct tensor *tensor;
        struct graph *graph;
    };
};

/* Work fused into the end of an operator that has OP_EPILOGUE, in this order, before the result
 * is rounded to the output's type. Zeroed, it does nothing. */
struct epilogue {
    int bias; /* if not 0, the input that holds a vector to add along the last axis */
    /* If not 0, the input that holds a tensor of the output's shape to add. In a ConvChain its
     * last axis may be shorter, and what it lacks counts as zeros. */
    int residual;
    bool clamps; /* to [low, high]; NaN stays NaN */
    float low, high;
    /* NULL, or a node whose operator has a `value`. Only its operator and attributes are read. */
    const struct node *activation;
};

struct node {
    const struct op *op;
    const char *name;
    int input_count, output_count, attr_count;
    struct tensor **in;  /* NULL for an absent optional input */
    struct tensor **out; /* never NULL: an output that nobody reads is still there */
    const struct attr *attrs;
    struct epilogue epilogue;
    /* A bit for each operand of a product in bf16. One that is stored in fp32 is rounded as it is
     * read. Only the optimizer sets them. */
    uint32_t rounded_inputs;
    /* Of a ConvChain: a node or NULL for each stage. Only attributes and epilogues are read. */
    const struct node *const *stages;
    const void *compiled; /* by the operator's `compile` */
};

/* NULL if the input is absent or past the end. */
static inline const struct tensor *node_input(const struct node *n, int index)
{
    return index < n->input_count ? n->in[index] : NULL;
}

/* node_check has compared each attribute with the operator's list, so its kind can be trusted. */
const struct attr *attr_find(const struct node *n, const char *name);
int64_t attr_int(const struct node *n, const char *name, int64_t fallback);
float attr_float(const struct node *n, const char *name, float fallback);
const char *attr_string(const struct node *n, const char *name, const char *fallback);

/* One element of a list of integers; the fallback if the list is absent or too short. */
int64_t attr_int_at(const struct node *n, const char *name, size_t index, int64_t fallback);

/* The index of a string attribute among its spec's choices; 0, the default, if it is absent. */
int attr_choice(const struct node *n, const char *name);

/* Maps an axis in [-rank, rank) to [0, rank). */
bool axis_resolve(int64_t axis, int rank, int *resolved, struct error *err);

/* The reference meaning of the epilogue, for the output element at a flat index. */
double epilogue_apply(const struct node *n, int64_t index, double value);

/* The stored values that a per-tensor quantised output may take under the epilogue's clamp. */
void epilogue_quantised_range(const struct node *n, int32_t *low, int32_t *high);

/* The record of an operator. There is one operator set: it has the names, inputs, attributes and
 * meanings of ONNX opset 29, and importers map everything else onto it.
 *
 * A quantised tensor stands for real numbers, so it is accepted wherever fp32 is. An operator
 * that computes reads it through a decoder, and writes fp32 unless the output was given its own
 * quantisation. An operator that only moves data hands the quantisation on. */
#pragma once

#include "ops/heap.h"
#include "ops/node.h"
#include "ops/team.h"

/* Where one workload finds its data, in the working memory of one request. */
struct descriptor {
    struct node node; /* its tensors have their data; outputs are not zeroed */
    void *scratch;    /* as large as the workload asked for, aligned to a cache line, not zeroed */
    struct team *team;
    struct heap *heap; /* lasts until the segment has run */
};

struct attr_spec {
    const char *name;
    enum attr_kind kind;
    bool required;
    const char *const *choices; /* of a string: NULL-terminated, the default first */
};

/* For writing a record: .attrs = ATTRS({"axis", ATTR_INT}, {"mode", ATTR_STRING, ...}) */
#define ATTRS(...) ((const struct attr_spec[]){__VA_ARGS__, {0}})
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Sets of inputs. The top bit stands for all inputs from 31 on. */
#define INPUT_BIT(index) (1U << ((index) < 31 ? (index) : 31))
#define INPUTS_ALL (~0U)

enum { ANY_COUNT = 1 << 16 };

/* What a row rule returns in place of an axis. */
enum { ROWS_SHARED = -1, ROWS_MIXED = -2 };

enum op_flag {
    /* Each output element depends only on the broadcast input elements at the same index. */
    OP_ELEMENTWISE = 1 << 0,
    /* Output 0 holds elements of input 0 and of the `like_first` inputs, bit for bit. */
    OP_MOVES_DATA = 1 << 1,
    /* The output is input 0's bytes under another shape, so a plan may skip the copy. */
    OP_VIEW = 1 << 2,
    /* Reads its inputs' shapes and never their data, so it folds once shapes are known. */
    OP_READS_SHAPE = 1 << 3,
    /* The output's shape depends on bulk data, as NonZero's does. `infer` is then called for each
     * request, on the descriptor's node, and there is no scratch. */
    OP_SHAPED_BY_DATA = 1 << 4,
    /* With the attribute channels_last = 1, input 0 and output 0 are [N, spatial..., C]. Other
     * inputs keep their layout. */
    OP_CHANNELS_LAST = 1 << 5,
    /* The workloads honour node.epilogue. */
    OP_EPILOGUE = 1 << 6,
    /* Input 1 holds the weights of a convolution or a matrix product. */
    OP_WEIGHTED = 1 << 7,
    /* Only the optimizer may insert it. */
    OP_INTERNAL = 1 << 8,
    /* Equal inputs may give other outputs the next time, so it is never folded. */
    OP_RANDOM = 1 << 9,
};

struct op {
    const char *name;
    int min_inputs, max_inputs; /* the first min_inputs are never absent */
    int max_outputs;            /* 0 means 1 */
    unsigned flags;
    uint32_t types;      /* that input 0 may have */
    uint32_t like_first; /* inputs that must have the type of input 0 */
    /* Inputs whose values `infer` reads. A plan is cut where one is not known beforehand. */
    uint32_t value_inputs;
    /* Float inputs that are settings and not data, such as bounds and scales: never narrowed. */
    uint32_t setting_inputs;
    uint32_t later_weights;        /* with OP_WEIGHTED: further inputs that hold weights */
    const struct attr_spec *attrs; /* any other attribute is refused */

    /* Optional. Checks the types and attributes that the fields above do not cover, at load, when
     * no shape is known. Outputs come with the type of input 0; it changes those that differ. */
    bool (*check)(struct node *n, struct error *err);

    /* Optional. Builds, once at load, what the attributes stand for: a hash table, a laid-out tree,
     * a compiled pattern. It refuses attributes that do not fit together. Every plan shares the
     * result as node.compiled. */
    const void *(*compile)(const struct node *n, struct arena *arena, struct error *err);

    /* Checks the input shapes, which are plain numbers, and sets every output's shape. It must
     * refuse whatever would take a workload out of bounds. */
    bool (*infer)(struct node *n, struct error *err);

    /* Plain loops: the definition of the result. Allocates only from the descriptor's heap. It is
     * not called when all outputs are empty, but an input may be. Fails only on bad data, such as
     * an index.
     *
     * It must poll the checkpoint every few milliseconds, whatever the shapes, and so must `infer`
     * with OP_SHAPED_BY_DATA. The decoders, encoders and copiers do; any other long loop is a
     * FOR_EACH_POLLED (ops/polled.h). */
    bool (*reference)(const struct descriptor *d, struct error *err);

    /* Optional. Bytes of descriptor scratch for `reference`; SIZE_MAX on overflow. */
    size_t (*scratch)(const struct node *n);

    /* The row rule, without which requests are not batched; an OP_VIEW needs none. It says what
     * index i along `axis` of output 0 reads of an input: just index i along the axis that it
     * returns (or index 0, if that has size 1), or all of it (ROWS_SHARED). It returns ROWS_MIXED
     * unless every i is computed in the same way, whatever the size of the axis. Later outputs must
     * have that axis where input 0 has it. */
    int (*row_axis)(const struct node *n, int axis, int input);

    /* Optional. Arithmetic operations in one run, where that is more than one an output element. */
    double (*flops)(const struct node *n);

    /* Optional, for an activation: its value at one number, with which it can join an epilogue. */
    double (*value)(const struct node *n, double x);

    const void *detail; /* per-operator data, for a family that shares its functions */
};

#define OP(id) extern const struct op op_##id;
#include "ops/list.h"
#undef OP

/* NULL if there is no such operator. */
const struct op *op_find(const char *name);

/* Every operator, NULL-terminated. */
extern const struct op *const op_list[];

/* Checks counts, attributes and types against the record, and sets the outputs' types. */
bool node_check(struct node *n, struct error *err);

/* Runs the shape rule and checks its results against the limits on shapes. */
bool node_infer(struct node *n, struct error *err);

/* Whether any output has an element. */
bool node_has_work(const struct node *n);

double node_flops(const struct node *n);

/* Parts that many records share. */

/* For `check`: passes if the input is absent or has one of the types. */
bool require_type(const struct node *n, int input, uint32_t types, struct error *err);

/* A shape rule: every output has the shape of input 0. */
bool infer_like_input(struct node *n, struct error *err);

/* For row rules: an axis that, if it is `separate`, comes from input 0 alone. */
static inline int axis_of_first_input(bool separate, int axis, int input)
{
    if (!separate)
        return ROWS_MIXED;
    return input == 0 ? axis : ROWS_SHARED;
}

/* Row rules, for operators that work on each index of the first axis: of input 0, or of all. */
int rows_of_first_input(const struct node *n, int axis, int input);
int rows_of_all_inputs(const struct node *n, int axis, int input);

/* A row rule, for operators whose inputs are broadcast to the output. */
int rows_broadcast(const struct node *n, int axis, int input);

/* How an operator of the file becomes layers. Each is a row in its family's table, with a function
 * that emits its formula. As in emit.h, nothing here fails.
 *
 * What is common comes after that function: the fused activation, the output's quantisation and
 * its name. The file's shapes hold for one size of the free dimensions only, so a lowering may
 * take ranks from them, but gets sizes from Shape layers, which a plan folds. */
#pragma once

#include "import/tflite/importer.h"

struct tfl_op {
    struct tfl_importer *importer;
    struct emitter *e;
    const struct tfl_builtin *builtin;
    struct fb_table options;
    struct fb_vector custom_options;
    bool is_flex;              /* it is TensorFlow's own operator of that name */
    struct tfl_value **inputs; /* NULL for an absent optional one */
    struct tfl_value **outputs;
    int input_count, output_count;
    struct slot **results; /* one for each output */
};

/* Returns the first result and sets any others. NULL says that it has defined the output itself. */
typedef struct slot *tfl_lowering(struct tfl_op *o);

struct tfl_builtin {
    const char *name;
    int min_inputs, max_inputs; /* the first min_inputs are never absent */
    tfl_lowering *lower;
    const char *op;     /* for a shared lowering: the operator or reduction to use */
    int options;        /* the BuiltinOptions code of its options, if it has any */
    int activation;     /* set by ACTIVATION */
    int outputs;        /* 0 means 1; or ANY_COUNT, or NO_OUTPUTS */
    bool custom;        /* the file has its name, and not a code */
    bool flex;          /* the file has its name after "Flex" */
    bool takes_handles; /* its tensors may be lists or variables' handles */
    const char *note;   /* its limits, for the documentation */
};

enum { NO_OUTPUTS = -1 };

/* For a row whose options have a fused activation, in this field. */
#define ACTIVATION(field) .activation = ((field) + 1)

/* Each table ends with a zeroed row, and the list of them with NULL. */
extern const struct tfl_builtin tfl_convolutions[], tfl_dense_layers[], tfl_recurrent_layers[],
    tfl_image_operators[], tfl_elementwise[], tfl_conversions[], tfl_reductions[], tfl_shaping[],
    tfl_slicing[], tfl_indexing[], tfl_detection[], tfl_control_flow[], tfl_lists[],
    tfl_variables[];
extern const struct tfl_builtin *const tfl_families[];

/* Both give NULL if there is none. */
const char *tfl_builtin_name(int64_t code);
const struct tfl_builtin *tfl_builtin_find(const char *name);

/* For a lowering that returns NULL: binds an output to its result. */
void tfl_define(struct tfl_op *o, struct tfl_value *output, struct slot *result);

/* Options, by their field numbers. */

static inline int64_t tfl_option(const struct tfl_op *o, int field)
{
    return fb_int(o->options, field, sizeof(int32_t), 0);
}

static inline bool tfl_flag(const struct tfl_op *o, int field)
{
    return fb_uint(o->options, field, 1) != 0;
}

/* The auto_pad attribute for a Padding option. */
struct attr tfl_padding(const struct tfl_op *o, int field);

/* Inputs. */

/* NULL if the input is absent or past the end. */
static inline struct tfl_value *tfl_operand(const struct tfl_op *o, int index)
{
    return index < o->input_count ? o->inputs[index] : NULL;
}

static inline int tfl_rank(const struct tfl_op *o, int index)
{
    return o->inputs[index]->declared.shape.rank;
}

static inline enum dtype tfl_output_type(const struct tfl_op *o, int index)
{
    return o->outputs[index]->declared.type;
}

/* Both give NULL for an absent input; tfl_constant also does for one that is not a constant. */
struct slot *tfl_input(struct tfl_op *o, int index);
const struct tensor *tfl_constant(struct tfl_op *o, int index);

/* The input as INT64, and the same with all of its elements in a vector. */
struct slot *tfl_indices(struct tfl_op *o, int index);
struct slot *tfl_list(struct tfl_op *o, int index);

struct tfl_ints {
    size_t count;
    int64_t at[2 * MAX_RANK];
};

/* For an input that has to be a few constant integers, or one. They note a problem if it is not. */
bool tfl_constant_ints(struct tfl_op *o, int index, const char *what, struct tfl_ints *ints);
bool tfl_constant_int(struct tfl_op *o, int index, const char *what, int64_t *value);

/* A vector of integers among the options. Notes a problem if it is too long. */
bool tfl_option_ints(struct tfl_op *o, int field, struct tfl_ints *ints);

/* The inputs of a convolution or a product with input `data`; see weights.c. The weights' axes are
 * put in `order` unless that is NULL, and the bias is NULL if absent. */
struct slot *tfl_weights(struct tfl_op *o, int index, const struct tfl_ints *order,
                         const struct slot *data);
struct slot *tfl_bias(struct tfl_op *o, int index, const struct slot *data,
                      const struct slot *weights);

/* Matching what has been imported. */

/* The inputs of the operator that computes the value, if it has this name and no fused activation.
 * Otherwise NULL. */
struct tfl_value *const *tfl_made_by(const struct tfl_value *value, const char *name);

/* Whether it is one constant int32 or int64 of this value. */
bool tfl_is_constant_int(struct tfl_importer *importer, struct tfl_value *value, int64_t number);

/* Whether `next` is the integer `value` plus 1. */
bool tfl_is_successor(struct tfl_importer *importer, const struct tfl_value *next,
                      const struct tfl_value *value);

/* Layers. */

#define NO_SETTINGS ((struct layer_settings){0})
#define CHANNELS_LAST int_attr("channels_last", 1)
#define INTS(...) (&(struct tfl_ints){COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

/* The one layer that bears the operator's name. If it computes, it stores its first result in the
 * quantisation of the operator's output. The second form has `count` results. */
struct slot *tfl_layer(struct tfl_op *o, const char *op, struct operands operands,
                       struct layer_settings settings);
struct slot *tfl_layer_with_results(struct tfl_op *o, const char *op, struct operands operands,
                                    struct layer_settings settings, struct slot **results,
                                    int count);

/* A lowering: the row's `op`, on all of the inputs. */
struct slot *tfl_lower_directly(struct tfl_op *o);

/* A helper layer whose result is stored as `type` and `quant`, unless that is NULL. */
struct slot *tfl_emit_stored(struct tfl_op *o, const char *op, struct operands operands,
                             enum dtype type, const struct quant *quant);

/* The same real numbers in the first output's quantisation, if it has one. */
struct slot *tfl_requantise(struct tfl_op *o, struct slot *slot);

/* The same stored integers under another quantisation, or under none. */
struct slot *tfl_reinterpret(struct tfl_op *o, struct slot *slot, const struct quant *quant);

/* A scalar that can be combined with the slot. */
struct slot *tfl_number_for(struct tfl_op *o, const struct slot *slot, double value);

struct slot *tfl_vector(struct tfl_op *o, const struct tfl_ints *ints);
struct slot *tfl_transpose(struct tfl_op *o, struct slot *slot, const struct tfl_ints *order);
struct slot *tfl_unsqueeze(struct tfl_op *o, struct slot *slot, int64_t axis);
struct slot *tfl_concat(struct tfl_op *o, struct operands parts, int64_t axis);

/* The sizes of `count` axes from `first`, as a vector. */
struct slot *tfl_sizes(struct tfl_op *o, struct slot *slot, int64_t first, int64_t count);

/* Notes a problem and gives UNKNOWN_SLOT. The text of an unsupported one follows the operator's
 * name, as in "with a projection". */
struct slot *tfl_unsupported(struct tfl_op *o, const char *what);
#define tfl_malformed(o, ...)                                                                      \
    (problem_add((o)->e->problems, PROBLEM_MALFORMED, __VA_ARGS__), UNKNOWN_SLOT)

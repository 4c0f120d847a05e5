/* Element types, shapes and tensors. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/blob.h"
#include "base/error.h"

/* The values are those of ONNX's TensorProto.DataType and of inferd.v1.DataType. */
enum dtype {
    DT_NONE = 0,
    DT_F32 = 1,
    DT_U8 = 2,
    DT_I8 = 3,
    DT_U16 = 4,
    DT_I16 = 5,
    DT_I32 = 6,
    DT_I64 = 7,
    DT_STRING = 8, /* see strings.h */
    DT_BOOL = 9,   /* one byte, 0 or 1 */
    DT_F16 = 10,
    DT_F64 = 11,
    DT_U32 = 12,
    DT_U64 = 13,
    DT_BF16 = 16,

    /* Compact types, which only conversions and weights have. */
    DT_F8_E4M3 = 17,
    DT_F8_E4M3_UZ = 18,
    DT_F8_E5M2 = 19,
    DT_F8_E5M2_UZ = 20,
    DT_U4 = 21,
    DT_I4 = 22,
    DT_F4_E2M1 = 23,
    DT_F8_E8M0 = 24,
    DT_U2 = 25,
    DT_I2 = 26,
    DT_F6_E2M3 = 27,
    DT_F6_E3M2 = 28,

    /* Containers of tensors, which exist only inside a graph. These numbers are our own. */
    DT_SEQUENCE = 30,
    DT_OPTIONAL = 31,
};

/* Sets of types. */
#define TYPE_BIT(type) (1U << (type))
#define TYPES_HALF (TYPE_BIT(DT_F16) | TYPE_BIT(DT_BF16))
#define TYPES_FLOAT (TYPES_HALF | TYPE_BIT(DT_F32) | TYPE_BIT(DT_F64))
#define TYPES_INDEX (TYPE_BIT(DT_I32) | TYPE_BIT(DT_I64))
#define TYPES_SIGNED (TYPE_BIT(DT_I8) | TYPE_BIT(DT_I16) | TYPES_INDEX)
#define TYPES_UNSIGNED (TYPE_BIT(DT_U8) | TYPE_BIT(DT_U16) | TYPE_BIT(DT_U32) | TYPE_BIT(DT_U64))
#define TYPES_INTEGER (TYPES_SIGNED | TYPES_UNSIGNED)
#define TYPES_NUMBER (TYPES_FLOAT | TYPES_INTEGER)
#define TYPES_ALL (TYPES_NUMBER | TYPE_BIT(DT_BOOL)) /* that the decoders read as numbers */
#define TYPES_MOVABLE (TYPES_ALL | TYPE_BIT(DT_STRING))
#define TYPES_COMPACT (TYPE_BIT(DT_F6_E3M2 + 1) - TYPE_BIT(DT_F8_E4M3))
#define TYPES_CONTAINER (TYPE_BIT(DT_SEQUENCE) | TYPE_BIT(DT_OPTIONAL))

static inline bool dtype_in(enum dtype type, uint32_t set)
{
    return (TYPE_BIT(type) & set) != 0;
}

/* Whether a number from outside is one of the types above, other than DT_NONE. */
bool dtype_is_valid(int64_t number);
size_t dtype_size(enum dtype type);

/* What `count` adjacent elements take. */
size_t dtype_bytes(enum dtype type, int64_t count);

/* The range of an integer type. That of uint64 stops at INT64_MAX. */
int64_t dtype_min(enum dtype type);
int64_t dtype_max(enum dtype type);

/* The Open Inference Protocol's spelling, such as "FP32". Parsing gives DT_NONE if unknown. */
const char *dtype_name(enum dtype type);
enum dtype dtype_parse(const char *name);

enum { MAX_RANK = 8 };

/* Bounds every dimension and their product (with zeros left out), so that shape rules can add
 * dimensions, and workloads can multiply them, without overflow. */
#define MAX_ELEMENTS (INT64_C(1) << 40)

struct shape {
    int rank;
    int64_t dims[MAX_RANK];
};

/* Refuses a rank above the limit, a negative dimension, and more than MAX_ELEMENTS. */
bool shape_make(struct shape *shape, const int64_t *dims, size_t rank, struct error *err);
bool shape_equal(const struct shape *a, const struct shape *b);

/* The product of all dimensions, and of those in [from, to). */
int64_t shape_count(const struct shape *shape);
int64_t shape_span(const struct shape *shape, int from, int to);

/* NumPy's rule. `result` may be one of the operands. */
bool shape_broadcast(struct shape *result, const struct shape *a, const struct shape *b,
                     struct error *err);

/* For messages: shape_text(&shape).chars is "[1,3,224,224]" until the statement ends. */
struct shape_text {
    char chars[MAX_RANK * 21 + 8];
};
struct shape_text shape_text(const struct shape *shape);

/* real = scale * (stored - zero point), for the whole tensor or for each index of one axis. */
struct quant {
    size_t count; /* 1 for the whole tensor; otherwise the size of `axis` */
    int axis;
    const float *scales;
    const int32_t *zero_points;
};

/* NULL when memory runs out. Absent zero points become zeros. */
const struct quant *quant_copy(struct arena *arena, const struct quant *quant);

/* Both accept NULL, which is "not quantised". */
bool quant_equal(const struct quant *a, const struct quant *b);
static inline bool quant_is_per_axis(const struct quant *quant)
{
    return quant && quant->count > 1;
}

/* Dense and row-major. */
struct tensor {
    enum dtype type;
    struct shape shape;
    const struct quant *quant; /* NULL unless the integers stand for real numbers */
    void *data;                /* aligned for one element; in a graph, only constants have any */
    struct blob *blob; /* owns `data` in a constant and in a request's result; otherwise NULL */
    bool is_constant;  /* a graph's: its values are the same in every run */
    /* Of a container: the type of its tensors, and whether an optional has a sequence of them. */
    bool holds_sequence;
    enum dtype held_type;
};

static inline bool tensor_is_constant(const struct tensor *tensor)
{
    return tensor->is_constant;
}

static inline int64_t tensor_count(const struct tensor *tensor)
{
    return shape_count(&tensor->shape);
}

static inline size_t tensor_bytes(const struct tensor *tensor)
{
    return dtype_bytes(tensor->type, tensor_count(tensor));
}

/* The logical type: fp32 for a quantised tensor. Operator records are written in terms of it. */
static inline enum dtype meant_type(const struct tensor *tensor)
{
    return tensor->quant ? DT_F32 : tensor->type;
}

/* Whether the elements mean real numbers: a float type, or quantised integers. */
static inline bool tensor_is_real(const struct tensor *tensor)
{
    return tensor->quant || dtype_in(tensor->type, TYPES_FLOAT);
}

/* Checks `quant` against the type: positive finite scales and zero points in range. With
 * `shaped`, also checks its axis and count against the shape. */
bool tensor_check_quant(const struct tensor *tensor, bool shaped, struct error *err);

/* Gives a tensor that has its type and shape a new blob, not zeroed. Release it by blob_unref. */
bool tensor_allocate(struct tensor *tensor, struct error *err);

/* Likewise, in memory that can be paged out once the constant has been packed. */
bool constant_allocate(struct tensor *tensor, struct error *err);

/* Gives `to` the type and shape of `from`, and a new blob with all of its values. Strings follow
 * the elements in that blob, in their wire form. `to` may be `from`, whose blob is not released. */
bool tensor_clone(struct tensor *to, const struct tensor *from, struct error *err);

/* The size of a clone's blob; SIZE_MAX on overflow. */
size_t tensor_clone_bytes(const struct tensor *tensor);

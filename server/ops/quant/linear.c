#include "ops/quant/linear.h"

#include <inttypes.h>

#include "base/text.h"
#include "ops/require.h"
#include "ops/tensor/codec.h"
#include "ops/tensor/formats.h"

#define TYPES_REAL (TYPE_BIT(DT_F32) | TYPES_HALF)
#define TYPES_SCALE (TYPES_REAL | TYPE_BIT(DT_F8_E8M0))
#define TYPES_STORED                                                                               \
    (TYPE_BIT(DT_U8) | TYPE_BIT(DT_I8) | TYPE_BIT(DT_U16) | TYPE_BIT(DT_I16) | TYPE_BIT(DT_I32) |  \
     (TYPES_COMPACT & ~TYPE_BIT(DT_F8_E8M0)))

/* An attribute that names a type, where 0 leaves the choice to the inputs. */
static bool read_type(const struct node *n, const char *name, uint32_t allowed, enum dtype *type,
                      struct error *err)
{
    int64_t number = attr_int(n, name, DT_NONE);
    if (number == DT_NONE)
        return true;
    if (!dtype_is_valid(number) || !dtype_in((enum dtype)number, allowed)) {
        struct text names = {0};
        for (enum dtype each = DT_F32; each <= DT_F6_E3M2; each++)
            if (dtype_in(each, allowed))
                text_add_item(&names, "%s", dtype_name(each));
        return fail(err, ERR_UNSUPPORTED, "attribute \"%s\" is %" PRId64 "; supported: %s", name,
                    number, names.chars);
    }
    *type = (enum dtype)number;
    return true;
}

static bool check_parameters(const struct node *n, uint32_t scale_types, enum dtype stored,
                             struct error *err)
{
    int64_t block_size = attr_int(n, "block_size", 0);
    if (block_size < 0)
        return fail(err, ERR_INVALID, "expected a block_size of 0 or more, got %" PRId64,
                    block_size);
    if (n->in[LINEAR_SCALE]->quant)
        return fail(err, ERR_INVALID, "the scale cannot itself be quantised");
    return require_type(n, LINEAR_SCALE, scale_types, err) &&
           require_type(n, LINEAR_ZERO_POINT, TYPES_STORED, err) &&
           require_type(n, LINEAR_ZERO_POINT, TYPE_BIT(stored), err);
}

static bool quantize_check(struct node *n, struct error *err)
{
    const struct tensor *zero = node_input(n, LINEAR_ZERO_POINT);
    enum dtype precision;
    n->out[0]->type = zero ? zero->type : DT_U8;
    return read_type(n, "output_dtype", TYPES_STORED, &n->out[0]->type, err) &&
           read_type(n, "precision", TYPES_REAL, &precision, err) &&
           check_parameters(n, TYPES_SCALE | TYPE_BIT(DT_I32), n->out[0]->type, err);
}

static bool dequantize_check(struct node *n, struct error *err)
{
    const enum dtype scale = n->in[LINEAR_SCALE]->type;
    n->out[0]->type = scale == DT_F8_E8M0 ? DT_F32 : scale;
    return read_type(n, "output_dtype", TYPES_REAL, &n->out[0]->type, err) &&
           check_parameters(n, TYPES_SCALE, n->in[LINEAR_INPUT]->type, err);
}

enum dtype linear_precision(const struct node *n)
{
    int64_t stated = attr_int(n, "precision", DT_NONE);
    enum dtype type = stated == DT_NONE ? n->in[LINEAR_SCALE]->type : (enum dtype)stated;
    if (type == DT_F8_E8M0)
        return DT_F32;
    return type == DT_I32 ? DT_F64 : type;
}

/* The input as [outer, length, inner], with `length` along the axis. */
struct granularity {
    int axis; /* -1 for one scale in all */
    int64_t length, inner;
    int64_t block_size; /* 0 for one scale at each index of the axis */
};

static bool resolve(const struct node *n, struct granularity *g, struct error *err)
{
    const struct shape *x = &n->in[LINEAR_INPUT]->shape;
    const struct tensor *scale = n->in[LINEAR_SCALE];
    const struct tensor *zero = node_input(n, LINEAR_ZERO_POINT);
    *g = (struct granularity){.axis = -1, .length = 1, .inner = 1};
    if (tensor_count(scale) == 1)
        return !zero || require_single(n, LINEAR_ZERO_POINT, "a zero point", err);
    if (!axis_resolve(attr_int(n, "axis", 1), x->rank, &g->axis, err))
        return false;
    g->length = x->dims[g->axis];
    g->inner = shape_span(x, g->axis + 1, x->rank);
    g->block_size = attr_int(n, "block_size", 0);
    struct shape expected = {1, {g->length}};
    if (g->block_size > 0) {
        expected = *x;
        expected.dims[g->axis] = g->length / g->block_size + (g->length % g->block_size != 0);
    }
    return require_shape(n, LINEAR_SCALE, "a scale", expected, err) &&
           require_shape(n, LINEAR_ZERO_POINT, "a zero point", expected, err);
}

static bool linear_infer(struct node *n, struct error *err)
{
    struct granularity g;
    return resolve(n, &g, err) && infer_like_input(n, err);
}

/* Which scale and zero point apply to an element. */
static int64_t parameter_index(const struct node *n, const struct granularity *g, int64_t index)
{
    int64_t along = index / g->inner % g->length;
    if (g->block_size == 0)
        return along;
    int64_t blocks = n->in[LINEAR_SCALE]->shape.dims[g->axis];
    return (index / g->inner / g->length * blocks + along / g->block_size) * g->inner +
           index % g->inner;
}

static double rounded_to(enum dtype type, double value)
{
    union {
        double f64;
        float f32;
        uint16_t half;
    } storage;
    struct tensor scalar = {.type = type, .data = &storage};
    tensor_set(&scalar, 0, value);
    return tensor_get(&scalar, 0);
}

/* Stores an input that has been divided by its scale. */
static void store_steps(const struct tensor *y, int64_t index, double steps, double zero_point,
                        struct narrowing narrowing)
{
    if (!dtype_in(y->type, TYPES_COMPACT_FLOAT)) {
        tensor_set(y, index, (isnan(steps) ? 0 : nearbyint(steps)) + zero_point);
        return;
    }
    const double value = zero_point == 0 ? steps : steps + zero_point; /* -0 keeps its sign */
    compact_write(y, index, 1, &value, narrowing);
}

static bool linear_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    const struct tensor *zero = node_input(n, LINEAR_ZERO_POINT);
    enum dtype precision = linear_precision(n);
    const struct narrowing narrowing = {.overflows = !attr_int(n, "saturate", 1)};
    struct granularity g;
    if (!resolve(n, &g, err))
        return false;
    for (int64_t i = 0, count = tensor_count(n->out[0]); i < count; i++) {
        int64_t at = parameter_index(n, &g, i);
        double x = tensor_get(n->in[LINEAR_INPUT], i);
        double scale = tensor_get(n->in[LINEAR_SCALE], at);
        double zero_point = zero ? tensor_get(zero, at) : 0;
        if (n->op == &op_dequantize_linear) {
            tensor_set(n->out[0], i, (x - zero_point) * scale);
            continue;
        }
        double quotient = rounded_to(precision, x) / rounded_to(precision, scale);
        store_steps(n->out[0], i, rounded_to(precision, quotient), zero_point, narrowing);
    }
    return true;
}

static int linear_row_axis(const struct node *n, int axis, int input)
{
    struct granularity g;
    const bool separate = resolve(n, &g, IGNORE_ERROR) && g.axis != axis && g.block_size == 0;
    return axis_of_first_input(separate, axis, input);
}

#define LINEAR_ATTRS                                                                               \
    {"axis", ATTR_INT}, {"block_size", ATTR_INT},                                                  \
    {                                                                                              \
        "output_dtype", ATTR_INT                                                                   \
    }
#define LINEAR_RECORD                                                                              \
    .min_inputs = 2, .max_inputs = 3, .setting_inputs = INPUT_BIT(LINEAR_SCALE),                   \
    .infer = linear_infer, .reference = linear_reference, .row_axis = linear_row_axis

/* `saturate` is about 8-bit floats: the other types always saturate. */
const struct op op_quantize_linear = {
    .name = "QuantizeLinear",
    .types = TYPES_REAL | TYPE_BIT(DT_I32),
    .attrs = ATTRS(LINEAR_ATTRS, {"precision", ATTR_INT}, {"saturate", ATTR_INT}),
    .check = quantize_check,
    LINEAR_RECORD,
};

const struct op op_dequantize_linear = {
    .name = "DequantizeLinear",
    .types = TYPES_STORED,
    .attrs = ATTRS(LINEAR_ATTRS),
    .check = dequantize_check,
    LINEAR_RECORD,
};

/* What the file says about a tensor: its name, type, shape and quantisation. */
#include <inttypes.h>
#include <string.h>

#include "base/limit.h"
#include "base/text.h"
#include "import/tensors.h"
#include "import/tflite/importer.h"

enum { SHAPE, TYPE, NAME = 3, QUANTISATION, IS_VARIABLE, SHAPE_SIGNATURE = 7, HAS_RANK };
enum { SCALES = 2, ZERO_POINTS, DETAILS_TYPE, QUANTISED_AXIS = 6 };

/* Stands for the scale 0 of a channel whose weights are all zero. */
#define NEGLIGIBLE_SCALE 1e-25F

/* By TensorType. */
static const struct element {
    enum dtype type;
    const char *refused_as;
    bool nibbles;
    enum tfl_kind kind;
} elements[] = {
    {DT_F32},
    {DT_F16},
    {DT_I32},
    {DT_U8},
    {DT_I64},
    {.refused_as = "STRING"},
    {DT_BOOL},
    {DT_I16},
    {.refused_as = "COMPLEX64"},
    {DT_I8},
    {DT_F64},
    {.refused_as = "COMPLEX128"},
    {DT_U64},
    {.kind = TFL_RESOURCE},
    {.kind = TFL_LIST},
    {DT_U32},
    {DT_U16},
    {DT_I8, .nibbles = true},
    {DT_BF16},
    {.refused_as = "INT2"},
    {.refused_as = "UINT4"},
    {.refused_as = "FLOAT8_E4M3FN"},
    {.refused_as = "FLOAT8_E5M2"},
};

enum dtype tfl_type_of(uint64_t code)
{
    return code < COUNT_OF(elements) && !elements[code].nibbles ? elements[code].type : DT_NONE;
}

bool tfl_require_tensor(struct tfl_importer *importer, const struct tfl_value *value)
{
    if (value->kind != TFL_TENSOR)
        problem_add(&importer->problems, PROBLEM_TYPE, "%s",
                    value->kind == TFL_LIST ? "VARIANT" : "RESOURCE");
    return value->kind == TFL_TENSOR;
}

bool tfl_open_subgraph(struct tfl_importer *importer, struct fb_table subgraph)
{
    const struct fb_vector tensors = fb_vector(subgraph, SUBGRAPH_TENSORS, FB_OFFSET);
    if (tensors.count > 2 * limits.layers)
        return fail(&importer->reader.error, ERR_EXHAUSTED,
                    "the model has %zu tensors, where the most is %zu (twice --max-layers)",
                    tensors.count, 2 * limits.layers);
    importer->values = emit_alloc(&importer->emitter, tensors.count, sizeof(struct tfl_value *));
    if (importer->values)
        importer->tensors = tensors;
    return importer->values != NULL;
}

char *tfl_text(struct tfl_importer *importer, struct fb_vector text)
{
    char *copy = text.count ? arena_printf(&importer->scratch, "%.*s",
                                           (int)MIN(text.count, INT32_MAX), text.bytes)
                            : arena_string(&importer->scratch, "");
    if (copy)
        utf8_repair(copy);
    return copy;
}

void tfl_forget_values(struct tfl_importer *importer)
{
    for (; importer->newest; importer->newest = importer->newest->older)
        blob_unref(importer->newest->constant.blob);
    importer->tensors.count = 0;
    map_free(&importer->names);
}

/* TFLite names may be empty or repeated. Those get "#INDEX" appended. */
static const char *unique_name(struct tfl_importer *importer, struct fb_table table, int64_t index)
{
    struct fb_vector text = fb_vector(table, NAME, 1);
    char *name = tfl_text(importer, text);
    while (name && (!*name || map_get(&importer->names, name)) &&
           fb_spend(&importer->reader, strlen(name)))
        name = arena_printf(&importer->scratch, "%s#%" PRId64, name, index);
    if (name && map_put(&importer->names, name, name))
        return name;
    problem_out_of_memory(&importer->problems);
    return NULL;
}

static bool read_type(struct problems *problems, struct tfl_value *value)
{
    uint64_t code = fb_uint(value->table, TYPE, 1);
    if (code >= COUNT_OF(elements))
        return fail_problem(problems, PROBLEM_TYPE, "TFLite type %" PRIu64, code);
    if (elements[code].refused_as)
        problem_add(problems, PROBLEM_TYPE, "%s", elements[code].refused_as);
    value->declared.type = elements[code].type;
    value->nibbles = elements[code].nibbles;
    value->kind = elements[code].kind;
    return value->declared.type != DT_NONE;
}

/* Older files do not tell a scalar from a tensor of unknown rank. */
static bool read_shape(struct emitter *e, struct tfl_value *value)
{
    struct fb_vector sizes = fb_vector(value->table, SHAPE_SIGNATURE, sizeof(int32_t));
    if (sizes.count == 0)
        sizes = fb_vector(value->table, SHAPE, sizeof(int32_t));
    if (sizes.count == 0 && !fb_uint(value->table, HAS_RANK, 1))
        return true;
    int64_t dims[MAX_RANK] = {0};
    for (size_t i = 0; i < MIN(sizes.count, MAX_RANK); i++)
        dims[i] = fb_int_at(sizes, i);
    struct error err;
    return emit_check(e, declare_shape(&value->declared, dims, sizes.count, &err), &err);
}

static const struct quant *make_quant(struct emitter *e, struct fb_vector scales,
                                      struct fb_vector zero_points, int axis)
{
    struct quant *quant = emit_alloc(e, 1, sizeof *quant);
    float *factors = emit_alloc(e, scales.count, sizeof *factors);
    int32_t *zeros = emit_alloc(e, scales.count, sizeof *zeros);
    if (!quant || !factors || !zeros)
        return NULL;
    for (size_t i = 0; i < scales.count; i++) {
        float scale = fb_float_at(scales, i);
        int64_t zero = zero_points.count ? fb_int_at(zero_points, i % zero_points.count) : 0;
        factors[i] = scale == 0 ? NEGLIGIBLE_SCALE : scale;
        zeros[i] = (int32_t)MIN(MAX(zero, INT32_MIN), INT32_MAX);
    }
    *quant = (struct quant){scales.count, scales.count > 1 ? axis : 0, factors, zeros};
    return quant;
}

static bool read_quant(struct emitter *e, struct tfl_value *value)
{
    struct fb_table table = fb_table(value->table, QUANTISATION);
    if (fb_uint(table, DETAILS_TYPE, 1) != 0)
        return fail_problem(e->problems, PROBLEM_FEATURE,
                            "blockwise, multi-axis or custom quantisation");
    enum dtype type = value->declared.type;
    struct fb_vector scales = fb_vector(table, SCALES, sizeof(float));
    struct fb_vector zero_points = fb_vector(table, ZERO_POINTS, sizeof(int64_t));
    if (!dtype_in(type, TYPES_INTEGER) || scales.count == 0 ||
        (scales.count == 1 && fb_float_at(scales, 0) == 0))
        return true;
    if (zero_points.count > 1 && zero_points.count != scales.count)
        return fail_problem(e->problems, PROBLEM_MALFORMED, "expected %zu zero points, got %zu",
                            scales.count, zero_points.count);
    /* Some converters give a bias the axis of its weights. */
    int64_t axis = value->declared.shape.rank == 1 ? 0 : fb_int(table, QUANTISED_AXIS, 4, 0);
    const struct quant *quant = make_quant(e, scales, zero_points, (int)axis);
    if (dtype_size(type) > sizeof(int16_t)) {
        value->wide_quant = quant;
        return quant != NULL;
    }
    value->quant = quant;
    struct tensor described = {.type = type, .quant = quant};
    struct error err;
    return quant && emit_check(e, tensor_check_quant(&described, false, &err), &err);
}

static struct tfl_value *new_value(struct tfl_importer *importer)
{
    struct tfl_value *value = fb_spend(&importer->reader, sizeof *value)
                                  ? emit_alloc(&importer->emitter, 1, sizeof *value)
                                  : NULL;
    if (value) {
        value->older = importer->newest;
        importer->newest = value;
    }
    return value;
}

struct tfl_value *tfl_value_like(struct tfl_importer *importer, const struct tfl_value *like)
{
    struct tfl_value *value = new_value(importer);
    if (value) {
        value->table.reader = &importer->reader;
        value->kind = like->kind;
        value->name = like->name;
        value->declared.type = like->declared.type;
        value->quant = like->quant;
    }
    return value;
}

static struct tfl_value *read_value(struct tfl_importer *importer, int64_t index)
{
    struct emitter *e = &importer->emitter;
    struct tfl_value *value = new_value(importer);
    if (!value)
        return NULL;
    value->table = fb_table_at(importer->tensors, (size_t)index);
    value->name = unique_name(importer, value->table, index);
    if (!value->name)
        return NULL;
    value->variable = fb_uint(value->table, IS_VARIABLE, 1) != 0;

    struct problem_site outer = e->problems->place;
    e->problems->place = (struct problem_site){.kind = "tensor", .name = value->name};
    if (!read_type(e->problems, value) || !read_shape(e, value) || !read_quant(e, value))
        value->declared = (struct declaration){0};
    e->problems->place = outer;
    return value;
}

struct tfl_value *tfl_value_at(struct tfl_importer *importer, int64_t index)
{
    if (index < 0 || (size_t)index >= importer->tensors.count) {
        problem_add(&importer->problems, PROBLEM_MALFORMED,
                    "expected the index of one of %zu tensors, got %" PRId64,
                    importer->tensors.count, index);
        return NULL;
    }
    if (!importer->values[index])
        importer->values[index] = read_value(importer, index);
    return importer->values[index];
}

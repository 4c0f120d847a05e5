/* Gathers from a table that stays in blocks of codes. Only what is picked is decoded. */
#include "ops/movement/operands.h"
#include "ops/quant/block_weights.h"

enum { GATHER_CODES, GATHER_INDICES };

#define TYPES_TABLE_FLOAT                                                                          \
    (TYPE_BIT(DT_F8_E4M3) | TYPE_BIT(DT_F8_E4M3_UZ) | TYPE_BIT(DT_F8_E5M2) |                       \
     TYPE_BIT(DT_F8_E5M2_UZ) | TYPE_BIT(DT_F4_E2M1))

static bool microsoft_check(struct node *n, struct error *err)
{
    const enum dtype type = n->in[GATHER_CODES]->type;
    const bool has_floats = dtype_in(type, TYPES_TABLE_FLOAT);
    const int64_t block = attr_int(n, "block_size", 128);
    int format;
    if (has_floats && node_input(n, BLOCK_ZERO_POINTS))
        return fail(err, ERR_INVALID, "data of type %s takes no zero points", dtype_name(type));
    n->out[0]->type = meant_type(n->in[BLOCK_SCALES]);
    return ((has_floats && block == 0) || require_block_size(block, err)) &&
           (type != DT_U8 || unsigned_format(attr_int(n, "bits", 4), &format, err)) &&
           require_type(n, GATHER_INDICES, TYPES_INDEX, err) &&
           require_type(n, BLOCK_SCALES, TYPE_BIT(DT_F32) | TYPES_HALF, err) &&
           require_type(n, BLOCK_ZERO_POINTS, TYPE_BIT(type), err);
}

/* Bytes hold several codes along the last axis, and so do those of the zero points. */
static bool microsoft_weights(const struct node *n, struct block_weights *w, struct error *err)
{
    *w = (struct block_weights){n->in[GATHER_CODES], n->in[BLOCK_SCALES],
                                node_input(n, BLOCK_ZERO_POINTS),
                                .format = (int)n->in[GATHER_CODES]->type};
    struct shape shape = w->codes->shape;
    const int last = shape.rank - 1;
    int axis;
    int64_t in_byte = 1;
    if (!axis_resolve(attr_int(n, "quantize_axis", 1), shape.rank, &axis, err))
        return wrap(err, "quantize_axis");
    if (w->codes->type == DT_U8) {
        const int64_t bits = attr_int(n, "bits", 4);
        if (!unsigned_format(bits, &w->format, err))
            return false;
        w->zero_point = (float)(1 << (bits - 1));
        in_byte = 8 / bits;
        shape.dims[last] *= in_byte;
    }
    const int64_t block = attr_int(n, "block_size", 128);
    struct shape scales = shape;
    scales.dims[axis] = block ? (int64_t)divide_up(shape.dims[axis], block) : 1;
    const bool broadcasts =
        dtype_in(w->codes->type, TYPES_TABLE_FLOAT) && w->scales->shape.rank == shape.rank;
    for (int i = 0; broadcasts && i < shape.rank; i++)
        if (i != axis && w->scales->shape.dims[i] == 1)
            scales.dims[i] = 1;
    struct shape zero_bytes = scales, zero_codes = scales;
    zero_bytes.dims[last] = (int64_t)divide_up(scales.dims[last], in_byte);
    zero_codes.dims[last] = zero_bytes.dims[last] * in_byte;
    block_weights_lay_out(w, &shape, &scales, &zero_codes, axis, block);
    return require_shape(n, BLOCK_SCALES, "scales", scales, err) &&
           require_shape(n, BLOCK_ZERO_POINTS, "zero_points", zero_bytes, err);
}

static bool resolve(const struct node *n, struct block_weights *w, int *axis, struct error *err)
{
    if (n->op == &op_dequantize_gather)
        *w = block_weights_dequantised(n, GATHER_CODES);
    else if (!microsoft_weights(n, w, err))
        return false;
    return axis_resolve(attr_int(n, "gather_axis", 0), w->rank, axis, err);
}

static bool gather_infer(struct node *n, struct error *err)
{
    struct block_weights w;
    int axis;
    if (!resolve(n, &w, &axis, err))
        return false;
    struct shape table = {w.rank}, *shape = &n->out[0]->shape;
    for (int i = 0; i < w.rank; i++)
        table.dims[i] = w.axes[i].size;
    const struct shape *indices = &n->in[GATHER_INDICES]->shape;
    *shape = (struct shape){0};
    return shape_append(shape, &table, 0, axis, err) &&
           shape_append(shape, indices, 0, indices->rank, err) &&
           shape_append(shape, &table, axis + 1, table.rank, err);
}

struct block_gather_job {
    const struct node *node;
    struct block_reader reader;
    int axis;
    int64_t length; /* of a line: the last axis, or one element if that is the one gathered along */
};

static void gather_line(const void *context, int64_t line, void *scratch)
{
    (void)scratch;
    const struct block_gather_job *job = context;
    const struct block_weights *w = &job->reader.weights;
    const struct tensor *indices = job->node->in[GATHER_INDICES];
    const int last = w->rank - 1;
    int64_t index[MAX_RANK] = {0};
    for (int64_t i = last - (job->axis != last), rest = line; i >= 0; i--) {
        const int64_t size = i == job->axis ? tensor_count(indices) : w->axes[i].size;
        index[i] = rest % size;
        rest /= size;
    }
    const int64_t size = w->axes[job->axis].size;
    const int64_t picked = tensor_get_int(indices, index[job->axis]);
    const bool is_inside = picked >= -size && picked < size;
    index[job->axis] = picked < 0 ? picked + size : picked;
    for (int64_t done = 0; done < job->length; done += BLOCK_RUN, index[last] += BLOCK_RUN) {
        const int64_t count = MIN(job->length - done, BLOCK_RUN);
        double weights[BLOCK_RUN];
        if (is_inside)
            block_read_run(&job->reader, index, count, weights, NULL);
        else
            memset(weights, 0, sizeof weights);
        tensor_write(job->node->out[0], line * job->length + done, count, weights);
        if (job->axis == last)
            break;
    }
}

static bool gather_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    struct block_gather_job job = {n};
    struct block_weights w;
    if (!resolve(n, &w, &job.axis, err))
        return false;
    const struct tensor *indices = n->in[GATHER_INDICES];
    for (int64_t i = 0, index; n->op == &op_dequantize_gather && i < tensor_count(indices); i++)
        if (!index_read(indices, i, w.axes[job.axis].size, &index, err))
            return false;
    block_reader_init(&job.reader, &w);
    job.length = job.axis == w.rank - 1 ? 1 : w.axes[w.rank - 1].size;
    spread_items(d->team, tensor_count(n->out[0]) / job.length, 4.0 * (double)job.length + 64,
                 gather_line, &job);
    return true;
}

/* Only the axes of the indices keep rows apart: along any other, the scales differ. */
static int gather_row_axis(const struct node *n, int axis, int input)
{
    int first;
    if (!axis_resolve(attr_int(n, "gather_axis", 0), n->in[GATHER_CODES]->shape.rank, &first,
                      IGNORE_ERROR) ||
        axis < first || axis >= first + n->in[GATHER_INDICES]->shape.rank)
        return ROWS_MIXED;
    return input == GATHER_INDICES ? axis - first : ROWS_SHARED;
}

#define BLOCK_GATHER(op_name, allowed)                                                             \
    .name = (op_name), .min_inputs = 3, .max_inputs = 4, .flags = OP_INTERNAL, .types = (allowed), \
    .setting_inputs = INPUT_BIT(BLOCK_SCALES),                                                     \
    .attrs = ATTRS({"gather_axis", ATTR_INT}, {"quantize_axis", ATTR_INT},                         \
                   {"block_size", ATTR_INT}, {"bits", ATTR_INT}),                                  \
    .infer = gather_infer, .reference = gather_reference, .row_axis = gather_row_axis

/* ONNX Runtime's. An index that is out of range gives zeros. */
const struct op op_gather_block_quantized = {
    BLOCK_GATHER("GatherBlockQuantized",
                 TYPE_BIT(DT_U8) | TYPE_BIT(DT_U4) | TYPE_BIT(DT_I4) | TYPES_TABLE_FLOAT),
    .check = microsoft_check,
};

/* Gather from what a DequantizeLinear makes. */
const struct op op_dequantize_gather = {
    BLOCK_GATHER("DequantizeGather", TYPE_BIT(DT_U8) | TYPE_BIT(DT_I8) | TYPES_COMPACT),
};

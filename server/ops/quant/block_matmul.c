/* Matrix products whose weights stay in blocks of codes. */
#include <inttypes.h>

#include "ops/movement/operands.h"
#include "ops/quant/block_weights.h"

#define TYPES_ACTIVATION (TYPE_BIT(DT_F32) | TYPES_HALF)

enum { BAND_ROWS = 64, CHANNEL_INPUT_BLOCK = 128 };

static bool check_sizes(const struct node *n, struct error *err)
{
    struct shape weights;
    return shape_make(&weights, (int64_t[]){attr_int(n, "N", 0), attr_int(n, "K", 0)}, 2, err) ||
           wrap(err, "N and K");
}

static bool nbits_check(struct node *n, struct error *err)
{
    int format;
    if (attr_int(n, "weight_prepacked", 0) != 0)
        return fail(err, ERR_UNSUPPORTED,
                    "its weights are packed for a GPU; quantise the model with weight_prepacked=0");
    return check_sizes(n, err) && unsigned_format(attr_int(n, "bits", 4), &format, err) &&
           require_block_size(attr_int(n, "block_size", 0), err) &&
           require_within(attr_int(n, "accuracy_level", 0), "accuracy_level", 0, 4, err) &&
           require_type(n, BLOCK_CODES, TYPE_BIT(DT_U8), err) &&
           require_type(n, BLOCK_SCALES, TYPES_ACTIVATION, err) &&
           require_type(n, BLOCK_ZERO_POINTS, TYPES_ACTIVATION | TYPE_BIT(DT_U8), err) &&
           require_type(n, BLOCK_GROUPS, TYPE_BIT(DT_I32), err);
}

/* Older files have their scales and zero points flattened. */
static bool require_matrix(const struct node *n, int input, const char *name, struct shape shape,
                           struct error *err)
{
    const struct tensor *tensor = node_input(n, input);
    return (tensor && tensor->shape.rank == 1 && tensor_count(tensor) == shape_count(&shape)) ||
           require_shape(n, input, name, shape, err);
}

/* Each column has its own whole blocks of codes, and whole bytes of zero points. */
static bool nbits_weights(const struct node *n, struct block_weights *w, struct error *err)
{
    const int64_t columns = attr_int(n, "N", 0), depth = attr_int(n, "K", 0);
    const int64_t block = attr_int(n, "block_size", 0), bits = attr_int(n, "bits", 4);
    const int64_t blocks = (int64_t)divide_up(depth, block), in_byte = 8 / bits;
    *w = (struct block_weights){n->in[BLOCK_CODES], n->in[BLOCK_SCALES],
                                node_input(n, BLOCK_ZERO_POINTS), node_input(n, BLOCK_GROUPS),
                                .zero_point = (float)(1 << (bits - 1))};
    if (!unsigned_format(bits, &w->format, err))
        return false;
    const struct shape scales = {2, {columns, blocks}};
    const bool is_packed = zero_point_format(w) != NULL;
    const struct shape zeros = {2, {columns, (int64_t)divide_up(blocks, is_packed ? in_byte : 1)}};
    block_weights_lay_out(w, &(struct shape){2, {columns, blocks * block}}, &scales, &zeros, 1,
                          block);
    w->axes[0].zero_step *= is_packed ? in_byte : 1;
    /* An empty B stands for weights of zero. */
    w->axes[1].size = tensor_count(w->codes) > 0 ? depth : 0;
    if (w->axes[1].size == 0)
        return true;
    const bool has_padded_groups = w->groups && tensor_count(w->groups) == blocks * block;
    return require_shape(n, BLOCK_CODES, "B", (struct shape){3, {columns, blocks, block / in_byte}},
                         err) &&
           require_matrix(n, BLOCK_SCALES, "scales", scales, err) &&
           require_matrix(n, BLOCK_ZERO_POINTS, "zero_points", zeros, err) &&
           (has_padded_groups ||
            require_shape(n, BLOCK_GROUPS, "g_idx", (struct shape){1, {depth}}, err));
}

static void transpose(struct block_weights *w)
{
    const struct block_axis first = w->axes[0];
    w->axes[0] = w->axes[1];
    w->axes[1] = first;
}

static bool bnb4_check(struct node *n, struct error *err)
{
    return check_sizes(n, err) &&
           require_within(attr_int(n, "quant_type", 0), "quant_type", 0, 1, err) &&
           require_type(n, BLOCK_CODES, TYPE_BIT(DT_U8), err) &&
           require_type(n, BLOCK_SCALES, TYPES_ACTIVATION, err);
}

/* The importer has made the block size divide K. */
static bool bnb4_weights(const struct node *n, struct block_weights *w, struct error *err)
{
    const struct shape shape = {2, {attr_int(n, "N", 0), attr_int(n, "K", 0)}};
    const int64_t block = attr_int(n, "block_size", 1);
    const struct shape scales = {2, {shape.dims[0], shape.dims[1] / block}};
    *w = (struct block_weights){n->in[BLOCK_CODES], n->in[BLOCK_SCALES],
                                .format =
                                    attr_int(n, "quant_type", 0) ? FORMAT_BNB_NF4 : FORMAT_BNB_FP4};
    block_weights_lay_out(w, &shape, &scales, &scales, 1, block);
    if (!attr_int(n, "transB", 1))
        transpose(w);
    const struct shape bytes = {1, {(shape_count(&shape) + 1) / 2}};
    return require_shape(n, BLOCK_CODES, "B", bytes, err) &&
           require_matrix(n, BLOCK_SCALES, "absmax", scales, err);
}

int64_t input_block_for(const struct block_weights *w)
{
    const int64_t block = w->axes[1].block;
    if (!format_is_integer(block_format_of(w->format)) || !zero_point_format(w) || w->groups)
        return 0;
    if (block == WHOLE_AXIS)
        return CHANNEL_INPUT_BLOCK;
    return block % 16 == 0 && block <= BLOCK_RUN ? block : 0;
}

bool block_product_resolve(const struct node *n, struct block_product_shape *product,
                           struct error *err)
{
    struct block_weights *w = &product->weights;
    if (n->op == &op_dequantize_matmul) {
        *w = block_weights_dequantised(n, BLOCK_CODES);
        if (!attr_int(n, "transB", 0))
            transpose(w);
    } else if (!(n->op == &op_matmul_nbits ? nbits_weights : bnb4_weights)(n, w, err)) {
        return false;
    }
    const struct shape *a = &n->in[BLOCK_INPUT]->shape;
    product->rows = shape_span(a, 0, a->rank - 1);
    product->columns = w->axes[0].size;
    product->depth = w->axes[1].size;
    product->input_block =
        attr_int(n, "accuracy_level", 0) == ACCURACY_INT8 ? input_block_for(w) : 0;
    return true;
}

static bool product_infer(struct node *n, struct error *err)
{
    struct block_product_shape product;
    if (!block_product_resolve(n, &product, err))
        return false;
    struct shape shape = n->in[BLOCK_INPUT]->shape;
    const int64_t depth = n->op == &op_matmul_nbits ? attr_int(n, "K", 0) : product.depth;
    if (shape.rank == 0 || shape.dims[shape.rank - 1] != depth)
        return fail(err, ERR_INVALID,
                    "cannot multiply %s by [%" PRId64 ",%" PRId64
                    "]: expected an inner size of %" PRId64,
                    shape_text(&shape).chars, depth, product.columns, depth);
    shape.dims[shape.rank - 1] = product.columns;
    n->out[0]->shape = shape;
    return true;
}

/* Replaces some inputs with their signed bytes, and returns the size of a step: NaN unless they are
 * all finite. */
static double round_inputs(double *inputs, int64_t count)
{
    float largest = 0;
    bool is_finite = true;
    for (int64_t i = 0; i < count; i++) {
        is_finite &= isfinite(inputs[i]) != 0;
        largest = fmaxf(largest, fabsf((float)inputs[i]));
    }
    const struct input_scale scale = input_scale_for(largest);
    for (int64_t i = 0; i < count; i++)
        inputs[i] = nearbyintf((float)inputs[i] * scale.inverse);
    checkpoint_poll(count);
    return is_finite ? scale.step : NAN;
}

struct block_matmul_job {
    const struct node *node;
    struct block_product_shape product;
    struct block_reader reader;
    const double *a;
    const double *steps; /* of rounded inputs: [row][block] */
    int64_t input_blocks;
};

/* One column of a band of rows. */
static void multiply_column(const void *context, int64_t item, void *scratch)
{
    (void)scratch;
    const struct block_matmul_job *job = context;
    const struct block_product_shape *p = &job->product;
    const int64_t column = item % p->columns, top = item / p->columns * BAND_ROWS;
    const int64_t rows = MIN(p->rows - top, BAND_ROWS);
    const int64_t run = p->input_block ? p->input_block : BLOCK_RUN;
    double sums[BAND_ROWS] = {0};
    for (int64_t k = 0; k < p->depth; k += run) {
        const int64_t count = MIN(p->depth - k, run);
        const double *a = job->a + top * p->depth + k;
        double weights[BLOCK_RUN];
        float scale;
        block_read_run(&job->reader, (int64_t[]){column, k}, count, weights,
                       p->input_block ? &scale : NULL);
        if (!p->input_block) {
            for (int64_t i = 0; i < count; i++)
                weights[i] = (float)weights[i];
            add_dots(weights, a, p->depth, rows, count, sums);
            continue;
        }
        double dots[BAND_ROWS] = {0};
        add_dots(weights, a, p->depth, rows, count, dots);
        for (int64_t row = 0; row < rows; row++)
            sums[row] += job->steps[(top + row) * job->input_blocks + k / run] * scale * dots[row];
    }
    for (int64_t row = 0; row < rows; row++) {
        const int64_t at = (top + row) * p->columns + column;
        tensor_set(job->node->out[0], at, epilogue_apply(job->node, at, sums[row]));
    }
}

static bool product_reference(const struct descriptor *d, struct error *err)
{
    struct block_matmul_job job = {&d->node};
    const struct block_product_shape *p = &job.product;
    if (!block_product_resolve(&d->node, &job.product, err) ||
        !block_weights_check_groups(&p->weights, err))
        return false;
    block_reader_init(&job.reader, &p->weights);
    double *steps = d->scratch;
    double *a = operands_decode(&steps, d->node.in[BLOCK_INPUT]);
    job.a = a;
    job.steps = steps;
    job.input_blocks = p->input_block ? (int64_t)divide_up(p->depth, p->input_block) : 0;
    for (int64_t i = 0; i < p->rows * job.input_blocks; i++) {
        const int64_t k = i % job.input_blocks * p->input_block;
        steps[i] = round_inputs(a + i / job.input_blocks * p->depth + k,
                                MIN(p->depth - k, p->input_block));
    }
    spread_items(d->team, (int64_t)divide_up(p->rows, BAND_ROWS) * p->columns,
                 (double)(p->depth + 8) * (double)(MIN(p->rows, BAND_ROWS) + 2), multiply_column,
                 &job);
    return true;
}

static size_t product_scratch(const struct node *n)
{
    return operands_size(2 * input_count(n, BLOCK_INPUT));
}

static int product_row_axis(const struct node *n, int axis, int input)
{
    return axis_of_first_input(axis < n->out[0]->shape.rank - 1, axis, input);
}

static double product_flops(const struct node *n)
{
    const struct shape *a = &n->in[BLOCK_INPUT]->shape;
    return 2.0 * (double)tensor_count(n->out[0]) * (double)a->dims[a->rank - 1];
}

#define PARAMETERS (INPUT_BIT(BLOCK_SCALES) | INPUT_BIT(BLOCK_ZERO_POINTS))
#define BLOCK_PRODUCT(op_name, most_inputs)                                                        \
    .name = (op_name), .min_inputs = 3, .max_inputs = (most_inputs),                               \
    .flags = OP_INTERNAL | OP_WEIGHTED | OP_EPILOGUE, .types = TYPES_ACTIVATION,                   \
    .setting_inputs = PARAMETERS, .later_weights = PARAMETERS, .infer = product_infer,             \
    .reference = product_reference, .scratch = product_scratch, .row_axis = product_row_axis,      \
    .flops = product_flops
#define SIZE_ATTRS                                                                                 \
    {"K", ATTR_INT, true}, {"N", ATTR_INT, true},                                                  \
    {                                                                                              \
        "block_size", ATTR_INT, true                                                               \
    }

/* ONNX Runtime's, but for its bias. */
const struct op op_matmul_nbits = {
    BLOCK_PRODUCT("MatMulNBits", 5),
    .attrs = ATTRS(SIZE_ATTRS, {"bits", ATTR_INT}, {"accuracy_level", ATTR_INT},
                   {"weight_prepacked", ATTR_INT}),
    .check = nbits_check,
};

const struct op op_matmul_bnb4 = {
    BLOCK_PRODUCT("MatMulBnb4", 4),
    .attrs = ATTRS(SIZE_ATTRS, {"quant_type", ATTR_INT, true}, {"transB", ATTR_INT},
                   {"training_mode", ATTR_INT}),
    .check = bnb4_check,
};

/* MatMul by what a DequantizeLinear makes of a matrix. */
const struct op op_dequantize_matmul = {
    BLOCK_PRODUCT("DequantizeMatMul", 4),
    .attrs = ATTRS({"quantize_axis", ATTR_INT}, {"block_size", ATTR_INT}, {"transB", ATTR_INT},
                   {"accuracy_level", ATTR_INT}),
};

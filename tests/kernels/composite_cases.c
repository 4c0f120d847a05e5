/* Workloads that are built from the matrix kernels and others. */
#include "cases.h"

#include "ops/movement/map_channels.h"
#include "ops/nn/attention.h"
#include "ops/nn/fused_attention.h"
#include "ops/quant/integer.h"
#include "ops/quant/rows.h"
#include "ops/tensor/codec.h"

static void maybe_constant(struct trial *t, struct tensor *tensor)
{
    if (!one_in(t, 3))
        trial_make_constant(tensor);
}

/* Small windows along each spatial axis. Fills in the spatial sizes of the image and the weights.
 */
static void add_axes(struct trial *t, struct shape *image, struct shape *weights)
{
    const int rank = image->rank - 2;
    int64_t strides[3], dilations[3], pads[6];
    for (int i = 0; i < rank; i++) {
        weights->dims[i + 2] = pick(t, 1, 3);
        image->dims[i + 1] = pick(t, 5, t->large && rank < 3 ? 24 : 7);
        strides[i] = pick(t, 1, 3);
        dilations[i] = pick(t, 1, 2);
        pads[i] = pick(t, 0, 2);
        pads[rank + i] = pick(t, 0, 2);
    }
    trial_ints(t, "strides", strides, rank);
    trial_ints(t, "dilations", dilations, rank);
    trial_ints(t, "pads", pads, (size_t)rank * 2);
    trial_int(t, "channels_last", 1);
}

/* Conv in three dimensions, or ConvTranspose in one or two. */
static void convolution(struct trial *t, const struct kernel_case *c)
{
    const bool transposed = c->op == &op_conv_transpose;
    const int rank = transposed ? (int)pick(t, 3, 4) : 5;
    const int64_t groups = one_in(t, 3) ? 2 : 1;
    const int64_t inputs = pick(t, 2, 19);
    const int64_t outputs = pick(t, 1, 35);
    struct shape image = {rank, {pick(t, 1, 2)}};
    struct shape weights = {
        rank, {groups * (transposed ? inputs : outputs), transposed ? outputs : inputs}};
    image.dims[rank - 1] = groups * inputs;
    add_axes(t, &image, &weights);
    trial_input(t, 0, DT_F32, image, 1);
    maybe_constant(t, trial_input(t, 1, one_in(t, 4) ? DT_F16 : DT_F32, weights, 1));
    if (one_in(t, 2))
        trial_input(t, 2, DT_F32, SHAPE(groups * outputs), 1);
    trial_int(t, "group", groups);
    trial_infer(t, c->op);
    t->tolerance.terms = inputs * shape_span(&weights, 2, rank);
}

static void volume_pool(struct trial *t, const struct kernel_case *c)
{
    struct shape image = {5, {pick(t, 1, 2), [4] = pick(t, 1, 40)}};
    struct shape window = {5};
    add_axes(t, &image, &window);
    trial_input(t, 0, DT_F32, image, 1);
    trial_ints(t, "kernel_shape", window.dims + 2, 3);
    trial_int(t, "ceil_mode", one_in(t, 2));
    if (c->op == &op_average_pool) {
        trial_int(t, "count_include_pad", one_in(t, 2));
        t->tolerance.terms = shape_span(&window, 2, window.rank);
    }
    trial_infer(t, c->op);
}

static void group_norm(struct trial *t, const struct kernel_case *c)
{
    const int64_t groups = pick(t, 1, 20);
    const int64_t channels = groups * (c->op == &op_group_normalization ? pick(t, 1, 5) : 1);
    const int64_t side = t->large ? 90 : 15;
    const struct tensor *x = trial_input(
        t, 0, DT_F32, SHAPE(pick(t, 1, 3), pick(t, 4, side), pick(t, 4, side), channels), 1);
    /* A mean that is far from zero must not cost the variance its precision. */
    const float offset = one_in(t, 2) ? 1000 : 0;
    for (int64_t i = 0; i < tensor_count(x); i++)
        ((float *)x->data)[i] += offset;
    trial_input(t, 1, DT_F32, SHAPE(channels), 1);
    trial_input(t, 2, DT_F32, SHAPE(channels), 1);
    if (c->op == &op_group_normalization)
        trial_int(t, "num_groups", groups);
    trial_int(t, "channels_last", 1);
    trial_infer(t, c->op);
    t->node.epilogue = (struct epilogue){.clamps = one_in(t, 2), .low = -0.5F, .high = 1};
    maybe_activate(t);
    t->tolerance = c->tolerance;
}

static void bilinear(struct trial *t, const struct kernel_case *c)
{
    static const char *const transforms[] = {"half_pixel", "align_corners", "asymmetric",
                                             "pytorch_half_pixel"};
    const int64_t side = t->large ? 90 : 12;
    const struct tensor *x = trial_input(
        t, 0, DT_F32, SHAPE(pick(t, 1, 2), pick(t, 1, side), pick(t, 1, side), pick(t, 1, 40)), 1);
    ((float *)x->data)[pick(t, 0, tensor_count(x) - 1)] = INFINITY;
    struct tensor *sizes = trial_input(t, 3, DT_I64, SHAPE(2), 0);
    for (int i = 0; i < 2; i++)
        ((int64_t *)sizes->data)[i] = pick(t, 1, 2 * side);
    trial_make_constant(sizes);
    trial_ints(t, "axes", (int64_t[]){1, 2}, 2);
    trial_string(t, "mode", "linear");
    trial_string(t, "coordinate_transformation_mode", PICK_FROM(t, transforms));
    trial_infer(t, c->op);
}

static void recurrence(struct trial *t, const struct kernel_case *c)
{
    static const char *const directions[] = {"forward", "reverse", "bidirectional"};
    const int64_t direction = pick(t, 0, 2);
    const int64_t ways = direction == 2 ? 2 : 1;
    const int64_t hidden = pick(t, 1, t->large ? 90 : 35);
    const int64_t gates = hidden * (c->op == &op_lstm ? 4 : c->op == &op_gru ? 3 : 1);
    const int64_t inputs = pick(t, 1, 21);
    trial_input(t, 0, DT_F32, SHAPE(pick(t, 1, 5), pick(t, 1, 8), inputs), 1);
    /* Small weights, so that a step does not magnify the rounding of the one before. */
    maybe_constant(t, trial_input(t, 1, DT_F32, SHAPE(ways, gates, inputs), 2.0 / (double)inputs));
    maybe_constant(t, trial_input(t, 2, DT_F32, SHAPE(ways, gates, hidden), 1.0 / (double)hidden));
    if (one_in(t, 2))
        trial_input(t, 3, DT_F32, SHAPE(ways, 2 * gates), 1);
    trial_int(t, "hidden_size", hidden);
    trial_string(t, "direction", directions[direction]);
    if (c->op == &op_gru)
        trial_int(t, "linear_before_reset", one_in(t, 2));
    trial_infer(t, c->op);
}

static void attention(struct trial *t, const struct kernel_case *c)
{
    const int64_t batch = pick(t, 1, 2);
    const int64_t key_heads = pick(t, 1, 2);
    const int64_t queries = pick(t, 1, t->large ? 90 : 15);
    const int64_t keys = pick(t, 1, t->large ? 90 : 37);
    const int64_t depth = pick(t, 1, 35);
    const int64_t heads = key_heads * pick(t, 1, 2);
    trial_input(t, 0, DT_F32, SHAPE(batch, heads, queries, depth), 1);
    trial_input(t, 1, DT_F32, SHAPE(batch, key_heads, keys, depth), 1);
    trial_input(t, 2, DT_F32, SHAPE(batch, key_heads, keys, pick(t, 1, 35)), 1);
    if (one_in(t, 2))
        trial_input(t, 3, one_in(t, 2) ? DT_BOOL : DT_F32, SHAPE(queries, keys), 1);
    trial_int(t, "is_causal", one_in(t, 3));
    if (one_in(t, 4))
        trial_int(t, "left_window_size", pick(t, 0, 9));
    if (one_in(t, 6))
        trial_int(t, "right_window_size", pick(t, 0, 9));
    if (one_in(t, 4))
        trial_float(t, "softcap", 2);
    if (one_in(t, 4)) {
        const struct tensor *lengths =
            trial_input(t, ATTENTION_VALID_KEYS, DT_I64, SHAPE(batch), 1);
        for (int64_t row = 0; row < batch; row++)
            ((int64_t *)lengths->data)[row] = pick(t, 0, keys);
    }
    if (one_in(t, 4))
        trial_input(t, ATTENTION_SINKS, DT_F32, SHAPE(heads), 1);
    trial_infer(t, c->op);
}

/* An operand whose heads lie outside or inside its rows, or whose rows adjoin. */
static struct strided add_heads(struct trial *t, int input, const struct attention_form *form,
                                int64_t rows, int64_t columns)
{
    const int64_t skipped = input == FUSED_Y ? 0 : pick(t, 0, 2);
    const int64_t whole = form->heads * rows * columns;
    if (input != FUSED_Y)
        trial_input(t, input, DT_F32, SHAPE(skipped + form->batch * whole), 1);
    if (input == FUSED_K && one_in(t, 3))
        return (struct strided){skipped, {whole, rows * columns, 1, rows}};
    if (one_in(t, 2))
        return (struct strided){skipped, {whole, rows * columns, columns, 1}};
    return (struct strided){skipped, {whole, columns, form->heads * columns, 1}};
}

static void add_mask(struct trial *t, int input, enum dtype type, struct attention_form *form)
{
    const struct shape shape = SHAPE(one_in(t, 2) ? form->batch : 1, one_in(t, 2) ? form->heads : 1,
                                     one_in(t, 2) ? form->queries : 1, form->keys);
    const struct tensor *mask = trial_input(t, input, type, shape, 1);
    for (int64_t i = 0; type == DT_BOOL && i < tensor_count(mask); i++)
        ((uint8_t *)mask->data)[i] = one_in(t, 2);
    form->strides[input] = strided_broadcast(&shape);
}

static void fused_attention(struct trial *t, const struct kernel_case *c)
{
    struct attention_form form = {.batch = pick(t, 1, 2), .scale = 0.3F};
    form.heads = pick(t, 1, 3);
    form.queries = pick(t, 1, t->large ? 70 : 15);
    form.keys = pick(t, 1, t->large ? 300 : one_in(t, 3) ? 3 : 37);
    form.size = pick(t, 1, 35);
    form.value_size = pick(t, 1, 35);
    form.fill = one_in(t, 2) ? -INFINITY : -2;
    form.masked_if = one_in(t, 2);
    form.nan_to_zero = one_in(t, 2);
    form.strides[FUSED_Q] = add_heads(t, FUSED_Q, &form, form.queries, form.size);
    form.strides[FUSED_K] = add_heads(t, FUSED_K, &form, form.keys, form.size);
    form.strides[FUSED_V] = add_heads(t, FUSED_V, &form, form.keys, form.value_size);
    form.strides[FUSED_Y] = add_heads(t, FUSED_Y, &form, form.queries, form.value_size);
    if (one_in(t, 2))
        add_mask(t, FUSED_MASK, DT_BOOL, &form);
    if (one_in(t, 2))
        add_mask(t, FUSED_BIAS, DT_F32, &form);
    struct attention_attrs *written = trial_buffer(t, sizeof *written);
    attention_form_write(&form, &SHAPE(form.batch, form.heads * form.queries * form.value_size),
                         written);
    t->node.attrs = written->attrs;
    t->node.attr_count = FUSED_ATTRS;
    trial_infer(t, c->op);
}

/* The last five give values within +-1, after some ten roundings and an approximated function. */
/* Long runs, single channels, or both, from up to three inputs. */
static void map_channels(struct trial *t, const struct kernel_case *c)
{
    static const enum dtype types[] = {DT_F32, DT_F32, DT_F32, DT_I8, DT_F16};
    const enum dtype type = PICK_FROM(t, types);
    const int inputs = (int)pick(t, 1, 3);
    int64_t shape[] = {t->large ? pick(t, 2000, 3000) : pick(t, 1, 40), 0};
    for (int i = 0; i < inputs; i++)
        trial_input(t, i, type, SHAPE(shape[0], pick(t, MAP_LEAST_CHANNELS, 90)), 100);
    const int64_t longest = one_in(t, 2) ? 90 : pick(t, 1, 3);
    const int64_t least = pick(t, MAP_LEAST_CHANNELS, 100);
    int64_t runs[3 * 100];
    size_t count = 0;
    for (; shape[1] < least; count += 3) {
        runs[count] = pick(t, 0, inputs - 1);
        const int64_t width = t->in[runs[count]]->shape.dims[1];
        runs[count + 2] = pick(t, 1, MIN(width, longest));
        runs[count + 1] = pick(t, 0, width - runs[count + 2]);
        shape[1] += runs[count + 2];
    }
    trial_ints(t, "runs", runs, count);
    trial_ints(t, "shape", shape, COUNT_OF(shape));
    const bool scales = type == DT_F32 && one_in(t, 2);
    if (scales) {
        trial_input(t, inputs, DT_F32, SHAPE(shape[1]), 1);
        trial_int(t, "scale", inputs);
    }
    trial_infer(t, c->op);
    if (!scales)
        return;
    t->node.epilogue = (struct epilogue){.clamps = one_in(t, 2), .low = -1, .high = 30};
    if (one_in(t, 2)) {
        t->node.epilogue.bias = inputs + 1;
        trial_input(t, inputs + 1, DT_F32, SHAPE(shape[1]), 1);
    }
}

static void quantize_rows(struct trial *t, const struct kernel_case *c)
{
    static const double ranges[] = {0, 1e-37, 1, 3, 1e30};
    static const double outliers[] = {NAN, -INFINITY, 127, -254};
    const struct shape shape =
        SHAPE(pick(t, 1, 3), pick(t, 1, t->large ? 400 : 9), pick(t, 1, 200));
    const struct tensor *x = trial_input(t, 0, DT_F32, shape, PICK_FROM(t, ranges));
    if (one_in(t, 2))
        tensor_set(x, pick(t, 0, tensor_count(x) - 1), PICK_FROM(t, outliers));
    t->node.output_count = ROW_OUTPUTS;
    trial_infer(t, c->op);
}

/* As --precision int8 makes it of a MatMul. */
static void row_scaled_product(struct trial *t, const struct kernel_case *c)
{
    const int64_t matrices = pick(t, 1, 3), rows = pick(t, 1, t->large ? 150 : 20);
    const int64_t depth = pick(t, 1, 130), columns = pick(t, 1, 140);
    trial_input(t, INTEGER_INPUT, DT_U8, SHAPE(matrices, rows, depth), UINT8_MAX);
    trial_make_constant(trial_input(t, INTEGER_WEIGHTS, DT_I8, SHAPE(depth, columns), INT8_MAX));
    trial_input(t, INTEGER_INPUT_ZERO, DT_U8, SHAPE(matrices, rows, 1), UINT8_MAX);
    trial_make_constant(trial_input(t, INTEGER_SCALE, DT_F32, SHAPE(columns), 0.01));
    trial_input(t, INTEGER_ROW_SCALE, DT_F32, SHAPE(matrices, rows, 1), 0.01);
    trial_infer(t, c->op);
    if (one_in(t, 2))
        trial_input(t, t->node.epilogue.bias = INTEGER_ROW_SCALE + 1, DT_F32, SHAPE(columns), 1);
}

const struct kernel_case composite_cases[] = {
    {"3-d conv", convolution, &op_conv, 24},
    {"conv transpose", convolution, &op_conv_transpose, 48},
    {"lstm", recurrence, &op_lstm, 24, {.absolute = 1e-6}},
    {"gru", recurrence, &op_gru, 24, {.absolute = 1e-6}},
    {"rnn", recurrence, &op_rnn, 16, {.absolute = 1e-6}},
    {"attention", attention, &op_attention, 96, {.absolute = 1e-6}},
    {"fused attention", fused_attention, &op_fused_attention, 64, {.absolute = 1e-6}},
    {"3-d max pool", volume_pool, &op_max_pool, 16},
    {"3-d average pool", volume_pool, &op_average_pool, 16},
    /* Values of up to 3, after a few roundings; and of up to 1, after six. */
    {"group norm", group_norm, &op_group_normalization, 24, {.absolute = 2e-6}},
    {"instance norm", group_norm, &op_instance_normalization, 16, {.absolute = 2e-6}},
    {"bilinear resize", bilinear, &op_resize, 40, {.absolute = 4e-7}},
    {"map channels", map_channels, &op_map_channels, 48},
    {"quantize rows", quantize_rows, &op_quantize_rows, 48},
    {"row scaled", row_scaled_product, &op_scaled_matmul_integer, 32},
    {0},
};

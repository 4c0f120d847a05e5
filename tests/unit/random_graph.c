#include "unit/random_graph.h"

#include <math.h>

#include "ops/op.h"
#include "ops/tensor/codec.h"

enum { MAX_STEPS = 14 };

/* A tensor [batch, channels, height, width] of the graph. */
struct image {
    struct slot *slot;
    int channels, height, width;
};

struct maker {
    struct random *random;
    struct graph *graph;
    struct image images[MAX_STEPS + 1];
    int count;
};

static int pick(struct maker *maker, int low, int high)
{
    return random_int(maker->random, low, high);
}

static struct slot *floats(struct maker *maker, struct shape shape, float low, float high)
{
    struct slot *slot = add_constant(maker->graph, random_tensor(maker->random, shape, low, high));
    return pick(maker, 0, 7) ? slot : add_layer(maker->graph, &op_abs, IN(slot), NULL);
}

static struct image through(struct maker *maker, struct image x, const struct op *op,
                            struct slot *const *inputs, const struct attr *attrs)
{
    x.slot = add_layer(maker->graph, op, inputs, attrs);
    return x;
}

static struct image convolve_to(struct maker *maker, struct image x, int outputs, int side,
                                int group)
{
    int inputs = x.channels / group;
    int pad = side / 2;
    float bound = sqrtf(3.0F / (float)(inputs * side * side));
    struct slot *weights = floats(maker, SHAPE(outputs, inputs, side, side), -bound, bound);
    struct slot *bias = pick(maker, 0, 1) ? floats(maker, SHAPE(outputs), -1, 1) : NULL;
    x.channels = outputs;
    return through(maker, x, &op_conv, IN(x.slot, weights, bias),
                   WITH(INTS("pads", pad, pad, pad, pad), INT("group", group)));
}

static struct image convolve(struct maker *maker, struct image x)
{
    bool depthwise = pick(maker, 0, 3) == 0;
    int outputs = depthwise || pick(maker, 0, 1) ? x.channels : pick(maker, 1, 20);
    return convolve_to(maker, x, outputs, 2 * pick(maker, 0, 1) + 1, depthwise ? x.channels : 1);
}

static struct image pad_and_convolve(struct maker *maker, struct image x)
{
    int64_t pads[8] = {[2] = pick(maker, 0, 1), [7] = pick(maker, 0, 2)};
    struct slot *amounts = add_ints(maker->graph, pads, 8);
    struct slot *fill = pick(maker, 0, 3) ? NULL : floats(maker, (struct shape){0}, 1, 2);
    x.height += (int)pads[2];
    x.width += (int)pads[7];
    return convolve(maker, through(maker, x, &op_pad, IN(x.slot, amounts, fill), NULL));
}

static struct image normalise(struct maker *maker, struct image x)
{
    struct slot *vectors[4];
    for (int i = 0; i < 4; i++)
        vectors[i] = floats(maker, SHAPE(x.channels), 0.5F, 1.5F);
    return through(maker, x, &op_batch_normalization,
                   IN(x.slot, vectors[0], vectors[1], vectors[2], vectors[3]), NULL);
}

static struct image activate(struct maker *maker, struct image x)
{
    static const struct op *const ops[] = {&op_relu, &op_relu, &op_sigmoid, &op_identity, &op_clip};
    const struct op *op = ops[pick(maker, 0, COUNT_OF(ops) - 1)];
    if (op != &op_clip)
        return through(maker, x, op, IN(x.slot), NULL);
    struct slot *low = floats(maker, (struct shape){0}, -1, 0);
    struct slot *high = floats(maker, (struct shape){0}, 1, 2);
    return through(maker, x, op, IN(x.slot, low, high), NULL);
}

/* An inverted residual block, whose shortcut may be widened with channels of zeros at either end.
 */
static struct image invert_residual(struct maker *maker, struct image x)
{
    struct image y = x;
    if (pick(maker, 0, 2))
        y = activate(maker, convolve_to(maker, y, pick(maker, 2, 20), 1, 1));
    y = activate(maker, convolve_to(maker, y, y.channels, 2 * pick(maker, 1, 2) + 1, y.channels));
    int64_t pads[8] = {[1] = pick(maker, 0, 3) / 3, [5] = pick(maker, 0, 3)};
    y = convolve_to(maker, y, x.channels + (int)(pads[1] + pads[5]), 1, 1);
    if (y.channels > x.channels)
        x = through(maker, x, &op_pad, IN(x.slot, add_ints(maker->graph, pads, 8)), NULL);
    return through(maker, y, &op_add, IN(x.slot, y.slot), NULL);
}

static struct image with_constant(struct maker *maker, struct image x)
{
    const struct shape shapes[] = {SHAPE(x.channels, 1, 1), SHAPE(1, x.channels, 1, 1), SHAPE(1),
                                   SHAPE(x.width), SHAPE(x.channels, x.height, x.width)};
    struct slot *operand = floats(maker, shapes[pick(maker, 0, COUNT_OF(shapes) - 1)], -1, 1);
    const struct op *op = pick(maker, 0, 1) ? &op_add : &op_mul;
    return through(maker, x, op, pick(maker, 0, 1) ? IN(x.slot, operand) : IN(operand, x.slot),
                   NULL);
}

/* Adds or concatenates an earlier image of the same size, which may be x itself. */
static struct image join(struct maker *maker, struct image x)
{
    struct image other = maker->images[pick(maker, 0, maker->count - 1)];
    if (other.height != x.height || other.width != x.width)
        other = x;
    if (other.channels == x.channels && pick(maker, 0, 3))
        return through(maker, x, &op_add, IN(other.slot, x.slot), NULL);
    x.channels += other.channels;
    return through(maker, x, &op_concat, IN(x.slot, other.slot), WITH(INT("axis", -3)));
}

static struct image pool(struct maker *maker, struct image x)
{
    return through(maker, x, pick(maker, 0, 1) ? &op_max_pool : &op_average_pool, IN(x.slot),
                   WITH(INTS("kernel_shape", 2, 2), INTS("pads", 0, 0, 1, 1)));
}

static struct image squeeze_and_excite(struct maker *maker, struct image x)
{
    struct slot *axes = add_ints(maker->graph, (int64_t[]){-1, 2}, 2);
    struct slot *mean = add_layer(maker->graph, &op_reduce_mean, IN(x.slot, axes), NULL);
    struct slot *gate = add_layer(maker->graph, &op_sigmoid, IN(mean), NULL);
    return through(maker, x, &op_mul, IN(x.slot, gate), NULL);
}

/* A dense layer on each pixel, as exporters write it. */
static struct image mix_channels(struct maker *maker, struct image x)
{
    struct graph *graph = maker->graph;
    int outputs = pick(maker, 1, 20);
    float bound = sqrtf(3.0F / (float)x.channels);
    struct slot *slot = add_layer(graph, &op_transpose, IN(x.slot), WITH(INTS("perm", 0, 2, 3, 1)));
    struct slot *weights = floats(maker, SHAPE(x.channels, outputs), -bound, bound);
    slot = add_layer(graph, &op_matmul, IN(slot, weights), NULL);
    slot = add_layer(graph, &op_add, IN(floats(maker, SHAPE(outputs), -1, 1), slot), NULL);
    if (pick(maker, 0, 1))
        slot = add_layer(graph, pick(maker, 0, 1) ? &op_gelu : &op_tanh, IN(slot), NULL);
    else if (pick(maker, 0, 1))
        slot = add_layer(graph, &op_mul, IN(slot, floats(maker, SHAPE(outputs), -1, 1)), NULL);
    x.channels = outputs;
    return through(maker, x, &op_transpose, IN(slot), WITH(INTS("perm", 0, 3, 1, 2)));
}

/* Softmax along any axis of a flattened image; axis 0 ties the rows of a batch together. */
static struct image soften(struct maker *maker, struct image x)
{
    struct graph *graph = maker->graph;
    struct slot *shape = add_layer(graph, &op_shape, IN(x.slot), NULL);
    struct slot *slot = add_layer(graph, &op_flatten, IN(x.slot), NULL);
    slot = add_layer(graph, &op_softmax, IN(slot), WITH(INT("axis", pick(maker, 0, 1))));
    return through(maker, x, &op_reshape, IN(slot, shape), NULL);
}

static struct slot *scalar(struct maker *maker, enum dtype type, double value)
{
    struct tensor tensor = {.type = type};
    struct error err;
    ASSERT_OK(tensor_allocate(&tensor, &err), &err);
    tensor_set(&tensor, 0, value);
    return add_constant(maker->graph, tensor);
}

static struct slot *number(struct maker *maker, double value)
{
    return scalar(maker, DT_F32, value);
}

/* With its operands in either order. */
static struct slot *commute(struct maker *maker, const struct op *op, struct slot *a,
                            struct slot *b)
{
    return add_layer(maker->graph, op, pick(maker, 0, 1) ? IN(a, b) : IN(b, a), NULL);
}

static struct slot *reshape(struct maker *maker, struct slot *x, struct shape shape)
{
    return add_layer(maker->graph, &op_reshape,
                     IN(x, add_ints(maker->graph, shape.dims, shape.rank)), NULL);
}

/* GELU or Swish in arithmetic. Now and then a constant is wrong, so that it is neither. */
static struct image spell_activation(struct maker *maker, struct image x)
{
    struct slot *scaled =
        commute(maker, &op_mul, x.slot, number(maker, pick(maker, 0, 4) ? M_SQRT1_2 : 0.7));
    struct slot *gate =
        add_layer(maker->graph, pick(maker, 0, 2) ? &op_erf : &op_sigmoid, IN(scaled), NULL);
    if (gate->layer->node.op == &op_erf)
        gate = commute(maker, &op_mul, commute(maker, &op_add, gate, number(maker, 1)),
                       number(maker, 0.5));
    x.slot = commute(maker, &op_mul, x.slot, gate);
    return x;
}

/* Layer or RMS normalisation in arithmetic, over the last axis, the last two, or an inner one. */
static struct image spell_norm(struct maker *maker, struct image x)
{
    struct graph *graph = maker->graph;
    const int64_t choices[] = {-1, 2, 1};
    struct slot *axes = add_ints(graph, choices + pick(maker, 0, 4) / 4, pick(maker, 1, 2));
    struct slot *slot = x.slot;
    if (pick(maker, 0, 2))
        slot = add_layer(graph, &op_sub,
                         IN(slot, add_layer(graph, &op_reduce_mean, IN(slot, axes), NULL)), NULL);
    struct slot *spread = add_layer(graph, &op_pow, IN(slot, number(maker, 2)), NULL);
    spread = add_layer(graph, &op_reduce_mean, IN(spread, axes), NULL);
    spread =
        add_layer(graph, &op_sqrt, IN(commute(maker, &op_add, spread, number(maker, 0.5))), NULL);
    slot = add_layer(graph, &op_div, IN(slot, spread), NULL);
    if (pick(maker, 0, 2))
        slot = commute(maker, &op_mul, slot, floats(maker, SHAPE(x.width), -1, 1));
    x.slot = pick(maker, 0, 1) ? commute(maker, &op_add, slot, floats(maker, SHAPE(x.width), -1, 1))
                               : slot;
    return x;
}

/* Group normalisation as PyTorch exports it, or with the rows of the image in place of groups. */
static struct image spell_group_norm(struct maker *maker, struct image x)
{
    const int groups = pick(maker, 0, 3) ? 1 + (x.channels % 2 == 0) : x.height;
    struct slot *slot = reshape(maker, x.slot, SHAPE(0, groups, -1));
    slot = add_layer(
        maker->graph, &op_instance_normalization,
        IN(slot, floats(maker, SHAPE(groups), 0.5F, 1), floats(maker, SHAPE(groups), -1, 1)),
        WITH({"epsilon", ATTR_FLOAT, .f = 0.5F}));
    x.slot = reshape(maker, slot, SHAPE(0, x.channels, x.height, x.width));
    return with_constant(maker, with_constant(maker, x));
}

/* Takes a part of the image, or stretches it. */
static struct image reframe(struct maker *maker, struct image x)
{
    struct graph *graph = maker->graph;
    if (x.channels > 1 && pick(maker, 0, 1)) {
        x.channels--;
        return through(maker, x, &op_slice,
                       IN(x.slot, add_ints(graph, (int64_t[]){0, 1}, 2),
                          add_ints(graph, (int64_t[]){INT64_MAX, INT64_MAX}, 2),
                          add_ints(graph, (int64_t[]){-1, 1}, 2)),
                       NULL);
    }
    x.height = pick(maker, 1, 7);
    x.width = pick(maker, 1, 7);
    return through(maker, x, &op_resize,
                   IN(x.slot, floats(maker, SHAPE(0), 0, 1), floats(maker, SHAPE(0), 0, 1),
                      add_ints(graph, (int64_t[]){x.height, x.width}, 2)),
                   WITH(INTS("axes", 2, 3), {"mode", ATTR_STRING, .s = "linear"}));
}

/* Channels are tokens, and the rows of the image are heads. */
static struct image spell_attention(struct maker *maker, struct image x)
{
    struct graph *graph = maker->graph;
    struct slot *bounded = add_layer(graph, &op_sigmoid, IN(x.slot), NULL);
    struct slot *heads =
        add_layer(graph, &op_transpose, IN(bounded), WITH(INTS("perm", 0, 2, 1, 3)));
    struct slot *keys =
        add_layer(graph, &op_transpose, IN(bounded), WITH(INTS("perm", 0, 2, 3, 1)));
    struct slot *slot = add_layer(graph, &op_matmul, IN(heads, keys), NULL);
    slot = commute(maker, &op_mul, slot, number(maker, 0.4));
    for (int masks = pick(maker, 0, 2); masks > 0; masks--)
        slot = commute(maker, &op_add, slot, floats(maker, SHAPE(x.height, 1, x.channels), -1, 1));
    slot = add_layer(graph, &op_softmax, IN(slot), WITH(INT("axis", pick(maker, 0, 4) ? 3 : 2)));
    const struct attr equation = {"equation", ATTR_STRING, .s = "bhqk,bkhd->bqhd"};
    if (pick(maker, 0, 2) == 0)
        return through(maker, x, &op_einsum, IN(slot, bounded), WITH(equation));
    slot = add_layer(graph, &op_matmul, IN(slot, heads), NULL);
    return through(maker, x, &op_transpose, IN(slot), WITH(INTS("perm", 0, 2, 1, 3)));
}

/* Widens the image until its channels fill vectors, shuffles them, and takes most of them. */
static struct image shuffle_channels(struct maker *maker, struct image x)
{
    struct graph *graph = maker->graph;
    const int groups = pick(maker, 2, 3);
    struct slot *wide = convolve_to(maker, x, 18, 1, 1).slot;
    struct slot *slot =
        add_layer(graph, &op_concat, IN(wide, add_layer(graph, &op_relu, IN(wide), NULL)),
                  WITH(INT("axis", 1)));
    slot = reshape(maker, slot, SHAPE(0, groups, -1, x.height, x.width));
    slot = add_layer(graph, &op_transpose, IN(slot), WITH(INTS("perm", 0, 2, 1, 3, 4)));
    slot = reshape(maker, slot, SHAPE(0, -1, x.height, x.width));
    x.channels = pick(maker, 15, 20);
    const int64_t bounds[] = {3, 3 + x.channels, 1};
    return through(maker, x, &op_slice,
                   IN(slot, add_ints(graph, bounds, 1), add_ints(graph, bounds + 1, 1),
                      add_ints(graph, bounds + 2, 1)),
                   NULL);
}

/* A pointwise convolution of many channels, next to a change of the image's size. */
static struct image rescale_wide(struct maker *maker, struct image x)
{
    struct graph *graph = maker->graph;
    struct image wide = convolve_to(maker, x, 40, 1, 1);
    if (x.height > 3 && x.width > 3) {
        x = convolve_to(maker, wide, pick(maker, 1, 9), 1, 1);
        x.height /= 2;
        x.width /= 2;
        return through(maker, x, &op_average_pool, IN(x.slot),
                       WITH(INTS("kernel_shape", 2, 2), INTS("strides", 2, 2)));
    }
    wide.height *= 2;
    wide.width *= 2;
    wide = through(maker, wide, &op_resize,
                   IN(wide.slot, floats(maker, SHAPE(0), 0, 1), floats(maker, SHAPE(0), 0, 1),
                      add_ints(graph, (int64_t[]){40, wide.height, wide.width}, 3)),
                   WITH(INTS("axes", 1, 2, 3), {"mode", ATTR_STRING, .s = "linear"}));
    return convolve_to(maker, wide, pick(maker, 1, 9), 1, 1);
}

/* Reads one channel of many. */
static struct image pick_channel(struct maker *maker, struct image x)
{
    x = activate(maker, with_constant(maker, convolve_to(maker, x, 48, 1, 1)));
    x.channels = 1;
    return through(maker, x, &op_gather, IN(x.slot, add_ints(maker->graph, (int64_t[]){-2}, 1)),
                   WITH(INT("axis", 1)));
}

/* Pixels as one row, by way of a Slice that may take them all in order. */
static struct image unroll(struct maker *maker, struct image x)
{
    struct graph *graph = maker->graph;
    const int64_t step = pick(maker, 0, 2) ? 1 : -1;
    const int64_t bounds[] = {step > 0 ? 0 : -1, step * 1000, 2, step};
    struct slot *row = reshape(maker, x.slot, SHAPE(0, 0, -1));
    row = add_layer(graph, &op_slice,
                    IN(row, add_ints(graph, bounds, 1), add_ints(graph, bounds + 1, 1),
                       add_ints(graph, bounds + 2, 1), add_ints(graph, bounds + 3, 1)),
                    NULL);
    x.slot = reshape(maker, row, SHAPE(0, 0, x.height, x.width));
    return x;
}

/* Gives each row of pixels the row of a table that a number names, by a one-hot product. It must
 * come first, as a last bit could change the number. */
static struct image look_up(struct maker *maker, struct image x)
{
    struct graph *graph = maker->graph;
    struct slot *slot =
        add_layer(graph, &op_reduce_max, IN(x.slot, add_ints(graph, (int64_t[]){3}, 1)), NULL);
    slot = add_layer(graph, &op_cast, IN(slot), WITH(INT("to", DT_I64)));
    slot = commute(maker, &op_equal, slot,
                   add_ints(graph, (int64_t[]){0, pick(maker, 0, 3) ? 1 : -1}, 2));
    slot = add_layer(graph, &op_cast, IN(slot), WITH(INT("to", DT_F32)));
    return through(maker, x, &op_matmul, IN(slot, floats(maker, SHAPE(2, x.width), -1, 1)), NULL);
}

/* A residual dense layer along the width, flattened for Gemm. Some have weights of 4 bits. */
static struct image mix_columns(struct maker *maker, struct image x)
{
    struct slot *weights = floats(maker, SHAPE(x.width, x.width), -0.5F, 0.5F);
    if (x.width % 2) {
        struct slot *step = number(maker, 0x1p-4), *zero = scalar(maker, DT_I4, 0);
        weights = add_layer(maker->graph, &op_quantize_linear, IN(weights, step, zero), NULL);
        weights = add_layer(maker->graph, &op_dequantize_linear, IN(weights, step), NULL);
    }
    struct slot *slot = reshape(maker, x.slot, SHAPE(-1, x.width));
    slot = add_layer(maker->graph, &op_gemm, IN(slot, weights), NULL);
    slot = reshape(maker, slot, SHAPE(-1, x.channels, x.height, x.width));
    x.slot = pick(maker, 0, 1) ? commute(maker, &op_add, slot, x.slot)
                               : add_layer(maker->graph, &op_relu, IN(slot), NULL);
    return x;
}

/* Scales are powers of two, so that floats are exact and every form of the graph rounds alike. */
static struct slot *quantise(struct maker *maker, struct slot *x, enum dtype type, int finest)
{
    struct slot *scale = scalar(maker, DT_F32, ldexp(1, pick(maker, finest, finest + 1)));
    struct slot *zero = scalar(maker, type, type == DT_I32 ? 0 : pick(maker, 0, 2) * 60);
    x = add_layer(maker->graph, &op_quantize_linear, IN(x, scale, zero), NULL);
    return add_layer(maker->graph, &op_dequantize_linear, IN(x, scale, zero), NULL);
}

static struct image round_off(struct maker *maker, struct image x)
{
    x.slot = quantise(maker, x.slot, pick(maker, 0, 1) ? DT_U8 : DT_I8, -4);
    return x;
}

static struct image convolve_quantised(struct maker *maker, struct image x)
{
    int outputs = pick(maker, 1, 9);
    struct slot *weights = floats(maker, SHAPE(outputs, x.channels, 3, 3), -0.3F, 0.3F);
    weights = quantise(maker, weights, DT_I8, -5);
    struct slot *bias = quantise(maker, floats(maker, SHAPE(outputs), -1, 1), DT_I32, -7);
    x.channels = outputs;
    x = through(maker, x, &op_conv, IN(x.slot, weights, bias), WITH(INTS("pads", 1, 1, 1, 1)));
    return pick(maker, 0, 1) ? through(maker, x, &op_relu, IN(x.slot), NULL) : x;
}

/* It must come first: after inexact layers, a last bit could tip a value to the next step. */
static struct image quantised_stem(struct maker *maker, struct image x)
{
    x = round_off(maker, x);
    struct image y = round_off(maker, convolve_quantised(maker, x));
    y.channels += x.channels;
    y = round_off(maker, through(maker, y, &op_concat, IN(x.slot, y.slot), WITH(INT("axis", 1))));
    y = round_off(maker, through(maker, y, &op_add, IN(y.slot, y.slot), NULL));
    if (pick(maker, 0, 1))
        return y;
    /* Layers that make a table, one without an integer kernel, a guard, and a bias in floats. */
    struct image z = round_off(maker, through(maker, y, &op_abs, IN(y.slot), NULL));
    z = round_off(maker, through(maker, y, &op_mul, IN(y.slot, z.slot), NULL));
    z = round_off(maker, through(maker, z, &op_max_pool, IN(z.slot),
                                 WITH(INTS("kernel_shape", 2, 2), INTS("pads", 0, 0, 1, 1))));
    z = round_off(maker, through(maker, y, &op_max, IN(y.slot, z.slot), NULL));
    struct slot *is_nan = add_layer(maker->graph, &op_is_nan, IN(z.slot), NULL);
    z = through(maker, z, &op_where, IN(is_nan, number(maker, 0), z.slot), NULL);
    return with_constant(maker, round_off(maker, z));
}

/* A dense layer along the width, as a dynamic quantiser writes it. It too must come first. */
static struct image dynamic_stem(struct maker *maker, struct image x)
{
    struct graph *graph = maker->graph;
    struct slot *step = scalar(maker, DT_F32, 0x1p-5);
    struct slot *zero = scalar(maker, DT_U8, 120);
    struct slot *weights = floats(maker, SHAPE(x.width, x.width), -2, 2);
    struct slot *scale = floats(maker, SHAPE(pick(maker, 0, 1) ? x.width : 1), 1e-4F, 2e-4F);
    weights = add_layer(graph, &op_quantize_linear, IN(weights, step, zero), NULL);
    struct slot *slot = add_layer(graph, &op_quantize_linear, IN(x.slot, step, zero), NULL);
    slot = add_layer(graph, &op_matmul_integer, IN(slot, weights, zero, zero), NULL);
    slot = add_layer(graph, &op_cast, IN(slot), WITH(INT("to", DT_F32)));
    slot = commute(maker, &op_mul, slot, scale);
    slot = commute(maker, &op_add, slot, floats(maker, SHAPE(x.width), -1, 1));
    x.slot = pick(maker, 0, 1) ? commute(maker, &op_add, slot, x.slot) : slot;
    return x;
}

/* Counts the digits in each image's values, rounded to integers. It too must come first. */
static struct image text_stem(struct maker *maker, struct image x)
{
    static const char *const pool[] = {"0", "1", "1", "0"};
    struct graph *graph = maker->graph;
    struct slot *slot = reshape(maker, x.slot, SHAPE(-1, (int64_t)x.channels * x.height * x.width));
    slot = add_layer(graph, &op_cast, IN(slot), WITH(INT("to", DT_I64)));
    slot = add_layer(graph, &op_cast, IN(slot), WITH(INT("to", DT_STRING)));
    slot = add_layer(graph, &op_tokenizer, IN(slot),
                     WITH(INT("mark", 0), INT("mincharnum", 1), {"pad_value", ATTR_STRING, .s = ""},
                          {"tokenexp", ATTR_STRING, .s = "\\d+"}));
    slot = add_layer(graph, &op_flatten, IN(slot), NULL);
    slot = add_layer(graph, &op_tf_idf_vectorizer, IN(slot),
                     WITH(INT("min_gram_length", 1), INT("max_gram_length", 2),
                          INT("max_skip_count", 0), {"mode", ATTR_STRING, .s = "TF"},
                          INTS("ngram_counts", 0, 2), INTS("ngram_indexes", 0, 1, 2),
                          {"pool_strings", ATTR_STRINGS, COUNT_OF(pool), .strings = pool}));
    slot = commute(maker, &op_mul, slot, number(maker, 0.125));
    return (struct image){reshape(maker, slot, SHAPE(-1, 3, 1, 1)), 3, 1, 1};
}

static struct slot *mean_of(struct maker *maker, struct image x)
{
    struct slot *axes = add_ints(maker->graph, (int64_t[]){2, 3}, 2);
    return add_layer(maker->graph, &op_reduce_mean, IN(x.slot, axes),
                     WITH(INT("keepdims", pick(maker, 0, 1))));
}

/* A loop that multiplies by weights from outside it. It comes last, so that the layers before it
 * are in the first segment, which reports describe. */
static struct slot *repeat(struct maker *maker, struct image x)
{
    const float bound = 1 / (float)x.width;
    struct slot *weights = floats(maker, SHAPE(x.width, x.width), -bound, bound);
    struct graph *body = new_body();
    struct slot *carried = add_input_like(body, x.slot), *captured = add_input_like(body, weights);
    add_output(body, add_layer(body, &op_matmul, IN(carried, captured), NULL));
    return add_loop(maker->graph, pick(maker, 0, 3), body, IN(x.slot, weights));
}

struct graph *random_graph(struct random *random, struct shape *image)
{
    static struct image (*const steps[])(struct maker *, struct image) = {
        convolve,
        convolve,
        convolve,
        pad_and_convolve,
        invert_residual,
        normalise,
        normalise,
        activate,
        activate,
        with_constant,
        with_constant,
        join,
        join,
        pool,
        squeeze_and_excite,
        mix_channels,
        soften,
        spell_activation,
        spell_norm,
        spell_group_norm,
        reframe,
        spell_attention,
        mix_columns,
        unroll,
        shuffle_channels,
        rescale_wide,
        pick_channel,
    };
    struct maker maker = {.random = random, .graph = new_graph(), .count = 1};
    struct image *x = maker.images;
    x->channels = pick(&maker, 1, 10);
    x->height = pick(&maker, 1, 6);
    x->width = pick(&maker, 1, 6);
    x->slot = add_input(maker.graph, "x", SHAPE(FREE_DIM, x->channels, x->height, x->width));
    *image = SHAPE(1, x->channels, x->height, x->width);
    if (pick(&maker, 0, 4) == 0)
        *x = quantised_stem(&maker, *x);
    else if (pick(&maker, 0, 5) == 0)
        *x = look_up(&maker, *x);
    else if (pick(&maker, 0, 7) == 0)
        *x = dynamic_stem(&maker, *x);
    else if (x->height == 1 && x->width > 4)
        *x = text_stem(&maker, *x);

    for (int left = pick(&maker, 2, MAX_STEPS); left > 0; left--) {
        int source = pick(&maker, 0, 5) ? maker.count - 1 : pick(&maker, 0, maker.count - 1);
        maker.images[maker.count] =
            steps[pick(&maker, 0, COUNT_OF(steps) - 1)](&maker, maker.images[source]);
        maker.count++;
    }
    struct image last = maker.images[maker.count - 1];
    add_output(maker.graph, pick(&maker, 0, 2) ? last.slot : mean_of(&maker, last));
    for (int more = pick(&maker, 0, MAX_RANDOM_OUTPUTS - 2); more > 0; more--)
        add_output(maker.graph, maker.images[pick(&maker, 0, maker.count - 1)].slot);
    if (maker.graph->output_count < MAX_RANDOM_OUTPUTS && pick(&maker, 0, 9) == 0)
        add_output(maker.graph, repeat(&maker, last));
    return maker.graph;
}

#include "runtime/passes/int8/weights.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "base/checkpoint.h"

enum {
    WEIGHTS = 1,
    /* The ends of a longer window are not alike, and balancing takes time quadratic in the taps. */
    MOST_BALANCED_TAPS = 256,
};

/* Training leaves some filters all but zero. In steps of their own size their biases would not fit
 * 32 bits, so a filter's range is at least this share of the layer's. */
#define LEAST_FILTER_SHARE 0x1p-12F

struct int8_weight {
    struct tensor tensor;
    struct int8_weight *next;
};

/* The source is [outer][channels][inner]. */
struct weight_layout {
    size_t outer, channels, inner;
    int axis;        /* of the channels, in the result */
    bool transposes; /* a [channels][inner] matrix, to [inner][channels] */
    float least_share;
    size_t taps; /* of a convolution's window; 0 for a matrix product */
};

static struct weight_layout layout_of(const struct node *n)
{
    const struct shape *shape = &n->in[WEIGHTS]->shape;
    const bool convolves = n->op == &op_conv || n->op == &op_conv_transpose;
    const bool transposes = attr_int(n, "transB", 0) != 0;
    const int axis = n->op == &op_conv || transposes ? 0 : 1;
    return (struct weight_layout){
        .outer = shape_span(shape, 0, axis),
        .channels = shape->dims[axis],
        .inner = shape_span(shape, axis + 1, shape->rank),
        .axis = transposes ? 1 : axis,
        .transposes = transposes,
        .taps = convolves ? shape_span(shape, 2, shape->rank) : 0,
        .least_share = convolves ? LEAST_FILTER_SHARE : 0,
    };
}

/* Fills zeroed `scales`. False if a weight is not finite. */
static bool find_scales(const struct weight_layout *layout, const float *source, float *scales)
{
    bool is_finite = true;
    for (size_t outer = 0; outer < layout->outer; outer++) {
        for (size_t channel = 0; channel < layout->channels; channel++) {
            float peak = scales[channel];
            for (size_t i = 0; i < layout->inner; i++) {
                const float magnitude = fabsf(*source++);
                is_finite &= magnitude <= FLT_MAX;
                peak = MAX(peak, magnitude);
            }
            scales[channel] = peak;
        }
    }
    float highest = 0;
    for (size_t channel = 0; channel < layout->channels; channel++)
        highest = MAX(highest, scales[channel]);
    for (size_t channel = 0; channel < layout->channels; channel++) {
        const float peak = MAX(scales[channel], highest * layout->least_share);
        scales[channel] = MAX(peak / INT8_MAX, FLT_MIN);
    }
    return is_finite;
}

static void round_weights(const struct weight_layout *layout, const float *source,
                          const float *scales, int8_t *stored)
{
    const float rounder = 0x1.8p23F; /* floats of this size are integers */
    const size_t inner = layout->inner, channels = layout->channels;
    const size_t channel_step = layout->transposes ? 1 : inner;
    const size_t inner_step = layout->transposes ? channels : 1;
    for (size_t outer = 0, count = layout->outer; outer < count;
         outer++, stored += channels * inner)
        for (size_t channel = 0; channel < channels; channel++)
            for (size_t i = 0; i < inner; i++)
                stored[channel * channel_step + i * inner_step] =
                    (int8_t)(*source++ / scales[channel] + rounder - rounder);
}

/* Rounds some weights the other way, those that were nearest to a tie, until their errors add up to
 * at most half a step. */
static void cancel_errors(const float *source, int8_t *stored, size_t count, float scale)
{
    float total = 0;
    for (size_t i = 0; i < count; i++)
        total += source[i] / scale - (float)stored[i];
    const int direction = total > 0 ? 1 : -1;
    for (int flips = (int)nearbyintf(fabsf(total)); flips > 0; flips--) {
        size_t nearest = 0;
        float largest = 0;
        for (size_t i = 0; i < count; i++) {
            const float error = (float)direction * (source[i] - (float)stored[i] * scale);
            if (error > largest && stored[i] != direction * INT8_MAX) {
                largest = error;
                nearest = i;
            }
        }
        if (largest > 0)
            stored[nearest] = (int8_t)(stored[nearest] + direction);
    }
}

/* Neighbouring pixels are alike, so what harms a result is the sum of the errors of the weights
 * that one input channel meets in a window. Cancelling it takes a third off a ResNet-18's error. */
static void balance_windows(const struct weight_layout *layout, const float *source,
                            const float *scales, int8_t *stored)
{
    if (layout->taps <= 1 || layout->taps > MOST_BALANCED_TAPS)
        return;
    const size_t count = layout->outer * layout->channels * layout->inner;
    for (size_t at = 0; at < count; at += layout->taps)
        cancel_errors(source + at, stored + at, layout->taps,
                      scales[at / layout->inner % layout->channels]);
}

static bool quantise(struct arena *arena, const struct tensor *source,
                     const struct weight_layout *layout, struct tensor *result, struct error *err)
{
    float *scales = arena_array(arena, layout->channels, sizeof *scales);
    if (!scales)
        return fail_memory(err);
    if (!find_scales(layout, source->data, scales))
        return true;
    *result = (struct tensor){.type = DT_I8, .shape = source->shape};
    if (layout->transposes)
        result->shape = (struct shape){2, {source->shape.dims[1], source->shape.dims[0]}};
    result->quant = quant_copy(arena, &(struct quant){layout->channels, layout->axis, scales});
    if (!result->quant)
        return fail_memory(err);
    if (!constant_allocate(result, err))
        return false;
    round_weights(layout, source->data, scales, result->data);
    balance_windows(layout, source->data, scales, result->data);
    return checkpoint_check(err);
}

const struct tensor *int8_weights_get(struct int8_weights *own, const struct int8_weights *earlier,
                                      const struct node *n, struct error *err)
{
    const struct tensor *source = n->in[WEIGHTS];
    const struct weight_layout layout = layout_of(n);
    const char *key =
        arena_printf(&own->arena, "%" PRIu64 " %p %s %d %d", source->blob->id, source->data,
                     shape_text(&source->shape).chars, layout.axis, layout.transposes);
    if (!key)
        return fail_null_memory(err);
    struct int8_weight *weight = map_get(&own->by_source, key);
    if (weight)
        return &weight->tensor;

    weight = arena_alloc(&own->arena, sizeof *weight);
    if (!weight || !map_put(&own->by_source, key, weight))
        return fail_null_memory(err);
    weight->next = own->first;
    own->first = weight;
    const struct int8_weight *known = earlier ? map_get(&earlier->by_source, key) : NULL;
    if (!known)
        return quantise(&own->arena, source, &layout, &weight->tensor, err) ? &weight->tensor
                                                                            : NULL;
    weight->tensor = known->tensor;
    blob_ref(weight->tensor.blob);
    if (!known->tensor.quant)
        return &weight->tensor;
    weight->tensor.quant = quant_copy(&own->arena, known->tensor.quant);
    return weight->tensor.quant ? &weight->tensor : fail_null_memory(err);
}

void int8_weights_free(struct int8_weights *weights)
{
    for (const struct int8_weight *weight = weights->first; weight; weight = weight->next)
        blob_unref(weight->tensor.blob);
    map_free(&weights->by_source);
    arena_free(&weights->arena);
    weights->first = NULL;
}

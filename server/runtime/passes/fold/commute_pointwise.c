/* A pointwise convolution mixes channels, and averaging or resizing mixes pixels, so either may go
 * first. These passes put the convolution where there are fewer pixels. Results change by rounding,
 * so weights whose sums are exact (is_round_weight) are left alone. */
#include <string.h>

#include "ops/movement/operands.h"
#include "ops/nn/conv.h"
#include "ops/nn/resize.h"
#include "runtime/passes/fold/fold.h"
#include "runtime/passes/magnitudes.h"
#include "runtime/passes/match.h"
#include "runtime/passes/precision/layer_precision.h"

/* The multiply-adds for each output that must be saved, as the rewrite costs passes over memory. */
enum { LEAST_SAVING = 24, MOST_PARTS = 16 };

static bool is_plain_pointwise(const struct layer *layer)
{
    const struct node *n = &layer->node;
    struct conv conv;
    if (n->op != &op_conv || attr_int(n, "channels_last", 0) || tensor_count(n->out[0]) == 0)
        return false;
    for (int i = 0; i < n->input_count; i++)
        if (n->in[i] && (!fits_fp32(n->in[i]) || tensor_is_constant(n->in[i]) != (i != CONV_INPUT)))
            return false;
    return fits_fp32(n->out[0]) && conv_resolve(n, &conv, IGNORE_ERROR) && conv_is_pointwise(&conv);
}

static bool weights_may_move(const struct layer *conv)
{
    const struct magnitudes weights = magnitudes_of(conv->node.in[CONV_WEIGHTS]);
    return !weights.round && isfinite(weights.most);
}

/* `large` and `small` have the same channels. */
static bool saves_enough(int64_t channels, const struct tensor *large, const struct tensor *small)
{
    const double kept = (double)tensor_count(small) / (double)tensor_count(large);
    return kept > 0 && kept <= 0.5 && (double)channels * (1 - kept) >= LEAST_SAVING;
}

/* An AveragePool with no padding. Padded zeros would lack the bias that the convolution adds. */
static bool takes_means(const struct node *pool)
{
    struct window window;
    if (pool->op != &op_average_pool || attr_int(pool, "channels_last", 0) ||
        !window_resolve(pool, NULL, &window, IGNORE_ERROR))
        return false;
    for (int axis = 0; axis < WINDOW_AXES; axis++)
        if (window.axes[axis].pad_before || window.axes[axis].pad_after ||
            window.axes[axis].kernel > window.axes[axis].input)
            return false;
    return true;
}

static enum rewrite pool_first(struct pass_context *context, struct layer *pool)
{
    if (!takes_means(&pool->node) || !fits_fp32(pool->node.out[0]))
        return REWRITE_NO_MATCH;
    struct layer *conv = layer_source(pool, 0)->layer;
    if (!is_plain_pointwise(conv) || !slot_has_one_use(conv->outputs))
        return REWRITE_NO_MATCH;
    struct shape pooled = pool->outputs->tensor.shape;
    pooled.dims[1] = conv->node.in[CONV_INPUT]->shape.dims[1];
    if (!saves_enough(pooled.dims[1], pool->node.in[0], pool->node.out[0]) ||
        !weights_may_move(conv))
        return REWRITE_NO_MATCH;
    swap_layers(context->graph, conv, pool, &pooled);
    return REWRITE_DONE;
}

const struct pass pass_pool_first = {.name = "pool-first", .rewrite = pool_first};

/* Whether only the convolution needs a tensor, and a Resize makes it from far fewer pixels. */
static bool is_upsampled(const struct slot *slot)
{
    const struct node *n = &slot->layer->node;
    struct resize resize;
    return n->op == &op_resize && slot_has_one_use(slot) && fits_fp32(n->in[0]) &&
           resize_resolve(n, false, &resize, IGNORE_ERROR) && resize.transform != TRANSFORM_CROP &&
           resize_axis_is_unchanged(&resize.axes[0]) && resize_axis_is_unchanged(&resize.axes[1]) &&
           attr_choice(n, "keep_aspect_ratio_policy") == POLICY_STRETCH &&
           saves_enough(slot->tensor.shape.dims[1], n->out[0], n->in[0]);
}

/* A convolution whose input is the channels of some parts, one after another. */
struct split_conv {
    struct pass_context *context;
    struct layer *conv;
    struct slot *parts[MOST_PARTS];
    int count;
    int64_t widths[MOST_PARTS]; /* the channels that each part had at first */
};

/* The columns of the weights that read a set of parts. */
static struct slot *weights_for(const struct split_conv *split, unsigned chosen, int64_t channels)
{
    struct slot *whole = layer_source(split->conv, CONV_WEIGHTS);
    struct shape shape = whole->tensor.shape;
    if (shape.dims[1] == channels)
        return whole;
    shape.dims[1] = channels;
    struct slot *some =
        new_constant(split->context, split->conv, whole->name, whole->tensor.type, &shape);
    if (!some)
        return NULL;
    const char *from = whole->tensor.data;
    char *to = some->tensor.data;
    for (int64_t filter = 0; filter < shape.dims[0]; filter++) {
        for (int i = 0; i < split->count; i++) {
            const size_t bytes = split->widths[i] * dtype_size(whole->tensor.type);
            if (chosen >> i & 1)
                to = mempcpy(to, from, bytes);
            from += bytes;
        }
    }
    return some;
}

/* The convolution's share for some parts, which `x` holds. It has the convolution's name. */
static struct slot *convolve(const struct split_conv *split, struct slot *x, unsigned chosen,
                             struct slot *bias)
{
    if (!x)
        return NULL;
    struct slot *inputs[] = {x, weights_for(split, chosen, x->tensor.shape.dims[1]), bias};
    struct slot *y = insert_step(split->context, split->conv, &op_conv, inputs, bias ? 3 : 2);
    if (!y)
        return NULL;
    y->layer->inserted = false;
    y->tensor.shape.dims[1] = split->conv->outputs->tensor.shape.dims[1];
    return y;
}

/* Moves a Resize to just before the convolution, and gives it another input. */
static struct slot *resize_instead(const struct split_conv *split, struct layer *resize,
                                   struct slot *x)
{
    struct pass_context *context = split->context;
    if (!x)
        return NULL;
    struct slot *y = resize->outputs;
    y->tensor.shape.dims[1] = x->tensor.shape.dims[1];
    y->origin = NULL;
    y->declared = NULL;
    graph_move_layer(context->graph, resize, split->conv);
    layer_connect(resize, RESIZE_INPUT, x);
    const struct tensor *sizes = node_input(&resize->node, RESIZE_SIZES);
    if (!sizes || tensor_count(sizes) == 0)
        return y;
    const int rank = y->tensor.shape.rank;
    int64_t dims[MAX_RANK];
    for (int64_t i = 0; i < tensor_count(sizes); i++)
        dims[i] = y->tensor.shape.dims[(attr_int_at(&resize->node, "axes", i, i) + rank) % rank];
    struct slot *list = ints_constant(context, resize, dims, tensor_count(sizes));
    if (list)
        layer_connect(resize, RESIZE_SIZES, list);
    return list ? y : NULL;
}

/* The parts in a set as one tensor. */
static struct slot *join(const struct split_conv *split, unsigned chosen)
{
    struct slot *parts[MOST_PARTS];
    int count = 0;
    int64_t channels = 0;
    for (int i = 0; i < split->count; i++) {
        if (chosen >> i & 1) {
            parts[count++] = split->parts[i];
            channels += split->widths[i];
        }
    }
    if (count == 1)
        return parts[0];
    struct pass_context *context = split->context;
    struct slot *joined = insert_step(context, split->conv, &op_concat, parts, count);
    if (!joined || !layer_set_int(context->graph, joined->layer, "axis", 1, context->err))
        return NULL;
    joined->tensor.shape.dims[1] = channels;
    return joined;
}

/* Accepts NULL for an earlier failure in `term`, and for no terms so far in `sum`. */
static struct slot *add_term(const struct split_conv *split, struct slot *sum, struct slot *term)
{
    return sum ? insert_step(split->context, split->conv, &op_add, (struct slot *[]){term, sum}, 2)
               : term;
}

static bool replace(const struct split_conv *split, unsigned upsampled)
{
    struct layer *conv = split->conv;
    struct slot *bias = layer_source(conv, CONV_BIAS);
    const unsigned others = ((1U << split->count) - 1) & ~upsampled;
    struct slot *sum = NULL;
    for (int i = 0; i < split->count; i++) {
        if (!(upsampled >> i & 1))
            continue;
        struct layer *resize = split->parts[i]->layer;
        struct slot *small = convolve(split, layer_source(resize, RESIZE_INPUT), 1U << i,
                                      sum || others ? NULL : bias);
        sum = add_term(split, sum, resize_instead(split, resize, small));
        if (!sum)
            return false;
    }
    /* Last, so that it can add the rest and apply what follows in its epilogue. */
    if (others)
        sum = add_term(split, sum, convolve(split, join(split, others), others, bias));
    if (!sum)
        return false;
    sum->layer->inserted = false;
    return graph_absorb(split->context->graph, sum->layer, conv, split->context->err);
}

/* Conv(Resize(x)) becomes Resize(Conv(x)). Behind a Concat of channels, as in a feature pyramid,
 * each upsampled part gets its own share of the convolution, and the results are added. */
static enum rewrite resize_last(struct pass_context *context, struct layer *conv)
{
    /* In fp16, a share or a pixel may overflow although their sum or their mean does not. */
    if (!is_plain_pointwise(conv) || conv->node.out[0]->type == DT_F16 ||
        layer_precision(context, conv) == PRECISION_FP16)
        return REWRITE_NO_MATCH;
    struct slot *x = layer_source(conv, CONV_INPUT);
    struct split_conv split = {context, conv, {x}, 1};
    struct layer *concat = producer_of(x, &op_concat);
    if (concat) {
        split.count = concat->node.input_count;
        if (!slot_has_one_use(x) || axis_of(&concat->node, 0) != 1 || split.count > MOST_PARTS)
            return REWRITE_NO_MATCH;
    }
    unsigned upsampled = 0;
    for (int i = 0; i < split.count; i++) {
        struct slot *part = concat ? layer_source(concat, i) : x;
        if (part->tensor.type != x->tensor.type || tensor_count(&part->tensor) == 0)
            return REWRITE_NO_MATCH;
        upsampled |= (unsigned)is_upsampled(part) << i;
        split.parts[i] = part;
        split.widths[i] = part->tensor.shape.dims[1];
    }
    if (!upsampled || !weights_may_move(conv) ||
        (concat && !allow_growth(context, tensor_bytes(conv->node.in[CONV_WEIGHTS]))))
        return REWRITE_NO_MATCH;
    layer_connect(conv, CONV_INPUT, NULL);
    if (concat)
        graph_remove_layer(context->graph, concat);
    return done_if(replace(&split, upsampled));
}

const struct pass pass_resize_last = {.name = "resize-last", .rewrite = resize_last};

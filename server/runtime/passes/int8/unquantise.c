/* Keeps a layer of a model that came quantised in fp32. It computes on its dequantised weights, and
 * what it reads and writes is no longer rounded. Those tensors still saturate: quantisers drop a
 * Relu or Clip where saturation does its work, and leave no sign of it. Results change. */
#include "ops/quant/integer.h"
#include "ops/tensor/codec.h"
#include "runtime/passes/fold/fold.h"
#include "runtime/passes/int8/layers.h"
#include "runtime/passes/int8/quantiser.h"
#include "runtime/passes/match.h"
#include "runtime/passes/precision/converters.h"
#include "runtime/passes/precision/layer_precision.h"
#include "runtime/passes/quant/qdq.h"

enum { MOST_TRACED_TENSORS = 64 }; /* from one layer, through moves of data and its epilogue */

struct tracer {
    struct pass_context *context;
    int budget;
};

/* Whether an operator does the same to real numbers as to the quantised ones that it was given. */
static bool takes_reals(const struct op *op)
{
    if (op == &op_quantize || op == &op_dequantize || op == &op_reinterpret || op_is_cast(op))
        return false;
    return (op->flags & (OP_ELEMENTWISE | OP_CHANNELS_LAST | OP_WEIGHTED | OP_MOVES_DATA)) ||
           op == &op_resize || op == &op_softmax || op == &op_reduce_mean;
}

/* Makes a layer on quantised tensors work on real ones, between a Dequantize and a Quantize. */
static bool expand(struct pass_context *context, struct layer *layer)
{
    const struct node *n = &layer->node;
    if (!takes_reals(n->op))
        return true;
    for (int i = 0; i < n->input_count; i++) {
        if (!n->in[i] || !n->in[i]->quant)
            continue;
        const struct layer *before =
            place_conversion(context, layer, &op_dequantize, layer_source(layer, i));
        if (!before)
            return false;
        layer_connect(layer, i, before->outputs);
    }
    for (struct slot *slot = layer->outputs; slot < layer->outputs + n->output_count; slot++) {
        if (!slot->tensor.quant)
            continue;
        struct layer *after = place_conversion(context, layer->next, &op_quantize, slot);
        if (!after)
            return false;
        store_like(after->outputs, &slot->tensor);
        layer_interpose(after);
        store_like(slot, &(struct tensor){DT_F32});
        slot->declared = NULL;
    }
    return true;
}

static struct slot *place_bound(struct pass_context *context, struct layer *before, double value)
{
    struct slot *slot =
        new_constant(context, before, before->node.name, DT_F32, &(struct shape){0});
    if (slot)
        tensor_set(&slot->tensor, 0, value);
    return slot;
}

/* A Clip, placed before `before`, that does all that a Quantize does but round. */
static struct layer *saturate(struct pass_context *context, const struct layer *quantize,
                              struct layer *before)
{
    const struct tensor *stored = quantize->node.out[0];
    const double scale = stored->quant->scales[0];
    const int64_t zero_point = stored->quant->zero_points[0];
    const double low = scale * (double)(dtype_min(stored->type) - zero_point);
    const double high = scale * (double)(dtype_max(stored->type) - zero_point);
    struct slot *source = layer_source(quantize, 0);
    struct slot *inputs[] = {source, place_bound(context, before, low),
                             place_bound(context, before, high)};
    struct slot *clipped = insert_step(context, before, &op_clip, inputs, COUNT_OF(inputs));
    if (!clipped)
        return NULL;
    clipped->layer->node.name = arena_printf(&context->graph->arena, "saturate-%s", source->name);
    if (!clipped->layer->node.name)
        return fail_null_memory(context->err);
    clipped->origin = source->origin ? source->origin : quantize->outputs->origin;
    store_like(clipped, &(struct tensor){DT_F32});
    return expand(context, clipped->layer) ? clipped->layer : NULL;
}

static bool rounds_fp32(const struct layer *layer)
{
    const struct node *n = &layer->node;
    return n->op == &op_quantize && meant_type(n->in[0]) == DT_F32 &&
           !quant_is_per_axis(n->out[0]->quant);
}

/* Other readers of the tensor go on getting it rounded. */
static bool free_input(struct tracer *tracer, struct layer *layer, int input)
{
    const struct slot *source = layer_source(layer, input);
    if (!source || --tracer->budget < 0)
        return true;
    struct layer *producer = source->layer;
    if (producer->node.op->flags & OP_MOVES_DATA) {
        for (int i = 0; i < producer->node.input_count; i++)
            if (!free_input(tracer, producer, i))
                return false;
        return true;
    }
    if (!dequantised_activation(source))
        return true;
    if (!expand(tracer->context, layer_source(producer, 0)->layer))
        return false;
    const struct layer *quantize = layer_source(producer, 0)->layer;
    if (!rounds_fp32(quantize))
        return true;
    struct layer *clip = saturate(tracer->context, quantize, layer);
    if (!clip)
        return false;
    layer_connect(layer, input, clip->outputs);
    return free_input(tracer, clip, 0);
}

static bool free_output(struct tracer *tracer, struct slot *slot, bool with_epilogue);

/* Gives the readers of a Quantize's result its input, saturated. */
static bool bypass(struct tracer *tracer, struct layer *quantize, bool with_epilogue)
{
    struct pass_context *context = tracer->context;
    struct slot *stored = quantize->outputs;
    struct input_slot *next;
    for (struct input_slot *use = stored->uses; use; use = next) {
        /* Expanding a reader takes all of its uses off the list. */
        for (next = use; next && next->layer == use->layer;)
            next = next->next_use;
        if (!expand(context, use->layer))
            return false;
    }
    const struct layer *clip = saturate(context, quantize, quantize);
    if (!clip)
        return false;
    for (struct input_slot *use = stored->uses; use; use = next) {
        struct layer *reader = use->layer;
        next = use->next_use;
        if (reader->node.op == &op_tap)
            layer_connect(reader, 0, clip->outputs);
        else if (reader->node.op == &op_dequantize && dequantised_from(reader->outputs))
            slot_redirect(reader->outputs, clip->outputs);
    }
    return free_output(tracer, clip->outputs, with_epilogue);
}

static bool free_output(struct tracer *tracer, struct slot *slot, bool with_epilogue)
{
    /* Listed first, since bypassing adds readers. */
    struct layer *readers[MOST_TRACED_TENSORS];
    int count = 0;
    FOR_EACH_USE (use, slot)
        if (use->layer->node.op != &op_tap && --tracer->budget >= 0)
            readers[count++] = use->layer;
    for (int i = 0; i < count; i++) {
        struct layer *reader = readers[i];
        if (rounds_fp32(reader) && !bypass(tracer, reader, with_epilogue))
            return false;
        const bool follows = (reader->node.op->flags & OP_MOVES_DATA) ||
                             (with_epilogue && count == 1 && is_epilogue_step(reader));
        for (int output = 0; follows && output < reader->node.output_count; output++)
            if (!free_output(tracer, &reader->outputs[output], with_epilogue))
                return false;
    }
    return true;
}

/* Whether a layer multiplies the result of DynamicQuantizeLinear by constants, for a Cast. */
static bool is_dynamic_product(const struct layer *layer)
{
    const struct node *n = &layer->node;
    const struct layer *range = producer_of(layer_source(layer, 0), &op_dynamic_quantize_linear);
    const struct tensor *weights = n->in[INTEGER_WEIGHTS];
    const struct tensor *zero = node_input(n, INTEGER_WEIGHTS_ZERO);
    if (!range || n->in[0] != range->node.out[DYNAMIC_VALUES] ||
        node_input(n, INTEGER_INPUT_ZERO) != range->node.out[DYNAMIC_ZERO_POINT] ||
        !tensor_is_constant(weights) || weights->shape.rank < 2 || tensor_count(weights) == 0)
        return false;
    const int64_t channels =
        weights->shape.dims[n->op == &op_conv_integer ? 0 : weights->shape.rank - 1];
    if (zero &&
        (!tensor_is_constant(zero) ||
         (tensor_count(zero) != 1 && (zero->shape.rank != 1 || tensor_count(zero) != channels))))
        return false;
    const struct layer *cast = only_reader(layer->outputs);
    return cast && cast->node.op == &op_cast && cast->node.out[0]->type == DT_F32;
}

/* The weights of a dynamic product less their zero points, in fp32. */
static struct slot *centred_weights(struct pass_context *context, struct layer *layer)
{
    const struct node *n = &layer->node;
    const struct tensor *zero = node_input(n, INTEGER_WEIGHTS_ZERO);
    struct arena *arena = &context->graph->arena;
    const size_t count = zero ? (size_t)tensor_count(zero) : 1;
    float *ones = arena_array(arena, count, sizeof *ones);
    int32_t *zero_points = arena_array(arena, count, sizeof *zero_points);
    struct tensor value = *n->in[INTEGER_WEIGHTS];
    const struct quant quant = {count, n->op == &op_conv_integer ? 0 : value.shape.rank - 1, ones,
                                zero_points};
    value.quant = arena_copy(arena, &quant, sizeof quant);
    if (!ones || !zero_points || !value.quant)
        return fail_null_memory(context->err);
    for (size_t i = 0; i < count; i++) {
        ones[i] = 1;
        zero_points[i] = zero ? (int32_t)tensor_get_int(zero, (int64_t)i) : 0;
    }
    blob_ref(value.blob);
    struct slot *stored = graph_place_constant(
        context->graph, layer, layer_source(layer, INTEGER_WEIGHTS)->name, &value, context->err);
    const struct layer *real =
        stored ? place_conversion(context, layer, &op_dequantize, stored) : NULL;
    return real ? real->outputs : NULL;
}

/* The input is divided by its scale but not rounded, so what follows the product still fits. */
static bool free_dynamic_product(struct pass_context *context, struct layer *layer)
{
    struct layer *range = layer_source(layer, 0)->layer;
    struct slot *operands[] = {layer_source(range, 0), &range->outputs[DYNAMIC_SCALE]};
    struct slot *steps = insert_step(context, layer, &op_div, operands, COUNT_OF(operands));
    struct slot *weights = centred_weights(context, layer);
    if (!steps || !weights)
        return false;
    store_like(steps, &(struct tensor){DT_F32});
    for (int i = 0; i < layer->node.input_count; i++)
        layer_connect(layer, i, i == INTEGER_INPUT ? steps : i == INTEGER_WEIGHTS ? weights : NULL);
    layer->node.input_count = 2;
    layer->node.op = layer->node.op == &op_conv_integer ? &op_conv : &op_matmul;
    layer->outputs->tensor.type = DT_F32;
    layer->outputs->declared = NULL;
    return graph_absorb(context->graph, layer, only_reader(layer->outputs), context->err);
}

static enum rewrite unquantise(struct pass_context *context, struct layer *layer)
{
    const struct node *n = &layer->node;
    if (!options_unquantise(context->options) || layer->inserted || !layer_is_kept(context, layer))
        return REWRITE_NO_MATCH;
    if (n->op == &op_conv_integer || n->op == &op_matmul_integer)
        return is_dynamic_product(layer) ? done_if(free_dynamic_product(context, layer))
                                         : REWRITE_NO_MATCH;
    if (layer_is_edge(layer) || n->op == &op_tap || n->op == &op_quantize ||
        n->op == &op_dequantize)
        return REWRITE_NO_MATCH;
    if (!expand(context, layer))
        return REWRITE_FAILED;
    for (int i = 0; i < n->input_count; i++)
        if (!free_input(&(struct tracer){context, MOST_TRACED_TENSORS}, layer, i))
            return REWRITE_FAILED;
    for (int i = 0; i < n->output_count; i++)
        if (!free_output(&(struct tracer){context, MOST_TRACED_TENSORS}, &layer->outputs[i],
                         n->op->flags & OP_WEIGHTED))
            return REWRITE_FAILED;
    return REWRITE_DONE;
}

const struct pass pass_unquantise = {.name = "unquantise", .rewrite = unquantise, .required = true};

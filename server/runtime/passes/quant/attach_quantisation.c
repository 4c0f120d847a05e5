#include "ops/quant/linear.h"
#include "ops/tensor/codec.h"
#include "runtime/graph/taps.h"
#include "runtime/passes/fold/fold.h"

/* Exporters put a few layers, such as Cast and ConstantOfShape, before a parameter. */
enum { MAX_PARAMETER_LAYERS = 16 };

static bool comes_from_constants(const struct slot *slot, int *layers_left)
{
    if (!slot || slot_is_constant(slot))
        return true;
    if (layer_is_edge(slot->layer) || --*layers_left < 0)
        return false;
    for (int i = 0; i < slot->layer->node.input_count; i++)
        if (!comes_from_constants(layer_source(slot->layer, i), layers_left))
            return false;
    return true;
}

/* For an input that comes_from_constants, which bounds the recursion. False on an error. */
static bool fold_input(struct pass_context *context, struct layer *layer, int input)
{
    struct slot *source = layer_source(layer, input);
    if (!source || slot_is_constant(source))
        return true;
    for (int i = 0; i < source->layer->node.input_count; i++)
        if (!fold_input(context, source->layer, i))
            return false;
    return layer_fold(context, source->layer) != REWRITE_FAILED;
}

/* Whether the scale and zero point can be attached to the tensor. Per-axis ones go only on weights:
 * other tensors would lose the tuned kernels and the choice of layout. */
static bool is_attachable(const struct node *n)
{
    const struct tensor *scale = n->in[LINEAR_SCALE];
    const struct tensor *zero = node_input(n, LINEAR_ZERO_POINT);
    bool quantises = n->op == &op_quantize_linear;
    if (dtype_in((quantises ? n->out[0] : n->in[LINEAR_INPUT])->type, TYPES_COMPACT))
        return false;
    if (!tensor_is_constant(scale) || n->out[0]->quant ||
        (zero && (!tensor_is_constant(zero) || tensor_count(zero) != tensor_count(scale))))
        return false;
    if (quantises && (linear_precision(n) != DT_F32 || !tensor_is_real(n->in[LINEAR_INPUT])))
        return false;
    for (int64_t i = 0; i < tensor_count(scale); i++)
        if (!(tensor_get(scale, i) > 0) || isinf(tensor_get(scale, i)))
            return false;
    return tensor_count(scale) == 1 ||
           (tensor_count(scale) > 1 && !quantises && tensor_is_constant(n->in[LINEAR_INPUT]) &&
            attr_int(n, "block_size", 0) == 0);
}

/* NULL on an error. */
static const struct quant *read_quant(struct pass_context *context, struct layer *layer)
{
    const struct node *n = &layer->node;
    const struct tensor *zero = node_input(n, LINEAR_ZERO_POINT);
    struct arena *arena = &context->graph->arena;
    size_t count = (size_t)tensor_count(n->in[LINEAR_SCALE]);
    struct quant *quant = arena_alloc(arena, sizeof *quant);
    float *scales = arena_array(arena, count, sizeof *scales);
    int32_t *zero_points = arena_array(arena, count, sizeof *zero_points);
    if (!quant || !scales || !zero_points)
        return fail_null_memory(context->err);
    for (size_t i = 0; i < count; i++) {
        scales[i] = (float)tensor_get(n->in[LINEAR_SCALE], (int64_t)i);
        zero_points[i] = zero ? (int32_t)tensor_get_int(zero, (int64_t)i) : 0;
    }
    *quant = (struct quant){.count = count, .scales = scales, .zero_points = zero_points};
    bool fits = count == 1 || (layer_infer(layer, context->err) &&
                               axis_resolve(attr_int(n, "axis", 1), n->out[0]->shape.rank,
                                            &quant->axis, context->err));
    return fits ? quant : NULL;
}

static void drop_parameters(struct layer *layer, const struct op *op)
{
    for (int i = LINEAR_SCALE; i < layer->node.input_count; i++)
        layer_connect(layer, i, NULL);
    layer->node.op = op;
    layer->node.input_count = 1;
    layer->node.attr_count = 0;
}

static struct slot *reinterpret(struct pass_context *context, struct layer *before,
                                struct slot *source, const struct quant *quant)
{
    const char *name = arena_printf(&context->graph->arena, "%s-%s",
                                    quant ? "as_quantised" : "as_integers", source->name);
    struct layer *view =
        graph_place_unary(context->graph, before, &op_reinterpret, name, source, context->err);
    if (view)
        view->outputs->tensor.quant = quant;
    return view ? view->outputs : NULL;
}

static bool is_only_quantised(const struct slot *slot)
{
    FOR_EACH_USE (use, slot) {
        const struct op *op = use->layer->node.op;
        if (op != &op_tap && op != &op_quantize_linear && op != &op_quantize)
            return false;
    }
    return true;
}

static void move_stored_taps(struct graph *graph, struct slot *from, struct slot *to)
{
    struct input_slot *next;
    for (struct input_slot *use = from->uses; use; use = next) {
        struct layer *tap = use->layer;
        next = use->next_use;
        if (tap->node.op != &op_tap || !tap->tap->as_stored)
            continue;
        layer_connect(tap, 0, to);
        if (tap != to->layer->next)
            graph_move_layer(graph, tap, to->layer->next);
    }
}

static bool attach_to_output(struct pass_context *context, struct layer *layer,
                             const struct quant *quant)
{
    struct slot *out = layer->outputs;
    struct slot *plain = reinterpret(context, layer->next, out, NULL);
    if (!plain)
        return false;
    layer_interpose(plain->layer);
    out->tensor.quant = quant;
    drop_parameters(layer, &op_quantize);
    move_stored_taps(context->graph, plain, out);
    if (is_only_quantised(layer_source(layer, 0)))
        move_stored_taps(context->graph, layer_source(layer, 0), out);
    return true;
}

static struct slot *with_quant(struct pass_context *context, struct layer *reader,
                               const struct quant *quant)
{
    struct slot *source = layer_source(reader, LINEAR_INPUT);
    if (producer_of(source, &op_reinterpret))
        source = layer_source(source->layer, 0);
    if (quant_equal(source->tensor.quant, quant))
        return source;
    if (!slot_is_constant(source))
        return reinterpret(context, reader, source, quant);
    struct tensor value = source->tensor;
    value.quant = quant;
    value.blob = blob_ref(value.blob);
    return graph_place_constant(context->graph, reader, source->name, &value, context->err);
}

static bool attach_to_input(struct pass_context *context, struct layer *layer,
                            const struct quant *quant)
{
    struct slot *source = with_quant(context, layer, quant);
    if (!source)
        return false;
    layer_connect(layer, 0, source);
    drop_parameters(layer, &op_dequantize);
    return layer_set_int(context->graph, layer, "to", layer->outputs->tensor.type, context->err);
}

/* QuantizeLinear and DequantizeLinear with constant parameters become Quantize and Dequantize, and
 * the tensor between them carries the parameters. Any other reader of that tensor gets a view of it
 * as plain integers. Results are unchanged. */
static enum rewrite attach_quantisation(struct pass_context *context, struct layer *layer)
{
    const struct node *n = &layer->node;
    bool quantises = n->op == &op_quantize_linear;
    if (!quantises && n->op != &op_dequantize_linear)
        return REWRITE_NO_MATCH;
    for (int i = 0; i < n->input_count; i++)
        if (comes_from_constants(layer_source(layer, i), &(int){MAX_PARAMETER_LAYERS}) &&
            !fold_input(context, layer, i))
            return REWRITE_FAILED;
    if (!is_attachable(n))
        return REWRITE_NO_MATCH;
    const struct quant *quant = read_quant(context, layer);
    return done_if(quant && (quantises ? attach_to_output(context, layer, quant)
                                       : attach_to_input(context, layer, quant)));
}

/* Required, because it decides what some taps see. */
const struct pass pass_attach_quantisation = {
    .name = "attach-quantisation", .rewrite = attach_quantisation, .required = true};

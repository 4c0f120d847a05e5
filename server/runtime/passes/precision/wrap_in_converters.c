/* Where the backend has no workload for a layer's 16-bit types, the layer runs in fp32 between
 * converters. Its tensors are still rounded to 16 bits, so precision means the same everywhere. */
#include "ops/flow/container.h"
#include "ops/quant/convert.h"
#include "ops/tuned/backend.h"
#include "runtime/passes/precision/converters.h"

enum { WEIGHTS = 1, MAX_TRIAL_SLOTS = 8 };

static bool keeps_weights(const struct node *n, int input, bool half_weights)
{
    return half_weights && input == WEIGHTS && (n->op->flags & OP_WEIGHTED) &&
           tensor_is_constant(n->in[input]);
}

static bool tuned_takes_widened(const struct node *n, bool half_weights)
{
    /* These are defined to round in the type of their scale. */
    if (n->op == &op_quantize_linear || n->op == &op_dequantize_linear)
        return false;
    if (n->input_count > MAX_TRIAL_SLOTS || n->output_count > MAX_TRIAL_SLOTS)
        return false;
    struct tensor tensors[2 * MAX_TRIAL_SLOTS];
    struct tensor *slots[2 * MAX_TRIAL_SLOTS] = {0};
    for (int i = 0; i < n->input_count + n->output_count; i++) {
        bool is_input = i < n->input_count;
        const struct tensor *actual = is_input ? n->in[i] : n->out[i - n->input_count];
        if (!actual)
            continue;
        tensors[i] = *actual;
        slots[i] = &tensors[i];
        if (is_half(actual) && !(is_input && keeps_weights(n, i, half_weights)))
            tensors[i].type = DT_F32;
    }
    struct node trial = *n;
    trial.in = slots;
    trial.out = slots + n->input_count;
    return !tuned_declines(&trial);
}

static bool widen(struct pass_context *context, struct layer *layer, bool half_weights)
{
    const struct node *n = &layer->node;
    layer->wrapped = is_half(n->out[0]);
    for (int i = 0; i < n->input_count; i++)
        if (is_half(n->in[i]) && !keeps_weights(n, i, half_weights) &&
            !convert_before(context, layer, i, DT_F32))
            return false;
    for (int i = 0; i < n->output_count; i++) {
        if (!is_half(n->out[i]))
            continue;
        if (!convert_after(context, layer, i, DT_F32))
            return false;
        if (context->options->all_fp32)
            move_taps_before_converter(&layer->outputs[i]);
    }
    return true;
}

static bool has_half(const struct node *n)
{
    for (int i = 0; i < n->input_count; i++)
        if (is_half(n->in[i]))
            return true;
    for (int i = 0; i < n->output_count; i++)
        if (is_half(n->out[i]))
            return true;
    return false;
}

/* A reference workload reads any mix of types if its first input is a real number of any width.
 * Others, such as Where and ConstantOfShape, copy bits between tensors that must be alike. */
static bool reference_takes_narrowed(const struct node *n)
{
    if (n->op->flags & OP_MOVES_DATA)
        return true;
    return n->input_count > 0 && tensor_is_real(n->in[0]) && dtype_in(DT_F16, n->op->types);
}

/* Whether an input was computed in fp32, and is narrowed only to suit this layer's types. */
static bool reads_needless_rounding(const struct pass_context *context, const struct layer *layer)
{
    if (context->options->precision != PRECISION_DEFAULT)
        return false;
    for (int i = 0; i < layer->node.input_count; i++)
        if (is_half(layer->node.in[i]) && op_is_converter(layer_source(layer, i)->layer->node.op))
            return true;
    return false;
}

static enum rewrite wrap_in_converters(struct pass_context *context, struct layer *layer)
{
    const struct node *n = &layer->node;
    /* Changing the types of a cast would change its meaning. */
    if (!n->op->reference || !has_half(n) || op_is_converter(n->op) || op_is_cast(n->op) ||
        (n->op->flags & OP_SHAPED_BY_DATA) || node_has_containers(n))
        return REWRITE_NO_MATCH;
    if (context->options->all_fp32 || (layer->narrowed && !reference_takes_narrowed(n)))
        return done_if(widen(context, layer, false));
    if (context->options->backend != BACKEND_TUNED)
        return REWRITE_NO_MATCH;
    bool stays_wide = reads_needless_rounding(context, layer);
    if (!stays_wide && ((n->op->flags & OP_VIEW) || !tuned_declines(n)))
        return REWRITE_NO_MATCH;
    if (tuned_takes_widened(n, true))
        return done_if(widen(context, layer, true));
    if (stays_wide || tuned_takes_widened(n, false))
        return done_if(widen(context, layer, false));
    return REWRITE_NO_MATCH;
}

const struct pass pass_wrap_in_converters = {
    .name = "wrap-in-converters", .rewrite = wrap_in_converters, .required = true};

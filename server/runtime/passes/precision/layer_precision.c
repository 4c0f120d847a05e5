#include "runtime/passes/precision/layer_precision.h"

#include "ops/flow/container.h"
#include "ops/ml/ml.h"
#include "runtime/graph/layer_names.h"

/* The values of the map of kept layers. */
static const enum precision in_fp32 = PRECISION_DEFAULT, in_bf16 = PRECISION_BF16;

bool index_kept_layers(struct map *kept, const struct program_options *options, struct error *err)
{
    for (size_t i = 0; i < options->keep_bf16_count; i++)
        if (!map_put(kept, options->keep_bf16[i], (void *)&in_bf16))
            return fail_memory(err);
    for (size_t i = 0; i < options->keep_fp32_count; i++)
        if (!map_put(kept, options->keep_fp32[i], (void *)&in_fp32))
            return fail_memory(err);
    return true;
}

static bool is_listed(const struct map *kept, const char *name, const enum precision *list)
{
    char cut[NODE_NAME_BYTES];
    return map_get(kept, name) == list || map_get(kept, node_name_of(name, cut)) == list;
}

static bool is_kept_in(const struct map *kept, const struct layer *layer,
                       const enum precision *list)
{
    for (const struct name_list *fused = layer->replaced; fused; fused = fused->next)
        if (is_listed(kept, fused->name, list))
            return true;
    return layer_sets_precision(layer) && is_listed(kept, layer->node.name, list);
}

bool layer_is_kept(const struct pass_context *context, const struct layer *layer)
{
    return is_kept_in(context->keep_fp32, layer, &in_fp32);
}

enum precision layer_precision(const struct pass_context *context, const struct layer *layer)
{
    const enum precision precision = context->options->precision;
    if (precision == PRECISION_DEFAULT || layer_is_edge(layer) || layer->node.op == &op_tap ||
        op_needs_exact_input(layer->node.op) || node_has_containers(&layer->node) ||
        layer_is_kept(context, layer))
        return PRECISION_DEFAULT;
    for (int i = 0; i < layer->node.output_count; i++)
        if (layer->outputs[i].feeds_shape)
            return PRECISION_DEFAULT;
    if (precision != PRECISION_AUTO)
        return precision;
    return is_kept_in(context->keep_fp32, layer, &in_bf16) ? PRECISION_BF16 : PRECISION_INT8;
}

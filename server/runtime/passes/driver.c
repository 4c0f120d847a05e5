#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/limit.h"
#include "runtime/graph/loop.h"
#include "runtime/passes/pass.h"

static_assert(PASS_COUNT <= 64, "skipped_passes has a bit for each pass");

enum { LAYERS_BETWEEN_CHECKS = 64 };

/* What a plan folds is kept for each set of input shapes, and a request waits for it. */
static struct fold_allowance plan_allowance(void)
{
    return (struct fold_allowance){MIN(limits.fold_bytes, 4 << 20),
                                   MIN((double)limits.fold_work, 2e9)};
}

const struct pass *const pass_list[PASS_COUNT] = {
#define PASS(id) &pass_##id,
#include "runtime/passes/list.h"
#undef PASS
};

uint64_t pass_bit(const char *name)
{
    for (int id = 0; id < PASS_COUNT; id++)
        if (strcmp(pass_list[id]->name, name) == 0)
            return UINT64_C(1) << id;
    return 0;
}

uint64_t optional_passes(void)
{
    uint64_t bits = 0;
    for (int id = 0; id < PASS_COUNT; id++)
        bits |= pass_list[id]->required ? 0 : UINT64_C(1) << id;
    return bits;
}

static bool run_pass(struct pass_context *context, enum pass_id id)
{
    const struct pass *pass = pass_list[id];
    if (!pass->required && (context->options->skipped_passes & (UINT64_C(1) << id)))
        return true;
    size_t rewrites = 0, visits = 0;
    struct layer *layer = pass->backward ? context->graph->last : context->graph->first;
    for (; layer; layer = pass->backward ? layer->previous : layer->next) {
        if (++visits % LAYERS_BETWEEN_CHECKS == 0 && !checkpoint_check(context->err))
            return false;
        enum rewrite result = layer->removed ? REWRITE_NO_MATCH : pass->rewrite(context, layer);
        if (result == REWRITE_FAILED)
            return layer_blame(layer, context->err);
        rewrites += result == REWRITE_DONE;
    }
    context->rewrites[id] += rewrites;
    return rewrites == 0 || graph_verify(context->graph, context->err) ||
           wrap(context->err, "after pass %s", pass->name);
}

static bool run_passes(struct pass_context *context, const enum pass_id *ids, size_t count,
                       struct fold_allowance allowance)
{
    context->allowance = allowance;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = run_pass(context, ids[i]);
    free(context->tile_scratch);
    context->tile_scratch = NULL;
    return ok;
}

static bool run_with_bodies(struct pass_context *context, const enum pass_id *ids, size_t count,
                            struct fold_allowance allowance);
static bool run_in_bodies(struct pass_context *context, const enum pass_id *ids, size_t count);

/* Gives a layer an optimised copy of its body, or of a branch that has loops. The branch itself is
 * left to the plans that take it. A body whose constants do not fit stays as it is, since it may
 * never run. */
static bool run_in_attr(struct pass_context *context, struct layer *layer, struct attr attr,
                        const enum pass_id *ids, size_t count)
{
    struct graph *outer = context->graph;
    attr.graph = graph_copy(attr.graph, context->err);
    if (!attr.graph)
        return false;
    context->graph = attr.graph;
    bool ok = layer->node.op == &op_loop ? run_with_bodies(context, ids, count, context->allowance)
                                         : run_in_bodies(context, ids, count);
    context->graph = outer;
    for (size_t i = 0; ok && i < attr.graph->warning_count; i++)
        graph_warn(outer, "%s", attr.graph->warnings[i]);
    ok = ok ? layer_set_attr(outer, layer, &attr, context->err) : context->err->code == ERR_INVALID;
    graph_unref(attr.graph);
    return ok || layer_blame(layer, context->err);
}

static bool run_in_bodies(struct pass_context *context, const enum pass_id *ids, size_t count)
{
    FOR_EACH_LAYER (layer, context->graph) {
        for (int i = 0; i < layer->node.attr_count; i++) {
            const struct attr attr = layer->node.attrs[i];
            if (attr.kind == ATTR_GRAPH &&
                (layer->node.op == &op_loop || graph_has_loop(attr.graph)) &&
                !run_in_attr(context, layer, attr, ids, count))
                return false;
        }
    }
    return true;
}

/* For the stages that need no shapes. A body gets the others when it is planned. */
static bool run_with_bodies(struct pass_context *context, const enum pass_id *ids, size_t count,
                            struct fold_allowance allowance)
{
    return run_passes(context, ids, count, allowance) && run_in_bodies(context, ids, count);
}

bool passes_optimize(struct pass_context *context)
{
    static const enum pass_id ids[] = {
        PASS_ID_remove_dead,
        PASS_ID_drop_identity,
        /* Quantisation, before folding would turn quantised weights into floats. */
        PASS_ID_attach_quantisation,
        PASS_ID_unquantise,
        PASS_ID_remove_dead,
        PASS_ID_move_quantised,
        PASS_ID_fold_qdq,
        PASS_ID_keep_compact,
        PASS_ID_remove_dead,
        /* Folding. */
        PASS_ID_fold_constants,
        PASS_ID_fold_channel_affine,
        PASS_ID_fold_layer_scale,
        PASS_ID_fold_pad,
        PASS_ID_bind_captured,
        PASS_ID_preshape_text,
        PASS_ID_remove_dead,
    };
    const struct fold_allowance allowance = {limits.fold_bytes, (double)limits.fold_work,
                                             .warns = true};
    return run_with_bodies(context, ids, COUNT_OF(ids), allowance);
}

bool passes_quantise(struct pass_context *context)
{
    static const enum pass_id ids[] = {
        PASS_ID_find_shape_feeds,
        PASS_ID_bind_captured,
        PASS_ID_quantise_products,
        PASS_ID_quantise_convolutions,
        PASS_ID_quantise_connectors,
        /* The graph is now like that of a model that came quantised. */
        PASS_ID_move_quantised,
        PASS_ID_fold_qdq,
        PASS_ID_remove_dead,
    };
    return run_with_bodies(context, ids, COUNT_OF(ids), plan_allowance());
}

bool passes_specialise(struct pass_context *context)
{
    static const enum pass_id ids[] = {
        PASS_ID_infer_shapes,
        PASS_ID_keep_compact, /* in branches and bodies, which the first stage does not see */
        PASS_ID_remove_dead,
        PASS_ID_find_shape_feeds,
    };
    return run_passes(context, ids, COUNT_OF(ids), plan_allowance());
}

bool passes_lower(struct pass_context *context)
{
    static const enum pass_id ids[] = {
        /* For the layers of branches, which the first stage does not see. */
        PASS_ID_bind_captured,
        PASS_ID_attach_quantisation,
        /* Recognise operators that exporters decompose, before other passes alter them. */
        PASS_ID_drop_idle_move,
        PASS_ID_einsum_to_matmul,
        PASS_ID_recognise_lookup,
        PASS_ID_recognise_activation,
        PASS_ID_recognise_norm,
        PASS_ID_recognise_group_norm,
        PASS_ID_combine_masks,
        PASS_ID_recognise_attention,
        PASS_ID_drop_nan_guard,
        PASS_ID_remove_dead,
        PASS_ID_fold_qdq,
        /* Reorder layers, so that they do less work. */
        PASS_ID_select_first,
        PASS_ID_pool_first,
        PASS_ID_resize_last,
        /* Layout. */
        PASS_ID_split_batch_norm,
        PASS_ID_channels_last,
        PASS_ID_remove_dead,
        PASS_ID_hoist_activation,
        PASS_ID_merge_transposes,
        PASS_ID_move_quantised,
        PASS_ID_transpose_to_view,
        PASS_ID_delay_view,
        PASS_ID_fold_constants,
        PASS_ID_recognise_norm, /* over the channels, now that they are last */
        /* Quantised layers, before their neighbours in floats are fused in other ways. */
        PASS_ID_scale_integer_product,
        PASS_ID_tabulate,
        PASS_ID_fuse_dequantize,
        /* Fusion, in the order of the epilogue. */
        PASS_ID_fuse_bias,
        PASS_ID_fuse_residual,
        PASS_ID_fuse_clamp,
        PASS_ID_fuse_activation,
        PASS_ID_fuse_dequantize,
        PASS_ID_wrap_in_quantisers,
        /* Precision. Pairs cancel first, so that backends see the constants as they will be. */
        PASS_ID_narrow,
        PASS_ID_cancel_converters,
        PASS_ID_convert_constants,
        PASS_ID_absorb_converters,
        PASS_ID_wrap_in_converters,
        PASS_ID_cancel_converters,
        PASS_ID_convert_constants,
        PASS_ID_merge_converters,
        PASS_ID_remove_dead,
        /* Fusion across layers, which must know which tensors are rounded. */
        PASS_ID_fuse_channel_moves,
        PASS_ID_fuse_conv_chain,
        PASS_ID_remove_dead,
        PASS_ID_store_in_bf16,
        PASS_ID_insert_debug,
    };
    return run_passes(context, ids, COUNT_OF(ids), plan_allowance());
}

#include <stdlib.h>

#include "base/limit.h"
#include "base/pages.h"
#include "base/text.h"
#include "ops/flow/container.h"
#include "ops/workload.h"
#include "runtime/passes/fold/fold.h"

/* Work this small is folded whatever the limits, so that arithmetic on shapes always folds. */
enum { ALWAYS_FOLDED_BYTES = 1024, ALWAYS_FOLDED_WORK = 1024, ALWAYS_FOLDED_SCRATCH = 64 << 10 };

bool layer_infer(struct layer *layer, struct error *err)
{
    struct node *n = &layer->node;
    /* A view has no rule: the pass that made it has set its shape. */
    if (!n->op->infer || node_infer(n, err)) {
        for (int i = 0; i < n->output_count; i++)
            layer->outputs[i].shaped = true;
        return true;
    }
    struct text inputs = {0};
    for (int i = 0; i < MIN(n->input_count, 8); i++)
        if (n->in[i])
            text_add_item(&inputs, "\"%.100s\" %s", layer->inputs[i].source->name,
                          shape_text(&n->in[i]->shape).chars);
    return fail(err, err->code, "%s (inputs: %s)", err->message, inputs.chars);
}

struct slot *new_constant(struct pass_context *context, struct layer *before, const char *name,
                          enum dtype type, const struct shape *shape)
{
    struct tensor value = {.type = type, .shape = *shape};
    if (!constant_allocate(&value, context->err))
        return NULL;
    return graph_place_constant(context->graph, before, name, &value, context->err);
}

struct slot *ints_constant(struct pass_context *context, struct layer *before,
                           const int64_t *values, int64_t count)
{
    struct slot *list =
        new_constant(context, before, before->node.name, DT_I64, &(struct shape){1, {count}});
    for (int64_t i = 0; list && i < count; i++)
        ((int64_t *)list->tensor.data)[i] = values[i];
    return list;
}

void release_constant(struct graph *graph, struct slot *source)
{
    if (slot_is_constant(source) && !source->uses && !source->layer->removed)
        graph_remove_layer(graph, source->layer);
}

static bool inputs_are_known(const struct layer *layer)
{
    bool shapes_do = layer->node.op->flags & OP_READS_SHAPE;
    for (int i = 0; i < layer->node.input_count; i++) {
        const struct slot *source = layer->inputs[i].source;
        if (source && !(shapes_do ? source->shaped : slot_is_constant(source)))
            return false;
    }
    return true;
}

static bool comes_from_shape(const struct layer *layer)
{
    for (int i = 0; i < layer->node.input_count; i++) {
        const struct slot *source = layer->inputs[i].source;
        if (source && (source->from_shape || !slot_is_constant(source)))
            return true;
    }
    return false;
}

bool allow_growth(struct pass_context *context, size_t bytes)
{
    if (bytes > context->allowance.bytes)
        return false;
    context->allowance.bytes -= bytes;
    return true;
}

/* Warns, at most once, that a limit prevents folding. Always returns false. */
static bool decline(struct pass_context *context, const struct layer *layer, const char *flag)
{
    if (context->allowance.warns)
        graph_warn(
            context->graph,
            "layer \"%.200s\" reads only constants, but folding it would exceed %s, so every "
            "request computes it",
            layer->node.name, flag);
    context->allowance.warns = false;
    return false;
}

static bool afford(struct pass_context *context, const struct layer *layer)
{
    const struct node *n = &layer->node;
    if (n->op->flags & OP_VIEW)
        return true;
    size_t made = 0;
    size_t freed = ALWAYS_FOLDED_BYTES;
    bool makes_strings = false;
    for (int i = 0; i < n->output_count; i++) {
        made += tensor_bytes(n->out[i]);
        makes_strings |= n->out[i]->type == DT_STRING;
    }
    for (int i = 0; i < n->input_count; i++)
        if (slot_is_constant(layer->inputs[i].source) && slot_has_one_use(layer->inputs[i].source))
            freed += tensor_bytes(n->in[i]);
    if (context->shapes_only && made > MAX_DECIDING_BYTES)
        return false;
    /* Moving data is work too. */
    double work = MAX(node_flops(n), (double)made / sizeof(float));
    work = work <= ALWAYS_FOLDED_WORK ? 0 : work;
    if (work > context->allowance.work)
        return decline(context, layer, "--max-fold-work");
    if (workload_reference(n).scratch > MAX(limits.fold_bytes, ALWAYS_FOLDED_SCRATCH) ||
        (makes_strings && context->allowance.bytes == 0) ||
        (made > freed && !allow_growth(context, made - freed)))
        return decline(context, layer, "--max-fold-memory");
    context->allowance.work -= work;
    return true;
}

static bool admit_to_heap(struct heap *heap, size_t bytes, struct error *err)
{
    const size_t most = MAX(limits.fold_bytes, ALWAYS_FOLDED_SCRATCH);
    return bytes <= most - heap->bytes ||
           fail(err, ERR_EXHAUSTED, "its strings take more than %zu MiB (--max-fold-memory)",
                most >> 20);
}

/* The strings of a folded output lie in the heap or in the inputs, which are about to go. Their
 * size shows only now, so they come off the allowance after the fold. */
static bool own_strings(struct pass_context *context, const struct node *n, struct heap *heap)
{
    struct error *err = context->err;
    for (int i = 0; i < n->output_count; i++) {
        struct tensor *out = n->out[i], clone;
        if (out->type != DT_STRING)
            continue;
        if (!heap->admit(heap, tensor_clone_bytes(out), err) || !tensor_clone(&clone, out, err))
            return false;
        if (!allow_growth(context, clone.blob->size - tensor_bytes(out)))
            context->allowance.bytes = 0;
        blob_unref(out->blob);
        out->blob = clone.blob;
        out->data = clone.data;
    }
    return true;
}

bool fold_run(struct pass_context *context, const struct node *n)
{
    if (!context->tile_scratch)
        context->tile_scratch = aligned_alloc(CACHE_LINE, TILE_SCRATCH_BYTES);
    struct workload workload = workload_reference(n);
    struct blob *scratch = blob_new(workload.scratch);
    if (!scratch || !context->tile_scratch) {
        blob_unref(scratch);
        return fail_memory(context->err);
    }
    struct team alone = {.scratch = context->tile_scratch};
    struct heap heap = {.admit = admit_to_heap};
    struct descriptor descriptor = {*n, scratch->data, &alone, &heap};
    bool ok = workload_run(&workload, &descriptor, context->err) &&
              checkpoint_check(context->err) && own_strings(context, n, &heap);
    heap_clear(&heap);
    blob_unref(scratch);
    return ok;
}

/* Makes a constant for each output, and computes into them. */
static bool compute(struct pass_context *context, struct layer *layer)
{
    struct node n = layer->node;
    n.out = arena_array(&context->graph->arena, (size_t)n.output_count, sizeof(struct tensor *));
    if (!n.out)
        return fail_memory(context->err);
    for (int i = 0; i < n.input_count && !(n.op->flags & (OP_VIEW | OP_READS_SHAPE)); i++)
        blob_make_room(n.in[i] ? n.in[i]->blob : NULL);
    for (int i = 0; i < n.output_count; i++) {
        struct slot *from = &layer->outputs[i];
        struct tensor value = from->tensor;
        if (n.op->flags & OP_VIEW) {
            value.blob = blob_ref(n.in[0]->blob);
            value.data = n.in[0]->data;
        } else if (!constant_allocate(&value, context->err)) {
            return false;
        }
        struct slot *to =
            graph_place_constant(context->graph, layer, from->name, &value, context->err);
        if (!to)
            return false;
        to->origin = from->origin;
        to->declared = from->declared;
        to->from_shape = comes_from_shape(layer);
        slot_redirect(from, to);
        n.out[i] = &to->tensor;
    }
    return (n.op->flags & OP_VIEW) || fold_run(context, &n);
}

enum rewrite layer_fold(struct pass_context *context, struct layer *layer)
{
    const struct op *op = layer->node.op;
    if ((!op->reference && op != &op_view) || (op->flags & OP_RANDOM) || !inputs_are_known(layer) ||
        node_makes_containers(&layer->node))
        return REWRITE_NO_MATCH;
    if (!layer->outputs->shaped && !layer_infer(layer, context->err))
        return REWRITE_FAILED;
    if (!afford(context, layer))
        return REWRITE_NO_MATCH;
    if (!compute(context, layer))
        return REWRITE_FAILED;
    for (int i = 0; i < layer->node.input_count; i++) {
        struct slot *source = layer->inputs[i].source;
        layer_connect(layer, i, NULL);
        release_constant(context->graph, source);
    }
    graph_remove_layer(context->graph, layer);
    return REWRITE_DONE;
}

/* A layer that reads only constants becomes its result, as the reference backend computes it. */
const struct pass pass_fold_constants = {.name = "fold-constants", .rewrite = layer_fold};

/* Choosing a backend for each layer of a segment, and preparing its workload. */
#include <stdlib.h>

#include "base/pages.h"
#include "ops/tensor/half.h"
#include "runtime/plan/segment.h"

enum { WEIGHTS = 1 };

struct lender {
    struct preparation preparation;
    struct segment *segment;
    const struct tensor *refused; /* a constant that has no room for another packing */
};

static const struct weight *hold(struct segment *segment, const struct slot *constant,
                                 const struct packing *packing, struct error *err)
{
    const struct weight **grown = arena_grow(&segment->graph->arena, segment->weights,
                                             segment->weight_count, sizeof(struct weight *));
    if (!grown)
        return fail_null_memory(err);
    segment->weights = grown;
    const struct weight *weight = weight_acquire(segment->store, constant, packing, err);
    if (!weight)
        return NULL;
    grown[segment->weight_count++] = weight;
    if (weight->saturated)
        graph_warn(segment->graph,
                   "constant \"%s\" has %zu values too large for %s; they stop at %g",
                   constant->name, weight->saturated, dtype_name(constant->conversion.rounded),
                   constant->conversion.rounded == DT_F16 ? F16_MAX : BF16_MAX);
    return weight;
}

static const void *pack(struct preparation *preparation, const struct tensor *constant,
                        const struct packing *packing, struct error *err)
{
    struct lender *lender = CONTAINER_OF(preparation, struct lender, preparation);
    const struct weight *weight = hold(lender->segment, slot_of(constant), packing, err);
    if (!weight && err->code == ERR_UNSUPPORTED)
        lender->refused = constant;
    return weight ? weight->blob->data : NULL;
}

/* Does the conversions that were put off, for all constant inputs but `spared` ones. */
static bool convert_inputs(struct segment *segment, const struct layer *layer, uint32_t spared,
                           struct error *err)
{
    for (int i = 0; i < layer->node.input_count; i++) {
        struct slot *source = layer_source(layer, i);
        if (!source || source->conversion.stored == DT_NONE || source->tensor.data ||
            (spared & INPUT_BIT(i)))
            continue;
        const struct weight *weight = hold(segment, source, NULL, err);
        if (!weight)
            return false;
        source->tensor.data = weight->blob->data;
    }
    return true;
}

/* A constant with no room for another packing is presented as an ordinary input. The workload then
 * packs it in each run, in working memory, so the store's size stays bounded. */
static bool prepare_tuned(struct lender *lender, struct node n, struct workload *workload,
                          struct error *err)
{
    struct arena *arena = lender->preparation.arena;
    for (;;) {
        lender->refused = NULL;
        if (tuned_prepare(&lender->preparation, &n, workload, err))
            return true;
        if (!lender->refused)
            return false;
        *workload = (struct workload){0};
        struct tensor *ordinary = arena_copy(arena, lender->refused, sizeof *ordinary);
        n.in = arena_copy(arena, n.in, (size_t)n.input_count * sizeof(struct tensor *));
        if (!ordinary || !n.in)
            return fail_memory(err);
        ordinary->is_constant = false;
        bool found = false;
        for (int i = 0; i < n.input_count; i++) {
            found |= n.in[i] == lender->refused;
            n.in[i] = n.in[i] == lender->refused ? ordinary : n.in[i];
        }
        if (!found)
            return false;
    }
}

/* Leaves the workload empty, and says why, if the tuned backend declines. */
static bool try_tuned(struct lender *lender, struct layer *layer, struct workload *workload,
                      struct error *err)
{
    const struct node *n = &layer->node;
    if (n->op->flags & OP_SHAPED_BY_DATA)
        layer->fallback = "its shape depends on its data";
    else
        layer->fallback = node_has_work(n) ? tuned_declines(n) : "its output is empty";
    if (layer->fallback || prepare_tuned(lender, *n, workload, err))
        return true;
    *workload = (struct workload){0};
    if (err->code != ERR_UNSUPPORTED)
        return false;
    layer->fallback = arena_string(lender->preparation.arena, err->message);
    return layer->fallback || fail_memory(err);
}

static bool prepare(struct lender *lender, struct layer *layer, enum backend backend,
                    struct workload *workload, struct error *err)
{
    const struct op *op = layer->node.op;
    const uint32_t weights = op->flags & OP_WEIGHTED ? INPUT_BIT(WEIGHTS) | op->later_weights : 0;
    if (!convert_inputs(lender->segment, layer, weights, err))
        return false;
    if (op->flags & OP_VIEW) {
        layer->kernel = "view";
        return true;
    }
    if (backend == BACKEND_TUNED && op != &op_loop && !try_tuned(lender, layer, workload, err))
        return false;
    if (!workload->run)
        *workload = workload_reference(&layer->node);
    layer->kernel = op == &op_loop ? "loop" : workload->kernel; /* which the executor runs itself */
    return convert_inputs(lender->segment, layer, workload->absorbed_inputs, err);
}

/* Gives a step resident copies of the paged-out constants that it reads as they are, such as biases
 * and embedding tables, so that no run waits for a disk. One that is also packed or folded, as a
 * tied embedding is, stays where it is, or it would be resident twice. */
static bool page_in_inputs(struct segment *segment, const struct segment_step *step,
                           struct error *err)
{
    for (int i = 0; i < step->layer->node.input_count; i++) {
        struct slot *source = layer_source(step->layer, i);
        if (!slot_is_constant(source) || !blob_is_only_on_disk(source->tensor.blob) ||
            source->conversion.stored != DT_NONE || (step->workload.absorbed_inputs & INPUT_BIT(i)))
            continue;
        const struct weight *weight = hold(segment, source, NULL, err);
        if (!weight)
            return false;
        blob_unref(source->tensor.blob);
        source->tensor.blob = blob_ref(weight->blob);
        source->tensor.data = weight->blob->data;
    }
    return true;
}

static int by_address(const void *a, const void *b)
{
    uintptr_t first = (uintptr_t) * (const struct blob *const *)a;
    uintptr_t second = (uintptr_t) * (const struct blob *const *)b;
    return (first > second) - (first < second);
}

/* Adds up the blobs that the steps read, each once. */
static bool count_weight_bytes(struct segment *segment, struct error *err)
{
    const struct blob **blobs =
        calloc(segment->weight_count + segment->slot_count + 1, sizeof(struct blob *));
    if (!blobs)
        return fail_memory(err);
    size_t count = 0;
    for (size_t i = 0; i < segment->weight_count; i++)
        blobs[count++] = segment->weights[i]->blob;
    for (const struct segment_step *step = segment->steps;
         step < segment->steps + segment->step_count; step++) {
        for (int i = 0; i < step->layer->node.input_count; i++) {
            const struct slot *source = layer_source(step->layer, i);
            if (slot_is_constant(source) && source->conversion.stored == DT_NONE &&
                !(step->workload.absorbed_inputs & INPUT_BIT(i)))
                blobs[count++] = source->tensor.blob;
        }
    }
    qsort(blobs, count, sizeof(struct blob *), by_address);
    for (size_t i = 0; i < count; i++)
        segment->weight_bytes += i == 0 || blobs[i] != blobs[i - 1] ? blobs[i]->size : 0;
    free(blobs);
    return true;
}

bool segment_prepare_steps(struct segment *segment, const struct planner *planner,
                           struct error *err)
{
    struct graph *graph = segment->graph;
    struct lender lender = {
        .preparation = {.arena = &graph->arena,
                        .threads = MAX(planner->options->threads, 1),
                        .pack = pack},
        .segment = segment,
    };
    segment->steps = arena_array(&graph->arena, graph->layer_count, sizeof *segment->steps);
    if (!segment->steps)
        return fail_memory(err);
    FOR_EACH_LAYER (layer, graph) {
        if (layer_is_edge(layer))
            continue;
        struct segment_step *step = &segment->steps[segment->step_count++];
        step->layer = layer;
        segment->slot_count += (size_t)layer->node.input_count + (size_t)layer->node.output_count;
        if (!prepare(&lender, layer, planner->options->backend, &step->workload, err))
            return layer_blame(layer, err);
    }
    /* The reference backend is for checking, and would only double the model. */
    for (size_t i = 0; planner->options->backend == BACKEND_TUNED && i < segment->step_count; i++)
        if (!page_in_inputs(segment, &segment->steps[i], err))
            return layer_blame(segment->steps[i].layer, err);
    return count_weight_bytes(segment, err);
}

#include "runtime/plan/segment.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/limit.h"
#include "base/pages.h"
#include "ops/flow/container.h"
#include "runtime/plan/rows.h"
#include "runtime/plan/specialise.h"

/* Each segment holds a copy of all that comes after it, so a chain costs its length squared. */
#define MAX_CHAIN_LAYERS (3 * limits.layers)

/* Work is counted as operations plus bytes. A core does 30,000 to 150,000 in a microsecond. */
enum {
    INLINE_WORK = 100 * 1000,
    BRIEF_WORK = 8000 * 1000,
    STEP_WORK = 2000,
    REFERENCE_SLOWNESS = 50,
    BYTE_SPEEDUP = 3, /* of operations on bytes, over those on floats */
};

static bool make_key(struct segment *segment, const struct tensor *inputs, struct error *err)
{
    const struct graph *source = segment->source;
    struct arena *arena = &segment->graph->arena;
    segment->key = arena_array(arena, source->input_count, sizeof *segment->key);
    if (!segment->key)
        return fail_memory(err);
    for (size_t i = 0; i < source->input_count; i++) {
        struct tensor *key = &segment->key[i];
        *key = (struct tensor){.type = inputs[i].type, .shape = inputs[i].shape};
        if (!inputs[i].data || !input_decides_shape(source->inputs[i]))
            continue;
        key->data = arena_copy(arena, inputs[i].data, tensor_bytes(key));
        if (!key->data)
            return fail_memory(err);
    }
    return true;
}

bool segment_matches(const struct segment *segment, const struct graph *source,
                     const struct tensor *inputs)
{
    if (segment->source != source)
        return false;
    for (size_t i = 0; i < source->input_count; i++) {
        const struct tensor *key = &segment->key[i];
        if (!shape_equal(&key->shape, &inputs[i].shape))
            return false;
        if (key->data && tensor_bytes(key) &&
            memcmp(key->data, inputs[i].data, tensor_bytes(key)) != 0)
            return false;
    }
    return true;
}

static double step_work(const struct segment_step *step, enum backend backend)
{
    const struct node *n = &step->layer->node;
    if ((n->op->flags & OP_SHAPED_BY_DATA) || node_makes_containers(n))
        return INFINITY;
    if (!step->workload.run)
        return 0;
    const bool is_tuned = backend == BACKEND_TUNED && !step->layer->fallback;
    const bool on_bytes = is_tuned && node_input(n, 0) && dtype_size(n->in[0]->type) == 1;
    double work = node_flops(n) / (on_bytes ? BYTE_SPEEDUP : 1);
    for (int i = 0; i < n->input_count + n->output_count; i++) {
        const struct tensor *tensor = i < n->input_count ? n->in[i] : n->out[i - n->input_count];
        work += tensor ? (double)tensor_bytes(tensor) : 0;
    }
    return STEP_WORK + work * (is_tuned ? 1 : REFERENCE_SLOWNESS);
}

static void estimate_work(struct segment *segment, enum backend backend)
{
    double work = 0;
    for (size_t i = 0; i < segment->step_count; i++) {
        const double own = step_work(&segment->steps[i], backend);
        segment->steps[i].work = (int32_t)MIN(own, UNKNOWN_WORK);
        work += own;
    }
    segment->runs_inline = !segment->rest && work <= INLINE_WORK;
    segment->work = work;
}

bool segment_is_brief(const struct segment *segment, double runs)
{
    return segment->work * runs < BRIEF_WORK;
}

static bool build(struct segment *segment, const struct planner *planner,
                  const struct tensor *inputs, struct error *err)
{
    struct pass_context context = {
        .graph = segment->graph,
        .options = planner->options,
        .keep_fp32 = planner->keep_fp32,
        .err = err,
    };
    if (segment->graph->inherited_layers > MAX_CHAIN_LAYERS)
        return fail(err, ERR_EXHAUSTED,
                    "too many layers in a row have shapes that depend on data: their plans would "
                    "hold more than %zu layers (three times --max-layers)",
                    MAX_CHAIN_LAYERS);
    if (!graph_specialise(&context, inputs) ||
        !graph_sign_rows(segment->graph, &segment->row_signature, err))
        return false;
    if (!graph_cut(segment->graph, &segment->rest, err) || !passes_lower(&context))
        return false;
    memcpy(segment->rewrites, context.rewrites, sizeof segment->rewrites);
    if (!make_key(segment, inputs, err) || !segment_prepare_steps(segment, planner, err))
        return false;
    estimate_work(segment, planner->options->backend);
    return segment_place_values(segment, err);
}

struct segment *segment_new(const struct planner *planner, struct graph *source,
                            const struct tensor *inputs, struct error *err)
{
    static _Atomic uint64_t last_serial;
    struct segment *segment = calloc(1, sizeof *segment);
    if (!segment)
        return fail_null_memory(err);
    atomic_init(&segment->references, 1);
    segment->serial = atomic_fetch_add(&last_serial, 1) + 1;
    segment->store = weight_store_ref(planner->weights);
    /* The copy keeps the source alive, so its address cannot come to mean another graph. */
    segment->source = source;
    segment->graph = graph_copy(source, err);
    pages_begin_dropping();
    const bool ok = segment->graph && build(segment, planner, inputs, err);
    pages_end_dropping();
    if (ok)
        return segment;
    segment_unref(segment);
    return NULL;
}

struct segment *segment_ref(struct segment *segment)
{
    atomic_fetch_add_explicit(&segment->references, 1, memory_order_relaxed);
    return segment;
}

void segment_unref(struct segment *segment)
{
    if (!segment || atomic_fetch_sub_explicit(&segment->references, 1, memory_order_acq_rel) != 1)
        return;
    for (size_t i = 0; i < segment->weight_count; i++)
        weight_release(segment->store, segment->weights[i]);
    weight_store_unref(segment->store);
    graph_unref(segment->rest);
    graph_unref(segment->graph);
    free(segment);
}

#include "runtime/diagnosis/compare.h"

#include <string.h>

#include "runtime/diagnosis/counterparts.h"

/* The most data to keep from the baseline's taps, for comparison with the model's run. */
#define BASELINE_DATA_LIMIT ((size_t)2 << 30)

/* What the baseline's taps saw under one name, in the order of the run. A loop makes several. */
struct sighting {
    const struct tensor *tensor;
    const struct sighting *next;
};

/* The state of comparing one sample. */
struct comparer {
    const struct trial_context *context;
    struct compared_side sides[SIDES];
    bool own_baseline;
    size_t sample;
    struct comparison *result;
    struct map *rows; /* tensor name to its index in result->layers, over all samples */
    struct arena arena;
    struct profile plan;
    struct outcome outcomes[SIDES];
    struct map makers[SIDES]; /* tensor name to the planned layer that writes it */
    struct map counterparts;  /* from a name in the model to another in the baseline */
    struct profile baseline_plan;
    struct tap_log baseline_log;
    struct map baseline_tensors; /* tensor name to the sighting that is to be compared next */
    struct tap_sink sink;
};

/* Puts a difference at an index of the list, which may be its end, unless a larger one is there. */
static bool note_difference(struct comparison *result, struct difference_list *list, size_t index,
                            struct difference difference, const struct tensor *const tensors[SIDES])
{
    const struct tensor *model = tensors[SIDE_MODEL], *baseline = tensors[SIDE_BASELINE];
    difference.distance = distance_between(model, baseline);
    if (index == list->count) {
        list->items = arena_grow(&result->arena, list->items, list->count++, sizeof difference);
        if (!list->items)
            return false;
    } else if (difference.distance.relative_error <= list->items[index].distance.relative_error) {
        return true;
    }
    difference.shape = model->shape;
    difference.types[SIDE_MODEL] = model->type;
    difference.types[SIDE_BASELINE] = baseline->type;
    difference.distribution = distribution_of(model, baseline);
    list->items[index] = difference;
    return true;
}

static const struct tensor *inputs_of(const struct comparer *comparer, int side)
{
    return comparer->sides[side].samples.inputs[comparer->sample];
}

/* Runs a side as it is served, and notes which tensors its plan has. */
static bool run_untapped(struct comparer *comparer, int side, struct profile *plan,
                         struct error *err)
{
    struct execution execution = {.inputs = inputs_of(comparer, side), .profile = plan};
    if (!trial_run(comparer->context, comparer->sides[side].program, execution,
                   &comparer->outcomes[side], err))
        return false;
    for (struct profile_walk walk = {plan}; profile_walk_on(&walk);) {
        const struct layer *layer = walk.layer;
        for (int i = 0; !layer->inserted && i < layer->node.output_count; i++)
            if (layer->outputs[i].origin &&
                !map_put(&comparer->makers[side], layer->outputs[i].origin, (void *)layer))
                return fail_memory(err);
    }
    return true;
}

/* What goes into a fused activation can be tapped without changing a value. The model may have that
 * tensor, as a quantised one does, and a fault in it must not be blamed on the next layer. */
static bool note_before_activations(struct comparer *comparer, const struct graph *original)
{
    struct map fused = {0};
    bool ok = true;
    for (struct profile_walk walk = {&comparer->baseline_plan}; ok && profile_walk_on(&walk);)
        if (walk.layer->node.epilogue.activation)
            ok = map_put(&fused, walk.layer->node.name, (void *)walk.layer);
    FOR_EACH_LAYER (layer, original) {
        void *maker = ok && layer->node.output_count ? map_get(&fused, layer->node.name) : NULL;
        if (!maker)
            continue;
        char *name = arena_string(&comparer->arena, layer->outputs->name);
        ok = name && map_put(&comparer->makers[SIDE_BASELINE], name, maker);
    }
    map_free(&fused);
    return ok;
}

static bool line_up_names(struct comparer *comparer, struct error *err)
{
    struct graph *original = program_loaded_graph(comparer->sides[SIDE_BASELINE].program, err);
    bool ok = original && (note_before_activations(comparer, original) || fail_memory(err)) &&
              find_counterparts(&comparer->makers[SIDE_MODEL], original, &comparer->arena,
                                &comparer->counterparts, err);
    graph_unref(original);
    return ok;
}

/* The baseline's name for a tensor of the model. */
static const char *baseline_name(const struct comparer *comparer, const char *name)
{
    const char *other = map_get(&comparer->counterparts, name);
    return other && !map_get(&comparer->makers[SIDE_BASELINE], name) ? other : name;
}

static bool select_name(struct comparer *comparer, struct tap_selection *selection,
                        const char *name, struct error *err)
{
    const char **names =
        arena_grow(&comparer->arena, (void *)selection->patterns, selection->count, sizeof *names);
    if (!names)
        return fail_memory(err);
    names[selection->count++] = name;
    selection->patterns = names;
    return true;
}

/* Selects the tensors that both plans still have after fusion. */
static bool select_boundaries(struct comparer *comparer, struct tap_selection *selection,
                              struct error *err)
{
    const struct profile *plan = &comparer->plan;
    *selection = (struct tap_selection){.exact = true};
    for (struct profile_walk walk = {plan}; profile_walk_on(&walk);) {
        const struct layer *layer = walk.layer;
        for (int i = 0; !layer->inserted && i < layer->node.output_count; i++) {
            const char *name = layer->outputs[i].origin;
            const char *other = name ? baseline_name(comparer, name) : NULL;
            if (!other ||
                !(comparer->own_baseline || map_get(&comparer->makers[SIDE_BASELINE], other)))
                continue;
            if (!select_name(comparer, selection, name, err) ||
                (other != name && !select_name(comparer, selection, other, err)))
                return false;
        }
    }
    return true;
}

static bool run_tapped(struct comparer *comparer, int side, const struct tap_selection *taps,
                       struct tap_sink *sink, struct error *err)
{
    struct execution execution = {.inputs = inputs_of(comparer, side), .taps = taps, .sink = sink};
    struct outcome outcome;
    bool ok = trial_run(comparer->context, comparer->sides[side].program, execution, &outcome, err);
    /* With no fusion for taps to prevent, an unoptimised baseline needs only this run. */
    if (comparer->outcomes[side].outputs)
        outcome_free(&outcome);
    else
        comparer->outcomes[side] = outcome;
    return ok;
}

static bool record_baseline(struct comparer *comparer, const struct tap_selection *taps,
                            struct error *err)
{
    struct tap_log *log = &comparer->baseline_log;
    tap_log_init(log, BASELINE_DATA_LIMIT);
    if (!run_tapped(comparer, SIDE_BASELINE, taps, &log->sink, err))
        return wrap(err, "baseline");
    struct sighting *sightings = arena_array(&comparer->arena, log->count, sizeof *sightings);
    if (!sightings)
        return fail_memory(err);
    for (size_t i = log->count; i-- > 0;) {
        const char *name = log->records[i].tap.tensor;
        sightings[i] =
            (struct sighting){&log->records[i].tensor, map_get(&comparer->baseline_tensors, name)};
        if (!map_put(&comparer->baseline_tensors, name, &sightings[i]))
            return fail_memory(err);
    }
    return true;
}

/* The baseline's tensor from the same iteration. NULL if it has none, or took fewer iterations. */
static const struct tensor *next_sighting(const struct comparer *comparer, const char *name,
                                          bool is_in_loop)
{
    struct sighting *sighting = map_get(&comparer->baseline_tensors, name);
    const struct tensor *tensor = sighting ? sighting->tensor : NULL;
    if (tensor && (sighting->next || is_in_loop))
        *sighting = sighting->next ? *sighting->next : (struct sighting){0};
    return tensor;
}

/* Copies names, as they belong to a plan that may not outlive this sample. */
static bool copy_names(struct arena *arena, const struct name_list *names,
                       const struct name_list **copy)
{
    for (; names; names = names->next) {
        struct name_list *item = arena_alloc(arena, sizeof *item);
        if (!item)
            return false;
        item->name = arena_string(arena, names->name);
        if (!item->name)
            return false;
        *copy = item;
        copy = &item->next;
    }
    return true;
}

static bool note_layer(struct comparer *comparer, const struct tap *tap,
                       const struct tensor *const tensors[SIDES])
{
    struct comparison *result = comparer->result;
    struct difference_list *layers = &result->layers;
    const size_t *known = map_get(comparer->rows, tap->tensor);
    if (known && (comparer->sample > 0 || tap->is_in_loop))
        return note_difference(result, layers, *known, layers->items[*known], tensors);

    const struct layer *fused = map_get(&comparer->makers[SIDE_MODEL], tap->tensor);
    struct difference row = {
        .tensor = arena_string(&result->arena, tap->tensor),
        .layer = arena_string(&result->arena, fused ? fused->node.name : tap->layer),
        .op = fused ? fused->node.op->name : tap->op,
    };
    size_t *index = arena_copy(&result->arena, &layers->count, sizeof *index);
    if (!row.tensor || !row.layer || !index || !map_put(comparer->rows, row.tensor, index) ||
        !copy_names(&result->arena, fused ? fused->replaced : NULL, &row.replaced))
        return false;
    return note_difference(result, layers, *index, row, tensors);
}

static bool compare_tap(struct tap_sink *sink, const struct tap *tap, const struct tensor *tensor,
                        struct error *err)
{
    struct comparer *comparer = CONTAINER_OF(sink, struct comparer, sink);
    const char *name = tensor->quant ? baseline_name(comparer, tap->tensor) : tap->tensor;
    const struct tensor *baseline = next_sighting(comparer, name, tap->is_in_loop);
    /* Two files may hold one tensor in different layouts, but another size is a real difference. */
    if (!baseline || (!shape_equal(&baseline->shape, &tensor->shape) &&
                      tensor_count(baseline) == tensor_count(tensor)))
        return true;
    return note_layer(comparer, tap, (const struct tensor *[]){tensor, baseline}) ||
           fail_memory(err);
}

const struct tensor *paired_output(const struct program *model, size_t index,
                                   const struct program *baseline, const struct outcome *outcome)
{
    const struct program_info *ours = program_info(model), *theirs = program_info(baseline);
    for (size_t i = 0; i < theirs->output_count; i++)
        if (strcmp(theirs->outputs[i].name, ours->outputs[index].name) == 0)
            return &outcome->outputs[i];
    return ours->output_count == theirs->output_count ? &outcome->outputs[index] : NULL;
}

static bool compare_outputs(struct comparer *comparer, struct error *err)
{
    const struct program *model = comparer->sides[SIDE_MODEL].program;
    const struct program_info *info = program_info(model);
    size_t paired = 0;
    for (size_t i = 0; i < info->output_count; i++) {
        const struct tensor *tensors[] = {
            &comparer->outcomes[SIDE_MODEL].outputs[i],
            paired_output(model, i, comparer->sides[SIDE_BASELINE].program,
                          &comparer->outcomes[SIDE_BASELINE]),
        };
        if (tensors[SIDE_BASELINE] &&
            !note_difference(comparer->result, &comparer->result->outputs, paired++,
                             (struct difference){info->outputs[i].name}, tensors))
            return fail_memory(err);
    }
    return paired > 0 || fail(err, ERR_INVALID, "the two models have no output in common");
}

static bool compare_sides(struct comparer *comparer, const struct tap_selection *taps,
                          struct error *err)
{
    if (!run_untapped(comparer, SIDE_MODEL, &comparer->plan, err))
        return false;
    if (!comparer->own_baseline &&
        !(run_untapped(comparer, SIDE_BASELINE, &comparer->baseline_plan, err) &&
          line_up_names(comparer, err)))
        return wrap(err, "baseline");
    struct tap_selection boundaries;
    if (taps) /* taps undo fusions, so each tensor is reported under its own layer */
        map_free(&comparer->makers[SIDE_MODEL]);
    else if (!select_boundaries(comparer, &boundaries, err))
        return false;
    taps = taps ? taps : &boundaries;
    return record_baseline(comparer, taps, err) &&
           run_tapped(comparer, SIDE_MODEL, taps, &comparer->sink, err) &&
           compare_outputs(comparer, err);
}

static struct program *plain_baseline(const struct program *model, struct error *err)
{
    struct program_options plain = {
        .backend = BACKEND_REFERENCE,
        .all_fp32 = true,
        .threads = program_options(model)->threads,
        /* Without this pass, a 16-bit model would still be rounded between its layers. */
        .skipped_passes = optional_passes() & ~pass_bit("cancel-converters"),
    };
    return program_derive(model, &plain, err);
}

static bool compare_sample(struct comparer comparer, const struct tap_selection *taps,
                           struct error *err)
{
    const bool ok = compare_sides(&comparer, taps, err);
    for (int side = 0; side < SIDES; side++) {
        outcome_free(&comparer.outcomes[side]);
        map_free(&comparer.makers[side]);
    }
    map_free(&comparer.counterparts);
    map_free(&comparer.baseline_tensors);
    tap_log_free(&comparer.baseline_log);
    profile_free(&comparer.baseline_plan);
    profile_free(&comparer.plan);
    arena_free(&comparer.arena);
    return ok;
}

bool compare_programs(const struct trial_context *context, const struct compare_request *request,
                      struct comparison *comparison, struct error *err)
{
    struct map rows = {0};
    struct comparer comparer = {
        .context = context,
        .sides = {request->model, request->baseline},
        .own_baseline = !request->baseline.program,
        .result = comparison,
        .rows = &rows,
        .sink.take = compare_tap,
    };
    struct compared_side *baseline = &comparer.sides[SIDE_BASELINE];
    if (comparer.own_baseline)
        *baseline = (struct compared_side){plain_baseline(request->model.program, err),
                                           request->model.samples};
    const size_t count = request->model.samples.count;
    bool ok = baseline->program != NULL;
    for (; ok && comparer.sample < count; comparer.sample++) {
        ok = compare_sample(comparer, request->taps, err);
        if (!ok && count > 1)
            error_prefix(err, "sample %zu", comparer.sample + 1);
    }
    map_free(&rows);
    if (comparer.own_baseline)
        program_free(baseline->program);
    return ok;
}

void comparison_free(struct comparison *comparison)
{
    arena_free(&comparison->arena);
}

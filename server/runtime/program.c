#include "runtime/program.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/exec/execute.h"
#include "runtime/exec/profile.h"
#include "runtime/passes/precision/layer_precision.h"
#include "runtime/plan/blame_input.h"
#include "runtime/plan/rows.h"
#include "runtime/plan/shape_probe.h"
#include "runtime/plan/specialise.h"
#include "runtime/report.h"

/* Few tapped variants are cached, as each may hold its own folded and packed weights. */
enum { CACHED_TAP_SETS = 2 };

struct program {
    struct arena arena;
    struct graph *loaded;
    struct shape_probe probe;
    struct program_options options;
    struct map keep_fp32;
    struct planner planner;
    struct variant *served;
    struct sample_plan sample; /* what `info` describes */
    struct program_info info;

    struct memory_stock memories;

    pthread_mutex_t lock;                    /* for what follows */
    struct variant *tapped[CACHED_TAP_SETS]; /* the newest first */
    bool tapped_lately;
};

static bool own_options(struct program *program, const struct program_options *options,
                        struct error *err)
{
    struct arena *arena = &program->arena;
    struct program_options *own = &program->options;
    *own = *options;
    own->keep_fp32 = arena_strings(arena, options->keep_fp32, options->keep_fp32_count);
    own->keep_bf16 = arena_strings(arena, options->keep_bf16, options->keep_bf16_count);
    struct tensor_range *ranges = arena_array(arena, options->range_count, sizeof *ranges);
    own->ranges = ranges;
    if (!own->keep_fp32 || !own->keep_bf16 || !ranges)
        return fail_memory(err);
    for (size_t i = 0; i < options->range_count; i++) {
        ranges[i] = options->ranges[i];
        ranges[i].tensor = arena_string(arena, ranges[i].tensor);
        if (!ranges[i].tensor)
            return fail_memory(err);
    }
    return index_kept_layers(&program->keep_fp32, own, err);
}

/* With free dimensions, a sample that fails only gets a warning: real requests may still fit. */
static bool warn_of_sample(struct program *program, struct error *err)
{
    if (!program->probe.has_free_sizes || (err->code != ERR_EXHAUSTED && err->code != ERR_INVALID))
        return false;
    char *warning = arena_printf(
        &program->arena, "the sample size for the free dimensions does not fit; it failed at %s",
        err->message);
    if (!warning)
        return fail_memory(err);
    utf8_repair(warning);
    return report_warning(&program->info, &program->arena, warning, err);
}

/* Plans for the sample shapes, which packs the weights before the first request comes. */
static bool plan_sample(struct program *program, struct error *err)
{
    const struct tensor *samples = program->probe.samples;
    if (!samples)
        return true;
    if (!sample_plan_make(&program->sample, program->served, &program->planner, samples, err))
        return warn_of_sample(program, err);
    return report_plan(&program->info, &program->arena, &program->sample, samples,
                       program->options.backend, err);
}

/* If the model's inputs rule out batching requests, adds the reason to `obstacle`. */
static void check_batch_inputs(const struct program *program, struct text *obstacle)
{
    const struct program_info *info = &program->info;
    for (size_t i = 0; i < info->input_count && obstacle->length == 0; i++) {
        const struct port *port = &info->inputs[i];
        const struct shape *shape = &port->declared.shape;
        if (!port->declared.has_shape)
            text_add(obstacle, "input \"%.200s\" has no declared shape", port->name);
        else if (shape->rank == 0)
            text_add(obstacle, "input \"%.200s\" is a scalar", port->name);
        else if (shape->dims[0] != FREE_DIM)
            text_add(obstacle, "the first dimension of input \"%.200s\" is fixed at %" PRId64,
                     port->name, shape->dims[0]);
        else if (input_decides_shape(program->served->graph->inputs[i]))
            text_add(obstacle, "the values of input \"%.200s\" decide a shape", port->name);
    }
    if (info->input_count == 0)
        text_add(obstacle, "it has no inputs");
    else if (obstacle->length == 0 && !program->probe.samples)
        text_add(obstacle, "no sample size fits its free dimensions");
}

/* The served graph, specialised for the samples with that many rows. */
static struct graph *specialise_for_rows(struct program *program, int64_t rows, struct error *err)
{
    const size_t count = program->info.input_count;
    struct tensor *samples =
        arena_copy(&program->arena, program->probe.samples, count * sizeof *samples);
    if (!samples)
        return fail_null_memory(err);
    for (size_t i = 0; i < count; i++) {
        struct shape *shape = &samples[i].shape;
        shape->dims[0] = rows;
        if (!shape_make(shape, shape->dims, (size_t)shape->rank, err))
            return NULL;
    }
    struct graph *copy = graph_copy(program->served->graph, err);
    struct pass_context context = {.graph = copy, .options = &program->options, .err = err};
    if (copy && graph_specialise(&context, samples))
        return copy;
    graph_unref(copy);
    return NULL;
}

/* Compares a batch with one of its rows. An odd size is unlikely to fit a model by chance. */
static bool compare_batch_with_row(struct program *program, struct text *obstacle,
                                   struct error *err)
{
    enum { SAMPLE_ROWS = 3 };
    struct graph *joined = specialise_for_rows(program, SAMPLE_ROWS, err);
    struct graph *alone = joined ? specialise_for_rows(program, 1, err) : NULL;
    const bool ok = !alone || graph_compare_rows(joined, alone, obstacle, err);
    if (!alone)
        text_add(obstacle, "a batch of %d fails at %s", joined ? 1 : SAMPLE_ROWS, err->message);
    graph_unref(joined);
    graph_unref(alone);
    return ok;
}

static bool prove_rows(struct program *program, struct error *err)
{
    struct text obstacle = {0};
    check_batch_inputs(program, &obstacle);
    if (obstacle.length == 0 && !compare_batch_with_row(program, &obstacle, err))
        return false;
    program->info.rows_independent = obstacle.length == 0;
    if (program->info.rows_independent)
        return true;
    utf8_repair(obstacle.chars);
    program->info.row_obstacle = arena_printf(&program->arena, "%s", obstacle.chars);
    return program->info.row_obstacle || fail_memory(err);
}

static bool finish(struct program *program, const struct program_options *options,
                   struct error *err)
{
    program->planner.options = &program->options;
    program->planner.keep_fp32 = &program->keep_fp32;
    program->info = (struct program_info){
        .inputs = program->probe.inputs,
        .outputs = program->probe.outputs,
        .input_count = program->loaded->input_count,
        .output_count = program->loaded->output_count,
    };
    return own_options(program, options, err) &&
           report_warnings(&program->info, &program->arena, program->probe.notes, err) &&
           report_warnings(&program->info, &program->arena, program->served->graph, err) &&
           plan_sample(program, err) &&
           report_passes(&program->info, &program->arena, program->served, &program->sample, err);
}

static struct program *allocate(struct graph *loaded, struct error *err)
{
    struct program *program = malloc(sizeof *program);
    if (!program)
        return fail_null_memory(err);
    *program = (struct program){.loaded = graph_ref(loaded), .lock = PTHREAD_MUTEX_INITIALIZER};
    memory_stock_init(&program->memories);
    return program;
}

static struct variant *served_variant(struct graph *loaded, const struct program_options *options,
                                      struct error *err)
{
    return variant_new(loaded, options->debug ? &all_taps : NULL, options, err);
}

struct program *program_new(struct graph *loaded, const struct program_options *options,
                            struct error *err)
{
    return program_new_beside(NULL, loaded, options, err);
}

struct program *program_new_beside(const struct program *sibling, struct graph *loaded,
                                   const struct program_options *options, struct error *err)
{
    struct program *program = allocate(loaded, err);
    if (!program)
        return NULL;
    program->planner.weights =
        sibling ? weight_store_ref(sibling->planner.weights) : weight_store_new(err);
    if (program->planner.weights && probe_shapes(&program->probe, loaded, err))
        program->served = served_variant(loaded, options, err);
    if (program->served && finish(program, options, err) && prove_rows(program, err))
        return program;
    program_free(program);
    return NULL;
}

struct program *program_derive(const struct program *base, const struct program_options *options,
                               struct error *err)
{
    struct program *program = allocate(base->loaded, err);
    if (!program)
        return NULL;
    program->planner.weights = weight_store_ref(base->planner.weights);
    program->probe = base->probe;
    graph_ref(program->probe.notes);
    bool same_graph = options->debug == base->options.debug &&
                      options->skipped_passes == base->options.skipped_passes &&
                      !options_unquantise(options) && !options_unquantise(&base->options);
    program->served = same_graph ? variant_derive(base->served, options, err)
                                 : served_variant(base->loaded, options, err);
    if (program->served && finish(program, options, err) && prove_rows(program, err))
        return program;
    program_free(program);
    return NULL;
}

void program_free(struct program *program)
{
    if (!program)
        return;
    memory_stock_free(&program->memories);
    for (size_t i = 0; i < CACHED_TAP_SETS; i++)
        variant_unref(program->tapped[i]);
    sample_plan_free(&program->sample);
    variant_unref(program->served);
    weight_store_unref(program->planner.weights);
    graph_unref(program->probe.notes);
    graph_unref(program->loaded);
    map_free(&program->keep_fp32);
    arena_free(&program->arena);
    free(program);
}

const struct program_info *program_info(const struct program *program)
{
    return &program->info;
}

const struct program_options *program_options(const struct program *program)
{
    return &program->options;
}

struct graph *program_loaded_graph(const struct program *program, struct error *err)
{
    return shape_probe_copy(&program->probe, program->loaded, err);
}

const struct graph *program_optimised_graph(const struct program *program)
{
    return program->served->optimised;
}

bool port_accepts(const struct port *port, const struct tensor *tensor, struct error *err)
{
    const struct declaration *declared = &port->declared;
    if (tensor->type != declared->type)
        return fail(err, ERR_INVALID, "input \"%s\": expected type %s, got %s", port->name,
                    dtype_name(declared->type), dtype_name(tensor->type));
    if (!declaration_allows(declared, &tensor->shape))
        return fail(err, ERR_INVALID, "input \"%s\": expected shape %s, got %s", port->name,
                    shape_text(&declared->shape).chars, shape_text(&tensor->shape).chars);
    return true;
}

/* Returns a reference. Two requests that bring the same new taps may both optimise for them, which
 * is better than making others wait. */
static struct variant *tapped_variant(struct program *program, const struct tap_selection *taps,
                                      struct error *err)
{
    if (program->options.debug && variant_has_taps(program->served, taps))
        return variant_ref(program->served);
    struct variant *variant = NULL;
    pthread_mutex_lock(&program->lock);
    program->tapped_lately = true;
    for (size_t i = 0; !variant && i < CACHED_TAP_SETS; i++)
        if (program->tapped[i] && variant_has_taps(program->tapped[i], taps))
            variant = variant_ref(program->tapped[i]);
    pthread_mutex_unlock(&program->lock);
    if (variant)
        return variant;

    variant = variant_new(program->loaded, taps, &program->options, err);
    if (!variant)
        return NULL;
    pthread_mutex_lock(&program->lock);
    struct variant *evicted = program->tapped[CACHED_TAP_SETS - 1];
    memmove(program->tapped + 1, program->tapped, (CACHED_TAP_SETS - 1) * sizeof(struct variant *));
    program->tapped[0] = variant_ref(variant);
    pthread_mutex_unlock(&program->lock);
    variant_unref(evicted);
    return variant;
}

bool program_plan(struct program *program, const struct tensor *inputs, struct plan_facts *facts,
                  struct error *err)
{
    struct variant *served = program->served;
    bool planned;
    struct segment *segment =
        variant_segment(served, &program->planner, served->graph, inputs, &planned, err);
    if (!segment)
        return false;
    *facts = (struct plan_facts){program->info.rows_independent ? segment->row_signature : 0,
                                 segment->arena_bytes};
    segment_unref(segment);
    return true;
}

bool program_runs_inline(struct program *program, const struct tensor *inputs)
{
    return variant_runs_inline(program->served, inputs);
}

static bool run_variant(struct program *program, struct plan_run *run, struct error *err)
{
    run->memory = memory_stock_take(&program->memories);
    if (!run->memory)
        return fail_memory(err);
    bool ok = run_plan(run, err);
    memory_stock_give_back(&program->memories, run->memory);
    /* The plan that the outputs came from may be gone by the time that they are read. */
    for (size_t i = 0; ok && i < program->info.output_count; i++)
        run->execution->outputs[i].quant = program->info.outputs[i].quant;
    return ok;
}

bool program_run(struct program *program, const struct execution *execution, struct team *team,
                 struct error *err)
{
    for (size_t i = 0; i < program->info.input_count; i++)
        if (!port_accepts(&program->info.inputs[i], &execution->inputs[i], err))
            return false;
    struct profile *profile = execution->profile;
    struct plan_run run = {
        .execution = execution,
        .planner = &program->planner,
        .team = profile ? profile_begin(profile, team) : team,
    };
    struct checkpoint_scope scope; /* for planning */
    checkpoint_enter(&scope, execution->checkpoint);
    struct variant *tapped = execution->taps ? tapped_variant(program, execution->taps, err) : NULL;
    run.variant = execution->taps ? tapped : program->served;
    if (profile && tapped)
        profile->planning_ns = profile_now(profile) - profile->start;
    bool ok = run.variant && run_variant(program, &run, err);
    checkpoint_leave(&scope);
    variant_unref(tapped);
    if (profile)
        profile->end = profile_now(profile);
    return ok;
}

void program_blame_input(struct program *program, const struct execution *execution,
                         struct error *err)
{
    /* A run that may be on the event loop has a plan, so its sizes are not at fault. */
    const bool has_plan = program_runs_inline(program, execution->inputs);
    struct checkpoint_scope scope;
    checkpoint_enter(&scope, execution->checkpoint);
    blame_input(program->served->graph, execution->inputs, has_plan ? NULL : program->probe.samples,
                err);
    checkpoint_leave(&scope);
}

void program_trim(struct program *program)
{
    struct variant *tapped[CACHED_TAP_SETS] = {0};
    pthread_mutex_lock(&program->lock);
    if (!program->tapped_lately) {
        memcpy(tapped, program->tapped, sizeof tapped);
        memset(program->tapped, 0, sizeof tapped);
    }
    program->tapped_lately = false;
    pthread_mutex_unlock(&program->lock);

    memory_stock_trim(&program->memories);
    for (size_t i = 0; i < CACHED_TAP_SETS; i++)
        variant_unref(tapped[i]);
}

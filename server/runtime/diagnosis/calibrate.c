#include "runtime/diagnosis/calibrate.h"

#include <stdlib.h>

#include "base/budget.h"
#include "base/map.h"
#include "runtime/diagnosis/histogram.h"

enum { HELD_OUT_PERIOD = 4, BLOCK = 1 << 18 };

struct observer {
    struct tap_sink sink;
    struct map by_name; /* to the histograms */
    const char **names;
    struct histogram *histograms;
    size_t count;
};

static bool observe(struct tap_sink *sink, const struct tap *tap, const struct tensor *tensor,
                    struct error *err)
{
    const struct observer *observer = CONTAINER_OF(sink, struct observer, sink);
    struct histogram *histogram = map_get(&observer->by_name, tap->tensor);
    /* A branch may have another tensor of the same name. */
    if (!histogram || tensor->type != DT_F32)
        return true;
    for (int64_t at = 0, count = tensor_count(tensor); at < count; at += BLOCK) {
        histogram_add(histogram, (const float *)tensor->data + at, (size_t)MIN(count - at, BLOCK));
        if (!checkpoint_check(err))
            return false;
    }
    return true;
}

static bool list_tensors(struct observer *observer, const struct int8_survey *survey)
{
    for (size_t i = 0; i < survey->tensor_count; i++) {
        const char *name = survey->tensors[i];
        if (map_get(&observer->by_name, name))
            continue;
        if (!map_put(&observer->by_name, name, &observer->histograms[observer->count]))
            return false;
        observer->names[observer->count++] = name;
    }
    return true;
}

static bool run_samples(const struct trial_context *context, struct program *exact,
                        const struct calibration *calibration, struct observer *observer,
                        struct error *err)
{
    const struct tap_selection taps = {observer->names, observer->count, .exact = true};
    const struct samples *samples = &calibration->samples;
    for (size_t i = 0; i < samples->count; i++) {
        if (calibration->holds_out && (i + 1) % HELD_OUT_PERIOD == 0)
            continue;
        const struct execution execution = {
            .inputs = samples->inputs[i], .taps = &taps, .sink = &observer->sink};
        struct outcome outcome;
        const bool ran = trial_run(context, exact, execution, &outcome, err);
        outcome_free(&outcome);
        if (!ran)
            return wrap(err, "sample %zu", i + 1);
        if (!progress_report(calibration->progress, STAGE_CALIBRATING, i + 1, samples->count, err))
            return false;
    }
    return true;
}

static bool choose_ranges(const struct trial_context *context, const struct observer *observer,
                          struct arena *arena, struct program_options *options, struct error *err)
{
    struct tensor_range *ranges = arena_array(arena, observer->count, sizeof *ranges);
    if (!ranges)
        return fail_memory(err);
    options->ranges = ranges;
    for (size_t i = 0; i < observer->count; i++) {
        struct tensor_range *range = &ranges[options->range_count];
        range->tensor = arena_string(arena, observer->names[i]);
        if (!range->tensor)
            return fail_memory(err);
        options->range_count +=
            histogram_range(&observer->histograms[i], &range->low, &range->high);
        if (!check_wanted(context->cancelled, context->deadline, err))
            return false;
    }
    return true;
}

bool calibrate(const struct trial_context *context, const struct program *exact,
               const struct calibration *calibration, struct program_options *options,
               struct error *err)
{
    const size_t most = calibration->survey->tensor_count;
    options->range_count = 0;
    if (most == 0)
        return true;
    if (!budget_take(most * sizeof(struct histogram), err))
        return false;
    struct observer observer = {
        .sink.take = observe,
        .names = arena_array(calibration->arena, most, sizeof(char *)),
        .histograms = calloc(most, sizeof(struct histogram)),
    };
    const bool is_ready =
        observer.names && observer.histograms && list_tensors(&observer, calibration->survey);
    /* A program of its own, so that the weights of the tapped plan are freed with it. */
    struct program *tapped =
        is_ready ? program_derive(exact, program_options(exact), err) : fail_null_memory(err);
    const bool ok = tapped && run_samples(context, tapped, calibration, &observer, err) &&
                    choose_ranges(context, &observer, calibration->arena, options, err);
    program_free(tapped);
    map_free(&observer.by_name);
    free(observer.histograms);
    budget_release(most * sizeof(struct histogram));
    return ok;
}

bool check_precision(const struct program *program, const struct program_options *options,
                     bool has_samples, struct error *err)
{
    if (!precision_has_int8(options->precision))
        return true;
    const struct graph *graph = program_optimised_graph(program);
    if (graph_is_quantised(graph))
        return fail(
            err, ERR_INVALID,
            "the model came quantised, so it already runs in integers: leave out the precision");
    if (has_samples || options->range_count > 0)
        return true;
    struct arena arena = {0};
    struct int8_survey survey;
    const bool surveyed = survey_for_int8(graph, &arena, &survey, err);
    arena_free(&arena);
    /* A transformer with a convolution at its start loses little if that stays in fp32. */
    return surveyed &&
           (survey.convolution_share <= 0.5 ||
            fail(err, ERR_INVALID,
                 "int8 needs samples for this model: most of its weights are in convolutions, "
                 "which take the ranges of their inputs from samples"));
}

#include "runtime/diagnosis/ranking.h"

#include <math.h>
#include <stdlib.h>

#include "runtime/diagnosis/harm.h"

enum { RANKING_SAMPLES = 16 };

struct ranker {
    const struct compare_request *request;
    struct judge judge;
    struct mixture mixture;
    struct program *exact; /* with every layer kept */
};

static bool is_conversion(const struct op *op)
{
    return op == &op_quantize || op == &op_dequantize || op == &op_quantize_linear ||
           op == &op_dequantize_linear || op == &op_reinterpret;
}

/* Whether a layer of a quantised model has rounding of its own. That of a bias, a residual, a clamp
 * or a move of data counts for the layer before. */
static bool rounds(const struct layer *layer)
{
    const struct node *n = &layer->node;
    if (n->op == &op_conv_integer || n->op == &op_matmul_integer)
        return true;
    if (layer_is_edge(layer) || is_conversion(n->op) || (n->op->flags & OP_MOVES_DATA) ||
        n->op == &op_add || n->op == &op_relu || n->op == &op_clip)
        return false;
    for (int i = 0; i < n->input_count; i++)
        if (n->in[i] && (n->in[i]->quant || is_conversion(layer_source(layer, i)->layer->node.op)))
            return true;
    FOR_EACH_USE (use, layer->outputs)
        if (is_conversion(use->layer->node.op))
            return true;
    return false;
}

static bool list_quantised_layers(struct ranker *ranker, struct error *err)
{
    struct graph *loaded = program_loaded_graph(ranker->request->model.program, err);
    if (!loaded)
        return false;
    bool ok = true;
    if (graph_is_quantised(loaded))
        FOR_EACH_LAYER (layer, loaded)
            ok = ok && (!rounds(layer) || mixture_add(&ranker->mixture, layer));
    graph_unref(loaded);
    return ok || fail_memory(err);
}

/* Those that the first sample reaches in 16 bits, and those that can be in int8. */
static bool list_narrowed_layers(struct ranker *ranker, struct error *err)
{
    struct mixture *mixture = &ranker->mixture;
    struct program *model = ranker->request->model.program;
    struct int8_survey survey;
    if (precision_has_int8(mixture->base.precision) &&
        !(survey_for_int8(program_optimised_graph(model), mixture->arena, &survey, err) &&
          mixture_add_survey(mixture, &survey, err)))
        return false;
    struct profile plan = {0};
    struct outcome outcome;
    const struct execution execution = {ranker->judge.samples.inputs[0], .profile = &plan};
    bool ok = trial_run(ranker->judge.context, model, execution, &outcome, err);
    for (struct profile_walk walk = {&plan}; ok && profile_walk_on(&walk);) {
        if (!walk.layer->narrowed || walk.layer->inserted)
            continue;
        struct choice *choice = mixture_add(mixture, walk.layer);
        ok = choice || fail_memory(err);
        if (choice && mixture->base.precision == PRECISION_AUTO)
            choice->narrow = PRECISION_BF16;
    }
    outcome_free(&outcome);
    profile_free(&plan);
    return ok;
}

/* Puts the baseline's outputs in the order of the model's. */
static bool pair_outputs(struct outcome *outcome, const struct compare_request *request,
                         struct error *err)
{
    const size_t count = program_info(request->model.program)->output_count;
    struct outcome paired = {calloc(count, sizeof *paired.outputs), count};
    if (!paired.outputs)
        return fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        const struct tensor *output =
            paired_output(request->model.program, i, request->baseline.program, outcome);
        if (output) {
            paired.outputs[i] = *output;
            blob_ref(output->blob);
        }
    }
    outcome_free(outcome);
    *outcome = paired;
    return true;
}

static bool expect_baseline(struct ranker *ranker, struct error *err)
{
    const struct compare_request *request = ranker->request;
    ranker->judge.samples = request->baseline.samples;
    bool ok = judge_expect_all(&ranker->judge, request->baseline.program, err);
    ranker->judge.samples = request->model.samples;
    for (size_t i = 0; ok && i < request->model.samples.count; i++)
        ok = pair_outputs(&ranker->judge.expected[i], request, err);
    return ok;
}

static int by_added_error(const void *a, const void *b)
{
    const double first = ((const struct ranked_layer *)a)->added_error;
    const double second = ((const struct ranked_layer *)b)->added_error;
    return (first < second) - (first > second);
}

static bool fill_ranking(const struct mixture *mixture, double noise, struct ranking *ranking,
                         struct error *err)
{
    ranking->layers = arena_array(&ranking->arena, mixture->count, sizeof *ranking->layers);
    if (!ranking->layers)
        return fail_memory(err);
    for (size_t i = 0; i < mixture->count; i++) {
        const struct choice *choice = mixture->choices[i];
        if (choice->harm_is_own && choice->harm > 0)
            ranking->layers[ranking->count++] = (struct ranked_layer){
                choice->name, choice->op, sqrt(choice->harm), fmin(choice->harm / noise, 1)};
    }
    qsort(ranking->layers, ranking->count, sizeof *ranking->layers, by_added_error);
    return true;
}

static bool rank(struct ranker *ranker, struct ranking *ranking, struct error *err)
{
    const struct compare_request *request = ranker->request;
    struct mixture *mixture = &ranker->mixture;
    /* A quantised file has no float weights to put a single integer layer among. */
    const bool isolates = mixture->base.precision != PRECISION_DEFAULT;
    if (!(isolates ? list_narrowed_layers : list_quantised_layers)(ranker, err) ||
        !mixture_complete(mixture, err))
        return false;
    if (mixture->count == 0)
        return true;
    if (isolates || !request->baseline.program) {
        ranker->exact = mixture_program(mixture, request->model.program, err);
        if (!ranker->exact || !judge_expect_all(&ranker->judge, ranker->exact, err))
            return false;
    } else if (!expect_baseline(ranker, err)) {
        return wrap(err, "baseline");
    }
    const struct harm_probe probe = {&ranker->judge, RANKING_SAMPLES, mixture,
                                     request->model.program, isolates};
    double noise;
    return judge_noise(&ranker->judge, request->model.program, RANKING_SAMPLES, &noise, err) &&
           measure_harm(&probe, mixture->choices, mixture->count, err) &&
           fill_ranking(mixture, noise, ranking, err);
}

bool rank_layers(const struct trial_context *context, const struct compare_request *request,
                 struct ranking *ranking, struct error *err)
{
    struct ranker ranker = {
        .request = request,
        .judge = {context, request->model.samples},
        .mixture = {*program_options(request->model.program), &ranking->arena},
    };
    /* A precision means the same on both backends, and this one is far faster. */
    ranker.mixture.base.backend = BACKEND_TUNED;
    const bool ok = rank(&ranker, ranking, err);
    judge_free(&ranker.judge);
    mixture_free(&ranker.mixture);
    program_free(ranker.exact);
    return ok;
}

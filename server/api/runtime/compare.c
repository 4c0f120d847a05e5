/* inferd.v1.Runtime.Compare. */
#include "api/runtime/calls.h"
#include "api/runtime/messages.h"
#include "runtime/diagnosis/ranking.h"

/* Rounding alone takes inner layers of a sound ResNet-50 in fp16 to a few hundredths. */
#define DEFAULT_TOLERANCE 0.05

enum { GUESSED_NS = 100 * 1000 * 1000, SAMPLES_FIELD = 14 };

static Inferd__V1__Difference__Side *write_side(struct builder *builder,
                                                const struct difference *difference, int side)
{
    Inferd__V1__Difference__Side *message =
        builder_message(builder, &inferd__v1__difference__side__descriptor);
    if (!message)
        return NULL;
    message->type = (Inferd__V1__DataType)difference->types[side];
    message->summary = write_summary(builder, &difference->distribution.summaries[side]);
    message->overflow_count = difference->distance.overflows[side];
    message->histogram = (uint64_t *)difference->distribution.histograms[side];
    message->n_histogram = HISTOGRAM_BINS;
    return message;
}

static Inferd__V1__Difference **
write_differences(struct builder *builder, const struct difference_list *list, double tolerance)
{
    Inferd__V1__Difference **messages =
        builder_messages(builder, &inferd__v1__difference__descriptor, list->count);
    for (size_t i = 0; messages && i < list->count; i++) {
        const struct difference *difference = &list->items[i];
        Inferd__V1__Difference *message = messages[i];
        message->tensor = builder_text(builder, difference->tensor);
        message->shape = (int64_t *)difference->shape.dims;
        message->n_shape = (size_t)difference->shape.rank;
        message->layer = builder_text(builder, difference->layer);
        message->op = builder_text(builder, difference->op);
        message->replaced = write_names(builder, difference->replaced, &message->n_replaced);
        message->max_error = difference->distance.max_error;
        message->relative_error = difference->distance.relative_error;
        message->snr_db = difference->distance.snr_db;
        message->past_tolerance = !(difference->distance.relative_error <= tolerance);
        message->model = write_side(builder, difference, SIDE_MODEL);
        message->baseline = write_side(builder, difference, SIDE_BASELINE);
        message->histogram_low = difference->distribution.low;
        message->histogram_high = difference->distribution.high;
    }
    return messages;
}

static Inferd__V1__RankedLayer **write_ranking(struct builder *builder,
                                               const struct ranking *ranking)
{
    Inferd__V1__RankedLayer **messages =
        builder_messages(builder, &inferd__v1__ranked_layer__descriptor, ranking->count);
    for (size_t i = 0; messages && i < ranking->count; i++) {
        messages[i]->layer = builder_text(builder, ranking->layers[i].layer);
        messages[i]->op = builder_text(builder, ranking->layers[i].op);
        messages[i]->added_error = ranking->layers[i].added_error;
        messages[i]->share = ranking->layers[i].share;
    }
    return messages;
}

static struct reply *compare(struct rpc *rpc, const struct compare_request *request,
                             double tolerance, bool ranks, struct error *err)
{
    const struct trial_context context = {rpc->team, &rpc->call->cancelled, rpc->call->deadline,
                                          checkpoint_current()};
    struct comparison comparison = {0};
    struct ranking ranking = {0};
    struct reply *reply = NULL;
    if (compare_programs(&context, request, &comparison, err) &&
        (!ranks || rank_layers(&context, request, &ranking, err))) {
        Inferd__V1__CompareResponse response = INFERD__V1__COMPARE_RESPONSE__INIT;
        response.layers = write_differences(&rpc->builder, &comparison.layers, tolerance);
        response.n_layers = comparison.layers.count;
        response.outputs = write_differences(&rpc->builder, &comparison.outputs, tolerance);
        response.n_outputs = comparison.outputs.count;
        response.tolerance = tolerance;
        response.ranking = write_ranking(&rpc->builder, &ranking);
        response.n_ranking = ranking.count;
        reply = builder_pack(&rpc->builder, &response.base, err);
    }
    comparison_free(&comparison);
    arena_free(&ranking.arena);
    return reply;
}

/* `encoded` holds either samples, or the tensors of a single one. */
static bool read_any_samples(struct decoder *decoder, const struct model *model,
                             const struct bulk *encoded, struct samples *samples, struct error *err)
{
    if (encoded->number == SAMPLES_FIELD)
        return read_samples(decoder, model, encoded, samples, err);
    const struct tensor *inputs = read_inputs(decoder, model, encoded, err);
    if (!inputs)
        return false;
    *samples = (struct samples){arena_copy(&decoder->arena, &inputs, sizeof(struct tensor *)), 1};
    return samples->inputs || fail_memory(err);
}

/* Returns a reference. */
static struct model *read_side(struct rpc *rpc, const char *name, const char *version,
                               const struct bulk *inputs, struct compared_side *side,
                               struct error *err)
{
    struct model *model = registry_find(rpc->api->registry, name, version, err);
    if (!model)
        return NULL;
    side->program = model->program;
    if (read_any_samples(&rpc->decoder, model, inputs, &side->samples, err))
        return model;
    error_prefix(err, "model \"%s\"", name);
    model_unref(model);
    return NULL;
}

struct reply *answer_compare(struct rpc *rpc, const void *unused, struct error *err)
{
    (void)unused;
    const struct span encoded = span_of(&rpc->call->request);
    struct bulk inputs = {bulk_has(encoded, SAMPLES_FIELD) ? SAMPLES_FIELD : TENSORS_FIELD};
    const Inferd__V1__CompareRequest *message =
        bulk_decode(&rpc->decoder, &inferd__v1__compare_request__descriptor, encoded, &inputs, err);
    if (!message)
        return NULL;
    if (message->n_inputs > 0 || (inputs.number == SAMPLES_FIELD && inputs.count == 0))
        return fail_null(err, ERR_INVALID, "expected either inputs or samples");
    double tolerance = message->limit_case ? message->tolerance : DEFAULT_TOLERANCE;
    if (!(tolerance >= 0))
        return fail_null(err, ERR_INVALID, "the tolerance is %g; expected 0 or more", tolerance);
    struct tap_selection taps = {(const char *const *)message->patterns, message->n_patterns};
    struct compare_request request = {.taps = taps.count ? &taps : NULL};
    struct model *model =
        read_side(rpc, message->model, message->version, &inputs, &request.model, err);
    bool has_baseline = model && *message->baseline_model;
    struct model *baseline =
        has_baseline ? read_side(rpc, message->baseline_model, message->baseline_version, &inputs,
                                 &request.baseline, err)
                     : NULL;
    struct reply *reply = model && (baseline || !has_baseline)
                              ? compare(rpc, &request, tolerance, message->rank, err)
                              : NULL;
    model_unref(baseline);
    model_unref(model);
    return reply;
}

enum rpc_place place_compare(struct rpc *rpc)
{
    rpc->cost_ns = GUESSED_NS;
    return RUN_ON_WORKER;
}

#include "lib/decode_diagnosis.h"

#include <inferd/debug.h>
#include <runtime.pb.h>

#include "lib/decode_tensor.h"

static bool read_layer_input(pb_istream_t *stream, struct reply *reply, void *out)
{
    struct inferd_layer_input *input = out;
    inferd_v1_LayerView_Input message = {.tensor = into(reply, read_description, &input->tensor)};
    if (!pb_decode(stream, inferd_v1_LayerView_Input_fields, &message))
        return false;
    if (!input->tensor.name)
        PB_RETURN_ERROR(stream, "a layer's input has no tensor");
    input->source_id = message.source_id;
    input->source_slot = message.source_slot;
    return true;
}

bool read_layer_view(pb_istream_t *stream, struct reply *reply, void *out)
{
    struct inferd_layer_view *layer = out;
    struct field inputs = list_of(reply, read_layer_input, struct inferd_layer_input);
    struct field outputs = list_of(reply, read_description, struct inferd_tensor);
    struct field replaced = list_of(reply, read_string, char *);
    inferd_v1_LayerView message = {
        .name = into_string(reply, &layer->name),
        .op = into_string(reply, &layer->op),
        .parameters = into_string(reply, &layer->parameters),
        .kernel = into_string(reply, &layer->kernel),
        .inputs = into_list(&inputs),
        .outputs = into_list(&outputs),
        .replaced = into_list(&replaced),
    };
    if (!pb_decode(stream, inferd_v1_LayerView_fields, &message))
        return false;

    layer->id = message.id;
    layer->inputs = (const struct inferd_layer_input *const *)pointers_to(&inputs);
    layer->input_count = inputs.count;
    layer->outputs = outputs.items;
    layer->output_count = outputs.count;
    layer->replaced = (const char *const *)replaced.items;
    layer->replaced_count = replaced.count;
    layer->inserted = message.inserted;
    return layer->inputs != NULL;
}

static struct inferd_summary summary_of(const inferd_v1_Summary *message)
{
    return (struct inferd_summary){message->min, message->max, message->mean, message->nan_count,
                                   message->infinity_count};
}

bool read_tap(pb_istream_t *stream, struct reply *reply, void *out)
{
    struct inferd_tap *tap = out;
    inferd_v1_Tap message = {
        .layer = into_string(reply, &tap->layer),
        .op = into_string(reply, &tap->op),
        .tensor = into(reply, read_tapped_tensor, &tap->tensor),
    };
    if (!pb_decode(stream, inferd_v1_Tap_fields, &message))
        return false;
    if (!tap->tensor.name)
        PB_RETURN_ERROR(stream, "a tap has no tensor");
    tap->id = message.id;
    tap->slot = message.slot;
    tap->in_loop = message.in_loop;
    tap->iteration = message.iteration;
    tap->summary = summary_of(&message.summary);
    return true;
}

static bool require_order(pb_istream_t *stream, uint64_t start_ns, uint64_t end_ns)
{
    if (end_ns < start_ns)
        PB_RETURN_ERROR(stream, "a workload ends before it starts");
    return true;
}

static bool read_helper(pb_istream_t *stream, struct reply *reply, void *out)
{
    (void)reply;
    inferd_v1_Profile_Help message = {0};
    if (!pb_decode(stream, inferd_v1_Profile_Help_fields, &message))
        return false;
    *(struct inferd_helper *)out =
        (struct inferd_helper){message.worker, message.start_ns, message.end_ns};
    return require_order(stream, message.start_ns, message.end_ns);
}

static bool read_workload(pb_istream_t *stream, struct reply *reply, void *out)
{
    struct inferd_layer_view *layer = reply_allocate(reply, sizeof *layer);
    struct field helpers = list_of(reply, read_helper, struct inferd_helper);
    inferd_v1_Profile_Workload message = {.layer = into(reply, read_layer_view, layer),
                                          .helpers = into_list(&helpers)};
    if (!layer || !pb_decode(stream, inferd_v1_Profile_Workload_fields, &message))
        return false;
    if (!layer->name)
        PB_RETURN_ERROR(stream, "a workload has no layer");

    struct inferd_workload *workload = out;
    *workload = (struct inferd_workload){
        .layer = layer,
        .start_ns = message.start_ns,
        .end_ns = message.end_ns,
        .flops = message.flops,
        .helpers = (const struct inferd_helper *const *)pointers_to(&helpers),
        .helper_count = helpers.count,
        .runs = message.runs ? message.runs : 1, /* older daemons do not say */
    };
    return workload->helpers && require_order(stream, message.start_ns, message.end_ns);
}

bool read_profile(pb_istream_t *stream, struct reply *reply, void *out)
{
    struct inferd_profile *profile = reply_allocate(reply, sizeof *profile);
    struct field workloads = list_of(reply, read_workload, struct inferd_workload);
    inferd_v1_Profile message = {.workloads = into_list(&workloads)};
    if (!profile || !pb_decode(stream, inferd_v1_Profile_fields, &message))
        return false;
    profile->workloads = (const struct inferd_workload *const *)pointers_to(&workloads);
    profile->workload_count = workloads.count;
    profile->planning_ns = message.planning_ns;
    *(const struct inferd_profile **)out = profile;
    return profile->workloads != NULL;
}

static const struct inferd_difference_side *side_of(const inferd_v1_Difference_Side *message,
                                                    const struct field *bins)
{
    struct inferd_difference_side *side = reply_allocate(bins->reply, sizeof *side);
    if (side)
        *side = (struct inferd_difference_side){
            .type = (enum inferd_type)message->type,
            .summary = summary_of(&message->summary),
            .overflow_count = message->overflow_count,
            .histogram = bins->items,
            .bin_count = bins->count,
        };
    return side;
}

static bool read_difference(pb_istream_t *stream, struct reply *reply, void *out)
{
    struct inferd_difference *difference = out;
    struct field dims = numbers_of(reply, read_int64, int64_t);
    struct field model_bins = numbers_of(reply, read_int64, uint64_t);
    struct field baseline_bins = model_bins;
    struct field replaced = list_of(reply, read_string, char *);
    inferd_v1_Difference message = {
        .tensor = into_string(reply, &difference->tensor),
        .shape = into_list(&dims),
        .layer = into_string(reply, &difference->layer),
        .op = into_string(reply, &difference->op),
        .replaced = into_list(&replaced),
        .model.histogram = into_list(&model_bins),
        .baseline.histogram = into_list(&baseline_bins),
    };
    if (!pb_decode(stream, inferd_v1_Difference_fields, &message))
        return false;

    difference->rank = (int32_t)dims.count;
    difference->shape = dims.items;
    difference->replaced = (const char *const *)replaced.items;
    difference->replaced_count = replaced.count;
    difference->max_error = message.max_error;
    difference->relative_error = message.relative_error;
    difference->snr_db = message.snr_db;
    difference->past_tolerance = message.past_tolerance;
    difference->model = side_of(&message.model, &model_bins);
    difference->baseline = side_of(&message.baseline, &baseline_bins);
    difference->histogram_low = message.histogram_low;
    difference->histogram_high = message.histogram_high;
    return difference->model && difference->baseline;
}

static bool read_ranked_layer(pb_istream_t *stream, struct reply *reply, void *out)
{
    struct inferd_ranked_layer *ranked = out;
    inferd_v1_RankedLayer message = {.layer = into_string(reply, &ranked->layer),
                                     .op = into_string(reply, &ranked->op)};
    if (!pb_decode(stream, inferd_v1_RankedLayer_fields, &message))
        return false;
    ranked->added_error = message.added_error;
    ranked->share = message.share;
    return true;
}

bool read_comparison(pb_istream_t *stream, struct reply *reply, void *out)
{
    struct field layers = list_of(reply, read_difference, struct inferd_difference);
    struct field outputs = layers;
    struct field ranking = list_of(reply, read_ranked_layer, struct inferd_ranked_layer);
    inferd_v1_CompareResponse message = {.layers = into_list(&layers),
                                         .outputs = into_list(&outputs),
                                         .ranking = into_list(&ranking)};
    if (!pb_decode(stream, inferd_v1_CompareResponse_fields, &message))
        return false;

    struct inferd_comparison *comparison = out;
    *comparison = (struct inferd_comparison){
        .layers = (const struct inferd_difference *const *)pointers_to(&layers),
        .layer_count = layers.count,
        .outputs = (const struct inferd_difference *const *)pointers_to(&outputs),
        .output_count = outputs.count,
        .tolerance = message.tolerance,
        .ranking = (const struct inferd_ranked_layer *const *)pointers_to(&ranking),
        .ranking_count = ranking.count,
    };
    return comparison->layers && comparison->outputs && comparison->ranking;
}

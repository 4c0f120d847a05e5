#include "lib/decode.h"

#include <runtime.pb.h>

#include "lib/decode_diagnosis.h"
#include "lib/decode_tensor.h"

/* struct inferd_tensor is fixed, so the aliases go beside the tensors. */
static bool split_ports(const struct field *list, const struct inferd_tensor **tensors,
                        const char *const **aliases)
{
    const struct port *ports = list->items;
    struct inferd_tensor *own = reply_allocate(list->reply, list->count * sizeof *own);
    const char **names = (const char **)reply_allocate(list->reply, list->count * sizeof *names);
    if (!own || !names)
        return false;
    for (size_t i = 0; i < list->count; i++) {
        own[i] = ports[i].tensor;
        names[i] = ports[i].alias;
    }
    *tensors = own;
    *aliases = names;
    return true;
}

static bool read_model(pb_istream_t *stream, struct reply *reply, void *out)
{
    struct inferd_model *model = out;
    struct field inputs = list_of(reply, read_port, struct port);
    struct field outputs = inputs;
    struct field warnings = list_of(reply, read_string, char *);
    struct field kept = warnings;
    struct field in_bf16 = warnings;
    struct field signatures = warnings;
    inferd_v1_ModelInfo message = {
        .name = into_string(reply, &model->name),
        .version = into_string(reply, &model->version),
        .format = into_string(reply, &model->format),
        .inputs = into_list(&inputs),
        .outputs = into_list(&outputs),
        .options.keep_fp32 = into_list(&kept),
        .options.keep_bf16 = into_list(&in_bf16),
        .warnings = into_list(&warnings),
        .source = into_string(reply, &model->source),
        .copy_of = into_string(reply, &model->copy_of),
        .hides = into_string(reply, &model->hides),
        .unbatched_reason = into_string(reply, &model->unbatched_reason),
        .signature = into_string(reply, &model->signature),
        .signatures = into_list(&signatures),
    };
    if (!pb_decode(stream, inferd_v1_ModelInfo_fields, &message) ||
        !split_ports(&inputs, &model->inputs, &model->input_aliases) ||
        !split_ports(&outputs, &model->outputs, &model->output_aliases))
        return false;

    model->input_count = inputs.count;
    model->output_count = outputs.count;
    model->warnings = (const char *const *)warnings.items;
    model->warning_count = warnings.count;
    model->backend = (enum inferd_backend)message.options.backend;
    model->persistent = message.persistent;
    model->debug = message.options.debug;
    model->precision = (enum inferd_precision)message.options.precision;
    model->keep_fp32 = (const char *const *)kept.items;
    model->keep_fp32_count = kept.count;
    model->keep_bf16 = (const char *const *)in_bf16.items;
    model->keep_bf16_count = in_bf16.count;
    model->batched = message.batched;
    model->signatures = (const char *const *)signatures.items;
    model->signature_count = signatures.count;
    return true;
}

static bool require_model(pb_istream_t *stream, const struct inferd_model *model)
{
    if (!model || !model->name)
        PB_RETURN_ERROR(stream, "it describes no model");
    return true;
}

static bool read_load_response(pb_istream_t *stream, struct reply *reply, void *out)
{
    inferd_v1_LoadResponse message = {.model = into(reply, read_model, out)};
    return pb_decode(stream, inferd_v1_LoadResponse_fields, &message) && require_model(stream, out);
}

static bool read_describe_response(pb_istream_t *stream, struct reply *reply, void *out)
{
    inferd_v1_DescribeResponse message = {.model = into(reply, read_model, out)};
    return pb_decode(stream, inferd_v1_DescribeResponse_fields, &message) &&
           require_model(stream, out);
}

static bool read_graph_response(pb_istream_t *stream, struct reply *reply, void *out)
{
    struct inferd_model *model = reply_allocate(reply, sizeof *model);
    struct field layers = list_of(reply, read_layer_view, struct inferd_layer_view);
    inferd_v1_DescribeResponse message = {.model = into(reply, read_model, model),
                                          .layers = into_list(&layers)};
    if (!model || !pb_decode(stream, inferd_v1_DescribeResponse_fields, &message))
        return false;
    struct inferd_graph_view *view = out;
    view->model = model;
    view->layers = (const struct inferd_layer_view *const *)pointers_to(&layers);
    view->layer_count = layers.count;
    return view->layers && require_model(stream, model);
}

static bool read_list_response(pb_istream_t *stream, struct reply *reply, void *out)
{
    struct inferd_model_list *list = out;
    struct field models = list_of(reply, read_model, struct inferd_model);
    inferd_v1_ListResponse message = {.models = into_list(&models)};
    if (!pb_decode(stream, inferd_v1_ListResponse_fields, &message))
        return false;
    list->models = (const struct inferd_model *const *)pointers_to(&models);
    list->count = models.count;
    return list->models != NULL;
}

static bool read_pass(pb_istream_t *stream, struct reply *reply, void *out)
{
    struct inferd_pass *pass = out;
    inferd_v1_OptimizeReport_Pass message = {.name = into_string(reply, &pass->name)};
    if (!pb_decode(stream, inferd_v1_OptimizeReport_Pass_fields, &message))
        return false;
    pass->rewrites = message.rewrites;
    return true;
}

static bool read_planned_layer(pb_istream_t *stream, struct reply *reply, void *out)
{
    struct inferd_planned_layer *layer = out;
    struct field replaced = list_of(reply, read_string, char *);
    inferd_v1_OptimizeReport_PlannedLayer message = {
        .name = into_string(reply, &layer->name),
        .op = into_string(reply, &layer->op),
        .kernel = into_string(reply, &layer->kernel),
        .fallback_reason = into_string(reply, &layer->fallback_reason),
        .replaced = into_list(&replaced),
    };
    if (!pb_decode(stream, inferd_v1_OptimizeReport_PlannedLayer_fields, &message))
        return false;
    layer->type = (enum inferd_type)message.type;
    layer->backend = (enum inferd_backend)message.backend;
    layer->replaced = (const char *const *)replaced.items;
    layer->replaced_count = replaced.count;
    return true;
}

static bool read_report(pb_istream_t *stream, struct reply *reply, void *out)
{
    struct inferd_model *model = reply_allocate(reply, sizeof *model);
    struct inferd_guard *guard = reply_allocate(reply, sizeof *guard);
    struct field inputs = list_of(reply, read_description, struct inferd_tensor);
    struct field passes = list_of(reply, read_pass, struct inferd_pass);
    struct field layers = list_of(reply, read_planned_layer, struct inferd_planned_layer);
    inferd_v1_OptimizeReport message = {
        .model = into(reply, read_model, model),
        .planned_inputs = into_list(&inputs),
        .passes = into_list(&passes),
        .layers = into_list(&layers),
    };
    if (!model || !guard || !pb_decode(stream, inferd_v1_OptimizeReport_fields, &message))
        return false;

    *guard = (struct inferd_guard){
        .unguarded_error = message.guard.unguarded_error,
        .error = message.guard.error,
        .trials = message.guard.trials,
        .target_error = message.guard.target_error,
        .fp32_ns = message.guard.fp32_ns,
        .unguarded_ns = message.guard.unguarded_ns,
        .served_ns = message.guard.served_ns,
    };
    struct inferd_report *report = out;
    *report = (struct inferd_report){
        .model = model,
        .planned_inputs = inputs.items,
        .planned_input_count = inputs.count,
        .passes = (const struct inferd_pass *const *)pointers_to(&passes),
        .pass_count = passes.count,
        .layers = (const struct inferd_planned_layer *const *)pointers_to(&layers),
        .layer_count = layers.count,
        .weight_bytes_before = message.before.weight_bytes,
        .weight_bytes_after = message.after.weight_bytes,
        .arena_bytes_before = message.before.arena_bytes,
        .arena_bytes_after = message.after.arena_bytes,
        .guard = message.has_guard ? guard : NULL,
    };
    return report->passes && report->layers;
}

static bool read_optimize_response(pb_istream_t *stream, struct reply *reply, void *out)
{
    const struct inferd_report *report = out;
    inferd_v1_OptimizeResponse message = {.report = into(reply, read_report, out)};
    return pb_decode(stream, inferd_v1_OptimizeResponse_fields, &message) &&
           require_model(stream, report->model);
}

static bool read_execute_response(pb_istream_t *stream, struct reply *reply, void *out)
{
    struct inferd_result *result = out;
    struct field outputs = list_of(reply, read_output, struct inferd_tensor);
    struct field taps = list_of(reply, read_tap, struct inferd_tap);
    inferd_v1_ExecuteResponse message = {
        .taps = into_list(&taps),
        .profile = into(reply, read_profile, &result->profile),
        .version = into_string(reply, &result->version),
        .outputs = into_list(&outputs),
    };
    if (!pb_decode(stream, inferd_v1_ExecuteResponse_fields, &message) ||
        !place_outputs(stream, reply, outputs.items, outputs.count))
        return false;
    result->outputs = outputs.items;
    result->output_count = outputs.count;
    result->queue_ns = message.queue_ns;
    result->run_ns = message.run_ns;
    result->taps = (const struct inferd_tap *const *)pointers_to(&taps);
    result->tap_count = taps.count;
    return result->taps != NULL;
}

static bool read_unload_response(pb_istream_t *stream, struct reply *reply, void *out)
{
    (void)reply, (void)out;
    return pb_decode(stream, inferd_v1_UnloadResponse_fields, &(inferd_v1_UnloadResponse){0});
}

static void *decode(struct message *message, value_reader *read, size_t root_size,
                    struct failure *failure)
{
    pb_istream_t stream = pb_istream_from_buffer(message->data, message->size);
    struct reply *reply = reply_new(message, root_size);
    if (reply && read(&stream, reply, reply_root(reply)))
        return reply_root(reply);

    if (!reply || reply_is_exhausted(reply))
        failure_set(failure, INFERD_RESOURCE_EXHAUSTED, "the reply needs too much memory");
    else
        failure_set(failure, INFERD_INTERNAL, "the reply is malformed: %s", PB_GET_ERROR(&stream));
    if (reply)
        inferd_free(reply_root(reply));
    return NULL;
}

void *decode_load_response(struct message *message, struct failure *failure)
{
    return decode(message, read_load_response, sizeof(struct inferd_model), failure);
}

void *decode_describe_response(struct message *message, struct failure *failure)
{
    return decode(message, read_describe_response, sizeof(struct inferd_model), failure);
}

void *decode_graph_response(struct message *message, struct failure *failure)
{
    return decode(message, read_graph_response, sizeof(struct inferd_graph_view), failure);
}

void *decode_list_response(struct message *message, struct failure *failure)
{
    return decode(message, read_list_response, sizeof(struct inferd_model_list), failure);
}

void *decode_optimize_response(struct message *message, struct failure *failure)
{
    return decode(message, read_optimize_response, sizeof(struct inferd_report), failure);
}

void *decode_execute_response(struct message *message, struct failure *failure)
{
    return decode(message, read_execute_response, sizeof(struct inferd_result), failure);
}

void *decode_compare_response(struct message *message, struct failure *failure)
{
    return decode(message, read_comparison, sizeof(struct inferd_comparison), failure);
}

void *decode_unload_response(struct message *message, struct failure *failure)
{
    return decode(message, read_unload_response, 1, failure);
}

bool decode_search_progress(const struct message *message, struct inferd_search_progress *progress)
{
    pb_istream_t stream = pb_istream_from_buffer(message->data, message->size);
    inferd_v1_OptimizeResponse event = {0};
    if (!pb_decode(&stream, inferd_v1_OptimizeResponse_fields, &event) || !event.has_progress)
        return false;
    *progress = (struct inferd_search_progress){
        .total_layers = event.progress.total_layers,
        .settled_layers = event.progress.settled_layers,
        .kept_layers = event.progress.kept_layers,
        .trials = event.progress.trials,
        .stage = (enum inferd_search_stage)event.progress.stage,
        .stage_done = event.progress.stage_done,
        .stage_total = event.progress.stage_total,
    };
    return true;
}

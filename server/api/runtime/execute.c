/* inferd.v1.Runtime.Execute. */
#include "api/runtime/calls.h"
#include "api/runtime/messages.h"

enum { TAP_DATA_LIMIT = 512 << 20 };

static bool is_decoded_inline(const struct call *call)
{
    static const uint32_t bulk_path[] = {TENSORS_FIELD, TENSOR_DATA_FIELD, 0};
    return decodes_inline(span_of(&call->request), bulk_path);
}

static struct destination peek(struct model_call *inference, struct span message)
{
    const Inferd__V1__ExecuteRequest *start = bulk_decode_start(
        &inference->rpc.decoder, &inferd__v1__execute_request__descriptor, message);
    return start ? (struct destination){start->model, start->version, start->priority}
                 : (struct destination){0};
}

static bool read_taps(struct model_call *inference, const Inferd__V1__TapRequest *request,
                      struct error *err)
{
    struct request *served = &inference->request;
    /* A model optimised for debugging returns taps without being asked, but only to admins. */
    if (!request && served->model->options.debug && !call_check_admin(inference->rpc.call, err))
        return true;
    tap_log_init(&served->tap_log, request && request->with_data ? TAP_DATA_LIMIT : 0);
    if (!request)
        return true;
    struct tap_selection named = {(const char *const *)request->patterns, request->n_patterns};
    served->taps =
        named.count ? arena_copy(&inference->rpc.decoder.arena, &named, sizeof named) : &all_taps;
    return served->taps || fail_memory(err);
}

static bool read_execute(struct model_call *inference, struct span message, struct error *err)
{
    struct bulk inputs = {.number = TENSORS_FIELD};
    const Inferd__V1__ExecuteRequest *request = bulk_decode(
        &inference->rpc.decoder, &inferd__v1__execute_request__descriptor, message, &inputs, err);
    if (!request)
        return false;
    if ((request->taps || request->profile) && !call_check_admin(inference->rpc.call, err))
        return wrap(err, "taps and profiles");
    if (!model_call_begin(inference, request->model, request->version, err) ||
        !request_choose_signature(&inference->request, request->signature, err))
        return false;
    inference->request.priority = request->priority;
    for (size_t i = 0; i < inputs.count; i++) {
        struct offered_input input;
        if (!read_tensor(&inference->rpc.decoder, inputs.spans[i], &input, err) ||
            !request_add_input(&inference->request, &input, err))
            return false;
    }
    for (size_t i = 0; i < request->n_outputs; i++)
        if (!request_choose_output(&inference->request, request->outputs[i], err))
            return false;
    return read_taps(inference, request->taps, err) &&
           (!request->profile || request_add_profile(&inference->request, err));
}

static Inferd__V1__Tap **write_taps(struct builder *builder, const struct tap_log *log)
{
    Inferd__V1__Tap **messages =
        builder_messages(builder, &inferd__v1__tap__descriptor, log->count);
    for (size_t i = 0; messages && i < log->count; i++) {
        const struct tap_record *record = &log->records[i];
        Inferd__V1__Tap *message = messages[i];
        message->id = record->tap.id;
        message->layer = builder_text(builder, record->tap.layer);
        message->op = builder_text(builder, record->tap.op);
        message->slot = (uint32_t)record->tap.slot;
        message->in_loop = record->tap.is_in_loop;
        message->iteration = (uint64_t)record->tap.iteration;
        message->summary = write_summary(builder, &record->summary);
        message->tensor = write_tensor_header(builder, record->tap.tensor, &record->tensor);
        if (message->tensor && record->tensor.data) {
            const struct span wire = tensor_wire(&record->tensor);
            message->tensor->data = (ProtobufCBinaryData){wire.size, (uint8_t *)wire.data};
        }
    }
    return messages;
}

static void write_workload(struct builder *builder, const struct profile_entry *entry,
                           int64_t origin, Inferd__V1__Profile__Workload *message)
{
    const struct layer *layer = entry->layer;
    message->layer = write_layer_view(builder, layer);
    message->start_ns = (uint64_t)(entry->start - origin);
    message->end_ns = (uint64_t)(entry->end - origin);
    message->runs = entry->runs;
    message->flops = layer->outputs->shaped ? node_flops(&layer->node) * (double)entry->runs : 0;
    message->helpers =
        builder_messages(builder, &inferd__v1__profile__help__descriptor, entry->helper_count);
    message->n_helpers = entry->helper_count;
    for (size_t i = 0; message->helpers && i < entry->helper_count; i++) {
        message->helpers[i]->worker = (uint32_t)entry->helpers[i].thread;
        message->helpers[i]->start_ns = (uint64_t)(entry->helpers[i].start - origin);
        message->helpers[i]->end_ns = (uint64_t)(entry->helpers[i].end - origin);
    }
}

static Inferd__V1__Profile *write_profile(struct builder *builder, const struct profile *profile)
{
    Inferd__V1__Profile *message =
        profile ? builder_message(builder, &inferd__v1__profile__descriptor) : NULL;
    if (!message)
        return NULL;
    message->planning_ns = (uint64_t)profile->planning_ns;
    message->workloads =
        builder_messages(builder, &inferd__v1__profile__workload__descriptor, profile->entry_count);
    message->n_workloads = profile->entry_count;
    for (size_t i = 0; message->workloads && i < profile->entry_count; i++)
        write_workload(builder, &profile->entries[i], profile->start, message->workloads[i]);
    return message;
}

static struct reply *write_execute(const struct model_call *inference, struct builder *builder,
                                   struct error *err)
{
    const struct request *served = &inference->request;
    Inferd__V1__ExecuteResponse response = INFERD__V1__EXECUTE_RESPONSE__INIT;
    response.version = builder_decimal(builder, served->model->version);
    response.queue_ns = (uint64_t)served->queue_ns;
    response.run_ns = (uint64_t)served->run_ns;
    response.taps = write_taps(builder, &served->tap_log);
    response.n_taps = served->tap_log.count;
    response.profile = write_profile(builder, served->profile);
    const struct attachment *outputs =
        write_tensors(builder, TENSORS_FIELD, served->outputs, served->output_count);
    return builder_pack_with(builder, &response.base, outputs, served->output_count, err);
}

const struct model_codec execute_codec = {
    .is_decoded_inline = is_decoded_inline,
    .peek = peek,
    .read = read_execute,
    .write = write_execute,
};

/* ModelInfer and ModelStreamInfer. */
#include <string.h>

#include "api/inference/calls.h"
#include "api/inference/infer.h"
#include "api/inference/parameters.h"
#include "api/inference/typed_contents.h"
#include "base/checked.h"

enum { RAW_INPUTS_FIELD = 7, RAW_OUTPUTS_FIELD = 6, STREAM_RESPONSE_FIELD = 2 };

static bool is_decoded_inline(const struct call *call)
{
    static const uint32_t bulk_path[] = {RAW_INPUTS_FIELD, 0};
    return decodes_inline(span_of(&call->request), bulk_path);
}

static struct destination peek(struct model_call *inference, struct span message)
{
    const Inference__ModelInferRequest *start = bulk_decode_start(
        &inference->rpc.decoder, &inference__model_infer_request__descriptor, message);
    inference->message = start; /* a refusal on a stream needs the id */
    if (!start)
        return (struct destination){0};
    struct destination to = {start->model_name, start->model_version};
    struct error ignored; /* the full decode reports any error */
    (void)parameter_count(&start->base, "priority", &to.priority, &ignored);
    return to;
}

struct message_source {
    struct input_source source;
    struct bulk raw;
    size_t taken;
};

static bool read_contents(struct input_source *source, struct model_call *inference,
                          const input_message *message, struct offered_input *input,
                          struct error *err)
{
    struct message_source *from = CONTAINER_OF(source, struct message_source, source);
    if (from->raw.count == 0)
        return read_typed_contents(message->contents, &inference->rpc.decoder.arena, input, err);
    if (message->contents && protobuf_c_message_get_packed_size(&message->contents->base) > 0)
        return fail(err, ERR_INVALID, "it has contents, but the request has raw_input_contents");
    input->data = from->raw.spans[from->taken].data;
    input->size = from->raw.spans[from->taken++].size;
    return true;
}

static bool read_request(struct model_call *inference, struct span message, struct error *err)
{
    struct message_source from = {.source.read = read_contents, .raw.number = RAW_INPUTS_FIELD};
    const Inference__ModelInferRequest *request =
        bulk_decode(&inference->rpc.decoder, &inference__model_infer_request__descriptor, message,
                    &from.raw, err);
    inference->message = request;
    if (!request || !model_call_begin(inference, request->model_name, request->model_version, err))
        return false;
    if (from.raw.count > 0 && from.raw.count != request->n_inputs)
        return fail(err, ERR_INVALID, "the request has %zu inputs, but %zu raw_input_contents",
                    request->n_inputs, from.raw.count);
    return infer_read(inference, &from.source, err);
}

/* Triton's clients learn from this that no more responses to the request will come. */
static void mark_final(struct builder *builder, Inference__ModelInferResponse *response)
{
    Inference__InferParameter *value =
        builder_message(builder, &inference__infer_parameter__descriptor);
    response->parameters = builder_messages(
        builder, &inference__model_infer_response__parameters_entry__descriptor, 1);
    if (!value || !response->parameters)
        return;
    value->parameter_choice_case = INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_BOOL_PARAM;
    value->bool_param = true;
    response->parameters[0]->key = "triton_final_response";
    response->parameters[0]->value = value;
    response->n_parameters = 1;
}

static struct reply *write_results(const struct model_call *inference, const struct result *results,
                                   struct builder *builder, struct error *err)
{
    const Inference__ModelInferRequest *request = inference->message;
    size_t count = inference->request.output_count;
    Inference__ModelInferResponse response = INFERENCE__MODEL_INFER_RESPONSE__INIT;
    response.model_name = request->model_name;
    response.model_version = builder_decimal(builder, inference->request.model->version);
    response.id = request->id;
    response.outputs = builder_messages(
        builder, &inference__model_infer_response__infer_output_tensor__descriptor, count);
    response.n_outputs = count;
    struct attachment *raw = builder_array(builder, count, sizeof *raw);
    for (size_t i = 0; response.outputs && raw && i < count; i++) {
        response.outputs[i]->name = results[i].name;
        response.outputs[i]->datatype = (char *)dtype_name(results[i].tensor->type);
        response.outputs[i]->shape = (int64_t *)results[i].tensor->shape.dims;
        response.outputs[i]->n_shape = (size_t)results[i].tensor->shape.rank;
        raw[i] = (struct attachment){.number = RAW_OUTPUTS_FIELD, .tensor = results[i].tensor};
    }
    if (!inference->rpc.call->method->call_per_message)
        return builder_pack_with(builder, &response.base, raw, count, err);
    mark_final(builder, &response);
    return builder_pack_inside(builder, STREAM_RESPONSE_FIELD, &response.base, raw, count, err);
}

static struct reply *write_response(const struct model_call *inference, struct builder *builder,
                                    struct error *err)
{
    return infer_write(inference, write_results, builder, err);
}

static struct reply *write_stream_failure(const struct model_call *inference,
                                          struct builder *builder, struct error *err)
{
    const Inference__ModelInferRequest *request = inference->message;
    const char *wants_status = call_header(inference->rpc.call, "triton_grpc_error");
    if (!request || (wants_status && strcmp(wants_status, "true") == 0))
        return NULL;
    Inference__ModelInferResponse failed = INFERENCE__MODEL_INFER_RESPONSE__INIT;
    failed.id = request->id;
    mark_final(builder, &failed);
    Inference__ModelStreamInferResponse response = INFERENCE__MODEL_STREAM_INFER_RESPONSE__INIT;
    response.error_message = builder_text(builder, err->message);
    response.infer_response = &failed;
    return builder_pack(builder, &response.base, err);
}

const struct model_codec infer_grpc_codec = {is_decoded_inline, peek, read_request, write_response};
const struct model_codec infer_stream_codec = {is_decoded_inline, peek, read_request,
                                               write_response, write_stream_failure};

#include "api/model_infer.h"

#include <string.h>

#include "api/typed_contents.h"

enum { RAW_INPUTS_FIELD = 7, RAW_OUTPUTS_FIELD = 6 };

typedef Inference__ModelInferRequest__InferInputTensor input_message;
typedef Inference__ModelInferRequest__InferRequestedOutputTensor output_message;

/* Clients send zero or an empty string for a feature that they do not use. */
static bool is_set(const Inference__InferParameter *value)
{
    switch (value ? value->parameter_choice_case : 0) {
    case INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_INT64_PARAM:
        return value->int64_param != 0;
    case INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_UINT64_PARAM:
        return value->uint64_param != 0;
    case INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_STRING_PARAM:
        return *value->string_param != '\0';
    default:
        return false;
    }
}

/* To ignore one of these would give an answer to another question. */
static bool check_parameter(const char *key, const Inference__InferParameter *value,
                            struct error *err)
{
    bool changes_answer = strcmp(key, "sequence_id") == 0 || strcmp(key, "classification") == 0 ||
                          strcmp(key, "shared_memory_region") == 0;
    if (changes_answer && is_set(value))
        return fail(err, ERR_UNSUPPORTED, "the parameter \"%s\" is not supported", key);
    return true;
}

static bool has_values(const Inference__InferTensorContents *contents)
{
    return contents && protobuf_c_message_get_packed_size(&contents->base) > 0;
}

/* `raw` is NULL where the request has typed contents. */
static bool read_input(struct arena *arena, const input_message *message, const struct span *raw,
                       struct offered_input *input, struct error *err)
{
    for (size_t i = 0; i < message->n_parameters; i++)
        if (!check_parameter(message->parameters[i]->key, message->parameters[i]->value, err))
            return false;
    *input = (struct offered_input){
        .name = message->name,
        .type = dtype_parse(message->datatype),
        .dims = message->shape,
        .rank = message->n_shape,
    };
    if (input->type == DT_NONE)
        return fail(err, ERR_INVALID, "datatype \"%s\" is not BOOL or a numeric one, such as FP32",
                    message->datatype);
    if (!raw)
        return read_typed_contents(message->contents, arena, input, err);
    if (has_values(message->contents))
        return fail(err, ERR_INVALID, "it has contents, but the request has raw_input_contents");
    input->data = raw->data;
    input->size = raw->size;
    return true;
}

static bool add_inputs(struct run *run, const Inference__ModelInferRequest *request,
                       const struct bulk *raw, struct error *err)
{
    if (raw->count > 0 && raw->count != request->n_inputs)
        return fail(err, ERR_INVALID, "the request has %zu inputs, but %zu raw_input_contents",
                    request->n_inputs, raw->count);
    for (size_t i = 0; i < request->n_inputs; i++) {
        const struct span *bytes = raw->count > 0 ? &raw->spans[i] : NULL;
        struct offered_input input;
        if (!read_input(&run->decoder.arena, request->inputs[i], bytes, &input, err))
            return wrap(err, "input \"%s\"", request->inputs[i]->name);
        if (!inference_add_input(&run->inference, &input, err))
            return false;
    }
    return true;
}

static bool choose_output(struct run *run, const output_message *message, struct error *err)
{
    for (size_t i = 0; i < message->n_parameters; i++)
        if (!check_parameter(message->parameters[i]->key, message->parameters[i]->value, err))
            return wrap(err, "output \"%s\"", message->name);
    return inference_choose_output(&run->inference, message->name, err);
}

static bool read_request(struct run *run, struct span message, struct error *err)
{
    struct bulk raw = {.number = RAW_INPUTS_FIELD};
    const Inference__ModelInferRequest *request = request_decode(
        &run->decoder, &inference__model_infer_request__descriptor, message, &raw, err);
    if (!request || !run_choose_model(run, request->model_name, request->model_version, err))
        return false;
    run->request = request;
    for (size_t i = 0; i < request->n_parameters; i++) {
        const Inference__InferParameter *value = request->parameters[i]->value;
        if (!check_parameter(request->parameters[i]->key, value, err))
            return false;
        if (strcmp(request->parameters[i]->key, "priority") == 0 && is_set(value) &&
            value->parameter_choice_case !=
                INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_STRING_PARAM)
            run->inference.priority = value->uint64_param;
    }
    for (size_t i = 0; i < request->n_outputs; i++)
        if (!choose_output(run, request->outputs[i], err))
            return false;
    return add_inputs(run, request, &raw, err);
}

static struct reply *write_response(const struct run *run, struct draft *draft, struct error *err)
{
    const Inference__ModelInferRequest *request = run->request;
    const struct inference *inference = &run->inference;
    size_t count = inference->output_count;

    Inference__ModelInferResponse response = INFERENCE__MODEL_INFER_RESPONSE__INIT;
    response.model_name = request->model_name;
    response.model_version = draft_decimal(draft, inference->model->version);
    response.id = request->id;
    response.outputs = draft_messages(
        draft, &inference__model_infer_response__infer_output_tensor__descriptor, count);
    response.n_outputs = count;
    struct attachment *raw = draft_array(draft, count, sizeof *raw);
    for (size_t i = 0; response.outputs && raw && i < count; i++) {
        const struct tensor *tensor = &inference->outputs[i].tensor;
        response.outputs[i]->name = draft_text(draft, inference->outputs[i].name);
        response.outputs[i]->datatype = (char *)dtype_name(tensor->type);
        response.outputs[i]->shape = (int64_t *)tensor->shape.dims;
        response.outputs[i]->n_shape = (size_t)tensor->shape.rank;
        raw[i] = (struct attachment){.number = RAW_OUTPUTS_FIELD, .tensor = tensor};
    }
    return draft_pack_with(draft, &response.base, raw, count, err);
}

const struct run_codec model_infer_codec = {
    .bulk_path = {RAW_INPUTS_FIELD},
    .read = read_request,
    .write = write_response,
};

#include "api/inference/infer.h"

#include "api/inference/classification.h"
#include "api/inference/parameters.h"
#include "base/checked.h"
#include "serving/model_source.h"

static bool read_scheduling(struct request *served, const ProtobufCMessage *request,
                            struct error *err)
{
    uint64_t timeout_us = 0;
    if (!parameter_check_unused(request, "sequence_id", err) ||
        !parameter_count(request, "priority", &served->priority, err) ||
        !parameter_count(request, "timeout", &timeout_us, err))
        return false;
    /* A timeout of more than a year is as good as none, and could overflow a time. */
    const uint64_t year_us = UINT64_C(365) * 24 * 3600 * 1000000;
    served->queue_timeout_ns = (int64_t)MIN(timeout_us, year_us) * 1000;
    return true;
}

static bool read_input(struct model_call *inference, const input_message *message,
                       struct input_source *source, struct offered_input *input, struct error *err)
{
    *input = (struct offered_input){
        .name = message->name,
        .type = dtype_parse(message->datatype),
        .dims = message->shape,
        .rank = message->n_shape,
    };
    if (input->type == DT_NONE)
        return fail(err, ERR_INVALID,
                    "datatype \"%s\" is not BOOL, BYTES or a numeric one, such as FP32",
                    message->datatype);
    return parameter_check_unused(&message->base, "shared_memory_region", err) &&
           source->read(source, inference, message, input, err);
}

/* How many classes the request wants of an output; 0 if it wants the tensor itself. */
static bool read_class_count(const Inference__ModelInferRequest *request, size_t output,
                             uint64_t *count, struct error *err)
{
    *count = 0;
    return output >= request->n_outputs ||
           parameter_count(&request->outputs[output]->base, "classification", count, err);
}

bool infer_read(struct model_call *inference, struct input_source *source, struct error *err)
{
    const Inference__ModelInferRequest *request = inference->message;
    const char *signature = NULL;
    if (!parameter_text(&request->base, "signature", &signature, err) ||
        !request_choose_signature(&inference->request, signature, err) ||
        !read_scheduling(&inference->request, &request->base, err))
        return false;
    for (size_t i = 0; i < request->n_outputs; i++) {
        uint64_t classes;
        if (!parameter_check_unused(&request->outputs[i]->base, "shared_memory_region", err) ||
            !read_class_count(request, i, &classes, err))
            return wrap(err, "output \"%s\"", request->outputs[i]->name);
        if (!request_choose_output(&inference->request, request->outputs[i]->name, err))
            return false;
    }
    if (request->n_outputs == 0)
        request_choose_all(&inference->request,
                           inference->request.model->source->signature.default_outputs);
    for (size_t i = 0; i < request->n_inputs; i++) {
        struct offered_input input;
        if (!read_input(inference, request->inputs[i], source, &input, err))
            return wrap(err, "input \"%s\"", request->inputs[i]->name);
        if (!request_add_input(&inference->request, &input, err))
            return false;
    }
    return true;
}

static bool make_result(const struct model_call *inference, size_t index, struct builder *builder,
                        struct result *result, struct error *err)
{
    const struct named_tensor *output = &inference->request.outputs[index];
    *result =
        (struct result){.name = builder_text(builder, output->name), .tensor = &output->tensor};
    uint64_t count;
    if (!read_class_count(inference->message, index, &count, err))
        return false;
    if (count == 0)
        return true;
    result->tensor = &result->classes;
    return classify(inference->request.model, output->name, &output->tensor, count,
                    &result->classes, err);
}

struct reply *infer_write(const struct model_call *inference, write_results_fn *write,
                          struct builder *builder, struct error *err)
{
    size_t count = inference->request.output_count;
    struct result *results = builder_array(builder, count, sizeof *results);
    bool made = results || fail_memory(err);
    for (size_t i = 0; made && i < count; i++)
        made = make_result(inference, i, builder, &results[i], err);
    struct reply *reply =
        made && builder_check(builder, err) ? write(inference, results, builder, err) : NULL;
    for (size_t i = 0; results && i < count; i++)
        blob_unref(results[i].classes.blob);
    return reply;
}

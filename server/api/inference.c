/* inference.GRPCInferenceService: the Open Inference Protocol. */
#include <string.h>

#include "api/exchange.h"
#include "api/model_infer.h"
#include "api/statistics.h"
#include "base/checked.h"
#include "inference/inference.pb-c.h"

static struct reply *server_live(const struct api *api, const void *message, struct draft *draft,
                                 struct error *err)
{
    (void)api, (void)message;
    Inference__ServerLiveResponse response = INFERENCE__SERVER_LIVE_RESPONSE__INIT;
    response.live = true;
    return draft_pack(draft, &response.base, err);
}

static struct reply *server_ready(const struct api *api, const void *message, struct draft *draft,
                                  struct error *err)
{
    (void)message;
    Inference__ServerReadyResponse response = INFERENCE__SERVER_READY_RESPONSE__INIT;
    response.ready = !api->stopping;
    return draft_pack(draft, &response.base, err);
}

static struct reply *model_ready(const struct api *api, const void *message, struct draft *draft,
                                 struct error *err)
{
    const Inference__ModelReadyRequest *request = message;
    struct model *model = registry_find(api->registry, request->name, request->version, err);
    if (!model && err->code != ERR_NOT_FOUND)
        return NULL;
    Inference__ModelReadyResponse response = INFERENCE__MODEL_READY_RESPONSE__INIT;
    response.ready = model && !api->stopping;
    model_unref(model);
    return draft_pack(draft, &response.base, err);
}

static struct reply *server_metadata(const struct api *api, const void *message,
                                     struct draft *draft, struct error *err)
{
    (void)api, (void)message;
    Inference__ServerMetadataResponse response = INFERENCE__SERVER_METADATA_RESPONSE__INIT;
    response.name = "inferd";
    response.version = INFERD_VERSION;
    return draft_pack(draft, &response.base, err);
}

static Inference__ModelMetadataResponse__TensorMetadata **
write_ports(struct draft *draft, const struct port *ports, size_t count)
{
    static const struct shape unknown = {.rank = 1, .dims = {FREE_DIM}};
    Inference__ModelMetadataResponse__TensorMetadata **messages = draft_messages(
        draft, &inference__model_metadata_response__tensor_metadata__descriptor, count);
    for (size_t i = 0; messages && i < count; i++) {
        const struct declaration *declared = &ports[i].declared;
        const struct shape *shape = declared->has_shape ? &declared->shape : &unknown;
        messages[i]->name = draft_text(draft, ports[i].name);
        messages[i]->datatype = (char *)dtype_name(declared->type);
        messages[i]->shape = (int64_t *)shape->dims;
        messages[i]->n_shape = (size_t)shape->rank;
    }
    return messages;
}

/* Lists the versions of `model` that are among `candidates`. */
static struct reply *write_metadata(struct draft *draft, const struct model *model,
                                    const struct model_list *candidates, struct error *err)
{
    const struct program_info *info = program_info(model->program);
    Inference__ModelMetadataResponse response = INFERENCE__MODEL_METADATA_RESPONSE__INIT;
    response.name = draft_text(draft, model->name);
    response.platform = draft_text(draft, model->format);
    response.inputs = write_ports(draft, info->inputs, info->input_count);
    response.n_inputs = info->input_count;
    response.outputs = write_ports(draft, info->outputs, info->output_count);
    response.n_outputs = info->output_count;
    response.versions = draft_array(draft, candidates->count, sizeof *response.versions);
    for (size_t i = 0; response.versions && i < candidates->count; i++)
        if (strcmp(candidates->models[i]->name, model->name) == 0)
            response.versions[response.n_versions++] =
                draft_decimal(draft, candidates->models[i]->version);
    return draft_pack(draft, &response.base, err);
}

static struct reply *model_metadata(const struct api *api, const void *message, struct draft *draft,
                                    struct error *err)
{
    const Inference__ModelMetadataRequest *request = message;
    struct model *model = registry_find(api->registry, request->name, request->version, err);
    if (!model)
        return NULL;
    struct reply *reply = NULL;
    struct model_list served;
    if (*request->version) {
        reply = write_metadata(draft, model, &(struct model_list){&model, 1}, err);
    } else if (registry_list(api->registry, &served, err)) {
        reply = write_metadata(draft, model, &served, err);
        model_list_free(&served);
    }
    model_unref(model);
    return reply;
}

static const struct method methods[] = {
    RUN_METHOD("ModelInfer", &model_infer_codec),
    QUERY_METHOD("ServerLive", &inference__server_live_request__descriptor, server_live),
    QUERY_METHOD("ServerReady", &inference__server_ready_request__descriptor, server_ready),
    QUERY_METHOD("ModelReady", &inference__model_ready_request__descriptor, model_ready),
    QUERY_METHOD("ServerMetadata", &inference__server_metadata_request__descriptor,
                 server_metadata),
    QUERY_METHOD("ModelMetadata", &inference__model_metadata_request__descriptor, model_metadata),
    QUERY_METHOD("ModelStatistics", &inference__model_statistics_request__descriptor,
                 model_statistics),
};

const struct service inference_service = {.name = "inference.GRPCInferenceService",
                                          .methods = methods,
                                          .method_count = COUNT_OF(methods)};

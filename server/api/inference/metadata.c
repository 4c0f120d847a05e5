/* What the server and its models are, and whether they are ready. */
#include <string.h>

#include "api/inference/calls.h"
#include "base/checked.h"
#include "formats/json/encode.h"
#include "serving/model_source.h"

enum { HTTP_NOT_FOUND = 404, HTTP_UNAVAILABLE = 503 };

struct reply *server_live(struct rpc *rpc, const void *message, struct error *err)
{
    (void)message;
    Inference__ServerLiveResponse response = INFERENCE__SERVER_LIVE_RESPONSE__INIT;
    response.live = true;
    return builder_pack(&rpc->builder, &response.base, err);
}

struct reply *server_ready(struct rpc *rpc, const void *message, struct error *err)
{
    (void)message;
    Inference__ServerReadyResponse response = INFERENCE__SERVER_READY_RESPONSE__INIT;
    response.ready = api_is_ready(rpc->api);
    if (rpc->builder.http && !response.ready)
        rpc->builder.http->status = HTTP_UNAVAILABLE;
    return builder_pack(&rpc->builder, &response.base, err);
}

struct reply *model_ready(struct rpc *rpc, const void *message, struct error *err)
{
    const Inference__ModelReadyRequest *request = message;
    /* This call needs no token, so it does not reveal why a model is not ready. */
    struct model *model = registry_peek(rpc->api->registry, request->name, request->version);
    bool served = model != NULL;
    model_unref(model);
    Inference__ModelReadyResponse response = INFERENCE__MODEL_READY_RESPONSE__INIT;
    response.ready = served && !atomic_load(&rpc->api->stopping);
    if (!rpc->builder.http)
        return builder_pack(&rpc->builder, &response.base, err);

    /* The REST response has a "name" member, which the protobuf message lacks. */
    if (!response.ready)
        rpc->builder.http->status = served ? HTTP_UNAVAILABLE : HTTP_NOT_FOUND;
    struct buffer json = {0};
    buffer_add_text(&json, "{\"name\":");
    json_write_string(&json, request->name);
    buffer_printf(&json, ",\"ready\":%s}", response.ready ? "true" : "false");
    return buffer_reply(&json, 0, err);
}

struct reply *server_metadata(struct rpc *rpc, const void *message, struct error *err)
{
    (void)message;
    static char *extensions[] = {
        "binary_tensor_data", "classification",  "model_configuration",
        "model_repository",   "schedule_policy", "statistics",
    };
    Inference__ServerMetadataResponse response = INFERENCE__SERVER_METADATA_RESPONSE__INIT;
    response.name = "inferd";
    response.version = INFERD_VERSION;
    response.extensions = extensions;
    response.n_extensions = COUNT_OF(extensions);
    return builder_pack(&rpc->builder, &response.base, err);
}

/* `order` has the index of each port to list. */
static Inference__ModelMetadataResponse__TensorMetadata **
write_ports(struct builder *builder, const struct port *ports, const struct port_view *views,
            const size_t *order, size_t count)
{
    static const struct shape unknown = {.rank = 1, .dims = {FREE_DIM}};
    Inference__ModelMetadataResponse__TensorMetadata **messages = builder_messages(
        builder, &inference__model_metadata_response__tensor_metadata__descriptor, count);
    for (size_t i = 0; messages && i < count; i++) {
        const size_t port = order[i];
        const struct shape *shape = views[port].has_shape ? &views[port].shape : &unknown;
        messages[i]->datatype = (char *)dtype_name(ports[port].declared.type);
        messages[i]->shape = (int64_t *)shape->dims;
        messages[i]->n_shape = (size_t)shape->rank;
    }
    return messages;
}

/* Lists the versions of `model` that are among `candidates`. */
static struct reply *write_metadata(struct builder *builder, const struct model *model,
                                    const struct model_list *candidates, struct error *err)
{
    const struct ports *ports = &model->ports;
    const struct signature *signature = &model->source->signature;
    Inference__ModelMetadataResponse response = INFERENCE__MODEL_METADATA_RESPONSE__INIT;
    response.name = builder_text(builder, model->name);
    response.platform = builder_text(builder, model->format);
    response.inputs = write_ports(builder, ports->inputs, model->input_views,
                                  signature->input_ports, ports->input_count);
    response.n_inputs = ports->input_count;
    response.outputs = write_ports(builder, ports->outputs, model->output_views,
                                   signature->output_ports, ports->output_count);
    response.n_outputs = ports->output_count;
    /* A config may call a tensor by its alias. */
    for (size_t i = 0; response.inputs && i < response.n_inputs; i++)
        response.inputs[i]->name = model->config->input[i]->name;
    for (size_t i = 0; response.outputs && i < response.n_outputs; i++)
        response.outputs[i]->name = model->config->output[i]->name;
    response.versions = builder_array(builder, candidates->count, sizeof *response.versions);
    for (size_t i = 0; response.versions && i < candidates->count; i++)
        if (strcmp(candidates->models[i]->name, model->name) == 0)
            response.versions[response.n_versions++] =
                builder_decimal(builder, candidates->models[i]->version);
    return builder_pack(builder, &response.base, err);
}

struct reply *model_metadata(struct rpc *rpc, const void *message, struct error *err)
{
    const Inference__ModelMetadataRequest *request = message;
    struct model *model = registry_find(rpc->api->registry, request->name, request->version, err);
    if (!model)
        return NULL;
    struct reply *reply = NULL;
    struct model_list served;
    if (*request->version) {
        reply = write_metadata(&rpc->builder, model, &(struct model_list){&model, 1}, err);
    } else if (registry_list(rpc->api->registry, &served, err)) {
        reply = write_metadata(&rpc->builder, model, &served, err);
        model_list_free(&served);
    }
    model_unref(model);
    return reply;
}

struct reply *model_configuration(struct rpc *rpc, const void *message, struct error *err)
{
    const Inference__ModelConfigRequest *request = message;
    struct model *model = registry_find(rpc->api->registry, request->name, request->version, err);
    if (!model)
        return NULL;
    Inference__ModelConfigResponse response = INFERENCE__MODEL_CONFIG_RESPONSE__INIT;
    response.config = (Inference__ModelConfig *)model->config;
    struct reply *reply = builder_pack_bare(&rpc->builder, &response.base, err);
    model_unref(model);
    return reply;
}

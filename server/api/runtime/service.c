/* inferd.v1.Runtime. */
#include "api/runtime/calls.h"
#include "api/runtime/messages.h"
#include "api/runtime/upload.h"
#include "api/services.h"
#include "base/checked.h"
#include "serving/signatures.h"

enum { DESCRIBE_GRAPH_FIELD = 3 };

static struct reply *unload(struct rpc *rpc, const void *message, struct error *err)
{
    const Inferd__V1__UnloadRequest *request = message;
    if (!catalog_unload(rpc->api->catalog, request->model, request->version, err))
        return NULL;
    Inferd__V1__UnloadResponse response = INFERD__V1__UNLOAD_RESPONSE__INIT;
    return builder_pack(&rpc->builder, &response.base, err);
}

/* Returns a reference. */
static struct graph *graph_at(const struct model *model, Inferd__V1__GraphStage stage,
                              struct error *err)
{
    const struct graph *planned = program_info(model->program)->planned;
    if (stage == INFERD__V1__GRAPH_STAGE__GRAPH_STAGE_LOADED)
        return program_loaded_graph(model->program, err);
    if (stage != INFERD__V1__GRAPH_STAGE__GRAPH_STAGE_PLANNED)
        error_set(err, ERR_INVALID, "graph stage %d is not a GraphStage", (int)stage);
    else if (!planned)
        error_set(err, ERR_PRECONDITION,
                  "model \"%s\" has no plan to show: the shapes of its inputs are not known until "
                  "a request comes",
                  model->name);
    else
        return graph_ref((struct graph *)planned);
    return NULL;
}

static struct reply *describe(struct rpc *rpc, const void *message, struct error *err)
{
    const Inferd__V1__DescribeRequest *request = message;
    /* A graph reveals the model. */
    if (request->graph && !call_check_admin(rpc->call, err))
        return NULL;
    struct model *served = registry_find(rpc->api->registry, request->model, request->version, err);
    const struct model *model = served ? signature_find(served, request->signature, err) : NULL;
    if (!model) {
        model_unref(served);
        return NULL;
    }
    struct graph *graph = request->graph ? graph_at(model, request->graph, err) : NULL;
    Inferd__V1__DescribeResponse response = INFERD__V1__DESCRIBE_RESPONSE__INIT;
    response.model = write_model_info(&rpc->builder, model);
    if (model != served)
        list_signatures(&rpc->builder, served, response.model);
    add_origin(&rpc->builder, rpc->api->catalog, response.model);
    if (graph)
        response.layers = write_graph(&rpc->builder, graph, &response.n_layers);
    struct reply *reply =
        graph || !request->graph ? builder_pack(&rpc->builder, &response.base, err) : NULL;
    graph_unref(graph);
    model_unref(served);
    return reply;
}

/* Writing a graph out is too much work for the loop. */
static enum rpc_place place_describe(struct rpc *rpc)
{
    struct wire_field field;
    struct wire_reader reader = read_span(span_of(&rpc->call->request));
    bool wants_graph = false;
    while (wire_next(&reader, &field))
        wants_graph |= field.number == DESCRIBE_GRAPH_FIELD &&
                       (field.value != 0 || field.type != PROTOBUF_C_WIRE_TYPE_VARINT);
    struct error ignored; /* `describe` refuses the call */
    return wants_graph && call_check_admin(rpc->call, &ignored) ? RUN_ON_LOADER : RUN_ON_LOOP;
}

static struct reply *list(struct rpc *rpc, const void *message, struct error *err)
{
    (void)message;
    struct model_list served;
    if (!registry_list(rpc->api->registry, &served, err))
        return NULL;
    Inferd__V1__ListResponse response = INFERD__V1__LIST_RESPONSE__INIT;
    response.models = builder_array(&rpc->builder, served.count, sizeof(Inferd__V1__ModelInfo *));
    response.n_models = served.count;
    for (size_t i = 0; response.models && i < served.count; i++) {
        response.models[i] = write_model_info(&rpc->builder, served.models[i]);
        add_origin(&rpc->builder, rpc->api->catalog, response.models[i]);
    }
    struct reply *reply = builder_pack(&rpc->builder, &response.base, err);
    model_list_free(&served);
    return reply;
}

static const struct method methods[] = {
    {"Execute", MODEL_CALL(&execute_codec)},
    {"Load", UPLOAD},
    {"Optimize", ACCESS_ADMIN, RPC(answer_optimize, .place = place_optimize)},
    {"Compare", ACCESS_ADMIN, RPC(answer_compare, .place = place_compare)},
    {"Unload", ACCESS_ADMIN, SMALL_BYTES,
     RPC(unload, &inferd__v1__unload_request__descriptor, on_loader)},
    {"Describe", ACCESS_INFER, SMALL_BYTES,
     RPC(describe, &inferd__v1__describe_request__descriptor, place_describe)},
    {"List", ACCESS_INFER, SMALL_BYTES,
     RPC(list, &inferd__v1__list_request__descriptor, on_loop_for_few_models)},
};

const struct service runtime_service = {
    .name = "inferd.v1.Runtime", .methods = methods, .method_count = COUNT_OF(methods)};

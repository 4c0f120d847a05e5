#include "api/runtime/upload.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "api/runtime/messages.h"
#include "base/budget.h"
#include "base/checked.h"
#include "base/limit.h"
#include "base/log.h"

enum {
    GRAPH_FIELD = 14,
    CHUNK_FIELD = 15,
    /* After an upload this large, freed memory is returned to the system at once. */
    LARGE_UPLOAD_BYTES = 16 << 20,
};

/* Receiving */

bool upload_check_size(uint64_t size, struct error *err)
{
    if (size <= limits.upload_bytes)
        return true;
    return fail(err, ERR_EXHAUSTED,
                "an upload of %" PRIu64 " bytes is over the limit of %zu (--max-upload-size)", size,
                limits.upload_bytes);
}

static bool begin(struct upload *upload, const Inferd__V1__LoadRequest *request, struct error *err)
{
    if (!model_check_name(request->name, err) || !upload_check_size(request->total_size, err))
        return false;
    upload->announced_size = upload->files.expected_size = request->total_size;
    upload->name = strdup(request->name);
    return upload->name || fail_memory(err);
}

static bool fail_wrong_size(const struct upload *upload, struct error *err)
{
    return fail(err, ERR_INVALID, "total_size is %" PRIu64 " bytes, but %" PRIu64 " came",
                upload->announced_size, upload->received_size);
}

static bool add_content(struct upload *upload, const char *path, struct message *message,
                        const struct bulk *content, struct error *err)
{
    bool is_graph = content->number == GRAPH_FIELD;
    if (upload->native ||
        (is_graph && (upload->files.by_path.count > 0 || *path || content->count > 1)))
        return fail(err, ERR_INVALID, "a graph must come whole, and with no path or chunks");
    upload->native = is_graph;
    struct span bytes = bulk_last(content);
    upload->received_size += is_graph ? 0 : bytes.size;
    if (upload->announced_size > 0 && upload->received_size > upload->announced_size)
        return fail_wrong_size(upload, err);
    return upload_check_size(is_graph ? bytes.size : upload->received_size, err) &&
           uploaded_files_add(&upload->files, path, message, bytes, err);
}

static bool read_message(struct upload *upload, struct decoder *decoder, struct message *message,
                         struct error *err)
{
    static const uint32_t chunk_path[] = {CHUNK_FIELD, 0};
    static const uint32_t graph_path[] = {GRAPH_FIELD, 0};
    struct span encoded = span_of(message);
    if (!decodes_inline(encoded, chunk_path) && !decodes_inline(encoded, graph_path))
        return fail(err, ERR_INVALID,
                    "a LoadRequest is malformed, or large for something other than its content");

    struct bulk content = {.number = bulk_has(encoded, GRAPH_FIELD) ? GRAPH_FIELD : CHUNK_FIELD};
    if (content.number == GRAPH_FIELD && bulk_has(encoded, CHUNK_FIELD))
        return fail(err, ERR_INVALID, "a LoadRequest has both a graph and a chunk");
    const Inferd__V1__LoadRequest *request =
        bulk_decode(decoder, &inferd__v1__load_request__descriptor, encoded, &content, err);
    if (!request || (!upload->name && !begin(upload, request, err)))
        return false;
    return content.count == 0 || add_content(upload, request->path, message, &content, err);
}

bool upload_receive(struct call *call, struct message *message, struct error *err)
{
    const struct api *api = call->context;
    struct upload *upload = call->state;
    struct decoder decoder = {0};
    bool accepted =
        catalog_check_changeable(api->catalog, err) && read_message(upload, &decoder, message, err);
    decoder_free(&decoder);
    call->needs_store = uploaded_files_need_store(&upload->files);
    return accepted;
}

void upload_store(struct call *call)
{
    struct upload *upload = call->state;
    uploaded_files_store(&upload->files);
}

/* Loading */

static void return_freed(const struct upload *upload)
{
    if (upload->received_size >= LARGE_UPLOAD_BYTES)
        budget_return_freed();
}

static struct reply *load(struct upload *upload, struct error *err)
{
    if (upload->received_size < upload->announced_size && !upload->native) {
        fail_wrong_size(upload, err);
        return NULL;
    }
    if (!map_get(&upload->files.by_path, ""))
        return fail_null(err, ERR_INVALID, "the upload has neither a model file nor a graph");
    struct folder *folder = uploaded_files_finish(&upload->files);
    const struct error *failure = &upload->files.spool.failure;
    if (failure->code != ERR_NONE && upload->received_size >= LEAST_WARNED_BYTES)
        log_warning("model \"%s\": there is no disk for its upload (%s), so that is held in memory",
                    upload->name, failure->message);
    return_freed(upload);
    struct model *model =
        catalog_upload(upload->rpc.api->catalog, upload->name, folder, upload->native, err);
    if (!model)
        return NULL;
    struct builder *builder = &upload->rpc.builder;
    Inferd__V1__LoadResponse response = INFERD__V1__LOAD_RESPONSE__INIT;
    response.model = write_model_info(builder, model);
    add_origin(builder, upload->rpc.api->catalog, response.model);
    struct reply *reply = builder_pack(builder, &response.base, err);
    model_unref(model);
    return reply;
}

struct reply *upload_answer(struct rpc *rpc, const void *message, struct error *err)
{
    (void)message;
    struct upload *upload = CONTAINER_OF(rpc, struct upload, rpc);
    struct reply *reply = load(upload, err);
    /* Freed here, since that would be slow on the loop. */
    upload_release(rpc->call);
    return_freed(upload);
    return reply;
}

void upload_release(struct call *call)
{
    struct upload *upload = call->state;
    uploaded_files_free(&upload->files);
    free(upload->name);
    upload->name = NULL;
}

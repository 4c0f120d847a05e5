/* Load: a model file and its external files as a stream of chunks, or a native graph. */
#include <errno.h>
#include <runtime.pb.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "lib/client.h"
#include "lib/encode.h"
#include "lib/graph.h"
#include "lib/reply.h"
#include "lib/tensor.h"

enum { CHUNK_SIZE = 1 << 20 };

struct upload {
    struct inferd_client *client;
    struct call call;
    const char *name;
    struct inferd_load_options options;
    uint64_t sent, total;
    bool total_unknown; /* a pipe is among the files */
    uint8_t *buffer;    /* for one chunk; the call may borrow it until it has finished */
};

static bool fail_file(struct failure *failure, const char *path, int code)
{
    enum inferd_status status = INFERD_INVALID_ARGUMENT;
    if (code == ENOENT)
        status = INFERD_NOT_FOUND;
    else if (code == EACCES)
        status = INFERD_PERMISSION_DENIED;
    return fail(failure, status, "cannot read %s: %s", path, errno_text(code));
}

static bool measure(struct upload *upload, const struct inferd_external_file *file)
{
    struct failure *failure = &upload->client->failure;
    if (!file->path) {
        upload->total += file->size;
        return check_array(file->data, file->size, "the data to load", failure);
    }
    struct stat facts;
    if (stat(file->path, &facts) != 0)
        return fail_file(failure, file->path, errno);
    upload->total += (uint64_t)facts.st_size;
    upload->total_unknown |= !S_ISREG(facts.st_mode);
    return true;
}

static bool measure_all(struct upload *upload, const struct inferd_external_file *model)
{
    const struct inferd_external_file *files = upload->options.external_files;
    size_t count = upload->options.external_file_count;
    if (!measure(upload, model) ||
        !check_array(files, count, "external_files", &upload->client->failure))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!files[i].location || !files[i].location[0])
            return fail_argument(&upload->client->failure, "external file %zu has no location", i);
        if (!measure(upload, &files[i]))
            return false;
    }
    if (upload->total_unknown)
        upload->total = 0;
    return true;
}

static bool send_chunk(struct upload *upload, const char *location, const void *data, size_t size)
{
    inferd_v1_LoadRequest request = {
        .path = from_string(location),
        .which_content = inferd_v1_LoadRequest_chunk_tag,
        .content.chunk = from(write_bytes, data, size),
    };
    if (!upload->call.started) {
        request.name = from_string(upload->name);
        request.total_size = upload->total;
    }
    if (!client_send(upload->client, &upload->call, inferd_v1_LoadRequest_fields, &request))
        return false;

    upload->sent += size;
    const struct inferd_load_options *options = &upload->options;
    if (options->progress &&
        !options->progress(options->progress_context, upload->sent, upload->total))
        return fail(&upload->client->failure, INFERD_CANCELLED, "the load was cancelled");
    return true;
}

/* Here and below, an empty file is one empty chunk, so that the daemon knows of it. */
static bool send_memory(struct upload *upload, const struct inferd_external_file *file)
{
    const uint8_t *data = file->data;
    size_t left = file->size;
    for (; left > CHUNK_SIZE; left -= CHUNK_SIZE, data += CHUNK_SIZE)
        if (!send_chunk(upload, file->location, data, CHUNK_SIZE))
            return false;
    return send_chunk(upload, file->location, data, left);
}

static bool send_stream(struct upload *upload, const struct inferd_external_file *file,
                        FILE *stream)
{
    for (bool first = true;; first = false) {
        size_t size = fread(upload->buffer, 1, CHUNK_SIZE, stream);
        if (ferror(stream))
            return fail_file(&upload->client->failure, file->path, errno);
        if ((size > 0 || first) && !send_chunk(upload, file->location, upload->buffer, size))
            return false;
        if (feof(stream))
            return true;
    }
}

static bool send_file(struct upload *upload, const struct inferd_external_file *file)
{
    if (!file->path)
        return send_memory(upload, file);
    if (!upload->buffer)
        upload->buffer = malloc(CHUNK_SIZE);
    if (!upload->buffer)
        return fail_memory(&upload->client->failure);

    FILE *stream = fopen(file->path, "rbe");
    if (!stream)
        return fail_file(&upload->client->failure, file->path, errno);
    bool ok = send_stream(upload, file, stream);
    fclose(stream);
    return ok;
}

static void *attempt(struct upload *upload, const struct inferd_external_file *model)
{
    upload->call = (struct call){.path = RUNTIME_PATH("Load"),
                                 .timeout_ms = upload->options.timeout_ms,
                                 .deadline_ms = upload->call.deadline_ms};
    upload->sent = 0;
    failure_clear(&upload->client->failure);
    bool going = send_file(upload, model);
    for (size_t i = 0; going && i < upload->options.external_file_count; i++)
        going = send_file(upload, &upload->options.external_files[i]);
    if (going)
        client_end_request(upload->client, &upload->call);
    return client_finish(upload->client, &upload->call, decode_load_response);
}

static enum inferd_status load(struct inferd_client *client, const char *name,
                               const struct inferd_external_file *file,
                               const struct inferd_load_options *options,
                               struct inferd_model **model)
{
    struct upload upload = {.client = client, .name = name};
    void *reply = NULL;
    if (client_begin(client, &upload.options, sizeof upload.options, options) &&
        measure_all(&upload, file)) {
        /* Chunks are not kept, so a refused upload starts again from its files; a pipe cannot. */
        int refusals = 0;
        do
            reply = attempt(&upload, file);
        while (upload.call.refused && !upload.total_unknown && refusals++ < MAX_REFUSALS);
        free(upload.buffer);
    }
    hand_over(model, reply);
    return client_status(client);
}

enum inferd_status inferd_load_file(struct inferd_client *client, const char *name,
                                    const char *path, const struct inferd_load_options *options,
                                    struct inferd_model **model)
{
    struct inferd_external_file file = {.path = path ? path : ""};
    return load(client, name, &file, options, model);
}

enum inferd_status inferd_load_memory(struct inferd_client *client, const char *name,
                                      const void *data, size_t size,
                                      const struct inferd_load_options *options,
                                      struct inferd_model **model)
{
    struct inferd_external_file file = {.data = data, .size = size};
    return load(client, name, &file, options, model);
}

static bool check_graph(const struct inferd_graph *graph, struct failure *failure)
{
    if (!graph)
        return fail_memory(failure);
    *failure = graph->failure;
    return failure->status == INFERD_OK;
}

enum inferd_status inferd_load_graph(struct inferd_client *client, const char *name,
                                     const struct inferd_graph *graph,
                                     const struct inferd_load_options *options,
                                     struct inferd_model **model)
{
    struct inferd_load_options ours;
    void *reply = NULL;
    if (client_begin(client, &ours, sizeof ours, options) && check_graph(graph, &client->failure)) {
        struct call call = {.path = RUNTIME_PATH("Load"), .timeout_ms = ours.timeout_ms};
        inferd_v1_LoadRequest request = {
            .name = from_string(name),
            .which_content = inferd_v1_LoadRequest_graph_tag,
            .content.graph = from(write_bytes, graph->encoded.bytes, graph->encoded.size),
        };
        reply = client_exchange(client, &call, inferd_v1_LoadRequest_fields, &request,
                                decode_load_response);
    }
    hand_over(model, reply);
    return client_status(client);
}

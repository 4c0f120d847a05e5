/* Triton's calls that list, load and unload models. */
#include <string.h>

#include "api/inference/calls.h"
#include "api/runtime/upload.h"
#include "formats/json/decode.h"
#include "net/grpc/grpc_web.h"

typedef Inference__RepositoryModelLoadRequest__ParametersEntry load_parameter;

enum { HTTP_TOO_LARGE = 413 };

static const char file_prefix[] = "file:";

static bool check_no_repository(const char *name, struct error *err)
{
    return !*name || fail(err, ERR_UNSUPPORTED,
                          "repository_name must be empty, as repositories have no names");
}

/* KServe's clients send the model's name in the field that Triton uses for the repository. */
static char *named_model(char *repository_name, char *model_name, struct error *err)
{
    if (!*model_name)
        return repository_name;
    return check_no_repository(repository_name, err) ? model_name : NULL;
}

struct reply *repository_index(struct rpc *rpc, const void *message, struct error *err)
{
    const Inference__RepositoryIndexRequest *request = message;
    struct index_row *rows;
    size_t count;
    if (!check_no_repository(request->repository_name, err) ||
        !catalog_index(rpc->api->catalog, rpc->builder.arena, &rows, &count, err))
        return NULL;
    Inference__RepositoryIndexResponse response = INFERENCE__REPOSITORY_INDEX_RESPONSE__INIT;
    response.models = builder_messages(
        &rpc->builder, &inference__repository_index_response__model_index__descriptor, count);
    for (size_t i = 0; response.models && i < count; i++) {
        if (request->ready && !rows[i].ready)
            continue;
        Inference__RepositoryIndexResponse__ModelIndex *row = response.models[response.n_models++];
        row->name = builder_text(&rpc->builder, rows[i].name);
        row->version =
            rows[i].version != NO_VERSION ? builder_decimal(&rpc->builder, rows[i].version) : "";
        row->state = (char *)rows[i].state;
        row->reason = (char *)rows[i].reason;
    }
    return builder_pack_bare(&rpc->builder, &response.base, err);
}

/* Decodes in place, which is safe as the output is shorter than the input. */
static bool decode_base64(char *text, struct override_file *file, struct error *err)
{
    struct web_decoder decoder = {0};
    file->data = text;
    file->size = strlen(text);
    if (!web_decode_text(&decoder, file->data, &file->size, (uint8_t *)text, err)) {
        err->code = ERR_INVALID;
        return false;
    }
    return decoder.count == 0 ||
           fail(err, ERR_INVALID, "the base64 is cut off, or lacks its padding");
}

static char *string_of(const Inference__ModelRepositoryParameter *value)
{
    return value && value->parameter_choice_case ==
                        INFERENCE__MODEL_REPOSITORY_PARAMETER__PARAMETER_CHOICE_STRING_PARAM
               ? value->string_param
               : NULL;
}

static bool read_file(const load_parameter *parameter, bool in_json, struct override_file *file,
                      struct error *err)
{
    const Inference__ModelRepositoryParameter *value = parameter->value;
    file->path = parameter->key + strlen(file_prefix);
    if (in_json && string_of(value))
        return decode_base64(value->string_param, file, err);
    if (!value || value->parameter_choice_case !=
                      INFERENCE__MODEL_REPOSITORY_PARAMETER__PARAMETER_CHOICE_BYTES_PARAM)
        return fail(err, ERR_INVALID, "expected %s", in_json ? "base64 text" : "a bytes_param");
    file->size = value->bytes_param.len;
    file->data = file->size ? value->bytes_param.data : (const void *)"";
    return true;
}

static bool read_config(const load_parameter *parameter, struct arena *arena,
                        struct load_override *override, struct error *err)
{
    const char *text = string_of(parameter->value);
    if (!text)
        return fail(err, ERR_INVALID, "expected a string that holds JSON");
    override->config = json_decode(arena, &inference__model_config__descriptor,
                                   (struct span){(const uint8_t *)text, strlen(text)},
                                   (struct json_rules){.strict = true}, err);
    return override->config != NULL;
}

static bool read_override(const Inference__RepositoryModelLoadRequest *request,
                          struct builder *builder, struct load_override *override,
                          struct error *err)
{
    struct override_file *files = builder_array(builder, request->n_parameters, sizeof *files);
    if (!files)
        return fail_memory(err);
    override->files = files;
    for (size_t i = 0; i < request->n_parameters; i++) {
        const load_parameter *parameter = request->parameters[i];
        bool understood = true;
        if (strcmp(parameter->key, "config") == 0)
            understood = read_config(parameter, builder->arena, override, err);
        else if (strncmp(parameter->key, file_prefix, strlen(file_prefix)) == 0)
            understood = read_file(parameter, builder->http, &files[override->file_count++], err);
        if (!understood)
            return wrap(err, "parameter \"%.200s\"", parameter->key);
    }
    uint64_t size = 0;
    for (size_t i = 0; i < override->file_count; i++)
        size += files[i].size;
    if (upload_check_size(size, err))
        return true;
    if (builder->http)
        builder->http->status = HTTP_TOO_LARGE; /* the usual 429 would invite another try */
    return false;
}

struct reply *repository_model_load(struct rpc *rpc, const void *message, struct error *err)
{
    const Inference__RepositoryModelLoadRequest *request = message;
    char *name = named_model(request->repository_name, request->model_name, err);
    struct load_override override = {0};
    if (!name || !read_override(request, &rpc->builder, &override, err) ||
        !catalog_load(rpc->api->catalog, name,
                      override.config || override.file_count ? &override : NULL, err))
        return NULL;
    Inference__RepositoryModelLoadResponse response =
        INFERENCE__REPOSITORY_MODEL_LOAD_RESPONSE__INIT;
    response.model_name = name;
    response.isloaded = true;
    return builder_pack(&rpc->builder, &response.base, err);
}

struct reply *repository_model_unload(struct rpc *rpc, const void *message, struct error *err)
{
    const Inference__RepositoryModelUnloadRequest *request = message;
    char *name = named_model(request->repository_name, request->model_name, err);
    /* Triton's clients unload a model to be sure that it is not there. */
    if (!name ||
        (!catalog_unload(rpc->api->catalog, name, NULL, err) && err->code != ERR_NOT_FOUND))
        return NULL;
    Inference__RepositoryModelUnloadResponse response =
        INFERENCE__REPOSITORY_MODEL_UNLOAD_RESPONSE__INIT;
    response.model_name = name;
    response.isunloaded = true;
    return builder_pack(&rpc->builder, &response.base, err);
}

#include "repository/config/config.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/path.h"
#include "base/suggest.h"
#include "base/text.h"

bool config_blame(const struct config *config, const void *message, const char *field,
                  struct error *err)
{
    size_t line = text_line_of(&config->lines, message, field);
    if (line)
        return wrap(err, CONFIG_FILE ": line %zu", line);
    return wrap(err, "%s", config->lines.count ? CONFIG_FILE : "the config");
}

const Inference__ModelDynamicBatching *config_batching(const Inference__ModelConfig *message)
{
    return message->scheduling_choice_case ==
                   INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_DYNAMIC_BATCHING
               ? message->dynamic_batching
               : NULL;
}

bool config_names_onnxruntime(const Inference__ModelConfig *message)
{
    return strcmp(message->platform, "onnxruntime_onnx") == 0 ||
           strcmp(message->backend, "onnxruntime") == 0;
}

/* The index of `word` in a list that ends with NULL, or -1. */
static int index_in(const char *const *words, const char *word)
{
    for (int i = 0; words[i]; i++)
        if (strcmp(words[i], word) == 0)
            return i;
    return -1;
}

/* What is refused */

/* The field whose meaning cannot be served, or NULL. */
static const char *unsupported_field(const Inference__ModelConfig *m)
{
    if (m->scheduling_choice_case && !config_batching(m))
        return protobuf_c_message_descriptor_get_field(m->base.descriptor,
                                                       m->scheduling_choice_case)
            ->name;
    if (m->model_transaction_policy && m->model_transaction_policy->decoupled)
        return "model_transaction_policy";
    if (m->model_repository_agents && m->model_repository_agents->n_agents)
        return "model_repository_agents";
    if (m->n_batch_input)
        return "batch_input";
    return m->n_batch_output ? "batch_output" : NULL;
}

static bool check_kind(const struct config *config, struct error *err)
{
    /* Our own names, and the engines that run the kinds of file that we read. */
    static const char *const engines[] = {
        "inferd",           "onnx",     "native", "onnxruntime",
        "onnxruntime_onnx", "openvino", "tflite", "tensorflow_lite",
        "armnn_tflite",     "",         NULL,
    };
    const Inference__ModelConfig *m = config->message;
    const char *field = unsupported_field(m);
    if (field)
        return config_fail(config, m, field, err, ERR_UNSUPPORTED, "%s is not supported", field);
    bool by_backend = index_in(engines, m->backend) < 0;
    field = by_backend ? "backend" : "platform";
    if (by_backend || index_in(engines, m->platform) < 0)
        return config_fail(config, m, field, err, ERR_UNSUPPORTED,
                           "%s \"%.100s\" is not supported: inferd serves ONNX and TFLite models",
                           field, by_backend ? m->backend : m->platform);
    return true;
}

static bool check_path(const struct config *config, const void *message, const char *field,
                       const char *path, struct error *err)
{
    return path_stays_inside(path) ||
           config_fail(config, message, field, err, ERR_INVALID,
                       "%s must be inside the model's folder, but it is \"%.200s\"", field, path);
}

static bool check_tensors(const struct config *config, struct error *err)
{
    const Inference__ModelConfig *m = config->message;
    for (size_t i = 0; i < m->n_input; i++) {
        const Inference__ModelInput *input = m->input[i];
        const char *field = input->is_shape_tensor ? "is_shape_tensor" : "allow_ragged_batch";
        if (input->is_shape_tensor || input->allow_ragged_batch)
            return config_fail(config, input, field, err, ERR_UNSUPPORTED, "%s is not supported",
                               field);
    }
    for (size_t i = 0; i < m->n_output; i++) {
        const Inference__ModelOutput *output = m->output[i];
        if (output->is_shape_tensor)
            return config_fail(config, output, "is_shape_tensor", err, ERR_UNSUPPORTED,
                               "is_shape_tensor is not supported");
        if (!check_path(config, output, "label_filename", output->label_filename, err))
            return false;
    }
    return true;
}

static bool check_batching(const struct config *config, struct error *err)
{
    const Inference__ModelConfig *m = config->message;
    if (m->max_batch_size < 0)
        return config_fail(config, m, "max_batch_size", err, ERR_INVALID,
                           "max_batch_size is %d, which is negative", m->max_batch_size);
    const Inference__ModelDynamicBatching *batching = config_batching(m);
    if (!batching)
        return true;
    int32_t most = m->max_batch_size ? m->max_batch_size : INT32_MAX;
    for (size_t i = 0; i < batching->n_preferred_batch_size; i++) {
        int32_t size = batching->preferred_batch_size[i];
        if (size < 1 || size > most)
            return config_fail(config, batching, "preferred_batch_size", err, ERR_INVALID,
                               "preferred_batch_size %d is not between 1 and max_batch_size", size);
    }
    uint64_t level = batching->default_priority_level;
    if (batching->priority_levels && (level < 1 || level > batching->priority_levels))
        return config_fail(config, batching, "default_priority_level", err, ERR_INVALID,
                           "default_priority_level must be from 1 to %" PRIu64
                           ", but it is %" PRIu64,
                           batching->priority_levels, level);
    return true;
}

/* What is ignored */

static void list_ignored(const Inference__ModelConfig *m, struct text *ignored)
{
    /* One instance on the CPU is what inferd has anyway. */
    bool has_groups = m->n_instance_group > 1;
    for (size_t i = 0; i < m->n_instance_group; i++)
        has_groups |= m->instance_group[i]->count > 1 || m->instance_group[i]->n_gpus ||
                      m->instance_group[i]->kind == INFERENCE__MODEL_INSTANCE_GROUP__KIND__KIND_GPU;
    const Inference__ModelDynamicBatching *batching = config_batching(m);
    const struct {
        bool present;
        const char *name;
    } fields[] = {
        {has_groups, "instance_group"},
        {m->optimization != NULL, "optimization"},
        {m->n_model_warmup > 0, "model_warmup"},
        {m->response_cache && m->response_cache->enable, "response_cache"},
        {m->n_cc_model_filenames > 0, "cc_model_filenames"},
        {m->n_metric_tags > 0, "metric_tags"},
        {m->model_metrics != NULL, "model_metrics"},
        {m->model_operations != NULL, "model_operations"},
        {*m->runtime != '\0', "runtime"},
        {batching && batching->n_priority_queue_policy, "priority_queue_policy"},
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (fields[i].present)
            text_add_item(ignored, "%s", fields[i].name);
}

/* Parameters */

static bool choose(const char *const *words, const char *word, int *index, struct error *err)
{
    *index = index_in(words, word);
    struct text list = {0};
    for (int i = 0; *index < 0 && words[i]; i++)
        text_add_item(&list, "%s", words[i]);
    return *index >= 0 ||
           fail(err, ERR_INVALID, "expected one of %s, got \"%.100s\"", list.chars, word);
}

static bool read_layer_names(struct config *config, const char *value, struct error *err)
{
    struct arena *arena = &config->decoder.arena;
    const char **names = NULL;
    size_t count = 0;
    for (const char *at = value + strspn(value, ", "); *at; at += strspn(at, ", ")) {
        size_t length = strcspn(at, ",");
        while (at[length - 1] == ' ')
            length--;
        names = arena_grow(arena, names, count, sizeof *names);
        if (!names || !(names[count++] = arena_printf(arena, "%.*s", (int)length, at)))
            return fail_memory(err);
        at += length;
    }
    config->options.keep_fp32 = names;
    config->options.keep_fp32_count = count;
    return true;
}

/* Configs carry other programs' parameters too, under names as plain as ours. */
#define OUR_PREFIX "inferd."

enum { KEY_PRECISION, KEY_BACKEND, KEY_DEBUG, KEY_KEEP_FP32, KEY_SIGNATURE };
static const char *const keys[] = {OUR_PREFIX "precision", OUR_PREFIX "backend",
                                   OUR_PREFIX "debug",     OUR_PREFIX "keep_fp32",
                                   OUR_PREFIX "signature", NULL};

static void ignore_parameter(const char *key, struct text *ignored)
{
    struct suggestion suggestion = {.given = key};
    for (int i = 0; keys[i]; i++)
        suggestion_consider(&suggestion, keys[i]);
    for (int i = 0; keys[i]; i++)
        if (strcmp(key, keys[i] + strlen(OUR_PREFIX)) == 0)
            suggestion.best = keys[i];
    text_add_item(ignored, "parameter \"%.60s\"%s", key, suggestion_text(&suggestion).chars);
}

static bool read_parameter(struct config *config, const char *key, const char *value,
                           struct text *ignored, struct error *err)
{
    /* In the order of their enums. */
    static const char *const precisions[] = {
        "default", "fp16-weights", "bf16-weights", "bf16", "fp16", "int8", NULL};
    static const char *const backends[] = {"tuned", "reference", NULL};
    static const char *const truths[] = {"false", "true", NULL};

    int index;
    switch (index_in(keys, key)) {
    case KEY_PRECISION:
        if (strcmp(value, "auto") == 0)
            return fail(err, ERR_INVALID, "auto needs samples, so only inferctl optimize sets it");
        if (!choose(precisions, value, &index, err))
            return false;
        config->options.precision = (enum precision)index;
        return true;
    case KEY_BACKEND:
        if (!choose(backends, value, &index, err))
            return false;
        config->options.backend = (enum backend)index;
        return true;
    case KEY_DEBUG:
        if (!choose(truths, value, &index, err))
            return false;
        config->options.debug = index;
        return true;
    case KEY_KEEP_FP32:
        return read_layer_names(config, value, err);
    case KEY_SIGNATURE:
        config->tflite_signature = value;
        return true;
    default:
        ignore_parameter(key, ignored);
        return true;
    }
}

static bool read_parameters(struct config *config, struct text *ignored, struct error *err)
{
    for (size_t i = 0; i < config->message->n_parameters; i++) {
        const Inference__ModelConfig__ParametersEntry *entry = config->message->parameters[i];
        const char *value = entry->value ? entry->value->string_value : "";
        if (!read_parameter(config, entry->key, value, ignored, err)) {
            error_prefix(err, "parameter \"%s\"", entry->key);
            return config_blame(config, entry, "value", err);
        }
    }
    return true;
}

/* Reading */

static bool check(struct config *config, struct error *err)
{
    const Inference__ModelConfig *m = config->message;
    struct text ignored = {0};
    list_ignored(m, &ignored);
    if (!check_kind(config, err) || !check_tensors(config, err) || !check_batching(config, err) ||
        !check_path(config, m, "default_model_filename", m->default_model_filename, err) ||
        !read_parameters(config, &ignored, err))
        return false;
    if (ignored.length == 0)
        return true;
    config->ignored = arena_string(&config->decoder.arena, ignored.chars);
    return config->ignored || fail_memory(err);
}

bool text_skip_mark(const char **text, size_t *size, struct error *err)
{
    if (*size >= 2 && (memcmp(*text, "\xff\xfe", 2) == 0 || memcmp(*text, "\xfe\xff", 2) == 0))
        return fail(err, ERR_INVALID, "it is in UTF-16; save it as UTF-8");
    if (*size >= 3 && memcmp(*text, "\xef\xbb\xbf", 3) == 0) {
        *text += 3;
        *size -= 3;
    }
    return true;
}

bool config_parse(struct config *config, const void *data, size_t size, struct error *err)
{
    const char *text = size ? data : "";
    if (text_skip_mark(&text, &size, err))
        config->message = text_format_parse(&inference__model_config__descriptor, text, size,
                                            &config->decoder.arena, &config->lines, err);
    return config->message ? check(config, err) : wrap(err, CONFIG_FILE);
}

void *message_clone(struct decoder *decoder, const ProtobufCMessage *message, struct error *err)
{
    uint8_t *bytes = malloc(protobuf_c_message_get_packed_size(message) + 1);
    if (!bytes)
        return fail_null_memory(err);
    size_t size = protobuf_c_message_pack(message, bytes);
    void *copy = decode_message(decoder, message->descriptor, bytes, size, err);
    free(bytes);
    return copy;
}

bool config_adopt(struct config *config, const Inference__ModelConfig *message, struct error *err)
{
    static const Inference__ModelConfig empty = INFERENCE__MODEL_CONFIG__INIT;
    config->message = message_clone(&config->decoder, message ? &message->base : &empty.base, err);
    return config->message ? check(config, err) : wrap(err, "the config");
}

void config_free(struct config *config)
{
    decoder_free(&config->decoder);
    *config = (struct config){0};
}

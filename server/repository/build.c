#include "repository/build.h"

#include <assert.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/pages.h"
#include "base/path.h"
#include "import/class_labels.h"
#include "import/import.h"
#include "repository/config/labels.h"
#include "runtime/diagnosis/calibrate.h"
#include "runtime/graph/layer_names.h"

static_assert(PRECISION_FP16_WEIGHTS == 1 && PRECISION_BF16_WEIGHTS == 2 && PRECISION_BF16 == 3 &&
                  PRECISION_FP16 == 4 && PRECISION_INT8 == 5 && PRECISION_AUTO == 6,
              "state folders hold these numbers");

struct open_file {
    struct file file;
    struct open_file *next;
};

struct build {
    const struct load_options *load;
    struct fit fit;
    struct model_source *source;
    struct model description;
    struct imported_signatures signatures;
    const struct model *sibling; /* as in struct model_parts */
    bool first_subgraph;         /* as in struct model_files */
    bool is_tuned;      /* its options are those of an Optimize call, and not the config's */
    struct arena arena; /* for those, and for the open files */
    struct open_file *files;
    size_t file_bytes;  /* of all that have been opened */
    struct spool spool; /* for their tensors */
};

Inferd__State__Tuning *tuning_of(const struct model *model, struct arena *arena)
{
    const struct program_options *options = &model->options;
    Inferd__State__Tuning *tuning = arena_alloc(arena, sizeof *tuning);
    Inferd__State__TensorRange *ranges = arena_array(arena, options->range_count, sizeof *ranges);
    Inferd__State__TensorRange **listed =
        arena_array(arena, options->range_count, sizeof(Inferd__State__TensorRange *));
    if (!tuning || !ranges || !listed)
        return NULL;
    inferd__state__tuning__init(tuning);
    tuning->version = model->version;
    tuning->crc32_sum = model->source->crc32_sum;
    tuning->reference_backend = options->backend == BACKEND_REFERENCE;
    tuning->precision = options->precision;
    tuning->debug = options->debug;
    tuning->keep_fp32 = (char **)options->keep_fp32;
    tuning->n_keep_fp32 = options->keep_fp32_count;
    tuning->keep_bf16 = (char **)options->keep_bf16;
    tuning->n_keep_bf16 = options->keep_bf16_count;
    tuning->ranges = listed;
    tuning->n_ranges = options->range_count;
    for (size_t i = 0; i < options->range_count; i++) {
        inferd__state__tensor_range__init(&ranges[i]);
        ranges[i].tensor = (char *)options->ranges[i].tensor;
        ranges[i].low = options->ranges[i].low;
        ranges[i].high = options->ranges[i].high;
        listed[i] = &ranges[i];
    }
    return tuning;
}

static bool read_tuning(const Inferd__State__Tuning *tuning, struct arena *arena,
                        struct program_options *options, struct error *err)
{
    struct tensor_range *ranges = arena_array(arena, tuning->n_ranges, sizeof *ranges);
    if (!ranges)
        return fail_memory(err);
    for (size_t i = 0; i < tuning->n_ranges; i++) {
        const Inferd__State__TensorRange *range = tuning->ranges[i];
        ranges[i] = (struct tensor_range){range->tensor, range->low, range->high};
    }
    *options = (struct program_options){
        .backend = tuning->reference_backend ? BACKEND_REFERENCE : BACKEND_TUNED,
        .precision = (enum precision)tuning->precision,
        .keep_fp32 = (const char *const *)tuning->keep_fp32,
        .keep_fp32_count = tuning->n_keep_fp32,
        .keep_bf16 = (const char *const *)tuning->keep_bf16,
        .keep_bf16_count = tuning->n_keep_bf16,
        .ranges = ranges,
        .range_count = tuning->n_ranges,
        .debug = tuning->debug,
    };
    return true;
}

static bool check_kept(const struct build *build, const struct program_options *options,
                       struct error *err)
{
    const struct graph *loaded = build->description.loaded;
    return graph_check_layers(loaded, options->keep_fp32, options->keep_fp32_count, err) &&
           graph_check_layers(loaded, options->keep_bf16, options->keep_bf16_count, err);
}

static bool choose_options(struct build *build, struct program_options *options, struct error *err)
{
    const struct config *config = build->fit.config;
    *options = config->options;
    if (!check_kept(build, options, err)) {
        error_prefix(err, "parameter \"inferd.keep_fp32\"");
        return config_blame(config, config->message, "parameters", err);
    }
    const Inferd__State__Tuning *tuning = build->load->tuning;
    if (!tuning)
        return true;
    if (tuning->crc32_sum != build->source->crc32_sum || tuning->precision > PRECISION_AUTO) {
        log_warning(
            "model \"%s\" has changed since it was optimised, so those options do not apply",
            build->load->name);
        return true;
    }
    struct program_options tuned;
    if (!read_tuning(tuning, &build->arena, &tuned, err))
        return false;
    /* Narrowing a layer that was to be kept could give wrong answers. */
    build->is_tuned = check_kept(build, &tuned, err);
    if (build->is_tuned)
        *options = tuned;
    else if (err->code == ERR_INVALID)
        log_warning("model \"%s\": the options that it was optimised with do not apply: %s",
                    build->load->name, err->message);
    else
        return false;
    return true;
}

/* Opens a file, until close_files, and lists it in the model source. */
static struct file *open_noted(struct build *build, struct file_request request, struct error *err)
{
    struct arena *arena = &build->source->decoder.arena;
    Inferd__State__StoredVersion *list = &build->source->files;
    Inferd__State__StoredFile **files =
        arena_grow(arena, list->files, list->n_files, sizeof(Inferd__State__StoredFile *));
    Inferd__State__StoredFile *listed = arena_alloc(arena, sizeof *listed);
    char *own_path = request.path ? arena_string(arena, request.path) : NULL;
    struct open_file *opened = arena_alloc(&build->arena, sizeof *opened);
    if (!files || !listed || !own_path || !opened)
        return fail_null_memory(err);
    struct folder *folder = build->load->folder;
    struct file *file = &opened->file;
    if (!folder->open(folder, request, file, err))
        return NULL;
    opened->next = build->files;
    build->files = opened;
    build->file_bytes += file->size;
    file->spool = build->file_bytes >= LEAST_SPOOLED_BYTES ? &build->spool : NULL;
    /* A small file is read at once, since a model may have more of them than we have descriptors.
     */
    struct checksum checksum;
    if ((file->size < LEAST_SPOOLED_BYTES && !file_load(file, err)) ||
        !checksum_of_file(file, &checksum, err))
        return NULL;
    inferd__state__stored_file__init(listed);
    listed->path = own_path;
    listed->size = checksum.size;
    listed->crc32 = checksum.crc;
    files[list->n_files++] = listed;
    list->files = files;
    return file;
}

/* False if reading one of them has failed. */
static bool close_files(struct build *build)
{
    bool were_read = true;
    for (; build->files; build->files = build->files->next) {
        were_read &= !build->files->file.has_failed;
        file_close(&build->files->file);
    }
    return were_read;
}

static struct file *open_beside(void *context, const char *relative, struct error *err)
{
    struct build *build = context;
    const char *model_path = build->load->file.path;
    struct arena arena = {0};
    const char *path = path_join(&arena, path_folder(&arena, model_path), relative);
    struct file *file =
        open_noted(build, (struct file_request){.path = path, .named_by = model_path}, err);
    arena_free(&arena);
    return file;
}

static bool config_lists_input(void *context, const char *name)
{
    const Inference__ModelConfig *config = ((const struct build *)context)->fit.config->message;
    for (size_t i = 0; i < config->n_input; i++)
        if (strcmp(config->input[i]->name, name) == 0)
            return true;
    return false;
}

static bool import(struct build *build, struct error *err)
{
    const struct load_options *load = build->load;
    struct file_request request = {.path = load->file.path, .named_by = load->file.named_by};
    struct model *description = &build->description;
    struct model_files files = {open_noted(build, request, err), open_beside, build,
                                .signature = build->fit.config->tflite_signature,
                                .first_subgraph = build->first_subgraph};
    /* A config can name a default, and its tensors would not fit every signature. */
    files.may_lack_default = !load->config && (!load->restored || load->lacks_default_signature);
    files.signatures = &build->signatures;
    build->signatures.arena = &build->source->decoder.arena;
    files.is_overridden = config_lists_input;
    description->format = "native";
    if (files.model && !load->native)
        description->loaded = import_file(&files, &description->format, err);
    else if (files.model && file_load(files.model, err))
        description->loaded = import_native(files.model->data, files.model->size, err);
    /* An importer takes a file that it cannot read for a faulty one, which is not tried again. */
    if (!close_files(build) && !description->loaded)
        err->code = ERR_UNAVAILABLE;
    if (!description->loaded)
        return false;
    if (build->spool.failure.code != ERR_NONE && build->file_bytes >= LEAST_WARNED_BYTES)
        graph_warn(description->loaded,
                   "there is no disk for its weights (%s), so it takes twice the memory or more; "
                   "set TMPDIR to a folder on a disk with room for twice its %zu MiB",
                   build->spool.failure.message, build->file_bytes >> 20);

    Inferd__State__StoredVersion *list = &build->source->files;
    list->path = list->files[0]->path;
    list->native = load->native;
    list->lacks_default_signature = build->signatures.lacks_default;
    build->source->signature_key = build->signatures.key;
    for (size_t i = 0; i < list->n_files; i++)
        build->source->crc32_sum += list->files[i]->crc32;
    return true;
}

static bool read_labels(struct build *build, const char *path, struct port_view *view,
                        struct error *err)
{
    struct file *file =
        open_noted(build, (struct file_request){path, CONFIG_FILE, MAX_LABEL_BYTES}, err);
    bool ok = file && file_load(file, err) &&
              labels_parse(view, file->data, file->size, &build->source->decoder.arena, err);
    close_files(build);
    return ok || wrap(err, "label file \"%.200s\"", path);
}

/* With the wrong number of labels, classes could silently get the wrong names. */
static bool check_labels(const struct build *build, const Inference__ModelOutput *output,
                         const struct port_view *view, struct error *err)
{
    const struct load_options *load = build->load;
    bool batched = build->source->signature.config->max_batch_size > 0;
    if (labels_check(view, batched, err))
        return true;
    error_prefix(err, "label file \"%.200s\" of output \"%.150s\"", output->label_filename,
                 output->name);
    if (load->restored)
        log_warning("model \"%s\": %s, so classification is refused", load->name, err->message);
    return load->restored;
}

/* Outputs that name one file share its labels. */
static bool add_labels(struct build *build, struct error *err)
{
    struct signature *signature = &build->source->signature;
    struct map read = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < signature->config->n_output; i++) {
        const char *path = signature->config->output[i]->label_filename;
        struct port_view *view = &signature->outputs[signature->output_ports[i]];
        const struct port_view *same = map_get(&read, path);
        if (same) {
            view->labels = same->labels;
            view->label_count = same->label_count;
        } else if (*path) {
            ok = read_labels(build, path, view, err) &&
                 (map_put(&read, path, view) || fail_memory(err));
        }
        if (ok && *path)
            ok = check_labels(build, signature->config->output[i], view, err);
    }
    map_free(&read);
    return ok;
}

/* A ZipMap names the columns of its output, unless a file does. */
static bool add_model_labels(struct build *build, struct error *err)
{
    const struct graph *graph = build->description.loaded;
    for (size_t i = 0; i < graph->output_count; i++) {
        const struct tensor *labels = class_labels_of(layer_source(graph->outputs[i], 0));
        struct port_view *view = &build->source->signature.outputs[i];
        if (labels && view->label_count == 0 &&
            !labels_from_model(view, labels, &build->source->decoder.arena, err))
            return false;
    }
    return true;
}

static bool compile(struct build *build, struct error *err)
{
    struct model *description = &build->description;
    const struct config *config = build->fit.config;
    struct program_options options;
    if (!fit_graph(&build->fit, description->loaded, err) || !choose_options(build, &options, err))
        return false;
    if (config->tflite_signature && strcmp(description->format, "tflite") != 0)
        graph_warn(description->loaded, "parameter \"inferd.signature\" is only for TFLite files");
    if (config->ignored)
        graph_warn(description->loaded, "these parts of the config do not apply: %s",
                   config->ignored);
    options.threads = build->load->threads;
    const struct model_parts parts = {description->loaded, &options, .sibling = build->sibling};
    if (!description->kind->load(description, &parts, err))
        return false;
    if (build->is_tuned || check_precision(description->program, &options, false, err))
        return true;
    error_prefix(err, "parameter \"inferd.precision\"");
    return config_blame(config, config->message, "parameters", err);
}

static bool describe(struct build *build, struct error *err)
{
    struct model_source *source = build->source;
    struct signature *signature = &source->signature;
    struct decoder *decoder = &source->decoder;
    if (!signature_make(signature, &decoder->arena, &build->fit,
                        program_info(build->description.program), build->description.format, err))
        return false;
    signature->config = message_clone(decoder, &signature->config->base, err);
    if (!signature->config)
        return false;
    if (!build->load->config) {
        signature->scheduling.queue.allow_timeout_override = true;
        return add_model_labels(build, err);
    }
    source->given = message_clone(decoder, &build->load->config->message->base, err);
    return source->given && add_labels(build, err) && add_model_labels(build, err);
}

/* It keeps the config's backend and its policy for the queue. The config's tensors, batch size and
 * precision are those of the default signature. */
static struct model *build_other_signature(const struct build *served,
                                           const struct imported_signature *imported,
                                           struct error *err)
{
    Inference__ModelConfig message = *served->fit.config->message;
    message.n_input = message.n_output = 0;
    message.max_batch_size = 0;
    const struct config config = {.message = &message,
                                  .options.backend = served->fit.config->options.backend};
    struct load_options load = *served->load;
    load.config = load.config ? &config : NULL;
    load.tuning = NULL;
    struct build build = {.load = &load,
                          .fit.config = &config,
                          .source = model_source_new(),
                          .description = served->description,
                          .sibling = served->sibling};
    if (!build.source)
        return fail_null_memory(err);
    build.description.source = build.source;
    build.description.loaded = imported->graph;
    build.source->signature_key = arena_string(&build.source->decoder.arena, imported->key);
    struct model *model = NULL;
    if ((build.source->signature_key || fail_memory(err)) && compile(&build, err) &&
        describe(&build, err))
        model = model_new(&build.description, err);
    else
        build.description.kind->unload(&build.description);
    model_source_unref(build.source);
    return model;
}

/* One that fails, such as a signature for training, costs only a warning. */
static bool build_other_signatures(struct build *build, struct error *err)
{
    struct model_source *source = build->source;
    struct arena *arena = &source->decoder.arena;
    source->others = arena_array(arena, build->signatures.other_count, sizeof *source->others);
    if (!source->others)
        return fail_memory(err);
    for (size_t i = 0; i < build->signatures.other_count; i++) {
        const struct imported_signature *imported = &build->signatures.others[i];
        struct other_signature *other = &source->others[source->other_count++];
        *other = (struct other_signature){imported->key, .refusal = imported->refusal};
        if (imported->graph)
            other->model = build_other_signature(build, imported, err);
        if (other->model) {
            build->sibling = other->model;
            continue;
        }
        if (!other->refusal && !(other->refusal = arena_string(arena, err->message)))
            return fail_memory(err);
        graph_warn(build->description.loaded, "signature \"%.60s\" is not served: %s", other->key,
                   other->refusal);
    }
    return true;
}

static void log_warnings(const struct model *model)
{
    const struct program_info *info = program_info(model->program);
    for (size_t i = 0; i < info->warning_count; i++)
        log_warning("model \"%s\": %s", model->name, info->warnings[i]);
    const char *why;
    if (model->scheduling.batching == BATCHING_DECLARED && !model_is_batched(model, &why))
        log_warning(
            "model \"%s\": its config has dynamic_batching, but each request runs alone: %s",
            model->name, why);
}

static struct model *build_model(const struct load_options *load, bool first_subgraph,
                                 struct error *err)
{
    Inference__ModelConfig empty = INFERENCE__MODEL_CONFIG__INIT;
    struct config none = {.message = &empty};
    struct build build = {
        .load = load,
        .fit.config = load->config ? load->config : &none,
        .source = model_source_new(),
        .first_subgraph = first_subgraph,
        .description = {.kind = &graph_kind,
                        .name = (char *)load->name,
                        .version = load->file.version,
                        .persistent = load->persistent,
                        .statistics = load->statistics},
    };
    build.description.source = build.source;
    int64_t start = clock_now();
    pages_begin_dropping();
    bool ok = (build.source || fail_memory(err)) && import(&build, err) &&
              build_other_signatures(&build, err) && compile(&build, err) && describe(&build, err);
    pages_end_dropping();
    spool_close(&build.spool);
    build.description.load_ns = clock_now() - start;
    struct model *model = ok ? model_new(&build.description, err) : NULL;
    if (!ok)
        build.description.kind->unload(&build.description);
    graph_unref(build.description.loaded);
    for (size_t i = 0; i < build.signatures.other_count; i++)
        graph_unref(build.signatures.others[i].graph);
    model_source_unref(build.source);
    arena_free(&build.arena);
    if (model)
        log_warnings(model);
    return model;
}

struct model *model_build(const struct load_options *load, struct error *err)
{
    struct model *model = build_model(load, false, err);
    if (model || !load->restored || (err->code != ERR_INVALID && err->code != ERR_UNSUPPORTED))
        return model;
    /* A stored TFLite model may have been accepted for its first subgraph, and a config with it. */
    return build_model(load, true, IGNORE_ERROR);
}

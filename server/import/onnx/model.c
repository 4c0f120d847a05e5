/* From the bytes of an ONNX file to its outermost graph. */

#include "import/onnx/importer.h"
#include "import/onnx/outline.h"

enum { IR_VERSION_FIELD = 1 };

static bool import_model(struct graph *graph, const struct outline *outline,
                         const struct model_files *files, struct error *err)
{
    const Onnx__Model *model = outline->model;
    struct importer importer = {
        .files = files,
        .graph = graph,
        .allowance = BASE_ALLOWANCE + files->model->size,
        .outline = outline,
    };
    struct map opsets = {0};
    struct scope scope = {
        .importer = &importer,
        .emitter = {.graph = graph, .problems = &importer.problems, .scratch = &importer.scratch},
        .opsets = &opsets,
    };
    onnx_index_opsets(&importer, &opsets, model->opsets, model->n_opsets);
    onnx_index_functions(&importer, model);
    if (model->graph->n_outputs == 0)
        problem_add(&importer.problems, PROBLEM_MALFORMED, "the graph has no outputs");
    onnx_import_graph(&scope, model->graph);

    onnx_scope_free(&scope);
    map_free(&opsets);
    onnx_free_functions(&importer);
    map_free(&importer.data_files);
    map_free(&importer.data_ranges);
    for (struct held_blob *held = importer.held; held; held = held->next)
        blob_unref(held->blob);
    arena_free(&importer.scratch);
    return problems_finish(&importer.problems, err);
}

/* Writers put the fields in order, so a model starts with its IR version, a small number. */
static bool starts_like_a_model(struct file *file)
{
    uint8_t bytes[2];
    return file->size >= sizeof bytes && file_read(file, 0, sizeof bytes, bytes, IGNORE_ERROR) &&
           bytes[0] == IR_VERSION_FIELD << 3 && bytes[1] >= 3 && bytes[1] < 64;
}

static bool ends_inside_a_field(const struct file *file)
{
    struct wire_reader reader = {.at = file->data, .end = file->data + file->size};
    struct wire_field field = {0};
    while (wire_next(&reader, &field))
        continue;
    return reader.malformed &&
           (reader.at == reader.end || field.type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
}

/* `err` has the outline's error unless there is a `model`, which then lacks a part. */
static void explain_failure(struct file *file, const Onnx__Model *model, struct error *err)
{
    if (!model && err->code != ERR_INVALID)
        return;
    if (!starts_like_a_model(file) && !(model && model->graph)) {
        error_set(err, ERR_INVALID, "the file is neither an ONNX nor a TFLite model");
    } else if (model) {
        error_set(err, ERR_INVALID,
                  "the ONNX model has no %s; the file may be cut off, as by an unfinished download",
                  model->graph ? "opset" : "graph");
    } else if (!file_load(file, err)) {
        return;
    } else if (ends_inside_a_field(file)) {
        error_set(err, ERR_INVALID,
                  "the ONNX model is cut off after %zu bytes, as by an unfinished download",
                  file->size);
    } else {
        /* Decoding the file itself finds the same fault, and says where in the file it is. */
        struct decoder decoder = {0};
        decode_message(&decoder, &onnx__model__descriptor, file->data, file->size, err);
        decoder_free(&decoder);
        error_prefix(err, "the ONNX model is damaged");
    }
}

struct graph *import_onnx(const struct model_files *files, bool *recognised, struct error *err)
{
    struct outline outline = {0};
    const Onnx__Model *model = outline_read(&outline, files->model, err) ? outline.model : NULL;
    *recognised = model && model->graph && model->n_opsets;
    if (!*recognised)
        explain_failure(files->model, model, err);
    struct graph *graph = *recognised ? graph_new(err) : NULL;
    if (graph && !import_model(graph, &outline, files, err)) {
        graph_unref(graph);
        graph = NULL;
    }
    outline_free(&outline);
    return graph;
}

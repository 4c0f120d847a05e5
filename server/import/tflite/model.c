/* The model as a whole: the inputs, operators and outputs of the subgraph that is served. */
#include <inttypes.h>
#include <string.h>

#include "import/import.h"
#include "import/tflite/importer.h"

enum { MODEL_VERSION, MODEL_CODES, MODEL_SUBGRAPHS, MODEL_DESCRIPTION, MODEL_BUFFERS };
enum { MODEL_SIGNATURES = 7 };

enum { SCHEMA_VERSION = 3 };

/* Bounds the bytes that an import makes, as weights may be permuted, unpacked or made dense. */
enum { BASE_ALLOWANCE = 256 << 20, ALLOWANCE_PER_BYTE = 8 };

bool is_tflite(const void *start, size_t size)
{
    return size >= 8 && memcmp((const char *)start + FB_OFFSET, "TFL3", 4) == 0;
}

/* Reads inputs and outputs first, so that they keep their names if other tensors share them. */
static void read_ports(struct tfl_importer *importer, struct fb_vector indices)
{
    for (size_t i = 0; i < indices.count && !tfl_has_stopped(importer); i++)
        tfl_value_at(importer, fb_int_at(indices, i));
}

static void add_input(struct tfl_importer *importer, struct tfl_value *value)
{
    struct emitter *e = &importer->emitter;
    emit_begin(e, "input", value->name, NULL);
    if (value->slot)
        problem_add(e->problems, PROBLEM_MALFORMED, "it is listed twice");
    else if (!tfl_require_tensor(importer, value) || value->declared.type == DT_NONE)
        value->slot = UNKNOWN_SLOT;
    else
        value->slot = emit_input(e, &(struct draft_port){value->name, &value->declared,
                                                         value->quant, value->declared.type});
}

static void add_output(struct tfl_importer *importer, struct tfl_value *value)
{
    if (value->is_output)
        return;
    value->is_output = true;
    struct emitter *e = &importer->emitter;
    emit_begin(e, "output", value->name, NULL);
    struct slot *slot =
        tfl_require_tensor(importer, value) ? tfl_slot_of(importer, value) : UNKNOWN_SLOT;
    if (slot != UNKNOWN_SLOT &&
        emit_port(e, slot, &(struct draft_port){.declared = &value->declared}))
        emit_output(e, value->name, slot);
}

static void add_ports(struct tfl_importer *importer, struct fb_vector indices,
                      void (*add)(struct tfl_importer *, struct tfl_value *))
{
    for (size_t i = 0; i < indices.count && !tfl_has_stopped(importer); i++) {
        emit_begin(&importer->emitter, NULL, "model", NULL);
        struct tfl_value *value = tfl_value_at(importer, fb_int_at(indices, i));
        if (value)
            add(importer, value);
    }
}

static void import_subgraph(struct tfl_importer *importer, struct fb_table subgraph)
{
    struct fb_vector inputs = fb_vector(subgraph, SUBGRAPH_INPUTS, sizeof(int32_t));
    struct fb_vector outputs = fb_vector(subgraph, SUBGRAPH_OUTPUTS, sizeof(int32_t));
    if (!tfl_open_subgraph(importer, subgraph))
        return;
    if (outputs.count == 0)
        problem_add(&importer->problems, PROBLEM_MALFORMED, "the graph has no outputs");
    read_ports(importer, inputs);
    read_ports(importer, outputs);
    add_ports(importer, inputs, add_input);
    tfl_import_operators(importer, subgraph);
    add_ports(importer, outputs, add_output);
}

/* The other problems of a damaged file are mere consequences. */
static bool finish_problems(struct tfl_importer *importer, struct error *err)
{
    const bool sound = problems_finish(&importer->problems, err);
    importer->problems = (struct problems){0};
    if (importer->reader.error.code == ERR_NONE)
        return sound;
    *err = importer->reader.error;
    return false;
}

static void import_function(struct tfl_importer *importer, struct tfl_function *function)
{
    struct graph *graph = graph_new(&function->refusal);
    if (!graph)
        return;
    importer->emitter.graph = graph;
    emit_begin(&importer->emitter, NULL, "model", NULL);
    if (function->subgraph < importer->subgraphs.count)
        import_subgraph(importer, fb_table_at(importer->subgraphs, function->subgraph));
    else
        problem_add(&importer->problems, PROBLEM_MALFORMED,
                    "expected the index of one of %zu subgraphs in a signature, got %zu",
                    importer->subgraphs.count, function->subgraph);
    tfl_add_aliases(importer, function->signature);
    if (!function->key && importer->subgraphs.count > 1 && !importer->calls_subgraphs)
        graph_warn(graph, "the file has %zu subgraphs; only the first is served",
                   importer->subgraphs.count);
    tfl_close_variables(importer);
    tfl_forget_values(importer);
    if (finish_problems(importer, &function->refusal))
        function->graph = graph;
    else
        graph_unref(graph);
}

static bool open_model(struct tfl_importer *importer, const struct model_files *files,
                       struct tfl_functions *functions, struct error *err)
{
    struct fb_table model = fb_root(&importer->reader);
    uint64_t version = fb_uint(model, MODEL_VERSION, sizeof(uint32_t));
    struct fb_vector signatures = fb_vector(model, MODEL_SIGNATURES, FB_OFFSET);
    importer->subgraphs = fb_vector(model, MODEL_SUBGRAPHS, FB_OFFSET);
    importer->codes = fb_vector(model, MODEL_CODES, FB_OFFSET);
    if (importer->subgraphs.count == 0)
        problem_add(&importer->problems, PROBLEM_MALFORMED, "the TFLite model has no graph");
    else if (version != SCHEMA_VERSION)
        problem_add(&importer->problems, PROBLEM_FEATURE,
                    "version %" PRIu64 " of TFLite's schema, where %d is expected", version,
                    SCHEMA_VERSION);
    else if (emit_check(&importer->emitter,
                        tfl_list_functions(importer, signatures, files, functions, err), err))
        tfl_index_buffers(importer, fb_vector(model, MODEL_BUFFERS, FB_OFFSET));
    return finish_problems(importer, err);
}

/* The list takes references of its own. */
static bool list_others(const struct tfl_functions *functions, const struct tfl_function *served,
                        struct imported_signatures *list, struct error *err)
{
    struct imported_signature *others = arena_array(list->arena, functions->count, sizeof *others);
    list->key = served->key ? arena_string(list->arena, served->key) : NULL;
    list->lacks_default = functions->lacks_default;
    list->others = others;
    if (!others || (served->key && !list->key))
        return fail_memory(err);
    for (size_t i = 0; i < functions->count; i++) {
        const struct tfl_function *function = &functions->items[i];
        if (function == served)
            continue;
        struct imported_signature *other = &others[list->other_count++];
        other->key = arena_string(list->arena, function->key);
        if (function->graph)
            other->graph = graph_ref(function->graph);
        else
            other->refusal = arena_string(list->arena, function->refusal.message);
        if (!other->key || (!other->graph && !other->refusal))
            return fail_memory(err);
    }
    return true;
}

/* Returns a reference to the graph of the default function, or else of the first that has one. */
static struct graph *import_functions(struct tfl_importer *importer,
                                      struct tfl_functions *functions,
                                      struct imported_signatures *list, struct error *err)
{
    for (size_t i = 0; i < functions->count; i++) {
        importer->function_bit = UINT64_C(1) << i;
        if (i == 0 || functions->items->graph || functions->lacks_default)
            import_function(importer, &functions->items[i]);
    }
    tfl_refuse_stateful(importer, functions);
    const struct tfl_function *served = functions->items;
    for (size_t i = functions->count; functions->lacks_default && i-- > 0;)
        served = functions->items[i].graph ? &functions->items[i] : served;
    if (!served->graph) {
        *err = served->refusal;
        return NULL;
    }
    if (functions->lacks_default)
        graph_warn(served->graph, "the file has no signature \"serving_default\", so each request "
                                  "must name one");
    if (functions->left_out > 0)
        graph_warn(served->graph, "%zu signatures are left out, since the most is %d",
                   functions->left_out, MAX_SIGNATURES);
    return !list || list_others(functions, served, list, err) ? graph_ref(served->graph) : NULL;
}

struct graph *import_tflite(const struct model_files *files, struct error *err)
{
    struct file *file = files->model;
    if (!file_load(file, err))
        return NULL;
    struct tfl_importer importer = {
        .file = file,
        .reader = {file->data, file->size, BASE_ALLOWANCE + ALLOWANCE_PER_BYTE * file->size},
        .emitter = {.problems = &importer.problems, .scratch = &importer.scratch},
    };
    struct tfl_functions functions = {0};
    struct graph *graph = open_model(&importer, files, &functions, err)
                              ? import_functions(&importer, &functions, files->signatures, err)
                              : NULL;
    for (size_t i = 0; i < functions.count; i++)
        graph_unref(functions.items[i].graph);
    tfl_release_buffers(&importer);
    map_free(&importer.variables_by_key);
    arena_free(&importer.scratch);
    return graph;
}

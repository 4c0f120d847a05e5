/* A file may hold several functions. Each is a signature, which has a key, a subgraph, and names of
 * its own for that subgraph's inputs and outputs. */
#include <string.h>

#include "base/text.h"
#include "import/tflite/importer.h"

enum { SIGNATURE_INPUTS, SIGNATURE_OUTPUTS, SIGNATURE_KEY, SIGNATURE_SUBGRAPH = 4 };
enum { MAP_NAME, MAP_TENSOR };
enum { LONGEST_SHOWN_KEY = 60 };

static struct fb_vector key_at(struct fb_vector signatures, size_t index)
{
    return fb_vector(fb_table_at(signatures, index), SIGNATURE_KEY, 1);
}

/* The count of signatures if none has this key. */
static size_t find_key(struct fb_vector signatures, const char *wanted)
{
    const size_t length = strlen(wanted);
    for (size_t i = 0; i < signatures.count; i++) {
        struct fb_vector key = key_at(signatures, i);
        if (length > 0 && key.count == length && memcmp(key.bytes, wanted, length) == 0)
            return i;
    }
    return signatures.count;
}

static bool refuse_key(struct fb_vector signatures, const char *key, struct error *err)
{
    struct text keys = {0};
    for (size_t i = 0; i < signatures.count; i++) {
        const struct fb_vector listed = key_at(signatures, i);
        text_add_item(&keys, "\"%.*s\"", (int)MIN(listed.count, LONGEST_SHOWN_KEY),
                      listed.count ? (const char *)listed.bytes : "");
    }
    return fail(err, ERR_INVALID,
                "the file has no signature \"%.60s\"; name the one to serve in the config "
                "parameter \"inferd.signature\". It has: %s",
                key, signatures.count ? keys.chars : "none");
}

static bool add_function(struct tfl_importer *importer, struct fb_table signature,
                         struct tfl_functions *functions, struct error *err)
{
    struct tfl_function *function = &functions->items[functions->count++];
    function->signature = signature;
    function->subgraph = fb_uint(signature, SIGNATURE_SUBGRAPH, sizeof(uint32_t));
    function->key = tfl_text(importer, fb_vector(signature, SIGNATURE_KEY, 1));
    return function->key || fail_memory(err);
}

bool tfl_list_functions(struct tfl_importer *importer, struct fb_vector signatures,
                        const struct model_files *files, struct tfl_functions *functions,
                        struct error *err)
{
    const size_t most = MIN(MAX(signatures.count, 1), MAX_SIGNATURES);
    functions->items = arena_array(&importer->scratch, most, sizeof *functions->items);
    if (!functions->items)
        return fail_memory(err);
    if (files->first_subgraph || (signatures.count == 0 && !files->signature)) {
        functions->items->signature.reader = &importer->reader;
        functions->count = 1;
        return true;
    }
    const char *key = files->signature ? files->signature : "serving_default";
    const size_t chosen =
        !files->signature && signatures.count == 1 ? 0 : find_key(signatures, key);
    functions->lacks_default = chosen == signatures.count;
    functions->left_out = signatures.count - MIN(signatures.count, most);
    if (functions->lacks_default && (files->signature || !files->may_lack_default))
        return refuse_key(signatures, key, err);
    if (!functions->lacks_default &&
        !add_function(importer, fb_table_at(signatures, chosen), functions, err))
        return false;
    for (size_t i = 0; i < signatures.count && functions->count < most; i++)
        if (i != chosen && !add_function(importer, fb_table_at(signatures, i), functions, err))
            return false;
    return true;
}

/* The inputs or the outputs of the graph. */
struct edges {
    const char *role;
    struct map by_name; /* and by alias */
    struct map named;   /* by name, those that the signature has named so far */
};

static void put(struct emitter *e, struct map *map, const char *name, struct layer *edge)
{
    if (!map_put(map, name, edge))
        problem_out_of_memory(e->problems);
}

static void add_alias(struct emitter *e, struct edges *edges, struct layer *edge, const char *alias)
{
    const char *name = edge->node.name;
    const struct layer *holder = map_get(&edges->by_name, alias);
    const bool was_named = map_get(&edges->named, name);
    put(e, &edges->named, name, edge);
    if (holder && holder != edge)
        graph_warn(e->graph,
                   "the signature calls %s \"%.100s\" \"%.100s\", but that name means another %s",
                   edges->role, name, alias, edges->role);
    if (holder)
        return;
    put(e, &edges->by_name, alias, edge);
    const struct attr attr = string_attr("alias", alias);
    struct error err;
    if (!was_named)
        emit_check(e, layer_set_attr(e->graph, edge, &attr, &err), &err);
    else if (edge->node.op == &op_output) /* a function may return one tensor under two names */
        emit_output(e, alias, layer_source(edge, 0));
}

static void add_aliases(struct tfl_importer *importer, struct fb_vector tensor_maps,
                        const char *role, struct layer *const *layers, size_t count)
{
    struct emitter *e = &importer->emitter;
    struct edges edges = {.role = role};
    for (size_t i = 0; i < count; i++)
        put(e, &edges.by_name, layers[i]->node.name, layers[i]);
    for (size_t i = 0; i < tensor_maps.count && !tfl_has_stopped(importer); i++) {
        const struct fb_table entry = fb_table_at(tensor_maps, i);
        const uint64_t index = fb_uint(entry, MAP_TENSOR, sizeof(uint32_t));
        const struct tfl_value *value =
            index < importer->tensors.count ? importer->values[index] : NULL;
        struct layer *edge = value ? map_get(&edges.by_name, value->name) : NULL;
        if (!edge || strcmp(edge->node.name, value->name) != 0)
            continue;
        const char *alias = tfl_text(importer, fb_vector(entry, MAP_NAME, 1));
        if (!alias)
            problem_out_of_memory(e->problems);
        else if (*alias)
            add_alias(e, &edges, edge, alias);
    }
    map_free(&edges.by_name);
    map_free(&edges.named);
}

void tfl_add_aliases(struct tfl_importer *importer, struct fb_table signature)
{
    const struct graph *graph = importer->emitter.graph;
    emit_begin(&importer->emitter, NULL, "model", NULL);
    add_aliases(importer, fb_vector(signature, SIGNATURE_INPUTS, FB_OFFSET), "input", graph->inputs,
                graph->input_count);
    add_aliases(importer, fb_vector(signature, SIGNATURE_OUTPUTS, FB_OFFSET), "output",
                graph->outputs, graph->output_count);
}

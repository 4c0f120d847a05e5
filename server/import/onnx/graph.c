/* The edges of a graph: its initializers, inputs and outputs. */
#include "import/class_labels.h"
#include "import/onnx/importer.h"
#include "runtime/graph/edit.h"

static void add_initializer(struct scope *scope, const char *name, const Onnx__Tensor *dense,
                            const Onnx__SparseTensor *sparse)
{
    struct emitter *e = &scope->emitter;
    emit_begin(e, "initializer", onnx_scope_label(scope, name), NULL);
    const struct tensor *value =
        dense ? onnx_read_tensor(scope, dense) : onnx_read_sparse_tensor(scope, sparse);
    name_define(e, &scope->names, name, value ? emit_constant(e, e->name, value) : UNKNOWN_SLOT);
}

static struct slot *declare_input(struct scope *scope, const Onnx__ValueInfo *info)
{
    struct emitter *e = &scope->emitter;
    struct declaration declared;
    struct error err;
    if (!onnx_check_value_type(e, info->type) ||
        !emit_check(e, onnx_read_declaration(info->type, &declared, &err), &err))
        return UNKNOWN_SLOT;
    if (declared.type != DT_NONE)
        return emit_input(e, &(struct draft_port){.name = e->name, .declared = &declared});
    /* Only the bodies of refused operators have inputs of their own, and need not type them. */
    if (!scope->outer)
        problem_add(e->problems, PROBLEM_MALFORMED, "it has no type");
    return UNKNOWN_SLOT;
}

/* Puts an input in the place of the constant that has its name. */
static void override_initializer(struct scope *scope, const Onnx__ValueInfo *info,
                                 struct slot *constant)
{
    struct emitter *e = &scope->emitter;
    struct slot *input = declare_input(scope, info);
    const struct attr value = {"default", ATTR_TENSOR, .tensor = &constant->tensor};
    struct error err;
    if (input == UNKNOWN_SLOT || constant == UNKNOWN_SLOT ||
        !emit_check(e, layer_set_attr(e->graph, input->layer, &value, &err), &err))
        return;
    graph_remove_layer(e->graph, constant->layer);
    onnx_put(scope->importer, &scope->names, info->name, input);
}

static bool is_overridden(const struct scope *scope, const char *name)
{
    const struct model_files *files = scope->importer->files;
    return !scope->outer && files->is_overridden && files->is_overridden(files->context, name);
}

/* Old files list every initializer as an input too. It stays a constant, unless it is overridden.
 */
static void add_inputs(struct scope *scope, const Onnx__Graph *graph)
{
    struct map inputs = {0};
    for (size_t i = 0; i < graph->n_inputs; i++) {
        const char *name = or_empty(graph->inputs[i]->name);
        struct slot *initializer = map_get(&inputs, name) ? NULL : map_get(&scope->names, name);
        if (initializer && !is_overridden(scope, name))
            continue;
        emit_begin(&scope->emitter, "input", name, NULL);
        if (initializer)
            override_initializer(scope, graph->inputs[i], initializer);
        else
            name_define(&scope->emitter, &scope->names, name,
                        declare_input(scope, graph->inputs[i]));
        onnx_put(scope->importer, &inputs, name, graph->inputs[i]);
    }
    map_free(&inputs);
}

/* A ZipMap's list of maps. If the layer could not be made, that problem is the one to report. */
static bool is_served_as_table(const Onnx__Type *type, const struct slot *result)
{
    const Onnx__Type *element = type && type->sequence ? type->sequence->element : NULL;
    return element && element->map && (result == UNKNOWN_SLOT || class_labels_of(result));
}

/* A branch's outputs go by position, so only the model's own are merged where a name repeats. */
static void add_outputs(struct scope *scope, const Onnx__Graph *graph)
{
    struct emitter *e = &scope->emitter;
    struct map outputs = {0};
    for (size_t i = 0; i < graph->n_outputs; i++) {
        const char *name = or_empty(graph->outputs[i]->name);
        if (!scope->outer && map_get(&outputs, name))
            continue;
        onnx_put(scope->importer, &outputs, name, graph->outputs[i]);
        emit_begin(e, "output", onnx_scope_label(scope, name), NULL);
        struct slot *result = onnx_find_result(scope, name);
        if (!scope->outer && !is_served_as_table(graph->outputs[i]->type, result))
            onnx_check_value_type(e, graph->outputs[i]->type);
        emit_output(e, e->name, result);
    }
    map_free(&outputs);
}

static void index_infos(struct scope *scope, Onnx__ValueInfo *const *infos, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (infos[i]->name && infos[i]->type)
            onnx_put(scope->importer, &scope->infos, infos[i]->name, infos[i]);
}

void onnx_import_contents(struct scope *scope, const Onnx__Graph *graph)
{
    const struct problems *problems = scope->emitter.problems;
    index_infos(scope, graph->value_infos, graph->n_value_infos);
    index_infos(scope, graph->outputs, graph->n_outputs);
    for (size_t i = 0; i < graph->n_initializers && !problems_are_fatal(problems); i++)
        add_initializer(scope, or_empty(graph->initializers[i]->name), graph->initializers[i],
                        NULL);
    for (size_t i = 0; i < graph->n_sparse_initializers && !problems_are_fatal(problems); i++)
        add_initializer(scope, sparse_name(graph->sparse_initializers[i]), NULL,
                        graph->sparse_initializers[i]);
    add_inputs(scope, graph);
    onnx_import_nodes(scope, graph->nodes, graph->n_nodes);
}

void onnx_import_graph(struct scope *scope, const Onnx__Graph *graph)
{
    onnx_import_contents(scope, graph);
    if (!problems_are_fatal(scope->emitter.problems))
        add_outputs(scope, graph);
}

/* From one node to its layers. */
#include <inttypes.h>
#include <string.h>

#include "import/onnx/importer.h"
#include "import/onnx/mapping.h"

static const char *node_name(const Onnx__Node *node)
{
    if (node->name && *node->name)
        return node->name;
    for (size_t i = 0; i < node->n_outputs; i++)
        if (*node->outputs[i])
            return node->outputs[i];
    return or_empty(node->op_type);
}

void onnx_begin_node(struct scope *scope, const Onnx__Node *node)
{
    emit_begin(&scope->emitter, "layer", onnx_scope_label(scope, node_name(node)),
               or_empty(node->op_type));
}

/* A function inherits the versions that it does not state. */
static const Onnx__Opset *find_opset(const struct scope *scope, const char *domain)
{
    const Onnx__Opset *opset = map_get(scope->opsets, domain);
    while (scope->outer)
        scope = scope->outer;
    return opset ? opset : map_get(scope->opsets, domain);
}

static bool check_standard_opset(struct emitter *e, const Onnx__Opset *opset, const char *op)
{
    if (!opset)
        problem_add(e->problems, PROBLEM_MALFORMED,
                    "the model names no opset for the standard's operators");
    else if (opset->version < OLDEST_OPSET)
        problem_add(e->problems, PROBLEM_MALFORMED, "it has opset %" PRId64 ", and the first is %d",
                    opset->version, OLDEST_OPSET);
    else if (opset->version > NEWEST_OPSET && !onnx_op_is_settled(op))
        problem_add(e->problems, PROBLEM_OPERATOR, "%s [beyond opset %d]", op, NEWEST_OPSET);
    else
        return true;
    return false;
}

/* An empty name at the end leaves an optional output out, but still counts in a variadic list. */
static void trim_outputs(const Onnx__Node *node, struct layer_draft *draft, int max_outputs)
{
    while (max_outputs < ANY_COUNT && draft->output_count > 1 &&
           !*node->outputs[draft->output_count - 1])
        draft->output_count--;
}

static bool check_counts(struct emitter *e, const struct mapping *mapping,
                         struct layer_draft *draft)
{
    while (draft->input_count > 0 && !draft->inputs[draft->input_count - 1])
        draft->input_count--;
    int present = 0, max_outputs = MAX(mapping->max_outputs, 1);
    while (present < mapping->min_inputs && draft_input(draft, present))
        present++;
    if (present < mapping->min_inputs)
        problem_add(e->problems, PROBLEM_MALFORMED, "input %d is required", present);
    else if (draft->input_count > mapping->max_inputs)
        problem_add(e->problems, PROBLEM_MALFORMED,
                    "expected at most %d inputs in this opset, got %d", mapping->max_inputs,
                    draft->input_count);
    else if (draft->output_count > max_outputs)
        problem_add(e->problems, PROBLEM_MALFORMED, "expected at most %d outputs, got %d",
                    max_outputs, draft->output_count);
    else
        return true;
    return false;
}

/* Where an attribute could not be read, an unknown input keeps the layer from being made while
 * the other attributes are still looked at. */
static void read_or_poison(struct scope *scope, const Onnx__Node *node, struct layer_draft *draft)
{
    if (!onnx_read_attributes(scope, node, draft))
        draft_set_input(&scope->emitter, draft, 0, UNKNOWN_SLOT);
}

static void apply_mapping(struct scope *scope, const Onnx__Node *node,
                          const struct mapping *mapping, struct layer_draft *draft)
{
    trim_outputs(node, draft, mapping->max_outputs);
    if (!check_counts(&scope->emitter, mapping, draft))
        return;
    for (int i = 0; i < MIN(draft->output_count, 32); i++)
        draft->skipped_outputs |= (uint32_t) !*node->outputs[i] << i;
    struct problems *problems = scope->emitter.problems;
    const size_t problems_before = problems->total;
    read_or_poison(scope, node, draft);
    mapping->map(&scope->emitter, draft);
    refuse_attrs(&scope->emitter, draft);
    if (problems->total != problems_before && mapping->domain)
        problem_advise(problems, onnx_advice(mapping->domain, mapping->name));
}

static void import_operator(struct scope *scope, const Onnx__Node *node, struct name_set captured,
                            struct layer_draft *draft)
{
    struct emitter *e = &scope->emitter;
    const char *domain = onnx_domain(node->domain);
    const Onnx__Opset *opset = find_opset(scope, domain);
    const struct mapping *mapping =
        onnx_find_mapping(domain, draft->op, opset ? opset->version : 1);
    const struct op *op = *domain ? NULL : op_find(draft->op);
    onnx_control_fn *control =
        *domain ? NULL : onnx_find_control(draft, opset ? opset->version : 1);

    if (!mapping && !op && !control) {
        problem_add(e->problems, PROBLEM_OPERATOR, "%.100s%s%.100s", domain, *domain ? "." : "",
                    draft->op);
        problem_advise(e->problems, onnx_advice(domain, draft->op));
        onnx_check_subgraphs(scope, node, captured);
    } else if (!*domain && !check_standard_opset(e, opset, draft->op)) {
        onnx_check_subgraphs(scope, node, captured);
    } else if (control) {
        control(scope, node, captured, draft);
    } else if (mapping && onnx_reads_container(draft)) {
        problem_add(e->problems, PROBLEM_MALFORMED, "it takes tensors, not sequences or optionals");
    } else if (mapping) {
        apply_mapping(scope, node, mapping, draft);
    } else {
        trim_outputs(node, draft, op->max_outputs);
        read_or_poison(scope, node, draft);
        emit_draft(e, draft);
    }
}

/* The graph compares shapes later, but has checked the layer's types already. */
static void drop_stale_type(struct scope *scope, const char *name, const struct slot *slot,
                            struct declaration *declared)
{
    if (slot == UNKNOWN_SLOT || declared->type == DT_NONE || declared->type == slot->tensor.type)
        return;
    graph_warn(scope->importer->graph, "tensor \"%s\" is declared as %s, but is %s", name,
               dtype_name(declared->type), dtype_name(slot->tensor.type));
    declared->type = DT_NONE;
}

/* Layers from `first_id` on were made for this node, and those slots take the model's names. */
static void define_output(struct scope *scope, const char *name, struct slot *slot, size_t first_id)
{
    struct emitter *e = &scope->emitter;
    const Onnx__ValueInfo *info = map_get(&scope->infos, name);
    struct declaration declared;
    onnx_read_declaration(info ? info->type : NULL, &declared, IGNORE_ERROR);
    drop_stale_type(scope, name, slot, &declared);
    struct draft_port port = {
        .name = onnx_scope_label(scope, name),
        .declared = declared.type != DT_NONE || declared.has_shape ? &declared : NULL,
    };
    if (slot != UNKNOWN_SLOT && slot->layer->id >= first_id)
        emit_port(e, slot, &port);
    if (!map_get(&scope->cyclic, name))
        name_define(e, &scope->names, name, stand_in(e, slot, port.declared));
}

/* A lowering's last layer takes the node's name. */
static void name_last_layer(struct emitter *e, const struct slot *result, size_t first_id)
{
    if (result == UNKNOWN_SLOT || result->layer->id < first_id ||
        strcmp(result->layer->node.name, e->name) == 0)
        return;
    const char *name = arena_string(&e->graph->arena, e->name);
    if (name)
        result->layer->node.name = name;
}

void onnx_import_node(struct scope *scope, const Onnx__Node *node, struct name_set captured)
{
    struct emitter *e = &scope->emitter;
    onnx_begin_node(scope, node);
    struct layer_draft draft = {.op = or_empty(node->op_type)};
    if (!draft_connect(e, &draft, &scope->names, node->inputs, node->n_inputs, node->n_outputs))
        return;
    /* A function's input that the caller left out is absent for its nodes too. */
    for (int i = 0; i < draft.input_count; i++)
        if (draft.inputs[i] == ABSENT_SLOT)
            draft.inputs[i] = NULL;

    size_t first_id = e->graph->next_id;
    const struct function *function = onnx_find_function(scope, node);
    if (!*draft.op || node->n_outputs == 0) {
        problem_add(e->problems, PROBLEM_MALFORMED, "it needs an operator and an output");
    } else if (function) {
        onnx_import_call(scope, node, function, &draft);
    } else {
        import_operator(scope, node, captured, &draft);
        name_last_layer(e, draft.outputs[0], first_id);
    }
    onnx_begin_node(scope, node);
    for (size_t i = 0; i < node->n_outputs; i++)
        if (*node->outputs[i])
            define_output(scope, node->outputs[i], draft.outputs[i], first_id);
}

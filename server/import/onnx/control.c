/* The operators that no mapping can import, as they have graphs or types for attributes. */
#include <string.h>

#include "import/onnx/importer.h"
#include "import/onnx/mapping.h"
#include "ops/flow/container.h"

/* The attribute "type" says what an empty optional would hold. */
static void add_held_type(struct emitter *e, struct layer_draft *draft, const Onnx__Type *type)
{
    const bool is_sequence = type->sequence != NULL;
    type = is_sequence ? type->sequence->element : type;
    if (!type || !type->tensor) {
        problem_add(e->problems, PROBLEM_TYPE, "an optional of neither a tensor nor a sequence");
        return;
    }
    onnx_check_type(e, type->tensor->data_type);
    draft_add_attr(e, draft, int_attr("dtype", type->tensor->data_type));
    draft_add_attr(e, draft, int_attr("sequence", is_sequence));
}

static void import_optional(struct scope *scope, const Onnx__Node *node, struct name_set captured,
                            struct layer_draft *draft)
{
    (void)captured;
    struct emitter *e = &scope->emitter;
    const size_t problems_before = e->problems->total;
    for (size_t i = 0; i < node->n_attributes; i++) {
        const char *name = or_empty(node->attributes[i]->name);
        const Onnx__Attribute *value = onnx_resolve_attribute(scope, node->attributes[i]);
        if (value && (i > 0 || strcmp(name, "type") != 0 || !value->type_value))
            problem_add(e->problems, PROBLEM_ATTRIBUTE, "Optional.%.60s", name);
        else if (value)
            add_held_type(e, draft, value->type_value);
    }
    if (e->problems->total == problems_before)
        emit_draft(e, draft);
}

/* A container has no views, so its Identity is only another name. */
static void import_alias(struct scope *scope, const Onnx__Node *node, struct name_set captured,
                         struct layer_draft *draft)
{
    (void)captured;
    if (node->n_inputs == 1 && node->n_outputs == 1 && node->n_attributes == 0)
        draft->outputs[0] = draft->inputs[0];
    else
        problem_add(scope->emitter.problems, PROBLEM_MALFORMED,
                    "expected one input, one output and no attribute");
}

bool onnx_reads_container(const struct layer_draft *draft)
{
    for (int i = 0; i < draft->input_count; i++)
        if (draft->inputs[i] && tensor_is_container(&draft->inputs[i]->tensor))
            return true;
    return false;
}

onnx_control_fn *onnx_find_control(const struct layer_draft *draft, int64_t opset)
{
    static const struct {
        const char *name;
        onnx_control_fn *import;
        int since;
    } controls[] = {
        {"If", onnx_import_if},
        {"Loop", onnx_import_loop},
        {"Optional", import_optional},
        {"Scan", onnx_import_scan, 9},
        {"Scan", onnx_import_batched_scan},
        {"SequenceMap", onnx_import_sequence_map},
    };
    for (size_t i = 0; i < COUNT_OF(controls); i++)
        if (strcmp(controls[i].name, draft->op) == 0 &&
            (!controls[i].since || opset >= controls[i].since))
            return controls[i].import;
    return strcmp(draft->op, "Identity") == 0 && onnx_reads_container(draft) ? import_alias : NULL;
}

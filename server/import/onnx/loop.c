/* Loop, and SequenceMap, which becomes one. */
#include "runtime/graph/loop.h"
#include "import/onnx/body.h"

static const Onnx__Type *type_of_input(const Onnx__Graph *message, size_t index)
{
    static const Onnx__Type unstated;
    return message->inputs[index]->type ? message->inputs[index]->type : &unstated;
}

/* The iteration's number and the condition are scalars, but a body may ask for lists of one. */
static struct slot *as_declared(struct body *body, struct slot *scalar, const Onnx__Type *type)
{
    struct emitter *e = &body->emitter;
    if (!type->tensor || !type->tensor->shape || type->tensor->shape->n_dims != 1)
        return scalar;
    return emit(e, "Reshape", OPERANDS(scalar, emit_one_int(e, 1)));
}

static bool is_optional(const struct slot *slot)
{
    return slot->tensor.type == DT_OPTIONAL;
}

static struct slot *as_optional(struct emitter *e, struct slot *slot)
{
    return is_optional(slot) ? slot : emit(e, "Optional", OPERANDS(slot));
}

/* A body may take an optional and give a plain value, which is then what the loop gives too. */
static void finish_loop(struct body *body, struct layer_draft *draft, struct loop_edges edges)
{
    const size_t carried = edges.results ? body->carried.count : 0;
    bool *is_wrapped = emit_alloc(body->around, carried, sizeof *is_wrapped);
    for (size_t i = 0; is_wrapped && i < carried; i++) {
        is_wrapped[i] = is_optional(body->carried.inside[i]) && !is_optional(edges.results[i]);
        if (is_wrapped[i])
            edges.results[i] = as_optional(&body->emitter, edges.results[i]);
    }
    body_end(body, edges);
    for (size_t i = 0; is_wrapped && edges.results && i < (size_t)draft->output_count; i++)
        draft->outputs[i] = i < carried && is_wrapped[i] ? emit(body->around, "OptionalGetElement",
                                                                OPERANDS(edges.results[i]))
                                                         : edges.results[i];
}

void onnx_import_loop(struct scope *scope, const Onnx__Node *node, struct name_set captured,
                      struct layer_draft *draft)
{
    struct emitter *e = &scope->emitter;
    const size_t count = (size_t)MAX(draft->input_count, LOOP_FIRST_CARRIED);
    const size_t least_results = MAX(count - LOOP_FIRST_CARRIED, node->n_outputs);
    const Onnx__Graph *message =
        body_find(scope, node, draft, count, BODY_FIRST_RESULT + least_results);
    refuse_attrs(e, draft);
    struct slot **inputs = emit_alloc(e, count, sizeof(struct slot *));
    struct body body;
    if (!message || !inputs || !require_inputs(e, draft, LOOP_FIRST_CARRIED) ||
        !body_begin(&body, scope, e, captured))
        return;

    inputs[LOOP_ITERATION] =
        as_declared(&body, body.iteration, type_of_input(message, LOOP_ITERATION));
    inputs[LOOP_CONDITION] =
        as_declared(&body, body.condition, type_of_input(message, LOOP_CONDITION));
    for (size_t i = LOOP_FIRST_CARRIED; i < count; i++) {
        struct slot *first = draft->inputs[i];
        if (type_of_input(message, i)->optional_value)
            first = as_optional(e, first);
        inputs[i] = body_carry(&body, body_input_name(&body, message, i), first);
    }
    struct slot **results = body_import(&body, message, inputs, count);
    struct loop_edges edges = {draft_input(draft, LOOP_TRIP_COUNT),
                               draft_input(draft, LOOP_CONDITION)};
    if (results) {
        edges.goes_on = results[BODY_CONDITION];
        edges.results = results + BODY_FIRST_RESULT;
        edges.result_count = message->n_outputs - BODY_FIRST_RESULT;
    }
    finish_loop(&body, draft, edges);
}

/* Each iteration takes one tensor of each sequence, and appends to a sequence for each output. */
void onnx_import_sequence_map(struct scope *scope, const Onnx__Node *node, struct name_set captured,
                              struct layer_draft *draft)
{
    struct emitter *e = &scope->emitter;
    const size_t count = (size_t)draft->input_count;
    const Onnx__Graph *message = body_find(scope, node, draft, count, node->n_outputs);
    refuse_attrs(e, draft);
    struct slot **inputs = emit_alloc(e, count, sizeof(struct slot *));
    if (count == 0)
        problem_add(e->problems, PROBLEM_MALFORMED, "input 0 is required");
    if (!message || !inputs || count == 0 || !require_inputs(e, draft, 0))
        return;
    struct slot *length = emit(e, "SequenceLength", OPERANDS(draft->inputs[0]));
    struct body body;
    if (!body_begin(&body, scope, e, captured))
        return;

    for (size_t i = 0; i < count; i++) {
        inputs[i] = body_capture(&body, body_input_name(&body, message, i), draft->inputs[i]);
        if (inputs[i]->tensor.type == DT_SEQUENCE)
            inputs[i] = emit(&body.emitter, "SequenceAt", OPERANDS(inputs[i], body.iteration));
    }
    struct slot **results = body_import(&body, message, inputs, count);
    for (size_t i = 0; results && i < node->n_outputs; i++) {
        if (results[i] == UNKNOWN_SLOT)
            continue;
        struct slot *empty = emit_with(e, "SequenceEmpty", (struct operands){0},
                                       SETTINGS(int_attr("dtype", results[i]->tensor.type)));
        struct slot *so_far = body_carry(&body, empty->name, empty);
        results[i] = emit(&body.emitter, "SequenceInsert", OPERANDS(so_far, results[i]));
    }
    body_end(&body, (struct loop_edges){length, NULL, body.condition, results, node->n_outputs});
    for (size_t i = 0; results && i < node->n_outputs; i++)
        draft->outputs[i] = results[i];
}

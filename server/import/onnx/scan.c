/* Scan becomes a Loop whose body gathers its slices. In opset 8, that is inside another Loop, over
 * the batch. */
#include <inttypes.h>

#include "import/onnx/body.h"

struct scan_node {
    const Onnx__Graph *message;
    struct name_set captured;
    size_t state_count, input_count, output_count;
    /* A number for each scan input or scan output. */
    const int64_t *input_axes, *input_directions, *output_axes, *output_directions;
};

/* emit_with, for an operator that files may not name. */
static struct slot *emit_internal(struct emitter *e, const struct op *op, struct operands operands,
                                  struct attr attr)
{
    struct slot *result;
    struct layer_draft draft = {.inputs = operands.slots,
                                .attrs = &attr,
                                .outputs = &result,
                                .input_count = operands.count,
                                .attr_count = 1,
                                .output_count = 1};
    const char *name = e->name;
    e->name = emit_helper_name(e);
    emit_draft_as(e, &draft, op);
    e->name = name;
    return result;
}

/* Without `axes`, the first of each. */
static struct slot *common_length(struct emitter *e, struct slot **slots, size_t count,
                                  const int64_t *axes)
{
    return emit_internal(e, &op_common_length, (struct operands){slots, (int)count},
                         ints_attr("axes", axes ? axes : &(int64_t){0}, axes ? count : 1));
}

static struct slot *gather(struct emitter *e, struct slot *source, struct slot *index, int64_t axis)
{
    return emit_with(e, "Gather", OPERANDS(source, index), SETTINGS(int_attr("axis", axis)));
}

static struct slot *arrange_output(struct emitter *e, struct slot *stacked, int64_t axis,
                                   bool is_reversed)
{
    if (is_reversed) {
        struct slot *back = emit_one_int(e, -1);
        stacked =
            emit(e, "Slice",
                 OPERANDS(stacked, back, emit_one_int(e, INT64_MIN), emit_one_int(e, 0), back));
    }
    return axis ? emit_internal(e, &op_move_first_axis, OPERANDS(stacked), int_attr("axis", axis))
                : stacked;
}

/* `given` has the states and then the scan inputs. Returns the outputs, or NULL. */
static struct slot **emit_scan(struct scope *scope, struct emitter *e, const struct scan_node *scan,
                               struct slot *const *given, struct slot *length)
{
    const size_t count = scan->state_count + scan->input_count;
    struct slot **inputs = emit_alloc(e, count, sizeof(struct slot *));
    struct body body;
    if (!inputs || !body_begin(&body, scope, e, scan->captured))
        return NULL;
    for (size_t i = 0; i < scan->state_count; i++)
        inputs[i] = body_carry(&body, body_input_name(&body, scan->message, i), given[i]);
    struct emitter *inner = &body.emitter;
    struct slot *from_end = NULL;
    for (size_t i = 0; i < scan->input_count; i++) {
        struct slot *whole = given[scan->state_count + i];
        if (scan->input_directions[i] && !from_end)
            from_end = emit(inner, "Sub", OPERANDS(emit_scalar(inner, DT_I64, -1), body.iteration));
        inputs[scan->state_count + i] =
            gather(inner, body_capture(&body, whole->name, whole),
                   scan->input_directions[i] ? from_end : body.iteration, scan->input_axes[i]);
    }
    struct slot **results = body_import(&body, scan->message, inputs, count);
    body_end(&body, (struct loop_edges){length, NULL, body.condition, results,
                                        scan->state_count + scan->output_count});
    for (size_t i = 0; results && i < scan->output_count; i++) {
        struct slot **result = &results[scan->state_count + i];
        *result = arrange_output(e, *result, scan->output_axes[i], scan->output_directions[i]);
    }
    return results;
}

static struct slot *as_list(struct emitter *e, struct slot *scalar)
{
    return emit(e, "Reshape", OPERANDS(scalar, emit_one_int(e, 1)));
}

/* Adds zeros at the end of the first axis. */
static struct slot *pad_to(struct emitter *e, struct slot *x, struct slot *length)
{
    struct slot *lacking = emit(e, "Sub", OPERANDS(length, common_length(e, &x, 1, NULL)));
    struct slot *zero = emit_one_int(e, 0);
    struct slot *amounts =
        emit_with(e, "Concat", OPERANDS(zero, as_list(e, lacking)), SETTINGS(int_attr("axis", 0)));
    return emit(e, "Pad", OPERANDS(x, amounts, NULL, zero));
}

/* Scans one row of the batch, in the body of the loop over them. `row` has its length, if there is
 * one, and then its states and scan inputs. */
static struct slot **emit_row(struct body *rows, const struct scan_node *scan, struct slot **row)
{
    struct emitter *e = &rows->emitter;
    struct slot **scanned = row + 1 + scan->state_count;
    struct slot *longest = common_length(e, scanned, scan->input_count, NULL);
    for (size_t i = 0; row[0] && i < scan->input_count; i++)
        if (scan->input_directions[i])
            scanned[i] =
                emit(e, "Slice", OPERANDS(scanned[i], emit_one_int(e, 0), as_list(e, row[0])));
    e->name = emit_helper_name(e);
    struct slot **results =
        emit_scan(&rows->subgraph.scope, e, scan, row + 1, row[0] ? row[0] : longest);
    for (size_t i = 0; results && row[0] && i < scan->output_count; i++)
        results[scan->state_count + i] = pad_to(e, results[scan->state_count + i], longest);
    return results;
}

/* Opset 8. Input 0 may hold the length of each row. */
static struct slot **emit_batch(struct scope *scope, const struct scan_node *scan,
                                const struct layer_draft *draft)
{
    struct emitter *e = &scope->emitter;
    const size_t count = (size_t)draft->input_count, first = draft->inputs[0] ? 0 : 1;
    struct slot *batch = common_length(e, draft->inputs + first, count - first, NULL);
    struct slot **row = emit_alloc(e, count, sizeof(struct slot *));
    struct body rows;
    if (!row || !body_begin(&rows, scope, e, scan->captured))
        return NULL;
    for (size_t i = first; i < count; i++) {
        struct slot *whole = body_capture(&rows, draft->inputs[i]->name, draft->inputs[i]);
        row[i] = gather(&rows.emitter, whole, rows.iteration, 0);
    }
    struct slot **results = emit_row(&rows, scan, row);
    body_end(&rows, (struct loop_edges){batch, NULL, rows.condition, results,
                                        scan->state_count + scan->output_count});
    return results;
}

/* Zeros if the attribute is absent or `name` is NULL. NULL after noting a problem. */
static const int64_t *take_list(struct emitter *e, struct layer_draft *draft, const char *name,
                                size_t count, bool of_directions)
{
    struct attr attr;
    if (!name || !draft_take(draft, name, ATTR_INTS, &attr))
        return emit_alloc(e, count, sizeof(int64_t));
    bool fits = attr.count == count;
    for (size_t i = 0; fits && of_directions && i < count; i++)
        fits = attr.ints[i] == 0 || attr.ints[i] == 1;
    if (fits)
        return count ? attr.ints : emit_alloc(e, count, sizeof(int64_t));
    problem_add(e->problems, PROBLEM_MALFORMED, "%s must have %zu %s", name, count,
                of_directions ? "values, each 0 or 1" : "axes");
    return NULL;
}

static bool read_scan(struct emitter *e, struct layer_draft *draft, size_t given, bool is_batched,
                      struct scan_node *scan)
{
    const int64_t scanned = draft_take_int(draft, "num_scan_inputs", 0);
    if (scanned < 1 || (uint64_t)scanned > given)
        return fail_problem(e->problems, PROBLEM_MALFORMED,
                            "expected num_scan_inputs from 1 to %zu, got %" PRId64, given, scanned);
    scan->input_count = (size_t)scanned;
    scan->state_count = given - scan->input_count;
    if (scan->message->n_outputs < scan->state_count)
        return fail_problem(e->problems, PROBLEM_MALFORMED,
                            "it has %zu states, but its body has %zu outputs", scan->state_count,
                            scan->message->n_outputs);
    scan->output_count = scan->message->n_outputs - scan->state_count;
    const size_t in = scan->input_count, out = scan->output_count;
    scan->input_axes = take_list(e, draft, is_batched ? NULL : "scan_input_axes", in, false);
    scan->output_axes = take_list(e, draft, is_batched ? NULL : "scan_output_axes", out, false);
    scan->input_directions =
        take_list(e, draft, is_batched ? "directions" : "scan_input_directions", in, true);
    scan->output_directions =
        take_list(e, draft, is_batched ? NULL : "scan_output_directions", out, true);
    refuse_attrs(e, draft);
    return scan->input_axes && scan->output_axes && scan->input_directions &&
           scan->output_directions;
}

static void import_scan(struct scope *scope, const Onnx__Node *node, struct name_set captured,
                        struct layer_draft *draft, bool is_batched)
{
    struct emitter *e = &scope->emitter;
    const size_t given = (size_t)MAX(draft->input_count - is_batched, 0);
    struct scan_node scan = {body_find(scope, node, draft, given, node->n_outputs), captured};
    if (!scan.message || !read_scan(e, draft, given, is_batched, &scan) ||
        !require_inputs(e, draft, is_batched))
        return;
    struct slot **results;
    if (is_batched) {
        results = emit_batch(scope, &scan, draft);
    } else {
        struct slot *length =
            common_length(e, draft->inputs + scan.state_count, scan.input_count, scan.input_axes);
        results = emit_scan(scope, e, &scan, draft->inputs, length);
    }
    for (int i = 0; results && i < draft->output_count; i++)
        draft->outputs[i] = results[i];
}

void onnx_import_scan(struct scope *scope, const Onnx__Node *node, struct name_set captured,
                      struct layer_draft *draft)
{
    import_scan(scope, node, captured, draft, false);
}

void onnx_import_batched_scan(struct scope *scope, const Onnx__Node *node, struct name_set captured,
                              struct layer_draft *draft)
{
    import_scan(scope, node, captured, draft, true);
}

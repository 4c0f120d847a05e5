#include "import/tflite/subgraph.h"

#include <inttypes.h>

#include "runtime/graph/edit.h"

enum { MAX_DEPTH = 16 };

/* What a layer takes from the reader's allowance, since calls can multiply a small file. */
enum { LAYER_COST = 1024 };

bool tfl_is_static(struct tfl_importer *importer, struct tfl_value *value)
{
    return value->kind == TFL_RESOURCE || tfl_constant_of(importer, value);
}

static bool check_alike(struct tfl_op *o, const struct tfl_value *value,
                        const struct tfl_value *source)
{
    if (!tfl_is_usable(value) || !tfl_is_usable(source))
        return false;
    if (tfl_is_defined(value))
        return fail_problem(o->e->problems, PROBLEM_MALFORMED, "tensor \"%.120s\" is defined twice",
                            value->name);
    if (value->kind != source->kind || value->declared.type != source->declared.type)
        return fail_problem(o->e->problems, PROBLEM_MALFORMED,
                            "tensor \"%.120s\" is passed as \"%.120s\", which has another type",
                            source->name, value->name);
    return true;
}

/* Passes on all but a slot. True if the value needs none. */
static bool share(struct tfl_op *o, struct tfl_value *value, struct tfl_value *source)
{
    tfl_depend(o->importer, value, source);
    value->is_filled = source->is_filled;
    value->resource = source->resource;
    const struct tensor *constant = tfl_constant_of(o->importer, source);
    if (!constant)
        return value->resource != NULL;
    value->constant = *constant;
    value->constant.quant = value->quant;
    blob_ref(constant->blob);
    struct error err;
    if (!emit_check(o->e, tensor_check_quant(&value->constant, true, &err), &err))
        value->constant.quant = constant->quant;
    return true;
}

static void bind(struct tfl_op *o, struct tfl_value *value, struct tfl_value *source)
{
    if (!check_alike(o, value, source))
        value->slot = UNKNOWN_SLOT;
    else if (!share(o, value, source))
        value->slot = tfl_reinterpret(o, tfl_slot_of(o->importer, source), value->quant);
}

void tfl_pass_on(struct tfl_op *o, struct tfl_value *output, struct tfl_value *source)
{
    if (check_alike(o, output, source) && !share(o, output, source))
        tfl_define(o, output, tfl_slot_of(o->importer, source));
}

struct tfl_value *tfl_derive(struct tfl_op *o, struct tfl_value *source, struct slot *slot)
{
    struct tfl_value *value = tfl_value_like(o->importer, source);
    if (value && slot) {
        tfl_depend(o->importer, value, source);
        value->slot = tfl_reinterpret(o, slot, value->quant);
    } else if (value) {
        bind(o, value, source);
    }
    return value;
}

struct slot *tfl_plain(struct tfl_op *o, struct tfl_value *value)
{
    return tfl_reinterpret(o, tfl_slot_of(o->importer, value), NULL);
}

struct slot *tfl_capture(struct tfl_op *o, const struct slot *outer)
{
    const struct declaration type_alone = {.type = outer->tensor.type};
    if (outer == UNKNOWN_SLOT)
        return UNKNOWN_SLOT;
    return emit_input(o->e, &(struct draft_port){emit_helper_name(o->e), &type_alone});
}

static struct fb_vector ports_of(struct tfl_importer *importer, int64_t subgraph, int field)
{
    if (subgraph < 0 || (size_t)subgraph >= importer->subgraphs.count)
        return (struct fb_vector){0};
    return fb_vector(fb_table_at(importer->subgraphs, (size_t)subgraph), field, sizeof(int32_t));
}

bool tfl_passes_through(struct tfl_importer *importer, int64_t subgraph, int position)
{
    const struct fb_vector inputs = ports_of(importer, subgraph, SUBGRAPH_INPUTS);
    const struct fb_vector outputs = ports_of(importer, subgraph, SUBGRAPH_OUTPUTS);
    const size_t at = (size_t)position;
    return at < MIN(inputs.count, outputs.count) && fb_int_at(inputs, at) == fb_int_at(outputs, at);
}

static bool check_call(struct tfl_op *o, int64_t subgraph, int argument_count, int result_count)
{
    struct tfl_importer *importer = o->importer;
    if (subgraph < 0 || (size_t)subgraph >= importer->subgraphs.count)
        return fail_problem(o->e->problems, PROBLEM_MALFORMED,
                            "expected the index of one of %zu subgraphs, got %" PRId64,
                            importer->subgraphs.count, subgraph);
    const size_t inputs = ports_of(importer, subgraph, SUBGRAPH_INPUTS).count;
    const size_t outputs = ports_of(importer, subgraph, SUBGRAPH_OUTPUTS).count;
    if (inputs != (size_t)argument_count || outputs != (size_t)result_count)
        return fail_problem(o->e->problems, PROBLEM_MALFORMED,
                            "expected %d inputs and %d outputs in subgraph %" PRId64
                            ", got %zu and %zu",
                            argument_count, result_count, subgraph, inputs, outputs);
    if (importer->depth < MAX_DEPTH)
        return true;
    struct error err;
    error_set(&err, ERR_EXHAUSTED, "subgraphs call each other over %d deep", MAX_DEPTH);
    return emit_check(o->e, false, &err);
}

/* The importer's tensors are those of the subgraph. */
static bool import_call(struct tfl_op *o, int64_t subgraph, struct tfl_value *const *arguments,
                        const struct tfl_call *call)
{
    struct tfl_importer *importer = o->importer;
    const struct fb_vector inputs = ports_of(importer, subgraph, SUBGRAPH_INPUTS);
    const struct fb_vector outputs = ports_of(importer, subgraph, SUBGRAPH_OUTPUTS);
    for (size_t i = 0; i < inputs.count; i++) {
        call->inputs[i] = tfl_value_at(importer, fb_int_at(inputs, i));
        if (!call->inputs[i])
            return false;
        bind(o, call->inputs[i], arguments[i]);
    }
    const struct emitter caller = importer->emitter;
    const struct problem_site place = importer->problems.place;
    tfl_import_operators(importer, fb_table_at(importer->subgraphs, (size_t)subgraph));
    importer->emitter = caller;
    importer->problems.place = place;
    for (size_t i = 0; i < outputs.count; i++) {
        struct tfl_value *output = call->outputs[i] = tfl_value_at(importer, fb_int_at(outputs, i));
        if (!output)
            return false;
        output->readers++;
        if (!output->resource && !tfl_constant_of(importer, output))
            tfl_slot_of(importer, output); /* notes one that nothing has defined */
    }
    return !tfl_has_stopped(importer);
}

bool tfl_inline(struct tfl_op *o, int64_t subgraph, struct tfl_value *const *arguments,
                int argument_count, int result_count, struct tfl_call *call)
{
    struct tfl_importer *importer = o->importer;
    call->inputs = emit_alloc(o->e, (size_t)argument_count, sizeof(struct tfl_value *));
    call->outputs = emit_alloc(o->e, (size_t)result_count, sizeof(struct tfl_value *));
    if (!call->inputs || !call->outputs || tfl_has_stopped(importer) ||
        !check_call(o, subgraph, argument_count, result_count))
        return false;
    const struct fb_vector tensors = importer->tensors;
    struct tfl_value **values = importer->values;
    const size_t first_layer = o->e->graph->next_id;
    importer->calls_subgraphs = true;
    importer->depth++;
    const bool imported =
        tfl_open_subgraph(importer, fb_table_at(importer->subgraphs, (size_t)subgraph)) &&
        import_call(o, subgraph, arguments, call);
    importer->depth--;
    importer->tensors = tensors;
    importer->values = values;
    return fb_spend(&importer->reader, (o->e->graph->next_id - first_layer + 1) * LAYER_COST) &&
           imported;
}

void tfl_prune(struct graph *graph)
{
    for (struct layer *layer = graph->last, *previous; layer; layer = previous) {
        previous = layer->previous;
        if (layer->node.op != &op_input && layer->node.op != &op_output && !layer_is_used(layer))
            graph_remove_layer(graph, layer);
    }
}

bool tfl_emit_control(struct tfl_op *o, const struct op *op, struct operands inputs,
                      struct layer_settings settings, struct operands results)
{
    struct draft_port *ports = emit_alloc(o->e, (size_t)results.count, sizeof *ports);
    /* After any problem, here or before, an inner graph may lack inputs or outputs. */
    if (!ports || o->e->problems->total > 0 || tfl_has_stopped(o->importer))
        return false;
    for (int i = 0; i < results.count; i++)
        ports[i].name = emit_helper_name(o->e);
    struct layer_draft draft = {
        .inputs = inputs.slots,
        .input_count = inputs.count,
        .attrs = settings.attrs,
        .attr_count = settings.count,
        .outputs = results.slots,
        .output_count = results.count,
        .ports = ports,
    };
    if (results.count > 0)
        emit_draft_as(o->e, &draft, op);
    return results.count == 0 || results.slots[0] != UNKNOWN_SLOT;
}

const struct tfl_builtin tfl_control_flow[] = {
    {"IF", 1, ANY_COUNT, tfl_lower_if, .options = 92, .outputs = ANY_COUNT, .takes_handles = true},
    {"WHILE", 0, ANY_COUNT, tfl_lower_while, .options = 93, .outputs = ANY_COUNT,
     .takes_handles = true},
    {0},
};

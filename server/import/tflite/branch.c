/* IF. A branch gets the operator's inputs and the variables, and gives its outputs and those
 * variables that either branch assigns. */
#include "import/tflite/subgraph.h"

enum { THEN, ELSE, BRANCHES };

struct branch {
    struct graph *graph;
    struct tfl_value **entry; /* the graph's own values for what is passed in */
    struct tfl_value **exit;  /* the operator's outputs, then the variables as it leaves them */
    size_t exit_count;
};

struct choice {
    struct tfl_op *o;
    int argument_count;
    struct tfl_value **passed; /* the arguments, then the variables; NULL for one with no value */
    struct slot **captured;    /* for each of those; NULL unless it needs an input */
    size_t passed_count;
    struct branch branches[BRANCHES];
};

static bool gather(struct choice *choice)
{
    struct tfl_op *o = choice->o;
    struct tfl_importer *importer = o->importer;
    const size_t arguments = (size_t)choice->argument_count;
    choice->passed_count = arguments + importer->variable_count;
    choice->passed = emit_alloc(o->e, choice->passed_count, sizeof(struct tfl_value *));
    choice->captured = emit_alloc(o->e, choice->passed_count, sizeof(struct slot *));
    if (!choice->passed || !choice->captured ||
        !fb_spend(&importer->reader, choice->passed_count * sizeof(struct slot)))
        return false;
    for (size_t i = 0; i < choice->passed_count; i++) {
        struct tfl_value *value = choice->passed[i] =
            i < arguments ? o->inputs[i + 1] : importer->variables[i - arguments]->value;
        if (value && !tfl_is_static(importer, value))
            choice->captured[i] = tfl_plain(o, value);
    }
    return true;
}

/* The branch's graph is current. */
static bool import_branch(const struct choice *choice, int64_t subgraph, struct branch *branch)
{
    struct tfl_op *o = choice->o;
    struct tfl_importer *importer = o->importer;
    branch->entry = emit_alloc(o->e, choice->passed_count, sizeof(struct tfl_value *));
    if (!branch->entry)
        return false;
    for (size_t i = 0; i < choice->passed_count; i++) {
        if (!choice->passed[i])
            continue;
        struct slot *input = choice->captured[i] ? tfl_capture(o, choice->captured[i]) : NULL;
        branch->entry[i] = tfl_derive(o, choice->passed[i], input);
        if (!branch->entry[i])
            return false;
        branch->entry[i]->is_filled = choice->passed[i]->is_filled;
    }
    const size_t arguments = (size_t)choice->argument_count;
    tfl_set_variables(importer, branch->entry + arguments, choice->passed_count - arguments);
    struct tfl_call call;
    if (!tfl_inline(o, subgraph, branch->entry, choice->argument_count, o->output_count, &call))
        return false;
    const size_t outputs = (size_t)o->output_count;
    branch->exit_count = outputs + importer->variable_count;
    branch->exit = emit_alloc(o->e, branch->exit_count, sizeof(struct tfl_value *));
    for (size_t i = 0; branch->exit && i < branch->exit_count; i++)
        branch->exit[i] = i < outputs ? call.outputs[i] : importer->variables[i - outputs]->value;
    return branch->exit != NULL;
}

/* Whether the If has an output for this item of `exit`. A variable that only one branch gives a
 * value has none afterwards. */
static bool is_result(const struct choice *choice, size_t index)
{
    const struct branch *then = &choice->branches[THEN], *other = &choice->branches[ELSE];
    const size_t outputs = (size_t)choice->o->output_count;
    if (index < outputs)
        return then->exit[index]->kind != TFL_RESOURCE;
    const size_t passed = (size_t)choice->argument_count + index - outputs;
    if (!then->exit[index] || !other->exit[index])
        return false;
    return passed >= choice->passed_count || then->exit[index] != then->entry[passed] ||
           other->exit[index] != other->entry[passed];
}

/* Returns how many there are. */
static int add_outputs(const struct choice *choice, const struct branch *branch)
{
    struct tfl_op *o = choice->o;
    struct graph *outer = o->e->graph;
    int count = 0;
    o->e->graph = branch->graph;
    for (size_t i = 0; i < choice->branches[THEN].exit_count; i++) {
        if (!is_result(choice, i))
            continue;
        emit_output(o->e, emit_helper_name(o->e), tfl_plain(o, branch->exit[i]));
        count++;
    }
    tfl_prune(branch->graph);
    o->e->graph = outer;
    return count;
}

static void take_results(const struct choice *choice, struct slot **results)
{
    struct tfl_op *o = choice->o;
    const size_t outputs = (size_t)o->output_count;
    struct tfl_value *const *then = choice->branches[THEN].exit;
    struct tfl_value *const *other = choice->branches[ELSE].exit;
    for (size_t i = 0; i < choice->branches[THEN].exit_count; i++) {
        const bool has_result = is_result(choice, i);
        if (!has_result && i >= outputs)
            continue;
        if (then[i]->resource != other[i]->resource) {
            tfl_unsupported(o, "that chooses between variables");
            return;
        }
        struct tfl_value *value = tfl_derive(o, then[i], has_result ? *results++ : NULL);
        if (!value)
            return;
        tfl_depend(o->importer, value, other[i]);
        tfl_depend(o->importer, value, o->inputs[0]);
        if (i < outputs)
            tfl_pass_on(o, o->outputs[i], value);
        else
            o->importer->variables[i - outputs]->value = value;
    }
}

static void emit_choice(const struct choice *choice)
{
    struct tfl_op *o = choice->o;
    const struct branch *branches = choice->branches;
    struct operands results = {.count = add_outputs(choice, &branches[THEN])};
    add_outputs(choice, &branches[ELSE]);
    results.slots = emit_alloc(o->e, (size_t)results.count, sizeof(struct slot *));
    struct operands inputs = {emit_alloc(o->e, choice->passed_count + 1, sizeof(struct slot *))};
    if (!results.slots || !inputs.slots)
        return;
    inputs.slots[inputs.count++] = tfl_input(o, 0);
    for (size_t i = 0; i < choice->passed_count; i++)
        if (choice->captured[i])
            inputs.slots[inputs.count++] = choice->captured[i];
    if (tfl_emit_control(o, &op_if, inputs,
                         SETTINGS(graph_attr("then_branch", branches[THEN].graph),
                                  graph_attr("else_branch", branches[ELSE].graph)),
                         results))
        take_results(choice, results.slots);
}

struct slot *tfl_lower_if(struct tfl_op *o)
{
    struct choice choice = {o, o->input_count - 1};
    if (!gather(&choice))
        return NULL;
    struct graph *outer = o->e->graph;
    bool imported = true;
    for (int i = 0; i < BRANCHES; i++) {
        struct error err;
        struct branch *branch = &choice.branches[i];
        o->e->graph = branch->graph = graph_new(&err);
        imported &= emit_check(o->e, branch->graph != NULL, &err) &&
                    import_branch(&choice, tfl_option(o, i), branch);
    }
    o->e->graph = outer;
    const size_t arguments = (size_t)choice.argument_count;
    tfl_set_variables(o->importer, choice.passed + arguments, choice.passed_count - arguments);
    if (imported)
        emit_choice(&choice);
    for (int i = 0; i < BRANCHES; i++)
        graph_unref(choice.branches[i].graph);
    return NULL;
}

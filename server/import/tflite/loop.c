/* WHILE(values...) runs its body for as long as its condition holds. Both are subgraphs that take
 * all of the values, and the body returns all of them.
 *
 * A Loop tests at the end of its body, so the condition is imported twice: before the loop, and
 * after the body. Three things in what converters write are worth recognising:
 *
 * - A value that the body passes through, such as a weight, is not carried, and stays a constant.
 * - A condition that only compares counters with fixed limits becomes a trip count.
 * - A list that gets one item in each iteration, and is not read, becomes a scan output. Otherwise
 *   each iteration would copy the whole list. */
#include "import/tflite/list.h"
#include "import/tflite/subgraph.h"
#include "ops/tensor/codec.h"
#include "runtime/graph/edit.h"

enum { CONDITION, BODY };

/* An input of the operator, or a variable. */
struct loop_value {
    enum { UNCHANGED, CARRIED, SCANNED } role;
    struct tfl_value *initial;        /* NULL for a variable that has no value */
    struct slot *given;               /* its tensor before the loop; NULL if the body needs none */
    struct slot *input;               /* the body's for that */
    struct tfl_value *current, *next; /* in the body: at its start, and at its end */
    struct slot *result;
};

struct loop {
    struct tfl_op *o;
    struct loop_value *values; /* the operator's inputs, then the variables */
    size_t count, argument_count;
    struct tfl_call first_test, iteration;
    struct tfl_value *test; /* after an iteration; NULL if the loop is counted */
    bool test_assigns;
    struct graph *body;
    struct slot *going; /* the body's input for the condition */
};

/* Counting */

/* The position of a value among a call's inputs, or their count. */
static size_t position_of(const struct loop *loop, const struct tfl_call *call,
                          const struct tfl_value *value)
{
    size_t position = 0;
    if (!fb_spend(&loop->o->importer->reader, loop->argument_count))
        return loop->argument_count;
    while (position < loop->argument_count && call->inputs[position] != value)
        position++;
    return position;
}

static bool is_counter(const struct loop *loop, size_t position)
{
    return position < loop->argument_count &&
           tfl_is_successor(loop->o->importer, loop->iteration.outputs[position],
                            loop->iteration.inputs[position]);
}

/* Whether the test is `counter < limit`, or several of those that must all hold. */
static bool is_counted(const struct loop *loop, const struct tfl_value *test, int depth)
{
    enum { MOST_DEPTH = 4 };
    struct tfl_value *const *both = tfl_made_by(test, "LOGICAL_AND");
    if (both)
        return depth < MOST_DEPTH && is_counted(loop, both[0], depth + 1) &&
               is_counted(loop, both[1], depth + 1);
    struct tfl_value *const *less = tfl_made_by(test, "LESS");
    if (!less || !is_counter(loop, position_of(loop, &loop->first_test, less[0])))
        return false;
    const size_t limit = position_of(loop, &loop->first_test, less[1]);
    if (limit < loop->argument_count)
        return loop->values[limit].role == UNCHANGED;
    return less[1]->source_count == 0 && tfl_constant_of(loop->o->importer, less[1]);
}

static struct slot *trip_count(struct tfl_op *o, const struct tfl_value *test)
{
    struct tfl_value *const *both = tfl_made_by(test, "LOGICAL_AND");
    if (both) {
        struct slot *first = trip_count(o, both[0]);
        return emit(o->e, "Min", OPERANDS(first, trip_count(o, both[1])));
    }
    struct tfl_value *const *less = tfl_made_by(test, "LESS");
    struct slot *start = emit_cast(o->e, tfl_slot_of(o->importer, less[0]), DT_I64);
    struct slot *limit = emit_cast(o->e, tfl_slot_of(o->importer, less[1]), DT_I64);
    return emit(o->e, "Sub", OPERANDS(emit(o->e, "Max", OPERANDS(limit, start)), start));
}

static bool can_scan(const struct loop *loop, size_t position)
{
    const struct tfl_value *list = loop->iteration.inputs[position];
    const struct tfl_value *written = loop->iteration.outputs[position];
    const struct tfl_list_write *write = written->write;
    if (!write || write->list != list || list->readers != write->reads || written->readers != 1 ||
        loop->first_test.inputs[position]->readers > 0)
        return false;
    if (!write->index)
        return true;
    const size_t counter = position_of(loop, &loop->iteration, write->index);
    return is_counter(loop, counter) &&
           tfl_is_constant_int(loop->o->importer, loop->values[counter].initial, 0);
}

/* The body */

static bool add_inputs(struct loop *loop)
{
    struct tfl_op *o = loop->o;
    tfl_capture(o, &(struct slot){.tensor.type = DT_I64});
    loop->going = tfl_capture(o, &(struct slot){.tensor.type = DT_BOOL});
    for (int carried = 1; carried >= 0; carried--) {
        for (struct loop_value *v = loop->values; v < loop->values + loop->count; v++) {
            if (!v->initial || (v->role == CARRIED) != carried)
                continue;
            v->input = v->given ? tfl_capture(o, v->given) : NULL;
            v->current = tfl_derive(o, v->initial, v->input);
            if (!v->current)
                return false;
            v->current->is_filled = !carried && v->initial->is_filled;
        }
    }
    return true;
}

/* Imports one iteration into the current graph, and the test after it unless it is counted. */
static bool import_iteration(struct loop *loop)
{
    struct tfl_op *o = loop->o;
    struct tfl_importer *importer = o->importer;
    struct tfl_value **current = emit_alloc(o->e, loop->count, sizeof(struct tfl_value *));
    if (!current || !add_inputs(loop))
        return false;
    for (size_t i = 0; i < loop->count; i++)
        current[i] = loop->values[i].current;
    const size_t arguments = loop->argument_count;
    tfl_set_variables(importer, current + arguments, loop->count - arguments);
    if (!tfl_inline(o, tfl_option(o, BODY), current, o->input_count, o->input_count,
                    &loop->iteration))
        return false;
    loop->test = NULL;
    if (loop->test_assigns || !is_counted(loop, loop->first_test.outputs[0], 0)) {
        struct tfl_call test;
        if (!tfl_inline(o, tfl_option(o, CONDITION), loop->iteration.outputs, o->input_count, 1,
                        &test))
            return false;
        loop->test = test.outputs[0];
    }
    for (size_t i = 0; i < loop->count; i++)
        loop->values[i].next =
            i < arguments ? loop->iteration.outputs[i] : importer->variables[i - arguments]->value;
    return true;
}

/* Makes a new body from the roles as they stand. */
static bool import_body(struct loop *loop)
{
    struct tfl_op *o = loop->o;
    for (struct loop_value *v = loop->values; v < loop->values + loop->count; v++)
        if (v->initial && !v->given &&
            (v->role == CARRIED || !tfl_is_static(o->importer, v->initial)))
            v->given = tfl_plain(o, v->initial);
    struct error err;
    graph_unref(loop->body);
    loop->body = graph_new(&err);
    if (!emit_check(o->e, loop->body != NULL, &err))
        return false;
    struct graph *outer = o->e->graph;
    o->e->graph = loop->body;
    const bool imported = import_iteration(loop);
    o->e->graph = outer;
    return imported && o->e->problems->total == 0;
}

/* Which variables the body assigns shows only once it has been imported. */
static bool carry_assigned_variables(struct loop *loop)
{
    bool any = false;
    for (struct loop_value *v = loop->values + loop->argument_count; v < loop->values + loop->count;
         v++) {
        if (v->initial && v->next != v->current) {
            v->role = CARRIED;
            any = true;
        }
    }
    return any;
}

/* Returns the Loop's number of outputs. */
static int add_outputs(struct loop *loop)
{
    struct tfl_op *o = loop->o;
    struct emitter *e = o->e;
    struct graph *outer = e->graph;
    int count = 0;
    e->graph = loop->body;
    emit_output(e, emit_helper_name(e), loop->test ? tfl_plain(o, loop->test) : loop->going);
    for (unsigned role = CARRIED; role <= SCANNED; role++) {
        for (struct loop_value *v = loop->values; v < loop->values + loop->count; v++) {
            if (v->role != role)
                continue;
            struct slot *slot =
                role == CARRIED ? tfl_plain(o, v->next) : tfl_written_item(o, v->next->write);
            emit_output(e, emit_helper_name(e), slot);
            count++;
        }
    }
    e->graph = outer;
    return count;
}

/* Gives the Loop what the body reads, and takes the other inputs from the body. */
static void connect_inputs(const struct loop *loop, struct operands *inputs, int *carried)
{
    struct graph *body = loop->body;
    tfl_prune(body);
    body->input_count = (size_t)inputs->count;
    for (int is_carried = 1; is_carried >= 0; is_carried--) {
        for (struct loop_value *v = loop->values; v < loop->values + loop->count; v++) {
            if (!v->input || (v->role == CARRIED) != is_carried)
                continue;
            if (!is_carried && !v->input->uses) {
                graph_remove_layer(body, v->input->layer);
                continue;
            }
            body->inputs[body->input_count++] = v->input->layer;
            inputs->slots[inputs->count++] = v->given;
            *carried += is_carried;
        }
    }
}

/* The loop as a whole */

static bool emit_loop(struct loop *loop)
{
    struct tfl_op *o = loop->o;
    struct operands results = {.count = add_outputs(loop)};
    results.slots = emit_alloc(o->e, (size_t)results.count, sizeof(struct slot *));
    struct operands inputs = {emit_alloc(o->e, loop->count + 2, sizeof(struct slot *)), 2};
    if (!results.slots || !inputs.slots || o->e->problems->total > 0)
        return false;
    if (loop->test)
        inputs.slots[1] = tfl_plain(o, loop->first_test.outputs[0]);
    else
        inputs.slots[0] = trip_count(o, loop->first_test.outputs[0]);
    int carried = 0;
    connect_inputs(loop, &inputs, &carried);
    if (!tfl_emit_control(o, &op_loop, inputs,
                          SETTINGS(graph_attr("body", loop->body), int_attr("carried", carried)),
                          results))
        return false;
    struct slot **next_carried = results.slots, **next_scanned = results.slots + carried;
    for (struct loop_value *v = loop->values; v < loop->values + loop->count; v++) {
        if (v->role == CARRIED)
            v->result = *next_carried++;
        else if (v->role == SCANNED)
            v->result = tfl_write_all(o, v->given, v->next->write, *next_scanned++);
    }
    return true;
}

/* What the value is after the loop. */
static struct tfl_value *final_value(const struct loop *loop, const struct loop_value *v)
{
    struct tfl_op *o = loop->o;
    if (v->role == UNCHANGED)
        return v->initial;
    tfl_depend(o->importer, v->current, v->next);
    struct tfl_value *value = tfl_derive(o, v->current, v->result);
    if (value)
        tfl_depend(o->importer, value, loop->first_test.outputs[0]);
    if (value && loop->test)
        tfl_depend(o->importer, value, loop->test);
    return value;
}

static bool begin(struct loop *loop)
{
    struct tfl_op *o = loop->o;
    struct tfl_importer *importer = o->importer;
    if (o->output_count != o->input_count)
        return fail_problem(o->e->problems, PROBLEM_MALFORMED, "expected %d outputs, got %d",
                            o->input_count, o->output_count);
    const size_t assignments = importer->assignments;
    if (!tfl_inline(o, tfl_option(o, CONDITION), o->inputs, o->input_count, 1, &loop->first_test))
        return false;
    loop->test_assigns = importer->assignments != assignments;
    const size_t arguments = loop->argument_count = (size_t)o->input_count;
    const size_t count = arguments + importer->variable_count;
    loop->values = emit_alloc(o->e, count, sizeof *loop->values);
    if (!loop->values || !fb_spend(&importer->reader, count * sizeof(struct slot)))
        return false;
    loop->count = count;
    for (size_t i = 0; i < count; i++) {
        struct loop_value *v = &loop->values[i];
        v->initial = i < arguments ? o->inputs[i] : importer->variables[i - arguments]->value;
        if (i < arguments && v->initial->kind != TFL_RESOURCE &&
            !tfl_passes_through(importer, tfl_option(o, BODY), (int)i))
            v->role = CARRIED;
    }
    return true;
}

static bool settle_roles(struct loop *loop)
{
    for (size_t i = 0; i < loop->argument_count; i++) {
        struct loop_value *v = &loop->values[i];
        if (v->next->resource != v->initial->resource) {
            tfl_unsupported(loop->o, "that changes from one variable to another");
            return false;
        }
        if (v->role == CARRIED && can_scan(loop, i))
            v->role = SCANNED;
    }
    return true;
}

struct slot *tfl_lower_while(struct tfl_op *o)
{
    struct tfl_importer *importer = o->importer;
    struct loop loop = {o};
    if (!begin(&loop))
        return NULL;
    bool done = import_body(&loop);
    if (done && carry_assigned_variables(&loop))
        done = import_body(&loop);
    done = done && settle_roles(&loop) && emit_loop(&loop);
    tfl_set_variables(importer, NULL, 0);
    for (size_t i = 0; i < loop.count; i++) {
        struct tfl_value *value = done ? final_value(&loop, &loop.values[i]) : NULL;
        if (i >= loop.argument_count)
            importer->variables[i - loop.argument_count]->value = value;
        else if (value)
            tfl_pass_on(o, o->outputs[i], value);
    }
    graph_unref(loop.body);
    return NULL;
}

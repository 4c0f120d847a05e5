/* Resource variables. They do not exist at run time: the import follows what each one holds, and a
 * read gives the value that was last assigned.
 *
 * An interpreter keeps variables from one call to the next. Here each request starts from their
 * initial values, which is the same only if no call could have changed one that an answer depends
 * on. A function that could is refused. */
#include <string.h>

#include "import/tflite/subgraph.h"

static struct tfl_variable *find_variable(struct tfl_importer *importer, const char *key,
                                          const char *name)
{
    struct tfl_variable *variable = map_get(&importer->variables_by_key, key);
    if (variable)
        return variable;
    variable = arena_alloc(&importer->scratch, sizeof *variable);
    struct tfl_variable **all = arena_grow(&importer->scratch, importer->variables,
                                           importer->variable_count, sizeof(struct tfl_variable *));
    if (!variable || !all || !map_put(&importer->variables_by_key, key, variable))
        return NULL;
    variable->name = name;
    all[importer->variable_count++] = variable;
    importer->variables = all;
    return variable;
}

static struct slot *lower_handle(struct tfl_op *o)
{
    enum { CONTAINER, SHARED_NAME };
    struct tfl_importer *importer = o->importer;
    struct tfl_value *handle = o->outputs[0];
    if (handle->kind != TFL_RESOURCE || tfl_is_defined(handle))
        return tfl_malformed(o, "expected a new tensor of type RESOURCE");
    const struct fb_vector container = fb_vector(o->options, CONTAINER, 1);
    const struct fb_vector shared_name = fb_vector(o->options, SHARED_NAME, 1);
    const char *folder = emit_text(o->e, container.bytes, container.count);
    const char *name = emit_text(o->e, shared_name.bytes, shared_name.count);
    if (!folder || !name)
        return UNKNOWN_SLOT;
    const char *key = arena_printf(&importer->scratch, "%zu %s%s", strlen(folder), folder, name);
    name = tfl_text(importer, shared_name);
    handle->resource = key && name ? find_variable(importer, key, name) : NULL;
    if (!handle->resource)
        problem_out_of_memory(o->e->problems);
    return NULL;
}

/* NULL after noting a problem. */
static struct tfl_variable *variable_of(struct tfl_op *o)
{
    if (!o->inputs[0]->resource && o->inputs[0]->slot != UNKNOWN_SLOT)
        problem_add(o->e->problems, PROBLEM_MALFORMED, "expected a variable's handle in input 0");
    return o->inputs[0]->resource;
}

static struct slot *lower_read(struct tfl_op *o)
{
    struct tfl_variable *variable = variable_of(o);
    if (variable && variable->value)
        tfl_pass_on(o, o->outputs[0], variable->value);
    else if (variable && o->e->problems->total == 0)
        problem_add(o->e->problems, PROBLEM_FEATURE,
                    "variable \"%.120s\" with no initial value, which only an earlier call could "
                    "give it",
                    variable->name);
    return NULL;
}

static struct slot *lower_assign(struct tfl_op *o)
{
    struct tfl_importer *importer = o->importer;
    struct tfl_variable *variable = variable_of(o);
    if (!variable || !tfl_require_tensor(importer, o->inputs[1]))
        return NULL;
    if (!tfl_constant(o, 1))
        tfl_input(o, 1); /* notes a value that nothing has defined */
    variable->value = o->inputs[1];
    if (!importer->is_initialising) {
        variable->writers |= importer->function_bit;
        importer->assignments++;
    }
    return NULL;
}

static struct slot *lower_call_once(struct tfl_op *o)
{
    struct tfl_importer *importer = o->importer;
    if (importer->depth > 0 || importer->assignments > 0) {
        tfl_unsupported(o, "inside another subgraph, or after an assignment");
        return NULL;
    }
    importer->is_initialising = true;
    tfl_inline(o, tfl_option(o, 0), NULL, 0, 0, &(struct tfl_call){0});
    importer->is_initialising = false;
    for (size_t i = 0; i < importer->variable_count && fb_spend(&importer->reader, 1); i++) {
        struct tfl_variable *variable = importer->variables[i];
        if (variable->value == variable->initial)
            continue;
        if (variable->initial)
            tfl_unsupported(o, "that initialises a variable again");
        variable->value = variable->value ? tfl_derive(o, variable->value, NULL) : NULL;
        variable->initial = variable->value;
    }
    return NULL;
}

const struct tfl_builtin tfl_variables[] = {
    {"ASSIGN_VARIABLE", 2, 2, lower_assign, .outputs = NO_OUTPUTS, .takes_handles = true,
     .note = "Not to a variable that the answer of a later call would depend on."},
    {"CALL_ONCE", 0, 0, lower_call_once, .options = 103, .outputs = NO_OUTPUTS},
    {"READ_VARIABLE", 1, 1, lower_read, .takes_handles = true},
    {"VAR_HANDLE", 0, 0, lower_handle, .options = 111, .takes_handles = true},
    {0},
};

void tfl_depend(struct tfl_importer *importer, struct tfl_value *value, struct tfl_value *source)
{
    struct tfl_value **sources = arena_grow(&importer->scratch, value->sources, value->source_count,
                                            sizeof(struct tfl_value *));
    if (!sources) {
        problem_out_of_memory(&importer->problems);
        return;
    }
    sources[value->source_count++] = source;
    value->sources = sources;
}

static void push_needed(struct tfl_value **stack, struct tfl_value *value)
{
    if (!value || value->is_needed)
        return;
    value->is_needed = true;
    value->next_needed = *stack;
    *stack = value;
}

static void mark_needed(struct tfl_importer *importer)
{
    struct tfl_value *stack = NULL;
    for (struct tfl_value *value = importer->newest; value; value = value->older)
        if (value->is_output)
            push_needed(&stack, value);
    while (stack) {
        struct tfl_value *value = stack;
        stack = value->next_needed;
        for (size_t i = 0; i < value->source_count; i++)
            push_needed(&stack, value->sources[i]);
        const int inputs = value->maker ? value->maker->input_count : 0;
        for (int i = 0; i < inputs && fb_spend(&importer->reader, 1); i++)
            push_needed(&stack, value->maker->inputs[i]);
    }
}

void tfl_close_variables(struct tfl_importer *importer)
{
    if (importer->variable_count > 0 && importer->problems.total == 0)
        mark_needed(importer);
    for (size_t i = 0; i < importer->variable_count; i++) {
        struct tfl_variable *variable = importer->variables[i];
        if (variable->initial && variable->initial->is_needed)
            variable->readers |= importer->function_bit;
        variable->value = variable->initial = NULL;
    }
    importer->assignments = 0;
}

static bool check_stateless(const struct tfl_importer *importer,
                            const struct tfl_functions *functions, size_t index, struct error *err)
{
    const uint64_t bit = UINT64_C(1) << index;
    for (size_t i = 0; i < importer->variable_count; i++) {
        const struct tfl_variable *variable = importer->variables[i];
        if (!(variable->writers & bit) || !variable->readers)
            continue;
        if (variable->readers & bit)
            return fail(err, ERR_UNSUPPORTED,
                        "the model keeps state from one call to the next, in variable \"%.120s\", "
                        "but requests are independent; export it with the state as an input and an "
                        "output (in Keras, initial_state and return_state in place of stateful)",
                        variable->name);
        return fail(err, ERR_UNSUPPORTED,
                    "it assigns variable \"%.120s\" for later calls of signature \"%.60s\", but "
                    "requests are independent",
                    variable->name, functions->items[__builtin_ctzll(variable->readers)].key);
    }
    return true;
}

void tfl_refuse_stateful(const struct tfl_importer *importer, struct tfl_functions *functions)
{
    for (size_t i = 0; i < functions->count; i++) {
        struct tfl_function *function = &functions->items[i];
        if (function->graph && !check_stateless(importer, functions, i, &function->refusal)) {
            graph_unref(function->graph);
            function->graph = NULL;
        }
    }
}

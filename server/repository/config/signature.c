#include "repository/config/signature.h"

#include <stdlib.h>
#include <string.h>

#include "base/limit.h"
#include "base/map.h"
#include "base/text.h"

struct completion {
    struct fit fit;
    struct arena *arena;
    struct error *err;
};

static bool all_lead_free(const struct port *ports, size_t count, int *highest_rank)
{
    for (size_t i = 0; i < count; i++) {
        const struct shape *shape = &ports[i].declared.shape;
        if (!ports[i].declared.has_shape || shape->rank == 0 || shape->dims[0] != FREE_DIM)
            return false;
        *highest_rank = MAX(*highest_rank, shape->rank);
    }
    return true;
}

/* If all tensors are vectors, the free dimension is more likely a length than a batch size. */
static bool looks_batched(const struct program_info *info)
{
    int rank = 0;
    return info->input_count > 0 && all_lead_free(info->inputs, info->input_count, &rank) &&
           all_lead_free(info->outputs, info->output_count, &rank) && rank > 1;
}

static int64_t nanoseconds(uint64_t microseconds)
{
    /* The cap is several years, but small enough to add to a clock without overflow. */
    return (int64_t)MIN(microseconds, UINT64_C(1) << 48) * 1000;
}

static struct scheduling scheduling_for(const struct fit *fit)
{
    const Inference__ModelConfig *m = fit->config->message;
    const Inference__ModelDynamicBatching *batching = config_batching(m);
    struct scheduling scheduling = {.max_rows = m->max_batch_size};
    if (fit->batch_axis == BATCH_AXIS_NONE)
        scheduling.batching = BATCHING_OFF;
    if (!batching)
        return scheduling;
    if (fit->batch_axis == BATCH_AXIS_FIRST)
        scheduling.batching = BATCHING_DECLARED;
    scheduling.max_delay_ns = nanoseconds(batching->max_queue_delay_microseconds);
    for (size_t i = 0; i < batching->n_preferred_batch_size; i++)
        scheduling.preferred_rows =
            MAX(scheduling.preferred_rows, batching->preferred_batch_size[i]);
    scheduling.priority_levels = batching->priority_levels;
    scheduling.default_priority = batching->priority_levels ? batching->default_priority_level : 0;
    const Inference__ModelQueuePolicy *policy = batching->default_queue_policy;
    if (policy)
        scheduling.queue = (struct queue_policy){
            .timeout_ns = nanoseconds(policy->default_timeout_microseconds),
            .allow_timeout_override = policy->allow_timeout_override,
            .delay_on_timeout =
                policy->timeout_action == INFERENCE__MODEL_QUEUE_POLICY__TIMEOUT_ACTION__DELAY,
            .max_length = policy->max_queue_size,
        };
    return scheduling;
}

static bool view_port(struct completion *work, const struct port *port, struct stated_tensor stated,
                      struct port_view *view)
{
    struct declaration declared = port->declared;
    stated.name = *stated.name ? stated.name : port->name;
    if (!fit_shape(&work->fit, &stated, &declared, work->err))
        return false;
    *view = (struct port_view){.has_shape = declared.has_shape, .shape = declared.shape};
    if (work->fit.batch_axis == BATCH_AXIS_FIRST && view->has_shape)
        view->shape.dims[0] = FREE_DIM;
    return true;
}

static int64_t *dims_of(const struct completion *work, struct port_view *view, size_t *count)
{
    int first = work->fit.batch_axis == BATCH_AXIS_FIRST;
    *count = view->has_shape ? (size_t)(view->shape.rank - first) : 0;
    return view->shape.dims + first;
}

/* A model's names need not be valid UTF-8, but a message's must. */
static char *name_of(const struct completion *work, const char *stated, const struct port *port)
{
    char *name = arena_string(work->arena, *stated ? stated : port->name);
    if (name)
        utf8_repair(name);
    return name;
}

static Inference__ModelInput *complete_input(struct completion *work, size_t index,
                                             const struct port *port, const struct layer *edge,
                                             struct port_view *view)
{
    static const Inference__ModelInput unlisted = INFERENCE__MODEL_INPUT__INIT;
    const Inference__ModelConfig *m = work->fit.config->message;
    const Inference__ModelInput *given = index < m->n_input ? m->input[index] : &unlisted;
    if (!view_port(work, port, stated_input(given), view))
        return NULL;
    /* For such an input, Triton makes up a config with dims of [1] after the batch. */
    view->takes_column =
        view->has_shape && view->shape.rank == 1 && !given->n_dims && !given->reshape;
    const struct stated_tensor stated = stated_input(given);
    view->fallback = fit_default(&stated, edge);
    Inference__ModelInput *input = arena_copy(work->arena, given, sizeof *input);
    if (!input || !(input->name = name_of(work, given->name, port)))
        return fail_null_memory(work->err);
    input->data_type = config_data_type(port->declared.type);
    input->dims = dims_of(work, view, &input->n_dims);
    input->optional = view->fallback != NULL;
    return input;
}

static Inference__ModelOutput *complete_output(struct completion *work, size_t index,
                                               const struct port *port, struct port_view *view)
{
    static const Inference__ModelOutput unlisted = INFERENCE__MODEL_OUTPUT__INIT;
    const Inference__ModelConfig *m = work->fit.config->message;
    const Inference__ModelOutput *given = index < m->n_output ? m->output[index] : &unlisted;
    if (!view_port(work, port, stated_output(given), view))
        return NULL;
    Inference__ModelOutput *output = arena_copy(work->arena, given, sizeof *output);
    if (!output || !(output->name = name_of(work, given->name, port)))
        return fail_null_memory(work->err);
    output->data_type = config_data_type(port->declared.type);
    output->dims = dims_of(work, view, &output->n_dims);
    return output;
}

/* The index of each port: first those that the config lists, in its order, and then the rest. Every
 * name in the config is that of a port, since the graph was fitted. NULL when memory runs out. */
static size_t *order_ports(const struct completion *work, const struct program_info *info,
                           bool of_inputs)
{
    const Inference__ModelConfig *m = work->fit.config->message;
    const struct port *ports = of_inputs ? info->inputs : info->outputs;
    const size_t count = of_inputs ? info->input_count : info->output_count;
    const size_t listed = of_inputs ? m->n_input : m->n_output;
    size_t *order = arena_array(work->arena, count, sizeof *order);
    struct map indices = {0};
    bool ok = order != NULL;
    for (size_t i = 0; ok && i < listed; i++)
        ok = map_put(&indices, of_inputs ? m->input[i]->name : m->output[i]->name, &order[i]);
    for (size_t port = 0, next = listed; ok && port < count; port++) {
        size_t *index = map_get(&indices, ports[port].name);
        if (!index && ports[port].alias)
            index = map_get(&indices, ports[port].alias);
        *(index ? index : &order[next++]) = port;
    }
    map_free(&indices);
    return ok ? order : NULL;
}

static int compare_names(const void *left, const void *right, void *outputs)
{
    const struct port *ports = outputs;
    return strcmp(ports[*(const size_t *)left].name, ports[*(const size_t *)right].name);
}

/* Triton's backend for ONNX Runtime returns outputs by name, and its clients count on that. */
static size_t *order_default_outputs(const struct completion *work, const struct program_info *info)
{
    size_t *order = arena_array(work->arena, info->output_count, sizeof *order);
    for (size_t i = 0; order && i < info->output_count; i++)
        order[i] = i;
    if (order && config_names_onnxruntime(work->fit.config->message))
        qsort_r(order, info->output_count, sizeof *order, compare_names, (void *)info->outputs);
    return order;
}

static bool complete_tensors(struct completion *work, struct signature *signature,
                             const struct program_info *info)
{
    Inference__ModelConfig *m = signature->config;
    m->n_input = info->input_count;
    m->n_output = info->output_count;
    m->input = arena_array(work->arena, m->n_input, sizeof(Inference__ModelInput *));
    m->output = arena_array(work->arena, m->n_output, sizeof(Inference__ModelOutput *));
    signature->inputs = arena_array(work->arena, m->n_input, sizeof *signature->inputs);
    signature->outputs = arena_array(work->arena, m->n_output, sizeof *signature->outputs);
    signature->input_ports = order_ports(work, info, true);
    signature->output_ports = order_ports(work, info, false);
    signature->default_outputs = order_default_outputs(work, info);
    if (!m->input || !m->output || !signature->inputs || !signature->outputs ||
        !signature->input_ports || !signature->output_ports || !signature->default_outputs)
        return fail_memory(work->err);
    for (size_t i = 0; i < m->n_input; i++) {
        const size_t port = signature->input_ports[i];
        m->input[i] = complete_input(work, i, &info->inputs[port], work->fit.graph->inputs[port],
                                     &signature->inputs[port]);
        if (!m->input[i])
            return false;
    }
    for (size_t i = 0; i < m->n_output; i++) {
        const size_t port = signature->output_ports[i];
        m->output[i] = complete_output(work, i, &info->outputs[port], &signature->outputs[port]);
        if (!m->output[i])
            return false;
    }
    return true;
}

/* Fills in what the config left to the server. Nothing writes through the pointers. */
static void complete_settings(Inference__ModelConfig *m, bool batched, bool joined,
                              const char *format)
{
    static Inference__ModelDynamicBatching batching = INFERENCE__MODEL_DYNAMIC_BATCHING__INIT;
    static Inference__ModelVersionPolicy__Latest one = {
        PROTOBUF_C_MESSAGE_INIT(&inference__model_version_policy__latest__descriptor), 1};
    static Inference__ModelVersionPolicy latest = {
        .base = PROTOBUF_C_MESSAGE_INIT(&inference__model_version_policy__descriptor),
        .policy_choice_case = INFERENCE__MODEL_VERSION_POLICY__POLICY_CHOICE_LATEST,
        .latest = &one,
    };
    if (!*m->platform)
        m->platform = (char *)format;
    if (!*m->backend)
        m->backend = (char *)"inferd";
    if (!m->version_policy)
        m->version_policy = &latest;
    if (batched && m->max_batch_size == 0)
        m->max_batch_size = (int32_t)MIN(MAX(limits.batch_rows, 1), INT32_MAX);
    if (batched && joined && !config_batching(m)) {
        m->scheduling_choice_case = INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_DYNAMIC_BATCHING;
        m->dynamic_batching = &batching;
    }
    m->response_cache = NULL; /* clients would expect its hits */
}

bool signature_make(struct signature *signature, struct arena *arena, const struct fit *fit,
                    const struct program_info *info, const char *format, struct error *err)
{
    struct completion work = {.fit = *fit, .arena = arena, .err = err};
    if (fit->batch_axis == BATCH_AXIS_UNSAID && looks_batched(info))
        work.fit.batch_axis = BATCH_AXIS_FIRST;
    signature->scheduling = scheduling_for(&work.fit);
    signature->config = arena_copy(work.arena, fit->config->message, sizeof *signature->config);
    if (!signature->config)
        return fail_memory(err);
    complete_settings(signature->config, work.fit.batch_axis == BATCH_AXIS_FIRST,
                      info->rows_independent, format);
    return complete_tensors(&work, signature, info);
}

#include "repository/config/fit.h"

#include "base/map.h"
#include "base/text.h"
#include "repository/config/reshape.h"
#include "runtime/graph/edit.h"

struct stated_tensor stated_input(const Inference__ModelInput *input)
{
    return (struct stated_tensor){input,       "input",       input->name,    input->data_type,
                                  input->dims, input->n_dims, input->reshape, input->optional};
}

struct stated_tensor stated_output(const Inference__ModelOutput *output)
{
    return (struct stated_tensor){output,       "output",       output->name,   output->data_type,
                                  output->dims, output->n_dims, output->reshape};
}

/* As a config spells it, after "TYPE_". */
static const char *type_name(enum dtype type)
{
    return type == DT_STRING ? "STRING" : dtype_name(type);
}

Inference__DataType config_data_type(enum dtype type)
{
    struct text name = {0};
    text_add(&name, "TYPE_%s", type_name(type));
    const ProtobufCEnumValue *value =
        protobuf_c_enum_descriptor_get_value_by_name(&inference__data_type__descriptor, name.chars);
    return value ? (Inference__DataType)value->value : INFERENCE__DATA_TYPE__TYPE_INVALID;
}

static bool blame(const struct fit *fit, const struct stated_tensor *stated, const char *field,
                  struct error *err)
{
    error_prefix(err, "%s \"%.150s\"", stated->role, stated->name);
    return config_blame(fit->config, stated->message, field, err);
}

static bool read_shape(const struct fit *fit, const int64_t *dims, size_t count,
                       struct shape *shape, struct error *err)
{
    int first = fit->batch_axis == BATCH_AXIS_FIRST;
    if (count > (size_t)(MAX_RANK - first))
        return fail(err, ERR_INVALID, "it has %zu dimensions; the limit is %d", count + first,
                    MAX_RANK);
    *shape = (struct shape){.rank = first + (int)count, .dims = {FREE_DIM}};
    int64_t sizes[MAX_RANK];
    for (size_t i = 0; i < count; i++) {
        shape->dims[first + i] = dims[i];
        sizes[i] = dims[i] == FREE_DIM ? 1 : dims[i];
    }
    struct shape checked;
    return shape_make(&checked, sizes, count, err);
}

static bool check_batch_axis(const struct fit *fit, const struct declaration *declared,
                             struct error *err)
{
    const struct shape *shape = &declared->shape;
    int32_t most = fit->config->message->max_batch_size;
    if (fit->batch_axis != BATCH_AXIS_FIRST || !declared->has_shape ||
        (shape->rank > 0 && (shape->dims[0] == FREE_DIM || (shape->dims[0] == 1 && most == 1))))
        return true;
    return fail(err, ERR_INVALID,
                "batching needs a free first dimension, but the model has %s; set max_batch_size "
                "to 0 and give all dimensions",
                shape_text(shape).chars);
}

static bool narrow(const struct fit *fit, const int64_t *dims, size_t count,
                   struct declaration *declared, struct error *err)
{
    struct shape stated;
    if (!read_shape(fit, dims, count, &stated, err) || !check_batch_axis(fit, declared, err))
        return false;
    struct shape both = stated;
    bool agree = !declared->has_shape || declared->shape.rank == stated.rank;
    for (int i = 0; agree && declared->has_shape && i < stated.rank; i++) {
        int64_t size = declared->shape.dims[i];
        agree = size == FREE_DIM || stated.dims[i] == FREE_DIM || size == stated.dims[i];
        both.dims[i] = MAX(size, stated.dims[i]);
    }
    if (!agree)
        return fail(err, ERR_INVALID, "the config gives %s%s, but the model has %s",
                    shape_text(&stated).chars,
                    fit->batch_axis == BATCH_AXIS_FIRST ? " with the batch dimension" : "",
                    shape_text(&declared->shape).chars);
    declared->has_shape = true;
    declared->shape = both;
    for (int i = 0; i < both.rank; i++)
        declared->dim_names[i] = both.dims[i] == FREE_DIM ? declared->dim_names[i] : NULL;
    return true;
}

static bool states_shape(const struct stated_tensor *stated)
{
    return stated->dim_count > 0 || stated->reshape;
}

bool fit_shape(const struct fit *fit, const struct stated_tensor *stated,
               struct declaration *declared, struct error *err)
{
    bool ok = states_shape(stated) ? narrow(fit, stated->dims, stated->dim_count, declared, err)
                                   : check_batch_axis(fit, declared, err);
    return ok || blame(fit, stated, "dims", err);
}

/* The graph */

static struct declaration declaration_at(const struct layer *edge)
{
    const struct slot *slot = edge->node.op == &op_input ? edge->outputs : layer_source(edge, 0);
    struct declaration declared = slot->declared ? *slot->declared : (struct declaration){0};
    declared.type = slot->tensor.type;
    return declared;
}

/* As in Triton, a config with no max_batch_size may still leave out a free first dimension. */
static void infer_batch_axis(struct fit *fit, const struct stated_tensor *stated,
                             const struct layer *edge)
{
    if (fit->batch_axis != BATCH_AXIS_UNSAID || !states_shape(stated))
        return;
    struct declaration declared = declaration_at(edge);
    size_t count = stated->reshape ? stated->reshape->n_shape : stated->dim_count;
    bool leaves_out = declared.has_shape && (size_t)declared.shape.rank == count + 1 &&
                      declared.shape.dims[0] == FREE_DIM;
    fit->batch_axis = leaves_out ? BATCH_AXIS_FIRST : BATCH_AXIS_NONE;
}

static bool check_type(const struct stated_tensor *stated, enum dtype type, struct error *err)
{
    if (!stated->type || stated->type == config_data_type(type))
        return true;
    const ProtobufCEnumValue *given =
        protobuf_c_enum_descriptor_get_value(&inference__data_type__descriptor, (int)stated->type);
    return fail(err, ERR_INVALID, "the config gives %s, but the model has TYPE_%s",
                given ? given->name : "an unknown type", type_name(type));
}

/* Triton's configs cannot have empty dims, so they give a scalar as [1]. That implies a reshape. */
static const Inference__ModelTensorReshape *reshape_of(const struct stated_tensor *stated,
                                                       const struct declaration *declared)
{
    static const Inference__ModelTensorReshape to_scalar = INFERENCE__MODEL_TENSOR_RESHAPE__INIT;
    bool implied = declared->has_shape && declared->shape.rank == 0 && stated->dim_count > 0;
    for (size_t i = 0; i < stated->dim_count; i++)
        implied &= stated->dims[i] == 1;
    return implied && !stated->reshape ? &to_scalar : stated->reshape;
}

static bool reshape_edge(const struct fit *fit, struct graph *graph,
                         const struct stated_tensor *stated,
                         const Inference__ModelTensorReshape *reshape, struct layer *edge,
                         struct error *err)
{
    struct declaration declared = declaration_at(edge);
    struct shape inner;
    struct shape outer;
    return narrow(fit, reshape->shape, reshape->n_shape, &declared, err) &&
           read_shape(fit, reshape->shape, reshape->n_shape, &inner, err) &&
           read_shape(fit, stated->dims, stated->dim_count, &outer, err) &&
           graph_reshape_edge(graph, edge, &inner, &outer, err);
}

static bool fit_edge(struct fit *fit, struct graph *graph, const struct stated_tensor *stated,
                     struct layer *edge, struct error *err)
{
    struct declaration declared = declaration_at(edge);
    if (!check_type(stated, declared.type, err))
        return blame(fit, stated, "data_type", err);
    infer_batch_axis(fit, stated, edge);
    const Inference__ModelTensorReshape *reshape = reshape_of(stated, &declared);
    if (reshape)
        return reshape_edge(fit, graph, stated, reshape, edge, err) ||
               blame(fit, stated, "reshape", err);
    /* A model's declared output shapes may be wrong, so they are checked once it is compiled. */
    return edge->node.op == &op_output || (fit_shape(fit, stated, &declared, err) &&
                                           slot_declare(graph, edge->outputs, &declared, err));
}

/* The inputs or outputs of a graph. */
struct edges {
    struct layer **layers;
    size_t count;
    struct map all;    /* by name and by alias */
    struct map stated; /* by name */
};

static struct layer *claim(struct edges *edges, const char *name, struct error *err)
{
    for (size_t i = edges->all.count ? edges->count : 0; i < edges->count; i++) {
        const struct node *n = &edges->layers[i]->node;
        if (!map_put(&edges->all, n->name, edges->layers[i]) ||
            !map_put(&edges->all, attr_string(n, "alias", n->name), edges->layers[i]))
            return fail_null_memory(err);
    }
    struct layer *edge = map_get(&edges->all, name);
    struct text names = {0};
    for (size_t i = 0; !edge && i < edges->count; i++)
        text_add_item(&names, "\"%s\"", edges->layers[i]->node.name);
    if (!edge)
        error_set(err, ERR_INVALID, "the model has none of that name, only: %s", names.chars);
    else if (map_get(&edges->stated, edge->node.name))
        error_set(err, ERR_INVALID, "it is listed twice");
    else if (!map_put(&edges->stated, edge->node.name, edge))
        (void)fail_memory(err);
    else
        return edge;
    return NULL;
}

const struct tensor *fit_default(const struct stated_tensor *stated, const struct layer *input)
{
    const struct attr *initializer = attr_find(&input->node, "default");
    return stated->is_optional && initializer ? initializer->tensor : NULL;
}

/* The shape in which a client would send a tensor that the config reshapes to `inner`. */
static struct shape sent_shape(const struct fit *fit, const struct stated_tensor *stated,
                               const struct shape *inner, struct shape outer)
{
    struct shape pattern = {0};
    if (stated->reshape)
        read_shape(fit, stated->reshape->shape, stated->reshape->n_shape, &pattern, IGNORE_ERROR);
    for (int from = 0, to = 0; from < MIN(pattern.rank, inner->rank); from++) {
        while (to < outer.rank && outer.dims[to] != FREE_DIM)
            to++;
        if (pattern.dims[from] == FREE_DIM && to < outer.rank)
            outer.dims[to++] = inner->dims[from];
    }
    return outer;
}

/* An optional input's initializer must be something that a client could have sent. */
static bool fit_optional(const struct fit *fit, struct graph *graph,
                         const struct stated_tensor *stated, struct layer *edge, struct error *err)
{
    const struct tensor *initializer = fit_default(stated, edge);
    if (!initializer) {
        graph_warn(graph,
                   "input \"%.150s\" has no initializer, so it is required, and not optional",
                   stated->name);
        return true;
    }
    const struct declaration declared = declaration_at(edge);
    struct tensor sent = *initializer;
    if (stated->reshape || (sent.shape.rank == 0 && stated->dim_count > 0))
        sent.shape = sent_shape(fit, stated, &initializer->shape, declared.shape);
    if (sent.type != declared.type ||
        !shape_make(&sent.shape, sent.shape.dims, (size_t)sent.shape.rank, IGNORE_ERROR) ||
        !declaration_allows(&declared, &sent.shape) ||
        tensor_count(&sent) != tensor_count(initializer)) {
        error_set(err, ERR_INVALID, "its initializer is %s %s, which does not fit %s %s",
                  dtype_name(initializer->type), shape_text(&initializer->shape).chars,
                  dtype_name(declared.type), shape_text(&declared.shape).chars);
        return blame(fit, stated, "optional", err);
    }
    return shape_equal(&sent.shape, &initializer->shape) ||
           layer_set_attr(graph, edge, &(struct attr){"default", ATTR_TENSOR, .tensor = &sent},
                          err);
}

static bool fit_stated(struct fit *fit, struct graph *graph, struct edges *edges,
                       struct stated_tensor stated, struct error *err)
{
    struct layer *edge = claim(edges, stated.name, err);
    if (!edge)
        return blame(fit, &stated, "name", err);
    return fit_edge(fit, graph, &stated, edge, err) &&
           (!stated.is_optional || fit_optional(fit, graph, &stated, edge, err));
}

static void drop_unlisted_outputs(struct graph *graph, const struct map *listed)
{
    size_t kept = 0;
    for (size_t i = 0; i < graph->output_count; i++) {
        if (map_get(listed, graph->outputs[i]->node.name) == graph->outputs[i])
            graph->outputs[kept++] = graph->outputs[i];
        else
            graph_remove_layer(graph, graph->outputs[i]);
    }
    graph->output_count = kept;
}

bool fit_graph(struct fit *fit, struct graph *graph, struct error *err)
{
    const Inference__ModelConfig *m = fit->config->message;
    fit->graph = graph;
    fit->batch_axis = m->max_batch_size > 0 ? BATCH_AXIS_FIRST : BATCH_AXIS_UNSAID;
    struct edges inputs = {.layers = graph->inputs, .count = graph->input_count};
    struct edges outputs = {.layers = graph->outputs, .count = graph->output_count};
    bool ok = true;
    for (size_t i = 0; ok && i < m->n_input; i++)
        ok = fit_stated(fit, graph, &inputs, stated_input(m->input[i]), err);
    for (size_t i = 0; ok && i < m->n_output; i++)
        ok = fit_stated(fit, graph, &outputs, stated_output(m->output[i]), err);
    if (ok && m->n_output > 0)
        drop_unlisted_outputs(graph, &outputs.stated);
    map_free(&inputs.all);
    map_free(&inputs.stated);
    map_free(&outputs.all);
    map_free(&outputs.stated);
    return ok;
}

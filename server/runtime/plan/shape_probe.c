#include "runtime/plan/shape_probe.h"

#include <string.h>

#include "runtime/plan/specialise.h"

/* Sizes to try for the first dimension and for the others. */
struct sample_size {
    int64_t batch, other;
};

/* An `other` of 0 means a typical size: 224 for an image's side, 128 for a sequence's length. */
static const struct sample_size first_tries[] = {{1, 0}, {1, 32}, {1, 512},
                                                 {1, 1}, {2, 0},  {64, 64}};

/* A recurrent state has its batch on the second axis, under the first input's name for it. */
static bool is_batch(const struct port *first, const struct port *port, int axis)
{
    const char *batch = first->declared.dim_names[0];
    const char *name = port->declared.dim_names[axis];
    return axis == 0 || (batch && name && strcmp(batch, name) == 0);
}

static struct tensor sample_for(const struct port *inputs, size_t index, struct sample_size size)
{
    const struct port *port = &inputs[index];
    struct tensor sample = {.type = port->declared.type, .shape = port->declared.shape};
    int64_t other = size.other ? size.other : sample.shape.rank >= 4 ? 224 : 128;
    for (int axis = 0; axis < sample.shape.rank; axis++) {
        if (sample.shape.dims[axis] != FREE_DIM)
            continue;
        if (quant_is_per_axis(port->quant) && port->quant->axis == axis)
            sample.shape.dims[axis] = (int64_t)port->quant->count;
        else
            sample.shape.dims[axis] = is_batch(inputs, port, axis) ? size.batch : other;
    }
    return sample;
}

static bool specialise(struct graph *copy, const struct tensor *samples, struct error *err)
{
    static const struct program_options defaults;
    struct pass_context context = {
        .graph = copy, .options = &defaults, .err = err, .shapes_only = true};
    return graph_specialise(&context, samples);
}

/* Returns the graph specialised for one sample size, and the samples. */
static struct graph *probe_at(const struct shape_probe *probe, struct graph *loaded,
                              struct sample_size size, struct tensor *samples, struct error *err)
{
    for (size_t i = 0; i < loaded->input_count; i++) {
        samples[i] = sample_for(probe->inputs, i, size);
        struct shape *shape = &samples[i].shape;
        if (!shape_make(shape, shape->dims, (size_t)shape->rank, err)) {
            error_prefix(err, "input \"%s\"", probe->inputs[i].name);
            return NULL;
        }
    }
    struct graph *copy = graph_copy(loaded, err);
    if (copy && specialise(copy, samples, err))
        return copy;
    graph_unref(copy);
    return NULL;
}

static bool list_ports(struct shape_probe *probe, const struct graph *loaded, struct error *err)
{
    struct arena *arena = &probe->notes->arena;
    probe->inputs = arena_array(arena, loaded->input_count, sizeof *probe->inputs);
    probe->outputs = arena_array(arena, loaded->output_count, sizeof *probe->outputs);
    if (!probe->inputs || !probe->outputs)
        return fail_memory(err);
    for (size_t i = 0; i < loaded->input_count + loaded->output_count; i++) {
        bool is_input = i < loaded->input_count;
        const struct layer *edge =
            is_input ? loaded->inputs[i] : loaded->outputs[i - loaded->input_count];
        const struct slot *slot = is_input ? edge->outputs : layer_source(edge, 0);
        if (dtype_in(slot->tensor.type, TYPES_CONTAINER))
            return fail(err, ERR_UNSUPPORTED, "\"%.200s\" has type %s, which no protocol carries",
                        edge->node.name, dtype_name(slot->tensor.type));
        struct port *port = is_input ? &probe->inputs[i] : &probe->outputs[i - loaded->input_count];
        *port = (struct port){.name = edge->node.name, .quant = slot->tensor.quant};
        port->alias = attr_string(&edge->node, "alias", NULL);
        if (slot->declared)
            port->declared = *slot->declared;
        port->declared.type = slot->tensor.type;
    }
    return true;
}

enum freedom { ALL_FIXED, BATCH_FREE, SIZES_FREE, RANK_FREE };

static enum freedom freedom_of(const struct port *inputs, size_t count)
{
    enum freedom freedom = ALL_FIXED;
    for (const struct port *port = inputs; port < inputs + count; port++) {
        const struct shape *shape = &port->declared.shape;
        if (!port->declared.has_shape)
            return RANK_FREE;
        for (int axis = 0; axis < shape->rank; axis++)
            if (shape->dims[axis] == FREE_DIM)
                freedom = MAX(freedom, axis == 0 && shape->rank > 1 ? BATCH_FREE : SIZES_FREE);
    }
    return freedom;
}

static const struct shape *output_shape(const struct graph *graph, size_t output)
{
    const struct slot *slot = graph ? layer_source(graph->outputs[output], 0) : NULL;
    return slot && slot->shaped ? &slot->tensor.shape : NULL;
}

/* Corrects a declaration by the shapes that two different samples gave. `second` is NULL if no
 * other sample fits, and the same as `first` if there is nothing to vary. */
static void settle_output(struct declaration *declared, const struct shape *first,
                          const struct shape *second)
{
    if (second && second->rank != first->rank) {
        declared->has_shape = false;
        return;
    }
    bool usable = declared->has_shape && declared->shape.rank == first->rank;
    struct declaration settled = {.type = declared->type, .has_shape = true, .shape = *first};
    for (int axis = 0; first != second && axis < first->rank; axis++) {
        bool stated_free = usable && declared->shape.dims[axis] == FREE_DIM;
        bool stated_so = usable && declared->shape.dims[axis] == first->dims[axis];
        if (stated_free || (second ? second->dims[axis] != first->dims[axis] : !stated_so)) {
            settled.shape.dims[axis] = FREE_DIM;
            settled.dim_names[axis] = usable ? declared->dim_names[axis] : NULL;
        }
    }
    *declared = settled;
}

static void learn(struct shape_probe *probe, const struct graph *first, const struct graph *second)
{
    for (size_t i = 0; i < first->output_count; i++)
        if (output_shape(first, i))
            settle_output(&probe->outputs[i].declared, output_shape(first, i),
                          output_shape(second, i));
    for (size_t i = 0; i < first->warning_count; i++)
        graph_warn(probe->notes, "%s", first->warnings[i]);
}

/* Varies the sizes that fitted, to see which dimensions of the outputs follow. */
static bool probe_again(struct shape_probe *probe, struct graph *loaded, const struct graph *first,
                        struct sample_size size, struct error *err)
{
    struct tensor *samples =
        arena_array(&probe->notes->arena, loaded->input_count, sizeof *samples);
    if (!samples)
        return fail_memory(err);
    /* An odd batch is unlikely to be mistaken for another dimension. */
    struct sample_size larger = {size.batch * 7, size.other ? size.other * 2 : 256};
    struct graph *second = probe_at(probe, loaded, larger, samples, err);
    learn(probe, first, second);

    graph_unref(second);
    return true;
}

static bool probe_sizes(struct shape_probe *probe, struct graph *loaded, enum freedom freedom,
                        struct error *err)
{
    struct tensor *samples =
        arena_array(&probe->notes->arena, loaded->input_count, sizeof *samples);
    if (!samples)
        return fail_memory(err);
    size_t tries = freedom == ALL_FIXED ? 1 : COUNT_OF(first_tries);
    struct error later;
    for (size_t i = 0; i < tries; i++) {
        struct graph *first = probe_at(probe, loaded, first_tries[i], samples, i ? &later : err);
        if (!first)
            continue;
        probe->samples = samples;
        if (freedom == ALL_FIXED)
            learn(probe, first, first);
        bool ok = freedom == ALL_FIXED || probe_again(probe, loaded, first, first_tries[i], err);
        graph_unref(first);
        return ok;
    }
    /* Where sizes are free, the ones that the model needs may just not be among ours. */
    if (freedom == ALL_FIXED || (freedom == BATCH_FREE && loaded->strict) ||
        err->code == ERR_UNSUPPORTED)
        return false;
    graph_warn(probe->notes, "no sample size fits the free dimensions; the first failed at %s",
               err->message);
    return true;
}

bool probe_shapes(struct shape_probe *probe, struct graph *loaded, struct error *err)
{
    *probe = (struct shape_probe){.notes = graph_new_child(loaded, err)};
    if (!probe->notes || !list_ports(probe, loaded, err))
        return false;
    if (loaded->output_count == 0)
        return fail(err, ERR_INVALID, "the model has no outputs");
    for (size_t i = 0; i < loaded->warning_count; i++)
        graph_warn(probe->notes, "%s", loaded->warnings[i]);
    enum freedom freedom = freedom_of(probe->inputs, loaded->input_count);
    probe->has_free_sizes = freedom != ALL_FIXED;
    return freedom == RANK_FREE || probe_sizes(probe, loaded, freedom, err);
}

/* Two copies of a graph number their layers alike, and a layer that specialising removes keeps the
 * shapes that it was given. */
static bool copy_shapes(struct graph *target, struct graph *scratch, const struct tensor *samples,
                        struct error *err)
{
    struct layer **twins = arena_array(&scratch->arena, scratch->next_id, sizeof(struct layer *));
    if (!twins)
        return fail_memory(err);
    FOR_EACH_LAYER (layer, scratch)
        twins[layer->id] = layer;
    if (!specialise(scratch, samples, err))
        return false;
    FOR_EACH_LAYER (layer, target) {
        for (int i = 0; i < layer->node.output_count; i++) {
            layer->outputs[i].shaped = twins[layer->id]->outputs[i].shaped;
            layer->outputs[i].tensor.shape = twins[layer->id]->outputs[i].tensor.shape;
        }
    }
    return true;
}

struct graph *shape_probe_copy(const struct shape_probe *probe, struct graph *loaded,
                               struct error *err)
{
    struct graph *copy = graph_copy(loaded, err);
    if (!copy || !probe->samples)
        return copy;
    struct graph *scratch = graph_copy(loaded, err);
    bool ok = scratch && copy_shapes(copy, scratch, probe->samples, err);
    graph_unref(scratch);
    if (ok)
        return copy;
    graph_unref(copy);
    return NULL;
}

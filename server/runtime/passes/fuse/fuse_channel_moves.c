/* Layers that rearrange the channels of each pixel become one MapChannels, together with a Mul and
 * an Add of constants after them. That covers a channel shuffle with the Concat and Split around
 * it, and a batch norm of a Concat. Results are unchanged. */
#include "ops/movement/map_channels.h"
#include "ops/tensor/codec.h"
#include "runtime/passes/fold/fold.h"
#include "runtime/passes/layout/reordering.h"

enum {
    MOST_CHANNELS = 4096,
    MOST_GROUPS = 8,
    MOST_SOURCES = 64,
    MOST_DEPTH = 8,
    MOST_VISITS = 256
};

/* Where one channel comes from. */
struct origin {
    int32_t source, channel;
};

/* The search back from one tensor. */
struct search {
    struct pass_context *context;
    struct arena arena;
    int64_t pixels;
    struct slot *sources[MOST_SOURCES];
    int source_count;
    struct layer *moves[MOST_VISITS]; /* the layers that it went through */
    int move_count, visits;
    bool interleaves; /* one of them cuts the channels into runs shorter than a vector */
    bool failed;
};

static bool is_data_input(const struct node *n, int input)
{
    return input == 0 || n->op == &op_concat || n->op == &op_map_channels;
}

/* How many leading axes a layer leaves alone; -1 if it is not one that only moves channels. */
static int pixel_axes(const struct node *n)
{
    const struct op *op = n->op;
    if (op != &op_concat && op != &op_split && op != &op_slice && op != &op_transpose &&
        op != &op_gather)
        return -1;
    if (n->output_count > MOST_SOURCES)
        return -1;
    const struct tensor *out = n->out[0];
    for (int i = 0; i < n->input_count; i++) {
        const struct tensor *in = n->in[i];
        if (!in)
            continue;
        if (is_data_input(n, i) ? in->type != out->type || !quant_equal(in->quant, out->quant)
                                : !tensor_is_constant(in))
            return -1;
    }
    int axes = 0;
    while (axes < out->shape.rank && op->row_axis(n, axes, 0) == axes)
        axes++;
    return quant_is_per_axis(out->quant) ? -1 : axes;
}

static int64_t width_of(const struct search *search, const struct tensor *tensor)
{
    return tensor_count(tensor) / search->pixels;
}

static bool width_fits(const struct search *search, const struct tensor *tensor)
{
    const int64_t width = width_of(search, tensor);
    return width >= MAP_LEAST_CHANNELS && width <= MOST_CHANNELS;
}

/* Each group costs a load for every vector, so with many a Transpose does better by itself. */
static bool is_shuffle(const struct node *transpose, int axes)
{
    const struct shape *shape = &transpose->out[0]->shape;
    return shape->rank == axes + 2 && MIN(shape->dims[axes], shape->dims[axes + 1]) <= MOST_GROUPS;
}

static bool moves_channels(const struct search *search, const struct node *n)
{
    if (n->op == &op_map_channels) {
        const struct channel_map map = channel_map_read(n);
        return map.pixels == search->pixels && !map.scale;
    }
    const int axes = pixel_axes(n);
    if (axes < 0 || shape_span(&n->out[0]->shape, 0, axes) != search->pixels)
        return false;
    if (n->op == &op_transpose && !is_shuffle(n, axes))
        return false;
    for (int i = 0; i < n->input_count; i++)
        if (is_data_input(n, i) && !width_fits(search, n->in[i]))
            return false;
    return true;
}

static void *allocate(struct search *search, size_t count, size_t size)
{
    void *memory = arena_array(&search->arena, count, size);
    if (!memory)
        search->failed = !fail_memory(search->context->err);
    return memory;
}

/* One pixel of a tensor, with an origin in place of each element. */
static struct tensor one_pixel(const struct tensor *tensor, int axes, struct origin *origins)
{
    struct tensor pixel = {.type = DT_I64, .shape = tensor->shape, .data = origins};
    for (int axis = 0; axis < axes; axis++)
        pixel.shape.dims[axis] = 1;
    return pixel;
}

/* Runs the layer itself on one pixel of origins. NULL if it fails, as for an index out of range. */
static struct origin *move_origins(struct search *search, const struct slot *slot,
                                   struct origin *const *inputs)
{
    const struct node *n = &slot->layer->node;
    const int axes = pixel_axes(n);
    const size_t count = (size_t)n->input_count + (size_t)n->output_count;
    struct tensor *pixels = allocate(search, count, sizeof *pixels);
    struct tensor **slots = allocate(search, count, sizeof(struct tensor *));
    if (search->failed)
        return NULL;
    struct node small = *n;
    small.in = slots;
    small.out = slots + n->input_count;
    for (int i = 0; i < n->input_count; i++) {
        small.in[i] = is_data_input(n, i) ? &pixels[i] : n->in[i];
        if (is_data_input(n, i))
            pixels[i] = one_pixel(n->in[i], axes, inputs[i]);
    }
    for (int i = 0; i < n->output_count; i++) {
        small.out[i] = &pixels[n->input_count + i];
        *small.out[i] = one_pixel(
            n->out[i], axes, allocate(search, width_of(search, n->out[i]) + 1, sizeof **inputs));
    }
    if (search->failed)
        return NULL;
    if (fold_run(search->context, &small))
        return small.out[slot - slot->layer->outputs]->data;
    search->failed = search->context->err->code != ERR_INVALID;
    return NULL;
}

static struct origin *map_origins(struct search *search, const struct node *n,
                                  struct origin *const *inputs)
{
    const struct channel_map map = channel_map_read(n);
    struct origin *origins = allocate(search, map.channels, sizeof *origins);
    for (size_t i = 0, at = 0; origins && i < map.run_count; i++) {
        const struct channel_run run = channel_map_run(&map, i);
        for (int64_t channel = run.first; channel < run.first + run.count; channel++)
            origins[at++] = inputs[run.input][channel];
    }
    return origins;
}

static struct origin *own_origins(struct search *search, struct slot *slot)
{
    int source = 0;
    while (source < search->source_count && search->sources[source] != slot)
        source++;
    if (source == MOST_SOURCES)
        return NULL;
    search->sources[source] = slot;
    search->source_count = MAX(search->source_count, source + 1);
    const int64_t width = width_of(search, &slot->tensor);
    struct origin *origins = allocate(search, width, sizeof *origins);
    for (int32_t channel = 0; origins && channel < width; channel++)
        origins[channel] = (struct origin){source, channel};
    return origins;
}

static bool interleaves(const struct node *n)
{
    if (n->op != &op_map_channels)
        return n->op == &op_transpose || n->op == &op_gather;
    const struct channel_map map = channel_map_read(n);
    return (int64_t)map.run_count * MAP_LEAST_CHANNELS > map.channels;
}

/* The origins of a tensor's channels; NULL if the search is given up. It goes through only one
 * layer that interleaves, since each further one multiplies the loads for a vector. */
static struct origin *trace(struct search *search, struct slot *slot, int depth, bool interleaved)
{
    for (int views = 0;
         views < MOST_DEPTH && only_reorders(slot->layer) && !permutes(&slot->layer->node); views++)
        slot = layer_source(slot->layer, 0);
    struct layer *layer = slot->layer;
    const struct node *n = &layer->node;
    if (++search->visits > MOST_VISITS)
        return NULL;
    if (depth == MOST_DEPTH || !moves_channels(search, n) || (interleaved && interleaves(n)))
        return own_origins(search, slot);
    search->moves[search->move_count++] = layer;
    search->interleaves |= interleaves(n);
    /* A Concat would share its loads between inputs, so it does not look through a shuffle. */
    interleaved |= interleaves(n) || n->op == &op_concat || n->op == &op_map_channels;
    struct origin **inputs = allocate(search, n->input_count, sizeof(struct origin *));
    for (int i = 0; i < n->input_count; i++) {
        if (!inputs || (is_data_input(n, i) && !(inputs[i] = trace(search, layer_source(layer, i),
                                                                   depth + 1, interleaved))))
            return NULL;
    }
    return n->op == &op_map_channels ? map_origins(search, n, inputs)
                                     : move_origins(search, slot, inputs);
}

/* The input of a Mul or Add whose other input is an fp32 constant for each channel; or -1. */
static int side_with_channel_constant(const struct node *n)
{
    const struct tensor *out = n->out[0];
    if (out->type != DT_F32 || out->quant || out->shape.rank < 2)
        return -1;
    const int64_t channels = out->shape.dims[out->shape.rank - 1];
    for (int side = 0; side < 2; side++) {
        const struct tensor *x = n->in[side];
        const struct tensor *row = n->in[!side];
        if (x->type == DT_F32 && !x->quant && shape_equal(&x->shape, &out->shape) &&
            tensor_is_constant(row) && row->type == DT_F32 && !row->quant && row->shape.rank > 0 &&
            tensor_count(row) == channels && row->shape.dims[row->shape.rank - 1] == channels)
            return side;
    }
    return -1;
}

/* The tensor whose channels are moved, and what is then done to them. */
struct ending {
    struct slot *moved, *scale, *shift;
    struct layer *product; /* the Mul, if an Add follows it */
};

static bool is_shifted_next(const struct layer *mul)
{
    const struct input_slot *use = mul->outputs->uses;
    return slot_has_one_use(mul->outputs) && !mul->node.epilogue.clamps &&
           use->layer->node.op == &op_add &&
           side_with_channel_constant(&use->layer->node) == use_index(use);
}

static bool match_rescaling(struct layer *last, struct ending *ending)
{
    if (last->node.op == &op_mul && is_shifted_next(last))
        return false;
    struct layer *mul = last;
    int side = side_with_channel_constant(&last->node);
    if (side >= 0 && last->node.op == &op_add) {
        mul = ending->product = producer_of(layer_source(last, side), &op_mul);
        ending->shift = layer_source(last, !side);
        if (!mul || !is_shifted_next(mul))
            return false;
        side = side_with_channel_constant(&mul->node);
    }
    if (side < 0)
        return false;
    ending->moved = layer_source(mul, side);
    ending->scale = layer_source(mul, !side);
    return true;
}

/* Lists the runs, and connects the sources that they read. */
static bool connect_runs(struct search *search, struct layer *map, const struct origin *origins,
                         int64_t channels)
{
    struct pass_context *context = search->context;
    int64_t *runs = allocate(search, 3 * channels, sizeof *runs);
    int inputs[MOST_SOURCES] = {0}; /* for each source, one more than its input */
    size_t count = 0;
    for (int64_t i = 0; runs && i < channels; i++) {
        const struct origin at = origins[i];
        if (i > 0 && at.source == origins[i - 1].source &&
            at.channel == origins[i - 1].channel + 1) {
            runs[count - 1]++;
            continue;
        }
        if (!inputs[at.source]) {
            inputs[at.source] = map->node.input_count + 1;
            if (!layer_connect_more(context->graph, map, map->node.input_count,
                                    search->sources[at.source], context->err))
                return false;
        }
        runs[count++] = inputs[at.source] - 1;
        runs[count++] = at.channel;
        runs[count++] = 1;
    }
    return runs && layer_set_ints(context->graph, map, "runs", runs, count, context->err);
}

static bool connect_rescaling(struct pass_context *context, struct layer *map,
                              const struct layer *last, const struct ending *ending)
{
    const int scale = map->node.input_count;
    map->node.epilogue = last->node.epilogue;
    map->node.epilogue.bias = ending->shift ? scale + 1 : 0;
    return layer_connect_more(context->graph, map, scale, ending->scale, context->err) &&
           (!ending->shift ||
            layer_connect_more(context->graph, map, scale + 1, ending->shift, context->err)) &&
           layer_set_int(context->graph, map, "scale", scale, context->err);
}

/* Removes a layer that has lost its last reader, with any views and moves that only it read. */
static bool remove_unused(struct search *search, struct layer *map, struct layer *layer, int depth)
{
    bool is_own = depth == 0 || (layer->node.op->flags & OP_VIEW);
    for (int i = 0; i < search->move_count; i++)
        is_own |= search->moves[i] == layer;
    if (!is_own || layer->removed || layer_is_used(layer) || depth > 4 * MOST_DEPTH)
        return true;
    struct graph *graph = search->context->graph;
    map->narrowed |= layer->narrowed;
    if (!layer->inserted && layer->node.name != map->node.name &&
        !layer_remember(graph, map, layer, search->context->err))
        return false;
    for (int i = 0; i < layer->node.input_count; i++) {
        const struct slot *source = layer_source(layer, i);
        layer_connect(layer, i, NULL);
        if (source && !remove_unused(search, map, source->layer, depth + 1))
            return false;
    }
    graph_remove_layer(graph, layer);
    return true;
}

static bool replace(struct search *search, struct slot *result, const struct ending *ending,
                    const struct origin *origins)
{
    struct pass_context *context = search->context;
    struct layer *last = result->layer;
    const struct shape *shape = &result->tensor.shape;
    struct layer *map = graph_place_layer(context->graph, last, &op_map_channels, last->node.name,
                                          0, 1, context->err);
    if (!map || !connect_runs(search, map, origins, width_of(search, &result->tensor)) ||
        !layer_set_ints(context->graph, map, "shape", shape->dims, (size_t)shape->rank,
                        context->err) ||
        (ending->scale && !connect_rescaling(context, map, last, ending)))
        return false;
    map->replaced = last->replaced;
    map->wrapped = last->wrapped;
    map->outputs->tensor = result->tensor;
    map->outputs->shaped = true;
    slot_take_over(map->outputs, result);
    if (ending->product)
        search->moves[search->move_count++] = ending->product;
    return remove_unused(search, map, last, 0);
}

/* A move by itself is replaced only if it is a shuffle, whose own operator is slow, or a Concat or
 * Split, whose short runs suit this kernel and whose parts may turn out to need no copy. */
static enum rewrite fuse_output(struct pass_context *context, struct slot *result,
                                const struct ending *ending, int64_t pixels)
{
    struct search search = {context, .pixels = pixels, .visits = 1};
    if (pixels < 2 || !result->uses || !width_fits(&search, &result->tensor) ||
        dtype_size(result->tensor.type) > sizeof(float))
        return REWRITE_NO_MATCH;
    const struct origin *origins = trace(&search, ending->moved, 0, false);
    const int layers = search.move_count + (ending->scale != NULL) + (ending->shift != NULL);
    enum rewrite outcome = search.failed ? REWRITE_FAILED : REWRITE_NO_MATCH;
    const struct op *op = result->layer->node.op;
    const bool pays_alone = search.interleaves || op == &op_split || op == &op_concat;
    if (origins && (layers > 1 || (search.move_count > 0 && pays_alone)))
        outcome = done_if(replace(&search, result, ending, origins));
    arena_free(&search.arena);
    return outcome;
}

static enum rewrite fuse_channel_moves(struct pass_context *context, struct layer *last)
{
    const struct node *n = &last->node;
    if (context->options->backend != BACKEND_TUNED || layer_is_edge(last) || !last->outputs ||
        !last->outputs->shaped || tensor_count(n->out[0]) == 0)
        return REWRITE_NO_MATCH;
    const struct shape *shape = &n->out[0]->shape;
    if (n->op == &op_mul || n->op == &op_add) {
        struct ending ending = {0};
        return match_rescaling(last, &ending) ? fuse_output(context, last->outputs, &ending,
                                                            shape_span(shape, 0, shape->rank - 1))
                                              : REWRITE_NO_MATCH;
    }
    const int axes = pixel_axes(n);
    enum rewrite outcome = REWRITE_NO_MATCH;
    for (int i = 0; axes > 0 && !last->removed && i < n->output_count; i++) {
        struct slot *result = &last->outputs[i];
        const enum rewrite step =
            fuse_output(context, result, &(struct ending){result}, shape_span(shape, 0, axes));
        if (step == REWRITE_FAILED)
            return step;
        outcome = step == REWRITE_DONE ? step : outcome;
    }
    return outcome;
}

const struct pass pass_fuse_channel_moves = {.name = "fuse-channel-moves",
                                             .rewrite = fuse_channel_moves};

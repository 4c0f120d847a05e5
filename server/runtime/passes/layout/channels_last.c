/* Converts layers to the channels-last layout; a "turn" here is a Transpose to or from it. A layer
 * that supports the layout gets a Transpose on either side. Layers are visited in order, so the
 * next one finds that its input was transposed from channels-last, and bypasses that Transpose.
 * Layers that work in any layout follow their inputs. Once dead layers are removed, a Transpose
 * remains only where the layout really changes. Results are unchanged. */
#include "ops/reduce/reduce.h"
#include "ops/tensor/codec.h"
#include "ops/tuned/backend.h"
#include "runtime/passes/fold/fold.h"
#include "runtime/passes/layout/reordering.h"
#include "runtime/passes/pads.h"

enum { MOST_CHAINED = 8, LEAST_REDUCED_CHANNELS = 16, LEAST_POOLED_WIDTH = 24 };

enum channels_last_direction { TO_LAST, TO_FIRST };

/* The axis of the input that becomes `axis` of the output. */
static int source_axis(enum channels_last_direction direction, int rank, int axis)
{
    if (axis == 0)
        return 0;
    if (direction == TO_LAST)
        return axis == rank - 1 ? 1 : axis + 1;
    return axis == 1 ? rank - 1 : axis - 1;
}

static struct shape turned(const struct shape *shape, enum channels_last_direction direction)
{
    struct shape result = {.rank = shape->rank};
    for (int axis = 0; axis < shape->rank; axis++)
        result.dims[axis] = shape->dims[source_axis(direction, shape->rank, axis)];
    return result;
}

static bool is_turn(const struct layer *layer, enum channels_last_direction direction)
{
    if (layer->node.op != &op_transpose)
        return false;
    int rank = layer->outputs->tensor.shape.rank;
    for (int axis = 0; axis < rank; axis++)
        if (attr_int_at(&layer->node, "perm", (size_t)axis, -1) !=
            source_axis(direction, rank, axis))
            return false;
    return rank >= 3;
}

static bool set_turn(struct pass_context *context, struct layer *layer,
                     enum channels_last_direction direction)
{
    const struct shape *shape = &layer->node.in[0]->shape;
    int64_t order[MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++)
        order[axis] = source_axis(direction, shape->rank, axis);
    layer->outputs->tensor.shape = turned(shape, direction);
    return layer_set_ints(context->graph, layer, "perm", order, (size_t)shape->rank, context->err);
}

static struct layer *place(struct pass_context *context, const struct op *op, const char *prefix,
                           struct slot *source)
{
    const char *name = arena_printf(&context->graph->arena, "%s-%s", prefix, source->name);
    return graph_place_unary(context->graph, source->layer->next, op, name, source, context->err);
}

/* Puts axes of size 1 in front, as broadcasting does. */
static struct slot *with_rank(struct pass_context *context, struct slot *source, int rank)
{
    const struct shape *shape = &source->tensor.shape;
    if (shape->rank == rank)
        return source;
    struct layer *view = place(context, &op_view, "unsqueeze", source);
    if (!view)
        return NULL;
    struct shape *wide = &view->outputs->tensor.shape;
    wide->rank = rank;
    for (int axis = 0; axis < rank; axis++)
        wide->dims[axis] = axis < rank - shape->rank ? 1 : shape->dims[axis - (rank - shape->rank)];
    return view->outputs;
}

/* Finds or makes the same tensor with channels last. */
static struct slot *twin_of(struct pass_context *context, struct slot *source, int rank)
{
    source = with_rank(context, source, rank);
    if (!source)
        return NULL;
    if (is_turn(source->layer, TO_FIRST))
        return layer_source(source->layer, 0);
    FOR_EACH_USE (use, source)
        if (use->layer->inserted && is_turn(use->layer, TO_LAST))
            return use->layer->outputs;
    struct layer *turn = place(context, &op_transpose, "to_channels_last", source);
    return turn && set_turn(context, turn, TO_LAST) ? turn->outputs : NULL;
}

static bool turn_input(struct pass_context *context, struct layer *layer, int input)
{
    struct slot *twin =
        twin_of(context, layer_source(layer, input), layer->outputs->tensor.shape.rank);
    if (twin)
        layer_connect(layer, input, twin);
    return twin != NULL;
}

/* The output gets channels last, and its readers a Transpose back. */
static bool turn_slot(struct pass_context *context, struct slot *out)
{
    struct layer *back = place(context, &op_transpose, "to_channels_first", out);
    if (!back)
        return false;
    layer_interpose(back);
    out->declared = NULL;
    out->tensor.shape = turned(&out->tensor.shape, TO_LAST);
    return set_turn(context, back, TO_FIRST);
}

/* DynamicQuantizeLinear looks at all of its input, but in any order, and its other outputs are
 * scalars. */
static bool ignores_layout(const struct op *op)
{
    return (op->flags & OP_ELEMENTWISE) || op == &op_dynamic_quantize_linear;
}

static bool can_turn(const struct layer *layer)
{
    const struct node *n = &layer->node;
    bool has_one_image =
        n->output_count == 1 || n->op == &op_dynamic_quantize_linear || n->op == &op_split;
    if (!has_one_image || layer_is_edge(layer) || !layer->outputs->shaped ||
        n->out[0]->shape.rank < 3 || quant_is_per_axis(n->out[0]->quant))
        return false;
    int data_inputs = n->op->flags & OP_CHANNELS_LAST ? 1 : n->input_count;
    for (int i = 0; i < data_inputs; i++)
        if (n->in[i] && quant_is_per_axis(n->in[i]->quant))
            return false;
    return true;
}

/* A model's own Transpose of three axes more often starts a sequence of tokens than an image. */
static bool reads_turned_input(const struct layer *layer)
{
    for (int i = 0; i < layer->node.input_count; i++) {
        const struct slot *source = layer_source(layer, i);
        if (source && is_turn(source->layer, TO_FIRST) &&
            (source->layer->inserted || source->tensor.shape.rank > 3) &&
            source->tensor.shape.rank == layer->outputs->tensor.shape.rank)
            return true;
    }
    return false;
}

static bool turn_all(struct pass_context *context, struct layer *layer)
{
    for (int i = 0; i < layer->node.input_count; i++) {
        const struct tensor *in = layer->node.in[i];
        bool is_scalar = in && (layer->node.op->flags & OP_ELEMENTWISE) && tensor_count(in) == 1;
        if (in && !is_scalar && !turn_input(context, layer, i))
            return false;
    }
    return turn_slot(context, layer->outputs);
}

/* Where an axis of the layer's tensors goes. It may count from the end. */
static int64_t turned_axis(const struct layer *layer, int64_t axis)
{
    int rank = layer->outputs->tensor.shape.rank;
    return source_axis(TO_FIRST, rank, (int)((axis + rank) % rank));
}

static bool turn_axis_attr(struct pass_context *context, struct layer *layer)
{
    return layer_set_int(context->graph, layer, "axis",
                         turned_axis(layer, attr_int(&layer->node, "axis", 0)), context->err);
}

static bool connect_ints(struct pass_context *context, struct layer *layer, int input,
                         const int64_t *values, int64_t count)
{
    struct slot *list = ints_constant(context, layer, values, count);
    return list && layer_connect_more(context->graph, layer, input, list, context->err);
}

/* Remaps an input that lists `count` axes. If absent, it means the first `count` axes. */
static bool turn_axes_input(struct pass_context *context, struct layer *layer, int input,
                            int64_t count)
{
    const struct tensor *list = node_input(&layer->node, input);
    int64_t axes[MAX_RANK];
    for (int64_t i = 0; i < count; i++)
        axes[i] = turned_axis(layer, list ? tensor_get_int(list, i) : i);
    return connect_ints(context, layer, input, axes, count);
}

static bool turn_pads(struct pass_context *context, struct layer *layer)
{
    const struct tensor *amounts = layer->node.in[PAD_AMOUNTS];
    const int64_t axes = tensor_count(amounts) / 2;
    if (node_input(&layer->node, PAD_AXES))
        return turn_axes_input(context, layer, PAD_AXES, axes);
    int64_t turned_amounts[2 * MAX_RANK];
    for (int64_t i = 0; i < 2 * axes; i++)
        turned_amounts[i / axes * axes + turned_axis(layer, i % axes)] = tensor_get_int(amounts, i);
    return connect_ints(context, layer, PAD_AMOUNTS, turned_amounts, 2 * axes);
}

static bool turn_resized_axes(struct pass_context *context, struct layer *layer)
{
    const struct attr *list = attr_find(&layer->node, "axes");
    const size_t count =
        list && list->count ? list->count : (size_t)layer->outputs->tensor.shape.rank;
    int64_t axes[MAX_RANK];
    for (size_t i = 0; i < count; i++)
        axes[i] = turned_axis(layer, attr_int_at(&layer->node, "axes", i, (int64_t)i));
    return layer_set_ints(context->graph, layer, "axes", axes, count, context->err);
}

static bool turn_sliced_axes(struct pass_context *context, struct layer *layer)
{
    enum { STARTS = 1, AXES = 3 };
    return turn_axes_input(context, layer, AXES, tensor_count(layer->node.in[STARTS]));
}

static bool set_channels_last(struct pass_context *context, struct layer *layer)
{
    return layer_set_int(context->graph, layer, "channels_last", 1, context->err);
}

/* Whether the layer makes a graph's output from a much smaller tensor, which is cheaper to turn. */
static bool enlarges_result(const struct layer *layer)
{
    const struct slot *out = layer->outputs;
    if (slot_has_one_use(out) && out->uses->layer->node.op == &op_dequantize)
        out = out->uses->layer->outputs;
    return slot_has_one_use(out) && out->uses->layer->node.op == &op_output &&
           tensor_count(&out->tensor) >= 4 * tensor_count(layer->node.in[0]);
}

/* As in a norm over the channels that is spelled out. Few channels would make short rows. */
static bool reduces_channels(const struct node *n)
{
    const struct op *op = n->op;
    unsigned axes;
    return (op == &op_reduce_mean || op == &op_reduce_sum || op == &op_reduce_max ||
            op == &op_reduce_l2) &&
           attr_int(n, "keepdims", 1) && reduced_axes(n, &axes, IGNORE_ERROR) && axes == 1U << 1 &&
           n->in[0]->shape.dims[1] >= LEAST_REDUCED_CHANNELS;
}

static bool turn_reduced_axis(struct pass_context *context, struct layer *layer)
{
    return connect_ints(context, layer, 1, (int64_t[]){turned_axis(layer, 1)}, 1);
}

/* These are as fast with the channels first, so they only follow their input. */
static bool suits_either_layout(const struct node *n)
{
    if (n->op == &op_max_pool && n->in[0]->type == DT_F32)
        return n->in[0]->shape.dims[n->in[0]->shape.rank - 1] >= LEAST_POOLED_WIDTH &&
               !tuned_declines(n);
    return (n->op == &op_global_average_pool || n->op == &op_global_max_pool ||
            n->op == &op_group_normalization || n->op == &op_instance_normalization) &&
           !n->in[0]->quant;
}

/* turn_for gives the function that adapts a layer's parameters to channels-last, or NULL. Split,
 * Slice, Pad and Resize change only if their input did, and their parameters are constant. */
typedef bool turn_fn(struct pass_context *context, struct layer *layer);

static turn_fn *turn_for(const struct layer *layer)
{
    const struct node *n = &layer->node;
    const struct op *op = n->op;
    if (suits_either_layout(n) && !is_turn(layer_source(layer, 0)->layer, TO_FIRST))
        return NULL;
    if ((op->flags & OP_CHANNELS_LAST) || op == &op_group_normalization ||
        op == &op_instance_normalization)
        return attr_int(n, "channels_last", 0) ? NULL : set_channels_last;
    for (int i = 1; i < n->input_count; i++)
        if (n->in[i] && (op->value_inputs & INPUT_BIT(i)) && !tensor_is_constant(n->in[i]))
            return NULL;
    if (n->input_count == 0 || !n->in[0] || !is_turn(layer_source(layer, 0)->layer, TO_FIRST) ||
        !reads_turned_input(layer))
        return NULL;
    if (reduces_channels(n))
        return turn_reduced_axis;
    if (op == &op_split)
        return turn_axis_attr;
    if (op == &op_slice)
        return turn_sliced_axes;
    if (op == &op_pad)
        return turn_pads;
    return op == &op_resize && !enlarges_result(layer) ? turn_resized_axes : NULL;
}

static bool turn_image(struct pass_context *context, struct layer *layer)
{
    bool ok = turn_input(context, layer, 0);
    for (int i = 0; ok && i < layer->node.output_count; i++)
        ok = turn_slot(context, &layer->outputs[i]);
    return ok;
}

/* Whether a ReduceMean is how an exporter wrote GlobalAveragePool. */
static bool is_spatial_mean(const struct node *n)
{
    const struct tensor *axes = n->op == &op_reduce_mean ? node_input(n, 1) : NULL;
    if (!axes || !tensor_is_real(n->in[0]) || tensor_count(n->in[0]) == 0)
        return false;
    int rank = n->in[0]->shape.rank;
    unsigned reduced = 0;
    for (int64_t i = 0; i < tensor_count(axes); i++)
        reduced |= 1U << ((tensor_get_int(axes, i) + rank) % rank);
    return rank >= 3 && rank <= 5 && reduced == (1U << rank) - 4;
}

static bool mean_to_pool(struct pass_context *context, struct layer *layer)
{
    struct slot *out = layer->outputs;
    const struct shape *in = &layer->node.in[0]->shape;
    if (out->tensor.shape.rank != in->rank) {
        struct layer *squeeze = place(context, &op_view, "squeeze", out);
        if (!squeeze)
            return false;
        layer_interpose(squeeze);
    }
    out->tensor.shape = *in;
    for (int axis = 2; axis < in->rank; axis++)
        out->tensor.shape.dims[axis] = 1;
    layer_connect(layer, 1, NULL);
    layer->node.op = &op_global_average_pool;
    layer->node.input_count = 1;
    layer->node.attr_count = 0;
    return true;
}

/* A view that keeps the batch and the channels means the same with channels last. */
static bool reshapes_turned_pixels(const struct layer *layer)
{
    const struct node *n = &layer->node;
    if (!(n->op->flags & OP_VIEW) || !(n->op->flags & OP_MOVES_DATA) || layer->inserted)
        return false;
    const struct layer *turn = layer_source(layer, 0)->layer;
    return turn->inserted && is_turn(turn, TO_FIRST) &&
           n->in[0]->shape.dims[0] == n->out[0]->shape.dims[0] &&
           n->in[0]->shape.dims[1] == n->out[0]->shape.dims[1];
}

/* Composes the views and Transposes that end in `layer`, back to the first that starts from
 * channels-last or to the first of all. False if the model has no Transpose among them. */
static bool compose_back(struct layer *layer, struct reordering *reordering)
{
    struct layer *chain[MOST_CHAINED];
    int count = 0;
    bool transposes = false;
    for (; count < MOST_CHAINED && only_reorders(layer); layer = layer_source(layer, 0)->layer) {
        chain[count++] = layer;
        if (layer->inserted && is_turn(layer, TO_FIRST))
            break;
        transposes |= permutes(&layer->node);
    }
    if (!transposes)
        return false;
    *reordering = reordering_of(layer_source(chain[count - 1], 0));
    while (count-- > 0)
        if (permutes(&chain[count]->node) && !reordering_add(reordering, &chain[count]->node))
            return false;
    return true;
}

/* A view may end a chain that, with channels last, leaves every pixel in its place: a channel
 * shuffle, or tokens that are made an image. The chain is then done in that layout. */
static enum rewrite turn_chain(struct pass_context *context, struct layer *layer)
{
    const struct shape *shape = &layer->outputs->tensor.shape;
    struct reordering chain;
    if (!(layer->node.op->flags & OP_VIEW) || layer->inserted || shape->rank < 4 ||
        shape->dims[1] == 1 || !compose_back(layer, &chain))
        return REWRITE_NO_MATCH;
    int64_t order[MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++)
        order[axis] = source_axis(TO_LAST, shape->rank, axis);
    const int64_t pixels = shape_count(shape) / shape->dims[1];
    if (!reordering_permute(&chain, shape, order) || chain.sizes[0] % pixels != 0 ||
        chain.sizes[0] * chain.steps[0] != shape_count(shape))
        return REWRITE_NO_MATCH;
    const struct shape last = turned(shape, TO_LAST);
    struct slot *twin = reordering_place(context, &chain, layer, &last);
    if (!twin)
        return REWRITE_FAILED;
    layer_connect(layer, 0, twin);
    return done_if(turn_slot(context, layer->outputs));
}

static enum rewrite channels_last(struct pass_context *context, struct layer *layer)
{
    const struct node *n = &layer->node;
    if (is_spatial_mean(n) && is_turn(layer_source(layer, 0)->layer, TO_FIRST) &&
        !mean_to_pool(context, layer))
        return REWRITE_FAILED;
    if (!can_turn(layer))
        return REWRITE_NO_MATCH;
    turn_fn *turn_parameters = turn_for(layer);
    if (turn_parameters)
        return done_if(turn_parameters(context, layer) && turn_image(context, layer));
    if (!layer->inserted && is_turn(layer, TO_LAST) &&
        is_turn(layer_source(layer, 0)->layer, TO_FIRST)) {
        slot_redirect(layer->outputs, layer_source(layer_source(layer, 0)->layer, 0));
        return REWRITE_DONE;
    }
    if (reshapes_turned_pixels(layer)) {
        layer_connect(layer, 0, layer_source(layer_source(layer, 0)->layer, 0));
        return done_if(turn_slot(context, layer->outputs));
    }
    if (ignores_layout(n->op) && reads_turned_input(layer))
        return done_if(turn_all(context, layer));
    if (n->op == &op_concat && reads_turned_input(layer))
        return done_if(turn_axis_attr(context, layer) && turn_all(context, layer));
    return turn_chain(context, layer);
}

const struct pass pass_channels_last = {.name = "channels-last", .rewrite = channels_last};

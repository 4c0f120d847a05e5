/* Shape rules see only plain numbers, so a failing size does not say where it came from. It is
 * found by experiment: the graph is specialised again with one of the request's sizes changed, to
 * see whether the layer then passes. That works for every operator, and through any arithmetic on
 * shapes.
 */
#include "runtime/plan/blame_input.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/checkpoint.h"
#include "base/text.h"
#include "ops/movement/operands.h"
#include "runtime/plan/specialise.h"

/* The search gives up after so many trials, or so many layers in all of them. */
enum { MOST_TRIALS = 64, MOST_TRIED_LAYERS = 1 << 17 };

enum { MOST_SEARCHED_INPUTS = 256, MOST_LISTED_INPUTS = 4, MOST_MULTIPLE = 128 };

/* A layer that an error names. */
struct culprit {
    const struct layer *layer;
    const struct layer *outer; /* the same, or the layer of the main graph that holds it */
    size_t place;              /* of `outer` in the graph's order */
    size_t blame_length;       /* of the part of the message that names it */
};

struct inquiry {
    struct graph *graph;
    const struct tensor *given, *samples;
    struct culprit culprit;
    struct text layer_name; /* as messages have it */
    bool *feeds;            /* by layer id: whether the culprit depends on it */
    struct tensor *trial;
    size_t trials_left;
    bool gave_up;
};

static const struct layer *find_within(const struct layer *layer, const struct error *err,
                                       size_t *blame_length)
{
    struct error blame;
    blame.message[0] = '\0';
    blame.code = err->code;
    layer_blame(layer, &blame);
    *blame_length = strlen(blame.message);
    if (strncmp(err->message, blame.message, *blame_length) == 0)
        return layer;
    for (int i = 0; i < layer->node.attr_count; i++) {
        if (layer->node.attrs[i].kind != ATTR_GRAPH)
            continue;
        FOR_EACH_LAYER (inner, layer->node.attrs[i].graph) {
            const struct layer *found = find_within(inner, err, blame_length);
            if (found)
                return found;
        }
    }
    return NULL;
}

static bool find_culprit(const struct graph *graph, const struct error *err,
                         struct culprit *culprit)
{
    *culprit = (struct culprit){0};
    FOR_EACH_LAYER (layer, graph) {
        culprit->outer = layer;
        culprit->layer =
            layer_is_edge(layer) ? NULL : find_within(layer, err, &culprit->blame_length);
        if (culprit->layer)
            return true;
        culprit->place++;
    }
    return false;
}

static void mark_feeders(const struct inquiry *q)
{
    q->feeds[q->culprit.outer->id] = true;
    for (const struct layer *layer = q->culprit.outer; layer; layer = layer->previous)
        for (int i = 0; q->feeds[layer->id] && i < layer->node.input_count; i++)
            if (layer_source(layer, i))
                q->feeds[layer_source(layer, i)->layer->id] = true;
}

static bool input_feeds(const struct inquiry *q, size_t input)
{
    return q->feeds[q->graph->inputs[input]->id];
}

static const char *input_name(const struct inquiry *q, size_t input)
{
    return q->graph->inputs[input]->node.name;
}

/* Indices. */

static bool takes_indices(const struct node *n)
{
    return n->op == &op_gather || n->op == &op_gather_elements || n->op == &op_scatter_elements;
}

/* The size of the axis that such a layer's indices point along, or -1 if that is not known. */
static int64_t indexed_size(const struct node *n, const struct shape *data)
{
    int axis;
    return axis_resolve(attr_int(n, "axis", 0), data->rank, &axis, IGNORE_ERROR) ? data->dims[axis]
                                                                                 : -1;
}

/* The first element that is not an index into an axis of this size, or -1. */
static int64_t find_outside(const struct tensor *indices, int64_t size)
{
    enum { BETWEEN_CHECKS = 1 << 16 };
    for (int64_t at = 0, count = tensor_count(indices); at < count; at++) {
        if ((at + 1) % BETWEEN_CHECKS == 0 && !checkpoint_check(IGNORE_ERROR))
            break;
        const int64_t index = tensor_get_int(indices, at);
        if (index < -size || index >= size)
            return at;
    }
    return -1;
}

/* The input whose values a slot holds, in whatever order and type, or SIZE_MAX. */
static size_t input_behind(const struct graph *graph, const struct slot *slot)
{
    const struct layer *layer = slot->layer;
    while (layer->node.op == &op_cast || (layer->node.op->flags & (OP_VIEW | OP_MOVES_DATA)))
        layer = layer_source(layer, 0)->layer;
    for (size_t i = 0; i < graph->input_count; i++)
        if (graph->inputs[i] == layer)
            return i;
    return SIZE_MAX;
}

static const struct shape *shape_of(const struct inquiry *q, const struct slot *slot)
{
    for (size_t i = 0; i < q->graph->input_count; i++)
        if (q->graph->inputs[i] == slot->layer)
            return &q->given[i].shape;
    return slot->shaped ? &slot->tensor.shape : NULL;
}

static bool blame_index(const struct inquiry *q, struct text *cause)
{
    const struct layer *layer = q->culprit.layer;
    if (layer != q->culprit.outer || !takes_indices(&layer->node))
        return false;
    const struct shape *data = shape_of(q, layer_source(layer, 0));
    const size_t input = input_behind(q->graph, layer_source(layer, 1));
    const int64_t size = data ? indexed_size(&layer->node, data) : -1;
    if (size < 1 || input == SIZE_MAX || !dtype_in(q->given[input].type, TYPES_INTEGER))
        return false;
    const struct tensor *indices = &q->given[input];
    const int64_t at = find_outside(indices, size);
    if (at < 0)
        return false;
    struct shape position = indices->shape;
    for (int64_t axis = position.rank - 1, rest = at; axis >= 0; axis--) {
        position.dims[axis] = rest % indices->shape.dims[axis];
        rest /= indices->shape.dims[axis];
    }
    text_add(cause, "input \"%.200s\" has %" PRId64 " at %s, and %s allows indices up to %" PRId64,
             input_name(q, input), tensor_get_int(indices, at), shape_text(&position).chars,
             q->layer_name.chars, size - 1);
    return true;
}

/* Sizes. */

struct dimension {
    size_t input;
    int axis;
};

static int64_t size_of(const struct inquiry *q, struct dimension dimension)
{
    return q->given[dimension.input].shape.dims[dimension.axis];
}

static const struct declaration *declaration_of(const struct inquiry *q, size_t input)
{
    return q->graph->inputs[input]->outputs->declared;
}

static bool may_vary(const struct inquiry *q, struct dimension dimension)
{
    return declaration_of(q, dimension.input)->shape.dims[dimension.axis] == FREE_DIM &&
           !input_decides_shape(q->graph->inputs[dimension.input]);
}

/* Moves on to the next dimension that may vary. Start with an axis of -1. */
static bool next_dimension(const struct inquiry *q, struct dimension *at)
{
    while (at->input < q->graph->input_count) {
        if (++at->axis >= q->given[at->input].shape.rank)
            *at = (struct dimension){at->input + 1, -1};
        else if (may_vary(q, *at))
            return true;
    }
    return false;
}

#define FOR_EACH_DIMENSION(each, q)                                                                \
    for (struct dimension(each) = {0, -1}; next_dimension((q), &(each));)

/* Equal sizes change together, as those of a text's tokens and its mask must. */
static bool change_together(const struct inquiry *q, struct dimension a, struct dimension b)
{
    return size_of(q, a) == size_of(q, b) && (a.axis == 0) == (b.axis == 0);
}

/* Whether it is the first, among the inputs that count, of the dimensions that change together. */
static bool leads_its_group(const struct inquiry *q, struct dimension dimension)
{
    FOR_EACH_DIMENSION(each, q)
    if (input_feeds(q, each.input) && change_together(q, each, dimension))
        return each.input == dimension.input && each.axis == dimension.axis;
    return false;
}

/* A look-up by constant indices, such as of a text's positions, fails only when it is computed. */
static bool check_constant_indices(const struct graph *graph, struct error *err)
{
    FOR_EACH_LAYER (layer, graph) {
        const struct node *n = &layer->node;
        if (takes_indices(n) && layer->outputs->shaped &&
            slot_is_constant(layer_source(layer, 1)) &&
            find_outside(n->in[1], indexed_size(n, &n->in[0]->shape)) >= 0) {
            error_set(err, ERR_INVALID, "an index is out of range");
            return layer_blame(layer, err);
        }
    }
    return true;
}

enum outcome { FAILS, FAILS_LATER, FITS };

/* What becomes of the request if a dimension has another size. */
static enum outcome try_size(struct inquiry *q, struct dimension varied, int64_t size)
{
    q->gave_up |= q->trials_left == 0;
    if (q->gave_up || size < 1)
        return FAILS;
    q->trials_left--;
    struct error err;
    for (size_t i = 0; i < q->graph->input_count; i++)
        q->trial[i] = q->given[i];
    FOR_EACH_DIMENSION(each, q)
    {
        struct shape *shape = &q->trial[each.input].shape;
        if (change_together(q, each, varied))
            shape->dims[each.axis] = size;
        if (!shape_make(shape, shape->dims, (size_t)shape->rank, &err))
            return FAILS;
    }
    /* Indices may be too many to fold for the sake of shapes alone. */
    static const struct program_options defaults;
    struct pass_context context = {graph_copy(q->graph, &err), &defaults, .err = &err,
                                   .shapes_only = !takes_indices(&q->culprit.layer->node)};
    bool fits = context.graph && graph_specialise(&context, q->trial);
    q->gave_up = !context.graph || (!fits && err.code != ERR_INVALID);
    if (!q->gave_up && !check_constant_indices(context.graph, &err))
        fits = false;
    graph_unref(context.graph);
    if (fits)
        return FITS;
    struct culprit other;
    return find_culprit(q->graph, &err, &other) && other.place > q->culprit.place ? FAILS_LATER
                                                                                  : FAILS;
}

static bool passes(struct inquiry *q, struct dimension varied, int64_t size)
{
    return try_size(q, varied, size) != FAILS;
}

static void add_dimension(const struct inquiry *q, struct dimension dimension, struct text *cause)
{
    const char *symbol = declaration_of(q, dimension.input)->dim_names[dimension.axis];
    text_add(cause, "input \"%.200s\" has size %" PRId64 " on axis %d",
             input_name(q, dimension.input), size_of(q, dimension), dimension.axis);
    if (symbol && *symbol)
        text_add(cause, " (%.60s)", symbol);
}

/* The layer takes the size that another input has on the same axis, and none beside it. */
static bool blame_mismatch(struct inquiry *q, struct dimension varied, struct text *cause)
{
    FOR_EACH_DIMENSION(other, q)
    {
        const int64_t size = size_of(q, other);
        if (q->gave_up || other.axis != varied.axis || size == size_of(q, varied) ||
            !leads_its_group(q, other) || !passes(q, varied, size) || passes(q, varied, size + 1) ||
            (size > 2 && passes(q, varied, size - 1)))
            continue;
        add_dimension(q, varied, cause);
        text_add(cause, ", and input \"%.200s\" has %" PRId64 ", but %s needs them to agree",
                 input_name(q, other.input), size, q->layer_name.chars);
        return true;
    }
    return false;
}

/* Between a size that passes and one that does not: the last that passes. */
static int64_t bisect(struct inquiry *q, struct dimension varied, int64_t good, int64_t bad)
{
    while (llabs(good - bad) > 1) {
        const int64_t middle = good + (bad - good) / 2;
        *(passes(q, varied, middle) ? &good : &bad) = middle;
    }
    return good;
}

/* Tells a limit from one of the many edges that a need for multiples has. */
static bool is_limit(struct inquiry *q, struct dimension varied, int64_t edge, bool is_most)
{
    for (int64_t step = 1; step < 8; step = 2 * step + 1) {
        const int64_t inside = is_most ? edge - step : edge + step;
        if (inside >= 1 && !passes(q, varied, inside))
            return false;
    }
    return is_most ? !passes(q, varied, 2 * edge) : passes(q, varied, 2 * edge + 1);
}

/* A size near the given one that the whole graph takes, or else `fallback` if it takes that. */
static int64_t suggest_size(struct inquiry *q, struct dimension varied, int64_t fallback)
{
    int64_t tried = size_of(q, varied);
    for (size_t multiple = 2; multiple <= MOST_MULTIPLE; multiple *= 2) {
        const int64_t size = (int64_t)round_up((size_t)tried, multiple);
        if (size != tried && try_size(q, varied, size) == FITS)
            return size;
        tried = size;
    }
    return try_size(q, varied, fallback) == FITS ? fallback : 0;
}

static bool blame_size(struct inquiry *q, struct dimension varied, struct text *cause)
{
    const int64_t size = size_of(q, varied);
    const int64_t sample = q->samples[varied.input].shape.dims[varied.axis];
    if (sample == size || !passes(q, varied, sample))
        return false;
    const int64_t edge = bisect(q, varied, sample, size);
    add_dimension(q, varied, cause);
    if (is_limit(q, varied, edge, edge < size)) {
        text_add(cause, ", and %s %s %" PRId64, q->layer_name.chars,
                 edge < size ? "allows at most" : "needs at least", edge);
        return true;
    }
    text_add(cause, ", which %s cannot take", q->layer_name.chars);
    const int64_t suggestion = suggest_size(q, varied, sample);
    if (suggestion)
        text_add(cause, ", though %" PRId64 " would fit", suggestion);
    return true;
}

static bool blame_dimension(struct inquiry *q, struct text *cause)
{
    struct dimension first = {0, -1};
    /* If the shapes pass as they are, it was the data that failed. */
    if (!q->samples || q->graph->input_count > MOST_SEARCHED_INPUTS || !next_dimension(q, &first) ||
        passes(q, first, size_of(q, first)))
        return false;
    FOR_EACH_DIMENSION(each, q)
    if (!q->gave_up && leads_its_group(q, each) && blame_mismatch(q, each, cause))
        return !q->gave_up;
    FOR_EACH_DIMENSION(each, q)
    if (!q->gave_up && leads_its_group(q, each) && blame_size(q, each, cause))
        return !q->gave_up;
    return false;
}

/* With no single cause to name, the inputs that reach the layer are listed. */
static bool list_inputs(const struct inquiry *q, struct text *cause)
{
    struct text list = {0};
    size_t count = 0;
    for (size_t i = 0; i < q->graph->input_count; i++)
        if (input_feeds(q, i) && count++ < MOST_LISTED_INPUTS)
            text_add_item(&list, "\"%.100s\" %s", input_name(q, i),
                          shape_text(&q->given[i].shape).chars);
    *cause = (struct text){0};
    text_add(cause, "%s %s%s %s not suit %s", count > 1 ? "inputs" : "input", list.chars,
             count > MOST_LISTED_INPUTS ? " and others" : "", count > 1 ? "do" : "does",
             q->layer_name.chars);
    return count > 0;
}

void blame_input(struct graph *graph, const struct tensor *inputs, const struct tensor *samples,
                 struct error *err)
{
    struct inquiry q = {graph, inputs, samples,
                        .trials_left = MIN(MOST_TRIALS, MOST_TRIED_LAYERS / graph->layer_count)};
    if (err->code != ERR_INVALID || !find_culprit(graph, err, &q.culprit))
        return;
    const size_t blame_length = q.culprit.blame_length;
    text_add(&q.layer_name, "%.*s", (int)(blame_length - strlen(": ")), err->message);
    q.feeds = calloc(graph->next_id, sizeof *q.feeds);
    q.trial = calloc(graph->input_count + 1, sizeof *q.trial);
    struct text cause = {0};
    if (q.feeds && q.trial) {
        mark_feeders(&q);
        if (blame_index(&q, &cause) || blame_dimension(&q, &cause) || list_inputs(&q, &cause))
            error_set(err, err->code, "%s: %s", cause.chars, err->message + blame_length);
    }
    free(q.feeds);
    free(q.trial);
}

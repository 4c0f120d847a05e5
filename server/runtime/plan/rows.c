#include "runtime/plan/rows.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "ops/movement/operands.h"
#include "ops/nn/resize.h"
#include "ops/tensor/formats.h"
#include "ops/tensor/strings.h"
#include "runtime/graph/edit.h"
#include "runtime/graph/layer_names.h"
#include "runtime/plan/row_layout.h"

/* Reasons why a layer prevents batching. Each follows the layer's name in a message. */
static const char SHAPED_BY_DATA[] = "has a shape or a branch that depends on the data";
static const char NO_RULE[] = "is not known to keep the rows apart";
static const char MIXES[] = "mixes the rows";
static const char MOVES[] = "moves the rows off the first axis";
static const char BY_PLACE[] = "treats a row by its place in the batch";
static const char BY_NUMBER[] = "depends on the number of rows";
static const char NO_ROWS[] = "does not have the rows on its first axis";

/* The rows in the outputs of one layer. */
struct traced {
    struct row_layout first, later; /* in output 0, and in the others */
    const struct layer *mover;      /* the layer that moved them off the first axis, if any */
};

/* A walk through a graph's layers. */
struct proof {
    const struct graph *graph;
    int64_t rows;
    struct traced *traced;     /* by layer id */
    const struct layer *layer; /* the last that was added; with an obstacle, its cause */
    const char *obstacle;
    uint64_t hash;
};

static struct row_layout layout_of(const struct proof *proof, const struct slot *slot)
{
    const struct traced *traced = &proof->traced[slot->layer->id];
    return slot == slot->layer->outputs ? traced->first : traced->later;
}

/* The first input that has rows, or -1. */
static int leading_input(const struct proof *proof, const struct layer *layer)
{
    for (int i = 0; i < layer->node.input_count; i++)
        if (layer_source(layer, i) && layout_of(proof, layer_source(layer, i)).rows)
            return i;
    return -1;
}

/* The layout that an input must have for output 0 to have `out`. An input that all rows share, or
 * that is broadcast to them, has no rows. */
static struct row_layout needed_layout(const struct node *n, int input, struct row_layout out)
{
    if (!out.rows || (n->op->flags & OP_VIEW))
        return (struct row_layout){0};
    const int axis = n->op->row_axis(n, out.axis, input);
    if (axis < 0 || n->in[input]->shape.dims[axis] == 1)
        return (struct row_layout){0};
    return (struct row_layout){out.rows, axis, out.run};
}

/* NULL if an input fits the layout `out` of output 0, by the operator's rule. */
static const char *check_input(const struct proof *proof, const struct layer *layer, int input,
                               struct row_layout out)
{
    const struct node *n = &layer->node;
    const struct slot *source = layer_source(layer, input);
    if (n->op->row_axis(n, out.axis, input) == ROWS_MIXED)
        return MIXES;
    const struct row_layout needed = needed_layout(n, input, out);
    const struct row_layout given = layout_of(proof, source);
    if (!needed.rows)
        return given.rows ? MIXES : NULL;
    if (source->tensor.shape.dims[needed.axis] != n->out[0]->shape.dims[out.axis])
        return MIXES;
    if (given.rows)
        return given.axis == needed.axis && given.run == needed.run ? NULL : MIXES;
    return source->from_shape && rows_are_equal(&source->tensor, needed) ? NULL : BY_PLACE;
}

/* Exporters write x[:, i] as a gather along the rows, with indices that count them. Sets the layout
 * of the output if the indices are constant, and take the same from each row for that row. */
static bool gathers_own_rows(const struct proof *proof, const struct layer *layer,
                             struct row_layout *out)
{
    const struct node *n = &layer->node;
    if ((n->op != &op_gather && n->op != &op_gather_nd) || !layer_source(layer, 1)->from_shape)
        return false;
    const struct row_layout data = layout_of(proof, layer_source(layer, 0));
    const struct shape *indices = &n->in[1]->shape;
    const bool has_tuples = n->op == &op_gather_nd;
    const int64_t length = has_tuples ? indices->dims[indices->rank - 1] : 1;
    const int64_t place = data.axis - (has_tuples ? attr_int(n, "batch_dims", 0) : axis_of(n, 0));
    if (place < 0 || place >= length)
        return false;
    for (int axis = 0; axis < n->out[0]->shape.rank; axis++) {
        const int64_t size = n->out[0]->shape.dims[axis];
        if (n->op->row_axis(n, axis, 0) != ROWS_SHARED || size == 0 || size % proof->rows != 0)
            continue;
        *out = (struct row_layout){proof->rows, axis, size / proof->rows};
        if (rows_index_themselves(n->in[1], needed_layout(n, 1, *out), length, place, data.run))
            return true;
    }
    return false;
}

/* Finds where the rows of input `leader` are in output 0. Returns the obstacle, or NULL. */
static const char *follow_rule(const struct proof *proof, const struct layer *layer, int leader,
                               struct row_layout *out)
{
    const struct node *n = &layer->node;
    const struct row_layout in = layout_of(proof, layer_source(layer, leader));
    *out = in;
    if (n->op->flags & OP_VIEW)
        return row_layout_reshape(out, &n->in[0]->shape, &n->out[0]->shape) ? NULL : MIXES;
    if (!n->op->row_axis || n->epilogue.residual)
        return NO_RULE;
    for (out->axis = 0; out->axis < n->out[0]->shape.rank; out->axis++) {
        if (n->op->row_axis(n, out->axis, leader) != in.axis)
            continue;
        const char *obstacle = NULL;
        for (int i = 0; !obstacle && i < n->input_count; i++)
            obstacle = n->in[i] ? check_input(proof, layer, i, *out) : NULL;
        return obstacle;
    }
    return gathers_own_rows(proof, layer, out) ? NULL : MIXES;
}

static bool is_first_axis(const struct shape *shape, struct row_layout layout)
{
    return layout.rows && layout.axis == 0 && shape->dims[0] == layout.rows;
}

static const char *check_output(struct proof *proof, const struct layer *layer)
{
    const struct slot *source = layer_source(layer, 0);
    const struct row_layout layout = layout_of(proof, source);
    if (is_first_axis(&source->tensor.shape, layout))
        return NULL;
    if (!layout.rows)
        return NO_ROWS;
    const struct layer *mover = proof->traced[source->layer->id].mover;
    proof->layer = mover ? mover : source->layer;
    return MOVES;
}

/* Fills in the layer's entry of `traced`. Returns the obstacle to batching, or NULL. */
static const char *trace(struct proof *proof, const struct layer *layer)
{
    const struct node *n = &layer->node;
    struct traced *traced = &proof->traced[layer->id];
    if (n->op == &op_input) {
        traced->first = (struct row_layout){proof->rows, 0, 1};
        return NULL;
    }
    if (n->op == &op_output)
        return check_output(proof, layer);
    if (n->op->flags & OP_RANDOM)
        return BY_PLACE;
    const int leader = leading_input(proof, layer);
    if (leader < 0 || n->op == &op_tap)
        return NULL; /* a layer of constants alone was too large to fold */
    const char *obstacle = follow_rule(proof, layer, leader, &traced->first);
    if (obstacle)
        return obstacle;
    if (n->output_count > 1)
        traced->later = needed_layout(n, 0, traced->first);
    const struct layer *earlier = proof->traced[layer_source(layer, leader)->layer->id].mover;
    if (!is_first_axis(&n->out[0]->shape, traced->first))
        traced->mover = earlier ? earlier : layer;
    return NULL;
}

static uint64_t mix_shape(uint64_t hash, struct shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++)
        hash = hash_mix(hash, (uint64_t)shape.dims[axis]);
    return hash_mix(hash, (uint64_t)shape.rank);
}

static uint64_t mix_first_strings(uint64_t hash, const struct tensor *value,
                                  struct row_layout layout)
{
    const int64_t run = row_elements(&value->shape, layout);
    for (int64_t start = 0; start < tensor_count(value); start += run * MAX(layout.rows, 1)) {
        for (int64_t i = 0; i < run; i++) {
            const struct string text = tensor_get_string(value, start + i);
            hash = hash_mix(hash, text.length);
            for (size_t at = 0; at < text.length; at++)
                hash = hash_mix(hash, (unsigned char)text.bytes[at]);
        }
    }
    return hash;
}

/* Hashes the first row's bytes. The result does not depend on how they are split into runs. */
static uint64_t mix_first_row(uint64_t hash, const struct tensor *value, struct row_layout layout)
{
    if (value->type == DT_STRING)
        return mix_first_strings(hash, value, layout);
    if (dtype_in(value->type, TYPES_SUB_BYTE))
        layout = (struct row_layout){0}; /* a row may end inside a byte */
    const size_t run = dtype_bytes(value->type, row_elements(&value->shape, layout));
    const size_t size = tensor_bytes(value);
    uint64_t word = 0;
    size_t filled = 0;
    for (size_t start = 0; start < size; start += run * (size_t)MAX(layout.rows, 1)) {
        for (size_t done = 0; done < run;) {
            const size_t part = MIN(sizeof word - filled, run - done);
            memcpy((char *)&word + filled, (const char *)value->data + start + done, part);
            done += part;
            filled = (filled + part) % sizeof word;
            if (filled == 0)
                hash = hash_mix(hash, word);
        }
    }
    return hash_mix(hash, word);
}

/* A target shape is not hashed: it holds the row count, and the output's shape covers the rest. */
static bool is_target_shape(const struct node *n, int input)
{
    if (n->op == &op_resize)
        return input == RESIZE_SIZES &&
               attr_choice(n, "keep_aspect_ratio_policy") == POLICY_STRETCH;
    const bool reshapes =
        (n->op->flags & OP_VIEW) || n->op == &op_expand || n->op == &op_affine_grid;
    return reshapes && (n->op->value_inputs & INPUT_BIT(input));
}

/* A constant that was not folded from a shape is the same in every plan, so its values need not
 * count. The id and the name, which every copy borrows, tell which layer of the model this is. */
static void sign(struct proof *proof, const struct layer *layer)
{
    const struct node *n = &layer->node;
    uint64_t hash = hash_mix(hash_mix(proof->hash, layer->id), (uintptr_t)n->name);
    for (int i = 0; i < n->input_count; i++) {
        const struct slot *source = layer_source(layer, i);
        if (!source || !slot_is_constant(source) || is_target_shape(n, i))
            continue;
        const struct row_layout layout = needed_layout(n, i, proof->traced[layer->id].first);
        hash = mix_shape(hash, row_shape(&source->tensor.shape, layout));
        if (source->from_shape)
            hash = mix_first_row(hash, &source->tensor, layout);
    }
    for (int i = 0; i < n->output_count; i++)
        hash = mix_shape(hash, row_shape(&n->out[i]->shape, layout_of(proof, &layer->outputs[i])));
    proof->hash = hash;
}

/* Adds the next layer to the proof. False after the last, and at an obstacle. */
static bool advance(struct proof *proof)
{
    const struct layer *layer = proof->layer ? proof->layer->next : proof->graph->first;
    while (layer && layer->node.op == &op_constant)
        layer = layer->next;
    if (!layer)
        return false;
    proof->layer = layer;
    if (layer->deferred || (layer->node.op->flags & OP_SHAPED_BY_DATA))
        proof->obstacle = SHAPED_BY_DATA;
    else if (proof->rows > 1)
        proof->obstacle = trace(proof, layer);
    if (proof->obstacle)
        return false;
    sign(proof, layer);
    return true;
}

/* The size of the first axis, if all inputs agree on it; otherwise 0. */
static int64_t count_rows(const struct graph *graph)
{
    int64_t rows = 0;
    for (size_t i = 0; i < graph->input_count; i++) {
        const struct shape *shape = &graph->inputs[i]->outputs->tensor.shape;
        if (shape->rank == 0 || (i > 0 && shape->dims[0] != rows))
            return 0;
        rows = shape->dims[0];
    }
    return rows;
}

/* Free proof->traced afterwards, whatever the result. */
static bool begin(struct proof *proof, const struct graph *graph, struct error *err)
{
    *proof =
        (struct proof){graph, count_rows(graph), calloc(graph->next_id, sizeof *proof->traced)};
    return proof->traced || fail_memory(err);
}

bool graph_sign_rows(const struct graph *graph, uint64_t *signature, struct error *err)
{
    *signature = 0;
    if (graph->cuts > 0 || count_rows(graph) == 0)
        return true;
    struct proof proof;
    if (!begin(&proof, graph, err))
        return false;
    while (advance(&proof))
        continue;
    if (!proof.obstacle)
        *signature = hash_mix(proof.hash, graph->choices) | 1;
    free(proof.traced);
    return true;
}

static void blame(const struct layer *layer, const char *reason, struct text *obstacle)
{
    const struct node *n = &layer->node;
    char cut[NODE_NAME_BYTES];
    if (layer_is_edge(layer))
        text_add(obstacle, "%s \"%.200s\" %s", n->op == &op_input ? "input" : "output", n->name,
                 reason);
    else
        text_add(obstacle, "layer \"%.200s\" (%s) %s", node_name_of(n->name, cut), n->op->name,
                 reason);
}

static void compare(struct proof *joined, struct proof *alone, struct text *obstacle)
{
    const struct layer *differs = NULL;
    for (bool has_more = true; advance(joined);) {
        has_more = has_more && advance(alone);
        if (!differs && (!has_more || joined->hash != alone->hash))
            differs = joined->layer;
    }
    if (joined->obstacle)
        blame(joined->layer, joined->obstacle, obstacle);
    else if (joined->graph->choices != alone->graph->choices)
        text_add(obstacle, "the number of rows chooses the branch of an If");
    else if (differs || advance(alone))
        blame(differs ? differs : alone->layer, BY_NUMBER, obstacle);
}

bool graph_compare_rows(const struct graph *joined, const struct graph *alone,
                        struct text *obstacle, struct error *err)
{
    struct proof several = {0};
    struct proof one = {0};
    const bool ok = begin(&several, joined, err) && begin(&one, alone, err);
    if (ok)
        compare(&several, &one, obstacle);
    free(several.traced);
    free(one.traced);
    return ok;
}

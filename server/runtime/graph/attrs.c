/* Giving a layer its attributes. */

#include "ops/tensor/strings.h"
#include "runtime/graph/graph.h"

enum { MAX_ATTRS = 64 };

static const struct tensor *copy_tensor(struct arena *arena, const struct tensor *tensor)
{
    struct tensor copy = {
        .type = tensor->type,
        .shape = tensor->shape,
        .data = arena_alloc(arena, tensor_clone_bytes(tensor)),
    };
    if (!copy.data)
        return NULL;
    const size_t bytes = tensor_bytes(tensor);
    if (tensor->type == DT_STRING)
        strings_to_wire(tensor, (char *)copy.data + bytes, copy.data);
    else if (bytes > 0)
        memcpy(copy.data, tensor->data, bytes);
    return arena_copy(arena, &copy, sizeof copy);
}

static bool hold_branch(struct graph *graph, struct graph *branch)
{
    struct graph **grown =
        arena_grow(&graph->arena, graph->branches, graph->branch_count, sizeof(struct graph *));
    if (!grown)
        return false;
    grown[graph->branch_count++] = graph_ref(branch);
    graph->branches = grown;
    return true;
}

/* Copies the attribute's value into the graph, or references its branch. False without memory. */
static bool own_value(struct graph *graph, struct attr *attr)
{
    struct arena *arena = &graph->arena;
    switch (attr->kind) {
    case ATTR_STRING:
        return (attr->s = arena_string(arena, attr->s));
    case ATTR_INTS:
        return (attr->ints = arena_copy(arena, attr->ints, attr->count * sizeof *attr->ints));
    case ATTR_FLOATS:
        return (attr->floats = arena_copy(arena, attr->floats, attr->count * sizeof(float)));
    case ATTR_STRINGS:
        return (attr->strings = arena_strings(arena, attr->strings, attr->count));
    case ATTR_TENSOR:
        return (attr->tensor = copy_tensor(arena, attr->tensor));
    case ATTR_GRAPH:
        return hold_branch(graph, attr->graph);
    default:
        return true;
    }
}

bool layer_set_attr(struct graph *graph, struct layer *layer, const struct attr *attr,
                    struct error *err)
{
    struct node *n = &layer->node;
    const struct attr *existing = attr_find(n, attr->name);
    int at = existing ? (int)(existing - n->attrs) : n->attr_count;
    if (at == MAX_ATTRS)
        return fail(err, ERR_INVALID, "layer \"%s\" has more than %d attributes", n->name,
                    MAX_ATTRS);
    if (attr->kind == ATTR_TENSOR && attr->tensor->quant)
        return fail(err, ERR_UNSUPPORTED, "attribute \"%s\" of layer \"%s\" is a quantised tensor",
                    attr->name, n->name);

    /* The old list may be shared with the graph that this one is a copy of. */
    int count = MAX(n->attr_count, at + 1);
    struct attr *attrs = arena_array(&graph->arena, (size_t)count, sizeof *attrs);
    if (!attrs)
        return fail_memory(err);
    for (int i = 0; i < n->attr_count; i++)
        attrs[i] = n->attrs[i];
    attrs[at] = *attr;
    attrs[at].name = arena_string(&graph->arena, attr->name);
    if (!attrs[at].name || !own_value(graph, &attrs[at]))
        return fail_memory(err);
    n->attrs = attrs;
    n->attr_count = count;
    return true;
}

bool layer_set_int(struct graph *graph, struct layer *layer, const char *name, int64_t value,
                   struct error *err)
{
    struct attr attr = {.name = name, .kind = ATTR_INT, .i = value};
    return layer_set_attr(graph, layer, &attr, err);
}

bool layer_set_ints(struct graph *graph, struct layer *layer, const char *name,
                    const int64_t *values, size_t count, struct error *err)
{
    struct attr attr = {.name = name, .kind = ATTR_INTS, .count = count, .ints = values};
    return layer_set_attr(graph, layer, &attr, err);
}

#include "runtime/graph/taps.h"

#include <fnmatch.h>
#include <string.h>

#include "base/map.h"
#include "runtime/graph/edit.h"

enum { MAX_GLOBS = 64, MAX_GLOB_LENGTH = 512 };

const struct tap_selection all_taps = {.patterns = (const char *const[]){"*"}, .count = 1};

struct marker {
    const struct tap_selection *selection;
    struct map exact_names;
    bool matched[MAX_GLOBS];
    size_t next_id;
};

/* A name is also a pattern for itself, even if it holds brackets or a backslash. */
static bool glob_matches(const char *glob, const char *name)
{
    return strcmp(glob, name) == 0 || fnmatch(glob, name, 0) == 0;
}

static bool is_selected(struct marker *marker, const struct slot *slot)
{
    if (marker->selection->exact)
        return map_get(&marker->exact_names, slot->origin);
    bool selected = false;
    for (size_t i = 0; i < marker->selection->count; i++) {
        const char *glob = marker->selection->patterns[i];
        if (glob_matches(glob, slot->origin) || glob_matches(glob, slot->layer->node.name))
            selected = marker->matched[i] = true;
    }
    return selected;
}

static bool add_tap(struct graph *graph, struct layer *before, struct slot *slot, size_t id,
                    bool as_stored, struct error *err)
{
    const struct layer *layer = slot->layer;
    struct tap tap = {
        .id = id,
        .layer = layer->node.name,
        .op = layer->node.op->name,
        .tensor = slot->origin,
        .slot = (int)(slot - layer->outputs),
        .as_stored = as_stored,
    };
    struct layer *use = graph_place_layer(graph, before, &op_tap, slot->origin, 1, 0, err);
    if (!use)
        return false;
    layer_connect(use, 0, slot);
    use->tap = arena_copy(&graph->arena, &tap, sizeof tap);
    return use->tap || fail_memory(err);
}

static bool mark_graph(struct marker *marker, struct graph *graph, bool is_branch,
                       struct error *err);

/* Branches are shared with the graph as loaded, so the layer gets marked copies. */
static bool mark_branches(struct marker *marker, struct graph *graph, struct layer *layer,
                          struct error *err)
{
    for (int i = 0; i < layer->node.attr_count; i++) {
        struct attr attr = layer->node.attrs[i];
        if (attr.kind != ATTR_GRAPH)
            continue;
        attr.graph = graph_copy(attr.graph, err);
        bool ok = attr.graph && mark_graph(marker, attr.graph, true, err) &&
                  layer_set_attr(graph, layer, &attr, err);
        graph_unref(attr.graph);
        if (!ok)
            return false;
    }
    return true;
}

static bool mark_graph(struct marker *marker, struct graph *graph, bool is_branch,
                       struct error *err)
{
    FOR_EACH_LAYER (layer, graph) {
        if (layer->node.op == &op_constant || (is_branch && layer->node.op == &op_input))
            continue;
        if (!mark_branches(marker, graph, layer, err))
            return false;
        struct layer *after = layer->next;
        for (int i = 0; i < layer->node.output_count; i++) {
            struct slot *slot = &layer->outputs[i];
            if (!slot->origin || dtype_in(slot->tensor.type, TYPES_CONTAINER))
                continue;
            size_t id = marker->next_id++;
            if (is_selected(marker, slot) &&
                !add_tap(graph, after, slot, id, marker->selection->exact, err))
                return false;
        }
    }
    return true;
}

static bool mark_by_names(struct marker *marker, struct graph *graph, struct error *err)
{
    bool ok = true;
    for (size_t i = 0; ok && i < marker->selection->count; i++)
        ok = map_put(&marker->exact_names, marker->selection->patterns[i], marker) ||
             fail_memory(err);
    ok = ok && mark_graph(marker, graph, false, err);
    map_free(&marker->exact_names);
    return ok;
}

static bool mark_by_globs(struct marker *marker, struct graph *graph, struct error *err)
{
    const struct tap_selection *selection = marker->selection;
    if (selection->count > MAX_GLOBS)
        return fail(err, ERR_INVALID, "%zu tap patterns are above the limit of %d",
                    selection->count, MAX_GLOBS);
    for (size_t i = 0; i < selection->count; i++)
        if (strlen(selection->patterns[i]) > MAX_GLOB_LENGTH)
            return fail(err, ERR_INVALID, "a tap pattern is longer than %d bytes", MAX_GLOB_LENGTH);
    if (!mark_graph(marker, graph, false, err))
        return false;
    for (size_t i = 0; i < selection->count; i++)
        if (!marker->matched[i])
            return fail(err, ERR_INVALID, "no layer or tensor has a name that matches \"%s\"",
                        selection->patterns[i]);
    return true;
}

bool taps_mark(struct graph *graph, const struct tap_selection *selection, struct error *err)
{
    struct marker marker = {.selection = selection};
    return (selection->exact ? mark_by_names : mark_by_globs)(&marker, graph, err);
}

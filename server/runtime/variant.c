#include "runtime/variant.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/residence.h"

/* Takes over the reference to the graph. */
static struct variant *allocate(struct graph *graph, struct error *err)
{
    struct variant *variant = graph ? malloc(sizeof *variant) : NULL;
    if (variant)
        *variant = (struct variant){
            .graph = graph,
            .planning_lock = PTHREAD_MUTEX_INITIALIZER,
            .cache_lock = PTHREAD_MUTEX_INITIALIZER,
            .references = 1,
        };
    if (graph && !variant) {
        graph_unref(graph);
        (void)fail_memory(err);
    }
    return variant;
}

static bool apply_taps(struct variant *variant, const struct tap_selection *taps, struct error *err)
{
    variant->taps = *taps;
    variant->taps.patterns = arena_strings(&variant->graph->arena, taps->patterns, taps->count);
    if (!variant->taps.patterns)
        return fail_memory(err);
    return taps_mark(variant->graph, taps, err);
}

struct variant *variant_new(struct graph *loaded, const struct tap_selection *taps,
                            const struct program_options *options, struct error *err)
{
    struct variant *variant = allocate(graph_copy(loaded, err), err);
    if (!variant)
        return NULL;
    struct pass_context context = {.graph = variant->graph, .options = options, .err = err};
    if ((taps && !apply_taps(variant, taps, err)) || !passes_optimize(&context)) {
        variant_unref(variant);
        return NULL;
    }
    page_out_unused(loaded, variant->graph);
    memcpy(variant->rewrites, context.rewrites, sizeof variant->rewrites);
    return variant;
}

struct variant *variant_share(const struct variant *base, struct error *err)
{
    struct variant *variant = allocate(graph_ref(base->graph), err);
    if (variant) {
        variant->taps = base->taps;
        memcpy(variant->rewrites, base->rewrites, sizeof variant->rewrites);
    }
    return variant;
}

struct variant *variant_ref(struct variant *variant)
{
    atomic_fetch_add(&variant->references, 1);
    return variant;
}

void variant_unref(struct variant *variant)
{
    if (!variant || atomic_fetch_sub(&variant->references, 1) != 1)
        return;
    for (size_t i = 0; i < variant->segment_count; i++)
        segment_unref(variant->segments[i]);
    free(variant->segments);
    graph_unref(variant->graph);
    free(variant);
}

bool variant_has_taps(const struct variant *variant, const struct tap_selection *taps)
{
    if (variant->taps.count != taps->count || variant->taps.exact != taps->exact)
        return false;
    for (size_t i = 0; i < taps->count; i++)
        if (strcmp(variant->taps.patterns[i], taps->patterns[i]) != 0)
            return false;
    return true;
}

/* Puts a segment first, and returns what was at `place`. */
static struct segment *push_front(struct variant *variant, struct segment *segment, size_t place)
{
    struct segment *displaced = variant->segments[place];
    memmove(variant->segments + 1, variant->segments, place * sizeof(struct segment *));
    variant->segments[0] = segment;
    return displaced;
}

static struct segment *find(struct variant *variant, const struct graph *source,
                            const struct tensor *inputs)
{
    struct segment *found = NULL;
    pthread_mutex_lock(&variant->cache_lock);
    for (size_t i = 0; !found && i < variant->segment_count; i++)
        if (segment_matches(variant->segments[i], source, inputs))
            found = segment_ref(push_front(variant, variant->segments[i], i));
    pthread_mutex_unlock(&variant->cache_lock);
    return found;
}

bool variant_is_slight(struct variant *variant, const struct tensor *inputs)
{
    bool slight = false;
    pthread_mutex_lock(&variant->cache_lock);
    /* One from the older half could be evicted before it runs. */
    for (size_t i = 0; !slight && i < MIN(variant->segment_count, CACHED_SEGMENTS / 2); i++)
        slight = variant->segments[i]->is_slight &&
                 segment_matches(variant->segments[i], variant->graph, inputs);
    pthread_mutex_unlock(&variant->cache_lock);
    return slight;
}

/* Without memory, the cache stays as large as it is. */
static void reserve(struct variant *variant, size_t capacity)
{
    if (capacity <= variant->capacity)
        return;
    struct segment **larger = realloc(variant->segments, capacity * sizeof(struct segment *));
    if (larger) {
        variant->segments = larger;
        variant->capacity = capacity;
    }
}

static void remember(struct variant *variant, struct segment *segment)
{
    struct segment *evicted = NULL;
    pthread_mutex_lock(&variant->cache_lock);
    reserve(variant, CACHED_SEGMENTS + segment->source->cuts);
    if (variant->segment_count < variant->capacity)
        variant->segments[variant->segment_count++] = NULL;
    if (variant->segment_count > 0)
        evicted = push_front(variant, segment_ref(segment), variant->segment_count - 1);
    pthread_mutex_unlock(&variant->cache_lock);
    segment_unref(evicted);
}

struct segment *variant_segment(struct variant *variant, const struct planner *planner,
                                struct graph *source, const struct tensor *inputs, bool *planned,
                                struct error *err)
{
    struct segment *segment = find(variant, source, inputs);
    *planned = !segment;
    if (segment)
        return segment;
    pthread_mutex_lock(&variant->planning_lock);
    segment = find(variant, source, inputs);
    if (!segment) {
        segment = segment_new(planner, source, inputs, err);
        if (segment)
            remember(variant, segment);
    }
    pthread_mutex_unlock(&variant->planning_lock);
    return segment;
}

#include "runtime/plan/variant.h"

#include <stdlib.h>
#include <string.h>

#include "base/budget.h"
#include "base/pages.h"
#include "runtime/passes/int8/quantiser.h"
#include "runtime/passes/precision/layer_precision.h"
#include "runtime/weights/page_out.h"

/* This many cached segments, plus one for each cut, are not charged to the memory budget. */
enum { UNCOUNTED_SEGMENTS = 4 };

/* Returns the bytes released from the budget. */
static size_t drop_cached(struct cached_segment cached)
{
    segment_unref(cached.segment);
    budget_unkeep(cached.kept_bytes);
    budget_release(cached.kept_bytes);
    return cached.kept_bytes;
}

/* Removes the least recently used segment that is charged to the budget, if there is one. */
static struct cached_segment take_oldest_counted(struct segment_cache *cache)
{
    for (size_t i = cache->count; i-- > 0;) {
        const struct cached_segment oldest = cache->entries[i];
        if (oldest.kept_bytes == 0)
            continue;
        memmove(cache->entries + i, cache->entries + i + 1, (--cache->count - i) * sizeof oldest);
        return oldest;
    }
    return (struct cached_segment){0};
}

static void count_cache(struct holders *holders, struct census *census)
{
    struct variant *variant = CONTAINER_OF(holders, struct variant, holders);
    struct stake stake = {.is_idle = true};
    pthread_mutex_lock(&variant->cache_lock);
    for (size_t which = 0; which < COUNT_OF(variant->caches); which++)
        for (size_t i = 0; i < variant->caches[which].count; i++)
            stake.bytes += variant->caches[which].entries[i].kept_bytes;
    pthread_mutex_unlock(&variant->cache_lock);
    census_add(census, variant, stake);
}

static size_t shrink_cache(struct holders *holders, const void *holder)
{
    (void)holder;
    struct variant *variant = CONTAINER_OF(holders, struct variant, holders);
    struct cached_segment oldest = {0};
    pthread_mutex_lock(&variant->cache_lock);
    for (size_t which = COUNT_OF(variant->caches); !oldest.segment && which-- > 0;)
        oldest = take_oldest_counted(&variant->caches[which]);
    pthread_mutex_unlock(&variant->cache_lock);
    return drop_cached(oldest);
}

/* Takes over the reference to the graph. */
static struct variant *allocate(struct graph *graph, struct error *err)
{
    if (!graph)
        return NULL;
    struct variant *variant = malloc(sizeof *variant);
    if (!variant) {
        graph_unref(graph);
        return fail_null_memory(err);
    }
    *variant = (struct variant){
        .optimised = graph,
        .cache_lock = PTHREAD_MUTEX_INITIALIZER,
        .holders = {count_cache, shrink_cache},
        .references = 1,
    };
    eviction_add_holders(&variant->holders);
    return variant;
}

static bool apply_taps(struct variant *variant, const struct tap_selection *taps, struct error *err)
{
    variant->taps = *taps;
    variant->taps.patterns = arena_strings(&variant->optimised->arena, taps->patterns, taps->count);
    if (!variant->taps.patterns)
        return fail_memory(err);
    return taps_mark(variant->optimised, taps, err);
}

static bool optimise(struct variant *variant, struct pass_context context)
{
    context.graph = variant->optimised;
    if (!passes_optimize(&context))
        return false;
    page_out_unused(variant->optimised->parent, variant->optimised);
    memcpy(variant->rewrites, context.rewrites, sizeof variant->rewrites);
    return true;
}

/* Sets variant->graph. `base` may be NULL. */
static bool quantise(struct variant *variant, const struct variant *base,
                     struct pass_context context)
{
    if (!precision_has_int8(context.options->precision)) {
        variant->graph = graph_ref(variant->optimised);
        return true;
    }
    context.graph = variant->graph = graph_copy(variant->optimised, context.err);
    if (!variant->graph ||
        !graph_quantise(&context, &variant->int8_weights, base ? &base->int8_weights : NULL))
        return false;
    page_out_unused(variant->optimised, variant->graph);
    memcpy(variant->int8_rewrites, context.rewrites, sizeof variant->int8_rewrites);
    return true;
}

/* Runs the passes that `base` has not, and frees the variant if they fail. */
static struct variant *run_stages(struct variant *variant, const struct variant *base,
                                  const struct program_options *options, struct error *err)
{
    struct map kept = {0};
    const struct pass_context context = {.options = options, .keep_fp32 = &kept, .err = err};
    pages_begin_dropping();
    const bool ok = index_kept_layers(&kept, options, err) &&
                    (base || optimise(variant, context)) && quantise(variant, base, context);
    pages_end_dropping();
    map_free(&kept);
    if (ok)
        return variant;
    variant_unref(variant);
    return NULL;
}

struct variant *variant_new(struct graph *loaded, const struct tap_selection *taps,
                            const struct program_options *options, struct error *err)
{
    struct variant *variant = allocate(graph_copy(loaded, err), err);
    if (!variant)
        return NULL;
    if (taps && !apply_taps(variant, taps, err)) {
        variant_unref(variant);
        return NULL;
    }
    return run_stages(variant, NULL, options, err);
}

struct variant *variant_derive(const struct variant *base, const struct program_options *options,
                               struct error *err)
{
    struct variant *variant = allocate(graph_ref(base->optimised), err);
    if (!variant)
        return NULL;
    variant->taps = base->taps;
    memcpy(variant->rewrites, base->rewrites, sizeof variant->rewrites);
    return run_stages(variant, base, options, err);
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
    eviction_remove_holders(&variant->holders);
    for (size_t which = 0; which < COUNT_OF(variant->caches); which++) {
        for (size_t i = 0; i < variant->caches[which].count; i++)
            drop_cached(variant->caches[which].entries[i]);
        free(variant->caches[which].entries);
    }
    int8_weights_free(&variant->int8_weights);
    graph_unref(variant->graph);
    graph_unref(variant->optimised);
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

/* Puts `entry` at the front of the cache, and returns the entry that was at index `place`. */
static struct cached_segment push_front(struct segment_cache *cache, struct cached_segment entry,
                                        size_t place)
{
    struct cached_segment displaced = cache->entries[place];
    memmove(cache->entries + 1, cache->entries, place * sizeof entry);
    cache->entries[0] = entry;
    return displaced;
}

/* Called with the lock. Returns a reference, or NULL. */
static struct segment *find(struct segment_cache *cache, const struct graph *source,
                            const struct tensor *inputs)
{
    for (size_t i = 0; i < cache->count; i++)
        if (segment_matches(cache->entries[i].segment, source, inputs))
            return segment_ref(push_front(cache, cache->entries[i], i).segment);
    return NULL;
}

bool variant_runs_inline(struct variant *variant, const struct tensor *inputs)
{
    const struct segment_cache *cache = variant->caches;
    bool runs_inline = false;
    pthread_mutex_lock(&variant->cache_lock);
    /* One from the older half could be evicted before it runs. */
    for (size_t i = 0; !runs_inline && i < MIN(cache->count, CACHED_SEGMENTS / 2); i++)
        runs_inline = cache->entries[i].segment->runs_inline &&
                      segment_matches(cache->entries[i].segment, variant->graph, inputs);
    pthread_mutex_unlock(&variant->cache_lock);
    return runs_inline;
}

/* Without memory, the cache stays as large as it is. */
static void reserve(struct segment_cache *cache, size_t capacity)
{
    if (capacity <= cache->capacity)
        return;
    struct cached_segment *larger = reallocarray(cache->entries, capacity, sizeof *larger);
    if (larger) {
        cache->entries = larger;
        cache->capacity = capacity;
    }
}

/* The bytes of a graph's layers and of the constants folded for its shapes. Accepts NULL. */
static size_t own_bytes(const struct graph *graph)
{
    if (!graph)
        return 0;
    size_t bytes = arena_size(&graph->arena);
    FOR_EACH_LAYER (layer, graph)
        if (layer->node.op == &op_constant && layer->outputs->from_shape)
            bytes += tensor_clone_bytes(&layer->outputs->tensor);
    return bytes;
}

/* Called with the lock. Returns the entry that it displaces, or an empty one. */
static struct cached_segment remember(struct segment_cache *cache, struct segment *segment)
{
    const size_t cuts = segment->source->cuts;
    reserve(cache, CACHED_SEGMENTS + cuts);
    if (cache->capacity == 0)
        return (struct cached_segment){0};
    size_t uncounted = 0, oldest_uncounted = 0;
    for (size_t i = 0; i < cache->count; i++) {
        if (cache->entries[i].kept_bytes == 0) {
            uncounted++;
            oldest_uncounted = i;
        }
    }
    struct cached_segment entry = {segment_ref(segment)};
    if (uncounted >= UNCOUNTED_SEGMENTS + cuts) {
        entry.kept_bytes = own_bytes(segment->graph) + own_bytes(segment->rest);
        budget_add(entry.kept_bytes);
        if (!budget_keep(entry.kept_bytes)) {
            budget_release(entry.kept_bytes);
            return push_front(cache, (struct cached_segment){segment}, oldest_uncounted);
        }
    }
    if (cache->count < cache->capacity)
        cache->entries[cache->count++] = (struct cached_segment){0};
    return push_front(cache, entry, cache->count - 1);
}

struct segment *variant_segment(struct variant *variant, const struct planner *planner,
                                struct graph *source, const struct tensor *inputs, bool *planned,
                                struct error *err)
{
    struct segment_cache *cache = &variant->caches[source->is_body];
    pthread_mutex_lock(&variant->cache_lock);
    struct segment *found = find(cache, source, inputs);
    pthread_mutex_unlock(&variant->cache_lock);
    *planned = !found;
    if (found)
        return found;
    struct segment *made = segment_new(planner, source, inputs, err);
    if (!made)
        return NULL;

    pthread_mutex_lock(&variant->cache_lock);
    found = find(cache, source, inputs);
    /* If another request cached the same plan first, discard ours. */
    const struct cached_segment surplus =
        found ? (struct cached_segment){made} : remember(cache, made);
    pthread_mutex_unlock(&variant->cache_lock);
    drop_cached(surplus);
    return found ? found : made;
}

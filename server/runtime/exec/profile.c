#include "runtime/exec/profile.h"

#include "base/clock.h"

struct timed_job {
    struct profile *profile;
    tile_fn *run;
    const void *context;
};

int64_t profile_now(const struct profile *profile)
{
    return clock_now() - atomic_load_explicit(&profile->paused_ns, memory_order_relaxed);
}

/* The span that only the calling thread writes, or NULL if there are too many threads. */
static struct profile_span *own_span(struct profile *profile, void *scratch)
{
    for (int thread = 0; thread < PROFILE_THREADS; thread++) {
        void *holder = NULL;
        if (atomic_compare_exchange_strong(&profile->threads[thread], &holder, scratch) ||
            holder == scratch)
            return &profile->spans[thread];
    }
    return NULL;
}

static void run_timed_tile(const void *context, size_t tile, void *scratch)
{
    const struct timed_job *job = context;
    struct profile_span *span = own_span(job->profile, scratch);
    if (span && !span->start)
        span->start = profile_now(job->profile);
    job->run(job->context, tile, scratch);
    if (span)
        span->end = MAX(span->start, profile_now(job->profile));
}

static void spread_timed(struct team *team, size_t tiles, tile_fn *run, const void *context)
{
    struct profile *profile = CONTAINER_OF(team, struct profile, team);
    profile->real_team->is_brief = team->is_brief;
    team_run(profile->real_team, tiles, run_timed_tile, &(struct timed_job){profile, run, context});
}

struct team *profile_begin(struct profile *profile, struct team *team)
{
    profile->start = profile_now(profile);
    profile->real_team = team;
    profile->team =
        (struct team){.spread = team->spread ? spread_timed : NULL, .scratch = team->scratch};
    atomic_store(&profile->threads[0], team->scratch);
    return &profile->team;
}

bool profile_add_segment(struct profile *profile, struct segment *segment, struct error *err)
{
    struct segment **grown = arena_grow(&profile->arena, profile->segments, profile->segment_count,
                                        sizeof(struct segment *));
    if (!grown)
        return fail_memory(err);
    grown[profile->segment_count++] = segment_ref(segment);
    profile->segments = grown;
    return true;
}

static bool collect_helpers(struct profile *profile, struct profile_entry *entry)
{
    struct profile_span *helpers = NULL;
    for (int thread = 1; thread < PROFILE_THREADS && atomic_load(&profile->threads[thread]);
         thread++) {
        struct profile_span *span = &profile->spans[thread];
        if (!span->start)
            continue;
        helpers = arena_grow(&profile->arena, helpers, entry->helper_count, sizeof *helpers);
        if (!helpers)
            return false;
        helpers[entry->helper_count++] = (struct profile_span){thread, span->start, span->end};
        span->start = 0;
    }
    entry->helpers = helpers;
    return true;
}

bool profile_add_step(struct profile *profile, const struct layer *layer, int64_t start,
                      struct error *err)
{
    struct profile_entry entry = {.layer = layer, .start = start, .end = profile_now(profile)};
    struct profile_entry *grown =
        arena_grow(&profile->arena, profile->entries, profile->entry_count, sizeof entry);
    if (!grown || !collect_helpers(profile, &entry))
        return fail_memory(err);
    grown[profile->entry_count++] = entry;
    profile->entries = grown;
    return true;
}

bool profile_walk_on(struct profile_walk *walk)
{
    if (walk->entry == walk->profile->entry_count)
        return false;
    const struct layer *ran = walk->profile->entries[walk->entry].layer;
    walk->layer = ran->parts ? ran->parts[walk->part++] : ran;
    if (!ran->parts || !ran->parts[walk->part]) {
        walk->entry++;
        walk->part = 0;
    }
    return true;
}

void profile_free(struct profile *profile)
{
    for (size_t i = 0; i < profile->segment_count; i++)
        segment_unref(profile->segments[i]);
    arena_free(&profile->arena);
}

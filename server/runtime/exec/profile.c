#include "runtime/exec/profile.h"

#include "base/clock.h"

/* A body whose shapes keep changing has new segments in each iteration. */
enum { MOST_BODY_SEGMENTS = 64 };
#define NO_ENTRY SIZE_MAX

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

static bool append(struct profile *profile, struct profile_entry **entries, size_t *count,
                   struct profile_entry entry, struct error *err)
{
    struct profile_entry *grown = arena_grow(&profile->arena, *entries, *count, sizeof entry);
    if (!grown)
        return fail_memory(err);
    grown[(*count)++] = entry;
    *entries = grown;
    return true;
}

struct profile_mark profile_mark(const struct profile *profile)
{
    return (struct profile_mark){profile_now(profile), profile->repeated_ns + profile->planning_ns};
}

/* The time since the mark, less what a loop has spent on its body's steps and on planning. */
static int64_t own_time(const struct profile *profile, struct profile_mark start)
{
    const struct profile_mark end = profile_mark(profile);
    return MAX(end.time - start.time - (end.accounted_ns - start.accounted_ns), 0);
}

bool profile_add_step(struct profile *profile, const struct layer *layer, struct profile_mark start,
                      struct error *err)
{
    const int64_t ns = own_time(profile, start);
    int64_t time = start.time;
    for (size_t i = 0; i < profile->repeated_count; i++) {
        struct profile_entry inner = profile->repeated[i];
        inner.start = time;
        inner.end = time += inner.end;
        if (inner.runs > 0 &&
            !append(profile, &profile->entries, &profile->entry_count, inner, err))
            return false;
    }
    profile->repeated = NULL;
    profile->repeated_count = profile->body_count = 0;
    struct profile_entry entry = {layer, time, time + ns, .runs = 1};
    return (collect_helpers(profile, &entry) || fail_memory(err)) &&
           append(profile, &profile->entries, &profile->entry_count, entry, err);
}

bool profile_add_body(struct profile *profile, struct segment *segment, size_t *first_entry,
                      struct error *err)
{
    *first_entry = 0;
    for (size_t i = profile->segment_count - profile->body_count; i < profile->segment_count; i++) {
        if (profile->segments[i] == segment)
            return true;
        *first_entry += profile->segments[i]->step_count;
    }
    if (profile->body_count == MOST_BODY_SEGMENTS) {
        *first_entry = NO_ENTRY;
        return true;
    }
    if (!profile_add_segment(profile, segment, err))
        return false;
    profile->body_count++;
    for (size_t i = 0; i < segment->step_count; i++)
        if (!append(profile, &profile->repeated, &profile->repeated_count,
                    (struct profile_entry){segment->steps[i].layer}, err))
            return false;
    return true;
}

void profile_add_repeat(struct profile *profile, size_t first_entry, size_t step,
                        struct profile_mark start)
{
    const int64_t ns = own_time(profile, start);
    for (int thread = 1; thread < PROFILE_THREADS && atomic_load(&profile->threads[thread]);
         thread++)
        profile->spans[thread].start = 0;
    if (first_entry == NO_ENTRY)
        return;
    profile->repeated[first_entry + step].end += ns;
    profile->repeated[first_entry + step].runs++;
    profile->repeated_ns += ns;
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

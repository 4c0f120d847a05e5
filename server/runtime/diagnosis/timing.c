#include "runtime/diagnosis/timing.h"

#include <stdlib.h>

#include "base/clock.h"

/* At least LEAST_TURNS, unless they take longer than LONGEST_NS; then more until ENOUGH_NS. The
 * first run of a turn refills the caches that the other programs emptied. */
enum { LEAST_TURNS = 4, MOST_TURNS = 20, RUNS_IN_A_TURN = 2 };
enum { ENOUGH_NS = 300 * 1000 * 1000, LONGEST_NS = 2000 * 1000 * 1000 };

enum { MOST_OWNERS = 8 };

static bool note_run(struct timing *timing, const struct profile *run)
{
    const size_t count = timing->plan.entry_count;
    const bool is_first = !timing->least_ns;
    if (is_first)
        timing->least_ns = calloc(count + 1, sizeof *timing->least_ns);
    if (!timing->least_ns)
        return false;
    if (run->entry_count != count) /* a model with random layers may take another branch */
        return true;
    timing->total_ns = 0;
    for (size_t i = 0; i < count; i++) {
        const int64_t ns = run->entries[i].end - run->entries[i].start;
        timing->least_ns[i] = is_first ? ns : MIN(timing->least_ns[i], ns);
        timing->total_ns += timing->least_ns[i];
    }
    return true;
}

static bool run_once(const struct trial_context *context, const struct tensor *inputs,
                     struct timing *timing, struct error *err)
{
    struct profile later = {0};
    struct outcome outcome;
    const struct execution execution = {inputs,
                                        .profile = timing->least_ns ? &later : &timing->plan};
    const bool ok = trial_run(context, timing->program, execution, &outcome, err) &&
                    (note_run(timing, execution.profile) || fail_memory(err));
    outcome_free(&outcome);
    profile_free(&later);
    return ok;
}

bool time_programs(const struct trial_context *context, const struct tensor *inputs,
                   struct timing *timings, size_t count, struct error *err)
{
    const int64_t start = clock_now();
    for (int turn = 0; turn < MOST_TURNS; turn++) {
        if (turn > 0 && clock_now() - start > (turn < LEAST_TURNS ? LONGEST_NS : ENOUGH_NS))
            break;
        for (size_t i = 0; i < count; i++)
            for (int run = 0; timings[i].program && run < RUNS_IN_A_TURN; run++)
                if (!run_once(context, inputs, &timings[i], err))
                    return false;
    }
    return true;
}

void timing_free(struct timing *timing)
{
    profile_free(&timing->plan);
    free(timing->least_ns);
}

struct owners {
    struct choice *choices[MOST_OWNERS];
    size_t count;
};

static void add_owner(struct owners *owners, struct choice *choice)
{
    for (size_t i = 0; choice && i < owners->count; i++)
        if (owners->choices[i] == choice)
            return;
    if (choice && owners->count < MOST_OWNERS)
        owners->choices[owners->count++] = choice;
}

static struct owners owners_of(const struct layer *layer, const struct mixture *mixture)
{
    struct owners owners = {0};
    add_owner(&owners, mixture_find(mixture, layer->node.name));
    for (const struct name_list *fused = layer->replaced; fused; fused = fused->next)
        add_owner(&owners, mixture_find(mixture, fused->name));
    return owners;
}

void timing_share_out(const struct timing *timing, const struct mixture *mixture, int column)
{
    struct choice *last = NULL;
    double waiting = 0;
    for (size_t i = 0; i < timing->plan.entry_count; i++) {
        const struct layer *layer = timing->plan.entries[i].layer;
        const struct owners owners = owners_of(layer, mixture);
        const double ns = (double)timing->least_ns[i];
        if (owners.count == 0) {
            *(last && !layer->inserted ? &last->ns[column] : &waiting) += ns;
            continue;
        }
        for (size_t owner = 0; owner < owners.count; owner++)
            owners.choices[owner]->ns[column] += (ns + waiting) / (double)owners.count;
        last = owners.choices[0];
        waiting = 0;
    }
}

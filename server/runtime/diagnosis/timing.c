#include "runtime/diagnosis/timing.h"

#include <stdlib.h>

#include "base/clock.h"

/* At least LEAST_RUNS, unless they take longer than LONGEST_NS; then more until ENOUGH_NS. */
enum {
    LEAST_RUNS = 5,
    MOST_RUNS = 40,
    ENOUGH_NS = 100 * 1000 * 1000,
    LONGEST_NS = 2000 * 1000 * 1000
};

enum { MOST_OWNERS = 8 };

static bool run_profiled(const struct trial_context *context, struct program *program,
                         const struct tensor *inputs, struct profile *profile, struct error *err)
{
    struct outcome outcome;
    const struct execution execution = {.inputs = inputs, .profile = profile};
    const bool ok = trial_run(context, program, execution, &outcome, err);
    outcome_free(&outcome);
    return ok;
}

static bool run_again(const struct trial_context *context, struct program *program,
                      const struct tensor *inputs, struct timing *timing, struct error *err)
{
    struct profile again = {0};
    const bool ok = run_profiled(context, program, inputs, &again, err);
    /* A model with random layers may take another branch. */
    for (size_t i = 0; ok && again.entry_count == timing->plan.entry_count && i < again.entry_count;
         i++)
        timing->least_ns[i] =
            MIN(timing->least_ns[i], again.entries[i].end - again.entries[i].start);
    profile_free(&again);
    return ok;
}

bool time_program(const struct trial_context *context, struct program *program,
                  const struct tensor *inputs, struct timing *timing, struct error *err)
{
    const struct profile *plan = &timing->plan;
    const int64_t start = clock_now();
    if (!run_profiled(context, program, inputs, &timing->plan, err))
        return false;
    timing->least_ns = calloc(plan->entry_count + 1, sizeof *timing->least_ns);
    if (!timing->least_ns)
        return fail_memory(err);
    for (size_t i = 0; i < plan->entry_count; i++)
        timing->least_ns[i] = plan->entries[i].end - plan->entries[i].start;
    for (int runs = 1; runs < MOST_RUNS; runs++) {
        if (clock_now() - start > (runs < LEAST_RUNS ? LONGEST_NS : ENOUGH_NS))
            break;
        if (!run_again(context, program, inputs, timing, err))
            return false;
    }
    for (size_t i = 0; i < plan->entry_count; i++)
        timing->total_ns += timing->least_ns[i];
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

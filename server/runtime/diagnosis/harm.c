#include "runtime/diagnosis/harm.h"

#include <math.h>
#include <stdlib.h>

enum { FIRST_GROUPS = 96, MOST_GROUPS = 128 };

/* Layers that follow one another, and are measured as one. */
struct group {
    struct choice *const *choices;
    size_t count;
    double harm;
};

struct prober {
    const struct harm_probe *probe;
    double background; /* the noise with no layer changed */
    size_t trials, most_trials;
};

static bool measure_noise(struct prober *prober, double *noise, struct error *err)
{
    const struct harm_probe *probe = prober->probe;
    struct program *program = mixture_program(probe->mixture, probe->base, err);
    const bool ok = program && judge_noise(probe->judge, program, probe->most_samples, noise, err);
    program_free(program);
    prober->trials++;
    return ok && progress_report(probe->progress, STAGE_RANKING, prober->trials,
                                 prober->most_trials, err);
}

static bool measure_group(struct prober *prober, struct group *group, struct error *err)
{
    const bool isolates = prober->probe->isolates;
    double noise;
    choices_set_narrow(group->choices, group->count, isolates);
    const bool ok = measure_noise(prober, &noise, err);
    choices_set_narrow(group->choices, group->count, !isolates);
    if (!ok)
        return false;
    /* fmax also makes 0 of the difference between two infinities. */
    group->harm = fmax(isolates ? noise - prober->background : prober->background - noise, 0);
    for (size_t i = 0; i < group->count; i++) {
        group->choices[i]->harm = group->harm / (double)group->count;
        group->choices[i]->harm_is_own = group->count == 1;
    }
    return true;
}

static struct group *worst_to_split(struct group *groups, size_t count)
{
    struct group *worst = NULL;
    for (struct group *group = groups; group < groups + count; group++)
        if (group->count > 1 && (!worst || group->harm > worst->harm))
            worst = group;
    return worst;
}

static bool measure_groups(const struct harm_probe *probe, struct choice *const *choices,
                           size_t count, struct error *err)
{
    struct group groups[MOST_GROUPS];
    size_t made = count <= MOST_GROUPS ? count : FIRST_GROUPS;
    const size_t most = MIN(count, MOST_GROUPS);
    struct prober prober = {probe, .most_trials = 1 + made + 2 * (most - made)};
    if (!measure_noise(&prober, &prober.background, err))
        return false;
    for (size_t i = 0; i < made; i++) {
        const size_t first = i * count / made;
        groups[i] = (struct group){choices + first, (i + 1) * count / made - first};
        if (!measure_group(&prober, &groups[i], err))
            return false;
    }
    for (; made < most; made++) {
        struct group *worst = worst_to_split(groups, made);
        const size_t half = worst->count / 2;
        groups[made] = (struct group){worst->choices + half, worst->count - half};
        worst->count = half;
        if (!measure_group(&prober, worst, err) || !measure_group(&prober, &groups[made], err))
            return false;
    }
    return true;
}

bool measure_harm(const struct harm_probe *probe, struct choice *const *choices, size_t count,
                  struct error *err)
{
    const struct mixture *mixture = probe->mixture;
    bool *was_narrow = calloc(mixture->count + 1, sizeof *was_narrow);
    if (!was_narrow)
        return fail_memory(err);
    for (size_t i = 0; i < mixture->count; i++)
        was_narrow[i] = mixture->choices[i]->is_narrow;
    choices_set_narrow(mixture->choices, mixture->count, !probe->isolates);
    const bool ok = measure_groups(probe, choices, count, err);
    for (size_t i = 0; i < mixture->count; i++)
        mixture->choices[i]->is_narrow = was_narrow[i];
    free(was_narrow);
    return ok;
}

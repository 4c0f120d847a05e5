#include "runtime/diagnosis/judge.h"

#include <math.h>
#include <stdlib.h>

#include "runtime/diagnosis/difference.h"

bool judge_expect(struct judge *judge, struct program *program, size_t sample,
                  struct profile *profile, struct error *err)
{
    if (!judge->expected)
        judge->expected = calloc(judge->samples.count, sizeof *judge->expected);
    if (!judge->expected)
        return fail_memory(err);
    const struct execution execution = {.inputs = judge->samples.inputs[sample],
                                        .profile = profile};
    return trial_run(judge->context, program, execution, &judge->expected[sample], err) ||
           wrap(err, "sample %zu", sample + 1);
}

bool judge_expect_all(struct judge *judge, struct program *program, struct error *err)
{
    for (size_t i = 0; i < judge->samples.count; i++)
        if (!judge_expect(judge, program, i, NULL, err))
            return false;
    return true;
}

/* Raises the score's error to that of one sample, and adds to its noise. */
static bool add_sample(const struct judge *judge, struct program *program, size_t sample,
                       struct score *score, struct error *err)
{
    struct outcome outcome;
    const struct execution execution = {.inputs = judge->samples.inputs[sample]};
    const bool ran = trial_run(judge->context, program, execution, &outcome, err);
    for (size_t i = 0; ran && i < outcome.count; i++) {
        const struct tensor *expected = &judge->expected[sample].outputs[i];
        if (expected->type == DT_NONE)
            continue;
        const struct distance distance = distance_between(&outcome.outputs[i], expected);
        const double noise = isinf(distance.max_error) ? INFINITY : pow(10, -distance.snr_db / 10);
        score->error = fmax(score->error, distance.relative_error);
        score->noise += noise / (double)outcome.count;
    }
    outcome_free(&outcome);
    /* The sample ran in fp32, so it is rounding that has made, say, an index invalid. */
    if (!ran && err->code == ERR_INVALID)
        *score = (struct score){INFINITY, INFINITY};
    return ran || err->code == ERR_INVALID;
}

bool judge_score(struct judge *judge, struct program *program, double limit, struct score *score,
                 struct error *err)
{
    const size_t count = judge->samples.count, first = judge->hardest;
    *score = (struct score){0};
    for (size_t i = 0; i < count && score->error <= limit; i++) {
        const double before = score->error;
        if (!add_sample(judge, program, (first + i) % count, score, err))
            return false;
        if (score->error > before)
            judge->hardest = (first + i) % count;
    }
    score->noise /= (double)count;
    return true;
}

bool judge_noise(const struct judge *judge, struct program *program, size_t most, double *noise,
                 struct error *err)
{
    const size_t count = MIN(most, judge->samples.count);
    struct score score = {0};
    for (size_t i = 0; i < count; i++)
        if (!add_sample(judge, program, i * judge->samples.count / count, &score, err))
            return false;
    *noise = score.noise / (double)count;
    return true;
}

void judge_free(struct judge *judge)
{
    for (size_t i = 0; judge->expected && i < judge->samples.count; i++)
        outcome_free(&judge->expected[i]);
    free(judge->expected);
    judge->expected = NULL;
}

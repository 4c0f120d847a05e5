#include "runtime/exec/sharing.h"

#include <stdlib.h>

bool sharing_is_trial(const struct sharing *sharing)
{
    return sharing->runs < 2 * SHARING_TRIALS;
}

bool sharing_takes_help(const struct sharing *sharing)
{
    return sharing_is_trial(sharing) ? sharing->runs < SHARING_TRIALS : !sharing->is_faster_alone;
}

static int compare_times(const void *a, const void *b)
{
    const int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

static int64_t median(int64_t times[SHARING_TRIALS])
{
    qsort(times, SHARING_TRIALS, sizeof *times, compare_times);
    return times[SHARING_TRIALS / 2];
}

void sharing_record(struct sharing *sharing, int64_t ns)
{
    if (sharing_is_trial(sharing))
        sharing->trial_ns[sharing->runs] = ns;
    sharing->runs = (sharing->runs + 1) % SHARING_PERIOD;
    if (sharing->runs != 2 * SHARING_TRIALS)
        return;
    /* A near tie goes to help, since no helper may have been awake for the trials. */
    const int64_t helped = median(sharing->trial_ns);
    const int64_t alone = median(sharing->trial_ns + SHARING_TRIALS);
    sharing->is_faster_alone = alone + alone / 16 < helped;
}

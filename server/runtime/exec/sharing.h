/* Whether a brief plan should take help. Passing tiles and tensors between cores can cost more than
 * it saves, depending on which cores they are and what else runs there. So now and then a few runs
 * are timed each way, and those that follow go the faster way. The results are the same. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Of each SHARING_PERIOD runs, the first SHARING_TRIALS take help and as many after them do not. */
enum { SHARING_TRIALS = 7, SHARING_PERIOD = 512 };

/* Starts as zeros. Its fields are private. */
struct sharing {
    unsigned runs; /* in this period */
    bool is_faster_alone;
    int64_t trial_ns[2 * SHARING_TRIALS];
};

/* About the next run. */
bool sharing_takes_help(const struct sharing *sharing);
bool sharing_is_trial(const struct sharing *sharing);

/* Counts a run. Its time matters only if it was a trial. */
void sharing_record(struct sharing *sharing, int64_t ns);

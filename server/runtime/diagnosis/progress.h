/* How far the work on a precision has come. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* Numbered as in inferd.v1.OptimizeProgress. */
enum search_stage { STAGE_SEARCHING, STAGE_CALIBRATING, STAGE_TIMING, STAGE_RANKING };

struct progress {
    enum search_stage stage;
    size_t stage_done, stage_total; /* samples, variants or trials; 0 while searching */
    size_t total, settled, kept;    /* layers */
    size_t trials;
    /* Called after each piece of work. Failing stops the search. */
    bool (*report)(struct progress *progress, struct error *err);
};

/* Accepts NULL. */
static inline bool progress_report(struct progress *progress, enum search_stage stage, size_t done,
                                   size_t total, struct error *err)
{
    if (!progress)
        return true;
    progress->stage = stage;
    progress->stage_done = done;
    progress->stage_total = total;
    return progress->report(progress, err);
}

/* How a workload shares its tiles with idle workers. */
#pragma once

#include <stddef.h>

#include "base/checkpoint.h"

/* Each thread has this much scratch for the tile that it is running, aligned to a cache line. */
enum { TILE_SCRATCH_BYTES = 4 << 20 };

/* Tiles run in any order and on any thread, and must not write to the same bytes. The checkpoint
 * is polled after each, so only a tile that may take over a few milliseconds polls by itself. */
typedef void tile_fn(const void *context, size_t tile, void *scratch);

struct team {
    /* Returns when all tiles have run. Not to be called from a tile. */
    void (*spread)(struct team *team, size_t tiles, tile_fn *run, const void *context);
    void *scratch; /* the calling thread's */
    bool is_brief; /* the run would end before a helper woke, so only those that are awake help */
};

/* Waking a helper costs some microseconds, so small work should be one tile. */
static inline void team_run(struct team *team, size_t tiles, tile_fn *run, const void *context)
{
    if (tiles > 1 && team->spread) {
        team->spread(team, tiles, run, context);
        return;
    }
    for (size_t tile = 0; tile < tiles; tile++) {
        run(context, tile, team->scratch);
        checkpoint_poll(tiles > 1 ? UNKNOWN_WORK : 1);
    }
}

#include "ops/reduce/lanes.h"

struct lanes_job {
    struct around in;
    int64_t slabs, groups; /* in a group, and in a slab */
    lane_group_fn *run;
    const void *context;
};

static void run_group(const void *context, int64_t item, void *scratch)
{
    (void)scratch;
    const struct lanes_job *job = context;
    const int64_t slab = item / job->groups * job->slabs;
    const int64_t lane = item % job->groups * NUMBER_BLOCK;
    job->run(job->context,
             &(struct lane_group){job->in, slab, MIN(job->slabs, job->in.outer - slab), lane,
                                  MIN(NUMBER_BLOCK, job->in.inner - lane)});
}

void lanes_run(struct team *team, struct around in, lane_group_fn *narrow, lane_group_fn *wide,
               const void *context)
{
    const bool is_wide = in.inner >= WIDE_SLAB;
    const struct lanes_job job = {in, is_wide ? 1 : MAX(NUMBER_BLOCK / (in.size * in.inner), 1),
                                  (int64_t)divide_up(in.inner, NUMBER_BLOCK),
                                  is_wide ? wide : narrow, context};
    const int64_t elements = job.slabs * in.size * MIN(in.inner, NUMBER_BLOCK);
    spread_items(team, (int64_t)divide_up(in.outer, job.slabs) * job.groups, 2 * (double)elements,
                 run_group, &job);
}

#include "ops/reduce/totals.h"

#include "ops/vectorised.h"

enum { PART_ELEMENTS = 1 << 14 };

/* A slab is one index of the axes before the first reduced one. */
struct totals_job {
    struct broadcast walk;
    int64_t slabs, slab_elements, slab_totals, part_slabs;
    totals_fn *run;
    const void *context;
};

static void run_part(const void *context, size_t tile, void *scratch)
{
    (void)scratch;
    const struct totals_job *job = context;
    const int64_t first = (int64_t)tile * job->part_slabs;
    const int64_t slabs = MIN(job->part_slabs, job->slabs - first);
    job->run(job->context,
             &(struct totals_part){job->walk, first * job->slab_elements,
                                   (first + slabs) * job->slab_elements, first * job->slab_totals,
                                   slabs * job->slab_totals});
}

void totals_run(struct team *team, const struct shape *shape, const struct shape *kept,
                totals_fn *run, const void *context)
{
    int axis = 0;
    while (axis < shape->rank && kept->dims[axis] == shape->dims[axis])
        axis++;
    struct totals_job job = {
        .slabs = shape_span(shape, 0, axis),
        .slab_elements = shape_span(shape, axis, shape->rank),
        .slab_totals = shape_span(kept, axis, kept->rank),
        .run = run,
        .context = context,
    };
    if (job.slab_elements > 0)
        job.walk = broadcast_make(shape, &kept, 1);
    job.part_slabs = PART_ELEMENTS / (job.slab_elements + 1) + 1;
    team_run(team, divide_up(job.slabs, job.part_slabs), run_part, &job);
}

/* Adjacent runs of a block, whose totals are evenly spaced. */
struct total_runs {
    int64_t count, length;
    int64_t first_total, between;
};

/* Takes as many as fit in `room` elements, and moves the cursor past them. */
static struct total_runs next_runs(const struct broadcast *walk, struct broadcast_cursor *at,
                                   int64_t position, int64_t room)
{
    struct total_runs runs = {1, MIN(at->left, room), at->offsets[0], walk->strides[1][0]};
    if (walk->rank > 1 && runs.length == walk->dims[0])
        runs.count = MIN(walk->dims[1] - at->index[1], room / runs.length);
    if (runs.count > 1)
        *at = broadcast_seek(walk, position + runs.count * runs.length);
    else
        broadcast_advance(walk, at, runs.length);
    return runs;
}

void totals_fold(const struct totals_block *block, combine_fn *combine, const union number *values,
                 union number *totals)
{
    const struct broadcast *walk = &block->part->walk;
    const int64_t step = broadcast_step(walk, 0);
    struct broadcast_cursor at = broadcast_seek(walk, block->start);
    for (int64_t done = 0; done < block->count;) {
        const struct total_runs runs =
            next_runs(walk, &at, block->start + done, block->count - done);
        for (int64_t i = 0; i < runs.count; i++, done += runs.length)
            combine(totals + runs.first_total + i * runs.between, step, values + done, runs.length);
    }
}

VECTORISED void totals_spread(const struct totals_block *block, const union number *totals,
                              union number *values)
{
    const struct broadcast *walk = &block->part->walk;
    const bool varies = broadcast_step(walk, 0) != 0;
    struct broadcast_cursor at = broadcast_seek(walk, block->start);
    for (int64_t done = 0; done < block->count;) {
        const struct total_runs runs =
            next_runs(walk, &at, block->start + done, block->count - done);
        for (int64_t run = 0; run < runs.count; run++, done += runs.length) {
            const union number *from = totals + runs.first_total + run * runs.between;
            const uint64_t only = from->bits;
            for (int64_t i = 0; varies && i < runs.length; i++)
                values[done + i].bits = from[i].bits;
            for (int64_t i = 0; !varies && i < runs.length; i++)
                values[done + i].bits = only;
        }
    }
}

VECTORISED void totals_divide(const struct totals_block *block, const union number *totals,
                              union number *values)
{
    union number divisors[NUMBER_BLOCK];
    totals_spread(block, totals, divisors);
    for (int64_t i = 0; i < block->count; i++)
        /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign) */
        ((double *)values)[i] /= ((double *)divisors)[i];
}

VECTORISED void take_terms(enum total_term term, enum domain domain, union number *values,
                           int64_t count)
{
    double *reals = (double *)values;
    uint64_t *bits = (uint64_t *)values;
    const bool squares = term == TERM_OF_SQUARE;
    if (term == TERM_OF_VALUE)
        return;
    if (domain == DOMAIN_REAL)
        for (int64_t i = 0; i < count; i++)
            reals[i] = squares ? reals[i] * reals[i] : fabs(reals[i]);
    else if (squares || domain == DOMAIN_SIGNED)
        for (int64_t i = 0; i < count; i++)
            bits[i] = squares ? bits[i] * bits[i] : (int64_t)bits[i] < 0 ? 0 - bits[i] : bits[i];
}

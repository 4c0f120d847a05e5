/* ScatterElements and ScatterND. A reduction gathers its totals in 64 bits and rounds them once. */

#include "ops/elementwise/combine.h"
#include "ops/movement/copy.h"
#include "ops/movement/indices.h"
#include "ops/movement/operands.h"
#include "ops/polled.h"
#include "ops/vectorised.h"

enum { DATA, INDICES, UPDATES };

/* In the order of the attribute's choices. */
enum scatter_mode { REPLACE, ADD, MULTIPLY, MAXIMUM, MINIMUM, MEAN };

static const struct combiner *const combiners[] = {
    [ADD] = &combine_add,     [MULTIPLY] = &combine_multiply, [MAXIMUM] = &combine_max,
    [MINIMUM] = &combine_min, [MEAN] = &combine_add,
};

/* For the mean: what goes into one output element. */
struct scatter_group {
    int64_t updates;
    struct whole_mean mean;
};

struct scatter {
    const struct node *node;
    enum domain domain;
    const struct combiner *combiner;
    union number *totals;
    struct scatter_group *groups;
    struct copier copier;
    uint8_t *visits; /* to each run of the data: 0, 1, or 2 for more */
    bool *repeats;   /* set if one is visited twice */
    bool adds_rows;  /* of FP32. Those that have a single update need no totals. */
};

/* The runs are places in the data, and go with the updates from `at` on. */
typedef void runs_fn(const struct scatter *s, const struct scattered *runs, int64_t at);

/* Visits all runs in order. Fails at an index that is out of range. */
static bool visit_runs(const struct scatter *s, runs_fn *visit, struct error *err)
{
    const struct addressing *addressing = s->node->op->detail;
    const int64_t length = addressing->run_length(s->node);
    const int64_t count = tensor_count(s->node->in[UPDATES]) / length;
    int64_t offsets[OFFSET_BLOCK];
    for (int64_t first = 0; first < count; first += OFFSET_BLOCK) {
        const struct scattered runs = {0, offsets, MIN(OFFSET_BLOCK, count - first), length};
        if (!addressing->locate(s->node, first, runs.count, offsets, err))
            return false;
        visit(s, &runs, first * length);
    }
    return true;
}

static enum scatter_mode mode_of(const struct node *n)
{
    return (enum scatter_mode)attr_choice(n, "reduction");
}

static bool scatter_check(struct node *n, struct error *err)
{
    if (n->in[DATA]->type == DT_STRING && mode_of(n) != REPLACE)
        return fail(err, ERR_UNSUPPORTED, "strings can be replaced, but take no reduction");
    return check_index_second(n, err) &&
           (mode_of(n) != MEAN || require_type(n, DATA, TYPES_NUMBER, err));
}

static bool scatter_infer(struct node *n, struct error *err)
{
    const struct addressing *addressing = n->op->detail;
    struct shape updates;
    return addressing->shape(n, &updates, err) &&
           require_shape(n, UPDATES, "updates", updates, err) && infer_like_input(n, err);
}

static size_t scatter_scratch(const struct node *n)
{
    if (mode_of(n) == REPLACE)
        return 0;
    size_t each = sizeof(union number) +
                  (mode_of(n) == MEAN ? sizeof(struct scatter_group) : sizeof(uint8_t));
    return scratch_for(tensor_count(n->out[0]), each);
}

static void replace(const struct scatter *s, const struct scattered *runs, int64_t at)
{
    copy_scattering(&s->copier, runs, at);
}

static bool has_totals(const struct scatter *s, int64_t offset, int64_t length)
{
    return !s->adds_rows || s->visits[offset / length] > 1;
}

static void load_totals(const struct scatter *s, const struct scattered *runs, int64_t at)
{
    (void)at;
    for (const int64_t *offset = runs->offsets; offset < runs->offsets + runs->count; offset++)
        if (has_totals(s, *offset, runs->length))
            numbers_read(s->node->in[DATA], s->domain, *offset, runs->length, s->totals + *offset);
}

static void store_totals(const struct scatter *s, const struct scattered *runs, int64_t at)
{
    (void)at;
    for (const int64_t *offset = runs->offsets; offset < runs->offsets + runs->count; offset++)
        if (has_totals(s, *offset, runs->length))
            numbers_write(s->node->out[0], s->domain, *offset, runs->length, s->totals + *offset);
}

static void combine(const struct scatter *s, const struct scattered *runs, int64_t at)
{
    combine_fn *const combine_run = s->combiner->in[s->domain];
    const int64_t count = runs->count * runs->length;
    union number updates[NUMBER_BLOCK];
    for (int64_t start = 0, run = 0, within = 0; start < count; start += NUMBER_BLOCK) {
        const int64_t size = MIN(NUMBER_BLOCK, count - start);
        numbers_read(s->node->in[UPDATES], s->domain, at + start, size, updates);
        for (int64_t i = 0; runs->length == 1 && i < size; i++)
            combine_run(s->totals + runs->offsets[start + i], 1, updates + i, 1);
        for (int64_t done = 0; runs->length > 1 && done < size;) {
            const int64_t some = MIN(runs->length - within, size - done);
            combine_run(s->totals + runs->offsets[run] + within, 1, updates + done, some);
            done += some;
            within = within + some < runs->length ? within + some : 0;
            run += within == 0;
        }
    }
}

/* The sum of two floats is the same whether or not it is first rounded to a double. */
VECTORISED static void add_rows(const struct scatter *s, const struct scattered *runs, int64_t at)
{
    const float *updates = (const float *)s->node->in[UPDATES]->data + at;
    for (int64_t run = 0; run < runs->count; run++, updates += runs->length) {
        float *sums = (float *)s->node->out[0]->data + runs->offsets[run];
        double *totals = (double *)s->totals + runs->offsets[run];
        if (has_totals(s, runs->offsets[run], runs->length))
            FOR_EACH_POLLED (i, runs->length)
                totals[i] += updates[i];
        else
            FOR_EACH_POLLED (i, runs->length)
                sums[i] += updates[i];
    }
}

static void find_repeats(const struct scatter *s, const struct scattered *runs, int64_t at)
{
    (void)at;
    for (int64_t run = 0; run < runs->count; run++) {
        uint8_t *visits = &s->visits[runs->offsets[run] / runs->length];
        *s->repeats |= *visits > 0;
        *visits = *visits > 0 ? 2 : 1;
    }
}

/* Where each element has one update at most, no total need be kept. Short runs are taken together,
 * and long ones in parts. */
static void combine_once(const struct scatter *s, const struct scattered *runs, int64_t at)
{
    const struct tensor *data = s->node->in[DATA];
    double room[NUMBER_BLOCK];
    const struct tensor stage = {
        data->quant || data->type != s->node->out[0]->type ? DT_F64 : data->type, .data = room};
    const struct copier fetch = copier_make(&stage, data);
    const struct copier store = copier_make(s->node->out[0], &stage);
    const int64_t together = MAX(NUMBER_BLOCK / runs->length, 1);
    union number values[NUMBER_BLOCK];
    union number updates[NUMBER_BLOCK];
    for (int64_t run = 0; run < runs->count; run += together) {
        for (int64_t done = 0; done < runs->length; done += NUMBER_BLOCK) {
            const struct scattered some = {done, runs->offsets + run,
                                           MIN(together, runs->count - run),
                                           MIN(NUMBER_BLOCK, runs->length - done)};
            const int64_t size = some.count * some.length;
            copy_gathering(&fetch, 0, &some);
            numbers_read(&stage, s->domain, 0, size, values);
            numbers_read(s->node->in[UPDATES], s->domain, at + run * runs->length + done, size,
                         updates);
            s->combiner->in[s->domain](values, 1, updates, size);
            numbers_write(&stage, s->domain, 0, size, values);
            copy_scattering(&store, &some, 0);
        }
    }
}

static void count_updates(const struct scatter *s, const struct scattered *runs, int64_t at)
{
    (void)at;
    for (int64_t run = 0; run < runs->count; run++)
        FOR_EACH_POLLED (i, runs->length)
            s->groups[runs->offsets[run] + i].updates++;
}

static void add_to_means(const struct scatter *s, const struct scattered *runs, int64_t at)
{
    for (int64_t run = 0; run < runs->count; run++) {
        FOR_EACH_POLLED (i, runs->length) {
            struct scatter_group *group = &s->groups[runs->offsets[run] + i];
            whole_mean_add(&group->mean, s->domain,
                           number_get(s->node->in[UPDATES], s->domain, at++), group->updates + 1);
        }
    }
}

static bool average(struct scatter *s, int64_t count, struct error *err)
{
    bool real = s->domain == DOMAIN_REAL;
    s->groups = polled_fill(s->totals + count, 0, (size_t)count * sizeof(struct scatter_group));
    if (!visit_runs(s, count_updates, err) || !visit_runs(s, real ? combine : add_to_means, err))
        return false;
    FOR_EACH_POLLED (i, count) {
        struct scatter_group *group = &s->groups[i];
        if (real) {
            s->totals[i].real /= (double)(group->updates + 1);
        } else {
            whole_mean_add(&group->mean, s->domain, s->totals[i], group->updates + 1);
            s->totals[i] = group->mean.floor;
        }
    }
    return true;
}

/* Whether it is quicker to copy the data and keep totals only where the updates go. */
static bool touches_little(const struct node *n)
{
    enum { RUN_COST = 16 }; /* in elements */
    const struct addressing *addressing = n->op->detail;
    const int64_t updates = tensor_count(n->in[UPDATES]);
    return updates + updates / addressing->run_length(n) * RUN_COST < tensor_count(n->in[DATA]);
}

static bool update_copy(struct scatter scatter, struct error *err)
{
    enum { LEAST_ROW = 8 };
    struct scatter *s = &scatter;
    const struct node *n = s->node;
    const struct addressing *addressing = n->op->detail;
    bool repeats = false;
    s->repeats = &repeats;
    const int64_t count = tensor_count(n->in[DATA]);
    const int64_t length = addressing->run_length(n);
    s->visits = polled_fill(s->totals + count, 0, (size_t)(count / length));
    s->adds_rows = mode_of(n) == ADD && length >= LEAST_ROW && n->in[DATA]->type == DT_F32 &&
                   n->in[UPDATES]->type == DT_F32 && n->out[0]->type == DT_F32;
    if (!visit_runs(s, find_repeats, err))
        return false;
    copy_whole(n->out[0], n->in[DATA]);
    if (!repeats)
        return visit_runs(s, s->adds_rows ? add_rows : combine_once, err);
    return visit_runs(s, load_totals, err) &&
           visit_runs(s, s->adds_rows ? add_rows : combine, err) &&
           visit_runs(s, store_totals, err);
}

static bool scatter_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    const enum scatter_mode mode = mode_of(n);
    struct scatter s = {n, domain_of(n->in[DATA]), combiners[mode], d->scratch,
                        .copier = copier_make(n->out[0], n->in[UPDATES])};
    if (mode == REPLACE) {
        copy_whole(n->out[0], n->in[DATA]);
        return visit_runs(&s, replace, err);
    }
    if (mode != MEAN && touches_little(n))
        return update_copy(s, err);
    const int64_t count = tensor_count(n->out[0]);
    numbers_read(n->in[DATA], s.domain, 0, count, s.totals);
    if (!(mode == MEAN ? average(&s, count, err) : visit_runs(&s, combine, err)))
        return false;
    numbers_write(n->out[0], s.domain, 0, count, s.totals);
    return true;
}

/* Indices of size 1 are not broadcast: they would reach only the first row. */
static int scatter_elements_row_axis(const struct node *n, int axis, int input)
{
    (void)input;
    const bool fills_axis = n->in[INDICES]->shape.dims[axis] == n->in[DATA]->shape.dims[axis];
    return axis != axis_of(n, 0) && fills_axis ? axis : ROWS_MIXED;
}

static const char *const reductions[] = {"none", "add", "mul", "max", "min", "mean", NULL};

#define SCATTER(op_name, addressing)                                                               \
    .name = (op_name), .min_inputs = 3, .max_inputs = 3, .types = TYPES_MOVABLE,                   \
    .like_first = INPUT_BIT(UPDATES), .check = scatter_check, .infer = scatter_infer,              \
    .reference = scatter_reference, .scratch = scatter_scratch, .detail = &(addressing)

const struct op op_scatter_elements = {
    SCATTER("ScatterElements", by_elements),
    .attrs = ATTRS({"reduction", ATTR_STRING, false, reductions}, {"axis", ATTR_INT}),
    .row_axis = scatter_elements_row_axis,
};

const struct op op_scatter_nd = {
    SCATTER("ScatterND", by_tuples),
    .attrs = ATTRS({"reduction", ATTR_STRING, false, reductions}),
};

/* OneVsOne: the last stage of a support vector classifier, which has a decision for each pair of
 * classes. Its input is the kernel's value for each support vector, [rows, vectors], and its
 * attributes are those of ai.onnx.ml.SVMClassifier.
 *
 * Output 0 has the decisions, or with prob_a and prob_b the classes' probabilities. Output 1 has
 * the index of the first class with the most votes. */
#include <inttypes.h>

#include "ops/ml/ml.h"
#include "ops/nn/float_operands.h"

/* A row's tables must fit a tile's scratch. */
enum { MOST_CLASSES = 512, MOST_VECTORS_IN_SCRATCH = 1 << 12, MOST_ITERATIONS = 100 };

struct machine {
    int64_t classes, pairs, vectors;
    const int64_t *starts;        /* of each class's vectors, and their end */
    const float *coefficients;    /* [classes - 1][vectors] */
    const float *rho;             /* for each pair */
    const float *slopes, *shifts; /* of Platt's sigmoid for each pair, or NULL */
};

static bool read_floats(const struct node *n, const char *name, int64_t count, const float **values,
                        struct error *err)
{
    const struct attr *attr = attr_find(n, name);
    const size_t given = attr ? attr->count : 0;
    *values = attr ? attr->floats : NULL;
    return given >= (uint64_t)count ||
           fail(err, ERR_INVALID, "%s needs %" PRId64 " entries, but has %zu", name, count, given);
}

static const void *one_vs_one_compile(const struct node *n, struct arena *arena, struct error *err)
{
    const struct attr *counts = attr_find(n, "vectors_per_class");
    if (counts->count < 2 || counts->count > MOST_CLASSES)
        return fail_null(err, ERR_UNSUPPORTED,
                         "a support vector classifier has 2 to %d classes, "
                         "but this has %zu",
                         MOST_CLASSES, counts->count);
    struct machine *m = arena_alloc(arena, sizeof *m);
    int64_t *starts = arena_array(arena, counts->count + 1, sizeof *starts);
    if (!m || !starts)
        return fail_null_memory(err);
    for (size_t i = 0; i < counts->count; i++) {
        if (counts->ints[i] < 0 || counts->ints[i] > MAX_ELEMENTS)
            return fail_null(err, ERR_INVALID, "a class cannot have %" PRId64 " support vectors",
                             counts->ints[i]);
        starts[i + 1] = starts[i] + counts->ints[i];
    }
    const int64_t classes = (int64_t)counts->count;
    *m = (struct machine){classes, classes * (classes - 1) / 2, starts[classes], starts};
    if (!read_floats(n, "coefficients", (classes - 1) * m->vectors, &m->coefficients, err) ||
        !read_floats(n, "rho", m->pairs, &m->rho, err))
        return NULL;
    if (!attr_find(n, "prob_a") && !attr_find(n, "prob_b"))
        return m;
    const bool ok = read_floats(n, "prob_a", m->pairs, &m->slopes, err) &&
                    read_floats(n, "prob_b", m->pairs, &m->shifts, err);
    return ok ? m : NULL;
}

static bool one_vs_one_check(struct node *n, struct error *err)
{
    (void)err;
    if (n->output_count > 1)
        n->out[1]->type = DT_I64;
    return true;
}

static bool one_vs_one_infer(struct node *n, struct error *err)
{
    const struct machine *m = n->compiled;
    const struct shape *x = &n->in[0]->shape;
    if (!require_table(n, err))
        return false;
    if (x->dims[1] != m->vectors)
        return fail(err, ERR_INVALID, "there are %" PRId64 " support vectors, but the input is %s",
                    m->vectors, shape_text(x).chars);
    n->out[0]->shape = (struct shape){2, {x->dims[0], m->slopes ? m->classes : m->pairs}};
    if (n->output_count > 1)
        n->out[1]->shape = (struct shape){1, {x->dims[0]}};
    return true;
}

/* The pairs are in the order (0, 1), (0, 2), ..., (1, 2), ... */
static int64_t pair_index(const struct machine *m, int64_t a, int64_t b)
{
    const int64_t low = MIN(a, b), high = MAX(a, b);
    return low * (2 * m->classes - low - 1) / 2 + high - low - 1;
}

static double weighted_sum(const float *weights, const double *values, int64_t count)
{
    enum { STREAMS = 4 };
    double sums[STREAMS] = {0};
    int64_t i = 0;
    for (; i + STREAMS <= count; i += STREAMS)
        for (int stream = 0; stream < STREAMS; stream++)
            sums[stream] += weights[i + stream] * values[i + stream];
    for (; i < count; i++)
        sums[0] += weights[i] * values[i];
    checkpoint_poll(count);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* A vector has a coefficient against each class but its own. */
static void decide(const struct node *n, int64_t row, double *decisions, double *kernels)
{
    const struct machine *m = n->compiled;
    for (int64_t pair = 0; pair < m->pairs; pair++)
        decisions[pair] = m->rho[pair];
    for (int64_t own = 0; own < m->classes; own++) {
        for (int64_t at = m->starts[own]; at < m->starts[own + 1]; at += MOST_VECTORS_IN_SCRATCH) {
            const int64_t count = MIN(m->starts[own + 1] - at, MOST_VECTORS_IN_SCRATCH);
            tensor_read(n->in[0], row * m->vectors + at, count, kernels);
            for (int64_t other = 0; other < m->classes - 1; other++)
                decisions[pair_index(m, own, other + (other >= own))] +=
                    weighted_sum(m->coefficients + other * m->vectors + at, kernels, count);
        }
    }
}

static int64_t count_votes(const struct machine *m, const double *decisions)
{
    int64_t winner = 0, most = -1;
    FOR_EACH_POLLED (own, m->classes) {
        int64_t votes = 0;
        for (int64_t other = 0; other < m->classes; other++)
            votes += other != own && (decisions[pair_index(m, own, other)] > 0) == (own < other);
        winner = votes > most ? own : winner;
        most = MAX(most, votes);
    }
    return winner;
}

/* With r[i][j] the chance that class i beats class j, the probabilities are those that minimise the
 * sum of (r[j][i] p[i] - r[i][j] p[j])². This fills in the matrix of that quadratic form. */
static void make_form(const struct machine *m, const double *decisions, double *form)
{
    const double least = 1e-7;
    const int64_t k = m->classes;
    polled_fill(form, 0, (size_t)(k * k) * sizeof *form);
    for (int64_t i = 0, pair = 0; i < k; i++) {
        for (int64_t j = i + 1; j < k; j++, pair++) {
            double wins = 1 / (1 + exp(decisions[pair] * m->slopes[pair] + m->shifts[pair]));
            wins = wins < least ? least : wins;
            wins = wins > 1 - least ? 1 - least : wins;
            form[i * k + i] += (1 - wins) * (1 - wins);
            form[j * k + j] += wins * wins;
            form[i * k + j] = form[j * k + i] = -wins * (1 - wins);
        }
        checkpoint_poll(k);
    }
}

/* Wu, Lin and Weng's coordinate descent. It stops as early as LIBSVM does, since the answers must
 * be those of the library and not the exact minimum. `slope` is the form times p. */
static void couple(const double *form, int64_t k, double *p, double *slope)
{
    for (int64_t i = 0; i < k; i++)
        p[i] = 1 / (double)k;
    for (int iteration = 0; iteration < MOST_ITERATIONS; iteration++) {
        double value = 0, worst = 0;
        memset(slope, 0, (size_t)k * sizeof *slope);
        add_dots(p, form, k, k, k, slope);
        for (int64_t i = 0; i < k; i++)
            value += p[i] * slope[i];
        for (int64_t i = 0; i < k; i++)
            worst = fmax(worst, fabs(slope[i] - value));
        if (worst < 0.005 / (double)k && !isnan(value))
            return;
        for (int64_t i = 0; i < k; i++) {
            const double *line = form + i * k;
            const double move = (value - slope[i]) / line[i], shrink = 1 / (1 + move);
            value = (value + move * (move * line[i] + 2 * slope[i])) * shrink * shrink;
            p[i] += move;
            for (int64_t j = 0; j < k; j++) {
                slope[j] = (slope[j] + move * line[j]) * shrink;
                p[j] *= shrink;
            }
            checkpoint_poll(k);
        }
    }
}

static void classify_row(const void *context, int64_t row, void *scratch)
{
    const struct node *n = context;
    const struct machine *m = n->compiled;
    double *room = scratch;
    double *decisions = operands_take(&room, m->pairs);
    decide(n, row, decisions, room);
    if (n->output_count > 1)
        tensor_set_int(n->out[1], row, count_votes(m, decisions));
    if (!m->slopes) {
        tensor_write(n->out[0], row * m->pairs, m->pairs, decisions);
        return;
    }
    double *form = operands_take(&room, m->classes * m->classes);
    double *probabilities = operands_take(&room, m->classes);
    make_form(m, decisions, form);
    couple(form, m->classes, probabilities, room);
    tensor_write(n->out[0], row * m->classes, m->classes, probabilities);
}

static double row_flops(const struct machine *m)
{
    return 2 * (double)(m->classes - 1) * (double)m->vectors +
           (double)m->pairs * (m->slopes ? 100 : 4);
}

static bool one_vs_one_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct node *n = &d->node;
    spread_items(d->team, n->in[0]->shape.dims[0], row_flops(n->compiled), classify_row, n);
    return true;
}

static double one_vs_one_flops(const struct node *n)
{
    return row_flops(n->compiled) * (double)n->in[0]->shape.dims[0];
}

const struct op op_one_vs_one = {
    .name = "OneVsOne",
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 2,
    .types = TYPES_FLOAT,
    .attrs =
        ATTRS({"coefficients", ATTR_FLOATS, true}, {"prob_a", ATTR_FLOATS}, {"prob_b", ATTR_FLOATS},
              {"rho", ATTR_FLOATS, true}, {"vectors_per_class", ATTR_INTS, true}),
    .check = one_vs_one_check,
    .compile = one_vs_one_compile,
    .infer = one_vs_one_infer,
    .reference = one_vs_one_reference,
    .row_axis = rows_of_first_input,
    .flops = one_vs_one_flops,
};

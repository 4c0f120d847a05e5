/* The search starts with every layer in fp32, and narrows ranges of layers, halving a range
 * whenever it breaks the tolerance. So k layers to keep among n take about 2 k log n trials, and
 * what is served in the end is a variant that really passed.
 *
 * In 16 bits the layers are in the model's order, as most add next to no error. In int8 they all
 * add some, so they are in the order of the error that they add for the time that they save. */
#include "runtime/diagnosis/guard.h"

#include <math.h>
#include <stdlib.h>

#include "runtime/diagnosis/calibrate.h"
#include "runtime/diagnosis/harm.h"
#include "runtime/diagnosis/summary.h"
#include "runtime/diagnosis/timing.h"

enum {
    LEAST_TO_HOLD_OUT = 8, /* samples */
    RANKING_SAMPLES = 4,
    /* Ranked layers that are still undecided after either of these are those that gain least. */
    MOST_RANKED_TRIALS = 48,
    MOST_KEPT_IN_A_ROW = 4,
};

/* A variant must be this much faster to be worth its error. Less could be noise. */
#define LEAST_SPEEDUP 1.03

/* The columns of choice.ns. */
enum { IN_FP32, IN_BF16, IN_INT8, COLUMNS };

/* A layer that is to be narrowed further, and what it goes back to if that fails. */
struct move {
    struct choice *choice;
    struct choice before;
    double saving_ns;
};

struct search_state {
    struct guard *guard;
    struct judge judge;
    struct mixture mixture;
    struct program *exact; /* in fp32 */
    /* With every layer narrow, and for `auto` in bf16. They keep the weights packed for trials. */
    struct program *narrowed, *bf16;
    int64_t bf16_ns;
    bool has_passed;   /* the present choices have been measured, and gave guard->error */
    size_t last_trial; /* after which no more are begun; 0 unless the layers are ranked */
    size_t kept_in_a_row;

    /* For `auto`: the fastest choices so far. */
    struct choice *best;
    struct program *best_program; /* NULL while that is `exact` */
    double best_error;
};

/* The worst of n samples understates the worst of other inputs, and by less as n grows. Errors
 * vary from input to input by a factor of about 1.5. For such a spread, 1 + 3 / sqrt(n) leaves
 * about one input in a thousand past the tolerance, whatever n is. The further quarter is for the
 * search itself, which favours the variants that were lucky on the samples. */
static double target_for(double tolerance, size_t samples)
{
    return tolerance / (1.25 + 3 / sqrt((double)samples));
}

/* Gives the time of `program` over that of `rival`. */
static bool time_against(const struct search_state *search, struct program *program,
                         struct program *rival, double *ratio, struct error *err)
{
    struct timing timings[] = {{program}, {rival}};
    const bool ok = time_programs(search->judge.context, search->judge.samples.inputs[0], timings,
                                  COUNT_OF(timings), err);
    *ratio = (double)MAX(timings[0].total_ns, 1) / (double)MAX(timings[1].total_ns, 1);
    timing_free(&timings[0]);
    timing_free(&timings[1]);
    return ok;
}

/* Sets the guard's `ns` for the present choices. */
static bool time_choices(struct search_state *search, struct error *err)
{
    double ratio = 1;
    struct program *program = mixture_program(&search->mixture, search->narrowed, err);
    const bool ok = program && time_against(search, program, search->exact, &ratio, err);
    search->guard->ns = llround((double)search->guard->fp32_ns * ratio);
    program_free(program);
    return ok;
}

/* Tries the present choices. If they pass, their error becomes the guard's. */
static bool try_choices(struct search_state *search, bool *passes, struct error *err)
{
    struct guard *guard = search->guard;
    struct score score = {0};
    struct program *program = mixture_program(&search->mixture, search->narrowed, err);
    const bool ok = program && judge_score(&search->judge, program, guard->target, &score, err);
    program_free(program);
    guard->progress.trials++;
    *passes = score.error <= guard->target;
    if (*passes || !search->has_passed)
        guard->error = score.error;
    search->has_passed |= *passes;
    return ok;
}

static bool report_settled(struct search_state *search, size_t count, bool passes,
                           struct error *err)
{
    struct progress *progress = &search->guard->progress;
    progress->settled += count;
    progress->kept += passes ? 0 : count;
    search->kept_in_a_row = passes ? 0 : search->kept_in_a_row + count;
    return progress_report(progress, STAGE_SEARCHING, 0, 0, err);
}

static void apply_moves(const struct move *moves, size_t count, enum precision to)
{
    for (size_t i = 0; i < count; i++) {
        moves[i].choice->is_narrow = true;
        moves[i].choice->narrow = to;
    }
}

static void undo_moves(const struct move *moves, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        moves[i].choice->is_narrow = moves[i].before.is_narrow;
        moves[i].choice->narrow = moves[i].before.narrow;
    }
}

static bool narrow_range(struct search_state *search, const struct move *moves, size_t count,
                         enum precision to, struct error *err);

/* For moves that are known to break the tolerance together. */
static bool narrow_halves(struct search_state *search, const struct move *moves, size_t count,
                          enum precision to, struct error *err)
{
    if (count <= 1)
        return report_settled(search, count, false, err);
    return report_settled(search, 0, false, err) &&
           narrow_range(search, moves, count / 2, to, err) &&
           narrow_range(search, moves + count / 2, count - count / 2, to, err);
}

static bool narrow_range(struct search_state *search, const struct move *moves, size_t count,
                         enum precision to, struct error *err)
{
    if (search->last_trial && (search->guard->progress.trials >= search->last_trial ||
                               search->kept_in_a_row >= MOST_KEPT_IN_A_ROW))
        return report_settled(search, count, false, err);
    bool passes;
    apply_moves(moves, count, to);
    if (!try_choices(search, &passes, err))
        return false;
    if (passes)
        return report_settled(search, count, true, err);
    undo_moves(moves, count);
    return narrow_halves(search, moves, count, to, err);
}

static int column_of(const struct choice *choice)
{
    if (!choice->is_narrow)
        return IN_FP32;
    return choice->narrow == PRECISION_BF16 ? IN_BF16 : IN_INT8;
}

/* Lists the layers that can take a precision, and starts the count of settled ones afresh. */
static struct move *list_moves(struct search_state *search, enum precision to, size_t *count,
                               struct error *err)
{
    const struct mixture *mixture = &search->mixture;
    const bool takes_all = !precision_has_int8(mixture->base.precision);
    struct move *moves = arena_array(mixture->arena, mixture->count, sizeof *moves);
    if (!moves)
        return fail_null_memory(err);
    *count = 0;
    for (size_t i = 0; i < mixture->count; i++) {
        struct choice *choice = mixture->choices[i];
        const double saving =
            choice->ns[column_of(choice)] - choice->ns[to == PRECISION_BF16 ? IN_BF16 : IN_INT8];
        if (takes_all || (to == PRECISION_BF16 ? choice->takes_bf16 : choice->takes_int8))
            moves[(*count)++] = (struct move){choice, *choice, saving};
    }
    struct progress *progress = &search->guard->progress;
    progress->total = *count;
    progress->settled = progress->kept = 0;
    return moves;
}

/* A layer that seems to save nothing still spares its neighbours their conversions. */
static double harm_for_time(const struct move *move)
{
    return move->choice->harm / fmax(move->saving_ns, 0.05 * move->choice->ns[IN_FP32] + 1);
}

static int by_harm_for_time(const void *a, const void *b)
{
    const double first = harm_for_time(a), second = harm_for_time(b);
    return (first > second) - (first < second);
}

static bool rank_moves(struct search_state *search, struct move *moves, size_t count,
                       enum precision to, struct error *err)
{
    struct choice **choices = arena_array(search->mixture.arena, count, sizeof(struct choice *));
    if (!choices)
        return fail_memory(err);
    for (size_t i = 0; i < count; i++)
        choices[i] = moves[i].choice;
    const struct harm_probe probe = {&search->judge,   RANKING_SAMPLES,  &search->mixture,
                                     search->narrowed, .isolates = true, &search->guard->progress};
    apply_moves(moves, count, to);
    const bool ok = measure_harm(&probe, choices, count, err);
    undo_moves(moves, count);
    qsort(moves, count, sizeof *moves, by_harm_for_time);
    search->last_trial = search->guard->progress.trials + MOST_RANKED_TRIALS;
    search->kept_in_a_row = 0;
    return ok;
}

/* Makes all the moves if that passes, and otherwise as many of the most gainful as do. */
static bool narrow_best_first(struct search_state *search, struct move *moves, size_t count,
                              enum precision to, struct error *err)
{
    bool passes;
    apply_moves(moves, count, to);
    if (!try_choices(search, &passes, err))
        return false;
    if (passes)
        return report_settled(search, count, true, err);
    undo_moves(moves, count);
    return rank_moves(search, moves, count, to, err) &&
           narrow_halves(search, moves, count, to, err);
}

/* If every trial failed, keeping all layers in fp32 has not been tested yet. */
static bool check_all_kept(struct search_state *search, struct error *err)
{
    const struct guard *guard = search->guard;
    bool passes = search->has_passed;
    if (!passes && !try_choices(search, &passes, err))
        return false;
    return passes ||
           fail(err, ERR_PRECONDITION,
                "the error is %g, past the tolerance of %g, with every layer kept: the model has "
                "tensors of its own in 16 bits, and any precision rounds those",
                guard->error, guard->target);
}

/* For every precision but `auto`. */
static bool keep_within_target(struct search_state *search, struct error *err)
{
    struct guard *guard = search->guard;
    const enum precision precision = search->mixture.base.precision;
    const bool passes = guard->unguarded_error <= guard->target;
    choices_set_narrow(search->mixture.choices, search->mixture.count, passes);
    size_t count;
    struct move *moves = list_moves(search, precision, &count, err);
    if (!moves)
        return false;
    if (passes) {
        guard->error = guard->unguarded_error;
        guard->ns = guard->unguarded_ns;
        return report_settled(search, count, true, err);
    }
    if (precision == PRECISION_INT8 && !rank_moves(search, moves, count, precision, err))
        return false;
    return narrow_halves(search, moves, count, precision, err) && check_all_kept(search, err) &&
           time_choices(search, err);
}

static void note_as_best(struct search_state *search)
{
    search->best_error = search->guard->error;
    for (size_t i = 0; i < search->mixture.count; i++)
        search->best[i] = *search->mixture.choices[i];
}

/* Times the present choices, which have passed, beside the fastest so far. */
static bool note_if_fastest(struct search_state *search, double least_speedup, struct error *err)
{
    double ratio = 1;
    struct program *rival = search->best_program ? search->best_program : search->exact;
    struct program *program = mixture_program(&search->mixture, search->narrowed, err);
    const bool ok = program && time_against(search, program, rival, &ratio, err);
    if (!ok || ratio * least_speedup >= 1) {
        program_free(program);
        return ok;
    }
    program_free(search->best_program);
    search->best_program = program;
    search->guard->ns = llround((double)search->guard->ns * ratio);
    note_as_best(search);
    return true;
}

/* Narrows the layers that can take a precision. Then it tries without those whose own time did not
 * fall, as only a whole run shows what the conversions around them cost. */
static bool try_precision(struct search_state *search, enum precision to, struct error *err)
{
    size_t count;
    struct move *moves = list_moves(search, to, &count, err);
    if (!moves || !narrow_best_first(search, moves, count, to, err) ||
        !note_if_fastest(search, LEAST_SPEEDUP, err))
        return false;
    bool has_losers = false, passes = false;
    for (size_t i = 0; i < count; i++) {
        if (moves[i].saving_ns > 0 || column_of(moves[i].choice) == column_of(&moves[i].before))
            continue;
        undo_moves(&moves[i], 1);
        has_losers = true;
    }
    if ((has_losers && !try_choices(search, &passes, err)) ||
        (passes && !note_if_fastest(search, 1, err)))
        return false;
    for (size_t i = 0; i < search->mixture.count; i++)
        *search->mixture.choices[i] = search->best[i];
    search->guard->error = search->best_error;
    return true;
}

/* bf16 goes first: it adds far less error than int8, so it leaves most of the tolerance to that. */
static bool find_fastest(struct search_state *search, struct error *err)
{
    const struct mixture *mixture = &search->mixture;
    search->best = arena_array(mixture->arena, mixture->count, sizeof *search->best);
    if (!search->best)
        return fail_memory(err);
    choices_set_narrow(mixture->choices, mixture->count, false);
    if (!check_all_kept(search, err))
        return false;
    note_as_best(search);
    search->guard->ns = search->guard->fp32_ns;
    const bool bf16_pays = (double)search->bf16_ns * LEAST_SPEEDUP < (double)search->guard->fp32_ns;
    return (!bf16_pays || try_precision(search, PRECISION_BF16, err)) &&
           try_precision(search, PRECISION_INT8, err);
}

/* NaN equals NaN, so a sample with no finite result passes in any precision. In int8 a single such
 * sample also costs the convolutions their ranges. Empty results are ordinary, as from a detector.
 */
static bool check_expected(const struct judge *judge, bool calibrates, struct error *err)
{
    bool any_finite = false;
    for (size_t sample = 0; sample < judge->samples.count; sample++) {
        const struct outcome *outcome = &judge->expected[sample];
        bool has_values = false, has_finite = false;
        for (size_t i = 0; i < outcome->count; i++) {
            has_values |= tensor_count(&outcome->outputs[i]) > 0;
            has_finite |= !isnan(summarise(&outcome->outputs[i]).min);
        }
        if (calibrates && has_values && !has_finite)
            return fail(err, ERR_INVALID,
                        "sample %zu: its outputs are all NaN or infinite in fp32; leave it out",
                        sample + 1);
        any_finite |= has_finite;
    }
    return any_finite || fail(err, ERR_INVALID,
                              "no error can be measured: in fp32, every sample's outputs are "
                              "empty, NaN or infinite");
}

/* Runs the samples in fp32, which also shows which layers they reach. */
static bool prepare_16_bits(struct search_state *search, struct error *err)
{
    bool ok = true;
    for (size_t i = 0; ok && i < search->judge.samples.count; i++) {
        struct profile plan = {0};
        ok = judge_expect(&search->judge, search->exact, i, &plan, err) &&
             (mixture_add_plan(&search->mixture, &plan) || fail_memory(err));
        profile_free(&plan);
    }
    return ok;
}

static bool prepare_int8(struct search_state *search, struct error *err)
{
    struct guard *guard = search->guard;
    struct int8_survey survey;
    if (!survey_for_int8(program_optimised_graph(search->exact), &guard->arena, &survey, err) ||
        !mixture_add_survey(&search->mixture, &survey, err))
        return false;
    const struct calibration calibration = {&survey, guard->samples,
                                            .holds_out = guard->tolerance > 0 &&
                                                         guard->samples.count >= LEAST_TO_HOLD_OUT,
                                            &guard->progress, &guard->arena};
    guard->target =
        guard->tolerance > 0 ? target_for(guard->tolerance, guard->samples.count) : INFINITY;
    return calibrate(search->judge.context, search->exact, &calibration, &search->mixture.base,
                     err) &&
           judge_expect_all(&search->judge, search->exact, err);
}

/* The first trial, with every layer narrow. Unlike later ones, its error is needed in full. */
static bool try_unguarded(struct search_state *search, struct error *err)
{
    struct score score;
    search->narrowed = program_derive(search->exact, &search->mixture.base, err);
    if (!search->narrowed || !judge_score(&search->judge, search->narrowed, INFINITY, &score, err))
        return false;
    search->guard->progress.trials++;
    search->guard->unguarded_error = score.error;
    return true;
}

static bool add_bf16_layers(struct mixture *mixture, const struct profile *plan)
{
    for (struct profile_walk walk = {plan}; profile_walk_on(&walk);) {
        if (!walk.layer->narrowed)
            continue;
        struct choice *choice = mixture_add(mixture, walk.layer);
        if (!choice)
            return false;
        choice->takes_bf16 = true;
    }
    return true;
}

/* Times each layer in each precision. The run in bf16 also shows which layers take that. */
static bool time_layers(struct search_state *search, struct error *err)
{
    struct guard *guard = search->guard;
    struct program_options in_bf16 = search->mixture.base;
    in_bf16.precision = PRECISION_BF16;
    if (search->mixture.base.precision == PRECISION_AUTO) {
        search->bf16 = program_derive(search->exact, &in_bf16, err);
        if (!search->bf16)
            return false;
    }
    struct timing timings[COLUMNS] = {
        [IN_FP32] = {search->exact},
        [IN_BF16] = {search->bf16},
        /* With an infinite error it may not even run. */
        [IN_INT8] = {isinf(guard->unguarded_error) ? NULL : search->narrowed},
    };
    const bool ok =
        time_programs(search->judge.context, guard->samples.inputs[0], timings, COLUMNS, err) &&
        (add_bf16_layers(&search->mixture, &timings[IN_BF16].plan) || fail_memory(err));
    guard->fp32_ns = timings[IN_FP32].total_ns;
    search->bf16_ns = timings[IN_BF16].total_ns;
    guard->unguarded_ns = timings[IN_INT8].total_ns;
    for (int column = 0; column < COLUMNS; column++) {
        if (ok)
            timing_share_out(&timings[column], &search->mixture, column);
        timing_free(&timings[column]);
    }
    return ok;
}

static bool search_layers(struct search_state *search, struct error *err)
{
    const enum precision precision = search->mixture.base.precision;
    const bool has_int8 = precision_has_int8(precision);
    if (!(has_int8 ? prepare_int8 : prepare_16_bits)(search, err) ||
        !check_expected(&search->judge, has_int8, err) || !try_unguarded(search, err))
        return false;
    if (has_int8 && !progress_report(&search->guard->progress, STAGE_TIMING, 0, 0, err))
        return false;
    if (!time_layers(search, err) || !mixture_complete(&search->mixture, err))
        return false;
    return (precision == PRECISION_AUTO ? find_fastest : keep_within_target)(search, err);
}

bool guard_search(const struct trial_context *context, const struct program *base,
                  struct program_options *options, struct guard *guard, struct error *err)
{
    struct search_state search = {
        .guard = guard,
        .judge = {context, guard->samples},
        .mixture = {*options, &guard->arena},
    };
    guard->target = guard->tolerance;
    search.mixture.base.keep_bf16_count = 0;
    const struct program_options exact = {options->backend, .debug = options->debug,
                                          .threads = options->threads};
    search.exact = program_derive(base, &exact, err);
    const bool ok = search.exact && search_layers(&search, err);
    if (ok)
        *options = mixture_options(&search.mixture);

    judge_free(&search.judge);
    mixture_free(&search.mixture);
    program_free(search.best_program);
    program_free(search.bf16);
    program_free(search.narrowed);
    program_free(search.exact);
    return ok;
}

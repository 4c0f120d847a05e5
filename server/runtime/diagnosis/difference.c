#include "runtime/diagnosis/difference.h"

#include <math.h>

#include "base/checked.h"
#include "ops/tensor/strings.h"
#include "runtime/options.h"

/* What fp16 makes of a mask value once a score has been added to it. */
#define NARROWED_MASK_VALUE (-6e4)

struct tally {
    double peak, signal, noise;
    struct distance distance;
};

static void add_pair(struct tally *tally, double model, double baseline)
{
    if (model <= NARROWED_MASK_VALUE && baseline <= NARROWED_MASK_VALUE) {
        /* Infinity alone is no evidence of a mask: it is how a negative overflow looks. */
        bool is_mask = (isfinite(model) && model <= MASK_VALUE) ||
                       (isfinite(baseline) && baseline <= MASK_VALUE);
        if (is_mask)
            return;
    }
    if (!isfinite(model) || !isfinite(baseline)) {
        bool same = model == baseline || (isnan(model) && isnan(baseline));
        tally->distance.overflows[SIDE_MODEL] += !same && !isfinite(model);
        tally->distance.overflows[SIDE_BASELINE] += !same && !isfinite(baseline);
        return;
    }
    double error = fabs(model - baseline);
    tally->distance.max_error = fmax(tally->distance.max_error, error);
    tally->peak = fmax(tally->peak, fmax(fabs(model), fabs(baseline)));
    tally->signal += baseline * baseline;
    tally->noise += error * error;
}

static struct distance distance_of_strings(const struct tensor *model,
                                           const struct tensor *baseline)
{
    const int64_t count = tensor_count(model);
    int64_t unequal = 0;
    for (int64_t i = 0; i < count; i++)
        unequal += !string_equal(tensor_get_string(model, i), tensor_get_string(baseline, i));
    if (unequal == 0)
        return (struct distance){0, 0, INFINITY};
    return (struct distance){1, 1, 10 * log10((double)count / (double)unequal)};
}

struct distance distance_between(const struct tensor *model, const struct tensor *baseline)
{
    if (!shape_equal(&model->shape, &baseline->shape) ||
        (model->type == DT_STRING) != (baseline->type == DT_STRING))
        return (struct distance){INFINITY, INFINITY, -INFINITY};
    if (model->type == DT_STRING)
        return distance_of_strings(model, baseline);
    struct tally tally = {0};
    for (struct blocks a = {model}, b = {baseline}; blocks_next(&a) && blocks_next(&b);)
        for (int64_t i = 0; i < a.count; i++)
            add_pair(&tally, a.values[i], b.values[i]);

    struct distance distance = tally.distance;
    if (distance.overflows[SIDE_MODEL] || distance.overflows[SIDE_BASELINE])
        distance.max_error = INFINITY;
    distance.relative_error = distance.max_error == 0 ? 0 : distance.max_error / tally.peak;
    distance.snr_db = tally.noise == 0 ? INFINITY : 10 * log10(tally.signal / tally.noise);
    return distance;
}

static void count_bins(const struct tensor *tensor, double low, double high, uint64_t *bins)
{
    for (struct blocks block = {tensor}; blocks_next(&block);) {
        for (int64_t i = 0; i < block.count; i++) {
            /* Halved, so that the widest range of doubles does not overflow. */
            double place = (block.values[i] / 2 - low / 2) / (high / 2 - low / 2) * HISTOGRAM_BINS;
            if (isfinite(block.values[i]))
                bins[place > 0 ? (int)MIN(place, HISTOGRAM_BINS - 1) : 0]++;
        }
    }
}

struct distribution distribution_of(const struct tensor *model, const struct tensor *baseline)
{
    struct distribution result = {.summaries = {summarise(model), summarise(baseline)}};
    result.low = fmin(result.summaries[SIDE_MODEL].min, result.summaries[SIDE_BASELINE].min);
    result.high = fmax(result.summaries[SIDE_MODEL].max, result.summaries[SIDE_BASELINE].max);
    count_bins(model, result.low, result.high, result.histograms[SIDE_MODEL]);
    count_bins(baseline, result.low, result.high, result.histograms[SIDE_BASELINE]);
    return result;
}

#include "cli/bench/histogram.h"

#include <math.h>

enum { STEPS = 1 << HISTOGRAM_STEP_BITS };

/* Each doubling has STEPS bins, so a bin keeps a value's leading bits. */
static unsigned bin_of(uint64_t value)
{
    unsigned shift = 63U - (unsigned)__builtin_clzll(value | STEPS) - HISTOGRAM_STEP_BITS;
    return shift * STEPS + (unsigned)(value >> shift);
}

static uint64_t middle_of(unsigned bin)
{
    unsigned shift = bin < STEPS ? 0 : bin / STEPS - 1;
    return ((uint64_t)(bin - shift * STEPS) << shift) + ((uint64_t)1 << shift) / 2;
}

void histogram_add(struct histogram *histogram, uint64_t value)
{
    if (histogram->count++ == 0 || value < histogram->min)
        histogram->min = value;
    if (value > histogram->max)
        histogram->max = value;
    histogram->sum += (double)value;
    histogram->bins[bin_of(value)]++;
}

uint64_t histogram_quantile(const struct histogram *histogram, double share)
{
    uint64_t rank = (uint64_t)ceil(share * (double)histogram->count);
    unsigned bin = 0;
    for (uint64_t seen = histogram->bins[0]; seen < rank;)
        seen += histogram->bins[++bin];
    uint64_t value = middle_of(bin);
    if (value < histogram->min)
        return histogram->min;
    return value < histogram->max ? value : histogram->max;
}

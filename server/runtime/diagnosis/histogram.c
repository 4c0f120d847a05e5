#include "runtime/diagnosis/histogram.h"

#include <math.h>
#include <string.h>

#include "base/checked.h"

/* A bin is a float's exponent and the first five bits of its fraction. */
enum { BIN_SHIFT = 23 - 5 };
#define INFINITY_BITS 0x7F800000U

enum { POSITIVE, NEGATIVE };

static float float_of(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Moves the bins up until they hold a magnitude. */
static void make_room(struct histogram *histogram, uint32_t magnitude)
{
    const uint32_t bin = magnitude >> BIN_SHIFT;
    if (bin < histogram->first_bin + MAGNITUDE_BINS)
        return;
    const uint32_t shift = bin + 1 - MAGNITUDE_BINS - histogram->first_bin;
    histogram->first_bin += shift;
    for (int sign = POSITIVE; sign <= NEGATIVE; sign++) {
        uint64_t *counts = histogram->counts[sign];
        for (uint32_t i = 1; i < MAGNITUDE_BINS; i++) {
            const uint64_t count = counts[i];
            counts[i] = 0;
            counts[i > shift ? i - shift : 0] += count;
        }
    }
}

void histogram_add(struct histogram *histogram, const float *values, size_t count)
{
    /* As integers, the bits of positive floats are in order, and so are those of negative ones. */
    int32_t highest = 0;
    uint32_t lowest = 1U << 31;
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        highest = MAX(highest, (int32_t)bits);
        lowest = MAX(lowest, bits);
    }
    const uint32_t peak = MAX((uint32_t)highest, lowest & INT32_MAX);
    histogram->has_non_finite |= peak >= INFINITY_BITS;
    if (histogram->has_non_finite)
        return;
    histogram->high = MAX(histogram->high, float_of((uint32_t)highest));
    histogram->low = MIN(histogram->low, float_of(lowest));
    make_room(histogram, peak);
    const uint32_t first = histogram->first_bin;
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        histogram->counts[bits >> 31][MAX((bits & INT32_MAX) >> BIN_SHIFT, first) - first]++;
    }
}

/* The least magnitude in a bin. */
static double bin_start(const struct histogram *histogram, uint32_t index)
{
    return float_of((histogram->first_bin + index) << BIN_SHIFT);
}

/* The squared error of all values, if each sign's magnitudes end at `ends`. */
static double error_within(const struct histogram *histogram, const double ends[2])
{
    const double step = (ends[POSITIVE] + ends[NEGATIVE]) / UINT8_MAX;
    const double rounding = step * step / 12;
    double error = 0;
    for (int sign = POSITIVE; sign <= NEGATIVE; sign++) {
        const double extreme = sign == POSITIVE ? histogram->high : -histogram->low;
        for (uint32_t i = 1; i < MAGNITUDE_BINS; i++) {
            if (histogram->counts[sign][i] == 0)
                continue;
            const double middle = (bin_start(histogram, i) + bin_start(histogram, i + 1)) / 2;
            const double value = MIN(middle, extreme);
            const double clipped = MAX(value - ends[sign], 0);
            error += (double)histogram->counts[sign][i] *
                     (clipped * clipped + MIN(rounding, value * value));
        }
    }
    return error;
}

/* Moves one end to the bin's edge that gives the least error. */
static void choose_end(const struct histogram *histogram, double ends[2], int sign)
{
    const double extreme = sign == POSITIVE ? histogram->high : -histogram->low;
    double best = ends[sign], least = error_within(histogram, ends);
    for (uint32_t i = MAGNITUDE_BINS / 2; i < MAGNITUDE_BINS; i++) {
        ends[sign] = bin_start(histogram, i);
        if (ends[sign] >= extreme)
            break;
        const double error = error_within(histogram, ends);
        if (error < least) {
            least = error;
            best = ends[sign];
        }
    }
    ends[sign] = best;
}

bool histogram_range(const struct histogram *histogram, float *low, float *high)
{
    if (histogram->has_non_finite || histogram->low == histogram->high)
        return false;
    double ends[] = {histogram->high, -histogram->low};
    choose_end(histogram, ends, POSITIVE);
    choose_end(histogram, ends, NEGATIVE);
    *high = (float)ends[POSITIVE];
    *low = 0 - (float)ends[NEGATIVE];
    return true;
}

#include <math.h>

#include "cli/bench/histogram.h"
#include "expect.h"

static struct histogram histogram;

/* Of the first thousand multiples of a unit, the 500th is the median. */
START_TEST(quantiles_are_within_the_stated_error)
{
    uint64_t unit = (uint64_t)pow(7, _i);
    for (uint64_t i = 1000; i > 0; i--)
        histogram_add(&histogram, i * unit);
    ck_assert(histogram.count == 1000 && histogram.min == unit && histogram.max == 1000 * unit);
    for (int eighth = 1; eighth <= 8; eighth++) {
        double expected = 125.0 * eighth * (double)unit;
        ck_assert_double_eq_tol((double)histogram_quantile(&histogram, eighth / 8.0), expected,
                                expected * 0.002);
    }
    histogram = (struct histogram){0};
}

START_TEST(the_extremes_fit)
{
    histogram_add(&histogram, 0);
    histogram_add(&histogram, UINT64_MAX);
    ck_assert_uint_eq(histogram_quantile(&histogram, 0.5), 0);
    ck_assert_uint_gt(histogram_quantile(&histogram, 1), UINT64_MAX / 500 * 499);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, quantiles_are_within_the_stated_error, 0, 16);
    tcase_add_test(tests, the_extremes_fit);
}

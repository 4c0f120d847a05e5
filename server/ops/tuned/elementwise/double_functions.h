/* Functions of a double that have no branches, so that loops over them are vectorised. Each takes
 * the arguments that its comment names, and is within a few roundings of libm. The polynomials are
 * Taylor series, cut where the next term is below a rounding. */
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "base/checked.h"
#include "ops/vectorised.h"

/* Adding this to a number below 2^51 rounds it to an integer, which the sum has in its low bits. */
#define ROUNDER 0x1.8p52

/* The first part is short, so that its product with an exponent is exact. */
#define LN2_HIGH 0x1.62e42feep-1
#define LN2_LOW 0x1.a39ef35793c76p-33

enum { FRACTION_BITS = 52, EXPONENT_BIAS = 1023 };

ALWAYS_INLINE uint64_t bits_of_double(double x)
{
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

ALWAYS_INLINE double double_of_bits(uint64_t bits)
{
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* The coefficients start with the constant one. */
ALWAYS_INLINE double polynomial(double x, const double *coefficients, int count)
{
    double sum = coefficients[count - 1];
#pragma GCC unroll 16
    for (int i = count - 2; i >= 0; i--)
        sum = sum * x + coefficients[i];
    return sum;
}

/* These two are for |x| < 2^51. AVX2 has no instructions for them. */
ALWAYS_INLINE int64_t double_to_integer(double x)
{
    return (int64_t)(bits_of_double(trunc(x) + ROUNDER) - bits_of_double(ROUNDER));
}

ALWAYS_INLINE double double_from_integer(int64_t x)
{
    return double_of_bits(bits_of_double(ROUNDER) + (uint64_t)x) - ROUNDER;
}

/* exp(x) is power * (1 + rest), with a power of two. */
struct split_exponential {
    double power, rest;
};

ALWAYS_INLINE struct split_exponential split_exponential(double x)
{
    static const double series[] = {1 / 2.0,        1 / 6.0,         1 / 24.0,
                                    1 / 120.0,      1 / 720.0,       1 / 5040.0,
                                    1 / 40320.0,    1 / 362880.0,    1 / 3628800.0,
                                    1 / 39916800.0, 1 / 479001600.0, 1 / 6227020800.0};
    const double rounded = x * M_LOG2E + ROUNDER;
    const double exponent = rounded - ROUNDER;
    const double r = x - exponent * LN2_HIGH - exponent * LN2_LOW;
    return (struct split_exponential){
        double_of_bits((bits_of_double(rounded) + EXPONENT_BIAS) << FRACTION_BITS),
        r + r * r * polynomial(r, series, COUNT_OF(series))};
}

/* |x| <= 700. */
ALWAYS_INLINE double double_exp(double x)
{
    const struct split_exponential e = split_exponential(x);
    return e.power * (1 + e.rest);
}

/* Not NaN. From 20 on, the result rounds to 1. */
ALWAYS_INLINE double double_tanh(double x)
{
    const struct split_exponential e = split_exponential(2 * MIN(fabs(x), 20));
    const double less_one = e.power * e.rest + (e.power - 1);
    return copysign(less_one / (less_one + 2), x);
}

/* Positive, finite and not subnormal. With x = 2^exponent * m and m near 1, log(m) is
 * 2 atanh((m - 1) / (m + 1)). */
ALWAYS_INLINE double double_log(double x)
{
    static const double series[] = {2 / 3.0,  2 / 5.0,  2 / 7.0,  2 / 9.0,  2 / 11.0,
                                    2 / 13.0, 2 / 15.0, 2 / 17.0, 2 / 19.0, 2 / 21.0};
    const uint64_t biased =
        (bits_of_double(x) + bits_of_double(1) - bits_of_double(M_SQRT1_2)) >> FRACTION_BITS;
    const double m =
        double_of_bits(bits_of_double(x) - ((biased - EXPONENT_BIAS) << FRACTION_BITS));
    const double exponent =
        double_of_bits(bits_of_double(ROUNDER) + biased) - (ROUNDER + EXPONENT_BIAS);
    const double s = (m - 1) / (m + 1);
    const double tail = s * s * s * polynomial(s * s, series, COUNT_OF(series));
    return exponent * LN2_HIGH + (2 * s + (tail + exponent * LN2_LOW));
}

/* sin(x + phase * pi), for |x| <= 1e6 and a phase of 0 or 0.5. The first three parts of pi have 33
 * bits, so that their products with the half turns are exact. */
ALWAYS_INLINE double double_sine(double x, double phase)
{
    static const double series[] = {1,
                                    -1 / 6.0,
                                    1 / 120.0,
                                    -1 / 5040.0,
                                    1 / 362880.0,
                                    -1 / 39916800.0,
                                    1 / 6227020800.0,
                                    -1 / 1307674368000.0,
                                    1 / 355687428096000.0,
                                    -1 / 121645100408832000.0,
                                    1 / 51090942171709440000.0};
    const double rounded = x * M_1_PI + phase + ROUNDER;
    const double half_turns = rounded - ROUNDER - phase;
    const double r = x - half_turns * 0x1.921fb544p+1 - half_turns * 0x1.0b4611a6p-33 -
                     half_turns * 0x1.3198a2ep-68 - half_turns * 0x1.b839a252049c1p-103;
    const double sine = r * polynomial(r * r, series, COUNT_OF(series));
    /* Near a peak, the series' own roundings would hide that the result is 1. */
    const double from_peak = M_PI_2 - fabs(r);
    const double peak = copysign(1 - from_peak * from_peak / 2, r);
    const double result = from_peak < 1e-4 ? peak : sine;
    return double_of_bits(bits_of_double(result) ^ (bits_of_double(rounded) << 63));
}

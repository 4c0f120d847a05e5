/* Prints the most fp32 operations a second that one core does, with its widest vectors. */
#include <stdio.h>

#include "base/clock.h"

/* Enough independent sums to hide the latency of two to four multiply-add units. */
enum { SUMS = 14, STEPS = 1 << 20, TRIES = 40 };

static volatile float factor = 0.5f, sink;

/* Defines a function that returns the number of operations that it did. */
#define BURST(name, lanes)                                                                         \
    static double name(void)                                                                       \
    {                                                                                              \
        typedef float vector __attribute__((vector_size((lanes) * sizeof(float))));                \
        const vector x = (vector){0} + factor;                                                     \
        vector sums[SUMS];                                                                         \
        for (int i = 0; i < SUMS; i++)                                                             \
            sums[i] = x + (float)i;                                                                \
        for (int step = 0; step < STEPS; step++)                                                   \
            _Pragma("GCC unroll 16") for (int i = 0; i < SUMS; i++) sums[i] = sums[i] * x + x;     \
        for (int i = 0; i < SUMS; i++)                                                             \
            sink = sums[i][0];                                                                     \
        return 2.0 * (lanes)*SUMS * STEPS;                                                         \
    }

BURST(burst_128, 4)
#ifdef __x86_64__
__attribute__((target("avx2,fma"))) BURST(burst_256, 8) __attribute__((target("avx512f")))
BURST(burst_512, 16)
#endif

    static double burst(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f"))
        return burst_512();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return burst_256();
#endif
    return burst_128();
}

int main(void)
{
    double best = 0;
    for (int i = 0; i < TRIES; i++) {
        int64_t start = clock_now();
        double operations = burst();
        double rate = operations / (double)(clock_now() - start) * 1e9;
        best = rate > best ? rate : best;
    }
    printf("%.0f\n", best);
    return 0;
}

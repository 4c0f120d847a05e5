/* Passes over a row, for the kernels that work along the last axis. */
#pragma once

#include "ops/tuned/kernels/functions.h"

/* Long rows go in stretches, with a poll between them. Their sums are added up in double. */
enum { STRETCH = 128 * LANES, ROWS_AT_ONCE = 4 };

INLINE size_t next_stretch_end(size_t at, size_t length)
{
    if (at > 0)
        checkpoint_poll(STRETCH);
    return MIN(length, at + STRETCH);
}

/* Keeps the first `count` lanes, and fills any others. */
INLINE vec fill_past(vec x, size_t count, float filler)
{
    return count >= LANES ? x : vec_select(lanes_below(count), x, vec_splat(filler));
}

enum rows_term { TERM_PLAIN, TERM_SQUARE, TERM_EXP };

INLINE vec term_of(const float *row, size_t at, size_t lanes, float centre, enum rows_term term,
                   float *terms)
{
    vec x = vec_load_up_to(row + at, lanes) - centre;
    if (term == TERM_SQUARE)
        x *= x;
    if (term == TERM_EXP)
        x = vec_exp_of_negative(x);
    if (terms)
        vec_store_up_to(terms + at, x, lanes);
    return fill_past(x, lanes, 0);
}

/* The sum of a function of each element less `centre`. Keeps the terms if `terms` is not NULL. */
INLINE double sum_terms(const float *row, size_t length, float centre, enum rows_term term,
                        float *terms)
{
    double total = 0;
    for (size_t at = 0; at < length;) {
        const size_t end = next_stretch_end(at, length);
        vec even = vec_zero();
        vec odd = vec_zero();
        for (; at + (size_t)2 * LANES <= end; at += (size_t)2 * LANES) {
            even += term_of(row, at, LANES, centre, term, terms);
            odd += term_of(row, at + LANES, LANES, centre, term, terms);
        }
        for (; at < end; at += LANES)
            even += term_of(row, at, end - at, centre, term, terms);
        total += vec_total(even + odd);
    }
    return total;
}

INLINE float largest_lane(vec x)
{
    UNROLL
    for (int half = LANES / 2; half > 0; half /= 2) {
        vec swapped = x;
        UNROLL
        for (int lane = 0; lane < LANES; lane++)
            swapped[lane] = x[lane ^ half];
        x = vec_at_least(x, swapped);
    }
    return x[0];
}

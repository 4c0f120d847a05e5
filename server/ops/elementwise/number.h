/* Elements widened to 64 bits, so that three loops serve every type and integers stay exact. */
#pragma once

#include "ops/tensor/codec.h"

enum domain {
    DOMAIN_REAL, /* floats and quantised integers */
    DOMAIN_SIGNED,
    DOMAIN_UNSIGNED, /* with bool */
    DOMAIN_COUNT,
};

/* GCC seldom vectorises a loop that changes a member in place, so such loops go through a pointer
 * to the member's type. */
union number {
    double real;
    int64_t whole;
    uint64_t bits; /* unsigned, and the way to wrap signed arithmetic */
};

/* How many numbers a loop keeps on its stack. */
enum { NUMBER_BLOCK = 512 };

enum domain domain_of(const struct tensor *tensor);

/* DOMAIN_REAL can read or write any tensor; the other two domains only integer ones. */
void numbers_read(const struct tensor *tensor, enum domain domain, int64_t start, int64_t count,
                  union number *values);
void numbers_write(const struct tensor *tensor, enum domain domain, int64_t start, int64_t count,
                   const union number *values);
void numbers_fill(union number *values, int64_t count, union number value);

union number number_get(const struct tensor *tensor, enum domain domain, int64_t index);

/* Keys that sort as the elements do. The two zeros are equal; NaN is above all else. */
void order_keys(const struct tensor *tensor, int64_t start, int64_t count, union number *keys);
void numbers_to_keys(enum domain domain, int64_t count, union number *keys); /* in place */
#define ORDER_KEY_NAN UINT64_MAX

/* The exact mean of integers whose sum may not fit 64 bits. Starts zeroed. */
struct whole_mean {
    union number floor;
    int64_t remainder;
};

/* Adds one of the mean's `total` terms. */
void whole_mean_add(struct whole_mean *mean, enum domain domain, union number term, int64_t total);

/* Operations on two numbers, as loops that elementwise operators, reductions and scatters share. */
#pragma once

#include "base/checked.h"
#include "ops/elementwise/number.h"

/* With step 1, into[i] = into[i] op with[i]. With step 0, which only the combiners below take, all
 * of `with` is folded into into[0]. */
typedef void combine_fn(union number *into, int64_t step, const union number *with, int64_t count);

/* Defines a combine_fn from an expression in `a` and `b`, which are a union number's `member`. */
#define COMBINE_FN(name, type, member, expression)                                                 \
    static inline type name##_once(type a, type b)                                                 \
    {                                                                                              \
        return (expression);                                                                       \
    }                                                                                              \
    static void name(union number *into, int64_t step, const union number *with, int64_t count)    \
    {                                                                                              \
        (void)step;                                                                                \
        for (int64_t i = 0; i < count; i++)                                                        \
            into[i].member = name##_once(into[i].member, with[i].member);                          \
    }
#define COMBINE_REAL(name, expression) COMBINE_FN(name, double, real, expression)
#define COMBINE_SIGNED(name, expression) COMBINE_FN(name, int64_t, whole, expression)
#define COMBINE_BITS(name, expression) COMBINE_FN(name, uint64_t, bits, expression)

/* Folds `count` values that are `step` apart into `total`, and replaces each with the total that
 * includes it. */
typedef void scan_fn(union number *total, union number *values, int64_t step, int64_t count);

struct combiner {
    combine_fn *in[DOMAIN_COUNT];
    /* The result for an empty input: 0 or 1, or an infinity for that end of the type's range. */
    double identity;
    scan_fn *scan[DOMAIN_COUNT]; /* of the combiners that have a running total */
};

/* For numbers of any type. NaN wins, and b wins a tie. */
#define MAX_OR_NAN(a, b) ((a) != (a) ? (a) : MAX(a, b))
#define MIN_OR_NAN(a, b) ((a) != (a) ? (a) : MIN(a, b))

/* Integers wrap. NaN wins a maximum or a minimum. The last is log(exp(a) + exp(b)), for floats. */
extern const struct combiner combine_add, combine_multiply, combine_max, combine_min,
    combine_log_add_exp;

union number combiner_identity(const struct combiner *combiner, enum domain domain,
                               enum dtype type);

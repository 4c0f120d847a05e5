#include "ops/elementwise/combine.h"

#include "base/checked.h"
#include "ops/vectorised.h"

static double log_add_exp(double a, double b)
{
    if (a == b) /* the difference of equal infinities would be NaN */
        return a + M_LN2;
    return fmax(a, b) + log1p(exp(-fabs(a - b)));
}

/* A long fold keeps this many partial results, so that one step need not wait for the last. */
enum { PARTIALS = 16 };

/* NOLINTBEGIN(bugprone-macro-parentheses) */
/* Defines a combine_fn for an operation whose order does not matter. */
#define FOLD_FN(name, type, member, expression)                                                    \
    ALWAYS_INLINE type name##_once(type a, type b)                                                 \
    {                                                                                              \
        return (expression);                                                                       \
    }                                                                                              \
    VECTORISED static void name(union number *into, int64_t step, const union number *with,        \
                                int64_t count)                                                     \
    {                                                                                              \
        if (step != 0) {                                                                           \
            for (int64_t i = 0; i < count; i++)                                                    \
                into[i].member = name##_once(into[i].member, with[i].member);                      \
            return;                                                                                \
        }                                                                                          \
        type folded = into->member;                                                                \
        int64_t at = 0;                                                                            \
        if (count >= (int64_t)2 * PARTIALS) {                                                      \
            type partials[PARTIALS];                                                               \
            for (int i = 0; i < PARTIALS; i++)                                                     \
                partials[i] = with[i].member;                                                      \
            for (at = PARTIALS; at + PARTIALS <= count; at += PARTIALS)                            \
                _Pragma("GCC unroll 4") for (int i = 0; i < PARTIALS; i++) partials[i] =           \
                    name##_once(partials[i], with[at + i].member);                                 \
            for (int i = 0; i < PARTIALS; i++)                                                     \
                folded = name##_once(folded, partials[i]);                                         \
        }                                                                                          \
        for (; at < count; at++)                                                                   \
            folded = name##_once(folded, with[at].member);                                         \
        into->member = folded;                                                                     \
    }

#define SCAN_FN(name, type, member)                                                                \
    static void name##_scan(union number *total, union number *values, int64_t step,               \
                            int64_t count)                                                         \
    {                                                                                              \
        type running = total->member;                                                              \
        for (int64_t i = 0; i < count; i++)                                                        \
            values[i * step].member = running = name##_once(running, values[i * step].member);     \
        total->member = running;                                                                   \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

FOLD_FN(add_real, double, real, a + b)
FOLD_FN(add_bits, uint64_t, bits, a + b)
FOLD_FN(multiply_real, double, real, (a * b))
FOLD_FN(multiply_bits, uint64_t, bits, (a * b))
FOLD_FN(max_real, double, real, MAX_OR_NAN(a, b))
FOLD_FN(max_signed, int64_t, whole, MAX(a, b))
FOLD_FN(max_unsigned, uint64_t, bits, MAX(a, b))
FOLD_FN(min_real, double, real, MIN_OR_NAN(a, b))
FOLD_FN(min_signed, int64_t, whole, MIN(a, b))
FOLD_FN(min_unsigned, uint64_t, bits, MIN(a, b))
FOLD_FN(log_add_exp_real, double, real, log_add_exp(a, b))
SCAN_FN(add_real, double, real)
SCAN_FN(add_bits, uint64_t, bits)
SCAN_FN(multiply_real, double, real)
SCAN_FN(multiply_bits, uint64_t, bits)
SCAN_FN(log_add_exp_real, double, real)

const struct combiner combine_add = {
    {add_real, add_bits, add_bits}, 0, {add_real_scan, add_bits_scan, add_bits_scan}};
const struct combiner combine_multiply = {
    {multiply_real, multiply_bits, multiply_bits},
    1,
    {multiply_real_scan, multiply_bits_scan, multiply_bits_scan}};
const struct combiner combine_max = {{max_real, max_signed, max_unsigned}, -INFINITY};
const struct combiner combine_min = {{min_real, min_signed, min_unsigned}, INFINITY};
const struct combiner combine_log_add_exp = {
    {log_add_exp_real}, -INFINITY, {log_add_exp_real_scan}};

union number combiner_identity(const struct combiner *combiner, enum domain domain, enum dtype type)
{
    double identity = combiner->identity;
    if (domain == DOMAIN_REAL)
        return (union number){.real = identity};
    if (isfinite(identity))
        return (union number){.whole = (int64_t)identity};
    if (domain == DOMAIN_UNSIGNED) /* all ones narrow to any unsigned type's maximum */
        return (union number){.bits = identity > 0 ? UINT64_MAX : 0};
    return (union number){.whole = identity > 0 ? dtype_max(type) : dtype_min(type)};
}

#include "ops/tuned/elementwise/typed_loops.h"

#include <float.h>
#include <math.h>

#include "ops/elementwise/combine.h"
#include "ops/tuned/elementwise/double_functions.h"
#include "ops/vectorised.h"

/* NOLINTBEGIN(*-macro-parentheses, *-narrowing-conversions, *-signed-char-misuse, cert-str34-c) */
/* NOLINTBEGIN(misc-redundant-expression, bugprone-branch-clone) */

/* Each defines a typed_loop, the first two by a formula in a and b. */
#define UNARY(name, from, to, formula)                                                             \
    VECTORISED static void name(const void *const operands[TYPED_OPERANDS], void *output,          \
                                size_t count)                                                      \
    {                                                                                              \
        const from *as = operands[0];                                                              \
        for (size_t i = 0; i < count; i++) {                                                       \
            const from a = as[i];                                                                  \
            ((to *)output)[i] = (to)(formula);                                                     \
        }                                                                                          \
    }
#define BINARY(name, from, to, formula)                                                            \
    VECTORISED static void name(const void *const operands[TYPED_OPERANDS], void *output,          \
                                size_t count)                                                      \
    {                                                                                              \
        const from *as = operands[0], *bs = operands[1];                                           \
        for (size_t i = 0; i < count; i++) {                                                       \
            const from a = as[i], b = bs[i];                                                       \
            ((to *)output)[i] = (to)(formula);                                                     \
        }                                                                                          \
    }
/* The quick formula is for the elements that are `usual`. If all are, it runs on vectors. */
#define GUARDED(name, from, to, usual, quick, general)                                             \
    VECTORISED static void name(const void *const operands[TYPED_OPERANDS], void *output,          \
                                size_t count)                                                      \
    {                                                                                              \
        const from *as = operands[0];                                                              \
        int unusual = 0;                                                                           \
        for (size_t i = 0; i < count; i++) {                                                       \
            const from a = as[i];                                                                  \
            unusual |= !(usual);                                                                   \
        }                                                                                          \
        for (size_t i = 0; !unusual && i < count; i++) {                                           \
            const from a = as[i];                                                                  \
            ((to *)output)[i] = (quick);                                                           \
        }                                                                                          \
        for (size_t i = 0; unusual && i < count; i++) {                                            \
            const from a = as[i];                                                                  \
            ((to *)output)[i] = (usual) ? (quick) : (general);                                     \
        }                                                                                          \
    }
#define CLAMP(name, type)                                                                          \
    VECTORISED_WIDELY static void name(const void *const operands[TYPED_OPERANDS], void *output,   \
                                       size_t count)                                               \
    {                                                                                              \
        const type *as = operands[0];                                                              \
        const type low = *(const type *)operands[1];                                               \
        const type high = *(const type *)operands[2];                                              \
        const bool ordered = low == low && high == high;                                           \
        for (size_t i = 0; ordered && i < count; i++) {                                            \
            const type raised = as[i] <= low ? low : as[i];                                        \
            ((type *)output)[i] = raised >= high ? high : raised;                                  \
        }                                                                                          \
        for (size_t i = 0; !ordered && i < count; i++)                                             \
            ((type *)output)[i] = low != low ? low : high;                                         \
    }
#define SELECT(name, type)                                                                         \
    VECTORISED static void name(const void *const operands[TYPED_OPERANDS], void *output,          \
                                size_t count)                                                      \
    {                                                                                              \
        const uint8_t *as = operands[0];                                                           \
        const type *bs = operands[1], *cs = operands[2];                                           \
        for (size_t i = 0; i < count; i++) {                                                       \
            const uint8_t a = as[i];                                                               \
            const type b = bs[i], c = cs[i];                                                       \
            ((type *)output)[i] = a ? b : c;                                                       \
        }                                                                                          \
    }

/* A group has loops for one type, named by a suffix, and entries for that type's row of the table.
 *
 * These do not depend on the sign, so they are defined for unsigned types, which wrap. */
#define DEFINE_WRAPPING(s, type)                                                                   \
    BINARY(add_##s, type, type, a + b)                                                             \
    BINARY(subtract_##s, type, type, a - b)                                                        \
    BINARY(multiply_##s, type, type, 1U * a * b)                                                   \
    BINARY(and_##s, type, type, (a & b))                                                           \
    BINARY(or_##s, type, type, a | b)                                                              \
    BINARY(xor_##s, type, type, a ^ b)                                                             \
    BINARY(equal_##s, type, uint8_t, a == b)                                                       \
    UNARY(invert_##s, type, type, ~a)                                                              \
    UNARY(negate_##s, type, type, 0 - a)                                                           \
    SELECT(select_##s, type)
#define WRAPPING(s)                                                                                \
    [TYPED_ADD] = add_##s, [TYPED_SUBTRACT] = subtract_##s, [TYPED_MULTIPLY] = multiply_##s,       \
    [TYPED_AND] = and_##s, [TYPED_OR] = or_##s, [TYPED_XOR] = xor_##s, [TYPED_EQUAL] = equal_##s,  \
    [TYPED_INVERT] = invert_##s, [TYPED_NEGATE] = negate_##s, [TYPED_SELECT] = select_##s

#define DEFINE_SHIFTS(s, type)                                                                     \
    BINARY(shift_left_##s, type, type, b < 8 * sizeof b ? a << b : 0)                              \
    BINARY(shift_right_##s, type, type, b < 8 * sizeof b ? a >> b : 0)
#define SHIFTS(s) [TYPED_SHIFT_LEFT] = shift_left_##s, [TYPED_SHIFT_RIGHT] = shift_right_##s

#define DEFINE_ORDERED(s, type)                                                                    \
    BINARY(less_##s, type, uint8_t, a < b)                                                         \
    BINARY(at_most_##s, type, uint8_t, a <= b)                                                     \
    CLAMP(clamp_##s, type)                                                                         \
    BINARY(maximum_##s, type, type, MAX_OR_NAN(a, b))                                              \
    BINARY(minimum_##s, type, type, MIN_OR_NAN(a, b))
#define ORDERED(s)                                                                                 \
    [TYPED_LESS] = less_##s, [TYPED_AT_MOST] = at_most_##s, [TYPED_MAXIMUM] = maximum_##s,         \
    [TYPED_MINIMUM] = minimum_##s, [TYPED_CLAMP] = clamp_##s

#define DEFINE_SIGNED(s, type, magnitude)                                                          \
    UNARY(absolute_##s, type, type, magnitude)                                                     \
    UNARY(sign_##s, type, type, a > 0 ? 1 : a < 0 ? -1 : a == 0 ? 0 : a)                           \
    UNARY(relu_##s, type, type, a < 0 ? 0 : a)
#define SIGNED(s) [TYPED_ABSOLUTE] = absolute_##s, [TYPED_SIGN] = sign_##s, [TYPED_RELU] = relu_##s

/* Processors divide vectors of floats but not of integers. With room to spare, a float's quotient
 * truncates to the integers'. A divisor of -1 is set apart, as the least integer would overflow. */
ALWAYS_INLINE uint8_t quotient_u8(uint8_t a, uint8_t b)
{
    return (uint8_t)(int32_t)((float)a / (float)b);
}

ALWAYS_INLINE uint32_t quotient_i32(int32_t a, int32_t b)
{
    const uint32_t quotient = (uint32_t)(int32_t)((double)a / (double)(b == -1 ? 1 : b));
    return b == -1 ? 0 - quotient : quotient;
}

ALWAYS_INLINE uint64_t quotient_i64(int64_t a, int64_t b)
{
    return b == -1 ? 0 - (uint64_t)a : (uint64_t)(a / b);
}

#define DEFINE_DIVISION(s, type)                                                                   \
    ALWAYS_INLINE type rest_##s(type a, type b, bool floors)                                       \
    {                                                                                              \
        const type rest = (type)(a - quotient_##s(a, b) * b);                                      \
        return (floors & (rest != 0) & ((rest > 0) != (b > 0))) ? rest + b : rest;                 \
    }                                                                                              \
    BINARY(divide_##s, type, type, quotient_##s(a, b))                                             \
    BINARY(floored_##s, type, type, rest_##s(a, b, true))                                          \
    BINARY(truncated_##s, type, type, rest_##s(a, b, false))
#define DIVISION(s)                                                                                \
    [TYPED_DIVIDE] = divide_##s, [TYPED_FLOORED_REMAINDER] = floored_##s,                          \
    [TYPED_TRUNCATED_REMAINDER] = truncated_##s

/* `f` ends the names of the type's functions in libm. */
#define DEFINE_REAL(s, type, f)                                                                    \
    DEFINE_ORDERED(s, type)                                                                        \
    DEFINE_SIGNED(s, type, fabs##f(a))                                                             \
    BINARY(add_##s, type, type, a + b)                                                             \
    BINARY(subtract_##s, type, type, a - b)                                                        \
    BINARY(multiply_##s, type, type, (a * b))                                                      \
    BINARY(divide_##s, type, type, a / b)                                                          \
    BINARY(equal_##s, type, uint8_t, a == b)                                                       \
    UNARY(is_nan_##s, type, uint8_t, a != a)                                                       \
    UNARY(is_infinite_##s, type, uint8_t, fabs##f(a) == INFINITY)                                  \
    UNARY(negate_##s, type, type, -a)                                                              \
    UNARY(ceiling_##s, type, type, ceil##f(a))                                                     \
    UNARY(floor_##s, type, type, floor##f(a))                                                      \
    UNARY(round_##s, type, type, rint##f(a))                                                       \
    UNARY(reciprocal_##s, type, type, 1 / a)                                                       \
    UNARY(square_root_##s, type, type, sqrt##f(a))
#define REAL(s)                                                                                    \
    ORDERED(s), SIGNED(s),                                                                         \
        [TYPED_ADD] = add_##s, [TYPED_SUBTRACT] = subtract_##s, [TYPED_MULTIPLY] = multiply_##s,   \
        [TYPED_DIVIDE] = divide_##s, [TYPED_EQUAL] = equal_##s, [TYPED_IS_NAN] = is_nan_##s,       \
        [TYPED_IS_INFINITE] = is_infinite_##s, [TYPED_NEGATE] = negate_##s,                        \
        [TYPED_CEILING] = ceiling_##s, [TYPED_FLOOR] = floor_##s, [TYPED_ROUND] = round_##s,       \
        [TYPED_RECIPROCAL] = reciprocal_##s, [TYPED_SQUARE_ROOT] = square_root_##s

DEFINE_WRAPPING(u8, uint8_t)
DEFINE_WRAPPING(u16, uint16_t)
DEFINE_WRAPPING(u32, uint32_t)
DEFINE_WRAPPING(u64, uint64_t)
DEFINE_SHIFTS(u8, uint8_t)
DEFINE_SHIFTS(u32, uint32_t)
DEFINE_SHIFTS(u64, uint64_t)
DEFINE_ORDERED(u8, uint8_t)
DEFINE_ORDERED(i8, int8_t)
DEFINE_ORDERED(i32, int32_t)
DEFINE_ORDERED(i64, int64_t)
DEFINE_SIGNED(i8, int8_t, a < 0 ? -a : a)
DEFINE_SIGNED(i32, int32_t, a < 0 ? 0 - (uint32_t)a : (uint32_t)a)
DEFINE_SIGNED(i64, int64_t, a < 0 ? 0 - (uint64_t)a : (uint64_t)a)
DEFINE_DIVISION(u8, uint8_t)
DEFINE_DIVISION(i32, int32_t)
DEFINE_DIVISION(i64, int64_t)
DEFINE_REAL(f32, float, f)
DEFINE_REAL(f64, double, )
BINARY(power_f32, float, float, powf(a, b))
BINARY(truncated_f32, float, float, fmodf(a, b))
GUARDED(exp_f64, double, double, fabs(a) <= 700, double_exp(a), exp(a))
GUARDED(log_f64, double, double, (a >= DBL_MIN) & (a <= DBL_MAX), double_log(a), log(a))
GUARDED(tanh_f64, double, double, a == a, double_tanh(a), a)
GUARDED(sin_f64, double, double, fabs(a) <= 1e6, double_sine(a, 0), sin(a))
GUARDED(cos_f64, double, double, fabs(a) <= 1e6, double_sine(a, 0.5), cos(a))
UNARY(not_bool, uint8_t, uint8_t, a ^ 1)

enum { DTYPES = DT_BF16 + 1 };

static typed_loop *const loops[DTYPES][TYPED_FUNCTIONS] = {
    [DT_BOOL] = {WRAPPING(u8), ORDERED(u8), [TYPED_NOT] = not_bool},
    [DT_U8] = {WRAPPING(u8), SHIFTS(u8), ORDERED(u8), DIVISION(u8)},
    [DT_I8] = {WRAPPING(u8), ORDERED(i8), SIGNED(i8)},
    [DT_U16] = {WRAPPING(u16)},
    [DT_I16] = {WRAPPING(u16)},
    [DT_U32] = {WRAPPING(u32), SHIFTS(u32)},
    [DT_I32] = {WRAPPING(u32), ORDERED(i32), SIGNED(i32), DIVISION(i32)},
    [DT_U64] = {WRAPPING(u64), SHIFTS(u64)},
    [DT_I64] = {WRAPPING(u64), ORDERED(i64), SIGNED(i64), DIVISION(i64)},
    [DT_F16] = {[TYPED_SELECT] = select_u16},
    [DT_BF16] = {[TYPED_SELECT] = select_u16},
    [DT_F32] = {REAL(f32), [TYPED_POWER] = power_f32, [TYPED_TRUNCATED_REMAINDER] = truncated_f32,
                [TYPED_SELECT] = select_u32},
    [DT_F64] =
        {REAL(f64), [TYPED_SELECT] = select_u64, [TYPED_EXP] = exp_f64, [TYPED_LOG] = log_f64,
         [TYPED_TANH] = tanh_f64, [TYPED_SIN] = sin_f64, [TYPED_COS] = cos_f64},
};

typed_loop *typed_loop_of(enum typed_function function, enum dtype type)
{
    return loops[type][function];
}

ALWAYS_INLINE int32_t within(int32_t a, int32_t least, int32_t most)
{
    const int32_t raised = MAX(a, least);
    return MIN(raised, most);
}

/* An integer wraps into a narrower one. A float truncates and saturates, with NaN as 0. */
#define WRAP(name, from, to, least, most) UNARY(name, from, to, a)
#define SATURATE(name, from, to, least, most)                                                      \
    GUARDED(name, from, to, ABSOLUTE(a) < (from)(sizeof(to) == 8 ? 0x1p51 : 0x1p31),               \
            sizeof(to) == 8 ? (to)double_to_integer(a)                                             \
                            : (to)within((int32_t)a, (int32_t)least, (int32_t)most),               \
            a > (from)least && a < (from)most ? (to)a                                              \
            : a > 0                           ? most                                               \
            : a < 0                           ? least                                              \
                                              : 0)
#define IS_INT64(a) _Generic(a, int64_t : true, default : false)
#define ABSOLUTE(a) _Generic(a, float : fabsf, double : fabs)(a)

#define DEFINE_CASTS(s, type, TO_INTEGER)                                                          \
    UNARY(s##_to_bool, type, uint8_t, a != 0)                                                      \
    TO_INTEGER(s##_to_u8, type, uint8_t, 0, UINT8_MAX)                                             \
    TO_INTEGER(s##_to_i8, type, int8_t, INT8_MIN, INT8_MAX)                                        \
    TO_INTEGER(s##_to_i32, type, int32_t, INT32_MIN, INT32_MAX)                                    \
    TO_INTEGER(s##_to_i64, type, int64_t, INT64_MIN, INT64_MAX)                                    \
    UNARY(s##_to_f32, type, float, a)                                                              \
    GUARDED(s##_to_f64, type, double,                                                              \
            !IS_INT64(a) || (uint64_t)a + (UINT64_C(1) << 51) < UINT64_C(1) << 52,                 \
            IS_INT64(a) ? double_from_integer((int64_t)a) : (double)a, (double)a)
#define CASTS(s)                                                                                   \
    [DT_BOOL] = s##_to_bool, [DT_U8] = s##_to_u8, [DT_I8] = s##_to_i8, [DT_I32] = s##_to_i32,      \
    [DT_I64] = s##_to_i64, [DT_F32] = s##_to_f32, [DT_F64] = s##_to_f64

DEFINE_CASTS(u8, uint8_t, WRAP)
DEFINE_CASTS(i8, int8_t, WRAP)
DEFINE_CASTS(i32, int32_t, WRAP)
DEFINE_CASTS(i64, int64_t, WRAP)
DEFINE_CASTS(f32, float, SATURATE)
DEFINE_CASTS(f64, double, SATURATE)

/* NOLINTEND(misc-redundant-expression, bugprone-branch-clone) */
/* NOLINTEND(*-macro-parentheses, *-narrowing-conversions, *-signed-char-misuse, cert-str34-c) */

static typed_loop *const casts[DTYPES][DTYPES] = {
    [DT_BOOL] = {CASTS(u8)}, [DT_U8] = {CASTS(u8)},   [DT_I8] = {CASTS(i8)},
    [DT_I32] = {CASTS(i32)}, [DT_I64] = {CASTS(i64)}, [DT_F32] = {CASTS(f32)},
    [DT_F64] = {CASTS(f64)},
};

typed_loop *typed_cast_of(enum dtype from, enum dtype to)
{
    return casts[from][to];
}

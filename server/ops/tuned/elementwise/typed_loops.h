/* Plain loops over elements of one type, for what the float kernels do not cover: integers, bools,
 * doubles, comparisons and casts. Unless noted, they equal the reference bit for bit. */
#pragma once

#include "ops/tensor/tensor.h"

enum { TYPED_OPERANDS = 3 };

/* `count` adjacent elements of each operand. The output may be the first operand. */
typedef void typed_loop(const void *const operands[TYPED_OPERANDS], void *output, size_t count);

enum typed_function {
    TYPED_ADD,
    TYPED_SUBTRACT,
    TYPED_MULTIPLY,
    TYPED_DIVIDE, /* an integer divisor must not be 0, here and in the remainders */
    TYPED_FLOORED_REMAINDER,
    TYPED_TRUNCATED_REMAINDER,
    TYPED_POWER, /* of FP32, which may be a rounding off the reference */
    TYPED_MAXIMUM,
    TYPED_MINIMUM,
    TYPED_CLAMP, /* between its second and third operands, which are single numbers */
    TYPED_AND,
    TYPED_OR,
    TYPED_XOR,
    TYPED_INVERT,
    TYPED_NOT,
    TYPED_SHIFT_LEFT,
    TYPED_SHIFT_RIGHT,
    TYPED_EQUAL,
    TYPED_LESS,
    TYPED_AT_MOST,
    TYPED_IS_NAN,
    TYPED_IS_INFINITE,
    TYPED_SELECT, /* its first operand is a bool */
    TYPED_NEGATE,
    TYPED_ABSOLUTE,
    TYPED_SIGN,
    TYPED_RELU,
    TYPED_CEILING,
    TYPED_FLOOR,
    TYPED_ROUND,
    TYPED_RECIPROCAL,
    TYPED_SQUARE_ROOT,
    TYPED_EXP, /* this and the rest are for FP64, and may be a few roundings off the reference */
    TYPED_LOG,
    TYPED_TANH,
    TYPED_SIN,
    TYPED_COS,
    TYPED_FUNCTIONS,
};

/* Both give NULL if there is no such loop. */
typed_loop *typed_loop_of(enum typed_function function, enum dtype type);
typed_loop *typed_cast_of(enum dtype from, enum dtype to);
